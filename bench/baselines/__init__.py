"""The baselines are efficient NumPy and SciPy implementations that do not call fastamp."""
