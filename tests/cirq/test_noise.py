"""Channels and noise models, against Cirq's density matrices."""

import numpy as np
import pytest
import sympy

import cirq
import ketjit as kj
from ketjit.cirq import DensityMatrixSimulator, Simulator, from_cirq

A, B, C = QUBITS = cirq.LineQubit.range(3)
T = sympy.Symbol("t")
SHOTS = 3000
CHANNELS = [
    cirq.depolarize(0.1)(A),
    cirq.depolarize(0.2, 2)(C, A),
    cirq.depolarize(0.2, 3)(C, A, B),
    cirq.asymmetric_depolarize(0.1, 0.02, 0.2)(B),
    cirq.asymmetric_depolarize(error_probabilities={"XZ": 0.2, "IY": 0.1})(B, A),
    cirq.bit_flip(0.3)(C),
    cirq.phase_flip(0.3)(B),
    cirq.amplitude_damp(0.3)(A),
    cirq.phase_damp(0.4)(C),
    cirq.generalized_amplitude_damp(0.8, 0.3)(B),
    cirq.CNOT(C, A).with_probability(0.3),
    cirq.KrausChannel(cirq.kraus(cirq.amplitude_damp(0.2)))(C),
    cirq.MixedUnitaryChannel([(0.4, cirq.unitary(cirq.CNOT)), (0.6, cirq.unitary(cirq.ISWAP))])(A, C),
    cirq.reset(B),
]
MODELS = [
    None,
    cirq.depolarize(0.05),
    cirq.ConstantQubitNoiseModel(cirq.amplitude_damp(0.1), prepend=True),
    cirq.devices.ThermalNoiseModel(
        set(QUBITS), {cirq.XPowGate: 1}, cool_rate_GHz=0.1, require_physical_tag=False
    ),
]


def circuit_with(*middle):
    gates = [cirq.testing.random_circuit(QUBITS, 3, 0.9, random_state=seed) for seed in (1, 2)]
    return cirq.Circuit(cirq.X.on_each(QUBITS), cirq.H(B), gates[0], middle, cirq.X(C) ** 0.4, gates[1])


def theirs(noise=None):
    return cirq.DensityMatrixSimulator(noise=noise, dtype=np.complex128, seed=1)


def assert_drawn(result, chances):
    counts = np.bincount(result.data["m"], minlength=len(chances))
    assert (abs(counts - SHOTS * chances) <= 5 * np.sqrt(SHOTS * abs(chances)) + 1e-6).all()


@pytest.mark.parametrize("channel", CHANNELS, ids=str)
def test_channels(channel):
    circuit = circuit_with(channel)
    expected = theirs().simulate(circuit).final_density_matrix
    np.testing.assert_allclose(
        DensityMatrixSimulator().simulate(circuit).final_density_matrix, expected, atol=1e-12
    )
    converted = kj.compile(from_cirq(circuit)).density_matrix(qubits=[2, 1, 0])
    np.testing.assert_allclose(converted, expected, atol=1e-12)
    for engine in "density", "trajectories":
        result = Simulator(seed=1, engine=engine).run(
            circuit + cirq.measure(QUBITS, key="m"), repetitions=SHOTS
        )
        assert_drawn(result, expected.diagonal().real)


@pytest.mark.parametrize("noise", MODELS, ids=lambda model: type(model).__name__)
def test_models_and_sweeps(noise):
    circuit, sweep = circuit_with(cirq.X(A) ** T, CHANNELS[1]), cirq.Linspace("t", 0.1, 0.9, 3)
    ours, start = (
        DensityMatrixSimulator(noise=noise, seed=1),
        cirq.testing.random_superposition(8, random_state=1),
    )
    for given in {}, {"initial_state": start, "qubit_order": [C, A, B]}, {"initial_state": np.eye(8) / 8}:
        for found, wanted in zip(
            *(s.simulate_sweep(circuit, sweep, **given) for s in (ours, theirs(noise))), strict=True
        ):
            np.testing.assert_allclose(found.final_density_matrix, wanted.final_density_matrix, atol=1e-7)
    sums = [cirq.X(A) * cirq.Z(B) + 2 * cirq.Y(C)]
    means = [s.simulate_expectation_values_sweep(circuit, sums, sweep) for s in (ours, theirs(noise))]
    np.testing.assert_allclose(*means, atol=1e-7)

    resolved = cirq.resolve_parameters(circuit, {"t": 0.3})
    measured = circuit + cirq.Moment(cirq.measure(QUBITS, key="m"))
    before = resolved.with_noise(noise) if noise else resolved
    before += cirq.amplitude_damp(0.1).on_each(QUBITS) if noise is MODELS[2] else []
    chances = theirs().simulate(before).final_density_matrix.diagonal().real
    assert_drawn(Simulator(noise=noise, seed=1).run(measured, {"t": 0.3}, SHOTS), chances)
    many = theirs(noise).run(measured, {"t": 0.3}, 100 * SHOTS).data["m"]
    assert_drawn(ours.run(measured, {"t": 0.3}, SHOTS), np.bincount(many, minlength=8) / len(many))


def test_measurements_collapse_the_matrix():
    circuit = cirq.Circuit(cirq.H(A), cirq.CNOT(A, B), cirq.bit_flip(0.25)(B), cirq.measure(A, key="m"))
    result = DensityMatrixSimulator(seed=1).simulate(circuit)
    expected = [0, 0, 0.25, 0.75] if result.measurements["m"][0] else [0.75, 0.25, 0, 0]
    np.testing.assert_allclose(result.final_density_matrix, np.diag(expected), atol=1e-12)


def test_a_state_vector_is_one_trajectory():
    circuit, simulator = cirq.Circuit(cirq.X(A), cirq.amplitude_damp(0.5)(A)), Simulator(seed=1)
    assert {round(abs(simulator.simulate(circuit).final_state_vector[0]), 9) for _ in range(30)} == {0, 1}


def test_wide_and_noisy():
    qubits = cirq.LineQubit.range(80)
    circuit = cirq.Circuit(cirq.X.on_each(qubits), cirq.measure(qubits, key="m"))
    bits = Simulator(noise=cirq.amplitude_damp(0.25), seed=1).run(circuit, repetitions=500).measurements["m"]
    assert bits.mean() == pytest.approx(0.75, abs=0.015)
