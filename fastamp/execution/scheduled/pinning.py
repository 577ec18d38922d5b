"""The outliers' eigenvectors, and the signal's component along each.

That component is ±√C. The sign is inferred from the start and from the prior's likelihood, never
from the signal.
"""

import math
from typing import NamedTuple

import numpy as np

from fastamp.backends.base import Backend
from fastamp.backends.block import Block, BlockList
from fastamp.execution.sign import MAX_LIKELIHOOD_ENTRIES
from fastamp.priors import Prior
from fastamp.utils.types import Floats

from .model_check import CONCLUSIVE_LOG_ODDS, compute_noise_fraction
from .start import CorrelatedStart


class Pins(NamedTuple):
    """Eigenvectors of squared norm N, and the estimate of ⟨v, X⟩/N for each.

    `ambiguous_overlap` is the sum of C over those whose sign is not conclusive.
    """

    vectors: BlockList
    signal_products: Floats
    ambiguous_overlap: float


def orient_outliers(
    backend: Backend,
    eigenvectors: list[Block],
    overlaps: Floats,
    prior: Prior,
    start: CorrelatedStart | None,
) -> Pins:
    """Infer the signs one at a time, largest overlap first.

    The first gets its more likely sign, and the others the posterior mean of theirs given that one.
    Without a correlated start, `eigenvectors[0]` is the spectral start, which has its sign and goes
    first.
    """
    vectors, roots = BlockList(eigenvectors), np.sqrt(overlaps)
    signal_products, start_log_odds = np.zeros((2, len(vectors)))
    order = np.argsort(-overlaps).tolist()
    if not start:
        order.sort(key=bool)
    elif eigenvectors:
        start_log_odds = _compute_start_log_odds(backend, start, vectors, roots)
    first_log_odds, ambiguous_overlap = math.inf, 0.0
    for index in (index for index in order if overlaps[index]):
        is_first = not signal_products.any()
        is_arbitrary = is_first and (prior.symmetric or not start)
        # The start determines a later sign only as far as it determined the first one.
        log_odds = _combine_log_odds(first_log_odds, start_log_odds[index])
        if not (is_arbitrary or prior.is_linear or abs(log_odds) > 2 * CONCLUSIVE_LOG_ODDS):
            log_odds += _compute_prior_log_odds(
                backend, prior, vectors, signal_products, index, roots[index]
            )
        if is_first:
            first_log_odds = abs(log_odds)
        sign = math.copysign(1, log_odds) if is_first else math.tanh(log_odds / 2)
        signal_products[index] = sign * roots[index]
        # A wrong first sign negates the estimate, which changes no score.
        if not is_first and abs(log_odds) < CONCLUSIVE_LOG_ODDS:
            ambiguous_overlap += overlaps[index]
    return Pins(vectors, signal_products, ambiguous_overlap)


def compute_sign_log_odds(
    backend: Backend, vector: Block, overlap: float, prior: Prior, start: CorrelatedStart | None
) -> float:
    """Return the log-odds that one `vector` has a positive product with the signal."""
    vectors, root, log_odds = BlockList([vector]), math.sqrt(overlap), 0.0
    if start:
        log_odds += _compute_start_log_odds(backend, start, vectors, np.array([root])).item()
    if not (prior.symmetric or prior.is_linear):
        log_odds += _compute_prior_log_odds(backend, prior, vectors, np.zeros(1), 0, root)
    return log_odds


def _compute_start_log_odds(
    backend: Backend, start: CorrelatedStart, vectors: BlockList, roots: Floats
) -> Floats:
    """Return the log-odds of each vector's sign, from its product with the start."""
    products = backend.compute_inner_products(start.vector, vectors).probe_products[0]
    products = products / math.sqrt(start.mean_square)
    noise_fraction = compute_noise_fraction(start.correlation**2, start.vector.shape[1])
    return 2 * start.correlation * roots * products / noise_fraction


def _combine_log_odds(first: float, second: float) -> float:
    """Return the log-odds of the product of two independent signs."""
    if math.isinf(first):
        return second
    return float(np.logaddexp(0, first + second) - np.logaddexp(first, second))


def _compute_prior_log_odds(
    backend: Backend, prior: Prior, vectors: BlockList, weights: Floats, index: int, root: float
) -> float:
    """Compare the likelihoods of Σ`weights`·`vectors` ± `root`·`vectors[index]`."""
    size = vectors[0].shape[1]

    def subsample_vector(k: int) -> Floats:
        return backend.transfer_to_host(vectors[k])[0, :: 1 + size // MAX_LIKELIHOOD_ENTRIES]

    oriented = sum(weights[k] * subsample_vector(k) for k in np.flatnonzero(weights).tolist())
    overlap, term = float(weights @ weights) + root**2, root * subsample_vector(index)
    noise_fraction = compute_noise_fraction(overlap, size)
    candidates = np.array([oriented + term, oriented - term], float) / noise_fraction
    plus, minus = prior.compute_log_likelihood(candidates, overlap / noise_fraction)
    return float(plus - minus)
