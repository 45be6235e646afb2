"""The backend and the primitives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit.circuit import Gate, Parameter
from qiskit.circuit.classical import expr, types
from qiskit.circuit.library import efficient_su2
from qiskit.circuit.random import random_circuit
from qiskit.exceptions import QiskitError
from qiskit.primitives import BackendEstimatorV2, BackendSamplerV2, StatevectorEstimator, StatevectorSampler
from qiskit.quantum_info import SparseObservable, SparsePauliOp, Statevector, random_pauli_list
from qiskit_aer import AerSimulator

from ketjit.qiskit import Backend, Estimator, Sampler
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister, transpile

ANSATZ = efficient_su2(3, reps=1)
SUMS = [SparsePauliOp(random_pauli_list(3, 4, seed=s, phase=False), [1, -2, 0.5, 3]) for s in range(6)]


@pytest.mark.parametrize(
    ("observables", "rows"),
    [((), ()), ((), (4,)), ((3,), ()), ((3,), (3,)), ((3, 1), (4,)), ((3,), (2, 1)), ((2, 3), (4, 1, 3))],
)
def test_the_estimator_broadcasts_as_the_reference_does(observables, rows):
    chosen = np.reshape(range(int(np.prod(observables))), observables).tolist()
    nested = (pick := lambda n: [pick(i) for i in n] if isinstance(n, list) else SUMS[n])(chosen)
    pub = (ANSATZ, nested, np.random.default_rng(1).normal(size=(*rows, ANSATZ.num_parameters)))
    ours, theirs = (e.run([pub]).result()[0] for e in (Estimator(), StatevectorEstimator()))
    assert (ours.data.evs.shape, ours.metadata) == (theirs.data.evs.shape, theirs.metadata)
    assert_allclose(ours.data.evs, theirs.data.evs, atol=1e-10)
    assert_allclose(ours.data.stds, theirs.data.stds)


def test_projectors_in_observables():
    circuit = random_circuit(3, 4, seed=1)
    observable = SparseObservable.from_list([("01I", 0.5), ("+Zr", 2), ("1X-", -1), ("III", 3)])
    expected = Statevector(circuit).expectation_value(SparsePauliOp.from_sparse_observable(observable))
    assert_allclose(Estimator().run([(circuit, observable)]).result()[0].data.evs, expected, atol=1e-12)


def test_a_pubs_precision_wins():
    pub = (ANSATZ, "ZZZ", np.zeros((2000, ANSATZ.num_parameters)))
    own, given = Estimator(default_precision=1, seed=1).run([(*pub, 0.01), pub], precision=0.1).result()
    assert_allclose([own.data.evs.std(), given.data.evs.std()], [0.01, 0.1], rtol=0.1)
    assert own.data.evs.mean() == pytest.approx(1, abs=0.002)


def registers():
    circuit = QuantumCircuit(
        QuantumRegister(10), *map(ClassicalRegister, (9, 2, 3), ("wide", "pair", "unused"))
    )
    circuit.x([0, 3, 8])
    circuit.rx(Parameter("t"), 9)
    circuit.measure(range(10), [*range(9), 10])
    return circuit


def test_the_sampler_lays_out_registers_as_the_reference_does():
    pub = (registers(), np.reshape([0, np.pi, np.pi, 0, 0, 0], (2, 3, 1)), 5)
    ours, theirs = (sampler.run([pub]).result()[0] for sampler in (Sampler(), StatevectorSampler()))
    assert (dict(ours.data), ours.metadata) == (dict(theirs.data), theirs.metadata)


def test_rows_are_independent_and_follow_the_seed():
    def run(seed):
        return Sampler(seed=seed).run([(registers(), [[1.5], [1.5]])], shots=200).result()[0].data.pair

    assert run(1) == run(1) != run(2)
    assert run(1)[0] != run(1)[1]


def test_counts_and_memory_are_aers():
    circuit = registers()
    binds = [{circuit.parameters[0]: [0, np.pi]}]
    ours, theirs = (
        backend.run(circuit, shots=3, memory=True, parameter_binds=binds).result()
        for backend in (Backend(), AerSimulator())
    )
    assert ours.get_counts() == theirs.get_counts()
    assert ours.get_memory(1) == theirs.get_memory(1)


def test_transpiling_and_the_generic_primitives():
    backend, circuit = Backend(seed_simulator=1), random_circuit(3, 5, seed=3)
    state = Statevector(circuit)
    result = BackendEstimatorV2(backend=backend).run(
        [(transpile(circuit, backend), SUMS[0])], precision=0.005
    )
    assert result.result()[0].data.evs == pytest.approx(state.expectation_value(SUMS[0]).real, abs=0.08)
    circuit.save_statevector()
    circuit.measure_all()
    assert_allclose(backend.run(circuit).result().get_statevector().data, state.data, atol=1e-10)
    counts = (
        BackendSamplerV2(backend=backend).run([circuit], shots=20000).result()[0].data.meas.get_int_counts()
    )
    assert_allclose([counts.get(i, 0) / 20000 for i in range(8)], state.probabilities(), atol=0.02)


def branches(circuit, c):
    with circuit.if_test((c[0], True)) as otherwise:
        circuit.x(2)
    with otherwise:
        circuit.h(2)
    with circuit.if_test((c, 2)):
        circuit.x(0)


def switch(circuit, c):
    with circuit.switch(c) as case:
        with case(0, 3):
            circuit.x(2)
        with case(1):
            circuit.h(2)
        with case(case.DEFAULT):
            circuit.x(0)


def repeat_until_success(circuit, c):
    with circuit.while_loop((c[0], 1)):
        circuit.rx(0.7, 2)
        circuit.h(0)
        circuit.measure(0, 0)


def jumps(circuit, c):
    with circuit.for_loop(range(1, 4)) as turn:
        circuit.rx(0.5 * turn, 2)
        circuit.h(0)
        circuit.measure(0, 0)
        with circuit.if_test((c, 1)):
            circuit.break_loop()
        with circuit.if_test((c, 2)):
            circuit.continue_loop()
        circuit.x(1)


def expressions(circuit, c):
    with circuit.if_test(expr.logic_or(expr.greater_equal(c, 3), expr.logic_not(expr.bit_xor(c[0], c[1])))):
        circuit.x(2)
    with circuit.if_test(expr.not_equal(expr.bit_and(expr.bit_not(c), 2), 0)):
        circuit.h(0)


def dynamic(body):
    circuit = QuantumCircuit(QuantumRegister(3), c := ClassicalRegister(2), out := ClassicalRegister(3))
    circuit.h([0, 1])
    circuit.measure([0, 1], c)
    body(circuit, c)
    circuit.measure(range(3), out)
    return circuit


def assert_same_distribution(circuit):
    backend = Backend()
    theirs = (
        AerSimulator()
        .run(transpile(circuit, AerSimulator()), shots=4000, seed_simulator=1)
        .result()
        .get_counts()
    )
    for form in (circuit, transpile(circuit, backend)):
        ours = backend.run(form, shots=40000, seed_simulator=1).result().get_counts()
        assert max(abs(ours.get(key, 0) / 10 - theirs.get(key, 0)) for key in {*ours, *theirs}) < 120


@pytest.mark.parametrize("body", [branches, switch, repeat_until_success, jumps, expressions])
def test_control_flow_agrees_with_aer(body):
    assert_same_distribution(dynamic(body))


@pytest.mark.parametrize("seed", range(4))
def test_random_dynamic_circuits_agree_with_aer(seed):
    assert_same_distribution(random_circuit(3, 8, 3, measure=True, conditional=True, reset=True, seed=seed))


def test_a_variable_keeps_an_outcome():
    def body(circuit, c):
        held = circuit.add_var("held", expr.lift(c))
        circuit.reset(0)
        circuit.measure(0, 0)
        with circuit.if_test(expr.equal(held, 1)):
            circuit.x(2)

    counts = Backend().run(dynamic(body), shots=4000, seed_simulator=1).result().get_counts()
    assert counts == pytest.approx({"000 00": 1000, "100 00": 1000, "010 10": 2000}, abs=120)


def test_classical_arithmetic():
    circuit = QuantumCircuit(QuantumRegister(1), c := ClassicalRegister(4, "c"))
    n = circuit.add_var("n", expr.lift(13, types.Uint(4)))
    circuit.store(n, expr.shift_left(expr.add(n, 4), 1))  # (13 + 4) % 16 * 2
    circuit.store(expr.index(n, 3), expr.less(expr.mul(expr.cast(n, types.Float()), 0.25), 0.6))
    circuit.store(c, n)
    assert Sampler().run([circuit], shots=2).result()[0].data.c.get_counts() == {"1010": 2}


def test_errors():
    circuit = QuantumCircuit(1, 1)
    circuit.append(Gate("mystery", 1, []), [0])
    with pytest.raises(QiskitError, match="mystery"):
        Backend().run(circuit)
    job = Estimator().run([(circuit, "Z")])
    with pytest.raises(QiskitError, match="mystery"):
        job.result()
    with pytest.raises(QiskitError, match=r"no values for its parameters \['t'\]"):
        Backend().run(registers())
    with pytest.raises(ValueError, match="shot"):
        Backend(shot=3)


def test_the_manual_is_true(check_manual):
    assert check_manual("qiskit.md") > 5
