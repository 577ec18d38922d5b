import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fastamp.io import read_matrix

MATRIX = np.array([[1.5, -2, 0.25], [-2, 4, 5], [0.25, 5, 6]])
ABC = ["a", "b", "c"]
RANGE = ["0", "1", "2"]
PLAIN = "1.5,-2,0.25\n-2,4,5\n0.25,5,6\n"


def make_labelled_rows(a, b, c):
    return f"{a},1.5,-2,0.25\n{b},-2,4,5\n{c},0.25,5,6\n"


NAMED = ",a,b,c\n" + make_labelled_rows(*ABC)
DECIMAL_COMMA = NAMED.replace(",", ";").replace(".", ",")

# The text, its row names and its column names.
LAYOUTS = {
    "plain": (PLAIN, None, None),
    "padded": (PLAIN.replace(",", " , "), None, None),
    "aligned": ("  1.5  -2  0.25\n   -2   4     5 \n 0.25   5     6", None, None),
    "comments": ("# seed 1 2\n#made today\n" + PLAIN.replace(",", " ") + "# end\n", None, None),
    "header only": ("a,b,c\n" + PLAIN, None, ABC),
    "range header only": ("0,1,2\n" + PLAIN, None, RANGE),
    "identifiers as header": ("31,17,90\n" + PLAIN, None, ["31", "17", "90"]),
    "row names only": (make_labelled_rows(*ABC), ABC, None),
    "row numbers only": (make_labelled_rows(0, 1, 2), RANGE, None),
    "both axes": (NAMED, ABC, ABC),
    "numbers on both axes": (",0,1,2\n" + make_labelled_rows(0, 1, 2), RANGE, RANGE),
    "numbers under a corner": (
        "id,9,7,3\n" + make_labelled_rows(9, 7, 3),
        ["9", "7", "3"],
        ["9", "7", "3"],
    ),
    "fractions as labels": (
        ",0.5,3,7\n" + make_labelled_rows(0.5, 3, 7),
        ["0.5", "3", "7"],
        ["0.5", "3", "7"],
    ),
    "mixed labels": (",1,2,X\n" + make_labelled_rows(1, 2, "X"), ["1", "2", "X"], ["1", "2", "X"]),
    "named columns, numbered rows": (",a,b,c\n" + make_labelled_rows(0, 1, 2), RANGE, ABC),
    "named rows, numbered columns": (",0,1,2\n" + make_labelled_rows(*ABC), ABC, RANGE),
    "names like missing values": (
        ",NA,null,007\n" + make_labelled_rows("NA", "null", "007"),
        ["NA", "null", "007"],
        ["NA", "null", "007"],
    ),
    "names with a hash": (
        ",#1,#2,#3\n" + make_labelled_rows("#1", "#2", "#3"),
        ["#1", "#2", "#3"],
        ["#1", "#2", "#3"],
    ),
    "repeated names": (",a,a,c\n" + make_labelled_rows(*"aac"), ["a", "a", "c"], ["a", "a", "c"]),
    "R write.csv": (
        '"","a,1","b ""x""","c"\n' + make_labelled_rows('"a,1"', '"b ""x"""', '"c"'),
        ["a,1", 'b "x"', "c"],
        ["a,1", 'b "x"', "c"],
    ),
    "R write.table": (
        ('"a","b","c"\n' + make_labelled_rows('"a"', '"b"', '"c"')).replace(",", " "),
        ABC,
        ABC,
    ),
    "R numeric names": (
        '"1","2","3"\n' + make_labelled_rows('"1"', '"2"', '"3"'),
        ["1", "2", "3"],
        ["1", "2", "3"],
    ),
    "R sanitized names": (
        ",a.1,b,c\n" + make_labelled_rows("a-1", "b", "c"),
        ["a-1", "b", "c"],
        ["a.1", "b", "c"],
    ),
    "tabs": (
        NAMED.replace(",", "\t").replace("a", "gene 1"),
        ["gene 1", "b", "c"],
        ["gene 1", "b", "c"],
    ),
    "decimal commas": (DECIMAL_COMMA, ABC, ABC),
    "quoted decimal commas": ('"1,5",-2,"0,25"\n-2,4,5\n"0,25",5,6\n', None, None),
    "spreadsheet": (
        "\ufeff" + f"Survey 2024\n\n{DECIMAL_COMMA}\n".replace("\n", ";;\r\n"),
        ABC,
        ABC,
    ),
    "title with a number": ("Year,2024\n" + NAMED, ABC, ABC),
    "title over plain numbers": ("Correlations\n\n" + PLAIN, None, None),
    "blank rows and a footer": (NAMED.replace("\n", "\n,,,\n") + "Source: our lab\n", ABC, ABC),
    "empty first column": ("".join(f",{line}\n" for line in NAMED.splitlines()), ABC, ABC),
    "Unicode minus signs": (
        NAMED.replace("-", "\u2212").replace("a", "a\u22121"),
        ["a\u22121", "b", "c"],
        ["a\u22121", "b", "c"],
    ),
    "en dashes": (PLAIN.replace("-", "\u2013").replace("0.25", "25e\u20132"), None, None),
    "no-break spaces": (PLAIN.replace(",", ",\xa0"), None, None),
    "Fortran exponents": (PLAIN.replace("1.5", "0.15D+01"), None, None),
    "names like exponents": (make_labelled_rows("1D1", "1D2", "1D3"), ["1D1", "1D2", "1D3"], None),
    "two ID columns": (make_labelled_rows("f,a", "f,b", "g,c"), ABC, None),
    "two numeric ID columns": (make_labelled_rows("0,7", "0,3", "0,9"), ["7", "3", "9"], None),
    "IDs unique within a family": (
        make_labelled_rows("f,b", "g,b", "g,a"),
        ["f_b", "g_b", "g_a"],
        None,
    ),
    "two ID columns and a header": (
        "FID,IID,c,a,b\nf,a,0.25,1.5,-2\nf,b,5,-2,4\ng,c,6,0.25,5\n",
        ABC,
        ABC,
    ),
    "two ID columns and a numeric header": (
        "FID,IID,7,3,9\n" + make_labelled_rows("1,7", "1,3", "2,9"),
        ["7", "3", "9"],
        ["7", "3", "9"],
    ),
    "size line": ("3\n" + PLAIN, None, None),
    "PHYLIP": ("    3\n" + make_labelled_rows(*ABC).replace(",", "  "), ABC, None),
    "PHYLIP with tabs and spaces": (
        "3\n" + make_labelled_rows("a\t", "b\t", "c\t").replace(",", " "),
        ABC,
        None,
    ),
    "PHYLIP wrapped": ("3\na 1.5 -2\n 0.25\nb -2 4\n 5\nc 0.25 5\n 6\n", ABC, None),
    "PHYLIP fixed width": (
        "3\nE. coli   1.5 -2 0.25\nStrain 2  -2 4 5\nChimpanzee0.25 5 6\n",
        ["E. coli", "Strain 2", "Chimpanzee"],
        None,
    ),
    "columns in another order": (",c,a,b\na,0.25,1.5,-2\nb,5,-2,4\nc,6,0.25,5\n", ABC, ABC),
    "numbered columns in another order": (
        ",2,0,1\n0,0.25,1.5,-2\n1,5,-2,4\n2,6,0.25,5\n",
        RANGE,
        RANGE,
    ),
}

