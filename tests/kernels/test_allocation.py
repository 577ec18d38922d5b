"""Pooled arrays are aligned, never alias an array in use, and do not outlive their users."""

import tracemalloc

import numpy as np
import pytest

from fastamp_kernels.allocation import allocate_pooled

SHAPE, FLOAT32 = (1, 300_007), np.dtype(np.float32)


@pytest.mark.parametrize("index", [0, 1, 15])
def test_requested_entry_starts_cache_line(index):
    array = allocate_pooled(SHAPE, FLOAT32, index)
    assert (array.shape, array.dtype, array.flags.carray) == (SHAPE, FLOAT32, True)
    assert array[0, index:].ctypes.data % 64 == 0


def test_memory_is_reused_only_after_last_view():
    view = allocate_pooled(SHAPE, FLOAT32)[0, :10]
    view[:], other = 7, allocate_pooled(SHAPE, FLOAT32)
    assert not np.shares_memory(view, other)
    del view
    decoy = np.zeros(SHAPE[1] * 4 + 64, np.uint8)  # would take the memory if it had been freed
    assert allocate_pooled(SHAPE, FLOAT32)[0, :10].tolist() == [7] * 10
    assert not decoy.any()


def test_pool_is_freed_with_last_array():
    tracemalloc.start()
    arrays = [allocate_pooled(SHAPE, FLOAT32) for _ in range(3)]
    byte_count = arrays[0].nbytes
    del arrays
    current, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert current < byte_count < peak / 2
