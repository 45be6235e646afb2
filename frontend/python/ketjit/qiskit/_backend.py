"""The BackendV2."""

from __future__ import annotations

import collections
import datetime
import importlib
import itertools
import secrets
import sys
import time
import uuid
import warnings
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from qiskit.circuit import library
from qiskit.exceptions import QiskitError
from qiskit.providers import BackendV2, JobStatus, JobV1, Options
from qiskit.result import Result
from qiskit.result.models import ExperimentResult, ExperimentResultData
from qiskit.transpiler import CouplingMap, Target
from qiskit.utils import optionals

from ketjit import _convert, _native
from ketjit._errors import Error
from ketjit._process import backends
from ketjit.qiskit import _circuits, _options
from ketjit.qiskit._noise import DeviceNoise, noise_of
from ketjit.qiskit._primitives import packed
from ketjit.qiskit._saves import Saver
from qiskit import QuantumCircuit
from qiskit import circuit as qc

if TYPE_CHECKING:
    from numpy.typing import NDArray

# What the transpiler is told. Only memory limits the widest piece that is run.
_QUBITS = 10_000
# Between the seeds of a run's experiments, as in Aer. Each can then be repeated alone.
_SEED_STRIDE = 2113
_AERS = """save_amplitudes save_amplitudes_sq save_density_matrix save_expval save_expval_var
    save_probabilities save_probabilities_dict save_state save_statevector save_statevector_dict
    save_superop save_unitary
    kraus quantum_channel roerror superop set_density_matrix set_stabilizer
    set_statevector set_unitary""".split()  # noqa: SIM905
_ANY_WIDTH = {
    "unitary": library.UnitaryGate,
    "initialize": library.Initialize,
    "diagonal": library.DiagonalGate,
    "multiplexer": library.UCGate,
    "mcx": library.MCXGate,
    "mcphase": library.MCPhaseGate,
    "store": qc.Store,
    "if_else": qc.IfElseOp,
    "while_loop": qc.WhileLoopOp,
    "for_loop": qc.ForLoopOp,
    "switch_case": qc.SwitchCaseOp,
    "break_loop": qc.BreakLoopOp,
    "continue_loop": qc.ContinueLoopOp,
    "box": qc.BoxOp,
    **dict.fromkeys(_AERS, qc.Instruction),
}
_NOT_GATES = [name for name, kind in _ANY_WIDTH.items() if not issubclass(kind, qc.Gate | library.Initialize)]


class _Job(JobV1):  # type: ignore[misc]
    _async = False

    def __init__(self, backend: Backend, result: Any) -> None:
        super().__init__(backend, result.job_id)
        self._result = result

    def submit(self) -> None:
        """The job was done when it was made."""

    def result(self, timeout: float | None = None) -> Any:
        return self._result

    def status(self) -> Any:
        return JobStatus.DONE

    def cancel(self) -> bool:
        return False


def _bindings(circuit: Any, binds: Mapping[Any, Any]) -> NDArray[np.float64]:
    """(rows, parameters), from a list of values for each parameter or vector, as Aer takes them."""
    if not circuit.num_parameters:
        return np.empty((1, 0))
    values: dict[Any, Any] = {}
    for key, given in binds.items():
        is_vector = isinstance(key, qc.ParameterVector)
        values |= dict(zip(key, np.atleast_2d(given).T, strict=True)) if is_vector else {key: given}
    if missing := [parameter.name for parameter in circuit.parameters if parameter not in values]:
        raise QiskitError(f"the circuit '{circuit.name}' has no values for its parameters {missing}")
    lists = [np.atleast_1d(values[parameter]) for parameter in circuit.parameters]
    if len({len(values) for values in lists}) > 1:
        raise QiskitError(f"the parameters of '{circuit.name}' have different numbers of values")
    return np.array(lists, np.float64).T


def _tally_numbers(numbers: list[int], memory: bool) -> dict[str, Any]:
    counts = {hex(number): count for number, count in collections.Counter(numbers).items()}
    return {"counts": counts, "memory": list(map(hex, numbers))} if memory else {"counts": counts}


