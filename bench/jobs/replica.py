"""These benchmarks time the replica formula, on new objects so that no cache is warm."""

import copy

import numpy as np

import fastamp as fa
from bench.catalog import Case, benchmark, grid
from bench.inputs import NOISE_SPECTRA, PRIORS

# Other benchmarks fill the caches of the shared objects.
_NOISES, _PRIORS = copy.deepcopy((NOISE_SPECTRA, PRIORS))


class _UserPrior(fa.priors.Prior):
    def sample(self, n, rng):
        return rng.choice([-1.0, 1.0], n)

    def denoise(self, r, gain):
        value = np.tanh(r)
        return value, 1 - value**2


_NOISES["free-sum"] = fa.spectra.Uniform() + 0.5 * fa.spectra.Semicircle()
_NOISES["gapped-free-sum"] = fa.spectra.Rademacher() + 0.3 * fa.spectra.Semicircle()
_PRIORS["user"] = _UserPrior()


@benchmark(
    "replica-point",
    smoke=grid(noise="quartic", prior="sparse"),
    check=grid(noise="quartic", prior="sparse", threads=1),
    quick=grid(noise=list(_NOISES), prior=["rademacher", "sparse"])
    + grid(noise="quartic", prior="user"),
)
def build_replica_point_case(noise, prior):
    def solve_point():
        model = fa.SpikedModel(1.5, *copy.deepcopy((_NOISES[noise], _PRIORS[prior])))
        return fa.theory.solve_replica(model).overlap

    return Case(solve_point, 1, "points")


@benchmark("replica-phase-diagram", smoke=grid(size=2), quick=grid(size=50))
def build_replica_phase_diagram_case(size):
    def solve_grid():
        noise = fa.spectra.Quartic(0.0)
        return [
            fa.theory.solve_replica(fa.SpikedModel(snr, noise, prior)).overlap
            for prior in map(fa.priors.SparseGaussian, np.linspace(0.01, 0.5, size))
            for snr in np.linspace(0.05, 1.5, size)
        ]

    return Case(solve_grid, size**2, "points")


@benchmark("replica-thresholds", smoke=[{}], quick=[{}])
def build_replica_thresholds_case():
    def find_information_threshold():
        noise, prior = fa.spectra.Quartic(0.0), fa.priors.SparseGaussian(0.1)
        return fa.theory.find_thresholds(noise, prior).information

    return Case(find_information_threshold, 1, "calls")
