"""Plot a saved sweep, a phase diagram, thresholds or a spectrum: `fastamp plot`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from fastamp.experiments import read_sweep
from fastamp.models import RectangularModel
from fastamp.theory import compute_rectangular_limits

from . import options as opt
from .report import check_plot_options, save_and_report_figure
from .specs import parse_grid, parse_noise, parse_prior

app = Typer(
    help="Plot a saved sweep, a phase diagram, thresholds or a spectrum.", no_args_is_help=True
)

_QUANTITY_HELP = "mse, overlap, magnetization, replica-overlap or free-energy."
_FAMILY_HELP = "A prior's spec with {} for the parameter, such as discrete:0,1:1,{}."
_VALUES_HELP = "The parameter's values: comma-separated numbers or ranges FIRST:LAST:COUNT."
_DEFAULT_FAMILY = "sparse-gaussian:{}"


@app.command("sweep")
def save_sweep_plot(
    file: Annotated[Path, Argument(help="A file saved by a sweep, complete or partial.")],
    output: opt.ImagePath = Path("sweep.png"),
    against: opt.AxisName = "snr",
) -> None:
    """Plot mse and overlap from a saved sweep."""
    from fastamp.experiments.plots import plot_scores

    check_plot_options(output, against, file)
    table = read_sweep(file, per_iteration=against == "iteration")
    save_and_report_figure(plot_scores(table, against.replace("-", "_")), output)


@app.command("phases")
def save_phase_plot(
    noise: opt.NoiseSpec = "semicircle",
    quantity: Annotated[str, Option(help=_QUANTITY_HELP)] = "mse",
    max_snr: Annotated[float, Option(help="The upper limit of both axes.")] = 6.0,
    output: opt.ImagePath = Path("phases.png"),
) -> None:
    """Plot the Bayes estimator's regimes over assumed and true snr."""
    from fastamp.experiments.plots import plot_phase_diagram

    save_and_report_figure(
        plot_phase_diagram(parse_noise(noise), quantity.replace("-", "_"), max_snr), output
    )


@app.command("thresholds")
def save_threshold_plot(
    noise: opt.NoiseSpec = "semicircle",
    prior: Annotated[str, Option(metavar="SPEC", help=_FAMILY_HELP)] = _DEFAULT_FAMILY,
    values: Annotated[
        str | None, Option(metavar="GRID", help=_VALUES_HELP, show_default="0.005:0.4:40")
    ] = None,
    output: opt.ImagePath = Path("thresholds.png"),
) -> None:
    """Plot the impossible, hard and easy phases against a prior's parameter."""
    from fastamp.experiments.plots import plot_thresholds

    if "{}" not in prior:
        raise ValueError(
            f"--prior must contain {{}} for the parameter, as in {_DEFAULT_FAMILY}, got {prior!r}"
        )
    check_plot_options(output)
    ax = plot_thresholds(
        parse_noise(noise),
        lambda value: parse_prior(prior.replace("{}", repr(value))),
        None if values is None else parse_grid("--values", values),
        "density" if prior == _DEFAULT_FAMILY else f"p in {prior.replace('{}', 'p')}",
    )
    save_and_report_figure(ax, output)


@app.command("spectrum")
def save_spectrum_plot(
    noise: opt.ModelNoiseSpec = None,
    snr: opt.Snr = 4.0,
    aspect_ratio: opt.AspectRatio = None,
    output: opt.ImagePath = Path("spectrum.png"),
) -> None:
    """Plot the noise's spectrum, and the outliers that a spike creates.

    With --aspect-ratio they are the squared singular values, and the top outlier.
    """
    from fastamp.experiments.plots import plot_spectrum, predicted_outliers

    model = opt.make_model(snr, noise, "sphere", aspect_ratio, None)
    if isinstance(model, RectangularModel):
        limit = compute_rectangular_limits(model)
        ax = plot_spectrum(model.spectrum, [limit.top_singular_value**2] * (limit.row_overlap > 0))
        ax.set_xlabel("squared singular value")
    else:
        ax = plot_spectrum(model.noise, predicted_outliers(model.noise, snr))
    save_and_report_figure(ax, output)
