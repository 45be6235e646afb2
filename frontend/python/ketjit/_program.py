"""Compiling, and reading results out of a program.

Every readout binds its inputs with `_handle.bind`, which broadcasts them and gives the batch axes.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, overload

import numpy as np

from ketjit import _convert, _cuda, _externs, _native, _observables
from ketjit._circuit import Circuit
from ketjit._convert import empty
from ketjit._derivatives import Derivatives, Inputs, Names, Qubits, _options
from ketjit._errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

States: TypeAlias = "NDArray[np.complexfloating[Any, Any]]"

_COUNTS = ("kernels_compiled", "kernels_loaded", "threads", "state_bytes", "passes", "kernels", "launches")
_RANK_COUNTS = ("bytes_exchanged", "exchange_bytes", "rank_bytes")
_MEASURES = (
    "compile_seconds",
    "optimize_seconds",
    "plan_seconds",
    "run_seconds",
    "arithmetic",
    "traffic_bytes",
)


def _nested(items: list[Any], shape: tuple[int, ...]) -> Any:
    if not shape:
        return items[0]
    step = math.prod(shape[1:])
    return [_nested(items[i * step : (i + 1) * step], shape[1:]) for i in range(shape[0])]


def _same_memory(a: NDArray[Any], b: NDArray[Any]) -> bool:
    return a.__array_interface__ == b.__array_interface__


class Program(Derivatives):
    """A compiled circuit, made by `ketjit.compile`. Threads may share it.

    In each readout, `x` is an array whose last axis holds the elements of `parameter_names`, or a dict by
    declared name. `initial_state` has the shape (..., 2**n). Their other axes are batch axes, which
    broadcast as in NumPy and lead the result.
    """

    __module__ = "ketjit"
    __slots__ = (
        "__weakref__",
        "_bits",
        "_callbacks",
        "_dtype",
        "_externs",
        "_options",
        "_parities",
        "_terms",
    )

    def __init__(
        self,
        circuit: Circuit,
        observables: Any,
        options: dict[str, Any],
        externs: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(circuit, Circuit):
            raise InputError(f"only a ketjit.Circuit can be compiled, not a {type(circuit).__name__}")
        self._terms, self._options = _observables.read(observables), options
        self._handle = _native.compile(circuit._handle, _observables.encode(self._terms), options)
        self._paired = circuit._handle.complex_parameters()
        self._parities = circuit._handle.parities()
        self._externs = self._callbacks = None
        if externs is not None:
            self._callbacks = _externs.bind(self._handle, circuit.externs, externs)
            self._externs = dict(externs)
        self._qubits, self._bits, self._observables, amplitude_bytes = self._handle.sizes()
        self._dtype: np.dtype[Any] = np.dtype(np.complex128 if amplitude_bytes == 16 else np.complex64)

    @property
    def num_qubits(self) -> int:
        return self._qubits

    @property
    def num_bits(self) -> int:
        """The bits in one sample: the classical bits or, if the circuit measures nothing, the qubits."""
        return self._bits

    @property
    def num_observables(self) -> int:
        return self._observables

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of a state's amplitudes: complex128, or complex64 in single precision."""
        return self._dtype

    @property
    def parameter_shapes(self) -> dict[str, tuple[int, ...]]:
        """The declared names, in order."""
        return _convert.visible_shapes(self._handle.parameter_shapes(), self._paired)

    @property
    def parameter_names(self) -> list[str]:
        """Every element, row-major: "t", "w[0,0]", "w[0,1]", ... A complex entry is two, re and im."""
        return [
            f"{name}[{','.join(map(str, index))}]" if shape else name
            for name, shape in self._handle.parameter_shapes().items()
            if all(shape)
            for index in itertools.product(*map(range, shape))
        ]

    @property
    def state_input(self) -> str | None:
        """The declared name that is the initial state, if there is one."""
        return self._handle.state_input()

    @property
    def hash(self) -> str:
        """The structural hash in hex. It ignores generic angles, and may change between versions."""
        return self._handle.hash()

    def state(
        self,
        x: Inputs = None,
        *,
        seed: int | None = None,
        initial_state: ArrayLike | None = None,
        out: States | None = None,
    ) -> States:
        """The final amplitudes, (..., 2**n). `out` receives them, and may be `initial_state` itself.

        On the backend "cuda", either may be an array on the GPU. A dynamic circuit needs a `seed`, and gives
        the state of one shot, before its final measurements.
        """
        if out is None:
            call = self._handle.bind(x, initial_state, seed)
            memory = call.allocate_states()
            return call.state(np.ndarray((*call.batch, 1 << self._qubits), self._dtype, memory))
        if self._options["backend"] == "cuda" and (array := _cuda.view(out, "out", self._dtype)):
            _cuda.write_state(self._handle, x, initial_state, seed, array, self._dtype)
            return out
        if not (isinstance(out, np.ndarray) and out.dtype == self._dtype and out.flags.carray):
            raise InputError(f"out must be a writable, C-contiguous NumPy array of {self._dtype}")
        on_device = self._options["backend"] == "cuda" and _cuda.view(
            initial_state, "'initial_state'", self._dtype
        )
        if initial_state is not None and initial_state is not out and not on_device:
            initial_state = _convert.numbers(initial_state, "'initial_state'", self._dtype.type)
            # Writing one row must not spoil the start of another.
            if np.may_share_memory(initial_state, out) and not _same_memory(initial_state, out):
                initial_state = initial_state.copy()
        call = self._handle.bind(x, initial_state, seed)
        _convert.check_out_shape(out.shape, call.batch, self._qubits)
        return call.state(out)

    def amplitudes(
        self,
        x: Inputs = None,
        indices: Iterable[int] | None = None,
        *,
        initial_state: ArrayLike | None = None,
    ) -> NDArray[np.complex128]:
        """The final amplitudes at `indices`, (..., k)."""
        wanted = _convert.amplitude_indices(indices)
        call = self._handle.bind(x, initial_state, None)
        return call.amplitudes(empty((*call.batch, len(wanted)), np.complex128), wanted)

    def expectation(
        self,
        x: Inputs = None,
        shots: int | None = None,
        seed: int | None = None,
        *,
        initial_state: ArrayLike | None = None,
    ) -> NDArray[np.float64]:
        """Each observable's value, (..., M): exact, or from `shots` measurements of each Pauli string."""
        call = self._handle.bind(x, initial_state, seed)
        values = empty((*call.batch, self._observables))
        return call.expectation(values) if shots is None else call.estimate(values, shots)

    def probabilities(
        self, x: Inputs = None, qubits: Iterable[int] | None = None, *, initial_state: ArrayLike | None = None
    ) -> NDArray[np.float64]:
        """The distribution of `qubits` (default: all), (..., 2**k). The first named is the lowest bit."""
        wanted = self._read_qubits(qubits, 1, "probabilities")
        call = self._handle.bind(x, initial_state, None)
        return call.probabilities(empty((*call.batch, 1 << len(wanted))), wanted)

    def density_matrix(
        self, x: Inputs = None, qubits: Iterable[int] | None = None, *, initial_state: ArrayLike | None = None
    ) -> NDArray[np.complex128]:
        """The state reduced to `qubits` (default: all), (..., 2**k, 2**k). The first is the lowest bit."""
        wanted = self._read_qubits(qubits, 2, "entries of a density matrix")
        call, size = self._handle.bind(x, initial_state, None), 1 << len(wanted)
        return call.density_matrix(empty((*call.batch, size, size), np.complex128), wanted)

    def unitary(self, x: Inputs = None) -> States:
        """The circuit's matrix, (..., 2**n, 2**n), global phase included."""
        call, size = (
            self._handle.bind(x, None, None),
            1 << len(self._read_qubits(None, 2, "entries of a unitary")),
        )
        return call.unitary(empty((*call.batch, size, size), self._dtype.type))

    def sample(
        self,
        x: Inputs = None,
        shots: int = 1024,
        seed: int | None = None,
        *,
        initial_state: ArrayLike | None = None,
    ) -> NDArray[np.uint8]:
        """Measured bits, (..., shots, bits), bit 0 first. Without a seed, each call draws fresh entropy."""
        shots = _convert.integer(shots, "shots")
        call = self._handle.bind(x, initial_state, seed)
        return call.sample(empty((*call.batch, shots, self._bits), np.uint8), shots)

    def sample_detectors(
        self,
        x: Inputs = None,
        shots: int = 1024,
        seed: int | None = None,
        *,
        packed: bool = False,
        initial_state: ArrayLike | None = None,
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """A Stim circuit's detectors and its observables, each (..., shots, bits) of bool.

        If they are `packed`, a shot's bits are eight to a byte, the first the lowest.
        """
        shots = _convert.integer(shots, "shots")
        call = self._handle.bind(x, initial_state, seed)
        detectors, observables = (
            empty((*call.batch, shots, (bits + 7) // 8 if packed else bits), np.uint8)
            for bits in self._parities
        )
        call.sample_detectors(detectors, observables, shots, packed)
        return (detectors, observables) if packed else (detectors.view(bool), observables.view(bool))

    def counts(
        self,
        x: Inputs = None,
        shots: int = 1024,
        seed: int | None = None,
        *,
        initial_state: ArrayLike | None = None,
    ) -> Any:
        """The samples tallied in a dict, with bit 0 rightmost in a key; nested lists of dicts for a batch."""
        call = self._handle.bind(x, initial_state, seed)
        return _nested(call.counts(shots), call.batch)

    def circuit(self) -> Circuit:
        """A copy of the circuit that was compiled."""
        return Circuit._wrap(self._handle.circuit())

    def closure(
        self,
        signature: str = "scalars",
        observable: int = 0,
        *,
        method: str = "adjoint",
        seed: int | None = None,
        **options: Any,
    ) -> Any:
        """One expectation as a ctypes function of every element, for native code to call.

        ketjit.h lists the signatures. If the function fails it returns NaN, and its `check()` then raises.
        `method` and `options` are as for `vjp`. Each call draws anew, and `seed` repeats the series of calls.
        """
        # Few programs need ctypes, which is slow to import.
        from ketjit import _closure

        return _closure.create(self._handle, signature, observable, _options(method, options), seed)

    @overload
    def emit(self, kind: Literal["object", "shared"]) -> bytes: ...
    @overload
    def emit(
        self,
        kind: Literal["ir", "qasm", "plan", "llvm", "asm", "ptx", "header"] = "ir",
        readout: str | None = None,
        *,
        method: str = "adjoint",
        wrt: Names = None,
        probabilities: Qubits = None,
    ) -> str: ...
    def emit(
        self,
        kind: str = "ir",
        readout: str | None = None,
        *,
        method: str = "adjoint",
        wrt: Names = None,
        probabilities: Qubits = None,
    ) -> str | bytes:
        """The program as text: "ir", "qasm", "plan", "llvm", "asm" or "ptx". Only "ir" is a stable format.

        "object" and "shared" are the bytes of a library that needs nothing of ketjit; "header" declares it.
        A plan or its kernels are those of `readout`, such as "state" or "jacobian", with the other arguments
        as that takes them. By default it is the expectations or, with no observable, the samples.
        """
        if readout is None and (method != "adjoint" or wrt is not None or probabilities is not None):
            raise InputError("method, wrt and probabilities need a readout, such as 'jacobian'")
        elements = None if wrt is None else self._columns(wrt, None).elements
        return self._handle.emit(
            kind, readout, method, elements, self._subject({"probabilities": probabilities}).qubits
        )

    def stats(self) -> dict[str, float]:
        """Totals since the program was compiled, and the cost of one run."""
        read = self._handle.statistic
        counts = (*_COUNTS, *(_RANK_COUNTS if self._options["backend"] == "mpi" else ()))
        return {name: int(read(name)) for name in counts} | {name: read(name) for name in _MEASURES}

    def release_memory(self) -> None:
        """Gives back the GPU's memory that the backend keeps for the next call."""
        self._handle.release_memory()

    def __reduce__(self) -> tuple[Any, ...]:
        # Only public names, since later releases must read it.
        externs: dict[str, Any] = {"externs": self._externs} if self._externs else {}
        return functools.partial(compile, **self._options, **externs), (self.circuit(), self._terms)

    def __repr__(self) -> str:
        return f"<ketjit.Program qubits={self._qubits} observables={self._observables} hash={self.hash}>"


def compile(
    circuit: Circuit,
    observables: Any = (),
    *,
    precision: Literal["double", "single"] = "double",
    backend: str = "cpu",
    engine: str = "auto",
    threads: int | None = None,
    specialize: Literal["auto", "now", "never"] = "auto",
    externs: Mapping[str, Any] | None = None,
    communicator: Any = None,
    **options: str | int,
) -> Program:
    """Compiles the circuit as it is now; later changes to it do not reach the program.

    Each of `observables` is text such as "X0 X1 - 0.5 Z2", a list of (coefficient, text) pairs, or a Pauli
    sum of Qiskit, PennyLane, Cirq or OpenFermion. `externs` gives each OpenQASM extern a callable or a
    ctypes function, by name. `communicator` is an mpi4py communicator, for the backend "mpi". `options` are
    the library's others, with _ for -.
    """
    options |= {"precision": precision, "backend": backend, "specialize": specialize}
    chosen = {"engine": engine, "threads": threads, "communicator": communicator}
    return Program(circuit, observables, spell_options(options | chosen), externs)


def spell_options(options: Mapping[str, Any]) -> dict[str, str]:
    """As the library takes them. None stands for the default."""
    return {
        name.replace("_", "-"): str(value.py2f() if hasattr(value, "py2f") else value)
        for name, value in options.items()
        if value is not None and (name, value) != ("engine", "auto")
    }


compile.__module__ = "ketjit"
