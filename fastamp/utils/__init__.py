"""Utilities for all layers: argument validation, memory limits and root finding."""
