"""The rectangular spiked model Y = θ·uvᵀ/√(MN) + Z."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from fastamp.backends.cpu import CPU
from fastamp.operators.rotations import sample_haar_matrix
from fastamp.priors import Prior, Sphere
from fastamp.priors.base import check_prior
from fastamp.spectra import Spectrum
from fastamp.theory.rectangular import build_white_spectrum, check_squared_spectrum
from fastamp.utils.types import Floats, Seed
from fastamp.utils.validation import check_number

from .limits import Sampler, check_memory, check_sampling, compute_column_count
from .signals import sample_signal
from .singular_basis import SampledTable, SingularBasisMatrix, compute_singular_values
from .spiked import Sample, SpikedModel, sample_rotation
from .user_noise import sample_user_matrix

# Beyond this ratio the width of white noise's spectrum, 4·10⁻⁶, is lost in float32.
_MAX_ASPECT_RATIO = 1e12


@dataclass(frozen=True)
class RectangularModel:
    """The distribution of the M × N matrix Y = θ·uvᵀ/√(MN) + Z, with ‖u‖² = M and ‖v‖² = N.

    Z is invariant under rotations on both sides.

    Parameters
    ----------
    snr : float
        The signal-to-noise ratio θ², at least 0.
    aspect_ratio : float
        M/N, the row count over the column count. It may be above 1.
    noise : Spectrum, optional
        The distribution of the min(M, N) squared singular values of Z. The default is white noise:
        the spectrum of independent entries of variance 1/max(M, N), which has mean 1.
    row_prior, column_prior : Prior, default Sphere()
        The distributions of the entries of u and of v.

    Examples
    --------
    >>> import fastamp as fa
    >>> fa.RectangularModel(4.0, aspect_ratio=0.5).sample(1000, rng=0).matrix.shape
    (1000, 2000)
    """

    snr: float
    aspect_ratio: float
    noise: Spectrum | None = None
    row_prior: Prior = field(default_factory=Sphere)
    column_prior: Prior = field(default_factory=Sphere)

    def __post_init__(self) -> None:
        object.__setattr__(self, "snr", check_number("snr", self.snr, 0))
        bounds = 1 / _MAX_ASPECT_RATIO, _MAX_ASPECT_RATIO
        aspect_ratio = check_number("aspect_ratio", self.aspect_ratio, *bounds)
        object.__setattr__(self, "aspect_ratio", aspect_ratio)
        if self.noise is not None:
            check_squared_spectrum(self.noise)
        check_prior("row_prior", self.row_prior)
        check_prior("column_prior", self.column_prior)

    @property
    def strength(self) -> float:
        """The spike strength θ = √snr."""
        return math.sqrt(self.snr)

    @property
    def priors(self) -> tuple[Prior, ...]:
        """The pair (`row_prior`, `column_prior`)."""
        return self.row_prior, self.column_prior

    @cached_property
    def spectrum(self) -> Spectrum:
        """`noise`, or the spectrum of white noise if that is `None`."""
        return self.noise or build_white_spectrum(min(self.aspect_ratio, 1 / self.aspect_ratio))

    def sample(
        self, n: int, *, rng: Seed = None, sampler: Sampler = "haar", dtype: DTypeLike = np.float64
    ) -> Sample:
        """Draw u, v and Z = U·S·Vᵀ, where S² holds evenly spaced quantiles of the spectrum.

        Parameters
        ----------
        n : int
            The row count M. The column count is n/`aspect_ratio`, rounded.
        rng : int, Generator or None, default None
            The seed.
        sampler : {"haar", "fast", "dense"} or callable, default "haar"
            "haar" is exact in distribution, and grows by two vectors of each side with each
            product. "fast" has the same limit in O(M + N) memory. "dense" builds the array. A
            function `sampler(n, rng)` returns the M × N noise itself.
        dtype : {float64, float32}, default float64
            The type of the matrix and the signals.

        Returns
        -------
        Sample
            The matrix, with u as `signal` and v as `column_signal`.

        Raises
        ------
        MemoryError
            If the sample does not fit in memory.
        """
        n, dtype = check_sampling(n, sampler, dtype, self.aspect_ratio)
        check_memory(n, sampler, dtype, aspect_ratio=self.aspect_ratio)
        rng = np.random.default_rng(rng)
        signals = [
            sample_signal(self.row_prior, n, dtype, rng),
            sample_signal(
                self.column_prior, compute_column_count(n, self.aspect_ratio), dtype, rng
            ),
        ]
        start_seed, *rotation_seeds = rng.integers(1 << 63, size=3).tolist()
        generators = [np.random.default_rng(seed) for seed in rotation_seeds]
        if callable(sampler):
            matrix = sample_user_matrix(sampler, signals, self.strength, generators[0])
            return Sample(self, matrix, signals[0], start_seed, signals[1])
        if sampler == "dense":
            matrix = self._sample_dense_matrix(signals, generators[0])
            return Sample(self, matrix, signals[0], start_seed, signals[1])
        rotations, rotated = zip(
            *(sample_rotation(*pair, sampler) for pair in zip(signals, generators, strict=True)),
            strict=True,
        )
        inner = SingularBasisMatrix(self.spectrum, self.strength, rotated, CPU)
        table = SampledTable(inner, rotations, signals)
        return Sample(self, table, signals[0], start_seed, signals[1])

    def _sample_dense_matrix(self, signals: Sequence[Floats], rng: np.random.Generator) -> Floats:
        (row_count, column_count), dtype = map(len, signals), signals[0].dtype
        rank = min(row_count, column_count)
        left, right = (sample_haar_matrix(len(signal), dtype, rng, rank) for signal in signals)
        # The rows of each factor are Haar-distributed only up to their signs.
        signs = rng.choice(np.array([-1, 1], dtype), rank)
        left *= (signs * compute_singular_values(self.spectrum, rank, dtype))[:, None]
        matrix = left.T @ right
        del left, right  # the spike takes their memory
        scale = self.strength / math.sqrt(row_count * column_count)
        matrix += np.outer(scale * signals[0], signals[1])
        return matrix


type Model = SpikedModel | RectangularModel


def check_model(model: Model) -> None:
    """Raise `TypeError` unless `model` is one of the two models."""
    if not isinstance(model, SpikedModel | RectangularModel):
        raise TypeError(
            "model must be a SpikedModel such as SpikedModel(snr=4.0), or a RectangularModel, "
            f"not {model!r}"
        )


def get_aspect_ratio(model: Model) -> float | None:
    """Return a rectangular model's aspect ratio, or `None` for a symmetric model."""
    return model.aspect_ratio if isinstance(model, RectangularModel) else None
