import doctest
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
os.environ["KETJIT_VERIFY"] = "1"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["KETJIT_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def run_script():
    """Runs Python text in a fresh process, and gives what it printed."""

    def run(script, **environment):
        command = [sys.executable, "-c", textwrap.dedent(script)]
        done = subprocess.run(
            command, env=os.environ | environment, capture_output=True, text=True, timeout=120
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    return run


@pytest.fixture
def check_manual(tmp_path):
    """Runs the examples of a page in docs/, and gives how many there were.

    A `pycon` block is a doctest. An `sh` block must succeed, and a `console` block must match too.
    """

    def shell(script):
        environment = os.environ | {"PATH": f"{ROOT / 'build'}:{os.environ['PATH']}"}
        done = subprocess.run(
            ["bash", "-ec", script],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, script + done.stderr
        return done.stdout

    def check(page):
        text = (ROOT / "docs" / page).read_text()

        def blocks(language):
            return re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)

        shutil.copytree(ROOT / "examples", tmp_path / "examples", dirs_exist_ok=True)
        for script in blocks("sh"):
            shell(script)
        for session in blocks("console"):
            command, expected = session.removeprefix("$ ").split("\n", 1)
            assert shell(command) == expected
        session = doctest.DocTestParser().get_doctest("".join(blocks("pycon")), {}, page, None, 0)
        results = doctest.DocTestRunner().run(session)
        assert results.failed == 0
        return results.attempted + len(blocks("sh")) + len(blocks("console"))

    return check
