"""The bulk of the spectrum, by stochastic Lanczos quadrature."""

import math

import numpy as np

from fastamp.backends.block import NO_BLOCKS, Block, BlockList
from fastamp.operators.base import Operator
from fastamp.spectra import Empirical, transforms
from fastamp.spectra.jacobi import Jacobi
from fastamp.utils.types import Floats

from .control import SpectralMoments, match_moments, smooth_tail
from .lanczos import compute_resolution
from .outliers import FULL_ACCURACY, Outlier

_MIN_BULK_STEPS, _MAX_BULK_STEPS = 24, 96
_MAX_PROBE_COUNT = 8
# On Wigner noise the exact mean and variance leave θ⁻⁴ of the probes' variance in G, so from
# θ = 1.28 this many probes with them are more accurate than the maximum without them.
_CONTROLLED_PROBE_COUNT = 3


class Bulk(Empirical):
    """A measured spectrum, as a Gauss rule.

    `row_norm_variance` is the relative variance of the squared norms of the noise's rows. Unless
    the nodes are all the distinct eigenvalues, the rule holds for `max_steps` iterations.
    """

    def __init__(
        self, nodes: Floats, weights: Floats, row_norm_variance: float, is_complete: bool
    ) -> None:
        super().__init__(nodes, weights)
        self.max_steps = math.inf if is_complete else len(nodes) - 1
        self.row_norm_variance = row_norm_variance
        self._near_root: tuple[bytes, tuple[Floats, Floats]] | None = None

    def _evaluate_r_transform(self, x: Floats) -> tuple[Floats, Floats]:
        """The far field's rule, which is faster, is exact up to the edge if it has all nodes."""
        if len(self.atoms[0]) > transforms.FAR_NODE_COUNT:
            return super()._evaluate_r_transform(x)
        edge = self.support[1]
        return transforms.solve_r_transform(
            x, (edge, edge), self._far_quadrature, self.mean, self._solve_near_r_transform
        )

    def _solve_near_r_transform(self, x: Floats) -> tuple[Floats, Floats]:
        """Each prediction and run requests the same root, which takes a millisecond."""
        key, latest = x.tobytes(), self._near_root
        if latest is None or latest[0] != key:
            self._near_root = latest = key, super()._solve_near_r_transform(x)
        return latest[1]


def compute_bulk_distance(outlier: Outlier, bulk: Bulk) -> float:
    """Return how far `outlier` lies beyond the edge on its side."""
    return outlier.side * (outlier.value - bulk.support[outlier.side > 0])


