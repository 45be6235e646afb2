"""Programs that were written for Aer, against Aer or Qiskit's own simulation."""

import numpy as np
import pytest
import qiskit_ibm_runtime
from numpy.testing import assert_allclose
from qiskit.circuit import Gate, Parameter, library
from qiskit.exceptions import QiskitError
from qiskit.primitives import StatevectorEstimator
from qiskit.quantum_info import (
    Operator,
    SparseObservable,
    SparsePauliOp,
    random_clifford,
    random_density_matrix,
    random_pauli_list,
    random_statevector,
    random_unitary,
)
from qiskit_aer import AerSimulator

from ketjit.qiskit import Backend, Estimator, Sampler
from qiskit import QuantumCircuit, transpile

OPERATOR = SparsePauliOp(["XZ", "YI", "II"], [0.5, -1, 2])
SAVES = {
    "save_statevector": (),
    "save_statevector_dict": (),
    "save_amplitudes": ([5, 0],),
    "save_amplitudes_squared": ([5, 0],),
    "save_density_matrix": ([2, 0],),
    "save_probabilities": ([2, 0],),
    "save_probabilities_dict": ([2, 0],),
    "save_expectation_value": (OPERATOR, [2, 1]),
    "save_expectation_value_variance": (OPERATOR, [2, 1]),
    "save_state": (),
}


def entangled(bits=0):
    circuit = QuantumCircuit(3, bits, global_phase=0.3)
    circuit.unitary(random_unitary(8, seed=1), range(3))
    return circuit


def same(found, expected):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        found, expected = [found[key] for key in expected], list(expected.values())
    if isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            same(*pair)
    else:
        assert_allclose(
            getattr(found, "data", found) if hasattr(found, "dims") else found,
            np.asarray(expected),
            atol=1e-10,
        )


@pytest.mark.parametrize("pershot", [False, True])
@pytest.mark.parametrize("conditional", [False, True])
@pytest.mark.parametrize("name", SAVES)
def test_a_save(name, conditional, pershot):
    circuit = entangled(2)
    getattr(circuit, name)(*SAVES[name], label="a", pershot=pershot, conditional=conditional)
    circuit.measure([0, 1], [0, 1])
    same(
        *(
            b.run(circuit, shots=1).result().data()["a"]
            for b in (Backend(), AerSimulator(method="statevector"))
        )
    )


@pytest.mark.parametrize("name", SAVES)
def test_a_conditional_save_after_a_measurement(name):
    circuit = entangled(2)
    circuit.measure(1, 1)
    with circuit.if_test((1, 1)):
        circuit.ry(0.4, 1)
    getattr(circuit, name)(*SAVES[name], label="a", conditional=True)
    same(
        *(
            b.run(circuit, shots=60).result().data()["a"]
            for b in (Backend(), AerSimulator(method="statevector"))
        )
    )


def test_saves_and_counts_are_of_the_same_shots():
    circuit = QuantumCircuit(3, 70)
    for turn in range(3):
        circuit.h(range(3))
        circuit.cx(0, 1)
        circuit.reset(1)
        circuit.measure(range(3), range(33 * turn, 33 * turn + 3))
        circuit.save_probabilities(label=f"turn {turn}", pershot=True)
    circuit.save_probabilities([0], label="sum", unnormalized=True)
    circuit.save_expectation_value(SparsePauliOp("Z"), [0], label="mean")
    result = Backend(seed_simulator=1).run(circuit, shots=200, memory=True).result()
    data, shots = result.data(), [int(key, 2) for key in result.get_memory()]
    for turn in range(3):
        assert [chances.argmax() for chances in data[f"turn {turn}"]] == [
            shot >> 33 * turn & 7 for shot in shots
        ]
    ones = sum(shot >> 66 & 1 for shot in shots)
    assert 70 < ones < 130
    assert_allclose([*data["sum"], data["mean"]], [200 - ones, ones, 1 - ones / 100], atol=1e-9)


