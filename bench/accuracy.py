"""The accuracy of `estimate` beside PCA's, on simulations and on scikit-learn's digits."""

from functools import cache
from itertools import product

import numpy as np
from scipy import sparse
from scipy.linalg import eigvalsh_tridiagonal
from scipy.sparse.linalg import eigsh

import fastamp as fa
from bench import table_accuracy
from bench.false_alarms import sample_tridiagonal
from bench.scores import compute_overlap
from fastamp import priors, spectra

_NOISE_SPECTRA = {
    "semicircle": spectra.Semicircle(),
    "rademacher": spectra.Rademacher(),
    "uniform": spectra.Uniform(),
    "marchenko-pastur": spectra.MarchenkoPastur(0.25),
    "quartic": spectra.Quartic(0.0),
    "sextic": spectra.Sextic(),
    "interpolated": spectra.Interpolated(0.2),
}
_PRIORS = [
    priors.Sphere(),
    priors.Rademacher(),
    priors.Discrete([0, 1], [0.9, 0.1]),
    priors.SparseGaussian(0.1),
]
# The group count, mean degree, between-group over within-group rate, and log-degree deviation.
_BLOCK_MODELS = {
    "sparse": (2, 6, 0.15, 0.0),
    "five groups": (5, 40, 0.2, 0.0),
    "uneven degrees": (3, 25, 0.2, 0.5),
}


@cache
def _sample_noise(name, n):
    return fa.SpikedModel(0.0, _NOISE_SPECTRA[name]).sample(n, rng=0, sampler="dense").matrix


def _symmetrize(entries):
    upper = np.triu(entries, 1)
    return (upper + upper.T) / np.sqrt(len(entries))


def _add_spike(noise, snr, prior, rng):
    signal = prior.sample(len(noise), rng)
    signal *= np.sqrt(len(noise)) / np.linalg.norm(signal)
    return noise + np.sqrt(snr) / len(noise) * np.outer(signal, signal), signal


def _compute_eigenvectors(matrix, rank):
    return eigsh(matrix, rank, which="LA", tol=1e-8, rng=0)[1]


def _get_detectable_snr(name):
    return max(1.0, 2 * fa.theory.spectral(_NOISE_SPECTRA[name], 1.0).threshold)


def generate_model_rows(trials):
    """Seven noises, four priors and three snr values, with the rank given."""
    rng = np.random.default_rng(0)
    for n, count in ((500, 3 * trials), (2000, trials)):
        gains, errors = [], []
        for name, prior, factor, _ in product(_NOISE_SPECTRA, _PRIORS, (1, 2, 8), range(count)):
            snr = factor * _get_detectable_snr(name)
            matrix, signal = _add_spike(_sample_noise(name, n), snr, prior, rng)
            result = fa.estimate(matrix, rank=1)
            overlap = compute_overlap(result.components, signal)
            gains.append(overlap - compute_overlap(_compute_eigenvectors(matrix, 1), signal))
            errors.append(result.predicted_overlap[0] - overlap)
        yield (
            f"N = {n}, {len(gains)} runs: mean gain {np.mean(gains):.3f}, "
            f"over 0.05 below PCA {np.mean(np.less(gains, -0.05)):.1%}, "
            f"mean |prediction error| {np.nanmean(np.abs(errors)):.3f}, "
            f"no prediction {np.isnan(errors).mean():.1%}"
        )


def generate_skewed_noise_rows(trials):
    """Marchenko-Pastur(0.25) noise, snr 4 and a ±1 signal at N = 4000, with nothing given."""
    rng, noise, overlaps = np.random.default_rng(0), _sample_noise("marchenko-pastur", 4000), []
    for _ in range(20 * trials):
        matrix, signal = _add_spike(noise, 4.0, priors.Rademacher(), rng)
        overlaps.append(compute_overlap(fa.estimate(matrix).components[:, 0], signal))
    error = np.std(overlaps) / np.sqrt(len(overlaps))
    yield f"{len(overlaps)} runs: mean overlap {np.mean(overlaps):.3f} ± {error:.3f}"


def generate_detection_rows(trials):
    """Spikes at twice the threshold snr, and at least 1; and pure noise. N is 500."""
    rng, n, count = np.random.default_rng(0), 500, 100 * trials

    def estimate_rank(noise, snr):
        return fa.estimate(_add_spike(noise, snr, priors.Sphere(), rng)[0]).rank

    for name in _NOISE_SPECTRA:
        ranks = [
            estimate_rank(_sample_noise(name, n), _get_detectable_snr(name)) for _ in range(count)
        ]
        yield f"{name}: rank 1 in {np.mean(np.equal(ranks, 1)):.0%} of {count}"
    for snr, expected in ((2.0, 1), (0.0, 0)):
        ranks = [estimate_rank(_symmetrize(rng.normal(size=(n, n))), snr) for _ in range(4 * count)]
        fraction = np.mean(np.equal(ranks, expected))
        yield f"Gaussian entries, snr {snr:g}: rank {expected} in {fraction:.1%} of {len(ranks)}"


def generate_false_alarm_rows(trials):
    """`measure` on diagonal matrices with the eigenvalues of Gaussian noise. N is 800."""
    rng, n, count = np.random.default_rng(0), 800, 800 * trials
    alarm_counts = np.zeros(2)
    for _ in range(count):
        values = eigvalsh_tridiagonal(*sample_tridiagonal(n, n, rng), lapack_driver="sterf")
        outliers = fa.measure(sparse.diags_array(rng.permutation(values))).eigenvalues
        alarm_counts += np.any(outliers > 0), np.any(outliers < 0)
    yield "{} matrices: top {:.1%}, bottom {:.1%}".format(count, *alarm_counts / count)


