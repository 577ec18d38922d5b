"""Python's `float` is correctly rounded, and is the reference for the parsing kernel."""

from decimal import Context, Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastamp.io.text.lines import Line
from fastamp.io.text.numbers import MISSING_CELLS, is_number, parse_cells
from fastamp.io.text.parser import parse_texts


def assert_parsed_exactly(texts):
    """Return the fraction of `texts` that the kernel parses."""
    values, unparsed_indices = parse_texts(texts, ",", ".", (), np.ones(1, bool))
    actual, expected = values.ravel(), np.array(list(map(float, texts)))
    actual[unparsed_indices] = expected[unparsed_indices]
    np.testing.assert_array_equal(actual.view(np.uint64), expected.view(np.uint64))
    return 1 - len(unparsed_indices) / len(texts)


@pytest.mark.parametrize("specifier", ["", ".3g", ".16g", ".18e", ".25e", ".30f"])
def test_formatted_numbers_are_parsed_exactly(specifier):
    rng = np.random.default_rng(0)
    values = rng.standard_normal(10_000) * 10.0 ** rng.integers(-280, 280, 10_000)
    assert assert_parsed_exactly([format(value, specifier) for value in values.tolist()]) > 0.99


@pytest.mark.parametrize("digit_count", [17, 18, 19, 20, 21, 40, 800])
def test_numbers_near_midpoints_are_rounded_correctly(digit_count):
    rng, exact, context = np.random.default_rng(0), Context(2000), Context(digit_count)
    values = [*rng.integers(1, 2047 << 52, 300).view(float), *2.0 ** np.arange(-60, 70)]
    values += list(rng.uniform(2**50, 2**64, 300))
    texts = []
    for value in values:
        for neighbor in np.nextafter(value, [0, np.inf]):
            midpoint = context.divide(exact.add(Decimal(value), Decimal(neighbor)), 2)
            texts += [midpoint, context.next_minus(midpoint), context.next_plus(midpoint)]
    assert_parsed_exactly(list(map(str, texts)))


DIGITS = st.text("0019", max_size=30) | st.text("0123456789", max_size=12)
SIGNS = st.sampled_from(["", "+", "-"])
EXPONENTS = st.just("") | st.builds(
    "{}{}{:0{}}".format, st.sampled_from("eE"), SIGNS, st.integers(0, 330), st.integers(1, 6)
)


@given(
    st.lists(st.tuples(SIGNS, DIGITS, st.sampled_from(["", "."]), DIGITS, EXPONENTS), min_size=4)
)
def test_any_decimal_is_parsed_exactly(numbers):
    assert_parsed_exactly(["0", *("".join(parts) for parts in numbers if parts[1] or parts[3])])


def test_limits_of_float64_are_parsed_exactly():
    significands = ["0", "-0", "1", "2.2250738585072014", "1.7976931348623159", "9" * 19, "9" * 30]
    exponents = [*range(-345, -290), *range(270, 312), 10**4, -(10**30)]
    assert_parsed_exactly([f"{text}e{exponent}" for text in significands for exponent in exponents])


@pytest.mark.parametrize("delimiter", ",;\t ")
@pytest.mark.parametrize("decimal_mark", ".,")
def test_parsed_lines_match_csv_module(delimiter, decimal_mark):
    rng = np.random.default_rng(0)
    pieces = [*'11205.,,-+eD"" \t\0é', "NA", "inf", "True", '"1,5"', *delimiter * 7]
    texts = [
        "".join(row[:length]) for length in range(1, 9) for row in rng.choice(pieces, (3000, 8))
    ]
    is_selected = np.array([True, False, True])
    values, unparsed_indices = parse_texts(
        texts, delimiter, decimal_mark, MISSING_CELLS, is_selected
    )
    parsed_indices = sorted(set(range(len(texts))).difference(unparsed_indices))
    assert len(parsed_indices) > 100
    for index in parsed_indices:
        first, _, last = Line(1, texts[index].rstrip(" "), delimiter).split_cells()
        assert all(is_number(cell) or cell in MISSING_CELLS for cell in (first, last))
        np.testing.assert_array_equal(values[index], parse_cells([first, last]))
