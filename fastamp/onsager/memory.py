"""The public Onsager memory: rows of B and Σ from rows of Φ and Δ."""

import numpy as np
from numpy.typing import ArrayLike

from fastamp.spectra import Spectrum
from fastamp.utils.types import Floats
from fastamp.utils.validation import check_vector

from .recursion import QuadratureRecursion, SeriesRecursion


class OnsagerMemory:
    """B = Σκⱼ₊₁Φʲ (84) and Σ = Σκⱼ₊₂ΣΦⁱΔ(Φᵀ)ʲ⁻ⁱ (89), one row per iteration.

    For a spectral start, append row 0 first, with Φ₀₀ = 1/θ and Δ₀₀ = 1/θ².

    Parameters
    ----------
    noise_or_cumulants : Spectrum or array_like
        Given a spectrum, the sums are taken by quadrature, which stays accurate. Given free
        cumulants (κ₁ first, two for each iteration), the series is summed.

    Examples
    --------
    >>> import fastamp as fa
    >>> fa.OnsagerMemory([0.0, 1.0]).append([], [2.0])
    (array([0.]), array([2.]))
    """

    def __init__(self, noise_or_cumulants: Spectrum | ArrayLike) -> None:
        self._row_count = 0
        self._recursion: QuadratureRecursion | SeriesRecursion
        if isinstance(noise_or_cumulants, Spectrum):
            self._recursion = QuadratureRecursion(noise_or_cumulants)
        else:
            cumulants = check_vector("cumulants", noise_or_cumulants)
            self._recursion = SeriesRecursion(np.array(cumulants, float))

    def __len__(self) -> int:
        return self._row_count

    def append(self, phi_row: ArrayLike, delta_row: ArrayLike) -> tuple[Floats, Floats]:
        """Add row t of Φ and Δ, and return row t of B and Σ.

        Parameters
        ----------
        phi_row : array_like of shape (t − 1,) or (t,)
            The mean derivatives of estimate t by each earlier iterate. A last entry for the
            diagonal must be zero, except in a spectral start's first row.
        delta_row : array_like of shape (t,)
            The mean products of estimate t with each estimate so far.

        Returns
        -------
        b_row : ndarray of shape (t,)
            The Onsager coefficient of each estimate in iterate t.
        sigma_row : ndarray of shape (t,)
            The covariance of iterate t's noise with that of each iterate so far.

        Raises
        ------
        FloatingPointError
            If the series in the free cumulants has lost precision.
        """
        size = self._row_count + 1
        delta = np.array(check_vector(f"row {size} of delta", delta_row, size), float)
        phi = np.array(phi_row, dtype=float)
        if phi.shape not in ((size - 1,), (size,)) or not np.isfinite(phi).all():
            raise ValueError(
                f"row {size} of phi needs {size - 1} or {size} finite entries, not {phi}"
            )
        if size > 1 and len(phi) == size and phi[-1] != 0:
            raise ValueError(f"phi is strictly lower triangular, but row {size} ends in {phi[-1]}")
        b_row, sigma_row = self._recursion.append_row(phi, delta)
        self._row_count = size
        return b_row.copy(), sigma_row.copy()