def generate_calibration_rows(trials):
    """Error bars and predicted overlaps at N = 1000 and snr 4, on and off the model."""
    rng, n, count = np.random.default_rng(0), 1000, 12 * trials

    def sample_uneven(deviation):
        scale = rng.lognormal(0, deviation, n)
        return rng.normal(size=(n, n)) * np.outer(scale, scale) / np.mean(scale**2)

    samplers = {
        "Gaussian": lambda: rng.normal(size=(n, n)),
        "Student's t, 5 degrees": lambda: rng.standard_t(5, (n, n)) * np.sqrt(3 / 5),
        "Student's t, 3 degrees": lambda: rng.standard_t(3, (n, n)) * np.sqrt(1 / 3),
        "rows 10% uneven": lambda: sample_uneven(0.1),
        "rows 40% uneven": lambda: sample_uneven(0.4),
    }
    for (name, sample_entries), prior in product(samplers.items(), _PRIORS[:2]):
        errors, coverages = [], []
        for _ in range(count):
            matrix, signal = _add_spike(_symmetrize(sample_entries()), 4.0, prior, rng)
            result = fa.estimate(matrix)
            if result.fits and result.rank:
                component = result.components[:, 0] * np.sign(result.components[:, 0] @ signal)
                errors.append(result.predicted_overlap[0] - compute_overlap(component, signal))
                deviations = abs(component - signal * result.row_scale) / result.posterior_std[:, 0]
                coverages.append(np.mean(deviations < 1.645))
        summary = f"{name}, {prior}: a prediction in {len(errors)} of {count}"
        if errors:
            summary += f", mean |error| {np.mean(np.abs(errors)):.3f}"
            summary += f", 90% intervals cover {np.mean(coverages):.1%}" * prior.is_linear
        yield summary


def generate_covariance_rows(trials):
    """One spike of variance 1 + 3·√(N/samples) in N = 600 variables, with `sample_count`."""
    rng, n = np.random.default_rng(0), 600
    for sample_count, kind in product((150, 2400), ("covariance", "correlation", "no diagonal")):
        pairs = []
        for _ in range(8 * trials):
            signal = rng.choice([-1.0, 1.0], n)
            loading = np.sqrt(3 / np.sqrt(n * sample_count)) * signal
            data = rng.normal(size=(sample_count, n)) + np.outer(
                rng.normal(size=sample_count), loading
            )
            matrix = np.corrcoef(data.T) if kind == "correlation" else np.cov(data.T)
            if kind == "no diagonal":
                np.fill_diagonal(matrix, 0)
            result = fa.estimate(matrix, rank=1, sample_count=sample_count)
            pca = compute_overlap(_compute_eigenvectors(matrix, 1), signal)
            pairs.append(
                [pca, compute_overlap(result.components, signal), *result.predicted_overlap]
            )
        yield "{} of {} samples: PCA {:.3f}, estimate {:.3f}, predicted {:.3f}".format(
            kind, sample_count, *np.nanmean(pairs, axis=0)
        )


def _score_groups(matrix, labels):
    """Return the fractions of the group contrasts that PCA and `estimate` span."""
    indicators = np.equal.outer(labels, np.unique(labels))
    rank, contrasts = indicators.shape[1], (indicators - indicators.mean(axis=0))[:, 1:]
    bases = _compute_eigenvectors(matrix, rank), fa.estimate(matrix, rank=rank).components
    return [compute_overlap(basis - basis.mean(axis=0), contrasts) for basis in bases]


def generate_network_rows(trials):
    """Block models of 1200 nodes, and a graph of similar digits, with the group count given."""
    from sklearn.datasets import load_digits

    rng, n = np.random.default_rng(0), 1200
    images, digits = load_digits(return_X_y=True)
    correlations = np.corrcoef(images - images.mean(axis=0))

    def sample_graph(rates, mean_degree):
        upper = np.triu(rng.random(rates.shape) < rates * mean_degree / rates.sum(axis=1).mean(), 1)
        return (upper | upper.T).astype(float)

    def sample_block_model(group_count, mean_degree, ratio, deviation):
        labels, weights = rng.integers(group_count, size=n), rng.lognormal(0, deviation, n)
        rates = np.where(np.equal.outer(labels, labels), 1, ratio) * np.outer(weights, weights)
        return sample_graph(rates, mean_degree), labels

    for name in [*_BLOCK_MODELS, "digits"]:
        networks = (
            sample_block_model(*_BLOCK_MODELS[name])
            if name in _BLOCK_MODELS
            else (sample_graph(correlations > 0.5, 12), digits)
            for _ in range(4 * trials)
        )
        scores = np.mean([_score_groups(*network) for network in networks], axis=0)
        yield "{}: PCA {:.3f}, estimate {:.3f}".format(name, *scores)


TABLES = {
    "model": generate_model_rows,
    "skewed-noise": generate_skewed_noise_rows,
    "detection": generate_detection_rows,
    "false-alarms": generate_false_alarm_rows,
    "calibration": generate_calibration_rows,
    "covariance": generate_covariance_rows,
    "networks": generate_network_rows,
    **table_accuracy.TABLES,
}
