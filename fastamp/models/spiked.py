"""The spiked model Y = (θ/N)·XXᵀ + Z, and its samples."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastamp.backends.block import Block, BlockList
from fastamp.backends.cpu import CPU
from fastamp.operators.rotations import FastRotation, HaarRotation, Rotation, sample_haar_matrix
from fastamp.operators.short_rotation import MAX_SHORT_LENGTH, ShortHaarRotation
from fastamp.priors import Prior, Sphere
from fastamp.priors.base import check_prior
from fastamp.spectra import Semicircle, Spectrum
from fastamp.utils.types import Floats, Seed
from fastamp.utils.validation import check_number, check_snr, check_type

from .eigenbasis import EigenbasisMatrix
from .limits import Sampler, check_memory, check_sampling
from .multi_spike import MultiSpikeMatrix, SecularMatrix
from .sampled_matrix import SampledMatrix
from .signals import sample_signal
from .start import Start
from .user_noise import sample_user_matrix

# Below this size the fast rotation has too few chunks to permute, and Haar's is as cheap.
_MIN_FAST_SIZE = 512


@dataclass(frozen=True)
class SpikedModel:
    """The distribution of Y = (θ/N)·XXᵀ + Z, with ‖X‖² = N and a rotationally invariant Z.

    Parameters
    ----------
    snr : float or sequence of float
        The signal-to-noise ratio θ², at least 0. A sequence, which is stored as a tuple, gives the
        rank-k model Y = Σ(θⱼ/N)·XⱼXⱼᵀ + Z with independent signals.
    noise : Spectrum, default Semicircle()
        The eigenvalue distribution of Z.
    prior : Prior, default Sphere()
        The distribution of the entries of X.

    Examples
    --------
    >>> import fastamp as fa
    >>> fa.SpikedModel(4.0, fa.spectra.Uniform()).sample(1000, rng=0).matrix.shape
    (1000, 1000)
    """

    snr: Any
    noise: Spectrum = field(default_factory=Semicircle)
    prior: Prior = field(default_factory=Sphere)

    def __post_init__(self) -> None:
        object.__setattr__(self, "snr", check_snr("snr", self.snr))
        check_type("noise", self.noise, Spectrum, "spectra.Uniform()")
        check_prior("prior", self.prior)

    @property
    def strength(self) -> Any:
        """The spike strength θ = √snr: a float, or a tuple like `snr`."""
        snr = self.snr
        return tuple(map(math.sqrt, snr)) if isinstance(snr, tuple) else math.sqrt(snr)

    @property
    def priors(self) -> tuple[Prior, ...]:
        """The prior of each side: the tuple (`prior`,)."""
        return (self.prior,)

    def sample(
        self, n: int, *, rng: Seed = None, sampler: Sampler = "haar", dtype: DTypeLike = np.float64
    ) -> Sample:
        """Draw X and Z = O·D·Oᵀ, where D holds n evenly spaced quantiles of the spectrum.

        Parameters
        ----------
        n : int
            The matrix size N.
        rng : int, Generator or None, default None
            The seed.
        sampler : {"haar", "fast", "dense"} or callable, default "haar"
            "haar" is exact in distribution, and grows by four vectors with each product. "fast"
            has the same limit in O(n) memory. "dense" builds the array. A function
            `sampler(n, rng)` returns Z itself: an array, a sparse matrix or a `LinearOperator`.
        dtype : {float64, float32}, default float64
            The type of the matrix and the signal.

        Returns
        -------
        Sample
            The matrix and its signal.

        Raises
        ------
        MemoryError
            If the sample does not fit in memory.
        """
        n, dtype = check_sampling(n, sampler, dtype)
        strengths, is_rank_one = np.atleast_1d(self.strength), not isinstance(self.snr, tuple)
        if not is_rank_one and n <= len(strengths):
            raise ValueError(f"n must exceed the number of spikes, {len(strengths)}, but is {n}")
        check_memory(n, sampler, dtype, rank=len(strengths))
        signals, start_seed, rng = sample_signals(self.prior, n, len(strengths), dtype, rng)
        signal = signals[0] if is_rank_one else np.transpose(signals)
        if callable(sampler):
            matrix = sample_user_matrix(sampler, [signal], self.strength, rng)
        elif sampler == "dense":
            matrix = self._sample_dense_matrix(signals, strengths, rng)
        elif is_rank_one:
            rotation, rotated = sample_rotation(signal, rng, sampler)
            inner = EigenbasisMatrix(self.noise, self.strength, rotated, CPU)
            matrix = SampledMatrix(inner, rotation, signal)
        else:
            rotation, rotated = sample_rotation(signals[0], rng, sampler)
            others = (CPU.transfer_from_host(column, dtype) for column in signals[1:])
            blocks = [rotated, *(rotation.rotate_vector(block, transpose=True) for block in others)]
            matrix = MultiSpikeMatrix(SecularMatrix(self.noise, strengths, blocks, CPU), rotation)
        return Sample(self, matrix, signal, start_seed)

    def _sample_dense_matrix(
        self, signals: list[Floats], strengths: Floats, rng: np.random.Generator
    ) -> Floats:
        n, dtype = len(signals[0]), signals[0].dtype
        eigenvalues = self.noise.eigenvalues(n, dtype)
        # Y minus its smallest eigenvalue is a Gram matrix: half the work, and exactly symmetric.
        factor = np.empty((n + len(signals), n), dtype)
        roots = np.sqrt(np.maximum(eigenvalues - eigenvalues[0], 0))
        np.multiply(sample_haar_matrix(n, dtype, rng), roots[:, None], out=factor[:n])
        for row, signal, strength in zip(factor[n:], signals, strengths, strict=True):
            row[:] = math.sqrt(strength / n) * signal
        matrix = factor.T @ factor
        matrix[np.diag_indices(n)] += eigenvalues[0]
        return matrix


def uses_haar_rotation(sampler: Sampler, n: int) -> bool:
    """Check whether this sampler draws a Haar rotation lazily at size `n`."""
    return sampler == "haar" or (sampler == "fast" and n < _MIN_FAST_SIZE)


def sample_signals(
    prior: Prior, n: int, count: int, dtype: np.dtype, rng: Seed
) -> tuple[list[Floats], int, np.random.Generator]:
    """Return a sample's `count` signals, the seed of its start, and the generator of its noise."""
    rng = np.random.default_rng(rng)
    signals = [sample_signal(prior, n, dtype, rng) for _ in range(count)]
    start_seed, noise_seed = int(rng.integers(1 << 63)), int(rng.integers(1 << 63))
    return signals, start_seed, np.random.default_rng(noise_seed)


