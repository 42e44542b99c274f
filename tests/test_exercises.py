"""Every exercise takes right answers that are not its own, and shows why wrong ones are wrong."""

import html
import re
from fractions import Fraction

import jax
import nbformat
import numpy as np
import pytest

import tilexplore as tx
from tests.notebooks import FOLDER, NOTEBOOKS, executed, outputs
from tests.on_triton.helpers import bf16, require_triton
from tilexplore.course import pictures
from tilexplore.course.catalogue import makers
from tilexplore.maps.text import fill
from tilexplore.ui.render import encode

MAKERS = dict(makers())


@tx.kernel("m n -> m")
def means_at_once(x, out):
    out[...] = (x / tx.size("n")).sum("n")


@tx.kernel("m n -> m")
def whole_tiles_only(x, out):
    for block in tx.parallel(n=4):
        out[block] += x[block].sum("n") / 4 / -(-tx.size("n") // 4)


def projection(factors, sums="f32"):
    @tx.kernel("m k, k n -> m n", dtype="f32")
    def project(x, w, out):
        for block in tx.parallel(m=64, n=64):
            acc = block.zeros("m n", sums)
            for step in block.walk(k=32):
                acc += tx.dot(x[step].astype(factors), w[step].astype(factors), over="k")
            out[block] = acc

    return project


def normalised_update(top, total, acc, scores, values):
    lse = np.logaddexp.reduce([top, *scores])
    return lse, 1.0, acc * np.exp(top - lse) + np.exp(scores - lse) @ values


def unshifted_update(top, total, acc, scores, values):
    return top, total + np.exp(scores).sum(), acc + np.exp(scores) @ values


# Another right answer, a wrong one, and words from its reason.
ANSWERS = {
    "column-major": ("f32[4,6]{0,1}", "(4,6):(6,1)", "At (1, 0) yours gives 6 and the target 1"),
    "padded-rows": (np.ones((3, 8))[:, :5], "(5,3):(1,8)", "shape (5, 3)"),
    "broadcast": ("((2,2),5):((0,0),1)", "(4,5):(5,1)", "At (1, 0)"),
    "blocks": ("f32[4,8]{1,0:T(2,4)}", "(4,8):(4,1)", "At (2, 0)"),
    "swizzle": (tx.FunctionMap(lambda r, c: 8 * r + (c ^ 2 * r), (4, 8)), "(4,8):(8,1)", "(1, 0)"),
    "turn-a-view": (
        lambda v: v.T[:, ::-1],
        lambda v: v.T,
        "At [0, 0], yours is 0, and should be 8",
    ),
    "every-other": ("[2:2;2:2]", "4:4", "selects offsets [0, 1, 2, 3]"),
    "fill-the-gaps": ("(2,2):(8,2)", "4:2", "offset 12"),
    "read-a-mapping": ("B / 3, A / 2, A % 2, B % 3", "A, B", "At (3,) yours"),
    "pad-a-mapping": ("m![[B], A #{0} 4]", "B, A # 4", "3"),
    "partition-spec": (jax.P(None, ("y", "x")), "P(None, (x, y))", "Device 1"),
    "fix-a-descriptor": ([64, 32], (16, 128), "128"),
    "load-a-halo": ([-1, 12], (0, 12), "At [0, 0]"),
    "halve-an-image": ({"stride": 3, "padding": 3}, {"stride": 2}, "3×3"),
    "make-a-conflict": (np.array([0, 128, 256, 384] * 8), [0] * 32, "takes 1"),
    "remove-a-conflict": ("Sw<5,0,5> o 0 o (32,32):(32,1)", "(32,32):(1,32)", "rows has a 32-way"),
    "swizzle-for-ldmatrix": ("Sw<3,3,3> o 0 o (16,32):(32,1)", "(16,32):(40,1)", "632 slots"),
    "find-the-lane": (np.int8(22), 21, "(13, 2)"),
    "shuffle-a-row": ([7, 1, 2], [1, 2, 3], "should be"),
    "tame-the-outliers": (tx.Scheme("i4", block=16, scale="f16"), "q8_0", "8.50 bits"),
    "repair-a-dma": ("[P, Q # 16] # 64", "P, Q #{0} 16", "no multiple of 8"),
    "traffic-budget": ({"bm": 160, "bn": 192, "bk": 8}, {"bm": 512, "bn": 512}, "has room for"),
    "row-means": (means_at_once, whole_tiles_only, "At [0]"),
    "softmax-update": (normalised_update, unshifted_update, "nan"),
    "merge-two-halves": (
        lambda a, x, b, y: a + (b - a) / (1 + np.exp(x - y)),
        lambda a, x, b, y: (a + b) / 2,
        "should be",
    ),
    "strided-tile": ([20, [2, 3], [1, 8]], (20, (2, 3), (8, 1)), "At (1, 0)"),
    "share-a-matmul": ({"n": "x", "m": ["y"]}, {"m": "x", "k": "y"}, "sends"),
    "reach-the-tensor-cores": (projection("tf32"), projection("f32"), "multiplies in f32"),
    "find-the-register": (
        "{'register': 11, 'lane': 14, 'warp': 6}",
        {"warp": 6, "lane": 14, "register": 3},
        "holds (107, 5)",
    ),
    "mend-a-dump": (
        "{'maxPhase': 16, 'vec': 8, 'perPhase': 1}",
        {"vec": 8, "perPhase": 2, "maxPhase": 8},
        "load has a 2-way",
    ),
    "mend-a-blockspec": (
        {"grid": (4, 3), "x_map": lambda a, b: (b, 3 - a), "out_map": lambda a, b: (0, 3 - a)},
        {"grid": (3, 4), "x_map": lambda i, j: (i, j), "out_map": lambda i, j: (0, j)},
        "revisited after a gap",
    ),
    "fill-the-wave": ({"bm": 160, "bn": 224}, {"bm": 128, "bn": 256}, "133 blocks take 2 waves"),
    "hide-the-waits": (
        {"bk": 64, "depth": 3, "group": 8},
        {"bk": 64, "depth": 4, "group": 1},
        "global-bound",
    ),
}


@pytest.mark.parametrize("name", MAKERS)
def test_a_right_and_a_wrong_answer(name):
    exercise, (right, wrong, words) = tx.exercise(name), ANSWERS[name]
    assert exercise.check(exercise.solution) and exercise.hints
    assert exercise.check(right), exercise.check(right)
    verdict = exercise.check(wrong)
    assert not verdict and words in verdict.reason
    assert verdict._picture is not exercise._picture and verdict.picture is not None
    for nonsense in (..., None, "", "what?", 3.5, [], {"a": 1}, print, "(4,6):(1,99999999999)"):
        assert not exercise.check(nonsense) and exercise.check(nonsense)._picture


def tile_max_only(top, total, acc, scores, values):
    decay, weights = np.exp(top - scores.max()), np.exp(scores - scores.max())
    return scores.max(), decay * total + weights.sum(), decay * acc + weights @ values


def test_answers_as_students_give_them():
    for name, answer in [
        ("find-the-lane", "22"),
        ("load-a-halo", "(-1, 12)"),
        ("shuffle-a-row", {1, 2, 4}),
        ("partition-spec", (None, ("y", "x"))),
        ("fix-a-descriptor", tx.TensorMap((64, 128), (32, 64), dtype="f16")),
    ]:
        assert tx.exercise(name).check(answer), name
    merge = tx.exercise("merge-two-halves")
    assert merge.check(
        lambda a, x, b, y: tx.SoftmaxState(x, 1, a).merge(tx.SoftmaxState(y, 1, b)).finish()
    )
    assert not merge.check(lambda a, x, b, y: (a + b * np.exp(y - x)) / (1 + np.exp(y - x)))
    assert not tx.exercise("softmax-update").check(tile_max_only)
    assert "Write /" in tx.exercise("read-a-mapping").check("B // 3, A, B % 3").reason
    assert tx.Exercise("What shape?", "(4,6)").check("(4, 6)")
    offset = tx.Exercise("?", lambda i: 4096 * i + 3, cases=[(100,)])
    assert "409600, and should be 409603" in offset.check(lambda i: 4096 * i).reason


@pytest.mark.parametrize(
    "name, answer, words",
    [
        ("reach-the-tensor-cores", projection("bf16", sums="bf16"), "should be"),
        ("fill-the-wave", {"bm": 192, "bn": 256}, "Only 91 SMs"),
        ("fill-the-wave", {"bm": 512, "bn": 512}, "has room for"),
        ("fill-the-wave", {"bm": 192, "bn": 192, "bk": 8}, "must be bm, bn"),
        ("hide-the-waits", {"bk": 64, "depth": 1, "group": 16}, "latency-bound"),
        ("hide-the-waits", {"bk": 64, "depth": 8, "group": 16}, "has room for"),
    ],
)
def test_each_condition_of_a_task_is_checked(name, answer, words):
    assert words in tx.exercise(name).check(answer).reason


def test_triton_agrees_with_the_exercises_about_it():
    require_triton()
    solution = tx.exercise("reach-the-tensor-cores").solution
    built = solution.trace(bf16(4096, 4096), (4096, 4096)).compile("H100")
    assert built.features["tensor cores"].is_used
    [acc] = {each.text for each in built.layouts if each.name == "acc"}
    assert tx.layout(acc)(**tx.exercise("find-the-register").solution) == (107, 21)


@pytest.mark.slow
def test_the_lesson_on_triton_runs_without_it(tmp_path):
    lesson = nbformat.read(FOLDER / "16-tensor-cores.ipynb", as_version=4)
    hide = "import sys; sys.modules.update(triton=None, torch=None)"
    ask = "print(*(each.text for each in compiled._session.scene.headline))"
    lesson.cells = [nbformat.v4.new_code_cell(hide), *lesson.cells, nbformat.v4.new_code_cell(ask)]
    nbformat.write(lesson, tmp_path / "lesson.ipynb")
    assert "tilexplore[gpu]" in outputs(executed(tmp_path / "lesson.ipynb", tmp_path))[-1].text


def test_the_lessons_set_every_exercise_once():
    text = "".join(path.read_text() for path in NOTEBOOKS)
    assert sorted(re.findall(r'tx\.exercise\(\\"([\w-]+)', text)) == sorted(MAKERS)
    assert len(MAKERS) >= 20


@pytest.mark.parametrize("name", ["column-major", "swizzle", "read-a-mapping", "partition-spec"])
def test_a_target_does_not_spell_its_answer(name):
    widget = tx.exercise(name).check(...).picture
    scene = widget._session.scene
    texts = [scene.title, *scene.facts, *(p.caption for p in scene.panels)]
    said = " ".join([*texts, *(fill(line.text, 1) for line in scene.lines)])
    assert not widget.controls and not re.search(r"\):\(|Sw<|P\(|%|×", said)


def test_a_teachers_own_exercise_keeps_text_as_text():
    def judge(answer):
        return None if answer % 2 else tx.Wrong("<b>even</b>", tx.explore(f"{answer}:1", pin=1))

    odd = tx.Exercise("Is `a<b` <script>odd</script>?", 3, hints="<i>", judge=judge)
    assert odd.check(5) and odd.check(4).picture.pinned == (1,)
    assert "<code>a&lt;b</code>" in odd._html() and html.escape("<script>") in odd._html()
    assert tx.Exercise("Half of 1?", 0.5).check(1 / 2) and not tx.Exercise("Which?", "rows").check(
        1
    )
    for attempt, words in [
        (lambda: tx.Exercise("?", 2, judge=judge), "own solution fails"),
        (lambda: tx.Exercise("?", abs), "cases="),
        (lambda: tx.Exercise("?", 1, judge=bool), "A judge gives None"),
        (lambda: tx.exercise("colum-major"), "Try column-major"),
    ]:
        with pytest.raises(tx.Error, match=words):
            attempt()


@pytest.mark.parametrize(
    "solution, right, wrong",
    [
        ((1024, 0.25), [[1024.0, 0.25001], "(1024, .25)"], [(1024, 0.33), (1024,), 1024]),
        ((100_000, 0.5), [np.array([1e5, 0.5])], [(100_001, 0.5)]),
        (np.array([989e12, 0.25]), [(989.01e12, 0.25)], [(989e12, 0.33)]),
        (np.array([1024, 0.25], "f4"), [(1024, 0.25)], [(1024, 0.33)]),
        ((1.0, 0.0), [(1, np.sin(np.pi))], [(1, 1e-5)]),
        (1e-13, [1.00001e-13], [5e-13, 0]),
        (0.25, [Fraction(1, 4), "0.25"], ["a quarter", None]),
        (2**60 + 1, [str(2**60 + 1)], [2**60]),
        (2**70, [2**70], [2**70 + 1]),
        ("32", [32, 32.0, " 32"], [33, "33", (32, 32)]),
        ("(4,6)", [(4, 6), [4, 6]], [(6, 4)]),
        ((4, (2, 3)), [[4, [2, 3]], "(4,(2,3))"], [(4, 2, 3), (4, (2, 4)), ((4, 2), 3)]),
        ([[1], [2, 1 / 3]], [((1,), np.array([2, 0.33333]))], [[[1, 2], [1 / 3]], []]),
        ({"by": ("rows", 1 / 3)}, [{"by": ["Rows", 0.33333]}], [{"by": ("rows", 0.3)}, {}]),
        (np.array(["a", "b"]), [["A", "b"]], ["ab", ["a", "c"]]),
    ],
)
def test_each_part_of_a_value_is_judged_alone(solution, right, wrong):
    exercise = tx.Exercise("?", solution)
    assert [answer for answer in right if not exercise.check(answer)] == []
    for answer in wrong:
        assert exercise.check(answer).reason.startswith("It is not"), answer


def test_so_is_each_part_of_a_functions_result():
    pair = tx.Exercise("?", lambda n: np.array([n, 0.25]), cases=[(1024,)])
    assert "0.33, and should be 0.25" in pair.check(lambda n: [n, 0.33]).reason
    ragged = tx.Exercise("?", lambda n: [n, [n, "rows"]], cases=[(2,)])
    assert ragged.check(lambda n: [2, (2.0, "rows")]) and not ragged.check(lambda n: [2, [2, "a"]])


def test_rounding_where_terms_cancel_is_no_mistake():
    a = np.random.default_rng(0).normal(size=(256, 256))
    product = tx.Exercise("?", lambda a: a @ a, cases=[(a,)])
    assert product.check(lambda a: tx.kernels.matmul(a, a, bk=32))


def test_a_target_offers_no_text_to_copy():
    shown = pictures.secret(tx.layout("(4,5):(0,1)")).explorer.scene()
    assert not shown.copies and tx.explore("(4,5):(0,1)")._session.scene.copies


@pytest.mark.parametrize("name", ["remove-a-conflict", "repair-a-dma", "tame-the-outliers"])
def test_neither_a_task_nor_a_wrong_answer_offers_the_solution(name):
    exercise = tx.exercise(name)
    for verdict in (exercise.check(...), exercise.check(ANSWERS[name][1])):
        scene = encode.Encoder().scene(verdict.picture._session.scene)
        said = f"{exercise.task} {verdict.reason} {scene}"
        assert exercise.solution not in said and "fix" not in verdict.picture.controls


@pytest.mark.parametrize(
    "grid, x_map, out_map, words",
    [
        ((4, 3), lambda j, i: (i, j), lambda j, i: (0, 128 * j), "names block (0, 128)"),
        ((4, 3), lambda j, i: (i, j), lambda j, i: (0, 3 - j), "another column"),
        ((4, 2), lambda j, i: (i, j), lambda j, i: (0, j), "(2, 0) of x is added 0 times"),
        ((4, 3), lambda j, i: (0, j), lambda j, i: (0, j), "(0, 0) of x is added 3 times"),
    ],
)
def test_each_bug_of_a_blockspec_is_named(grid, x_map, out_map, words):
    answer = {"grid": grid, "x_map": x_map, "out_map": out_map}
    assert words in tx.exercise("mend-a-blockspec").check(answer).reason
