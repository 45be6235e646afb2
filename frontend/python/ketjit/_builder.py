"""The C builder, in the terms that the frameworks' converters share.

It adds what `Circuit` leaves out: gates under any controls, variables, and structured control. A `Form` is
one line of a gate's definition, as the converters' tables hold it.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ketjit._circuit import Circuit

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

MAX_MATRIX_QUBITS = 10
MAX_TABLE_QUBITS = 26
WORD_BITS = 64


class Controls(NamedTuple):
    qubits: tuple[int, ...] = ()
    roles: str = ""  # a 0 or a 1 for each

    def also(self, qubits: Iterable[int], values: Iterable[Any]) -> Controls:
        return Controls((*self.qubits, *qubits), self.roles + "".join([str(int(value)) for value in values]))


UNCONTROLLED = Controls()


class Term(NamedTuple):
    """An angle of a form: one of the gate's own, whole or halved, or else a multiple of pi / 8."""

    source: int | None
    scale: float = 1

    def __neg__(self) -> Term:
        return Term(self.source, -self.scale)

    def __truediv__(self, divisor: int) -> Term:
        return Term(self.source, self.scale / divisor)


A, B, C, PI = Term(0), Term(1), Term(2), Term(None)


class Form(NamedTuple):
    """`places` are among the gate's qubits, or None for all. `roles` is as for kj_circuit_operation."""

    name: str
    angles: tuple[Term, ...] = ()
    places: tuple[int, ...] | None = None
    roles: str = ""


def named(name: str, *angles: Term, on: tuple[int, ...] | None = None) -> Form:
    return Form(name, angles, on)


def rotation(angle: Term, roles: Mapping[int, str]) -> Form:
    """`roles` gives places a Pauli, or a value that controls the op."""
    return Form("rotation", (angle,), tuple(roles), "".join(roles.values()))


def phase(angle: Term, roles: Mapping[int, str]) -> Form:
    return rotation(angle, roles)._replace(name="phase")


def absolute(angle: Any) -> Any:
    return np.sqrt(angle * angle)


def tanh(angle: Any) -> Any:
    return 1.0 - 2.0 / (np.exp(2.0 * angle) + 1.0)


def product_formula(terms: int, order: int, weight: float = 1) -> list[tuple[int, float]]:
    """One step of Suzuki's formula, as each rotation's term and its share of the time, in order."""
    if order == 1:
        return [(term, weight) for term in reversed(range(terms))]
    if order == 2:
        return [(term, weight / 2) for term in (*range(terms), *reversed(range(terms)))]
    share = 1 / (4 - 4 ** (1 / (order - 1)))
    outer = 2 * product_formula(terms, order - 2, share * weight)
    return outer + product_formula(terms, order - 2, (1 - 4 * share) * weight) + outer


def plain_name(name: str) -> str:
    """As a parameter may have."""
    return re.sub(r"[\x00-\x1f\x7f]", " ", name).replace("[", "(").replace("]", ")")


