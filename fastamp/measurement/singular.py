"""Measuring a rectangular matrix: its top singular triplets, and the spectrum of the rest."""

import math
from dataclasses import dataclass

import numpy as np

from fastamp.operators.rectangular import RectangularOperator
from fastamp.spectra import Empirical, Spectrum
from fastamp.spectra.jacobi import Jacobi
from fastamp.theory.rectangular import infer_rectangular_spikes
from fastamp.utils.memory import require_memory
from fastamp.utils.types import Floats

from .block_lanczos import BlockLanczos
from .lanczos import Ritz, derive_generator
from .singular_rank import score_singular_values

# The Gram matrix is formed up to this size, or where it needs no more products than Lanczos.
_MAX_DIRECT_SIZE, _BASIS_PER_EIGENPAIR = 256, 8
_MIN_BLOCK_SIZE, _MAX_BLOCK_SIZE = 8, 32
_MAX_STEPS = 160
#: Enough for the outliers that dominate a row's norm.
MIN_STEPS = 4
# Steps per min(M, N)^⅓: a polynomial's resolution at the edge is then the eigenvalues' spacing.
# A marginal outlier takes twice as many, after which the count is that of the exact spectrum.
# Where the count is given, they need only reveal the outliers and not decide their number.
_EDGE_STEP_FACTOR, _GIVEN_COUNT_STEP_FACTOR, _MAX_MARGINAL_SCORE = 1.5, 1.0, 3.0
# These bound the sine of an eigenvector's error: one that was asked for, and a further one.
_TOLERANCE, _EXTRA_TOLERANCE = 3e-3, 0.2
_NOISE_NODE_COUNT = 64
# Not a small integer, which a caller may have used to draw the matrix.
_SEED = 0x2545F4914F6CDD1D


@dataclass(frozen=True, eq=False, repr=False)
class SingularMeasurement:
    """The top k singular triplets, strongest first, and the remaining `noise`.

    `vectors` holds k unit rows for each side, and `overlap` has shape (2, k). `noise` is a spectrum
    of squared singular values.
    """

    noise: Spectrum
    singular_values: Floats
    vectors: tuple[Floats, Floats]
    strength: Floats
    overlap: Floats
    #: The number of outliers, which can be more or less than k.
    detected_count: int
    converged: bool

    @property
    def detected(self) -> Floats:
        """Whether each singular value is separated from the bulk."""
        return np.arange(len(self.strength)) < self.detected_count


def measure_singular_values(
    operator: RectangularOperator, count: int | None
) -> SingularMeasurement:
    """Return the top `count` triplets, or all outliers for `None`. No result depends on a seed."""
    return SingularSearch(operator, count).measure()