def sample_rotation(
    signal: Floats, rng: np.random.Generator, sampler: Sampler
) -> tuple[Rotation, Block]:
    """Return a rotation O of the kind that `sampler` names, and Oᵀ·`signal`."""
    n, dtype = len(signal), signal.dtype
    rotation: Rotation
    if not uses_haar_rotation(sampler, n):
        rotation = FastRotation(n, dtype, rng, CPU)
    elif n <= MAX_SHORT_LENGTH and dtype == np.float64:
        rotation = ShortHaarRotation(n, rng)
    else:
        rotation = HaarRotation(n, dtype, rng, CPU)
    return rotation, rotation.rotate_vector(CPU.transfer_from_host(signal, dtype), transpose=True)


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """One draw from a model.

    Attributes
    ----------
    model : SpikedModel or RectangularModel
        The model that was sampled.
    matrix : LinearOperator or ndarray of shape (N, N) or (M, N)
        Y. It is an array for the "dense" sampler, and for a function that returns one.
    signal : ndarray
        X, with ‖X‖² = N; or the rows' signal u of a rectangular model, with ‖u‖² = M. For a
        rank-k model it is N × k, with a column for each spike.
    column_signal : ndarray of shape (N,) or None
        The columns' signal v of a rectangular model, with ‖v‖² = N.
    """

    model: Any
    matrix: Any
    signal: Floats
    _start_seed: int
    column_signal: Floats | None = None

    def start(self, correlation: float) -> Start:
        """Return x̂₁ = εX + √(1 − ε²)·g, scaled to ‖x̂₁‖² = N. Every call uses the same Gaussian g.

        For a rectangular model it is a start for the rows. For a rank-k model it has a column for
        each spike, each with its own g.

        Parameters
        ----------
        correlation : float
            ε, from 0 to 1.

        Returns
        -------
        Start
            The first estimate, to pass as `init`.
        """
        correlation = check_number("correlation", correlation, 0, 1)
        rng = np.random.default_rng(self._start_seed)
        if self.signal.ndim == 1:
            return Start(_sample_start(self.signal, correlation, rng), correlation)
        columns = [_sample_start(column, correlation, rng) for column in self.signal.T]
        return Start(np.transpose(columns), correlation)

    def __repr__(self) -> str:
        return f"Sample(n={len(self.signal)}, model={self.model})"


def _sample_start(signal: Floats, correlation: float, rng: np.random.Generator) -> Floats:
    vector = CPU.sample_normal((1, len(signal)), signal.dtype, rng)
    moments = CPU.combine_blocks(
        vector,
        BlockList([CPU.transfer_from_host(signal, signal.dtype)]),
        np.array([correlation]),
        base=vector,
        base_weight=math.sqrt(1 - correlation**2),
    )
    CPU.scale_block(vector, math.sqrt(len(signal) / moments.squared_norm), vector)
    return CPU.transfer_to_host(vector)[0]
