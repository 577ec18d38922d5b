"""Matching the spikes' runs to the true signals. It affects only their order and their scores."""

from collections.abc import Sequence

import numpy as np

from fastamp.utils.types import Floats

from .separation import assign_rows
from .splitting import SpikeProblem, normalize_rows


def match_signals(
    problems: Sequence[SpikeProblem], top_vectors: Floats, signal: Floats
) -> list[SpikeProblem]:
    """Return `problems` in the order of the columns of `signal`, each with the vector it scores.

    A problem is identified by its top eigenvector, or without one by its start. A linear algorithm
    cannot tell apart the rotations of equal spikes, so it is scored against the nearest rotation
    of the signals. For distinct spikes that is the identity, up to O(N^(−½)).
    """
    references = top_vectors.copy()
    for reference, problem in zip(references, problems, strict=True):
        if problem.start and not reference.any():
            reference[:] = normalize_rows(problem.start.vector[None])[0]
    signals = normalize_rows(signal.T)
    cosines = signals @ references.T / len(signal)
    order = assign_rows(cosines**2)[1]
    targets = signal.T
    # A rotation of linearly dependent signals, as a tiny N can draw, may have a zero column.
    if problems[0].algorithm.is_linear and np.linalg.matrix_rank(signals) == len(signals):
        left, _, right = np.linalg.svd(cosines[:, order])
        scales = np.einsum("ij,ij->i", signals, targets)[:, None] / len(signal)
        targets = scales * ((left @ right).T @ signals)
    return [
        problems[index]._replace(signal=np.ascontiguousarray(target, signal.dtype))
        for index, target in zip(order, targets, strict=True)
    ]
