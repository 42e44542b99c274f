"""Nothing that writes a file costs the user the one that was there."""

import errno
import io
import os
import stat
import sys
import threading
from xml.dom import minidom

import nbformat
import numpy as np
import pytest
from PIL import Image

import tilexplore as tx
from tilexplore import cli
from tilexplore.ui import files

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")
PICTURES = ["a.html", "a.png", "a.svg", "a.pdf", "a.gif"]
WRITERS = ["a.html", "a.py", "a.safetensors"]


def save(file, size=2, **options):
    """Write the file in the way that its name asks for. Its content depends on `size`."""
    if str(file).endswith(".py"):
        tx.kernels.copy.trace((4,), bn=size).export(file, **options)
    elif str(file).endswith(".safetensors"):
        tensor = tx.npu.Tensor(np.ones(size, "f4"), element="A", A=size)
        tensor.to_safetensors(file, "x", **options)
    elif str(file).endswith(".gif"):
        tx.explore(tx.kernels.copy, (size,), bn=size).save(file, **options)
    else:
        tx.explore(f"{size}:1").save(file, **options)


def mode(file):
    return stat.S_IMODE(file.stat().st_mode)


def failing(error):
    def fail(*_):
        raise error

    return fail


@posix
@pytest.mark.parametrize("name", WRITERS)
def test_a_write_that_runs_out_of_room_keeps_the_old_file(tmp_path, monkeypatch, name):
    import resource

    # The limit holds for every file, and would cut short the cache of a module imported under it.
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    save(tmp_path / name)
    (file := tmp_path / name).write_text("old")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, usual[1]))
    try:
        with pytest.raises(tx.Error, match="Cannot write"):
            save(file, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert list(tmp_path.iterdir()) == [file] and file.read_text() == "old"


@pytest.mark.parametrize("name", WRITERS)
def test_an_interrupted_write_keeps_the_old_file(tmp_path, monkeypatch, name):
    (file := tmp_path / name).write_text("old")
    monkeypatch.setattr(os, "fsync", failing(KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        save(file, overwrite=True)
    assert list(tmp_path.iterdir()) == [file] and file.read_text() == "old"


def test_half_a_lesson_is_not_left_to_pass_for_the_users_own(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", failing(OSError(errno.ENOSPC, "No space left")))
    with pytest.raises(tx.Error, match="No space left"):
        cli.copy_notebooks(tmp_path)
    assert not list(tmp_path.iterdir())


@posix
@pytest.mark.parametrize("name", WRITERS)
def test_links_and_permissions_stay(tmp_path, name):
    real, link, plain = tmp_path / "real", tmp_path / name, tmp_path / "plain"
    link.symlink_to(real)
    plain.touch()
    save(link, overwrite=True)
    assert mode(real) == mode(plain)
    first = real.read_bytes()
    real.chmod(0o640)
    save(link, 4, overwrite=True)
    assert link.is_symlink() and mode(real) == 0o640 and real.read_bytes() != first
    assert set(tmp_path.iterdir()) == {real, link, plain}


@posix
def test_those_who_may_read_a_program_may_run_it(tmp_path):
    (file := tmp_path / "a.py").touch()
    file.chmod(0o640)
    save(file, mode="executable")
    assert mode(file) == 0o750
    save(file, mode="library")
    assert mode(file) == 0o640


def test_a_read_only_file_is_kept(tmp_path, monkeypatch):
    (file := tmp_path / "a.py").write_text("old")
    # Root may write any file, so the answer is given for it.
    monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(tx.Error, match="Permission denied"):
        save(file, overwrite=True)
    assert file.read_text() == "old"


@posix
def test_a_pipe_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "a.py")
    received = []
    reader = threading.Thread(target=lambda: received.append(pipe.read_text()), daemon=True)
    reader.start()
    save(pipe, overwrite=True)
    reader.join(10)
    assert pipe.is_fifo() and "def copy" in received[0]


@pytest.mark.parametrize("name", WRITERS)
def test_a_bad_name_or_switch_is_refused(tmp_path, name):
    (tmp_path / name).mkdir()
    for file in (name, f"\0{name}", f"no/{name}", "a" * 300 + name):
        with pytest.raises(tx.Error):
            save(f"{tmp_path}/{file}", overwrite=True)
    with pytest.raises(tx.Error, match="True or False"):
        save(tmp_path / f"b{name}", overwrite="no")
    assert list(tmp_path.rglob("*")) == [tmp_path / name]


@pytest.mark.parametrize("name", PICTURES)
def test_every_format_takes_a_theme(tmp_path, name):
    save(light := tmp_path / name)
    save(dark := tmp_path / f"dark-{name}", theme="dark")
    assert light.read_bytes() != dark.read_bytes()
    with pytest.raises(tx.Error, match="theme must be"):
        save(light, theme="blue")


@pytest.mark.parametrize("name", PICTURES)
def test_a_picture_is_replaced_only_until_it_is_edited(tmp_path, name):
    save(file := tmp_path / name)
    first = file.read_bytes()
    save(file, 4)
    second = file.read_bytes()
    assert second != first
    middle = len(second) // 2
    for edited in (second[:middle] + b" " + second[middle:], second + b"note", second[:-1]):
        file.write_bytes(edited)
        with pytest.raises(tx.Error, match=r"edited since.*overwrite=True"):
            save(file)
        assert file.read_bytes() == edited
    save(file, overwrite=True)
    save(file, 4)
    assert file.read_bytes() != edited


@pytest.mark.parametrize("name", PICTURES)
def test_a_signed_picture_with_no_checksum_is_kept(tmp_path, monkeypatch, name):
    with monkeypatch.context() as patch:
        patch.setattr(files, "_stamp", lambda *_: b"")
        save(file := tmp_path / name)
    old = file.read_bytes()
    with pytest.raises(tx.Error, match="no checksum"):
        save(file, 4)
    assert file.read_bytes() == old


def test_the_checksum_leaves_each_format_valid(tmp_path):
    for name in PICTURES:
        save(tmp_path / name)
    html, png, svg, pdf, gif = ((tmp_path / name).read_bytes() for name in PICTURES)
    assert html.endswith(b" -->\n</html>\n")
    Image.open(io.BytesIO(png)).verify()
    assert "checksum" in Image.open(io.BytesIO(png)).text["Comment"]
    assert minidom.parseString(svg).documentElement.tagName == "svg"
    *_, keyword, offset, end = pdf.split()
    assert (keyword, end) == (b"startxref", b"%%EOF") and pdf.startswith(b"xref", int(offset))
    with Image.open(io.BytesIO(gif)) as image:
        image.seek(image.n_frames - 1)
        assert image.convert("RGB").getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.slow
def test_a_site_keeps_a_page_that_is_edited_while_it_is_built(tmp_path, capsys):
    site, lesson = tmp_path / "site", tmp_path / "lesson.ipynb"
    cell = nbformat.v4.new_code_cell("open('site/index.html', 'w').write('mine')")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), lesson)
    assert cli.main(["site", str(site), str(lesson)]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert {file.name: file.read_text() for file in site.iterdir()} == {"index.html": "mine"}
