"""The accuracy of `estimate` on tables beside PCA's, in simulations and on digits."""

from itertools import product
from unittest.mock import patch

import numpy as np
from scipy import sparse
from scipy.signal import lfilter
from scipy.sparse.linalg import svds

import fastamp as fa
from bench.scores import compute_overlap
from fastamp.estimation.table import estimator, weights


def _sample_scales(rng, shape):
    scales = rng.lognormal(0, 0.7, shape)
    return scales / np.sqrt(np.mean(scales**2))


# Each maps standard normal entries to noise of variance 1, in which NaN is a missing entry.
_NOISES = {
    "white": lambda z, rng: z,
    "correlated columns": lambda z, rng: lfilter([0.75**0.5], [1, -0.5], z, axis=1),
    "uneven columns": lambda z, rng: z * _sample_scales(rng, z.shape[1]),
    "uneven rows": lambda z, rng: z * _sample_scales(rng, (len(z), 1)),
    "Student's t, 3 degrees": lambda z, rng: z / np.sqrt(rng.chisquare(3, z.shape)),
    "a tenth missing": lambda z, rng: np.where(rng.random(z.shape) < 0.1, np.nan, z),
    "a tenth of the columns nearly constant": lambda z, rng: (
        z * np.where(np.arange(z.shape[1]) % 10, 0.9**-0.5, 1e-3)
    ),
}


def _sample_table(shape, snr, noise_name, rng):
    rows, columns = (rng.choice([-1.0, 1.0], (size, len(snr))) for size in shape)
    noise = _NOISES[noise_name](rng.standard_normal(shape), rng) / np.sqrt(max(shape))
    return noise + rows * np.sqrt(snr) @ columns.T / np.sqrt(np.prod(shape)), rows


def _score_table(table, signals):
    """Return the scores of PCA, which is told the rank, and of `estimate`, with its prediction."""
    imputed, result = np.nan_to_num(table - np.nanmean(table, axis=0)), fa.estimate(table)
    estimates = svds(imputed, signals.shape[1], rng=0)[0], result.components
    scores = [compute_overlap(vectors, signals) for vectors in estimates]
    return *scores, result.predicted_overlap[: signals.shape[1]].sum() / signals.shape[1]


def generate_weak_signal_rows(trials):
    """White noise and ±1 signals near the threshold."""
    rng = np.random.default_rng(0)
    tables = (_sample_table((2000, 4000), [1.21], "white", rng) for _ in range(20 * trials))
    scores = np.array([_score_table(*table) for table in tables])
    error = scores[:, 1].std(ddof=1) / len(scores) ** 0.5
    yield "PCA {:.3f}, estimate {:.3f}, predicted {:.3f}; ± {:.3f}".format(*scores.mean(0), error)


def generate_noise_rows(trials):
    """Two ±1 spikes of snr 6 and 3 in 400 × 600 entries, and the rank of the noise alone."""
    rng = np.random.default_rng(0)
    for name in _NOISES:
        tables = (_sample_table((400, 600), [6.0, 3.0], name, rng) for _ in range(10 * trials))
        scores = np.mean([_score_table(*table) for table in tables], axis=0)
        shapes = [(400, 600), (1000, 100)] * 100 * trials
        ranks = [fa.estimate(_sample_table(shape, [], name, rng)[0]).rank for shape in shapes]
        rate = np.mean(np.equal(ranks, 0))
        yield f"{name}: PCA {scores[0]:.3f}, estimate {scores[1]:.3f}; rank 0 in {rate:.1%}"


def generate_digit_rows(trials):
    """Random triples of digits with missing pixels, scored on the contrasts between the three."""
    from sklearn.datasets import load_digits

    (images, digits), rng = load_digits(return_X_y=True), np.random.default_rng(0)
    for fraction in (0.0, 0.5, 0.8):
        scores = []
        for _ in range(20 * trials):
            triple = rng.choice(10, 3, replace=False)
            is_selected = np.isin(digits, triple)
            table, groups = images[is_selected], digits[is_selected, None] == triple[1:]
            table[rng.random(table.shape) < fraction] = np.nan
            pca = svds(np.nan_to_num(table - np.nanmean(table, axis=0)), 2, rng=0)[0]
            estimates = pca, fa.estimate(table, rank=2).components
            scores.append([compute_overlap(x, groups - groups.mean(axis=0)) for x in estimates])
        yield "{:.0%} missing: PCA {:.3f}, estimate {:.3f}".format(fraction, *np.mean(scores, 0))


