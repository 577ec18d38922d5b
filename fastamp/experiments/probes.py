"""Identify a custom spectrum, prior, sampler or function by its outputs on fixed inputs.

The inputs are part of the sweep format. User code is called directly wherever its interface is
documented, so that a change to one of fastamp's algorithms does not alter a probe.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from fastamp.algorithms import AMP, Algorithm, GaussianAMP, History
from fastamp.models import RectangularModel, SpikedModel
from fastamp.models.limits import Sampler
from fastamp.models.user_noise import NoiseFunction
from fastamp.onsager.recursion import MAX_ITERATIONS
from fastamp.priors import Prior
from fastamp.spectra import Spectrum
from fastamp.utils.arrays import make_read_only
from fastamp.utils.types import Floats
from fastamp_kernels.denoisers import vectorize_denoiser

from .simulation import simulate

#: For each output, its root mean square and three projections; `None` if it is not repeatable.
type Probe = tuple[tuple[float, ...] | None, ...]

# Eight float32 rounding units, and far below the standard error of any feasible simulation.
_RELATIVE_TOLERANCE = 1e-6
_INPUT_LENGTH = 512
_GAINS = (0.01, 0.3, 1.0, 3.0, 30.0)
# Finite substitutes, outside the range of arcsinh on ordinary values.
_NAN_MARKER, _ERROR_MARKER, _INFINITY_MARKER = 50.0, -50.0, 100.0


class Prober:
    """Compute the probes for runs of at most `iterations` steps, once for each object."""

    def __init__(self, iterations: int = 1) -> None:
        self._step_count = min(iterations, MAX_ITERATIONS)
        self._cache: dict[int, tuple[Any, Probe]] = {}

    def compute_probe(self, custom_objects: Iterable[Any]) -> Probe:
        """Return the summaries of all outputs of these objects, in order."""
        return tuple(summary for value in custom_objects for summary in self._probe_object(value))

    def _probe_object(self, value: Any) -> Probe:
        if id(value) not in self._cache:
            probe = _probe_outputs(partial(_generate_outputs, value, self._step_count))
            self._cache[id(value)] = value, probe  # the reference keeps the id unique
        return self._cache[id(value)][1]


def probe_sampler(sampler: Sampler, n: int) -> Probe:
    """Return the probe of a sampler that is used at size `n`. A built-in one's is empty."""
    return _probe_outputs(partial(_probe_noise_function, sampler, n)) if callable(sampler) else ()


def _probe_outputs(generate_outputs: Callable[[], Iterator[Any]]) -> Probe:
    # Two evaluations identify the outputs that are not deterministic.
    with np.errstate(all="ignore"):
        summaries, repeats = ([*map(_summarize_output, generate_outputs())] for _ in range(2))
    return tuple(
        summary if are_probes_close([summary], [repeat]) else None
        for summary, repeat in zip(summaries, repeats, strict=True)
    )


def are_probes_close(first: Any, second: Any) -> bool:
    """Check whether two probes, or their JSON forms, agree within the tolerance."""
    return len(first) == len(second) and all(
        left is right if left is None or right is None else _are_summaries_close(left, right)
        for left, right in zip(first, second, strict=True)
    )


def _are_summaries_close(left: Any, right: Any) -> bool:
    return math.dist(left, right) <= _RELATIVE_TOLERANCE * max(left[0], right[0])


def _generate_outputs(value: Any, step_count: int) -> Iterator[Any]:
    if isinstance(value, Spectrum):
        return _probe_spectrum(value)
    if isinstance(value, Prior):
        return _probe_prior(value)
    if type(value) is GaussianAMP:
        return _probe_denoiser(value.denoiser, step_count)
    if type(value) is AMP:
        return _probe_update_function(value, step_count)
    return _probe_algorithm(value, step_count)


def _probe_spectrum(noise: Spectrum) -> Iterator[Any]:
    fractions = (np.arange(4 * _INPUT_LENGTH) + 0.5) / (4 * _INPUT_LENGTH)
    yield _try_call(lambda: (noise.support, noise.bands, noise.atoms))
    yield _try_call(lambda: [noise.density(a + (b - a) * fractions) for a, b in noise.bands])
    # A subclass may override any of these with a closed form.
    yield _try_call(lambda: (noise.mean, math.sqrt(noise.variance), noise.eigenvalues(16)))
    yield _try_call(lambda: noise.stieltjes(2 * noise.support[1] - noise.support[0]))
    yield _try_call(lambda: noise.r_transform(0.5 / np.ptp(noise.support)))


def _probe_prior(prior: Prior) -> Iterator[Any]:
    yield _try_call(prior.sample, 8 * _INPUT_LENGTH, np.random.default_rng(0))
    yield [_try_call(prior.denoise, (1 + gain) * _make_input(0), gain) for gain in _GAINS]
    yield [prior.symmetric, *(_try_call(prior.mmse, gain) for gain in _GAINS)]


