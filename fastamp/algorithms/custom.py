"""AMP with a user's own update function."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fastamp.backends.denoiser import validate_denoiser_output
from fastamp.measurement.provider import SpectralProvider
from fastamp.onsager.recursion import QuadratureRecursion
from fastamp.spectra import Spectrum
from fastamp.utils.types import Floats

from .base import Algorithm, RunOptions, has_estimate_converged
from .records import StepRecord, Steps, build_matrix
from .spike import infer_spike, initialize_for_wigner
from .status import Status
from .workspace import Workspace


@dataclass(frozen=True, eq=False, repr=False)
class History:
    """The argument of a user's functions in `AMP`.

    Attributes
    ----------
    step : int
        t, from 1.
    iterates : sequence of ndarray
        The iterates so far, read-only. `iterates[i]` came from `estimates[i]`.
    estimates : sequence of ndarray
        The estimates so far, read-only.
    slopes : sequence of float or ndarray
        The derivatives of the latest estimate by each iterate.
    mean : ndarray
        |μ| for each iterate, from its norm and `covariance`.
    covariance : ndarray of shape (t, t)
        Σ, the assumed covariance of the iterates' noise.
    gram : ndarray of shape (t, t)
        Δ, the mean products of the estimates.
    jacobian : ndarray of shape (t, t)
        Φ, the mean derivatives of the estimates by the iterates.
    """

    step: int
    iterates: Sequence[Floats]
    estimates: Sequence[Floats]
    slopes: Sequence[Any]
    mean: Floats
    covariance: Floats
    gram: Floats
    jacobian: Floats


@dataclass(frozen=True, repr=False)
class AMP(Algorithm):
    """xₜ = Yx̂ₜ − Σbₜᵢx̂ᵢ and x̂ₜ₊₁ = `denoiser(history)`, applied entry by entry.

    From a spectral start, `onsager="correct"` takes the eigenvector as its first iterate, as
    `CorrectAMP` does. The other choices take it as x̂₁, as `GaussianAMP` does.

    Parameters
    ----------
    denoiser : callable
        `denoiser(history) -> (value, slopes)`. `slopes` holds the derivative by each iterate, as a
        number or a vector: a list with one for each, or a dict from index to derivative.
    onsager : {"correct", "gaussian"} or callable, default "correct"
        The coefficients b: those of the noise (84), b = Φ, or a function of the `History` that
        returns b's row.
    noise : Spectrum, optional
        The assumed noise spectrum. By default it is measured if `onsager` is "correct".
    """

    denoiser: Callable[[History], tuple[Any, Any]]
    onsager: Literal["correct", "gaussian"] | Callable[[History], Any] = "correct"
    noise: Spectrum | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.denoiser):
            raise TypeError(f"denoiser must be a function of the history, not {self.denoiser!r}")
        if not (callable(self.onsager) or self.onsager in ("correct", "gaussian")):
            raise ValueError(
                f'onsager must be "correct", "gaussian" or a function, not {self.onsager!r}'
            )

    @property
    def requires_bulk(self) -> bool:
        return self.noise is None and self.onsager == "correct"

    @property
    def requires_onsager_memory(self) -> bool:
        return self.noise is not None or self.onsager == "correct"

    def generate_steps(
        self, workspace: Workspace, provider: SpectralProvider, options: RunOptions
    ) -> Steps:
        noise = self.noise or (provider.get_noise() if self.onsager == "correct" else None)
        recursion, jacobian = noise and QuadratureRecursion(noise), np.zeros(1)
        if options.correlation is not None:
            moments = workspace.initialize_from_start()
        elif noise and self.onsager == "correct":
            if (spike := infer_spike(provider, noise, None)) is None:
                return Status.NO_OUTLIER
            moments = workspace.initialize_from_eigenvector(spike.strength)
            jacobian[0] = 1 / spike.strength
        elif (outlier := provider.get_outlier()) is not None:
            start, moments = initialize_for_wigner(workspace, outlier, None, None, is_hidden=True)
            yield start
        else:
            return Status.NO_OUTLIER

        builder, slopes, tol = _HistoryBuilder(), [jacobian[0]], options.tol
        while moments.mean_square:
            previous, step = moments, len(jacobian)
            gram = moments.gram[-step:]  # without a hidden eigenvector's column
            onsager, covariance = (
                recursion.append_row(jacobian, gram) if recursion else (jacobian, gram)
            )
            builder.append_estimate(workspace.get_estimate(), covariance, gram, jacobian)
            if callable(self.onsager):
                onsager = _validate_onsager_row(self.onsager(builder.build_history(slopes)), step)
            elif self.onsager == "gaussian":
                onsager = jacobian
            if not (np.isfinite(onsager).all() and np.isfinite(covariance).all()):
                return Status.UNSTABLE
            mean_square = 1.0 if jacobian[-1] else workspace.multiply_estimate(onsager)
            mean = math.sqrt(abs(mean_square - covariance[-1]))
            builder.append_iterate(workspace.get_iterate(), mean)
            value, output = validate_denoiser_output(self.denoiser(builder.build_history(slopes)))
            slopes = _expand_slopes(output, step)
            nonzero = {i - step: slope for i, slope in enumerate(slopes) if np.ndim(slope) or slope}
            moments = workspace.append_estimate(value, nonzero)
            has_converged = tol and step > 1 and has_estimate_converged(previous, moments, tol)
            status = Status.CONVERGED if has_converged else None
            yield StepRecord(mean, covariance, previous.gram, jacobian, onsager, status)
            jacobian, slopes = np.append(moments.slope[-step:], 0.0), [*slopes, 0.0]
        return Status.COLLAPSED


class _HistoryBuilder:
    def __init__(self) -> None:
        self._iterates: list[Floats] = []
        self._estimates: list[Floats] = []
        self._means: list[float] = []
        self._rows: list[tuple[Floats, ...]] = []

    def append_estimate(self, estimate: Floats, *rows: Floats) -> None:
        """Add an estimate, with its rows of Σ, Δ and Φ."""
        self._estimates.append(estimate)
        self._rows.append(rows)

    def append_iterate(self, iterate: Floats, mean: float) -> None:
        self._iterates.append(iterate)
        self._means.append(mean)

    def build_history(self, slopes: Sequence[Any]) -> History:
        covariance, gram, jacobian = zip(*self._rows, strict=True)
        return History(
            len(self._estimates),
            self._iterates.copy(),
            self._estimates.copy(),
            slopes,
            np.array(self._means),
            build_matrix(covariance, is_symmetric=True),
            build_matrix(gram, is_symmetric=True),
            build_matrix(jacobian, is_symmetric=False),
        )


def _expand_slopes(slopes: Any, count: int) -> list[Any]:
    if isinstance(slopes, Mapping) and all(index in range(-count, count) for index in slopes):
        return [slopes.get(i, 0.0) + slopes.get(i - count, 0.0) for i in range(count)]
    if not isinstance(slopes, Mapping) and hasattr(slopes, "__len__") and len(slopes) == count:
        return list(slopes)
    raise ValueError(
        f"the denoiser must return a slope for each of the {count} iterates, as a list, or as a "
        "dict by index such as {-1: slope} for the latest alone"
    )


def _validate_onsager_row(output: Any, count: int) -> Floats:
    row = np.array(output, dtype=float)
    if row.shape != (count,):
        raise ValueError(
            f"b's row needs one entry for each of {count} estimates, not shape {row.shape}"
        )
    return row
