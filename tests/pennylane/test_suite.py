"""PennyLane's own tests of a device. Without --skip-ops, an operator that we lack would fail them."""

import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("shots", ["None", "20000"])
def test_pl_device_test(shots, tmp_path, monkeypatch):
    # The command runs whichever pytest is on the path.
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    # Some tolerances are near one standard deviation, and the suite then tries again. A seed for the device
    # would make every try the same, so seed the generator that devices draw their seeds from.
    (tmp_path / "seeded.py").write_text("import numpy\nnumpy.random.seed(1)\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    command = f"pl-device-test --device ketjit.qubit --shots {shots} -p seeded".split()
    command += ["-q", "--tb=short", "--disable-warnings", "--no-flaky-report", "-p", "no:cacheprovider"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) > 300
