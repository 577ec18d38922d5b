"""`fastamp estimate`: estimating the signal in a symmetric matrix or a data table in a file."""

import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from typer import Argument, Option

from fastamp import CorrectAMP, SpikedModel, estimation, state_evolution
from fastamp.experiments.progress import open_stage_bar
from fastamp.io import NamedMatrix, read_matrix
from fastamp.io.errors import ContentError
from fastamp.io.structure import require_finite, require_symmetric
from fastamp.io.validation import is_square
from fastamp.priors import SparseGaussian
from fastamp.priors.fitting import select_prior
from fastamp.priors.joint import select_mixtures

from . import options as opt
from .compilation import compile_concurrently
from .estimate_files import OutputPaths
from .estimate_report import print_report, summarize_estimate
from .output import print_json
from .report import check_plot_options, save_and_report_figure
from .specs import PRIOR_CONSTRUCTORS, parse_prior

_FILE_HELP = (
    "A symmetric matrix, or a data table of samples by features: .npy, .npz, .mtx, .mat, .parquet, "
    ".bed, .h5ad, or text such as .csv."
)
_OUTPUT_HELP = "Write the components, or a data table's scores, to this .npy or .csv file."
_LOADINGS_HELP = "Write a data table's loadings to this .npy or .csv file."
_UNCERTAINTY_HELP = "Write each row's posterior_std and row_scale to this .npy or .csv file."
_PRIOR_HELP = f"The signal's prior: {' | '.join(PRIOR_CONSTRUCTORS)}."
_SYMMETRIC_HELP = "Whether the file has a symmetric matrix, or a data table."
_CENTER_HELP = "Subtract the mean of each column of a data table."
_SCALE_HELP = "Divide each column of a data table by its standard deviation."
_SAMPLE_COUNT_HELP = "The matrix is a Gram, covariance or correlation matrix of this many samples."
_VARIABLE_HELP = "The variable of a .mat or .npz file, such as Problem.A, or the layer of a .h5ad."
_HEADER_HELP = "Whether the first row of a text table has the column names."
_INDEX_HELP = "The column of a text or .parquet table that has the row names."
_NO_INDEX_HELP = "The first column is a feature, even if it resembles row IDs."
_DROP_HELP = "Omit this column of a text or .parquet table. May be repeated."
_PLOT_HELP = "Also draw the spectrum, and the priors or a data table's components, in this image."
_READING, _WRITING = "reading", "writing"


def estimate(
    file: Annotated[Path, Argument(help=_FILE_HELP)],
    output: Annotated[Path | None, Option("--output", "-o", help=_OUTPUT_HELP)] = None,
    loadings: Annotated[
        Path | None, Option(help=_LOADINGS_HELP, show_default="beside the output")
    ] = None,
    uncertainty: Annotated[Path | None, Option(help=_UNCERTAINTY_HELP)] = None,
    prior: Annotated[
        str | None, Option(metavar="SPEC", help=_PRIOR_HELP, show_default="learned")
    ] = None,
    rank: Annotated[
        int | None, Option(help="The number of spikes.", show_default="learned")
    ] = None,
    symmetric: Annotated[
        bool | None, Option(help=_SYMMETRIC_HELP, show_default="symmetric if square")
    ] = None,
    center: Annotated[bool | None, Option(help=_CENTER_HELP, show_default="center")] = None,
    scale: Annotated[bool, Option("--scale", help=_SCALE_HELP)] = False,
    sample_count: Annotated[int | None, Option(help=_SAMPLE_COUNT_HELP)] = None,
    variable: Annotated[str | None, Option(metavar="NAME", help=_VARIABLE_HELP)] = None,
    header: Annotated[bool | None, Option(help=_HEADER_HELP, show_default="detected")] = None,
    index_column: Annotated[
        str | None, Option(metavar="NAME", help=_INDEX_HELP, show_default="detected")
    ] = None,
    no_index_column: Annotated[bool, Option("--no-index-column", help=_NO_INDEX_HELP)] = False,
    drop_column: Annotated[list[str] | None, Option(metavar="NAME", help=_DROP_HELP)] = None,
    seed: opt.Seed = 0,
    plot: Annotated[Path | None, Option(help=_PLOT_HELP)] = None,
    as_json: opt.Json = False,
) -> None:
    """Find the spikes of a symmetric matrix or a data table, and estimate their signals."""
    user_prior = None if prior is None else parse_prior(prior)
    if no_index_column and index_column is not None:
        raise ValueError("--index-column and --no-index-column conflict; pass one")
    index: str | Literal[False] | None = False if no_index_column else index_column
    check_plot_options(plot, table_path=file)
    paths = OutputPaths(output, loadings, uncertainty)
    paths.validate(file)

    with (
        compile_concurrently(_fit_example_priors),
        _format_content_errors(),
        open_stage_bar([_READING, *estimation.STAGES, _WRITING]) as report_stage,
    ):
        content = read_matrix(
            file,
            variable=variable,
            symmetric=symmetric,
            header=header,
            index_column=index,
            drop_columns=drop_column or (),
        )
        is_table = symmetric is False or not is_square(content.matrix.shape)
        with _explain_invalid_entries(content, file, is_table):
            if is_table:
                _reject_options(file, "a data table", {"--sample-count": sample_count is not None})
                paths = paths.add_default_loadings()
                paths.validate(file)
            else:
                table_options = {"--loadings": loadings, "--center": center, "--scale": scale}
                _reject_options(file, "a symmetric matrix", table_options)
            report_stage(estimation.STAGES[0], 0)
            # The report's notes repeat each warning.
            with warnings.catch_warnings(action="ignore", category=estimation.EstimationWarning):
                result = estimation.estimate(
                    content.matrix,
                    prior=user_prior,
                    rank=rank,
                    symmetric=symmetric,
                    sample_count=sample_count,
                    center=center,
                    scale=scale,
                    rng=seed,
                    progress=report_stage,
                )
        report_stage(_WRITING, 0)
        paths.write_estimate(result, content)
    (print_json if as_json else print_report)(summarize_estimate(result, content))
    if plot:
        from fastamp.experiments.plots import plot_estimate

        save_and_report_figure(plot_estimate(result), plot)


def _fit_example_priors() -> None:
    """Call the kernels that follow the measurement, which do not depend on the input's type."""
    rng, overlap = np.random.default_rng(0), 0.9
    points = rng.choice([-1, 1], (2, 500)) + rng.standard_normal((2, 500)) / 3
    select_prior(math.sqrt(overlap) * points[0], overlap, None)
    select_mixtures(3 * points, rng)
    prior = SparseGaussian(0.5)
    prior.denoise(points[0], 1.0)
    state_evolution(SpikedModel(4.0, prior=prior), CorrectAMP(prior))


@contextmanager
def _format_content_errors() -> Iterator[None]:
    try:
        yield
    except ContentError as error:
        raise ValueError(error.format_message("command_line")) from None


@contextmanager
def _explain_invalid_entries(content: NamedMatrix, file: Path, is_table: bool) -> Iterator[None]:
    """Name the file's invalid entry after a failure. `estimate` validates, so once suffices."""
    try:
        yield
    except ValueError:
        require_finite(content, file, is_table)
        if not is_table:
            require_symmetric(content, file)
        raise


def _reject_options(file: Path, kind: str, options: Mapping[str, object]) -> None:
    for name, value in options.items():
        if value:
            raise ValueError(f"{file} has {kind}, to which {name} does not apply; omit {name}")
