"""Dividing the columns of a text or Parquet table into row names, features and dropped columns."""

import re
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from fastamp.io.errors import NO_INDEX_COLUMN, ColumnError, make_drop_argument, make_index_argument
from fastamp.io.named_matrix import NamedMatrix
from fastamp.io.options import ReadOptions
from fastamp.io.patterns import (
    is_enumeration,
    is_evenly_spaced,
    is_integral,
    is_isolated,
    is_similar,
)
from fastamp.io.validation import require_matrix

_SAMPLE_ROW_COUNT, _SAMPLE_COLUMN_COUNT = 1000, 9
# A random order of this many values is increasing with probability 1/10! = 3e-7.
_MIN_PATTERN_LENGTH = 10
_MAX_LISTED_COUNT = 10
# "sample_id" and "SampleID" match, and "lipid" does not.
_ID_NAME = re.compile(r"(?i:(.*[\W_])?id|[fie]id|id[\W_].*|index|unnamed: \d+)|.*[a-z]I[Dd]")
_ENTITY_NAME = re.compile(
    r"(sample|subject|patient|participant|individual|case|cell|gene|obs|observation|record|row|)"
    r"[\W_]*(id|name|names|number|num|no|nr|key|)\W?",
    re.IGNORECASE,
)
# `birth_year` is a label, and `visits_per_year` a quantity.
_LABEL_NAME = re.compile(
    r"(?!.*[\W_](per|of)[\W_])(.*[\W_])?(year|yr|date|timestamp|code|zip|label)", re.IGNORECASE
)
# Under these names integers may be IDs or a quantity, so the other columns must decide.
_UNCERTAIN_NAME = re.compile(
    r"[\W\d]*|(?-i:[A-Z]+)|.*(id|code|number|key|accession|serial|entrez)|(.*[\W_])?(no|nr|num|ref"
    r"|pk|account|client|customer|employee|household|item|marker|member|order|person|plot|probe"
    r"|product|respondent|site|snp|specimen|station|store|student|user|variant)\W?",
    re.IGNORECASE,
)
_LEADING_ZERO = re.compile(r"0\d")
_FORMATTED_NUMBER = re.compile(r"[-+(<>]?[$€£]? ?-?\d+([\s,.']\d{3})*([.,]\d+)?\s?[-%$€£)]?")


class ColumnSource(Protocol):
    """A table whose columns are read on demand."""

    names: list[str] | None
    is_text: list[bool]
    row_count: int
    label_indices: list[int]  # the columns that the format marks as row labels

    def read_labels(self, index: int, row_count: int | None = None) -> list[str]:
        """Return the first cells of a column as text, by default all."""

    def read_sample(self, index: int, row_count: int) -> np.ndarray:
        """Return the first values of a column, with NaN for those that are not numbers."""

    def read_values(self, indices: list[int]) -> np.ndarray:
        """Return the values of numeric columns."""


def assemble_table(source: ColumnSource, options: ReadOptions) -> NamedMatrix:
    """Read the features of `source`, and its row names. No column is omitted silently."""
    dropped = {index for name in options.drop_columns for index in _find_columns(source, name)}
    indices = [index for index in range(len(source.is_text)) if index not in dropped]
    labels = [index for index in source.label_indices if index not in dropped]
    require_matrix((source.row_count, len(indices)))
    if options.index_column is False:
        labels = name_indices = []
    elif options.index_column is not None:
        name_indices = _find_columns(source, options.index_column)[:1]
    elif [get_name(source, index) for index in indices[:2]] == ["FID", "IID"]:
        labels = indices[:2]
        sample_ids = source.read_labels(labels[1])
        name_indices = labels[1:] if len(set(sample_ids)) == len(sample_ids) else labels
    else:
        name_indices = labels or (indices[:1] if _is_index(source, indices) else [])
    features = sorted(set(indices) - {*labels, *name_indices})
    _reject_text_columns(source, features)
    require_matrix((source.row_count, len(features)), ", besides the names")
    if options.index_column is not False:
        _reject_id_columns(source, features)

    columns = [source.read_labels(index) for index in name_indices]
    if len(columns) > 1:
        columns = [list(map("_".join, zip(*columns, strict=True)))]
    column_names = source.names and [source.names[index] for index in features]
    return NamedMatrix(source.read_values(features), next(iter(columns), None), column_names)


def get_name(source: ColumnSource, index: int) -> str:
    """Return the name by which options and errors refer to a column."""
    return (source.names and source.names[index]) or str(index + 1)


def _find_columns(source: ColumnSource, name: str) -> list[int]:
    names = [get_name(source, index) for index in range(len(source.is_text))]
    # In a header of numbers, a name takes precedence over the number of an unnamed column.
    candidates = source.names if source.names and name in source.names else names
    if name not in candidates:
        raise ColumnError(f"found no column {name!r}; the columns are {list_names(names)}")
    return [index for index, candidate in enumerate(candidates) if candidate == name]


def list_names(names: Sequence[str]) -> str:
    listing = ", ".join(repr(name[:60]) for name in names[:_MAX_LISTED_COUNT])
    omitted_count = len(names) - _MAX_LISTED_COUNT
    return f"{listing} and {omitted_count:,} more" if omitted_count > 0 else listing


