"""Coefficient recursions and schedules. They use no vector of length N."""

from .memory import OnsagerMemory

__all__ = ["OnsagerMemory"]
