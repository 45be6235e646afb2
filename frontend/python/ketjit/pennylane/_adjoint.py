"""A tape's values and derivatives by the adjoint method, nested as PennyLane expects."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from pennylane.exceptions import DeviceError
from pennylane.measurements import ExpectationMP, ProbabilityMP

import pennylane as qml
from ketjit._program import Program
from ketjit.pennylane import _lowering
from ketjit.pennylane._lowering import NAME
from ketjit.pennylane._measure import columns, diagonalizing_gates, pack
from ketjit.pennylane._run import Run

if TYPE_CHECKING:
    from numpy.typing import NDArray


class _Part(NamedTuple):
    """What one program gives: all the expectations, or the probabilities of one measurement."""

    program: Program
    qubits: list[int] | None
    members: list[int]

    def split(self, values: NDArray[Any]) -> list[Any]:
        return columns(values) if self.qubits is None else [values]

    def join(self, results: Sequence[Any]) -> NDArray[Any]:
        own = [np.real(results[index]) for index in self.members]
        return np.stack(np.broadcast_arrays(*own), -1) if self.qubits is None else np.asarray(own[0])


class _Ragged(tuple[Any, ...]):
    """Gradients of different shapes. PennyLane's PyTorch interface tests for none with `np.squeeze`."""

    __slots__ = ()

    def squeeze(self) -> NDArray[Any]:
        return np.empty(len(self))


def _terms(measurement: Any) -> Any:
    """A measurement's observable. That of a mid-circuit measurement's value is a list of eigenvalues."""
    observable = measurement.obs
    if observable is None:
        with qml.QueuingManager.stop_recording():
            observable = qml.Hermitian(np.diag(measurement.eigvals()), measurement.wires)
    if (terms := _lowering.terms(observable)) is None:
        raise DeviceError(f"Observable {observable.name} is too wide for the adjoint method on {NAME}.")
    return terms


