"""The scores and parameters of a run or prediction, by iteration."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fastamp.algorithms import Status, StepRecord
from fastamp.algorithms.records import build_matrix
from fastamp.utils.types import Floats
from fastamp_kernels.formulas import compute_mse, compute_overlap


class Score(NamedTuple):
    """⟨x̂, X⟩/N, ‖x̂‖²/N and ‖X‖²/N for one estimate."""

    signal_product: float
    mean_square: float
    signal_mean_square: float = 1.0

    @property
    def overlap(self) -> float:
        """The squared cosine between the estimate and the signal."""
        return compute_overlap(*self)

    @property
    def mse(self) -> float:
        """‖x̂x̂ᵀ − XXᵀ‖²/(2N²)."""
        return compute_mse(*self)


ZERO_SCORE = Score(0.0, 0.0)


class RectangularScore(NamedTuple):
    """The scores of the rows' estimate û and of the columns' v̂."""

    rows: Score
    columns: Score

    @property
    def mean_square(self) -> float:
        """The mean of the two sides' mean squares."""
        return (self.rows.mean_square + self.columns.mean_square) / 2

    @property
    def overlap(self) -> float:
        """The squared cosine between û and u."""
        return self.rows.overlap

    @property
    def mse(self) -> float:
        """‖ûv̂ᵀ − uvᵀ‖²/(2MN)."""
        product, square, signal_square = (a * b for a, b in zip(*self, strict=True))
        return max((signal_square + square) / 2 - product, 0.0)


type AnyScore = Score | RectangularScore


class TraceBuilder:
    """What `run_iterations` has recorded so far. `status` is `None` until the loop ends.

    `zero_score` is the score of the zero estimate.
    """

    def __init__(self, zero_score: AnyScore = ZERO_SCORE) -> None:
        self.scores: list[AnyScore] = []
        self.records: list[StepRecord] = []
        self.status: Status | None = None
        self._zero_score = zero_score

    def get_latest_score(self) -> AnyScore:
        """Return the last score, or that of the zero estimate if there is none."""
        return self.scores[-1] if self.scores else self._zero_score

    def get_scored_records(self) -> list[StepRecord]:
        """Return the records, unless they only describe a start that led to no estimate."""
        return self.records if self.scores else []

    def tabulate_scores(self, min_length: int = 1) -> Floats:
        """Return the overlaps and the mses as two rows, padded with their last values."""
        padding = [self.get_latest_score()] * (min_length - len(self.scores))
        scores = self.scores + padding
        return np.array([[score.overlap for score in scores], [score.mse for score in scores]])

    def tabulate_column_overlaps(self) -> Floats | None:
        """Return the columns' overlaps, or `None` for a symmetric matrix."""
        scores = self.scores or [self._zero_score]
        overlaps = [
            score.columns.overlap for score in scores if isinstance(score, RectangularScore)
        ]
        return np.array(overlaps) if overlaps else None


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """The members that `Result` and `Prediction` share."""

    overlap: Floats | None
    mse: Floats | None
    status: Status
    iterations: int
    _records: Sequence[StepRecord]
    column_overlap: Floats | None = field(default=None, kw_only=True)
    spikes: tuple[Self, ...] = field(default=(), kw_only=True)

    @cached_property
    def mean(self) -> Floats:
        """μ: the multiple of the signal in each iterate."""
        return np.array([record.mean for record in self._get_records()], dtype=float)

    @cached_property
    def covariance(self) -> Floats:
        """Σ: the covariance of the iterates' noise. Entries that are not known are masked."""
        return build_matrix(
            [record.covariance for record in self._get_records()], is_symmetric=True
        )

    @cached_property
    def gram(self) -> Floats:
        """Δ: the mean products of the estimates that were multiplied by Y, masked if not known."""
        return build_matrix([record.gram for record in self._get_records()], is_symmetric=True)

    @cached_property
    def jacobian(self) -> Floats:
        """Φ: the mean derivatives of the estimates by the iterates."""
        return build_matrix([record.jacobian for record in self._get_records()], is_symmetric=False)

    @cached_property
    def onsager(self) -> Floats:
        """B: the Onsager coefficients."""
        return build_matrix([record.onsager for record in self._get_records()], is_symmetric=False)

    def _get_records(self) -> Sequence[StepRecord]:
        if self.spikes:
            raise ValueError(
                "each spike of a rank-k model has its own iterates; use .spikes[index] instead"
            )
        return self._records

    def __repr__(self) -> str:
        summary = f"status={self.status}, iterations={self.iterations}"
        for name in ("overlap", "column_overlap", "mse"):
            if (scores := getattr(self, name)) is not None:
                text = ", ".join(f"{score:.4f}" for score in np.atleast_1d(scores[-1]))
                summary += f", {name}=[{text}]" if self.spikes else f", {name}={text}"
        return f"{type(self).__name__}({summary})"