@pytest.mark.parametrize(
    ("name", "value", "method"),
    [
        ("set_statevector", random_statevector(8, seed=1), "statevector"),
        ("set_density_matrix", random_density_matrix(8, 3, seed=1), "density_matrix"),
        ("set_unitary", random_unitary(8, seed=2), "unitary"),
    ],
)
def test_a_set(name, value, method):
    circuit = entangled()
    getattr(circuit, name)(value)
    circuit.h(1)
    circuit.save_unitary("a") if method == "unitary" else circuit.save_density_matrix(label="a")
    same(
        *(kind(method=method).run(circuit, shots=3).result().data()["a"] for kind in (Backend, AerSimulator))
    )


def test_set_stabilizer_and_save_superop():
    circuit, clifford = QuantumCircuit(2), random_clifford(2, seed=3)
    circuit.set_stabilizer(clifford)
    circuit.save_probabilities()
    assert_allclose(
        Backend().run(circuit).result().data()["probabilities"],
        abs(clifford.to_matrix()[:, 0]) ** 2,
        atol=1e-12,
    )
    (circuit := entangled()).save_superop()
    same(
        *(kind(method="superop").run(circuit).result().data()["superop"] for kind in (Backend, AerSimulator))
    )


def test_every_option_of_aers_is_known():
    circuit = entangled().measure_all(inplace=False)
    backend = Backend(**dict(AerSimulator().options))
    assert sum(backend.run(circuit, shots=1e2, fusion_enable=False).result().get_counts().values()) == 100
    with pytest.raises(QiskitError, match="truncated"):
        Backend(method="matrix_product_state", matrix_product_state_max_bond_dimension=2)
    assert set(transpile(circuit, Backend(basis_gates=["cz", "rz", "sx"])).count_ops()) <= {
        "cz",
        "rz",
        "sx",
        "measure",
        "barrier",
    }
    seeded = Estimator(options={"default_precision": 0.1, "run_options": {"seed_simulator": 4}})
    first, second = (seeded.run([(entangled(), "ZZZ")]).result()[0].data for _ in range(2))
    assert (first.evs, first.stds) == (second.evs, 0.1)


def test_each_experiment_has_its_seed_and_its_own_fate():
    circuit, opaque = entangled().measure_all(inplace=False), QuantumCircuit(1)
    opaque.append(Gate("mystery", 1, []), [0])
    result = Backend().run([circuit, opaque, circuit]).result()
    assert (result.success, result.status) == (False, "PARTIAL COMPLETED")
    with pytest.raises(QiskitError, match="mystery"):
        result.get_counts(1)
    again = Backend().run(circuit, seed_simulator=result.results[2].seed_simulator).result()
    assert again.get_counts() == result.get_counts(2) != result.get_counts(0)
    assert 0 < again.results[0].time_taken <= again.time_taken
    assert again.date.startswith("20")


def test_ibms_primitives_take_the_backend_as_their_mode(monkeypatch):
    monkeypatch.delattr(AerSimulator, "from_backend")  # Aer is not to do the work.
    circuit = transpile(entangled(), Backend(basis_gates=["cz", "rz", "sx"]))
    exact = StatevectorEstimator().run([(circuit, "ZXI")]).result()[0].data.evs
    found = qiskit_ibm_runtime.EstimatorV2(mode=Backend(seed_simulator=1)).run(
        [(circuit, "ZXI")], precision=0.01
    )
    assert found.result()[0].data.evs == pytest.approx(exact, abs=0.05)
    circuit.measure_all()
    assert (
        qiskit_ibm_runtime.SamplerV2(mode=Backend()).run([circuit], shots=9).result()[0].data.meas.num_shots
        == 9
    )


