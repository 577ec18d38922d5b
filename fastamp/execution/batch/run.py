"""One algorithm's run on a batch: the arguments that its kernel shares, and its results."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastamp.algorithms import Algorithm, RunOptions, Status
from fastamp.backends.cpu import CPU
from fastamp.backends.denoiser import KernelDenoiser
from fastamp.execution.scheduled.pinning import orient_outliers
from fastamp.execution.scheduled.start import CorrelatedStart
from fastamp.execution.sign import select_eigenvector_sign
from fastamp.execution.trace import ZERO_SCORE
from fastamp.priors import GaussianMixture, Prior
from fastamp.utils.types import Floats
from fastamp_kernels import trial as kernels
from fastamp_kernels.denoisers import IDENTITY
from fastamp_kernels.rows import allocate_rows

from .samples import SampleBatch

#: The entries in one vector of each step. That bounds a kernel's memory at about 100 MB.
MAX_STEP_ENTRY_COUNT = 1 << 21
#: The status for each way in which a kernel can end a run.
STATUSES = {
    kernels.ITERATION_LIMIT: Status.ITERATION_LIMIT,
    kernels.CONVERGED: Status.CONVERGED,
    kernels.COLLAPSED: Status.COLLAPSED,
}


class TrialResult(NamedTuple):
    """The fields of a `Result` that a sweep keeps."""

    overlap: Floats
    mse: Floats
    status: Status
    iterations: int


def build_empty_result(status: Status) -> TrialResult:
    """Return the result of a run that made no estimate."""
    return TrialResult(np.array([ZERO_SCORE.overlap]), np.array([ZERO_SCORE.mse]), status, 0)


def convert_to_mixture(prior: Prior) -> kernels.Mixture | None:
    """Return `prior` as the kernels take it, or `None` if its denoiser is written in Python."""
    denoiser = prior.build_denoiser(1.0)
    if not (isinstance(prior, GaussianMixture) and isinstance(denoiser, KernelDenoiser)):
        return None
    kind = IDENTITY if prior.is_linear else denoiser.kind
    return kernels.Mixture(kind, prior.means, prior.variances, prior.weights)


class BatchRun:
    """`results` starts as `None` for every trial. The kernels take at most `step_count` steps."""

    def __init__(
        self, batch: SampleBatch, algorithm: Algorithm, options: RunOptions, step_count: int
    ) -> None:
        self.batch, self.options, self.step_count = batch, options, step_count
        self.results: list[TrialResult | None] = [None] * len(batch)
        #: The sign of each eigenvector, or 0 if it is not used.
        self.signs = np.zeros(len(batch))
        self._algorithm = algorithm
        self._scores = np.empty((len(batch), step_count, 2))
        self._endings = np.zeros((len(batch), 2), np.int64)
        self._bases = allocate_rows((2, batch.row_count), batch.n)
        starts, eigenvectors = batch.inner_starts, batch.samples.eigenvectors
        self._start_products = batch.compute_mean_products(starts, eigenvectors).tolist()

    def orient_eigenvector(self, trial: int, overlap: float) -> None:
        """Choose one eigenvector's sign as a workspace does, for its assumed `overlap`."""
        batch, (prior,), correlation = self.batch, self._algorithm.priors, self.options.correlation
        if prior.symmetric:
            self.signs[trial] = -1 if self._start_products[trial] < 0 else 1
            return
        vector = batch.convert_to_block(batch.rotated_eigenvectors[trial])
        if correlation is None:
            self.signs[trial] = select_eigenvector_sign(CPU, vector, prior, overlap)
        else:
            start = batch.convert_to_block(batch.samples.starts[trial])
            pins = orient_outliers(
                CPU, [vector], np.array([overlap]), prior, CorrelatedStart(start, 1.0, correlation)
            )
            self.signs[trial] = np.sign(pins.signal_products[0])

    def call_kernel(
        self, kernel: Callable[..., None], trials: list[int], *arguments: Any
    ) -> Floats:
        """Run `kernel` on `trials`, and return the code that each ended with."""
        algorithm, indices = self._algorithm, np.array(trials, np.int64)
        samples = self.batch.get_samples(algorithm.is_linear)
        inputs = self._bases, self.signs, convert_to_mixture(*algorithm.priors), self.options.tol
        kernel(samples, indices, *inputs, self._scores, self._endings, *arguments)
        return self._endings[indices, 1]

    def store_result(self, trial: int, status: Status, is_repeated: bool = False) -> None:
        """Keep a trial's scores. With `is_repeated`, its last lasts until the iteration limit."""
        scores, limit = self._scores[trial, : self._endings[trial, 0]], self.options.iterations
        if is_repeated:
            scores = scores.take(np.arange(limit), axis=0, mode="clip")
        if status is not Status.ITERATION_LIMIT or len(scores) == limit:
            curves = scores.T.copy()
            self.results[trial] = TrialResult(curves[0], curves[1], status, len(scores))
