"""Runs a step of PyTorch's where its tensors are, on the backend "cuda"."""

from __future__ import annotations

import math
from typing import Any

import torch
from ketjit import _cuda
from ketjit._autodiff import evaluation
from ketjit._autodiff.calculus import FIRST_TANGENT, Derivative
from ketjit._autodiff.primal import Primal
from ketjit._errors import UnsupportedError
from torch import Tensor


def _run(primal: Primal, request: evaluation.Request) -> Tensor:
    rows = math.prod(request.batch)
    parts = [
        tensor.double().broadcast_to(request.batch + shape).reshape(rows, size)
        for tensor, shape, size in zip(request.inputs, primal.shapes, primal.sizes, strict=True)
    ]
    # Joining makes a new tensor, which is dense and aligned.
    parameters = torch.cat(parts, 1).contiguous()
    derives = request.kind == "vjp"
    cotangents = torch.cat([request.cotangents.double().flatten()]) if derives else None
    results = parameters.new_empty(rows, len(request.elements) if derives else primal.count)
    arrays = [(0, 0) if t is None else (t.data_ptr(), t.numel()) for t in (parameters, cotangents, results)]
    primal.bind_no_rows().run_on_device(primal.options, request.elements, rows, *sum(arrays, ()))
    if not request.summed:
        return results.flatten()
    return torch.cat([results[:, : request.summed].sum(0), results[:, request.summed :].flatten()])


def evaluate(primal: Primal, derivative: Derivative) -> list[Any] | None:
    """The derivative's results, or None if its tensors must pass through the host."""
    operands = derivative.operands
    if (
        primal.program._options.get("backend") != "cuda"
        or not operands
        or not all(t.is_cuda and t.numel() and t.get_device() == _cuda.device_number() for t in operands)
        or any(other is not None for other in (primal.qubits, primal.subject.name, primal.state))
        or primal.paired
        or primal.draws
        or derivative.groups[FIRST_TANGENT:]
    ):
        return None
    detached = derivative.form.with_operands([tensor.detach() for tensor in operands])
    try:
        return evaluation.evaluate(torch, _run, primal, detached)
    except UnsupportedError:
        return None
