"""Parse distributions, numbers and grids from command-line arguments."""

from collections.abc import Callable, Mapping

import numpy as np

from fastamp import priors, spectra
from fastamp.theory.rectangular import build_white_spectrum
from fastamp.utils.validation import check_count

_MAX_RANGE_COUNT = 1_000_000

# Each colon precedes a parameter: NAME is one number, and NAME,... is a list.
NOISE_CONSTRUCTORS: dict[str, Callable[..., spectra.Spectrum]] = {
    "semicircle": spectra.Semicircle,
    "rademacher": spectra.Rademacher,
    "uniform": spectra.Uniform,
    "marchenko-pastur:RATIO": spectra.MarchenkoPastur,
    "quartic:MU": spectra.Quartic,
    "sextic": spectra.Sextic,
    "potential:COEFFICIENTS,...": spectra.Potential,
    "interpolated:T": spectra.Interpolated,
    "empirical:VALUES,...": spectra.Empirical,
    "empirical:VALUES,...:WEIGHTS,...": spectra.Empirical,
}
_SQUARED_NOISE_CONSTRUCTORS: dict[str, Callable[..., spectra.Spectrum | None]] = {
    "white": lambda: None,
    **NOISE_CONSTRUCTORS,
}
PRIOR_CONSTRUCTORS: dict[str, Callable[..., priors.Prior]] = {
    "sphere": priors.Sphere,
    "rademacher": priors.Rademacher,
    "sparse-gaussian:DENSITY": priors.SparseGaussian,
    "discrete:VALUES,...": priors.Discrete,
    "discrete:VALUES,...:WEIGHTS,...": priors.Discrete,
    "gaussian-mixture:MEANS,...:VARIANCES,...:WEIGHTS,...": priors.GaussianMixture,
}


def parse_noise(text: str) -> spectra.Spectrum:
    """Parse a spectrum spec such as `uniform` or `marchenko-pastur:0.25`."""
    return _parse_distribution("noise", text, NOISE_CONSTRUCTORS)


def parse_squared_noise(text: str) -> spectra.Spectrum | None:
    """Parse the squared singular values of rectangular noise. `white` gives `None`.

    `empirical` values are taken as they are. The other spectra have mean 0, and are mapped to mean
    1: `marchenko-pastur` to that of a sample covariance matrix, and the rest to start at 0.
    """
    match _parse_distribution("noise", text, _SQUARED_NOISE_CONSTRUCTORS):
        case spectra.MarchenkoPastur(ratio):
            return build_white_spectrum(ratio)
        case None | spectra.Empirical() as noise:
            return noise
        case noise:
            return 1 + noise / -noise.support[0]


def parse_prior(text: str) -> priors.Prior:
    """Parse a prior spec such as `rademacher` or `sparse-gaussian:0.1`."""
    return _parse_distribution("prior", text, PRIOR_CONSTRUCTORS)


def parse_number(name: str, text: str) -> float:
    """Parse one number for the option `name`."""
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{name} must be a number, not {text!r}") from None


def parse_grid(name: str, text: str) -> list[float]:
    """Parse comma-separated numbers and ranges FIRST:LAST:COUNT for the option `name`."""
    values = []
    for item in text.split(","):
        match [parse_number(name, field) for field in item.split(":")]:
            case [value]:
                values.append(value)
            case [first, last, count]:
                if check_count(f"the count of {name}", count) > _MAX_RANGE_COUNT:
                    raise ValueError(
                        f"the count of {name} must be at most {_MAX_RANGE_COUNT:,}, got {count:g}"
                    )
                points = np.linspace(first, last, int(count))
                # Rounded, so that 0.3 in a range is the same cell as the literal 0.3.
                values += [float(f"{point:.14g}") for point in points]
            case _:
                raise ValueError(
                    f"a range of {name} must have the form FIRST:LAST:COUNT, not {item!r}"
                )
    return values


def parse_init(text: str) -> str | float:
    """Parse `--init`: "spectral", "random" or a correlation."""
    if text in ("spectral", "random"):
        return text
    return parse_number("init, unless spectral or random,", text)


def _parse_distribution[Distribution](
    option: str, text: str, constructors: Mapping[str, Callable[..., Distribution]]
) -> Distribution:
    name, *arguments = text.strip().lower().replace("_", "-").split(":")
    forms = [form for form in constructors if form.split(":")[0] == name]
    if not forms:
        raise ValueError(f"unknown {option} {text!r}; choose from {'  '.join(constructors)}")
    for form in forms:
        if len(parameters := form.split(":")[1:]) == len(arguments):
            return constructors[form](*map(_parse_parameter, parameters, arguments, strict=True))
    raise ValueError(f"the {option} {name} must have the form {' or '.join(forms)}, not {text!r}")


def _parse_parameter(form: str, text: str) -> float | list[float]:
    name, _, ellipsis = form.partition(",")
    return parse_grid(f"each of {name}", text) if ellipsis else parse_number(name, text)
