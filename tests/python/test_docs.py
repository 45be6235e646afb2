import doctest
import re
from pathlib import Path

import ketjit

ROOT = Path(__file__).parents[2]


def test_the_manual_is_true():
    blocks = re.findall(r"```pycon\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    examples = doctest.DocTestParser().get_doctest("".join(blocks), {}, "python.md", None, 0)
    results = doctest.DocTestRunner().run(examples)
    assert results.attempted > 10
    assert results.failed == 0


def test_the_package_docstring_is_true():
    assert tuple(doctest.testmod(ketjit)) == (0, 3)
