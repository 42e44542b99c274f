"""One of two processes, with two devices each: `python -m tests.core.one_of_two ADDRESS NUMBER`."""

import sys

import jax
import numpy as np

import tilexplore as tx


def assert_own_blocks_equal(array, wanted):
    assert len(array.addressable_shards) == 2 and not array.is_fully_addressable
    for block in array.addressable_shards:
        np.testing.assert_allclose(block.data, np.asarray(wanted)[block.index], atol=1e-4)


def main(address, number):
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    jax.distributed.initialize(address, 2, int(number), coordinator_bind_address=address)
    mesh = jax.make_mesh((2, 2), ("host", "chip"))
    q, k, v = np.random.default_rng(0).normal(size=(3, 16, 2, 8)).astype("f4")
    a, b = q[:, 0], k[:, 0].T
    assert_own_blocks_equal(tx.mesh.shard(tx.kernels.matmul, mesh, k="host", m="chip")(a, b), a @ b)
    out = tx.mesh.ring_attention(mesh, ("host", "chip"))(q, k, v, causal=True)
    assert_own_blocks_equal(out, jax.nn.dot_product_attention(q, k, v, is_causal=True))
    assert tx.layout(out).coordinates(15, 0, 0) == [(3, 3, 0, 0)]
    jax.distributed.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
