"""Writing a map in CuTe's or Triton's notation, where it has such a form."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

from tilexplore import dtypes
from tilexplore.errors import Error, brief, integers, is_among
from tilexplore.maps import strides, tree
from tilexplore.maps.base import Map
from tilexplore.maps.compare import compare
from tilexplore.maps.fit import fit_layout
from tilexplore.maps.layout import Layout
from tilexplore.maps.linear import HARDWARE, LinearLayout
from tilexplore.maps.mapping import Mapping
from tilexplore.maps.swizzle import Swizzle, Swizzled
from tilexplore.maps.threads import Fragment, is_held
from tilexplore.notation.read import as_map
from tilexplore.notation.triton import shared
from tilexplore.notation.triton.attribute import Attribute


def convert(m: Any, to: str, *, shape: Any = None) -> str:
    """The text of `m` in "cute", "c++" or "triton" notation; or a refusal that says why not.

    >>> print(convert("Sw<2,3,3> o 0 o (16,32):(32,1)", "triton"))
    !ttg.memdesc<16x32xf32, #ttg.swizzled_shared<{vec = 8, perPhase = 2, maxPhase = 4,
        order = [1, 0]}>, #ttg.shared_memory>

    A register layout is a thread-value layout in CuTe. To go back, give its tile's `shape`.
    """
    m = as_map(m)
    if shape is not None:
        m = Fragment(m, integers(shape, "An extent", least=1))
    if not is_among(to, ("cute", "c++", "triton")):
        raise Error(f'A map converts to "cute", "c++" or "triton", not to {brief(to)}.')
    if to == "c++":
        return _to_cpp(_to_cute(m))
    return str(_to_cute(m)) if to == "cute" else _to_triton(m)


def _to_cute(m: Map) -> Map:
    if isinstance(m, Fragment):
        return _to_cute(_column_major(m))
    if isinstance(m, Mapping):
        return m.as_layout()
    if m.in_cute or isinstance(m, Swizzle):
        return m
    if not is_held(m) and (fitted := fit_layout(m)):
        return fitted
    try:
        linear = LinearLayout.of(m)
    except Error as error:
        raise Error(f"{m} has no CuTe form: its steps are not strides, and {error}") from None
    columns = iter(linear.columns)
    modes = {name: [next(columns) for _ in own] for name, own in linear.bases.items()}
    if is_held(m):
        thread = [column for name in HARDWARE[1:] for column in modes.get(name, [])]
        modes = {"thread": thread, "value": modes.get("register", [])}
    # Adding strides is XOR only if they share no bit. One swizzle may have mixed such strides.
    for swizzle in _swizzles(max(linear.columns, default=0).bit_length()):
        plain = [[swizzle.permute(column) for column in mode] for mode in modes.values()]
        steps = [step for mode in plain for step in mode]
        if sum(step.bit_count() for step in steps) == sum(steps).bit_count():
            layout = Layout.of_modes(
                Layout.of_leaves(strides.merge((2, d) for d in mode)) for mode in plain
            )
            return Swizzled(layout, swizzle) if swizzle.bits else layout
    raise Error(
        f"{m} has no CuTe form: its bases share bits, so they cannot be strides, and no single "
        "swizzle separates them. Keep it as a tx.LinearLayout."
    )


def _to_cpp(m: Map) -> str:
    """A CuTe type. Its swizzle counts elements, as one that is composed with a layout does."""

    def spelt(kind: str, node: Any) -> str:
        if isinstance(node, tuple):
            return f"{kind}<{', '.join(spelt(kind, each) for each in node)}>"
        return f"Int<{node}>"

    if isinstance(m, Swizzled) and not m.on_elements[1]:
        return f"decltype(composition({_to_cpp(m.on_elements[0])}{{}}, {_to_cpp(m.layout)}{{}}))"
    if isinstance(m, Swizzle):
        return f"Swizzle<{m.bits}, {m.base}, {m.shift}>"
    if not isinstance(m, Layout) or len(m.outputs) > 1 or m.origin:
        raise Error(f'{m} has an offset, or is more than a layout and a swizzle. Use "cute".')
    return f"Layout<{spelt('Shape', m.shape)}, {spelt('Stride', m.stride)}>"


def _column_major(m: Fragment) -> Map:
    """A fragment's thread-value layout, giving an index and not a coordinate."""
    values = m.values
    if not isinstance(values, Layout) or len(values.outputs) == 1:
        return values
    weights = tree.weights(m.target)
    steps = [term.step * weights[term.output] for term in values.terms]
    return Layout(
        values.shape, tree.refill(values.shape, steps), origin=tree.join(values.start, m.target)
    )


