"""Converts Qiskit's circuits. An instruction is known by its class or by Qiskit's own mark, never by name."""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from qiskit.circuit import library
from qiskit.circuit.classical import expr
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Clifford

from ketjit import _builder, _conversion
from ketjit._builder import UNCONTROLLED, Builder, Controls
from ketjit._circuit import Circuit
from ketjit._conversion import Options
from ketjit._errors import InputError
from ketjit._process import gates
from ketjit._program import Program
from ketjit.qiskit import _errors, _tables
from ketjit.qiskit._evolution import evolve
from ketjit.qiskit._expressions import Classical, UnsupportedInstructionError, refuse, substitute
from ketjit.qiskit._noise import Noise
from ketjit.qiskit._saves import Save
from qiskit import QuantumCircuit, transpile
from qiskit import circuit as qc

if TYPE_CHECKING:
    from numpy.typing import NDArray

_STANDARD = library.get_standard_gate_name_mapping()
# The library's name for each standard gate that it has.
_BUILT_IN = {name: name for name in gates() if name in _STANDARD}
_BUILT_IN |= {"global_phase": "gphase", "c3sx": "c3sqrtx", "rcccx": "rc3x"}
_STANDARD_CLASSES = {gate.base_class for gate in _STANDARD.values() if isinstance(gate, qc.Gate)}
_NUMBERS = {float}
_BASIS = ["u", "cx", "ccx", "swap"]
_MAX_UNROLLED = 1 << 25
# Aer runs these whole, so the gates of their definitions have no noise. Nor have those of any "mc..." gate.
_AERS_OWN = {*_STANDARD, "diagonal", "initialize", "multiplexer", "pauli", "unitary"}


class _Scope(NamedTuple):
    qubits: dict[Any, int]
    classical: Classical
    values: dict[Any, Any]  # of the parameters
    controls: Controls = UNCONTROLLED
    exits: tuple[int, int] | None = None  # the depths that `break` and `continue` leave
    noise: Noise | None = None


class _NeedsValuesError(UnsupportedInstructionError):
    """The circuit could be converted once its parameters were bound."""


class _SavesError(Exception):
    """The circuit has a save after a measurement, so it must be converted again, with `collapses`."""


