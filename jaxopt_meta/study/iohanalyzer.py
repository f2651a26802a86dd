"""A study's histories as the CSV file that IOHanalyzer uploads."""

from os import PathLike
from pathlib import Path

import pandas as pd

from jaxopt_meta.study import files
from jaxopt_meta.study.csv_text import format_csv
from jaxopt_meta.study.tables import Study


def export_iohanalyzer(study: Study, path: str | PathLike[str]) -> None:
    """One row per run and checkpoint. Values are errors where the optimum is known, and a run ends where it stopped."""
    ends = study.runs.set_index(["optimizer", "problem", "dim", "run"])["evaluations"].sort_index()
    parts = [b"Evaluation counter,Function values,Function ID,Algorithm ID,Problem dimension,Run ID\n"]
    for label, name, dim in study.cells[["optimizer", "problem", "dim"]].itertuples(index=False):
        history = study.history(label, name, dim) - (study.problems[name, dim].optimum or 0)
        rows = history.melt(ignore_index=False).reset_index()
        rows["evaluations"] = rows["evaluations"].clip(upper=rows["run"].map(ends[label, name, dim]))
        rows = rows.drop_duplicates(["run", "evaluations"])
        table = pd.DataFrame({0: rows["evaluations"], 1: rows["value"], 2: name, 3: label, 4: dim, 5: rows["run"]})
        parts.append(format_csv(table, header=False).encode())
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    files.write(Path(path), b"".join(parts))
