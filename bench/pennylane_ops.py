"""Workloads as PennyLane operators. Wire n-1-q is qubit q, as wire 0 is the most significant."""

from collections.abc import Iterable
from typing import Any

import pennylane as qml
from workloads import Workload

_GATES = {
    "h": qml.Hadamard,
    "rx": qml.RX,
    "ry": qml.RY,
    "rz": qml.RZ,
    "u3": lambda theta, phi, lam, wires: qml.Rot(lam, theta, phi, wires),  # Native to Lightning.
    "cx": qml.CNOT,
    "cz": qml.CZ,
    "cp": qml.ControlledPhaseShift,
    "rzz": qml.IsingZZ,
    "swap": qml.SWAP,
}


def embedding(w: Workload, row: Iterable[Any]) -> list[Any]:
    return [qml.RY(x, w.n - 1 - q) for q, x in enumerate(row)]


def operations(w: Workload, angles: Iterable[Any]) -> list[Any]:
    rest = iter(angles)
    return [
        _GATES[g.name](*(next(rest) for _ in g.params), wires=[w.n - 1 - q for q in g.qubits])
        for g in w.gates
    ]


def measurements(w: Workload) -> list[Any]:
    if w.task == "state":
        return [qml.state()]
    words = [
        qml.pauli.PauliWord({w.n - 1 - q: p for p, q in zip(t.paulis, t.qubits, strict=True)}).operation()
        for t in w.observable
    ]
    coeffs = [t.coeff for t in w.observable]
    if w.task == "batch":
        return [qml.expval(word if c == 1 else c * word) for c, word in zip(coeffs, words, strict=True)]
    return [qml.expval(qml.Hamiltonian(coeffs, words))]
