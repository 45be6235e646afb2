"""Splits operators, in one pass, into steps, which are their structure, and data.

Steps are tuples of classes, wire labels, text and bytes, so they can be a cache key. The circuit is written
from the steps alone (_writing.py), so the key cannot miss anything. No operator or tensor is ever hashed or
compared, and no tensor's value decides a step, except that one which is not unitary ends the pass.

    RX(t, 0); StronglyEntanglingLayers(w, [0, 1])
    steps = [(RX, (0,), 1), ("template", gates, (elements of w), (w.shape,))];  scalars = [t];  arrays = [w]
"""

from __future__ import annotations

import copy
import functools
import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
from pennylane.exceptions import DeviceError
from pennylane.operation import Channel, StatePrepBase
from pennylane.ops import Adjoint, Conditional, Controlled, Evolution, Exp, MidMeasure

import pennylane as qml
from ketjit._builder import MAX_MATRIX_QUBITS
from ketjit.pennylane import _gates, _tensors
from ketjit.pennylane._channels import CHANNELS
from ketjit.pennylane._gates import GATES
from ketjit.pennylane._tensors import ROUNDING, is_plain, peek

NAME = "ketjit.qubit"
Step: TypeAlias = tuple[Any, ...]
Word: TypeAlias = tuple[tuple[Any, str], ...]  # of Paulis, as wires and letters

# Up to here, a constant operator's matrix costs less than most decompositions.
_SMALL_MATRIX_WIRES = 3
_MAX_CONDITION_BITS = 16
_MAX_KRAUS_WIRES = 5

# The operators whose forms depend on their width or hyperparameters: what makes the forms, and from what.
_FAMILIES: dict[type, Callable[[Any], tuple[Any, ...]]] = {
    qml.PauliRot: lambda op: (_gates.pauli_rotation, op.hyperparameters["pauli_word"]),
    qml.MultiRZ: lambda op: (_gates.pauli_rotation, "Z" * len(op.wires)),
    qml.FermionicSingleExcitation: lambda op: (_gates.fermionic_single, len(op.wires)),
    qml.FermionicDoubleExcitation: lambda op: (
        _gates.fermionic_double,
        len(op.hyperparameters["wires1"]),
        len(op.wires),
    ),
}

# Each gives the elements of its arrays, unchanged, to gates. These are the ranks of those, without a batch.
_TEMPLATES = {
    qml.AllSinglesDoubles: (1,),
    qml.AngleEmbedding: (1,),
    qml.BasicEntanglerLayers: (2,),
    qml.kUpCCGSD: (2,),
    qml.QAOAEmbedding: (1, 2),
    qml.SimplifiedTwoDesign: (1, 3),
    qml.StronglyEntanglingLayers: (3,),
    qml.UCCSD: (2,),
}

# Their decompositions are inexact, or have no derivative at the identity.
_MATRICES = (qml.QubitUnitary, qml.DiagonalQubitUnitary, qml.SpecialUnitary, qml.BlockEncode, Exp)
# What only PennyLane can apply, to the state itself.
_ON_STATE = (qml.Snapshot, qml.Projector, qml.pulse.ParametrizedEvolution)
NOISE = (Channel, qml.QubitDensityMatrix)


class NeedsStateError(Exception):
    """The operator is no gate of the library's: it is too wide, or not unitary. Or else a measurement needs
    the state, which noise has mixed."""


def _frozen(setting: Any) -> Any:
    if isinstance(setting, list | tuple | range | qml.wires.Wires):
        return tuple([item if type(item) is int else _frozen(item) for item in setting])
    return _frozen(setting.tolist()) if isinstance(setting, np.ndarray | np.generic) else setting


