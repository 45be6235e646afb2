"""The derivatives of a program."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

import numpy as np

from ketjit import _columns, _convert, _native
from ketjit._columns import Columns, Parameters
from ketjit._convert import Shape, empty
from ketjit._errors import InputError, TooLargeError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

Inputs: TypeAlias = "ArrayLike | Mapping[str, object] | None"
Names: TypeAlias = "Iterable[str] | None"
Qubits: TypeAlias = "Iterable[int] | None"
Array: TypeAlias = "NDArray[np.float64]"


def _options(method: str, options: dict[str, Any]) -> dict[str, str] | None:
    if method == "adjoint" and not options:
        return None
    given = {name: value for name, value in options.items() if value is not None}
    for name, value in given.items():
        if value == 0:  # The library would take it for the default.
            raise InputError(f"{name} must be positive, but is {value!r}")
    return {name: str(value) for name, value in {"method": method, **given}.items()}


def _cotangents(cotangent: ArrayLike, shape: Shape) -> Array:
    array = _convert.numbers(cotangent, "the cotangent", np.float64)
    if array.shape != shape:
        raise InputError(f"the cotangent must have the values' shape {shape}, but has {array.shape}")
    return array


def _is_named(x: Any) -> TypeGuard[Mapping[str, Any]]:
    return type(x) is dict or isinstance(x, Mapping)


class Derivatives:
    """The part of `Program` that differentiates. `x` and `initial_state` are as in any readout.

    `wrt` lists declared names or elements such as "w[2]", by default all; the W columns follow its order.
    The M values are the expectations, or with `probabilities=[qubits]` the distribution of those qubits.
    `method` is "adjoint", "parameter-shift", "finite-diff" or "spsa". All but the first take the options
    `shots` and `seed`; the last two `step`, `order` and `stencil`; and the last `directions`.
    """

    __slots__ = ("_handle", "_observables", "_parameters")
    _handle: _native.Program
    _observables: int
    _parameters: Parameters

    def _columns(self, wrt: Names, x: Inputs) -> Columns:
        try:
            parameters = self._parameters
        except AttributeError:
            shapes, state = self._handle.parameter_shapes(), self._handle.state_input()
            parameters = self._parameters = Parameters(shapes, state)
        return parameters.columns(wrt, x)

    def _values(self, probabilities: Qubits) -> tuple[int, NDArray[np.uint32] | None]:
        """How many values there are, and the qubits if they are probabilities."""
        if probabilities is None:
            return self._observables, None
        qubits = [_convert.integer(q, "a qubit", 2**32 - 1) for q in _convert.integer_tuple(probabilities)]
        if len(qubits) >= 60:
            raise TooLargeError(f"2**{len(qubits)} probabilities do not fit in memory")
        return 1 << len(qubits), np.array(qubits, np.uint32)

    def jacobian(
        self,
        x: Inputs = None,
        method: str = "adjoint",
        wrt: Names = None,
        *,
        initial_state: ArrayLike | None = None,
        probabilities: Qubits = None,
        seed: int | None = None,
        **options: Any,
    ) -> NDArray[Any]:
        """Each value's derivative by each column, (..., M, W)."""
        call = self._handle.bind(x, initial_state, seed)
        columns, (count, qubits) = self._columns(wrt, x), self._values(probabilities)
        entries, elements = columns.entries, columns.elements
        result = empty((*call.batch, count, len(elements)))
        call.derive("jacobian", _options(method, options), 0, elements, qubits, None, None, None, result)
        parts = {entry.key for entry in entries if entry.imaginary}
        if not parts:
            return result
        real = [entry for entry in entries if not entry.imaginary]
        is_complex = np.repeat([entry.key in parts for entry in real], [entry.size for entry in real])
        joined = result[..., : len(is_complex)].astype(np.complex128)
        joined.imag[..., is_complex] = result[..., len(is_complex) :]
        return joined

    def vjp(
        self,
        x: Inputs,
        cotangent: ArrayLike,
        wrt: Names = None,
        *,
        method: str = "adjoint",
        initial_state: ArrayLike | None = None,
        probabilities: Qubits = None,
        seed: int | None = None,
        **options: Any,
    ) -> tuple[Array, Any]:
        """The values, and the gradient of their sum weighted by `cotangent`, which has their shape.

        The gradient is (..., W). If `x` is a dict, it is a dict by the names in `wrt`, and each entry is
        summed over the axes that its input was broadcast along.
        """
        call = self._handle.bind(x, initial_state, seed)
        batch, (count, qubits) = call.batch, self._values(probabilities)
        weights = _cotangents(cotangent, (*batch, count))
        values = empty(weights.shape)
        columns, settings = self._columns(wrt, x), _options(method, options)
        if not _is_named(x):
            result = empty((*batch, len(columns.elements)))
            call.derive("vjp", settings, 0, columns.elements, qubits, weights, None, values, result)
            return values, result
        layout = columns.layout(x, batch)
        elements, result = layout.columns.elements, empty((layout.length,))
        call.derive("vjp", settings, layout.summed, elements, qubits, weights, None, values, result)
        return values, layout.to_dict(result)

    def jvp(
        self,
        x: Inputs,
        tangent: ArrayLike | Mapping[str, ArrayLike],
        wrt: Names = None,
        *,
        method: str = "adjoint",
        initial_state: ArrayLike | None = None,
        probabilities: Qubits = None,
        seed: int | None = None,
        **options: Any,
    ) -> tuple[Array, Array]:
        """The values and their change along `tangent`, both (..., M).

        The tangent is a dict, in which a name left out is zero, or an array (..., W).
        """
        call = self._handle.bind(x, initial_state, seed)
        count, qubits = self._values(probabilities)
        columns = self._columns(tangent if isinstance(tangent, Mapping) and wrt is None else wrt, x)
        vectors = _tangents(tangent, columns, call.batch)
        values, changes = empty((*call.batch, count)), empty((*call.batch, count))
        call.derive(
            "jvp", _options(method, options), 0, columns.elements, qubits, None, vectors, values, changes
        )
        return values, changes

    def hvp(
        self,
        x: Inputs,
        cotangent: ArrayLike,
        tangent: ArrayLike | Mapping[str, ArrayLike],
        wrt: Names = None,
        *,
        initial_state: ArrayLike | None = None,
        probabilities: Qubits = None,
    ) -> Any:
        """The change of `vjp`'s gradient along `tangent`, in the same form: a Hessian-vector product.

        The tangent is as in `jvp`. If both it and `x` are dicts, it may name what `wrt` does not.
        """
        call = self._handle.bind(x, initial_state, None)
        batch, (count, qubits) = call.batch, self._values(probabilities)
        weights = _cotangents(cotangent, (*batch, count))
        columns = self._columns(wrt, x)
        if not _is_named(x):
            vectors, result = _tangents(tangent, columns, batch), empty((*batch, len(columns.elements)))
            call.derive("hvp", None, 0, columns.elements, qubits, weights, vectors, None, result)
            return result
        if not isinstance(tangent, Mapping):
            tangent = _split(_tangents(tangent, columns, batch), columns)
        wanted = dict.fromkeys(entry.key for entry in columns.entries)
        if others := [name for name in tangent if name not in wanted]:
            columns = self._columns(
                [*(entry.key for entry in columns.entries if not entry.imaginary), *others], x
            )
        layout = columns.layout(x, batch)
        vectors, result = _tangents(tangent, layout.columns, batch), empty((layout.length,))
        call.derive(
            "hvp", None, layout.summed, layout.columns.elements, qubits, weights, vectors, None, result
        )
        products = layout.to_dict(result)
        return {name: products[name] for name in wanted}

    def hessian(
        self,
        x: Inputs = None,
        wrt: Names = None,
        *,
        initial_state: ArrayLike | None = None,
        probabilities: Qubits = None,
    ) -> Array:
        """Each value's exact second derivatives, (..., M, W, W)."""
        call = self._handle.bind(x, initial_state, None)
        columns, (count, qubits) = _real(self._columns(wrt, x), "a Hessian"), self._values(probabilities)
        result = empty((*call.batch, count, len(columns.elements), len(columns.elements)))
        call.derive("hessian", None, 0, columns.elements, qubits, None, None, None, result)
        return result

    def metric(self, x: Inputs = None, wrt: Names = None, *, initial_state: ArrayLike | None = None) -> Array:
        """The Fubini-Study metric of the final state, (..., W, W): a quarter of its Fisher information."""
        call = self._handle.bind(x, initial_state, None)
        elements = self._columns(wrt, x).elements
        result = empty((*call.batch, len(elements), len(elements)))
        call.derive("metric", None, 0, elements, None, None, None, None, result)
        return result

    def variance(self, x: Inputs = None, *, initial_state: ArrayLike | None = None) -> Array:
        """Each observable's variance, (..., M)."""
        call = self._handle.bind(x, initial_state, None)
        result = empty((*call.batch, self._observables))
        call.derive("variance", None, 0, None, None, None, None, None, result)
        return result


def _real(columns: Columns, what: str) -> Columns:
    for entry in columns.entries:
        if entry.imaginary:
            raise InputError(f"{entry.name!r} is complex, so {what} cannot have columns for it")
    return columns


def _tangents(tangent: Any, columns: Columns, batch: Shape) -> Array:
    if not isinstance(tangent, Mapping):
        size = len(_real(columns, "a tangent that is not a dict").elements)
        return _columns.flat_vectors(tangent, "the tangent", size, batch)
    keys = {entry.key for entry in columns.entries}
    if unknown := [name for name in tangent if name not in keys]:
        raise InputError(f"the tangent names {unknown[0]!r}, but wrt does not")
    return _columns.from_dict(tangent, columns, batch)


def _split(vectors: Array, columns: Columns) -> dict[str, Array]:
    parts = np.split(vectors, np.cumsum([entry.size for entry in columns.entries]), axis=-1)
    return {
        entry.key: part.reshape(vectors.shape[:-1] + entry.shape)
        for entry, part in zip(columns.entries, parts, strict=False)
    }
