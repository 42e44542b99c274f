"""Ring attention: queries stay, and blocks of keys and values go round the devices."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tilexplore import dtypes, online
from tilexplore.analysis import cost, timing
from tilexplore.analysis.cost import Cost
from tilexplore.api.arguments import Data
from tilexplore.api.traced import Traced
from tilexplore.errors import Error
from tilexplore.ir.program import Program
from tilexplore.ir.values import GLOBAL
from tilexplore.kernels.attention.flash import attention, exact
from tilexplore.language.softmax_state import SoftmaxState
from tilexplore.machines import Machine
from tilexplore.mesh.placement import Placement
from tilexplore.mesh.plans import MeshPlan


class Ring(MeshPlan):
    """The plan of ring attention: `count` devices, along the mesh axes in `names`."""

    def __init__(self, traced: Traced, placement: Placement) -> None:
        extra = [each.name for each, _ in traced._program.inputs[3:]]
        if extra := extra + ["local_window_size"] * (
            traced.keywords["local_window_size"] is not None
        ):
            raise Error(
                f"Ring attention takes no {extra[0]}. With one, share out only the queries: "
                'tx.mesh.shard(tx.kernels.attention, mesh, q="x").'
            )
        super().__init__(traced, placement)
        self.names, self.count = placement.names("k"), placement.count("k")
        self.is_causal = bool(self.keywords["causal"])
        if self.is_causal and self.sizes["q"] != self.sizes["k"]:
            raise Error(
                f"A causal ring needs as many queries as keys, but has {traced.sizes['q']} and "
                f"{traced.sizes['k']}. Pad one, or use tx.mesh.shard."
            )
        self.wide = exact(dtypes.numpy_dtype(self.operands[0].dtype))

    def _block(
        self,
        q: jax.Array | jax.ShapeDtypeStruct,
        k: jax.Array | jax.ShapeDtypeStruct,
        v: jax.Array | jax.ShapeDtypeStruct,
        *,
        causal: bool = False,
    ) -> Traced:
        """One device's queries against one block of keys. Gives an unrounded output, and lse."""
        shape = next(each.shape for each in self.operands if each.name == "out")
        options = {**self.keywords, "causal": causal, "out": jax.ShapeDtypeStruct(shape, self.wide)}
        return attention.trace(q, k, v, lse=True, **options)

    def _passed_on(self, blocks: Any) -> Any:
        # ppermute counts devices in the mesh's order of axes, whatever order it is given.
        sizes = self.placement.mesh.shape
        ordered = tuple(name for name in sizes if name in self.names)
        numbers = np.arange(self.count).reshape([sizes[name] for name in ordered])
        ring = numbers.transpose([ordered.index(name) for name in self.names]).ravel().tolist()
        return jax.lax.ppermute(blocks, ordered, list(zip(ring, ring[1:] + ring[:1], strict=True)))

    def _if_visible(self, step: jax.Array, work: Callable[[Any], Any], state: Any) -> Any:
        """After `step` passes a device holds the keys from that many places back, or wrapped."""
        if not self.is_causal:
            return work(state)
        return jax.lax.cond(step <= jax.lax.axis_index(self.names), work, lambda same: same, state)

    def _forward(self, q: jax.Array, k: jax.Array, v: jax.Array) -> tuple[jax.Array, jax.Array]:
        def attended(blocks: Sequence[jax.Array], *, causal: bool = False) -> SoftmaxState:
            out, lse = self._block(q, *blocks, causal=causal)._run()
            return SoftmaxState(lse, jnp.isfinite(lse).astype(lse.dtype), out)

        def turn(carry: Any, step: jax.Array) -> Any:
            blocks = self._passed_on(carry[1])
            state = self._if_visible(step, lambda seen: seen.merge(attended(blocks)), carry[0])
            return (state, blocks), None

        start = attended((k, v), causal=self.is_causal), (k, v)
        (state, _), _ = jax.lax.scan(turn, start, jnp.arange(1, self.count))
        return state.finish(), state.lse()

    def _backward(self, saved: Any, cotangents: Any) -> Any:
        """The blocks go round again, each with its gradient, so that none has to be kept."""
        ((q, k, v), (out, lse)), (d_out, d_lse) = saved, cotangents

        def added(
            blocks: Sequence[jax.Array], sums: Sequence[jax.Array], *, causal: bool = False
        ) -> list[jax.Array]:
            (own, own_lse), pull = jax.vjp(
                lambda *operands: self._block(*operands, causal=causal)._run(), q, *blocks
            )
            # The output is the mean of the blocks' outputs, weighted by exp(their lse - lse).
            weight = online.exp_diff(own_lse, lse)
            d_own_lse = weight * ((d_out * (own - out)).sum(-1) + d_lse)
            parts = pull((weight[..., None] * d_out, d_own_lse))
            return [total + each.astype(self.wide) for total, each in zip(sums, parts, strict=True)]

        def turn(carry: Any, step: jax.Array) -> Any:
            (dq, *others), blocks = carry
            others, blocks = self._passed_on((others, blocks))
            sums = self._if_visible(step, functools.partial(added, blocks), [dq, *others])
            return (sums, blocks), None

        zeros = [jnp.zeros(each.shape, self.wide) for each in (q, k, v)]
        start = added((k, v), zeros, causal=self.is_causal), (k, v)
        ((dq, *others), _), _ = jax.lax.scan(turn, start, jnp.arange(1, self.count))
        sums = [dq, *self._passed_on(others)]
        return tuple(total.astype(each.dtype) for total, each in zip(sums, (q, k, v), strict=True))

    def on_device(self, *inputs: Any) -> tuple[Sequence[jax.Array], Any]:
        def kept(*operands: jax.Array) -> Any:
            results = self._forward(*operands)
            return results, (operands, results)

        ring = jax.custom_vjp(self._forward)
        ring.defvjp(kept, self._backward)
        floats = (x if jnp.issubdtype(x.dtype, jnp.floating) else x.astype("f4") for x in inputs)
        results = zip(self.whole.results, ring(*floats), strict=False)
        return [x.astype(dtypes.numpy_dtype(each.dtype)) for (each, _), x in results], 0

    def _program(self, *, causal: bool) -> Program:
        shapes = (
            jax.ShapeDtypeStruct(each.shape, dtypes.numpy_dtype(each.dtype))
            for each in self.operands[:3]
        )
        return self._block(*shapes, causal=causal)._program

    def program_of(self, device: int) -> Program:
        return self._program(causal=self.is_causal)

    def cost_of(
        self, device: int, machine: Machine, threads: int | None, data: Sequence[Data]
    ) -> Cost:
        others = self.placement.positions(device)["q"] if self.is_causal else self.count - 1
        own, other = (
            cost.cost(self._program(causal=c), machine, threads) for c in (self.is_causal, False)
        )
        # A merge reads two states and writes one.
        state = other.written[GLOBAL]
        merging = 3 * state / timing.bandwidth(machine, GLOBAL)
        merged = dataclasses.replace(
            other,
            read=other.read | {GLOBAL: other.read[GLOBAL] + 2 * state},
            written=other.written | {GLOBAL: 2 * state},
            read_from={n: count + 2 * other.written_to[n] for n, count in other.read_from.items()},
            written_to={name: 2 * count for name, count in other.written_to.items()},
            seconds_for=other.seconds_for | {GLOBAL: other.seconds_for[GLOBAL] + merging},
            hbm_bytes=other.hbm_bytes + 3 * state,
            _seconds=other.seconds + merging,
        )
        return own._plus(merged, others)

    @property
    def busiest(self) -> int:
        places = self.placement.positions(np.arange(self.placement.mesh.size))["q"]
        return int(np.argmax(places)) if self.is_causal else 0

    @property
    def exchanges(self) -> dict[str, int]:
        return {
            f"{self.count - 1} blocks of {each.name}": (self.count - 1)
            * -(-math.prod(each.shape) * dtypes.bits_of(each.dtype) // 8)
            for each in self.operands[1:3]
        }
