"""No file harms the host, and no habit of the host's harms the reader."""

import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyqir

import ketjit as kj
from qir_modules import module

TEXT = (Path(__file__).parents[2] / "examples/teleport.ll").read_text()


def test_a_thousand_damaged_files():
    draw = random.Random(0)
    forms = TEXT.encode(), pyqir.Module.from_ir(pyqir.Context(), TEXT).bitcode

    def damaged(index):
        data = bytearray(forms[index % 2])
        if index % 10 < 2:
            return bytes(data[: draw.randrange(len(data))])
        for _ in range(draw.randrange(1, 4)):
            data[draw.randrange(len(data))] ^= 1 << draw.randrange(8)
        return bytes(data)

    def outcome(data):
        try:
            return sum(kj.compile(kj.Circuit.from_qir(data)).counts(shots=10).values())
        except kj.Error as error:
            return str(error)

    with ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(outcome, map(damaged, range(1000))))
    assert all(outcomes)
    assert 20 < outcomes.count(10) < 800
    assert any("bitcode is damaged" in str(each) for each in outcomes)


def test_a_host_that_ignores_its_children_and_has_no_standard_files():
    script = f"""
import os, signal, ketjit as kj
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
os.closerange(0, 3)
os._exit(kj.Circuit.from_qir({module("ret i64 0", qubits=7)!r}).num_qubits)"""
    assert subprocess.run([sys.executable, "-c", script], check=False, timeout=30).returncode == 7