class BulkSampler:
    """Measures the bulk beside a list of outliers, and keeps the latest result."""

    def __init__(
        self,
        operator: Operator,
        rng: np.random.Generator,
        moments: SpectralMoments | None = None,
        min_steps: int = 0,
    ) -> None:
        self._operator, self._rng, self._moments = operator, rng, moments
        self._latest: tuple[dict[int, Block], Bulk] | None = None
        #: The latest probes' Ritz values, which lie within the spectrum that they measured.
        self.ritz_values = np.zeros(0)
        self.min_steps = min(max(min_steps, _MIN_BULK_STEPS), _MAX_BULK_STEPS)
        # The error of a mean over probes falls as the square root of N times their count.
        self.probe_count = min(max(2**18 // operator.size, 2), _MAX_PROBE_COUNT)
        if moments is not None:
            controlled_count = max(2**12 // operator.size, _CONTROLLED_PROBE_COUNT)
            self.probe_count = min(self.probe_count, controlled_count)

    def copy_with_generator(self, rng: np.random.Generator) -> BulkSampler:
        """Return a sampler whose probes come from `rng`."""
        return BulkSampler(self._operator, rng, self._moments, self.min_steps)

    def resolve_bulk(self, outliers: list[Outlier]) -> Bulk:
        """Measure the bulk with enough steps to give G at the nearest outlier."""
        vectors = {id(outlier.vector): outlier.vector for outlier in outliers}
        if self._latest and self._latest[0].keys() == vectors.keys():
            return self._latest[1]
        bulk = self._measure_bulk(outliers, self.min_steps)
        low, high = bulk.support
        width = float(np.ptp([low, high, *(outlier.value for outlier in outliers)]))
        if high - low <= max(compute_resolution(self._operator, low, width), FULL_ACCURACY * width):
            bulk.row_norm_variance = 0.0  # the noise is only the error of the eigenvectors
        # The error of G falls as exp(−4·steps·√distance).
        distances = [compute_bulk_distance(outlier, bulk) for outlier in outliers]
        min_distance = min((distance for distance in distances if distance > 0), default=math.inf)
        step_count = min(int(1.5 * math.sqrt((high - low) / min_distance)), _MAX_BULK_STEPS)
        if step_count > len(bulk.atoms[0]) >= _MIN_BULK_STEPS:
            bulk = self._measure_bulk(outliers, step_count)
        self._latest = vectors, bulk
        return bulk

    def _measure_bulk(self, outliers: list[Outlier], step_count: int) -> Bulk:
        locked = BlockList(outlier.vector for outlier in outliers)
        jacobi, row_norm_variance = _run_probes(
            self._operator, locked, self.probe_count, step_count, self._rng
        )
        nodes, weights = jacobi.compute_quadrature()
        self.ritz_values = nodes
        if self._moments is not None:
            nodes, weights = self._reduce_error(jacobi, self._moments, outliers)
        return Bulk(nodes, weights, row_norm_variance, len(nodes) < step_count)

    def _reduce_error(
        self, jacobi: Jacobi, moments: SpectralMoments, outliers: list[Outlier]
    ) -> tuple[Floats, Floats]:
        size, values = self._operator.size, np.array([outlier.value for outlier in outliers])
        jacobi = smooth_tail(jacobi, size, self.probe_count)
        # Subtracting large outliers from the exact variance can leave more error than the probes'.
        distances = np.abs(values - moments.mean)
        resolution = compute_resolution(self._operator, moments.mean, distances.max(initial=0))
        probe_error = np.sum(jacobi.off_diagonal[:1] ** 2) * math.sqrt(2 / size / self.probe_count)
        if 2 * resolution * distances.sum() / size > probe_error:
            return jacobi.compute_quadrature()
        return match_moments(jacobi, moments.remove_eigenvalues(values, size))


def _run_probes(
    operator: Operator,
    locked: BlockList,
    probe_count: int,
    step_count: int,
    rng: np.random.Generator,
) -> tuple[Jacobi, float]:
    """Return the Jacobi matrix orthogonal to the unit vectors `locked`, and the rows' variance."""
    backend, shape = operator.backend, (probe_count, operator.size)
    current = backend.sample_normal(shape, operator.block_dtype, rng)
    previous = backend.allocate_block(shape, operator.block_dtype)
    backend.combine_blocks(previous, NO_BLOCKS, np.zeros(0))
    backend.advance_probes(current, previous, previous, locked)
    coefficients, low, high = [], math.inf, -math.inf
    max_norm, min_norm = 0.0, math.inf
    for step in range(min(step_count, operator.size - len(locked))):
        products = operator.apply_block(current)
        alphas, betas = backend.advance_probes(products, current, previous, locked).tolist()
        coefficients.append((alphas, betas))
        if step == 0:
            row_norm_variance = _estimate_row_norm_variance(backend.transfer_to_host(products))
        previous, current = current, products
        low, high, max_norm = min(low, *alphas), max(high, *alphas), max(max_norm, *betas)
        width = max_norm + high - low
        # Dividing by a small norm, as one eigenvalue between two atoms leaves, amplifies rounding.
        amplification = max(width / min_norm, 1.0)
        if min(betas) <= amplification * compute_resolution(operator, alphas[0], width):
            break
        min_norm = min(min_norm, *betas)
    rules = [
        Jacobi(diagonal, off_diagonal[:-1]).compute_quadrature()
        for diagonal, off_diagonal in np.transpose(coefficients)
    ]
    nodes, weights = np.concatenate(rules, axis=1)
    # One rule of the same length keeps all the moments that the probes' rules have exactly.
    return Jacobi.from_quadrature(nodes, weights / probe_count, step + 1), row_norm_variance


def _estimate_row_norm_variance(products: Floats) -> float:
    """Estimate the relative variance of the rows' squared norms, zero under rotational invariance.

    Entry i of a product with a Gaussian probe is Gaussian, with row i's squared norm as variance.
    """
    squares = np.square(products / (np.abs(products).max() or 1.0), dtype=float)
    count, mean = len(squares), squares.mean()
    pair_sums = squares.sum(axis=0) ** 2 - np.sum(squares**2, axis=0)
    return float(np.mean(pair_sums) / (count * (count - 1)) / mean**2 - 1) if mean else 0.0
