import gzip

import numpy as np
import pytest
from scipy import io, sparse

from fastamp.io import read_matrix
from fastamp.io.matrix_market import entries

BANNER = "%%MatrixMarket matrix "
MATRIX = [[1.5, -2], [-2, 0]]
TEXT = BANNER + "coordinate real symmetric\n% a, b\n2 2 2\n1 1 1.5\n2 1 -2\n"
SYNTAX_VARIANTS = {
    "plain": TEXT,
    "no final newline": TEXT[:-1],
    "trailing space without newline": TEXT[:-1] + " ",
    "trailing carriage return": TEXT[:-1] + "\r",
    "CRLF": TEXT.replace("\n", "\r\n"),
    "CR": TEXT.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + TEXT,
    "upper case": TEXT.upper(),
    "comment in the banner": TEXT.replace("symmetric", "symmetric run 3"),
    "single percent sign": TEXT[1:],
    "tabs and padding": TEXT.replace(" ", " \t").replace("\n", " \n "),
    "blank lines and comments": TEXT.replace("\n", "\n\n% é\n"),
    "Fortran exponents": TEXT.replace("1.5", "0.15D+01").replace("-2", "-20.d-1"),
    "plus signs": TEXT.replace("1 1 1.5", "+1 01 +.15e+1"),
    "Unicode minus": TEXT.replace("-", "\u2212"),
    "upper triangle": TEXT.replace("2 1 -2", "1 2 -2"),
}


def read_dense(path):
    return sparse.coo_array(read_matrix(path, symmetric=False).matrix).toarray()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "matrix.mtx"


@pytest.mark.parametrize("name", ["matrix.mtx", "MATRIX.MTX.GZ", "matrix.mm", "matrix.txt"])
@pytest.mark.parametrize("text", SYNTAX_VARIANTS.values(), ids=SYNTAX_VARIANTS)
def test_syntax_variants_give_same_matrix(tmp_path, name, text):
    data = text.encode()
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith("GZ") else data)
    np.testing.assert_array_equal(read_dense(tmp_path / name), MATRIX)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("coordinate pattern symmetric\n2 2 2\n1 1\n2 1\n", [[1, 1], [1, 0]]),
        ("coordinate real general\n1 1 2\n1 1 2\n1 1 3\n", [[5]]),
        ("coordinate real symmetric\n2 2 0\n", np.zeros((2, 2))),
        (f"coordinate integer general\n1 1 1\n1 1 {2**70}\n", [[2.0**70]]),
        ("array real symmetric\n2 2\n1.5\n2\n3\n", [[1.5, 2], [2, 3]]),
        ("array real skew-symmetric\n1 1\n", [[0]]),
        ("array integer general\r\n2 2\r\n1\r\n2\r\n3\r\n4\r\n\r\n", [[1, 3], [2, 4]]),
    ],
)
def test_fields_and_layouts_are_read(path, text, expected):
    path.write_text(BANNER + text, newline="")
    np.testing.assert_array_equal(read_dense(path), expected)


@pytest.mark.parametrize("container", [np.asarray, sparse.coo_array])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
def test_mmwrite_round_trips(path, monkeypatch, container, symmetry):
    monkeypatch.setattr(entries, "BLOCK_LENGTH", 100)
    real, imaginary = np.random.default_rng(0).standard_normal((2, 9, 9))
    values = {
        "general": real,
        "symmetric": real + real.T,
        "skew-symmetric": real - real.T,
        "hermitian": real + real.T + 1j * (imaginary - imaginary.T),
    }[symmetry]
    io.mmwrite(path, container(values), symmetry=symmetry)
    np.testing.assert_array_equal(read_dense(path), values)


@pytest.mark.parametrize("container", [np.asarray, sparse.coo_array])
@pytest.mark.parametrize("shape", [(4, 9), (9, 4)])
def test_table_round_trips(path, container, shape):
    values = np.random.default_rng(0).standard_normal(shape)
    io.mmwrite(path, container(values))
    matrix = read_matrix(path).matrix
    assert sparse.issparse(matrix) == (container is sparse.coo_array)
    np.testing.assert_array_equal(sparse.coo_array(matrix).toarray(), values)


