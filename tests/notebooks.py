"""Run the notebooks. As a program, store their outputs in the form that shows without a kernel."""

import sys
from pathlib import Path

import nbclient
import nbformat

FOLDER = Path(__file__).parents[1] / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("[0-9]*.ipynb"))
WIDGET = "application/vnd.jupyter.widget-view+json"


def executed(path, folder):
    notebook = nbformat.read(path, as_version=4)
    options = {"store_widget_state": False, "record_timing": False, "timeout": 120}
    return nbclient.execute(notebook, cwd=str(folder), coalesce_streams=True, **options)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def refresh(path):
    notebook = executed(path, FOLDER)
    # With no kernel behind it, a widget's own output would hide the PNG beside it.
    for output in outputs(notebook):
        output.get("data", {}).pop(WIDGET, None)
    notebook.metadata = {
        "kernelspec": notebook.metadata.kernelspec,
        "language_info": {"name": "python"},
    }
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for each in sys.argv[1:] or NOTEBOOKS:
        refresh(each)
