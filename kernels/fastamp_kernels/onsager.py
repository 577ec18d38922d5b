"""The Onsager sums, one row per iteration:

    B = Σⱼ κⱼ₊₁Φʲ  (36),    Σ = Σⱼ κⱼ₊₂ Σᵢ ΦⁱΔ(Φᵀ)ʲ⁻ⁱ  (39).

Φ is strictly lower triangular, except for Φ₀₀ = 1/θ after a spectral start.
"""

import math

import numpy as np

from .arguments import require_real
from .jit import Array, jit_inline, jit_internal, jit_kernel
from .linalg import ROW_ALIGNMENT, add_weighted_rows, dot, fill_zeros
from .pointers import Pointer, get_pointer, get_row_pointer, offset_pointer

_MAX_RELATIVE_ERROR = 1e-6
_EPSILON = float(np.finfo(np.float64).eps)


@jit_internal
def _add_triangular_product(
    out: Pointer, vector: Pointer, rows: Pointer, stride: int, length: int, is_upper: bool
) -> None:
    """Add `vector` times the leading submatrix of a triangular matrix to `out`, skipping zeros."""
    for column in range(0, length, ROW_ALIGNMENT):
        begin, end = (0, min(length, column + ROW_ALIGNMENT)) if is_upper else (column, length)
        tile = offset_pointer(rows, begin * stride + column)
        add_weighted_rows(
            offset_pointer(out, column),
            offset_pointer(vector, begin),
            tile,
            stride,
            end - begin,
            ROW_ALIGNMENT,
        )


@jit_kernel
def compute_series_row(
    cumulants: Array, t: int, phi: Array, phi_transposed: Array, delta: Array, work: Array
) -> tuple[Array, Array]:
    """Return row t of B and of Σ from `cumulants`, without forming a matrix power.

    All matrices have the same padded width. `work` has shape (2, at least the term count, width).
    """
    stride, size = phi.shape[1], t + 1
    is_spectral = phi[0, 0] != 0.0
    term_count = len(cumulants) // 2 if is_spectral else size
    powers = get_pointer(work)
    delta_products = offset_pointer(get_pointer(work), work.shape[1] * stride)
    b_row, sums = np.zeros(stride), np.zeros((2, stride))
    power_norms = np.zeros(term_count)

    # Row t of each power of Φ, and its product with Δ. Each is one entry shorter than the last.
    fill_zeros(powers, term_count * stride)
    fill_zeros(delta_products, term_count * stride)
    powers[t] = 1.0
    for i in range(term_count):
        power, length = offset_pointer(powers, i * stride), max(size - i, 1)
        if i + 1 < term_count:
            _add_triangular_product(
                offset_pointer(power, stride), power, get_pointer(phi), stride, length, False
            )
        add_weighted_rows(
            offset_pointer(delta_products, i * stride),
            power,
            get_pointer(delta),
            stride,
            length,
            size,
        )
        for j in range(length):
            power_norms[i] += abs(power[j])
    add_weighted_rows(get_pointer(b_row), get_pointer(cumulants), powers, stride, term_count, size)

    # Horner's rule in Φ. Only the first t + 1 − j entries of term j affect the result.
    for j in range(term_count - 1, -1, -1):
        length = size if is_spectral else size - j
        target, source = get_pointer(sums[j % 2]), get_pointer(sums[1 - j % 2])
        fill_zeros(target, stride)
        add_weighted_rows(
            target,
            offset_pointer(get_pointer(cumulants), j + 1),
            delta_products,
            stride,
            term_count,
            length,
        )
        # Entry s of the result depends on entries k < s of the partial sum.
        _add_triangular_product(target, source, get_pointer(phi_transposed), stride, length, True)

    _check_precision(get_pointer(cumulants), power_norms, delta, t, is_spectral, sums[0, t])
    return b_row[:size], sums[0, :size]


@jit_internal
def _check_precision(
    cumulants: Pointer,
    power_norms: Array,
    delta: Array,
    t: int,
    is_truncated: bool,
    variance: float,
) -> None:
    """Raise `FloatingPointError` if the rounding or truncation error in Σₜₜ is too large."""
    magnitude = last_term = max_delta = 0.0
    for i in range(len(power_norms)):
        row_sum = 0.0
        for j in range(len(power_norms)):
            row_sum += abs(cumulants[i + j + 1]) * power_norms[j]
        last_term = row_sum * power_norms[i]
        magnitude += last_term
    for i in range(t + 1):
        max_delta = max(max_delta, delta[i, i])
    error = max_delta * (_EPSILON * magnitude + (last_term if is_truncated else 0.0))
    if not error <= _MAX_RELATIVE_ERROR * max(abs(variance), abs(cumulants[1]) * max_delta):
        raise FloatingPointError(
            "the series in the free cumulants has lost precision: its terms cancel or do not "
            "converge. Pass the spectrum to OnsagerMemory instead of its cumulants"
        )


