"""The built-in priors. Each is a mixture of Gaussians, in which a variance may be zero."""

import math
from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike

from fastamp.backends.denoiser import Denoiser, KernelDenoiser
from fastamp.utils.types import Floats, Seed
from fastamp.utils.validation import check_count, check_number, check_vector, check_weights
from fastamp_kernels.denoisers import MIXTURE, NO_TABLE, TANH, build_mixture_table, denoise_vector
from fastamp_kernels.expectations import gauss_hermite, mixture_mmse
from fastamp_kernels.gaussians import sample_standard_normal

from .base import Prior

_HERMITE_NODE_COUNT, _MIN_HERMITE_WEIGHT = 400, 1e-40
# The denoiser takes fourth powers of the scaled values.
_MIN_MEAN_SQUARE = 1e-100
_FLOAT64 = np.dtype(np.float64)
_TANH_DENOISER = KernelDenoiser(TANH, NO_TABLE)


@cache
def get_mmse_quadrature() -> tuple[Floats, Floats]:
    """Return the Gauss-Hermite rule of a mixture's `mmse`, without its negligible nodes."""
    nodes, weights = gauss_hermite(_HERMITE_NODE_COUNT)
    return nodes[weights > _MIN_HERMITE_WEIGHT], weights[weights > _MIN_HERMITE_WEIGHT]


class GaussianMixture(Prior):
    """The mixture Σ weights·N(means, variances), rescaled to E X² = 1.

    Parameters
    ----------
    means : array_like of shape (k,)
        Means of the components.
    variances : array_like of shape (k,)
        Non-negative variances of the components. A variance of 0 is a point mass.
    weights : array_like of shape (k,), optional
        Non-negative probabilities, which are normalised to sum to 1. They are equal by default.

    Attributes
    ----------
    means, variances, weights : ndarray
        The components of positive weight, after rescaling.
    symmetric, is_linear : bool
        As in `Prior`, derived from the components.

    Raises
    ------
    ValueError
        If the arrays differ in length or are not finite, if a variance or a weight is negative,
        or if E X² is zero or too small to rescale.

    Examples
    --------
    >>> GaussianMixture([-3, 3], [16, 16])
    GaussianMixture(means=[-0.6, 0.6], variances=[0.64, 0.64], weights=[0.5, 0.5])
    """

    def __init__(
        self, means: ArrayLike, variances: ArrayLike, weights: ArrayLike | None = None
    ) -> None:
        means = check_vector("means", means).astype(float)
        variances = check_vector("variances", variances, len(means)).astype(float)
        weights = check_weights(weights, len(means))
        if variances.min() < 0:
            raise ValueError(f"variances must not be negative, got {variances.min()}")
        is_positive = weights > 0
        means, variances = means[is_positive], variances[is_positive]
        self.weights = weights[is_positive]
        # Scaling by a power of two is exact, and keeps the squares in range.
        exponent = math.frexp(max(np.abs(means).max(), math.sqrt(variances.max())))[1]
        means, variances = np.ldexp(means, -exponent), np.ldexp(variances, -2 * exponent)
        mean_square = np.sum(self.weights * (means**2 + variances))
        if mean_square == 0:
            raise ValueError("a prior that is always zero cannot be scaled to E X² = 1")
        if mean_square < _MIN_MEAN_SQUARE:
            raise ValueError(
                f"the prior's largest values have weights near {mean_square:.0e}, so scaling it to "
                f"E X² = 1 would overflow; weights or density must be at least {_MIN_MEAN_SQUARE:g}"
            )
        self.means, self.variances = means / math.sqrt(mean_square), variances / mean_square
        self._components = _sort_components(self.means, self.variances, self.weights)
        negated_components = tuple(sorted((-mean, *rest) for mean, *rest in self._components))
        self.symmetric = self._components == negated_components
        self.is_linear = self._components == ((0.0, 1.0, 1.0),)

    def sample(self, n: int, rng: Seed = None) -> Floats:
        n, rng = check_count("n", n), np.random.default_rng(rng)
        levels, labels = rng.random(n), np.zeros(n, np.min_scalar_type(len(self.weights)))
        for threshold in np.cumsum(self.weights[:-1]):
            labels += levels >= threshold
        entries = self.means[labels]
        if self.variances.any():
            entries += np.sqrt(self.variances)[labels] * sample_standard_normal(n, _FLOAT64, rng)
        return entries

    def build_denoiser(self, gain: float) -> Denoiser:
        is_overridden = type(self).denoise is not GaussianMixture.denoise
        return super().build_denoiser(gain) if is_overridden else self._build_kernel_denoiser(gain)

    def _build_kernel_denoiser(self, gain: float) -> KernelDenoiser:
        table = build_mixture_table(gain, self.means, self.variances, self.weights)
        return KernelDenoiser(MIXTURE, table)

    def denoise(self, r: ArrayLike, gain: float) -> tuple[Floats, Floats]:
        denoiser = self._build_kernel_denoiser(check_number("gain", gain, 0))
        value, slope = denoise_vector(*denoiser, np.array(r, dtype=float).ravel())
        return value.reshape(np.shape(r))[()], slope.reshape(np.shape(r))[()]

    def mmse(self, gain: float) -> float:
        gain, quadrature = check_number("gain", gain, 0), get_mmse_quadrature()
        return mixture_mmse(gain, self.means, self.variances, self.weights, *quadrature)

    def compute_cdf(self, points: Floats, signal_scales: Floats, noise_scales: Floats) -> Floats:
        from scipy.special import ndtr  # deferred, to keep `import fastamp` fast

        signal, noise = signal_scales[:, None, None], noise_scales[:, None, None]
        deviations = np.sqrt(signal**2 * self.variances + noise**2)
        return ndtr((points[:, None] - signal * self.means) / deviations) @ self.weights

    @cached_property
    def _fourth_moment(self) -> float:
        means, variances = self.means, self.variances
        return float(self.weights @ (means**4 + 6 * means**2 * variances + 3 * variances**2))

    def check_definition(self) -> None:
        pass

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GaussianMixture) and self._components == other._components

    def __hash__(self) -> int:
        return hash(self._components)

    def __repr__(self) -> str:
        return (
            f"GaussianMixture(means={_format_array(self.means)}, "
            f"variances={_format_array(self.variances)}, weights={_format_array(self.weights)})"
        )


