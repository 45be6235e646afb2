"""Runs a tape. What the library cannot take cuts it into runs, and PennyLane applies it in between."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from pennylane.devices.qubit import apply_operation
from pennylane.measurements import Shots
from pennylane.ops import MidMeasure

import pennylane as qml
from ketjit._conversion import Options, draw_seed
from ketjit._errors import InputError
from ketjit.pennylane import _exact, _tensors
from ketjit.pennylane._lowering import Lowering, NeedsStateError, is_noise, norms
from ketjit.pennylane._prepare import decompose, defer
from ketjit.pennylane._run import Labels, Run, wire_order
from ketjit.pennylane._shots import SHADOWS, Sampler


def pack(results: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def _apply(op: Any, run: Run, scale: Any) -> tuple[Any, Any]:
    """The library's states have a norm of 1, so a scale goes with each. Gives both after the operator."""
    state, width = run.final_state, len(run.wires)
    numbered = op.map_wires({wire: place for place, wire in enumerate(run.wires)})
    if (
        _tensors.is_plain(state)
        and (model := next((x for x in op.data if not _tensors.is_plain(x)), None)) is not None
    ):
        state = _tensors.like(state, model)
    tensor = qml.math.reshape(state, tuple(state.shape[:-1]) + (2,) * width)
    tensor = apply_operation(numbered, tensor, is_state_batched=len(state.shape) > 1)
    state = qml.math.reshape(tensor, (*tensor.shape[:-width], 1 << width))
    norm = norms(state)
    # A state that has vanished is replaced by any other. A projector renormalises, which then gives NaN.
    vanished = qml.math.cast_like(norm < 1e-12, norm)
    state = state / (norm + vanished) + _tensors.times(np.eye(1, 1 << width)[0], vanished)
    norm = norm if scale is None else _tensors.times(scale, norm)
    return state, qml.math.where(norm > 1e-12, 1.0, np.nan) if isinstance(op, qml.Projector) else norm


@dataclasses.dataclass
class Simulation:
    device_wires: Any
    options: Options
    generator: np.random.Generator
    postselect_mode: str | None
    snapshots: dict[Any, Any] | None

    def _read(self, run: Run, scale: Any, measurements: Sequence[Any], shots: Any) -> Any:
        if not shots:
            if scale is None:
                return pack(_exact.measure(run, measurements))
            state = _tensors.times(scale, run.final_state)
            return pack([_exact.of_state(measurement, state, run.wires) for measurement in measurements])
        pads = self.postselect_mode == "pad-invalid-samples"
        results = Sampler(run, shots, self.generator, pads).measure(measurements)
        entries = [pack([result[entry] for result in results]) for entry in range(shots.num_copies)]
        return tuple(entries) if shots.has_partitioned_shots else entries[0]

    def _record(self, snapshot: Any, run: Run, scale: Any, tape_shots: Any) -> None:
        assert self.snapshots is not None
        shots, measurements = snapshot.hyperparameters["shots"], [snapshot.hyperparameters["measurement"]]
        shots = tape_shots if isinstance(shots, str) else Shots(shots)
        if tape_shots and run.lowering.measures and not shots:  # Each shot has a state of its own.
            program, given = run.on_host()
            states = (
                program.state(seed=draw_seed(self.generator), **given) for _ in range(tape_shots.total_shots)
            )
            values = [_exact.of_state(measurements[0], state, run.wires) for state in states]
        else:
            values = [self._read(run, scale, measurements, shots)]
        for value in values:
            tag = len(self.snapshots) if snapshot.tag is None else snapshot.tag
            if tag not in self.snapshots:
                self.snapshots[tag] = value
            elif isinstance(self.snapshots[tag], list):
                self.snapshots[tag].append(value)
            else:
                self.snapshots[tag] = [self.snapshots[tag], value]

    def _run(self, tape: Any, operations: list[Any], wires: Labels) -> Any:
        """None if the mid-circuit measurements must be deferred first."""
        postselects = not tape.shots or self.postselect_mode == "fill-shots"
        lowering = Lowering(operations, postselects=postselects)
        run, scale, done = Run(lowering, wires, self.options), lowering.norm, lowering.taken
        while done < len(operations):
            op, done = operations[done], done + 1
            is_noisy = any(map(is_noise, operations))
            is_dynamic = is_noisy or any(isinstance(other, MidMeasure) for other in operations)
            if is_dynamic and not isinstance(op, qml.Snapshot):
                if is_noisy:
                    raise NeedsStateError
                return None
            if isinstance(op, qml.Snapshot):
                self._record(op, run, scale, tape.shots)
            if is_dynamic:  # There is no one state to go on from.
                (lowering := lowering.copy()).extend(operations[done:])
                run, done = run.with_lowering(lowering), done + lowering.taken - run.lowering.taken
                continue
            lowering = Lowering(operations[done:])
            done += lowering.taken
            if isinstance(op, qml.Snapshot):
                run = run.then(lowering)
            else:
                state, scale = _apply(op, run, scale)
                run = Run(lowering, wires, self.options, _tensors.peek(state) if tape.shots else state)
        if lowering.is_noisy and (scale is not None or lowering.has_free_inputs):
            raise NeedsStateError
        if lowering.measures and not tape.shots and (scale is not None or lowering.has_free_inputs):
            return None
        return self._read(run, scale, tape.measurements, tape.shots)

    def _on_density_matrix(self, tape: Any) -> Any:
        """The library differentiates no matrix under noise, and holds no mixed state for PennyLane."""
        device = qml.device("default.mixed", wires=self.device_wires, seed=self.generator)
        interface = qml.math.get_interface(*tape.get_parameters(trainable_only=False))
        pipeline, config = device.preprocess(qml.devices.ExecutionConfig(interface=interface))
        device._debugger = (
            None if self.snapshots is None else SimpleNamespace(active=True, snapshots=self.snapshots)
        )
        tapes, finish = pipeline([tape])
        return finish(device.execute(tapes, config))[0]

    def __call__(self, tape: Any) -> Any:
        try:
            return self._simulate(tape)
        except NeedsStateError:
            return self._on_density_matrix(tape)

    def _simulate(self, tape: Any) -> Any:
        operations = tape.operations
        # A deferred postselection throws shots away, as the measurement would have. A shadow needs the state.
        if tape.shots and not any(isinstance(m, SHADOWS) for m in tape.measurements):
            operations = [part for op in operations for part in _as_measurements(op)]
        with qml.QueuingManager.stop_recording():
            try:
                results = self._run(tape, operations, wire_order(tape, self.device_wires))
            except InputError as error:
                if tape.shots or "postselect" not in str(error):
                    raise
                results = None  # Nothing passes it. Once deferred, that gives NaN.
            if results is None:
                tape = decompose(defer(tape), None)
                results = self._run(tape, tape.operations, wire_order(tape, self.device_wires))
        return results


def _as_measurements(op: Any) -> list[Any]:
    if type(op) is not qml.ops.qubit.BasisStateProjector:
        return [op]
    with qml.QueuingManager.stop_recording():
        return [
            MidMeasure(wire, postselect=int(value), meas_uid=f"projector {id(op)} {place}")
            for place, (wire, value) in enumerate(zip(op.wires, op.data[0], strict=True))
        ]
