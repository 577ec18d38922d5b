"""The sign of a spectral start."""

import math

from fastamp.backends.base import Backend
from fastamp.backends.block import Block
from fastamp.priors import Prior
from fastamp.priors.fitting import select_sign

#: The number of entries that is enough to decide an eigenvector's sign by its likelihood.
MAX_LIKELIHOOD_ENTRIES = 1 << 17


def select_eigenvector_sign(backend: Backend, vector: Block, prior: Prior, overlap: float) -> int:
    """Return the sign that makes `vector`, of this assumed `overlap`, more likely under `prior`."""
    if prior.symmetric or overlap <= 0:
        return 1
    overlap, stride = min(overlap, 1 - 1e-6), 1 + vector.shape[1] // MAX_LIKELIHOOD_ENTRIES
    entries = backend.transfer_to_host(vector)[0, ::stride].astype(float)
    gain = overlap / (1 - overlap)
    return select_sign(prior, gain / math.sqrt(overlap) * entries, gain)
