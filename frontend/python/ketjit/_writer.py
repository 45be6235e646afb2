"""Writes a circuit as saved IR, for the frameworks' converters.

The text can say what `Circuit`'s methods cannot, classical control, and it is its own cache key.
"""

from __future__ import annotations

import contextlib
import functools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

from ketjit import _convert, _observables
from ketjit._circuit import Circuit
from ketjit._errors import InputError
from ketjit._program import Program, compile

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

MAX_MATRIX_QUBITS = 10
WORD_BITS = 64
# The text of an expression in complex numbers. Frameworks make some that no gate then uses.
_COMPLEX = "complex"

# A sum as (coefficient, term) pairs. A term is text, ("matrix", bytes, qubits) or ("projector", values,
# qubits), so that the whole can be a key.
Observable: TypeAlias = tuple[tuple[float, Any], ...]
Options: TypeAlias = tuple[tuple[str, Any], ...]


def angle(value: Any) -> str:
    """A number or an expression as text. The library decides which numbers are structure."""
    if type(value) is Expression:
        if value.text == _COMPLEX:
            raise InputError("an angle must be real, but this one is computed with complex numbers")
        return value.text
    number = value if type(value) is float else _convert.angle(value)
    if not math.isfinite(number):
        raise InputError(f"an angle must be a finite number, but is {number}")
    return repr(number)


def _is_complex(value: Any) -> bool:
    return value.text == _COMPLEX if type(value) is Expression else isinstance(value, complex)


def _operator(form: str) -> Callable[..., Expression]:
    def apply(self: Expression, *others: Any) -> Any:
        if others and isinstance(others[0], np.ndarray):  # NumPy then applies it to each element.
            return NotImplemented
        if self.text == _COMPLEX or any(map(_is_complex, others)):
            return Expression(self.writer, _COMPLEX)
        operands = [o.text if type(o) is Expression else f"({_convert.angle(o)!r})" for o in others]
        return self.writer.define(form.format(self.text, *operands))

    return apply


class Expression:
    """An angle that depends on parameters. NumPy's functions find the methods of their own names."""

    __slots__ = ("text", "writer")

    def __init__(self, writer: Writer, text: str) -> None:
        self.writer, self.text = writer, text

    __add__, __radd__ = _operator("{0} + {1}"), _operator("{1} + {0}")
    __sub__, __rsub__ = _operator("{0} - {1}"), _operator("{1} - {0}")
    __mul__, __rmul__ = _operator("{0} * {1}"), _operator("{1} * {0}")
    __truediv__, __rtruediv__ = _operator("{0} / {1}"), _operator("{1} / {0}")
    __pow__, __rpow__ = _operator("power({0}, {1})"), _operator("power({1}, {0})")
    __neg__, __abs__ = _operator("-{0}"), _operator("sqrt({0} * {0})")
    sin, cos, tan = _operator("sin({0})"), _operator("cos({0})"), _operator("tan({0})")
    arcsin, arccos, arctan = _operator("asin({0})"), _operator("acos({0})"), _operator("atan({0})")
    exp, log, sqrt = _operator("exp({0})"), _operator("log({0})"), _operator("sqrt({0})")
    tanh = _operator("1.0 - 2.0 / (exp(2.0 * {0}) + 1.0)")

    def conjugate(self) -> Expression:
        return self

    __pos__ = conjugate

    def __bool__(self, *_: object) -> NoReturn:
        raise InputError(
            "the function branches on a traced value, or compares one, but a traced value is unknown until "
            "the program runs; pass what decides the circuit's structure as a keyword argument"
        )

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __bool__

    def __float__(self) -> NoReturn:
        raise InputError(
            "a traced value is used as a plain number, but it is unknown until the program runs; use NumPy's "
            "functions on it (np.sin, not math.sin), and pass counts and wires as keyword arguments"
        )

    __int__ = __index__ = __complex__ = __float__

    def __deepcopy__(self, memo: object) -> Expression:
        return self

    def __repr__(self) -> str:
        return f"<traced {self.text}>"


def controls(qubits: Iterable[int], values: Iterable[Any]) -> str:
    return "".join(f" q{qubit}={int(value)}" for qubit, value in zip(qubits, values, strict=True))


def matrix_line(matrix: ArrayLike, qubits: Sequence[int], controlled: str = "") -> str:
    """The first qubit is the matrix's least significant bit."""
    entries = _convert.square_matrix(matrix, len(qubits)).ravel().tolist()
    numbers = ",".join([f"{z.real!r}{z.imag:+}i" for z in entries])
    return f"matrix {' '.join(f'q{qubit}' for qubit in qubits)}{controlled} [{numbers}]"


