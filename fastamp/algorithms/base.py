"""The base classes of algorithms."""

import math
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from fastamp.measurement.provider import SpectralProvider
from fastamp.priors import Prior
from fastamp.priors.base import check_prior
from fastamp.spectra import Spectrum
from fastamp.utils.validation import check_number, check_snr, check_type
from fastamp_kernels import formulas

from .records import Steps
from .workspace import EstimateMoments, Workspace

_PRIOR_FIELDS = ("prior", "row_prior", "column_prior")


class RunOptions(NamedTuple):
    """The settings of one run or prediction.

    Parameters
    ----------
    iterations : int
        The iteration limit, which the loop enforces.
    tol : float
        The convergence tolerance. Zero disables the test.
    correlation : float or None
        The start's correlation with the signal, or `None` for a spectral start.
    size : float, default inf
        N, or the lesser side of a rectangular matrix, or infinity in a prediction.
    rounding : float, default 2⁻⁵²
        The relative error of a product.
    """

    iterations: int
    tol: float
    correlation: float | None
    size: float = math.inf
    rounding: float = float(np.finfo(float).eps)


class Algorithm:
    """The base class of algorithms: a frozen dataclass that defines `generate_steps`.

    Fields named `prior`, `row_prior`, `column_prior`, `noise` and `assumed_snr` are validated. An
    assumed parameter that is `None` is measured. A sequence `assumed_snr` has an entry for each
    spike of a rank-k model, and `generate_steps` sees one entry at a time.
    """

    #: Whether the update reads more than the latest iterate and the two latest estimates.
    requires_history: ClassVar[bool] = True
    #: Whether it calls `Workspace.apply_filter`, which Monte Carlo state evolution lacks.
    requires_filters: ClassVar[bool] = False
    #: Whether it makes one estimate from the top eigenpair, whatever the start.
    is_one_shot: ClassVar[bool] = False
    #: Whether it is for a rectangular matrix, and so gets a `RectangularWorkspace`.
    is_rectangular: ClassVar[bool] = False

    def __post_init__(self) -> None:
        parameters = vars(self)
        for name in _PRIOR_FIELDS:
            if name in parameters:
                check_prior(name, parameters[name])
        if parameters.get("noise") is not None:
            check_type("noise", parameters["noise"], Spectrum, "spectra.Uniform()")
        if parameters.get("assumed_snr") is not None:
            parameters["assumed_snr"] = check_snr("assumed_snr", parameters["assumed_snr"])

    @property
    def priors(self) -> tuple[Prior, ...]:
        """The assumed prior of each side, or nothing if the algorithm has none."""
        return tuple(vars(self)[name] for name in _PRIOR_FIELDS if name in vars(self))

    @property
    def is_linear(self) -> bool:
        """Whether every estimate is linear in the iterates, so that the basis does not matter."""
        return False

    @property
    def requires_bulk(self) -> bool:
        """Whether the update needs the noise spectrum to be measured."""
        return vars(self).get("noise") is None

    @property
    def requires_all_outliers(self) -> bool:
        """Whether a run needs every isolated eigenpair, and not only the top one."""
        return False

    @property
    def requires_onsager_memory(self) -> bool:
        """Whether a run adds a row to the Onsager memory in each iteration."""
        return False

    def generate_steps(
        self, workspace: Workspace, provider: SpectralProvider, options: RunOptions
    ) -> Steps:
        """Run the update function. The same code serves runs and predictions.

        Parameters
        ----------
        workspace : Workspace
            The operations on iterates and estimates.
        provider : SpectralProvider
            The matrix's noise spectrum and outlier, measured on request.
        options : RunOptions
            The start's correlation, the tolerance and the size.

        Yields
        ------
        StepRecord
            The parameters of each iterate, after the estimate from it has been added.

        Returns
        -------
        Status
            The reason, if the algorithm stops without another estimate.
        """
        raise NotImplementedError

    def __repr__(self) -> str:
        instance: Any = self
        parameters = ((field, getattr(self, field.name)) for field in fields(instance))
        arguments = (
            f"{field.name}={getattr(value, '__name__', None) or repr(value)}"
            for field, value in parameters
            if value is not None
            and not (value is field.default is True)
            and not (field.name == "damping" and value == 0)
        )
        return f"{type(self).__name__}({', '.join(arguments)})"


class PosteriorMeanAlgorithm(Algorithm):
    """An algorithm whose estimates are exact posterior means if its parameters are the true ones.

    Its state evolution then needs only one-dimensional integrals.
    """

    noise: Spectrum | None
    assumed_snr: float | None

    @property
    def is_linear(self) -> bool:
        return all(prior.is_linear for prior in self.priors)

    def is_well_specified(self, priors: Sequence[Prior], noise: Spectrum, snr: float) -> bool:
        """Check whether the assumed parameters equal these true ones, or are measured."""
        is_snr_true = self.assumed_snr is None or math.isclose(snr, self.assumed_snr)
        return self.priors == tuple(priors) and self.noise in (None, noise) and is_snr_true

    def specialize_to_limit(self, snr: float) -> Self:
        """Return the equivalent as N → ∞, where a measured snr is `snr` even with no outlier."""
        instance: Any = self
        return replace(instance, assumed_snr=snr)


def check_damping(damping: Any) -> float:
    """Return the weight of the previous iterate, which must leave some for the new one."""
    if check_number("damping", damping, 0, 1) == 1:
        raise ValueError("damping must be under 1, got 1: it is the previous iterate's weight")
    return float(damping)


def has_estimate_converged(previous: EstimateMoments, latest: EstimateMoments, tol: float) -> bool:
    """Check whether two consecutive estimates differ by under `tol` in relative mean square."""
    product = latest.gram.item(-2)
    return formulas.has_estimate_converged(previous.mean_square, product, latest.mean_square, tol)
