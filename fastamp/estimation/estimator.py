"""The best estimate from a matrix alone."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from fastamp.operators.rectangular import RectangularOperator
from fastamp.operators.table import convert_to_table
from fastamp.priors import Prior
from fastamp.priors.base import compute_prior_mean
from fastamp.utils.types import Seed
from fastamp.utils.validation import check_count, check_type

from .result import Estimate, EstimationWarning
from .symmetric import estimate_symmetric
from .table.estimator import estimate_table


def estimate(
    matrix: Any,
    *,
    prior: Prior | None = None,
    rank: int | None = None,
    symmetric: bool | None = None,
    sample_count: int | None = None,
    center: bool | None = None,
    scale: bool = False,
    rng: Seed = 0,
    progress: Callable[[str, int], None] | None = None,
) -> Estimate:
    """Estimate the principal components of a table or a symmetric matrix, with nothing else given.

    It equalizes uneven noise, measures its spectrum, finds the outliers, learns the signals' prior,
    and applies the method that is predicted, or found on held-out data, to do best.

    Parameters
    ----------
    matrix : array_like, DataFrame, sparse matrix or LinearOperator of shape (M, N)
        A real table of samples by features, in which NaN is a missing value; or a real symmetric
        matrix. A symmetric DataFrame's columns are matched to its rows by label.
    prior : Prior, optional
        The distribution of the signals' entries; in a table, of the rows' signals. By default it is
        learned.
    rank : int, optional
        The number of spikes. By default it is the number of detected outliers.
    symmetric : bool, optional
        By default a square matrix must be symmetric, and any other is a table. `False` says that a
        square matrix is a table.
    sample_count : int, optional
        Says that `matrix` is a Gram, covariance or correlation matrix of this many samples, with or
        without its diagonal. The overlaps are then with the population's directions.
    center : bool, optional
        Whether to subtract each column's mean from a table. The default does, unless `prior` has a
        mean.
    scale : bool, default False
        Whether to divide each column of a table by its standard deviation.
    rng : int, Generator or None, default 0
        The seed of the prior's fit and of the held-out entries. The rank does not depend on it.
    progress : callable, optional
        For a table, `progress(stage, product_count)` is called after each pass over it. The stages
        are those of `fastamp.estimation.STAGES`.

    Returns
    -------
    Estimate
        The components, with their strengths, error bars and predicted overlaps.

    Warns
    -----
    EstimationWarning
        If the matrix contradicts `prior`, which is then replaced by a learned one, or if the
        eigensolver does not converge.

    Examples
    --------
    >>> import fastamp as fa
    >>> fa.estimate(fa.SpikedModel(9.0).sample(500, rng=0, sampler="dense").matrix).rank
    1
    """
    if prior is not None:
        check_type("prior", prior, Prior, "priors.Rademacher()")
        prior.check_definition()
    rank = None if rank is None else check_count("rank", rank, 0)
    sample_count = None if sample_count is None else check_count("sample_count", sample_count, 2)
    generator = np.random.default_rng(rng)
    if _is_table(matrix, symmetric):
        if sample_count is not None:
            raise ValueError(
                f"sample_count is for a symmetric matrix, got a table of shape {np.shape(matrix)}"
            )
        center = not _has_mean(prior) if center is None else center
        table = convert_to_table(matrix)
        with table.limit_blas_threads():
            result, problems = estimate_table(
                table, prior, rank, center, scale, generator, progress
            )
    elif center or scale:
        raise ValueError(
            "center and scale are for a table; pass symmetric=False if this square matrix is one"
        )
    else:
        result, problems = estimate_symmetric(matrix, prior, rank, sample_count, generator)
    for message in problems:
        warnings.warn(message, EstimationWarning, stacklevel=2)
    return result


def _is_table(matrix: Any, symmetric: bool | None) -> bool:
    if symmetric is not None:
        return not symmetric
    shape = np.shape(matrix)
    return isinstance(matrix, RectangularOperator) or (len(shape) == 2 and shape[0] != shape[1])


def _has_mean(prior: Prior | None) -> bool:
    return prior is not None and abs(compute_prior_mean(prior)) > 1e-9