def _tally(bits: NDArray[np.uint8], memory: bool) -> dict[str, Any]:
    if bits.shape[-1] > 64:
        data = packed(bits)
        return _tally_numbers(
            list(map(int.from_bytes, data.view(f"V{data.shape[-1]}").ravel().tolist())), memory
        )
    words = np.zeros((len(bits), 64), np.uint8)
    words[:, : bits.shape[-1]] = bits
    numbers = np.packbits(words, None, "little").view("<u8")
    if 1 << bits.shape[-1] <= len(bits):  # Then a histogram costs less than a sort.
        histogram = np.bincount(numbers.view(np.int64))
        (distinct,) = histogram.nonzero()
        counts = histogram[distinct]
    else:
        distinct, counts = np.unique(numbers, return_counts=True)
    tally: dict[str, Any] = {"counts": dict(zip(map(hex, distinct.tolist()), counts.tolist(), strict=True))}
    return tally | {"memory": list(map(hex, numbers.tolist()))} if memory else tally


def _header(circuit: Any, row: NDArray[np.float64] | None = None) -> dict[str, Any]:
    phase = circuit.global_phase
    if row is not None and isinstance(phase, qc.ParameterExpression):
        phase = float(
            phase.bind(dict(zip(circuit.parameters, row, strict=True)), allow_unknown_parameters=True)
        )
    return {
        "name": circuit.name,
        "n_qubits": circuit.num_qubits,
        "memory_slots": circuit.num_clbits,
        "qreg_sizes": [[register.name, register.size] for register in circuit.qregs],
        "creg_sizes": [[register.name, register.size] for register in circuit.cregs],
        "global_phase": phase,
        "metadata": circuit.metadata,
    }


def _shots(given: Any) -> int:
    return _convert.integer(int(given) if isinstance(given, float) and given.is_integer() else given, "shots")


def _pass_for_aer() -> None:
    """Aer's primitives, and through them qiskit-ibm-runtime's, run a backend only if it is an AerSimulator.
    Any other they imitate with Aer. This imports Aer only for a program that uses one of the two."""
    if ("qiskit_aer" in sys.modules or "qiskit_ibm_runtime" in sys.modules) and optionals.HAS_AER:
        importlib.import_module("qiskit_aer").AerSimulator.register(Backend)


