"""Exact measurements, each from the smallest readout that determines it.

All the means that the library can take are one program. The rest are functions, in the framework's own
arithmetic, of probabilities, of a reduced density matrix or, as a last resort, of the state. So each has
whatever derivatives the framework can take of it.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pennylane.devices.qubit import measure as measure_state

import pennylane as qml
from ketjit._conversion import Observable
from ketjit.pennylane import _tensors
from ketjit.pennylane._lowering import matrix_of, words_of
from ketjit.pennylane._observables import constant_terms, diagonalizing_gates
from ketjit.pennylane._run import Labels, Run, permute
from pennylane import measurements as kinds

Later = Callable[[], Any]

# A matrix on k wires is up to 4^k Pauli strings, and its density matrix costs 2^k passes over the state.
_STRING_WIRES, _DENSITY_WIRES = 3, 5
# Up to here, the square of a sum is few enough strings to be measured with the other means.
_SQUARED_TERMS = 12
_OF_DENSITY = (kinds.DensityMatrixMP, kinds.PurityMP, kinds.VnEntropyMP, kinds.MutualInfoMP)
_OF_OUTCOMES = (kinds.ExpectationMP, kinds.VarianceMP, kinds.ProbabilityMP)


def needs_one_state(measurement: Any) -> bool:
    """Whether it cannot be an average over the outcomes of mid-circuit measurements."""
    return type(measurement) not in (*_OF_DENSITY, *_OF_OUTCOMES)


def of_state(measurement: Any, state: Any, wires: Labels) -> Any:
    """PennyLane's own function of a state, whose norm need not be 1."""
    if type(measurement) is kinds.StateMP and len(measurement.wires) in (0, len(wires)):
        return permute(state, wires, measurement.wires.labels or wires)
    if type(measurement) is kinds.DensityMatrixMP:  # PennyLane's reads the values, which torch.vmap forbids.
        return qml.math.reduce_statevector(
            state, list(map(wires.index, measurement.wires)), c_dtype=state.dtype
        )
    tensor = qml.math.reshape(state, tuple(state.shape[:-1]) + (2,) * len(wires))
    numbered = measurement.map_wires({wire: place for place, wire in enumerate(wires)})
    return measure_state(numbered, tensor, is_state_batched=len(state.shape) > 1)


def _dot(weights: Any, values: Any) -> Any:
    return qml.math.sum(_tensors.times(weights, values), axis=-1)


def _trace(matrix: Any, density: Any) -> Any:
    products = _tensors.times(matrix, qml.math.swapaxes(density, -1, -2))
    return qml.math.real(qml.math.sum(products, axis=(-2, -1)))


