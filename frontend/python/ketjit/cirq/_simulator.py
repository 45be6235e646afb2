"""The simulator of state vectors.

What the library cannot take as one circuit, `cirq.Simulator` steps through, on a state whose gates we run.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import cirq
from ketjit.cirq._batches import BATCH_BYTES, DEFAULT_ORDER, Batch, Batching, in_order, is_all_zeros
from ketjit.cirq._state import LazyState

if TYPE_CHECKING:
    from numpy.typing import NDArray


class _Result(cirq.StateVectorTrialResult):  # type: ignore[misc]
    """Cirq's result makes two more copies of the state. This one makes them only for what needs them."""

    def __init__(self, params: Any, measurements: Any, qubits: Sequence[Any], state: NDArray[Any]) -> None:
        self._params, self._measurements, self._merged_sim_state_cache = params, measurements, None
        self._qubit_map = {qubit: place for place, qubit in enumerate(qubits)}
        self._qid_shape = (2,) * len(qubits)
        self._vector = state

    @property
    def final_state_vector(self) -> NDArray[Any]:
        return self._vector

    @functools.cached_property
    def _final_simulator_state(self) -> Any:
        state = self.final_state_vector
        return cirq.StateVectorSimulationState(
            qubits=list(self._qubit_map), initial_state=state, dtype=state.dtype.type
        )

    def _value_equality_values_cls_(self) -> Any:
        return cirq.StateVectorTrialResult


class Simulator(Batching, cirq.Simulator):  # type: ignore[misc]
    """Stands in for `cirq.Simulator`. `options` are those of `ketjit.compile`."""

    __module__ = "ketjit.cirq"

    def _create_partial_simulation_state(
        self, initial_state: Any, qubits: Any, classical_data: Any, **more: Any
    ) -> Any:
        if isinstance(initial_state, cirq.StateVectorSimulationState):
            return initial_state
        given = {"qubits": qubits, "classical_data": classical_data, "initial_state": initial_state, **more}
        return LazyState(self._options, prng=self._prng, dtype=self._dtype, **given)

    def _pure_batches(
        self,
        circuit: Any,
        resolvers: list[Any],
        qubits: Sequence[Any],
        initial_state: Any,
        *,
        noisy: bool = False,
    ) -> list[Batch] | None:
        """If the circuit has one final state, or is `noisy` and has one for each trajectory."""
        if isinstance(initial_state, cirq.SimulationStateBase) or circuit.has_measurements():
            return None
        batches, is_given = self._batches(circuit, resolvers, qubits), not is_all_zeros(initial_state)
        for converter, _, _ in batches or ():
            if not noisy if converter.is_noisy else converter.collapses or (is_given and converter.prepares):
                return None
        return batches

    def simulate_sweep_iter(
        self, program: Any, params: Any, qubit_order: Any = DEFAULT_ORDER, initial_state: Any = None
    ) -> Iterator[Any]:
        params, qubits = list(cirq.to_resolvers(params)), in_order(program, qubit_order)
        batches = self._pure_batches(program, params, qubits, initial_state, noisy=True)
        if batches is None:
            yield from super().simulate_sweep_iter(program, params, qubit_order, initial_state)
            return
        start, step = self._start(initial_state, qubits), max(1, BATCH_BYTES >> len(qubits) + 4)
        for converter, resolvers, x in batches:
            compiled = self._program(converter)
            slices = (
                compiled.state(
                    x[i : i + step],
                    initial_state=start,
                    seed=self._draw_seed() if converter.is_noisy else None,
                )
                for i in range(0, len(x), step)
            )
            for resolver, state in zip(resolvers, itertools.chain.from_iterable(slices), strict=True):
                yield _Result(resolver, {}, qubits, state[: 1 << len(qubits)])

    def simulate_expectation_values_sweep_iter(
        self,
        program: Any,
        observables: Any,
        params: Any,
        qubit_order: Any = DEFAULT_ORDER,
        initial_state: Any = None,
        permit_terminal_measurements: bool = False,
    ) -> Iterator[list[complex]]:
        params, qubits = list(cirq.to_resolvers(params)), in_order(program, qubit_order)
        batches = self._pure_batches(program, params, qubits, initial_state)
        if batches is None:
            yield from super().simulate_expectation_values_sweep_iter(
                program, observables, params, qubit_order, initial_state, permit_terminal_measurements
            )
            return
        yield from self._expectations(batches, observables, qubits, initial_state)

    def compute_amplitudes_sweep_iter(
        self, program: Any, bitstrings: Sequence[int], params: Any, qubit_order: Any = DEFAULT_ORDER
    ) -> Iterator[Sequence[complex]]:
        params = list(cirq.to_resolvers(params))
        batches = self._pure_batches(program, params, in_order(program, qubit_order), None)
        if batches is None or np.ndim(bitstrings) != 1:
            yield from super().compute_amplitudes_sweep_iter(program, bitstrings, params, qubit_order)
            return
        for converter, _, x in batches:
            yield from self._program(converter).amplitudes(x, bitstrings).tolist()
