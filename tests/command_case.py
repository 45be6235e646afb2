"""What the tests of the command share. They need only Python's standard library.

The command is ./ketjit, as in the build folder, or else whatever KETJIT names.
"""
# ruff: noqa: PT009 (these run under unittest, so that `make check` needs no pytest)

import ast
import json
import math
import os
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

KETJIT = str(Path(os.environ.get("KETJIT", "ketjit")).resolve())
ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "examples"


def saved_ir(qubits, *lines):
    return "\n".join(["ketjit-ir 1", f"qubits {qubits}", *lines, ""])


def npy(shape, values, descr="<f8", code="d", fortran=False, version=1):
    header = repr({"descr": descr, "fortran_order": fortran, "shape": shape}).encode() + b"\n"
    length = struct.pack("<H" if version == 1 else "<I", len(header))
    data = struct.pack(f"{'>' if descr[0] == '>' else '<'}{len(values)}{code}", *values)
    return b"\x93NUMPY" + bytes([version, 0]) + length + header + data


def read_complex_npy(data):
    assert data[:8] == b"\x93NUMPY\x01\x00"
    start = 10 + struct.unpack("<H", data[8:10])[0]
    assert start % 64 == 0
    header = ast.literal_eval(data[10:start].decode())
    code = {"c16": "dd", "c8": "ff"}[header["descr"][1:]]
    values = [complex(*pair) for pair in struct.iter_unpack(header["descr"][0] + code, data[start:])]
    assert len(values) == math.prod(header["shape"])
    return header, values


class CommandCase(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.environment = {**os.environ, "KETJIT_CACHE_DIR": ""}

    def file(self, name, contents):
        (self.folder / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return name

    def start(self, *words, **streams):
        return subprocess.Popen([KETJIT, *map(str, words)], cwd=self.folder, env=self.environment, **streams)

    def call(self, *words, status=0, stdin=""):
        with self.start(
            *words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as process:
            out, err = (stream.decode(errors="replace") for stream in process.communicate(stdin.encode()))
        self.assertEqual(process.returncode, status, err)
        return out, err

    def output(self, *words, **options):
        return self.call(*words, **options)[0]

    def json(self, *words, **options):
        return json.loads(self.output(*words, "--json", **options))

    def refuses(self, message, *words, status=2):
        out, err = self.call(*words, status=status)
        self.assertEqual(out, "")
        self.assertIn(message, err)
        return err

    def close(self, got, wanted, tolerance=1e-12):
        if isinstance(wanted, list):
            self.assertEqual(len(got), len(wanted))
            for a, b in zip(got, wanted, strict=True):
                self.close(a, b, tolerance)
        else:
            self.assertLessEqual(abs(got - wanted), tolerance, f"{got} is not {wanted}")