REJECTIONS = {
    "empty": ("", "no rows of numbers"),
    "words": ("a,b\nc,d\n", "no rows of numbers"),
    "one extra row": (PLAIN + "1,2,3\n", "4 x 3 array"),
    "named and wide": (",a,b,c\na,1,2,3\nb,4,5,6\n", "2 x 3 array"),
    "empty first cell": (
        PLAIN.replace("1.5", "").replace("-2", "2").replace("0.25", "2"),
        "line 1 starts with an empty cell",
    ),
    "line break in a name": (
        make_labelled_rows('"a\nz"', "b", "c"),
        "line 1 has an unclosed quote",
    ),
    "column": ("1\n2\n3\n", "3 x 1 array"),
    "word": (NAMED.replace(",4,", ",four,"), "line 3 has 'four' where a number"),
    "word in the first row": (PLAIN.replace("1.5", "x"), "line 1 starts with 'x'"),
    "empty cell": (NAMED.replace(",4,", ",,"), "line 3 has an empty cell"),
    "short row": (PLAIN.replace(",6", ""), "line 3 has 2 values where 3"),
    "long row": (PLAIN.replace(",6", ",6,7"), "line 3 has 4 values where 3"),
    "long first row": (PLAIN.replace("1.5", "1.5,7"), "line 1 has 4 values where 3"),
    "triangle": ("1\n2,3\n4,5,6\n", "may or may not include the diagonal"),
    "triangle without a value": (
        "a,1\nb,2,3\nc,4,5\nd,6,7,8\ne,1,2,3,4\n",
        "line 2 does not complete",
    ),
    "triangle with a word": ("a,1\nb,2,3\nc,4,5,x\n", "line 3 has 'x'"),
    "triangle with reordered columns": (",b,a,c\na,1\nb,2,3\nc,4,5,6\n", "out of the row order"),
    "truncated PHYLIP": ("4\n" + make_labelled_rows(*ABC), "line 1 declares the PHYLIP size 4"),
    "triangle that starts with a word": ("a,x\nb,2,3\nc,4,5,6\n", "line 1 has 'x'"),
    "triangle with a line break": ('"a\nz",1\nb,2,3\nc,4,5,6\n', "line 1 has an unclosed quote"),
    "footer instead of a row": ("4\na\nb 5\nc 6 7\nend\n", "size 4, but the matrix has 3 rows"),
    "wrapped last row": (PLAIN.replace(",6", "\n6"), "line 1 does not complete"),
    "wrong size line": ("3\n1.5 2\n2 4\n", "declares the size 3, but the matrix has 2 rows"),
    "very long cell": (PLAIN + "1" * 200_000 + ",2,3\n", "line 4 has a cell of over"),
    "two decimal marks": ("1,5;2\n2;3.5\n", "line 2 has '3.5' and line 1 has '1,5'"),
    "thousands or decimals": ("1,234\t2\n2\t3\n", "line 1 has '1,234'.*decimals or thousands"),
    "point as thousands separator": ("1.234;2\n2;3\n", "line 1 has '1.234'.*decimals or thousands"),
    "mismatched names": (",b,a,z\n" + make_labelled_rows(*ABC), "line 1 has column 'b' out of"),
}


