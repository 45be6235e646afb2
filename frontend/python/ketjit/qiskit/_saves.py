"""Aer's `save_` instructions. Each is a readout of the circuit up to it.

After a measurement, each shot has a state of its own. With one seed, a circuit and a continuation of it take
the same outcomes as far as the first goes. So a shot is a run to each such save, and a run of the whole, with
that shot's seed. An extern at the end of each run reports the classical bits. Under noise a mean is exact,
and other saves are each of trajectories of their own.
"""

from __future__ import annotations

import collections
import copy
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from qiskit.result import ProbDistribution

from ketjit import _conversion
from ketjit._builder import WORD_BITS
from ketjit._circuit import Circuit
from ketjit._conversion import Options
from ketjit._program import Program, compile
from ketjit.qiskit._expressions import refuse
from qiskit import quantum_info

if TYPE_CHECKING:
    from numpy.typing import NDArray

_STATES = {"density_matrix": "save_density_matrix", "unitary": "save_unitary", "superop": "save_superop"}
_STATES |= dict.fromkeys(
    ["automatic", "statevector", "extended_stabilizer", "tensor_network"], "save_statevector"
)
_OF_THE_STATE = ("save_statevector", "save_statevector_dict", "save_amplitudes")
_OF_THE_MATRIX = ("save_unitary", "save_superop")
_AVERAGED = ("save_density_matrix", "save_probabilities", "save_probabilities_dict", "save_amplitudes_sq")
_MEANS = ("save_expval", "save_expval_var")
# The widths at which a noisy mean is over shots. A wider circuit is a device's, and mostly idle.
_BY_TRAJECTORIES = range(13, 27)


class Save(NamedTuple):
    op: Any
    qubits: list[int]
    circuit: Circuit  # up to it
    is_random: bool  # something before it collapses the state
    is_noisy: bool


def _sums(save: Save, name: str) -> list[_conversion.Observable]:
    """The operator, and then its square."""

    def term(label: str) -> str:
        return " ".join(f"{p}{q}" for p, q in zip(label[::-1], save.qubits, strict=True) if p != "I")

    count = _MEANS.index(name) + 1 if name in _MEANS else 0
    return [tuple((float(scales[k]), term(label)) for label, scales in save.op.params) for k in range(count)]


def _read(save: Save, name: str, program: Program, given: dict[str, Any]) -> Any:
    """As numbers, which can be averaged."""
    if name in _MEANS:
        mean, *square = program.expectation(**given)
        return np.array([mean, square[0] - mean**2]) if square else mean
    if name == "save_density_matrix":
        return program.density_matrix(qubits=save.qubits, **given)
    if name in ("save_probabilities", "save_probabilities_dict"):
        return program.probabilities(qubits=save.qubits, **given)
    if name in _OF_THE_MATRIX:
        return program.unitary(given["x"])
    if name == "save_amplitudes_sq" and save.is_noisy:
        return program.probabilities(**given)[save.op.params]
    if name in ("save_amplitudes", "save_amplitudes_sq"):
        amplitudes = program.amplitudes(indices=save.op.params, **given)
        return amplitudes if name == "save_amplitudes" else abs(amplitudes) ** 2
    return program.state(**given)


def _present(name: str, value: Any, threshold: float) -> Any:
    """With the type that Aer gives it."""
    if name.endswith("_dict"):
        kept = np.flatnonzero(abs(value) > threshold)
        if name == "save_probabilities_dict":
            return ProbDistribution(dict(zip(kept.tolist(), value[kept].tolist(), strict=True)))
        return dict(zip(map(hex, kept.tolist()), value[kept].tolist(), strict=True))
    if name in _OF_THE_MATRIX:
        return (
            quantum_info.Operator(value)
            if name == "save_unitary"
            else quantum_info.SuperOp(quantum_info.Operator(value))
        )
    if name == "save_density_matrix":
        return quantum_info.DensityMatrix(value)
    return quantum_info.Statevector(value) if name == "save_statevector" else value


class _Tally:
    """One save's values over the shots, apart for each value of the classical bits if it is conditional."""

    def __init__(self, subtype: str) -> None:
        self.is_conditional, self.kind = subtype.startswith("c_"), subtype.removeprefix("c_")
        self.values: dict[str, Any] = {}
        self.counts: collections.Counter[str] = collections.Counter()

    def add(self, bits: int, value: Any) -> None:
        key = hex(bits) if self.is_conditional else ""
        self.counts[key] += 1
        if self.kind == "list":
            self.values.setdefault(key, []).append(value)
        else:
            self.values[key] = value if self.kind == "single" else self.values.get(key, 0) + value

    def result(self, name: str, threshold: float) -> Any:
        def finish(key: str, value: Any) -> Any:
            if self.kind != "list":
                return _present(
                    name, value / self.counts[key] if self.kind == "average" else value, threshold
                )
            return (
                np.array(value)
                if name == "save_expval"
                else [_present(name, each, threshold) for each in value]
            )

        results = {key: finish(key, value) for key, value in self.values.items()}
        return results if self.is_conditional else results[""]


