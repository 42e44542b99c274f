"""What would exhaust memory gets a result or a refusal."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="The cap is measured from /proc.")
def test_huge_results_are_refused_within_a_gigabyte():
    command = [sys.executable, "-m", "tests.core.under_a_cap"]
    root = Path(__file__).parents[2]
    run = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=300)
    assert run.stdout == "done\n", run.stdout + run.stderr