@pytest.mark.parametrize(
    "entry",
    [
        *(f"1 1 {value}" for value in ["1 500", "1.5.5", "1.5-3", "1,5", "1e", "-", "0x1", "1\0"]),
        *(f"{row} 1 1" for row in [0, 3, -1, 1.5, 2**32 + 1, 2**64 + 1, "9" * 5000]),
        "1 1",
        "1 1.5",
        "\0",
    ],
    ids=lambda entry: ascii(entry[:30]),
)
def test_invalid_entry_is_rejected_with_line_number(path, entry):
    path.write_text(TEXT.replace("1 1 1.5", "\n" + entry))
    with pytest.raises(ValueError, match=r"\A.*: line 5 has .*; expected .*\Z"):
        read_matrix(path)


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        (
            "coordinate real symmetric\n2 2 2\n1 2 1\n\n2 1 1\n",
            ValueError,
            "line 5 .*duplicate entry",
        ),
        ("coordinate real skew-symmetric\n2 2 1\n1 1 1\n", ValueError, "line 3 .*diagonal"),
        ("coordinate integer general\n2 2 1\n1 1 1.5\n", ValueError, "line 3 has '1 1 1.5'"),
        ("coordinate pattern general\n2 2 1\n1 1 7\n", ValueError, "line 3 .*'row column'"),
        ("coordinate complex general\n2 2 1\n1 1 7\n", ValueError, "line 3 .*imaginary"),
        ("coordinate real general\n1 3 1\n1 1 1\n", ValueError, "1 x 3 array.*line 2"),
        ("coordinate real symmetric\n2 3 1\n1 1 1\n", ValueError, "line 2 .*a square size"),
        ("coordinate real general\n2 3 1\n3 1 1\n", ValueError, "line 3 .*1 to 2 and 1 to 3"),
        ("coordinate real general\n2 2\n1 1 1\n", ValueError, "line 2 .*size line"),
        ("coordinate real general\n", ValueError, "line 2 .*size line"),
        ("coordinate real\n1 1 1\n1 1 1\n", ValueError, "line 1 .*banner"),
        ("coordinate real general symmetric\n1 1 0\n", ValueError, "line 1 .*banner"),
        ("array pattern general\n1 1\n", ValueError, "line 1 .*banner"),
        ("array real general\n2 2\n1 2\n3 4\n", ValueError, "line 3 has '1 2'"),
        ("array real symmetric\n2 2\n1\n2\n", ValueError, "line 2 declares 3 entries.*contains 2"),
        ("array real symmetric\n2 2\n1\n2\n2\n3\n", ValueError, "line 6 exceeds the 3 entries"),
        ("array real general\n9000000 9000000\n1\n", MemoryError, "GB of memory"),
        (f"coordinate real general\n9 9 {10**14}\n1 1 1\n", MemoryError, "GB of memory"),
        (f"coordinate real general\n{10**14} {10**14} 1\n1 1 1\n", MemoryError, "GB of memory"),
    ],
)
def test_inconsistent_file_is_rejected(path, text, error, message):
    path.write_text(BANNER + text)
    with pytest.raises(error, match=message):
        read_matrix(path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("matrix.mtx", b"", "line 1 .*banner"),
        ("matrix.mtx", b"something else\n" * 20, "line 1 .*banner"),
        ("matrix.mtx.gz", b"", "line 1 .*banner"),
        ("matrix.mtx.gz", b"something else\n" * 20, r"not a valid \.mtx\.gz file"),
        ("matrix.mtx.gz", gzip.compress(TEXT.encode())[:-5], r"not a valid \.mtx\.gz file"),
    ],
    ids=["empty", "text", "empty gzip", "not gzip", "truncated gzip"],
)
def test_corrupt_file_raises_one_line_error(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=rf"\A.*{message}.*\Z"):
        read_matrix(tmp_path / name)


def test_line_over_length_limit_is_not_split(path, monkeypatch):
    monkeypatch.setattr(entries, "BLOCK_LENGTH", 4)
    monkeypatch.setattr(entries, "MAX_LINE_LENGTH", 4)
    path.write_text(BANNER + "array real symmetric\n2 2\n1234567890\n2\n")
    with pytest.raises(ValueError, match="line 3 is too long"):
        read_matrix(path)


@pytest.mark.parametrize("ending", ["", " ", "\n", "\n\n", "\r\n \r\n"])
def test_line_numbers_continue_across_blocks(path, monkeypatch, ending):
    monkeypatch.setattr(entries, "BLOCK_LENGTH", 10_000)
    size = 20_000
    lines = [BANNER + "coordinate real symmetric", f"{size} {size} {size}"]
    lines += [f"{i} {i} 1.5" for i in range(1, size + 1)]
    lines.insert(9000, "")
    path.write_text("\n".join(lines) + ending, newline="")
    assert read_matrix(path).matrix.sum() == 1.5 * size
    for last_line in (f"{size} {size} 1,5", f"{size + 1} 1 1", "7 7 1"):
        path.write_text("\n".join([*lines[:-1], last_line]) + ending, newline="")
        with pytest.raises(ValueError, match=f"line {size + 3} has"):
            read_matrix(path)
