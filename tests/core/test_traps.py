"""Kernels that would be silently wrong are refused, at the user's own line."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tilexplore as tx

TRAPS = []


def trap(words):
    """The line that ends in `# here` must be the one that the refusal quotes."""
    return lambda function: TRAPS.append(pytest.param(function, words, id=function.__name__))


@trap("x\\[...\\] =")
def rebinding(x, out):
    for block in tx.parallel(m=2):
        top = block.zeros("m")
        for step in block.walk(n=2):
            top = tx.apply(jnp.maximum, top, x[step].max("n"))  # here
        out[block] = top


@trap("variable count changes")
def counter(x, out):
    count = 0
    for block in tx.parallel(m=2):
        count = count + 1
        out[block] = x[block] * count  # here


@trap("variable count changes")
def counter_read_after_the_loop(x, out):
    count = 0
    for _ in tx.parallel(m=2):  # here
        count = count + 1
    out[...] = x / count


@trap("changes from one iteration")
def first_time_flag(x, out):
    for block in tx.parallel(m=2):
        first = True
        for step in block.walk(n=2):
            out[step] = 0 if first else x[step]  # here
            first = False


@trap("enumerate")
def enumerated(x, out):
    for n, block in enumerate(tx.parallel(m=2)):  # here
        out[block] = x[block] * (n > 3)


@trap("has ended")
def used_after_its_loop(x, out):
    for block in tx.parallel(m=2):
        for step in block.walk(n=2):
            total = x[step].sum("n")
        out[block] = total  # here


@trap("tx.when .* has ended")
def used_after_its_test(x, out):
    for block in tx.parallel(m=2):
        with tx.when(block.start("m") > 0):
            doubled = x[block] * 2
        out[block] = doubled  # here


@trap("scale is set inside tx.when")
def number_set_under_a_test(x, out):
    for block in tx.parallel(m=2):
        scale = 1
        with tx.when(block.start("m") > 0):  # here
            scale = 2
        out[block] = x[block] * scale


@trap("chosen is set inside tx.when")
def tile_chosen_under_a_test(x, out):
    for block in tx.parallel(m=2):
        chosen, other = x[block], -x[block]
        with tx.when(block.start("m") > 0):  # here
            chosen = other
        out[block] = chosen


@trap("break or return")
def broken_off(x, out):
    for block in tx.parallel(m=2):
        for step in block.walk(n=2):  # here
            out[step] = x[step]
            break


@trap("break or return")
def returned_from(x, out):
    for block in tx.parallel(m=2):  # here
        out[block] = x[block]
        return


@trap("continue inside tx.when")
def continued(x, out):
    for block in tx.parallel(m=2):
        with tx.when(block.start("m") > 0):
            continue  # here
        out[block] = x[block]


@trap("with tx.when")
def python_if_on_a_position(x, out):
    for block in tx.parallel(m=2):
        if block.start("m") > 0:  # here
            out[block] = x[block]


@trap("with statement")
def when_without_with(x, out):
    for block in tx.parallel(m=2):
        tx.when(block.start("m") > 0)  # here
        out[block] = x[block]


@trap("jnp.where")
def python_if_on_a_tile(x, out):
    out[...] = max(x, 0)  # here


@trap("one number for the whole tile")
def when_on_cells(x, out):
    with tx.when(x > 0):  # here
        out[...] = x


@trap("parallel tiles of n may all write")
def race(x, out):
    for block in tx.parallel(m=2):
        total = block.zeros("m")
        for warp in block.parallel(n=2):
            total[...] = x[warp].sum("n")  # here
        out[block] = total


@trap("read and add to")
def reading_a_shared_sum(x, out):
    for block in tx.parallel(m=2):
        total = block.zeros("m")
        for warp in block.parallel(n=2):
            total += x[warp].sum("n")
            out[warp] = total  # here


@trap("both tile by tile and across")
def whole_and_cut(x, out):
    for block in tx.parallel(m=2):
        for step in block.walk(n=2):
            out[step] = x[step] + out[block].sum("n")  # here


@trap("both tile by tile and across")
def reading_a_neighbour_that_is_being_written(x, out):
    for block in tx.parallel(m=2):
        out[block] = out.within("m", -1)[block]  # here


@trap("old cells or the new")
def stale_part(x, out):
    for block in tx.parallel(m=2):
        old = out[block]
        out[block] = x[block]
        out[block] += old  # here


@trap("x is read-only")
def writing_an_input(x, out):
    for block in tx.parallel(m=2):
        x[block] += 1  # here


@trap("tx.apply")
def jnp_on_a_tile(x, out):
    out[...] = jnp.exp(x)  # here


@trap("tx.apply")
def numpy_on_a_tile(x, out):
    out[...] = np.exp(x)  # here


@trap("tx.apply")
def where_on_a_tile(x, out):
    out[...] = jnp.where(x > 0, x, 0)  # here


@trap("reduce_max")
def reducing_inside_apply(x, out):
    out[...] = tx.apply(lambda t: t - t.max(), x)  # here


@trap("that cell alone")
def softmax_inside_apply(x, out):
    out[...] = tx.apply(jax.nn.softmax, x)  # here


@trap("depends on the shape")
def size_inside_apply(x, out):
    out[...] = tx.apply(lambda t: t / t.size, x)  # here


@trap("lgamma")
def unknown_primitive(x, out):
    out[...] = tx.apply(jax.lax.lgamma, x)  # here


@trap("as an operand")
def array_from_outside(x, out):
    out[...] = x + np.ones(4)  # here


@trap("different ranges of axis n")
def misaligned(x, out):
    for block in tx.parallel(m=2):
        for step in block.walk(n=2):
            out[step] = x[step] + x[block]  # here


@trap("Reduce it first")
def storing_too_many_axes(x, out):
    for block in tx.parallel(m=2):
        block.zeros("m")[...] = x[block]  # here


@trap("do not divide")
def inner_tile_that_does_not_divide(x, out):
    for block in tx.parallel(m=4):
        for warp in block.parallel(m=3):  # here
            out[warp] = x[warp]


@trap("already cuts axis m")
def cutting_twice(x, out):
    for block in tx.parallel(m=4):
        for warp in block.walk(m=2):
            for again in block.walk(m=2):  # here
                out[again] = x[warp]


@trap("its own offset")
def overlapping_layout(x, out):
    out[...] = x.stage("(4,4):(2,1)")  # here


@trap("Use vector=1")
def vector_across_padding(x, out):
    out[...] = x.stage(pad=1, vector=4)  # here


@trap("no value of i32")
def infinity_in_integers(x, out):
    for block in tx.parallel(m=2):
        block.full("m", -jnp.inf, "i32")  # here


@trap("tx.dot")
def matmul_operator(x, out):
    out[...] = x @ x  # here


@trap("in place of return")
def returning_a_tile(x, out):
    return x * 2  # here


@trap("There is no axis 'k'")
def in_a_helper(x, out):
    def helper():
        return tx.size("k")  # here

    out[...] = x * helper()


@trap("region is not a number")
def comparing_a_region(x, out):
    for block in tx.parallel(m=2):
        with tx.when(block == 0):  # here
            out[block] = 1


@trap("take the name of an axis")
def comparing_a_method(x, out):
    for block in tx.parallel(m=2):
        with tx.when(block.index == 0):  # here
            out[block] = 1


@trap("write not")
def inverting_a_plain_bool(x, out):
    for block in tx.parallel(m=2):
        with tx.when(-2 | (block.index("m") == 0)):  # here
            out[block] = 1


@trap("function is set inside")
def function_chosen_under_a_test(x, out):
    for block in tx.parallel(m=2):
        function = jnp.abs
        with tx.when(block.index("m") == 0):  # here
            function = jnp.negative
        out[block] = tx.apply(function, x[block])


@trap("scale is set inside")
def closure_changed_under_a_test(x, out):
    scale = 1

    def scaled(tile):
        return tile * scale

    with tx.when(tx.size("m") > 9):  # here
        scale = 10
    out[...] = scaled(x)


@trap("variable count changes")
def counter_changed_in_place(x, out):
    count = [0]
    for block in tx.parallel(m=1):  # here
        out[block] = count[0] < 3
        count[0] += 1


@trap("only renames")
def output_renamed(x, out):
    out = x + 0 * out  # here


@trap("x is read-only")
def writing_to_a_window_of_an_input(x, out):
    x.within("m", 1)[...] = out  # here


@pytest.mark.parametrize(("function", "words"), TRAPS)
def test_trap_is_refused_at_its_line(function, words):
    with pytest.raises(tx.Error, match=words) as caught:
        tx.kernel("m n -> m n")(function).trace((4, 4))
    assert str(caught.value).endswith("# here")
    assert "test_traps.py" in str(caught.value)


def test_harmless_python_in_loops_and_tests_is_allowed():
    @tx.kernel("m n -> m n")
    def harmless(x, out):
        for block in tx.parallel(m=2):
            mine = out[block]
            for power in (1, 2):
                with tx.when(block.index("m") == 0):
                    factor = 10 * power
                    mine += x[block] * factor
            with tx.when(block.index("m") != 0):
                factor = -1
                mine -= x[block] * factor

    assert harmless(np.ones((4, 1))).ravel().tolist() == [30, 30, 1, 1]
