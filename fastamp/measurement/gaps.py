"""Recognizing a gap in a measured bulk, which has atoms and no bands.

Each spike has a second eigenvalue in a gap. The measured bulk includes that eigenvalue, so a model
on that bulk splits it in two. A filter of high degree would fit that pair, and could take any value
at the true eigenvalue between them.
"""

import math

import numpy as np

from fastamp.spectra import Spectrum

from .cuts import compute_max_cut

_GAP_ROW_COUNT = 24  # every measured bulk has this many


def find_gap_degree(noise: Spectrum, size: int) -> int | None:
    """Return the lowest degree that resolves one eigenvalue between two bands, if there is one.

    1/Σpₖ(x)² bounds the mass at x, and inside a band it is about one over the degree.
    """
    jacobi = noise.compute_jacobi(min(_GAP_ROW_COUNT, math.isqrt(size)))
    nodes, weights = jacobi.compute_quadrature()
    counts = size * np.cumsum(weights[:-1])
    is_interior = np.minimum(counts, size - counts) > compute_max_cut(size)
    midpoints = (nodes[:-1] + nodes[1:])[is_interior] / 2
    norms = np.hypot.accumulate(jacobi.evaluate_polynomials(midpoints, len(nodes) - 1), axis=1)
    is_resolved = np.any(norms > math.sqrt(size), axis=0)
    return 1 + int(is_resolved.argmax()) if is_resolved.any() else None
