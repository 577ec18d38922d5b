"""The Bayes estimator that assumes Wigner noise."""

from dataclasses import dataclass
from typing import Any

from fastamp.measurement.lanczos_provider import select_provider
from fastamp.measurement.provider import SpectralProvider
from fastamp.operators.conversion import convert_to_operator
from fastamp.utils.types import Floats

from .base import RunOptions
from .contour import decompose_posterior
from .records import PosteriorRecord, Steps
from .spectral import OneShotAlgorithm
from .spike import infer_snr
from .status import Status
from .workspace import Workspace


@dataclass(frozen=True, repr=False)
class MismatchedBayes(OneShotAlgorithm):
    """The mean of xxᵀ under the posterior ∝ exp(√λ·xᵀYx/2) on the sphere, with no sampling.

    That mean is the matrix Σaᵢuᵢuᵢᵀ over Y's eigenvectors, and the scores are the matrix's. A
    run's `estimate` is its leading term √a₁·u₁, which has the same scores as N → ∞.

    Parameters
    ----------
    assumed_snr : float, optional
        λ. By default it is the snr that the outlier and the measured spectrum imply.
    """

    assumed_snr: float | None = None

    def generate_steps(
        self, workspace: Workspace, provider: SpectralProvider, options: RunOptions
    ) -> Steps:
        snr = infer_snr(provider, self.assumed_snr)
        if snr is None:
            return Status.NO_OUTLIER
        yield PosteriorRecord(snr)
        return Status.CONVERGED

    def weights(self, matrix: Any) -> tuple[Floats, Floats]:
        """Compute the posterior mean Σaᵢuᵢuᵢᵀ by a full eigendecomposition.

        Parameters
        ----------
        matrix : array_like, sparse matrix or LinearOperator of shape (N, N)
            Y.

        Returns
        -------
        weights : ndarray of shape (N,)
            The aᵢ, which sum to N, by ascending eigenvalue.
        eigenvectors : ndarray of shape (N, N)
            The unit vectors uᵢ, as columns.
        """
        operator = convert_to_operator(matrix)
        snr = infer_snr(select_provider(operator, 0, self.requires_bulk), self.assumed_snr)
        if snr is None:
            raise ValueError("the matrix has no outlier to measure the snr from; give assumed_snr")
        return decompose_posterior(operator, snr)
