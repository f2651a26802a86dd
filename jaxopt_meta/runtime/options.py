"""XLA's compiler options for this package's programs. They are set per program, so the caller's code is unaffected."""

from typing import Any

import jax

CompilerOptions = dict[str, Any]

# The second pass would remove `materialize` too early in jax 0.10.
_DISABLED_CPU_PASSES = "cpu-parallel-task-assigner,cse_barrier_expander"

BACKEND_OPTIONS: dict[str, CompilerOptions] = {
    "cpu": {
        # Each program uses one thread, and batches run in parallel instead: no core waits for another, and rounding
        # does not depend on the number of cores. This scheduler leaves XLA's executor nothing to hand to its pool.
        "xla_cpu_multi_thread_eigen": False,
        "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
        "xla_disable_hlo_passes": _DISABLED_CPU_PASSES,
        # The library kernels for sums are five times slower than XLA's own loops at these sizes.
        "xla_cpu_experimental_ynn_fusion_type": "",
        # In bits, as far as the processor goes. Before jax 0.12, arctan is wrong in wider vectors than XLA's own 256.
        "xla_cpu_prefer_vector_width": 256 if jax.__version_info__ < (0, 12) else 512,
    },
    "gpu": {
        # Kernels chosen by timing would differ from one process to the next, and so would the rounding.
        "xla_gpu_autotune_level": 0,
    },
}

# The other options are for CPUs, and trade the speed of long formulas for compile time. Formulas with a logarithm or a
# sparse product can become several times slower.
_OLD_EMITTER_OPTIONS = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}

# A tree reduction splits each sum of over 32 terms into several kernels.
NO_TREE_REDUCTION_OPTIONS = {"xla_disable_hlo_passes": _DISABLED_CPU_PASSES + ",tree_reduction_rewriter"}

# For programs of many small kernels.
SMALL_KERNEL_OPTIONS = _OLD_EMITTER_OPTIONS | NO_TREE_REDUCTION_OPTIONS | {"xla_cpu_parallel_codegen_split_count": 1}

# For programs that compile for longer than they run.
FAST_COMPILE_OPTIONS = _OLD_EMITTER_OPTIONS | {"xla_llvm_disable_expensive_passes": True}

# For programs that run only a few times.
UNOPTIMIZED_OPTIONS = SMALL_KERNEL_OPTIONS | FAST_COMPILE_OPTIONS | {"xla_backend_optimization_level": 0}
