"""Format the names in a sweep's table as plot labels."""

import re

from .figures import escape_mathtext

# Each estimator's command-line name, class name and display name.
_ESTIMATOR_NAMES = (
    ("gaussian-amp", "GaussianAMP", "Gaussian AMP"),
    ("gaussian-spectral", "GaussianSpectral", "Gaussian spectral"),
    ("bayes", "MismatchedBayes", "mismatched Bayes"),
    ("optimal-spectral", "OptimalSpectral", "optimal spectral"),
    ("correct-amp", "CorrectAMP", "correct AMP"),
    ("oamp", "OAMP", "OAMP"),
)
_LABELS_BY_OPTION = {option: text for option, _, text in _ESTIMATOR_NAMES}
_LABELS_BY_CLASS = {
    **{name: text for _, name, text in _ESTIMATOR_NAMES},
    **{name: name.lower() for name in ("Semicircle", "Uniform", "Quartic", "Sextic")},
    **{name: name.lower() for name in ("Interpolated", "Empirical", "Discrete")},
    "RectangularOAMP": "OAMP",
    "Rademacher": "Rademacher",
    "MarchenkoPastur": "Marchenko–Pastur",
    "Sphere": "spherical",
    "SparseGaussian": "sparse Gaussian",
    "GaussianMixture": "Gaussian mixture",
}
_OPTION_PATTERN = re.compile(rf"^({'|'.join(_LABELS_BY_OPTION)})(?: at ([\d.e+-]+))?(?=$|, )")
_CONSTRUCTOR_PATTERN = re.compile(rf"\b({'|'.join(_LABELS_BY_CLASS)})\((\))?")


def format_label(name: object) -> str:
    """Replace the built-in names in `name` with display names, and escape mathtext."""
    text = _OPTION_PATTERN.sub(
        lambda match: _LABELS_BY_OPTION[match[1]] + (f", λ = {match[2]}" if match[2] else ""),
        str(name),
    )
    text, call_count = _CONSTRUCTOR_PATTERN.subn(
        lambda match: _LABELS_BY_CLASS[match[1]] + " (" * (not match[2]), text
    )
    if call_count:
        text = re.sub(r"(?<=\w)=", " = ", text.replace("assumed_snr=", "λ="))
    return escape_mathtext(text)
