"""The whole file: the support that it uses, a class of entry points, and a way in."""

import hashlib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from tilexplore import files
from tilexplore.backends.export.entry import Entry, General
from tilexplore.backends.export.printing import lines_of
from tilexplore.backends.export.runtime.entries import EntryPoint, Kernels
from tilexplore.backends.export.support import global_names, support_for
from tilexplore.backends.export.syntax import Body, Comment, Names, code, docstring, statement
from tilexplore.errors import Error, brief, flag

_MAINS = {"library": "", "executable": "run_once", "server": "serve"}
_USES = {
    "library": "Make a {name}(), and call its methods on NumPy arrays.",
    "executable": "It reads Futhark values on standard input, and prints its results; see --help.",
    "server": "It speaks Futhark's server protocol on standard input and output.",
}
_STAMP = "# Made by tilexplore; while this checksum holds, it may write the file again: "


def _text(body: Body) -> str:
    return "".join(f"{line.text}\n" for line in lines_of(body))


def _class_body(entries: Mapping[str, General]) -> Body:
    names = Names([*dir(Kernels), *Kernels.__annotations__, "memory", "tuning", "np", "ClassVar"])
    table: dict[str, EntryPoint] = {}
    sizes: dict[bool, dict[str, int]] = {True: {}, False: {}}
    methods: Body = []
    for wish, general in entries.items():
        name = names.new(wish)
        made, inputs, outputs = Entry(general, name).method()
        table[wish] = {
            "name": str(name),
            "inputs": inputs,
            "output": outputs[0] if len(outputs) == 1 else f"({', '.join(outputs)})",
            "outputs": outputs,
            "attributes": [],
        }
        for key, size in general.tile_sizes.items():
            sizes[key in general.tuned.values()][f"{name}.{key}"] = size
        methods += [Comment(""), made]
    return [
        statement("entry_points: ClassVar = _", table),
        statement("tile_sizes: ClassVar = _", sizes[True]),
        statement("fixed_tile_sizes: ClassVar = _", sizes[False]),
        *methods,
    ]


def source_of(entries: Mapping[str, General], stem: str, mode: str) -> str:
    """The class is named after `stem`."""
    if not isinstance(mode, str) or mode not in _MAINS:
        raise Error(f"mode must be one of {', '.join(_MAINS)}, but is {brief(mode)}.")
    name = Names(global_names()).new(stem)
    made = statement("class C(Kernels):", body=_class_body(entries))
    vars(made.node).update(name=str(name))
    body: Body = [made]
    if main := _MAINS[mode]:
        start = statement("exit_after(_, _())", code(main), name)
        body += [Comment(""), Comment(""), statement("if __name__ == '__main__':", body=[start])]
    own = _text(body)
    imports, support = support_for(own)
    heading = (
        f"Tile kernels as plain loops: {', '.join(entries)}.\n\nThey are at the end, after their "
        f"support, and need only NumPy 2. {_USES[mode].format(name=name)}"
    )
    shebang = "#!/usr/bin/env python3\n" * bool(main)
    return f"{shebang}{_text([docstring(heading)])}\n{imports}\n{support}\n\n{own}"


def _stamp(text: str) -> str:
    return f"{_STAMP}{hashlib.sha256(text.encode()).hexdigest()[:16]}\n"


def _is_unedited(file: Path) -> bool:
    if not file.is_file() or file.stat().st_size > 2**26:
        return False
    text = file.read_text("utf-8", "replace")
    before = text.rpartition(_STAMP)[0]
    return text in ("", before + _stamp(before))


def write_stamped(file: Path, text: str, overwrite: bool, executable: bool = False) -> Path:
    """End the text with its checksum. Only a file whose checksum holds is replaced unasked."""
    with files.writing(file):
        if not flag(overwrite, "overwrite") and file.exists() and not _is_unedited(file):
            raise Error(
                f"{file} exists, and is not an export as tilexplore left it. Choose another name, "
                "or replace it with overwrite=True."
            )
    text = f"{text.rstrip()}\n\n\n"
    files.write(file, (text + _stamp(text)).encode(), executable=executable)
    return file


def write(
    path: str | PathLike[str], entries: Mapping[str, General], mode: str, *, overwrite: bool
) -> Path:
    file = files.path_of(path)
    text = source_of(entries, file.stem, mode)
    return write_stamped(file, text, overwrite, executable=bool(_MAINS[mode]))