def generate_marginal_rows(trials):
    """The overlaps of the weakest detected spikes, for θ uniform up to twice the threshold."""
    rng, shape, scores = np.random.default_rng(0), (200, 300), []
    for ratio in rng.uniform(0, 2, 600 * trials):
        table, signals = _sample_table(shape, [ratio**2 * (2 / 3) ** 0.5], "white", rng)
        if (result := fa.estimate(table)).rank == 1 and result.fits:
            overlap = compute_overlap(result.components, signals)
            scores.append((result.strength[0], result.predicted_overlap[0], overlap))
    _, predicted, measured = np.transpose(sorted(scores)[: len(scores) // 5])
    error = np.std(predicted - measured, ddof=1) / len(measured) ** 0.5
    yield f"predicted {predicted.mean():.3f}, measured {measured.mean():.3f} ± {error:.3f}"


def generate_narrow_rows(trials):
    """Error rates at the limits on the number of singular values that are noise."""
    rng = np.random.default_rng(0)
    for count in (10, 30):
        shape, losses, departures, ranks = (300, count + 2), [], [], []
        for _ in range(200 * trials):
            table, signals = _sample_table(shape, [2.0, 1.0], "white", rng)
            result = fa.estimate(table, rank=2)
            estimates = result.spectral_components, result.components
            losses.append(np.subtract(*(compute_overlap(x, signals) for x in estimates)))
            departures.append(any("departed" in note for note in result.notes))
            ranks.append(fa.estimate(_sample_table((300, count), [], "white", rng)[0]).rank)
        yield (
            f"{count} values: gain {-np.mean(losses):.3f}, over 0.02 below PCA in "
            f"{np.mean(np.greater(losses, 0.02)):.1%}, departed in {np.mean(departures):.1%}; "
            f"rank 0 in {np.mean(np.equal(ranks, 0)):.1%}"
        )


def generate_noise_count_rows(trials):
    """The gain over PCA under heavy tails, without the limit on the number of noise values."""
    rng = np.random.default_rng(0)
    for count in (2, 4, 7, 10, 15):
        gains = []
        for _ in range(100 * trials):
            signals = rng.standard_normal((300, 2))
            table = signals * [2**0.5, 1] @ rng.standard_normal((2, count + 2)) / (count + 2) ** 0.5
            table += rng.standard_t(3, table.shape) / 3**0.5
            with patch.object(estimator, "_MIN_NOISE_COUNT", 1):
                result = fa.estimate(table, rank=2)
            estimates = result.components, result.spectral_components
            gains.append(np.subtract(*(compute_overlap(x, signals) for x in estimates)))
        error = np.std(gains, ddof=1) / len(gains) ** 0.5
        yield f"{count} values: gain {np.mean(gains):.3f} ± {error:.3f}"


def generate_variance_floor_rows(trials):
    """Poisson counts whose rates span orders of magnitude, under other floors on the variances."""
    for floor in (0.001, 0.1, 1.0):
        rng, overlaps = np.random.default_rng(0), []
        with patch.object(weights, "_MIN_VARIANCE_RATIO", floor):
            rates = rng.lognormal(-5, 2, (40 * trials, 150))
            ranks = [fa.estimate(rng.poisson(row, (3000, 150))).rank for row in rates]
            for _ in range(20 * trials):
                signal, rates = rng.standard_normal((300, 1)), rng.lognormal(-2, 2, 100)
                table = rng.poisson(rates, (300, 100)) + signal * rng.normal(0, 0.1, 100)
                overlaps.append(compute_overlap(fa.estimate(table, rank=1).components, signal))
        yield (
            f"floor {floor}: overlap {np.mean(overlaps):.3f}; sparse noise has rank 0 in "
            f"{np.mean(np.equal(ranks, 0)):.0%}, and a mean rank of {np.mean(ranks):.1f}"
        )


def _sample_counts(shape, mean, spreads, modulation, rng):
    """Return Poisson or Bernoulli counts in dense or sparse storage, with log-normal rates."""
    rows, columns = (rng.lognormal(-(s**2) / 2, s, n) for s, n in zip(spreads, shape, strict=True))
    rates = mean * np.outer(rows, columns) * modulation
    is_binary = rng.random() < 0.5 and rates.max() < 1
    counts = rng.random(shape) < rates if is_binary else rng.poisson(rates)
    return sparse.csr_array(counts) if rng.random() < 0.5 else counts


def generate_sparse_rows(trials):
    """Counts of even and uneven rates. Uneven row rates are themselves one true component."""
    rng = np.random.default_rng(0)
    shapes, spreads = [(2500, 80), (90, 1200), (450, 250)], [(0, 0), (0, 1.7), (1.3, 0), (0.8, 2)]
    for mean in (0.002, 0.008, 0.03, 0.2, 1.0):
        false_alarms, scores = [], []
        for shape, spread in product(shapes, spreads):
            ranks = [
                fa.estimate(_sample_counts(shape, mean, spread, 1, rng)).rank
                for _ in range(8 * trials)
            ]
            true_rank = int(spread[0] > 0)
            false_alarms += [rank > true_rank for rank in ranks]
            for _ in range(2 * trials):
                rows, columns = (rng.choice([-1.0, 1.0], (size, 1)) for size in shape)
                modulation = 1 + min((0.03 / mean) ** 0.5, 1) * rows * columns.T
                table = _sample_counts(shape, mean, spread, modulation, rng)
                result = fa.estimate(table)
                # The leading components alone are scored, since more would span more by chance.
                leading = result.components[:, : true_rank + 1]
                overlap = compute_overlap(leading, rows) if result.rank else 0.0
                given = fa.estimate(table, rank=true_rank + 1).components
                scores.append((overlap, compute_overlap(given, rows)))
        yield (
            f"mean count {mean}: false components in {np.mean(false_alarms):.1%}; "
            + "overlap {:.3f}, and {:.3f} with the rank given".format(*np.mean(scores, 0))
        )


def generate_uneven_column_rows(trials):
    """Narrow tables whose columns' noise has log-normal scales, and a signal on two columns."""
    rng = np.random.default_rng(0)
    for count in (14, 40):
        scores, noise_ranks, pair_ranks = [], [], []
        for _ in range(50 * trials):
            signal, noise = rng.standard_normal((300, 1)), rng.standard_normal((300, count))
            table = signal * rng.normal(0, 2.5 / count**0.5, count)
            scores.append(_score_table(table + noise * rng.lognormal(0, 1.5, count), signal)[:2])
            correlated = _NOISES["correlated columns"](noise, rng)
            noise_ranks.append(fa.estimate(_NOISES["uneven columns"](correlated, rng)).rank)
            pair_ranks.append(fa.estimate(noise + 2 * signal * (np.arange(count) < 2)).rank)
        yield (
            "{} columns: PCA {:.3f}, estimate {:.3f}; ".format(count, *np.mean(scores, 0))
            + f"rank 0 for correlated noise in {np.mean(np.equal(noise_ranks, 0)):.0%}; "
            f"rank 1 for a signal on two columns in {np.mean(np.equal(pair_ranks, 1)):.0%}"
        )


def generate_one_hot_rows(trials):
    """Independent factors whose levels have Zipf's frequencies, in 2000 rows."""
    rng = np.random.default_rng(0)
    for level_counts in ([40], [10, 10], [5] * 12):
        ranks = []
        for _ in range(100 * trials):
            frequencies = (1 / np.arange(1, count + 1) for count in level_counts)
            factors = [rng.multinomial(1, p / p.sum(), 2000) for p in frequencies]
            reduced = [np.delete(item, rng.integers(item.shape[1]), axis=1) for item in factors]
            ranks.append([fa.estimate(np.hstack(items)).rank for items in (factors, reduced)])
        rates = np.mean(np.equal(ranks, 0), axis=0)
        yield "{} factors: rank 0 in {:.0%}, and in {:.0%} without the reference levels".format(
            len(level_counts), *rates
        )


TABLES = {
    "table-weak": generate_weak_signal_rows,
    "table-noise": generate_noise_rows,
    "table-marginal": generate_marginal_rows,
    "table-narrow": generate_narrow_rows,
    "table-heavy-tails": generate_noise_count_rows,
    "table-variance-floor": generate_variance_floor_rows,
    "table-sparse": generate_sparse_rows,
    "table-uneven": generate_uneven_column_rows,
    "table-one-hot": generate_one_hot_rows,
    "table-digits": generate_digit_rows,
}
