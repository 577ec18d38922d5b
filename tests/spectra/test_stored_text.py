"""Saved sweeps store a spectrum's repr and hash its description, so neither may change."""

import pytest

from fastamp.experiments.parameters import describe_parameters
from fastamp.spectra import Rademacher, Sextic, Spectrum, Uniform

# Recorded output, not to be regenerated.
UNIT_WEIGHT = "weights=6c3c396ed6b5c36dcae172271f462051b1266b851e92df3deea8ac65478fd712"
ZERO_REPR = "Empirical(1 values in [0, 0], fc62429c)"
ZERO_TEXT = (
    "empirical(eigenvalues=af5570f5a1810b7af78caf4bc70a660f0df51e42baf91d4de5b2328de0e83dfc,"
    f"{UNIT_WEIGHT})"
)
CASES = {
    "zero": (0 * Uniform(), ZERO_REPR, ZERO_TEXT),
    "negative zero": (-0.0 * (Uniform() - 3), ZERO_REPR, ZERO_TEXT),
    "shifted zero": (
        0 * Uniform() + 3,
        f"(1.0 * {ZERO_REPR} + 3.0)",
        f"affine(spectrum={ZERO_TEXT},scale=1.0,shift=3.0)",
    ),
    "sum with zero": (
        Uniform() + 0 * Sextic(),
        f"(Uniform() + {ZERO_REPR})",
        f"free-sum(first=uniform(),second={ZERO_TEXT})",
    ),
    "scale underflow": (
        1e-200 * (1e-200 * Uniform() + 1),
        "Empirical(1 values in [1e-200, 1e-200], e8b64891)",
        "empirical(eigenvalues=b3c124df20a75f04136d0399635f52356cd5b08aacc76ceafd94b799e5ba3159,"
        f"{UNIT_WEIGHT})",
    ),
    "affine map of a sum": (
        0.5 * (Uniform() + Rademacher()) - 1,
        "(0.5 * (Uniform() + Rademacher()) + -1.0)",
        "affine(spectrum=free-sum(first=uniform(),second=rademacher()),scale=0.5,shift=-1.0)",
    ),
}


@pytest.mark.parametrize("spectrum, expected_repr, expected_text", CASES.values(), ids=CASES)
def test_repr_and_description_match_recorded_text(spectrum, expected_repr, expected_text):
    assert repr(spectrum) == expected_repr
    assert describe_parameters(spectrum) == (expected_text, ())


def test_repr_omits_cached_values():
    class Custom(Spectrum):
        def __init__(self):
            self.support = (0, 1)

        def density(self, x):
            return 2 * x

    spectrum = Custom()
    _ = spectrum.gaps, spectrum.edge_stieltjes, spectrum.moments(2), spectrum.eigenvalues(2)
    assert repr(spectrum) == "Custom(support=(0, 1))"
