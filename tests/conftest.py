import doctest
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest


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
def check_manual():
    """Runs the examples of a page in docs/, and gives how many there were."""

    def check(page):
        text = (Path(__file__).parents[1] / "docs" / page).read_text()
        blocks = "".join(re.findall(r"```pycon\n(.*?)```", text, re.DOTALL))
        results = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(blocks, {}, page, None, 0))
        assert results.failed == 0
        return results.attempted

    return check
