"""Polynomials of a sampled matrix, against its dense eigendecomposition."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial import chebyshev
from numpy.testing import assert_allclose

import fastamp as fa
from fastamp.backends.cpu import CPU
from fastamp.execution.spikes.splitting import split_problem
from fastamp_kernels.polynomials import combine_polynomials, compute_polynomial_sums

NOISE = 3 + fa.spectra.Uniform()


def assert_matches_eigendecomposition(operator, degree, eigenvector):
    rng, jacobi = np.random.default_rng(0), NOISE.compute_jacobi(degree + 2)
    x, coefficients = rng.standard_normal(operator.size), rng.standard_normal(degree)
    block = CPU.transfer_from_host(x, x.dtype)
    product = operator.apply_polynomial(jacobi, coefficients, block, eigenvector)
    values, vectors = np.linalg.eigh(operator.toarray())
    if eigenvector:
        values, vectors = values[:-1], vectors[:, :-1]
    weights = jacobi.evaluate_polynomials(values, degree) @ coefficients
    expected = vectors @ (weights * (x @ vectors))
    assert_allclose(CPU.transfer_to_host(product)[0], expected, rtol=1e-10, atol=1e-9)


@pytest.mark.parametrize("degree", [0, 1, 2, 31, 32])
@pytest.mark.parametrize(("snr", "is_deflated"), [(100.0, True), (1.0, True), (0.1, False)])
def test_polynomial_of_one_spike(snr, is_deflated, degree):
    """At snr 100 the polynomial exceeds 1e30 at the outlier, so the deflation must be stable."""
    operator = fa.SpikedModel(snr, NOISE).sample(60, rng=0).matrix.inner
    eigenvector = operator.get_top_eigenvector() if is_deflated else None
    assert_matches_eigendecomposition(operator, degree, eigenvector)


@pytest.mark.parametrize("snrs", [[9.0, 9.0], [25.0, 9.0, 4.0]])
def test_polynomial_of_isolated_spike(snrs):
    matrix = fa.SpikedModel(snrs, NOISE).sample(60, rng=0).matrix
    assert matrix.secular.bulk_polynomials
    for problem in split_problem(matrix, [fa.CorrectAMP()] * len(snrs), None, 1, 0)[0]:
        operator = problem.operator.inner
        assert_matches_eigendecomposition(operator, 24, operator.get_top_eigenvector())


@settings(max_examples=12)
@given(st.sampled_from([1, 511, 513, 70_001]), st.integers(0, 9), st.integers(1, 3))
def test_passes_match_chebyshev_polynomials(length, degree, thread_count):
    rng = np.random.default_rng(length)
    d, x, y = rng.uniform(-1, 1, (3, length))
    weights = rng.standard_normal((2, degree + 1))
    is_first = np.arange(degree + 1) == 0
    recurrence = np.zeros(degree + 1), np.where(is_first[:-1], 0.5**0.5, 0.5)
    values = chebyshev.chebvander(d, degree) * np.where(is_first, 1, 2**0.5)
    with fa.kernels.threads(thread_count):
        sums = compute_polynomial_sums(d, *recurrence, x, y)
        combination = combine_polynomials(d, *recurrence, weights, x, y)
    assert_allclose(sums, x * y @ values, atol=1e-10)
    assert_allclose(combination, np.sum(weights @ values.T * [x, y], axis=0), atol=1e-12)