def _is_template(op: Any) -> bool:
    """Whether the operator can be taken whole, so that no Python runs for each of its gates."""
    if type(op) not in _TEMPLATES:
        return False
    # A list of Autograd's boxes has become an array of objects.
    if any(getattr(array, "dtype", object) == np.dtype(object) or not all(array.shape) for array in op.data):
        return False
    settings = op.hyperparameters
    gates = [settings[name] for name in ("imprimitive", "rotation", "local_field") if name in settings]
    return all(isinstance(gate, type) and gate in GATES for gate in gates)


@functools.lru_cache(maxsize=64)
def _template(kind: Any, wires: tuple[Any, ...], shapes: tuple[Any, ...], settings: tuple[Any, ...]) -> Step:
    """Decomposing arrays of their own indices shows where each element goes."""
    indices = itertools.count()
    arrays = [np.fromiter(indices, float, math.prod(shape)).reshape(shape) for shape in shapes]
    with qml.QueuingManager.stop_recording():
        gates = Lowering(kind.compute_decomposition(*arrays, wires=qml.wires.Wires(wires), **dict(settings)))
    return "template", tuple(gates.steps), tuple(map(int, gates.scalars)), shapes


def words_of(sentence: Any) -> tuple[Word, ...]:
    return tuple([tuple(word.items()) for word in sentence])


@functools.lru_cache(maxsize=64)
def _commute(words: tuple[Word, ...]) -> bool:
    paulis = [qml.pauli.PauliWord(dict(word)) for word in words]
    return all(a.commutes_with(b) for a, b in itertools.combinations(paulis, 2))


def _exponents(op: Any) -> tuple[tuple[Word, ...], list[Any]] | None:
    """The words and coefficients of an exponential or a product formula, if it is a product of rotations."""
    if isinstance(op, Exp):
        sentence = op.base.pauli_rep
        return (
            (words, list(sentence.values())) if sentence and _commute(words := words_of(sentence)) else None
        )
    if type(op) is not qml.TrotterProduct:
        return None
    sentences = [term.pauli_rep or {} for term in op.hyperparameters["base"].operands]
    if any(len(sentence) != 1 for sentence in sentences):
        return None
    return sum(map(words_of, sentences), ()), [scale for sentence in sentences for scale in sentence.values()]


def _base(op: Any) -> Any:
    while type(op) not in GATES and isinstance(op, Controlled | Adjoint | Conditional):
        op = op.base
    return op


def takes_angles(op: Any) -> bool:
    """Whether all its data become angles."""
    base = _base(op)
    is_listed = any(type(base) in table for table in (GATES, _FAMILIES, CHANNELS, [qml.PauliError]))
    return is_listed or _is_template(op) or bool(_exponents(base))


def is_native(op: Any, is_constant: Callable[[Any], bool] = is_plain) -> bool:
    """Whether the operator should be taken as it is, and not decomposed."""
    base = _base(op)
    if takes_angles(op) or isinstance(base, qml.BasisState) or isinstance(op, (MidMeasure, *_ON_STATE)):
        return True
    if isinstance(base, NOISE):
        return True
    if isinstance(base, StatePrepBase) or not (base.has_matrix or base.has_sparse_matrix):
        return False
    if isinstance(base, _MATRICES) or not base.has_decomposition:
        return True
    is_small = len(base.wires) <= _SMALL_MATRIX_WIRES and base.has_matrix
    return is_small and all(map(is_constant, base.data)) and base.batch_size is None


def is_noise(op: Any) -> bool:
    return type(op) not in GATES and isinstance(_base(op), NOISE)


def is_preparation(op: Any) -> bool:
    return isinstance(op, StatePrepBase) and not isinstance(op, qml.BasisState)


def matrix_of(op: Any) -> Any:
    if type(op) is qml.DiagonalQubitUnitary and not is_plain(op.data[0]):
        # PennyLane's reads the values, which torch.vmap forbids.
        return _tensors.times(op.data[0][..., None], np.eye(1 << len(op.wires)))
    matrix = op.matrix() if op.has_matrix else op.sparse_matrix().toarray()
    if tuple(matrix.shape[-2:]) != (1 << len(op.wires),) * 2:
        raise DeviceError(
            f"Operator {op.name} not supported with {NAME}: its matrix has the shape {matrix.shape}, "
            f"which is not that of one operator on {len(op.wires)} qubits."
        )
    return matrix


