"""A module's launches on JAX arrays: through jax-triton on a GPU, or in Triton's interpreter."""

import hashlib
import importlib.util
import linecache
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tilexplore import dtypes
from tilexplore.backends.triton import elements, module, storage, targets
from tilexplore.backends.triton.compiler import require_triton
from tilexplore.backends.triton.module import Launch, Module
from tilexplore.backends.triton.storage import Array
from tilexplore.backends.triton.targets import Target
from tilexplore.backends.triton.tma import Descriptor
from tilexplore.errors import Error
from tilexplore.machines import KIB
from tilexplore.quant.coded import Coded
from tilexplore.views.view import View

Arrays = Mapping[Array, jax.Array]
# The interpreter patches Triton's own modules while it runs.
_INTERPRETER = threading.Lock()


def is_interpreted() -> bool:
    return os.environ.get("TRITON_INTERPRET", "").lower() in ("1", "true", "on", "yes", "y")


def present_target() -> Target:
    """JAX's GPU. The interpreter stands for an H100, so that it tries descriptors too."""
    require_triton()
    if is_interpreted():
        if importlib.util.find_spec("torch") is None:
            raise Error("Triton's interpreter needs PyTorch. Run: pip install torch.")
        return targets.target("H100")
    device = jax.local_devices()[0]
    if device.platform != "gpu":
        raise Error(
            f'Triton runs on a GPU, but JAX has only a {device.platform}. Use .on("xla"), or '
            'trace(...).compile("H100") to see what it compiles to. To run it slowly on a CPU, set '
            "TRITON_INTERPRET=1 before Python starts."
        )
    if importlib.util.find_spec("jax_triton") is None:
        raise Error(
            "A launch needs jax-triton, and so Python 3.12 or newer. There, run: pip install "
            '"tilexplore[gpu]".'
        )
    capability = str(device.compute_capability)
    arch = (
        capability.split(":")[0] if capability.startswith("gfx") else round(10 * float(capability))
    )
    if isinstance(arch, int) and arch < 80:
        raise Error(
            f'Triton needs an A100 or newer, and this is {device.device_kind}. Use .on("xla").'
        )
    known = (each for each in targets.TARGETS.values() if each.arch == arch)
    return next(known, Target(device.device_kind, arch, 64 * KIB))


def _loaded(source: str) -> dict[str, Any]:
    """Triton reads each function's text, so that goes into the line cache."""
    name = f"tilexplore_{hashlib.sha256(source.encode()).hexdigest()[:16]}"
    linecache.cache[f"{name}.py"] = len(source), None, source.splitlines(keepends=True), name
    found: dict[str, Any] = {"__name__": name}
    exec(compile(source, f"{name}.py", "exec"), found)
    return found


def _like(array: Array) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, dtypes.numpy_dtype(array.dtype))


def _keywords(
    launch: Launch, arrays: Mapping[Array, Any], describe: Callable[..., Any]
) -> dict[str, Any]:
    """For the arrays that exist. Every constexpr has its value as its default."""
    found = {}
    for name, each in launch.arguments.items():
        if isinstance(each, Descriptor):
            lists = (tuple(n.value for n in own) for own in (each.shape, each.strides, each.box))
            found[name] = describe(arrays[each.array], *lists)
        elif isinstance(each, Array) and each in arrays:
            found[name] = arrays[each]
    return found


def _on_gpu(launch: Launch, kernel: Any, arrays: Arrays, warps: int) -> Arrays:
    import jax_triton

    changed = {each: jax.new_ref(arrays[each]) for each in launch.writes if each in arrays}
    # These fill the parameters that are left over, in their order.
    new = [each for each in launch.arrays if each not in arrays]
    made = jax_triton.triton_call(
        kernel=kernel,
        out_type=list(map(_like, new)),
        grid=launch.blocks.value,
        name=launch.name,
        backend_options={"num_warps": warps, **module.OPTIONS},
        **_keywords(launch, {**arrays, **changed}, jax_triton.TensorDescriptor),
    )
    return dict(zip(new, made, strict=True)) | {e: jax.ref.freeze(r) for e, r in changed.items()}


def _in_interpreter(launch: Launch, kernel: Any, arrays: Arrays, warps: int) -> Arrays:
    import torch
    from triton.tools.tensor_descriptor import TensorDescriptor

    def run(*given: np.ndarray) -> list[np.ndarray]:
        tensors = {}
        for each in launch.arrays:
            dtype = getattr(torch, elements.TYPES[each.dtype].torch)
            tensors[each] = torch.empty(each.size, dtype=dtype)
            # A GPU's new memory holds anything, so a cell that is never written should show.
            tensors[each].view(torch.uint8).fill_(1 if each.dtype == "bool" else 0xFF)
        cells = {e: t.view(torch.uint8).numpy().view(_like(e).dtype) for e, t in tensors.items()}
        for each, array in zip(existing, given, strict=True):
            cells[each][:] = np.ravel(array)
        with _INTERPRETER, np.errstate(all="ignore"):
            kernel[(launch.blocks.value,)](**_keywords(launch, tensors, TensorDescriptor))
        return [cells[each].reshape(each.shape) for each in launch.writes]

    existing = [each for each in launch.arrays if each in arrays]
    made = jax.pure_callback(run, list(map(_like, launch.writes)), *(arrays[e] for e in existing))
    return dict(zip(launch.writes, made, strict=True))


def _parts(given: jax.Array | View) -> dict[str, Any]:
    if not isinstance(given, View):
        return {"cells": given}
    if not isinstance(given.buffer, Coded):
        return {"cells": given.buffer} | storage.origins(given)
    parts = storage.packed_parts(given.buffer).items()
    found = {part: jnp.asarray(x).view(dtypes.numpy_dtype(dtype)) for part, (dtype, x) in parts}
    return found | storage.origins(given)


def run(
    made: Module, inputs: Sequence[jax.Array | View], warps: int
) -> tuple[list[jax.Array], jax.Array]:
    """The results, and whether any position was at fault."""
    shared, program = made.shared, made.shared.program
    if is_interpreted() and shared.multiplies_bf16:
        raise Error("Triton's interpreter multiplies bf16 wrongly. Try the kernel in f16 or f32.")
    arrays: dict[Array, jax.Array] = {}
    for (_, value), given in zip(program.inputs, inputs, strict=True):
        for part, cells in _parts(given).items():
            array = shared.storage[value].parts[part]
            arrays[array] = jnp.asarray(cells).astype(_like(array).dtype).reshape(array.shape)
    for each in shared.arrays:
        if each.contents is not None:
            arrays[each] = jnp.asarray(each.contents)
        elif each.is_cleared or not (each.is_given or each.size):
            arrays[each] = jnp.zeros_like(_like(each))
    kernels, launched = (
        _loaded(module.text_of(made.lines)),
        _in_interpreter if is_interpreted() else _on_gpu,
    )
    for each_launch in made.launches:
        if each_launch.blocks.value and any(array.size for array in each_launch.writes):
            arrays |= launched(each_launch, kernels[each_launch.name], arrays, warps)
    results = [
        arrays[shared.storage[value].parts["cells"]]
        .astype(dtypes.numpy_dtype(e.dtype))
        .reshape(e.shape)
        for e, value in program.results
    ]
    faults = shared.faults_if_any
    return results, arrays[faults][0].astype("float32") if faults else jnp.zeros((), "float32")
