"""These baselines run AMP for a ±1 signal, and return the overlap at every step."""

import numpy as np


def compute_overlap(estimate, signal):
    return (estimate @ signal) ** 2 / (estimate @ estimate) / (signal @ signal)


def run_gaussian_amp(matrix, signal, start, iterations):
    n, estimate, previous_estimate, mean_derivative, overlaps = len(start), start, start, 0.0, []
    for _ in range(iterations):
        x = matrix @ estimate - mean_derivative * previous_estimate
        variance = estimate @ estimate / n
        weight = abs(x @ x / n - variance) ** 0.5 / variance
        previous_estimate, estimate = estimate, np.tanh(weight * x)
        mean_derivative = weight * (1 - estimate @ estimate / n)
        overlaps.append(compute_overlap(estimate, signal))
    return np.array(overlaps)


def run_correct_amp(matrix, memory, strength, signal, start, correlation, iterations):
    n, overlaps, phi = len(start), [], []
    estimates, iterates = np.empty((2, iterations + 1, n), start.dtype)
    mean, sigma = np.empty(iterations), np.empty((iterations, iterations))
    estimates[0] = start
    for t in range(1, iterations + 1):
        delta = estimates[:t] @ estimates[t - 1] / n
        onsager_row, sigma[t - 1, :t] = memory.append(phi, delta)
        sigma[:t, t - 1] = sigma[t - 1, :t]
        mean[t - 1] = strength * (delta[-1] if t > 1 else correlation * delta[0] ** 0.5)
        iterates[t - 1] = (
            matrix @ estimates[t - 1] - onsager_row.astype(start.dtype) @ estimates[:t]
        )
        weights = np.linalg.lstsq(sigma[:t, :t], mean[:t], rcond=1e-3)[0].astype(start.dtype)
        estimate = np.tanh(weights @ iterates[:t], out=estimates[t])
        phi = weights * (1 - estimate @ estimate / n)
        overlaps.append(compute_overlap(estimate, signal))
    return np.array(overlaps)
