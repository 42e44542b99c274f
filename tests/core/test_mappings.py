"""NPU mappings against a plain reading of their rules, position by position."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilexplore as tx

SIZES = {"A": 6, "B": 5, "C": 4, "D": 3}
KINDS = {"#": 1, "#{0}": 2, "#{!}": 3}


def read(text, **more):
    return tx.mapping(text, **SIZES | more)


def paired(left, right):
    """A cell is a dict, or the number of a kind of padding."""
    return [
        a if isinstance(a, int) else b if isinstance(b, int) else a | b for a in left for b in right
    ]


@st.composite
def expressions(draw, names="ABCD"):
    """Text, and its cells. No axis occurs twice, so the table of forms is all there is to it."""
    if len(names) == 1:
        axis = names, [{names: n} for n in range(SIZES[names])]
        text, cells = draw(st.sampled_from([axis, axis, axis, ("2", [{}, {}]), ("1", [{}])]))
    else:
        at = draw(st.integers(1, len(names) - 1))
        (left, ours), (right, theirs) = draw(expressions(names[:at])), draw(expressions(names[at:]))
        text, cells = f"[{left}, {right}]", paired(ours, theirs)
    for symbol in draw(st.lists(st.sampled_from(["/", "%", "=", *KINDS]), max_size=2)):
        size = len(cells)
        divisors = st.sampled_from([n for n in range(1, size + 1) if size % n == 0])
        n = draw(
            divisors
            if symbol in "/%"
            else st.integers(1, size)
            if symbol == "="
            else st.integers(size, size + 4)
        )
        cells = cells[::n] if symbol == "/" else (cells + [KINDS.get(symbol)] * n)[:n]
        text = f"{text} {symbol} {n}"
    return text, cells


def cells_of(m):
    outputs, status = m.apply([np.arange(m.size)])
    columns = [np.broadcast_to(each, m.size).tolist() for each in (status, *outputs)]
    return [
        kind or {name: at for name, at in zip(m.outputs, cell, strict=True) if at}
        for kind, *cell in zip(*columns, strict=True)
    ]


def without_zeros(cells):
    return [
        cell if isinstance(cell, int) else {name: at for name, at in cell.items() if at}
        for cell in cells
    ]


@given(expressions())
def test_every_cell_is_as_the_rules_say_and_stays_so_when_normalised_or_printed(example):
    text, cells = example
    m = read(text)
    normal = m.normalized()
    for same in (m, normal, tx.layout(str(m)), tx.layout(str(normal))):
        assert cells_of(same) == without_zeros(cells)
    assert normal.normalized() == normal
    for position in range(0, m.size, 7):
        if (cell := m(position)) is not None:
            assert m(m.position_of(cell)) == cell
    if not m.may_pad and m.outputs:
        layout = tx.layout(tx.convert(m, "cute"))
        assert [np.ravel(layout(n)).tolist() for n in range(m.size)] == [
            list(m(n).values()) for n in range(m.size)
        ]


@given(expressions(), st.data())
def test_a_cut_is_decoded_last_wherever_its_parts_stand(example, data):
    text, cells = example
    n = data.draw(st.sampled_from([n for n in range(1, len(cells) + 1) if len(cells) % n == 0]))
    assert tx.equivalent(read(f"{text} / {n}, {text} % {n}"), read(text))
    swapped = [cells[high * n + low] for low in range(n) for high in range(len(cells) // n)]
    got = cells_of(read(f"{text} % {n}, {text} / {n}"))
    assert [0 if isinstance(cell, int) else cell for cell in got] == [
        0 if isinstance(cell, int) else cell for cell in without_zeros(swapped)
    ]


def test_rust_as_it_is_typed():
    text = """```rust
        axes![Row = 0x10, Col = 1_0usize,];  // sizes
        const PAD: usize = (Col::SIZE + 7) / 8 * 8;
        type Inner = m![Col #{0} {PAD}];
        m![Row / {N}, {Inner}, ({Outer},),]
    ```"""
    m = tx.mapping(text, N=4, Outer="Row % 4")
    assert str(m) == "axes![Row = 16, Col = 10]; m![Row / 4, Col #{0} 16, Row % 4]"
    assert tx.npu.index("i![A / 2: 2, [A % 2, B]: 7,]", **SIZES) == {"A": 5, "B": 2}


def test_a_sliding_window_lists_its_cells_and_nothing_moves_it():
    m = read("C, $(A:1, D:1)")
    assert (m.size, m(10)) == (32, [{"A": a, "C": 1, "D": 2 - a} for a in range(3)])
    assert tx.layout(str(m)) == m
    with pytest.raises(tx.Error, match="sliding window"):
        tx.npu.Tensor(None, dtype="f32", element=m)


def test_real_sizes_need_no_table():
    def huge(text):
        return tx.mapping(text, A=2**30 - 1, B=2**20)

    m = huge("A # 1073741824 / 4, B, A # 1073741824 % 4")
    assert (m(m.size - 1), m(m.size - 2)) == (None, {"A": 2**30 - 2, "B": 2**20 - 1})
    assert m.position_of({"A": 5, "B": 1}) == 2**22 + 5
    assert tx.equivalent(huge("[A, B] # 1125899906842624"), huge("A # 1073741824, B / 2, B % 2"))
    assert "zero padding" in str(
        tx.equivalent(huge("A # 1073741824, B"), huge("A #{0} 1073741824, B"))
    )
    assert (
        tx.npu.check_dma(huge("B, A"), "B, A # 1073741824", dtype="f32", alignment=4).tail == 2**30
    )
    assert math.prod(m.tensor_shape) == (2**30 - 1) * 2**20


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("A / 4", "Pad it first, as in A # 8"),
        ("A, X", "X is not declared"),
        ("A # 5", "total with the padding, so at least 6"),
        ("A = 0", "only shortens"),
        ("A % {2 - 3}", "negative"),
        ("axes![X = 2, X = 2]; m![X]", "twice"),
        ("$(A:1, B:1) # 12", "cannot be cut"),
        ("A,, B", "column 3"),
        ("A" + " = 6" * 300, "256 operators"),
    ],
)
def test_bad_text_is_refused(text, words):
    with pytest.raises(tx.Error, match=words):
        read(text)
