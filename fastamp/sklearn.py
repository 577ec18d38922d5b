"""A scikit-learn transformer on `estimate`. It needs the extra `fastamp[sklearn]`."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.linalg import qr

from fastamp.estimation import estimate
from fastamp.operators.labels import is_frame
from fastamp.operators.table import Table, convert_to_table
from fastamp.utils.types import Floats

try:
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.utils import check_array, check_random_state
    from sklearn.utils.extmath import svd_flip
    from sklearn.utils.validation import check_is_fitted, validate_data
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "fastamp.sklearn needs scikit-learn: pip install 'fastamp[sklearn]'", name=error.name
    ) from error

__all__ = ["AMPPCA"]

# The Gram matrix resolves no singular value under the square root of its rounding error.
_NULL_TOLERANCE = 1e-7


class AMPPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Principal components that are denoised by approximate message passing.

    It centers the columns, and takes dense or sparse input in which NaN is a missing value. The
    scores and the components are those of the data's projection on the spans that `estimate`
    finds, so they have PCA's conventions, and equal PCA's where there is nothing to learn.

    `fit_transform(X)` differs from `fit(X).transform(X)`. Each training row has pulled the
    components toward its own noise. `fit_transform` removes that bias, and `transform` is for rows
    that have none. So the two give scores on the same scale, as a pipeline needs.

    Parameters
    ----------
    n_components : int, optional
        The number of components. By default it is the number that stand clear of the noise, which
        can be zero.
    random_state : int, RandomState or None, default None
        The seed of the priors' fit. `None` is the seed 0.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        Orthonormal directions, by decreasing `explained_variance_`.
    n_components_ : int
        The number of components.
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components_,)
        The variance of the training rows' scores, and its fraction of the total.
    singular_values_ : ndarray of shape (n_components_,)
        The norms of those scores.
    mean_ : ndarray of shape (n_features,)
        The mean of each column's observed entries.
    estimate_ : Estimate
        The result of `estimate`, with its priors and error bars.
    n_features_in_, feature_names_in_
        As in every scikit-learn estimator.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> AMPPCA(5).fit_transform(load_digits().data).shape
    (1797, 5)
    """

    def __init__(self, n_components: int | None = None, random_state: Any = None) -> None:
        self.n_components = n_components
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the components.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : None
            Ignored.

        Returns
        -------
        AMPPCA
            This estimator.
        """
        self._fit_scores(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        """Learn the components, and return the training rows' scores.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : None
            Ignored.

        Returns
        -------
        ndarray of shape (n_samples, n_components_)
            Uncorrelated scores of mean zero.
        """
        return self._fit_scores(X)

    def transform(self, X: Any) -> Floats:
        """Return the scores of new rows.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix of shape (n_samples, n_features)
            Rows that `fit` did not see.

        Returns
        -------
        ndarray of shape (n_samples, n_components_)
            Their scores, denoised under the prior that the training rows gave. That pulls an
            anomalous row toward the clusters; `(X - mean_) @ components_.T` does not.
        """
        check_is_fitted(self)
        table, dtype = self._convert_input(X, reset=False)
        signals = self.estimate_.transform(table) - self._signal_mean
        scores = signals @ self._score_weights
        if len(self._null_components):
            view = table.transform(column_center=self._mean, fill_values=self._mean)
            scores[:, -len(self._null_components) :] = view.multiply_vectors(
                self._null_components, 0
            ).T
        return scores.astype(dtype, copy=False)

    def inverse_transform(self, X: Any) -> Floats:
        """Return the rows that have these scores.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_components_)
            The scores.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            `X @ components_ + mean_`.
        """
        check_is_fitted(self)
        scores = check_array(X, ensure_min_features=0)
        if scores.shape[1] != self.n_components_:
            raise ValueError(
                f"X must have n_components_={self.n_components_} columns, got {scores.shape[1]}"
            )
        return scores @ self.components_ + self.mean_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _convert_input(self, X: Any, reset: bool) -> tuple[Table, Any]:
        """Return the table and the output's dtype. A table's errors name a DataFrame's column."""
        X = validate_data(
            self,
            X,
            reset=reset,
            skip_check_array=is_frame(X),
            accept_sparse=True,
            ensure_all_finite=False,
            ensure_min_samples=2 if reset else 1,
        )
        dtypes = set(X.dtypes) if is_frame(X) else {X.dtype}
        return convert_to_table(X), np.float32 if dtypes == {np.dtype(np.float32)} else np.float64

    def _fit_scores(self, X: Any) -> Floats:
        table, dtype = self._convert_input(X, reset=True)
        count = rank = self.n_components
        if count is not None:
            if isinstance(count, bool) or not isinstance(count, Integral) or count < 0:
                raise ValueError(
                    f"n_components must be a count, or None to learn it, got {count!r}"
                )
            if count > min(table.shape):
                raise ValueError(
                    f"n_components={count} must be at most min(n_samples, n_features), but "
                    f"n_samples={table.shape[0]} and n_features={table.shape[1]}"
                )
            sizes = np.count_nonzero(table.column_variances), np.count_nonzero(table.row_counts)
            rank = min(count, int(min(sizes)))
        seed = (
            0 if self.random_state is None else check_random_state(self.random_state).randint(2**31)
        )
        self.estimate_ = result = estimate(table, rank=rank, symmetric=False, rng=seed)
        self.n_components_ = count = result.rank if count is None else count
        self._signal_mean = result.components.mean(axis=0)
        signals = result.components - self._signal_mean
        row_basis, triangle = qr(signals, mode="economic", check_finite=False)
        # Components past the table's rank are any further orthonormal directions.
        column_basis = np.linalg.qr(
            np.pad(np.asarray(result.loadings), ((0, 0), (0, count - result.rank)))
        ).Q
        centered = table.transform(column_center=table.column_means)
        core = (centered.multiply_vectors(column_basis.T, 0) @ row_basis).T if count else triangle
        left, values, right = np.linalg.svd(np.pad(core, ((0, count - result.rank), (0, 0))))
        components = right @ column_basis.T
        if count:
            left, components = svd_flip(left, components, u_based_decision=False)
        coordinates = (left * values)[: result.rank]
        self._score_weights = np.linalg.pinv(triangle) @ coordinates
        self.components_, self.mean_ = components.astype(dtype), table.column_means.astype(dtype)
        # The training rows do not vary along these, so new rows are only projected on them.
        self._null_components = components[values <= _NULL_TOLERANCE * values.max(initial=0)]
        self._mean, self.singular_values_ = table.column_means, values
        self.explained_variance_ = values**2 / (table.shape[0] - 1)
        self.explained_variance_ratio_ = values**2 / (table.column_variances @ table.column_counts)
        return (row_basis @ coordinates).astype(dtype, copy=False)
