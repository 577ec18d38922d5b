"""These baselines compute the Onsager sums B = Σκⱼ₊₁Φʲ and Σ = Σκⱼ₊₂ΣΦⁱΔ(Φᵀ)ʲ⁻ⁱ."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def compute_last_row(cumulants, phi, delta):
    """Compute the last rows of B and Σ from the last rows of Φ's powers, by Horner's rule."""
    t = len(phi)
    rows = np.zeros((t, t))
    rows[0, -1] = 1
    for i in range(1, t):
        rows[i] = rows[i - 1] @ phi
    terms = sliding_window_view(cumulants[1 : 2 * t], t).copy() @ (rows @ delta)
    sigma = terms[-1]
    for term in terms[-2::-1]:
        sigma = phi @ sigma + term
    return cumulants[:t] @ rows, sigma


def compute_all_rows(cumulants, phi, delta):
    """Compute B and Σ, one row for each iteration."""
    onsager, sigma = np.zeros((2, *phi.shape))
    for t in range(1, len(phi) + 1):
        onsager[t - 1, :t], sigma[t - 1, :t] = compute_last_row(
            cumulants, phi[:t, :t], delta[:t, :t]
        )
        sigma[:t, t - 1] = sigma[t - 1, :t]
    return onsager, sigma


class SeriesMemory:
    """This class evaluates the sums with the interface of `fastamp.OnsagerMemory`."""

    def __init__(self, cumulants):
        self._cumulants = cumulants
        self._phi, self._delta = np.zeros((2, len(cumulants) // 2, len(cumulants) // 2))

    def append(self, phi_row, delta_row):
        t = len(delta_row)
        self._phi[t - 1, : len(phi_row)] = phi_row
        self._delta[t - 1, :t] = self._delta[:t, t - 1] = delta_row
        return compute_last_row(self._cumulants, self._phi[:t, :t], self._delta[:t, :t])