def _is_index(source: ColumnSource, indices: list[int]) -> bool:
    """Check whether the first of `indices` has row names. Raise if that is ambiguous."""
    first, *others = indices
    name = get_name(source, first)
    if source.is_text[first]:
        # Prices or percentages are a feature, which is then rejected as text.
        cells = source.read_labels(first, _SAMPLE_ROW_COUNT)
        is_formatted = 2 * sum(bool(_FORMATTED_NUMBER.fullmatch(cell)) for cell in cells) > len(
            cells
        )
        return not is_formatted or any(regex.fullmatch(name) for regex in (_ID_NAME, _ENTITY_NAME))
    values = source.read_sample(first, _SAMPLE_ROW_COUNT)
    is_unique = is_integral(values) and len(np.unique(values)) == len(values)
    if _ID_NAME.fullmatch(name) and is_integral(values[~np.isnan(values)]):
        return True
    if is_unique and _ENTITY_NAME.fullmatch(name):
        return True
    has_label_name = is_integral(values) and any(
        regex.fullmatch(name) for regex in (_ENTITY_NAME, _LABEL_NAME)
    )
    if not (is_unique or has_label_name or _is_progression(values)):
        return False
    others = [index for index in others if not source.is_text[index]][:_SAMPLE_COLUMN_COUNT]
    samples = [source.read_sample(index, len(values)) for index in others]
    is_counter = _is_counter(values)
    may_be_quantity = not (has_label_name or is_counter or _is_dominant(values, samples))
    if may_be_quantity and _is_named_quantity(source, first, values):
        return False
    is_beside_fractions = not all(is_integral(sample[~np.isnan(sample)]) for sample in samples)
    if is_counter and (is_beside_fractions or len(values) >= _MIN_PATTERN_LENGTH):
        return True
    if (
        has_label_name
        or (is_unique and is_beside_fractions)
        or is_counter
        or _is_atypical(values, samples)
    ):
        raise ColumnError(
            f"column {name!r} has numbers that may be row IDs or a feature; pass ",
            make_index_argument(name),
            " for IDs, or ",
            NO_INDEX_COLUMN,
            " for a feature",
        )
    return False


def _is_dominant(values: np.ndarray, samples: list[np.ndarray]) -> bool:
    """Check whether `values` have most of the variance, so that IDs would become a component."""
    finite_samples = [sample[np.isfinite(sample)] for sample in samples]
    return bool(values.var() > sum(sample.var() for sample in finite_samples if len(sample)))


def _is_named_quantity(source: ColumnSource, index: int, values: np.ndarray) -> bool:
    """Check whether neither the name nor the distinct `values` of a column suggest IDs.

    Named columns have their own units, so a difference from the others is no evidence.
    """
    return not (
        _UNCERTAIN_NAME.fullmatch(get_name(source, index))
        or is_enumeration(values)
        or any(map(_LEADING_ZERO.match, source.read_labels(index, len(values))))
    )


def _is_atypical(values: np.ndarray, samples: list[np.ndarray]) -> bool:
    """Check whether distinct `values` differ from all `samples` in range, order or uniqueness."""
    if not samples or len(values) <= 2:
        return len(values) >= _MIN_PATTERN_LENGTH
    if len(values) >= _MIN_PATTERN_LENGTH:
        samples = [sample for sample in samples if len(np.unique(sample)) > 0.9 * len(values)]
    return (
        not any(is_similar(values, sample) for sample in samples)
        or not any((abs(sample) >= abs(values).min() / 10).any() for sample in samples)
        or is_isolated(values, np.concatenate(samples))
    )


def _is_counter(values: np.ndarray) -> bool:
    return len(values) > 2 and any(
        np.array_equal(values, start + np.arange(len(values))) for start in (0, 1)
    )


def _is_progression(values: np.ndarray) -> bool:
    return len(values) >= _MIN_PATTERN_LENGTH and is_evenly_spaced(values)


def _reject_text_columns(source: ColumnSource, features: list[int]) -> None:
    if not (indices := [index for index in features if source.is_text[index]]):
        return
    names = [get_name(source, index) for index in indices]
    example = max(source.read_labels(indices[0], _SAMPLE_ROW_COUNT), key=len)[:40]
    subject = f"column {names[0]!r} has" if len(names) == 1 else f"columns {list_names(names)} have"
    is_edge_list = len(source.is_text) <= 3 and all(source.is_text[:2])
    raise ColumnError(
        f"{subject} text, such as {example!r}; write plain numbers, or pass ",
        make_drop_argument(names[:_MAX_LISTED_COUNT]),
        ", or ",
        make_index_argument(names[0]),
        " for the row names" + ", or save an edge list as its adjacency matrix" * is_edge_list,
    )


def _reject_id_columns(source: ColumnSource, features: list[int]) -> None:
    """Raise for a further column of numeric IDs, which would dominate the components."""
    for index in features:
        if _ID_NAME.fullmatch(name := get_name(source, index)):
            values = source.read_sample(index, _SAMPLE_ROW_COUNT)
            if is_integral(values) and len(np.unique(values)) == len(values):
                raise ColumnError(
                    f"column {name!r} has distinct integers under the name of an ID; pass ",
                    make_index_argument(name),
                    " or ",
                    make_drop_argument([name]),
                    ", or rename it if it is a feature",
                )
