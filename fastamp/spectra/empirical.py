"""A spectrum of point masses, such as the eigenvalues of a matrix."""

import numpy as np
from numpy.typing import ArrayLike

from fastamp.utils.validation import check_vector, check_weights

from .base import AtomicSpectrum


class Empirical(AtomicSpectrum):
    """A discrete spectrum with an atom at each eigenvalue. It is neither centred nor rescaled.

    Parameters
    ----------
    eigenvalues : array_like of shape (n,)
        Positions of the atoms. Repeated values are merged.
    weights : array_like of shape (n,), optional
        Non-negative masses, which are normalised to sum to 1. They are equal by default.

    Raises
    ------
    ValueError
        If `eigenvalues` is empty, is not finite or exceeds 1e154 in magnitude, or if `weights` has
        another length, has a negative entry or is all zero.

    Examples
    --------
    >>> Empirical([2, -1, 2], weights=[1, 2, 1]).atoms
    (array([-1.,  2.]), array([0.5, 0.5]))
    """

    def __init__(self, eigenvalues: ArrayLike, weights: ArrayLike | None = None) -> None:
        values = check_vector("eigenvalues", eigenvalues).astype(float)
        self._check_magnitude(np.abs(values).max())
        masses = check_weights(weights, len(values))
        positions, indices = np.unique(values[masses > 0], return_inverse=True)
        super().__init__(positions, np.bincount(indices, masses[masses > 0]))