@pytest.mark.parametrize(
    "operator",
    [
        SparsePauliOp(["XI", "ZZ", "II"], [1, 0.7, 0.2]),
        SparsePauliOp(["XX", "ZZ", "II"], [1, 0.7, 0.2]),
        [SparsePauliOp("XI"), SparsePauliOp("YZ")],
        SparseObservable.from_list([("+1", 0.8), ("ZI", 0.3)]),
        SparsePauliOp(random_pauli_list(9, 5, seed=1, phase=False), [0.3, -0.2, 0.5, 0.1, 0.4]),
    ],
    ids=["rotating", "commuting", "list", "projectors", "wide"],
)
def test_the_estimator_evolves_exactly(operator):
    gate = library.PauliEvolutionGate(operator, Parameter("t"))
    circuit = QuantumCircuit(gate.num_qubits)
    circuit.ry(0.7, circuit.qubits)
    circuit.append(gate, circuit.qubits[::-1])
    pub = (
        circuit,
        [[str(pauli)] for pauli in random_pauli_list(gate.num_qubits, 6, seed=2, phase=False)],
        [[0.4], [-1.3]],
    )
    assert_allclose(
        *(kind().run([pub]).result()[0].data.evs for kind in (Estimator, StatevectorEstimator)), atol=1e-10
    )


class Phased(Gate):
    """Its definition lacks its matrix's phase."""

    def __init__(self, angle):
        super().__init__("phased", 4, [angle])

    def _define(self):
        self.definition = QuantumCircuit(4)
        self.definition.rz(self.params[0], 0)

    def __array__(self, dtype=None, copy=None):
        return np.kron(np.eye(8), np.diag([1, np.exp(1j * float(self.params[0]))]))


@pytest.mark.parametrize("make", [Phased, lambda t: library.HamiltonianGate(np.ones((16, 16)), t)])
def test_a_gate_that_is_defined_only_once_bound(make):
    t, circuit = Parameter("t"), QuantumCircuit(4)
    circuit.h(0)
    circuit.append(make(t), range(4))
    pub = (circuit, "IIIY", [[0.3], [0.8]])
    assert_allclose(
        *(kind().run([pub]).result()[0].data.evs for kind in (Estimator, StatevectorEstimator)), atol=1e-12
    )
    assert Sampler().run([(circuit.measure_all(inplace=False), pub[2])], shots=3).result()[
        0
    ].data.meas.shape == (2,)
    expected = Operator(circuit.assign_parameters([0.8])).data[:, 0]
    circuit.save_statevector()
    assert_allclose(
        Backend().run(circuit, [{t: [0.3, 0.8]}]).result().data(1)["statevector"].data, expected, atol=1e-12
    )


@pytest.mark.parametrize("width", [2, 22])
def test_the_estimator_keeps_a_last_measurement(width):
    circuit = QuantumCircuit(width)
    circuit.h(0)
    circuit.cx(0, range(1, width))
    for qubit in range(2, width):
        circuit.ry(0.5, qubit)
    circuit.measure_all()
    observables = ["X" * width, "I" * (width - 2) + "ZZ", "Z" * width]
    assert_allclose(
        Estimator().run([(circuit, observables)]).result()[0].data.evs,
        [0, 1, np.cos(0.5) ** (width - 2)],
        atol=1e-10,
    )


def test_a_matrix_past_the_limit_is_refused_by_name():
    circuit = QuantumCircuit(11)
    circuit.append(library.UnitaryGate(np.eye(2048), check_input=False), range(11))
    with pytest.raises(QiskitError, match="on 11 qubits"):
        Backend().run(circuit)


@pytest.mark.parametrize("coupling_map", [None, [[0, 1], [1, 0], [1, 2], [2, 1]]])
def test_a_basis_may_name_instructions_of_any_width(coupling_map):
    backend = Backend(basis_gates=["cz", "rz", "sx", "diagonal", "if_else"], coupling_map=coupling_map)
    circuit = QuantumCircuit(3)
    circuit.x(0)
    circuit.cx(0, 2)
    circuit.measure_all()
    assert backend.run(transpile(circuit, backend), shots=5).result().get_counts() == {"101": 5}
