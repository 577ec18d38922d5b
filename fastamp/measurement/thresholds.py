"""Quantiles of the outlier scores on GOE noise, from `python -m bench.false_alarms`."""

import math

import numpy as np

#: By side. A negative spike is the less common, so it needs stronger evidence.
FALSE_ALARM_RATES = {1: 0.02, -1: 0.005}
#: The thresholds (top, bottom) of `compute_edge_scores`, by the number of eigenvalues.
EDGE_THRESHOLDS = {
    3: (5.023, 11.059),
    4: (5.019, 10.492),
    5: (5.139, 10.175),
    6: (5.363, 11.656),
    7: (2.415, 4.002),
    8: (1.828, 3.115),
    9: (1.942, 2.919),
    10: (1.409, 1.895),
    12: (1.294, 1.734),
    14: (1.046, 1.406),
    16: (0.953, 1.239),
    20: (0.747, 1.059),
    24: (0.671, 0.933),
    32: (0.564, 0.852),
    48: (0.680, 0.962),
    64: (0.758, 1.047),
    150: (0.821, 1.110),
    300: (0.900, 1.210),
    600: (0.779, 1.143),
}
#: The same for `compute_gap_scores`. They fall as the probe's weights average over more of them.
GAP_THRESHOLDS = {
    200: (4.062, 5.869),
    600: (2.196, 2.647),
    1500: (1.864, 2.170),
    4000: (1.750, 2.028),
}


def interpolate_threshold(table: dict[int, tuple[float, float]], size: int, side: int) -> float:
    """Return the threshold for `size` eigenvalues, interpolated on logarithmic axes."""
    thresholds = np.log([pair[side < 0] for pair in table.values()])
    return math.exp(np.interp(math.log(max(size, 1)), np.log(list(table)), thresholds))
