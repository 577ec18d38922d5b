"""The outliers that independent entries of the observed sizes could not have caused.

Very sparse noise has no soft edge. Its top singular vectors lie on small trees of nonzero entries,
whose singular values come in groups with wide gaps, so a gap is no evidence of a signal there.
But independent entries in rows of norm r and columns of norm c reach only about r + c.
`python -m bench accuracy -k table-sparse` gives the error rates.
"""

import math
from collections.abc import Sequence

import numpy as np

from fastamp.measurement.singular import SingularMeasurement
from fastamp.utils.types import Floats

from .weighted import WeightedTable


def count_supported_outliers(operator: WeightedTable, measurement: SingularMeasurement) -> int:
    """Return the number of outliers, down to the last that exceeds one of two limits on noise.

    The local limit takes r and c where the outlier lies, without the outliers that have passed.
    In a small table a strong signal fills those itself, so the other takes them from what remains
    without the outlier and all before it.
    """
    values = measurement.singular_values[: measurement.detected_count]
    if not (len(values) and operator.has_entries):
        return measurement.detected_count
    norms, remainders, count = list(operator.squared_norms), list(operator.squared_norms), 0
    for index, value in enumerate(values):
        masses = [vectors[index].astype(float) ** 2 for vectors in measurement.vectors]
        local = np.maximum([masses[side] @ norms[side] for side in (0, 1)], 0)
        remainders = [np.maximum(remainders[s] - value**2 * masses[s], 0) for s in (0, 1)]
        is_supported = _exceeds_remainder(value, local, remainders)
        if is_supported or _exceeds_local_limit(operator, value, local, masses):
            norms, count = [norms[side] - value**2 * masses[side] for side in (0, 1)], index + 1
    return measurement.detected_count if count == len(values) else count


def _exceeds_remainder(value: float, local: Floats, remainders: Sequence[Floats]) -> bool:
    """Compare `value` with r + c, for the largest of the squared norms `remainders`.

    Large independent columns exceed that too. So the part of `value`² that is off the Gram matrix's
    diagonal, which is `local`, must also exceed the 2·r·c that the mean remainders give it.
    """
    max_norms, mean_norms = np.sqrt([[squares.max(), squares.mean()] for squares in remainders]).T
    return bool(value > max_norms.sum() and value**2 - local.max() > 2 * mean_norms.prod())


def _exceeds_local_limit(
    operator: WeightedTable, value: float, local: Floats, masses: Sequence[Floats]
) -> bool:
    """Compare `value` with r + c, for the mean squared norms `local` under a component's `masses`.

    A walk on a tree leaves a row by another entry than it came, so entries of size y give
    √(r² − y²) + √(c² − y²). A leaf has no other entry: one column alone has the singular value c.
    So only one side is reduced, which is the one that leaves the higher limit.
    """
    if value > np.sqrt(local).sum():  # this spares most tables a pass for their fourth powers
        return True
    entry_squares = [masses[side] @ operator.entry_squares[side] for side in (0, 1)]
    limits = np.sqrt(np.maximum(local - entry_squares, 0)) + np.sqrt(local[::-1])
    # An entry that is alone in its row and its column equals the limit.
    return bool(value > limits.max() * (1 + math.sqrt(operator.rounding)))
