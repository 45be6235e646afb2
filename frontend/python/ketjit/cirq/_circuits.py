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
from ketjit import _writer
from ketjit._circuit import Circuit
from ketjit._errors import InputError, UnsupportedError
from ketjit._writer import Writer, angle

# Up to here, an unknown gate's matrix costs less than most decompositions.
_SMALL_MATRIX_QUBITS = 3
_MAX_CONDITION_BITS = 12


class UnsupportedOperationError(UnsupportedError, TypeError, ValueError):
    """Cirq's own simulators raise TypeError for an operation, and ValueError for a qudit or a symbol."""


class NeedsValuesError(UnsupportedOperationError):
    """The circuit could be converted once its symbols were resolved."""


def refuse(op: Any, reason: str = "") -> NoReturn:
    raise UnsupportedOperationError(f"ketjit doesn't support {op!r}{reason and ': '}{reason}")


# The gates G**t, where G is its own inverse: the lines with {t} for pi t, and the half turns of global phase
# that each unit of t adds to those. The first qubit is {0}.
_POWERS: dict[type, tuple[str, float]] = {
    cirq.XPowGate: ("rx({t}) q{0}", 0.5),
    cirq.YPowGate: ("ry({t}) q{0}", 0.5),
    cirq.ZPowGate: ("p({t}) q{0}", 0),
    cirq.HPowGate: ("rotation(-0.25pi) Y{0}; p({t}) q{0}; rotation(0.25pi) Y{0}", 0),
    cirq.CZPowGate: ("cp({t}) q{0} q{1}", 0),
    cirq.CXPowGate: ("crx({t}) q{0} q{1}; p(halve({t})) q{0}", 0),
    cirq.CCZPowGate: ("cp({t}) q{0}=1 q{1} q{2}", 0),
    cirq.CCXPowGate: ("crx({t}) q{0}=1 q{1} q{2}; cp(halve({t})) q{0} q{1}", 0),
    cirq.XXPowGate: ("rxx({t}) q{0} q{1}", 0.5),
    cirq.YYPowGate: ("ryy({t}) q{0} q{1}", 0.5),
    cirq.ZZPowGate: ("rzz({t}) q{0} q{1}", 0.5),
    cirq.SwapPowGate: ("; ".join(f"r{p}{p}(halve({{t}})) q{{0}} q{{1}}" for p in "xyz"), 0.25),
    cirq.ISwapPowGate: ("; ".join(f"r{p}{p}(-halve({{t}})) q{{0}} q{{1}}" for p in "xy"), 0),
}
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
_ROTATIONS = {cirq.XPowGate: "rx({t}) q{0}", cirq.YPowGate: "ry({t}) q{0}", cirq.ZPowGate: "rz({t}) q{0}"}
_ROTATIONS |= {family: _POWERS[family][0] for family in (cirq.XXPowGate, cirq.YYPowGate, cirq.ZZPowGate)}
# Cirq's own subclasses, such as Rx, only fix the arguments. A user's might do anything.
_FAMILY = {
    kind: family
    for family in _POWERS
    for kind in (family, *family.__subclasses__())
    if kind.__module__.startswith("cirq.")
}

_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    sympy.Add: lambda *terms: functools.reduce(operator.add, terms),
    sympy.Mul: lambda *factors: functools.reduce(operator.mul, factors),
    sympy.Pow: operator.pow,
    sympy.Abs: abs,
    sympy.asin: np.arcsin,
    sympy.acos: np.arccos,
    sympy.atan: np.arctan,
    **{getattr(sympy, name): getattr(np, name) for name in ("sin", "cos", "tan", "exp", "log", "tanh")},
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
        if type(op.gate) in _FAMILY:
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


