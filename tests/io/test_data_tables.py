"""Rectangular text tables, as pandas, R, NumPy and spreadsheets save them."""

import bz2
import csv
import gzip
import lzma

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastamp.io import read_matrix
from fastamp.io.text import buffer
from fastamp.utils import memory

VALUES = np.array(
    [[1.5, -2.25, 7.5], [0.75, 4.5, 0.125], [3.25, 0.5, -6.5], [-1.5, 9.25, 2.5], [2.5, 1.5, 0.25]]
)
ROWS, COLUMNS = list("abcde"), list("xyz")
IDS, COUNTER = ["907", "15", "0042", "311", "8"], list("01234")


def format_rows(names=None, delimiter=","):
    rows = [list(map(str, row)) for row in VALUES]
    rows = [[name, *row] for name, row in zip(names, rows, strict=True)] if names else rows
    return "".join(delimiter.join(row) + "\n" for row in rows)


def quote_names(names):
    return [f'"{name}"' for name in names]


def map_lines(template, text):
    return "".join(template.format(line) + "\n" for line in text.splitlines())


PLAIN = format_rows()
HEADED = "x,y,z\n" + PLAIN
NAMED = ",x,y,z\n" + format_rows(ROWS)
EUROPEAN = NAMED.replace(",", ";").replace(".", ",")
WITH_SPECIES = map_lines("{},setosa", HEADED).replace("z,setosa", "z,species")

# The text, its row names and its column names.
LAYOUTS = {
    "plain": (PLAIN, None, None),
    "aligned": (map_lines("  {} ", PLAIN.replace(",", "   ")), None, None),
    "header": (HEADED, None, COLUMNS),
    "row names": (format_rows(ROWS), ROWS, None),
    "pandas": (NAMED, ROWS, COLUMNS),
    "pandas with default labels": (",0,1,2\n" + format_rows(COUNTER), COUNTER, list("012")),
    "pandas without an index": ("0,1,2\n" + PLAIN, None, list("012")),
    "pandas without a header": (format_rows(COUNTER), COUNTER, None),
    "pandas saved twice": ("Unnamed: 0,x,y,z\n" + format_rows(COUNTER), COUNTER, COLUMNS),
    "pandas with two header levels": (",g,g,h\n,x,y,z\nid,,,\n" + format_rows(ROWS), ROWS, COLUMNS),
    "R write.csv": ('"","x","y","z"\n' + format_rows(quote_names(IDS)), IDS, COLUMNS),
    "R write.table": (
        '"x" "y" "z"\n' + format_rows(quote_names("12345"), " "),
        [*"12345"],
        COLUMNS,
    ),
    "R with numeric names": ('"9","3","5.5"\n' + PLAIN, None, ["9", "3", "5.5"]),
    "savetxt with a header": ("# x,y,z\n" + PLAIN, None, COLUMNS),
    "hash before the header": ("#OTU ID\tx\ty\tz\n" + format_rows(IDS, "\t"), IDS, COLUMNS),
    "spreadsheet": (
        "\ufeff" + map_lines(";{};\r", f"Survey 2024;;;\n;;;\n{EUROPEAN};;;\nSource: our lab;;;"),
        ROWS,
        COLUMNS,
    ),
    "title with a number": ("Year,2024\n" + NAMED, ROWS, COLUMNS),
    "title and note around numbers": (f"Results\n\n{PLAIN}\nEnd of file\n", None, None),
    "blank lines": (NAMED.replace("\n", "\n\n,,,\n"), ROWS, COLUMNS),
    "units below the header": ("x,y,z\ncm,cm,kg\n" + PLAIN, None, COLUMNS),
    "delimiter after each row": ("x,y,z\n" + map_lines("{},", PLAIN), None, COLUMNS),
    "delimiter after the header": ("x,y,z,\n" + PLAIN, None, COLUMNS),
    "quoted names": (
        '"","x,1","y ""2""",z\n' + format_rows(['"a,b"', '"c ""d"""', "NA", "#4", "e|7;8"]),
        ["a,b", 'c "d"', "NA", "#4", "e|7;8"],
        ["x,1", 'y "2"', "z"],
    ),
    "IDs under an empty header": (",x,y,z\n" + format_rows(IDS), IDS, COLUMNS),
    **{
        f"IDs under {name}": (f"{name},x,y,z\n" + format_rows(IDS), IDS, COLUMNS)
        for name in ["id", "Sample ID", "patientId", "subject", "No."]
    },
    "counter under any name": ("t,x,y,z\n" + format_rows(COUNTER), COUNTER, COLUMNS),
    "wavelengths as names": ("id,400.5,401,7\n" + format_rows(IDS), IDS, ["400.5", "401", "7"]),
    "FID and IID": ("FID,IID,x,y,z\n" + format_rows([f"0,{i}" for i in IDS]), IDS, COLUMNS),
    "Unicode minus signs": (NAMED.replace("-", "\u2212"), ROWS, COLUMNS),
    "Fortran exponents": (NAMED.replace("9.25", "0.925D+01"), ROWS, COLUMNS),
}

