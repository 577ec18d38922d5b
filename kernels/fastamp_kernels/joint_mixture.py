"""The loops of EM for a Gaussian mixture in k dimensions, with points y = signal + N(0, I).

A component N(m, Σ) has the natural parameters S = I − Σ⁻¹ (`shrinkages`) and b = Σ⁻¹m. Its weighted
log-density is offset + b·y + yᵀSy/2 above that of N(0, I), and the signal's posterior is
N(b + Sy, S). That is linear in the features (1, y, yₚy_q for q ≤ p), so the caller's matrix
products give both the logits and the sufficient statistics.

`covariances` and `shrinkages` hold one matrix for each component, one that all components share,
or none if Σ = I. Only the first case has the quadratic features.
"""

import math

from .elementary import exp, log
from .jit import Array, jit_kernel

#: The points whose logits are normalized at a time, within the L1 cache.
CHUNK_SIZE = 256
# Keeps the logarithm and the mean of an empty component finite.
_MIN_WEIGHT = 1e-15
_MAX_JACOBI_SWEEPS, _JACOBI_TOLERANCE = 30, 1e-12


@jit_kernel
def diagonalize_covariances(covariances: Array, vectors: Array, values: Array) -> None:
    """Write each matrix's eigenvalues, and rotate the rows of its `vectors` to its eigenvectors.

    This is the one-sided Jacobi method, which needs few sweeps from the last EM step's `vectors`.
    It overwrites `covariances`, whose storage holds the products with the `vectors`.
    """
    size = values.shape[1]
    for c in range(len(values)):
        products, basis = covariances[c], vectors[c]
        for q in range(size):
            for p in range(size):
                values[c, p] = 0.0
                for j in range(size):
                    values[c, p] += basis[p, j] * products[j, q]
            for p in range(size):
                products[p, q] = values[c, p]
        for _ in range(_MAX_JACOBI_SWEEPS):
            max_tangent = 0.0
            for p in range(size):
                for q in range(p):
                    entry, difference, total = 0.0, 0.0, 0.0
                    for j in range(size):
                        first, second = basis[p, j] * products[p, j], basis[q, j] * products[q, j]
                        entry += basis[p, j] * products[q, j]
                        difference += second - first
                        total += second + first
                    if abs(entry) <= _JACOBI_TOLERANCE * total:
                        continue
                    root = math.sqrt(difference * difference + 4 * entry * entry)
                    tangent = 2 * entry / (difference + math.copysign(root, difference))
                    cosine = 1 / math.sqrt(1 + tangent * tangent)
                    sine = tangent * cosine
                    max_tangent = abs(tangent) if abs(tangent) > max_tangent else max_tangent
                    for j in range(size):
                        x, y, u, v = products[p, j], products[q, j], basis[p, j], basis[q, j]
                        products[p, j], products[q, j] = (
                            cosine * x - sine * y,
                            sine * x + cosine * y,
                        )
                        basis[p, j], basis[q, j] = cosine * u - sine * v, sine * u + cosine * v
            if max_tangent**2 < _JACOBI_TOLERANCE:  # the convergence is quadratic
                break
        for p in range(size):
            values[c, p] = 0.0
            for j in range(size):
                values[c, p] += basis[p, j] * products[p, j]


@jit_kernel
def compute_coefficients(
    weights: Array,
    means: Array,
    values: Array,
    vectors: Array,
    shrinkages: Array,
    coefficients: Array,
) -> int:
    """Write S and each component's coefficients of the features, and count Σ's parameters.

    `values` and the rows of `vectors` diagonalize each Σ. A value under 1 counts as 1.
    """
    component_count, dimension = means.shape
    log_determinant, parameter_count = 0.0, 0
    for c in range(component_count):
        if c < len(values):
            log_determinant, rank = 0.0, 0
            for j in range(dimension):
                value = values[c, j] if values[c, j] > 1 else 1.0
                log_determinant += math.log(value)
                rank += value > 1
                for p in range(dimension):
                    factor = (1 - 1 / value) * vectors[c, j, p]
                    for q in range(dimension):
                        entry = shrinkages[c, p, q] if j else 0.0
                        shrinkages[c, p, q] = entry + factor * vectors[c, j, q]
            parameter_count += rank * dimension - rank * (rank - 1) // 2
        offset, index = math.log(weights[c]) - log_determinant / 2, 1 + dimension
        for p in range(dimension):
            intercept = means[c, p]
            for q in range(dimension if len(values) else 0):
                intercept -= shrinkages[c if len(values) > 1 else 0, p, q] * means[c, q]
            coefficients[c, 1 + p] = intercept
            offset -= intercept * means[c, p] / 2
            for q in range(p + 1 if len(values) > 1 else 0):
                coefficients[c, index] = shrinkages[c, p, q] * (0.5 if p == q else 1.0)
                index += 1
        coefficients[c, 0] = offset
    return parameter_count


@jit_kernel
def normalize_logits(logits: Array, peak: Array, total: Array) -> float:
    """Replace each column by its softmax, and return the sum of the log-normalizers.

    `peak` and `total` are scratch arrays of length `CHUNK_SIZE`.
    """
    (component_count, point_count), log_normalizer = logits.shape, 0.0
    for start in range(0, point_count, CHUNK_SIZE):
        count = CHUNK_SIZE if start + CHUNK_SIZE < point_count else point_count - start
        for i in range(count):
            peak[i], total[i] = -math.inf, 0.0
        for c in range(component_count):
            row = logits[c, start:]
            for i in range(count):
                peak[i] = row[i] if row[i] > peak[i] else peak[i]
        for c in range(component_count):
            row = logits[c, start:]
            for i in range(count):
                row[i] = exp(row[i] - peak[i])
                total[i] += row[i]
        for i in range(count):
            log_normalizer += peak[i] + log(total[i])
            total[i] = 1 / total[i]
        for c in range(component_count):
            row = logits[c, start:]
            for i in range(count):
                row[i] *= total[i]
    return log_normalizer


@jit_kernel
def run_maximization_step(
    second_moment: Array,
    sums: Array,
    point_count: int,
    weights: Array,
    means: Array,
    covariances: Array,
    is_centered: bool,
) -> None:
    """Write the most likely mixture, from each component's `sums` of responsibility·features.

    `second_moment` is the mean of yyᵀ, and `is_centered` fixes the means at zero.
    """
    component_count, dimension = means.shape
    for c in range(component_count):
        weights[c], index = sums[c, 0] / point_count + _MIN_WEIGHT, 1 + dimension
        scale = 1 / (weights[c] * point_count)
        for p in range(dimension):
            means[c, p] = 0.0 if is_centered else sums[c, 1 + p] * scale
            for q in range(p + 1 if len(covariances) else 0):
                outer = means[c, p] * means[c, q]
                if len(covariances) == 1:
                    entry = covariances[0, p, q] if c else second_moment[p, q]
                    covariances[0, p, q] = covariances[0, q, p] = entry - weights[c] * outer
                else:
                    covariances[c, p, q] = covariances[c, q, p] = sums[c, index] * scale - outer
                    index += 1
