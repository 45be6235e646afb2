"""Libraries that are compiled ahead of time, against the reference backend and closed forms."""

import ctypes
import json
import os
import platform
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cffi
import numpy as np
import pytest
import scipy.integrate
import scipy.stats

import ketjit as kj

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"
KETJIT = HERE.parents[1] / "build/ketjit"
INVALID, TOO_LARGE, UNSUPPORTED = 2, 3, 5
OBSERVABLES = ["Z0 Z5 - 0.5 X1 Y2 + 2", "X3 X4 X8", "0.3 Y7 + Z6", "4", "Z0 Z5 + Y8"]


def run(*command, status=0, **environment):
    done = subprocess.run(
        list(map(str, command)), env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def mixed_circuit(qubits=9):
    """Every kind of op, shared and nonlinear angles, and a terminal measurement."""
    c = kj.Circuit(qubits)
    t, w = c.parameter("t"), c.parameters("w", (2, qubits))
    for layer in range(2):
        for q in range(qubits):
            c.ry(w[layer, q], q).rz(0.1 + q, q)
        for q in range(layer, qubits - 1):
            c.cx(q, q + 1)
        c.pauli_rotation(t * w[0, 1], "X0 Y3 Z8").crx(t / 3, 7, 2).cp(t, 1, 6).rzz(w[1, 0], 4, 8).h(5)
        c.unitary(
            scipy.stats.unitary_group.rvs(4 << 2 * layer, random_state=layer), [6, 0, 3, 8][: 2 + 2 * layer]
        )
    random = np.random.default_rng(0)
    c.diagonal(np.exp(1j * random.random(32)), [8, 1, 2, 6, 4]).permutation(random.permutation(8), [5, 0, 7])
    c.multiplex(scipy.stats.unitary_group.rvs(2, 4, random), 3, [8, 2])
    return c.swap(0, 7).ccx(1, 2, 3).gphase(t).measure(0)


def point(program, seed=0):
    return np.random.default_rng(seed).uniform(-3, 3, len(program.parameter_names))


class Library:
    def __init__(self, path, name="circuit"):
        self.path, self.name, self.code = path, name, ctypes.CDLL(str(path))
        sizes = np.zeros(3, np.uint64)
        assert self.call("sizes", sizes[0:], sizes[1:], sizes[2:]) == 0
        self.parameters, self.observables, self.qubits = map(int, sizes)

    def call(self, function, *arrays):
        pointers = [None if array is None else ctypes.c_void_p(array.ctypes.data) for array in arrays]
        return getattr(self.code, f"{self.name}_{function}")(*pointers)

    def read(self, function, x, *shapes):
        results = [np.full(shape, np.nan) for shape in shapes]
        assert self.call(function, np.asarray(x, float), *results) == 0
        return results

    def check(self, x, values, jacobian, tolerance=1e-10):
        got = self.read("expectation", x, self.observables)
        got += self.read("gradient", x, self.observables, (self.observables, self.parameters))
        for result, wanted in zip(got, [values, values, jacobian], strict=True):
            np.testing.assert_allclose(result, wanted, rtol=0, atol=tolerance)

    def state(self, x):
        return self.read("state", x, 2 << self.qubits)[0].view(complex)


def build(folder, circuit, observables, **options):
    path = folder / "library.so"
    path.write_bytes(kj.compile(circuit, observables, **options).emit("shared"))
    return Library(path)


@pytest.fixture(scope="module")
def reference():
    return kj.compile(mixed_circuit(), OBSERVABLES, backend="reference")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """Made by the command, from saved IR, with a temporary folder whose name the shell must not read."""
    folder = tmp_path_factory.mktemp("library")
    scratch = folder / "a b $(false) '*"
    scratch.mkdir()
    (folder / "saved.ir").write_text(mixed_circuit().to_ir())
    flags = [word for text in OBSERVABLES for word in ("--observable", text)]
    command = [KETJIT, "compile", folder / "saved.ir", *flags, "--emit", "shared", "--name", "vqe"]
    run(*command, "-o", folder / "libvqe.so", TMPDIR=str(scratch))
    assert not list(scratch.iterdir())
    return Library(folder / "libvqe.so", "vqe")


def test_a_library_agrees_with_the_reference_from_many_threads(library, reference):
    def check(seed):
        x = point(reference, seed)
        library.check(x, reference.expectation(x), reference.jacobian(x))
        np.testing.assert_allclose(library.state(x), reference.state(x), rtol=0, atol=1e-12)

    assert (library.parameters, library.observables, library.qubits) == (19, 5, 9)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(check, range(20)))


