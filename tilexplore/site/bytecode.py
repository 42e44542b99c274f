"""Compiles what a live page imports as it starts, which would otherwise be most of the wait.

Bytecode belongs to one version of Python, so this runs in Pyodide itself, as a site is built.
"""

import py_compile
import sys
import tempfile
import zipfile
from pathlib import Path

from tilexplore.site import in_page

_ENDINGS = (".py", "/__init__.py")


def _compiled(name: str, source: bytes) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        before, after = Path(folder, "module.py"), Path(folder, "module.pyc")
        before.write_bytes(source)
        unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
        py_compile.compile(str(before), str(after), name, True, invalidation_mode=unchecked)
        return after.read_bytes()


def compile_archives(*paths: str) -> None:
    """In each archive, puts bytecode in place of the modules that the front page needs."""
    in_page.answer('["open_link", {}]')
    needed = {name.replace(".", "/") + end for name in sys.modules for end in _ENDINGS}
    for path in paths:
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        with zipfile.ZipFile(path, "w") as archive:
            for name, data in members.items():
                if name in needed:
                    name, data = f"{name}c", _compiled(name, data)
                archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
