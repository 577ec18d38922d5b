"""A rank-k run, as one rank-one run for each spike."""
