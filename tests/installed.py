"""The main jobs, run by an installed copy: outside the checkout, and with no Node.js."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import tilexplore as tx
from tilexplore import cli


def main():
    assert Path(tx.__file__).is_relative_to(sys.prefix), tx.__file__
    subprocess.run(["tilexplore", "show", "(4,8):(8,1)", "-o", "a.html"], check=True)
    assert "class Picture" in Path("a.html").read_text()
    first, *others = cli.copy_notebooks(Path("work"))
    assert len(others) >= 14
    subprocess.run(["tilexplore", "site", "site", first], check=True)
    assert Path("site", f"{first.stem}.html").read_text().count("<figure>") >= 3
    a = np.arange(6, dtype="f4").reshape(2, 3)
    assert tx.kernels.matmul.check(a, a.T, bk=2)
    program = tx.kernels.matmul.trace(a, a.T).export("tiled.py", "executable")
    printed = subprocess.check_output([sys.executable, program], input=b"[[1, 2]] [[3], [4]]")
    assert printed == b"[[11.0f32]]\n"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
