"""The Python of a live site: a pinned Pyodide from npm, its wheels from PyPI, and this package."""

import hashlib
import io
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tilexplore.errors import Error
from tilexplore.ui.render import assets

PYODIDE, PYTHON, PLATFORM = "314.0.8", "3.14", "pyemscripten_2026_0_wasm32"
WHEELS = ("numpy==2.6.0", "lark==1.3.1")
# The SHA-256 of each of the three.
DIGESTS = {
    "9a52704e0ae5b07aaacb8e4fed9f1658e8024694a078695ea45ac79dee4cefcb",
    "25d2d483a1f15de63ea4a840f2ba0995bcf6e752a51394d67d3460632022a7fc",
    "c629b661023a014c37da873b4ff58a817398d12635d3bbb2c5a03be7fe5d1e12",
}
_NEEDED = (
    "pyodide.mjs",
    "pyodide.asm.mjs",
    "pyodide.asm.wasm",
    "pyodide-lock.json",
    "python_stdlib.zip",
)
FOLDER = "python"
FETCH_SECONDS = 600
# Node.js starts Python as `widgets/worker.js` does, in the site's folder, and runs `bytecode.py`.
_COMPILE = """
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
const [runtime, library, source, ...wheels] = process.argv.slice(1);
const { loadPyodide } = await import(`./${runtime}`);
const python = await loadPyodide({ packages: wheels.map((each) => resolve(each)) });
python.unpackArchive(new Uint8Array(readFileSync(source)), "zip");
python.mountNodeFS("/site", process.cwd());
const archives = [library, source, ...wheels].map((each) => `/site/${each}`);
python.pyimport("tilexplore.site.bytecode").compile_archives(...archives);
"""


class Runtime(NamedTuple):
    """The `contents` of its files by their paths in a site, and the `files` that a page loads."""

    contents: dict[str, bytes]
    files: dict[str, Any]


def _client(name: str, command: Sequence[str], folder: str) -> None:
    try:
        subprocess.run(
            command, cwd=folder, check=True, capture_output=True, text=True, timeout=FETCH_SECONDS
        )
    except (OSError, subprocess.SubprocessError) as error:
        said = (str(getattr(error, "stderr", "")).strip() or str(error))[-400:]
        raise Error(
            f"--live prepares Python for the browser with {name}, which failed. Check that Node.js "
            "is installed and that npm and pip reach their registries, or leave --live out.\n"
            + said
        ) from None


def _fetched() -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        _client("npm", [shutil.which("npm") or "npm", "pack", f"pyodide@{PYODIDE}"], folder)
        options = [
            "--no-deps",
            "--only-binary=:all:",
            "--platform",
            PLATFORM,
            "--python-version",
            PYTHON,
        ]
        _client("pip", [sys.executable, "-m", "pip", "download", *options, *WHEELS], folder)
        found = {each.name: each.read_bytes() for each in sorted(Path(folder).iterdir())}
    for name, data in found.items():
        if hashlib.sha256(data).hexdigest() not in DIGESTS:
            raise Error(f"The {name} that was fetched is not the pinned one. Check your registry.")
    return found


def _own_source() -> bytes:
    package, stream = Path(__file__).parents[1], io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for file in sorted(package.rglob("*")):
            name = file.relative_to(package.parent)
            if file.suffix in (".py", ".toml", ".json", ".ttgir"):
                archive.writestr(
                    zipfile.ZipInfo(name.as_posix()), file.read_bytes(), zipfile.ZIP_DEFLATED
                )
    return stream.getvalue()


def _compiled(contents: dict[str, bytes], paths: Sequence[str]) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        for name, data in contents.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(data)
        _client("node", ["node", "--input-type=module", "--eval", _COMPILE, *paths], folder)
        return {name: Path(folder, name).read_bytes() for name in contents}


def runtime() -> Runtime:
    """A path has its file's version or checksum in it, so that a browser never keeps an old one."""
    fetched, home = _fetched(), f"{FOLDER}/pyodide-{PYODIDE}"
    wheels = {f"{home}/{name}": data for name, data in fetched.items() if name.endswith(".whl")}
    with tarfile.open(fileobj=io.BytesIO(fetched[f"pyodide-{PYODIDE}.tgz"])) as archive:
        members = {name: archive.extractfile(f"package/{name}") for name in _NEEDED}
        contents = {f"{home}/{name}": each.read() for name, each in members.items() if each}
    files: dict[str, Any] = {"runtime": f"{home}/pyodide.mjs", "wheels": list(wheels)}
    own = {"source": (_own_source(), "zip"), "worker": (assets.source("worker.js").encode(), "js")}
    for role, (data, suffix) in own.items():
        files[role] = f"{FOLDER}/tilexplore-{hashlib.sha256(data).hexdigest()[:12]}.{suffix}"
        contents[files[role]] = data
    paths = [files["runtime"], f"{home}/python_stdlib.zip", files["source"], *wheels]
    return Runtime(_compiled(contents | wheels, paths), files)
