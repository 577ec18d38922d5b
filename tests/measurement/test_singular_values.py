"""`measure_singular_values` against LAPACK, on matrices with known singular values."""

import numpy as np
import pytest

from fastamp.backends.cpu import CPU
from fastamp.measurement.singular import measure_singular_values
from fastamp.operators.rectangular import RectangularOperator


class Diagonal(RectangularOperator):
    """A matrix with `values` on its diagonal, and zeros elsewhere."""

    def __init__(self, values, shape, fused_side=None):
        super().__init__(shape, float, CPU)
        self.values, self.fused_side = np.asarray(values, float), fused_side

    def apply_block(self, block, transpose=False):
        product = np.zeros((block.shape[0], self.shape[transpose]))
        size = len(self.values)
        product[:, :size] = CPU.transfer_to_host(block)[:, :size] * self.values
        return CPU.transfer_from_host(product, self.block_dtype)


def compute_quantiles(count, low, high):
    """Return descending quantiles of a semicircle on [`low`, `high`]."""
    angles = np.linspace(0, np.pi, 10_000)
    levels = (angles - np.sin(2 * angles) / 2) / np.pi
    cosines = np.cos(np.interp((np.arange(count) + 0.75) / count, levels, angles))
    return low + (high - low) * (1 + cosines) / 2


@pytest.mark.parametrize(
    ("shape", "fused_side"), [((100, 300), None), ((900, 500), None), ((2000, 6000), 1)]
)
def test_outliers_and_bulk_are_found_on_either_side(shape, fused_side):
    outliers, bulk = [5.0, 3.0, 3.0, 2.0], compute_quantiles(min(shape) - 4, 0.5, 1.5)
    result = measure_singular_values(Diagonal([*outliers, *bulk], shape, fused_side), None)
    np.testing.assert_allclose(result.singular_values, outliers, rtol=1e-5)
    for vectors in result.vectors:
        np.testing.assert_allclose(np.linalg.svd(vectors[:, :4], compute_uv=False), 1, atol=1e-4)
    assert result.noise.mean == pytest.approx(np.mean(bulk**2), rel=0.04)
    assert result.noise.variance == pytest.approx(np.var(bulk**2), rel=0.08)
    assert result.converged


@pytest.mark.parametrize(
    "values", [compute_quantiles(20_000, 0.9, 1.1), np.repeat([1.3, 0.4], 300)]
)
def test_gaps_between_ritz_values_are_not_outliers(values):
    """A narrow bulk's Ritz values form clusters, and an atom's are repeated."""
    operator = Diagonal([2.0, *values], (len(values) + 1, 2 * len(values)))
    assert measure_singular_values(operator, None).detected_count == 1


@pytest.mark.parametrize("count", [None, 20, 25])
def test_multiplicity_beyond_block_size_is_found(count):
    result = measure_singular_values(Diagonal([2.0] * 20, (600, 900)), count)
    np.testing.assert_allclose(result.singular_values, [2.0] * 20 + [0.0] * (count == 25) * 5)
    np.testing.assert_array_equal(result.overlap[:, :20], 1)


def test_high_rank_without_noise_is_exhausted():
    """The rank is beyond the gap test's reach, and the Gram matrix is too large to be formed."""
    values = compute_quantiles(220, 0.5, 1.5)
    result = measure_singular_values(Diagonal(values, (1500, 1600)), None)
    np.testing.assert_allclose(result.singular_values, values, rtol=1e-6)


def test_white_noise_overlaps_match_published_limits():
    """Benaych-Georges and Nadakuditi (2012), section 3.1, for θ = 1.5 and M/N = ½."""
    rng = np.random.default_rng(0)
    bulk = np.linalg.svd(rng.standard_normal((250, 500)) / 500**0.5, compute_uv=False)
    outlier = np.sqrt((1 + 2.25) * (0.5 + 2.25) / 2.25)
    result = measure_singular_values(Diagonal([outlier, *bulk], (251, 501)), 1)
    assert result.strength[0] == pytest.approx(1.5, abs=0.02)
    overlaps = [1 - 0.5 * 3.25 / (2.25 * 2.75), 1 - 2.75 / (2.25 * 3.25)]
    np.testing.assert_allclose(result.overlap[:, 0], overlaps, atol=0.01)
