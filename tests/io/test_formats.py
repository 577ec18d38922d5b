import os
import struct
import sys
import zipfile
from functools import partial

import numpy as np
import pytest
from scipy import io, sparse

from fastamp.io import read_matrix
from fastamp.utils import memory

MATRIX = np.array([[1.5, -2, 0], [-2, 4, 5], [0, 5, 6]])
ASYMMETRIC = np.triu(MATRIX)  # detects a transposed read
TABLE = np.array([[1.5, 0], [0, -3], [7, 8]])


def read_values(path):
    return read_matrix(path, symmetric=False).matrix


def save_mat73(path, variables):
    h5py = pytest.importorskip("h5py")

    def write_node(parent, name, value):
        matlab_class = "double"
        if isinstance(value, dict):
            node, matlab_class = parent.create_group(name), "struct"
            for field_name, field_value in value.items():
                write_node(node, field_name, field_value)
        elif sparse.issparse(value):
            columns, node = sparse.csc_array(value), parent.create_group(name)
            node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
            node["jc"] = columns.indptr.astype(np.uint64)
            if columns.nnz:
                node["data"], node["ir"] = columns.data, columns.indices.astype(np.uint64)
        elif isinstance(value, str):
            node = parent.create_dataset(name, data=np.full((2, 2), ord(value[0]), np.uint16))
            matlab_class = "char"
        else:
            node = parent.create_dataset(name, data=np.atleast_2d(value).T)
        node.attrs["MATLAB_class"] = np.bytes_(matlab_class)

    with h5py.File(path, "w", userblock_size=512) as file:
        write_node(file.create_group("#refs#"), "a", np.eye(2))
        for name, value in variables.items():
            write_node(file, name, value)


MAT_WRITERS = {
    "mat 4": partial(io.savemat, format="4"),
    "mat 5": io.savemat,
    "mat 7": partial(io.savemat, do_compression=True),
    "mat 7.3": save_mat73,
}


@pytest.fixture(params=["npz", *MAT_WRITERS])
def writer(request, tmp_path):
    def save_variables(**variables):
        path = tmp_path / f"matrix.{request.param[:3]}"
        if request.param == "npz":
            np.savez_compressed(path, **variables)
        else:
            MAT_WRITERS[request.param](path, variables)
        return path

    return save_variables


@pytest.mark.parametrize("values", [MATRIX, TABLE.astype(np.float32), TABLE.T.astype(np.int8)])
def test_npy_is_memory_mapped(tmp_path, values):
    np.save(tmp_path / "matrix.npy", values)
    result = read_matrix(tmp_path / "matrix.npy")
    assert isinstance(result.matrix, np.memmap)
    np.testing.assert_array_equal(np.asarray(result.matrix), values, strict=True)
    assert (result.row_names, result.column_names, result.names) == (None, None, None)


def test_nothing_is_unpickled(tmp_path):
    marker = tmp_path / "unpickled"

    class Payload:
        def __reduce__(self):
            return marker.touch, ()

    objects = np.full((2, 2), Payload())
    np.save(tmp_path / "objects.npy", objects)
    np.savez(tmp_path / "objects.npz", Y=objects)
    for name, message in [("objects.npy", "pickled"), ("objects.npz", "no numeric variable")]:
        with pytest.raises(ValueError, match=message):
            read_matrix(tmp_path / name)
    assert not marker.exists()


def test_only_square_matrix_is_selected(writer):
    path = writer(Y=MATRIX, n=3.0, x=np.ones(3), data=np.ones((3, 2)), note="text")
    np.testing.assert_array_equal(read_matrix(path).matrix, MATRIX)


def test_several_matrices_require_variable(writer):
    path = writer(A=MATRIX, B=np.eye(2))
    np.testing.assert_array_equal(read_matrix(path, variable="B").matrix, np.eye(2))
    with pytest.raises(ValueError, match=r"'A' \(3 x 3\), 'B' \(2 x 2\); pass variable=NAME"):
        read_matrix(path)
    with pytest.raises(ValueError, match=r"no numeric variable 'C'.*'A'.*'B'"):
        read_matrix(path, variable="C")


def test_only_table_is_selected(writer):
    path = writer(X=TABLE, n=3.0, weights=np.ones(3))
    np.testing.assert_array_equal(read_matrix(path).matrix, TABLE)
    with pytest.raises(ValueError, match="3 x 2 array, and a symmetric matrix is square"):
        read_matrix(path, symmetric=True)


