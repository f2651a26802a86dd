"""Check a device and time it, in under eight minutes on an H100. Needs the `dev` extra, and evosax for that part.

    python benchmarks/check_device.py
    python benchmarks/check_device.py table official

Each result is printed as it comes. Times are wall-clock seconds of whole commands, start-up included.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jaxopt_meta as jm

ROOT = Path(__file__).parent.parent
TABLE = (
    "bench --suite cec2017 --dim 10 --optimizers peao,eao,hloa,po,fla,avoa,hho,woa,sca,mfo "
    "--runs 30 --population 50 --iterations 1000"
)
OFFICIAL = "bench --suite cec2017 --dim 10,30,50,100 --optimizers jso --official"
EVOSAX_FUNCTIONS = (5, 10, 15, 20, 25, 30)


def run_tests() -> bool:
    """Run the golden values of the functions and the optimizers' reference runs."""
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}  # the test processes share the device
    paths = ["tests/problems", "tests/optimizers/test_reference.py"]
    command = [sys.executable, "-m", "pytest", "-q", "-n", "auto", "--maxprocesses", "12", "--tb", "short", *paths]
    if subprocess.run(command, cwd=ROOT, env=environment).returncode:
        print("This device fails the tests. Do not publish results from it.")
        return False
    return True


def time_command(arguments: list[str], cache_directory: str) -> float:
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache_directory}
    start_time = time.perf_counter()
    command = [sys.executable, "-m", "jaxopt_meta", *arguments]
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start_time


def time_table() -> bool:
    """Time the PEAO paper's table with a cold and a warm compilation cache."""
    studies = []
    with tempfile.TemporaryDirectory() as directory:
        for cache_state in ("cold", "warm"):
            seconds = time_command([*TABLE.split(), "--out", f"{directory}/{cache_state}"], f"{directory}/cache")
            study = jm.load_study(f"{directory}/{cache_state}")
            run_seconds = study.cells.groupby("optimizer", sort=False)["run_seconds"].sum().round(2).to_dict()
            evaluation_count = study.runs["evaluations"].sum()
            print(
                f"{cache_state} cache: {seconds:.1f} s for {evaluation_count:,} evaluations; searching: {run_seconds}"
            )
            studies.append(study)
    print(studies[0].origins.to_string(index=False))
    is_repeatable = studies[0].runs.equals(studies[1].runs)
    print(f"same bits in both processes: {is_repeatable}")
    return is_repeatable


def time_official() -> bool:
    """Time jSO under the official rules of CEC2017, at all four dimensions."""
    with tempfile.TemporaryDirectory() as cache_directory:
        print(f"cold cache: {time_command(OFFICIAL.split(), cache_directory):.1f} s")
    return True


def time_evosax() -> bool:
    """Time 30 runs of 100,000 evaluations on CEC2017 at D = 10, each library in a new process.

    evosax takes one function after another, so it runs every fifth and its time is multiplied by five.
    """
    script = ROOT / "benchmarks" / "first_call.py"
    for name in ("de", "pso", "cmaes"):
        figures = {}
        for library, numbers in (("ours", range(1, 31)), ("evosax", EVOSAX_FUNCTIONS)):
            output = subprocess.check_output([sys.executable, script, library, name, "10", *map(str, numbers)])
            figures[library] = json.loads(output)
        for call in ("cold", "warm"):
            ours = figures["ours"][call]
            theirs = figures["evosax"][call]
            print(f"{name}, {call}: {ours:.1f} ns an evaluation, evosax {theirs:.1f} ns, {theirs / ours:.1f}x")
    return True


def main() -> None:
    parts = {"table": time_table, "official": time_official, "evosax": time_evosax, "tests": run_tests}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of {', '.join(parts)}; by default all")
    sys.stdout.reconfigure(line_buffering=True)
    failed_names = []
    for name in parser.parse_args().parts or parts:
        print(f"== {name}")
        try:
            has_passed = parts[name]()
        except subprocess.CalledProcessError as error:
            print(error)
            has_passed = False
        if not has_passed:
            failed_names.append(name)
    if failed_names:
        sys.exit(f"Failed: {', '.join(failed_names)}")


if __name__ == "__main__":
    main()
