"""The public parameters of spectra, priors and algorithms, as text that seeds and digests hash.

This text is part of the sweep format. It contains no class name, private attribute or bytecode, so
it is stable across renames and Python versions.
"""

import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastamp import algorithms, priors, spectra
from fastamp.measurement.bulk import Bulk
from fastamp.spectra.base import Affine, AtomicSpectrum, PointMass

# Normalised arrays can differ in their last bits between platforms.
_ARRAY_MANTISSA_BITS = 40

type _Getter = Callable[[Any], dict[str, Any]]


def _make_getter(*names: str) -> _Getter:
    return lambda value: {name: getattr(value, name) for name in names}


def _make_damped_getter(*names: str) -> _Getter:
    """Omit a `damping` of zero, as the descriptions in saved files do."""
    return lambda value: _make_getter(*names)(value) | {"damping": value.damping or None}


def _get_atoms(spectrum: AtomicSpectrum) -> dict[str, Any]:
    return dict(zip(("eigenvalues", "weights"), spectrum.atoms, strict=True))


def _get_correct_amp_parameters(algorithm: algorithms.CorrectAMP) -> dict[str, Any]:
    parameters = _make_getter("prior", "noise", "assumed_snr")(algorithm)
    return parameters | {"stabilize": None if algorithm.stabilize else "false"}


# Looked up by exact type, since a subclass can override anything.
_BUILT_IN_TYPES: dict[type, tuple[str, _Getter]] = {
    spectra.Semicircle: ("semicircle", _make_getter()),
    spectra.Rademacher: ("rademacher", _make_getter()),
    spectra.Uniform: ("uniform", _make_getter()),
    spectra.MarchenkoPastur: ("marchenko-pastur", _make_getter("ratio")),
    spectra.Quartic: ("quartic", _make_getter("mu")),
    spectra.Sextic: ("sextic", _make_getter()),
    spectra.Potential: ("potential", lambda value: {"coefficients": np.array(value.coefficients)}),
    spectra.Interpolated: ("interpolated", _make_getter("t")),
    spectra.Empirical: ("empirical", _get_atoms),
    PointMass: ("empirical", _get_atoms),
    Bulk: ("empirical", _get_atoms),
    spectra.FreeSum: ("free-sum", _make_getter("first", "second")),
    Affine: ("affine", _make_getter("spectrum", "scale", "shift")),
    priors.Sphere: ("sphere", _make_getter()),
    priors.Rademacher: ("rademacher", _make_getter()),
    priors.Discrete: ("discrete", _make_getter("values", "weights")),
    priors.SparseGaussian: ("sparse-gaussian", _make_getter("density")),
    priors.GaussianMixture: ("gaussian-mixture", _make_getter("means", "variances", "weights")),
    algorithms.CorrectAMP: ("correct-amp", _get_correct_amp_parameters),
    algorithms.GaussianAMP: (
        "gaussian-amp",
        _make_damped_getter("prior", "assumed_snr", "denoiser"),
    ),
    algorithms.OAMP: ("oamp", _make_damped_getter("prior", "noise", "assumed_snr")),
    algorithms.RectangularOAMP: (
        "rectangular-oamp",
        _make_getter("row_prior", "column_prior", "noise", "assumed_snr", "max_degree"),
    ),
    algorithms.AMP: ("amp", _make_getter("denoiser", "onsager", "noise")),
    algorithms.OptimalSpectral: ("optimal-spectral", _make_getter("noise")),
    algorithms.GaussianSpectral: ("gaussian-spectral", _make_getter("assumed_snr")),
    algorithms.MismatchedBayes: ("bayes", _make_getter("assumed_snr")),
}


class Description(NamedTuple):
    """The canonical text of an object's parameters, and the user-defined objects among them.

    `text` has the word "custom" for each of `custom_objects`, which only a probe identifies. A
    user's function is represented by the algorithm that contains it.
    """

    text: str
    custom_objects: tuple[Any, ...] = ()


def describe_parameters(value: Any, owner: Any = None) -> Description:
    """Describe a spectrum, prior or algorithm; or a parameter of the built-in `owner`."""
    if isinstance(value, str | float) or type(value) is int:
        return Description(str(value))
    if isinstance(value, tuple) and all(isinstance(item, float) for item in value):
        return Description(str(value))
    if isinstance(value, np.ndarray):
        mantissas, exponents = np.frexp(value)
        bits = _ARRAY_MANTISSA_BITS
        rounded = np.ldexp(np.rint(np.ldexp(mantissas, bits)), exponents - bits) + 0.0  # no -0.0
        return Description(hashlib.sha256(rounded.astype("<f8").tobytes()).hexdigest())
    if type(value) not in _BUILT_IN_TYPES:
        is_probeable = isinstance(value, spectra.Spectrum | priors.Prior | algorithms.Algorithm)
        return Description("custom", (value if is_probeable else owner,))
    kind, get_parameters = _BUILT_IN_TYPES[type(value)]
    descriptions = {
        name: describe_parameters(parameter, value)
        for name, parameter in get_parameters(value).items()
        if parameter is not None
    }
    arguments = ",".join(f"{name}={item.text}" for name, item in descriptions.items())
    return Description(
        f"{kind}({arguments})",
        tuple(custom for item in descriptions.values() for custom in item.custom_objects),
    )


def compute_digest(*values: str | float) -> str:
    """Hash description texts and numbers to 20 hexadecimal digits."""
    return hashlib.sha256(" ".join(map(str, values)).encode()).hexdigest()[:20]