class Converter:
    """`values` gives each parameter's angle.

    `from_zeros` says that the circuit will start from all zeros, and be run as it is. With `collapses`, even
    a measurement that nothing follows collapses the state. With `exact`, a PauliEvolutionGate is its
    exponential.
    """

    def __init__(
        self,
        circuit: Any,
        builder: Builder,
        values: dict[Any, Any],
        noise: Noise | None = None,
        *,
        from_zeros: bool,
        collapses: bool = False,
        exact: bool = False,
    ) -> None:
        self.builder, self._collapses, self._exact = builder, collapses, exact
        self.saves: list[Save] = []
        self.measures = self._is_random = self._is_noisy = False
        self._used: set[int] | None = set() if from_zeros else None
        for variable in circuit.iter_input_vars():
            refuse(f"the input variable '{variable.name}', which has no value")
        bits = {bit: index for index, bit in enumerate(circuit.clbits)}
        qubits = {qubit: index for index, qubit in enumerate(circuit.qubits)}
        self._body(circuit, _Scope(qubits, Classical(builder, bits, {}), values, noise=noise))

    def _gate(self, name: str, params: Sequence[Any], qubits: Sequence[int], scope: _Scope) -> None:
        if params and set(map(type, params)) != _NUMBERS:
            params = [
                substitute(p, scope.values) if isinstance(p, qc.ParameterExpression) else p for p in params
            ]
        self.builder.gate(name, params, qubits, scope.controls)

    def _body(self, circuit: Any, scope: _Scope) -> None:
        if type(phase := circuit.global_phase) is not float or phase:
            self._gate("gphase", [phase], [], scope)
        for variable in circuit.iter_declared_vars() if circuit.num_declared_vars else ():
            scope.classical.variables[variable] = self.builder.constant(0)
        number, used, noise = scope.qubits.__getitem__, self._used, scope.noise
        for item in circuit.data:
            qubits = list(map(number, item.qubits))
            if noise is not None and not (item.is_directive() or item.is_control_flow()):
                self._with_noise(item, qubits, scope, noise)
            elif item.is_standard_gate() and (name := _BUILT_IN.get(item.name)):
                self._gate(name, item.params, qubits, scope)
            elif item.is_directive() and item.name == "barrier":
                continue
            elif (
                item.name == "unitary"
                and len(qubits) <= _builder.MAX_MATRIX_QUBITS
                and (matrix := item.matrix) is not None
            ):  # Making its Python object would take longer than all the rest.
                self.builder.whole("unitary", matrix, qubits, controls=scope.controls)
            else:
                self._operation(item.operation, qubits, [scope.classical.bits[b] for b in item.clbits], scope)
            if used is not None:
                used.update(qubits)

    def _with_noise(self, item: Any, qubits: list[int], scope: _Scope, noise: Noise) -> None:
        """As in Aer, a gate's errors are found by its label if it has one."""
        name = item.name
        label = name if name in ("measure", "reset") else item.label or name
        error = noise.error(label, tuple(qubits))
        if item.is_standard_gate() and name in _BUILT_IN:
            self._gate(_BUILT_IN[name], item.params, qubits, scope)
        elif isinstance(op := item.operation, qc.Measure):
            self._channel(error, qubits, label)
            if readout := noise.readout(qubits[0]):
                self.builder.handle.channel("misread", readout, tuple(qubits))
            self._measure(qubits[0], scope.classical.bits[item.clbits[0]])
            return
        else:
            is_whole = error is not None or name in _AERS_OWN or name.startswith(("mc", "set_"))
            inner = scope._replace(noise=None) if is_whole or isinstance(op, qc.ControlledGate) else scope
            self._operation(op, qubits, [scope.classical.bits[bit] for bit in item.clbits], inner)
        self._channel(error, qubits, label)
        for relaxation in noise.relaxations(qubits[0]) if name == "delay" else ():
            time = item.params[0]
            time = substitute(time, scope.values) if isinstance(time, qc.ParameterExpression) else time
            self.builder.circuit.relax(*relaxation.rates(time, item.operation.unit), qubits[0])
            self._is_noisy = True

    def _channel(self, channel: Circuit | None, qubits: list[int], label: str) -> None:
        if channel is None:
            return
        if channel.num_qubits != len(qubits):
            refuse(f"an error on {channel.num_qubits} qubits for '{label}', which is on {len(qubits)}")
        self.builder.handle.compose(channel._handle, tuple(qubits))
        self._is_noisy = True

    def _inline(self, circuit: Any, qubits: list[int], bits: list[int], scope: _Scope) -> None:
        # A block may also name bits of the circuits around it.
        numbers = collections.ChainMap(
            dict(zip(circuit.clbits, bits, strict=True)), cast("dict[Any, int]", scope.classical.bits)
        )
        classical = Classical(self.builder, numbers, scope.classical.variables)
        self._body(circuit, _Scope(dict(zip(circuit.qubits, qubits, strict=True)), classical, *scope[2:]))

    def _are_zeros(self, qubits: list[int], scope: _Scope) -> bool:
        plain = not (self.builder.depth or scope.controls.qubits)
        return plain and self._used is not None and self._used.isdisjoint(qubits)

    def _operation(self, op: Any, qubits: list[int], bits: list[int], scope: _Scope) -> None:
        kind = getattr(op, "base_class", type(op))
        if kind in _STANDARD_CLASSES and op.name in _BUILT_IN:
            self._gate(_BUILT_IN[op.name], op.params, qubits, scope)
        elif isinstance(op, qc.Measure):
            self._measure(qubits[0], bits[0])
        elif isinstance(op, qc.Reset):
            self._is_random |= not self._are_zeros(qubits, scope)
            self.builder.handle.reset(qubits[0])
        elif isinstance(op, qc.ControlFlowOp):
            self._control_flow(op, qubits, bits, scope)
        elif isinstance(op, library.UnitaryGate):
            self._matrix(op, qubits, scope)
        elif isinstance(op, qc.ControlledGate) and _is_plainly_controlled(op):
            count = op.num_ctrl_qubits
            values = [op.ctrl_state >> place & 1 for place in range(count)]
            inner = scope._replace(controls=scope.controls.also(qubits[:count], values))
            if isinstance(op.base_gate, library.UGate) and len(op.params) == 4:  # CU's base lacks its phase.
                self._gate("u", op.params[:3], qubits[count:], inner)
                self._gate("gphase", op.params[3:], [], inner)
            else:
                self._operation(op.base_gate, qubits[count:], [], inner)
        elif isinstance(op, qc.BreakLoopOp | qc.ContinueLoopOp):
            if scope.exits is None:
                refuse(f"'{op.name}' outside a loop")
            self.builder.leave(scope.exits[isinstance(op, qc.ContinueLoopOp)])
        elif isinstance(op, qc.Store):
            scope.classical.store(op.lvalue, scope.classical.value(op.rvalue))
        elif op.name == "quantum_channel" and hasattr(op, "_quantum_error"):
            self._channel(_errors.channel_of(op._quantum_error), qubits, op.name)
        elif op.name in ("kraus", "superop") and op.params and not isinstance(op, qc.Gate):
            self._channel(
                Circuit(len(qubits)).kraus(_errors.kraus_matrices(op), range(len(qubits))), qubits, op.name
            )
        elif op.name == "roerror" and bits and op.params:
            _errors.confuse_bits(self.builder, op.params, bits)
        elif kind.__module__.startswith("qiskit_aer.library") and op.name.startswith(("save_", "set_")):
            (self._save if op.name.startswith("save_") else self._set)(op, qubits, scope)
        elif whole := _tables.whole_op(op, qubits, self._are_zeros(qubits, scope)):
            self._is_random |= whole[0] == "prepare" and not self._are_zeros(qubits, scope)
            self.builder.whole(*whole, controls=scope.controls)
        elif self._exact and isinstance(op, library.PauliEvolutionGate):
            time = (
                substitute(op.time, scope.values)
                if isinstance(op.time, qc.ParameterExpression)
                else float(op.time)
            )
            if not evolve(self.builder, op, time, qubits, scope.controls):
                raise _NeedsValuesError(f"'{op.name}' has no exact form until its time is bound")
        elif not isinstance(op, qc.Barrier | qc.Delay):
            self._composite(op, qubits, bits, scope)

    def _measure(self, qubit: int, bit: int) -> None:
        self._is_random = True
        if self._collapses:
            self.builder.observe(qubit, bit)
        else:
            self.measures = True
            self.builder.handle.measure(qubit, bit)

    def _save(self, op: Any, qubits: list[int], scope: _Scope) -> None:
        if self.builder.depth:
            refuse(f"'{op.name}' inside control flow")
        is_random = self._is_random or self.builder.writes_bits
        if is_random and not self._collapses:
            raise _SavesError
        self.saves.append(Save(op, qubits, copy.copy(self.builder.circuit), is_random, self._is_noisy))

    def _set(self, op: Any, qubits: list[int], scope: _Scope) -> None:
        builder, (value,) = self.builder, op.params
        if op.name == "set_unitary" and not (builder.depth or self._is_random):
            builder.handle.truncate(0)
            builder.whole("unitary", value, qubits)
            return
        self._is_random |= not self._are_zeros(qubits, scope)
        if op.name == "set_statevector":
            builder.whole("prepare", value, qubits)
        elif op.name == "set_density_matrix":
            builder.prepare_mixed(value, qubits)
        elif op.name == "set_stabilizer":
            for qubit in qubits:
                builder.handle.reset(qubit)
            self._inline(Clifford.from_dict(value).to_circuit(), qubits, [], scope)
        else:
            refuse(f"the instruction '{op.name}' here")

    def _matrix(self, op: Any, qubits: list[int], scope: _Scope) -> None:
        if not _fits_a_matrix(op):
            refuse(
                f"the matrix of '{op.name}', on {op.num_qubits} qubits; "
                f"the limit is {_builder.MAX_MATRIX_QUBITS}"
            )
        self.builder.whole("unitary", op.to_matrix(), qubits, controls=scope.controls)

    def _composite(self, op: Any, qubits: list[int], bits: list[int], scope: _Scope) -> None:
        is_symbolic = any(
            isinstance(p, qc.ParameterExpression) and p.parameters for p in getattr(op, "params", ())
        )
        has_matrix = isinstance(op, qc.Gate) and hasattr(op, "__array__") and _fits_a_matrix(op)
        # Qiskit's own simulation prefers the matrix, whose phase a user's definition need not have.
        if has_matrix and not op.base_class.__module__.startswith("qiskit."):
            definition = None
        else:
            try:
                definition = getattr(op, "definition", None)
            except (TypeError, ValueError, QiskitError):
                if not is_symbolic:
                    raise
                definition, has_matrix = None, True
        if definition is not None:
            self._inline(definition, qubits, bits, scope)
        elif has_matrix and is_symbolic:
            raise _NeedsValuesError(f"'{op.name}' is defined only once its parameters are bound")
        elif has_matrix:
            self._matrix(op, qubits, scope)
        else:
            self._inline(_synthesis(op), qubits, bits, scope)

    def _control_flow(self, op: Any, qubits: list[int], bits: list[int], scope: _Scope) -> None:
        builder, classical = self.builder, scope.classical
        if isinstance(op, qc.IfElseOp):
            with builder.block("if", classical.condition(op.condition)):
                for index, block in enumerate(op.blocks):
                    if index:
                        builder.handle.classical("else")
                    self._inline(block, qubits, bits, scope)
        elif isinstance(op, qc.WhileLoopOp):
            with builder.block("loop") as loop:
                with builder.block("if", builder.negation(classical.condition(op.condition))):
                    builder.leave(loop)
                with builder.block("scope") as turn:
                    self._inline(op.blocks[0], qubits, bits, scope._replace(exits=(loop, turn)))
        elif isinstance(op, qc.ForLoopOp):
            self._for_loop(op, qubits, bits, scope)
        elif isinstance(op, qc.SwitchCaseOp):
            with builder.block("scope") as switch:
                for cases, block in op.cases_specifier():
                    holds = builder.constant(int(qc.CASE_DEFAULT in cases))
                    for case in cases:
                        if case is not qc.CASE_DEFAULT:
                            holds = builder.compute("or", holds, classical.equals(op.target, int(case)))
                    with builder.block("if", holds):
                        self._inline(block, qubits, bits, scope)
                        builder.leave(switch)
        elif isinstance(op, qc.BoxOp):
            self._inline(op.blocks[0], qubits, bits, scope)
        else:
            refuse(f"the control flow '{op.name}'")

    def _for_loop(self, op: Any, qubits: list[int], bits: list[int], scope: _Scope) -> None:
        """It is unrolled. Without a jump it needs no blocks, and stays one stretch of gates."""
        indices, counter, body = op.params
        if isinstance(indices, expr.Expr) or len(indices) * len(body.data) > _MAX_UNROLLED:
            refuse(f"a loop over {indices}")
        block = self.builder.block if _jumps(body) else lambda _: contextlib.nullcontext(0)
        values = dict(scope.values)
        with block("scope") as loop:
            for index in indices:
                if isinstance(counter, expr.Var):
                    scope.classical.variables[counter] = self.builder.constant(
                        index % (1 << _builder.WORD_BITS)
                    )
                values[counter] = float(index)
                with block("scope") as turn:
                    self._inline(body, qubits, bits, scope._replace(values=values, exits=(loop, turn)))


