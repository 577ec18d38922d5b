"""MATLAB's .mat files, versions 4 to 7.3."""
