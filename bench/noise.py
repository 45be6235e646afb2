"""Noisy circuits: under a device's calibration, exactly, by trajectories, and in training."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from results import Result
from steps import SHOTS, Case, Steps, bit_means, compare

DEPOLARIZING, DAMPING, DEPTH = 0.008, 0.005, 8
Gate = tuple[str, tuple[Any, ...], tuple[int, ...]]


def draws(depth: int, width: int) -> list[Any]:
    return list(np.random.default_rng(0).normal(size=(8, depth, width, 2)))


def brickwork(weights: Any) -> Iterator[Gate]:
    for layer in weights:
        for qubit, (tilt, turn) in enumerate(layer):
            yield "rx", (tilt,), (qubit,)
            yield "rz", (turn,), (qubit,)
        for first in *range(1, len(layer) - 1, 2), *range(0, len(layer) - 1, 2):
            yield "cx", (), (first, first + 1)


def calibrated(width: int, shots: int, who: str) -> Steps:
    from qiskit_aer import AerSimulator
    from qiskit_ibm_runtime.fake_provider import FakeFez

    from ketjit.qiskit import Backend
    from qiskit import QuantumCircuit, transpile

    chip, circuits = FakeFez(), []
    for weights in draws(6, width):
        circuit = QuantumCircuit(width)
        for name, angles, qubits in brickwork(weights):
            getattr(circuit, name)(*angles, *qubits)
        circuit.measure_all()
        circuits.append(transpile(circuit, chip, seed_transpiler=0))
    backend = (
        Backend.from_backend(chip) if who == "ketjit" else AerSimulator.from_backend(chip, method=who[5:])
    )
    return lambda circuit: backend.run(circuit, shots=shots).result().get_counts(), circuits, bit_means


def _ours(width: int, exact: bool) -> Steps:
    import ketjit as kj

    circuit = kj.Circuit(width)
    for name, angles, qubits in brickwork(circuit.parameters("w", (DEPTH, width, 2))):
        circuit.gate(name, angles, qubits)
        if name == "cx":
            circuit.depolarize(DEPOLARIZING, *qubits)
            for qubit in qubits * exact:
                circuit.amplitude_damp(DAMPING, qubit)
    program = kj.compile(circuit, [f"Z{qubit}" for qubit in range(width * exact)])
    if exact:
        return lambda w: program.expectation({"w": w}), draws(DEPTH, width), np.ravel
    return lambda w: program.counts({"w": w}, shots=SHOTS), draws(DEPTH, width), bit_means


def _prism(width: int, exact: bool) -> Steps:
    import prism_q as prism

    pairs = prism.GateFilter.all().arity(2)
    noise = prism.NoiseBuilder().after_gates_joint(
        pairs, prism.NoiseChannel.two_qubit_depolarizing(DEPOLARIZING)
    )
    if exact:
        noise = noise.after_gates(pairs, prism.NoiseChannel.amplitude_damping(DAMPING))

    def run(weights: Any) -> Any:
        builder = prism.CircuitBuilder(width, 0 if exact else width)
        for name, angles, qubits in brickwork(weights):
            builder = getattr(builder, name)(*angles, *qubits)
        circuit = (builder if exact else builder.measure_all()).build()
        job = prism.simulate(circuit).noise(noise.build(circuit))
        if exact:
            return job.density_matrix_expectation_values([[(qubit, "Z")] for qubit in range(width)])
        return job.sample_counts(SHOTS).counts()

    return run, draws(DEPTH, width), np.ravel if exact else lambda counts: bit_means(counts)[::-1]


def _qulacs(width: int, _: bool) -> Steps:
    import qulacs

    def run(weights: Any) -> Any:
        circuit = qulacs.QuantumCircuit(width)
        for name, angles, qubits in brickwork(weights):
            if name == "cx":
                circuit.add_noise_gate(qulacs.gate.CNOT(*qubits), "Depolarizing", DEPOLARIZING)
            else:
                (circuit.add_RotX_gate if name == "rx" else circuit.add_RotZ_gate)(*qubits, *angles)
        return qulacs.NoiseSimulator(circuit, qulacs.QuantumState(width)).execute(SHOTS)

    def read(samples: list[int]) -> Any:
        return [np.mean(np.array(samples) >> qubit & 1) for qubit in reversed(range(width))]

    return run, draws(DEPTH, width), read


def uniform(width: int, exact: bool, who: str) -> Steps:
    """Each cx depolarises its pair. For the exact job, it damps them too."""
    return {"ketjit": _ours, "prism-q": _prism, "qulacs": _qulacs}[who](width, exact)


def trained(width: int, who: str) -> Steps:
    import jax
    import pennylane as qml

    jax.config.update("jax_enable_x64", True)
    gates = {"rx": qml.RX, "rz": qml.RZ, "cx": qml.CNOT}

    def energy(weights: Any) -> Any:
        for layer in weights:
            for name, angles, wires in brickwork([layer]):
                gates[name](*angles, wires=wires)
            for wire in range(width):
                qml.DepolarizingChannel(DEPOLARIZING, wire)
                qml.AmplitudeDamping(DAMPING, wire)
        return qml.expval(qml.sum(*(qml.Z(wire) @ qml.Z(wire - 1) for wire in range(1, width))))

    device = qml.device("ketjit.mixed" if who == "ketjit" else who, wires=width)
    gradient = jax.jit(jax.grad(qml.QNode(energy, device)))
    return lambda weights: np.asarray(gradient(weights)), draws(4, width), np.ravel


DENSITY, MIXED = ("aer, density_matrix",), ("default.mixed",)
CASES = {
    "a device, 5 qubits": Case(partial(calibrated, 5, 4000), 100, DENSITY),
    "a device, 11 qubits": Case(partial(calibrated, 11, 4000), 30, DENSITY),
    "a device, 16 qubits": Case(partial(calibrated, 16, 200), 30, ("aer, statevector",), tolerance=0.25),
    "exact, 12 qubits": Case(partial(uniform, 12, True), 10, ("prism-q",), tolerance=1e-9),
    "trajectories, 16 qubits": Case(partial(uniform, 16, False), 10, ("prism-q", "qulacs")),
    "training, 6 qubits": Case(partial(trained, 6), 5, MIXED, tolerance=1e-8),
    "training, 10 qubits": Case(partial(trained, 10), 50, MIXED, tolerance=1e-8),
}


def noise() -> list[Result]:
    return list(map(compare, CASES, CASES.values()))
