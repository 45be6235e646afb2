"""The opencl backend, on a runtime that takes SPIR-V."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import ketjit as kj
import properties

KETJIT = Path(__file__).parents[2] / "build/ketjit"


# PoCL takes seconds to compile each stage's own kernel, so fewer circuits have those.
@pytest.mark.parametrize(("specialize", "trials"), [("never", 40), ("now", 2)])
def test_conformance(conform, specialize, trials):
    conform("opencl", f"specialize={specialize}", trials)


def test_properties():
    properties.check_all("opencl", 6, specialize="never")


def test_with_no_device_the_command_says_why(tmp_path):
    environment = {"OCL_ICD_VENDORS": str(tmp_path)}
    listing = subprocess.run(
        [KETJIT, "backends"], env=environment, capture_output=True, text=True, check=True
    )
    assert "unavailable  OpenCL finds no device" in listing.stdout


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
        bell = KETJIT.parents[1] / "examples/bell.qasm"
        flags = ["--backend=opencl", "--engine=statevector", f"--precision={precision}", "--json"]
        environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
        return subprocess.run([KETJIT, "run", bell, *flags], env=environment, capture_output=True, text=True)

    assert set(json.loads(run("single").stdout)["counts"]) == {"00", "11"}
    assert "the device has no double precision" in run("double").stderr
