"""A converted circuit is the one that the builder makes."""

import math

import pytest
from qiskit.circuit import Parameter, library

import ketjit as kj
from ketjit.qiskit import from_qiskit
from qiskit import QuantumCircuit
from routes import ANGLES, build, hash_of

STANDARD = library.get_standard_gate_name_mapping()


def converted(gate):
    circuit = QuantumCircuit(gate.num_qubits)
    circuit.append(gate, circuit.qubits)
    return from_qiskit(circuit)


@pytest.mark.parametrize("name", [name for name in kj.gates() if name in STANDARD])
def test_gates_have_the_builders_structure(name):
    count, qubits = kj.gates()[name]
    for angle in ANGLES if count else [0]:
        gate = STANDARD[name].base_class(*[angle] * count)
        assert hash_of(converted(gate)) == hash_of(build(name, [angle] * count, qubits))


def test_controls_and_expressions_have_the_builders_structure():
    built = kj.Circuit(3)
    built.rx(built.parameter("t") * 2 + math.pi / 2, 2).controlled_by([0, 1], [1, 0])
    gate = library.RXGate(2 * Parameter("t") + math.pi / 2).control(2, ctrl_state=1, annotated=False)
    assert hash_of(converted(gate)) == hash_of(built)


def test_a_leading_reset_is_kept():
    reset = converted(library.Reset())
    assert kj.compile(kj.Circuit(1).x(0).compose(reset)).probabilities() == pytest.approx([1, 0])
    assert kj.compile(reset).probabilities(initial_state=[0, 1]) == pytest.approx([1, 0])
