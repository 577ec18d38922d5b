"""Numba kernels on arrays and scalars. `fastamp.kernels` exports the public ones."""