def _fits_a_matrix(op: Any) -> bool:
    return bool(op.num_qubits <= _builder.MAX_MATRIX_QUBITS)


def _synthesis(op: Any) -> Any:
    """For what only the transpiler can define, such as a Clifford."""
    alone = QuantumCircuit(op.num_qubits, op.num_clbits)
    alone.append(op, alone.qubits, alone.clbits)
    # The transpiler knows a bare gate by its name.
    if type(op) not in (qc.Gate, qc.Instruction):
        with contextlib.suppress(QiskitError):
            alone = transpile(alone, basis_gates=_BASIS, optimization_level=0, qubits_initially_zero=False)
    if not all(item.is_standard_gate() for item in alone.data):
        refuse(f"the instruction '{op.name}', which is not a unitary gate and has no definition")
    return alone


def _jumps(body: Any) -> bool:
    return any(
        any(map(_jumps, item.operation.blocks))
        if item.is_control_flow() and hasattr(item.operation, "blocks")
        else item.name in ("break_loop", "continue_loop")
        for item in body.data
    )


def _is_plainly_controlled(op: Any) -> bool:
    """Others have work qubits, or a base whose definition is not updated when parameters are bound."""
    base = op.base_gate
    return op.num_qubits == op.num_ctrl_qubits + base.num_qubits and (
        base.base_class in _STANDARD_CLASSES or isinstance(base, library.UnitaryGate)
    )


