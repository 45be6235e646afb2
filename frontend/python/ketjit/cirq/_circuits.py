"""Converts Cirq's circuits."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
import sympy

import cirq
from ketjit import _builder, _native
from ketjit._builder import PI, UNCONTROLLED, A, B, Builder, Controls, Form, named, phase, rotation
from ketjit._circuit import Circuit
from ketjit._errors import InputError, UnsupportedError
from ketjit.cirq._channels import CHANNELS

# Up to here, an unknown gate's matrix costs less than most decompositions.
_SMALL_MATRIX_QUBITS = 3
_MAX_CONDITION_BITS = 12
_MAX_KRAUS_QUBITS = 5


class UnsupportedOperationError(UnsupportedError, TypeError, ValueError):
    """Cirq's own simulators raise TypeError for an operation, and ValueError for a qudit or a symbol."""


class NeedsValuesError(UnsupportedOperationError):
    """The circuit could be converted once its symbols were resolved."""


def refuse(op: Any, reason: str = "") -> NoReturn:
    raise UnsupportedOperationError(f"ketjit doesn't support {op!r}{reason and ': '}{reason}")


def _needs_values(what: str) -> NoReturn:
    raise NeedsValuesError(f"ketjit cannot keep {what} symbolic; resolve it first")


# The gates G**t, where G is its own inverse: the forms of the angle pi t, and the half turns of global phase
# that each unit of t adds to those.
_POWERS: dict[type, tuple[list[Form], float]] = {
    cirq.XPowGate: ([named("rx", A)], 0.5),
    cirq.YPowGate: ([named("ry", A)], 0.5),
    cirq.ZPowGate: ([named("p", A)], 0),
    cirq.HPowGate: ([rotation(-PI / 4, {0: "Y"}), named("p", A), rotation(PI / 4, {0: "Y"})], 0),
    cirq.CZPowGate: ([named("cp", A)], 0),
    cirq.CXPowGate: ([named("crx", A), named("p", A / 2, on=(0,))], 0),
    cirq.CCZPowGate: ([Form("cp", (A,), roles="1")], 0),
    cirq.CCXPowGate: ([Form("crx", (A,), roles="1"), named("cp", A / 2, on=(0, 1))], 0),
    cirq.XXPowGate: ([named("rxx", A)], 0.5),
    cirq.YYPowGate: ([named("ryy", A)], 0.5),
    cirq.ZZPowGate: ([named("rzz", A)], 0.5),
    cirq.SwapPowGate: ([named(name, A / 2) for name in ("rxx", "ryy", "rzz")], 0.25),
    cirq.ISwapPowGate: ([named(name, -A / 2) for name in ("rxx", "ryy")], 0),
}
_FSIM = [rotation(A, {0: "X", 1: "X"}), rotation(A, {0: "Y", 1: "Y"}), phase(-B, {0: "1", 1: "1"})]
# With theta at a quarter turn, it is a swap, which only renames the qubits, and phases.
_FULL_FSIM = [named("swap"), phase(-A, {0: "0", 1: "1"}), phase(-A, {0: "1", 1: "0"}), _FSIM[-1]]
# The powers that are built-in gates. Cirq does not tell T from Z**0.25.
_NAMED: dict[type, dict[float, str]] = {
    cirq.XPowGate: {1: "x", 0.5: "sx", -0.5: "sxdg"},
    cirq.YPowGate: {1: "y"},
    cirq.ZPowGate: {1: "z", 0.5: "s", -0.5: "sdg", 0.25: "t", -0.25: "tdg"},
    cirq.HPowGate: {1: "h"},
    cirq.CZPowGate: {1: "cz", 0.5: "cs", -0.5: "csdg"},
    cirq.CXPowGate: {1: "cx", 0.5: "csx"},
    cirq.CCZPowGate: {1: "ccz"},
    cirq.CCXPowGate: {1: "ccx"},
    cirq.SwapPowGate: {1: "swap"},
    cirq.ISwapPowGate: {1: "iswap"},
}
# With a global shift of -0.5, these are rotations.
_ROTATIONS = {cirq.XPowGate: "rx", cirq.YPowGate: "ry", cirq.ZPowGate: "rz"}
_ROTATIONS |= {cirq.XXPowGate: "rxx", cirq.YYPowGate: "ryy", cirq.ZZPowGate: "rzz"}
# Cirq's own subclasses, such as Rx, only fix the arguments. A user's might do anything.
_FAMILY = {
    kind: family
    for family in _POWERS
    for kind in (family, *family.__subclasses__())
    if kind.__module__.startswith("cirq.")
}
_PLAIN = {*_FAMILY, cirq.PhasedXPowGate, cirq.PhasedXZGate, cirq.FSimGate, cirq.MatrixGate, *CHANNELS}

