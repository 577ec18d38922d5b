"""Define the options that are common to several commands."""

from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Annotated

from typer import Option

from fastamp.algorithms import Algorithm
from fastamp.experiments.paper import ESTIMATOR_NAMES, RECTANGULAR_ESTIMATOR_NAMES, estimators
from fastamp.models import RectangularModel, SpikedModel
from fastamp.models.rectangular import Model
from fastamp.priors import Sphere

from .specs import (
    NOISE_CONSTRUCTORS,
    PRIOR_CONSTRUCTORS,
    parse_noise,
    parse_prior,
    parse_squared_noise,
)

_NOISE_HELP = f"The noise's spectrum: {' | '.join(NOISE_CONSTRUCTORS)}."
_MODEL_NOISE_HELP = f"{_NOISE_HELP} With --aspect-ratio: of the squared singular values, or white."
_NOISE_DEFAULT = "uniform, or white with --aspect-ratio"
_ASPECT_RATIO_HELP = "Make the matrix rectangular, with this many rows per column"
_COLUMN_PRIOR_HELP = "The prior of the columns' signal, with --aspect-ratio."
_PRIOR_HELP = f"The signal's prior: {' | '.join(PRIOR_CONSTRUCTORS)}."
_GRID_HELP = "comma-separated numbers or ranges FIRST:LAST:COUNT"
_ASSUMED_SNR_HELP = "The snr that the Gaussian and Bayes estimators assume"
_ASSUMED_SNR_DEFAULT = "the true snr"

Snr = Annotated[float, Option("--snr", help="The true snr.")]
Snrs = Annotated[str, Option("--snr", metavar="GRID", help=f"The true snr: {_GRID_HELP}.")]
AssumedSnr = Annotated[
    float | None,
    Option("--assumed-snr", help=f"{_ASSUMED_SNR_HELP}.", show_default=_ASSUMED_SNR_DEFAULT),
]
AssumedSnrs = Annotated[
    str | None,
    Option(
        "--assumed-snr",
        metavar="GRID",
        help=f"{_ASSUMED_SNR_HELP}: {_GRID_HELP}.",
        show_default=_ASSUMED_SNR_DEFAULT,
    ),
]
NoiseSpec = Annotated[str, Option("--noise", metavar="SPEC", help=_NOISE_HELP)]
NoiseSpecs = Annotated[
    list[str] | None, Option("--noise", metavar="SPEC", help=f"{_NOISE_HELP} May be repeated.")
]
ModelNoiseSpec = Annotated[
    str | None,
    Option("--noise", metavar="SPEC", help=_MODEL_NOISE_HELP, show_default=_NOISE_DEFAULT),
]
ModelNoiseSpecs = Annotated[
    list[str] | None,
    Option(
        "--noise",
        metavar="SPEC",
        help=f"{_MODEL_NOISE_HELP} May be repeated.",
        show_default=_NOISE_DEFAULT,
    ),
]
AspectRatio = Annotated[float | None, Option("--aspect-ratio", help=f"{_ASPECT_RATIO_HELP}.")]
AspectRatios = Annotated[
    str | None,
    Option("--aspect-ratio", metavar="GRID", help=f"{_ASPECT_RATIO_HELP}: {_GRID_HELP}."),
]
ColumnPriorSpec = Annotated[
    str | None,
    Option("--column-prior", metavar="SPEC", help=_COLUMN_PRIOR_HELP, show_default="--prior"),
]
ColumnPriorSpecs = Annotated[
    list[str] | None,
    Option(
        "--column-prior",
        metavar="SPEC",
        help=f"{_COLUMN_PRIOR_HELP} May be repeated.",
        show_default="--prior",
    ),
]
PriorSpec = Annotated[str, Option("--prior", metavar="SPEC", help=_PRIOR_HELP)]
PriorSpecs = Annotated[
    list[str] | None, Option("--prior", metavar="SPEC", help=f"{_PRIOR_HELP} May be repeated.")
]
Estimators = Annotated[
    list[str] | None,
    Option(
        "--estimator",
        "-e",
        metavar="NAMES",
        help=f"Comma-separated names from {', '.join(ESTIMATOR_NAMES)}.",
        show_default="all, but oamp only if a prior is not the sphere",
    ),
]
Size = Annotated[
    float, Option("-n", "--n", "--size", help="The size N or the row count, such as 1e6.")
]
Sizes = Annotated[
    str,
    Option(
        "-n", "--n", "--size", metavar="GRID", help=f"The size N or the row count: {_GRID_HELP}."
    ),
]
Trials = Annotated[int, Option("--trials", help="The number of samples to average.")]
Init = Annotated[
    str, Option("--init", metavar="START", help="spectral, random, or the start's correlation.")
]
Iterations = Annotated[int, Option("--iterations", help="The maximum number of iterations.")]
Tol = Annotated[float, Option("--tol", help="The convergence tolerance; 0 disables the test.")]
Sampler = Annotated[str, Option("--sampler", metavar="NAME", help="haar, fast or dense.")]
Dtype = Annotated[str, Option("--dtype", metavar="NAME", help="float64 or float32.")]
Seed = Annotated[int, Option("--seed", help="The random seed.")]
Workers = Annotated[
    int | None, Option("--workers", help="The number of cores to use.", show_default="all")
]
DaskAddress = Annotated[
    str | None, Option("--dask", metavar="ADDRESS", help="Run on this Dask scheduler's cluster.")
]
PlotPath = Annotated[Path | None, Option("--plot", help="Also plot the scores to this image file.")]
ImagePath = Annotated[Path, Option("--output", "-o", help="The image file: .png, .pdf or .svg.")]
AxisName = Annotated[
    str, Option("--against", metavar="AXIS", help="snr, assumed-snr, aspect-ratio, n or iteration.")
]
PerIteration = Annotated[bool, Option("--per-iteration", help="Print one row per iteration.")]
Json = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]


