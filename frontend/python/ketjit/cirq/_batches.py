"""What the two simulators share. A sweep is one batch wherever the circuit's symbols can stay parameters."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import cirq
from ketjit import _conversion
from ketjit._conversion import Observable
from ketjit._program import Program
from ketjit.cirq._circuits import Converter, NeedsValuesError, Record, UnsupportedOperationError, check_qubits
from ketjit.cirq._state import qubit_numbers

if TYPE_CHECKING:
    from numpy.typing import NDArray

DEFAULT_ORDER = cirq.QubitOrder.DEFAULT
# An iterator over a sweep holds states of about this many bytes at once.
BATCH_BYTES = 1 << 28


class Batch(NamedTuple):
    converter: Converter
    resolvers: list[Any]
    x: NDArray[np.float64]


def is_all_zeros(initial_state: Any) -> bool:
    return initial_state is None or (isinstance(initial_state, int) and initial_state == 0)


def in_order(circuit: Any, order: Any) -> Sequence[Any]:
    qubits: Sequence[Any] = cirq.QubitOrder.as_qubit_order(order).order_for(circuit.all_qubits())
    return qubits


def _terms(observable: Any, numbers: dict[Any, int]) -> Observable:
    terms = []
    for string in cirq.PauliSum.wrap(observable):
        if abs(complex(string.coefficient).imag) > 1e-4:
            raise NotImplementedError(f"Cannot compute the expectation value of the non-Hermitian {string}.")
        if missing := [qubit for qubit in string if qubit not in numbers]:
            raise ValueError(
                f"The observable acts on {missing}, which are not in the circuit or qubit_order."
            )
        terms.append(
            (complex(string.coefficient).real, " ".join(f"{p}{numbers[q]}" for q, p in string.items()))
        )
    return tuple(terms)


class Batching(cirq.SimulatorBase):  # type: ignore[misc]
    def __init__(
        self,
        *,
        dtype: Any = np.complex128,
        noise: Any = None,
        seed: Any = None,
        split_untangled_states: bool = True,
        **options: Any,
    ) -> None:
        """The library finds a circuit's independent pieces itself, whatever `split_untangled_states` is."""
        self._options = _conversion.options_for(dtype, options)
        dtype = np.complex64 if ("precision", "single") in self._options else np.complex128
        super().__init__(dtype=dtype, noise=noise, seed=seed, split_untangled_states=False)

    def _draw_seed(self) -> int:
        return int.from_bytes(self._prng.bytes(8))

    def _noisy(self, part: Any, resolver: Any, qubits: Sequence[Any]) -> Iterator[Any]:
        """Since Cirq 1.8, qubits that the part does not use have noise too."""
        system = sorted(qubits if hasattr(cirq, "VariableQid") else part.all_qubits())
        part = part if resolver is None else cirq.resolve_parameters(part, resolver)
        yield from cirq.flatten_to_ops(self.noise.noisy_moments(part, system))

    def _with_noise(self, circuit: Any, resolver: Any, qubits: Sequence[Any], samples: bool) -> Iterable[Any]:
        """The operations and the model's noise. With no resolver, the symbols stay."""
        return self._noisy(circuit, resolver, qubits)

    def _convert(
        self, circuit: Any, resolvers: list[Any], qubits: Sequence[Any], samples: bool
    ) -> list[Batch]:
        check_qubits(qubits)
        names, numbers = sorted(cirq.parameter_names(circuit)), qubit_numbers(qubits)

        def convert(resolver: Any, names: Sequence[str] = ()) -> Converter:
            if self.noise == cirq.NO_NOISE:
                resolved = circuit if resolver is None else cirq.resolve_parameters(circuit, resolver)
                return Converter(resolved.all_operations(), numbers, names)
            return Converter(self._with_noise(circuit, resolver, qubits, samples), numbers, names)

        try:
            x = np.array([[float(r.value_of(name)) for name in names] for r in resolvers], np.float64)
        except TypeError:  # A value is missing or complex.
            x = None
        # Any other model may read the gates' values.
        is_blind = self.noise == cirq.NO_NOISE or type(self.noise) is cirq.ConstantQubitNoiseModel
        if x is not None and (is_blind or not names):
            with contextlib.suppress(NeedsValuesError):
                return [Batch(convert(None, names), resolvers, x.reshape(len(resolvers), len(names)))]
        return [Batch(convert(resolver), [resolver], np.empty((1, 0))) for resolver in resolvers]

    def _batches(
        self, circuit: Any, resolvers: list[Any], qubits: Sequence[Any], *, samples: bool = False
    ) -> list[Batch] | None:
        """None if Cirq must step through the circuit, if only to say what is wrong with it."""
        try:
            return self._convert(circuit, resolvers, qubits, samples)
        except UnsupportedOperationError:
            return None

    def _program(self, converter: Converter, observables: Sequence[Observable] = ()) -> Program:
        return _conversion.program_of(converter.builder, tuple(observables), self._options)

    def _outcomes(self, record: Record, samples: NDArray[np.uint8]) -> NDArray[Any]:
        raw = samples[..., record.bits]
        outcomes = raw.copy()
        for indices, matrix in record.gate.confusion_map.items():
            places = np.arange(len(indices))[::-1]
            thresholds = np.cumsum(matrix, axis=1)[raw[..., list(indices)] @ (1 << places), :-1]
            read = (self._prng.random((*raw.shape[:-1], 1)) >= thresholds).sum(-1)
            outcomes[..., list(indices)] = read[..., None] >> places & 1
        return outcomes ^ np.array(record.gate.full_invert_mask(), np.uint8)

    def run_sweep_iter(self, program: Any, params: Any, repetitions: int = 1) -> Iterator[Any]:
        if not program.has_measurements():
            raise ValueError("Circuit has no measurements to sample.")
        params = list(cirq.to_resolvers(params))
        batches = self._batches(program, params, sorted(program.all_qubits()), samples=True)
        if batches is None:
            yield from super().run_sweep_iter(program, params, repetitions)
        for converter, resolvers, x in batches or ():
            samples = self._program(converter).sample(x, repetitions, self._draw_seed())
            records = {}
            for key, occurrences in converter.records.items():
                if len({len(record.bits) for record in occurrences}) > 1:
                    raise ValueError(
                        f"The measurements with the key {key!r} have different numbers of qubits."
                    )
                records[key] = np.stack([self._outcomes(r, samples) for r in occurrences], -2).view(np.int8)
            for row, resolver in enumerate(resolvers):
                yield cirq.ResultDict(params=resolver, records={key: records[key][row] for key in records})

    def _start(self, initial_state: Any, qubits: Sequence[Any]) -> NDArray[Any] | None:
        if is_all_zeros(initial_state):
            return None
        if isinstance(initial_state, cirq.ProductState):
            initial_state = initial_state.state_vector(qubits)
        state = cirq.to_valid_state_vector(initial_state, len(qubits), dtype=np.complex128, atol=1e-5)
        return np.asarray(state, self._dtype) if qubits else None

    def _expectations(
        self, batches: list[Batch], observables: Any, qubits: Sequence[Any], initial_state: Any
    ) -> Iterator[list[complex]]:
        numbers, start = qubit_numbers(qubits), self._start(initial_state, qubits)
        sums = [_terms(o, numbers) for o in (observables if isinstance(observables, list) else [observables])]
        for converter, _, x in batches:  # Cirq gives complex numbers.
            yield from (
                self._program(converter, sums).expectation(x, initial_state=start).astype(complex).tolist()
            )