REJECTIONS = {
    "text column": (WITH_SPECIES, r"column 'species' has text.*drop_columns=\['species'\]"),
    "prices in the first column": (
        "price,x,y,z\n" + format_rows([f"${value}" for value in IDS]),
        "column 'price' has text",
    ),
    "word": (NAMED.replace("9.25", "#DIV/0!"), "line 5 has '#DIV/0!' in column 'y'"),
    "last row of words": (NAMED + "f,n.d.,n.d.,n.d.\n", "line 7 has 'n.d.' in column 'x'"),
    "word in the first column": (HEADED.replace("-1.5", "<1"), "line 5 has '<1' in column 'x'"),
    "repeated header": (HEADED + HEADED, "line 7 has 'x'"),
    "short row": (NAMED.replace(",9.25", ""), "line 5 has 3 cells where 4"),
    "short row with a quoted delimiter": (
        NAMED.replace("d,-1.5", '"d,e"'),
        "line 5 has 3 cells where 4",
    ),
    "long row": (NAMED.replace("9.25", "9,25"), "line 5 has 5 cells where 4"),
    "truncated row": (NAMED[:-6], "line 6 has 3 cells where 4"),
    "long header": ("w,x,y,z\n" + PLAIN, "line 1 has 4 column names where 3"),
    "summary row": (NAMED + "Total,6.5,13.5,3.875\n", "line 7 is named 'Total'"),
    "two decimal marks": (EUROPEAN.replace("9,25", "9.25"), "line 5 has '9.25' and line 2"),
    "IDs or a feature": ("age,x,y,z\n" + format_rows(IDS), "index_column='age'.*=False"),
    "IDs without a header": (format_rows(IDS), "index_column='1'"),
    "IDs after the index": (
        ",id,x,y,z\n" + format_rows(list(map(",".join, zip(COUNTER, IDS, strict=True)))),
        "column 'id' has distinct integers",
    ),
    "names or values": ("400.5,401.5,402.5\n" + PLAIN, "line 1 .*header=True.*header=False"),
    "blank row or sample": (
        HEADED.replace("4.5", "").replace("-6.5\n", "-6.5\n,,\n"),
        "line 5 has only empty cells",
    ),
    "edge list of names": ("a,b,1.5\nb,c,2\na,c,1\nc,d,4\nd,e,1\n", "column '2'.*edge list"),
    "edge list with a header": ("source,target,weight\n" + "1,2,0.5\n1,3,2\n" * 3, "edge list"),
    "reordered edge list": ("weight,target,source\n" + "0.5,2,1\n2,3,1\n" * 3, "edge list"),
    "one feature": (",x\na,1.5\nb,2\nc,3\n", "3 x 1 array"),
}


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, **options):
        (tmp_path / "table.csv").write_bytes(text.encode())
        return read_matrix(tmp_path / "table.csv", **options)

    return write_and_read


def assert_table(result, values, row_names, column_names):
    np.testing.assert_array_equal(result.matrix, values)
    assert (result.row_names, result.column_names) == (row_names, column_names)


@pytest.mark.parametrize("symmetric", [None, False])
@pytest.mark.parametrize(("text", "row_names", "column_names"), LAYOUTS.values(), ids=LAYOUTS)
def test_layout_gives_values_and_names(read_text, symmetric, text, row_names, column_names):
    assert_table(read_text(text, symmetric=symmetric), VALUES, row_names, column_names)


