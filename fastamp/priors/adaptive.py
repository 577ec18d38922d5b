"""A prior that is refitted as the gain of the observations increases."""

import math

import numpy as np

from fastamp.utils.types import Floats

from .base import Prior
from .fitting import select_prior

_REFIT_GAIN_RATIO = 1.1


class AdaptivePrior(Prior):
    """A prior that `denoise` refits to its input whenever the gain has increased by 10%.

    Many priors fit one noisy observation, and their predictions for later iterations differ. By
    Tweedie's formula, they all denoise that observation alike. Refitting therefore keeps each
    iteration, and the gain that it predicts for the next, accurate. `latest` is the current fit.
    """

    symmetric = True  # it is fitted to the eigenvector with its current sign, so none is selected

    def __init__(self, initial_prior: Prior) -> None:
        self.latest, self._fitted_gain = initial_prior, 0.0

    def denoise(self, r: Floats, gain: float) -> tuple[Floats, Floats]:
        entries = r / math.sqrt(np.mean(r * r))
        if self._fitted_gain and gain > _REFIT_GAIN_RATIO * self._fitted_gain:
            self.latest = select_prior(entries, gain / (1 + gain), self.latest)
            self._fitted_gain = gain
        self._fitted_gain = self._fitted_gain or gain
        return self.latest.denoise(math.sqrt(gain * (1 + gain)) * entries, gain)

    def mmse(self, gain: float) -> float:
        return self.latest.mmse(gain)

    def compute_cdf(self, points: Floats, signal_scales: Floats, noise_scales: Floats) -> Floats:
        return self.latest.compute_cdf(points, signal_scales, noise_scales)

    def get_fourth_moment(self) -> float:
        return self.latest.get_fourth_moment()

    def check_definition(self) -> None:
        pass
