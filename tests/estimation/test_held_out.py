"""The held-out check against steps whose quality is known."""

import numpy as np
import pytest

from fastamp.estimation.entries import Entries
from fastamp.estimation.equalization import equalize_and_measure
from fastamp.estimation.held_out import select_step
from fastamp.operators.conversion import convert_to_operator

SIZE = 300


@pytest.mark.parametrize(
    ("overlaps", "expected"),
    [
        ([0.9, 0.5, 0.5], 0),
        ([0.5, 0.9, 0.5], 1),
        ([0.5, 0.6, 0.9], 2),
        ([0.8, 0.8, 0.8], 1),
    ],
)
def test_step_nearest_to_signal_is_selected(monkeypatch, overlaps, expected):
    rng = np.random.default_rng(0)
    signal, error = np.linalg.qr(rng.standard_normal((SIZE, 2))).Q.T[:, :, None]
    noise = rng.standard_normal((SIZE, SIZE))
    operator = convert_to_operator((noise + noise.T) / np.sqrt(2 * SIZE) + 3 * signal @ signal.T)
    bases = [np.sqrt(overlap) * signal + np.sqrt(1 - overlap) * error for overlap in overlaps]
    monkeypatch.setattr("fastamp.estimation.held_out._list_bases", lambda *_: bases)
    entries = Entries(operator.get_entries())
    assert (
        select_step(entries, equalize_and_measure(operator, entries, 1, None), 2, rng) == expected
    )
