"""Reads observables in each form that users have them. No framework is imported here."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Iterator
from itertools import starmap
from numbers import Integral, Number
from typing import TYPE_CHECKING, Any

from ketjit import _convert
from ketjit._errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# What sums of Hermitian terms leave behind in the imaginary parts.
_ROUNDING = 1e-12


class Hermitian:
    """An observable given as a matrix on up to 8 qubits. The first qubit is its least significant bit."""

    __module__ = "ketjit"

    def __init__(self, matrix: ArrayLike, qubits: Iterable[int] | int) -> None:
        self.qubits = _convert.integer_tuple(qubits)
        self.matrix = _convert.square_matrix(matrix, len(self.qubits)).copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.matrix, self.qubits)

    def __repr__(self) -> str:
        return f"<ketjit.Hermitian qubits={self.qubits}>"


class Projector:
    """An observable that is 1 where each of `qubits` has its entry in `values`, and 0 elsewhere."""

    __module__ = "ketjit"

    def __init__(self, values: Iterable[int] | int, qubits: Iterable[int] | int) -> None:
        self.values, self.qubits = _convert.integer_tuple(values), _convert.integer_tuple(qubits)
        if any(value not in (0, 1) for value in self.values):
            raise InputError(f"a projector's values must be 0 or 1, but are {reprlib.repr(values)}")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.values, self.qubits)

    def __repr__(self) -> str:
        return f"ketjit.Projector({self.values}, {self.qubits})"


Operator = str | Hermitian | Projector
Terms = list[tuple[float, Operator]]


def _word(factors: Iterable[tuple[Any, Any]]) -> str:
    words = []
    for qubit, pauli in factors:
        if not isinstance(qubit, Integral):
            raise InputError(f"an observable's qubits must be integers, but one is {qubit!r}")
        words.append(f"{pauli}{qubit}")
    return " ".join(words)


def _qiskit_terms(operator: Any) -> Iterator[tuple[Any, str]]:
    if hasattr(operator, "as_paulis"):  # A SparseObservable may hold projectors.
        operator = operator.as_paulis()
    elif not hasattr(operator, "to_sparse_list"):
        from qiskit.quantum_info import SparsePauliOp

        operator = SparsePauliOp(operator)
    for paulis, qubits, coefficient in operator.to_sparse_list():
        yield coefficient, _word(zip(qubits, paulis, strict=True))


def _pennylane_terms(operator: Any) -> Iterator[tuple[Any, str]]:
    for word, coefficient in operator.pauli_rep.items():
        yield coefficient, _word(word.items())


def _cirq_terms(operator: Any) -> Iterator[tuple[Any, str]]:
    for string in [operator] if hasattr(operator, "coefficient") else operator:
        yield string.coefficient, _word((getattr(qubit, "x", qubit), p) for qubit, p in string.items())


def _openfermion_terms(operator: Any) -> Iterator[tuple[Any, str]]:
    for factors, coefficient in operator.terms.items():
        yield coefficient, _word(factors)


_FRAMEWORKS = {
    "qiskit": _qiskit_terms,
    "pennylane": _pennylane_terms,
    "cirq": _cirq_terms,
    "openfermion": _openfermion_terms,
}


def _framework(value: Any) -> str | None:
    packages = (base.__module__.partition(".")[0] for base in type(value).__mro__)
    return next((package for package in packages if package in _FRAMEWORKS), None)


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2 and isinstance(value[1], Operator)


def _pairs(observable: Any, name: str) -> list[Any]:
    if framework := _framework(observable):
        try:
            return list(_FRAMEWORKS[framework](observable))
        except InputError:
            raise
        except Exception as error:  # Each framework has its own.
            raise InputError(f"{name} is not a sum of Pauli strings: {reprlib.repr(observable)}") from error
    pairs = list(observable) if isinstance(observable, Iterable) else [observable]
    if all(map(_is_pair, pairs)):
        return pairs
    advice = ""
    if _is_pair(observable) and isinstance(pairs[0], Number):
        advice = "; for one sum of such pairs, write observables=[[(coefficient, text), ...]]"
    raise InputError(
        f"{name} must be text, a list of (coefficient, text) pairs or a framework's Pauli sum, "
        f"but is {reprlib.repr(observable)}{advice}"
    )


def _real(coefficient: Any, name: str) -> float:
    try:
        number = complex(coefficient)
        if abs(number.imag) <= _ROUNDING * max(1.0, abs(number.real)):
            return number.real
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"the coefficients of {name} must be real numbers, but one is {coefficient!r}")


def _terms(observable: Any, name: str) -> Terms:
    if isinstance(observable, Operator):
        return [(1.0, observable)]
    return [
        (_real(scale, name), (term.strip() or "1") if isinstance(term, str) else term)
        for scale, term in _pairs(observable, name)
    ]


def read(observables: Any) -> list[Terms]:
    """Each observable as plain pairs. One on its own stands for a list of one."""
    if observables is None:
        return []
    if isinstance(observables, str) or _framework(observables) or not isinstance(observables, Iterable):
        observables = [observables]
    return [_terms(observable, f"observables[{index}]") for index, observable in enumerate(observables)]


def _encode_term(scale: float, term: Operator) -> tuple[str, float, Any, tuple[int, ...]]:
    if isinstance(term, str):
        return "t", scale, term.encode(errors="surrogatepass"), ()
    if isinstance(term, Hermitian):
        return "m", scale, term.matrix, term.qubits
    return "p", scale, bytes(map(int, term.values)), term.qubits


def encode(sums: list[Terms]) -> list[Any]:
    """As the extension's `compile` takes them."""
    return [(f"observables[{i}]", [*starmap(_encode_term, terms)]) for i, terms in enumerate(sums)]
