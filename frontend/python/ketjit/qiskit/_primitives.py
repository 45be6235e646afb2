"""The V2 primitives. A pub's rows of parameters are one batch."""

from __future__ import annotations

import dataclasses
import itertools
import math
import uuid
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from qiskit.circuit import Measure
from qiskit.circuit.library import IGate
from qiskit.primitives import BaseEstimatorV2, BasePrimitiveJob, BaseSamplerV2
from qiskit.primitives.containers import BitArray, DataBin, PrimitiveResult, PubResult, SamplerPubResult
from qiskit.primitives.containers.estimator_pub import EstimatorPub
from qiskit.primitives.containers.sampler_pub import SamplerPub
from qiskit.providers import JobStatus

from ketjit import _conversion
from ketjit._conversion import Observable, Options
from ketjit._errors import InputError, TooLargeError
from ketjit.qiskit import _circuits, _options
from ketjit.qiskit._noise import DeviceNoise, Noise, noise_of

if TYPE_CHECKING:
    from numpy.typing import NDArray


class _Job(BasePrimitiveJob):  # type: ignore[misc]
    """Done as soon as it is made: on the caller's thread, Ctrl-C can stop the work."""

    def __init__(self, run: Callable[[Any], Any], pubs: list[Any]) -> None:
        super().__init__(str(uuid.uuid4()))
        self._error: Exception | None = None
        try:
            self._result = PrimitiveResult([run(pub) for pub in pubs], metadata={"version": 2})
        except Exception as error:  # Callers expect it from result().
            self._error = error

    def result(self) -> Any:
        if self._error is not None:
            raise self._error
        return self._result

    def status(self) -> Any:
        return JobStatus.DONE if self._error is None else JobStatus.ERROR

    def done(self) -> bool:
        return self._error is None

    def in_final_state(self) -> bool:
        return True

    def running(self) -> bool:
        return False

    cancelled = cancel = running


def _without_last_measurements(circuit: Any) -> tuple[Any, set[int]]:
    """The rest of the circuit, and the qubits of the measurements that nothing follows. Each of those would
    double the branches, but all that it does is make X and Y on its qubit average to 0."""
    last, measured, used = set(), set(), set()
    for place in reversed(range(len(circuit.data) if circuit.num_clbits else 0)):
        item = circuit.data[place]
        if item.name == "measure" and isinstance(item.operation, Measure) and item.qubits[0] not in used:
            last.add(place)
            measured.add(circuit.find_bit(item.qubits[0]).index)
        elif item.clbits or item.is_control_flow() or item.name == "store":
            break
        elif not item.is_directive():
            used.update(item.qubits)
    if not last:
        return circuit, measured
    rest = circuit.copy()
    for place in last:  # A noise model finds the measurement's error by the label.
        rest.data[place] = rest.data[place].replace(operation=IGate(label="measure"), clbits=())
    return rest, measured


def _terms(observable: Any, measured: set[int]) -> Observable:
    """A SparseObservable, whose letters may also be projectors."""
    terms: list[tuple[float, Any]] = []
    for letters, qubits, coefficient in observable.to_sparse_list():
        if not letters.strip("XYZ"):
            if measured and any(p != "Z" and q in measured for p, q in zip(letters, qubits, strict=True)):
                continue
            terms.append(
                (coefficient.real, " ".join([f"{p}{q}" for p, q in zip(letters, qubits, strict=True)]))
            )
        elif not letters.strip("01"):
            terms.append((coefficient.real, ("projector", tuple(map(int, letters)), tuple(qubits))))
        else:
            term = observable.from_sparse_list([(letters, qubits, coefficient)], observable.num_qubits)
            terms += _terms(term.as_paulis(), measured)
    return tuple(terms)


@dataclasses.dataclass
class _AersOptions:
    backend_options: dict[str, Any] = dataclasses.field(default_factory=dict)
    run_options: dict[str, Any] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class _EstimatorOptions(_AersOptions):
    default_precision: float = 0.0


class _Settings(NamedTuple):
    options: Options
    noise: Noise | None
    generator: np.random.Generator


class _Primitive:
    """`options` is as for Aer's, and can be changed. `own` are the options of `ketjit.compile`."""

    def __init__(self, options: _AersOptions, seed: Any, own: dict[str, Any]) -> None:
        self.options, self.seed, self._own = options, seed, own
        self._begin()

    @classmethod
    def from_backend(cls, backend: Any, **arguments: Any) -> Self:
        """With a simulator's options, or the noise of a device."""
        primitive = cls(**arguments)
        if backend.name.startswith(("aer_simulator", "ketjit")):
            primitive.options.backend_options |= {
                name: backend.options.get(name) for name in _options.DEFAULTS
            }
        else:
            primitive.options.backend_options |= {"noise_model": DeviceNoise(backend.target)}
        primitive._begin()
        return primitive

    def _begin(self) -> _Settings:
        settings = self.options.backend_options | self.options.run_options
        if unknown := sorted(settings.keys() - _options.DEFAULTS.keys() - {"basis_gates", "coupling_map"}):
            raise InputError(f"there is no option {unknown[0]!r}")
        seed = settings.get("seed_simulator") if self.seed is None else self.seed
        options = _options.compile_options(settings, self._own)
        return _Settings(options, noise_of(settings.get("noise_model")), np.random.default_rng(seed))