def _is_near(values: Any, expected: Any) -> bool:
    """True of NaN, which the library then reports."""
    return not (abs(values - expected) > ROUNDING).any()


class Lowering:
    """Takes operations until one needs the state itself. `taken` counts them."""

    def __init__(self, operations: Iterable[Any] = (), *, postselects: bool = True) -> None:
        self.steps: list[Step] = []
        self.scalars: list[Any] = []  # Each may have a batch axis, as may each array.
        self.arrays: list[Any] = []
        self.measures: list[Any] = []
        self.norm: Any = None  # of the prepared state, unless that is 1
        self.postselects = postselects  # If not, the caller throws away the shots that fail.
        self.has_free_inputs = False  # A derivative by a matrix or by amplitudes can change the norm.
        self.is_noisy = False
        self.bits: dict[Any, int] = {}  # by the identifier of a mid-circuit measurement
        self.extend(operations)

    @property
    def taken(self) -> int:
        return len(self.steps)

    @property
    def is_mixed(self) -> bool:
        """Whether it has no one final state."""
        return self.is_noisy or bool(self.measures)

    def extend(self, operations: Iterable[Any]) -> None:
        try:
            for op in operations:
                self.steps.append(self._step(op))
        except NeedsStateError:
            pass

    def copy(self) -> Lowering:
        other = copy.copy(self)
        other.steps, other.scalars, other.arrays = self.steps[:], self.scalars[:], self.arrays[:]
        return other

    def add_gate(self, kind: type, wire: Any, angle: float) -> None:
        self.steps.append((kind, (wire,), 1))
        self.scalars.append(angle)

    def _step(self, op: Any) -> Step:
        kind: type = type(op)
        wires = op.wires.labels
        if kind in GATES:
            data = op.data
            self.scalars += data
            return kind, wires, len(data)
        if kind in _FAMILIES:
            self.scalars += op.data
            return _FAMILIES[kind](op), wires, 1
        if _is_template(op):
            self.arrays += op.data
            shapes = [tuple(a.shape[-rank:]) for a, rank in zip(op.data, _TEMPLATES[kind], strict=True)]
            return _template(kind, wires, tuple(shapes), _frozen(list(op.hyperparameters.items())))
        if isinstance(op, NOISE):
            return self._channel(op)
        if isinstance(op, Controlled | Adjoint) and is_noise(op):
            raise DeviceError(f"Operator {op.name} not supported with {NAME}: a channel is not unitary.")
        if isinstance(op, Controlled):
            return "control", op.control_wires.labels, tuple(map(int, op.control_values)), self._step(op.base)
        if isinstance(op, Adjoint):
            return "adjoint", self._step(op.base)
        if isinstance(op, MidMeasure):
            self.bits[op.meas_uid] = bit = len(self.measures)
            self.measures.append(op)
            return "measure", wires, bit, bool(op.reset), op.postselect if self.postselects else None
        if isinstance(op, Conditional):
            return "if", *self._condition(op.meas_val), self._step(op.base)
        if isinstance(op, qml.BasisState):
            if is_plain(op.data[0]):
                return "flips", tuple(itertools.compress(wires, op.data[0]))
            self.arrays.append(op.data[0])
            return "bits", wires
        if is_preparation(op):
            return self._preparation(op)
        if isinstance(op, _ON_STATE):
            raise NeedsStateError
        exponents = _exponents(op)
        return self._rotations(op, *exponents) if exponents else self._matrix(op)

    def _channel(self, op: Any) -> Step:
        kind, wires, self.is_noisy = type(op), op.wires.labels, True
        if kind in CHANNELS or kind is qml.PauliError:
            self.scalars += op.data
            return kind, wires, len(op.data), op.hyperparameters.get("operators")
        is_state = isinstance(op, qml.QubitDensityMatrix)
        if not all(map(is_plain, op.data)) or (
            op.data[0].ndim > 2 if is_state else len(wires) > _MAX_KRAUS_WIRES
        ):
            raise NeedsStateError
        matrices = np.array(op.data if is_state else op.kraus_matrices(), np.complex128)
        return "density" if is_state else "kraus", wires, matrices.tobytes()

    def _condition(self, value: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The bits that it reads, lowest first, and the numbers that they spell where it holds."""
        if len(value.measurements) > _MAX_CONDITION_BITS:
            raise DeviceError(f"A condition on {NAME} may read at most {_MAX_CONDITION_BITS} measurements.")
        bits = tuple(self.bits[measure.meas_uid] for measure in reversed(value.measurements))
        return bits, tuple(number for number, (_, holds) in enumerate(value.items()) if holds)

    def _preparation(self, op: Any) -> Step:
        """Preprocessing leaves only those of wires that are still 0."""
        vector = op.data[0] if isinstance(op, qml.StatePrep) else op.state_vector().reshape(-1)
        if hasattr(vector, "toarray"):
            vector = vector.toarray().reshape(-1 if op.batch_size is None else (op.batch_size, -1))
        value = peek(vector)
        if value is not None and value.dtype != object and not _is_near(np.linalg.norm(value, axis=-1), 1):
            norm = norms(vector)
            vector, self.norm = vector / norm, norm if self.norm is None else _tensors.times(self.norm, norm)
        self.arrays.append(vector)
        self.has_free_inputs |= not is_plain(vector)
        return "prepare", op.wires.labels

    def _rotations(self, op: Any, words: tuple[Word, ...], scales: list[Any]) -> Step:
        """The array has each word's angle, for one step of a product formula."""
        order, steps = op.hyperparameters.get("order", 1), op.hyperparameters.get("n", 1)
        if isinstance(op, Exp):
            factor = 2 * op.param if isinstance(op, Evolution) else 2j * op.coeff
        else:
            factor = -2 / steps * op.data[-1]
        weights = np.array(scales) if all(map(is_plain, scales)) else qml.math.stack(scales)
        angles = _tensors.times(factor[..., None] if getattr(factor, "ndim", 0) else factor, weights)
        if _tensors.has_imaginary_part(angles):
            raise NeedsStateError
        self.arrays.append(angles)
        return "rotations", words, order, steps

    def _matrix(self, op: Any) -> Step:
        wires = op.wires.labels
        if not (op.has_matrix or op.has_sparse_matrix):
            raise DeviceError(f"Operator {op.name} not supported with {NAME}.")
        if isinstance(op, qml.DiagonalQubitUnitary) and is_plain(op.data[0]) and op.batch_size is None:
            if not _is_near(abs(op.data[0]), 1):
                raise NeedsStateError
            return "diagonal", wires, np.asarray(op.data[0], np.complex128).tobytes()
        if len(wires) > MAX_MATRIX_QUBITS:
            raise NeedsStateError
        matrix = matrix_of(op)
        value = peek(matrix)
        if value is not None and not _is_near(value @ value.conj().swapaxes(-1, -2), np.eye(1 << len(wires))):
            raise NeedsStateError
        if is_plain(matrix) and matrix.ndim == 2:
            if not np.isfinite(matrix).all():
                raise DeviceError(f"The matrix of {op.name} on wires {list(wires)} is not finite.")
            return "unitary", wires, np.asarray(matrix, np.complex128).tobytes()
        self.arrays.append(matrix)
        self.has_free_inputs |= not is_plain(matrix)
        return "matrix", wires, op.name


def norms(vectors: Any) -> Any:
    """Along the last axis, which is kept."""
    squares = qml.math.real(qml.math.conj(vectors) * vectors) if _tensors.is_complex(vectors) else vectors**2
    return qml.math.sqrt(qml.math.sum(squares, axis=-1))[..., None]
