"""The workspace of a run: blocks, and products with an operator."""

import numpy as np

from fastamp.algorithms.workspace import ScheduleRunner
from fastamp.backends.base import Backend
from fastamp.backends.block import Block, BlockList
from fastamp.measurement.provider import SpectralProvider
from fastamp.onsager.filters import Filter
from fastamp.operators.base import Operator
from fastamp.priors import Prior
from fastamp.spectra import Spectrum
from fastamp.utils.types import Floats
from fastamp_kernels.formulas import rescale_filtered

from .block_workspace import BlockWorkspace, Retention
from .posterior import score_posterior
from .scheduled.pinning import orient_outliers
from .scheduled.planning import Planner
from .scheduled.runner import OperatorScheduleRunner
from .scheduled.start import CorrelatedStart


class OperatorWorkspace(BlockWorkspace):
    """`signal` is only scored. `start` is `None` for a spectral start.

    With `checks_model`, correct AMP's assumed parameters are tested before their schedule is used.
    """

    def __init__(
        self,
        operator: Operator,
        provider: SpectralProvider,
        retention: Retention,
        signal: Floats | None = None,
        start: Floats | None = None,
        correlation: float | None = None,
        checks_model: bool = True,
    ) -> None:
        backend, dtype = operator.backend, operator.block_dtype
        signal_block, self._start = (
            None if vector is None else backend.transfer_from_host(vector, dtype)
            for vector in (signal, start)
        )
        super().__init__(backend, operator.size, dtype, signal_block, retention)
        self._operator, self._provider, self._signal = operator, provider, signal
        self._correlation, self._checks_model = correlation, checks_model
        self._eigenvector: Block | None = None

    def orient_eigenvector(self, prior: Prior, overlap: float) -> None:
        vector, start = self._provider.get_top_eigenvector(), self._describe_start()
        pins = orient_outliers(self._backend, [vector], np.array([overlap]), prior, start)
        self._eigenvector = vector
        if not pins.signal_products[0] > 0:
            self._negate_eigenvector(vector)

    def start_schedule(
        self, prior: Prior, noise: Spectrum, assumed_snr: float | None
    ) -> ScheduleRunner | None:
        operator = self._operator
        planner = Planner(operator, self._provider, noise, assumed_snr, self._describe_start())
        if self._checks_model and not planner.is_spectrum_consistent():
            return None
        plan, pins = planner.fit_plan(prior, self._eigenvector)
        if self._checks_model and not planner.is_signal_consistent(prior, plan, pins):
            return None
        return OperatorScheduleRunner(
            self, operator, prior, plan, pins, planner.is_outlier_missing()
        )

    def apply_filter(
        self, weights: Floats, psi: Filter, mean_square: float, carry: float = 0.0
    ) -> float:
        backend, outlier_weight = self._backend, psi.outlier_weight
        source = backend.allocate_block(self._shape, self._dtype)
        backend.combine_blocks(source, BlockList([self._probes[-1], self._iterates[-1]]), weights)
        eigenvector = self._eigenvector if outlier_weight else None
        iterate = self._operator.apply_polynomial(psi.jacobi, psi.coefficients, source, eigenvector)
        ratio = complete_filtered_iterate(
            backend, iterate, eigenvector, outlier_weight, mean_square
        )
        if carry:
            backend.combine_blocks(iterate, self._iterates, np.array([carry]), base=iterate)
        self.append_iterate(iterate)
        return ratio

    def append_posterior(self, assumed_snr: float) -> None:
        estimate, *moments = score_posterior(self._operator, self._signal, assumed_snr)
        self._probes.append(estimate)
        # A vector with ⟨x̂, X⟩² = M and ‖x̂‖⁴ = Q would have the matrix's scores.
        product, mean_square = np.sqrt(np.maximum(moments, 0)).tolist()
        self._score = self._score._replace(signal_product=product, mean_square=mean_square)

    def _describe_start(self) -> CorrelatedStart | None:
        if self._start is None or self._correlation is None:
            return None
        return CorrelatedStart(self._start, self._score.mean_square, self._correlation)

    def _get_start(self) -> Block | None:
        return self._start

    def _get_eigenvector(self, strength: float) -> Block:
        self._eigenvector = self._provider.get_top_eigenvector()
        return self._eigenvector

    def _negate_eigenvector(self, eigenvector: Block) -> Block:
        self._eigenvector = super()._negate_eigenvector(eigenvector)
        return self._eigenvector

    def _compute_product(self, onsager_row: Floats) -> tuple[Block, Floats]:
        return self._operator.apply_block(self._probes[-1]), -onsager_row


def complete_filtered_iterate(
    backend: Backend,
    iterate: Block,
    eigenvector: Block | None,
    outlier_weight: float,
    mean_square: float,
    margin: float = 0.0,
) -> float:
    """Add the `eigenvector` to `iterate` and rescale it, as `Workspace.apply_filter` describes.

    `margin` is added to both mean squares of the returned ratio.
    """
    measured = backend.compute_inner_products(iterate).squared_norm / iterate.shape[1]
    scale, ratio = rescale_filtered(measured, outlier_weight, mean_square, margin)
    # The component along the eigenvector is set to its prediction, which keeps small N stable.
    weights = np.array([scale * outlier_weight if eigenvector else 0.0])
    backend.combine_blocks(
        iterate, BlockList([eigenvector]), weights, base=iterate, base_weight=scale
    )
    return ratio