class Converter:
    """`qubits` numbers the circuit's qubits. `names` become scalar parameters, in that order."""

    def __init__(
        self, operations: Iterable[Any], qubits: Mapping[Any, int], names: Sequence[str] = ()
    ) -> None:
        self.writer, self.qubits = Writer(max(qubits.values(), default=0) + 1), qubits
        self.records: dict[str, list[Record]] = {}
        self._symbols = {name: self.writer.parameter(name) for name in names}
        for op in flatten(operations):
            self._operation(op, "")

    def _value(self, value: Any) -> Any:
        if not isinstance(value, sympy.Basic):
            return value
        if value.is_Symbol and value.name in self._symbols:  # Some gates do not report theirs.
            return self._symbols[value.name]
        if value.is_number and value.is_real:
            return float(value)
        if type(value) not in _FUNCTIONS:
            raise NeedsValuesError(f"ketjit cannot keep {value} symbolic; resolve it first")
        return _FUNCTIONS[type(value)](*map(self._value, value.args))

    def _half_turns(self, value: Any) -> str:
        return angle(self._value(value) * math.pi)

    def _write(self, forms: str, qubits: Sequence[int], controls: str, **angles: str) -> None:
        self.writer.lines += [form.format(*qubits, **angles) + controls for form in forms.split("; ")]

    def _power(self, family: type, exponent: Any, shift: float, qubits: Sequence[int], controls: str) -> None:
        if shift == -0.5 and family in _ROTATIONS:
            # cirq.rx(a) has the exponent a / pi, and SymPy cancels the two.
            radians = exponent * (sympy.pi if isinstance(exponent, sympy.Basic) else math.pi)
            self._write(_ROTATIONS[family], qubits, controls, t=angle(self._value(radians)))
            return
        forms, turns = _POWERS[family]
        t = self._value(exponent)
        if type(t) is not _writer.Expression and (name := _NAMED.get(family, {}).get(t)):
            self.writer.lines.append(name + "".join([f" q{qubit}" for qubit in qubits]) + controls)
            turns = 0
        else:
            self._write(forms, qubits, controls, t=self._half_turns(t))
        if turns + shift:
            self.writer.lines.append(f"gphase({self._half_turns(t * (turns + shift))}){controls}")

    def _phased_x(self, exponent: Any, axis: Any, shift: float, qubits: list[int], controls: str) -> None:
        self._power(cirq.ZPowGate, -axis, 0, qubits, controls)
        self._power(cirq.XPowGate, exponent, shift, qubits, controls)
        self._power(cirq.ZPowGate, axis, 0, qubits, controls)

    def _operation(self, op: Any, controls: str) -> None:
        gate, kind, qubits = op.gate, type(op.gate), [self.qubits[qubit] for qubit in op.qubits]
        if kind in _FAMILY:
            self._power(_FAMILY[kind], gate.exponent, gate.global_shift, qubits, controls)
        elif isinstance(gate, cirq.MeasurementGate):
            bits = list(range(self.writer.bits, self.writer.bits + len(qubits)))
            self.writer.bits += len(qubits)
            self.writer.lines += [f"measure q{q} -> c{bit}" for q, bit in zip(qubits, bits, strict=True)]
            self.records.setdefault(gate.key, []).append(Record(bits, gate))
        elif kind is cirq.ResetChannel:
            self.writer.lines.append(f"reset q{qubits[0]}")
        elif isinstance(op, cirq.ClassicallyControlledOperation):
            holds = self.writer.constant(1)
            for condition in sorted(op.classical_controls, key=str):
                holds = self.writer.compute("and", holds, self._condition(condition))
            with self.writer.block(f"if {holds}"):
                self._all([op.without_classical_controls()], controls)
        elif isinstance(op, cirq.ControlledOperation) or kind is cirq.ControlledGate:
            owner = op if isinstance(op, cirq.ControlledOperation) else gate
            count = cirq.num_qubits(owner.control_values)
            inner = op.sub_operation if owner is op else gate.sub_gate.on(*op.qubits[count:])
            for values in owner.control_values.expand():
                self._all([inner], controls + _writer.controls(qubits[:count], values))
        elif not self._known(gate, qubits, controls):
            self._unknown(op, qubits, controls)

    def _all(self, operations: Iterable[Any], controls: str) -> None:
        for op in flatten(operations):
            self._operation(op, controls)

    def _known(self, gate: Any, qubits: list[int], controls: str) -> bool:
        kind = type(gate)
        if kind is cirq.PhasedXPowGate:
            self._phased_x(gate.exponent, gate.phase_exponent, gate.global_shift, qubits, controls)
        elif kind is cirq.PhasedXZGate:
            self._phased_x(gate.x_exponent, gate.axis_phase_exponent, 0, qubits, controls)
            self._power(cirq.ZPowGate, gate.z_exponent, 0, qubits, controls)
        elif kind is cirq.FSimGate:
            forms = "rotation({a}) X{0} X{1}; rotation({a}) Y{0} Y{1}; phase(-({b})) q{0}=1 q{1}=1"
            self._write(
                forms, qubits, controls, a=angle(self._value(gate.theta)), b=angle(self._value(gate.phi))
            )
        elif kind is cirq.CSwapGate:
            self._write("cswap q{0} q{1} q{2}", qubits, controls)
        elif kind is cirq.PauliStringPhasorGate:
            string = gate.dense_pauli_string
            factors = "".join(f" {p}{q}" for p, q in zip(string, qubits, strict=True) if p != cirq.I)
            negative, positive = self._value(gate.exponent_neg), self._value(gate.exponent_pos)
            if factors:
                self.writer.lines.append(
                    f"rotation({self._half_turns(negative - positive)}){factors}{controls}"
                )
            phase = (negative + positive) / 2 if factors else positive
            self.writer.lines.append(f"phase({self._half_turns(phase)}){controls}")
        else:
            return kind in (cirq.IdentityGate, cirq.WaitGate)
        return True

    def _unknown(self, op: Any, qubits: list[int], controls: str) -> None:
        wide = len(qubits) > _SMALL_MATRIX_QUBITS and not isinstance(op.gate, cirq.MatrixGate)
        parts = cirq.decompose_once(op, None) if wide or cirq.is_parameterized(op) else None
        # A decomposition may borrow qubits that the circuit lacks.
        if parts is not None and all(qubit in self.qubits for part in parts for qubit in part.qubits):
            if cirq.is_parameterized(op) and not _decomposes_exactly(op):
                raise NeedsValuesError(f"ketjit cannot keep {op!r} symbolic; resolve it first")
            self._all(parts, controls)
        elif cirq.is_parameterized(op):
            raise NeedsValuesError(f"ketjit cannot keep {op!r} symbolic; resolve it first")
        elif len(qubits) <= _writer.MAX_MATRIX_QUBITS and (matrix := cirq.unitary(op, None)) is not None:
            line = _writer.matrix_line(matrix, qubits[::-1], controls) if qubits else None
            self.writer.lines.append(line or f"gphase({angle(np.angle(matrix[0, 0]))}){controls}")
        elif not wide and (parts := cirq.decompose_once(op, None)) is not None:
            self._all(parts, controls)
        else:
            refuse(op, "" if cirq.has_unitary(op) else "it is not unitary")

    def _record(self, condition: Any, key: Any, index: int) -> Record:
        if str(key) not in self.records:
            raise ValueError(f"Measurement key {key} missing when testing classical control")
        record = self.records[str(key)][index]
        if record.gate.confusion_map:
            refuse(condition, "it reads a measurement that has a confusion map")
        return record

    def _spells(self, record: Record, value: int, mask: int = -1) -> str:
        """Whether the masked outcomes, the first the highest bit, are `value`."""
        places = enumerate(zip(record.bits[::-1], record.gate.full_invert_mask()[::-1], strict=True))
        kept = [(bit, (value >> place & 1) ^ flip) for place, (bit, flip) in places if mask >> place & 1]
        if value & ~(mask & (1 << len(record.bits)) - 1):
            return self.writer.constant(0)
        return self.writer.equals([bit for bit, _ in kept], sum(v << i for i, (_, v) in enumerate(kept)))

    def _condition(self, condition: Any) -> str:
        writer = self.writer
        if isinstance(condition, cirq.KeyCondition):
            return writer.negation(self._spells(self._record(condition, condition.key, condition.index), 0))
        if isinstance(condition, cirq.BitMaskKeyCondition):
            record = self._record(condition, condition.key, condition.index)
            mask = -1 if condition.bitmask is None else condition.bitmask
            same = self._spells(record, condition.target_value, mask)
            return same if condition.equal_target else writer.negation(same)
        # Any other is asked about every outcome.
        records = {key: self._record(condition, key, -1) for key in condition.keys}
        if sum(len(record.bits) for record in records.values()) > _MAX_CONDITION_BITS:
            refuse(condition, f"it reads more than {_MAX_CONDITION_BITS} bits")
        holds = writer.constant(0)
        for values in np.ndindex(*(1 << len(record.bits) for record in records.values())):
            store = cirq.ClassicalDataDictionaryStore()
            for (key, record), value in zip(records.items(), values, strict=True):
                digits = cirq.big_endian_int_to_bits(value, bit_count=len(record.bits))
                store.record_measurement(key, digits, cirq.LineQubit.range(len(digits)))
            if condition.resolve(store):
                tests = map(self._spells, records.values(), values)
                case = functools.reduce(lambda a, b: writer.compute("and", a, b), tests, writer.constant(1))
                holds = writer.compute("or", holds, case)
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
    writer = converter.writer
    for record in (record for records in converter.records.values() for record in records):
        if record.gate.confusion_map:
            refuse(record.gate, "only ketjit.cirq.Simulator applies confusion maps")
        for bit in (b for b, flip in zip(record.bits, record.gate.full_invert_mask(), strict=True) if flip):
            writer.lines.append(f"store {writer.negation(writer.load([bit]))} c{bit} 1")
    return Circuit.from_qasm(writer.text(), "<cirq circuit>")
