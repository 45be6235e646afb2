"""The simulator and from_cirq against cirq.Simulator."""

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose

import cirq
import ketjit as kj
from ketjit.cirq import Simulator, from_cirq

Q = cirq.LineQubit.range(5)
S, T = sympy.symbols("s t")
SWEEP = cirq.Zip(cirq.Points("s", [0.3, 1, -1.2]), cirq.Points("t", [0.7, 0.5, 2]))
THEIRS = cirq.Simulator(dtype=np.complex128, split_untangled_states=False, seed=1)


def agree(circuit, params=None, **settings):
    ours, theirs = (s.simulate_sweep(circuit, params, **settings) for s in (Simulator(), THEIRS))
    for got, expected in zip(ours, theirs, strict=True):
        assert (got.params, got.qubit_map) == (expected.params, expected.qubit_map)
        assert_allclose(got.final_state_vector, expected.final_state_vector, atol=1e-10, rtol=0)


@pytest.mark.parametrize("seed", range(20))
def test_random_circuits(seed):
    agree(cirq.testing.random_circuit(1 + seed % 9, 15, 0.8, random_state=seed))
    grid = cirq.GridQubit.rect(2, 3)
    agree(cirq.experiments.random_rotations_between_grid_interaction_layers_circuit(grid, 4, seed=seed))


POWERS = [cirq.XPowGate, cirq.YPowGate, cirq.ZPowGate, cirq.HPowGate, cirq.CZPowGate, cirq.CXPowGate]
POWERS += [cirq.XXPowGate, cirq.YYPowGate, cirq.ZZPowGate, cirq.SwapPowGate, cirq.ISwapPowGate]
POWERS += [cirq.CCXPowGate, cirq.CCZPowGate]
GATES = [
    *(kind(exponent=t, global_shift=s) for kind in POWERS for t, s in ((1, 0), (1, 0.3), (S * T, -0.2))),
    cirq.rx(sympy.sin(S) ** 2 / T - sympy.pi),
    cirq.ry(sympy.floor(S)),
    cirq.ms(0.3),
    cirq.PhasedXPowGate(phase_exponent=S, exponent=T, global_shift=0.1),
    cirq.PhasedXZGate(x_exponent=S, z_exponent=0.2, axis_phase_exponent=T),
    cirq.FSimGate(S, T),
    cirq.FSimGate(np.pi / 2, T),
    cirq.FSimGate(-np.pi / 2, 0.4),
    cirq.PhasedFSimGate(S, 0.1, T, 0.3, 0.4),
    cirq.PhasedISwapPowGate(phase_exponent=S, exponent=T),
    cirq.PauliStringPhasorGate(
        cirq.DensePauliString("XZY", coefficient=-1), exponent_neg=S, exponent_pos=0.2
    ),
    cirq.DensePauliString("XIY", coefficient=1j),
    cirq.DiagonalGate([0.1, S, 0.3, T]),
    cirq.MatrixGate(cirq.testing.random_unitary(4, random_state=1)),
    cirq.GlobalPhaseGate(1j),
    cirq.CSWAP,
    cirq.QuantumFourierTransformGate(4),
    cirq.QubitPermutationGate([2, 0, 3, 1]),
    cirq.SingleQubitCliffordGate.X_sqrt,
    cirq.ControlledGate(cirq.Y**S, control_values=cirq.SumOfProducts([[0, 1], [1, 0]])),
    cirq.IdentityGate(2),
    cirq.WaitGate(cirq.Duration(nanos=1)),
]


@pytest.mark.parametrize("gate", GATES, ids=str)
def test_a_gate_and_its_control(gate):
    op = gate.on(*[Q[3], Q[0], Q[2], Q[1]][: cirq.num_qubits(gate)])
    start = cirq.testing.random_superposition(32, random_state=1)
    circuit = cirq.Circuit(op.with_tags("tag"), op.controlled_by(Q[4], control_values=[0]))
    agree(circuit, SWEEP, qubit_order=Q[::-1], initial_state=start)


def test_subcircuits_orders_and_initial_states():
    inner = cirq.CircuitOperation(cirq.FrozenCircuit(cirq.X(Q[0]) ** S, cirq.CZ(*Q[:2])))
    circuit = cirq.Circuit(inner.repeat(-2), inner.with_qubits(Q[2], Q[0]).with_params({S: T}))
    agree(circuit, SWEEP, initial_state=5)
    agree(circuit, SWEEP, qubit_order=[Q[4], Q[2], Q[0], Q[1]], initial_state=[0, 1, 1, 0])
    agree(circuit, SWEEP, initial_state=cirq.KET_PLUS(Q[0]) * cirq.KET_IMAG(Q[1]) * cirq.KET_ONE(Q[2]))
    agree(cirq.Circuit())


def test_a_result_is_one_of_cirqs():
    circuit = cirq.Circuit(
        cirq.X(Q[0]), cirq.measure(Q[0], key="m"), cirq.X(Q[1]).with_classical_controls("m")
    )
    ours, theirs = Simulator().simulate(circuit), THEIRS.simulate(circuit)
    assert ours == theirs
    assert (str(ours), ours.dirac_notation()) == (str(theirs), theirs.dirac_notation())
    assert_allclose(ours.bloch_vector_of(Q[1]), [0, 0, -1])
    assert Simulator(dtype=np.complex64).simulate(circuit).final_state_vector.dtype == np.complex64


