"""The denoising half of orthogonal AMP, for one signal."""

import math

import numpy as np

from fastamp.priors import Prior
from fastamp.utils.roots import find_increasing_roots
from fastamp.utils.types import Floats
from fastamp_kernels.formulas import MAX_MEAN_SQUARE_RATIO

from .base import RunOptions
from .records import StepRecord
from .status import Status
from .workspace import EstimateMoments, Workspace

_MIN_ERROR = 1e-12
# A run on schedule exceeds this in 2.3% of its steps, and is then corrected by the excess alone.
_MAX_Z_SCORE = 2
_MAX_COSINE = 1 - 1e-15
_LOG_GAIN_STEP = 1e-3  # of a finite difference


class Channel:
    """Tracks the gain g of the latest iterate, a multiple of r = gX + √g·N(0, 1), and denoises it.

    The first iterate has this `overlap` and the root mean square `scale`. `moments` are those of
    the first estimate.
    """

    def __init__(
        self,
        workspace: Workspace,
        prior: Prior,
        options: RunOptions,
        moments: EstimateMoments,
        overlap: float,
        scale: float = 1.0,
    ) -> None:
        self._workspace, self._prior, self._options = workspace, prior, options
        self._gain = overlap / max(1 - overlap, _MIN_ERROR)
        self._weight = self._gain / math.sqrt(overlap) / scale if overlap else 1.0
        self._moments, self._jacobian, self._slope, self._mmse = moments, [0.0], 0.0, math.inf

    @property
    def gain(self) -> float:
        """The latest iterate's g."""
        return self._gain

    @property
    def mean(self) -> float:
        """The multiple of X in the latest iterate."""
        return self._gain / self._weight

    def denoise_iterate(self) -> StepRecord:
        """Add the estimate x̂ = η(r; g). The record has a status if it did not improve."""
        options, gain, weight, gram = self._options, self._gain, self._weight, self._moments.gram
        self._moments = self._workspace.compute_posterior_mean(
            np.array([weight]), self._prior, gain
        )
        self._slope = weight * self._moments.slope
        previous_mmse, self._mmse, status = self._mmse, self._prior.mmse(gain), None
        tolerance = max(options.tol, 0.01 / options.size) if options.tol > 0 else 0.0
        # OAMP does not retain its start, so an exact one is not a fixed point.
        if gain >= 0.5 / _MIN_ERROR and previous_mmse < math.inf:
            status = Status.EXACT_RECOVERY
        elif abs(previous_mmse - self._mmse) < tolerance:
            status = Status.CONVERGED
        mean, variance = gain / weight, gain / weight**2
        return StepRecord(mean, [variance], gram, self._jacobian, [0.0], status, gain)

    def remove_divergence(self) -> tuple[Floats, float]:
        """Return the weights of x̂ and of the iterate that give f = X + N(0, 1)/√e, and e."""
        signal_weight, snr = _predict_source(self._gain, self._mmse)
        return np.array([1, -self._slope]) / signal_weight if snr else np.zeros(2), snr

    def measure_source(self, gram: Floats, length: int) -> tuple[Floats, float]:
        """Return `remove_divergence`, with a lower e if f's angle to the iterate requires it.

        `gram` holds the mean products of x̂ and the iterate. The gains are predictions, and a run
        that falls behind them would denoise with too high a gain, and so fall further behind.
        """
        weights, snr = self.remove_divergence()
        if snr * self._gain == 0 or not (mean_square := weights @ gram @ weights) > 0:
            return weights, snr
        cosine = weights @ gram[1] / math.sqrt(mean_square * gram[1, 1])
        # Fisher's transform of a correlation has the standard error 1/√N.
        bound = np.arctanh(np.clip(cosine, -_MAX_COSINE, _MAX_COSINE)) + _MAX_Z_SCORE / length**0.5
        max_cosine = math.tanh(bound)
        if _predict_cosine(self._gain, snr) <= max_cosine:
            return weights, snr

        def predict_snr(gain: float) -> float:
            return _predict_source(gain, self._prior.mmse(gain))[1]

        def compute_residual(log_gain: Floats) -> tuple[Floats, Floats]:
            gains = np.exp(log_gain + np.array([0, _LOG_GAIN_STEP])).tolist()
            first, second = (_predict_cosine(gain, predict_snr(gain)) for gain in gains)
            return np.array([first - max_cosine]), np.array([second - first]) / _LOG_GAIN_STEP

        low, high = np.log([[min(1 / length, self._gain)], [self._gain]])
        snr = predict_snr(math.exp(find_increasing_roots(compute_residual, low, high, 1e7).item()))
        return weights * math.sqrt((1 + 1 / snr) / mean_square) if snr else np.zeros(2), snr

    def accept_iterate(self, gain: float, mean_square_ratio: float, weight: float = 1.0) -> bool:
        """Take the iterate r/`weight`, and return whether its mean square is plausible."""
        self._gain, self._weight = gain, weight
        self._jacobian = [self._slope, 0.0] if self._mmse < math.inf else [0.0]
        return 1 / MAX_MEAN_SQUARE_RATIO < mean_square_ratio < MAX_MEAN_SQUARE_RATIO


def _predict_source(gain: float, mmse: float) -> tuple[float, float]:
    """Return the multiple of the signal in x̂ − mean(η′)·r, and that vector's snr e."""
    signal_weight = 1 - mmse * (1 + gain)
    return signal_weight, signal_weight / max(
        mmse, _MIN_ERROR
    ) if signal_weight > _MIN_ERROR else 0.0


def _predict_cosine(gain: float, snr: float) -> float:
    """Return the cosine between r and f, whose noises are uncorrelated."""
    return math.sqrt(gain / (1 + gain) * snr / (1 + snr))
