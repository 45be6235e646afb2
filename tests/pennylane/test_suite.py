"""PennyLane's own tests of a device. Without --skip-ops, an operator that we lack would fail them."""

import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("shots", ["None", "20000"])
def test_pl_device_test(shots, tmp_path):
    command = [Path(sys.executable).with_name("pl-device-test"), "--device", "ketjit.qubit", "--shots", shots]
    command += [
        "--device-kwargs",
        "seed=1",
        "-q",
        "--tb=short",
        "--no-flaky-report",
        "-p",
        "no:cacheprovider",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) > 300
