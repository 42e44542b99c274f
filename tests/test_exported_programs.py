"""Executables and servers, driven by Futhark's own clients; and fuzzing of all that reads text."""

import runpy
import subprocess
import sys
from pathlib import Path

import futhark_data
import futhark_server
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tilexplore as tx
from tests.core.kernel_helpers import assert_close, normal
from tilexplore.backends.export.runtime import values
from tilexplore.backends.export.runtime.entries import DTYPES


@tx.kernel("n, -> n, ")
def scale(x, by, out, total, *, bn=2):
    for block in tx.parallel(n=bn):
        out[block] = x[block] * by
        total[block] += x[block].sum()


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder, matmul = tmp_path_factory.mktemp("programs"), tx.kernels.matmul.trace((3, 4), (4, 5))
    return {
        mode: scale.trace((4,), ()).export(folder / f"{mode}.py", mode, also=[matmul])
        for mode in ("executable", "server")
    }


def run(program, data, *flags):
    done = subprocess.run(
        [sys.executable, program, *flags], input=data, capture_output=True, timeout=30
    )
    assert b"Traceback" not in done.stderr
    return done


def test_an_executable_takes_both_formats_and_every_flag(programs, tmp_path):
    program, times, tuning = programs["executable"], tmp_path / "times", tmp_path / "tuning"
    done = run(
        program, b"[0.1, 0x1.8p1f32,] -- by\n" + futhark_data.dumpb(np.float32(2)), "-e", "scale"
    )
    assert done.stdout == b"[0.2f32, 6.0f32]\n3.1f32\n"
    tuning.write_text("matmul.bk=2\nbm=0\n")
    a, b = normal(5, 7), normal(7, 2)
    flags = [
        "-e",
        "matmul",
        "-b",
        "-r",
        "3",
        "-t",
        times,
        "--tuning",
        tuning,
        "-L",
        "--cache-file",
        "x",
    ]
    done = run(program, futhark_data.dumpb(a) + futhark_data.dumpb(b), *flags)
    assert_close(next(futhark_data.loadb(done.stdout)), a @ b)
    assert [line.isdigit() for line in times.read_text().splitlines()] == [True] * 3
    empty = run(program, b"empty([1000000][0]f32) empty([0][0]f32)", "-e", "matmul")
    assert empty.stdout == b"empty([1000000][0]f32)\n"


@pytest.mark.parametrize(
    ("data", "flags", "words"),
    [
        (b"", [], "There are: scale, matmul"),
        (b"[1,\n 2 3] 1", ["-e", "scale"], "#0 ([]f32), at line 2, column 4"),
        (b"[1] 1 1", ["-e", "scale"], "expected the end"),
        (b"[[1]] [[1], [2]]", ["-e", "matmul"], "k is 2, but k is 1 in a"),
        (b"empty([999999999][0]f32) empty([0][1]f32)", ["-e", "matmul"], "#0 (a) is empty"),
        (b"[1] 1", ["-e", "scale", "--tuning", __file__], "line 1: expected NAME=VALUE"),
    ],
)
def test_bad_input_is_a_message_and_status_1(programs, data, flags, words):
    done = run(programs["executable"], data, *flags)
    assert (done.returncode, done.stdout) == (1, b"")
    assert words in done.stderr.decode()


@pytest.mark.parametrize(
    "text", ["bk=1", "\nbm=2\n\n \nbk=1\n\n", "\ufeffbk=1\r\n", "bk = 1\n", "\tmatmul.bk\t=1 \n"]
)
def test_a_tuning_file_reads_as_people_type_it(programs, tmp_path, text):
    (tuning := tmp_path / "tuning").write_bytes(text.encode())
    file = runpy.run_path(str(programs["executable"]))
    file["load_tuning"](kernels := file["executable"](), [tuning])
    assert kernels.tuning["matmul.bk"] == 1


def test_values_may_start_with_a_byte_order_mark(programs):
    done = run(programs["executable"], "\ufeff[1,\r\n2] 2\r\n".encode(), "-e", "scale")
    assert done.stdout == b"[2.0f32, 4.0f32]\n3.0f32\n"