@pytest.mark.parametrize(("text", "message"), REJECTIONS.values(), ids=REJECTIONS)
def test_invalid_or_ambiguous_table_raises_one_line_error(read_text, text, message):
    with pytest.raises(ValueError, match=rf"\A.*{message}.*\Z"):
        read_text(text)


@pytest.mark.parametrize("missing", ["", "NA", "NaN", ".", "#N/A", "NULL", '""', " "])
@pytest.mark.parametrize("text", [PLAIN, HEADED, NAMED], ids=["plain", "header", "named"])
def test_missing_value_is_nan(read_text, text, missing):
    expected = VALUES.copy()
    for index in [(1, 0), (3, 1), (4, 2)]:
        text, expected[index] = text.replace(str(VALUES[index]), missing), np.nan
    np.testing.assert_array_equal(read_text(text).matrix, expected)


def test_empty_named_row_and_column_are_kept(read_text):
    frame = pd.DataFrame(VALUES, ROWS, COLUMNS)
    frame.loc[["a", "e"]] = frame["z"] = np.nan
    assert_table(read_text(frame.to_csv()), frame, ROWS, COLUMNS)


def test_booleans_are_zero_and_one(read_text):
    result = read_text("x,y\nTRUE,1.5\nFALSE,true\nNA,False\nTRUE,2\n")
    assert_table(result, [[1, 1.5], [0, 1], [np.nan, 0], [1, 2]], None, ["x", "y"])


def test_options_resolve_ambiguity(read_text):
    assert_table(read_text(WITH_SPECIES, drop_columns="species"), VALUES, None, COLUMNS)
    assert_table(read_text(WITH_SPECIES, index_column="species"), VALUES, ["setosa"] * 5, COLUMNS)
    assert_table(read_text(NAMED, drop_columns=["x"]), VALUES[:, 1:], ROWS, ["y", "z"])
    assert_table(read_text(format_rows(IDS), index_column="1"), VALUES, IDS, None)
    with_ages = np.column_stack([list(map(int, IDS)), VALUES])
    assert_table(read_text(format_rows(IDS), index_column=False), with_ages, None, None)
    assert_table(
        read_text(REJECTIONS["IDs after the index"][0], index_column="id"), VALUES, IDS, COLUMNS
    )
    assert_table(read_text(PLAIN, header=True), VALUES[1:], None, ["1.5", "-2.25", "7.5"])
    assert_table(read_text("0,1,2\n" + PLAIN, header=False), [[0, 1, 2], *VALUES], None, None)
    with pytest.raises(ValueError, match="no column 'w'; the columns are 'x', 'y', 'z'"):
        read_text(HEADED, drop_columns=["w"])


@pytest.mark.parametrize(
    "column",
    [np.arange(40) + 1001, np.arange(40) ** 2, np.arange(40) * 7919 % 101, np.arange(40) / 4],
    ids=["consecutive", "sorted", "shuffled", "time"],
)
def test_possible_ids_are_never_a_feature_by_default(read_text, column):
    genotypes = np.random.default_rng(0).integers(0, 3, (40, 6))
    with pytest.raises(ValueError, match="may be row IDs or a feature"):
        read_text(pd.DataFrame(genotypes, column).to_csv(header=False))


LARGE_COUNTS = np.random.default_rng(0).integers(1000, 10**6, (40, 6))
NUMERIC_LABELS = {
    "years": np.arange(1980, 2020),
    "shuffled years": 1980 + np.arange(40) * 7 % 40,
    "five-digit IDs": 10_000 + np.arange(40) * 7919 % 90_000,
    "nine-digit IDs": 10**8 + np.arange(40) * 3**20 % 10**8,
}


@pytest.mark.parametrize("row_count", [5, 8, 40])
@pytest.mark.parametrize("is_cumulative", [False, True])
@pytest.mark.parametrize("labels", NUMERIC_LABELS.values(), ids=NUMERIC_LABELS)
def test_labels_among_large_integers_are_not_a_feature(read_text, labels, is_cumulative, row_count):
    values = 10**5 + (LARGE_COUNTS.cumsum(axis=0) if is_cumulative else LARGE_COUNTS)[:row_count]
    text = pd.DataFrame(values, labels[:row_count]).to_csv(header=False)
    with pytest.raises(ValueError, match="may be row IDs or a feature"):
        read_text(text, header=False)


