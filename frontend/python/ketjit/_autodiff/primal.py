"""The primal function: a program with its way of being differentiated, and the JSON that rebuilds both."""

from __future__ import annotations

import functools
import itertools
import json
import math
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ketjit import _convert, _native
from ketjit._circuit import Circuit
from ketjit._columns import Entry
from ketjit._convert import Shape
from ketjit._errors import InputError, UnsupportedError
from ketjit._observables import Hermitian, Operator, Projector
from ketjit._program import Program

_MOST_KEPT_BYTES = 1 << 29  # of final states, for one call
_living: weakref.WeakValueDictionary[str, Primal] = weakref.WeakValueDictionary()


class Primal:
    """Primals are equal if their `text` is. Saved models hold that text, so its keys can only grow."""

    def __init__(self, program: Program, method: str, options: dict[str, Any]) -> None:
        if not isinstance(program, Program):
            raise InputError(f"expected a program from ketjit.compile, not a {type(program).__name__}")
        options = {name: value for name, value in options.items() if value is not None}
        self.program = program
        self.subject = program._subject(options)
        self.count, self.qubits = self.subject.doubles, self.subject.qubits
        self.seed = _convert.integer(options.pop("seed"), "seed") if "seed" in options else None
        self.shots = _convert.integer(options.get("shots", 0), "shots")
        self.options = self.subject.settings(method, options)
        self.draws = self.shots > 0 or method == "spsa"
        self.highest_order = 1 if self.shots else 2

        self.declared = program.parameter_shapes
        self.names, self.shapes = list(self.declared), list(program._handle.parameter_shapes().values())
        self.paired = program._paired  # the slots of complex inputs, which get a last axis for re and im
        self.state = None if program.state_input is None else self.names.index(program.state_input)
        if self.state is not None:
            self.names.append(self.names[self.state])
            self.shapes.append(self.shapes[self.state])
        self.sizes = [math.prod(shape) for shape in self.shapes]
        firsts = itertools.accumulate(self.sizes, initial=0)
        self.entries = [
            Entry(str(slot), self.names[slot], len(shape), next(firsts), self.sizes[slot], shape)
            for slot, shape in enumerate(self.shapes)
        ]
        self._validate()

        qubits = None if self.qubits is None else self.qubits.tolist()
        chosen: dict[str, Any] = {"probabilities": qubits}
        if self.subject.name is not None:
            chosen = {self.subject.name.replace("-", "_"): qubits or True}
        settings = {"method": method, **options, **chosen, "seed": self.seed}
        self.text = json.dumps({"program": _describe(program), "function": settings}, default=str)
        _living[self.text] = self

    def _validate(self) -> None:
        """Makes the library judge the circuit and the options now, and not in the middle of training."""
        if not self.count:
            raise InputError("the program has no values: compile it with observables, or give probabilities=")
        if self.qubits is not None and not len(self.qubits):
            raise InputError(f"{self.subject.name or 'probabilities'} must name at least one qubit")
        if self.qubits is not None and self.subject.name is None and self.shots:
            raise UnsupportedError("probabilities are exact, and take no shots")
        if self.declared:
            self._call_of_no_rows()

    def bind_no_rows(self) -> _native.Call:
        no_rows = {name: np.empty((0, *shape)) for name, shape in self.declared.items()}
        return self.program._handle.bind(no_rows, None, 0)

    def _call_of_no_rows(self) -> _native.Call:
        call = self.bind_no_rows()
        call.derive(
            "jacobian", self.options, 0, np.empty(0, np.uint32), self.qubits, *[None] * 3, np.empty(0)
        )
        return call

    @functools.cached_property
    def _kept_bytes(self) -> int:
        return self._call_of_no_rows().final_state_bytes(self.qubits) if self.declared else 0

    def keeps_final(self, shapes: Iterable[Sequence[Any]]) -> bool:
        """Whether a step with such inputs should keep its final states for the backward pass."""
        if not self._kept_bytes:
            return False
        batch = self.batch(shapes)
        known = all(isinstance(length, int) for length in batch)
        return known and math.prod(batch) * self._kept_bytes <= _MOST_KEPT_BYTES

    @property
    def state_words(self) -> int:
        """The length of a final state, in 32 bits."""
        return np.dtype(self.program.dtype).itemsize // 4 << self.program.num_qubits

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Primal) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return repr(self.program)

    def __reduce__(self) -> tuple[Any, ...]:
        return from_text, (self.text,)

    @property
    def gives_complex(self) -> bool:
        """The library's values are then pairs of re and im, which the op joins."""
        return self.subject.dtype is np.complex128

    def check_count(self, count: int) -> None:
        if count != len(self.declared):
            raise InputError(f"expected one tensor for each of {list(self.declared)}, but got {count}")

    def check_order(self, order: int) -> None:
        if order <= self.highest_order:
            return
        if self.shots:
            raise UnsupportedError("ketjit has no second derivatives with shots")
        raise UnsupportedError("ketjit has first and second derivatives, but no third")

    def check_real(self, slot: int) -> None:
        """For an input that is complex."""
        if slot != self.state:
            raise InputError(f"{self.names[slot]!r} must hold real numbers, but is complex")

    def own_axes(self, slot: int, shape: Sequence[Any]) -> tuple[Any, ...]:
        """An input's batch axes. Here and in `batch`, a length may be symbolic, or None if it is unknown."""
        declared, shape = self.shapes[slot], tuple(shape)
        rank = len(shape) - len(declared)
        if rank < 0 or any(a is not None and a != b for a, b in zip(shape[rank:], declared, strict=True)):
            wanted = ", ".join(["...", *map(str, declared)])
            raise InputError(f"{self.names[slot]!r} must have the shape ({wanted}), but has {shape}")
        return shape[:rank]

    def batch(self, shapes: Iterable[Sequence[Any]]) -> tuple[Any, ...]:
        """The inputs' batch axes, broadcast."""
        batch: tuple[Any, ...] = ()
        for slot, shape in enumerate(shapes):
            own = self.own_axes(slot, shape)
            merged = []
            for a, b in itertools.zip_longest(batch[::-1], own[::-1], fillvalue=1):
                if not (a is None or b is None or a == 1 or b == 1 or a == b):
                    raise InputError(
                        f"the batch axes of {self.names[slot]!r}, {own}, do not broadcast with the other "
                        f"inputs' {batch}"
                    )
                merged.append(a if b == 1 or (b is None and a != 1) else b)
            batch = tuple(merged[::-1])
        return batch

    def weights(self, inputs: Sequence[str], init: Any) -> dict[str, Shape]:
        """The names that a layer owns."""
        for name in inputs:
            if name not in self.declared:
                _convert.refuse_names({name: None}, self.declared)
        if len(set(inputs)) < len(inputs):
            raise InputError(f"inputs names a parameter twice: {list(inputs)}")
        owned = {name: shape for name, shape in self.declared.items() if name not in inputs}
        for slot in (self.state, *self.paired):
            if slot is not None and self.names[slot] in owned:
                raise InputError(f"{self.names[slot]!r} must stay normalised, so it must be in inputs")
        if isinstance(init, dict) and (unknown := [name for name in init if name not in owned]):
            raise InputError(f"init names {unknown[0]!r}, but the layer's weights are {list(owned)}")
        return owned


