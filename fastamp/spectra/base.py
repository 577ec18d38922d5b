"""The `Spectrum` base class, and the classes that its arithmetic operators return."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastamp.utils.types import Floats, Seed
from fastamp.utils.validation import check_count, check_number
from fastamp_kernels.diagonal import interpolate_quantiles
from fastamp_kernels.jacobi import evaluate_resolvent

from . import subordination, transforms
from .cumulants import compute_discrete_moments, compute_free_cumulants
from .jacobi import Jacobi
from .quadrature import discretize_distribution, find_gaps, is_hard_edge, tabulate_quantiles

_CELLS_PER_BAND = 2048
_MAX_NUMERICAL_CUMULANT_ORDER = 30
_MAX_EIGENVALUE = 1e154


if TYPE_CHECKING:
    _assignable_property = property
else:

    class _assignable_property:
        """A non-data descriptor, so that a subclass can assign the attribute in `__init__`."""

        def __init__(self, getter):
            self._getter, self.__doc__ = getter, getter.__doc__

        def __get__(self, instance, owner):
            return self if instance is None else self._getter(instance)


class Spectrum:
    """A distribution ρ of eigenvalues.

    `a * s + b` scales and shifts a spectrum, and `s1 + s2` is the free sum.

    A subclass defines `support` and `density`; also `atoms` if it has point masses, and `bands`
    if the density has gaps or jumps. Any other member may be overridden with a closed form.
    Derived members raise `ValueError` if the density is negative or the total mass is not 1.

    Attributes
    ----------
    max_steps : float
        Number of AMP iterations for which the moments are valid. It is finite only for a spectrum
        measured from a matrix.

    Examples
    --------
    >>> class Parabola(Spectrum):
    ...     support = (-1.0, 1.0)
    ...
    ...     def density(self, x):
    ...         return 0.75 * (1 - x**2)
    >>> round(Parabola().variance, 6)
    0.2
    >>> (2 * Parabola() + 1).support
    (-1.0, 3.0)
    """

    __array_ufunc__ = None  # a NumPy scalar times a spectrum dispatches to `__rmul__`
    max_steps: float = math.inf

    @_assignable_property
    def support(self) -> tuple[float, float]:
        """The minimum and the maximum eigenvalue. A subclass must define it."""
        raise self._make_missing_member_error("support = (lowest, highest)")

    def density(self, x: ArrayLike) -> Floats:
        """Evaluate the density, excluding the atoms.

        Parameters
        ----------
        x : array_like
            Real points.

        Returns
        -------
        ndarray
            The density at each point of `x`.

        Raises
        ------
        TypeError
            If the subclass does not define this method.
        """
        raise self._make_missing_member_error("density(self, x), for an array x")

    @_assignable_property
    def atoms(self) -> tuple[Floats, Floats]:
        """The point masses, as the arrays (positions, masses). Both are empty by default."""
        return np.empty(0), np.empty(0)

    @_assignable_property
    def bands(self) -> list[tuple[float, float]]:
        """The intervals (low, high) inside which the density is smooth and positive, ascending."""
        return [self.support]

    @_assignable_property
    def gaps(self) -> list[tuple[float, float]]:
        """The intervals between bands and atoms that a polynomial of degree 500 can resolve."""
        return self._gaps

    @_assignable_property
    def mean(self) -> float:
        """The mean eigenvalue, κ₁."""
        return float(self.compute_jacobi(2).diagonal[0])

    @_assignable_property
    def variance(self) -> float:
        """The variance of the eigenvalues, κ₂."""
        return float(np.sum(self.compute_jacobi(2).off_diagonal ** 2))

    @property
    def edge_stieltjes(self) -> float:
        """The limit h̄ of G at the upper edge γ̄, which may be infinite.

        A spike of strength θ produces an outlier above the bulk if θ > 1/h̄.
        """
        return self._upper_edge_stieltjes

    def moments(self, k: int) -> Floats:
        """Compute the moments mⱼ = ∫γʲρ(dγ).

        Parameters
        ----------
        k : int
            Maximum order, at least 1.

        Returns
        -------
        ndarray of shape (k,)
            m₁ to mₖ.
        """
        k = check_count("k", k)
        nodes, weights = self.quadrature(k // 2 + 1)
        return np.sum(weights * nodes ** np.arange(1, k + 1)[:, None], axis=1)

    def free_cumulants(self, k: int) -> Floats:
        """Compute the free cumulants, the coefficients of R(x) = κ₁ + κ₂x + κ₃x² + ….

        Parameters
        ----------
        k : int
            Maximum order, at least 1.

        Returns
        -------
        ndarray of shape (k,)
            κ₁ to κₖ.

        Raises
        ------
        ValueError
            If `k` exceeds 30 for a spectrum defined only by its density, since rounding error
            dominates the higher orders.
        """
        return self._compute_cumulants(check_count("k", k))

    def stieltjes(self, z: ArrayLike, derivative: bool = False) -> Floats:
        """Evaluate the Stieltjes transform G(z) = ∫ρ(dγ)/(z − γ).

        Parameters
        ----------
        z : array_like
            Real or complex points outside the bands and atoms.
        derivative : bool, default False
            Whether to return G′ instead of G.

        Returns
        -------
        ndarray or scalar
            G(z) or G′(z), with the shape of `z`; real if `z` is real.
        """
        return self.evaluate_stieltjes(np.asarray(z))[derivative][()]

    def evaluate_stieltjes(self, z: Floats) -> tuple[Floats, Floats]:
        """Evaluate `stieltjes` and its derivative in one pass.

        Parameters
        ----------
        z : ndarray
            Real or complex points outside the bands and atoms.

        Returns
        -------
        value, slope : ndarray
            G(z) and G′(z), with the shape of `z`.
        """
        energy, slope = self.evaluate_self_energy(z)
        with np.errstate(divide="ignore", invalid="ignore"):
            value = 1 / (z - energy)
            return value, (slope - 1) * value**2

    def evaluate_self_energy(self, z: Floats) -> tuple[Floats, Floats]:
        """Evaluate the self-energy S(z) = z − 1/G(z) = R(G(z)), without cancellation at large z.

        Parameters
        ----------
        z : ndarray
            Real or complex points outside the bands and atoms.

        Returns
        -------
        energy, slope : ndarray
            S(z) and S′(z), with the shape of `z`.
        """
        return transforms.evaluate_self_energy(
            z, self.support, self._evaluate_far_self_energy, self._evaluate_near_self_energy
        )

    def r_transform(self, x: ArrayLike, derivative: bool = False) -> Floats:
        """Evaluate the R-transform R(x) = K(x) − 1/x, where K is the inverse function of G.

        Parameters
        ----------
        x : array_like
            Real points between the limits of G at the lower and the upper edge.
        derivative : bool, default False
            Whether to return R′ instead of R.

        Returns
        -------
        ndarray or float
            R(x) or R′(x), with the shape of `x`.

        Raises
        ------
        ValueError
            If `x` is out of range and R has no closed form that extends to it.
        """
        return self._evaluate_r_transform(np.asarray(x, dtype=float))[derivative][()]

    def quadrature(self, n: int) -> tuple[Floats, Floats]:
        """Compute the Gauss rule, which is exact for polynomials of degree below 2n.

        Parameters
        ----------
        n : int
            Number of nodes, at least 1.

        Returns
        -------
        nodes, weights : ndarray
            Ascending nodes, and weights that sum to 1. A spectrum that consists of fewer than `n`
            atoms has one node per atom.
        """
        n = check_count("n", n)
        cache = self.__dict__.setdefault("_quadrature_cache", {})
        if n not in cache:
            cache[n] = self.compute_jacobi(n).compute_quadrature()
        return cache[n][0].copy(), cache[n][1].copy()

    def compute_jacobi(self, n: int) -> Jacobi:
        """Compute the Jacobi matrix: the recurrence coefficients of the orthonormal polynomials.

        Parameters
        ----------
        n : int
            Number of rows.

        Returns
        -------
        Jacobi
            The pair (diagonal, off_diagonal), with as many rows as `quadrature` has nodes. Its
            arrays are views of a cache and must not be modified.
        """
        row_count = max(64, 1 << (n - 1).bit_length())
        cache = self.__dict__.setdefault("_jacobi_cache", {})
        if row_count not in cache:
            cache[row_count] = self._build_jacobi(row_count)
        return cache[row_count].truncate(n)

    def compute_jacobis_with_outliers(
        self, n: int, strengths: Floats
    ) -> tuple[list[Jacobi], Floats]:
        """Compute Jacobi matrices that also reproduce G and G′ at the outliers of single spikes.

        Parameters
        ----------
        n : int
            Number of rows to take from `compute_jacobi`.
        strengths : ndarray of shape (k,)
            Strengths θ, each above 1/`edge_stieltjes`.

        Returns
        -------
        jacobis : list of Jacobi
            For each θ those rows, and one more if G and G′ at its outlier require it.
        outliers : ndarray of shape (k,)
            The outliers ν = K(1/θ).
        """
        r, slopes = self._evaluate_r_transform(1 / strengths)
        outliers, jacobi = r + strengths, self.compute_jacobi(n)
        rows = np.transpose([outliers, 1 / strengths, 1 / (slopes - strengths**2)])
        return [jacobi.match_stieltjes(*row) for row in rows.tolist()], outliers

    def sample(self, n: int, rng: Seed = None) -> Floats:
        """Draw independent eigenvalues.

        Parameters
        ----------
        n : int
            Number of eigenvalues, at least 1.
        rng : int, SeedSequence or Generator, optional
            Random generator or its seed. By default the seed comes from the operating system.

        Returns
        -------
        ndarray of shape (n,)
            The eigenvalues, unsorted.
        """
        return self.quantile(np.random.default_rng(rng).random(check_count("n", n)))

    def quantile(self, level: ArrayLike) -> Floats:
        """Evaluate the inverse of the cumulative distribution function.

        Parameters
        ----------
        level : array_like
            Probabilities between 0 and 1.

        Returns
        -------
        ndarray or float
            For each level, the value below which that fraction of the eigenvalues lies.
        """
        return np.interp(np.asarray(level, dtype=float), *self._quantile_table)

    def eigenvalues(self, n: int, dtype: DTypeLike = np.float64) -> Floats:
        """Compute the eigenvalues of a simulated noise matrix: evenly spaced quantiles.

        Parameters
        ----------
        n : int
            Size of the matrix, at least 1.
        dtype : dtype, default float64
            Floating-point type of the result.

        Returns
        -------
        ndarray of shape (n,)
            The quantiles at the levels (i + ½)/n, ascending.
        """
        return interpolate_quantiles(*self._quantile_table, check_count("n", n), np.dtype(dtype))

    def __mul__(self, scale: float) -> Spectrum:
        return _apply_affine_map(self, check_number("a spectrum's factor", scale), 0.0)

    def __add__(self, other: Spectrum | float) -> Spectrum:
        if isinstance(other, Spectrum):
            return FreeSum(self, other)
        return _apply_affine_map(self, 1.0, check_number("a spectrum's shift", other))

    __rmul__, __radd__ = __mul__, __add__

    def __neg__(self) -> Spectrum:
        return self * -1.0

    def __sub__(self, other: Spectrum | float) -> Spectrum:
        return self + -other

    def __rsub__(self, other: float) -> Spectrum:
        return -self + other

    def __truediv__(self, divisor: float) -> Spectrum:
        return self * (1 / divisor)

    def __repr__(self) -> str:
        # Saved sweeps store this text, so cached properties must have private names.
        fields = (f"{name}={value!r}" for name, value in vars(self).items() if name[0] != "_")
        return f"{type(self).__name__}({', '.join(fields)})"

    def _make_missing_member_error(self, definition: str) -> TypeError:
        return TypeError(f"the spectrum {type(self).__name__} is incomplete: define {definition}")

    def _compute_edge_stieltjes(self, side: int) -> float:
        """Return |G| at the upper edge if `side` is 1, or at the lower edge if it is −1."""
        edge = self.support[side > 0]
        # G diverges at an atom or a hard edge, where a quadrature rule gives a finite value.
        if edge in self.atoms[0] or any(
            band[side > 0] == edge and is_hard_edge(self.density, band, side) for band in self.bands
        ):
            return math.inf
        return abs(float(self.stieltjes(edge)))

    def _evaluate_near_stieltjes(self, z: Floats) -> tuple[Floats, Floats]:
        """Return G and G′ at complex points near the support."""
        return evaluate_resolvent(*self._fine_quadrature, z)

    def _evaluate_near_self_energy(self, z: Floats) -> tuple[Floats, Floats]:
        value, slope = self._evaluate_near_stieltjes(z)
        return z - 1 / value, 1 + slope / value**2

    def _evaluate_far_self_energy(self, z: Floats) -> tuple[Floats, Floats]:
        energy, slope = evaluate_resolvent(*self._far_quadrature, z)
        return energy + self.mean, slope

    def _evaluate_r_transform(self, x: Floats) -> tuple[Floats, Floats]:
        """Return R and R′."""
        return transforms.solve_r_transform(
            x, self.support, self._far_quadrature, self.mean, self._solve_near_r_transform
        )

    def _solve_near_r_transform(self, x: Floats) -> tuple[Floats, Floats]:
        if np.any(x < 0):
            # R(x) = −R₋(−x) for the negated spectrum. `Affine`'s override would recurse here.
            negated = Spectrum._evaluate_r_transform(-self, np.maximum(-x, 0))
            direct = self._evaluate_r_transform(np.maximum(x, 0))
            return np.where(x < 0, -negated[0], direct[0]), np.where(x < 0, negated[1], direct[1])
        if np.any(x > self.edge_stieltjes * (1 + 1e-12)):
            raise ValueError(
                f"the R-transform of {self} is defined up to x = {self.edge_stieltjes:.6g}, "
                f"got {x.max():.6g}"
            )
        return transforms.solve_near_r_transform(
            x, self.support[1], self.mean, self.evaluate_self_energy
        )

    def _compute_cumulants(self, k: int) -> Floats:
        if k > _MAX_NUMERICAL_CUMULANT_ORDER:
            raise ValueError(
                f"cumulants computed from a density are dominated by rounding error beyond order "
                f"{_MAX_NUMERICAL_CUMULANT_ORDER}, got k = {k}; pass the spectrum itself to "
                f"OnsagerMemory, or override {type(self).__name__}.free_cumulants"
            )
        nodes, weights = self.quadrature(k // 2 + 1)
        return compute_free_cumulants(partial(compute_discrete_moments, nodes, weights), k)

    def _build_jacobi(self, n: int) -> Jacobi:
        cell_count = 8 * n
        nodes, weights = (
            self._fine_quadrature if cell_count <= _CELLS_PER_BAND else self._discretize(cell_count)
        )
        return Jacobi.from_quadrature(nodes, weights, n)

    def _discretize(self, cell_count: int) -> tuple[Floats, Floats]:
        return discretize_distribution(
            self.atoms, self.bands, self.density, cell_count, self._check_masses
        )

    def _check_masses(self, masses: Floats) -> None:
        if not (masses.min() >= 0 and abs(masses.sum() - 1) < 1e-2):
            raise ValueError(
                f"the density of {self} must be non-negative and, with its atoms, have mass 1 over "
                f"{self.support}, got total mass {masses.sum():.6g} and minimum cell mass "
                f"{masses.min():.3g}"
            )

    @cached_property
    def _gaps(self) -> list[tuple[float, float]]:
        return find_gaps(self.bands, self.atoms[0], self.support)

    @cached_property
    def _upper_edge_stieltjes(self) -> float:
        return self._compute_edge_stieltjes(1)

    @cached_property
    def _fine_quadrature(self) -> tuple[Floats, Floats]:
        return self._discretize(_CELLS_PER_BAND)

    @cached_property
    def _far_quadrature(self) -> tuple[Floats, Floats]:
        return transforms.compute_far_quadrature(self.compute_jacobi(transforms.FAR_NODE_COUNT + 1))

    @cached_property
    def _quantile_table(self) -> tuple[Floats, Floats]:
        return tabulate_quantiles(
            self.atoms, self.bands, self.density, _CELLS_PER_BAND, self._check_masses
        )


@dataclass(frozen=True, repr=False)
class Affine(Spectrum):
    """The distribution of scale·γ + shift, which `scale * spectrum + shift` returns."""

    spectrum: Spectrum
    scale: float
    shift: float

    def __repr__(self) -> str:
        return f"({self.scale} * {self.spectrum}{f' + {self.shift}' if self.shift else ''})"

    @property
    def support(self) -> tuple[float, float]:
        return self._map_interval(self.spectrum.support)

    @property
    def max_steps(self) -> float:  # type: ignore[override]
        return self.spectrum.max_steps

    @property
    def bands(self) -> list[tuple[float, float]]:
        return sorted(map(self._map_interval, self.spectrum.bands))

    @property
    def atoms(self) -> tuple[Floats, Floats]:
        positions, masses = self.spectrum.atoms
        return self.scale * np.asarray(positions) + self.shift, masses

    def density(self, x: ArrayLike) -> Floats:
        return self.spectrum.density((np.asarray(x) - self.shift) / self.scale) / abs(self.scale)

    def evaluate_self_energy(self, z: Floats) -> tuple[Floats, Floats]:
        energy, slope = self.spectrum.evaluate_self_energy((z - self.shift) / self.scale)
        with np.errstate(invalid="ignore"):  # S is infinite where G is zero
            return self.scale * energy + self.shift, slope

    def _map_interval(self, interval: tuple[float, float]) -> tuple[float, float]:
        first, second = (self.scale * endpoint + self.shift for endpoint in interval)
        return min(first, second), max(first, second)

    def _compute_edge_stieltjes(self, side: int) -> float:
        original_side = side if self.scale > 0 else -side
        return self.spectrum._compute_edge_stieltjes(original_side) / abs(self.scale)

    def _evaluate_r_transform(self, x: Floats) -> tuple[Floats, Floats]:
        value, slope = self.spectrum._evaluate_r_transform(np.asarray(self.scale * x))
        return np.asarray(self.scale * value + self.shift), np.asarray(self.scale**2 * slope)

    def _compute_cumulants(self, k: int) -> Floats:
        cumulants = self.spectrum.free_cumulants(k) * self.scale ** np.arange(1, k + 1)
        cumulants[0] += self.shift
        return cumulants

    def _build_jacobi(self, n: int) -> Jacobi:
        diagonal, off_diagonal = self.spectrum.compute_jacobi(n)
        return Jacobi(self.scale * diagonal + self.shift, abs(self.scale) * off_diagonal)

    @cached_property
    def _quantile_table(self) -> tuple[Floats, Floats]:
        levels, values = self.spectrum._quantile_table
        if self.scale < 0:
            levels, values = 1 - levels[::-1], values[::-1]
        return levels, self.scale * values + self.shift


@dataclass(frozen=True, repr=False)
class FreeSum(Spectrum):
    """The spectrum of the sum of two independently rotated matrices: `first + second`.

    The R-transforms and the free cumulants of the terms add.

    Parameters
    ----------
    first, second : Spectrum
        Spectra of the two matrices, stored as attributes of the same names.

    Examples
    --------
    >>> from fastamp.spectra import Rademacher
    >>> (Rademacher() + Rademacher()).free_cumulants(4).tolist()
    [0.0, 2.0, 0.0, -2.0]
    """

    first: Spectrum
    second: Spectrum

    def __repr__(self) -> str:
        return f"({self.first} + {self.second})"

    @property
    def mean(self) -> float:
        return self.first.mean + self.second.mean

    @property
    def variance(self) -> float:
        return self.first.variance + self.second.variance

    @property
    def support(self) -> tuple[float, float]:
        return self._edges[0][0], self._edges[1][0]

    @property
    def atoms(self) -> tuple[Floats, Floats]:
        return subordination.compute_atoms(self.first.atoms, self.second.atoms)

    @property
    def bands(self) -> list[tuple[float, float]]:
        return self._bands

    def density(self, x: ArrayLike) -> Floats:
        x = np.asarray(x, dtype=float)
        if min(self.first.variance, self.second.variance) == 0:
            constant, other = sorted((self.first, self.second), key=lambda term: term.variance)
            return other.density(x - constant.mean)
        return subordination.compute_density(
            x, self._evaluate_near_self_energy, self.variance, self.atoms[0]
        )

    def _compute_edge_stieltjes(self, side: int) -> float:
        return self._edges[side > 0][1]

    def _evaluate_r_transform(self, x: Floats) -> tuple[Floats, Floats]:
        first, second = self.first._evaluate_r_transform(x), self.second._evaluate_r_transform(x)
        return np.asarray(first[0] + second[0]), np.asarray(first[1] + second[1])

    def _compute_cumulants(self, k: int) -> Floats:
        return self.first.free_cumulants(k) + self.second.free_cumulants(k)

    def _evaluate_near_self_energy(self, z: Floats) -> tuple[Floats, Floats]:
        terms = [term - term.mean for term in _flatten_terms(self) if term.variance > 0]
        if len(terms) > 1:
            energy, slope = subordination.evaluate_self_energy(
                [term.evaluate_self_energy for term in terms],
                sum(term.variance for term in terms),
                z - self.mean,
            )
        else:
            energy, slope = (terms or [PointMass(0.0)])[0].evaluate_self_energy(z - self.mean)
        return energy + self.mean, slope

    def _find_edge(self, side: int) -> tuple[float, float]:
        max_stieltjes = min(
            term._compute_edge_stieltjes(side) for term in (self.first, self.second)
        )
        stieltjes = subordination.find_edge_stieltjes(
            self._evaluate_r_transform, side, max_stieltjes, self.variance
        )
        if math.isinf(stieltjes):
            return self.first.support[side > 0] + self.second.support[side > 0], stieltjes
        return float(self.r_transform(side * stieltjes)) + side / stieltjes, stieltjes

    @cached_property
    def _edges(self) -> list[tuple[float, float]]:
        """The pairs (edge, |G(edge)|) of the lower and the upper edge."""
        return [self._find_edge(-1), self._find_edge(1)]

    @cached_property
    def _bands(self) -> list[tuple[float, float]]:
        # In a gap G is real, so each ωᵢ is in a gap of its term, or all are outside the supports.
        if all(
            not len(term.atoms[0])
            and subordination.find_bands(term.density, term.support) == [term.support]
            for term in _flatten_terms(self)
        ):
            return [self.support]
        return subordination.find_bands(self.density, self.support, self.atoms[0])


class AtomicSpectrum(Spectrum):
    """The base of `PointMass` and `Empirical`, which print, compare and hash by their atoms.

    `positions` are distinct and ascending, and `masses` are positive and sum to 1.
    """

    def __init__(self, positions: Floats, masses: Floats) -> None:
        self._positions, self._masses = positions, masses

    @property
    def support(self) -> tuple[float, float]:
        return float(self._positions[0]), float(self._positions[-1])

    @property
    def atoms(self) -> tuple[Floats, Floats]:
        return self._positions.copy(), self._masses.copy()

    @property
    def bands(self) -> list[tuple[float, float]]:
        return []

    def density(self, x: ArrayLike) -> Floats:
        return np.zeros(np.shape(x))[()]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AtomicSpectrum) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def __repr__(self) -> str:
        # Saved sweeps store this text, with "Empirical" for every subclass.
        count, (low, high) = len(self._positions), self.support
        return f"Empirical({count} values in [{low:.4g}, {high:.4g}], {self._digest[:8]})"

    @staticmethod
    def _check_magnitude(max_magnitude: float) -> None:
        if not max_magnitude <= _MAX_EIGENVALUE:
            raise ValueError(
                f"eigenvalues must be at most {_MAX_EIGENVALUE:g} in magnitude, so that their "
                f"squares are finite, got {max_magnitude:g}"
            )

    def _evaluate_near_self_energy(self, z: Floats) -> tuple[Floats, Floats]:
        if len(self._positions) == 1:
            return np.full_like(z, self._positions[0]), np.zeros_like(z)
        return super()._evaluate_near_self_energy(z)

    def _compute_cumulants(self, k: int) -> Floats:
        return compute_free_cumulants(partial(compute_discrete_moments, *self.atoms), k)

    @cached_property
    def _digest(self) -> str:
        return hashlib.sha256(self._positions.tobytes() + self._masses.tobytes()).hexdigest()


class PointMass(AtomicSpectrum):
    """A single atom, which `0 * spectrum` returns. It is equal to `Empirical([position])`."""

    def __init__(self, position: float) -> None:
        self._check_magnitude(abs(position))
        super().__init__(np.array([position]), np.ones(1))


def _apply_affine_map(spectrum: Spectrum, scale: float, shift: float) -> Spectrum:
    """Return scale·spectrum + shift, with nested maps composed and the identity omitted."""
    if isinstance(spectrum, Affine):
        return _apply_affine_map(
            spectrum.spectrum, scale * spectrum.scale, scale * spectrum.shift + shift
        )
    if scale == 0:
        return PointMass(shift)
    return spectrum if (scale, shift) == (1, 0) else Affine(spectrum, scale, shift + 0.0)


def _flatten_terms(spectrum: Spectrum) -> list[Spectrum]:
    """Return the terms of a nested free sum, up to a shift."""
    if isinstance(spectrum, FreeSum):
        return _flatten_terms(spectrum.first) + _flatten_terms(spectrum.second)
    if isinstance(spectrum, Affine):
        return [spectrum.scale * term for term in _flatten_terms(spectrum.spectrum)]
    return [spectrum]
