"""The iteration loop, and the drivers for runs and predictions."""

from .evolution.auxiliary import AuxiliaryResult, auxiliary_amp
from .evolution.prediction import Prediction, state_evolution
from .results import Result, Step
from .running import iterate, run

__all__ = [
    "AuxiliaryResult",
    "Prediction",
    "Result",
    "Step",
    "auxiliary_amp",
    "iterate",
    "run",
    "state_evolution",
]
