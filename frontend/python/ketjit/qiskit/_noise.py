"""Where a noise model puts its errors. Only those that a circuit meets are converted."""

from __future__ import annotations

import abc
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from qiskit.circuit import Gate

from ketjit._circuit import Circuit
from ketjit._errors import InputError
from ketjit.qiskit._errors import channel_of
from ketjit.qiskit._expressions import refuse

_SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "ps": 1e-12}


class Relaxation(NamedTuple):
    """Of one qubit. `dt` is its device's unit of time, in seconds."""

    t1: float
    t2: float
    excited: float
    dt: float | None

    def rates(self, time: Any, unit: str = "s") -> tuple[Any, Any, Any]:
        """As `Circuit.relax` takes them."""
        if (scale := self.dt if unit == "dt" else _SECONDS.get(unit)) is None:
            refuse(f"relaxation in a delay whose unit, '{unit}', has no known length")
        lost = 1 - np.exp(time * (-scale / self.t1))
        up = lost * self.excited if self.excited else 0
        return lost * (1 - self.excited), up, np.exp(time * (-scale / self.t2))


class Noise(abc.ABC):
    @abc.abstractmethod
    def error(self, label: str, qubits: tuple[int, ...]) -> Circuit | None:
        """What follows an instruction, or precedes a measurement."""

    @abc.abstractmethod
    def readout(self, qubit: int) -> tuple[float, float] | None:
        """The chances of reading 1 for 0, and 0 for 1."""

    @abc.abstractmethod
    def relaxations(self, qubit: int) -> Sequence[Relaxation]:
        """What acts during a delay."""


class _Model(Noise):
    """Aer's NoiseModel. Its `to_dict` would convert every error, and leaves out relaxation in delays."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def error(self, label: str, qubits: tuple[int, ...]) -> Circuit | None:
        error = self._model._local_quantum_errors.get(label, {}).get(qubits)
        error = self._model._default_quantum_errors.get(label) if error is None else error
        return None if error is None else channel_of(error)

    def readout(self, qubit: int) -> tuple[float, float] | None:
        error = self._model._local_readout_errors.get((qubit,), self._model._default_readout_error)
        return None if error is None else (error.probabilities[0][1], error.probabilities[1][0])

    def relaxations(self, qubit: int) -> Sequence[Relaxation]:
        passes = self._model._custom_noise_passes
        if others := [each.name() for each in passes if each.name() != "RelaxationNoisePass"]:
            refuse(f"the pass {others[0]} of a noise model; run it on the circuit first")
        return [Relaxation(p._t1s[qubit], p._t2s[qubit], p._p1s[qubit], p._dt) for p in passes]


class DeviceNoise(Noise):
    """The model that Aer's `NoiseModel.from_backend` makes of a target's calibration.

    After each instruction its qubits are depolarised, and then relax for its duration. The depolarising is as
    strong as gives the two together the calibrated infidelity.
    """

    def __init__(self, target: Any) -> None:
        self._target, self._qubits = target, target.qubit_properties
        self._errors: dict[tuple[str, tuple[int, ...]], Circuit | None] = {}
        self.basis_gates = list(target.operation_names)

    def _calibration(self, name: str, qubits: tuple[int, ...]) -> Any:
        return self._target[name].get(qubits) if name in self._target else None

    def relaxations(self, qubit: int) -> Sequence[Relaxation]:
        own = self._qubits[qubit] if self._qubits and qubit < len(self._qubits) else None
        if own is None or not (own.t1 or own.t2):
            return []
        t1 = own.t1 or math.inf
        return [Relaxation(t1, min(own.t2 or math.inf, 2 * t1), 0, self._target.dt)]

    def _convert(self, name: str, qubits: tuple[int, ...]) -> Circuit | None:
        calibration = None if name == "measure" else self._calibration(name, qubits)
        if calibration is None:
            return None
        circuit, size, time = Circuit(len(qubits)), 1 << len(qubits), calibration.duration
        rates = {i: r.rates(time) for i, qubit in enumerate(qubits) if time for r in self.relaxations(qubit)}
        process = math.prod((2 - down + 2 * coherence) / 4 for down, _, coherence in rates.values())
        fidelity = (size * process + 1) / (size + 1)
        error = min(calibration.error or 0, size / (size + 1))
        if error > 1 - fidelity and isinstance(self._target.operation_from_name(name), Gate):
            p = min((error + fidelity - 1) / (size * fidelity - 1) * (size - 1 / size), 1)
            words = ["".join(word) for word in itertools.product("IXYZ", repeat=len(qubits))][1:]
            circuit.pauli_channel(dict.fromkeys(words, p / len(words)), range(len(qubits)))
        for place, own in rates.items():
            circuit.relax(*own, place)
        return circuit if circuit.num_operations else None

    def error(self, label: str, qubits: tuple[int, ...]) -> Circuit | None:
        if (label, qubits) not in self._errors:
            self._errors[label, qubits] = self._convert(label, qubits)
        return self._errors[label, qubits]

    def readout(self, qubit: int) -> tuple[float, float] | None:
        calibration = self._calibration("measure", (qubit,))
        if hasattr(calibration, "prob_meas1_prep0") and hasattr(calibration, "prob_meas0_prep1"):
            return calibration.prob_meas1_prep0, calibration.prob_meas0_prep1
        return (calibration.error, calibration.error) if calibration and calibration.error else None


def noise_of(model: Any) -> Noise | None:
    """For the option `noise_model`."""
    if model is None or isinstance(model, Noise):
        return model
    if not hasattr(model, "_local_quantum_errors"):
        raise InputError(f"noise_model must be a NoiseModel of Aer's, but is a {type(model).__name__}")
    return None if model.is_ideal() else _Model(model)
