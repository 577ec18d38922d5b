"""Sampling a normalized signal from a prior."""

import math

import numpy as np

from fastamp.backends.cpu import CPU
from fastamp.operators.short_rotation import MAX_SHORT_LENGTH
from fastamp.priors import Prior
from fastamp.utils.types import Floats

# A prior of density 1e-6 or more draws this many consecutive zeros with probability under 1e-7.
_MAX_DRAWN_COUNT, _REDRAW_BATCH_SIZE = 1 << 24, 1 << 16
# Normalizing a smaller squared norm could overflow float32.
_MIN_SQUARED_NORM = float(np.finfo(np.float32).tiny)


def sample_signal(prior: Prior, n: int, dtype: np.dtype, rng: np.random.Generator) -> Floats:
    """Draw n entries from `prior`, and rescale them to ‖X‖² = n."""
    signal, row_count = _sample_entries(prior, n, dtype, rng), max(_REDRAW_BATCH_SIZE // n, 1)
    drawn_count = n
    # A sparse prior can draw only zeros at a small n.
    while (squared_norm := _compute_squared_norm(signal)) <= _MIN_SQUARED_NORM:
        if drawn_count >= _MAX_DRAWN_COUNT:
            raise ValueError(
                f"the prior {prior} drew only zeros in {drawn_count:,} entries, so the "
                "signal cannot be normalized; raise the probability of its nonzero values"
            )
        batch = _sample_entries(prior, n * row_count, dtype, rng).reshape(row_count, n)
        is_nonzero = np.einsum("ij,ij->i", batch, batch, dtype=float) > _MIN_SQUARED_NORM
        signal, drawn_count = batch[is_nonzero.argmax()], drawn_count + batch.size
    if not math.isfinite(squared_norm):
        raise ValueError(f"the prior {prior} drew an entry that is not finite in {dtype}")
    return signal * math.sqrt(n / squared_norm)


def _compute_squared_norm(vector: Floats) -> float:
    if len(vector) <= MAX_SHORT_LENGTH:  # a kernel call would take longer, and release the GIL
        return float(np.einsum("i,i", vector, vector, dtype=float))
    return CPU.compute_inner_products(CPU.transfer_from_host(vector, vector.dtype)).squared_norm


def _sample_entries(prior: Prior, count: int, dtype: np.dtype, rng: np.random.Generator) -> Floats:
    entries = np.asarray(prior.sample(count, rng), dtype)
    if entries.shape != (count,):
        raise TypeError(f"{prior}.sample({count}, rng) returned shape {entries.shape}")
    return entries