def _sort_components(*columns: Floats) -> tuple[tuple[float, ...], ...]:
    return tuple(sorted(map(tuple, np.array(columns).round(12).T.tolist())))


def _format_array(values: Floats) -> str:
    return f"[{', '.join(f'{value:.6g}' for value in values)}]"


class Sphere(GaussianMixture):
    """The uniform prior on the sphere ‖X‖² = N. As N → ∞, an entry is N(0, 1) and η = r/(1 + g).

    Examples
    --------
    >>> Sphere().mmse(3.0)
    0.25
    """

    def __init__(self) -> None:
        super().__init__([0.0], [1.0], None)

    def sample(self, n: int, rng: Seed = None) -> Floats:
        entries = sample_standard_normal(check_count("n", n), _FLOAT64, np.random.default_rng(rng))
        entries *= math.sqrt(n / np.einsum("i,i", entries, entries))
        return entries

    def mmse(self, gain: float) -> float:
        return 1 / (1 + check_number("gain", gain, 0))

    def __repr__(self) -> str:
        return "Sphere()"


class Discrete(GaussianMixture):
    """A prior on finitely many values, rescaled to E X² = 1.

    Parameters
    ----------
    values : array_like of shape (k,)
        Possible values of an entry, up to a common factor.
    weights : array_like of shape (k,), optional
        Non-negative probabilities, which are normalised to sum to 1. They are equal by default.

    Raises
    ------
    ValueError
        If the arrays differ in length or are not finite, if a weight is negative, or if E X² is
        zero or too small to rescale.

    Examples
    --------
    >>> Discrete([0, 1], weights=[3, 1])
    Discrete(values=[0, 2], weights=[0.75, 0.25])
    """

    def __init__(self, values: ArrayLike, weights: ArrayLike | None = None) -> None:
        points = check_vector("values", values)
        super().__init__(points, np.zeros(len(points)), weights)

    @property
    def values(self) -> Floats:
        """The values of positive weight, after rescaling."""
        return self.means

    def __repr__(self) -> str:
        values, weights = _format_array(self.means), _format_array(self.weights)
        return f"Discrete(values={values}, weights={weights})"


class Rademacher(Discrete):
    """The prior on ±1 with equal probabilities, for which η = tanh r.

    Examples
    --------
    >>> round(Rademacher().mmse(1.0), 4)
    0.4496
    """

    def __init__(self) -> None:
        super().__init__([-1.0, 1.0])

    def sample(self, n: int, rng: Seed = None) -> Floats:
        n = check_count("n", n)
        words = np.random.default_rng(rng).integers(1 << 64, size=n // 64 + 1, dtype=np.uint64)
        return (2 * np.unpackbits(words.view(np.uint8), count=n).view(np.int8) - 1).astype(float)

    def _build_kernel_denoiser(self, gain: float) -> KernelDenoiser:
        return _TANH_DENOISER

    def __repr__(self) -> str:
        return "Rademacher()"


class SparseGaussian(GaussianMixture):
    """The prior whose entries are N(0, 1/density) with probability `density`, and otherwise zero.

    Parameters
    ----------
    density : float
        Expected fraction of non-zero entries, stored as an attribute of the same name.

    Raises
    ------
    ValueError
        If `density` is above 1, or below about 1e-100.

    Examples
    --------
    >>> SparseGaussian(0.25).variances.tolist()
    [0.0, 4.0]
    """

    def __init__(self, density: float) -> None:
        self.density = check_number("density", density, 0, 1, strict=True)
        super().__init__([0.0, 0.0], [0.0, 1.0], [1 - density, density])

    def __repr__(self) -> str:
        return f"SparseGaussian(density={self.density:.6g})"
