"""Aer's quantum errors and noisy instructions, as channels. Each error is converted once."""

from __future__ import annotations

import collections
import dataclasses
import functools
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from qiskit.circuit import Reset
from qiskit.quantum_info import Kraus, Operator, SuperOp

from ketjit._builder import Builder
from ketjit._circuit import Circuit

if TYPE_CHECKING:
    from numpy.typing import NDArray

_RESET = np.array([[[1, 0], [0, 0]], [[0, 1], [0, 0]]])
_LETTERS = "IXZY"  # The product of two is the exclusive or of their places.


def _pauli_word(circuit: Any, width: int) -> str | None:
    """The first letter is on the first qubit. None if the circuit is more than Pauli gates."""
    letters = [0] * width
    for item in circuit.data:
        if item.name not in ("id", "x", "y", "z", "pauli"):
            return None
        label = item.params[0][::-1] if item.name == "pauli" else item.name[0].upper()
        for qubit, letter in zip(item.qubits, label, strict=True):
            letters[circuit.find_bit(qubit).index] ^= _LETTERS.index(letter)
    return "".join([_LETTERS[letter] for letter in letters])


def _add_paulis(circuit: Circuit, words: Iterable[str], probabilities: Iterable[float]) -> None:
    rates: dict[str, float] = collections.defaultdict(float)
    for word, probability in zip(words, probabilities, strict=True):
        if word.strip("I") and probability:
            rates[word] += probability
    qubits = [q for q in range(circuit.num_qubits) if any(word[q] != "I" for word in rates)]
    if qubits:
        circuit.pauli_channel({"".join([w[q] for q in qubits]): min(p, 1) for w, p in rates.items()}, qubits)


def _words(paulis: Any) -> list[str]:
    return ["".join([_LETTERS[letter] for letter in row]) for row in paulis.x + 2 * paulis.z]


def kraus_matrices(op: Any) -> Any:
    """Of an instruction."""
    if op.name == "kraus":
        return np.array(op.params)
    if op.name == "superop":
        return np.array(Kraus(SuperOp(op.params[0])).data)
    return _RESET if isinstance(op, Reset) else Operator(op).data[None]


def _kraus_of_circuit(circuit: Any, width: int) -> NDArray[np.complex128]:
    indices = np.arange(1 << width)
    matrices = np.eye(1 << width, dtype=np.complex128)[None]
    for item in circuit.data:
        if item.name in ("id", "barrier"):
            continue
        places = [circuit.find_bit(qubit).index for qubit in item.qubits]
        inner = np.sum([(indices >> place & 1) << i for i, place in enumerate(places)], axis=0)
        outer = indices & ~sum(1 << place for place in places)
        own = kraus_matrices(item.operation)[:, inner[:, None], inner] * (outer[:, None] == outer)
        matrices = (own[:, None] @ matrices).reshape(-1, *matrices.shape[1:])
    return matrices


@dataclasses.dataclass(frozen=True)
class _Identified:
    """Comparing two errors would compute their superoperators."""

    identifier: str
    error: Any = dataclasses.field(compare=False)


@functools.lru_cache(maxsize=8192)
def _convert(identified: _Identified) -> Circuit:
    error = identified.error
    width = error.num_qubits
    circuit = Circuit(width)
    if hasattr(error, "generators"):
        for word, rate in zip(_words(error.generators), error.rates, strict=True):
            _add_paulis(circuit, [word], [-math.expm1(-2 * rate) / 2])
    elif hasattr(error, "paulis"):
        _add_paulis(circuit, _words(error.paulis), error.probabilities)
    elif all(words := [_pauli_word(part, width) or "" for part in error.circuits]):
        _add_paulis(circuit, words, error.probabilities)
    else:
        parts = zip(error.circuits, error.probabilities, strict=True)
        matrices = np.concatenate([math.sqrt(p) * _kraus_of_circuit(part, width) for part, p in parts])
        circuit.kraus(matrices[matrices.any(axis=(1, 2))], range(width))
    return circuit


def channel_of(error: Any) -> Circuit:
    """For a QuantumError, a PauliError or a PauliLindbladError."""
    return _convert(_Identified(error.id, error))


def confuse_bits(builder: Builder, probabilities: Any, bits: Sequence[int]) -> None:
    """The bits go from i to j with probabilities[i][j]. Only a qubit can be random, so it adds some."""
    circuit, first = builder.circuit, builder.circuit.num_qubits
    qubits, size = range(first, first + len(bits)), 1 << len(bits)
    builder.handle.grow(qubits.stop, circuit.num_bits)
    for qubit, bit in zip(qubits, bits, strict=True):
        with circuit.reset(qubit).if_bits(bit, 1):
            circuit.x(qubit)
    jumps = np.eye(size * size).reshape(-1, size, size).swapaxes(1, 2)
    circuit.kraus(np.sqrt(np.ravel(probabilities))[:, None, None] * jumps, qubits)
    for qubit, bit in zip(qubits, bits, strict=True):
        builder.observe(qubit, bit)