def _describe_operator(operator: Operator) -> Any:
    if isinstance(operator, str):
        return operator
    qubits = list(map(int, operator.qubits))
    if isinstance(operator, Projector):
        return {"qubits": qubits, "values": list(map(int, operator.values))}
    return {"qubits": qubits, "real": operator.matrix.real.tolist(), "imag": operator.matrix.imag.tolist()}


def _read_operator(item: Any) -> Operator:
    if isinstance(item, str):
        return item
    if "values" in item:
        return Projector(item["values"], item["qubits"])
    return Hermitian(np.array(item["real"]) + 1j * np.array(item["imag"]), item["qubits"])


def _describe(program: Program) -> dict[str, Any]:
    observables = [[(scale, _describe_operator(term)) for scale, term in terms] for terms in program._terms]
    return {"circuit": program.circuit().to_ir(), "observables": observables, "options": program._options}


# A compiled graph may hold the text alone, and must not rebuild the program at each call.
@functools.lru_cache(32)
def _rebuild(text: str) -> Primal:
    try:
        saved = json.loads(text)
        described, settings = saved["program"], saved["function"]
        observables = [
            [(scale, _read_operator(item)) for scale, item in terms] for terms in described["observables"]
        ]
        source, options, method = described["circuit"], described["options"], settings.pop("method")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"the saved ketjit function is damaged: {error!r}") from None
    return Primal(Program(Circuit.from_qasm(source), observables, options), method, settings)


def from_text(text: str) -> Primal:
    return _living.get(text) or _rebuild(text)
