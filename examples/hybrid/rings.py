"""What the three classifiers share: a four-qubit circuit, and points on two rings to tell apart."""

import numpy as np
from numpy.typing import NDArray

import ketjit as kj

QUBITS, LAYERS = 4, 2


def program() -> kj.Program:
    """Encodes `x`, applies layers of rotations by `w`, and measures Z on each qubit."""
    circuit = kj.Circuit(QUBITS)
    x, w = circuit.parameters("x", QUBITS), circuit.parameters("w", (LAYERS, QUBITS))
    for qubit in range(QUBITS):
        circuit.rx(x[qubit], qubit)
    for layer in w:
        for qubit in range(QUBITS):
            circuit.ry(layer[qubit], qubit)
        for qubit in range(QUBITS):
            circuit.cx(qubit, (qubit + 1) % QUBITS)
    return kj.compile(circuit, [f"Z{qubit}" for qubit in range(QUBITS)])


def points(seed: int, count: int = 256) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """No line separates the classes, and the circuit is the models' only nonlinear part."""
    rng = np.random.default_rng(seed)
    labels, angles = rng.integers(2, size=count), rng.uniform(0, 2 * np.pi, count)
    radii = 0.5 + labels + rng.normal(0, 0.12, count)
    return np.stack([radii * np.cos(angles), radii * np.sin(angles)], -1).astype(np.float32), labels
