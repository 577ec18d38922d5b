"""Limits as N → ∞: of the spectral and Bayes estimators, and of any estimator."""

from .posterior import BayesLimit, bayes
from .potential import FixedPoint
from .principal import SpectralLimit, spectral
from .rectangular import RectangularLimit, compute_rectangular_limits
from .replica import ReplicaSolution, solve_replica
from .thresholds import Thresholds, find_thresholds

__all__ = [
    "BayesLimit",
    "FixedPoint",
    "RectangularLimit",
    "ReplicaSolution",
    "SpectralLimit",
    "Thresholds",
    "bayes",
    "compute_rectangular_limits",
    "find_thresholds",
    "solve_replica",
    "spectral",
]
