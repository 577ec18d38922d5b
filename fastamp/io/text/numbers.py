"""The syntax of a number in a text table."""

import math
import re

import numpy as np

MISSING_VALUES = ("nan", "NaN", "NAN", "NA")
# In a data table these are missing too. "-" is not: a spreadsheet may format zero so.
MISSING_CELLS = frozenset(
    (*MISSING_VALUES, "", ".", "?", "#N/A", "N/A", "n/a", "na", "<NA>", "NULL", "null", "None")
)
# U+2212, and the dashes and full-width forms that word processors substitute for a hyphen.
_MINUS_SIGNS = "\u2212\u2010\u2011\u2012\u2013\ufe63\uff0d"
_SIGN = f"[-+{_MINUS_SIGNS}]"
_NUMBER = re.compile(
    rf"{_SIGN}?((\d++\.?|\d*+[.,]\d++)([eE]{_SIGN}?\d++)?|(?i:inf|infinity))"
    # Fortran's exponent requires a point and sign, because "1D2" is a plausible name.
    rf"|{_SIGN}?\d*+\.\d++[dD]{_SIGN}\d++|(?i:true|false)|{'|'.join(MISSING_VALUES)}",
    re.ASCII,
)
_KEYWORDS = {"true": 1.0, "false": 0.0, "na": math.nan}


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_integer(cell: str) -> bool:
    return normalize_minus_signs(cell).removeprefix("-").isdecimal()


def parse_number(cell: str) -> float:
    """Convert a `cell` that satisfies `is_number`."""
    text = normalize_minus_signs(cell).lower().replace(",", ".").replace("d", "e")
    return _KEYWORDS[text] if text in _KEYWORDS else float(text)


def parse_cells(cells: list[str]) -> np.ndarray:
    """Convert `cells`, with NaN for those that are not numbers."""
    return np.array([parse_number(cell) if is_number(cell) else math.nan for cell in cells])


def normalize_minus_signs(text: str) -> str:
    if not text.isascii():
        for sign in _MINUS_SIGNS:
            text = text.replace(sign, "-")
    return text
