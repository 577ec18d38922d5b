"""The outliers and the bulk of an operator."""

from .spectrum import Measurement, measure

__all__ = ["Measurement", "measure"]
