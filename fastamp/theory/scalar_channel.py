"""The minimum mean squared error and the mutual information of a prior's scalar channel."""

import math

import numpy as np

from fastamp.priors import Prior
from fastamp.priors.base import compute_prior_mean
from fastamp.utils.types import Floats

# The mmse is analytic for Re g > 0, so 8 Gauss-Legendre nodes integrate half a decade of g to
# about 1e-12.
_PANEL_RATIO = math.sqrt(10)
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
# The mmse is linear in g up to g·E X⁴ = 1e-3, with a relative error of about 1e-6.
_FIRST_PANEL_WIDTH = 1e-3


class ScalarChannel:
    """The channel r = gX + √g·N(0, 1), tabulated on panels of gains that grow geometrically."""

    def __init__(self, prior: Prior) -> None:
        self._prior = prior
        self._first_edge = _FIRST_PANEL_WIDTH / prior.get_fourth_moment()
        self._panels: dict[int, Floats] = {}
        self.is_centered = abs(compute_prior_mean(prior)) < 1e-12

    def compute_mmse(self, gain: float) -> float:
        """Return the mmse, within the bound 1/(1 + g) that rounding error could exceed."""
        return min(self._prior.mmse(gain), 1 / (1 + gain))

    def tabulate_mmse(self, max_gain: float) -> tuple[Floats, Floats]:
        """Return ascending positive gains that extend beyond `max_gain`, and the mmse at each."""
        panel_count = self._find_panel_index(2 * max_gain) + 2
        gains, errors, _ = np.hstack([self._get_panel(index) for index in range(1, panel_count)])
        return gains, errors

    def compute_mutual_information(self, gain: float) -> float:
        """Return I(X; r) = ½∫₀ᵍmmse, in nats."""
        last_index = self._find_panel_index(gain)
        panels = [*map(self._get_panel, range(last_index)), self._evaluate_panel(last_index, gain)]
        _, errors, weights = np.hstack(panels)
        return float(weights @ errors) / 2

    def _find_panel_index(self, gain: float) -> int:
        return math.ceil(math.log(max(gain / self._first_edge, 1), _PANEL_RATIO))

    def _get_panel(self, index: int) -> Floats:
        if index not in self._panels:
            upper_gain = self._first_edge * _PANEL_RATIO**index
            self._panels[index] = self._evaluate_panel(index, upper_gain)
        return self._panels[index]

    def _evaluate_panel(self, index: int, upper_gain: float) -> Floats:
        """Return the rows (gains, mmse, weights) of a rule from the panel's lower edge."""
        fractions = (1 + _NODES) / 2
        if index == 0:
            gains, weights = upper_gain * fractions, upper_gain * _WEIGHTS / 2
        else:
            lower_gain = self._first_edge * _PANEL_RATIO ** (index - 1)
            gains = lower_gain * (upper_gain / lower_gain) ** fractions
            weights = gains * math.log(upper_gain / lower_gain) * _WEIGHTS / 2
        return np.array([gains, [*map(self.compute_mmse, gains.tolist())], weights])


def get_scalar_channel(prior: Prior) -> ScalarChannel:
    """Return the channel of `prior`, cached on it."""
    if "_scalar_channel" not in vars(prior):
        vars(prior)["_scalar_channel"] = ScalarChannel(prior)
    return vars(prior)["_scalar_channel"]
