"""The `tilexplore` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from tilexplore import files, limits
from tilexplore.errors import Error
from tilexplore.ui.explorers.choose import explorer_for
from tilexplore.ui.render.assets import shipped
from tilexplore.ui.render.save import SUFFIXES, save
from tilexplore.ui.session import Session

WORKING_FOLDER = "tilexplore-notebooks"
_OVERWRITE = "replace a file that tilexplore did not write, or that has been edited since"


def _course() -> list[Path]:
    return sorted(shipped("_notebooks", "notebooks").glob("*.ipynb"))


def copy_notebooks(folder: Path) -> list[Path]:
    """Copy in those that the folder lacks. One that is there is the user's, and stays."""
    notebooks = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for source in _course():
            notebooks.append(folder / source.name)
            if not os.path.lexists(notebooks[-1]):
                files.write(notebooks[-1], source.read_bytes())
            elif notebooks[-1].is_file() and notebooks[-1].read_bytes() != source.read_bytes():
                print(f"Keeping your {notebooks[-1]}. Rename or delete it to get a fresh copy.")
    except OSError as error:
        raise Error(
            f"Cannot put the notebooks in {folder}: {error.strerror}. Name another folder."
        ) from error
    return notebooks


def lab(folder: Path, jupyter_options: Sequence[str]) -> None:
    first = copy_notebooks(folder)[0]
    from jupyterlab.labapp import LabApp

    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    start = f"/lab/tree/{first.name}"
    options = [f"--ServerApp.root_dir={folder.resolve()}", f"--LabApp.default_url={start}"]
    # Jupyter refuses root unless told; in a container there is often no other user.
    LabApp.launch_instance([*options, *["--allow-root"] * as_root, *jupyter_options])


def _numbers(text: str) -> tuple[int, ...]:
    try:
        return tuple(map(int, text.strip("()[] ").replace("x", ",").split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of numbers such as 4,8") from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tilexplore", description="Explore tensor layouts and tiling."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    start = commands.add_parser(
        "lab",
        help="open the notebooks in JupyterLab",
        epilog="Options after DIR, such as --port=8890 or --no-browser, go to JupyterLab.",
        allow_abbrev=False,
    )
    start.add_argument(
        "folder",
        metavar="DIR",
        nargs="?",
        type=Path,
        default=Path(WORKING_FOLDER),
        help=f"the working folder (default: {WORKING_FOLDER})",
    )
    show = commands.add_parser("show", help="write the picture of a layout to a file")
    show.add_argument(
        "text",
        metavar="TEXT",
        help="a layout in any notation, the file of a dump, or - for standard input",
    )
    show.add_argument("-o", "--output", metavar="FILE", required=True, help=", ".join(SUFFIXES))
    show.add_argument("--overwrite", action="store_true", help=_OVERWRITE)
    show.add_argument("--color", help="offset, tile or bank")
    show.add_argument("--tile", type=_numbers, help="tile outlines, such as 8,8")
    show.add_argument("--dtype", help="the element type, where the text has none")
    show.add_argument("--shape", type=_numbers, help="the shape, where the text has none")
    show.add_argument("--values", type=_numbers, help="a value for each ?, left to right")
    site = commands.add_parser("site", help="write the course as web pages that work offline")
    site.add_argument("folder", metavar="DIR", type=Path)
    site.add_argument(
        "notebooks", metavar="NOTEBOOK", nargs="*", type=Path, help="in place of the course's own"
    )
    site.add_argument(
        "--live", action="store_true", help="add Python for the browser, so that pages take typing"
    )
    site.add_argument("--overwrite", action="store_true", help=_OVERWRITE)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    words = list(sys.argv[1:] if argv is None else argv)
    # JupyterLab's options may take a value, which must not be mistaken for the folder.
    own = next(
        (
            n
            for n, word in enumerate(words)
            if word.startswith("-") and word not in ("-h", "--help")
        ),
        len(words),
    )
    own = own if words[:1] == ["lab"] else len(words)
    if words[:1] == ["site"]:  # argparse takes no more notebooks once it has met a flag
        words.sort(key=lambda word: word.startswith("--"))
    arguments = parser.parse_args(words[:own])
    try:
        if arguments.command == "lab":
            lab(files.path_of(arguments.folder), words[own:])
            return 0
        if arguments.command == "site":
            from tilexplore.site.build import write_site

            notebooks = [files.path_of(each) for each in arguments.notebooks] or _course()
            folder = files.path_of(arguments.folder)
            print(write_site(folder, notebooks, overwrite=arguments.overwrite, live=arguments.live))
            return 0
        names = ("color", "tile", "dtype", "shape", "values")
        options = {name: value for name in names if (value := getattr(arguments, name)) is not None}
        text = arguments.text
        if text == "-":
            text = files.decoded(sys.stdin.buffer.read(2 * limits.DUMP_LENGTH + 4))
        save(
            Session(explorer_for(text, **options)), arguments.output, overwrite=arguments.overwrite
        )
    except Error as error:
        print(f"tilexplore: {error}", file=sys.stderr)
        return 1
    return 0