def test_square_matrix_has_no_precedence_over_table_unless_symmetric(writer):
    with pytest.raises(ValueError, match=r"2 matrices among .*pass variable=NAME"):
        read_matrix(writer(X=TABLE, Y=MATRIX), symmetric=False)


def test_variable_larger_than_memory_is_rejected(writer, monkeypatch):
    monkeypatch.setattr(memory, "fits_in_memory", lambda byte_count: byte_count < 1000)
    with pytest.raises(MemoryError, match=r"20 x 20 matrix.*save it as \.npy"):
        read_matrix(writer(Y=np.eye(20)))


@pytest.mark.parametrize("values", [ASYMMETRIC, TABLE, TABLE.T, np.zeros((3, 3))])
@pytest.mark.parametrize("savemat", MAT_WRITERS.values(), ids=MAT_WRITERS)
def test_sparse_mat_round_trips(tmp_path, savemat, values):
    savemat(tmp_path / "matrix.mat", {"Y": sparse.csc_array(values)})
    np.testing.assert_array_equal(read_values(tmp_path / "matrix.mat").toarray(), values)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "dia", "bsr"])
@pytest.mark.parametrize("values", [ASYMMETRIC, TABLE.astype(np.int8)])
def test_sparse_npz_round_trips(tmp_path, layout, values):
    sparse.save_npz(tmp_path / "matrix.npz", sparse.coo_array(values).asformat(layout))
    np.testing.assert_array_equal(
        read_values(tmp_path / "matrix.npz").toarray(), values, strict=True
    )


def test_sparse_indices_out_of_bounds_are_rejected(tmp_path):
    arrays = {"data": [1.0], "indices": [9], "indptr": [0, 1, 1]}
    np.savez(tmp_path / "matrix.npz", format="csr", shape=(2, 2), **arrays)
    with pytest.raises(ValueError, match=r"not a valid \.npz file"):
        read_matrix(tmp_path / "matrix.npz")


def test_header_larger_than_file_is_rejected(tmp_path):
    npy, npz = tmp_path / "matrix.npy", tmp_path / "matrix.npz"
    with npy.open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**7, 10**7)}
        np.lib.format.write_array_header_1_0(file, header)
    with zipfile.ZipFile(npz, "w") as archive:
        archive.write(npy, "Y.npy")
    for path in (npy, npz):
        with pytest.raises(ValueError, match=r"declares a 10000000 x 10000000 array.*contains 0"):
            read_matrix(path)


@pytest.mark.parametrize("content", [b"", b"something else\n" * 20])
@pytest.mark.parametrize("suffix", [".npy", ".npz", ".mat"])
def test_corrupt_file_raises_one_line_error(tmp_path, suffix, content):
    path = tmp_path / f"matrix{suffix}"
    path.write_bytes(content)
    with pytest.raises(ValueError, match=rf"\A.*not a valid {suffix} file .*save it again\Z"):
        read_matrix(path)


def test_invalid_paths_and_options_are_rejected(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"cannot open .*missing\.npy"):
        read_matrix(tmp_path / "missing.npy")
    (tmp_path / "book.xlsx").touch()
    with pytest.raises(ValueError, match=r"unknown format.*\.csv"):
        read_matrix(tmp_path / "book.xlsx")
    np.save(tmp_path / "matrix.npy", MATRIX)
    with pytest.raises(ValueError, match=r"matrix\.npy: .*omit variable=$"):
        read_matrix(tmp_path / "matrix.npy", variable="Y")


@pytest.mark.parametrize("name", ["book.xlsx", "matrix.grm.bin", "matrix"])
def test_binary_file_has_unknown_format(tmp_path, name):
    (tmp_path / name).write_bytes(MATRIX.tobytes())
    with pytest.raises(ValueError, match="unknown format"):
        read_matrix(tmp_path / name)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="requires named pipes")
def test_pipe_is_rejected_without_blocking(tmp_path):
    os.mkfifo(tmp_path / "matrix")
    with pytest.raises(OSError, match="Is a pipe"):
        read_matrix(tmp_path / "matrix")


@pytest.mark.parametrize("version", ["mat 5", "mat 7", "mat 7.3"])
def test_struct_fields_are_listed_and_selected(tmp_path, version):
    path, save_mat = tmp_path / "matrix.mat", MAT_WRITERS[version]
    problem = {"name": "graph", "b": np.ones((30_000, 1)), "A": sparse.csc_array(MATRIX)}
    save_mat(path, {"Problem": problem, "n": 3.0})
    np.testing.assert_array_equal(read_matrix(path).matrix.toarray(), MATRIX)

    save_mat(path, {"Problem": problem | {"aux": {"W": 2 * ASYMMETRIC, "id": 7.0}}})
    np.testing.assert_array_equal(
        read_matrix(path, variable="Problem.aux.W", symmetric=False).matrix, 2 * ASYMMETRIC
    )
    with pytest.raises(ValueError, match=r"2 square.*'Problem.A' \(3 x 3\).*'Problem.aux.W'"):
        read_matrix(path)

    save_mat(path, {"Problem": problem, "Y": MATRIX})
    np.testing.assert_array_equal(read_matrix(path).matrix, MATRIX)


