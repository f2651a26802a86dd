"""Commands at one size and at ten times that size, with a cold cache: CPU seconds and peak memory."""

import contextlib
import tempfile
from collections import defaultdict
from pathlib import Path

import pandas as pd
from timing import command, process

# This process stays small, since on Linux a child's peak memory starts at its parent's.
IMPORT_SURVEY = f"import sys; sys.path[0] = {str(Path(__file__).parent)!r}; import survey"


def growth() -> pd.DataFrame:
    rows: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for size in (1, 10):
        process("-c", f"{IMPORT_SURVEY}; survey.write_table({2000 * size})")
        bench = "bench --optimizers gwo,sho --suite cec2022 --dim 20 --functions 2,7,11"
        for name, line in {
            "bench, evaluations": f"{bench} --evaluations {20_000 * size}",
            "bench, population": f"{bench} --population {500 * size} --iterations 30",
            "bench, runs": f"{bench} --runs {100 * size} --evaluations 5000 --out study",
            "report, runs": "report study",
            "tune, rows": "tune long.csv --model mlp --optimizers random --evaluations 10 --out tuned",
            "predict, rows": "predict tuned long.csv",
            "report, rows": "report tuned",
            "select, rows": "select long.csv --classifier knn --evaluations 100 --test-size 0.3 --out selected",
        }.items():
            used = command(line, tempfile.mkdtemp(dir="."))
            rows[name] |= {f"seconds, {size}x": used.seconds, f"MB, {size}x": used.megabytes}
    return pd.DataFrame.from_dict(rows, orient="index")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        print(growth().round(1).to_string())
