"""A lowering, ready to run: the programs that it compiles to, and their inputs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from pennylane.exceptions import DeviceError

import pennylane as qml
from ketjit import _conversion
from ketjit._builder import Builder
from ketjit._conversion import Observable, Options
from ketjit._program import Program
from ketjit.pennylane import _observables, _tensors
from ketjit.pennylane._lowering import NAME, Lowering, NeedsStateError, Step
from ketjit.pennylane._writing import Writer

Labels = tuple[Any, ...]
_STATE = "the initial state"
_NUMBERS = (float, np.float64, int)


class Structure(NamedTuple):
    """All that a program is made from."""

    steps: tuple[Step, ...]
    groups: bytes  # for each scalar, the parameter that it is an element of
    wires: Labels
    observables: tuple[Observable, ...]
    options: Options
    declares_state: bool


def _gates_by_scalar(steps: Iterable[Step]) -> list[str]:
    names: list[str] = []
    for step in steps:
        while step[0] in ("adjoint", "control", "if"):
            step = step[-1]
        if not isinstance(step[0], str):
            names += [getattr(step[0], "__name__", "a rotation of many wires")] * step[2]
    return names


@functools.lru_cache(maxsize=256)
def _program(structure: Structure) -> Program:
    """Its parameters are the groups of scalars, the arrays, and then the state."""
    steps, groups, wires, observables, options, declares_state = structure
    builder, qubits = Builder(max(len(wires), 1)), {wire: qubit for qubit, wire in enumerate(reversed(wires))}
    members: list[list[str]] = [[] for _ in set(groups)]
    for group, gate in zip(groups, _gates_by_scalar(steps), strict=True):
        members[group].append(gate)
    angles = [
        iter(builder.parameter(f"angles of {', '.join(dict.fromkeys(gates))}{' ' * group}", (len(gates),)))
        for group, gates in enumerate(members)
    ]
    Writer(builder, qubits, (next(angles[group]) for group in groups)).write(steps)
    if declares_state:
        builder.circuit.state_input(_STATE)
    return _conversion.compile_circuit(builder.circuit, _observables.on_qubits(observables, qubits), options)


@functools.lru_cache(maxsize=256)
def _names(program: Program) -> list[str]:
    return list(program.parameter_shapes)


@functools.lru_cache(maxsize=256)
def _op(program: Program, framework: str, subject: tuple[tuple[str, Any], ...]) -> Callable[..., Any]:
    return _tensors.differentiable(program, framework, **dict(subject))


def _group(scalars: Sequence[Any]) -> tuple[bytes, list[list[Any]]]:
    """Scalars are stacked by kind, so that the library need neither differentiate the constants, nor bind for
    each row what the rows share. Under JAX, the class of a tracer says how it is being transformed."""
    kinds = [
        0 if type(x) in _NUMBERS else (type(x), getattr(x, "shape", ()), getattr(x, "requires_grad", False))
        for x in scalars
    ]
    members: dict[Any, list[Any]] = {}
    for kind, scalar in zip(kinds, scalars, strict=True):
        members.setdefault(kind, []).append(scalar)
    numbers = {kind: number for number, kind in enumerate(members)}
    return bytes(map(numbers.__getitem__, kinds)), list(members.values())


def _real(tensor: Any, owner: Callable[[], str]) -> Any:
    if not _tensors.is_complex(tensor):
        return tensor
    if _tensors.has_imaginary_part(tensor):
        raise DeviceError(f"The {owner()} must be real on {NAME}, but one is complex.")
    # Where that cannot be known yet, NaN makes the run fail.
    return qml.math.real(tensor) + qml.math.where(abs(qml.math.imag(tensor)) > _tensors.ROUNDING, np.nan, 0.0)


def wire_order(tape: Any, device_wires: Any) -> Labels:
    """The wires that the tape uses, in the order that PennyLane's own simulators give them."""
    used: Labels = tape.wires.labels
    if device_wires is not None:
        rank = {wire: place for place, wire in enumerate(device_wires.labels)}
        return tuple(sorted(used, key=lambda wire: rank.get(wire, len(rank))))
    acted_on = {wire for op in tape.operations for wire in op.wires.labels}
    if acted_on == set(range(len(acted_on))) and set(used) == set(range(len(used))):
        return tuple(range(len(used)))
    return used


