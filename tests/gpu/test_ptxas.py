"""NVIDIA's own assembler and header, from its Python packages, check what we write."""

import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

import card
import workloads

KETJIT = Path(__file__).parents[2] / "build/ketjit"
TOOLKIT = Path(sysconfig.get_path("purelib"), "nvidia/cu13")


def emit(name, *flags):
    text = workloads.to_qasm2(workloads.make(name))
    return subprocess.run(
        [KETJIT, "compile", "-", "--emit=ptx", "--engine=statevector", *flags],
        input=text,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("gpu", ["sm_80", "sm_90"])
@pytest.mark.parametrize("precision", ["double", "single"])
@pytest.mark.parametrize(
    ("name", "observable"),
    [("qft-33", None), ("hea-33", "Z0 Z32 + X16 Y17 + X32"), ("rcs-32", None), ("qv-16", None)],
)
def test_kernels_assemble_without_spills(tmp_path, name, observable, precision, gpu):
    flags = [f"--observable={observable}"] if observable else []
    made = emit(name, f"--cpu={gpu}", f"--precision={precision}", *flags)
    assert (made.returncode, made.stderr) == (0, "")
    (tmp_path / "kernels.ptx").write_text(made.stdout)
    command = [TOOLKIT / "bin/ptxas", "-v", f"-arch={gpu}", "--warning-as-error", "kernels.ptx"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    frames = re.findall(
        r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads", done.stderr
    )
    assert ".entry stage_0" in made.stdout
    assert frames == [("0", "0", "0")] * made.stdout.count(".entry "), done.stderr


@pytest.mark.parametrize("bits", [32, 64])
def test_the_kernel_that_measures_arithmetic_assembles(tmp_path, bits):
    (tmp_path / "burn.ptx").write_bytes(card.burner(bits))
    subprocess.run([TOOLKIT / "bin/ptxas", "-arch=sm_90", "burn.ptx"], cwd=tmp_path, check=True)


def test_an_unknown_gpu_is_refused():
    done = emit("qft-4", "--cpu=sm_1")
    assert (done.returncode, done.stdout) == (2, "")
    assert "there is no GPU called 'sm_1'" in done.stderr


def test_our_declarations_are_those_of_cuda(check_declarations):
    source = """
        #include <cuda.h>
        #include "backends/cuda/driver.h"
        #define FUNCTION(name, parameters) unsigned (*our_##name) parameters = name;
        #define CONSTANT(name, value) _Static_assert(name == (value), #name);
        KJ_CUDA_FUNCTIONS(FUNCTION)
        KJ_CUDA_CONSTANTS(CONSTANT)
    """
    check_declarations(source, "-isystem", TOOLKIT / "include")
