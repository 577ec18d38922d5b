"""This package benchmarks fastamp. See docs/benchmarks.md."""