def permute(state: Any, wires: Labels, order: Sequence[Any]) -> Any:
    """From a state on `wires`, with any batch axes, to one on the same wires in another order."""
    if tuple(order) == wires:
        return state
    batch = tuple(state.shape[:-1])
    axes = [*range(len(batch)), *(len(batch) + wires.index(wire) for wire in order)]
    tensor = qml.math.transpose(qml.math.reshape(state, batch + (2,) * len(wires)), axes)
    return qml.math.reshape(tensor, (*batch, 1 << len(wires)))


class Run:
    """A lowering, applied to `state` or to all zeros. The first wire is the most significant."""

    def __init__(self, lowering: Lowering, wires: Labels, options: Options, state: Any = None) -> None:
        self.lowering, self.wires, self.options, self.state = lowering, wires, options, state
        steps, arrays = lowering.steps, lowering.arrays
        # Rows that differ in their initial states still run together, where other inputs run one by one.
        if steps and steps[0][0] == "prepare" and len(steps[0][1]) == len(wires) and not lowering.is_mixed:
            self.state, steps, arrays = permute(arrays[0], steps[0][1], wires), steps[1:], arrays[1:]
        self._steps = tuple(steps)
        self._groups, members = _group(lowering.scalars)
        self._inputs = [_tensors.widened(array) for array in (*map(_tensors.stack, members), *arrays)]
        self._framework = _tensors.framework_of([*self._inputs, 0 if self.state is None else self.state])

    def qubits(self, wires: Iterable[Any]) -> tuple[int, ...]:
        """For a readout in which the first wire is the most significant."""
        return tuple([len(self.wires) - 1 - self.wires.index(wire) for wire in wires][::-1])

    def _bind(
        self, observables: Iterable[Observable], last: tuple[Step, ...] = ()
    ) -> tuple[Program, list[Any]]:
        declares = self._framework is not None and self.state is not None
        program = _program(
            Structure(
                self._steps + last, self._groups, self.wires, tuple(observables), self.options, declares
            )
        )
        inputs = [
            array
            if slot in program._paired
            else _real(array, functools.partial(_names(program).__getitem__, slot))
            for slot, array in enumerate(self._inputs)
        ]
        return program, inputs

    def on_host(
        self, observables: Iterable[Observable] = (), last: tuple[Step, ...] = ()
    ) -> tuple[Program, dict[str, Any]]:
        """A program, with the keywords that give any of its readouts this run's NumPy arrays."""
        program, inputs = self._bind(observables, last)
        state = None if self.state is None else np.asarray(self.state, program.dtype)
        return program, {"x": dict(zip(_names(program), inputs, strict=True)), "initial_state": state}

    def read(self, observables: Iterable[Observable] = (), **subject: Any) -> Any:
        """The expectations, or what one keyword of a derivative names, in the framework of the inputs."""
        if self._framework is not None:
            program, inputs = self._bind(observables)
            state = [] if self.state is None else [_tensors.widened(self.state)]
            return _op(program, self._framework, tuple(subject.items()))(*inputs, *state)
        program, given = self.on_host(observables)
        if not subject:
            return program.expectation(**given)
        ((name, qubits),) = subject.items()
        if name in ("state", "variances"):
            return program.state(**given) if name == "state" else program.variance(**given)
        return getattr(program, name)(qubits=qubits, **given)

    @functools.cached_property
    def final_state(self) -> Any:
        """With a norm of 1."""
        if self.lowering.is_noisy:
            raise NeedsStateError
        if self.state is not None and not self._steps:
            return _tensors.widened(self.state) + 0j
        return self.read(state=True)

    def then(self, lowering: Lowering) -> Run:
        lowering.has_free_inputs |= self.lowering.has_free_inputs
        return Run(lowering, self.wires, self.options, self.final_state)

    def shared_by(self, readouts: int) -> Run:
        """The same, with the operations done once if that is likely to cost less than each readout's own run,
        which may need only a light cone."""
        pays = readouts > 2 and len(self.wires) <= min(16 + 2 * readouts.bit_length(), 25)
        return self.then(Lowering()) if pays and not self.lowering.is_mixed else self

    def with_lowering(self, lowering: Lowering, more_wires: Labels = ()) -> Run:
        """For a lowering that continues this one's."""
        prepares = self.lowering.steps[:1] and self.lowering.steps[0][0] == "prepare"
        return Run(lowering, self.wires + more_wires, self.options, None if prepares else self.state)