class Adjoint:
    """Trainable parameters that are not angles, such as a basis state's bits, have the derivative 0.

    Preprocessing has removed every one of those that a framework differentiates.
    """

    def __init__(self, tape: Any, run: Run) -> None:
        self.tape, self.run = tape, run
        values = len(run.lowering.values)
        located = [run.lowering.locate(index - run.skipped) for index in tape.trainable_params]
        slots = [first + offset for first, shape in located for offset in range(math.prod(shape))]
        self.count, self.shapes = len(slots), [shape for _, shape in located]
        self.places = [place for place, slot in enumerate(slots) if 0 <= slot < values]
        self.slots = [slots[place] for place in self.places]
        self.wrt = None if len(self.slots) == values else [f"x[{slot}]" for slot in self.slots]
        self.parts: list[_Part] = []
        sums = {}
        for index, measurement in enumerate(tape.measurements):
            if type(measurement) is ExpectationMP:
                sums[index] = _terms(measurement)
            elif type(measurement) is ProbabilityMP:
                program = run.program(basis=diagonalizing_gates(measurement))
                self.parts.append(_Part(program, run.qubits(measurement.wires.labels or run.wires), [index]))
            else:
                raise DeviceError(f"Measurement {measurement} has no adjoint derivative on {NAME}.")
        if sums:
            self.parts.append(_Part(run.program(sums.values()), None, list(sums)))

    def _by_measurement(self, by_part: Sequence[Sequence[Any]]) -> Any:
        results: list[Any] = [None] * len(self.tape.measurements)
        for part, entries in zip(self.parts, by_part, strict=True):
            for index, entry in zip(part.members, entries, strict=True):
                results[index] = entry
        return pack(results)

    def _by_parameter(self, derivatives: NDArray[Any]) -> list[Any]:
        """From an array with the angles on its last axis."""
        if len(self.places) < self.count:
            full = np.zeros((*derivatives.shape[:-1], self.count))
            full[..., self.places] = derivatives
            derivatives = full
        return columns(derivatives)

    def _values(self, part: _Part) -> NDArray[Any]:
        if part.qubits is None:
            return part.program.expectation(self.run.x, initial_state=self.run.state)
        return part.program.probabilities(self.run.x, part.qubits, initial_state=self.run.state)

    def _batch(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*(a.shape[:-1] for a in (self.run.x, self.run.state) if a is not None))

    def _is_batched(self, slot: int) -> bool:
        return bool(getattr(self.run.lowering.values[slot], "ndim", 0))

    def _jacobian(self, part: _Part) -> tuple[NDArray[Any], NDArray[Any]]:
        keywords: dict[str, Any] = {"initial_state": self.run.state, "probabilities": part.qubits}
        if not self.slots:
            values = self._values(part)
            return values, np.zeros((*values.shape, 0))
        if part.qubits is None and len(part.members) == 1:  # One run then gives both.
            values, gradient = part.program.vjp(
                self.run.x, np.ones((*self._batch(), 1)), self.wrt, **keywords
            )
            return values, gradient[..., None, :]
        return self._values(part), part.program.jacobian(self.run.x, wrt=self.wrt, **keywords)

    def _rows(self, derivatives: NDArray[Any]) -> Any:
        entries = self._by_parameter(derivatives)
        for place, slot in zip(self.places, self.slots, strict=True) if derivatives.ndim > 1 else ():
            if self._is_batched(slot):  # Each row depends on its own entry of the parameter.
                entries[place] = np.einsum("i...,ij->i...j", entries[place], np.eye(len(entries[place])))
        return pack(entries)

    def jacobian(self) -> tuple[Any, Any]:
        values, jacobians = [], []
        for part in self.parts:
            own, jacobian = self._jacobian(part)
            values.append(part.split(own))
            each = np.moveaxis(jacobian, -2, 0) if part.qubits is None else [jacobian]
            jacobians.append([self._rows(derivatives) for derivatives in each])
        return self._by_measurement(values), self._by_measurement(jacobians)

    def jvp(self, tangents: Sequence[Any]) -> tuple[Any, Any]:
        direction = np.zeros((*self._batch(), len(self.slots)))
        for column, place in enumerate(self.places):
            if np.ndim(tangents[place]) <= self._is_batched(self.slots[column]):
                direction[..., column] = tangents[place]
        values, changes = [], []
        for part in self.parts:
            if self.slots:
                own, change = part.program.jvp(
                    self.run.x, direction, self.wrt, initial_state=self.run.state, probabilities=part.qubits
                )
            else:
                change = np.zeros_like(own := self._values(part))
            values.append(part.split(own))
            changes.append(part.split(change))
        return self._by_measurement(values), self._by_measurement(changes)

    def vjp(self, cotangents: Any, mapped: bool) -> tuple[Any, Any]:
        """If `mapped`, the batch axis is that of jax.vmap, so every gradient keeps it."""
        if len(self.tape.measurements) == 1 and not (type(cotangents) is tuple and len(cotangents) == 1):
            cotangents = (cotangents,)
        elif len(self.tape.measurements) == 1 and self._is_one_entry(cotangents):
            cotangents = (np.asarray(cotangents),)
        weights = [part.join(cotangents) for part in self.parts]
        batch = np.broadcast_shapes(self._batch(), *(w.shape[:-1] for w in weights))
        values, total = [], np.zeros((*batch, len(self.slots)))
        for part, weight in zip(self.parts, weights, strict=True):
            if not self.slots or self.run.x is None:
                values.append(part.split(self._values(part)))
                continue
            own, gradient = part.program.vjp(
                np.broadcast_to(self.run.x, batch + self.run.x.shape[-1:]),
                np.broadcast_to(weight, batch + weight.shape[-1:]),
                self.wrt,
                initial_state=self.run.state,
                probabilities=part.qubits,
            )
            values.append(part.split(own))
            total += gradient
        gradients = self._by_parameter(total if mapped or not batch else total.sum(0))
        for column, slot in enumerate(self.slots) if batch and not mapped else ():
            if self._is_batched(slot):
                gradients[self.places[column]] = total[:, column].copy()
        if mapped:
            return self._by_measurement(values), tuple(self._shaped(gradients, batch))
        if any(self.shapes):
            gradients = self._gathered(gradients)
        return self._by_measurement(values), (_Ragged if batch or any(self.shapes) else tuple)(gradients)

    def _gathered(self, gradients: list[Any]) -> list[Any]:
        """Puts the elements of each template's array back together."""
        rest = iter(gradients)
        return [
            np.fromiter(rest, float, math.prod(shape)).reshape(shape) if shape else next(rest)
            for shape in self.shapes
        ]

    def _is_one_entry(self, cotangents: tuple[Any]) -> bool:
        """Whether a tuple of one is the cotangent of a batch of one row, and not a wrapper."""
        return self._batch() == (1,) and np.ndim(cotangents[0]) == (self.parts[0].qubits is not None)

    def _shaped(self, gradients: list[Any], batch: tuple[int, ...]) -> list[Any]:
        """JAX wants even a gradient of zeros in its parameter's shape."""
        arrays = [
            (place, info["op"], info["p_idx"])
            for place, info in enumerate(self.tape.par_info[index] for index in self.tape.trainable_params)
            if not _lowering.takes_angles(info["op"])
        ]
        for place, op, index in arrays:
            gradients[place] = np.zeros(batch + np.shape(op.data[index]))
        return gradients
