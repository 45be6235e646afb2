"""Turns a derivative into one call of the library, on NumPy's arrays or on those of a module like it."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ketjit._autodiff.calculus import COTANGENT, FIRST_TANGENT, INPUTS, Derivative, Group
from ketjit._autodiff.primal import Primal
from ketjit._convert import Shape, empty
from ketjit._errors import InputError


class Request(NamedTuple):
    """The arguments of one readout or derivative of ketjit.h, whose result is flat."""

    kind: str  # values, vjp, jvp or hvp
    inputs: list[Any]
    batch: Shape
    length: int
    seed: tuple[Any, Any] | None  # the high and low 32 bits
    elements: Any = None
    summed: int = 0
    cotangents: Any = None
    tangents: Any = None  # (rows, columns), or (columns,) if the rows share them


Run = Callable[[Primal, Request], Any]


def _seed(primal: Primal, derivative: Derivative) -> tuple[Any, Any] | None:
    if derivative.seed is not None:
        # The values and their derivative draw apart, or the chain rule would multiply correlated noise.
        return derivative.order, derivative.seed
    return None if primal.seed is None else divmod(primal.seed, 1 << 32)


@functools.lru_cache(64)
def _elements(spans: tuple[tuple[int, int], ...]) -> Any:
    return np.concatenate([np.arange(*span, dtype=np.uint32) for span in spans])


def _tangents(xp: Any, primal: Primal, parts: Group, columns: list[int], batch: Shape) -> Any:
    if all(part.size == primal.sizes[slot] for slot, part in parts.items()):
        batch = ()
        parts = {slot: part.reshape(primal.shapes[slot]) for slot, part in parts.items()}
    leading, zero = (math.prod(batch),) if batch else (), xp.zeros((), next(iter(parts.values())).dtype)
    pieces = [
        xp.broadcast_to(parts.get(slot, zero), batch + primal.shapes[slot]).reshape(
            *leading, primal.sizes[slot]
        )
        for slot in columns
    ]
    return xp.concatenate(pieces, axis=-1) if len(pieces) > 1 else pieces[0]


def _gradients(
    primal: Primal, derivative: Derivative, columns: list[int], request: Request, result: Any
) -> list[Any]:
    """Splits the library's [summed][row][others], and sums each part over the axes that its input lacks."""
    batch, summed = request.batch, request.summed
    starts = dict(zip(columns, itertools.accumulate([0, *(primal.sizes[s] for s in columns)]), strict=False))
    gradients = []
    for slot in derivative.wrt:
        shape, start, size = request.inputs[slot].shape, starts[slot], primal.sizes[slot]
        if start < summed or not size:
            part = result[start : start + size]
        else:
            by_row = result[summed:].reshape(*batch, len(request.elements) - summed)
            part = by_row[..., start - summed : start - summed + size]
            own = primal.own_axes(slot, shape)
            own = (1,) * (len(batch) - len(own)) + own
            if axes := tuple(axis for axis, length in enumerate(own) if length != batch[axis]):
                part = part.sum(axes)
        gradients.append(part.reshape(shape))
    return gradients


def _second_change(xp: Any, run: Run, primal: Primal, derivative: Derivative, batch: Shape) -> Any:
    """The values' second derivative along two tangents: a Hessian-vector product for each value."""
    inputs, _, first, second = derivative.groups
    count, dtype = primal.count, next(iter(second.values())).dtype

    def widen(group: Group) -> Group:
        return {
            slot: xp.broadcast_to(part, (count, *batch, *primal.shapes[slot])) if slot in second else part
            for slot, part in group.items()
        }

    units = xp.eye(count, dtype=dtype).reshape(count, *(1,) * len(batch), count)
    cotangent = {0: xp.broadcast_to(units, (count, *batch, count))}
    products = evaluate(xp, run, primal, Derivative((widen(inputs), cotangent, widen(first)), tuple(second)))
    total = sum(
        (product * part).reshape(count, *batch, primal.sizes[slot]).sum(-1)
        for product, (slot, part) in zip(products, second.items(), strict=True)
    )
    return xp.moveaxis(total, 0, -1)


