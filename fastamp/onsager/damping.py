"""The gains of damped OAMP, whose iterate r̄ mixes each filtered vector r with the previous r̄.

Every vector here is X plus noise: r̄ₜ₊₁ = (1 − d)·rₜ₊₁ + d·r̄ₜ, and rₜ₊₁ = Ψₜ(Y)fₜ, where fₜ is the
divergence-free denoising of r̄ₜ. Each Ψ is a least-squares fit, so its error is orthogonal to every
earlier filter's output, but for the noise of the inputs. With coefficients c and snr e that gives

    Cov(rₜ₊₁, rₛ₊₁) = Var rₜ₊₁ − cₜ·cₛ·(1/eₜ − 1/eₛ + E(fₜ − fₛ)²)/2.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from fastamp.priors import Prior
from fastamp.utils.types import Floats

from .filters import Filter

# An iterate is dropped from the window once its weight in r̄ is under this.
_MIN_WEIGHT = 1e-4
_NORMAL_NODES, _NORMAL_WEIGHTS = np.polynomial.hermite_e.hermegauss(15)


class _Source(NamedTuple):
    """The gain and the mmse of r̄, the snr of its f, and the coefficients that filtered that."""

    gain: float
    mmse: float
    snr: float
    coefficients: Floats


class DampedGains:
    """Follows the noise's covariances from a start of this `gain`.

    A spectral start is a filter's output too, and any other is independent of the matrix.
    """

    def __init__(self, prior: Prior, damping: float, gain: float, is_spectral: bool) -> None:
        self._prior, self._damping, self._is_first_filtered = prior, damping, is_spectral
        window = math.ceil(math.log(_MIN_WEIGHT) / math.log(damping))
        self._sources: deque[_Source] = deque(maxlen=window)
        #: The covariances of the latest r̄ with each in the window, ending with its variance.
        self._covariances = [1 / gain]

    def append_filter(self, psi: Filter, gain: float, snr: float) -> float:
        """Return the next r̄'s gain, for a filter with an input of this `snr` and output `gain`."""
        damping, covariances, variance = self._damping, self._covariances, 1 / gain
        input_gain = 1 / covariances[-1]
        source = _Source(input_gain, self._prior.mmse(input_gain), snr, psi.coefficients / gain)
        # The covariances of the new r with each r̄.
        crossed = [variance if self._is_first_filtered else 0.0]
        for earlier, covariance in zip(self._sources, covariances, strict=False):
            filtered = variance - self._compute_deficit(source, earlier, covariance)
            crossed.append((1 - damping) * filtered + damping * crossed[-1])
        row = [(1 - damping) * a + damping * b for a, b in zip(crossed, covariances, strict=True)]
        row.append(
            (1 - damping) ** 2 * variance + damping * ((1 - damping) * crossed[-1] + row[-1])
        )
        self._is_first_filtered |= len(self._sources) == self._sources.maxlen
        self._sources.append(source)
        self._covariances = row[-len(self._sources) - 1 :]
        return 1 / row[-1]

    def _compute_deficit(self, latest: _Source, earlier: _Source, covariance: float) -> float:
        """Return Var rₜ₊₁ − Cov(rₜ₊₁, rₛ₊₁), where r̄ₜ and r̄ₛ have this `covariance`."""
        if not (latest.snr and earlier.snr):
            return 0.0
        # Both r̄ are their best combination plus a multiple of one independent normal variable.
        offsets = np.array([1 / latest.gain - covariance, covariance - 1 / earlier.gain])
        spread = max(offsets[0] - offsets[1], 0.0)
        offsets = offsets / math.sqrt(spread) if spread else np.zeros(2)
        gain = 1 / max(1 / latest.gain - offsets[0] ** 2, _MIN_WEIGHT / latest.gain)
        outputs, weights = self._prior.discretize_outputs(gain)
        first, second = (
            self._evaluate_source(source, np.add.outer(outputs / gain, offset * _NORMAL_NODES))
            for source, offset in zip((latest, earlier), offsets, strict=True)
        )
        distance = weights @ (first - second) ** 2 @ _NORMAL_WEIGHTS / _NORMAL_WEIGHTS.sum()
        product = latest.coefficients @ earlier.coefficients
        return float(product * (1 / latest.snr - 1 / earlier.snr + distance) / 2)

    def _evaluate_source(self, source: _Source, unbiased: Floats) -> Floats:
        r = source.gain * unbiased
        value = self._prior.denoise(r.ravel(), source.gain)[0].reshape(r.shape)
        return (value - source.mmse * r) / (1 - source.mmse * (1 + source.gain))
