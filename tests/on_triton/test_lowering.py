"""The launch as far as it goes with no GPU: jax-triton compiles each kernel into a CUDA module."""

import functools
import re

import jax
import pytest
from jax.sharding import AbstractMesh, AxisType
from jax.sharding import PartitionSpec as P

import tilexplore as tx
from tests.on_triton.helpers import bf16
from tilexplore.backends.triton import launch, targets

K, SQUARE = tx.kernels, bf16(256, 256)


@pytest.fixture
def launches(monkeypatch):
    """Gives, for each launch of a function, how many arrays it takes and how many it changes."""
    if launch.is_interpreted():
        pytest.skip("It needs jax-triton and JAX's CUDA plugin, with TILEXPLORE_GPU=1")
    import jax_triton

    for_h100 = functools.partial(jax_triton.triton_call, compute_capability=90)
    monkeypatch.setattr(jax_triton, "triton_call", for_h100)
    monkeypatch.setattr(launch, "present_target", lambda: targets.target("H100"))

    def found(function, *shapes):
        text = jax.jit(function).trace(*shapes).lower(lowering_platforms=("cuda",)).as_text()
        calls = re.findall(r"custom_call @triton\w+\((.*?)\)(.*)", text)
        return [(given.count("%"), rest.count("operand_index")) for given, rest in calls]

    return found


def test_descriptors_under_vmap_and_grad(launches):
    matmul = functools.partial(K.matmul.on("triton"), bk=64, depth=3)
    assert launches(jax.vmap(matmul, (0, None)), bf16(3, 256, 256), SQUARE) == [(2, 0)]
    loss = jax.value_and_grad(lambda a, b: matmul(a, b).sum(), (0, 1))
    assert launches(loss, SQUARE, SQUARE) == [(2, 0)] * 3


def test_an_output_that_is_added_to_is_cleared_and_changed_in_place(launches):
    mesh = AbstractMesh((2,), ("x",), axis_types=(AxisType.Auto,))
    kernel = functools.partial(K.matmul_split_k.on("triton"), bk=32, part=128)
    sharded = jax.shard_map(kernel, mesh=mesh, in_specs=(P("x"), P()), out_specs=P("x"))
    assert launches(sharded, SQUARE, SQUARE) == [(3, 1)]


def test_passes_hand_on_their_workspaces(launches):
    attention = K.attention_split_kv.on("triton")
    assert launches(lambda x: attention(x, x, x), bf16(256, 2, 64)) == [(3, 0), (3, 0)]