@pytest.mark.parametrize("byte_order", "<>")
def test_mat5_skips_objects_and_function_handles(tmp_path, byte_order):
    def encode_element(data_type, data):
        padding = bytes(-len(data) % 8)
        return struct.pack(f"{byte_order}II", data_type, len(data)) + data + padding

    def encode_integers(*values):
        return encode_element(5, struct.pack(f"{byte_order}{len(values)}i", *values))

    def encode_array(array_class, *elements):
        return encode_element(14, b"".join([encode_integers(array_class, 0), *elements]))

    def encode_matrix(name, values):
        data = encode_element(9, values.astype(f"{byte_order}f8").tobytes(order="F"))
        return encode_array(6, encode_integers(*values.shape), encode_element(1, name), data)

    # An object has no dimensions element; MATLAB ends such a file with an unnamed array.
    string = encode_array(
        17, encode_element(1, b"s"), encode_element(1, b"MCOS"), encode_element(1, b"string")
    )
    handle = encode_array(
        16, encode_integers(1, 1), encode_element(1, b"f"), encode_matrix(b"", MATRIX)
    )
    cell = encode_array(
        1, encode_integers(1, 1), encode_element(1, b"c"), encode_matrix(b"", MATRIX)
    )
    field_names = [encode_integers(2), encode_element(1, b"s\0f\0e\0A\0")]
    fields = [string, handle, encode_element(14, b""), encode_matrix(b"", ASYMMETRIC)]
    problem = encode_array(2, encode_integers(1, 1), encode_element(1, b"P"), *field_names, *fields)
    header = b"MATLAB 5.0".ljust(124) + struct.pack(f"{byte_order}HH", 0x100, 0x4D49)
    path = tmp_path / "matrix.mat"
    path.write_bytes(header + string + handle + cell + problem + encode_matrix(b"", MATRIX))
    np.testing.assert_array_equal(read_values(path), ASYMMETRIC, strict=True)


def test_mat73_skips_objects_and_references(tmp_path):
    h5py = pytest.importorskip("h5py")
    save_mat73(
        path := tmp_path / "matrix.mat", {"Y": MATRIX, "s": np.eye(2), "f": {"W": np.eye(2)}}
    )
    with h5py.File(path, "a") as file:
        file["s"].attrs["MATLAB_class"] = np.bytes_("string")
        file["f"].attrs["MATLAB_class"] = np.bytes_("function_handle")
        file.create_dataset("references", (2, 2), dtype=h5py.ref_dtype)
        file["dangling"] = h5py.SoftLink("/missing")
    with pytest.raises(ValueError, match=r"one of 'Y' \(3 x 3\)$"):
        read_matrix(path, variable="s")


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.int64, np.float32, complex])
@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array])
def test_mat5_reads_each_dtype(tmp_path, dtype, container):
    values = (abs(ASYMMETRIC) * (1 + 2j if dtype is complex else 1)).astype(dtype)
    io.savemat(tmp_path / "matrix.mat", {"Y": container(values)})
    matrix = read_values(tmp_path / "matrix.mat")
    np.testing.assert_array_equal(sparse.coo_array(matrix).toarray(), values)


def test_mat7_checksum_is_verified(tmp_path):
    MAT_WRITERS["mat 7"](path := tmp_path / "matrix.mat", {"Y": MATRIX})
    data = bytearray(path.read_bytes())
    data[-1] ^= 1
    path.write_bytes(data)
    with pytest.raises(ValueError, match="incorrect data check"):
        read_matrix(path)


def test_only_mat73_requires_h5py(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    MAT_WRITERS["mat 7"](path := tmp_path / "matrix.mat", {"Y": MATRIX})
    np.testing.assert_array_equal(read_matrix(path).matrix, MATRIX)
    path.write_bytes(b"MATLAB 7.3 MAT-file".ljust(512) + b"\x89HDF\r\n\x1a\n")
    with pytest.raises(ValueError, match=r"\A.*MAT 7.3.*'pip install h5py'.*-v7\Z"):
        read_matrix(path)
