"""NVIDIA's own assembler and header, from its Python packages, check what we write."""

import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

import card
import ketjit as kj
import workloads

KETJIT = Path(__file__).parents[2] / "build/ketjit"
TOOLKIT = Path(sysconfig.get_path("purelib"), "nvidia/cu13")


def emit_text(text, *flags):
    return subprocess.run(
        [KETJIT, "compile", "-", "--emit=ptx", "--engine=statevector", *flags],
        input=text,
        capture_output=True,
        text=True,
    )


def emit(name, *flags):
    return emit_text(workloads.to_qasm2(workloads.make(name)), *flags)


def assemble(folder, made, gpu):
    """Checks that nothing spills, and gives the registers of each kernel."""
    assert (made.returncode, made.stderr) == (0, "")
    (folder / "kernels.ptx").write_text(made.stdout)
    command = [TOOLKIT / "bin/ptxas", "-v", f"-arch={gpu}", "--warning-as-error", "kernels.ptx"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    frames = re.findall(
        r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads", done.stderr
    )
    assert ".entry stage_0" in made.stdout
    assert frames == [("0", "0", "0")] * made.stdout.count(".entry "), done.stderr
    used = re.findall(r"entry function '(\w+)'.*?Used (\d+) registers", done.stderr, re.DOTALL)
    return {name: int(count) for name, count in used}


@pytest.mark.parametrize("gpu", ["sm_80", "sm_90"])
@pytest.mark.parametrize("precision", ["double", "single"])
@pytest.mark.parametrize(
    ("name", "observable"),
    [("qft-33", None), ("hea-33", "Z0 Z32 + X16 Y17 + X32"), ("rcs-32", None), ("qv-16", None)],
)
def test_kernels_assemble_without_spills(tmp_path, name, observable, precision, gpu):
    flags = [f"--observable={observable}"] if observable else []
    assemble(tmp_path, emit(name, f"--cpu={gpu}", f"--precision={precision}", *flags), gpu)


@pytest.mark.parametrize("precision", ["double", "single"])
@pytest.mark.parametrize("name", ["hea-28", "qaoa-24"])
def test_so_do_those_of_gradients(tmp_path, name, precision):
    circuit = kj.Circuit(qubits := int(name[-2:]))
    for layer in circuit.parameters("w", (3, qubits, 2)):
        for qubit, (first, second) in enumerate(layer):
            if name.startswith("hea"):
                circuit.ry(first, qubit).rz(second, qubit).cx(qubit, (qubit + 1) % qubits)
            else:
                circuit.rx(first, qubit).rzz(second, qubit, (qubit + 5) % qubits)
    flags = ["--cpu=sm_90", f"--precision={precision}", "--readout=gradient", "--disable=cones"]
    assemble(tmp_path, emit_text(circuit.to_ir(), *flags, "--observable=Z0 Z23 + X16 Y17"), "sm_90")


@pytest.mark.parametrize("precision", ["double", "single"])
def test_two_blocks_of_a_dense_circuit_share_a_multiprocessor(tmp_path, precision):
    made = emit("qv-28", "--cpu=sm_90", f"--precision={precision}")
    registers = assemble(tmp_path, made, "sm_90")
    stages = re.findall(r"\.entry (stage_\d+).*?\.maxntid (\d+)", made.stdout, re.DOTALL)
    assert len(stages) > 10
    assert all(2 * int(threads) * registers[name] <= 1 << 16 for name, threads in stages)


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
