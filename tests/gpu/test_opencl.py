"""The opencl backend, on a runtime that takes SPIR-V."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

import ketjit as kj
import properties
from gpu_programs import wide_active_part
from pairings import random_states, random_unitaries

KETJIT = Path(__file__).parents[2] / "build/ketjit"
BELL = Path(__file__).parents[2] / "examples/bell.qasm"


# PoCL takes seconds to compile each stage's own kernel, so fewer circuits have those.
@pytest.mark.parametrize(("specialize", "trials"), [("never", 40), ("now", 2)])
def test_conformance(conform, specialize, trials):
    conform("opencl", f"specialize={specialize}", trials)


def test_properties():
    properties.check_all("opencl", 6, specialize="never")


@pytest.mark.parametrize("seed", range(2))
def test_waves_of_a_clifford_sampler_give_the_shots_of_the_host(seed):
    """Their states do not all fit at once, so some shots are dropped and run again."""
    circuit = wide_active_part(seed)
    gpu, cpu = (
        kj.compile(circuit, backend=b, engine="clifford", specialize="never") for b in ("opencl", "cpu")
    )
    assert gpu.stats()["launches"] > 0
    x = [[0.7], [2.0]]
    assert np.array_equal(gpu.sample(x, 200, seed=seed), cpu.sample(x, 200, seed=seed))


def test_rows_keep_their_own_states_and_matrices_in_a_batch_that_goes_in_parts():
    """The states pass 64 MiB, and with the shifted copies, 256 MiB. <Z> turns as a closed form says."""
    rows, circuit = 300, kj.Circuit(14).prepare_input("psi", range(14))
    a, b = circuit.parameters("w", 2)
    circuit.matrix_input("u", [3, 2, 1, 0]).ry(a, 0).ry(b, 0)
    psi, u = random_states((rows, 1 << 14)), random_unitaries((rows,), 16)
    w = np.random.default_rng(0).normal(size=(rows, 2))
    order = [int(f"{i:04b}"[::-1], 2) for i in range(16)]
    moved = psi.reshape(rows, -1, 16) @ u[:, order][:, :, order].transpose(0, 2, 1)
    zero, one = moved.reshape(rows, -1, 2).transpose(2, 0, 1)
    z, x = (abs(zero) ** 2 - abs(one) ** 2).sum(axis=1), 2 * (zero.conj() * one).real.sum(axis=1)
    slope = -np.sin(w.sum(axis=1)) * z - np.cos(w.sum(axis=1)) * x
    program = kj.compile(circuit, ["Z0"], backend="opencl", specialize="never", disable="cones,pieces")
    found = program.jacobian({"psi": psi, "u": u, "w": w}, "parameter-shift", ["w"])
    np.testing.assert_allclose(found[:, 0], np.stack([slope, slope], axis=1), rtol=0, atol=1e-12)


def test_a_wave_of_density_matrices_that_goes_in_parts():
    """Its 128 branches take a MiB each, and one run takes at most 64 MiB."""
    circuit = kj.Circuit(8)
    angle = circuit.parameter("t")
    for qubit in range(6):
        circuit.ry(angle, qubit).amplitude_damp(0.1, qubit).crx(0.4, qubit, 7).measure(qubit, qubit)
        with circuit.if_bits(qubit, 1):
            circuit.rx(0.3 * qubit, 6)
    for qubit in range(7):
        circuit.crx(0.5, qubit, qubit + 1).depolarize(0.1, qubit)
    settings = {"engine": "density", "disable": "defer", "specialize": "never"}
    gpu, cpu = (kj.compile(circuit, backend=name, **settings) for name in ("opencl", "cpu"))
    x = [[1.2], [2.0]]
    np.testing.assert_allclose(
        gpu.density_matrix(x, [7, 0]), cpu.density_matrix(x, [7, 0]), rtol=0, atol=1e-12
    )
    assert np.array_equal(gpu.sample(x, 500, seed=1), cpu.sample(x, 500, seed=1))


def test_with_no_device_the_command_says_why(tmp_path):
    environment = {"OCL_ICD_VENDORS": str(tmp_path)}
    listing = subprocess.run(
        [KETJIT, "backends"], env=environment, capture_output=True, text=True, check=True
    )
    assert "unavailable  OpenCL finds no device" in listing.stdout


def test_a_build_that_fails_is_an_error(tmp_path):
    """PoCL reads SPIR-V in a process of its own, which dies here."""
    (real,) = (KETJIT.parent / "pocl/bin").glob("llvm-spirv-*")
    translator = tmp_path / "translator"
    translator.write_text(f"""#!/bin/sh
        case " $* " in *" -r "*) kill -9 $$ ;; esac
        exec {shlex.quote(str(real))} "$@"
    """)
    translator.chmod(0o755)
    caches = {"POCL_CACHE_DIR": str(tmp_path / "pocl"), "KETJIT_CACHE_DIR": str(tmp_path / "ketjit")}
    environment = os.environ | caches | {"POCL_PATH_LLVM_SPIRV": str(translator)}
    command = [KETJIT, "run", BELL, "--backend=opencl", "--engine=statevector", "--json"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode > 0
    assert "OpenCL refused a kernel" in done.stderr


def test_our_declarations_are_those_of_opencl(check_declarations):
    source = """
        #include <CL/cl.h>
        #include "backends/opencl/runtime.h"
        #define FUNCTION(result, name, parameters) result (*our_##name) parameters = name;
        #define CONSTANT(name, value) _Static_assert(name == (value), #name);
        KJ_OPENCL_FUNCTIONS(FUNCTION)
        KJ_OPENCL_CONSTANTS(CONSTANT)
    """
    check_declarations(source, "-DCL_TARGET_OPENCL_VERSION=300")


def test_single_precision_needs_no_doubles():
    circuit = kj.Circuit(13).h(0).cx(0, 12).ry(0.3, 5)
    listings = {
        precision: kj.compile(circuit, ["Z0 X5"], backend="opencl", precision=precision).emit("asm")
        for precision in ("single", "double")
    }
    assert "OpCapability Float64" in listings["double"]
    assert "OpCapability Float64" not in listings["single"]


def test_sums_of_floats_keep_more_bits_than_one_float():
    state = (np.random.default_rng(0).normal(size=(1 << 16, 2)) @ [1, 1j] / 2**8.5).astype(np.complex64)
    state /= np.linalg.norm(state.astype(complex))
    gpu, cpu = (kj.compile(kj.Circuit(16), backend=name, precision="single") for name in ("opencl", "cpu"))
    exact = (abs(state.astype(complex)) ** 2).reshape(-1, 2).sum(0)
    np.testing.assert_allclose(gpu.probabilities(initial_state=state, qubits=[0]), exact, rtol=1e-12)
    found, expected = (program.sample(None, 20000, seed=1, initial_state=state) for program in (gpu, cpu))
    assert np.array_equal(found, expected)


def test_a_device_without_doubles_takes_single_precision(tmp_path):
    """A loader of ours stands before the real one, and hides the doubles."""
    source = """
        #include <dlfcn.h>
        #include <string.h>
        #include "backends/opencl/runtime.h"
        static void *real(const char *name) { return dlsym(dlopen(LOADER, RTLD_NOW), name); }
        static int32_t info(void *device, uint32_t name, size_t bytes, void *value, size_t *used) {
            int32_t code = ((__typeof__(info) *)real("clGetDeviceInfo"))(device, name, bytes, value, used);
            memset(value, 0, name == KJ_CL_DEVICE_DOUBLE_FP_CONFIG ? bytes : 0);
            return code;
        }
        #define FORWARD(result, name, parameters) \\
            static void *find_##name() { return strcmp(#name, "clGetDeviceInfo") ? real(#name) : info; } \\
            result name parameters __attribute__((ifunc("find_" #name)));
        KJ_OPENCL_FUNCTIONS(FORWARD)
    """
    loader = subprocess.check_output(["gcc", "-print-file-name=libOpenCL.so.1"], text=True).strip()
    flags = [f'-DLOADER="{loader}"', f"-I{KETJIT.parents[1]}", "-o", tmp_path / "libOpenCL.so.1"]
    subprocess.run(["gcc", "-shared", "-fPIC", *flags, "-xc", "-"], input=source, text=True, check=True)

    def run(precision):
        flags = ["--backend=opencl", "--engine=statevector", f"--precision={precision}", "--json"]
        environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
        return subprocess.run([KETJIT, "run", BELL, *flags], env=environment, capture_output=True, text=True)

    assert set(json.loads(run("single").stdout)["counts"]) == {"00", "11"}
    assert "the device has no double precision" in run("double").stderr
