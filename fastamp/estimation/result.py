"""What `estimate` returns, and the warning that it may issue."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastamp.algorithms import Status
from fastamp.operators.table import Table, convert_to_table
from fastamp.priors import Prior
from fastamp.spectra import Spectrum
from fastamp.utils.types import Floats


class EstimationWarning(UserWarning):
    """`estimate` replaced the prior that it was given, or its eigensolver did not converge."""


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """The spikes of an M × N matrix, strongest first.

    A table is about `column_center` + (`scores` @ `loadings`.T/√N)/`column_scale`. The attributes
    from `loadings` on are `None` or empty for a symmetric matrix.

    Attributes
    ----------
    components : ndarray of shape (M, rank)
        The posterior mean of each signal of mean square 1, multiplied by `row_scale`. For a table
        these are the rows' signals.
    posterior_std : ndarray of shape (M, rank)
        The posterior standard deviation of each entry. It is NaN where `predicted_overlap` is.
    row_scale : ndarray of shape (M,)
        The factor, of mean square 1, by which each row and column was multiplied to equalize the
        noise. The other attributes describe the result. It is all ones where the noise is even,
        and for a table, whose components are returned to its own scale.
    row_names : pandas.Index or None
        The labels of the rows, if the matrix was a DataFrame.
    strength : ndarray of shape (rank,)
        The signed θ of each spike.
    eigenvalues : ndarray of shape (rank,)
        The outlier of each spike. For a table it is a squared singular value.
    predicted_overlap : ndarray of shape (rank,)
        Each component's squared cosine with its signal. It is NaN if `fits` is false, and for a
        component that is not separated from the noise.
    spectral_overlap : ndarray of shape (rank,)
        The same for the eigenvector, which is PCA's estimate.
    priors : tuple of Prior
        The prior that was used for each component, or its marginal under a joint one.
    methods : tuple of str
        The algorithm that produced each component.
    statuses : tuple of Status
        Why each algorithm stopped.
    noise : Spectrum
        The measured bulk. For a table it is a spectrum of squared singular values.
    fits : bool
        Whether the matrix is consistent with the model.
    notes : tuple of str
        Each departure from the model's predictions, in words.
    spectral_components : ndarray of shape (M, rank)
        The eigenvectors or left singular vectors, in the scale of `components`: PCA's estimate.
    loadings : ndarray of shape (N, rank) or None
        The posterior mean of each signal of the columns, as `components` is of the rows.
    column_names : pandas.Index or None
        The labels of the columns, if the table was a DataFrame.
    column_overlap : ndarray of shape (rank,) or None
        `predicted_overlap` for `loadings`.
    column_priors : tuple of Prior
        `priors` for `loadings`.
    column_center, column_scale : ndarray of shape (N,) or None
        What was subtracted from each column, and the factor that `scale` then applied.
    unused_columns : ndarray of int
        The indices of the constant or empty columns. Their loadings are zero.
    projection : callable or None
        What `transform` uses.
    """

    components: Floats
    posterior_std: Floats
    row_scale: Floats
    row_names: Any
    strength: Floats
    eigenvalues: Floats
    predicted_overlap: Floats
    spectral_overlap: Floats
    priors: tuple[Prior, ...]
    methods: tuple[str, ...]
    statuses: tuple[Status, ...]
    noise: Spectrum
    fits: bool
    notes: tuple[str, ...]
    spectral_components: Floats
    loadings: Floats | None = None
    column_names: Any = None
    column_overlap: Floats | None = None
    column_priors: tuple[Prior, ...] = ()
    column_center: Floats | None = None
    column_scale: Floats | None = None
    unused_columns: Floats = field(default_factory=lambda: np.empty(0, int))
    projection: Callable[[Table], Floats] | None = None

    @property
    def rank(self) -> int:
        """The number of spikes."""
        return len(self.strength)

    @property
    def snr(self) -> Floats:
        """θ² for each spike, in the matrix's own units."""
        return self.strength**2

    @property
    def scores(self) -> Floats:
        """`components` in the matrix's units, as PCA's scores are."""
        return self.components * (np.abs(self.strength) / len(self.components) ** 0.5)

    def transform(self, matrix: Any) -> Floats:
        """Estimate the signals of new rows of a table.

        Parameters
        ----------
        matrix : array_like, DataFrame or sparse matrix of shape (row_count, N)
            Rows that `estimate` did not see, with the same columns. NaN is a missing value.

        Returns
        -------
        ndarray of shape (row_count, rank)
            Their posterior means, in the scale of `components`.
        """
        if self.projection is None or self.loadings is None:
            raise TypeError("transform needs the estimate of a table, not of a symmetric matrix")
        table, names = convert_to_table(matrix), self.column_names
        if table.shape[1] != len(self.loadings):
            raise ValueError(f"matrix must have {len(self.loadings)} columns, got {table.shape[1]}")
        if not (names is None or table.column_names is None or names.equals(table.column_names)):
            raise ValueError("matrix must have the columns of column_names, in that order")
        return self.projection(table)

    def to_frame(self, loadings: bool = False) -> Any:
        """Return the components as a table.

        Parameters
        ----------
        loadings : bool, default False
            Whether to return a table's `loadings` instead, with `column_names` as the index.

        Returns
        -------
        pandas.DataFrame
            A column for each component, with `row_names` as its index.
        """
        import pandas as pd

        columns = [f"component_{index + 1}" for index in range(self.rank)]
        if not loadings:
            return pd.DataFrame(self.components, self.row_names, columns)
        if self.loadings is None:
            raise ValueError("a symmetric matrix has no loadings")
        return pd.DataFrame(self.loadings, self.column_names, columns)

    def __repr__(self) -> str:
        accuracy = np.round(self.predicted_overlap, 3) if self.fits else "unknown"
        strength = ", ".join(f"{theta:.4g}" for theta in self.strength)
        return f"Estimate(rank={self.rank}, strength=[{strength}], predicted_overlap={accuracy})"
