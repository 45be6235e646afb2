"""Circuits of general two-qubit gates, with the matrices at which a mesh of rotations is singular."""

import numpy as np

import ketjit as kj
from whole_ops import random_unitary

SWAP = np.eye(4)[[0, 2, 1, 3]]
ISWAP = np.diag([1, 1j, 1j, 1]) @ SWAP
HADAMARD = np.array([[1, 1], [1, -1]]) / np.sqrt(2)


def nudged(rng, matrix):
    values, vectors = np.linalg.eigh((noise := random_unitary(rng, 2)) + noise.conj().T)
    return vectors * np.exp(1j * values * 10.0 ** -rng.integers(3, 18)) @ vectors.conj().T @ matrix


def singular(rng):
    phases = np.diag(np.exp(1j * rng.normal(size=4)))
    choices = [
        phases,
        phases @ SWAP,
        ISWAP,
        1j * np.eye(4)[rng.permutation(4)],
        np.kron(random_unitary(rng, 1), np.eye(2)),
        np.kron(random_unitary(rng, 1), random_unitary(rng, 1)) @ SWAP,
        np.kron(HADAMARD, np.diag([1, 1j])) @ np.diag([1, 1, 1, -1]) @ np.kron(HADAMARD, HADAMARD),
    ]
    return choices[rng.integers(len(choices))]


KINDS = {
    "general": lambda rng: random_unitary(rng, 2),
    "singular": singular,
    "nearly singular": lambda rng: nudged(rng, singular(rng)),
    "rounded": lambda rng: random_unitary(rng, 2).round(11),
}


def layers(kind, qubits, depth, seed=0):
    """A circuit with a parameter t, and a function that gives its state by NumPy."""
    rng, circuit, steps = np.random.default_rng(seed), kj.Circuit(qubits), []
    t = circuit.parameter("t")
    for layer in range(depth):
        for a, b in rng.permutation(qubits)[: qubits // 2 * 2].reshape(-1, 2).tolist():
            matrix = (KINDS[kind if layer else "general"])(rng)
            circuit.unitary(matrix, [a, b])
            steps.append((lambda _, matrix=matrix: matrix, a, b))
        # Phases are passed on through the first of these gates, but not the second.
        a, b, c = rng.permutation(qubits)[:3].tolist()
        circuit.cz(a, b).rx(t, c)
        steps.append((lambda _: np.diag([1, 1, 1, -1]), a, b))
        steps.append(
            (lambda t: np.cos(t / 2) * np.eye(4) - 1j * np.sin(t / 2) * np.eye(4)[[1, 0, 3, 2]], c, a)
        )

    def state(t):
        psi = np.eye(1, 1 << qubits).reshape((2,) * qubits)
        for matrix, low, high in steps:
            axes = [qubits - 1 - high, qubits - 1 - low]
            psi = np.moveaxis(np.tensordot(matrix(t).reshape(2, 2, 2, 2), psi, ([2, 3], axes)), [0, 1], axes)
        return psi.ravel()

    return circuit, state
