"""One spike of a matrix, as a rank-one model of its own."""

import math

import numpy as np

from fastamp.backends.block import BlockList
from fastamp.measurement import Measurement
from fastamp.measurement.provider import Eigenpair, PrecomputedProvider, SpectralProvider
from fastamp.operators.base import Operator
from fastamp.operators.deflated import DeflatedOperator


def isolate_spike(
    operator: Operator, measurement: Measurement, index: int
) -> tuple[Operator, SpectralProvider]:
    """Return ±Y, standardized, with spike `index` on top and the others at the bulk's mean."""
    if isinstance(operator, SpectralProvider) and len(measurement.strength) == 1:
        return operator, operator
    backend, noise, eigenvalues = operator.backend, measurement.noise, measurement.eigenvalues
    scale = math.copysign(noise.variance**-0.5, measurement.strength[index])
    vectors = [
        backend.transfer_from_host(vector, operator.block_dtype)
        for vector in measurement.eigenvectors.T
    ]
    outlier = Eigenpair(
        float(scale * (eigenvalues[index] - noise.mean)),
        backend.scale_block(vectors.pop(index), math.sqrt(operator.size)),
    )
    deflated = DeflatedOperator(
        operator, noise.mean, scale, np.delete(eigenvalues, index), BlockList(vectors)
    )
    return deflated, PrecomputedProvider(scale * (noise - noise.mean), outlier)
