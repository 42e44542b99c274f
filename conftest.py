"""Settings for the tests and for the examples in docstrings and docs."""

import gc
import os

import jax
from hypothesis import HealthCheck, settings

# Triton reads this once, when it is imported. Compiling is done in another process, without it.
if not os.environ.get("TILEXPLORE_GPU"):
    os.environ["TRITON_INTERPRET"] = "1"
# The tests compile thousands of small programs and run each once, so a quick compiler pays.
# XLA aborts on a flag that it does not know, and later releases have dropped the first.
if jax.__version_info__ < (0, 11) and not os.environ.get("TILEXPLORE_GPU"):
    os.environ.setdefault(
        "XLA_FLAGS",
        "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1 "
        "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true",
    )
# The package never imports these two, which need Triton.
collect_ignore = [f"tilexplore/backends/triton/{name}.py" for name in ("runtime", "worker")]

# JAX's caches grow large, and at the usual threshold the collector keeps walking them.
gc.set_threshold(50_000)
jax.config.update("jax_num_cpu_devices", 8)
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("TILEXPLORE_EXAMPLES", "150")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
