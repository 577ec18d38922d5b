"""The public kernels. Each can be called from Python and from your own `@njit` function.

The exceptions are `gauss_hermite`, `thread_count` and `threads`: call them outside jitted code.
"""

from fastamp_kernels.denoisers import denoise_mixture, denoise_rademacher
from fastamp_kernels.elementary import tanh
from fastamp_kernels.expectations import gauss_hermite, mixture_mmse
from fastamp_kernels.gram import multiply_gram
from fastamp_kernels.integrals import gauss_hermite_mean, monte_carlo_mean
from fastamp_kernels.onsager import onsager_series
from fastamp_kernels.product import symv
from fastamp_kernels.threads import thread_count, threads

__all__ = [
    "denoise_mixture",
    "denoise_rademacher",
    "gauss_hermite",
    "gauss_hermite_mean",
    "mixture_mmse",
    "monte_carlo_mean",
    "multiply_gram",
    "onsager_series",
    "symv",
    "tanh",
    "thread_count",
    "threads",
]
