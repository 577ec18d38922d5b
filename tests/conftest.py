"""Settings that all tests share."""

import os

from hypothesis import HealthCheck, settings

# pytest-xdist's workers inherit this. They fill the cores, so BLAS's spinning threads only compete.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# The examples are deterministic, and have no deadline, since kernels compile lazily.
settings.register_profile(
    "fastamp",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("fastamp")
