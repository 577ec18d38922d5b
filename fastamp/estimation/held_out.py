"""Choosing among PCA, one denoising and each further iteration by held-out entries.

The whole sequence is repeated without a fifth of the entries. A step's score is the variance of
those entries that its span explains, ‖QᵀTQ‖², for an orthonormal basis Q and the test matrix T.
"""

import math
from itertools import islice

import numpy as np

from fastamp.measurement import Measurement
from fastamp.operators.base import Operator
from fastamp.utils.types import Floats

from .entries import Entries
from .equalization import Equalized, Measurer
from .joint import generate_joint_estimates

#: Step 0 is PCA, and step 1 is one denoising.
DEFAULT_STEP = 1
FOLD_COUNT = 5
# A score's standard error falls as 1/√(N·folds), so folds are added until they hold this many rows.
_MIN_ROW_TOTAL = 4000
# The default is abandoned for PCA with probability 2.3% when the two are equally good.
PCA_Z_SCORE = 2.0


def select_step(
    entries: Entries, equalized: Equalized, step_count: int, rng: np.random.Generator
) -> int:
    """Return the earliest step from the default on whose score is within one error of the best."""
    operator, scale, center, measurement, _ = equalized
    size, rank = measurement.eigenvectors.shape
    diagonal = (scale**2 * (entries.diagonal - center) + center)[:, None]
    # In this unit an entry of T has variance 1/(5N).
    unit = math.sqrt(entries.sum_off_diagonal_squares(scale).mean()) or 1.0
    keys = np.bitwise_or(rng.integers(1 << 64, size=(size,), dtype=np.uint64), 1)
    scores, variances = np.zeros(step_count + 1), np.zeros((step_count + 1, step_count + 1))
    for fold in range(min(math.ceil(_MIN_ROW_TOTAL / size), FOLD_COUNT)):
        if (masked := entries.mask_fold(keys, fold, FOLD_COUNT)) is None:
            return DEFAULT_STEP
        measurer = Measurer(masked, Entries(masked.get_entries()), rank)
        # The rank is given, so a marginal outlier changes only the bulk, and by one eigenvalue.
        training, _, _, measurement, _ = measurer.measure_scaled(scale, 0.0, lambda _: True)
        bases = _list_bases(training, measurement, step_count, rng)
        products = (operator @ q - training @ q - diagonal * q for q in bases)
        projections = [q.T @ product / unit for q, product in zip(bases, products, strict=True)]
        fold_scores, distances = _compare_projections(bases, projections)
        scores += fold_scores
        variances += 8 * distances / (FOLD_COUNT * size)
    errors = np.sqrt(np.maximum(variances, 0))
    if scores[0] - scores[DEFAULT_STEP:].max() > PCA_Z_SCORE * errors[0, DEFAULT_STEP]:
        return 0
    best = DEFAULT_STEP + int(scores[DEFAULT_STEP:].argmax())
    is_near_best = scores >= scores[best] - errors[best]
    return DEFAULT_STEP + int(is_near_best[DEFAULT_STEP:].argmax())


def _list_bases(
    operator: Operator, measurement: Measurement, step_count: int, rng: np.random.Generator
) -> list[Floats]:
    """Return an orthonormal basis for each step. A sequence that ends keeps its last one."""
    estimates = islice(generate_joint_estimates(operator, measurement, rng), step_count)
    bases = [measurement.eigenvectors, *(np.linalg.qr(step.components).Q for step in estimates)]
    return bases + bases[-1:] * (step_count + 1 - len(bases))


def _compare_projections(bases: list[Floats], projections: list[Floats]) -> tuple[Floats, Floats]:
    """Return ‖A‖² for each A = Q·(QᵀTQ)·Qᵀ, and the squared distances between them.

    A difference of two scores is 2⟨T, A − B⟩ to first order, so its variance is 8‖A − B‖² times
    that of an entry of T.
    """
    pairs = list(zip(bases, projections, strict=True))
    gram = np.array([[np.sum(r.T @ q @ s @ (q.T @ r) * t) for r, t in pairs] for q, s in pairs])
    scores = gram.diagonal()
    return scores, scores[:, None] + scores - 2 * gram
