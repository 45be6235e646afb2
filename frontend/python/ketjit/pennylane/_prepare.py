"""The device's preprocessing. Each of PennyLane's transforms walks the tape, so it runs only if needed."""

from __future__ import annotations

from typing import Any

from pennylane.devices import preprocess
from pennylane.exceptions import DeviceError
from pennylane.measurements import DensityMatrixMP, SampleMeasurement, StateMeasurement, StateMP
from pennylane.ops import MidMeasure

import pennylane as qml
from ketjit.pennylane._exact import needs_one_state
from ketjit.pennylane._gates import GATES
from ketjit.pennylane._lowering import NAME, is_native, is_noise, is_preparation
from ketjit.pennylane._run import wire_order
from ketjit.pennylane._shots import SHADOWS

_ALLOCATIONS = (qml.allocation.Allocate, qml.allocation.Deallocate)
_TARGET_GATES = {kind.__name__ for kind in GATES} | {"PauliRot", "MultiRZ", "MultiControlledX"}


def defer(tape: Any) -> Any:
    """defer_measurements numbers the wires that it adds, and so needs numbered wires."""
    wires = tape.wires.labels
    if all(type(wire) is int for wire in wires):
        return qml.defer_measurements(tape)[0][0]
    (numbered,), _ = qml.map_wires(tape, {wire: place for place, wire in enumerate(wires)})
    (deferred,), _ = qml.defer_measurements(numbered)
    labels = {n: wires[n] if n < len(wires) else f"{NAME} spare {n}" for n in deferred.wires}
    return qml.map_wires(deferred, labels)[0][0]


def _preparations_first(operations: list[Any]) -> tuple[list[Any], list[Any]]:
    """A state that is prepared on unused wires commutes with all before it, and need not be decomposed."""
    if not any(map(is_preparation, operations)):
        return [], operations
    first, rest, used, is_watched = list[Any](), list[Any](), set[Any](), False
    for op in operations:
        is_watched |= isinstance(op, qml.Snapshot)
        (first if is_preparation(op) and used.isdisjoint(op.wires) and not is_watched else rest).append(op)
        used.update(op.wires)
    return first, rest


def decompose(tape: Any, device_wires: Any) -> Any:
    # PennyLane would copy every term of every observable, so it sees only the operations.
    first, rest = _preparations_first(tape.operations)
    measured = {wire for m in tape.measurements for wire in m.wires.labels}
    (bare,), _ = preprocess.decompose(
        type(tape)(rest, shots=tape.shots),
        lambda op: is_native(op) or isinstance(op, _ALLOCATIONS),
        skip_initial_state_prep=False,
        device_wires=device_wires and [wire for wire in device_wires if wire not in measured],
        target_gates=_TARGET_GATES,
        name=NAME,
    )
    tape = tape.copy(operations=first + bare.operations, measurements=tape.measurements)
    if any(isinstance(op, qml.allocation.Allocate) for op in tape.operations):
        (tape,), _ = preprocess.device_resolve_dynamic_wires(tape, device_wires)
    return tape


def _check_measurements(tape: Any) -> None:
    accepted = (SampleMeasurement, *SHADOWS) if tape.shots else StateMeasurement
    for measurement in tape.measurements:
        if not isinstance(measurement, accepted):
            mode = "with finite shots" if tape.shots else "for analytic simulation"
            raise DeviceError(f"Measurement {measurement} not accepted {mode} on {NAME}.")


def _must_expand(tape: Any, unusual: list[Any]) -> bool:
    """Whether a broadcast with shots must become a tape for each row."""
    if any(isinstance(m, SHADOWS) or m.mv is not None for m in tape.measurements):
        return True
    return any(isinstance(op, qml.Projector) or getattr(op, "postselect", None) is not None for op in unusual)


def _needs_one_state(tape: Any, unusual: list[Any]) -> bool:
    watched = [op.hyperparameters["measurement"] for op in unusual if isinstance(op, qml.Snapshot)]
    if tape.shots:
        return any(isinstance(m, SHADOWS) for m in tape.measurements)
    return any(map(needs_one_state, tape.measurements + watched))


def _with_density_matrices(tape: Any, device: Any) -> Any:
    """In place of each state that is read."""

    def replaced(item: Any) -> Any:
        if isinstance(item, qml.Snapshot):
            settings = item.hyperparameters
            return qml.Snapshot(item.tag, replaced(settings["measurement"]), settings["shots"])
        if type(item) is not StateMP:
            return item
        if not device._is_mixed:
            raise DeviceError(f"A circuit with noise has no qml.state() on {NAME}; use ketjit.mixed.")
        return DensityMatrixMP(item.wires or device.wires or qml.wires.Wires(wire_order(tape, None)))

    with qml.QueuingManager.stop_recording():
        return tape.copy(
            operations=list(map(replaced, tape.operations)),
            measurements=list(map(replaced, tape.measurements)),
        )


def prepare(tape: Any, device: Any) -> Any:
    """A transform. Gates and whole templates, which most tapes are made of, need none of its steps."""
    unusual = [op for op in tape.operations if type(op) not in GATES]
    debugs = device._debugger is not None and device._debugger.active
    if not debugs and any(isinstance(op, qml.Snapshot) for op in unusual):
        tape = tape.copy(operations=[op for op in tape.operations if not isinstance(op, qml.Snapshot)])
    leads = bool(unusual) and unusual[0] is next(iter(tape.operations), None) and is_preparation(unusual[0])
    if not all(map(is_native, unusual[leads:])):
        tape = decompose(tape, device.wires)
    unusual = [op for op in tape.operations if type(op) not in GATES] if unusual else unusual
    if device.wires is not None and not set(device.wires.labels).issuperset(tape.wires.labels):
        preprocess.validate_device_wires(tape, device.wires, name=NAME)
    if (debugs or any(type(m) is StateMP for m in tape.measurements)) and (
        device._is_mixed or any(map(is_noise, unusual))
    ):
        tape = _with_density_matrices(tape, device)
        unusual = [op for op in tape.operations if type(op) not in GATES]
    if any(isinstance(op, MidMeasure) for op in unusual) and _needs_one_state(tape, unusual):
        tape = decompose(defer(tape), device.wires)
    if device.wires is not None and (debugs or not all(m.obs or m.wires for m in tape.measurements)):
        (tape,), _ = preprocess.validate_device_wires(tape, device.wires + tape.wires, name=NAME)
    _check_measurements(tape)
    if tape.shots and _must_expand(tape, unusual) and tape.batch_size is not None:
        return qml.transforms.broadcast_expand(tape)
    return (tape,), preprocess.null_postprocessing
