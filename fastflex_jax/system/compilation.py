"""XLA's options on a CPU, for each kind of program. Other devices use the defaults."""

import functools
import os
import re
from collections.abc import Callable
from typing import Any, Literal

import jax

Kind = Literal["inner loop", "inference", "training", "sessions", "brief"]

_COMMON = {
    # Compiles in three quarters of the time, and runs as fast.
    "xla_backend_optimization_level": 1,
    "xla_llvm_disable_expensive_passes": True,
}
# This pass splits each sum of over 32 terms in two, and the first half compiles slowly.
_SLOW_PASS = "tree_reduction_rewriter"
# It compiles faster, and its long loops run slower. Later versions have only the newer one.
_OLDER_GENERATOR = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
# YNNPACK runs each product, and fuses nothing around it. That is half as fast again.
_LONE_PRODUCTS = (
    {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}
    if jax.__version_info__[:2] == (0, 10)
    else {}
)
_OPTIONS: dict[Kind, dict[str, Any]] = {
    "inner loop": {
        "xla_cpu_prefer_vector_width": 512,
        # Finds more of the weight updates that can be done in place.
        "xla_cpu_copy_insertion_use_region_analysis": True,
        # For matrices this small, Eigen's products are faster than YNNPACK's.
        "xla_cpu_experimental_ynn_fusion_type": "",
    },
    "inference": _OLDER_GENERATOR | _LONE_PRODUCTS,
    "training": {},
    # Training on whole sessions.
    "sessions": _LONE_PRODUCTS,
    # For a program that runs once, or that is a small part of its caller's time.
    "brief": {"xla_backend_optimization_level": 0, **_OLDER_GENERATOR},
}


def options(kind: Kind) -> dict[str, Any]:
    """For `jax.jit`'s `compiler_options`."""
    if jax.default_backend() != "cpu" or jax.config.values["jax_disable_most_optimizations"]:
        return {}
    # An option takes the place of the same flag, so it must repeat the flag's passes.
    passes = re.findall(r"--xla_disable_hlo_passes=(\S+)", os.environ.get("XLA_FLAGS", ""))
    return _COMMON | _OPTIONS[kind] | {"xla_disable_hlo_passes": ",".join([_SLOW_PASS, *passes])}


def jit(function: Callable[..., Any], kind: Kind, **arguments: Any) -> Any:
    """`jax.jit` with those options. It looks at the device, so call it only when work starts."""
    return _jit(function, tuple(options(kind).items()), **arguments)


@functools.cache
def _jit(function: Callable[..., Any], options: tuple, **arguments: Any) -> Any:
    return jax.jit(function, compiler_options=dict(options), **arguments)
