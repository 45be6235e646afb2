import doctest

import pytest

import ketjit


@pytest.mark.parametrize("page", ["python.md", "gradients.md", "wide.md"])
def test_the_manual_is_true(check_manual, page):
    assert check_manual(page) > 10


def test_the_package_docstring_is_true():
    assert tuple(doctest.testmod(ketjit)) == (0, 3)