def _probe_noise_function(sampler: NoiseFunction, n: int) -> Iterator[Any]:
    def multiply_noise(size: int) -> Any:
        noise = sampler(size, np.random.default_rng(0))
        return noise @ _make_input(0, noise.shape[1])

    # A function may accept only certain sizes.
    product = _try_call(multiply_noise, _INPUT_LENGTH)
    yield _try_call(multiply_noise, n) if product is None else product


def _probe_denoiser(denoiser: Any, step_count: int) -> Iterator[Any]:
    steps = range(1, step_count + 1)
    yield from _split_pairs(
        [_try_call(vectorize_denoiser(denoiser), _make_input(t), t) for t in steps]
    )


def _probe_update_function(algorithm: AMP, step_count: int) -> Iterator[Any]:
    iterates = [_make_input(t) for t in range(step_count)]
    estimates = [make_read_only(np.tanh(_make_input(-1 - t))) for t in range(step_count)]
    indices = np.arange(step_count)
    lags = indices[:, None] - indices
    mean, covariance = 1 + 1 / (1 + indices), 0.5 ** np.abs(lags)
    jacobian = np.tril(covariance, -1) / 2
    onsager_rows, outputs = [], []
    for t in range(1, step_count + 1):
        matrices = [matrix[:t, :t].copy() for matrix in (covariance, 0.8 * covariance, jacobian)]
        slopes = [*jacobian[t - 1, :t]]
        if callable(algorithm.onsager):  # it is called before the step's iterate exists
            history = History(t, iterates[: t - 1], estimates[:t], slopes, mean[: t - 1], *matrices)
            onsager_rows.append(_try_call(algorithm.onsager, history))
        history = History(t, iterates[:t], estimates[:t], slopes, mean[:t].copy(), *matrices)
        # Summarize now: retaining every step's slopes takes memory quadratic in `step_count`.
        value_and_slopes = _split_pairs([_try_call(algorithm.denoiser, history)])
        outputs.append([_summarize_output(item) for item in value_and_slopes])
    yield onsager_rows
    yield from _split_pairs(outputs)


def _probe_algorithm(algorithm: Algorithm, step_count: int) -> Iterator[Any]:
    model = RectangularModel(4.0, 0.5) if algorithm.is_rectangular else SpikedModel(4.0)
    run_simulation = partial(simulate, model, algorithm, _INPUT_LENGTH, init=0.5, tol=0)
    yield _try_call(lambda: run_simulation(iterations=min(step_count, 5)).estimate)


def _make_input(index: int, length: int = _INPUT_LENGTH) -> Floats:
    """Return a deterministic read-only vector in [-20, 20] whose values are dense near zero."""
    levels = (np.arange(1, length + 1) * math.sqrt(2 + abs(index) * math.pi) + index / 7) % 1
    return make_read_only(np.sinh(7.4 * (levels - 0.5)))


def _try_call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return the result, or `None` on an exception. The sweep reports those raised in its runs."""
    try:
        return function(*arguments)
    except Exception:
        return None


def _split_pairs(outputs: list[Any]) -> list[list[Any]]:
    """Separate values from slopes, so that a random value leaves the slope repeatable."""
    pairs = [
        output if isinstance(output, tuple | list) and len(output) == 2 else (None, None)
        for output in outputs
    ]
    return [[pair[index] for pair in pairs] for index in range(2)]


def _flatten_output(output: Any) -> Floats:
    if isinstance(output, Mapping):
        output = [[key, output[key]] for key in sorted(output, key=str)]
    if isinstance(output, tuple | list):
        return np.concatenate([np.empty(0), *map(_flatten_output, output)])
    values = np.ravel(output)
    if values.dtype.kind not in "biuf":
        return np.array([_ERROR_MARKER])
    # arcsinh prevents a few large values from masking a change in the others.
    compressed = np.arcsinh(values, dtype=float)
    return np.nan_to_num(
        compressed, nan=_NAN_MARKER, posinf=_INFINITY_MARKER, neginf=-_INFINITY_MARKER
    )


def _summarize_output(output: Any) -> tuple[float, ...]:
    values = _flatten_output(output)
    # A quadratic phase decorrelates the weights from any smooth or periodic change.
    squares = np.arange(1, len(values) + 1) ** 2 % 1_000_003
    weights = np.cos(np.outer([1, math.sqrt(2), math.sqrt(3)], squares))
    sums = [math.sqrt(np.sum(values**2)), *np.sum(weights * values, axis=1)]
    return tuple(float(total) / math.sqrt(len(values) or 1) for total in sums)