_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    sympy.Add: lambda *terms: functools.reduce(operator.add, terms),
    sympy.Mul: lambda *factors: functools.reduce(operator.mul, factors),
    sympy.Pow: operator.pow,
    sympy.Abs: _builder.absolute,
    sympy.tanh: _builder.tanh,
    sympy.asin: np.arcsin,
    sympy.acos: np.arccos,
    sympy.atan: np.arctan,
    **{getattr(sympy, name): getattr(np, name) for name in ("sin", "cos", "tan", "exp", "log")},
}


class Record(NamedTuple):
    """One occurrence of a key. The bits hold the outcomes before the gate's confusion and inversion."""

    bits: list[int]
    gate: Any


def check_qubits(qubits: Iterable[Any]) -> None:
    for qubit in qubits:
        if qubit.dimension != 2:
            refuse(qubit, "it simulates qubits, not qudits")


def flatten(operations: Iterable[Any]) -> Iterator[Any]:
    """Opens subcircuits and composite measurements, so that each measurement is a MeasurementGate."""
    for op in operations:
        op = op.untagged
        if type(op.gate) in _PLAIN:
            yield op
        elif isinstance(op, cirq.CircuitOperation):
            if op.repeat_until is not None:
                refuse(op, "it repeats until a condition holds")
            if cirq.is_parameterized(op.repetitions):
                raise NeedsValuesError(f"the number of repetitions of {op!r} is a symbol")
            yield from flatten(op.mapped_circuit().all_operations())
        elif cirq.is_measurement(op) and not isinstance(op.gate, cirq.MeasurementGate):
            yield from flatten(cirq.decompose_once(op, None) or refuse(op))
        else:
            yield op


def _monomial(op: Any) -> tuple[Any, Any] | None:
    """Each basis state's image and phase, if the gate only moves them. Its first qubit is the highest bit."""
    count = len(op.qubits)

    def apply(vector: Any) -> Any:
        tensor = vector.astype(np.complex128).reshape((2,) * count)
        return cirq.apply_unitary(
            op, cirq.ApplyUnitaryArgs(tensor, np.zeros_like(tensor), range(count))
        ).ravel()

    # Each amplitude is labelled by its modulus, which a second vector then confirms.
    labels = np.arange(1.0, (1 << count) + 1)
    moved = apply(labels)
    images = np.argsort(abs(moved))
    phases = moved[images] / labels
    if not np.allclose(abs(phases), 1, rtol=0, atol=1e-12):
        return None
    if getattr(type(op.gate), "_apply_unitary_", None) is cirq.ArithmeticGate._apply_unitary_:
        return images, phases
    generic = np.cos(labels * labels)
    return (
        (images, phases)
        if np.allclose(apply(generic)[images], phases * generic, rtol=0, atol=1e-12)
        else None
    )


def _has_own_unitary(op: Any) -> bool:
    """Cirq's own decompositions keep the global phase, but a user's need not."""
    owner = op if op.gate is None else op.gate
    return any(
        not getattr(getattr(type(owner), name, None), "__module__", "cirq.").startswith("cirq.")
        for name in ("_unitary_", "_apply_unitary_")
    )


