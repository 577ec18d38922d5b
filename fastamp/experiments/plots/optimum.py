"""Compute the Bayes-optimal scores of the models that a sweep's table names."""

# Lets `inspect.signature` read annotations that name the lazily imported pandas.
from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from fastamp import priors, spectra
from fastamp.experiments.names import parse_name
from fastamp.models import SpikedModel
from fastamp.theory import ReplicaSolution, solve_replica
from fastamp.theory.boundary_values import has_atoms

if TYPE_CHECKING:
    from pandas import DataFrame

#: The solutions by snr. A single one is constant along the horizontal axis.
type OptimalCurve = dict[float, ReplicaSolution]

_POINT_COUNT = 101


def compute_optimal_curves(
    table: DataFrame, against: str, models: Iterable[SpikedModel]
) -> list[OptimalCurve]:
    """Return a curve for each noise and prior, and for each snr unless `against` is "snr"."""
    curves = []
    for noise, prior, snrs in _find_covered_models(table, models):
        is_dense = against == "snr" and len(snrs) > 1
        # The optimum jumps at a first-order transition, so the table's grid is too coarse.
        grids = [np.linspace(snrs[0], snrs[-1], _POINT_COUNT)] if is_dense else np.vstack(snrs)
        curves += [
            {snr: solve_replica(SpikedModel(snr, noise, prior)) for snr in grid.tolist()}
            for grid in grids
        ]
    return curves


def _find_covered_models(
    table: DataFrame, models: Iterable[SpikedModel]
) -> Iterator[tuple[spectra.Spectrum, priors.Prior, list[float]]]:
    """Yield each known noise and prior to which the formula applies, with its ascending snrs."""
    symmetric_models = [model for model in models if isinstance(model, SpikedModel)]
    known_noises = {str(model.noise): model.noise for model in symmetric_models}
    known_priors = {str(model.prior): model.prior for model in symmetric_models}
    if "aspect_ratio" in table:
        table = table[table["aspect_ratio"].isna()]
    for (noise_name, prior_name), snrs in table.groupby(["noise", "prior"], sort=False)["snr"]:
        noise = known_noises.get(str(noise_name)) or parse_name(str(noise_name), spectra)
        prior = known_priors.get(str(prior_name)) or parse_name(str(prior_name), priors)
        if noise and prior and not has_atoms(noise):
            yield noise, prior, sorted(set(snrs))