class Estimator(_Primitive, BaseEstimatorV2):  # type: ignore[misc]
    """Exact expectations, to which a precision above 0 adds Gaussian noise of that standard deviation.

    With a precision, a noisy circuit that is too wide to be exact gets as many shots as reach it.

    `options` is as for Aer's EstimatorV2. The other keywords are the options of `ketjit.compile`.
    """

    __module__ = "ketjit.qiskit"
    options: _EstimatorOptions

    def __init__(
        self, *, default_precision: float = 0.0, seed: Any = None, options: Any = None, **own: Any
    ) -> None:
        super().__init__(
            _EstimatorOptions(**{"default_precision": default_precision, **(options or {})}), seed, own
        )

    @property
    def default_precision(self) -> float:
        return self.options.default_precision

    def run(self, pubs: Iterable[Any], *, precision: float | None = None) -> Any:
        precision = self.default_precision if precision is None else precision
        settings = self._begin()
        coerced = [EstimatorPub.coerce(pub, precision) for pub in pubs]
        return _Job(lambda pub: self._run_pub(pub, settings), coerced)

    def _expectations(self, pub: Any, settings: _Settings, exact: bool) -> NDArray[np.float64]:
        given = pub.observables.sparse_observables_array()
        circuit, measured = _without_last_measurements(pub.circuit)
        numbers: dict[Observable, int] = {}
        which = np.reshape(
            [numbers.setdefault(_terms(o, measured), len(numbers)) for o in given.flat], given.shape
        )
        observables, shape = list(numbers), pub.parameter_values.shape
        count = math.prod(shape)
        # The places in the result that each row fills. Rows that need the same observables are one batch.
        rows = np.broadcast_to(np.arange(count).reshape(shape), pub.shape)
        places = np.argsort(rows, axis=None, kind="stable").reshape(count, -1)
        needs = iter(np.broadcast_to(which, pub.shape).ravel()[places].tolist())
        values, done = np.empty(places.size), 0
        parameters = pub.parameter_values.as_array(pub.circuit.parameters).reshape(count, -1)
        for converter, x in _circuits.batches(
            circuit, parameters, settings.noise, collapses=True, exact=True
        ):
            batches: dict[tuple[int, ...], list[int]] = {}
            for row in range(len(x)):
                batches.setdefault(tuple(next(needs)), []).append(row)
            for needed, members in batches.items():
                program = _conversion.program_of(
                    converter.builder, tuple(observables[n] for n in needed), settings.options
                )
                shots = seed = None
                if not exact:
                    most = max(sum(scale**2 for scale, term in observables[n] if term) for n in needed)
                    shots, seed = int(most / pub.precision**2) + 1, _conversion.draw_seed(settings.generator)
                values[places[done:][members]] = program.expectation(x[members], shots, seed)
            done += len(x)
        return values.reshape(pub.shape)

    def _run_pub(self, pub: Any, settings: _Settings) -> Any:
        try:
            values = self._expectations(pub, settings, True) if math.prod(pub.shape) else np.empty(pub.shape)
            if pub.precision:
                values += settings.generator.normal(0, pub.precision, pub.shape)
        except TooLargeError:
            if not pub.precision:
                raise
            values = self._expectations(pub, settings, False)
        data = DataBin(evs=values, stds=np.full(pub.shape, float(pub.precision)), shape=pub.shape)
        metadata = {"target_precision": pub.precision, "circuit_metadata": pub.circuit.metadata}
        return PubResult(data, metadata=metadata)


def packed(bits: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """From bit 0 first, to big-endian bytes that are padded on the left."""
    return np.ascontiguousarray(np.packbits(bits, axis=-1, bitorder="little")[..., ::-1])


class Sampler(_Primitive, BaseSamplerV2):  # type: ignore[misc]
    """Samples of any circuit, dynamic ones included.

    `options` is as for Aer's SamplerV2. The other keywords are the options of `ketjit.compile`.
    """

    __module__ = "ketjit.qiskit"

    def __init__(
        self, *, default_shots: int = 1024, seed: Any = None, options: Any = None, **own: Any
    ) -> None:
        super().__init__(_AersOptions(**(options or {})), seed, own)
        self.default_shots = default_shots

    def run(self, pubs: Iterable[Any], *, shots: int | None = None) -> Any:
        shots = self.default_shots if shots is None else shots
        settings = self._begin()
        coerced = [SamplerPub.coerce(pub, shots) for pub in pubs]
        return _Job(lambda pub: self._run_pub(pub, settings), coerced)

    def _run_pub(self, pub: Any, settings: _Settings) -> Any:
        circuit = pub.circuit
        values = pub.parameter_values.as_array(circuit.parameters).reshape(pub.size, circuit.num_parameters)
        parts = [
            _circuits.sampler(converter, settings.options)(
                x, pub.shots, _conversion.draw_seed(settings.generator)
            )
            for converter, x in _circuits.batches(circuit, values, settings.noise)
        ]
        shape = (*pub.shape, pub.shots, circuit.num_clbits)
        bits = (parts[0] if len(parts) == 1 else np.array(parts, np.uint8)).reshape(shape)
        numbers = dict(zip(circuit.clbits, itertools.count()))
        registers = {
            register.name: BitArray(packed(bits[..., [numbers[bit] for bit in register]]), register.size)
            for register in circuit.cregs
        }
        metadata = {"shots": pub.shots, "circuit_metadata": circuit.metadata}
        return SamplerPubResult(DataBin(**registers, shape=pub.shape), metadata=metadata)
