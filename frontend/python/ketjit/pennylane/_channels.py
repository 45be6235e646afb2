"""PennyLane's channels on one wire. Each function takes the circuit, the qubit and then the rates."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import pennylane as qml
from ketjit._circuit import Circuit


def _generalized_damping(circuit: Circuit, qubit: int, gamma: Any, p: Any) -> None:
    """As for the library's own damping, the root is kept from 0, where it has no slope."""
    circuit.relax((1 - p) * gamma, p * gamma, np.sqrt(1 - gamma + 1e-22), qubit)


def _reset_error(circuit: Circuit, qubit: int, to_zero: Any, to_one: Any) -> None:
    circuit.pauli_channel({"I": to_zero + to_one}, qubit)  # It only checks the sum.
    circuit.relax(to_zero, to_one, 1 - to_zero - to_one, qubit)


def _thermal_relaxation(circuit: Circuit, qubit: int, excited: Any, t1: Any, t2: Any, time: Any) -> None:
    circuit.thermal_relax(t1, t2, 0, qubit)  # It only checks the lifetimes.
    lost = 1 - np.exp(-time / t1)
    circuit.relax((1 - excited) * lost, excited * lost, np.exp(-time / t2), qubit)


# By exact class, since a subclass may mean anything.
CHANNELS: dict[type, Callable[..., Any]] = {
    qml.BitFlip: lambda circuit, qubit, p: circuit.pauli_channel({"X": p}, qubit),
    qml.PhaseFlip: lambda circuit, qubit, p: circuit.pauli_channel({"Z": p}, qubit),
    qml.DepolarizingChannel: lambda circuit, qubit, p: circuit.depolarize(p, qubit),
    qml.AmplitudeDamping: lambda circuit, qubit, gamma: circuit.amplitude_damp(gamma, qubit),
    qml.PhaseDamping: lambda circuit, qubit, gamma: circuit.phase_damp(gamma, qubit),
    qml.GeneralizedAmplitudeDamping: _generalized_damping,
    qml.ResetError: _reset_error,
    qml.ThermalRelaxationError: _thermal_relaxation,
}