def test_a_library_is_small_and_stands_alone(library):
    assert library.path.stat().st_size < 1_000_000
    needed = {Path(line.split()[0]).name.split(".")[0] for line in run("ldd", library.path).splitlines()}
    assert {name for name in needed if "linux" not in name} <= {"libc", "libm", "libpthread"}
    exported = run("nm", "-D", "--defined-only", "--format=just-symbols", library.path).split()
    assert exported == [
        f"vqe_{name}"
        for name in ("expectation", "gradient", "parameter_name", "sample", "sample_bits", "sizes", "state")
    ]


def test_bad_arguments_are_errors(library):
    x, room = np.zeros(library.parameters), np.zeros(2 << library.qubits)
    assert library.call("sizes", None, None, None) == 0
    for function, count in (("expectation", 1), ("gradient", 2), ("state", 1)):
        assert library.call(function, None, *[room] * count) == INVALID
        assert library.call(function, x, *[room] * (count - 1), None) == INVALID
        assert library.call(function, x + np.nan, *[room] * count) == INVALID
        assert library.call(function, x + 1e200, *[room] * count) == INVALID


def test_the_command_times_a_library(library, tmp_path):
    (tmp_path / "other.so").write_bytes(library.path.read_bytes().replace(b"_expectation", b"_exasperated"))
    command = [KETJIT, "bench", library.path, tmp_path / "other.so", "--repeat", "3", "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    timed, other = json.loads(done.stdout)["files"]
    assert (done.returncode, timed["qubits"], timed["warm_runs"]) == (INVALID, 9, 3)
    assert timed["warm_seconds"]["median"] > 0
    assert "no library from" in other["error"]


def test_threads_share_the_tiles_of_a_single_precision_state(tmp_path):
    circuit = mixed_circuit(16)
    reference = kj.compile(circuit, OBSERVABLES[:1], backend="reference")
    library = build(tmp_path, circuit, OBSERVABLES[:1], precision="single", threads=3, disable="cones")
    x = point(reference)
    library.check(x, reference.expectation(x), reference.jacobian(x), 1e-4)
    np.testing.assert_allclose(library.state(x), reference.state(x), rtol=0, atol=1e-6)


@pytest.mark.parametrize("coupled", [False, True])
def test_a_circuit_wider_than_memory_runs_in_parts(tmp_path, coupled):
    """In each pair, <Z> of the second qubit is cos(a) cos(b). Some pairs have no parameter."""
    c, pairs = kj.Circuit(70), 30
    a, b = c.parameters("a", pairs), c.parameter("b")
    for i in range(pairs):
        c.ry(0.5 if i == 7 else a[i], 2 * i).cx(2 * i, 2 * i + 1).rx(0.25 if i == 7 else b, 2 * i + 1)
    c.rx(0.7, 60).rx(0.2, 61)
    total = " + ".join(f"{i + 1} Z{2 * i + 1}" for i in range(pairs)) + " + Z60 + Z69 + 2"
    library = build(tmp_path, c, [total, "Z1 Z3 Z60 Z61" if coupled else "Z1"])

    def values(x):
        z = np.cos(x[:pairs]) * np.cos(x[-1])
        z[7] = np.cos(0.5) * np.cos(0.25)
        second = z[0] * z[1] * np.cos(0.7) * np.cos(0.2) if coupled else z[0]
        return np.array([z @ np.arange(1, pairs + 1) + np.cos(0.7) + 3, second])

    x = np.random.default_rng(1).uniform(-3, 3, pairs + 1)
    library.check(
        x, values(x), np.array([values(x + 1e-20j * step).imag * 1e20 for step in np.eye(pairs + 1)]).T
    )
    assert library.call("state", x, np.zeros(2)) == TOO_LARGE


def test_light_cones_agree_with_the_whole_circuit(tmp_path):
    c, qubits = kj.Circuit(18), range(18)
    angles = c.parameters("w", 2)
    for q in qubits:
        c.h(q)
    for q in qubits:
        c.rzz(angles[0] * (1 + q / 7), q, (q + 1) % 18)
    for q in qubits:
        c.rx(angles[1], q)
    observables = [" + ".join(f"Z{q} Z{(q + 1) % 18}" for q in qubits), *(f"X{q}" for q in qubits)]
    assert "light cone" in kj.compile(c, observables).emit("plan")
    whole = kj.compile(c, observables, disable="known,idle,pieces,cones")
    x = point(whole)
    build(tmp_path, c, observables).check(x, whole.expectation(x), whole.jacobian(x))


def test_resets_and_pieces_with_matrices_of_their_own(tmp_path):
    matrices = scipy.stats.unitary_group.rvs(2, size=3, random_state=1)[[0, 1, 0, 2] * 15]
    c = kj.Circuit(60)
    t = c.parameter("t")
    for q, matrix in enumerate(matrices):
        c.reset(q).ry(t, q).unitary(matrix, [q])

    def values(angle):
        z = abs(matrices @ [np.cos(angle / 2), np.sin(angle / 2)]) ** 2 @ [1, -1]
        return np.array([z @ np.arange(60), z[1] * z[3]])

    observables = [[(q, f"Z{q}") for q in range(60)], "Z1 Z3"]
    slopes = (values(0.7 + 1e-6) - values(0.7 - 1e-6)) / 2e-6
    build(tmp_path, c, observables).check([0.7], values(0.7), slopes[:, None], 1e-6)


def test_two_objects_share_a_program(tmp_path):
    """One has no parameter and no observable. The other's state is past the limit on memory."""
    small = kj.compile(kj.Circuit(1).x(0), name="small")
    wide = kj.Circuit(30)
    for q in range(30):
        wide.ry(1, q).cx(q, (q + 1) % 30)
    wide = kj.compile(wide, ["Z0 Z29"], name="wide", specialize="never", disable="cones")
    for name, program in (("small", small), ("wide", wide)):
        (tmp_path / f"{name}.o").write_bytes(program.emit("object"))
        (tmp_path / f"{name}.h").write_text(program.emit("header"))
    (tmp_path / "main.cpp").write_text(
        '#include <cstdio>\n#include "small.h"\n#include "wide.h"\n'
        "int main() { double parts[4], value; int status = small_state(nullptr, parts);"
        'std::printf("%d %.0f %d %d", status, parts[2], small_gradient(nullptr, nullptr, nullptr),'
        "wide_expectation(nullptr, &value)); }"
    )
    run(
        "c++",
        "-Wall",
        "-Werror",
        tmp_path / "main.cpp",
        *tmp_path.glob("*.o"),
        "-pthread",
        "-o",
        tmp_path / "main",
    )
    assert run(tmp_path / "main", KETJIT_MAX_MEMORY="1G") == f"0 1 0 {TOO_LARGE}"


def test_cffi_reads_the_header_and_samples(tmp_path):
    text = """input float t; input array[float, 2, 2] w; qubit[3] q; bit[4] c;
        ry(t) q[0]; cx q[0], q[1]; rx(w[1, 0]) q[2]; swap q[1], q[2];
        c[3] = measure q[0]; c[0] = measure q[1]; c[1] = measure q[2];"""
    program = kj.compile(kj.Circuit.from_qasm(text), ["Z0"])
    (tmp_path / "library.so").write_bytes(program.emit("shared"))
    ffi = cffi.FFI()
    ffi.cdef(program.emit("header"))
    code = ffi.dlopen(str(tmp_path / "library.so"))
    names = [ffi.string(code.circuit_parameter_name(i)).decode() for i in range(5)]
    assert names == ["t", "w[0,0]", "w[0,1]", "w[1,0]", "w[1,1]"]
    assert code.circuit_parameter_name(5) == ffi.NULL

    x, slopes = [1.0, 0, 0, 2.0, 0], ffi.new("double[5]")
    assert code.circuit_gradient(x, ffi.NULL, slopes) == 0
    np.testing.assert_allclose(list(slopes), [-np.sin(1), 0, 0, 0, 0], atol=1e-12)

    first, again, other = samples = np.full((3, 20000, code.circuit_sample_bits()), 9, np.uint8)
    for shots, seed in zip(samples, (1, 1, 2), strict=True):
        assert code.circuit_sample(x, len(shots), seed, ffi.from_buffer(shots)) == 0
    np.testing.assert_allclose(first.mean(0), np.sin([1, 0.5, 0, 0.5]) ** 2, atol=0.016)
    assert (first[:, 1] == first[:, 3]).all()
    assert (first == again).all()
    assert (first != other).any()


def test_a_parameter_name_stays_in_the_headers_comment(tmp_path):
    c = kj.Circuit(1)
    c.rx(c.parameter("*/ #error /* ??/"), 0).ry(c.parameters("θ", (2, 3))[1, 1], 0)
    header = kj.compile(c, ["Z0"]).emit("header")
    assert "     1  θ[2][3]\n" in header
    (tmp_path / "circuit.h").write_text(header)
    run("cc", "-std=c99", "-Wall", "-Wpedantic", "-Werror", "-fsyntax-only", tmp_path / "circuit.h")


# QEMU has no AVX-512, so there only the refusal runs.
@pytest.mark.parametrize(
    ("target", "cpu", "more", "enough", "too_old"),
    [
        ("aarch64", "neoverse-v1", {}, "cortex-a53", None),
        ("aarch64", "generic", {"precision": "single"}, "cortex-a53", None),
        ("aarch64", "generic", {"specialize": "never"}, "cortex-a53", None),
        ("x86_64", "x86-64", {}, "Opteron_G1", None),
        ("x86_64", "nehalem", {"precision": "single"}, "Nehalem", "core2duo"),
        ("x86_64", "haswell", {}, "Haswell", "SandyBridge"),
        ("x86_64", "skylake-avx512", {}, None, "Haswell"),
    ],
)
def test_objects_for_other_processors(tmp_path, reference, target, cpu, more, enough, too_old):
    options = {"target": f"{target}-linux-gnu", "cpu": cpu, "tile_qubits": 6, **more}
    (tmp_path / "circuit.o").write_bytes(kj.compile(mixed_circuit(), OBSERVABLES, **options).emit("object"))
    driver = tmp_path / "driver"
    run(f"{target}-linux-gnu-gcc", "-static", HERE / "driver.c", tmp_path / "circuit.o", "-lm", "-o", driver)
    x = point(reference)
    if too_old:
        assert run(f"qemu-{target}", "-cpu", too_old, driver, *x).split() == [str(UNSUPPORTED)] * 4
    if enough:
        values = reference.expectation(x)
        wanted = [values, values, reference.jacobian(x).ravel(), reference.state(x).view(float)]
        lines = run(f"qemu-{target}", "-cpu", enough, driver, *x).splitlines()
        for line, numbers in zip(lines, wanted, strict=True):
            tolerance = 1e-4 if "precision" in more else 1e-10
            np.testing.assert_allclose(np.array(line.split(), float), [0, *numbers], rtol=0, atol=tolerance)


def test_refusals_name_their_cause(tmp_path):
    output = tmp_path / "kept.so"
    output.write_text("kept")
    (tmp_path / "reset.qasm").write_text('include "stdgates.inc"; qubit q; h q; reset q; h q;')
    other = "aarch64" if platform.machine() == "x86_64" else "x86_64"
    bell = [KETJIT, "compile", EXAMPLES / "bell.qasm", "--emit", "shared", "-o", output]
    assert "needs -o OUT" in run(*bell[:-2], status=2)
    assert "a reset" in run(*bell[:2], tmp_path / "reset.qasm", *bell[3:], status=2)
    assert "only the backend 'cpu'" in run(*bell, "--backend", "reference", status=2)
    assert "no processor called 'pentium'" in run(*bell, "--cpu", "pentium", status=2)
    for name in ("1st", "a-b", "a b", "", "kj", "a;b", "x" * 64):
        assert "C identifier" in run(*bell, "--name", name, status=2)
    assert "no C compiler called 'absent-cc -O1'" in run(*bell, status=1, CC="absent-cc -O1")
    assert f"CC must be a compiler for {other}" in run(
        *bell, "--target", f"{other}-linux-gnu", status=1, CC="cc"
    )
    assert "temporary folder" in run(*bell, status=1, TMPDIR=str(tmp_path / "absent"))
    assert output.read_text() == "kept"
    with pytest.raises(MemoryError, match="nothing to compute"):
        kj.compile(kj.Circuit(60).h(0)).emit("shared")


def test_scipy_integrates_a_closure():
    c = kj.Circuit(2)
    c.ry(c.parameter("a"), 0).ry(c.parameter("b"), 1)
    program = kj.compile(c, ["Z0", "Z0 X1"])
    function = scipy.LowLevelCallable(program.closure("scipy", 1))
    assert scipy.integrate.nquad(function, [(0, 1), (0, 2)])[0] == pytest.approx(np.sin(1) * (1 - np.cos(2)))
    plain = program.closure()
    del program
    assert plain(0.4, 1) == pytest.approx(np.cos(0.4))
    assert np.isnan(plain(np.nan, 1))
    with pytest.raises(ValueError, match="'a' is NaN"):
        plain.check()


def test_the_manual_is_true(check_manual):
    assert check_manual("ahead-of-time.md") == 3
