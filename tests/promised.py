#!/usr/bin/env python3
"""What has been released stays. Lines are only ever added to the two lists, each on purpose."""
# ruff: noqa: PT009 (these run under unittest, so that `make check` needs no pytest)

import re
import subprocess
import unittest

from command_case import ROOT, CommandCase


class Promised(CommandCase):
    def check(self, name, found):
        promised = set((ROOT / "tests" / name).read_text().splitlines())
        self.assertEqual(promised - found, set(), "these are promised, but gone")
        self.assertEqual(found - promised, set(), f"to promise these for good, add them to tests/{name}")

    def test_symbols(self):
        listing = subprocess.check_output(["nm", "-D", "--defined-only", ".libs/libketjit.so"], text=True)
        self.check("promised-symbols.txt", {line.split()[-1] for line in listing.splitlines()})

    def test_flags(self):
        found = set()
        for command in re.findall(r"^  ([a-z]+) ", self.output("--help"), re.MULTILINE):
            flags = re.findall(r"^  (-[-a-z]+)", self.output(command, "--help"), re.MULTILINE)
            found |= {f"{command} {flag}" for flag in flags}
        self.check("promised-flags.txt", found)


if __name__ == "__main__":
    unittest.main()
