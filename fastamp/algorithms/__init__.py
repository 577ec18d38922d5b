"""The update functions, one file each, and the interface for writing another."""

from .base import Algorithm, RunOptions
from .bayes import MismatchedBayes
from .correct import CorrectAMP
from .custom import AMP, History
from .gaussian import GaussianAMP
from .oamp import OAMP
from .records import StepRecord
from .rectangular_oamp import RectangularOAMP
from .spectral import GaussianSpectral, OptimalSpectral
from .status import Status
from .workspace import Workspace

__all__ = [
    "AMP",
    "OAMP",
    "Algorithm",
    "CorrectAMP",
    "GaussianAMP",
    "GaussianSpectral",
    "History",
    "MismatchedBayes",
    "OptimalSpectral",
    "RectangularOAMP",
    "RunOptions",
    "Status",
    "StepRecord",
    "Workspace",
]
