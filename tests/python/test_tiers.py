"""When `auto` takes up kernels, and what it does when it cannot."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

BUILD = Path(__file__).parents[2] / "build"
WARNING = "ketjit: running on the slower interpreter, because "

PRELUDE = """
import numpy as np
import ketjit as kj

def layers(qubits):
    circuit = kj.Circuit(qubits)
    for layer in range(4):
        for q in range(qubits):
            circuit.ry(q + 0.5, q).cx(q, (q + 1) % qubits)
    return circuit

def run_often(qubits, calls):
    program, expected = kj.compile(layers(qubits)), kj.compile(layers(qubits), backend="reference").state()
    for _ in range(calls):
        state = program.state()
    assert np.allclose(state, expected, rtol=0, atol=1e-13)

def kernels():
    return kj.stats()["kernels_compiled"] + kj.stats()["kernels_loaded"]

def has_llvm():
    return "ketjit-llvm" in open("/proc/self/maps").read()
"""


def run(script, cache="", **environment):
    """Gives the lines of the output, and those of the errors."""
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(script)],
        env=os.environ | environment | {"KETJIT_CACHE_DIR": str(cache)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines(), done.stderr.splitlines()


@pytest.mark.parametrize("qubits", [3, 14])
@pytest.mark.parametrize("program", ["kept", "kj.compile(circuit, ['Z0'])"], ids=["kept", "compiled_again"])
@pytest.mark.parametrize("readout", ["state()", "expectation()"])
def test_the_third_call_has_every_kernel_that_is_on_disk(tmp_path, qubits, program, readout):
    start = f"circuit = layers({qubits})\nkept = kj.compile(circuit, ['Z0'], specialize=SPECIALIZE)\n"
    first = f"""
before = kernels()
kept.{readout}
print(kernels() - before, kernels())
"""
    (counts,), _ = run(start.replace("SPECIALIZE", "'now'") + first, tmp_path)
    own, every = map(int, counts.split())
    second = f"""
expected = kj.compile(circuit, ['Z0'], backend="reference").{readout}
for call in range(3):
    assert np.allclose({program}.{readout}, expected, rtol=0, atol=1e-13)
    print(has_llvm())
print(kj.stats()["kernels_compiled"], kj.stats()["kernels_loaded"])
"""
    lines, errors = run(start.replace("SPECIALIZE", "'auto'") + second, tmp_path)
    compiled, loaded = map(int, lines.pop().split())
    assert (lines, errors, compiled) == (["False", "False", "True"], [], 0)
    # Compiling under `now` also makes the kernels of the expectation, which a state may not need.
    assert max(own, 1) <= loaded <= every
    assert readout == "state()" or loaded == every


def test_the_kernels_of_another_plan_do_not_load_llvm(tmp_path):
    run("kj.compile(layers(6), specialize='now', precision='single').state()", tmp_path)
    assert run("run_often(6, 10); print(has_llvm())", tmp_path) == (["False"], [])


def test_the_many_jobs_of_one_call_are_one_call(tmp_path):
    script = """
    circuit = layers(4).measure(0, 0).measure(1, 1).measure(2, 2)
    for q in range(4):
        circuit.ry(0.4, q).cx(q, (q + 1) % 4)
    program = kj.compile(circuit, ["Z3"], specialize={!r})
    for call in range(3):
        program.expectation()
        print(has_llvm())
    """
    run(script.format("now"), tmp_path)
    assert run(script.format("auto"), tmp_path) == (["False", "False", "True"], [])


@pytest.fixture(
    params=[
        (None, "is missing"),
        (0, "file too short"),
        (1 << 20, "is cut short"),
        (-1, "invalid ELF header"),
    ],
    ids=["missing", "empty", "short", "text"],
)
def broken(request, tmp_path):
    """A folder with the cpu backend and no sound LLVM beside it, and the reason that is expected."""
    length, reason = request.param
    shutil.copy(BUILD / ".libs/ketjit-backend-cpu.so", tmp_path)
    if length is not None:
        with open(BUILD / ".libs/ketjit-llvm.so", "rb") as module:
            (tmp_path / "ketjit-llvm.so").write_bytes(module.read(length) if length >= 0 else b"text\n" * 99)
    return str(tmp_path), reason


def test_without_llvm_the_user_is_told_once_and_results_are_right(broken):
    folder, reason = broken
    script = """
    run_often(13, 3000)
    run_often(14, 3000)
    print(kernels())
    try:
        kj.compile(layers(5), specialize="now").state()
    except kj.Error as error:
        print(error)
    """
    (kernels, refusal), (warning,) = run(script, KETJIT_BACKEND_PATH=folder)
    assert kernels == "0"
    assert f"{folder}/ketjit-llvm.so" in refusal
    assert reason in refusal
    assert warning == WARNING + refusal


def test_the_list_of_backends_says_whether_llvm_works(broken):
    def describe(**environment):
        listing = subprocess.check_output(
            [BUILD / "ketjit", "backends"], env=os.environ | environment, text=True
        )
        return next(line for line in listing.splitlines() if line.split()[:2] == ["cpu", "available"])

    folder, reason = broken
    line = describe(KETJIT_BACKEND_PATH=folder)
    assert "only interpreted" in line
    assert reason in line
    assert "compiled by LLVM" not in line
    assert "compiled by LLVM" in describe()


def test_a_shortage_of_memory_is_not_remembered():
    script = """
    import resource
    run_often(13, 1)
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    for limit, calls in (used + (64 << 20), 9000), (resource.RLIM_INFINITY, 12000):
        resource.setrlimit(resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))
        run_often(13, calls)
        print(kernels() > 0)
    """
    lines, (warning,) = run(script, KETJIT_THREADS="1")
    assert lines == ["False", "True"]
    assert warning.startswith(WARNING + "too little memory")
