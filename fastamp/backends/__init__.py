"""Vector storage, and the operations on it. No other layer handles addresses."""

from .denoiser import FunctionDenoiser

__all__ = ["FunctionDenoiser"]
