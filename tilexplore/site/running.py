"""Reading a notebook, and running it so that its pictures come as stored frames."""

import os
import tempfile
from pathlib import Path
from typing import Any

import nbclient
import nbformat
from jupyter_client.kernelspec import NoSuchKernel
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError

from tilexplore.errors import Error
from tilexplore.ui.render import assets, frames

CELL_SECONDS = 600


def read(path: Path) -> Any:
    try:
        notebook = nbformat.reads(path.read_text("utf-8-sig"), as_version=4)
        nbformat.validate(notebook)
    except Exception as error:  # nbformat raises all kinds, on JSON that is no notebook
        reason = getattr(error, "strerror", "it is not a valid notebook")
        raise Error(f"Cannot read {path}: {reason}. Give .ipynb files.") from None
    return notebook


def run(path: Path, notebook: Any) -> None:
    if all(cell.cell_type != "code" for cell in notebook.cells):
        return
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = []
    is_shipped = path.parent == assets.shipped("_notebooks", "notebooks")
    client = nbclient.NotebookClient(
        notebook,
        timeout=CELL_SECONDS,
        kernel_name="python3",
        extra_arguments=["--log-level=ERROR", "--ext=tilexplore.site.boxes"],
    )
    try:
        with tempfile.TemporaryDirectory() as scratch:
            client.execute(
                cwd=scratch if is_shipped else str(path.parent),
                env=os.environ | {frames.WANTED: "1"},
            )
    except CellExecutionError as error:
        code = enumerate((cell for cell in notebook.cells if cell.cell_type == "code"), 1)
        number, failure = [
            (n, each) for n, cell in code for each in cell.outputs if "ename" in each
        ][-1]
        raise Error(
            f"{path} stops at {failure.ename}: {failure.evalue}\nMend its code cell {number}."
        ) from error
    except (CellTimeoutError, DeadKernelError, NoSuchKernel) as error:
        raise Error(f"{path} did not run to its end: {error}") from None
