"""These baselines predict the overlap as N → ∞ for a ±1 signal."""

import math

import numpy as np
from scipy import optimize, special

from .onsager import SeriesMemory

_NODES, _WEIGHTS = special.roots_hermitenorm(200)


def predict_gaussian_amp(cumulants, strength, correlation, iterations, sample_count):
    """Predict each step's overlap for h = tanh(1.5x), by Monte Carlo with forward derivatives."""
    rng, memory = np.random.default_rng(0), SeriesMemory(cumulants)
    signal = rng.choice([-1.0, 1.0], sample_count)
    normals = rng.standard_normal((iterations + 1, sample_count))
    estimates = np.empty((iterations + 1, sample_count))
    estimates[0] = correlation * signal + math.sqrt(1 - correlation**2) * normals[-1]
    # Entry [t, j] is the derivative of estimate t with respect to the noise in iterate j.
    derivatives = np.zeros((iterations + 1, iterations, sample_count))
    cholesky, mean_derivative, overlaps = np.zeros((iterations, iterations)), 0.0, []
    for t in range(iterations):
        gram = estimates[: t + 1] @ estimates[t] / sample_count
        memory_weights, sigma = memory.append(derivatives[t, :t].mean(axis=1), gram)
        memory_weights[t - 1] -= mean_derivative
        for j in range(t):
            pivot = max(cholesky[j, j], 1e-6)
            cholesky[t, j] = (sigma[j] - cholesky[t, :j] @ cholesky[j, :j]) / pivot
        cholesky[t, t] = math.sqrt(max(sigma[t] - cholesky[t, :t] @ cholesky[t, :t], 0))
        mean = strength * (signal @ estimates[t]) / sample_count
        x = (
            cholesky[t, : t + 1] @ normals[: t + 1]
            + mean * signal
            + memory_weights @ estimates[: t + 1]
        )
        value = np.tanh(1.5 * x, out=estimates[t + 1])
        derivative = 1.5 * (1 - value**2)
        for j in range(t):
            derivatives[t + 1, j] = derivative * (
                memory_weights[j + 1 :] @ derivatives[j + 1 : t + 1, j]
            )
        derivatives[t + 1, t], mean_derivative = derivative, derivative.mean()
        overlaps.append((signal @ value) ** 2 / (value @ value) / sample_count)
    return np.array(overlaps)


def predict_correct_amp(cumulants, strength, correlation, iterations):
    """Predict each step's overlap from the sums' last rows and a Gauss-Hermite rule."""
    memory = SeriesMemory(cumulants)
    sigma = np.empty((iterations, iterations))
    signal_products, gram, phi = [correlation], [1.0], []
    for t in range(1, iterations + 1):
        sigma[:t, t - 1] = sigma[t - 1, :t] = memory.append(phi, gram)[1]
        mean = strength * np.array(signal_products)
        weights = np.linalg.lstsq(sigma[:t, :t], mean, rcond=1e-12)[0]
        overlap = _integrate_tanh(weights @ mean)
        phi = (1 - overlap) * weights
        gram = [correlation * overlap, *signal_products[1:], overlap]
        signal_products.append(overlap)
    return np.array(signal_products[1:])


def _integrate_tanh(gain):
    return _WEIGHTS @ np.tanh(gain + math.sqrt(gain) * _NODES) / math.sqrt(2 * math.pi)


def predict_spectral_overlap(nodes, weights, snr):
    """Return C = −1/(θ²G′(ν)) at the root of θG(ν) = 1."""
    strength, bulk_edge = math.sqrt(snr), nodes.max()
    outlier = optimize.brentq(
        lambda z: strength * (weights @ (1 / (z - nodes))) - 1,
        bulk_edge + 1e-12,
        bulk_edge + strength,
    )
    return 1 / (snr * (weights @ (outlier - nodes) ** -2))
