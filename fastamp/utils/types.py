"""Type aliases that every layer shares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[Any]
type Seed = int | np.random.SeedSequence | np.random.Generator | None
