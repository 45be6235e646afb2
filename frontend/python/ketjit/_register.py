"""Qubits that take one gate at a time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self

import numpy as np

from ketjit import _convert, _native, _observables
from ketjit._circuit import Circuit
from ketjit._errors import InputError
from ketjit._gates import Gates
from ketjit._program import spell_options

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

Arguments = ParamSpec("Arguments")
_MOST_QUBITS = 1 << 20


def _queued(
    method: Callable[Concatenate[Circuit, Arguments], Circuit],
) -> Callable[Concatenate[Register, Arguments], Register]:
    @functools.wraps(method)
    def queue(register: Register, /, *arguments: Arguments.args, **named: Arguments.kwargs) -> Register:
        return register.apply(method(Circuit(_MOST_QUBITS), *arguments, **named))

    return queue


class Register(Gates):
    """Gates are queued, and run as one circuit when something is asked. `options` are those of `compile`.

    A call that fails changes nothing, and the register goes on working.
    """

    __module__ = "ketjit"
    __slots__ = ("__weakref__", "_dtype")
    _handle: _native.Register  # type: ignore[assignment]  # It has the one method that Gates calls.

    def __init__(self, seed: int | None = None, **options: Any) -> None:
        self._handle = _native.create_register(spell_options(options), seed)
        self._dtype = np.complex64 if options.get("precision") == "single" else np.complex128

    @property
    def qubits(self) -> list[int]:
        """Those that are allocated, in ascending order."""
        return list(memoryview(self._handle.allocated()).cast("I"))

    def allocate(self) -> int:
        """A qubit at 0, with the lowest number that is free."""
        return self._handle.allocate()

    def release(self, qubit: int) -> None:
        """Measures the qubit, and forgets it."""
        self._handle.collapse("release", qubit)

    def measure(self, qubit: int) -> int:
        """0 or 1. The state collapses."""
        return self._handle.collapse("measure", qubit)

    def reset(self, qubit: int) -> Self:
        self._handle.collapse("reset", qubit)
        return self

    def apply(
        self,
        circuit: Circuit,
        qubits: Iterable[int] | int | None = None,
        x: ArrayLike | Mapping[str, ArrayLike] = (),
    ) -> Self:
        """Queues a circuit of gates, resets and channels, with its qubit i on `qubits[i]`, or else on i.

        `x` has its parameters' values, in order or by name.
        """
        if not isinstance(circuit, Circuit):
            raise InputError(f"a register applies a ketjit.Circuit, not a {type(circuit).__name__}")
        if isinstance(x, Mapping):
            if x.keys() != circuit.parameter_shapes.keys():
                _convert.refuse_names(x, circuit.parameter_shapes)
            for name, shape in circuit.parameter_shapes.items():
                if np.shape(x[name]) != shape:
                    raise InputError(f"'{name}' must have the shape {shape}, but has {np.shape(x[name])}")
            x = [value for name in circuit.parameter_shapes for value in np.ravel(x[name])]
        targets = None if qubits is None else _convert.integer_tuple(qubits)
        self._handle.apply(circuit._handle, targets, _convert.numbers(x, "x", np.float64))
        return self

    gate = _queued(Circuit.gate)
    pauli_rotation = _queued(Circuit.pauli_rotation)
    unitary = _queued(Circuit.unitary)
    single_excitation = _queued(Circuit.single_excitation)
    double_excitation = _queued(Circuit.double_excitation)
    prepare = _queued(Circuit.prepare)
    diagonal = _queued(Circuit.diagonal)
    permutation = _queued(Circuit.permutation)
    multiplex = _queued(Circuit.multiplex)
    depolarize = _queued(Circuit.depolarize)
    pauli_channel = _queued(Circuit.pauli_channel)
    amplitude_damp = _queued(Circuit.amplitude_damp)
    phase_damp = _queued(Circuit.phase_damp)
    thermal_relax = _queued(Circuit.thermal_relax)
    relax = _queued(Circuit.relax)
    kraus = _queued(Circuit.kraus)

    def expectation(self, observable: Any) -> float:
        """Of one observable, in any form that `compile` takes."""
        return self._handle.expectation(*_observables.encode(_observables.read([observable])))

    def _read(self, name: str, qubits: Iterable[int] | int | None, axes: int, dtype: Any) -> NDArray[Any]:
        wanted = _convert.integer_tuple(self.qubits if qubits is None else qubits)
        out = _convert.empty((1 << len(wanted),) * axes, dtype)
        self._handle.read(name, out, wanted)
        return out

    def state(self) -> NDArray[Any]:
        """The amplitudes. The first of `qubits` is the least significant bit of an index."""
        return self._read("state", None, 1, self._dtype)

    def probabilities(self, qubits: Iterable[int] | int | None = None) -> NDArray[np.float64]:
        """The distribution of these qubits, or of all. The first named is the lowest bit."""
        return self._read("probabilities", qubits, 1, np.float64)

    def density_matrix(self, qubits: Iterable[int] | int | None = None) -> NDArray[np.complex128]:
        """The state reduced to these qubits, likewise."""
        return self._read("density_matrix", qubits, 2, np.complex128)

    def __repr__(self) -> str:
        return f"<ketjit.Register qubits={len(self.qubits)}>"
