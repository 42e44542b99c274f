"""Small inputs that ask for huge results. Run alone, as it caps the memory of its process."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import tilexplore as tx
from tilexplore.errors import TooLarge

SPARE_BYTES = 2**30
STRIDES = np.random.default_rng(0).integers(2**39, 2**40, 60).tolist()
SMALL = tx.View(np.arange(6, dtype="f4").reshape(2, 3))
PADDED, MANY = SMALL.pad(10**5), np.arange(10**5)


def irregular(count):
    return tx.Layout((2,) * count, tuple(STRIDES[:count]))


def nested(count):
    return tx.Layout(((2,) * count,), (tuple(STRIDES[:count]),))


def placed(element, **sizes):
    return tx.npu.Tensor(np.ones(2, "f4"), element=element, A=2, **sizes)


REFUSED = {
    "irregular modes": lambda: irregular(32).coordinates(sum(STRIDES[:32:2])),
    "irregular leaves": lambda: nested(60).coordinates(sum(STRIDES[::2])),
    "chained": lambda: tx.chain(irregular(32), "9007199254740992:1").coordinates(sum(STRIDES[:16])),
    "overlapping": lambda: tx.Layout((2,) * 32, (1,) * 32).coordinates(16),
    "broadcast": lambda: tx.Layout(2**26, 0).coordinates(0),
    "broadcast modes": lambda: tx.Layout((2,) * 26, (0,) * 26).coordinates(0),
    "broadcast chain": lambda: tx.chain(tx.Layout((2,) * 32, (0,) * 32), "4:1").coordinates(0),
    "broadcast bits": lambda: tx.LinearLayout({"lane": [[0]] * 26}, (2,)).coordinates(0),
    "many outputs": lambda: tx.FunctionMap(lambda *at: at, (2,) * 26).is_injective,
    "outer call": lambda: tx.Layout((10**5, 10**5))(MANY[:, None], MANY),
    "read": PADDED.read,
    "read under jit": lambda: jax.jit(lambda view: view.read())(PADDED),
    "as an array": lambda: np.asarray(PADDED),
    "write": lambda: PADDED.write(1),
    "load of planes": lambda: SMALL[None].pad(10**5).load(0),
    "outer load": lambda: PADDED.load((MANY[:, None], MANY)),
    "outer store": lambda: PADDED.store((MANY[:, None], MANY), 1),
    "broadcast view": lambda: SMALL.broadcast_to((10**5, 10**5, 2, 3)).read(),
    "tiles": lambda: SMALL.tile((10**5, 10**5)).read(),
    "windows": lambda: tx.View(np.ones(10**6, "f4")).windows(10**5).read(),
    "traced lines": lambda: jax.jit(lambda at: PADDED.slice((at, 0), (10**5,) * 2).lines(2))(0),
    "quantized": lambda: tx.quantize(np.ones((2, 32), "f4"), "q8_0").pad(10**5).read(),
    "padded tensor": lambda: placed("A # 2000000000"),
    "copied tensor": lambda: placed("A").to("hbm", element="B, A", B=10**9),
}


def main():
    import resource  # which Windows lacks

    jnp.asarray(SMALL.pad(1).read()).block_until_ready()
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    cap = pages * resource.getpagesize() + SPARE_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    for name, call in REFUSED.items():
        try:
            print(name, "gave", type(call()))
        except tx.Error as error:
            if not isinstance(error, TooLarge):
                print(name, error)
        except Exception as error:
            print(name, repr(error)[:200])
    corner = PADDED[10**5 - 1 : 10**5 + 3, 10**5 - 1 : 10**5 + 4]
    np.testing.assert_array_equal(corner.read(), np.pad(SMALL.read(), 1))
    assert PADDED.load((10**5 + 1, 10**5 + 2)) == 5
    assert irregular(32).coordinates(STRIDES[3]) == [tuple(int(n == 3) for n in range(32))]
    assert irregular(24).coordinates(sum(STRIDES[:24:2])) == [(1, 0) * 12]
    print("done")


if __name__ == "__main__":
    main()