def read_text(directory, text):
    path = directory / "matrix.csv"
    path.write_bytes(text.encode())
    return read_matrix(path)


@pytest.mark.parametrize(("text", "row_names", "column_names"), LAYOUTS.values(), ids=LAYOUTS)
def test_layout_gives_matrix_and_names(tmp_path, text, row_names, column_names):
    result = read_text(tmp_path, text)
    np.testing.assert_array_equal(result.matrix, MATRIX)
    assert (result.row_names, result.column_names) == (row_names, column_names)
    assert result.names == (
        ABC if (row_names, column_names) == (RANGE, ABC) else row_names or column_names
    )


@pytest.mark.parametrize(("text", "message"), REJECTIONS.values(), ids=REJECTIONS)
def test_invalid_table_raises_one_line_error(tmp_path, text, message):
    with pytest.raises(ValueError, match=message) as error:
        read_text(tmp_path, text)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0,1,2\n1,0,1\n2,1,0\n", [[0, 1, 2], [1, 0, 1], [2, 1, 0]]),  # distances, not labels
        ("NA,1\n1,inf\n", [[np.nan, 1], [1, np.inf]]),
        ("True,False\nFalse,True\n", np.eye(2)),
        ("True,0.5\n0.5,False\n", [[1, 0.5], [0.5, 0]]),
        ("7\n", [[7]]),
    ],
)
def test_values_are_not_parsed_as_labels(tmp_path, text, expected):
    result = read_text(tmp_path, text)
    np.testing.assert_array_equal(result.matrix, expected)
    assert (result.row_names, result.column_names) == (None, None)


def test_non_utf8_text_is_rejected(tmp_path):
    path = tmp_path / "matrix.csv"
    path.write_text(NAMED, encoding="utf-16")
    with pytest.raises(ValueError, match="save it as UTF-8"):
        read_matrix(path)


@pytest.mark.parametrize("name", ["y.ld", "y.rel", "y.dist", "y.dat", "y.tab", "y.phy", "y"])
def test_text_is_read_with_any_suffix(tmp_path, name):
    (tmp_path / name).write_text(PLAIN.replace(",", "\t"))
    np.testing.assert_array_equal(read_matrix(tmp_path / name).matrix, MATRIX)


def test_savetxt_round_trips(tmp_path):
    values = np.random.default_rng(0).standard_normal((60, 60))
    np.savetxt(tmp_path / "matrix.txt", values, header="run 3\nof 4", footer="done")
    np.testing.assert_array_equal(read_matrix(tmp_path / "matrix.txt").matrix, values)


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(
    values=st.integers(2, 5).flatmap(
        lambda n: arrays(float, (n, n), elements=st.floats(allow_nan=False))
    ),
    marks=st.sampled_from([",.", "\t.", " .", ";,"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    prefix=st.sampled_from(["", "gene ", 'é;"x", ']),
    header=st.booleans(),
    index=st.booleans(),
)
def test_pandas_round_trips(tmp_path_factory, values, marks, quoting, prefix, header, index):
    names = [f"{prefix}{i}" for i in range(len(values))]
    values = np.where(np.tri(len(values)), values, values.T)
    text = pd.DataFrame(values, names, names).to_csv(
        sep=marks[0], decimal=marks[1], quoting=quoting, header=header, index=index
    )
    result = read_text(tmp_path_factory.getbasetemp(), text)
    np.testing.assert_array_equal(result.matrix, values)
    assert result.row_names == (names if index else None)
    assert result.column_names == (names if header else None)
    assert result.names == (names if header or index else None)
