"""The inputs that a table accepts, the storage that each gets, and the errors for the others."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastamp.operators.table import convert_to_table
from fastamp.operators.table_input import convert_entries
from fastamp.utils import memory

VALUES = np.array([[0.0, 1.0], [2.0, 0.0], [4.0, 5.0]])
INCOMPLETE = np.where(VALUES == 2, np.nan, VALUES)


@pytest.mark.parametrize("dtype", ["float64", "float32", "int8", "uint16", "int64", "bool"])
@pytest.mark.parametrize("order", "CF")
def test_contiguous_inputs_are_used_in_place(dtype, order, tmp_path):
    np.save(tmp_path / "x.npy", VALUES.astype(dtype, order))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    for matrix in (mapped, pd.DataFrame(mapped, copy=False), np.ma.array(mapped)):
        assert np.shares_memory(convert_entries(matrix), mapped)


@pytest.mark.parametrize(
    ("matrix", "expected", "dtype"),
    [
        (VALUES.astype("i1").repeat(2, axis=1)[:, ::2], VALUES, "int8"),
        (VALUES.astype(">f4"), VALUES, "float32"),
        (VALUES.astype("float16"), VALUES, "float32"),
        (VALUES.astype(np.longdouble), VALUES, "float64"),
        (VALUES.tolist(), VALUES, "float64"),
        ([[0, True], [None, Decimal(0)], [4.0, 5]], INCOMPLETE, "float32"),
        (np.ma.masked_equal(VALUES.astype("i1"), 2), INCOMPLETE, "float32"),
        (np.ma.masked_equal(VALUES.astype(object), 2), INCOMPLETE, "float32"),
        (pd.DataFrame(VALUES).astype({0: "int64"}), VALUES, "int8"),
        (pd.DataFrame(100 * VALUES).astype({0: "Int64"}), 100 * VALUES, "int16"),
        (pd.DataFrame(VALUES / 10).astype({0: object}), VALUES / 10, "float64"),
        (pd.DataFrame(VALUES + 2**24).astype({0: "int32"}), VALUES + 2**24, "float64"),
        (pd.DataFrame(INCOMPLETE).astype("Int8"), INCOMPLETE, "float32"),
        (pd.DataFrame(INCOMPLETE).astype("Sparse[float]"), INCOMPLETE, "float32"),
        (
            pd.DataFrame({"a": pd.array([True, None]), "b": [pd.NA, 2]}),
            [[1, np.nan], [np.nan, 2]],
            "float32",
        ),
    ],
)
def test_other_inputs_are_copied_to_a_narrow_dtype(matrix, expected, dtype):
    entries = convert_entries(matrix)
    assert entries.dtype == dtype and entries.flags.forc
    assert_array_equal(entries, expected)


def test_frame_keeps_its_labels():
    table = convert_to_table(pd.DataFrame(VALUES, list("xyz"), list("ab")))
    assert table.row_names.tolist() == list("xyz") and table.column_names.tolist() == list("ab")


@pytest.mark.parametrize(
    "matrix",
    [sparse.coo_array(INCOMPLETE).asformat(name) for name in ("coo", "bsr", "lil", "dok", "dia")]
    + [sparse.csc_matrix(INCOMPLETE), pd.DataFrame(INCOMPLETE).astype(pd.SparseDtype(float, 0))],
)
def test_sparse_inputs_stay_sparse(matrix):
    table = convert_to_table(matrix)
    assert table.is_sparse
    assert_array_equal(table @ np.eye(2), VALUES)  # the missing 2 is its column's mean


@pytest.mark.parametrize("sparse_type", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("indices", [[2, 0, 1, 2], [2, 0, 2, 1]], ids=["unsorted", "duplicate"])
def test_noncanonical_sparse_matrix_is_read_without_modification(sparse_type, indices):
    arrays = np.arange(1.0, 5), np.array(indices, np.int32), np.array([0, 3, 3, 4], np.int32)
    matrix = sparse_type(arrays, (3, 3))
    table, expected = convert_to_table(matrix), matrix.toarray()
    assert_array_equal(table @ np.eye(3), expected)
    np.testing.assert_allclose(table.column_variances, expected.var(axis=0))
    assert matrix.indices.tolist() == indices and matrix.data.tolist() == [1, 2, 3, 4]
    assert (convert_entries(matrix) is matrix) == (len(set(indices[:3])) == 3)


@pytest.mark.parametrize(("name", "value"), [("indices", 2), ("indices", -1), ("indptr", 9)])
def test_malformed_sparse_matrix_is_rejected(name, value):
    matrix = sparse.csr_array(VALUES)
    getattr(matrix, name)[1] = value
    with pytest.raises(ValueError, match="malformed"):
        convert_to_table(matrix)


@pytest.mark.parametrize(
    "convert", [np.array, np.asfortranarray, sparse.csr_array, sparse.csc_array]
)
@pytest.mark.parametrize(("value", "message"), [(-np.inf, "infinite"), (1e160, ".* overflows")])
@pytest.mark.parametrize("row", [0, 7])
def test_invalid_magnitude_is_located(convert, value, message, row):
    array = np.ones((13, 9))
    array[row, 4], array[2, 4] = value, np.nan
    with pytest.raises(ValueError, match=f"column 4, row {row} is {message}"):
        convert_to_table(convert(array))


@pytest.mark.parametrize(
    ("values", "error_type"),
    [
        ([1.0, np.inf], ValueError),
        ([None, "1.5"], TypeError),
        ([1, "a"], TypeError),
        (pd.Categorical([None, 1]), TypeError),
        (pd.to_datetime([None, "2020-01-01"]), TypeError),
        (pd.to_timedelta([None, "1s"]), TypeError),
        ([np.nan, 1j], TypeError),
    ],
)
def test_invalid_column_is_named_by_label(values, error_type):
    with pytest.raises(error_type, match="column 'b', row 'y'"):
        convert_to_table(pd.DataFrame({"a": [0.1, 0.2], "b": values}, ["x", "y"]))


@pytest.mark.parametrize(
    ("matrix", "error_type", "message"),
    [
        ([[1, 2], [3, "4"]], TypeError, "column 1, row 1 is '4'"),
        (np.array([[1, 2], [3, 4j]]), TypeError, "column 1, row 1"),
        (sparse.csr_array([[1, 0], [0, 1j]]), TypeError, "column 1, row 1"),
        (np.ones(3), ValueError, r"shape \(3,\)"),
        (np.ones((2, 2, 2)), ValueError, "must be 2-D"),
        (sparse.csr_array((0, 3)), ValueError, "not empty"),
        (pd.DataFrame(index=[0, 1]), ValueError, "not empty"),
    ],
)
def test_invalid_matrix_is_rejected(matrix, error_type, message):
    with pytest.raises(error_type, match=message):
        convert_to_table(matrix)


def test_copy_exceeding_available_memory_is_rejected(monkeypatch):
    monkeypatch.setattr(memory, "get_available_memory", lambda: 10**8)
    with pytest.raises(MemoryError, match=r"copy of the table.*0\.13 GB"):
        convert_to_table(np.broadcast_to(1.0, (4000, 4000)))