class Converter:
    """`qubits` numbers the circuit's qubits. `names` become scalar parameters, in that order."""

    def __init__(
        self, operations: Iterable[Any], qubits: Mapping[Any, int], names: Sequence[str] = ()
    ) -> None:
        self.builder, self.qubits = Builder(max(qubits.values(), default=0) + 1), qubits
        self.records: dict[str, list[Record]] = {}
        self._bits, self._used = 0, set[int]()
        self.collapses = self.prepares = False  # The first, if it starts from all zeros.
        self.is_noisy = False
        self._symbols = {name: self.builder.parameter(name) for name in names}
        for op in flatten(operations):
            self._operation(op, UNCONTROLLED)

    def add(self, op: Any) -> None:
        """One more operation, of which nothing stays if it is refused."""
        length = self.builder.circuit.num_operations
        try:
            self._all([op], UNCONTROLLED)
        except UnsupportedOperationError:
            self.builder.handle.truncate(length)
            raise

    def _value(self, value: Any) -> Any:
        if not isinstance(value, sympy.Basic):
            return value
        if value.is_Symbol and value.name in self._symbols:  # Some gates do not report theirs.
            return self._symbols[value.name]
        if value.is_number and value.is_real:
            return float(value)
        if type(value) not in _FUNCTIONS:
            _needs_values(str(value))
        return _FUNCTIONS[type(value)](*map(self._value, value.args))

    def _power(
        self, family: type, exponent: Any, shift: float, qubits: Sequence[int], controls: Controls
    ) -> None:
        if shift == -0.5 and family in _ROTATIONS:
            # cirq.rx(a) has the exponent a / pi, and SymPy cancels the two.
            radians = exponent * (sympy.pi if isinstance(exponent, sympy.Basic) else math.pi)
            self.builder.gate(_ROTATIONS[family], [self._value(radians)], qubits, controls)
            return
        forms, turns = _POWERS[family]
        t = self._value(exponent)
        if type(t) is not _native.Angle and (name := _NAMED.get(family, {}).get(t)):
            self.builder.gate(name, (), qubits, controls)
            turns = 0
        else:
            self.builder.forms(forms, [t * math.pi], qubits, controls)
        if turns + shift:
            self.builder.gate("gphase", [t * (turns + shift) * math.pi], (), controls)

    def _phased_x(
        self, exponent: Any, axis: Any, shift: float, qubits: list[int], controls: Controls
    ) -> None:
        self._power(cirq.ZPowGate, -axis, 0, qubits, controls)
        self._power(cirq.XPowGate, exponent, shift, qubits, controls)
        self._power(cirq.ZPowGate, axis, 0, qubits, controls)

    def _operation(self, op: Any, controls: Controls) -> None:
        gate, kind = op.gate, type(op.gate)
        try:
            qubits = [self.qubits[qubit] for qubit in op.qubits]
        except KeyError:
            refuse(op, "it borrows a qubit")
        if kind in _FAMILY:
            self._power(_FAMILY[kind], gate.exponent, gate.global_shift, qubits, controls)
        elif isinstance(gate, cirq.MeasurementGate):
            bits = list(range(self._bits, self._bits + len(qubits)))
            self._bits, self.collapses = self._bits + len(qubits), True
            for qubit, bit in zip(qubits, bits, strict=True):
                self.builder.handle.measure(qubit, bit)
            self.records.setdefault(gate.key, []).append(Record(bits, gate))
        elif kind in CHANNELS and not controls.qubits:
            self.is_noisy = True
            CHANNELS[kind](self.builder.circuit, gate, qubits)
        elif kind is cirq.ResetChannel:
            self.collapses = True
            self.builder.handle.reset(qubits[0])
        elif isinstance(op, cirq.ClassicallyControlledOperation):
            holds = self.builder.constant(1)
            for condition in sorted(op.classical_controls, key=str):
                holds = self.builder.compute("and", holds, self._condition(condition))
            with self.builder.block("if", holds):
                self._all([op.without_classical_controls()], controls)
        elif isinstance(op, cirq.ControlledOperation) or kind is cirq.ControlledGate:
            owner = op if isinstance(op, cirq.ControlledOperation) else gate
            count = cirq.num_qubits(owner.control_values)
            inner = op.sub_operation if owner is op else gate.sub_gate.on(*op.qubits[count:])
            for values in owner.control_values.expand():
                self._all([inner], controls.also(qubits[:count], values))
        elif not self._known(gate, qubits, controls):
            self._unknown(op, qubits, controls)
        self._used.update(qubits)

    def _all(self, operations: Iterable[Any], controls: Controls) -> None:
        for op in flatten(operations):
            self._operation(op, controls)

    def _known(self, gate: Any, qubits: list[int], controls: Controls) -> bool:
        kind = type(gate)
        if kind is cirq.PhasedXPowGate:
            self._phased_x(gate.exponent, gate.phase_exponent, gate.global_shift, qubits, controls)
        elif kind is cirq.PhasedXZGate:
            self._phased_x(gate.x_exponent, gate.axis_phase_exponent, 0, qubits, controls)
            self._power(cirq.ZPowGate, gate.z_exponent, 0, qubits, controls)
        elif kind is cirq.FSimGate and gate.theta in (math.pi / 2, -math.pi / 2):
            self.builder.forms(_FULL_FSIM, [gate.theta, self._value(gate.phi)], qubits, controls)
        elif kind is cirq.FSimGate:
            self.builder.forms(_FSIM, [self._value(gate.theta), self._value(gate.phi)], qubits, controls)
        elif kind is cirq.CSwapGate:
            self.builder.gate("cswap", (), qubits, controls)
        elif kind is cirq.PauliStringPhasorGate:
            factors = {q: str(p) for p, q in zip(gate.dense_pauli_string, qubits, strict=True) if p != cirq.I}
            negative, positive = self._value(gate.exponent_neg), self._value(gate.exponent_pos)
            if factors:
                angle = (negative - positive) * math.pi
                self.builder.gate("rotation", [angle], list(factors), controls, "".join(factors.values()))
            turns = (negative + positive) / 2 if factors else positive
            self.builder.gate("phase", [turns * math.pi], (), controls)
        elif kind is cirq.StatePreparationChannel:
            self.collapses |= not self._used.isdisjoint(qubits)
            self.prepares = True
            state = np.asarray(gate.state, np.complex128)
            self.builder.whole("prepare", state / np.linalg.norm(state), qubits[::-1], controls=controls)
        elif kind is cirq.DiagonalGate and qubits and not cirq.is_parameterized(gate):
            entries = np.exp(1j * np.array(gate.diag_angles_radians, np.float64))
            self.builder.whole("diagonal", entries, qubits[::-1], controls=controls)
        else:
            return kind in (cirq.IdentityGate, cirq.WaitGate)
        return True

    def _moves_states(self, op: Any, qubits: list[int], controls: Controls) -> bool:
        """Takes a permutation whole, with any phases, if the operation is one."""
        found = (
            _monomial(op) if 0 < len(qubits) <= _builder.MAX_TABLE_QUBITS and cirq.has_unitary(op) else None
        )
        if found is not None:
            images, phases = found
            if abs(phases - 1).max() > 1e-15:
                self.builder.whole("diagonal", phases, qubits[::-1], controls=controls)
            self.builder.whole("permutation", images, qubits[::-1], controls=controls)
        return found is not None

    def _unknown(self, op: Any, qubits: list[int], controls: Controls) -> None:
        is_wide = len(qubits) > _builder.MAX_MATRIX_QUBITS
        is_own = _has_own_unitary(op) or isinstance(op.gate, cirq.ArithmeticGate)
        if is_own and cirq.is_parameterized(op) and len(qubits) > _SMALL_MATRIX_QUBITS:
            _needs_values(repr(op))
        if is_own and (is_wide or isinstance(op.gate, cirq.ArithmeticGate)) and not cirq.is_parameterized(op):
            if not self._moves_states(op, qubits, controls):
                refuse(op, "it is too wide for a matrix, and is no permutation")
            return
        wide = len(qubits) > _SMALL_MATRIX_QUBITS and not (is_own or isinstance(op.gate, cirq.MatrixGate))
        parts = cirq.decompose_once(op, None) if wide or cirq.is_parameterized(op) else None
        # A decomposition may borrow qubits that the circuit lacks.
        if parts is not None and all(qubit in self.qubits for part in parts for qubit in part.qubits):
            if cirq.is_parameterized(op) and not _decomposes_exactly(op):
                _needs_values(repr(op))
            self._all(parts, controls)
        elif cirq.is_parameterized(op):
            _needs_values(repr(op))
        elif len(qubits) <= _builder.MAX_MATRIX_QUBITS and (matrix := cirq.unitary(op, None)) is not None:
            if qubits:
                try:
                    self.builder.whole("unitary", matrix, qubits[::-1], controls=controls)
                except InputError as error:
                    refuse(op, str(error))
            else:
                self.builder.gate("gphase", [np.angle(matrix[0, 0])], (), controls)
        elif not (wide or is_wide) and (parts := cirq.decompose_once(op, None)) is not None:
            self._all(parts, controls)
        elif 0 < len(qubits) <= _MAX_KRAUS_QUBITS and not controls.qubits and cirq.has_kraus(op):
            self.is_noisy = True
            self.builder.circuit.kraus(cirq.kraus(op), qubits[::-1])
        else:
            refuse(op, "" if cirq.has_unitary(op) else "it is not unitary")

    def _record(self, condition: Any, key: Any, index: int) -> Record:
        if str(key) not in self.records:
            raise ValueError(f"Measurement key {key} missing when testing classical control")
        record = self.records[str(key)][index]
        if record.gate.confusion_map:
            refuse(condition, "it reads a measurement that has a confusion map")
        return record

    def _spells(self, record: Record, value: int, mask: int = -1) -> int:
        """Whether the masked outcomes, the first the highest bit, are `value`."""
        places = enumerate(zip(record.bits[::-1], record.gate.full_invert_mask()[::-1], strict=True))
        kept = [(bit, (value >> place & 1) ^ flip) for place, (bit, flip) in places if mask >> place & 1]
        if value & ~(mask & (1 << len(record.bits)) - 1):
            return self.builder.constant(0)
        return self.builder.equals([bit for bit, _ in kept], sum(v << i for i, (_, v) in enumerate(kept)))

    def _condition(self, condition: Any) -> int:
        builder = self.builder
        if isinstance(condition, cirq.KeyCondition):
            return builder.negation(self._spells(self._record(condition, condition.key, condition.index), 0))
        if isinstance(condition, cirq.BitMaskKeyCondition):
            record = self._record(condition, condition.key, condition.index)
            mask = -1 if condition.bitmask is None else condition.bitmask
            same = self._spells(record, condition.target_value, mask)
            return same if condition.equal_target else builder.negation(same)
        # Any other is asked about every outcome.
        records = {key: self._record(condition, key, -1) for key in condition.keys}
        if sum(len(record.bits) for record in records.values()) > _MAX_CONDITION_BITS:
            refuse(condition, f"it reads more than {_MAX_CONDITION_BITS} bits")
        holds = builder.constant(0)
        for values in np.ndindex(*(1 << len(record.bits) for record in records.values())):
            store = cirq.ClassicalDataDictionaryStore()
            for (key, record), value in zip(records.items(), values, strict=True):
                digits = cirq.big_endian_int_to_bits(value, bit_count=len(record.bits))
                store.record_measurement(key, digits, cirq.LineQubit.range(len(digits)))
            if condition.resolve(store):
                tests = map(self._spells, records.values(), values)
                case = functools.reduce(lambda a, b: builder.compute("and", a, b), tests, builder.constant(1))
                holds = builder.compute("or", holds, case)
        return holds