class Writer:
    """`lines` holds the operations. `depth` counts the blocks that are open, which `break` needs."""

    def __init__(self, qubits: int, bits: int = 0) -> None:
        self.qubits, self.bits = qubits, bits
        self.lines: list[str] = []
        self.depth = 0
        self._declarations: list[str] = []
        self._variables = 0

    def parameter(self, name: str, shape: tuple[int, ...] = ()) -> Any:
        """Declares a name, and gives its expression or an array of them."""
        plain = re.sub(r"[\x00-\x1f\x7f]", " ", name).replace("[", "(").replace("]", ")")
        quoted = '"' + plain.replace("\\", r"\x5c").replace('"', r"\x22") + '"'
        self._declarations.append(f"parameter {quoted}{list(shape) if shape else ''}")
        if not shape:
            return Expression(self, quoted)
        elements = [Expression(self, f"{quoted}{list(index)}") for index in np.ndindex(shape)]
        return np.fromiter(elements, object, len(elements)).reshape(shape)

    def define(self, text: str) -> Expression:
        name = f"%{len(self._declarations)}"
        self._declarations.append(f"{name} = {text}")
        return Expression(self, name)

    def compute(self, function: str, *operands: object) -> str:
        """A new variable, set to the function's result."""
        name = f"v{self._variables}"
        self._variables += 1
        self.lines.append(f"{name} = {function} {' '.join(map(str, operands))}")
        return name

    def constant(self, value: int) -> str:
        return self.compute("constant", value)

    def load(self, bits: Sequence[int]) -> str:
        """Up to 64 classical bits as a number, the first its lowest bit."""
        if bits and list(bits) == list(range(bits[0], bits[0] + len(bits))):
            return self.compute("load", f"c{bits[0]}", len(bits))
        total = self.constant(0)
        for place, bit in enumerate(bits):
            shifted = self.compute("shift_left", self.load([bit]), self.constant(place))
            total = self.compute("or", total, shifted)
        return total

    def equals(self, bits: Sequence[int], value: int) -> str:
        """Whether any number of classical bits spell `value`."""
        result = self.constant(int(value >> len(bits) == 0))
        for start in range(0, len(bits), WORD_BITS):
            word = self.constant(value >> start & (1 << WORD_BITS) - 1)
            same = self.compute("equal", self.load(bits[start : start + WORD_BITS]), word)
            result = self.compute("and", result, same)
        return result

    def negation(self, variable: str) -> str:
        return self.compute("equal", variable, self.constant(0))

    @contextlib.contextmanager
    def block(self, head: str) -> Iterator[int]:
        """Gives the depth inside the block, for `leave`."""
        self.lines.append(head + " {")
        self.depth += 1
        yield self.depth
        self.depth -= 1
        self.lines.append("}")

    def leave(self, depth: int) -> None:
        self.lines.append(f"break {self.depth - depth + 1}")

    def text(self) -> str:
        head = f"ketjit-ir 1\nqubits {self.qubits}\nbits {self.bits}\nvariables {self._variables}"
        return "\n".join([head, *self._declarations, *self.lines, ""])


def _term(term: Any) -> _observables.Operator:
    if isinstance(term, str):
        return term
    kind, data, qubits = term
    if kind == "projector":
        return _observables.Projector(data, qubits)
    return _observables.Hermitian(np.frombuffer(data, np.complex128).reshape(1 << len(qubits), -1), qubits)


def compile_text(text: str, observables: Sequence[Observable], options: Options) -> Program:
    sums = [[(scale, _term(term)) for scale, term in terms] for terms in observables]
    return compile(Circuit.from_qasm(text, "<converted circuit>"), sums, **dict(options))


cached_program = functools.lru_cache(maxsize=32)(compile_text)


def options_for(dtype: Any, options: dict[str, Any]) -> Options:
    """The options of `compile`, checked, with the precision of `dtype` unless that is None."""
    if dtype is not None:
        if np.dtype(dtype) not in (np.complex64, np.complex128):
            raise InputError(f"the type of an amplitude must be complex64 or complex128, but is {dtype}")
        options = {"precision": "single" if np.dtype(dtype) == np.complex64 else "double", **options}
    compile(Circuit(1), **options)
    return tuple(sorted(options.items()))


def draw_seed(generator: np.random.Generator) -> int:
    return int(generator.bit_generator.random_raw())


def normalised(states: ArrayLike, dtype: Any) -> NDArray[Any]:
    """Frameworks accept states that were normalised in single precision; the library is stricter."""
    array = np.asarray(states, np.complex128)
    norms = np.linalg.norm(array, axis=-1, keepdims=True)
    return np.asarray(array / np.where(abs(norms - 1) < 1e-4, norms, 1), dtype)
