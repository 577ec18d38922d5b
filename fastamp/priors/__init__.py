"""Distributions of the signal's entries, all scaled to E X² = 1."""

from .base import Prior
from .mixtures import Discrete, GaussianMixture, Rademacher, SparseGaussian, Sphere

__all__ = ["Discrete", "GaussianMixture", "Prior", "Rademacher", "SparseGaussian", "Sphere"]
