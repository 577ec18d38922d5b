"""A test for dependence between the eigenvectors' entries, which a joint prior needs to gain."""

import math

import numpy as np
from scipy.special import chdtri

from fastamp.utils.blas import limit_blas_threads
from fastamp.utils.types import Floats

_DEGREE = 3
_FALSE_ALARM_RATE = 1e-3


@limit_blas_threads()
def are_columns_dependent(vectors: Floats, min_correlation: float) -> bool:
    """Apply a χ² test to products of the columns' orthonormal polynomials, up to cubics in pairs.

    Triples of linear terms reveal signals such as u, v and uv, whose pairs are independent. The
    squared correlations must exceed their sampling error by `min_correlation`² in total.
    """
    size, rank = vectors.shape
    centered = (vectors - vectors.mean(axis=0)).T
    powers = np.polynomial.polynomial.polyvander(centered, _DEGREE)
    polynomials = np.linalg.qr(powers).Q[..., 1:].mT
    features, linear = polynomials.reshape(-1, size), polynomials[:, 0]
    # Each column's own block of the Gram matrix is the identity.
    statistic = size * (np.sum((features @ features.T) ** 2) - len(features)) / 2
    for k in range(2, rank):
        triples = linear[:k] * linear[k] @ linear[:k].T
        statistic += size**2 * np.sum(np.triu(triples, 1) ** 2)
    term_count = _DEGREE**2 * math.comb(rank, 2) + math.comb(rank, 3)
    return bool(statistic - size * min_correlation**2 > chdtri(term_count, _FALSE_ALARM_RATE))
