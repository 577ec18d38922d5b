"""Create the paper's estimators and OAMP by name."""

from collections.abc import Callable, Iterable
from functools import partial

from fastamp.algorithms import (
    OAMP,
    Algorithm,
    CorrectAMP,
    GaussianAMP,
    GaussianSpectral,
    MismatchedBayes,
    OptimalSpectral,
    RectangularOAMP,
)
from fastamp.models import RectangularModel, SpikedModel
from fastamp.models.rectangular import Model
from fastamp.priors import Sphere

# Mismatched estimators assume Wigner noise and the snr λ. Matched ones use the true model.
_MISMATCHED_FACTORIES: dict[str, Callable[[SpikedModel, float], Algorithm]] = {
    "gaussian-amp": lambda model, assumed_snr: GaussianAMP(model.prior, assumed_snr),
    "gaussian-spectral": lambda model, assumed_snr: GaussianSpectral(assumed_snr),
    "bayes": lambda model, assumed_snr: MismatchedBayes(assumed_snr),
}
_MATCHED_FACTORIES: dict[str, Callable[[SpikedModel], Algorithm]] = {
    "optimal-spectral": lambda model: OptimalSpectral(model.noise),
    "correct-amp": lambda model: CorrectAMP(model.prior, model.noise, model.snr),
    "oamp": lambda model: OAMP(model.prior, model.noise, model.snr),
}
_RECTANGULAR_FACTORIES: dict[str, Callable[[RectangularModel], Algorithm]] = {
    "optimal-spectral": lambda model: RectangularOAMP(Sphere(), Sphere(), model.noise, model.snr),
    "oamp": lambda model: RectangularOAMP(
        model.row_prior, model.column_prior, model.noise, model.snr
    ),
}
RECTANGULAR_ESTIMATOR_NAMES = tuple(_RECTANGULAR_FACTORIES)
ESTIMATOR_NAMES = (*_MISMATCHED_FACTORIES, *_MATCHED_FACTORIES)
PAPER_ESTIMATOR_NAMES = ESTIMATOR_NAMES[:5]


def estimators(
    names: Iterable[str] = PAPER_ESTIMATOR_NAMES, assumed_snrs: Iterable[float] = ()
) -> dict[str, Callable[[Model], Algorithm]]:
    """Create the `algorithms` argument of `sweep` from estimator names.

    Parameters
    ----------
    names : iterable of str, optional
        Any of the mismatched estimators "gaussian-amp", "gaussian-spectral" and "bayes", and the
        matched estimators "optimal-spectral", "correct-amp" and "oamp". The default is the paper's
        five, which excludes "oamp". A rectangular model has only "optimal-spectral" and "oamp".
    assumed_snrs : iterable of float, optional
        Values of the assumed snr λ. Each mismatched estimator gets one entry per value, labeled
        "NAME at λ". By default it gets one entry, which assumes the model's true snr.

    Returns
    -------
    dict of str to callable
        For each label, a function that takes a model and returns the algorithm.

    Raises
    ------
    ValueError
        If a name is unknown.

    Examples
    --------
    >>> from fastamp.experiments import estimators
    >>> list(estimators(["bayes", "correct-amp"], assumed_snrs=[2.0, 3.0]))
    ['bayes at 2.0', 'bayes at 3.0', 'correct-amp']
    """
    snr_values: list[float | None] = list(dict.fromkeys(assumed_snrs)) or [None]
    factories: dict[str, Callable[[Model], Algorithm]] = {}
    for name in names:
        if name in _MATCHED_FACTORIES:
            factories[name] = partial(_make_estimator, name, None)
        elif name in _MISMATCHED_FACTORIES:
            for assumed_snr in snr_values:
                label = name if assumed_snr is None else f"{name} at {assumed_snr}"
                factories[label] = partial(_make_estimator, name, assumed_snr)
        else:
            raise ValueError(
                f"unknown estimator {name!r}; choose from {', '.join(ESTIMATOR_NAMES)}"
            )
    return factories


def _make_estimator(name: str, assumed_snr: float | None, model: Model) -> Algorithm:
    if isinstance(model, RectangularModel):
        if name not in _RECTANGULAR_FACTORIES:
            raise ValueError(
                f"the estimator {name} needs a symmetric model; for a rectangular one choose from "
                f"{', '.join(_RECTANGULAR_FACTORIES)}"
            )
        return _RECTANGULAR_FACTORIES[name](model)
    if name in _MATCHED_FACTORIES:
        return _MATCHED_FACTORIES[name](model)
    return _MISMATCHED_FACTORIES[name](model, model.snr if assumed_snr is None else assumed_snr)
