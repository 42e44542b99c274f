"""Shardings as maps, and transfers, against JAX's own account of who holds what."""

import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.sharding import AbstractMesh, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import tilexplore as tx


@st.composite
def shardings(draw):
    """Of a tensor of rank 3, on all 8 devices in any order."""
    sizes = draw(st.sampled_from([(8,), (2, 4), (4, 2), (2, 2, 2), (1, 8)]))
    names, entries = "xyz"[: len(sizes)], [[], [], [], []]
    for name in draw(st.permutations(names)):
        draw(st.sampled_from(entries)).append(name)
    devices = np.reshape(draw(st.permutations(jax.devices("cpu"))), sizes)
    return NamedSharding(Mesh(devices, tuple(names)), P(*(tuple(e) or None for e in entries[:3])))


SHAPE = (8, 16, 8)
CELLS = np.arange(np.prod(SHAPE)).reshape(SHAPE)


def held(sharding):
    found = sharding.devices_indices_map(SHAPE)
    return [CELLS[found[device]] for device in jax.devices("cpu")]


@given(shardings())
def test_each_device_holds_what_jax_says(sharding):
    m = tx.layout(sharding, SHAPE, "bf16")
    offsets = tx.chain(m, tx.layout(CELLS).with_dtype("bf16")).offsets()
    np.testing.assert_array_equal(offsets, held(sharding))
    assert tx.layout(str(m)) == m
    assert sorted(m.coordinates(3, 9, 5)) == sorted(
        map(tuple, np.argwhere(offsets == CELLS[3, 9, 5]))
    )
    assert m.is_injective == (offsets.size == CELLS.size)
    assert tx.layout(jax.device_put(CELLS.astype("bfloat16"), sharding)) == m


@given(shardings(), shardings())
def test_a_transfer_brings_each_missing_cell_once_from_a_device_that_has_it(source, target):
    moved = tx.mesh.transfer(source, target, shape=SHAPE, dtype="f16").bytes
    before, after = ([set(x.ravel()) for x in held(each)] for each in (source, target))
    assert moved.sum(0).tolist() == [2 * len(b - a) for a, b in zip(before, after, strict=True)]
    for sender, receiver in itertools.product(range(8), repeat=2):
        assert moved[sender, receiver] in (0, 2 * len(before[sender] & after[receiver]))


def test_an_imagined_mesh_and_a_pasted_repr():
    sharding = NamedSharding(AbstractMesh((32, 32), ("x", "y")), P(("y", "x")))
    m = tx.layout(sharding, (2**20, 2**14))
    assert m.inputs == {"device": 1024, "local0": 1024, "local1": 2**14}
    assert m(device=33, local0=5) == (33 * 1024 + 5, 0) and m(device=1) == (32 * 1024, 0)
    assert tx.layout(repr(sharding), (2**20, 2**14)) == m
    real = NamedSharding(jax.make_mesh((2, 4), ("x", "y"), devices=jax.devices("cpu")), P("y"))
    assert tx.layout(repr(real), (8, 2)) == tx.layout(real, (8, 2))
    assert jax.jit(lambda d: m(d, 5, 7))(33) == m(33, 5, 7)
    everything = tx.mesh.transfer(m, "Mesh(x=32, y=32) P()", dtype="bf16")
    assert everything.total_bytes == 1023 * 2**35


def test_an_axis_that_does_not_divide_is_padded():
    m = tx.layout("[10] Mesh(x=4) P(x)")
    assert [m(3, n) for n in range(3)] == [9, None, None]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[8] Mesh(x=2) P(y)", "no axis 'y'"),
        ("[8,8] Mesh(x=2) P(x, x)", "used twice"),
        ("[8] Mesh(x=2, y=2) P(x, y)", "does not fit shape"),
        ("[8] Mesh(x=2, x=2) P()", "distinct names"),
        ("[8] Mesh(x=0) P()", "at least 1"),
        ("[8] Mesh(x=9999) P()", "limit is 4,096"),
        ("[8] Mesh(x=2) P() ids=[1, 1]", "distinct device ids"),
        ("Mesh(x=2) P()", "shape="),
    ],
)
def test_a_bad_sharding_is_refused(text, words):
    with pytest.raises(tx.Error, match=words):
        tx.layout(text)