class SingularSearch:
    """A measurement that can be refined. Its vectors are in the operator's `block_dtype`."""

    def __init__(
        self, operator: RectangularOperator, count: int | None, block_size: int | None = None
    ) -> None:
        self.operator, self._count, size = operator, count, min(operator.shape)
        self._solver: BlockLanczos | _DenseSolver
        self._block_size = block_size or int(np.clip(count or 0, _MIN_BLOCK_SIZE, _MAX_BLOCK_SIZE))
        if size <= max(_MAX_DIRECT_SIZE, _BASIS_PER_EIGENPAIR * (count or 0)):
            self._solver = _DenseSolver(operator)
        else:
            side, rng = _select_side(operator, self._block_size), derive_generator(_SEED)
            self._solver = BlockLanczos(operator, side, self._block_size, rng)
        self._step_count = max(MIN_STEPS, 2 * math.ceil((count or 0) / self._block_size))
        self._ritz = self._solver.extend_basis(self._step_count)

    def measure_clear_outliers(self) -> SingularMeasurement:
        """Return the outliers that the products so far have separated from the rest."""
        detected_count = len(self._score_outliers())
        return self._build_measurement(detected_count, detected_count, True)

    def has_clear_outlier(self) -> bool:
        """Check whether the top singular value is an outlier, and not a marginal one."""
        return bool(np.any(self._score_outliers() >= _MAX_MARGINAL_SCORE))

    def measure(self, max_count: int = 0, min_steps: int | None = None) -> SingularMeasurement:
        """Multiply until the result has converged.

        Further outliers that have converged by then are included, up to a total of `max_count`.
        A caller that needs no exact count gives `min_steps`, which suffice beside clear outliers.
        """
        factor = _EDGE_STEP_FACTOR if self._count is None else _GIVEN_COUNT_STEP_FACTOR
        edge_steps = round(factor * min(self.operator.shape) ** (1 / 3))
        while True:
            scores = self._score_outliers()
            detected_count, is_marginal = len(scores), np.any(scores < _MAX_MARGINAL_SCORE)
            count = detected_count if self._count is None else self._count
            required_steps = edge_steps * (2 if is_marginal else 1)
            if min_steps is not None and detected_count and not is_marginal:
                required_steps = min_steps
            remaining_steps = required_steps - self._step_count
            is_count_final = remaining_steps <= 0 or not self._ritz.residuals.any()
            # Inside the bulk, one eigenvector is as good as its neighbor.
            converged = is_count_final and self._has_converged(min(count, detected_count))
            converged |= self._count is not None and self._has_converged(count)
            if converged and not detected_count and self._may_have_low_rank():
                converged = self._step_count >= _MAX_STEPS  # more steps can exhaust the rank
            if converged or self._step_count >= _MAX_STEPS:
                break
            step_count = max(2, self._step_count // 4)
            self._extend_search(step_count if is_count_final else min(step_count, remaining_steps))
        extra_counts = range(count + 1, min(detected_count, max_count) + 1)
        count = max(
            (k for k in extra_counts if self._has_converged(k, _EXTRA_TOLERANCE)), default=count
        )
        return self._build_measurement(count, detected_count, converged)

    def _may_have_low_rank(self) -> bool:
        """Check whether half the weight is on the last Ritz values, as on a null space."""
        values, weights, residuals = self._ritz
        null_count = max(self._block_size, np.count_nonzero(values <= self._get_resolution()))
        # The basis of a dense matrix is smaller than the matrix, however far it is extended.
        is_large = min(self.operator.shape) > _MAX_STEPS * _MIN_BLOCK_SIZE
        is_affordable = not (is_large and self.operator.is_sparse)
        return bool(is_affordable and residuals.any() and weights[null_count:].sum() < 0.5)

    def _extend_search(self, step_count: int) -> None:
        self._step_count += step_count
        if self._step_count * self._block_size >= min(self.operator.shape):
            self._solver = _DenseSolver(self.operator)
        self._ritz = self._solver.extend_basis(step_count)

    def _score_outliers(self) -> Floats:
        return score_singular_values(self._ritz, self.operator.shape, self._get_resolution())

    def _get_resolution(self) -> float:
        return 8 * self.operator.rounding * float(self._ritz.values[-1])

    def _has_converged(self, count: int, tolerance: float = _TOLERANCE) -> bool:
        """Check that the top `count` Ritz vectors span their eigenvectors."""
        values, _, residuals = (array[::-1] for array in self._ritz)
        following = values[count : count + 1].sum()
        # Under weak noise, the error must be small beside the noise's own rotation of the vector.
        scales = np.minimum(values[:count] - following, np.sqrt(np.abs(values[:count] * following)))
        return bool(np.all(residuals[:count] <= tolerance * scales + self._get_resolution()))

    def _build_measurement(
        self, count: int, detected_count: int, converged: bool
    ) -> SingularMeasurement:
        operator, side = self.operator, self._solver.side
        values, weights, _ = (array[::-1] for array in self._ritz)
        resolution = self._get_resolution()
        values = np.where(values > resolution, values, 0.0)
        noise = _build_noise(values[count:], weights[count:], 1 - weights.sum())
        singular_values = np.sqrt(values[:count])
        strength, overlap = singular_values, np.tile(np.sign(singular_values), (2, 1))
        # Noise leaves a bulk beyond the outliers, and repeats no singular value within it.
        gaps = -np.diff(values[detected_count : count + 1])
        if count and values[max(count, detected_count) :].any() and np.all(gaps > resolution):
            shape = operator.shape[0] - count, operator.shape[1] - count
            strength, overlap = infer_rectangular_spikes(noise, shape, singular_values)
        near = self._solver.build_eigenvectors(count)
        far = np.empty((0, operator.shape[1 - side]), near.dtype)
        if count:
            far = operator.multiply_vectors(near, 1 - side)
            norms = np.sqrt(np.einsum("ij,ij->i", far, far, dtype=float))
            far /= np.where(norms > 0, norms, 1)[:, None].astype(far.dtype)
        rows, columns = (near, far) if side == 0 else (far, near)
        is_negated = columns.max(axis=1) < -columns.min(axis=1)
        rows[is_negated] *= -1
        columns[is_negated] *= -1
        return SingularMeasurement(
            noise, singular_values, (rows, columns), strength, overlap, detected_count, converged
        )


class _DenseSolver:
    """All eigenpairs of the short side's Gram matrix."""

    def __init__(self, operator: RectangularOperator) -> None:
        self.side, size = int(np.argmin(operator.shape)), min(operator.shape)
        require_memory(32 * size**2, "the Gram matrix", "pass a smaller rank")
        self._values, vectors = np.linalg.eigh(operator.build_gram(self.side))
        self._vectors = vectors.T[::-1].astype(operator.block_dtype)

    def extend_basis(self, step_count: int) -> Ritz:
        size = len(self._values)
        return Ritz(self._values, np.full(size, 1 / size), np.zeros(size))

    def build_eigenvectors(self, count: int) -> Floats:
        return self._vectors[:count].copy()


def _select_side(operator: RectangularOperator, block_size: int) -> int:
    """Return the short side, unless the other reads the matrix once and its basis is cheap."""
    # The basis has a few dozen blocks, and the matrix's rank must be several times its size.
    side, min_size = operator.fused_side, 250 * min(block_size, _MIN_BLOCK_SIZE)
    if side is not None and min(operator.shape) >= min_size and not operator.is_sparse:
        return side
    return int(np.argmin(operator.shape))


def _build_noise(values: Floats, weights: Floats, null_weight: float) -> Spectrum:
    """Return the spectrum of these nodes, as a short Gauss rule if they are many."""
    if not len(values) or not weights.any():
        return Empirical([0.0])
    nodes, weights = np.append(values, 0), np.append(weights, max(null_weight, 0))
    if len(nodes) > _NOISE_NODE_COUNT and nodes[0]:
        jacobi = Jacobi.from_quadrature(nodes, weights / weights.sum(), _NOISE_NODE_COUNT)
        nodes, weights = jacobi.compute_quadrature()
    return Empirical(np.maximum(nodes, 0), weights)