@pytest.mark.parametrize(
    ("header", "labels"),
    [
        ("Postal code,a,b,c,d,e", LARGE_COUNTS[:, 0]),
        ("year,a,b,c,d,e", 2000 + np.arange(40) % 4),
        ("subject,a,b,c,d,e", np.arange(40) // 4),
    ],
)
def test_column_with_name_of_label_is_not_a_feature(read_text, header, labels):
    rows = pd.DataFrame(LARGE_COUNTS[:, 1:], labels).to_csv(header=False)
    with pytest.raises(ValueError, match="may be row IDs or a feature"):
        read_text(f"{header}\n{rows}")


def test_unordered_ids_above_large_integers_are_not_a_row(read_text):
    frame = pd.DataFrame(LARGE_COUNTS + 10**4, columns=[5012, 4007, 9100, 3050, 7001, 6500])
    with pytest.raises(ValueError, match="may be column names or values"):
        read_text(frame.to_csv(index=False))


@pytest.mark.parametrize("shape", [(5, 3), (8, 20), (40, 6), (300, 2)])
def test_large_integers_of_one_distribution_are_features(read_text, shape):
    for values in np.random.default_rng(0).integers(1000, 10**9, (10, *shape)):
        text = pd.DataFrame(values).add_prefix("x").to_csv(index=False)
        np.testing.assert_array_equal(read_text(text).matrix, values)


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("control,day1,day2,day3,day4,day5", LARGE_COUNTS),
        ("a,b,c,d,e,f", -LARGE_COUNTS),
        ("visits_per_year,b,c,d,e,f", LARGE_COUNTS % 9),
    ],
)
def test_ordinary_integer_columns_are_features(read_text, header, values):
    rows = pd.DataFrame(values).to_csv(header=False, index=False)
    assert np.array_equal(read_text(f"{header}\n{rows}").matrix, values)


@pytest.mark.parametrize("row_count", [5, 40, 400])
@pytest.mark.parametrize("has_fractions", [False, True])
def test_named_integers_in_their_own_unit_are_features(read_text, has_fractions, row_count):
    rng = np.random.default_rng(0)
    columns = {
        "income": 20_000 + rng.choice(70_000, row_count, replace=False),
        "house": rng.integers(10**5, 10**6, row_count),
        "savings": rng.integers(0, 3000, row_count) / (8 if has_fractions else 1),
    }
    frame = pd.DataFrame(columns)
    assert_table(read_text(frame.to_csv(index=False)), frame, None, list(columns))


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("vessel", np.sort(NUMERIC_LABELS["five-digit IDs"])),
        ("vessel", NUMERIC_LABELS["shuffled years"]),
        ("vessel", [f"{label:06}" for label in NUMERIC_LABELS["five-digit IDs"]]),
        ("customer", NUMERIC_LABELS["five-digit IDs"]),
        ("OrderNumber", NUMERIC_LABELS["nine-digit IDs"]),
    ],
    ids=["sorted", "no ties", "leading zeros", "entity", "number"],
)
def test_named_integers_that_resemble_ids_are_ambiguous(read_text, name, labels):
    frame = pd.DataFrame(LARGE_COUNTS / 7, labels).add_prefix("x")
    with pytest.raises(ValueError, match="may be row IDs or a feature"):
        read_text(frame.to_csv(index_label=name))


@pytest.mark.parametrize(
    ("name", "scale"), [("sku", 1), ("donor", 1000), ("userid", 1e6), ("MRN", 1e6)]
)
def test_unsorted_ids_are_ambiguous_if_dominant_or_named_like_ids(read_text, name, scale):
    rng = np.random.default_rng(0)
    labels = 100_000 + rng.choice(900_000, 200, replace=False)
    frame = pd.DataFrame(scale * rng.standard_normal((200, 8)), labels).add_prefix("x")
    with pytest.raises(ValueError, match="may be row IDs or a feature"):
        read_text(frame.to_csv(index_label=name))