def evaluate(xp: Any, run: Run, primal: Primal, derivative: Derivative) -> list[Any]:
    """The derivative's results, in whatever type `run` gives."""
    inputs = list(derivative.groups[INPUTS].values())
    batch = primal.batch(array.shape for array in inputs)
    rows, seed, tangents = math.prod(batch), _seed(primal, derivative), derivative.groups[FIRST_TANGENT:]
    if not derivative.order:
        result = run(primal, Request("values", inputs, batch, rows * primal.count, seed))
        return [result.reshape(*batch, primal.count)]
    if len(tangents) == 2:
        return [_second_change(xp, run, primal, derivative, batch)]

    slots = sorted({*derivative.wrt, *(tangents[0] if tangents else ())})
    shared = [slot for slot in slots if inputs[slot].size == primal.sizes[slot]]
    columns = shared + [slot for slot in slots if slot not in shared]
    elements = _elements(tuple([(primal.firsts[slot], primal.firsts[slot + 1]) for slot in columns]))
    vectors = _tangents(xp, primal, tangents[0], columns, batch) if tangents else None
    if not derivative.wrt:
        request = Request("jvp", inputs, batch, rows * primal.count, seed, elements, tangents=vectors)
        return [run(primal, request).reshape(*batch, primal.count)]

    summed = sum(primal.sizes[slot] for slot in shared)
    length = summed + rows * (len(elements) - summed)
    cotangents = derivative.groups[COTANGENT][0].reshape(rows, primal.count)
    kind = "hvp" if tangents else "vjp"
    request = Request(kind, inputs, batch, length, seed, elements, summed, cotangents, vectors)
    return _gradients(primal, derivative, columns, request, run(primal, request))


def run_on_host(primal: Primal, request: Request) -> Any:
    """Runs a request of NumPy arrays. native/xla.c does the same for XLA's buffers."""
    x = dict(zip(primal.declared, request.inputs, strict=False))
    if len(request.inputs) > len(x):
        x[primal.names[-1]] = x[primal.names[-1]] + 1j * request.inputs[-1]
    seed = None if request.seed is None else request.seed[0] << 32 | int(request.seed[1])
    call, result = primal.program._handle.bind(x, None, seed), empty((request.length,))
    if request.kind == "values":
        if primal.qubits is not None:
            return call.probabilities(result, tuple(primal.qubits.tolist()))
        return call.estimate(result, primal.shots) if primal.shots else call.expectation(result)
    given = (request.cotangents, request.tangents)
    vectors = [None if array is None else np.require(array, np.float64, ["C", "A"]) for array in given]
    try:
        call.derive(
            request.kind,
            primal.options,
            request.summed,
            request.elements,
            primal.qubits,
            *vectors,
            None,
            result,
        )
    except InputError:
        # Loss scaling overflows on purpose, and expects to find that in the gradients.
        if all(array is None or np.isfinite(array).all() for array in vectors):
            raise
        result.fill(np.nan)
    return result


def batch_plan(
    primal: Primal, derivative: Derivative, shapes: Sequence[Shape], axes: Sequence[int | None], size: int
) -> tuple[list[tuple[Shape, Shape] | None], list[Shape]]:
    """How `vmap` becomes one more batch axis, in front. `shapes` are the operands', without that axis.

    For each operand but the seed it gives None, or a shape to reshape to and one to broadcast that to. It
    also gives the results' shapes.
    """
    form = derivative.form
    own, mapped = form.split(shapes), form.split(axes)
    batch = primal.batch(own[INPUTS].values())
    slots = {*derivative.wrt, *mapped[INPUTS], *(slot for group in mapped[FIRST_TANGENT:] for slot in group)}
    if not slots:  # Only the seed is mapped, and some input must carry the axis.
        slots = {0}
    plans: list[tuple[Shape, Shape] | None] = []
    for index, group in enumerate(own):
        for slot, shape in group.items():
            if index != COTANGENT and slot not in slots:
                plans.append(None)
                continue
            missing = 0 if index == COTANGENT else len(batch) + len(primal.shapes[slot]) - len(shape)
            rest = (*(1,) * missing, *shape)
            plans.append(((size if slot in mapped[index] else 1, *rest), (size, *rest)))
    results = [own[INPUTS][slot] for slot in derivative.wrt] or [(*batch, primal.count)]
    return plans, [(size, *shape) for shape in results]
