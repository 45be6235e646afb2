"""A traced circuit is the one that the builder makes."""

import pytest

import ketjit as kj
import pennylane as qml
from ketjit.pennylane import trace
from routes import ANGLES, build, hash_of

NAMES = "x y z h s t sx cx cy cz ch swap iswap cswap ccx ccz rx ry rz p u1 u2 u3 crx cry crz cp rxx ryy rzz"
CLASSES = """PauliX PauliY PauliZ Hadamard S T SX CNOT CY CZ CH SWAP ISWAP CSWAP Toffoli CCZ RX RY RZ
    PhaseShift U1 U2 U3 CRX CRY CRZ ControlledPhaseShift IsingXX IsingYY IsingZZ"""
GATES = {name: getattr(qml, kind) for name, kind in zip(NAMES.split(), CLASSES.split(), strict=True)}


def traced(gate, *arguments, **keywords):
    def function():
        gate(*arguments, **keywords)
        return qml.state()

    return trace(function).hash


@pytest.mark.parametrize("name", GATES)
def test_gates_have_the_builders_structure(name):
    count, qubits = kj.gates()[name]
    for angle in ANGLES if count else [0]:
        angles = [angle] * count
        assert traced(GATES[name], *angles, wires=range(qubits)) == hash_of(build(name, angles, qubits))


def test_modifiers_have_the_builders_structure():
    assert traced(qml.adjoint(qml.T), 0) == hash_of(kj.Circuit(1).tdg(0))
    assert traced(qml.ctrl(qml.S, 0), 1) == hash_of(kj.Circuit(2).cs(0, 1))
    for angle in ANGLES:
        built = kj.Circuit(3).ry(-angle, 2).controlled_by([0, 1], [0, 1])
        assert traced(qml.ctrl(qml.adjoint(qml.RY), [0, 1], [0, 1]), angle, 2) == hash_of(built)
