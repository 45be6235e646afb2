import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def conform():
    """Runs the suite that every backend must pass, with `trials` random circuits of each precision."""

    def run(backend, options, trials):
        settings = {"BACKEND": backend, "OPTIONS": options, "TRIALS": str(trials)}
        environment = os.environ | {f"KETJIT_TEST_{name}": value for name, value in settings.items()}
        done = subprocess.run(
            [ROOT / "build/tests/conformance"], env=environment, capture_output=True, text=True, timeout=1500
        )
        assert (done.returncode, done.stderr) == (0, ""), done.stdout
        assert "100%" in done.stdout

    return run


@pytest.fixture
def check_declarations():
    """Compiles C that compares our declarations of a driver with the vendor's own."""

    def check(source, *flags):
        command = ["gcc", "-std=c11", "-fsyntax-only", "-Werror", f"-I{ROOT}", *flags, "-xc", "-"]
        done = subprocess.run(command, input=source, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    return check
