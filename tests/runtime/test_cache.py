import os

from jaxopt_meta.runtime.cache import prune_cache

COMPILE_ONE_PROGRAM = """
import warnings, jax
from jaxopt_meta.runtime.cache import configure_compilation_cache
warnings.showwarning = lambda message, *details: print("warning:", message)
configure_compilation_cache()
jax.monitoring.register_event_listener(lambda event, **details: event.endswith("cache_hits") and print("hit"))
jax.jit(lambda x: x + 1)(1.0)
"""


def test_truncated_entry_is_replaced_without_warning(script, tmp_path):
    environment = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache")}
    assert script(COMPILE_ONE_PROGRAM, **environment) == ""
    (entry,) = (tmp_path / "cache").glob("*-cache")
    os.truncate(entry, entry.stat().st_size // 2)
    assert script(COMPILE_ONE_PROGRAM, **environment) == ""
    assert script(COMPILE_ONE_PROGRAM, **environment) == "hit\n"


def test_pruning_deletes_least_recently_used_entries_only(tmp_path):
    for name, access_time in {"old-cache": 1, "used-cache": 9, "new-cache": 5, "notes.txt": 0}.items():
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (access_time, 0))
    prune_cache(tmp_path, 250)
    assert {path.name for path in tmp_path.iterdir()} == {"used-cache", "new-cache", "notes.txt"}
