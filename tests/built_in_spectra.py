"""One spectrum of each built-in parametric family."""

from fastamp import spectra

SPECTRA = [
    spectra.Semicircle(),
    spectra.Rademacher(),
    spectra.Uniform(),
    spectra.MarchenkoPastur(0.25),
    spectra.Quartic(0.0),
    spectra.Sextic(),
    spectra.Interpolated(0.2),
]