def _decomposes_exactly(op: Any) -> bool:
    """Cirq lets a decomposition drop the global phase, so it is tried at a generic point."""
    if len(op.qubits) > _SMALL_MATRIX_QUBITS:
        return True
    point = {name: 0.1 + 0.0731 * index for index, name in enumerate(sorted(cirq.parameter_names(op)))}
    whole = cirq.unitary(cirq.resolve_parameters(op, point), None)
    if whole is None:
        return True
    parts = cirq.resolve_parameters(cirq.Circuit(cirq.decompose_once(op)), point)
    return bool(np.allclose(parts.unitary(op.qubits, op.qubits), whole, rtol=0, atol=1e-12))


def from_cirq(circuit: Any, qubit_order: Any = None) -> Circuit:
    """The same circuit, global phase included. Each symbol is a scalar parameter, in order of name.

    LineQubit(i) is qubit i. Other qubits, or all if `qubit_order` is given, are numbered in Cirq's order.
    Each measured qubit writes the next classical bit.
    """
    if not isinstance(circuit, cirq.AbstractCircuit):
        raise InputError(f"a cirq.Circuit is needed, but this is a {type(circuit).__name__}")
    order = cirq.QubitOrder.as_qubit_order(cirq.QubitOrder.DEFAULT if qubit_order is None else qubit_order)
    qubits = order.order_for(circuit.all_qubits())
    check_qubits(qubits)
    on_a_line = qubit_order is None and all(isinstance(q, cirq.LineQubit) and q.x >= 0 for q in qubits)
    numbers = {qubit: qubit.x if on_a_line else place for place, qubit in enumerate(qubits)}
    converter = Converter(circuit.all_operations(), numbers, sorted(cirq.parameter_names(circuit)))
    builder = converter.builder
    for record in (record for records in converter.records.values() for record in records):
        if record.gate.confusion_map:
            refuse(record.gate, "only ketjit.cirq.Simulator applies confusion maps")
        for bit in (b for b, flip in zip(record.bits, record.gate.full_invert_mask(), strict=True) if flip):
            builder.store(builder.negation(builder.load([bit])), bit)
    return builder.circuit
