"""Many small trials of one model, each algorithm in one kernel call without the GIL.

The kernels share their formulas with the general loop, and give its scores to rounding. They cover
the common path alone: a trial that leaves it has no result here, and the caller runs it again.
"""
