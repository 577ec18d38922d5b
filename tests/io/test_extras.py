"""The formats that need an extra: Parquet, PLINK and AnnData."""

import sys
from decimal import Decimal

import bed_reader
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy import sparse

from fastamp.io import read_matrix

VALUES = np.random.default_rng(0).poisson(1.0, (12, 4))
ROWS, COLUMNS = [f"s{index}" for index in range(12)], list("wxyz")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def anndata():
    if sys.version_info >= (3, 15):
        return pytest.importorskip("anndata", reason="h5py has no build for Python 3.15")
    import anndata

    return anndata


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.float32, np.float64])
def test_parquet_keeps_dtype(dtype):
    pd.DataFrame(VALUES.astype(dtype), ROWS, COLUMNS).to_parquet("table.parquet")
    result = read_matrix("table.parquet")
    np.testing.assert_array_equal(result.matrix, VALUES.astype(dtype), strict=True)
    assert (result.row_names, result.column_names) == (ROWS, COLUMNS)


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (None, None),
        (range(101, 113), [str(index) for index in range(101, 113)]),
        (np.arange(12) ** 2, [str(index**2) for index in range(12)]),
        (pd.MultiIndex.from_arrays([["f"] * 12, ROWS]), [f"f_{name}" for name in ROWS]),
    ],
    ids=["default", "range", "integers", "two levels"],
)
def test_parquet_index_gives_row_names(index, expected):
    pd.DataFrame(VALUES, index).to_parquet("table.parquet")
    result = read_matrix("table.parquet")
    np.testing.assert_array_equal(result.matrix, VALUES)
    assert (result.row_names, result.column_names) == (expected, list("0123"))


def test_parquet_nulls_are_nan_and_ids_do_not_widen_dtype():
    columns = {
        "id": [2**60, 5, 2**61],
        "count": pa.array([1, None, 3], pa.int8()),
        "flag": [True, False, None],
        "empty": pa.nulls(3),
        "weight": pa.array([0.5, 1.5, 2.5], pa.float32()),
    }
    parquet.write_table(pa.table(columns), "table.parquet")
    result, nan = read_matrix("table.parquet"), np.nan
    expected = np.float32([[1, 1, nan, 0.5], [nan, 0, nan, 1.5], [3, nan, nan, 2.5]])
    np.testing.assert_array_equal(result.matrix, expected, strict=True)
    assert result.row_names == [str(2**60), "5", str(2**61)]


def test_parquet_text_column_is_named_and_can_be_dropped():
    prices = [Decimal("1.25"), None, Decimal("3.50")]
    columns = {"price": prices, "group": pa.array([*"aab"]).dictionary_encode(), "x": [1.5, 2, 0]}
    parquet.write_table(pa.table(columns), "table.parquet")
    with pytest.raises(ValueError, match="column 'group' has text"):
        read_matrix("table.parquet")
    result = read_matrix("table.parquet", drop_columns=["group"])
    np.testing.assert_array_equal(result.matrix, [[1.25, 1.5], [np.nan, 2], [3.5, 0]])
    assert read_matrix("table.parquet", index_column="group").row_names == [*"aab"]


def write_bed_bytes(directory, sample_ids="abcde"):
    """Write 5 samples by 2 variants, as PLINK 1.9's file format reference specifies.

    After 6c 1b 01, each variant starts a byte, and each sample has two bits, from the low ones:
    00 is homozygous for allele 1, 01 missing, 10 heterozygous and 11 homozygous for allele 2.
    """
    variants = [0b11_10_01_00, 0b00_00_00_10, 0b10_00_11_11, 0b00_00_00_01]
    (directory / "data.bed").write_bytes(bytes([0x6C, 0x1B, 0x01, *variants]))
    (directory / "data.bim").write_text("1\trs1\t0\t100\tA\tG\n1\trs2\t0\t200\tC\tT\n")
    lines = [f"f{index} {name} 0 0 1 -9\n" for index, name in enumerate(sample_ids)]
    (directory / "data.fam").write_text("".join(lines))


def test_bed_matches_specification(tmp_path):
    write_bed_bytes(tmp_path)
    result = read_matrix("data.bed")
    expected = np.float32([[2, 0], [np.nan, 0], [1, 2], [0, 1], [1, np.nan]])
    np.testing.assert_array_equal(result.matrix, expected, strict=True)
    assert (result.row_names, result.column_names) == (list("abcde"), ["rs1", "rs2"])
    write_bed_bytes(tmp_path, "aabcd")
    assert read_matrix("data.bed").row_names == ["f0_a", "f1_a", "f2_b", "f3_c", "f4_d"]


def test_complete_genotypes_are_int8():
    genotypes = VALUES.clip(max=2).astype(np.int8)
    bed_reader.to_bed("data.bed", genotypes, properties={"iid": ROWS, "sid": COLUMNS})
    result = read_matrix("data.bed")
    np.testing.assert_array_equal(result.matrix, genotypes, strict=True)
    assert (result.row_names, result.column_names) == (ROWS, COLUMNS)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("data.fam", None, r"found no data\.fam"),
        ("data.bim", None, r"found no data\.bim"),
        ("data.bed", bytes([0x6C, 0x1B, 0x01, 0]), r"not a valid \.bed file"),
        ("data.bed", b"chr1\t100\t200\n", r"not a valid \.bed file"),
    ],
)
def test_incomplete_plink_files_are_rejected(tmp_path, name, content, message):
    write_bed_bytes(tmp_path)
    (tmp_path / name).unlink()
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_matrix("data.bed")


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_h5ad_keeps_storage_and_selects_layer(anndata, container):
    values, counts = VALUES.astype(np.float32) / 2, VALUES.astype(np.int16)
    data = anndata.AnnData(container(values), pd.DataFrame(index=ROWS), pd.DataFrame(index=COLUMNS))
    data.layers["counts"], data.raw = container(counts), data.copy()
    data[:, :3].copy().write_h5ad("cells.h5ad", compression="gzip")
    for variable, expected in [(None, values[:, :3]), ("counts", counts[:, :3]), ("raw.X", values)]:
        result = read_matrix("cells.h5ad", variable=variable)
        assert isinstance(
            result.matrix, np.ndarray if container is np.asarray else sparse.csr_array
        )
        np.testing.assert_array_equal(
            sparse.coo_array(result.matrix).toarray(), expected, strict=True
        )
        assert (result.row_names, result.column_names) == (ROWS, COLUMNS[: expected.shape[1]])
    with pytest.raises(ValueError, match=r"no numeric variable 'other'.*'counts' \(12 x 3\)"):
        read_matrix("cells.h5ad", variable="other")


def test_h5ad_without_x_gives_only_layer(anndata):
    anndata.AnnData(layers={"counts": VALUES}, shape=VALUES.shape).write_h5ad("cells.h5ad")
    np.testing.assert_array_equal(read_matrix("cells.h5ad").matrix, VALUES)


@pytest.mark.parametrize(
    ("extra", "module"),
    [("parquet", "pyarrow.parquet"), ("bed", "bed_reader"), ("h5ad", "anndata.io")],
)
def test_missing_library_names_its_extra(tmp_path, monkeypatch, extra, module):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / f"data.{extra}").touch()
    with pytest.raises(ValueError, match=rf"\A.*pip install 'fastamp\[{extra}\]'\Z"):
        read_matrix(f"data.{extra}")
