"""ketjit against Qiskit's Statevector, global phase included."""

from random import Random

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit.circuit import library
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import (
    Operator,
    Pauli,
    SparseObservable,
    SparsePauliOp,
    Statevector,
    random_statevector,
    random_unitary,
)

import ketjit as kj
from qiskit import QuantumCircuit, qasm2

GATES = {name: gate.base_class for name, gate in library.get_standard_gate_name_mapping().items()}
GATES |= {"u0": lambda _: library.IGate(), "gphase": library.GlobalPhaseGate, "rc3x": library.RC3XGate}
GATES |= {"c3x": library.C3XGate, "c4x": library.C4XGate, "c3sqrtx": library.C3SXGate}
MODES = {
    "reference": {"backend": "reference"},
    "never": {"specialize": "never"},
    "now": {"specialize": "now"},
    "single": {"precision": "single"},
}


def tolerance(mode):
    return 2e-5 if mode == "single" else 1e-11


def random_angle(rng):
    """Often a multiple of pi/4, which the compiler treats apart."""
    return rng.uniform(-7, 7) if rng.random() < 0.7 else rng.randint(-16, 16) * np.pi / 4


def append_random(rng, ours, theirs):
    width, kind = ours.num_qubits, rng.random()
    qubits = rng.sample(range(width), width)
    if kind < 0.05:
        count = rng.randint(1, min(width, 3))
        matrix = random_unitary(2**count, seed=rng.getrandbits(32)).data
        ours.unitary(matrix, qubits[:count])
        gate = library.UnitaryGate(matrix)
    elif kind < 0.15:
        paulis, angle = rng.choices("XYZ", k=rng.randint(1, min(width, 5))), random_angle(rng)
        ours.pauli_rotation(angle, " ".join(f"{p}{q}" for p, q in zip(paulis, qubits, strict=False)))
        pauli = Pauli("".join(paulis[::-1])).to_matrix()
        gate = library.UnitaryGate(np.cos(angle / 2) * np.eye(len(pauli)) - 1j * np.sin(angle / 2) * pauli)
    else:
        name = rng.choice([name for name, (_, count) in kj.gates().items() if count <= width])
        angles = [random_angle(rng) for _ in range(kj.gates()[name][0])]
        gate = GATES[name](*angles)
        getattr(ours, name)(*angles, *qubits[: gate.num_qubits])
    targets, spare = qubits[: gate.num_qubits], qubits[gate.num_qubits :]
    if targets and spare and rng.random() < 0.15:
        value = rng.randint(0, 1)
        ours.controlled_by(spare[0], value)
        blocks = np.kron(np.diag([1 - value, value]), Operator(gate).data)
        theirs.unitary(
            blocks + np.kron(np.diag([value, 1 - value]), np.eye(len(blocks) // 2)), targets + spare[:1]
        )
    else:
        theirs.append(gate, targets)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", kj.gates())
def test_every_gate(name, mode):
    rng = Random(name)
    angle_count, qubit_count = kj.gates()[name]
    for angles in ([rng.uniform(-7, 7) for _ in range(angle_count)], [2 * np.pi] * angle_count):
        qubits = rng.sample(range(5), qubit_count)
        theirs = QuantumCircuit(5)
        theirs.append(GATES[name](*angles), qubits)
        program = kj.compile(getattr(kj.Circuit(5), name)(*angles, *qubits), **MODES[mode])
        assert_allclose(
            program.state(initial_state=np.eye(32)).T, Operator(theirs).data, atol=tolerance(mode)
        )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("width", [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 13, 15, 17, 18])
def test_random_circuits(width, mode):
    rng = Random(f"{width} {mode}")
    ours, theirs = kj.Circuit(width), QuantumCircuit(width)
    for _ in range(10 + 6 * width):
        append_random(rng, ours, theirs)
    labels = ["".join(rng.choices("IIIXYZ", k=width)) for _ in range(8)]
    observable = SparsePauliOp(labels, [rng.uniform(-1, 1) for _ in labels])
    program = kj.compile(ours, [observable], **MODES[mode])
    qubits = rng.sample(range(width), min(width, 3))
    start = random_statevector(2**width, seed=width)

    for initial, state in [(None, Statevector(theirs)), (start.data, start.evolve(theirs))]:
        for actual, expected in [
            (program.state(initial_state=initial), state.data),
            (program.expectation(initial_state=initial), [state.expectation_value(observable).real]),
            (program.probabilities(qubits=qubits, initial_state=initial), state.probabilities(qubits)),
        ]:
            assert_allclose(actual, expected, atol=tolerance(mode))


@pytest.mark.parametrize("seed", range(20))
def test_files_that_qiskit_writes(seed):
    text = qasm2.dumps(random_circuit(6, 12, seed=seed))
    expected = Statevector(qasm2.loads(text, custom_instructions=qasm2.LEGACY_CUSTOM_INSTRUCTIONS))
    assert_allclose(kj.compile(kj.Circuit.from_qasm(text)).state(), expected.data, atol=1e-11)


def test_qiskit_observables():
    observables = [Pauli("-XZ"), SparsePauliOp(["II", "YI"], [2, 3]), SparseObservable("1+")]
    program = kj.compile(kj.Circuit(2).ry(0.4, 0).rx(0.9, 1), observables)
    expected = [0, 2 - 3 * np.sin(0.9), np.sin(0.45) ** 2 * (1 + np.sin(0.4)) / 2]
    assert_allclose(program.expectation(), expected, atol=1e-13)
    assert_allclose(kj.compile(kj.Circuit(2).x(0), Pauli("-IZ")).expectation(), [1], atol=1e-13)
    with pytest.raises(kj.InputError, match="real"):
        kj.compile(kj.Circuit(1), [SparsePauliOp("Z", 1j)])
