"""What the passes, the scheduler and the tiers promise, beyond right answers."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ketjit as kj

HEADER = 'OPENQASM 2.0; include "qelib1.inc"; qreg q[14];'


def optimised(body):
    lines = kj.compile(kj.Circuit.from_qasm(HEADER + body)).emit("ir").splitlines()[2:]
    return [re.sub(r"\(.*\)", "", line).strip() for line in lines if line]


def ansatz(qubits, layers, seed=0):
    circuit, angles = kj.Circuit(qubits), np.random.default_rng(seed)
    for _ in range(layers):
        for q in range(qubits):
            circuit.ry(angles.uniform(0.1, 1.5), q).rz(angles.uniform(0.1, 1.5), q)
        for q in range(qubits - 1):
            circuit.cx(q, q + 1)
    return circuit


@pytest.mark.parametrize(
    ("body", "left"),
    [
        ("h q[0]; h q[0]; s q[1]; sdg q[1]; cx q[0],q[1]; cx q[0],q[1];", []),
        ("rz(0.1) q[0]; cx q[0],q[1]; rz(0.2) q[0];", ["rotation Z0", "flip q0=1 X1"]),
        ("rx(0.1) q[1]; cx q[0],q[1]; rx(0.2) q[1];", ["rotation X1", "flip q0=1 X1"]),
        ("rx(0.1) q[0]; cx q[0],q[1]; rx(0.2) q[0];", ["rotation X0", "flip q0=1 X1", "rotation X0"]),
        (
            "h q[0]; rx(pi/2) q[1]; cx q[0],q[1]; cx q[1],q[2]; rz(0.3) q[2];"
            "cx q[1],q[2]; cx q[0],q[1]; h q[0]; rx(-pi/2) q[1];",
            ["rotation X0 Y1 Z2"],
        ),
    ],
)
def test_passes_leave_only_what_is_needed(body, left):
    assert optimised(body) == left


def test_only_a_costly_run_is_fused():
    layer = "u3(1,2,3) q[0]; u3(3,1,2) q[1]; cx q[0],q[1];"
    assert "block q0 q1 {" in optimised(layer * 3)
    assert not any(line.startswith("block") for line in optimised(layer))


def test_a_layered_ansatz_takes_few_passes():
    plan = kj.compile(ansatz(24, 8)).emit("plan")
    assert 1 < len(re.findall(r"^stage \d", plan, re.MULTILINE)) <= 8


def test_only_now_and_never_repeat_to_the_bit_and_all_tiers_agree():
    programs = [kj.compile(ansatz(15, 3), specialize=tier) for tier in ("now", "never")]
    for program in programs:
        assert_array_equal(program.state(), program.state())
    assert_allclose(programs[0].state(), programs[1].state(), rtol=0, atol=1e-15)


TIERS = """
    import ketjit as kj

    def has_llvm():
        return "ketjit-llvm" in open("/proc/self/maps").read()

    circuit = kj.Circuit(12)
    for layer in range(4):
        for q in range(12):
            circuit.ry(q + 0.5, q).cx(q, (q + 1) % 12)
    program = kj.compile(circuit)
    program.state()
    print(has_llvm())
    for _ in range(100_000):
        program.state()
    often = kj.stats()["kernels_compiled"]
    kj.compile(circuit, specialize="now")
    print(has_llvm(), often > 0, kj.stats()["kernels_compiled"] - often)
"""


def test_llvm_is_loaded_only_when_it_pays_and_then_compiles_all_that_now_would(run_script):
    assert run_script(TIERS).split() == ["False", "True", "True", "0"]


SOAK = """
    import numpy as np
    import ketjit as kj

    def resident():
        return int(open("/proc/self/statm").read().split()[1]) * 4096

    random = np.random.default_rng(1)

    def circuit(qubits, gates):
        made = kj.Circuit(qubits)
        t = made.parameter("t")
        for letters in random.choice(list("IXYZ"), (gates, qubits)):
            made.pauli_rotation(t, " ".join(p + str(q) for q, p in enumerate(letters)))
        return made

    def compile_a_new_kernel():
        count = kj.stats()["kernels_compiled"]
        while kj.stats()["kernels_compiled"] == count:
            kj.compile(circuit(5, 2), specialize="now").state(x)

    x = np.ones(1)
    # Under auto, LLVM would be loaded part of the way through.
    program = kj.compile(circuit(4, 6), ["Z0"], specialize="now")
    step = {step}
    for _ in range({warm}):
        step()
    before = resident()
    for _ in range({steps}):
        step()
    print(resident() - before)
"""


@pytest.mark.parametrize(
    ("step", "warm", "steps"),
    [
        ("lambda: program.vjp(x, x)", 10**5, 10**6),
        ("lambda: kj.compile(circuit(6, 8), ['Z0']).vjp(x, x)", 2000, 10**4),
        ("compile_a_new_kernel", 1300, 700),  # Memory holds 1024 beyond those of the cached plans.
    ],
    ids=["calls", "circuits", "kernels"],
)
def test_resident_memory_is_flat(run_script, step, warm, steps):
    assert int(run_script(SOAK.format(step=step, warm=warm, steps=steps))) < 2**21


CRAMPED = """
    import resource
    import ketjit as kj

    circuit = kj.Circuit(14)
    for layer in range(6):
        for q in range(14):
            circuit.ry(q + 0.5, q).cx(q, (q + 3) % 14)
    expected = kj.compile(circuit, ["Z0"], specialize="never", threads=1).expectation()
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    outcomes = []
    for room in range(4 << 20, 400 << 20, 3 << 20):
        resource.setrlimit(resource.RLIMIT_AS, (used + room, resource.RLIM_INFINITY))
        try:
            found = kj.compile(circuit, ["Z0"], specialize="now", threads=1).expectation()
            outcomes.append(bool(abs(found - expected) < 1e-12))
        except kj.TooLargeError:
            outcomes.append("refused")
    print(*dict.fromkeys(outcomes))
"""


def test_llvm_is_not_entered_without_room(run_script):
    assert run_script(CRAMPED, KETJIT_CACHE_DIR="") == "refused True"
