"""What each engine asks of a move."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from tilexplore import limits
from tilexplore.errors import Error, brief, is_among
from tilexplore.maps import arrays
from tilexplore.maps import digits as forms
from tilexplore.maps.compare import compare
from tilexplore.maps.digits import BOTTOM, Axis
from tilexplore.maps.mapping import Mapping
from tilexplore.maps.pieces import expanded, name_of, uncovered
from tilexplore.npu.dma import Dma, checked, transfer
from tilexplore.npu.placement import Placement
from tilexplore.npu.sequencer import Sequencer, sequence

STREAM_BYTES, FLIT_BYTES = 8, 32


def _refusal(source: Placement, target: Placement, problem: str) -> Error:
    return Error(f"Cannot move from {source.name} to {target.name}: {problem}")


def keeps_the_tensor(source: Placement, target: Placement) -> None:
    """Nothing is lost, and nothing invented but copies along axes that only the target has."""
    ours, theirs = source.whole, target.whole
    if lack := uncovered(ours.pieces, theirs.pieces):
        raise _refusal(
            source,
            target,
            f"m![{theirs.body}] has no place for {name_of(lack[0].key)} from {lack[1]} on. Add it, "
            "or take a tile first. Part of an axis keeps the axis's size, as in "
            f"{name_of(lack[0].key)} = 4.",
        )
    shared = [
        each
        for each in expanded(theirs.pieces)
        if isinstance(each.key, Axis) and each.key in ours.axes
    ]
    if lack := uncovered(shared, ours.pieces):
        raise _refusal(
            source,
            target,
            f"m![{ours.body}] does not hold {name_of(lack[0].key)} from {lack[1]} on. Resize that "
            "term with =.",
        )


def _units(source: Placement, target: Placement, *, same: bool) -> None:
    for level in target.tier.units:
        if level in source.tier.units:
            ours, theirs = source.levels[level], target.levels[level]
            if ours.size != theirs.size or (same and not compare(ours, theirs)):
                kept = "what each unit holds" if same else "the number of units"
                raise _refusal(
                    source,
                    target,
                    f"this engine keeps {kept}, but {level} goes from m![{ours.body}] to "
                    f"m![{theirs.body}]. Leave {level} out.",
                )


def transfer_of(source: Placement, target: Placement) -> Dma:
    """Within one tier, the outermost units take no part."""
    outside = target.tier.units[:1] if source.name == target.name else ()
    src, dst = (each.of_levels(each.levels.keys() - outside) for each in (source, target))
    alignment = target.tier.alignment_bytes
    moved = transfer(src, dst, source.inner, target.inner, source.dtype, alignment)
    return dataclasses.replace(moved, _redirected=functools.partial(_redirected, source, target))


def _redirected(source: Placement, target: Placement, element: Mapping) -> Dma:
    """The move with another element, held to every rule but the alignment that a Dma shows."""
    levels = {**dict.fromkeys(target.tier.levels, "1"), target.tier.levels[-1]: element}
    placed = Placement.of(target.machine, target.name, target.dtype, levels, target, target.half)
    keeps_the_tensor(source, placed)
    return transfer_of(source, placed)


def dma(source: Placement, target: Placement) -> None:
    if target.tier.alignment_bytes > 1:
        if source.name == target.name:
            _units(source, target, same=False)
        checked(transfer_of(source, target))


def parallel(source: Placement, target: Placement) -> None:
    _units(source, target, same=False)


def sequencer_of(source: Placement, target: Placement) -> Sequencer:
    write = target.engine == "commit"
    buffer, stream = (target, source) if write else (source, target)
    *time, packet = stream.tier.levels
    return sequence(buffer.inner, stream.of_levels(time), stream.levels[packet], write)


def _packet_bytes(stream: Placement) -> float:
    return stream.mappings[-1].size * stream.bits / 8


def _streams(source: Placement, target: Placement) -> Sequencer:
    _units(source, target, same=True)
    loops = sequencer_of(source, target)
    if loops.excesses:
        raise _refusal(
            source, target, f"the sequencer would run {loops}. {' '.join(loops.excesses)}"
        )
    _spare_bottom_padding(source, target, loops)
    return loops


def _spare_bottom_padding(source: Placement, target: Placement, loops: Sequencer) -> None:
    buffer = (target if target.engine == "commit" else source).inner
    if BOTTOM not in forms.kinds_in(buffer.digits):
        return
    touched = np.zeros(1, np.int64)
    for size, stride in loops.loops:
        limits.check_table(len(touched) * size, "Checking this stream against #{!} padding")
        touched = np.unique(touched[:, None] + arrays.arange(size if stride else 1) * stride)
        touched = touched[touched < buffer.size]
    if (hit := touched[buffer.apply([touched]).status == BOTTOM]).size:
        raise _refusal(
            source,
            target,
            f"the sequencer would run {loops}, touching position {hit[0]} of m![{buffer.body}], "
            "which must not be touched. Use # padding there, or a stream with less.",
        )


def check_origin(tile: Placement, origin: int) -> None:
    """Of a tile that is written, within its unit."""
    start, alignment = origin % tile.inner.size * tile.bits / 8, tile.tier.alignment_bytes
    if alignment > 1 and start % alignment:
        raise Error(
            f"This tile starts at byte {start:g} of {tile.name}, but a write must start at a "
            f"multiple of {alignment}. Move its start."
        )


def _repadded(stream: Placement, size: int) -> str:
    packet = stream.mappings[-1]
    return f"[{packet.body}] # {size * 8 // stream.bits}"


def fetch(source: Placement, target: Placement) -> None:
    _streams(source, target)
    if (size := _packet_bytes(target)) % STREAM_BYTES:
        padded = _repadded(target, int(-(-size // STREAM_BYTES) * STREAM_BYTES))
        raise _refusal(
            source,
            target,
            f"a packet is {size:g} bytes, which is no multiple of {STREAM_BYTES}. Use "
            f'packet="{padded}".',
        )


def commit(source: Placement, target: Placement) -> None:
    loops, size = _streams(source, target), _packet_bytes(source)
    if size % STREAM_BYTES or size > FLIT_BYTES:
        raise _refusal(
            source,
            target,
            f"a packet is {size:g} bytes, and a commit takes 8, 16, 24 or 32. Regroup the stream "
            "first.",
        )
    for _, stride in loops._time:
        if (apart := stride * source.bits / 8) % STREAM_BYTES:
            raise _refusal(
                source,
                target,
                f"the sequencer would run {loops}, writing packets {apart:g} bytes apart, which is "
                f"no multiple of {STREAM_BYTES}. Pad the rows of the element.",
            )


def collect(source: Placement, target: Placement) -> None:
    """A register file takes the stream's flits in order."""
    _units(source, target, same=True)
    if (size := _packet_bytes(source)) != FLIT_BYTES:
        way = (
            f'packet="{_repadded(source, FLIT_BYTES)}"' if size < FLIT_BYTES else "a smaller packet"
        )
        raise _refusal(
            source,
            target,
            f'a packet is {size:g} bytes, not {FLIT_BYTES}. Collect first: .to("{source.name}", '
            f"...) with {way}.",
        )
    outer, time = (
        target.of_levels(target.tier.levels[:-1]),
        source.of_levels(source.tier.levels[:-1]),
    )
    if time.size % outer.size or not compare(source.inner, target.inner):
        wanted = Mapping.of(forms.normalized(source.inner.digits), source.inner.axes)
        raise _refusal(
            source,
            target,
            f"{' and '.join(target.tier.levels)} must together be the stream in order, "
            f"m![{wanted.body}], but are m![{target.inner.body}].",
        )


def regroup(source: Placement, target: Placement) -> None:
    _units(source, target, same=True)


ENGINES: dict[str, Callable[[Placement, Placement], None]] = {
    "copy": lambda source, target: None,
    "pcie": lambda source, target: None,
    "dma": dma,
    "parallel": parallel,
    "fetch": fetch,
    "commit": commit,
    "collect": collect,
    "regroup": regroup,
}


def engine_for(source: Placement, tier: str, asked: object) -> str:
    moves = source.machine.moves
    engines = moves.get((source.name, tier), ())
    if not engines:
        onward = ", ".join(to for start, to in moves if start == source.name) or "nowhere"
        raise Error(
            f"{source.machine.name} has no move from {source.name} to {tier}. From {source.name} a "
            f"tensor goes to {onward}."
        )
    chosen = engines[0] if asked is None else asked
    if not is_among(chosen, engines) or chosen not in ENGINES:
        raise Error(
            f"The engines from {source.name} to {tier} are {', '.join(engines)}, each one of "
            f"{', '.join(ENGINES)}; got {brief(chosen)}."
        )
    return str(chosen)


def check(source: Placement, target: Placement) -> None:
    keeps_the_tensor(source, target)
    ENGINES[target.engine](source, target)
