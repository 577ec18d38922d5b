"""The overlap of a barely detected spike, against simulated sample covariance matrices."""

import numpy as np
from scipy.linalg import eigh_tridiagonal, eigvalsh_tridiagonal

from fastamp.estimation.table.selection_bias import compute_overlap_factors
from fastamp.measurement.singular import SingularMeasurement
from fastamp.spectra import Empirical
from fastamp.theory.rectangular import infer_rectangular_spikes


def test_factors_remove_bias_near_edge():
    """A sample covariance matrix with a spike on its first axis is similar to a tridiagonal one."""
    rng, shape, errors = np.random.default_rng(0), np.array([100, 500]), []
    for ratio in rng.uniform(0, 2, 2500):
        diagonal = rng.chisquare(shape[1] - np.arange(shape[0]))
        diagonal[0] *= 1 + ratio**2 * 0.2**0.5
        below = rng.chisquare(np.arange(shape[0] - 1, 0, -1))
        jacobi = diagonal + np.append(0, below), np.sqrt(diagonal[:-1] * below)
        values = eigvalsh_tridiagonal(*jacobi, lapack_driver="sterf")
        if 1.09 < values[-1] / values[-2] < 1.14:
            noise, top = Empirical(values[:-1]), values[-1:] ** 0.5
            strength, overlap = infer_rectangular_spikes(noise, tuple(shape - 1), top)
            measurement = SingularMeasurement(noise, top, (), strength, overlap, 1, True)
            factors = np.append(1, compute_overlap_factors(measurement, shape[0]))
            errors.append(overlap[0] * factors - eigh_tridiagonal(*jacobi)[1][0, -1] ** 2)
    limit_bias, bias = np.mean(errors, axis=0)
    assert abs(bias) < 3 * np.std(errors, axis=0)[1] / len(errors) ** 0.5 < limit_bias
