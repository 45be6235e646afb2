"""from_qiskit against Qiskit's Statevector."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit.circuit import Gate, Parameter, ParameterVector
from qiskit.circuit import library as lib
from qiskit.circuit.random import random_circuit, random_clifford_circuit
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import (
    SparsePauliOp,
    Statevector,
    random_clifford,
    random_statevector,
    random_unitary,
)

import ketjit as kj
from ketjit.qiskit import from_qiskit
from qiskit import QuantumCircuit


def agree(circuit, values=()):
    start = random_statevector(2**circuit.num_qubits, seed=1)
    expected = start.evolve(circuit.assign_parameters(list(values))).data
    program = kj.compile(from_qiskit(circuit))
    assert_allclose(program.state(values, initial_state=start.data), expected, atol=1e-10, rtol=0)


@pytest.mark.parametrize("seed", range(25))
def test_random_circuits(seed):
    agree(random_circuit(1 + seed % 9, 12, max_operands=min(4, 1 + seed % 9), seed=seed))
    agree(random_clifford_circuit(5, 30, seed=seed))


def custom(name):
    circuit = QuantumCircuit(2, name=name, global_phase=0.3)
    circuit.ry(0.4, 0)
    circuit.cx(0, 1)
    return circuit.to_gate()


STANDARD = [
    gate.base_class(*np.linspace(0.3, 1.9, len(gate.params)))
    for gate in lib.get_standard_gate_name_mapping().values()
    if isinstance(gate, Gate)
]
OTHERS = [
    custom("swap"),
    lib.UnitaryGate(random_unitary(4, seed=1)),
    lib.MCXGate(3, ctrl_state=2),
    lib.MCPhaseGate(0.3, 3),
    lib.MCMTGate(lib.HGate(), 2, 2),
    lib.CUGate(0.1, 0.2, 0.3, 0.4, ctrl_state=0),
    lib.QFTGate(3),
    lib.PauliGate("XYZ"),
    lib.DiagonalGate(np.exp(1j * np.arange(4))),
    lib.PermutationGate([2, 0, 1]),
    lib.PauliEvolutionGate(SparsePauliOp(["XYI", "YXZ"], [0.3, 0.4]), 0.7),
    lib.HamiltonianGate(np.array([[1, 2j], [-2j, 0]]), 0.3),
    lib.UCRYGate([0.1, 0.2, 0.3, 0.4]),
]


@pytest.mark.parametrize("gate", STANDARD + OTHERS, ids=lambda gate: gate.name)
def test_a_gate_and_its_controlled_forms(gate):
    circuit = QuantumCircuit(6)
    circuit.append(gate, [3, 0, 4, 1][: gate.num_qubits])
    agree(circuit)
    if gate.num_qubits < 4 and not isinstance(gate, lib.PermutationGate):
        for annotated in (False, True):
            controlled = gate.control(2, ctrl_state=1, annotated=annotated)
            circuit.append(controlled, [5, 2, 3, 0, 4][: controlled.num_qubits])
        agree(circuit)


def test_a_clifford_and_an_initial_state():
    circuit, state, clifford = QuantumCircuit(3), random_statevector(8, seed=2), random_clifford(3, seed=1)
    circuit.initialize(state)
    assert_allclose(kj.compile(from_qiskit(circuit)).state(), state.data, atol=1e-10)
    circuit.append(clifford, range(3))
    assert Statevector(kj.compile(from_qiskit(circuit)).state()).equiv(state.evolve(clifford))


@pytest.mark.parametrize("seed", range(20))
def test_random_expressions(seed):
    rng = np.random.default_rng(seed)
    names = [Parameter(name) for name in ("lambda", 'a "b"\\', "θ[0]", "2*x", "pi")]
    forms = [
        lambda a, b: a + b,
        lambda a, b: a - b,
        lambda a, b: -a * b,
        lambda a, b: a / (b * b + 1),
        lambda a, b: (abs(a) + 0.5) ** b.sin(),
        lambda a, b: 1e-3 - a.cos() ** 2 * b.arctan(),
        lambda a, b: (a * a + 2).log() / 3 - b.sin().exp(),
        lambda a, b: (a.sin() / 2).arcsin() * (b.cos() / 2).arccos().tan().sign(),
    ]

    def draw(depth):
        return (
            forms[rng.integers(len(forms))](draw(depth - 1), draw(depth - 1)) if depth else rng.choice(names)
        )

    circuit = QuantumCircuit(2, global_phase=draw(2))
    circuit.ry(draw(3), 0)
    circuit.cu(draw(1), 0.2, draw(0), draw(2), 0, 1, ctrl_state=0)
    agree(circuit, rng.normal(size=circuit.num_parameters))


def test_parameters_keep_their_order():
    vector, circuit = ParameterVector("v", 12), QuantumCircuit(1)
    for index, parameter in enumerate([*vector[::-1], Parameter("2"), Parameter("10"), Parameter("w")]):
        (circuit.rx if index % 2 else circuit.ry)(parameter, 0)
    assert from_qiskit(circuit).parameter_shapes == {"10": (), "2": (), "v": (12,), "w": ()}
    assert kj.compile(from_qiskit(circuit)).parameter_names == [p.name for p in circuit.parameters]
    agree(circuit, np.arange(15.0))


def test_library_ansatzes():
    for circuit in (
        lib.efficient_su2(4),
        lib.zz_feature_map(3),
        lib.excitation_preserving(3, "fsim"),
        lib.qaoa_ansatz(SparsePauliOp(["ZZI", "IZZ"], [0.5, 2]), 2),
    ):
        agree(circuit, np.linspace(0.1, 2, circuit.num_parameters))


@pytest.mark.parametrize(
    ("op", "name"),
    [(Gate("kraus", 1, []), "kraus"), (Gate("x", 1, []), "'x'")],
)
def test_what_is_refused(op, name):
    circuit = QuantumCircuit(1)
    circuit.append(op, [0])
    with pytest.raises(QiskitError, match=name):
        from_qiskit(circuit)