class Reader:
    """Each method notes what a measurement needs, and gives a function to call once all have."""

    def __init__(self, run: Run) -> None:
        self.run, self.readouts = run, 0
        self._observables: list[Observable] = []

    @functools.cached_property
    def _means(self) -> Any:
        return self.run.read(self._observables)

    def _want(self, observables: Sequence[Observable]) -> int:
        """Gives the first one's place in `_means`."""
        if self.run.lowering.has_free_inputs:  # The library takes the identity for a constant.
            halves = [("projector", (value,), self.run.wires[:1]) for value in (0, 1)]
            observables = [
                tuple((scale, part) for scale, term in terms for part in ([term] if term else halves))
                for terms in observables
            ]
        self.readouts += not self._observables
        self._observables += observables
        return len(self._observables) - len(observables)

    def _constant(self, terms: Observable) -> Later:
        place = self._want([terms])
        return lambda: self._means[place] if self._means.ndim == 1 else self._means[:, place]

    def _density(self, wires: Any) -> Later:
        self.readouts += 1
        return lambda: self.run.read(density_matrix=self.run.qubits(wires))

    def _has_density(self, wires: Any) -> bool:
        """Whether that is the better readout, or the only one."""
        return len(wires) <= _DENSITY_WIRES or self.run.lowering.is_mixed

    def _from_state(self, measurement: Any) -> Later:
        return lambda: of_state(measurement, self.run.final_state, self.run.wires)

    def _pauli_mean(self, sentence: Any) -> Later:
        """Of coefficients that vary or are complex. The mean is complex only if they are."""
        scales, words = list(sentence.values()), words_of(sentence)
        weights = (
            np.array(scales).T if all(map(_tensors.is_plain, scales)) else qml.math.stack(scales, axis=-1)
        )
        if _tensors.is_complex(weights) and not _tensors.has_imaginary_part(weights):
            weights = qml.math.real(weights)
        first = self._want([((1.0, word),) for word in words])
        return lambda: _dot(weights, self._means[..., first : first + len(words)])

    def _sparse_mean(self, observable: Any) -> Any:
        matrix, state = observable.sparse_matrix(), self._as_matrix(observable.wires)
        if _tensors.is_plain(state):
            images = np.moveaxis(state, -2, 0)
            images = (matrix @ images.reshape(len(images), -1)).reshape(images.shape)
            return (state.conj() * np.moveaxis(images, 0, -2)).real.sum((-2, -1))
        entries = matrix.tocoo()
        rows, columns = (state[..., index.astype(np.int64), :] for index in (entries.row, entries.col))
        products = _tensors.times(entries.data[:, None], qml.math.conj(rows) * columns)
        return qml.math.real(qml.math.sum(products, axis=(-2, -1)))

    def _as_matrix(self, wires: Any) -> Any:
        """The state, with a row for each basis state of these wires."""
        order = [*wires, *(wire for wire in self.run.wires if wire not in wires)]
        state = permute(self.run.final_state, self.run.wires, order)
        return qml.math.reshape(state, (*state.shape[:-1], 1 << len(wires), -1))

    def _overlap(self, projector: Any) -> Any:
        parts = _tensors.times(qml.math.conj(projector.data[0])[:, None], self._as_matrix(projector.wires))
        amplitudes = qml.math.sum(parts, axis=-2)
        return qml.math.real(qml.math.sum(qml.math.conj(amplitudes) * amplitudes, axis=-1))

    def mean(self, observable: Any) -> Later:
        widest = 0 if self.run.lowering.has_free_inputs else _STRING_WIRES
        if (terms := constant_terms(observable, widest)) is not None:
            return self._constant(terms)
        if observable.pauli_rep is not None:
            return self._pauli_mean(observable.pauli_rep)
        if isinstance(observable, qml.ops.Sum):
            parts = list(map(self.mean, observable.operands))
            return lambda: functools.reduce(operator.add, [part() for part in parts])
        if isinstance(observable, qml.ops.SProd):
            base = self.mean(observable.base)
            return lambda: _tensors.times(observable.scalar, base())
        if self._has_density(observable.wires):
            density = self._density(observable.wires)
            return lambda: _trace(matrix_of(observable), density())
        if isinstance(observable, qml.SparseHamiltonian):
            return lambda: self._sparse_mean(observable)
        if isinstance(observable, qml.ops.qubit.StateVectorProjector):
            return lambda: self._overlap(observable)
        return self._from_state(kinds.ExpectationMP(observable))

    def variance(self, measurement: Any) -> Later:
        observable, lowering = measurement.obs, self.run.lowering
        if (sentence := observable.pauli_rep) is not None:
            is_long = len(sentence) > _SQUARED_TERMS and not (lowering.is_mixed or lowering.has_free_inputs)
            if is_long and (terms := constant_terms(observable, 0)) is not None:
                self.readouts += 1
                return lambda: self.run.read([terms], variances=True)[..., 0][()]
            mean, square = self.mean(observable), self._pauli_mean(sentence @ sentence)
            return lambda: qml.math.real(square() - mean() ** 2)
        if isinstance(observable, qml.ops.qubit.BasisStateProjector):
            mean = self.mean(observable)
            return lambda: (chance := mean()) - chance**2
        if not self._has_density(observable.wires):
            return self._from_state(measurement)
        matrix, read = matrix_of(observable), self._density(observable.wires)
        return lambda: _trace(matrix @ matrix, density := read()) - _trace(matrix, density) ** 2

    def probabilities(self, measurement: Any) -> Later:
        gates, wires = diagonalizing_gates(measurement), measurement.wires.labels or self.run.wires
        self.readouts += 1

        def read() -> Any:
            run = self.run
            if gates:
                (lowering := run.lowering.copy()).extend(gates)
                if lowering.taken < run.lowering.taken + len(gates):
                    return self._from_state(measurement)()
                run = run.with_lowering(lowering)
            return run.read(probabilities=run.qubits(wires))

        return read

    def outcomes(self, measurement: Any) -> Any:
        """A statistic of mid-circuit measurements, whose bits are copied to further wires. If they have been
        deferred, they are on their own wires already."""
        values = measurement.mv if isinstance(measurement.mv, Sequence) else [measurement.mv]
        measures = [measure for value in values for measure in value.measurements]
        lowering, run = self.run.lowering.copy(), self.run
        wires = tuple([measure.wires[0] for measure in measures])
        if lowering.measures:
            wires = tuple([("outcome", place) for place in range(len(measures))])
            for measure, wire in zip(measures, wires, strict=True):
                lowering.steps.append(("if", (lowering.bits[measure.meas_uid],), (1,), ("flips", (wire,))))
            run = run.with_lowering(lowering, wires)
        chances = run.read(probabilities=run.qubits(wires))
        if type(measurement) is kinds.ProbabilityMP:
            return chances
        table = np.array([value for _, value in measurement.mv.items()], float)
        mean = _dot(table, chances)
        return mean if type(measurement) is kinds.ExpectationMP else _dot(table**2, chances) - mean**2

    def plan(self, measurement: Any) -> Later:
        kind, wires = type(measurement), measurement.wires
        if kind in _OF_OUTCOMES and measurement.mv is not None:
            return lambda: self.outcomes(measurement)
        if kind is kinds.ProbabilityMP:
            return self.probabilities(measurement)
        if kind in _OF_OUTCOMES and measurement.obs is not None:
            return self.mean(measurement.obs) if kind is kinds.ExpectationMP else self.variance(measurement)
        if kind in _OF_OUTCOMES:  # It has eigenvalues in place of an observable.
            table, chances = measurement.eigvals(), self.probabilities(kinds.ProbabilityMP(wires=wires))
            if kind is kinds.ExpectationMP:
                return lambda: _dot(table, chances())
            return lambda: _dot(table**2, found := chances()) - _dot(table, found) ** 2
        if kind in _OF_DENSITY and len(wires) and (self._has_density(wires) or kind is kinds.DensityMatrixMP):
            density = self._density(wires)
            if kind is kinds.DensityMatrixMP:
                return density
            numbered = measurement.map_wires({wire: place for place, wire in enumerate(wires)})
            return lambda: numbered.process_density_matrix(density(), numbered.wires)
        return self._from_state(measurement)


def measure(run: Run, measurements: Sequence[Any]) -> list[Any]:
    reader = Reader(run)
    results = list(map(reader.plan, measurements))
    reader.run = run.shared_by(reader.readouts)
    return [result() for result in results]