def test_integer_gram_matrix_with_an_intercept_is_values(read_text):
    design = np.column_stack([np.ones(40, int), LARGE_COUNTS % 50])
    text = pd.DataFrame(design.T @ design).to_csv(header=False, index=False)
    assert np.array_equal(read_text(text).matrix, design.T @ design)


def test_numeric_labels_after_numeric_corner_are_not_values(read_text):
    ids, matrix = [17, 5, 230, 41, 8, 96], 0.001 * (LARGE_COUNTS[:6] + LARGE_COUNTS[:6].T)
    text = pd.DataFrame(matrix, ids, ids).to_csv()
    with pytest.raises(ValueError, match="may be labels or values"):
        read_text("0" + text)
    assert read_text(text).matrix.shape == (6, 6)
    assert read_text("0" + text, header=False, index_column=False).matrix.shape == (7, 7)


@pytest.mark.parametrize(
    "names", [[2001, 2005, 2020, 1990], [400.5, 401.0, 401.5, 402.0]], ids=["years", "wavelengths"]
)
def test_numeric_header_is_recognized_by_its_pattern(read_text, names):
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((20, 4)), columns=names)
    assert_table(read_text(frame.to_csv(index=False)), frame, None, list(map(str, names)))


@pytest.mark.parametrize("name", ["lipid", "index", "sample"])
def test_measurements_are_not_ids(read_text, name):
    assert_table(read_text(HEADED.replace("x", name)), VALUES, None, [name, "y", "z"])


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_text_is_read(tmp_path, suffix, module):
    (path := tmp_path / f"table.tsv.{suffix}").write_bytes(module.compress(NAMED.encode()))
    assert_table(read_matrix(path), VALUES, ROWS, COLUMNS)


@pytest.mark.parametrize("suffix", ["csv", "csv.gz"])
def test_table_of_many_blocks_with_skipped_lines_is_read(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(buffer, "_CHUNK_LENGTH", 37)  # shorter than some lines
    values = np.random.default_rng(0).standard_normal((300, 3))
    names = [f"é{index}" for index in range(300)]
    text = pd.DataFrame(values, names, COLUMNS).to_csv().rstrip()
    text = text.replace("7\n", "7  \r\n\n# note\n").replace("-1", "\u22121")
    path = tmp_path / f"table.{suffix}"
    path.write_bytes(gzip.compress(text.encode()) if "gz" in suffix else text.encode())
    assert_table(read_matrix(path), values, names, COLUMNS)


def test_compressed_text_larger_than_memory_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_MAX_UNCHECKED_BYTES", 100_000)
    monkeypatch.setattr(memory, "get_available_memory", lambda: 100_000)
    (path := tmp_path / "table.csv.gz").write_bytes(gzip.compress(PLAIN.encode() * 2000))
    with pytest.raises(MemoryError, match=r"reading .*table\.csv\.gz"):
        read_matrix(path)


@settings(max_examples=120)
@given(
    shape=st.sampled_from([(12, 11), (12, 13), (12, 14), (14, 12), (150, 5), (12, 150)]),
    seed=st.integers(0, 1000),
    is_discrete=st.booleans(),
    missing=st.sampled_from([None, "", "NA"]),
    marks=st.sampled_from([",.", "\t.", ";,"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    row_prefix=st.sampled_from([None, "", 'é;"x", ']),
    column_prefix=st.sampled_from([None, "", "gene "]),
)
def test_pandas_round_trips(
    tmp_path_factory, shape, seed, is_discrete, missing, marks, quoting, row_prefix, column_prefix
):
    rng = np.random.default_rng(seed)
    values = rng.integers(0, 3, shape) * 1.0 if is_discrete else rng.standard_normal(shape)
    if missing is not None:
        values[rng.random(shape) < 0.1] = np.nan
    rows, columns = (
        None if prefix is None else [f"{prefix}{index}" for index in range(size)]
        for prefix, size in zip((row_prefix, column_prefix), shape, strict=True)
    )
    frame = pd.DataFrame(values, rows, columns).convert_dtypes()
    path = tmp_path_factory.getbasetemp() / "table.csv"
    options = {"sep": marks[0], "decimal": marks[1], "quoting": quoting, "na_rep": missing or ""}
    frame.to_csv(path, index=bool(rows), header=bool(columns), **options)
    assert_table(read_matrix(path), values, rows, columns)
