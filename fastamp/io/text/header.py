"""Deciding whether a first line of numbers is the header of a data table."""

import math

import numpy as np

from fastamp.io.errors import HEADER, NO_HEADER, ContentError
from fastamp.io.named_matrix import is_range
from fastamp.io.patterns import is_evenly_spaced, is_isolated, is_monotonic
from fastamp.io.text import labels
from fastamp.io.text.lines import Line
from fastamp.io.text.numbers import MISSING_CELLS, is_integer, is_number, parse_cells

# By the probability that a row of values has its pattern, a line is a header, ambiguous or a row.
_HEADER_PROBABILITY, _AMBIGUOUS_PROBABILITY = 1e-4, 3e-3
_MAX_COLUMN_COUNT = 100


def is_numeric_header(line: Line, rows: list[Line], numeric_indices: list[int]) -> bool:
    """Compare `line` with the `rows` below it. Raise if the evidence is inconclusive."""
    cells, table = line.split_cells(), [row.split_cells() for row in rows]
    first_column = [row[0] for row in table]
    if len(cells) < len(table[0]):  # R omits the corner cell
        return labels.is_distinct(cells) and _has_labels(first_column)
    corner = cells[0]
    words = [cells[index] for index in numeric_indices if _is_word(cells[index])]
    has_corner = not is_number(corner)
    indices = [index for index in numeric_indices if index or not has_corner][:_MAX_COLUMN_COUNT]
    names = [cells[index] for index in indices]
    if len(names) < 2 or not labels.is_distinct(names) or not MISSING_CELLS.isdisjoint(names):
        probability = 1.0
    elif (not corner or (corner in words)) and _has_labels(first_column):
        return True
    elif line.text.endswith('"') and not any(row.text.endswith('"') for row in rows):
        return line.delimiter != "," or "," not in names[-1]  # R quotes names and not values
    else:
        probability = _estimate_probability(names, [[row[i] for i in indices] for row in table])
    if probability < (_AMBIGUOUS_PROBABILITY if words else _HEADER_PROBABILITY):
        return True
    if probability < _AMBIGUOUS_PROBABILITY or words:
        example = f" and {words[0][:40]!r}, which" if words else " that"
        raise ContentError(
            f"line {line.number} has numbers{example} may be column names or values; pass ",
            HEADER,
            " for names, or ",
            NO_HEADER,
            " for values",
        )
    return False


def _is_word(cell: str) -> bool:
    return cell not in MISSING_CELLS and not is_number(cell)


def _has_labels(cells: list[str]) -> bool:
    """Check whether a first column has text, distinct integers or increasing numbers."""
    if any(map(_is_word, cells)) or labels.is_id_sequence(cells):
        return True
    return len(cells) > 7 and is_monotonic(parse_cells(cells))  # by chance, 2/8! = 5e-5


def _estimate_probability(names: list[str], rows: list[list[str]]) -> float:
    """Estimate the probability that one more of `rows` is as regular as the distinct `names`."""
    numbers, values = parse_cells(names), np.array([parse_cells(row) for row in rows])
    probabilities, ambiguous = [1.0], math.sqrt(_HEADER_PROBABILITY * _AMBIGUOUS_PROBABILITY)
    if are_integers := all(map(is_integer, names)):
        cells = [[is_integer(cell) or cell in MISSING_CELLS for cell in row] for row in rows]
        probabilities.append(np.prod((np.sum(cells, axis=0) + 0.5) / (len(rows) + 0.5)))
    if is_monotonic(numbers) and not any(map(is_monotonic, values)):
        # Columns with different means make an order likelier than 2/k!, so it is only suspect.
        chance = 2 / math.factorial(len(names))
        probabilities.append(max(chance, ambiguous) if len(names) < 12 else chance)
    if len(names) > 3 and is_evenly_spaced(numbers) and not any(map(is_evenly_spaced, values)):
        return 0.0
    if are_integers and numbers[0] > 1000 and (np.diff(numbers) == 1).all():  # a few years
        probabilities.append(ambiguous)
    # IDs or years are far above counts or genotypes.
    is_above = (numbers > 2 * np.fmax.reduce(np.abs(values), axis=0).clip(max=1e300)).all()
    if len(rows) > 2 and is_above and (are_integers or is_monotonic(numbers)):
        probabilities.append(ambiguous)
    if are_integers and is_isolated(numbers, values.ravel()):
        probabilities.append(ambiguous)
    if is_range(names):
        return 0.0 if min(probabilities) < 0.1 and are_integers else ambiguous
    return min(probabilities)
