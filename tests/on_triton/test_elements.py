"""Each elementwise primitive, type, view and quantized format, in Triton."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax

import tilexplore as tx
from tests.checkpoints import EXAMPLES
from tests.core.test_checkpoints import K_QUANTS, loaded
from tests.on_triton.helpers import HAS_GPU, assert_close, normal, run_file, text_of
from tilexplore.backends.triton import elements
from tilexplore.ir import primitives
from tilexplore.quant.scheme import FORMATS

pytestmark = pytest.mark.usefixtures("triton")
COPY = tx.kernels.copy.on("triton")

EDGES = [0, 1e-20, 1e-4, 0.3, 0.5, 1, 1.5, 1.6, 2, 2.5, 7, 30, 1e10, np.inf]
FLOATS = np.array([*EDGES, *np.negative(EDGES), np.nan], "f4")
WHOLE = np.array([-(2**31), -33, -7, -1, 0, 1, 2, 5, 31, 32, 40, 2**31 - 1], "i4")
UNARY = """
    abs acosh asinh atanh cbrt ceil cosh erf erfc exp exp2 expm1 floor is_finite log log1p logistic
    neg round rsqrt sign sinh sqrt square tanh
"""
BINARY = "eq ne lt le gt ge max min add sub mul div rem"
BITWISE = "bitwise_and bitwise_or bitwise_xor shift_left shift_right_logical shift_right_arithmetic"
# The interpreter has no libdevice.
ON_A_GPU = ["asin", "acos", "atan"]


def all_at_once(functions, dtype):
    @tx.kernel("i, i -> f i", dtype=np.dtype(dtype))
    def each_function(x, y, out):
        for block in tx.parallel(i=1024):
            for n, function in enumerate(functions):
                out[block].take("f", n)[...] = tx.apply(function, x[block], y[block])

    return each_function


def mapped(functions, *columns, dtype="f4"):
    """Each function of all pairs of the columns' cells. The interpreter takes more than the
    compiler does, so the kernel is compiled too."""
    x, y = (np.meshgrid(*columns)[n].ravel() for n in (0, -1))
    kernel = all_at_once(functions, dtype)
    assert kernel.trace(x[:32], y[:32], f=len(functions)).compile(threads=32).registers
    ours = kernel.on("triton")(x, y, f=len(functions))
    for n, function in enumerate(functions):
        theirs = np.asarray(jax.jit(function)(x, y)).astype(dtype)
        np.testing.assert_allclose(ours[n], theirs, 1e-5 * (dtype == "f4"), 1e-36, err_msg=str(n))


def binary(names, number):
    """Each of two tiles, and with a plain number on either side."""
    return [
        each
        for f in (getattr(lax, name) for name in names.split())
        for each in (f, lambda x, y, f=f: f(x, number), lambda x, y, f=f: f(number, y))
    ]


def unary(names):
    return [lambda x, y, name=name: getattr(lax, name)(x) for name in names]


def test_functions_of_floats_at_their_edges():
    others = [
        lambda x, y: jnp.round(x),
        lambda x, y: x**3 + x**-2,
        lambda x, y: lax.clamp(-1.0, x, 2.0),
        lambda x, y: lax.reduce_precision(x, 8, 3),
        lambda x, y: jnp.where(x > 1, 3.0, 4.0),
        lambda x, y: jnp.float32(2),
    ]
    mapped([*unary(UNARY.split()), *others], FLOATS)
    mapped(unary(["sin", "cos", "tan", *ON_A_GPU * HAS_GPU]), np.linspace(-1, 1, 9, dtype="f4"))
    mapped(binary(f"{BINARY} pow", np.float32(1.5)), FLOATS, FLOATS)


@pytest.mark.parametrize("dtype", ["i4", "u4", "i1", "u2"])
def test_functions_of_integers_at_their_edges(dtype):
    functions = binary(f"{BINARY} {BITWISE}", np.array(-3).astype(dtype)[()])
    functions += [jnp.floor_divide, jnp.mod, lambda x, y: ~x >> 3, lambda x, y: x // 3 + x % 5]
    functions += [*unary(["population_count", "sign"]), lambda x, y: lax.select_n(x % 3, x, y, ~x)]
    mapped(functions, WHOLE.astype(dtype), WHOLE.astype(dtype), dtype=dtype)


def test_casts_saturate_and_wrap_as_xlas_do():
    kinds = ["int8", "uint8", "int32", "uint32", "bool", "float16"]
    casts = [lambda x, y, kind=kind: x.astype(kind).astype("f4") for kind in kinds]
    mapped([*casts, lambda x, y: lax.bitcast_convert_type(x, "int32") % 8], FLOATS)
    mapped([*casts, lambda x, y: (x.astype("int4") + 3).astype("f4")], WHOLE)


def test_the_tables_have_every_primitive_of_real_numbers():
    special = "integer_pow square round reduce_precision clamp select_n bitcast_convert_type"
    special += " population_count"
    known = {*elements._TEMPLATES, *elements._LIBDEVICE.split(), *special.split()}
    missing = primitives.NUMPY.keys() - known - set(primitives.CASTS)
    assert {name for name in missing if not name.startswith("shift")} == {"imag"}


@pytest.mark.parametrize("dtype", ["bool", "int4", "uint8", "float16", "bfloat16", "float8_e5m2"])
def test_each_type_is_copied_bit_for_bit(dtype):
    x = np.round(3 * normal(2, 9)).astype(getattr(ml_dtypes, dtype, dtype))
    assert np.asarray(COPY(x, bn=4)).tobytes() == x.tobytes()


@pytest.mark.parametrize("name", [*EXAMPLES, *K_QUANTS])
def test_each_checkpoint_decodes_to_the_same_numbers(name, tmp_path):
    q, weights = loaded(name, tmp_path)
    assert_close(COPY(q.T[3::37, 1:4]), weights.T[3::37, 1:4], 1e-5)


@pytest.mark.parametrize("scheme", FORMATS)
def test_each_format_decodes_to_the_same_numbers(scheme):
    q = tx.quantize(normal(3, 160) * np.logspace(-3, 3, 160), scheme)
    assert_close(COPY(q.T), q.T.dequantize(), 1e-6)
    assert_close(run_file(tx.kernels.copy.trace(q, bn=96), [q]), q.dequantize(), 1e-6)


VIEWS = {
    "transposed": lambda v: v.T,
    "stepped": lambda v: v[1::2, ::-1],
    "padded": lambda v: v.pad([(2, 1), (0, 3)]),
    "regrouped": lambda v: v.reshape(2, 3, 8),
    "reshaped": lambda v: v.T.reshape(4, 12),
    "windows": lambda v: v.windows((2, 3)),
    "swizzled": lambda v: tx.View(v.buffer, "Sw<2,0,3> o 0 o (4,8):(8,1)"),
    "listed": lambda v: tx.View(v.buffer, tx.FunctionMap(lambda i: np.array([5, 1, 7])[i], (3,))),
}


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_is_read_through_its_map(name):
    view = VIEWS[name](tx.View(normal(6, 8)))
    assert_close(COPY(view, bn=5), view.read())


def test_a_slice_is_read_in_place_with_its_origin_as_data():
    q = tx.quantize(normal(6, 64), "q4_0")
    padded = tx.View(normal(6, 8)).pad(2)
    for view in q[1:4, 32:], q[2:5, :32], padded[3:, 1:9], padded[:7, 2:10]:
        traced = tx.kernels.copy.trace(view)
        assert "_origin_ptr" in text_of(traced)
        assert_close([COPY(view), run_file(traced, [view])], [view.read()] * 2, 1e-6)


def test_a_view_at_a_traced_origin_and_an_output_through_a_view():
    x = normal(6, 8)
    row = jax.jit(lambda x, n: COPY(tx.View(x)[n]))(x, 4)
    assert_close(row, x[4])
    assert_close(COPY(x[0], out=tx.View(np.zeros((8, 2), "f4"))[:, 1])[:, 1], x[0])


def test_a_nan_reaches_max_and_argmax_but_nothing_past_the_edge_does():
    @tx.kernel("m n -> m, m, m", dtype=["f32", "i32", "f32"])
    def best(x, top, where, least):
        for block in tx.parallel(m=2):
            top[block], where[block] = x[block].max("n"), x[block].argmax("n")
            least[block] = (1 / x[block]).prod("n")

    x = -np.abs(normal(3, 5))
    x[1, 3] = np.nan
    assert_close(best.on("triton")(x), (x.max(1), x.argmax(1).astype("i4"), (1 / x).prod(1)))