@require_real(cumulants=1, phi=2, delta=2)
@jit_kernel
def onsager_series(cumulants: Array, phi: Array, delta: Array) -> tuple[Array, Array]:
    """Compute the Onsager coefficients and the noise covariance from free cumulants.

    The sums are B = Σⱼ κⱼ₊₁Φʲ (36) and Σ = Σⱼ κⱼ₊₂ Σᵢ ΦⁱΔ(Φᵀ)ʲ⁻ⁱ (39).

    Parameters
    ----------
    cumulants : ndarray, shape (m,)
        Free cumulants κ₁, κ₂, … of the noise, with m ≥ 2t.
    phi : ndarray, shape (t, t)
        Φ, the mean derivatives of the estimates by the iterates. It is strictly lower triangular,
        except that ``phi[0, 0]`` is 1/θ after a spectral start. The series is then infinite, and
        is truncated to m // 2 terms.
    delta : ndarray, shape (t, t)
        Δ, the symmetric matrix of mean products of the estimates.

    Returns
    -------
    b : ndarray of float64, shape (t, t)
        B, the lower triangular matrix of Onsager coefficients.
    sigma : ndarray of float64, shape (t, t)
        Σ, the covariance of the noise in the iterates.

    Raises
    ------
    TypeError
        If an argument is not real or has the wrong number of dimensions.
    ValueError
        If the shapes do not match, m < 2t, an entry is not finite, or `phi` is not triangular
        as described.
    FloatingPointError
        If cancellation or truncation could cause a relative error above 1e-6 in the diagonal of
        Σ. `fastamp.OnsagerMemory` with a spectrum does not have this limit.

    Examples
    --------
    Semicircle noise has κ₂ = 1 and no other cumulant, so B = Φ and Σ = Δ.

    >>> phi = np.array([[0.0, 0.0], [0.5, 0.0]])
    >>> b, sigma = onsager_series(np.array([0.0, 1.0, 0.0, 0.0]), phi, np.eye(2))
    >>> np.allclose(b, phi), np.allclose(sigma, np.eye(2))
    (True, True)
    """
    size = len(phi)
    if phi.shape != (size, size) or delta.shape != (size, size):
        raise ValueError("phi and delta must be square and have the same shape")
    if len(cumulants) < 2 * size:
        raise ValueError("cumulants must contain at least 2t free cumulants for t iterations")
    stride = (size + ROW_ALIGNMENT - 1) // ROW_ALIGNMENT * ROW_ALIGNMENT
    padded, kappa = np.zeros((3, size, stride)), np.empty(len(cumulants))
    for i in range(len(cumulants)):
        kappa[i] = cumulants[i]
        if not math.isfinite(kappa[i]):
            raise ValueError("cumulants must be finite")
    for i in range(size):
        for j in range(size):
            if not (math.isfinite(phi[i, j]) and math.isfinite(delta[i, j])):
                raise ValueError("phi and delta must be finite")
            if j >= i and i + j > 0 and phi[i, j] != 0:
                raise ValueError("phi must be strictly lower triangular, except for entry (0, 0)")
            padded[0, i, j] = padded[1, j, i] = phi[i, j]
            padded[2, i, j] = delta[i, j]
    work = np.empty((2, len(kappa) // 2, stride))
    b, sigma = np.zeros((size, size)), np.zeros((size, size))
    for t in range(size):
        b_row, sigma_row = compute_series_row(kappa, t, padded[0], padded[1], padded[2], work)
        for j in range(t + 1):
            b[t, j] = b_row[j]
            sigma[t, j] = sigma[j, t] = sigma_row[j]
    return b, sigma


@jit_inline
def _get_row(array: Array, block: int, row: int) -> Pointer:
    """Return `get_pointer(array[block, row])`, which as a view takes longer to compile."""
    return offset_pointer(get_row_pointer(array, block), row * array.shape[2])


@jit_kernel
def append_quadrature_row(
    nodes: Array,
    weights: Array,
    b_00: float,
    phi_row: Array,
    delta_row: Array,
    is_residual: bool,
    matrices: Array,
    u: Array,
    p: Array,
) -> None:
    """Add row t to `matrices` = (Φ, Δ̄, B, Σ), from the rows of Φ and Δ (Δ̄ if `is_residual`).

    `u[j, t]` and `p[j, t]` contain entry j of the polynomials Uₜ and Pₜ at the nodes, whose number
    is a multiple of `ROW_ALIGNMENT`. Uₜ = eₜ + Σⱼ ΦₜⱼPⱼ and Pₜ = γUₜ − Σᵢ BₜᵢUᵢ, where E Pₜ = 0
    fixes B's row; then Σ = E[PΔ̄Pᵀ]. After a spectral start `b_00` is R(1/θ).
    """
    t, node_count = len(delta_row) - 1, len(nodes)
    gamma, masses, delta_00 = get_pointer(nodes), get_pointer(weights), delta_row[0]
    phi, residual = _get_row(matrices, 0, t), _get_row(matrices, 1, t)
    b, sigma = _get_row(matrices, 2, t), _get_row(matrices, 3, t)
    for j in range(t + 1):
        phi[j], residual[j] = phi_row[j] if j < len(phi_row) else 0.0, delta_row[j]
    if not is_residual:  # Δ̄ = Δ − ΦΣΦᵀ, with row t of ΦΣ held in that of Σ
        for j in range(t):
            sigma[j] = dot(phi, _get_row(matrices, 3, j), t)
        for j in range(t + 1):
            residual[j] -= dot(sigma, _get_row(matrices, 0, j), min(j + 1, t))
    for j in range(t):
        _get_row(matrices, 1, j)[t] = residual[j]

    for j in range(t + 1):
        new_u, new_p = _get_row(u, j, t), _get_row(p, j, t)
        for k in range(node_count):
            new_u[k] = 1.0 / (1.0 - phi[t] * (gamma[k] - b_00)) if j == t else 0.0
        earlier_p = _get_row(p, j, j)
        add_weighted_rows(new_u, offset_pointer(phi, j), earlier_p, node_count, t - j, node_count)
        for k in range(node_count):
            new_p[k] = -gamma[k] * new_u[k]
    # Back substitution uses the computed means, so it compensates for their rounding error.
    for j in range(t, -1, -1):
        new_p, diagonal_u, later_u = _get_row(p, j, t), _get_row(u, j, j), _get_row(u, j, j + 1)
        add_weighted_rows(new_p, offset_pointer(b, j + 1), later_u, node_count, t - j, node_count)
        b[j] = -dot(new_p, masses, node_count) / dot(diagonal_u, masses, node_count)
        for k in range(node_count):
            new_p[k] = -new_p[k] - b[j] * diagonal_u[k]

    fill_zeros(sigma, t + 1)
    buffer, last_p = np.empty(node_count), _get_row(p, 0, t)
    for j in range(t + 1):
        combination, row = get_pointer(buffer), _get_row(matrices, 1, j)
        fill_zeros(combination, node_count)
        add_weighted_rows(combination, row, last_p, p.shape[1] * node_count, t + 1, node_count)
        for k in range(node_count):
            combination[k] *= masses[k]
        for s in range(j, t + 1):
            sigma[s] += dot(combination, _get_row(p, j, s), len(buffer))
    if t == 0 and not is_residual:
        # Δ̄₀₀ = Δ₀₀ − Φ₀₀²Σ₀₀ depends on Σ₀₀, so solve for both.
        divisor = 1.0 + phi[0] * phi[0] * sigma[0] / delta_00 if delta_00 != 0.0 else 1.0
        residual[0], sigma[0] = delta_00 / divisor, sigma[0] / divisor
    for s in range(t):
        _get_row(matrices, 3, s)[t] = sigma[s]


@jit_kernel
def build_resolvents(nodes: Array, weights: Array, strength: float, points: Array) -> Array:
    """Return a row weights/(ν − nodes) for each point, where θG(ν) = 1 and θ is `strength`.

    The root ν lies between the two nodes adjacent to the point. A point above all nodes selects
    the largest root. A row is zero if there is no root.
    """
    rows = np.zeros((len(points), len(nodes)))
    for k in range(len(points)):
        low, high = -np.inf, np.inf
        for node in nodes:
            low, high = (max(low, node), high) if node < points[k] else (low, min(high, node))
        high = min(high, low + 2 * strength)
        for _ in range(60 if high > low else 0):  # G decreases between nodes
            middle, value = (low + high) / 2, 0.0
            if not low < middle < high:
                break
            for i in range(len(nodes)):
                rows[k, i] = weights[i] / (middle - nodes[i])
                value += rows[k, i]
            low, high = (middle, high) if strength * value > 1 else (low, middle)
    return rows


@jit_kernel
def compute_responses(resolvents: Array, means: Array, p: Array) -> Array:
    """Return μₜ + Σⱼ μⱼ·E[Pₜⱼ/(ν − γ)] for each row of `resolvents`.

    `p` is the array that `append_quadrature_row` fills.
    """
    t, node_count = len(means) - 1, p.shape[2]
    combination, responses = np.zeros(node_count), np.empty(len(resolvents))
    add_weighted_rows(
        get_pointer(combination),
        get_pointer(means),
        _get_row(p, 0, t),
        p.shape[1] * node_count,
        t + 1,
        node_count,
    )
    for k in range(len(resolvents)):
        product = dot(get_pointer(combination), get_row_pointer(resolvents, k), len(combination))
        responses[k] = means[t] + product
    return responses