def test_a_server_speaks_both_eras_and_a_failure_changes_nothing(programs, tmp_path):
    (text := tmp_path / "a b").write_text("[1, 2] 3 oops")
    with futhark_server.Server(sys.executable, str(programs["server"])) as server:
        assert server.cmd_entry_points() == ["scale", "matmul"]
        assert server.cmd("outputs", "scale") == ["[]f32", "f32"]
        assert server.cmd_output("scale") == ["([]f32, f32)"]
        assert server.cmd_fields('"([]f32, f32)"') == ["0 []f32", "1 f32"]
        assert server.cmd_tuning_params("scale") == ["scale.bn"]
        server.put_value("x", np.arange(5, dtype="f4"))
        server.put_value("by", np.float32(3))
        server.cmd_set_tuning_param("scale.bn", "3")
        for command in [
            f'restore "{text}" p []f32 q f32',
            "restore nowhere p f32",
            "call scale p p x by",
            "call scale p by x",
            "call matmul p x x",
            "free x p",
            "rename x by",
            "index p x 5",
            "set_tuning_param bn -1",
            "inputs",
            "__init__",
            'free "x',
            "",
        ]:
            with pytest.raises(futhark_server.Failure):
                server.cmd(command)
        assert server.cmd_call("scale", "p", "q", "x", "by")[0].startswith("runtime: ")
        server.cmd_call("scale", "both", "x", "by")
        server.cmd_project("first", "both", "0")
        server.cmd("set", "first", "q", "0")
        server.cmd("new_array", "made", "[][]f32", "1", "2", "q", "by")
        assert server.cmd("shape", "made") == ["1", "2"]
        assert [each.tolist() for each in server.get_value("both")] == [[0, 3, 6, 9, 12], 10]
        assert [server.get_value(name).tolist() for name in ("first", "made")] == [
            [10, 3, 6, 9, 12],
            [[10, 3]],
        ]


VALUES = st.sampled_from(list(DTYPES.values())).flatmap(
    lambda dtype: arrays.arrays(dtype, arrays.array_shapes(min_dims=0, min_side=0, max_side=3))
)


@given(VALUES)
def test_a_value_reads_back_from_both_formats(value):
    for data in (values.as_text(value).encode(), values.as_binary(value)):
        again = values.ValueReader(data).read_value(values.type_of(value))
        np.testing.assert_equal(again, value[()], strict=True)
    assert values.as_binary(value) == futhark_data.dumpb(value)


def test_a_decimal_is_rounded_once():
    # Just above the tie between 1 and the next f32, but not by enough for an f64 to tell.
    text = b"1.00000005960464477539062500001"
    assert values.ValueReader(text).read_value("f32") == np.nextafter(np.float32(1), 2)


@given(VALUES, st.booleans(), st.data())
def test_a_damaged_value_is_read_or_refused_with_its_position(value, is_text, data):
    good = values.as_text(value).encode() if is_text else values.as_binary(value)
    at = data.draw(st.integers(0, len(good)))
    noise = st.sampled_from(
        [b"", b"[", b"]", b"--", b"_", b"e" + b"9" * 30, b"9" * 5000, b"\xff" * 8]
    )
    damaged = (
        good[:at]
        + data.draw(noise | st.binary(max_size=3))
        + good[at + data.draw(st.integers(0, 9)) :]
    )
    try:
        assert values.ValueReader(damaged).read_value(values.type_of(value)).ndim == value.ndim
    except ValueError as error:
        assert str(error).startswith("line ")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"tensor<64x{'9' * 5000}xf16, #ttg.blocked<{{}}>>", "past the limit"),
        (f"axes![P = 6]; m![{'2,' * 3000} $(P:1, P:2)]", "256 terms"),
    ],
    ids=["digits", "terms"],
)
def test_huge_numbers_and_lists_in_a_layout_are_refused(text, words):
    with pytest.raises(tx.Error, match=words):
        tx.layout(text)


@pytest.mark.slow
def test_fuzzed_layouts_and_values_are_read_or_refused():
    subprocess.run(
        [sys.executable, "-m", "tests.fuzz", "2000", "0"], check=True, cwd=Path(__file__).parents[1]
    )