def test_simulate_collapses_the_state():
    circuit = cirq.Circuit(cirq.H(Q[0]), cirq.CX(*Q[:2]), cirq.measure(Q[0], key="m"), cirq.reset(Q[0]))
    results = Simulator(seed=1).simulate_sweep(circuit, [{}] * 20)
    assert {int(result.measurements["m"][0]) for result in results} == {0, 1}
    for result in results:
        assert_allclose(result.final_state_vector, np.eye(4)[result.measurements["m"][0]], atol=1e-12)


def test_expectations_and_amplitudes_are_one_batch(monkeypatch):
    circuit = cirq.Circuit(cirq.ry(S)(Q[0]), cirq.CX(*Q[:2]) ** T, cirq.H(Q[2]))
    sums = [cirq.Z(Q[0]), 2 * cirq.X(Q[0]) * cirq.Y(Q[1]) - cirq.Z(Q[4]) + 3, cirq.PauliString()]
    calls, expectation = [], kj.Program.expectation
    monkeypatch.setattr(kj.Program, "expectation", lambda *a, **k: calls.append(1) or expectation(*a, **k))
    ours, theirs = (
        s.simulate_expectation_values_sweep(circuit, sums, SWEEP, Q) for s in (Simulator(), THEIRS)
    )
    assert len(calls) == 1
    assert_allclose(ours, theirs, atol=1e-10)
    ours, theirs = (s.compute_amplitudes_sweep(circuit, [1, 6], SWEEP) for s in (Simulator(), THEIRS))
    assert_allclose(ours, theirs, atol=1e-10)
    circuit.append(cirq.measure(Q[2]))
    with pytest.raises(ValueError, match="terminal measurements"):
        Simulator().simulate_expectation_values(circuit, sums[0], {S: 0, T: 0})
    values = Simulator().simulate_expectation_values(
        circuit, sums[0], {S: 0, T: 0}, permit_terminal_measurements=True
    )
    assert values == [pytest.approx(1)]


def test_records_have_cirqs_layout():
    circuit = cirq.Circuit(
        cirq.X(Q[0]) ** S,
        cirq.measure(*Q[:3], key="a", invert_mask=(False, True)),
        cirq.X(Q[2]),
        cirq.measure(*Q[:3], key="a"),
        cirq.measure_single_paulistring(-cirq.Z(Q[0]) * cirq.Z(Q[2]), key="p"),
        cirq.measure(Q[2], Q[3], key="c", confusion_map={(0, 1): np.eye(4)[[1, 2, 3, 0]]}),
    )
    sweep = cirq.Points("s", [0, 1])
    assert Simulator().run_sweep(circuit, sweep, 3) == THEIRS.run_sweep(circuit, sweep, 3)


A = sympy.Symbol("a")


@pytest.mark.parametrize(
    "condition",
    [
        "a",
        cirq.BitMaskKeyCondition("a", bitmask=6, target_value=2, equal_target=True),
        cirq.BitMaskKeyCondition("a", target_value=5),
        A > 4,
        sympy.Eq(sympy.IndexedBase("a")[0], 1),
    ],
)
def test_classical_control(condition):
    circuit = cirq.Circuit(
        cirq.H.on_each(Q[:3]),
        cirq.measure(*Q[:3], key="a", invert_mask=(True,)),
        cirq.X(Q[3]).with_classical_controls(condition),
        cirq.measure(Q[3], key="b"),
    )
    ours, theirs = (
        set(s.run(circuit, repetitions=80).multi_measurement_histogram(keys="ab"))
        for s in (Simulator(seed=1), THEIRS)
    )
    assert ours == theirs


def test_samples_follow_the_seed():
    circuit = cirq.Circuit(cirq.ry(1.0)(Q[0]), cirq.measure(Q[0], key="m"))
    first, again, other = (Simulator(seed=seed).run(circuit, repetitions=10000) for seed in (1, 1, 2))
    assert first == again != other
    assert first.measurements["m"].mean() == pytest.approx(np.sin(0.5) ** 2, abs=0.02)


def test_from_cirq_keeps_indices():
    circuit = cirq.Circuit(cirq.X(Q[3]) ** T, cirq.ry(S)(Q[1]), cirq.CX(Q[3], Q[0]))
    program = kj.compile(from_cirq(circuit))
    assert program.parameter_names == ["s", "t"]
    expected = THEIRS.simulate(circuit, {S: 0.3, T: 0.4}, Q[3::-1]).final_state_vector
    assert_allclose(program.state([0.3, 0.4]), expected, atol=1e-12)
    circuit.append(cirq.measure(Q[0], Q[1], Q[3], invert_mask=(True, True)))
    assert kj.compile(from_cirq(circuit)).counts([0, 1], shots=3) == {"110": 3}


def test_a_symbol_needs_a_value():
    for method in (Simulator().run, Simulator().simulate):
        with pytest.raises(ValueError, match="symbols were not specified"):
            method(cirq.Circuit(cirq.X(Q[0]) ** S, cirq.measure(Q[0])))


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (cirq.depolarize(0.1)(Q[0]).controlled_by(Q[1]), "depolarize"),
        (cirq.XPowGate(dimension=3)(cirq.LineQid(7, 3)), "qudits"),
    ],
)
def test_what_cannot_be_converted(op, message):
    with pytest.raises(kj.UnsupportedError, match=message):
        from_cirq(cirq.Circuit(op))


def test_the_manual_is_true(check_manual):
    assert check_manual("cirq.md") > 5
