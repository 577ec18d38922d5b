"""Estimating the signals of a table of samples by features. Side 0 is the rows."""