class _Shots:
    """A circuit that gives one shot's state and classical bits."""

    def __init__(self, circuit: Circuit, options: Options) -> None:
        reporting, self._words = copy.copy(circuit), list[int]()
        handle = reporting._handle
        extern, variable = handle.add_extern("report", "QQ"), handle.add_variable()
        for first in range(0, circuit.num_bits, WORD_BITS):
            handle.classical("load", variable, first, min(WORD_BITS, circuit.num_bits - first))
            handle.classical("argument", variable)
            handle.classical("call", variable, extern)
        self._program = compile(reporting, externs={"report": self._report}, **dict(options))

    def _report(self, word: int) -> int:
        self._words.append(word)
        return 0

    def take(self, x: NDArray[Any], seed: int) -> tuple[NDArray[Any], int]:
        self._words.clear()
        state = self._program.state(x, seed=seed)
        return state, sum(word << WORD_BITS * place for place, word in enumerate(self._words))


def _name_of(save: Save, method: str, width: int) -> str:
    name = _STATES.get(method, "") if save.op.name == "save_state" else str(save.op.name)
    if name not in (*_OF_THE_STATE, *_OF_THE_MATRIX, *_AVERAGED, *_MEANS):
        refuse(f"'{save.op.name}' by the method '{method}'")
    if name in _OF_THE_MATRIX and (save.is_random or save.is_noisy):
        refuse(f"'{save.op.name}' after a measurement, a reset or noise")
    if name in (*_OF_THE_STATE, "save_amplitudes_sq") and save.circuit.num_qubits > width:
        refuse(f"'{save.op.name}' of a mixed state")
    return name


def _takes_shots(save: Save, name: str, method: str) -> bool:
    """Whether each shot has a value of its own. Otherwise one exact readout serves."""
    if not save.is_noisy:
        return save.is_random
    is_mixed = method == "density_matrix" or save.circuit.num_qubits not in _BY_TRAJECTORIES
    is_mean = save.op._subtype in ("average", "accum") or (method == "density_matrix" and not save.is_random)
    return not (is_mixed and is_mean and name in (*_AVERAGED, *_MEANS))


class Saver:
    """The saves of one circuit, which has `width` qubits of its own."""

    def __init__(
        self, saves: Sequence[Save], whole: Circuit, width: int, options: Options, settings: Mapping[str, Any]
    ) -> None:
        labels = collections.Counter(save.op.label for save in saves)
        if repeated := [label for label, count in labels.items() if count > 1]:
            refuse(f"two saves with the label '{repeated[0]}'")
        method, self._settings = settings["method"], settings
        self._names = [_name_of(save, method, width) for save in saves]
        self._saves = saves = [
            save._replace(is_random=_takes_shots(save, name, method))
            for save, name in zip(saves, self._names, strict=True)
        ]
        self._shots = [_Shots(save.circuit, options) if save.is_random else None for save in saves]
        self._whole = _Shots(whole, options) if any(self._shots) else None
        self._readers = [
            _conversion.compile_circuit(
                Circuit(save.circuit.num_qubits) if save.is_random else save.circuit,
                _sums(save, name),
                options,
            )
            for save, name in zip(saves, self._names, strict=True)
        ]

    def run(self, x: NDArray[Any], shots: int, seed: int) -> tuple[dict[str, Any], list[int] | None]:
        """The saved data, and each shot's classical bits, unless those can be drawn apart."""
        seeds = np.random.default_rng(seed).integers(2**63, size=shots).tolist() if self._whole else [seed]
        data = {}
        for save, name, runs, reader in zip(
            self._saves, self._names, self._shots, self._readers, strict=True
        ):
            is_mixed = save.op.name == "save_state" and name == "save_density_matrix"
            tally = _Tally(save.op._subtype.replace("single", "average") if is_mixed else save.op._subtype)
            shared = None if runs else _read(save, name, reader, {"x": x})
            for each in seeds:
                state, bits = runs.take(x, each) if runs else (None, 0)
                tally.add(bits, _read(save, name, reader, {"initial_state": state}) if runs else shared)
            label = save.op.label if save.op.label != "_method_" else name.removeprefix("save_")
            data[label] = tally.result(name, self._settings["zero_threshold"])
        return data, [self._whole.take(x, each)[1] for each in seeds] if self._whole else None
