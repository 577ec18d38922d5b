"""The version, which the build and each row of a saved sweep record."""

__version__ = "0.2.0"
