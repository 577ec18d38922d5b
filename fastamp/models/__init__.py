"""Spiked models and their samples."""

from .rectangular import RectangularModel
from .spiked import Sample, SpikedModel
from .start import Start

__all__ = ["RectangularModel", "Sample", "SpikedModel", "Start"]
