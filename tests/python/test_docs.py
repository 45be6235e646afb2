import doctest

import ketjit


def test_the_manual_is_true(check_manual):
    assert check_manual("python.md") > 10


def test_the_package_docstring_is_true():
    assert tuple(doctest.testmod(ketjit)) == (0, 3)
