"""The `Prior` base class, which derives its other members from `sample` and `denoise`."""

import math
from functools import cached_property

import numpy as np

from fastamp.backends.denoiser import Denoiser, FunctionDenoiser
from fastamp.utils.types import Floats, Seed
from fastamp.utils.validation import check_type

_UNIT_GRID = np.linspace(-1, 1, 16385)
# The log partition function has an error of h⁴η‴/720 at grid step h, and |η‴| ≤ 2b⁴ for |X| ≤ b.
# So this value of h·b gives 1e-10 where b is two thirds of `_magnitude_bound`.
_MMSE_STEP, _MAX_MMSE_STRIDE = 0.02, 16
_SAMPLE_COUNT = 1 << 16


class Prior:
    """The distribution of one entry X of the signal, with E X² = 1.

    X is observed through the Gaussian channel r = gX + √g·N(0, 1), where g is the gain.

    A subclass defines `sample` and `denoise`. Any other member may be overridden with a closed
    form.

    Attributes
    ----------
    symmetric : bool
        Whether X and −X have the same distribution, so that an eigenvector's sign is irrelevant.
        False by default.
    is_linear : bool
        Whether `denoise` is linear in r. False by default.

    Examples
    --------
    >>> class Signs(Prior):
    ...     symmetric = True
    ...
    ...     def sample(self, n, rng):
    ...         return rng.choice([-1.0, 1.0], n)
    ...
    ...     def denoise(self, r, gain):
    ...         return np.tanh(r), 1 - np.tanh(r) ** 2
    >>> round(Signs().mmse(1.0), 4)
    0.4496
    """

    symmetric = False
    is_linear = False

    def sample(self, n: int, rng: Seed = None) -> Floats:
        """Draw the entries of a signal.

        Parameters
        ----------
        n : int
            Number of entries, at least 1.
        rng : int, SeedSequence or Generator, optional
            Random generator or its seed. fastamp always passes a `numpy.random.Generator`, so a
            subclass need not accept a seed.

        Returns
        -------
        ndarray of shape (n,)
            The entries.

        Raises
        ------
        TypeError
            If the subclass does not define this method.
        """
        raise self._make_missing_member_error("sample(self, n, rng)")

    def denoise(self, r: Floats, gain: float) -> tuple[Floats, Floats]:
        """Compute the posterior mean of each entry, and its derivative.

        Parameters
        ----------
        r : ndarray
            Outputs of the channel.
        gain : float
            Gain g of the channel, at least 0.

        Returns
        -------
        value : ndarray
            η(r; g) = E[X | r], with the shape of `r`.
        slope : ndarray
            ∂η/∂r = Var(X | r).

        Raises
        ------
        TypeError
            If the subclass does not define this method.
        """
        raise self._make_missing_member_error(
            "denoise(self, r, gain), which returns (value, slope)"
        )

    def build_denoiser(self, gain: float) -> Denoiser:
        """Bind `denoise` to a gain, in the form that a back end applies.

        Parameters
        ----------
        gain : float
            Gain g of the channel, at least 0.

        Returns
        -------
        Denoiser
            A compiled kernel's parameters for a built-in `denoise`, or else a Python function.
        """
        return FunctionDenoiser(lambda r: self.denoise(r, gain))

    def mmse(self, gain: float) -> float:
        """Compute the minimum mean squared error of the channel.

        Parameters
        ----------
        gain : float
            Gain g of the channel, at least 0.

        Returns
        -------
        float
            E (X − η(r; g))², which equals the mean slope of `denoise`.
        """
        step = self._get_output_bound(gain) * (_UNIT_GRID[1] - _UNIT_GRID[0])
        stride = int(min(max(_MMSE_STEP / (step * self._magnitude_bound), 1), _MAX_MMSE_STRIDE))
        _, density, slope = self._tabulate_density(gain, 1 << stride.bit_length() - 1)
        return float(np.sum(density * slope) / density.sum())

    def compute_log_likelihood(self, r: Floats, gain: float) -> Floats:
        """Compute the log-likelihood of vectors of channel outputs, up to a common constant.

        Parameters
        ----------
        r : ndarray of shape (..., n)
            Outputs of the channel, with each vector along the last axis.
        gain : float
            Gain g of the channel, at least 0.

        Returns
        -------
        ndarray of shape (...)
            Σᵢ ln E exp(rᵢX − gX²/2) plus a constant. The constant depends on the call, so only
            differences within one result are meaningful.
        """
        grid = max(float(np.abs(r).max()), 1e-100) * _UNIT_GRID
        return np.interp(r, grid, self._compute_log_partition(grid, gain)[0]).sum(axis=-1)

    def compute_cdf(self, points: Floats, signal_scales: Floats, noise_scales: Floats) -> Floats:
        """Compute the cumulative distribution function of aX + σ·N(0, 1).

        Parameters
        ----------
        points : ndarray of shape (n,)
            Points at which to evaluate it.
        signal_scales : ndarray of shape (k,)
            Non-zero values of a.
        noise_scales : ndarray of shape (k,)
            Positive values of σ.

        Returns
        -------
        ndarray of shape (k, n)
            The probabilities, with a row for each pair (a, σ).
        """
        rows = []
        for signal_scale, noise_scale in zip(signal_scales, noise_scales, strict=True):
            gain = (signal_scale / noise_scale) ** 2
            r, density, _ = self._tabulate_density(gain)
            levels = (np.cumsum(density) - density / 2) / density.sum()
            probabilities = np.interp(points * gain / signal_scale, r, levels)
            rows.append(probabilities if signal_scale > 0 else 1 - probabilities)
        return np.array(rows)

    def discretize_outputs(self, gain: float) -> tuple[Floats, Floats]:
        """Return nodes and weights for the mean of a smooth function of the channel's output."""
        r, density, _ = self._tabulate_density(gain)
        stride = max(int(math.sqrt(gain) / 8 / (r[1] - r[0])), 1)
        r, density = r[::stride], density[::stride]
        is_kept = density > 1e-16 * density.max()
        return r[is_kept], density[is_kept] / density[is_kept].sum()

    def get_fourth_moment(self) -> float:
        """Return the fourth moment.

        Returns
        -------
        float
            E X⁴: exact for a built-in prior, or else estimated once from 65,536 entries.
        """
        return self._fourth_moment

    def check_definition(self) -> None:
        """Validate a subclass on a sample of its entries.

        Raises
        ------
        TypeError
            If `sample` or `denoise` is missing or returns the wrong shape.
        ValueError
            If E X² differs significantly from 1.
        """
        _ = self._magnitude_bound

    def __repr__(self) -> str:
        # Saved sweeps store this text, so cached properties must have private names.
        fields = (f"{name}={value!r}" for name, value in vars(self).items() if name[0] != "_")
        return f"{type(self).__name__}({', '.join(fields)})"

    def _make_missing_member_error(self, definition: str) -> TypeError:
        return TypeError(f"the prior {type(self).__name__} is incomplete: define {definition}")

    def _get_output_bound(self, gain: float) -> float:
        return max(gain * self._magnitude_bound + 9 * math.sqrt(gain), 1e-100)

    def _tabulate_density(self, gain: float, stride: int = 1) -> tuple[Floats, Floats, Floats]:
        """Return a uniform grid of r, and the unnormalised density of r and η′ on it."""
        r = self._get_output_bound(gain) * _UNIT_GRID[::stride]
        log_partition, slope = self._compute_log_partition(r, gain)
        exponent = log_partition - r**2 / (2 * max(gain, 1e-200))
        return r, np.exp(exponent - exponent.max()), slope

    def _compute_log_partition(self, grid: Floats, gain: float) -> tuple[Floats, Floats]:
        """Return ln E exp(rX − gX²/2) + constant on a uniform grid, by integrating η; and η′."""
        value, slope = (np.broadcast_to(array, grid.shape) for array in self.denoise(grid, gain))
        step = grid[1] - grid[0]
        return step * (np.cumsum(value) - value / 2) - step**2 / 12 * slope, slope

    @cached_property
    def _fourth_moment(self) -> float:
        entries = self.sample(_SAMPLE_COUNT, np.random.default_rng(0))
        return float(np.mean(np.square(entries, dtype=float) ** 2))

    @cached_property
    def _magnitude_bound(self) -> float:
        """A bound on |X|, from a sample that also validates the subclass."""
        name, count = type(self).__name__, _SAMPLE_COUNT
        entries = np.asarray(self.sample(count, np.random.default_rng(0)), dtype=float)
        if entries.shape != (count,):
            raise TypeError(f"{name}.sample({count}, rng) returned shape {entries.shape}")
        output = self.denoise(entries[:3], 1.0)
        if not (isinstance(output, tuple) and len(output) == 2 and np.shape(output[0]) == (3,)):
            raise TypeError(f"{name}.denoise must return (value, slope), with a value for each r")
        squares = entries**2
        if not abs(squares.mean() - 1) <= 0.01 + 6 * squares.std() / math.sqrt(count):
            raise ValueError(f"a prior must have E X² = 1, but {name} has {squares.mean():.3g}")
        return 1.5 * float(np.abs(entries).max())


def compute_prior_mean(prior: Prior) -> float:
    """Return E X, which is the posterior mean at gain 0."""
    return float(prior.denoise(np.zeros(1), 0.0)[0][0])


def check_prior(name: str, prior: Prior) -> None:
    """Require the parameter `name` to be a completely defined prior."""
    check_type(name, prior, Prior, "priors.Rademacher()")
    prior.check_definition()
