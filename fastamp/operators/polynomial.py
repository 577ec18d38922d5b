"""Polynomials of a matrix applied to vectors, by Clenshaw's recurrence."""

from collections.abc import Callable, Sequence

import numpy as np

from fastamp.backends.base import Backend
from fastamp.backends.block import Block, BlockList
from fastamp.spectra.jacobi import Jacobi
from fastamp.utils.types import Floats


def apply_polynomial(
    backend: Backend,
    multiply: Callable[[Block, int], Block],
    jacobi: Jacobi,
    coefficients: Floats,
    vectors: Sequence[Block],
    eigenvectors: Sequence[Block | None],
    tolerance: float,
) -> Block:
    """Return Σcₖpₖ(Y)·`vectors[k % period]`, for the orthonormal p₁, p₂, … of `jacobi`.

    The period is 1 for a symmetric matrix. It is 2 for a rectangular one, whose products alternate
    between the sides and whose `jacobi` has a zero diagonal. `multiply(block, index)` returns a
    product of the shape of `vectors[index]`.

    `eigenvectors` have mean square 1, and are projected out whenever a step leaves a component
    above `tolerance`: the polynomials are large at their eigenvalue, and amplify rounding errors.
    """
    period, probes = len(vectors), [BlockList([eigenvector]) for eigenvector in eigenvectors]
    components = [
        backend.compute_inner_products(vector, probe).probe_products.item() / vector.shape[1]
        for vector, probe in zip(vectors, probes, strict=True)
    ]
    coefficients = np.append(0.0, coefficients)
    off_diagonal = np.append(jacobi.off_diagonal, [1.0, 1.0])
    current = previous = None
    for k in range(len(coefficients) - 1, -1, -1):
        index = k % period
        vector, eigenvector = vectors[index], eigenvectors[index]
        terms = BlockList([vector, eigenvector, current if period == 1 else None, previous])
        weights = np.array([coefficients[k], 0.0, 0.0, 0.0])
        weights[1] = -coefficients[k] * components[index] if eigenvector else 0.0
        if current is None:
            product, scale = backend.allocate_block(vector.shape, vector.dtype), 0.0
        else:
            product, scale = multiply(current, index), 1 / off_diagonal[k]
            weights[2] = -jacobi.diagonal[k] * scale
            weights[3] = -off_diagonal[k] / off_diagonal[k + 1] if previous else 0.0
        moments = backend.combine_blocks(product, terms, weights, probes[index], product, scale)
        residual = moments.probe_products[0] / vector.shape[1]
        if abs(residual[0]) > tolerance:
            backend.combine_blocks(product, probes[index], -residual, base=product)
        current, previous = product, current
    return product
