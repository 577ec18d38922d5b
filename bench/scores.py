"""The score of the accuracy tables."""

import numpy as np


def compute_overlap(vectors, signals):
    """Return the fraction of the span of `signals` that the span of `vectors` contains."""
    basis, target = (np.linalg.qr(np.column_stack([array])).Q for array in (vectors, signals))
    return np.sum((basis.T @ target) ** 2) / target.shape[1]