def require_circuit(circuit: Any) -> None:
    if not isinstance(circuit, QuantumCircuit):
        raise InputError(f"a QuantumCircuit is needed, but this is a {type(circuit).__name__}")


def _convert(circuit: Any, noise: Noise | None, **settings: bool) -> Converter:
    """The circuit, with one array that holds `circuit.parameters`."""
    builder, parameters = Builder(max(circuit.num_qubits, 1), circuit.num_clbits), list(circuit.parameters)
    values = (
        dict(zip(parameters, builder.parameter("x", (len(parameters),)), strict=True)) if parameters else {}
    )
    try:
        return Converter(circuit, builder, values, noise, from_zeros=True, **settings)
    except _SavesError:
        return _convert(circuit, noise, **settings | {"collapses": True})


def batches(
    circuit: Any, rows: NDArray[Any], noise: Noise | None, **settings: bool
) -> Iterator[tuple[Converter, NDArray[Any]]]:
    """The circuit with all the rows of its parameters, or else a circuit for each row, in order."""
    try:
        converter = _convert(circuit, noise, **settings)
    except _NeedsValuesError:
        for row in rows:
            yield _convert(circuit.assign_parameters(row), noise, **settings), np.empty((1, 0))
    else:
        yield converter, rows


def sampler(converter: Converter, options: Options) -> Callable[[NDArray[Any], int, int], NDArray[np.uint8]]:
    """From parameters, shots and a seed, to (..., shots, bits). It compiles at its first call."""
    builder = converter.builder
    bits = builder.circuit.num_bits

    @functools.cache
    def program() -> Program:
        if not converter.measures:  # The library would sample the qubits and not the bits.
            builder.handle.measure(0, bits)
        return _conversion.program_of(builder, (), options)

    def sample(x: NDArray[Any], shots: int, seed: int) -> NDArray[np.uint8]:
        if not (converter.measures or builder.writes_bits):
            return np.zeros((*x.shape[:-1], shots, bits), np.uint8)
        return program().sample(x, shots, seed)[..., :bits]

    return sample


def from_qiskit(circuit: Any) -> Circuit:
    """The same circuit, global phase included. Qubits and bits keep their indices.

    Parameters keep the order of `circuit.parameters`. The elements that the circuit uses of a
    ParameterVector become one array.
    """
    require_circuit(circuit)
    builder = Builder(circuit.num_qubits, circuit.num_clbits)
    values: dict[Any, Any] = {}
    taken: set[str] = set()

    def declared_as(parameter: Any) -> tuple[str, bool]:
        is_element = isinstance(parameter, qc.ParameterVectorElement)
        return parameter.vector.name if is_element else parameter.name, is_element

    for (name, is_vector), group in itertools.groupby(circuit.parameters, declared_as):
        members = list(group)
        while name in taken:  # A scalar may share a vector's name.
            name += "_"
        taken.add(name)
        declared = builder.parameter(name, (len(members),) if is_vector else ())
        values.update(zip(members, declared if is_vector else [declared], strict=True))
    Converter(circuit, builder, values, from_zeros=False)
    return builder.circuit
