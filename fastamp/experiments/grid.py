"""Build the cells of a sweep: the Cartesian product of models, algorithms and sizes."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

from fastamp.algorithms import Algorithm
from fastamp.execution.spikes.splitting import split_algorithm
from fastamp.models.rectangular import Model, RectangularModel, check_model
from fastamp.utils.validation import check_count, check_type

from .parameters import Description, compute_digest, describe_parameters
from .probes import Prober

type AlgorithmSpec = Algorithm | Callable[[Any], Algorithm]
type AlgorithmSpecs = AlgorithmSpec | Iterable[AlgorithmSpec] | Mapping[str, AlgorithmSpec]


@dataclass(frozen=True, eq=False)
class Cell:
    """Describe one model, algorithm, size and spike, which yield one row of the table.

    `key_columns` are the row's leading columns. `digest` and a probe of `custom_objects` identify
    the cell in a saved sweep. `seed_key` depends only on the model's parameters and `n`.
    """

    model: Model
    algorithm: Algorithm
    n: int
    key_columns: dict[str, Any]
    seed_key: int
    digest: str
    custom_objects: tuple[Any, ...]

    @property
    def sample_key(self) -> tuple[Any, ...]:
        """The model and size columns. Cells with equal keys use the same samples."""
        names = "noise", "prior", "column_prior", "aspect_ratio", "n"
        return *map(self.key_columns.get, names), self.model.snr


def make_cells(
    models: Model | Iterable[Model],
    algorithms: AlgorithmSpecs,
    sizes: float | Iterable[float],
) -> list[Cell]:
    """Create the cells in argument order, without duplicates."""
    unique_sizes = dict.fromkeys(check_count("n", n) for n in _to_nonempty_list("sizes", sizes))
    labeled_specs: list[tuple[Any, Any]] = (
        _to_nonempty_list("algorithms", algorithms.items())
        if isinstance(algorithms, Mapping)
        else [(None, spec) for spec in _to_nonempty_list("algorithms", algorithms)]
    )
    noise_registry, prior_registry = _DistributionRegistry(), _DistributionRegistry()
    label_registry = _NameRegistry()
    cells: dict[tuple[Any, ...], Cell] = {}
    for model in _to_nonempty_list("models", models):
        check_model(model)
        model_columns, descriptions = _describe_model(model, noise_registry, prior_registry)
        model_texts = [description.text for description in descriptions]
        model_objects = sum((description.custom_objects for description in descriptions), ())
        resolved_specs = [
            _resolve_algorithm(label, spec, model, label_registry) for label, spec in labeled_specs
        ]
        for (algorithm, description, label), n in product(resolved_specs, unique_sizes):
            sample_digest = compute_digest(*model_texts, model.snr, n)
            for spike, spike_columns in _describe_spikes(model, algorithm):
                cell = Cell(
                    model,
                    algorithm,
                    n,
                    key_columns={**model_columns, "algorithm": label, **spike_columns, "n": n},
                    seed_key=int(sample_digest, 16),
                    digest=compute_digest(sample_digest, description.text, *spike),
                    custom_objects=model_objects + description.custom_objects,
                )
                cells[cell.sample_key, label, spike] = cell
    return list(cells.values())


def collapse_whitespace(text: object) -> str:
    """Replace each run of whitespace in `str(text)` with one space."""
    return " ".join(str(text).split())


def remove_addresses(text: str) -> str:
    """Remove the memory addresses of default reprs, which differ in each process."""
    return re.sub(r" at 0x[0-9a-fA-F]+(?=>)", "", text)


def _format_name(value: object) -> str:
    return remove_addresses(repr(value))


class _NameRegistry:
    """Assign distinct names to distinct owners: `name`, `name #2`, and so on."""

    def __init__(self) -> None:
        self._owners: dict[str, Hashable] = {}

    def register_name(self, text: object, owner: Hashable) -> str:
        name, suffix = collapse_whitespace(text), 1
        while self._owners.setdefault(name, owner) != owner:
            suffix += 1
            name = f"{collapse_whitespace(text)} #{suffix}"
        return name


class _DistributionRegistry(_NameRegistry):
    """Assign names to spectra or priors. Custom ones are equal if their reprs and probes are."""

    def __init__(self) -> None:
        super().__init__()
        self._cache: dict[int, tuple[Any, str, Description]] = {}

    def register_distribution(self, distribution: Any) -> tuple[str, Description]:
        if id(distribution) not in self._cache:
            text, description = _format_name(distribution), describe_parameters(distribution)
            probe = Prober().compute_probe(description.custom_objects)
            name = self.register_name(text, (description.text, probe))
            self._cache[id(distribution)] = distribution, name, description
        return self._cache[id(distribution)][1:]


def _describe_model(
    model: Model, noise_registry: _DistributionRegistry, prior_registry: _DistributionRegistry
) -> tuple[dict[str, Any], list[Description]]:
    """Return a model's key columns, and the descriptions of its parameters other than `snr`."""
    named = {
        "noise": noise_registry.register_distribution(model.noise)
        if model.noise
        else ("white", Description("white"))
    }
    for column, prior in zip(("prior", "column_prior"), model.priors, strict=False):
        named[column] = prior_registry.register_distribution(prior)
    columns: dict[str, Any] = {column: name for column, (name, _) in named.items()}
    descriptions = [description for _, description in named.values()]
    if isinstance(model, RectangularModel):
        columns["aspect_ratio"] = model.aspect_ratio
        descriptions.append(describe_parameters(model.aspect_ratio))
    return columns | {"snr": model.snr}, descriptions


def _describe_spikes(
    model: Model, algorithm: Algorithm
) -> Iterator[tuple[tuple[int, ...], dict[str, Any]]]:
    """Yield (index,) and the key columns of each spike, or () and those of a scalar snr."""
    if not isinstance(snrs := model.snr, tuple):
        yield (), {"assumed_snr": getattr(algorithm, "assumed_snr", None)}
        return
    for index, item in enumerate(split_algorithm(algorithm, len(snrs))):
        columns = {"snrs": str(list(snrs)), "spike": index, "snr": snrs[index]}
        yield (index,), columns | {"assumed_snr": getattr(item, "assumed_snr", None)}


def _resolve_algorithm(
    label: Any, spec: Any, model: Model, label_registry: _NameRegistry
) -> tuple[Algorithm, Description, str]:
    """Return the algorithm that `spec` defines for `model`, its description and its label."""
    is_factory = callable(spec) and not isinstance(spec, type | Algorithm)
    algorithm = spec(model) if is_factory else spec
    check_type("algorithm", algorithm, Algorithm, "CorrectAMP()")
    description, text = describe_parameters(algorithm), _format_name(algorithm)
    if is_factory:  # one label for all models, since assumed_snr has its own column
        text = re.sub(r"assumed_snr=(\([^)]*\)|[^,)]+)", "assumed_snr=f(model)", text)
    owner = id(spec) if is_factory else (description.text, *map(id, description.custom_objects))
    unique_label = label_registry.register_name(text if label is None else label, owner)
    return algorithm, description, unique_label


def _to_nonempty_list(name: str, values: Any) -> list[Any]:
    is_collection = isinstance(values, Iterable) and not isinstance(values, str)
    items = list(values) if is_collection else [values]
    if not items:
        raise ValueError(f"{name} is empty; pass at least one value")
    return items
