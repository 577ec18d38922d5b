"""Planted tables, and plain NumPy scores for their estimates."""

import numpy as np
from scipy.signal import lfilter
from scipy.sparse.linalg import svds


def sample_noise(rng, shape, kind="white"):
    """Return noise whose entries have variance 1/max(M, N) on average."""
    noise = rng.standard_t(3, shape) / 3**0.5 if "heavy" in kind else rng.standard_normal(shape)
    if "correlated" in kind:
        noise = lfilter([0.75**0.5], [1, -0.5], noise, axis=1)
    for word, size in (("rows", (shape[0], 1)), ("columns", shape[1])):
        if word in kind:
            scales = rng.lognormal(0, 0.7, size)
            noise *= scales / np.sqrt(np.mean(scales**2))
    if "one large" in kind:
        noise[3] *= 5
        noise[:, 7] *= 5
    return noise / max(shape) ** 0.5


def sample_table(seed, shape, snr, kind="white", is_gaussian=False):
    """Return a table with a spike for each `snr`, and its signals: ±1 unless `is_gaussian`."""
    rng = np.random.default_rng(seed)
    rows, columns = (rng.standard_normal((size, len(snr))) for size in shape)
    if not is_gaussian:
        rows, columns = np.sign(rows), np.sign(columns)
    signal = rows * np.sqrt(snr) @ columns.T / np.sqrt(np.prod(shape))
    return signal + sample_noise(rng, shape, kind), rows, columns


def compute_overlap(vectors, signals):
    """Return the fraction of the span of `signals` that the span of `vectors` contains."""
    basis, target = (np.linalg.qr(array).Q for array in (vectors, signals))
    return np.sum((basis.T @ target) ** 2) / target.shape[1]


def compute_pca(table, rank):
    """Return the top left and right singular vectors, after mean imputation and centering."""
    left, _, right = svds(np.nan_to_num(table - np.nanmean(table, axis=0)), rank, rng=0)
    return left[:, ::-1], right[::-1].T
