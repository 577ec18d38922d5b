"""The Lanczos iteration with a stored basis, for the eigenpairs at the ends of the spectrum."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal

from fastamp.backends.block import Block, BlockList
from fastamp.operators.base import Operator
from fastamp.utils.blas import limit_blas_threads
from fastamp.utils.memory import MemoryGuard
from fastamp.utils.types import Floats, Seed

_EPSILON = float(np.finfo(float).eps)
_MAX_ORTHOGONALITY_LOSS = 1e-11
# Up to this size a pass over the basis takes less time than the test for whether it is needed.
_MAX_UNTESTED_SIZE = 2048
# Small earlier norms amplify rounding, and one pass cannot orthogonalize a residual below this.
_BREAKDOWN_TOLERANCE = 1e-12


class Ritz(NamedTuple):
    """Approximate eigenvalues, ascending, with their weights in the probe and their residuals."""

    values: Floats
    weights: Floats
    residuals: Floats


def derive_generator(rng: Seed, stream: int = 1) -> np.random.Generator:
    """Return a stream independent of the seed's own, which may have drawn the signal."""
    return np.random.default_rng([int(np.random.default_rng(rng).integers(1 << 63)), stream])


def compute_resolution(operator: Operator, center: float, width: float) -> float:
    """Return the smallest difference between eigenvalues that exceeds rounding."""
    rounding_error = operator.rounding * width + _EPSILON * abs(center)
    return 64 * rounding_error + 8 * operator.quantization_error


def check_magnitude(magnitude: float, size: int) -> None:
    """Reject entries of this `magnitude` if their squares underflow or their sums overflow."""
    if magnitude and not 1e-153 < magnitude < 1e154 / size**0.5:
        raise ValueError(
            f"the matrix's entries are around {magnitude:.0e}, so their squares are out of "
            "float64's range; rescale it to between 1e-150 and 1e150"
        )


class Lanczos:
    """A reorthogonalized run from a random probe, orthogonal to the unit vectors `locked`."""

    def __init__(self, operator: Operator, locked: BlockList, rng: np.random.Generator) -> None:
        self._operator, self._backend, self._rng = operator, operator.backend, rng
        self._basis = BlockList(locked)
        shape, dtype = (1, operator.size), operator.block_dtype
        self._vector = self._backend.sample_normal(shape, dtype, rng)
        self._diagonal: list[float] = []
        self._off_diagonal: list[float] = []
        self._normalize(self._vector, self._reorthogonalize(self._vector)[1])
        self._sketch = BlockList([self._backend.allocate_block(shape, dtype)])
        self._backend.combine_blocks(self._sketch[0], locked, rng.standard_normal(len(locked)))
        self._is_pass_pending = False
        self._is_loss_tested = (
            operator.size > _MAX_UNTESTED_SIZE and operator.rounding < _MAX_ORTHOGONALITY_LOSS
        )
        self._memory_guard = MemoryGuard(
            "the Lanczos basis", "pass the noise and the snr to skip it"
        )
        #: Whether the probe's Krylov space is invariant, as it soon is on a spectrum of atoms.
        self.is_exhausted = False

    def __len__(self) -> int:
        return len(self._diagonal)

    def extend_basis(self, step_count: int) -> Ritz:
        """Take up to `step_count` more products."""
        basis, diagonal, off_diagonal = self._basis, self._diagonal, self._off_diagonal
        operator = self._operator
        for _ in range(step_count):
            if self.is_exhausted:
                break
            self._memory_guard.reserve(self._vector.nbytes)
            basis.append(self._vector)
            self._vector = product = operator.apply_block(self._vector)
            if not diagonal:
                check_magnitude(
                    max(map(abs, self._backend.compute_extrema(product))), operator.size
                )
            component, norm = self._orthogonalize(product)
            diagonal.append(component)
            off_diagonal.append(norm)
            width = max(off_diagonal) + max(diagonal) - min(diagonal)
            tolerance = max(
                compute_resolution(operator, diagonal[0], width) / 8, _BREAKDOWN_TOLERANCE * width
            )
            self.is_exhausted = norm <= tolerance or len(basis) == operator.size
        # Divide and conquer is several times faster than QR from 100 steps on.
        with limit_blas_threads():
            values, self._coordinates = eigh_tridiagonal(
                diagonal, off_diagonal[:-1], check_finite=False, lapack_driver="stevd"
            )
        residuals = np.abs(self._coordinates[-1]) * (0.0 if self.is_exhausted else off_diagonal[-1])
        return Ritz(values, self._coordinates[0] ** 2, residuals)

    def build_eigenvector(self, index: int) -> Block:
        """Return the unit Ritz vector, with its largest entry positive."""
        backend, basis = self._backend, self._basis
        vector = backend.allocate_block(self._vector.shape, self._vector.dtype)
        backend.combine_blocks(vector, basis, self._coordinates[:, index].copy())
        low, high = backend.compute_extrema(vector)
        return vector if high >= -low else backend.scale_block(vector, -1, vector)

    def _orthogonalize(self, product: Block) -> tuple[float, float]:
        """Turn `product` into the next basis vector, and return the recurrence's (α, β).

        Exact arithmetic needs only the last two vectors. A random sum of the basis detects a loss
        of orthogonality, and then this product and the next are orthogonalized against all.
        """
        backend, sketch, recent = self._backend, self._sketch, self._basis.select_range(-2)
        sketch_weight = self._rng.standard_normal(1)
        if not self._is_loss_tested:
            (component,), (norm,) = backend.advance_probes(
                product, recent[-1], recent[0] if len(recent) > 1 else sketch[0], self._basis
            ).tolist()
            return component, norm
        backend.combine_blocks(sketch[0], recent, sketch_weight, base=sketch[0])
        components = backend.compute_inner_products(product, recent).probe_products[0]
        moments = backend.combine_blocks(product, recent, -components, sketch, product)
        component, (loss, squared_norm) = components.item(-1), moments.inner_products[0].tolist()
        if self._is_pass_pending or abs(loss) > _MAX_ORTHOGONALITY_LOSS * math.sqrt(squared_norm):
            self._is_pass_pending = not self._is_pass_pending
            corrections, squared_norm = self._reorthogonalize(product)
            component += float(corrections[-1])
        return component, self._normalize(product, squared_norm)

    def _normalize(self, vector: Block, squared_norm: float) -> float:
        norm = math.sqrt(squared_norm)
        self._backend.divide_block(vector, norm or 1.0, vector)
        return norm

    def _reorthogonalize(self, vector: Block) -> tuple[Floats, float]:
        """Subtract the components along the basis; return them and the remaining squared norm."""
        backend, basis = self._backend, self._basis
        moments = backend.compute_inner_products(vector, basis)
        components = moments.probe_products[0]
        if len(basis):
            moments = backend.combine_blocks(vector, basis, -components, base=vector)
        return components, moments.squared_norm
