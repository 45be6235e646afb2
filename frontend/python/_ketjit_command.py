"""The wheel's `ketjit` command. It lies outside the package so that it starts without importing NumPy."""

import os
import signal
import sys


def main() -> None:
    # Python ignores these, and an ignored signal stays ignored across exec.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "ketjit", "bin", "ketjit")
    os.execv(program, ["ketjit", *sys.argv[1:]])
