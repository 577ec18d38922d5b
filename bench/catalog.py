"""The catalog defines benchmark jobs, registers them and selects them by tier."""

import enum
import importlib
import itertools
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

type Parameters = dict[str, Any]
type CaseBuilder = Callable[..., Case]


class Tier(enum.Enum):
    """A tier is a set of jobs. FULL includes QUICK, which includes CHECK; SMOKE is separate."""

    SMOKE = "smoke"
    CHECK = "check"
    QUICK = "quick"
    FULL = "full"


class Baseline(NamedTuple):
    """A baseline is another implementation, with an optional target speedup over it.

    Unless `needs_warmup` is true, the first call of a slow baseline is its only sample.
    """

    function: Callable[[], Any]
    target: float | None = None
    needs_warmup: bool = False


@dataclass(frozen=True)
class Case:
    """A case holds the callables of one job, with their inputs already built.

    Attributes
    ----------
    candidate : callable
        The fastamp code to time.
    item_count : float
        Number of items that one call processes, for the throughput.
    unit : str
        Plural name of those items.
    baselines : dict of str to Baseline
        Implementations to compare with, by label.
    tolerance : float
        Maximum difference from a baseline's result, relative to its largest absolute entry.
    bytes_read : float, optional
        Memory traffic of one call, for a memory-bound job.
    """

    candidate: Callable[[], Any]
    item_count: float
    unit: str
    baselines: dict[str, Baseline] = field(default_factory=dict)
    tolerance: float = 1e-9
    bytes_read: float | None = None

    @property
    def has_target(self) -> bool:
        return any(baseline.target for baseline in self.baselines.values())

    def verify_result(self, baseline_name: str, actual: Any, expected: Any) -> None:
        """Raise `AssertionError` unless `actual` matches the baseline's result `expected`."""
        np.testing.assert_allclose(
            actual,
            expected,
            rtol=0,
            atol=self.tolerance * np.nanmax(np.abs(expected)),
            equal_nan=False,
            err_msg=f"the result differs from that of baseline {baseline_name!r}",
        )


@dataclass(frozen=True)
class Job:
    """A job is one benchmark with one set of parameters. `threads` is 1 or "all"."""

    name: str
    build_case: CaseBuilder
    parameters: Parameters
    threads: int | str = "all"

    @property
    def id(self) -> str:
        """The id identifies the job in saved history and across revisions."""
        settings = {**self.parameters, "threads": self.threads}
        return f"{self.name}[{','.join(f'{key}={value}' for key, value in settings.items())}]"

    @contextmanager
    def prepare_case(self) -> Iterator[Case]:
        """Build the case, and limit fastamp and BLAS to `threads` inside the context."""
        import fastamp

        # glibc raises its mmap threshold to the largest block freed so far. Raising it now makes
        # the timing independent of earlier jobs.
        np.empty(31 << 20, np.uint8)
        case = self.build_case(**self.parameters)
        if self.threads == "all":
            yield case
        else:
            with fastamp.threads(1), threadpool_limits(1):
                yield case


_REGISTRY: list[tuple[Tier, Job]] = []


def grid(**axes: Any) -> list[Parameters]:
    """Return the Cartesian product of `axes`, each a list or a single value."""
    value_lists = (values if isinstance(values, list) else [values] for values in axes.values())
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*value_lists)]


def benchmark(
    name: str | None = None, /, **tiers: Sequence[Parameters]
) -> Callable[[CaseBuilder], CaseBuilder]:
    """Register a case builder as benchmark `name`, with the parameter sets that each tier adds.

    `name` defaults to the builder's, with hyphens for underscores.
    """

    def register_jobs(build_case: CaseBuilder) -> CaseBuilder:
        job_name = name or build_case.__name__.replace("_", "-")
        for tier_name, parameter_sets in tiers.items():
            for parameters in map(dict, parameter_sets):
                threads = parameters.pop("threads", "all")
                _REGISTRY.append((Tier(tier_name), Job(job_name, build_case, parameters, threads)))
        return build_case

    return register_jobs


def import_job_modules() -> list[str]:
    """Import every module of `bench.jobs`, and return an error message for each that fails."""
    package = importlib.import_module("bench.jobs")
    import_errors = []
    for module in pkgutil.iter_modules(package.__path__, "bench.jobs."):
        try:
            importlib.import_module(module.name)
        except Exception as error:
            import_errors.append(f"cannot import {module.name}: {type(error).__name__}: {error}")
    return import_errors


def get_registered_jobs(tier: Tier) -> dict[str, Job]:
    """Return the jobs of `tier` that the imported modules define, by id."""
    tiers = list(Tier)
    included_tiers = [tier] if tier is Tier.SMOKE else tiers[1 : tiers.index(tier) + 1]
    return {job.id: job for job_tier, job in _REGISTRY if job_tier in included_tiers}


def select_jobs(tier: Tier, keywords: Sequence[str] = ()) -> list[Job]:
    """Return the jobs of `tier` whose id contains any of `keywords`, or all if it is empty.

    Raises `ValueError` if a job module fails to import or no job matches.
    """
    if import_errors := import_job_modules():
        raise ValueError("\n".join(import_errors))
    jobs = [
        job
        for job in get_registered_jobs(tier).values()
        if not keywords or any(keyword in job.id for keyword in keywords)
    ]
    if not jobs:
        raise ValueError(f"no benchmark of the {tier.value} tier matches {list(keywords)}")
    return sorted(jobs, key=lambda job: (job.name, job.parameters.get("n", 0)))
