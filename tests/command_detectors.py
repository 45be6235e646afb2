#!/usr/bin/env python3
"""`ketjit run --detectors`, on a circuit whose every fault is certain."""
# ruff: noqa: PT009 (these run under unittest, so that `make check` needs no pytest)

import os
import unittest

from command_case import CommandCase, saved_ir

CODE = (
    """X_ERROR(1) 0 3 8
M 0 1 2 3 4 5 6 7 8
"""
    + "".join(f"DETECTOR rec[{k - 9}]\n" for k in range(9))
    + "OBSERVABLE_INCLUDE(1) rec[-1]\n"
)


class Detectors(CommandCase):
    def setUp(self):
        super().setUp()
        self.code = self.file("code", CODE)

    def test_formats(self):
        both = "run", self.code, "--shots", 3, "--detectors", "d", "--observables-out", "o"
        for form, detectors, observables in ("01", b"100100001\n", b"01\n"), ("b8", b"\x09\x01", b"\x02"):
            self.assertIn("3 shots of 9 detectors and 2 observables", self.output(*both, "--format", form))
            self.assertEqual((self.folder / "d").read_bytes(), detectors * 3)
            self.assertEqual((self.folder / "o").read_bytes(), observables * 3)
        self.assertEqual(self.json(*both)["detectors"], 9)
        self.assertEqual(
            self.output("run", "-", "--shots", 2, "--detectors", "-", stdin=CODE), "100100001\n" * 2
        )

    def test_refusals_leave_no_file(self):
        start = "run", self.code, "--detectors"
        self.refuses("name the same file", *start, "d", "--observables-out", "./d")
        self.refuses("would overwrite the input", *start, self.code)
        self.refuses("--format is 01 or b8", *start, "d", "--format", "r8")
        self.refuses("a run of their own", *start, "d", "--observable", "Z0")
        self.refuses("--format needs", "run", self.code, "--format", "01")
        self.refuses("no DETECTOR", "run", self.file("plain", saved_ir(1, "h q0")), "--detectors", "d")
        self.assertEqual(sorted(os.listdir(self.folder)), ["code", "plain"])

    def test_saved_ir_keeps_the_detectors(self):
        self.output("compile", self.code, "--emit", "ir", "-o", "saved")
        self.assertEqual(self.output("run", "saved", "--shots", 1, "--detectors", "-"), "100100001\n")


if __name__ == "__main__":
    unittest.main()
