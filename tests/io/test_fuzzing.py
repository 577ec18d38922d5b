"""Mutated files are read in a subprocess, so that a crash or a hang fails a test.

Set FASTAMP_FUZZ_COUNT to change the number of files for each reader.
"""

import io
import os
import pickle
import random
import re
import subprocess
import sys

import numpy as np
import pytest
import scipy.io
from scipy import sparse

FILE_COUNT = int(os.environ.get("FASTAMP_FUZZ_COUNT", "400"))
READER_SCRIPT = """
import pathlib, pickle, sys, warnings
from fastamp.io import read_matrix

warnings.simplefilter("error")
path, results = pathlib.Path(sys.argv[1]), []
for content in pickle.load(sys.stdin.buffer):
    path.write_bytes(content)
    try:
        values = read_matrix(path, symmetric=None if path.suffix == ".txt" else False).matrix
        results.append(values.tocoo() if hasattr(values, "tocoo") else values)
    except (ValueError, MemoryError) as error:
        results.append(str(error))
pickle.dump(results, sys.stdout.buffer)
"""
TOKENS = [
    *(bytes([byte]) for byte in b' \t\n\r\0\x0c\xff,;|"#%.+-eD0123'),
    *(text.encode() for text in ["\ufeff", "\u2212", "\xa0", "\u0663", "\r\n", "nan", "inf"]),
    *(b"NA", b"True", b"a", b"1e999", b"4294967297", b"9" * 25, b"general", b"skew-", b'""'),
]
MTX_SEEDS = [
    "coordinate real symmetric\n% note\n3 3 4\n1 1 4.5\n2 1 -1.5e-1\n3 2 .75\n3 3 12\n",
    "coordinate real general\n12 12 3\n1 12 1.0D+00\n12 1 +1\n5 5 -2.\n",
    "coordinate integer skew-symmetric\n3 3 2\n2 1 -7\n3 1 40\n",
    "coordinate pattern symmetric\n3 3 3\n1 1\n2 1\n3 2\n",
    "coordinate complex hermitian\n2 2 2\n1 1 2 0\n2 1 1.5 -3\n",
    "array real general\n2 2\n1.25\n-2e3\n30\n0.004\n",
    "array real general\n2 3\n1\n2\n3\n4\n5\n6\n",
    "coordinate real general\n2 30 2\n1 30 1.5\n2 3 -1\n",
    "array real symmetric\n3 3\n1\n2.5\n3\n-4\n5\n6\n",
    "array integer skew-symmetric\n3 3\n10\n-20\n30\n",
]
TEXT_SEEDS = [
    "1.5,-2,0.25\n-2,4,5\n0.25,5,6\n",
    "Survey 2024\n;a;b;c\na;1,5;-2;0,25\nb;-2;4;5\nc;0,25;5;6\nSource: lab\n",
    '"","1","2"\n"1",1.5,-2\n"2",-2,4\n',
    "# note\n0 1 2\n1 0 1\n2 1 0\n",
    "FID\tIID\ta\tb\nf\ta\t1.5\t-2\nf\tb\t-2\t4\n",
    "   3\nE. coli   0 1.5\n 2\nb         1.5 0\n 3\nc         2 3\n 0\n",
    "4\na\nb 5\nc 6 7\nd 8 9 2.5\n",
    "1\n0.5 1\n0.25 0.5 1\n",
    ",0,1,2\n0,,5,6\n1,,,7\n2,,,\n",
    "id,a,b,c\na,1,,\nb,2,3,\nc,4,5,6\n",
    'Survey\nid,x,y,z\n7,1.5,NA,2\n9,,3.25,TRUE\n4,"2",0.5,1\n5,8,1,0\nSource: lab\n',
    '"x" "y"\n"a" 1.5 2\n"b" NA 3\n"c" 4 .\n"d" 0 1\n',
    ";;0;1;2;3;\n;0;1,5;2;3;9;\n;1;4;;6,5;8;\n",
]


def mutate_content(content, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        start = rng.randrange(len(content) + 1)
        lines = content.splitlines(keepends=True) or [b""]
        index = rng.randrange(len(lines))
        match rng.randrange(8):
            case 0 | 1 | 2:
                content = content[:start] + rng.choice(TOKENS) + content[start + rng.randrange(2) :]
            case 3:
                content = content[:start] + content[start + rng.randint(1, 4) :]
            case 4:
                content = content[:start] + rng.randbytes(1) + content[start + 1 :]
            case 5:
                content = rng.choice([content[:start], content.rstrip()]) + rng.choice(TOKENS)
            case 6:
                content = b"".join([*lines[:index], rng.choice(lines), *lines[index:]])
            case 7:
                content = b"".join(lines[:index] + lines[index + 1 :])
    return content


def generate_contents(seeds):
    rng = random.Random(0)
    return [*seeds, *(mutate_content(rng.choice(seeds), rng) for _ in range(FILE_COUNT))]


def read_in_subprocess(path, contents):
    """Return the matrix or the error message for each of `contents`."""
    process = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-c", READER_SCRIPT, path],
        input=pickle.dumps(contents),
        capture_output=True,
        timeout=120 + len(contents) / 10,
    )
    assert process.returncode == 0, (process.stderr.decode(), path.read_bytes()[:1000])
    return pickle.loads(process.stdout)


def assert_specific_error(message, content):
    """Assert that a reader raised `message` itself, and not through the catch-all handler."""
    assert "not a valid" not in message and "\n" not in message, content[:1000]


