"""This package defines the benchmarks. Its modules are discovered automatically."""