def _swizzles(width: int) -> Iterator[Swizzle]:
    yield Swizzle(0, 0, 0)
    for bits in range(1, min(width // 2, 7) + 1):
        for base, shift in itertools.product(range(width), range(bits, width)):
            if base + shift + bits <= width:
                yield from (Swizzle(bits, base, shift), Swizzle(bits, base, -shift))


def _as_buffers(m: Map) -> str | None:
    """A leading axis may count buffers, each a whole tile, and then need be no power of two."""
    if len(m.extents) == 3 and not is_held(m):
        with contextlib.suppress(Error):
            text = _to_triton(m[0]).replace("<", f"<{m.extents[0]}x", 1)
            return text if compare(m, as_map(text)) else None
    return None


def _to_triton(m: Map) -> str:
    if text := _as_buffers(m):
        return text
    try:
        linear = LinearLayout.of(m)
    except Error as error:
        raise Error(
            f"{m} has no Triton form, as Triton's layouts are XOR-linear. {error}"
        ) from None
    if is_held(m):
        bases = {name: linear.bases.get(name, []) for name in HARDWARE}
        if text := LinearLayout(bases, linear.target, dtype=m.dtype).notation:
            return text
        raise Error(f"{m!r} has no Triton form: it must hold every cell.")
    if len(m.outputs) != 1 or not linear.is_contiguous:
        raise Error(
            f"{m} has no Triton form: a shared layout fills its memory exactly once. "
            "For a thread-value layout, give its tile's shape=."
        )
    dtype = m.dtype or "f32"
    head = f"!ttg.memdesc<{'x'.join(map(str, m.extents))}x{dtypes.mlir_name(dtype)}, #ttg."
    for attribute in _shared_attributes(linear, dtype):
        with contextlib.suppress(Error):
            if compare(linear, shared.build(attribute, m.extents, dtype)):
                fields = ", ".join(
                    f"{name} = {_spell(value)}" for name, value in attribute.fields.items()
                )
                return f"{head}{attribute.kind}<{{{fields}}}>, #ttg.shared_memory>"
    offsets = _spell(tuple(linear.inverse().bases["offset"]))
    return f"{head}shared_linear<{{offset = {offsets}}}, alignment = 16>, #ttg.shared_memory>"


def _shared_attributes(m: LinearLayout, dtype: str) -> Iterator[Attribute]:
    """The named attributes that `m` could be."""
    steps = [[vector[0] for vector in own] for own in m.bases.values()]
    is_swizzled = any(step.bit_count() > 1 for own in steps for step in own)
    if m.dtype and is_swizzled and steps[1:] and all(steps[-2:]):
        # One of the last two axes is contiguous. The other's step is the span, and maybe a flip.
        bits, (down, across) = dtypes.bits_of(dtype), (own[0] for own in steps[-2:])
        span = (bits << max(down, across).bit_length()) // 16
        if span in (32, 64, 128):
            fields = {"swizzlingByteWidth": span, "transposed": down < across}
            yield Attribute("nvmma_shared", fields | {"elementBitWidth": bits})
    order = tuple(sorted(range(len(steps)), key=lambda axis: (steps[axis][:1] or [m.size], -axis)))
    # Each bit of the row that is in the phase flips one bit of the column.
    flips = [step % m.extents[order[0]] for step in steps[order[1]]] if order[1:] else []
    phase = [flip for flip in flips if flip]
    vec, per_phase = (phase[0], 1 << flips.index(phase[0])) if phase else (1, 1)
    yield Attribute(
        "swizzled_shared",
        {"vec": vec, "perPhase": per_phase, "maxPhase": 1 << len(phase), "order": order},
    )


def _spell(value: Any) -> str:
    return f"[{', '.join(map(_spell, value))}]" if isinstance(value, tuple) else str(value).lower()
