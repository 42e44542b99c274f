"""The command, the notebooks, the wheel, and the rules that keep the source in order."""

import ast
import io
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from tests import notebooks
from tilexplore import cli
from tilexplore.ui.render import assets
from tilexplore.ui.scene import Mark

ROOT = Path(__file__).parents[1]
PARTS = [
    "errors",
    "lazy",
    "limits",
    "files",
    "dtypes",
    "figures",
    "machines",
    "display",
    "maps",
    "notation",
    "algebra",
    "views",
    "quant",
    "weights",
    "online",
    "gpu",
    "dumps",
    "npu",
    "ir",
    "language",
    "analysis",
    "backends",
    "api",
    "kernels",
    "mesh",
    "pallas",
    "ui",
    "course",
    "site",
    "cli",
]


@pytest.mark.parametrize(
    "name, start",
    [("a.html", b"<!doctype"), ("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF")],
)
def test_show_writes_each_format(tmp_path, name, start):
    assert (
        cli.main(
            ["show", "(?,8):(8,1)", "--values", "4", "--tile", "2,4", "-o", str(tmp_path / name)]
        )
        == 0
    )
    assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_show_reads_standard_input(tmp_path, monkeypatch, encoding):
    pasted = "sA:\u00a0(4,8):(8,1);\r\n".encode(encoding)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(pasted)))
    assert cli.main(["show", "-", "-o", str(tmp_path / "a.html")]) == 0
    assert "<title>(4,8):(8,1)</title>" in (tmp_path / "a.html").read_text()


@pytest.mark.parametrize(
    "text, name, message",
    [
        ("(4,", "a.png", "column 3"),
        ("?:1", "a.png", "run time"),
        ("4:1", "a.jpg", ".html"),
        ("4:1", "no/a.png", "Cannot write"),
    ],
)
def test_show_refuses_with_a_message_and_no_file(tmp_path, capsys, text, name, message):
    assert cli.main(["show", text, "-o", str(tmp_path / name)]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_an_edited_notebook_is_never_overwritten(tmp_path):
    first, second, *_ = cli.copy_notebooks(tmp_path)
    first.write_text("mine")
    second.unlink()
    cli.copy_notebooks(tmp_path)
    assert first.read_text() == "mine"
    assert second.read_bytes() == notebooks.NOTEBOOKS[1].read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("path", notebooks.NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_its_stored_outputs_are_current(path, tmp_path):
    def summary(notebook):
        found = notebooks.outputs(notebook)
        texts = [o.get("text") or o.data["text/plain"] for o in found]
        return "".join(texts), sum("image/png" in o.get("data", {}) for o in found)

    stored = nbformat.read(path, as_version=4)
    assert summary(stored) == summary(notebooks.executed(path, tmp_path)), "run: make notebooks"
    assert summary(stored)[1] > 0
    assert ("problem" in summary(stored)[0]) == ("has a bug" in path.read_text())
    assert notebooks.WIDGET not in path.read_text()
    assert "widgets" not in stored.metadata


def test_importing_loads_no_display_library():
    libraries = {"anywidget", "ipywidgets", "matplotlib"}
    probe = f"import sys, tilexplore; print({libraries} & set(sys.modules))"
    assert (
        subprocess.check_output([sys.executable, "-c", probe], text=True, cwd=ROOT).strip()
        == "set()"
    )


def test_nothing_imports_a_module_that_windows_lacks_as_it_loads():
    lacking = {"fcntl", "grp", "pty", "pwd", "resource", "termios"}
    for file in [*(ROOT / "tests").rglob("*.py"), *(ROOT / "tilexplore").rglob("*.py")]:
        for node in ast.parse(file.read_bytes()).body:
            if isinstance(node, ast.Import):
                assert not lacking & {alias.name for alias in node.names}, file
            elif isinstance(node, ast.ImportFrom):
                assert node.module not in lacking, file


def test_a_part_imports_only_those_before_it():
    for file in (ROOT / "tilexplore").rglob("*.py"):
        part = file.relative_to(ROOT / "tilexplore").parts[0].removesuffix(".py")
        if part not in ("__init__", "__main__", "display"):
            imports = [
                n for n in ast.walk(ast.parse(file.read_text())) if isinstance(n, ast.ImportFrom)
            ]
            names = [f"{node.module}.{alias.name}" for node in imports for alias in node.names]
            used = {name.split(".")[1] for name in names if name.startswith("tilexplore.")}
            assert used <= set(PARTS[: PARTS.index(part) + 1]), file


def test_browser_modules_import_only_in_the_form_that_the_linker_reads():
    linked = assets.modules("page.js")  # a cycle would never return
    assert {*linked, "link.js", "worker.js"} == {
        file.name for file in (ROOT / "widgets").glob("*.js")
    }
    for source in linked.values():
        for line in re.findall(
            r"^(?:import\b|export .* from |.*\bimport\().*", source, re.MULTILINE
        ):
            assert re.fullmatch(r'import .* from "\./\w+\.js";', line)


def test_both_renderers_number_marks_alike():
    declared = re.search(r"Mark = \{(.*?)\}", assets.source("marks.js"), re.DOTALL)[1]
    assert dict(re.findall(r"(\w+): (\d+)", declared)) == {m.name: str(m.value) for m in Mark if m}


def test_each_lesson_says_its_aim_opens_on_a_picture_answers_its_predictions_and_leads_on():
    for number, path in enumerate(notebooks.NOTEBOOKS, 1):
        title, first, *_ = cells = nbformat.read(path, as_version=4).cells
        assert title.source.startswith(f"# {number}. ") and path.name.startswith(f"{number:02}")
        assert "**In this lesson**" in title.source and "## What you learnt" in cells[-1].source
        assert "image/png" in first.outputs[0].data
        text = "".join(cell.source for cell in cells)
        assert text.count("**Predict") == text.count("<summary>Answer") > 0, path.name
        assert "tx.exercise" in text
        assert all(each.name in text for each in notebooks.NOTEBOOKS[number : number + 1])


def test_the_map_has_every_lesson_after_those_that_it_needs_and_all_links_lead_somewhere():
    rows = nbformat.read(notebooks.FOLDER / "map.ipynb", as_version=4).cells[0].source.split("\n")
    linked = [re.findall(r"\((\d\d-[\w-]+\.ipynb)\)", row) for row in rows if row.startswith("| [")]
    assert sorted(own for own, *_ in linked) == [each.name for each in notebooks.NOTEBOOKS]
    assert all(each < own for own, *needed in linked for each in needed)
    for path in notebooks.FOLDER.glob("*.ipynb"):
        for name in re.findall(r"\]\(([\w-]+\.ipynb)", path.read_text("utf-8")):
            assert (notebooks.FOLDER / name).exists(), (path.name, name)
