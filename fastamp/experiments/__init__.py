"""Simulations, sweeps and figures. Plots are in `fastamp.experiments.plots`."""

from .paper import estimators
from .simulation import simulate
from .sweep_file import read_sweep
from .sweeping import sweep

__all__ = ["estimators", "read_sweep", "simulate", "sweep"]
