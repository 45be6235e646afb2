"""The simulator of density matrices. What the library cannot take, Cirq's own steps through."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from cirq.sim.simulator import split_into_matching_protocol_then_general

import cirq
from ketjit.cirq._batches import BATCH_BYTES, DEFAULT_ORDER, Batch, Batching, in_order


def _is_pure(initial_state: Any, qubits: Sequence[Any]) -> bool:
    if initial_state is None or isinstance(initial_state, int | cirq.ProductState):
        return True
    return isinstance(initial_state, np.ndarray) and initial_state.size == 1 << len(qubits)


class DensityMatrixSimulator(Batching, cirq.DensityMatrixSimulator):  # type: ignore[misc]
    """Stands in for `cirq.DensityMatrixSimulator`. `options` are those of `ketjit.compile`."""

    __module__ = "ketjit.cirq"

    def _split(self, circuit: Any, *, samples: bool) -> tuple[Any, Any]:
        """Cirq first runs all that comes before any measurement or, unless it samples, any symbol."""
        first, rest = split_into_matching_protocol_then_general(
            circuit, lambda op: self._can_be_in_run_prefix(op) and (samples or not cirq.is_parameterized(op))
        )
        return first, rest

    def _with_noise(self, circuit: Any, resolver: Any, qubits: Sequence[Any], samples: bool) -> Iterable[Any]:
        """As Cirq's does, it adds the noise to each part, and draws final measurements after all of that, but
        for the noise on just the qubits of an earlier one."""
        first, rest = self._split(circuit, samples=samples)
        yield from self._noisy(first, resolver, qubits)
        are_final = samples and all(isinstance(op.gate, cirq.MeasurementGate) for op in rest.all_operations())
        measured = set()
        for op in self._noisy(rest, resolver, qubits):
            if are_final and isinstance(op.gate, cirq.MeasurementGate):
                measured.add(op.qubits)
            elif op.qubits not in measured:
                yield op
        yield from rest.all_operations() if are_final else ()

    def _exact_batches(
        self, circuit: Any, resolvers: list[Any], qubits: Sequence[Any], initial_state: Any
    ) -> list[Batch] | None:
        is_exact = qubits and _is_pure(initial_state, qubits) and not circuit.has_measurements()
        return self._batches(circuit, resolvers, qubits) if is_exact else None

    def _states(self, batches: list[Batch], qubits: Sequence[Any], initial_state: Any) -> Iterator[Any]:
        start, step = self._start(initial_state, qubits), max(1, BATCH_BYTES >> 2 * len(qubits) + 4)
        for converter, _, x in batches:
            program = self._program(converter)
            slices = (
                program.density_matrix(x[i : i + step], initial_state=start) for i in range(0, len(x), step)
            )
            for matrix in itertools.chain.from_iterable(slices):
                # Given the matrix, Cirq would check its eigenvalues, which takes longer than all the rest.
                state = cirq.DensityMatrixSimulationState(qubits=qubits, prng=self._prng, dtype=self._dtype)
                state.target_tensor.reshape(matrix.shape)[...] = matrix
                yield state

    def simulate_sweep_iter(
        self, program: Any, params: Any, qubit_order: Any = DEFAULT_ORDER, initial_state: Any = None
    ) -> Iterator[Any]:
        params, qubits = list(cirq.to_resolvers(params)), in_order(program, qubit_order)
        first, rest = self._split(program, samples=False) if program.has_measurements() else (program, None)
        batches = self._exact_batches(first, params if rest is None else params[:1], qubits, initial_state)
        if batches is None:
            yield from super().simulate_sweep_iter(program, params, qubit_order, initial_state)
            return
        for resolver, state in zip(params, self._states(batches, qubits, initial_state), strict=False):
            if rest is None:
                yield self._create_simulator_trial_result(resolver, {}, state)
            else:
                yield from cirq.SimulatesIntermediateState.simulate_sweep_iter(
                    self, rest, params, qubits, state
                )

    def simulate_expectation_values_sweep(
        self,
        program: Any,
        observables: Any,
        params: Any,
        qubit_order: Any = DEFAULT_ORDER,
        initial_state: Any = None,
        permit_terminal_measurements: bool = False,
    ) -> Any:
        params, qubits = list(cirq.to_resolvers(params)), in_order(program, qubit_order)
        batches = self._exact_batches(program, params, qubits, initial_state)
        if batches is None:
            return super().simulate_expectation_values_sweep(
                program, observables, params, qubit_order, initial_state, permit_terminal_measurements
            )
        return list(self._expectations(batches, observables, qubits, initial_state))
