"""Selecting the rank, the prior and the algorithm from a matrix alone."""

from .estimator import estimate
from .result import Estimate, EstimationWarning
from .table.estimator import STAGES

__all__ = ["STAGES", "Estimate", "EstimationWarning", "estimate"]
