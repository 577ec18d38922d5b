"""Distributions of the noise's eigenvalues. Most have mean 0 and variance 1."""

from .base import FreeSum, Spectrum
from .closed_form import MarchenkoPastur, Rademacher, Uniform
from .empirical import Empirical
from .interpolated import Interpolated
from .potentials import Potential, Quartic, Semicircle, Sextic

__all__ = [
    "Empirical",
    "FreeSum",
    "Interpolated",
    "MarchenkoPastur",
    "Potential",
    "Quartic",
    "Rademacher",
    "Semicircle",
    "Sextic",
    "Spectrum",
    "Uniform",
]
