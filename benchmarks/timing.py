"""CPU time, of a call in this process or of a new process with all its threads and children."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple


def timed(function: Callable[..., Any], *args: Any) -> tuple[float, Any]:
    """Seconds, and what it returns."""
    began = time.process_time()
    result = function(*args)
    return time.process_time() - began, result


class Usage(NamedTuple):
    seconds: float
    megabytes: float
    output: str
    wall: float


def process(*line: str, cache: str = "") -> Usage:
    settings = {"JAX_COMPILATION_CACHE_DIR": cache, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    began = time.perf_counter()
    with Path("output").open("w") as output, Path("messages").open("w") as messages:
        child = subprocess.Popen([sys.executable, *line], env=os.environ | settings, stdout=output, stderr=messages)
    _, child.returncode, used = os.wait4(child.pid, 0)
    wall = time.perf_counter() - began
    if child.returncode:
        raise SystemExit(Path("messages").read_text())
    return Usage(used.ru_utime + used.ru_stime, used.ru_maxrss / 1e3, Path("output").read_text(), wall)


def command(line: str, cache: str) -> Usage:
    if (out := Path(line.partition("--out ")[2] or "none")).exists():
        shutil.rmtree(out)
    return process("-m", "jaxopt_meta", *line.split(), cache=cache)
