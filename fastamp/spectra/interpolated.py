"""The free sum of Wigner and Rademacher noise, whose subordination equation is a cubic."""

import math
from itertools import pairwise

import numpy as np

from fastamp.utils.types import Floats
from fastamp.utils.validation import check_number

from .base import FreeSum
from .closed_form import Rademacher
from .potentials import Semicircle


class Interpolated(FreeSum):
    """The free sum √t·Wigner + √(1 − t)·Rademacher. It has two bands for 0 < t < ½.

    Parameters
    ----------
    t : float
        Variance of the Wigner term, from 0 to 1, stored as an attribute of the same name.

    Raises
    ------
    ValueError
        If `t` is outside [0, 1].

    References
    ----------
    Barbier, Hou, Mondelli and Sáenz, "The price of ignorance" (2022), Appendix D.3 and Figure 2.
    """

    t: float

    def __init__(self, t: float) -> None:
        t = check_number("t", t, 0, 1)
        super().__init__(math.sqrt(t) * Semicircle(), math.sqrt(1 - t) * Rademacher())
        object.__setattr__(self, "t", t)

    def __repr__(self) -> str:
        return f"Interpolated(t={self.t})"

    @property
    def bands(self) -> list[tuple[float, float]]:
        if self.t == 0:
            return []
        outer_edge = self.support[1]
        if self.t >= 0.5:  # the density has a local minimum or a cusp at zero
            return list(pairwise([-outer_edge, 0.0, outer_edge]))
        inner_edge = self._compute_positive_edge(-1)[0]
        return [(-outer_edge, -inner_edge), (inner_edge, outer_edge)]

    def _compute_positive_edge(self, side: int) -> tuple[float, float]:
        """Return the outer (`side` 1) or inner edge of the upper band, and G there."""
        # With z = ω + tω/(ω² − s) and s = 1 − t, the edges are where (ω² − s)² = t(ω² + s).
        t, s = self.t, 1 - self.t
        offset = t / 2 + side * math.sqrt(t * t / 4 + 2 * s * t)  # ω² − s
        omega = math.sqrt(s + offset)
        return omega * (1 + t / offset), omega / offset

    def _find_edge(self, side: int) -> tuple[float, float]:
        if self.t == 0:
            return super()._find_edge(side)
        edge, stieltjes = self._compute_positive_edge(1)
        return side * edge, stieltjes

    def _evaluate_near_self_energy(self, z: Floats) -> tuple[Floats, Floats]:
        # ω is the root of z = ω + tω/(ω² − s) that is farthest from the two atoms ±√s.
        t, s = self.t, 1 - self.t
        if t * s == 0:
            return super()._evaluate_near_self_energy(z)
        roots = _solve_cubic(-z, t - s, s * z)
        root_indices = np.argmin((abs(roots) ** 2 + s) / abs(roots**2 - s) ** 2, 1)
        omega = roots[np.arange(len(z)), root_indices]
        omega = omega.real + 1j * np.copysign(omega.imag, z.imag)
        offset_slope = -t * (omega**2 + s) / (omega**2 - s) ** 2  # d(z − ω)/dω
        return z - omega + s / omega, (offset_slope - s / omega**2) / (1 + offset_slope)


def _solve_cubic(a: Floats, b: float, c: Floats) -> Floats:
    """Return the roots of x³ + ax² + bx + c along a new last axis, by Cardano's formula."""
    p, q = b / 3 - a**2 / 9, a * b / 6 - a**3 / 27 - c / 2
    root = np.sqrt(q**2 + p**3)
    cube = q + np.where((q.conj() * root).real < 0, -root, root)  # this sign avoids cancellation
    terms = (cube ** (1 / 3))[:, None] * np.exp(2j * np.pi / 3 * np.arange(3))
    return terms - p[:, None] / np.where(terms == 0, 1, terms) - a[:, None] / 3
