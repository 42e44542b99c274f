"""Mutate good texts, and fail on anything but a result or a refusal, within time and memory.

`python -m tests.fuzz 100000 7` tries that many of each kind, from that seed. Memory is capped
only on Linux, and time is not capped on Windows.
"""

import random
import re
import signal
import sys

import tilexplore as tx
from tilexplore.backends.export.runtime.values import ValueReader

SECONDS, SPARE_BYTES = 5, 2**31
LAYOUTS = [
    "(4,(2,3)):(_6,(3,1))",
    "Sw<3,4,3> o smem_ptr[16b](0x7f80) o (_64,_64):(_64,_1)",
    "ArithTuple(0,64) o (4,8):(1@1,1@0)",
    "(6,10):(10,1) o 4:3",
    "(4,2):(2,1) o 1 o 4:2",
    "ComposedLayout<Swizzle<3,3,3>, _0, Layout<Shape<_8,Int<64>>, Stride<_64,_1>>>",
    "make_layout(make_shape(4,8), LayoutRight{})",
    "%x = bf16[5,7,9]{2,1,0:T(*,8,128)(2,1)} parameter(0)",
    "shape=(3, 5), strides=(4, 12), dtype=float32",
    "tensor<64x32xf16, #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], "
    "warpsPerCTA = [4, 1], order = [1, 0]}>>",
    "tensor<64x64xf32, #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [2, 2], "
    "instrShape = [16, 8]}>>",
    "!ttg.memdesc<32x64xf16, #ttg.swizzled_shared<{vec = 8, perPhase = 1, maxPhase = 8, "
    "order = [1, 0]}>>",
    "!ttg.memdesc<64x64xf16, #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, "
    "elementBitWidth = 16}>>",
    "axes![A = 16, B = 5]; const N: usize = 2 * 4; m![[A, B] / 4, B #{0} {N}, [A, B] % 4]",
    "bf16[8,12] Mesh('x': 2, y=3) P(('x', y), None) ids=[5, 1, 2, 3, 4, 0]",
    "axes![P = 6, X = 3]; type T = m![X = 2]; m![2, $(P:1, {T}:2)]",
]
VALUES = {
    "[[1.5e3f32, -0x1.8p1], [f32.nan, 1_0,],] -- c": "[][]f32",
    "[0x1Fi8, +3, 0b11]": "[]i8",
    "empty([0][3]bool)": "[][]bool",
    "b\2\1 f16\1\0\0\0\0\0\0\0\0<": "[]f16",
}
NUMBERS = ["0", "1", "-1", "3", "4096", str(2**31), str(2**62), "9" * 30, "9" * 5000]


def mutated(text, texts, chance):
    tokens = re.findall(r"\d+|[^\W\d]+|.", text, re.DOTALL)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(tokens) or 1)
        numbers = [n for n, token in enumerate(tokens) if token.isdigit()]
        way = chance.randrange(6)
        if way < 3 and numbers:
            tokens[chance.choice(numbers)] = chance.choice(NUMBERS)
        elif way == 3:
            tokens[at : at + chance.randint(1, 3)] *= chance.choice([0, 0, 2, 40, 3000])
        else:
            tokens[at : at + way % 2] = [chance.choice(re.findall(r"\w+|.", chance.choice(texts)))]
    return "".join(tokens)


def read_layout(text, _):
    try:
        m = tx.layout(text)
        str(m)
        if not m.unbounded and m.size:
            m(0)
    except tx.Error:
        pass


def read_value(text, good):
    try:
        ValueReader(text.encode()).read_value(VALUES[good])
    except ValueError as error:
        assert str(error).startswith("line "), error


def too_slow(*_):
    raise TimeoutError


def main(count, seed):
    chance, failures = random.Random(seed), 0
    if sys.platform == "linux":
        import resource  # which Windows lacks

        read_layout(LAYOUTS[0], None)
        with open("/proc/self/statm") as pages:  # noqa: PTH123
            cap = int(pages.read().split()[0]) * resource.getpagesize() + SPARE_BYTES
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    has_timer = hasattr(signal, "setitimer")
    if has_timer:
        signal.signal(signal.SIGVTALRM, too_slow)
    for read, texts in ((read_layout, LAYOUTS), (read_value, list(VALUES))):
        for _ in range(count):
            text = mutated(good := chance.choice(texts), texts, chance)
            if has_timer:
                signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS)
            try:
                read(text, good)
            except Exception as error:
                failures += 1
                print(repr(re.sub(r"(.{1,12}?)\1{30,}", r"\1\1…", text))[:300], repr(error)[:200])
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
