"""Building and reading circuits."""

from __future__ import annotations

import math
import os
import reprlib
import warnings
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ketjit import _convert, _native, _structures
from ketjit._channels import Channels
from ketjit._errors import InputError
from ketjit._gates import AngleLike
from ketjit._structures import Structure

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]


def _encode_path(path: Path) -> bytes:
    try:
        encoded = os.fsencode(path)
        if b"\0" not in encoded:
            return encoded
    except (TypeError, UnicodeError):
        pass
    raise InputError(f"{path!r} is not a path")


def _read(text: str | bytes, path: Path | None, form: str) -> _native.Circuit:
    place = None if path is None else _encode_path(path)
    if not isinstance(text, str | bytes):
        raise InputError(f"a circuit's source must be text, but is {reprlib.repr(text)}")
    return _native.read_circuit(
        text.encode(errors="surrogatepass") if isinstance(text, str) else text, place, form
    )


def _angle_array(angles: list[_native.Angle], shape: tuple[int, ...]) -> NDArray[Any]:
    array = np.fromiter(angles, object, len(angles)).reshape(shape)
    array.flags.writeable = False
    return array


class Circuit(Channels):
    """A list of operations on `qubits` qubits, which start at 0.

    Each method that appends returns the circuit, so calls chain. One that fails appends nothing.
    """

    __module__ = "ketjit"
    __slots__ = ("__weakref__",)

    def __init__(self, qubits: int) -> None:
        self._handle = _native.create_circuit(qubits)

    @classmethod
    def _wrap(cls, handle: _native.Circuit) -> Self:
        circuit = cls.__new__(cls)
        circuit._handle = handle
        return circuit

    @classmethod
    def _wrap_read(cls, handle: _native.Circuit) -> Self:
        if doubts := handle.warnings():
            warnings.warn(doubts.rstrip("\n"), stacklevel=3)
        return cls._wrap(handle)

    @classmethod
    def from_qasm(cls, text: str | bytes, path: Path | None = None) -> Self:
        """Reads OpenQASM or saved IR. `path` names the text in errors and anchors its includes."""
        return cls._wrap_read(_read(text, path, "any"))

    @classmethod
    def from_stim(cls, text: Any, path: Path | None = None) -> Self:
        """Reads Stim's format, or a `stim.Circuit`. `path` names the text in errors."""
        is_circuit = type(text).__module__.partition(".")[0] == "stim"
        return cls._wrap_read(_read(str(text) if is_circuit else text, path, "stim"))

    @classmethod
    def from_qir(cls, module: str | bytes, path: Path | None = None) -> Self:
        """Reads QIR, as text or as bitcode. `path` names it in errors."""
        return cls._wrap_read(_read(module, path, "qir"))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Reads a file of OpenQASM, saved IR, Stim or QIR."""
        return cls._wrap_read(_native.read_circuit(None, _encode_path(path)))

    @property
    def num_qubits(self) -> int:
        return self._handle.sizes()[0]

    @property
    def num_bits(self) -> int:
        """The classical bits."""
        return self._handle.sizes()[1]

    @property
    def num_detectors(self) -> int:
        return self._handle.parities()[0]

    @property
    def num_logical_observables(self) -> int:
        """Those of Stim's OBSERVABLE_INCLUDE."""
        return self._handle.parities()[1]

    @property
    def num_operations(self) -> int:
        return self._handle.sizes()[2]

    @property
    def parameter_shapes(self) -> dict[str, tuple[int, ...]]:
        """The declared names, in order."""
        return _convert.visible_shapes(self._handle.parameter_shapes(), self._handle.complex_parameters())

    @property
    def externs(self) -> dict[str, str]:
        """Each extern that the text declared, with its signature: `struct` letters, the result's first."""
        return self._handle.externs()

    def parameter(self, name: str) -> _native.Angle:
        """Declares a scalar, whose value each readout supplies."""
        return self._handle.add_parameter(name)[0]

    def parameters(self, name: str, shape: int | Sequence[int]) -> NDArray[Any]:
        """Declares an array, and returns a read-only NumPy array of its elements as angles."""
        lengths = _convert.integer_tuple(shape)
        return _angle_array(self._handle.add_parameter(name, *lengths), lengths)

    def angles(self, name: str) -> Any:
        """What `parameter` or `parameters` gave for a name, such as one from a file or from `compose`."""
        found = self._handle.find_parameter(name) if isinstance(name, str) else None
        if found is None:
            _convert.refuse_names({str(name): 0}, self._handle.parameter_shapes())
        number, shape = found
        angles = self._handle.angles(number, math.prod(shape))
        return _angle_array(angles, shape) if shape else angles[0]

    def state_input(self, name: str) -> Self:
        """Declares the initial state as a name of shape (2**n,), real or complex, to be differentiated."""
        self._handle.add_state_input(name)
        return self

    def gate(self, name: str, angles: Sequence[AngleLike], qubits: Iterable[int]) -> Self:
        """Appends a built-in gate by name. `ketjit.gates()` lists them."""
        self._handle.gate(name, len(angles), *angles, *qubits)
        return self

    def pauli_rotation(self, theta: AngleLike, paulis: str) -> Self:
        """exp(-i theta P / 2), for a Pauli string such as "X0 Y2"."""
        self._handle.pauli_rotation(theta, paulis)
        return self

    def unitary(self, matrix: ArrayLike, qubits: Iterable[int] | int) -> Self:
        """A unitary matrix on 1 to 10 qubits. The first qubit is its least significant bit."""
        targets = _convert.integer_tuple(qubits)
        self._handle.unitary(_convert.square_matrix(matrix, len(targets)), targets)
        return self

    def single_excitation(
        self, theta: AngleLike, source: int, target: int, *, fermionic: bool = True
    ) -> Self:
        """exp(theta (A - A^H) / 2) for A = a+(target) a(source), with Jordan-Wigner signs if `fermionic`."""
        self._handle.excitation(theta, (source, target), fermionic)
        return self

    def double_excitation(
        self, theta: AngleLike, p: int, q: int, r: int, s: int, *, fermionic: bool = True
    ) -> Self:
        """The same for A = a+(r) a+(s) a(q) a(p), which moves a pair from p and q to r and s."""
        self._handle.excitation(theta, (p, q, r, s), fermionic)
        return self

    def compose(self, other: Circuit, qubits: Iterable[int] | int | None = None) -> Self:
        """Appends `other`, with its qubit i on `qubits[i]`. Parameters of the same name are the same."""
        if not isinstance(other, Circuit):
            raise InputError(f"only a ketjit.Circuit can be composed, not a {type(other).__name__}")
        self._handle.compose(other._handle, None if qubits is None else _convert.integer_tuple(qubits))
        return self

    def inverse(self) -> Self:
        """A new circuit, with the same parameters, that undoes this one."""
        return self._wrap(self._handle.inverse())

    def controlled_by(self, qubits: Iterable[int] | int, values: Iterable[int] | int | None = None) -> Self:
        """Makes the last gate act only where each of `qubits` has its value (1, unless given)."""
        controls = _convert.integer_tuple(qubits)
        wanted = (1,) * len(controls) if values is None else _convert.integer_tuple(values)
        if any(value not in (0, 1) for value in wanted):
            raise InputError(f"a control's value must be 0 or 1, but the values are {values!r}")
        self._handle.control_last(controls, bytes(map(int, wanted)))
        return self

    def measure(
        self, qubit: int, bit: int | None = None, *, errors: Sequence[AngleLike] | None = None
    ) -> Self:
        """Measures into a classical bit, by default the one with the qubit's number.

        `errors` are the chances of reading 1 for 0, and 0 for 1. They change the bit, and not the qubit.
        """
        length = self.num_operations
        if errors is not None:
            self._handle.channel("misread", tuple(errors) if np.iterable(errors) else (errors,), (qubit,))
        try:
            self._handle.measure(qubit, qubit if bit is None else bit)
        except BaseException:
            self._handle.truncate(length)
            raise
        return self

    def reset(self, qubit: int) -> Self:
        self._handle.reset(qubit)
        return self

    def postselect(self, qubit: int, value: int) -> Self:
        """Measures a qubit, and keeps only the runs in which it is `value`."""
        self._handle.postselect(qubit, value)
        return self

    def if_bits(self, bits: Iterable[int] | int, value: int) -> AbstractContextManager[Structure]:
        """For a `with` statement, whose body acts only where `bits`, the first the lowest, spell `value`.

        Directly after `with c.if_bits(0, 1) as otherwise:`, a `with otherwise:` is its else.
        If a body raises, its operations are taken back.
        """
        return _structures.choice(self._handle, _structures.condition(bits, value))

    def while_bits(self, bits: Iterable[int] | int, value: int) -> Structure:
        """The same for a body that repeats for as long as the bits spell `value`."""
        return _structures.loop(self._handle, _structures.condition(bits, value), tests_first=True)

    def until_bits(self, bits: Iterable[int] | int, value: int) -> Structure:
        """The same for a body that runs once, and then again until the bits spell `value`."""
        return _structures.loop(self._handle, _structures.condition(bits, value), tests_first=False)

    def draw(self, columns: int = 100) -> str:
        """A text diagram, folded to `columns` characters (0 for no folding)."""
        return self._handle.draw(columns)

    def to_ir(self) -> str:
        """The circuit as saved IR, which `from_qasm` and `load` read in every later release."""
        return self._handle.print()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_qasm, (self.to_ir(),)

    def __repr__(self) -> str:
        qubits, _, operations = self._handle.sizes()
        return f"<ketjit.Circuit qubits={qubits} operations={operations}>"
