"""Process-wide settings. The command line owns its process; the library leaves these to its caller."""

import atexit
import gc
import sys
from pathlib import Path


def configure() -> None:
    """Call before JAX starts its backend."""
    spare_the_collector()

    import jax

    from jaxopt_meta.runtime.allocator import configure_allocator
    from jaxopt_meta.runtime.cache import configure_compilation_cache

    configure_allocator()
    configure_compilation_cache()

    # Batches run on threads of our own, so handing each call to another thread only costs time.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    sys.path.append(str(Path.cwd()))  # for --optimizers my_module:MyOptimizer


def spare_the_collector() -> None:
    """Imports and tracing make many objects that stay alive. Scanning them often, and at the end, gains nothing."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