def parse_mtx_naively(content):
    """Return the shape and the nonzero entries, or raise ValueError."""

    def require_condition(condition):
        if not condition:
            raise ValueError(content)

    def parse_integer(token):
        require_condition(token.isascii() and token.removeprefix("+").isdigit())
        return int(token)

    def parse_value(token):
        require_condition(token.isascii() and token.isprintable() and "_" not in token)
        return float(int(token) if field == "integer" else token.lower().replace("d", "e"))

    text = content.decode("utf-8-sig", "replace").replace("\u2212", "-")
    banner, *lines = [line.strip() for line in re.split("[\r\n]", text) if line.strip()] or [""]
    marker, object_type, layout, field, symmetry = banner.lower().split()[:5]
    require_condition(marker in ("%%matrixmarket", "%matrixmarket") and object_type == "matrix")
    require_condition(field in ("real", "integer", "complex", "pattern"))
    require_condition(symmetry in ("general", "symmetric", "skew-symmetric", "hermitian"))
    size_line, *rows = [line.split() for line in lines if not line.startswith("%")]
    size, column_count, *counts = map(parse_integer, size_line)
    shape = (size, column_count)
    require_condition(size == column_count > 0 or (min(shape) > 1 and symmetry == "general"))
    if layout == "array":
        require_condition(not counts and max(shape) < 100)
        indices = [(i, j) for j in range(1, column_count + 1) for i in range(1, size + 1)]
        if symmetry != "general":
            indices = [(i, j) for i, j in indices if i >= j + (symmetry == "skew-symmetric")]
        rows = [[str(i), str(j), *row] for (i, j), row in zip(indices, rows, strict=True)]
    else:
        require_condition(layout == "coordinate" and counts == [len(rows)])

    matrix = {}
    for row, column, *tokens in rows:
        i, j = parse_integer(row) - 1, parse_integer(column) - 1
        require_condition(0 <= i < size and 0 <= j < column_count)
        require_condition(len(tokens) == {"pattern": 0, "complex": 2}.get(field, 1))
        value = complex(*map(parse_value, tokens)) if tokens else 1 + 0j
        require_condition(symmetry == "general" or (i, j) not in matrix)
        require_condition(symmetry != "skew-symmetric" or i != j or value == 0)
        matrix[i, j] = matrix.get((i, j), 0) + value
        if symmetry != "general" and i != j:
            mirrored = {"skew-symmetric": -value, "hermitian": value.conjugate()}
            matrix[j, i] = mirrored.get(symmetry, value)
    return shape, {index: value + 0j for index, value in matrix.items() if value != 0}


def test_mutated_mtx_matches_naive_parser(tmp_path):
    contents = generate_contents([f"%%MatrixMarket matrix {seed}".encode() for seed in MTX_SEEDS])
    results = read_in_subprocess(tmp_path / "matrix.mtx", contents)
    assert not any(isinstance(result, str) for result in results[: len(MTX_SEEDS)])
    for content, result in zip(contents, results, strict=True):
        if isinstance(result, str):
            assert_specific_error(result, content)
            assert re.search(r"line \d|GB of memory", result), content
            continue
        shape, expected = parse_mtx_naively(content)
        matrix = sparse.coo_array(result, dtype=complex)
        matrix.eliminate_zeros()
        assert matrix.shape == shape, content
        actual = dict(zip(zip(*matrix.coords, strict=True), matrix.data + 0j, strict=True))
        np.testing.assert_equal(actual, expected, err_msg=repr(content))


def test_mutated_text_is_read_or_raises_specific_error(tmp_path):
    contents = generate_contents([seed.encode() for seed in TEXT_SEEDS])
    results = read_in_subprocess(tmp_path / "matrix.txt", contents)
    assert not any(isinstance(result, str) for result in results[: len(TEXT_SEEDS)])
    for content, result in zip(contents, results, strict=True):
        if isinstance(result, str):
            assert_specific_error(result, content)
        else:
            assert min(result.shape) > 1 or result.shape == (1, 1), content


def test_mutated_mat_does_not_crash(tmp_path):
    seeds = []
    for do_compression in (False, True):
        for matrix in (np.eye(3), sparse.eye_array(3)):
            variables = {"n": 3, "Problem": {"name": "graph", "A": matrix}}
            scipy.io.savemat(file := io.BytesIO(), variables, do_compression=do_compression)
            seeds.append(b"MATLAB 5.0".ljust(116) + file.getvalue()[116:])  # without the date
    results = read_in_subprocess(tmp_path / "matrix.mat", generate_contents(seeds))
    assert [result.shape for result in results[: len(seeds)]] == [(3, 3)] * len(seeds)


@pytest.mark.parametrize(
    ("name", "prefix", "suffix"),
    [
        ("matrix.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 ", "x\n2 2 1\n"),
        ("matrix.txt", "a,1,2,3\nb,2,4,5\nc,", "\nd,1,2\n"),
    ],
    ids=["mtx", "text"],
)
def test_long_lines_do_not_hang(tmp_path, name, prefix, suffix):
    # A quadratic scan of one of these lines would exceed the timeout.
    repeated_tokens = ["1", " ", ",", '"', ',""', "1.", "\0", "1 ", "#"]
    lines = [token * (1_000_000 // len(token)) for token in repeated_tokens]
    contents = [text.encode() for line in lines for text in (line + "x", prefix + line + suffix)]
    for content, result in zip(
        contents, read_in_subprocess(tmp_path / name, contents), strict=True
    ):
        assert isinstance(result, str), content[:100]
        assert_specific_error(result, content)