class Backend(BackendV2):  # type: ignore[misc]
    """A simulator. Circuits need no transpiling, but for a noise model to find its gates in them.

    `options` are those of `AerSimulator`, which `run` also takes, and those of `ketjit.compile`. A `target`,
    or `basis_gates` and a `coupling_map`, only tell the transpiler what to aim for.
    """

    __module__ = "ketjit.qiskit"
    max_circuits = None

    def __init__(
        self, *, target: Any = None, basis_gates: Any = None, coupling_map: Any = None, **options: Any
    ) -> None:
        self._own = {name: value for name, value in options.items() if name not in _options.DEFAULTS}
        super().__init__(name="ketjit", backend_version=_native.version)
        self.set_options(**{name: value for name, value in options.items() if name not in self._own})
        self._aim = target, basis_gates, coupling_map
        self._targets: dict[tuple[str, ...] | None, Any] = {}
        _pass_for_aer()

    @classmethod
    def from_backend(cls, backend: Any, **options: Any) -> Self:
        """With a device's target, and the noise that Aer derives from its calibration."""
        if not isinstance(backend, BackendV2):
            raise TypeError(f"from_backend needs a BackendV2, not a {type(backend).__name__}")
        return cls(target=backend.target, **{"noise_model": DeviceNoise(backend.target), **options})

    @classmethod
    def _default_options(cls) -> Any:
        return Options(**_options.DEFAULTS)

    def set_options(self, **fields: Any) -> None:
        _options.compile_options({**self.options, **fields}, self._own)
        super().set_options(**fields)

    def set_option(self, key: str, value: Any) -> None:
        self.set_options(**{key: value})

    def clear_options(self) -> None:
        self._options = self._default_options()

    def available_methods(self) -> tuple[str, ...]:
        return _options.METHODS

    def available_devices(self) -> tuple[str, ...]:
        return ("CPU", "GPU") if backends()["cuda"]["available"] else ("CPU",)

    def set_max_qubits(self, max_qubits: int) -> None:
        """Only memory limits the width."""

    @property
    def target(self) -> Any:
        _pass_for_aer()
        given, basis_gates, _ = self._aim
        if given is not None:
            return given
        if basis_gates is None and self.options.noise_model is not None:
            basis_gates = [*self.options.noise_model.basis_gates, *_NOT_GATES]
        key = None if basis_gates is None else tuple(basis_gates)
        if key not in self._targets:
            self._targets[key] = self._make_target(key, self._aim[2])
        return self._targets[key]

    @staticmethod
    def _make_target(basis_gates: Any, couplings: Any) -> Any:
        if basis_gates is not None or couplings is not None:
            known = library.get_standard_gate_name_mapping().keys() | _ANY_WIDTH.keys()
            names = ["measure", "reset", "delay", *filter(known.__contains__, basis_gates or ["u", "cx"])]
            couplings = CouplingMap(couplings) if isinstance(couplings, list) else couplings
            width = _QUBITS if couplings is None else couplings.size()
            return Target.from_configuration(
                list(dict.fromkeys(names)), width, couplings, custom_name_mapping=_ANY_WIDTH
            )
        target = Target(description="ketjit", num_qubits=_QUBITS)
        for instruction in library.get_standard_gate_name_mapping().values():
            target.add_instruction(instruction)
        for name, kind in _ANY_WIDTH.items():
            target.add_instruction(kind, name=name)
        return target

    def run(self, run_input: Any, parameter_binds: Any = None, **options: Any) -> Any:
        """Runs a circuit or a list of them. `parameter_binds` has lists of values by parameter, for each.

        A circuit that fails has a result that says why. If all fail, the first one's error is raised.
        """
        started = time.perf_counter()
        for name in options.keys() - _options.DEFAULTS.keys():
            warnings.warn(f"Option {name} is not used by this backend", stacklevel=2)
        given = {**self.options}, options | {"parameter_binds": parameter_binds}
        settings = _options.DEFAULTS | {k: v for part in given for k, v in part.items() if v is not None}
        if "noise_model" in options:
            settings["noise_model"] = options["noise_model"]
        settings |= {
            "shots": _shots(settings["shots"]),
            "compile": _options.compile_options(settings, self._own),
        }
        circuits = [run_input] if isinstance(run_input, QuantumCircuit) else list(run_input)
        binds = settings["parameter_binds"] or [{}] * len(circuits)
        if len(binds) != len(circuits):
            raise QiskitError(f"there are {len(circuits)} circuits, but {len(binds)} parameter_binds")
        first_seed = (
            secrets.randbits(32) if settings["seed_simulator"] is None else int(settings["seed_simulator"])
        )
        results, errors = list[Any](), list[Exception]()
        for circuit, values in zip(circuits, binds, strict=True):
            _circuits.require_circuit(circuit)
            rows, seed = _bindings(circuit, values), first_seed + _SEED_STRIDE * len(results)
            try:
                results += list(self._experiments(circuit, rows, settings, seed))
            except Error as error:
                errors.append(error)
                failure = {"status": f"ERROR: {error}", "header": _header(circuit), "seed_simulator": seed}
                results += [ExperimentResult(0, False, ExperimentResultData(), **failure) for _ in rows]
        if errors and len(errors) == len(circuits):
            raise errors[0]
        seconds = time.perf_counter() - started
        result = Result(
            backend_name=self.name,
            backend_version=self.backend_version,
            job_id=str(uuid.uuid4()),
            success=not errors,
            results=results,
            date=datetime.datetime.now().isoformat(),
            status="PARTIAL COMPLETED" if errors else "COMPLETED",
            metadata={"time_taken_execute": seconds},
            time_taken=seconds,
        )
        return _Job(self, result)

    def _experiments(
        self, circuit: Any, rows: NDArray[Any], settings: dict[str, Any], first_seed: int
    ) -> Iterator[Any]:
        options, shots, memory = settings["compile"], settings["shots"], settings["memory"]
        method = "statevector" if settings["method"] == "automatic" else settings["method"]
        noise = noise_of(settings["noise_model"])
        metadata = {"method": method, "device": settings["device"], "noise": "kraus" if noise else "ideal"}
        metadata |= {"num_qubits": circuit.num_qubits, "num_clbits": circuit.num_clbits}
        seeds, bound, started = itertools.count(first_seed, _SEED_STRIDE), iter(rows), time.perf_counter()
        for converter, batch in _circuits.batches(circuit, rows, noise):
            whole, saves = converter.builder.circuit, converter.saves
            saver = Saver(saves, whole, circuit.num_qubits, options, settings) if saves else None
            sample = _circuits.sampler(converter, options)
            for x, seed in zip(batch, seeds, strict=False):
                data, outcomes = saver.run(x, shots, seed % 2**64) if saver else ({}, None)
                if circuit.num_clbits and outcomes is not None:
                    data |= _tally_numbers(outcomes, memory)
                elif circuit.num_clbits:
                    data |= _tally(sample(x, shots, seed % 2**64), memory)
                seconds = time.perf_counter() - started
                started += seconds
                yield ExperimentResult(
                    shots,
                    True,
                    ExperimentResultData(**data),
                    status="DONE",
                    header=_header(circuit, next(bound)),
                    seed_simulator=seed,
                    metadata=metadata | {"time_taken": seconds},
                    time_taken=seconds,
                )