def make_models(
    snrs: list[float],
    noises: Sequence[str | None],
    priors: Sequence[str],
    aspect_ratios: Sequence[float] = (),
    column_priors: Sequence[str | None] = (None,),
) -> list[Model]:
    """Create a model for each combination. They are rectangular if there are `aspect_ratios`."""
    row_priors = list(map(parse_prior, priors))
    if not aspect_ratios:
        if any(column_priors) or "white" in noises:
            raise ValueError("--column-prior and --noise white need --aspect-ratio")
        spectra = [parse_noise("uniform" if text is None else text) for text in noises]
        return [SpikedModel(snr, *pair) for pair in product(spectra, row_priors) for snr in snrs]
    combinations = product(
        [None if text is None else parse_squared_noise(text) for text in noises],
        row_priors,
        [None if text is None else parse_prior(text) for text in column_priors],
        aspect_ratios,
        snrs,
    )
    return [
        RectangularModel(snr, aspect_ratio, noise, row_prior, column_prior or row_prior)
        for noise, row_prior, column_prior, aspect_ratio, snr in combinations
    ]


def make_model(
    snr: float, noise: str | None, prior: str, aspect_ratio: float | None, column_prior: str | None
) -> Model:
    """Create the one model of a command that has no grid."""
    aspect_ratios = [] if aspect_ratio is None else [aspect_ratio]
    return make_models([snr], [noise], [prior], aspect_ratios, [column_prior])[0]


def make_estimators(
    values: list[str] | None, assumed_snrs: list[float], models: list[Model]
) -> dict[str, Callable[[Model], Algorithm]]:
    """Parse `--estimator`. The default is all, with OAMP only for a nonspherical prior."""
    is_rectangular = isinstance(models[0], RectangularModel)
    if is_rectangular and assumed_snrs:
        raise ValueError(
            "--assumed-snr does not apply with --aspect-ratio: no estimator assumes it"
        )
    if values:
        names = [name.strip().lower().replace("_", "-") for name in ",".join(values).split(",")]
        return estimators(names, assumed_snrs)
    is_spherical = all(prior == Sphere() for model in models for prior in model.priors)
    defaults = RECTANGULAR_ESTIMATOR_NAMES if is_rectangular else ESTIMATOR_NAMES
    return estimators(
        [name for name in defaults if name != "oamp" or not is_spherical], assumed_snrs
    )
