"""Fast approximate message passing for spiked matrices with rotationally invariant noise."""

from fastamp import algorithms, backends, io, kernels, priors, spectra, theory
from fastamp.algorithms import (
    AMP,
    OAMP,
    CorrectAMP,
    GaussianAMP,
    GaussianSpectral,
    History,
    MismatchedBayes,
    OptimalSpectral,
    RectangularOAMP,
    Status,
)
from fastamp.estimation import Estimate, EstimationWarning, estimate
from fastamp.execution import Prediction, Result, Step, auxiliary_amp, iterate, run, state_evolution
from fastamp.experiments import simulate, sweep
from fastamp.kernels import thread_count, threads
from fastamp.measurement import Measurement, measure
from fastamp.models import RectangularModel, Sample, SpikedModel, Start
from fastamp.onsager import OnsagerMemory
from fastamp.operators import SymmetricOperator
from fastamp.version import __version__

__all__ = [
    "AMP",
    "OAMP",
    "CorrectAMP",
    "Estimate",
    "EstimationWarning",
    "GaussianAMP",
    "GaussianSpectral",
    "History",
    "Measurement",
    "MismatchedBayes",
    "OnsagerMemory",
    "OptimalSpectral",
    "Prediction",
    "RectangularModel",
    "RectangularOAMP",
    "Result",
    "Sample",
    "SpikedModel",
    "Start",
    "Status",
    "Step",
    "SymmetricOperator",
    "__version__",
    "algorithms",
    "auxiliary_amp",
    "backends",
    "estimate",
    "io",
    "iterate",
    "kernels",
    "measure",
    "priors",
    "run",
    "simulate",
    "spectra",
    "state_evolution",
    "sweep",
    "theory",
    "thread_count",
    "threads",
]
