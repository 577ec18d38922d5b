"""The files that `fastamp estimate` writes."""

import sys
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fastamp.estimation import Estimate
from fastamp.io import NamedMatrix, write_components
from fastamp.io.writing import validate_output_path, write_columns


class OutputPaths(NamedTuple):
    """The path of each output option, or None."""

    output: Path | None
    loadings: Path | None
    uncertainty: Path | None

    def add_default_loadings(self) -> OutputPaths:
        """Put the loadings of "scores.csv" in "scores.loadings.csv", unless they have a path."""
        if self.loadings or not self.output:
            return self
        return self._replace(loadings=self.output.with_stem(f"{self.output.stem}.loadings"))

    def validate(self, input_path: Path) -> None:
        """Raise if a path cannot be written, or would replace the input or another output."""
        paths = {option: path for option, path in self._asdict().items() if path}
        for option, path in paths.items():
            validate_output_path(path, input_path, f"--{option}")
        for (option, path), (other_option, other_path) in combinations(paths.items(), 2):
            if path.resolve() == other_path.resolve():
                raise ValueError(f"{path} is both --{option} and --{other_option}; use two paths")

    def write_estimate(self, result: Estimate, content: NamedMatrix) -> None:
        row_names, values, posterior_std = content.names, result.components, result.posterior_std
        if result.loadings is not None:
            row_names, values = content.row_names, result.scores
            posterior_std = replace(result, components=posterior_std).scores
            if self.loadings:
                write_components(self.loadings, result.loadings, content.column_names)
        if self.output:
            write_components(self.output, values, row_names)
        if self.uncertainty:
            header = [f"posterior_std_{index + 1}" for index in range(result.rank)]
            columns = np.column_stack([posterior_std, result.row_scale])
            write_columns(self.uncertainty, columns, [*header, "row_scale"], row_names)
        for path in filter(None, self):
            print(f"Saved {path}", file=sys.stderr)
