"""Telling a data table from a symmetric matrix, from part of one, and from an edge list."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from fastamp.io import read_matrix
from fastamp.io.structure import require_symmetric

NAMES = [f"s{index}" for index in range(30)]
TABLE = np.random.default_rng(0).standard_normal((30, 30))
SYMMETRIC = TABLE + TABLE.T
WRITERS = {
    "table.npy": np.save,
    "table.npz": lambda path, values: sparse.save_npz(path, sparse.csr_array(values)),
    "table.txt": np.savetxt,
    "table.csv": lambda path, values: pd.DataFrame(values).to_csv(path),
}


@pytest.fixture(params=WRITERS)
def save_values(request, tmp_path):
    def write_file(values):
        WRITERS[request.param](tmp_path / request.param, values)
        return tmp_path / request.param

    return write_file


def assert_table_requires_option(path, message, expected):
    with pytest.raises(ValueError, match=f"{message}.*for a data table, pass symmetric=False$"):
        read_matrix(path)
    matrix = read_matrix(path, symmetric=False).matrix
    np.testing.assert_array_equal(matrix.toarray() if sparse.issparse(matrix) else matrix, expected)


def test_square_table_is_read_and_is_not_symmetric(save_values):
    content = read_matrix(path := save_values(TABLE))
    np.testing.assert_allclose(sparse.csr_array(content.matrix).toarray(), TABLE)
    with pytest.raises(ValueError, match=r"not symmetric: entry.*symmetric=False"):
        require_symmetric(content, path)


def test_square_table_with_missing_values_is_read_with_option(save_values):
    values = np.where(TABLE > 1, np.nan, TABLE)
    matrix = read_matrix(save_values(values), symmetric=False).matrix
    np.testing.assert_allclose(sparse.csr_array(matrix).toarray(), values)


def test_rounding_error_is_not_asymmetry(save_values):
    assert read_matrix(save_values(SYMMETRIC * (1 + 1e-7 * TABLE))).matrix.shape == (30, 30)


def test_table_is_rejected_if_declared_symmetric(save_values):
    with pytest.raises(ValueError, match="30 x 20 array, and a symmetric matrix is square"):
        read_matrix(save_values(TABLE[:, :20]), symmetric=True)


@pytest.mark.parametrize(
    "values",
    [SYMMETRIC[:29], SYMMETRIC[:9], SYMMETRIC[5:], SYMMETRIC[:, :20], 1.0 * (SYMMETRIC[:20] > 1)],
    ids=["last row", "most rows", "first rows", "columns", "graph"],
)
def test_truncated_symmetric_matrix_requires_option(save_values, values):
    assert_table_requires_option(save_values(values), "matches a symmetric matrix", values)


def test_truncated_padded_triangle_is_rejected(tmp_path):
    frame = pd.DataFrame(np.where(np.tri(30, k=-1), np.nan, SYMMETRIC))
    frame[:20].to_csv(tmp_path / "table.csv", index=False, header=False)
    assert_table_requires_option(tmp_path / "table.csv", "matches a symmetric", frame[:20])


def test_same_names_on_both_axes_require_option(tmp_path):
    pd.DataFrame(TABLE, NAMES, NAMES)[::2].to_csv(tmp_path / "table.csv")
    assert_table_requires_option(tmp_path / "table.csv", "matches a symmetric", TABLE[::2])


def test_block_of_zeros_is_not_evidence_of_symmetry(save_values):
    values = np.hstack([np.zeros((30, 30)), TABLE])
    assert read_matrix(save_values(values)).matrix.shape == (30, 60)


def test_columns_of_square_table_keep_their_order(tmp_path):
    pd.DataFrame(TABLE, NAMES, NAMES[::-1]).to_csv(tmp_path / "table.csv")
    result = read_matrix(tmp_path / "table.csv", symmetric=False)
    np.testing.assert_array_equal(result.matrix, TABLE)
    assert result.column_names == NAMES[::-1]


def test_one_extra_column_is_labels_only_beside_symmetric_values(tmp_path):
    path, ids = tmp_path / "table.csv", np.arange(30) * 7 + 100
    pd.DataFrame(SYMMETRIC, ids).to_csv(path, header=False)
    assert read_matrix(path).row_names == list(map(str, ids))
    pd.DataFrame(TABLE, TABLE[0]).to_csv(path, header=False)
    assert read_matrix(path).matrix.shape == (30, 31)


@pytest.mark.parametrize("column_count", [2, 3])
@pytest.mark.parametrize("name", ["table.npy", "table.txt", "table.csv"])
def test_edge_list_requires_option(tmp_path, name, column_count):
    pairs = np.argwhere(np.triu(SYMMETRIC > 1))
    edges = np.column_stack([pairs, SYMMETRIC[*pairs.T]])[:, :column_count]
    WRITERS[name](tmp_path / name, edges)
    assert_table_requires_option(tmp_path / name, "found an edge list", edges)


def test_narrow_genotype_table_is_not_an_edge_list(save_values):
    genotypes = np.random.default_rng(0).integers(0, 3, (50, 3))
    assert read_matrix(save_values(genotypes)).matrix.shape == (50, 3)
