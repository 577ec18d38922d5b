"""Validation of a sample's size, sampler and dtype against the available memory."""

import math
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from fastamp.utils.memory import fits_in_memory, get_available_memory, require_memory
from fastamp.utils.validation import check_count

from .user_noise import NoiseFunction

type Sampler = Literal["haar", "fast", "dense"] | NoiseFunction

_SAMPLER_NAMES = ("haar", "fast", "dense")
# The signal, start and eigenvectors of one of several spikes, with their float64 copies.
_VECTORS_PER_SPIKE = 16


def compute_column_count(n: int, aspect_ratio: float) -> int:
    """Return the column count of a rectangular sample with `n` rows."""
    return round(n / aspect_ratio)


def get_sampler_name(sampler: Sampler) -> str:
    """Return a built-in sampler's name, or "custom" for a function."""
    return "custom" if callable(sampler) else sampler


def check_sampling(
    n: int, sampler: Sampler, dtype: DTypeLike, aspect_ratio: float | None = None
) -> tuple[int, np.dtype]:
    """Validate the arguments, and return `n` and `dtype` in canonical form."""
    if not (callable(sampler) or (isinstance(sampler, str) and sampler in _SAMPLER_NAMES)):
        raise ValueError(
            f'sampler must be "haar", "fast", "dense" or a function of (n, rng), not {sampler!r}'
        )
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}")
    n = check_count("n", n)
    if aspect_ratio and not compute_column_count(n, aspect_ratio):
        raise ValueError(
            f"n = {n} rows at aspect_ratio = {aspect_ratio:g} leave no column; use n of at least "
            f"{math.ceil(aspect_ratio)}"
        )
    return n, np.dtype(dtype)


def scale_counts_by_rank(vector_count: int, product_count: int, rank: int) -> tuple[int, int]:
    """Return the vector and product counts of `rank` runs, from those of one."""
    return rank * (vector_count + _VECTORS_PER_SPIKE), rank * (product_count + 1)


def estimate_sample_memory(
    n: int,
    sampler: Sampler,
    dtype: np.dtype,
    vector_count: int = 0,
    product_count: int = 0,
    aspect_ratio: float | None = None,
    rank: int = 1,
) -> int:
    """Return the bytes for a sample, and for a run with these vector and product counts.

    With an `aspect_ratio`, the counts apply to each side. A function's noise is not counted.
    Each of `rank` spikes has its own run.
    """
    if rank > 1:
        vector_count, product_count = scale_counts_by_rank(vector_count, product_count, rank)
    sampler = "fast" if callable(sampler) else sampler
    lengths = [n] if aspect_ratio is None else [n, compute_column_count(n, aspect_ratio)]
    entry_count = 0
    for length in lengths:
        haar_count, dense_count = 7 + min(4 * product_count, 2 * length), 2 * min(lengths) + 128
        counts = {"fast": 6, "haar": haar_count, "dense": dense_count}
        entry_count += (counts[sampler] + vector_count) * length
    if sampler == "dense" and aspect_ratio:
        entry_count -= min(lengths) ** 2  # only the longer side's factor is as large as the matrix
    return entry_count * dtype.itemsize


def check_memory(
    n: int,
    sampler: Sampler,
    dtype: np.dtype,
    vector_count: int = 0,
    product_count: int = 0,
    aspect_ratio: float | None = None,
    rank: int = 1,
) -> None:
    """Raise `MemoryError` if the sample cannot fit, naming a sampler, dtype or N that would."""
    counts = vector_count, product_count, aspect_ratio, rank
    byte_count = estimate_sample_memory(n, sampler, dtype, *counts)
    if fits_in_memory(byte_count):
        return
    float32 = np.dtype(np.float32)
    alternatives: dict[str, tuple[Sampler, np.dtype]] = {
        'sampler="fast"': ("fast", dtype),
        "dtype=float32": (sampler, float32),
        'sampler="fast" with dtype=float32': ("fast", float32),
    }
    hints = [
        hint
        for hint, (other_sampler, other_dtype) in alternatives.items()
        if fits_in_memory(estimate_sample_memory(n, other_sampler, other_dtype, *counts))
    ]
    fraction = 0.95 * get_available_memory() / byte_count
    max_size = int(n * (math.sqrt(fraction) if sampler == "dense" else fraction))
    name = "N" if aspect_ratio is None else "n"
    hint = " or ".join([*hints[:2], f"{name} = {max_size:,}"])
    columns = f" by {compute_column_count(n, aspect_ratio):,} columns" if aspect_ratio else ""
    job = f"{name} = {n:,}{columns} with the {get_sampler_name(sampler)} sampler in {dtype}"
    require_memory(byte_count, job, f"{hint} would fit")
