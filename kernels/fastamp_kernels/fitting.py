"""Histograms, and Gaussian mixture fitting by expectation-maximisation."""

import math

import numpy as np

from .elementary import cast_from_bits, cast_to_bits, exp, log
from .jit import Array, jit_kernel


@jit_kernel
def fit_mixture(
    points: Array,
    counts: Array,
    mixture: Array,
    free_mask: Array,
    min_variance: float,
    max_steps: int,
    min_likelihood: float,
) -> float:
    """Update `mixture` = (means, variances, weights) in place, and return its log-likelihood.

    `free_mask[0]` and `free_mask[1]` select the means and variances to update. An updated variance
    is at least `min_variance`. With `max_steps=0` it only evaluates the log-likelihood. It stops
    early if `min_likelihood` is out of reach at the latest step's rate of improvement.
    """
    point_count, component_count = len(points), mixture.shape[1]
    posteriors = np.empty((component_count, point_count))
    max_logit = np.empty(point_count)
    scales = np.empty(point_count)
    previous_likelihood = likelihood = -np.inf
    for step in range(max_steps + 1):
        for i in range(point_count):
            max_logit[i], scales[i] = -np.inf, 0.0
        for k in range(component_count):
            mean, curvature = mixture[0, k], 0.5 / mixture[1, k]
            offset = math.log(mixture[2, k]) - 0.5 * math.log(mixture[1, k])
            for i in range(point_count):
                deviation = points[i] - mean
                posteriors[k, i] = logit = offset - curvature * deviation * deviation
                max_logit[i] = logit if logit > max_logit[i] else max_logit[i]
        for k in range(component_count):
            for i in range(point_count):
                posteriors[k, i] = exp(posteriors[k, i] - max_logit[i])
                scales[i] += posteriors[k, i]
        previous_likelihood, likelihood, total_count = likelihood, 0.0, 0.0
        for i in range(point_count):
            likelihood += counts[i] * (max_logit[i] + log(scales[i]))
            total_count += counts[i]
            scales[i] = counts[i] / scales[i]  # from the sum of the posteriors to their factor
        improvement = likelihood - previous_likelihood
        if step == max_steps or improvement < 2e-3:
            break
        if likelihood + (max_steps - step) * improvement < min_likelihood:
            break
        for k in range(component_count):
            weight, first_moment, second_moment, mean = 1e-9, 0.0, 0.0, mixture[0, k]
            for i in range(point_count):
                responsibility = posteriors[k, i] * scales[i]
                deviation = points[i] - mean
                weight += responsibility
                first_moment += responsibility * deviation
                second_moment += responsibility * deviation * deviation
            mean_update = first_moment / weight if free_mask[0, k] else 0.0
            mixture[0, k], mixture[2, k] = mean + mean_update, weight / total_count
            if free_mask[1, k]:
                variance = second_moment / weight - mean_update * mean_update
                mixture[1, k] = variance if variance > min_variance else min_variance
    return likelihood


@jit_kernel
def count_below_thresholds(vectors: Array, thresholds: Array, counts: Array) -> None:
    """For each row, write evenly spaced thresholds inside ±max|entry|, and the count below each."""
    threshold_count = thresholds.shape[1]
    for row in range(len(vectors)):
        entries, histogram = vectors[row], np.zeros(threshold_count + 1, np.int64)
        # Non-negative floats sort as their bit patterns, and an integer maximum vectorises.
        max_bits = total_count = 0
        for i in range(len(entries)):
            max_bits = max(max_bits, cast_to_bits(abs(np.float64(entries[i]))))
        bound = max(cast_from_bits(max_bits), 1e-300)
        scale = (threshold_count + 1) / (2 * bound)
        for i in range(len(entries)):
            histogram[min(np.uintp((entries[i] + bound) * scale), np.uintp(threshold_count))] += 1
        for k in range(threshold_count):
            total_count += histogram[k]
            thresholds[row, k], counts[row, k] = (k + 1) / scale - bound, total_count
