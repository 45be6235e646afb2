"""Cirq's channels that the library has by name. Any other is taken as its Kraus matrices."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

import cirq
from ketjit._circuit import Circuit


def _depolarize(circuit: Circuit, gate: Any, qubits: list[int]) -> None:
    if len(qubits) <= 2:
        circuit.depolarize(gate.p, *qubits)
    else:
        words = ["".join(word) for word in itertools.product("IXYZ", repeat=len(qubits))][1:]
        circuit.pauli_channel(dict.fromkeys(words, gate.p / len(words)), qubits)


def _damp(circuit: Circuit, gate: Any, qubits: list[int]) -> None:
    circuit.relax(gate.p * gate.gamma, (1 - gate.p) * gate.gamma, math.sqrt(1 - gate.gamma), *qubits)


# By exact class, since a subclass may mean anything.
CHANNELS: dict[type, Callable[[Circuit, Any, list[int]], object]] = {
    cirq.DepolarizingChannel: _depolarize,
    cirq.AsymmetricDepolarizingChannel: lambda circuit, gate, qubits: circuit.pauli_channel(
        {word: p for word, p in gate.error_probabilities.items() if word.strip("I")}, qubits
    ),
    cirq.BitFlipChannel: lambda circuit, gate, qubits: circuit.pauli_channel({"X": gate.p}, qubits),
    cirq.PhaseFlipChannel: lambda circuit, gate, qubits: circuit.pauli_channel({"Z": gate.p}, qubits),
    cirq.AmplitudeDampingChannel: lambda circuit, gate, qubits: circuit.amplitude_damp(gate.gamma, *qubits),
    cirq.PhaseDampingChannel: lambda circuit, gate, qubits: circuit.phase_damp(gate.gamma, *qubits),
    cirq.GeneralizedAmplitudeDampingChannel: _damp,
}
