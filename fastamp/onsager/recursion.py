"""The two recursions for the rows of B (84) and Σ (89)."""

import math

import numpy as np

from fastamp.spectra import Spectrum
from fastamp.utils.memory import require_memory
from fastamp.utils.types import Floats
from fastamp_kernels.linalg import ROW_ALIGNMENT
from fastamp_kernels.onsager import (
    append_quadrature_row,
    build_resolvents,
    compute_responses,
    compute_series_row,
)
from fastamp_kernels.rows import allocate_rows

MAX_ITERATIONS = 510
MAX_ROWS = MAX_ITERATIONS + 1  # a spectral start can add a row
_NO_OUTLIERS = np.empty(0)
_CAPACITY_MESSAGE = f"the Onsager memory holds at most {MAX_ITERATIONS} iterations"


def check_capacity(iterations: int, tol: float) -> None:
    """Reject a recursion that is certain to exceed the Onsager memory.

    With `tol` above zero, `iterations` is only an upper bound on a run that may converge.
    """
    if iterations > MAX_ITERATIONS and tol == 0:
        raise ValueError(f"{_CAPACITY_MESSAGE}, got iterations={iterations} with tol=0")


class QuadratureRecursion:
    """The sums as means of polynomials over a Gauss rule, which is refined as their degree grows.

    `outliers` holds a point near each root of θG(ν) = 1 at which responses are needed.
    """

    def __init__(
        self, noise: Spectrum, outliers: Floats = _NO_OUTLIERS, strength: float = 0.0
    ) -> None:
        self._noise, self._capacity = noise, 0
        self._outliers, self._strength = outliers, strength
        self._inputs: list[tuple[Floats, Floats, bool]] = []

    def append_row(
        self, jacobian: Floats, gram: Floats, is_residual: bool = False
    ) -> tuple[Floats, Floats]:
        """Return rows of B and Σ from those of Φ and Δ, or of Δ̄ = Δ − ΦΣΦᵀ if `is_residual`."""
        t = len(self._inputs)
        if t == self._capacity:
            self._grow_capacity(self._inputs[0][0] if t else jacobian)
        append_quadrature_row(*self._quadrature, jacobian, gram, is_residual, *self._state)
        self._inputs.append((jacobian, gram, is_residual))
        matrices = self._state[0]
        return matrices[2, t, : t + 1], matrices[3, t, : t + 1]

    def compute_responses(self, means: Floats) -> Floats:
        """Return the latest iterate's component along each outlier's eigenvector, over √C."""
        if not len(self._outliers):
            return _NO_OUTLIERS
        return compute_responses(self._resolvents, means, self._state[2])

    def _grow_capacity(self, first_jacobian: Floats) -> None:
        """Recompute the rows on a finer rule. One of K nodes is exact for K − 2 rows."""
        if self._capacity == MAX_ROWS:
            raise ValueError(_CAPACITY_MESSAGE)
        initial_count = get_initial_node_count(len(self._outliers))
        count = min(2 * (self._capacity + 2) if self._capacity else initial_count, MAX_ROWS + 2)
        capacity = count - 2
        rules = build_rules(self._noise, count, np.array([first_jacobian.sum()]))
        nodes, weights, b_00 = (array[0] for array in rules)
        shape = (capacity, capacity, len(nodes))
        require_memory(8 * math.prod(shape), "the Onsager memory", "take fewer iterations")
        self._state = np.zeros((4, capacity, capacity)), np.empty(shape), np.empty(shape)
        self._quadrature, self._capacity = (nodes, weights, b_00), capacity
        if len(self._outliers):
            self._resolvents = build_resolvents(nodes, weights, self._strength, self._outliers)
        for inputs in self._inputs:
            append_quadrature_row(*self._quadrature, *inputs, *self._state)


def get_initial_node_count(outlier_count: int) -> int:
    """A response is not a polynomial, and converges most slowly for a root in a gap."""
    return ROW_ALIGNMENT << min(outlier_count, 2)


def build_rules(noise: Spectrum, count: int, phi_00: Floats) -> tuple[Floats, Floats, Floats]:
    """Return a row of padded nodes, a row of weights and B₀₀ for each of `phi_00`.

    Those are all 0 for a correlated start. After a spectral start they are 1/θ, and each rule also
    reproduces G and G′ at its outlier.
    """
    b_00 = np.zeros(len(phi_00))
    if not phi_00.any():
        rules = [noise.quadrature(count)] * len(phi_00)
    elif not 0 < phi_00.min() <= phi_00.max() < noise.edge_stieltjes:
        raise ValueError(
            f"a spectral start needs 0 < 1/θ < {noise.edge_stieltjes:.6g} for an outlier to "
            f"exist, and phi's first entry is {phi_00.max():.6g}"
        )
    else:
        jacobis, outliers = noise.compute_jacobis_with_outliers(count - 1, 1 / phi_00)
        b_00, rule = outliers - 1 / phi_00, noise.quadrature(count - 1)
        rules = [
            rule if len(jacobi.diagonal) == len(rule[0]) else jacobi.compute_quadrature()
            for jacobi in jacobis
        ]
    nodes, weights = allocate_rows((2, len(rules)), max(len(rule[0]) for rule in rules))
    for index, (rule_nodes, rule_weights) in enumerate(rules):
        nodes[index] = rule_nodes[0]
        nodes[index, : len(rule_nodes)] = rule_nodes
        weights[index, : len(rule_nodes)] = rule_weights
    return nodes, weights, b_00


class SeriesRecursion:
    """The sums as power series in Φ, with the free cumulants as coefficients."""

    def __init__(self, cumulants: Floats) -> None:
        self._cumulants, row_count = cumulants, len(cumulants) // 2
        self._matrices = allocate_rows((3, row_count), row_count)
        self._buffer = np.empty_like(self._matrices[:2])

    def append_row(self, jacobian: Floats, gram: Floats) -> tuple[Floats, Floats]:
        """Return rows of B and Σ from those of Φ and Δ."""
        t, (phi, phi_transposed, delta) = len(gram) - 1, self._matrices
        if t == len(phi):
            raise ValueError(
                f"iteration {t + 1} needs {2 * t + 2} free cumulants, and "
                f"{len(self._cumulants)} were given"
            )
        phi[t, : len(jacobian)] = phi_transposed[: len(jacobian), t] = jacobian
        delta[t, : t + 1] = delta[: t + 1, t] = gram
        return compute_series_row(self._cumulants, t, phi, phi_transposed, delta, self._buffer)