class Builder:
    """`depth` counts the structures that are open, which `leave` needs."""

    def __init__(self, qubits: int, bits: int = 0) -> None:
        self.circuit = Circuit(qubits)
        self.handle = self.circuit._handle
        self.handle.grow(qubits, bits)
        self.depth = 0
        self.has_tables = self.writes_bits = False

    def parameter(self, name: str, shape: tuple[int, ...] = ()) -> Any:
        """Declares a name, and gives its angle or an array of them."""
        plain = plain_name(name)
        return self.circuit.parameters(plain, shape) if shape else self.circuit.parameter(plain)

    def gate(
        self,
        name: str,
        angles: Sequence[Any],
        qubits: Sequence[int],
        controls: Controls = UNCONTROLLED,
        roles: str = "",
    ) -> None:
        if roles or controls.qubits or not qubits:
            roles = roles.ljust(len(qubits), "q") + controls.roles
            self.handle.operation(name, angles, roles, (*qubits, *controls.qubits))
        else:
            self.handle.gate(name, len(angles), *angles, *qubits)

    def _angle(self, term: Term, angles: Sequence[Any]) -> Any:
        if term.source is None:
            return self.handle.eighths(round(8 * term.scale))
        angle = angles[term.source]
        if abs(term.scale) != 1:
            angle = angle._halve() if hasattr(angle, "_halve") else angle / 2
        return -angle if term.scale < 0 else angle

    def forms(
        self,
        forms: Iterable[Form],
        angles: Sequence[Any],
        qubits: Sequence[int],
        controls: Controls = UNCONTROLLED,
    ) -> None:
        for name, terms, places, roles in forms:
            operands = qubits if places is None else [qubits[place] for place in places]
            self.gate(name, [self._angle(term, angles) for term in terms], operands, controls, roles)

    def whole(
        self, kind: str, table: ArrayLike, *qubits: Sequence[int], controls: Controls = UNCONTROLLED
    ) -> None:
        """`kind` is "unitary", or the method of `Circuit` for an op with a table."""
        getattr(self.circuit, kind)(table, *qubits)
        self.has_tables = True
        self.control_last(controls)

    def prepare_mixed(self, density: Any, qubits: Sequence[int]) -> None:
        """A mixed state is part of a pure one, on further qubits."""
        weights, vectors = np.linalg.eigh(density)
        more, width = int((weights > 1e-14).sum() - 1).bit_length(), self.circuit.num_qubits
        self.handle.grow(width + more, self.circuit.num_bits)
        purified = (vectors * np.sqrt(weights.clip(0)))[:, -(1 << more) :].T.ravel()
        self.whole("prepare", purified, [*qubits, *range(width, width + more)])

    def control_last(self, controls: Controls) -> None:
        if controls.qubits:
            self.handle.control_last(controls.qubits, bytes(map(int, controls.roles)))

    def compute(self, function: str, *operands: int) -> int:
        """A new variable, set to the function's result."""
        variable = self.handle.add_variable()
        self.handle.classical(function, variable, *operands)
        return variable

    def constant(self, value: int) -> int:
        return self.compute("constant", value)

    def load(self, bits: Sequence[int]) -> int:
        """Up to 64 classical bits as a number, the first its lowest bit."""
        if bits and list(bits) == list(range(bits[0], bits[0] + len(bits))):
            return self.compute("load", bits[0], len(bits))
        total = self.constant(0)
        for place, bit in enumerate(bits):
            shifted = self.compute("shift_left", self.load([bit]), self.constant(place))
            total = self.compute("or", total, shifted)
        return total

    def store(self, variable: int, bit: int) -> None:
        self.writes_bits = True
        self.handle.classical("store", variable, bit, 1)

    def observe(self, qubit: int, bit: int) -> None:
        """A measurement that collapses the state even if nothing follows it."""
        variable = self.handle.add_variable()
        self.handle.observe(qubit, variable)
        self.store(variable, bit)

    def equals(self, bits: Sequence[int], value: int) -> int:
        """Whether any number of classical bits spell `value`."""
        if len(bits) == value == 1:
            return self.load(bits)
        result = self.constant(int(value >> len(bits) == 0))
        for start in range(0, len(bits), WORD_BITS):
            word = self.constant(value >> start & (1 << WORD_BITS) - 1)
            same = self.compute("equal", self.load(bits[start : start + WORD_BITS]), word)
            result = self.compute("and", result, same)
        return result

    def negation(self, variable: int) -> int:
        return self.compute("equal", variable, self.constant(0))

    @contextlib.contextmanager
    def block(self, *head: Any) -> Iterator[int]:
        """Opens an "if" on a variable, a "loop" or a "scope". Gives the depth inside it, for `leave`."""
        self.handle.classical(*head)
        self.depth += 1
        yield self.depth
        self.depth -= 1
        self.handle.classical("end")

    def leave(self, depth: int) -> None:
        self.handle.classical("break", self.depth - depth + 1)
