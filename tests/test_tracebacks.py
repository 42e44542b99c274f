"""A refused kernel shows its author's frames and our message, in Python and in IPython."""

import re
import subprocess
import sys
import traceback
from pathlib import Path

import jax
import numpy as np
import pytest

import tilexplore as tx

X = np.ones((4, 4), "f4")


def summed(tile):
    return tile.sum("k")


@tx.kernel("m n -> m")
def refused(x, out):
    for block in tx.parallel(m=2):
        out[block] = summed(x[block])


@tx.kernel("m n -> m")
def mistaken(x, out):
    for block in tx.parallel(m=2):
        out[block] = x[block].sum("n") * (1 / 0)


WAYS = {
    "call": lambda kernel: kernel(X),
    "trace": lambda kernel: kernel.trace(X),
    "check": lambda kernel: kernel.check(X),
    "explore": lambda kernel: tx.explore(kernel, X),
    "draw": lambda kernel: tx.draw(kernel, X),
    "jit": lambda kernel: jax.jit(kernel)(X),
    "grad": lambda kernel: jax.grad(lambda x: kernel(x).sum())(X),
    "mesh": lambda kernel: tx.mesh.shard(kernel, {"x": 2}, m="x").trace(X),
}


def printed_files(error):
    return set(re.findall(r'File "(.*?)"', "".join(traceback.format_exception(error))))


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_only_the_authors_frames_are_shown(way):
    with pytest.raises(tx.Error, match="in summed: return tile") as refusal:
        way(refused)
    assert printed_files(refusal.value) == {__file__}
    assert [frame.name for frame in refusal.traceback][-2:] == ["refused", "summed"]
    with pytest.raises(ZeroDivisionError) as mistake:
        way(mistaken)
    assert printed_files(mistake.value) == {__file__}
    assert mistake.traceback[-1].name == "mistaken"


def test_a_refusal_outside_the_kernels_body_is_short_too():
    for attempt in (
        lambda: tx.kernels.matmul(X, X[:3]),
        lambda: tx.kernels.convolution(X, X),
        lambda: tx.kernels.copy.trace(X).cost("no such machine"),
        lambda: tx.kernels.copy.trace((4,)).replay(),
    ):
        with pytest.raises(tx.Error) as refusal:
            attempt()
        assert printed_files(refusal.value) == {__file__}


def test_a_fault_of_ours_keeps_our_frames(monkeypatch):
    monkeypatch.setattr("tilexplore.language.tiles.by_name", None)
    with pytest.raises(AttributeError) as fault:
        refused(X)
    assert {"tracing.py", "tiles.py"} <= {Path(file).name for file in printed_files(fault.value)}


def test_jaxs_switch_shows_every_frame():
    usual = jax.config.jax_traceback_filtering
    jax.config.update("jax_traceback_filtering", "off")
    try:
        with pytest.raises(tx.Error) as refusal:
            refused(X)
    finally:
        jax.config.update("jax_traceback_filtering", usual)
    assert "tracing.py" in {Path(file).name for file in printed_files(refusal.value)}


IN_IPYTHON = """
from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell.instance()
shell.run_cell('''
import jax, numpy as np, tilexplore as tx
x = np.ones((4, 4), "f4")
@tx.kernel("m n -> m")
def sums(x, out):
    for block in tx.parallel(m=2):
        out[block] = x[block].sum("k")
''')
for cell in "sums(x) sums.trace(x) sums.check(x) tx.explore(sums,x) jax.jit(sums)(x)".split():
    print("CELL")
    shell.run_cell(cell)
"""


@pytest.mark.slow
def test_ipython_shows_the_cells_and_the_message(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    printed = subprocess.check_output([sys.executable, "-c", IN_IPYTHON], text=True)
    _, *cells = re.sub(r"\x1b\[[\d;]*m", "", printed).split("CELL")
    assert len(cells) == 5
    for text in cells:
        assert 'in sums: out[block] = x[block].sum("k")' in text
        assert ".py:" not in text and len(text.splitlines()) < 25, text
