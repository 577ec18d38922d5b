"""Choosing the weights and the step by the variance that each explains in held-out columns."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastamp.measurement.singular import measure_singular_values
from fastamp.utils.types import Floats

from ..channel import combine_rows
from ..held_out import DEFAULT_STEP, FOLD_COUNT, PCA_Z_SCORE
from .iteration import Iteration, State
from .signals import restore_side
from .weighted import Pair, WeightedTable

# A fold is this many runs of adjacent columns, since neighbors often share their noise.
_RUNS_PER_FOLD = 5
# A score's standard error falls as one over the root of the number of held-out columns.
_MIN_TEST_COLUMN_COUNT = 400
# This adds about 0.1% to the 2.3% at which weights that gain nothing are taken.
_SECOND_TEST_Z_SCORE = 3.0


class _Fold(NamedTuple):
    """The iteration on the training columns, and the unweighted test columns."""

    training: WeightedTable
    variances: Pair[Floats]
    iteration: Iteration
    test: WeightedTable

    def compute_basis(self, state: State, rank: int) -> Floats:
        """Return orthonormal rows that span the rows' estimate."""
        estimate, _ = restore_side(self.training, self.variances, self.iteration, state, 0)
        rows = estimate.components.T[:rank]
        values, vectors = np.linalg.eigh((rows @ rows.T).astype(float))
        return combine_rows((vectors[:, values > 0] / np.sqrt(values[values > 0])).T, rows)

    def score_basis(self, basis: Floats) -> Floats:
        """Return each test column's squared norm in the span of `basis`."""
        return np.sum(self.test.multiply_vectors(basis, 1).astype(float) ** 2, axis=0)

    def score_diagonal(self, basis: Floats) -> Floats:
        """Return the part of `score_basis` that pairs each entry with itself."""
        prepared, view = self.test.prepared, self.test.view
        norms = prepared.expand_vectors(np.sqrt(np.einsum("li,li->i", basis, basis)), 0)
        return view.transform(view.row_scale * norms).sum_squares()[1][prepared.indices[1]]


def select_weighting(
    operators: list[WeightedTable], variances: Pair[Floats], rank: int, rng: np.random.Generator
) -> WeightedTable:
    """Return the first operator, unless a later one's PCA is significantly better."""
    if len(operators) == 1 or not operators[0].has_entries:
        return operators[-1]

    def score_pca(operator: WeightedTable) -> Floats:
        parts = [np.zeros((2, 0))]
        for fold in _generate_folds(operator, variances, rank, rng):
            basis = fold.compute_basis(State(), rank)
            parts.append(np.array([fold.score_basis(basis), fold.score_diagonal(basis)]))
        return np.hstack(parts)

    best, best_scores = operators[0], score_pca(operators[0])
    for operator in operators[1:]:
        scores = score_pca(operator)
        total, diagonal = scores - best_scores
        # A noisy row's own variance rewards a component that lies on it, which row weights prevent.
        # The rest of such a component's score has heavy tails, so the test is Wilcoxon's.
        if np.ptp(operator.weights[0]):
            is_better = _is_gain(_compute_signed_ranks(total - diagonal), PCA_Z_SCORE)
        else:  # a few noisy columns can hide a gain in all the others from the sum
            ranks = _compute_signed_ranks(total)
            is_better = _is_gain(total, PCA_Z_SCORE) or _is_gain(ranks, _SECOND_TEST_Z_SCORE)
        if is_better:
            best, best_scores = operator, scores
    return best


def select_step(
    operator: WeightedTable,
    variances: Pair[Floats],
    iteration: Iteration,
    start: State,
    rank: int,
    rng: np.random.Generator,
) -> int:
    """Return the last step that gains a standard error, or 0 if PCA is significantly better."""
    count = len(iteration.measurement.strength)
    folds = list(_generate_folds(operator, variances, count, rng, iteration.active))
    if not folds:
        return DEFAULT_STEP

    def score_states(states: list[State]) -> Floats:
        pairs = zip(folds, states, strict=True)
        return np.concatenate([f.score_basis(f.compute_basis(state, rank)) for f, state in pairs])

    states = [fold.iteration.transfer_priors(iteration, start) for fold in folds]
    scores, step = score_states(states), DEFAULT_STEP
    if _is_gain(score_states([State()] * len(folds)) - scores, PCA_Z_SCORE):
        return 0
    while True:
        pairs = zip(folds, states, strict=True)
        states = [next(fold.iteration.generate_states(state), state) for fold, state in pairs]
        previous, scores = scores, score_states(states)
        if not _is_gain(scores - previous, 1.0):
            return step
        step += 1


def _compute_signed_ranks(values: Floats) -> Floats:
    return np.sign(values) * (1 + np.abs(values).argsort().argsort())


def _is_gain(differences: Floats, z_score: float) -> bool:
    if len(differences) < 2:
        return False
    return bool(differences.sum() > z_score * differences.std(ddof=1) * math.sqrt(len(differences)))


def _generate_folds(
    operator: WeightedTable,
    variances: Pair[Floats],
    count: int,
    rng: np.random.Generator,
    active: Floats | None = None,
) -> Iterator[_Fold]:
    """Yield the folds in which the training columns leave noise beside `count` components."""
    row_count, column_count = operator.shape
    unweighted = WeightedTable(operator.prepared, (np.ones(row_count), np.ones(column_count)))
    run_count = min(_RUNS_PER_FOLD * FOLD_COUNT, column_count)
    labels = np.arange(column_count) * run_count // column_count % FOLD_COUNT
    fold_count = math.ceil(FOLD_COUNT * _MIN_TEST_COLUMN_COUNT / column_count)
    for label in range(min(fold_count, FOLD_COUNT, column_count)):
        is_test = labels == label
        training = operator.select_columns(~is_test)
        if count + 1 < min(training.shape):
            iteration = Iteration(training, measure_singular_values(training, count), rng, active)
            test = unweighted.select_columns(is_test)
            yield _Fold(training, (variances[0], variances[1][~is_test]), iteration, test)
