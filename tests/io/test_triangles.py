"""Text files that hold one triangle of a symmetric matrix."""

import itertools

import numpy as np
import pandas as pd
import pytest

from fastamp.io import read_matrix

LABELS = {
    "words": lambda size: [f"s{index}" for index in range(size)],
    "range": lambda size: [str(index) for index in range(size)],
    "identifiers": lambda size: [str(907 - 13 * index) for index in range(size)],
}
SHAPES = list(itertools.product([True, False], repeat=2))
parametrize_shapes = pytest.mark.parametrize(("is_lower", "has_diagonal"), SHAPES)


def make_wigner(size, has_diagonal=True):
    """Return a matrix whose values do not determine which entries are its diagonal."""
    upper = np.triu(np.random.default_rng(size).standard_normal((size, size)), not has_diagonal)
    return upper + np.triu(upper, 1).T


def make_mask(size, is_lower, has_diagonal):
    mask = np.tri(size, k=has_diagonal - 1, dtype=bool)
    return mask if is_lower else mask.T


def format_ragged(values, is_lower, has_diagonal, names=None, delimiter=" "):
    mask = make_mask(len(values), is_lower, has_diagonal)
    rows = [list(map(str, row[row_mask])) for row, row_mask in zip(values, mask, strict=True)]
    if names:
        rows = [[name, *row] for name, row in zip(names, rows, strict=True)]
    return "".join(delimiter.join(row) + "\n" for row in rows if row)


def assert_read_result(
    directory, text, expected, row_names=None, column_names=None, file_name="matrix.txt"
):
    (directory / file_name).write_text(text)
    result = read_matrix(directory / file_name)
    np.testing.assert_array_equal(result.matrix, expected)
    assert (result.row_names, result.column_names) == (row_names, column_names)
    assert result.names == (row_names or column_names)


@parametrize_shapes
@pytest.mark.parametrize("size", [3, 4, 25])
@pytest.mark.parametrize("marks", [",.", "\t.", ";,"])
@pytest.mark.parametrize(
    ("label_kind", "header", "index", "corner"),
    [
        ("words", False, False, None),
        ("words", True, False, None),
        ("words", False, True, None),
        *itertools.product(LABELS, [True], [True], [None, "id"]),
    ],
)
def test_padded_triangle_round_trips(
    tmp_path, is_lower, has_diagonal, size, marks, label_kind, header, index, corner
):
    values, names = make_wigner(size, has_diagonal), LABELS[label_kind](size)
    table = pd.DataFrame(values, names, names).where(make_mask(size, is_lower, has_diagonal))
    text = table.to_csv(
        sep=marks[0], decimal=marks[1], header=header, index=index, index_label=corner
    )
    assert_read_result(tmp_path, text, values, names if index else None, names if header else None)


@parametrize_shapes
@pytest.mark.parametrize("size", [3, 4, 25])
@pytest.mark.parametrize("delimiter", " \t,")
@pytest.mark.parametrize(("has_names", "has_size_line"), [(1, 0), (0, 1), (1, 1)])
def test_ragged_triangle_round_trips(
    tmp_path, is_lower, has_diagonal, size, delimiter, has_names, has_size_line
):
    values, names = make_wigner(size, has_diagonal), LABELS["words"](size) if has_names else None
    text = format_ragged(values, is_lower, has_diagonal, names, delimiter)
    assert_read_result(tmp_path, f"{size}\n" * has_size_line + text, values, names)


@pytest.mark.parametrize("is_lower", [True, False])
@pytest.mark.parametrize("kind", ["covariance", "correlation", "distance"])
def test_diagonal_is_recognised_by_its_values(tmp_path, is_lower, kind):
    covariance = 3 * np.cov(np.random.default_rng(0).standard_normal((6, 20)))
    values = {
        "covariance": (covariance + covariance.T) / 2,
        "correlation": 0.5 ** abs(np.subtract.outer(range(6), range(6))),
        "distance": abs(np.subtract.outer(range(6), range(6))),
    }[kind]
    assert_read_result(tmp_path, "Results\n" + format_ragged(values, is_lower, True), values)


@parametrize_shapes
def test_ambiguous_diagonal_is_rejected(tmp_path, is_lower, has_diagonal):
    text = format_ragged(make_wigner(6 - has_diagonal), is_lower, has_diagonal)
    (tmp_path / "matrix.txt").write_text(text)
    with pytest.raises(ValueError, match=r"lines 1 to 5 .*5 with the diagonal, 6 without"):
        read_matrix(tmp_path / "matrix.txt")


@pytest.mark.parametrize(
    "text",
    [
        "1\n0 1\n1 0 1\n",  # the edges of a cycle, or a matrix with a unit diagonal
        "0.8\n0.64 0.8\n0.512 0.64 0.8\n",  # autocorrelations, or a covariance
        "Results\na -1\nb 2 3\nc 4 5 6\n",  # a title, or the first name
        "a\nb 1\nc 2 1\nd 3 2 1\n",  # a title over a unit diagonal, or the distances |i - j|
    ],
)
def test_inconclusive_diagonal_values_are_rejected(tmp_path, text):
    (tmp_path / "matrix.txt").write_text(text)
    with pytest.raises(ValueError, match="may or may not include the diagonal"):
        read_matrix(tmp_path / "matrix.txt")


@pytest.mark.parametrize(("suffix", "has_diagonal"), [(".dist", False), (".rel", True)])
def test_plink_suffix_determines_diagonal(tmp_path, suffix, has_diagonal):
    values = make_wigner(6, has_diagonal)
    text = format_ragged(values, True, has_diagonal, delimiter="\t")
    assert_read_result(tmp_path, text, values, file_name=f"plink{suffix}")


@pytest.mark.parametrize(
    ("text", "names", "has_header"),
    [
        ("  a b c\nb 5\nc 6 7\nd 8 9 2.5\n", "abcd", True),  # print(dist(x)) in R
        ("  1 2 3\n2 5\n3 6 7\n4 8 9 2.5\n", "1234", True),
        (",b,c,d\na,5,6,8\nb,,7,9\nc,,,2.5\n", "abcd", True),
        ("  a b c d\nb 5\nc 6 7\nd 8 9 2.5\n", "abcd", True),
        ("4\n1\n2 5\n3 6 7\n4 8 9 2.5\n", "1234", False),
        ("4\na\nb 5\nc 6 7\nd 8 9\n 2.5\n", "abcd", False),
        (
            "4\nSite 1\nSite 2    5\nSite 3    6 7\nSite 4    8 9 2.5\n",
            [f"Site {i}" for i in "1234"],
            False,
        ),
    ],
)
def test_distance_layouts_give_same_matrix(tmp_path, text, names, has_header):
    expected = [[0, 5, 6, 8], [5, 0, 7, 9], [6, 7, 0, 2.5], [8, 9, 2.5, 0]]
    assert_read_result(tmp_path, text, expected, list(names), list(names) if has_header else None)


def test_integer_first_row_is_not_a_size_line(tmp_path):
    assert_read_result(tmp_path, "2\n-1 2\n-1 -1 2\n", 3 * np.eye(3) - 1)


def test_wide_padding_does_not_hide_delimiter(tmp_path):
    values = np.full((1030, 1030), 2)
    text = "".join("," * index + ",".join("2" * (1030 - index)) + "\n" for index in range(1030))
    assert_read_result(tmp_path, text, values)
