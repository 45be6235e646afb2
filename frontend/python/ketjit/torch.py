"""A compiled circuit as a PyTorch op and as a layer."""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

import torch
from ketjit._autodiff import calculus, evaluation, torch_device
from ketjit._autodiff.calculus import INPUTS, Derivative
from ketjit._autodiff.primal import Primal, from_text
from ketjit._errors import InputError
from ketjit._program import Program
from torch import Tensor

__all__ = ["Function", "Layer", "function"]

_HOST = torch.device("cpu")


def _placements(derivative: Derivative) -> list[tuple[torch.dtype, torch.device]]:
    inputs = derivative.groups[INPUTS]
    if derivative.wrt:
        return [(inputs[slot].dtype, inputs[slot].device) for slot in derivative.wrt]
    if derivative.gives_final:
        return [(torch.int32, _HOST)]
    if not inputs:
        return [(torch.float64, _HOST)]
    dtype = functools.reduce(torch.promote_types, {tensor.dtype for tensor in inputs.values()})
    return [(dtype, next((tensor.device for tensor in inputs.values() if not tensor.is_cpu), _HOST))]


def _to_host(tensor: Tensor) -> Any:
    return (tensor.double() if tensor.dtype.itemsize < 4 else tensor).numpy(force=True)


def _compute(primal: Primal, derivative: Derivative) -> list[Tensor]:
    if found := torch_device.evaluate(primal, derivative):
        return [
            result.to(dtype, memory_format=torch.contiguous_format, copy=True)
            for result, (dtype, _) in zip(found, _placements(derivative), strict=True)
        ]
    groups = tuple(
        [{slot: _to_host(tensor) for slot, tensor in group.items()} for group in derivative.groups]
    )
    seed, final = (None if last is None else _to_host(last) for last in (derivative.seed, derivative.final))
    on_host = derivative._replace(groups=groups, seed=seed, final=final)
    results = evaluation.evaluate(np, evaluation.run_on_host, primal, on_host)
    # The gradients are slices of one array, and an op's results must be dense and start their storage.
    return [
        torch.from_numpy(np.array(result, order="C", copy=not result.flags.c_contiguous)).to(device, dtype)
        for result, (dtype, device) in zip(results, _placements(derivative), strict=True)
    ]


def _run(function: str, form: str, operands: Sequence[Tensor]) -> list[Tensor]:
    return _compute(from_text(function), calculus.decode(form).with_operands(operands))


def _describe_results(function: str, form: str, operands: list[Tensor]) -> list[Tensor]:
    primal, derivative = from_text(function), calculus.decode(form).with_operands(operands)
    inputs = derivative.groups[INPUTS]
    batch = primal.batch(tensor.shape for tensor in inputs.values())
    shapes = [inputs[slot].shape for slot in derivative.wrt] or [
        (*batch, primal.state_words if derivative.gives_final else primal.count)
    ]
    return [
        torch.empty(shape, dtype=dtype, device=device)
        for shape, (dtype, device) in zip(shapes, _placements(derivative), strict=True)
    ]


def _key_bits(*names: str) -> int | None:
    """PyTorch's dispatch keys are private. If they change, this gives None, and every call is dispatched."""
    try:
        torch._C._dispatch_keys, torch._C._dispatch_tls_local_include_set  # noqa: B018
        sets = [torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, name)) for name in names]
        return int(functools.reduce(operator.or_, sets).raw_repr())
    except (AttributeError, TypeError):
        return None


_PLAIN_THREAD = _key_bits("BackendSelect", "ADInplaceOrView")
_PLAIN_TENSOR = _key_bits("CPU", "ADInplaceOrView", "AutogradCPU", "AutocastCPU")


def _is_plain(operands: Sequence[Tensor]) -> bool:
    """Whether dispatch, which costs as much as a small run, can be skipped: nothing would see the op."""
    return (
        _PLAIN_THREAD is not None
        and not torch.compiler.is_compiling()
        and not torch.overrides.has_torch_function(operands)
        and torch._C._dispatch_tls_local_include_set().raw_repr() == _PLAIN_THREAD
        and all(torch._C._dispatch_keys(tensor).raw_repr() == _PLAIN_TENSOR for tensor in operands)
    )


def _apply(primal: Primal, derivative: Derivative) -> tuple[Tensor, ...]:
    operands = derivative.operands
    if (
        not torch.is_grad_enabled()
        and _is_plain(operands)
        and all(torch.autograd.forward_ad.unpack_dual(tensor).tangent is None for tensor in operands)
    ):
        return tuple(_compute(primal, derivative))
    if derivative.order == primal.highest_order:
        guarded = {
            slot: _Limit.apply(primal.text, tensor) for slot, tensor in derivative.groups[INPUTS].items()
        }
        derivative = derivative.replace(INPUTS, guarded)
    return tuple(_Evaluate.apply(primal.text, calculus.encode(derivative.form), *derivative.operands))


def _pull(primal: Primal, derivative: Derivative, needed: Sequence[bool], weights: Any) -> list[Any]:
    if derivative.order == primal.highest_order:  # If an input's gradient is wanted, _Limit reports it.
        inputs = len(derivative.groups[INPUTS])
        needed = [*[False] * inputs, *needed[inputs:]]
    return derivative.pull_each(needed, weights, functools.partial(_apply, primal))


def _map(
    run: Any, size: int, axes: Any, function: str, form: str, operands: Sequence[Tensor]
) -> list[Tensor]:
    """The results of `run`, which takes a form and a list of operands, with the mapped axis first."""
    primal, derivative = from_text(function), calculus.decode(form).with_operands(operands)
    derivative, shapes = evaluation.vectorize(primal, derivative, axes, size, torch.movedim, Tensor.expand)
    if derivative.gives_final:  # Whatever takes them is mapped too, and drops them.
        return [torch.zeros((), dtype=torch.int32).expand(*shapes[0][:-1], primal.state_words)]
    if derivative.seed is not None and axes[-1] is not None:  # The rows of one call draw independently.
        derivative = derivative._replace(seed=derivative.seed.sum() % 2**31)
    results = run(calculus.encode(derivative.form), derivative.operands)
    return [result.reshape(shape) for result, shape in zip(results, shapes, strict=True)]


class _Limit(torch.autograd.Function):  # type: ignore[misc]
    """Stands between an input and a derivative of the highest order.

    A node cannot tell whether the gradient that it is asked for will be used, but autograd runs this one
    only if it will.
    """

    @staticmethod
    def forward(function: str, tensor: Tensor) -> Tensor:
        return tensor.detach()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.primal = from_text(inputs[0])

    @staticmethod
    def backward(ctx: Any, *_: Any) -> Any:
        ctx.primal.check_order(ctx.primal.highest_order + 1)

    jvp = backward

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], function: str, tensor: Tensor) -> tuple[Tensor, Any]:
        return _Limit.apply(function, tensor), axes[1]


class _Add(torch.autograd.Function):  # type: ignore[misc]
    """In a `jvp` rule, a plain + would lose the tangents of an enclosing `torch.func.jvp`."""

    generate_vmap_rule = True

    @staticmethod
    def forward(a: Tensor, b: Tensor) -> Tensor:
        return a + b

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, weight: Tensor) -> tuple[Tensor, Tensor]:
        return weight, weight

    @staticmethod
    def jvp(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        return _Add.apply(a, b)


class _Evaluate(torch.autograd.Function):  # type: ignore[misc]
    """Adds to the op what a custom op cannot have: forward mode, and the transforms of `torch.func`."""

    @staticmethod
    def forward(*arguments: Any) -> tuple[Tensor, ...]:
        run = _run if _is_plain(arguments[2:]) else _operator
        return tuple(run(arguments[0], arguments[1], arguments[2:]))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.primal, ctx.form = from_text(inputs[0]), calculus.decode(inputs[1])
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs[2:])
        ctx.save_for_forward(*inputs[2:])

    @staticmethod
    def backward(ctx: Any, *weights: Any) -> tuple[Any, ...]:
        derivative = ctx.form.with_operands(ctx.saved_tensors)
        return None, None, *_pull(ctx.primal, derivative, ctx.needs_input_grad[2:], weights)

    @staticmethod
    def jvp(ctx: Any, *changes: Any) -> tuple[Tensor, ...]:
        derivative = ctx.form.with_operands(ctx.saved_tensors)
        pushed = [
            derivative.push(index, group) for index, group in enumerate(ctx.form.split(changes[2:])) if group
        ]
        parts = zip(*(_apply(ctx.primal, each) for each in pushed), strict=True)
        return tuple(functools.reduce(_Add.apply, summands) for summands in parts)

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], function: str, form: str, *operands: Tensor) -> Any:
        def run(form: str, mapped: list[Tensor]) -> Any:
            return _Evaluate.apply(function, form, *mapped)

        return tuple(_map(run, info.batch_size, axes[2:], function, form, operands)), 0


# PyTorch asks for this at every call, and working it out takes as long as a small circuit.
_Evaluate.forward.__signature__ = inspect.signature(_Evaluate.forward)  # type: ignore[attr-defined]

# An exported graph holds the bare op, so that has a backward rule and a vmap rule too.


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.primal, ctx.form = from_text(inputs[0]), calculus.decode(inputs[1])
    ctx.needed = [tensor.requires_grad for tensor in inputs[2]]
    ctx.save_for_backward(*inputs[2])


def _backward(ctx: Any, weights: list[Tensor]) -> tuple[Any, ...]:
    derivative = ctx.form.with_operands(ctx.saved_tensors)
    if any(ctx.needed[: len(derivative.groups[INPUTS])]):
        ctx.primal.check_order(derivative.order + 1)
    return None, None, _pull(ctx.primal, derivative, ctx.needed, weights)


def _vmap(info: Any, axes: tuple[Any, ...], function: str, form: str, operands: list[Tensor]) -> Any:
    run = functools.partial(_operator, function)
    results = _map(run, info.batch_size, axes[2], function, form, operands)
    return results, [0] * len(results)


# `function` is the whole program as text, so a graph needs nothing from the process that traced it.
torch.library.define("ketjit::evaluate", "(str function, str form, Tensor[] operands) -> Tensor[]")
torch.library.impl("ketjit::evaluate", "default", _run)
torch.library.register_fake("ketjit::evaluate", _describe_results)
torch.library.register_autograd("ketjit::evaluate", _backward, setup_context=_save)
torch.library.register_vmap("ketjit::evaluate", _vmap)
_operator = torch.ops.ketjit.evaluate.default


def _next_step(steps: Tensor) -> Tensor:
    step = steps.clone()
    steps.data.add_(1).remainder_(2**31)
    return step


# A seeded function's count of its calls is the state of a generator. As in PyTorch's own random ops, the
# schema hides that it changes: `torch.func` and `torch.export` refuse a write to a captured tensor.
torch.library.define("ketjit::next_step", "(Tensor steps) -> Tensor", tags=torch.Tag.nondeterministic_seeded)
torch.library.impl("ketjit::next_step", "cpu", _next_step)
torch.library.register_fake("ketjit::next_step", torch.empty_like)


def _call(function: str, steps: Tensor | None, *arguments: Any) -> Tensor:
    primal = from_text(function)
    primal.check_count(len(arguments))
    tensors, imaginary = [], []
    for slot, argument in enumerate(arguments):
        if not (isinstance(argument, Tensor) and argument.is_floating_point()):
            argument = _floating(argument, arguments)
        if slot in primal.paired:
            parts = (
                (argument.real, argument.imag)
                if argument.is_complex()
                else (argument, torch.zeros_like(argument))
            )
            argument = torch.stack(parts, -1)
        elif argument.is_complex():
            primal.check_real(slot)
            argument, imaginary = argument.real, [argument.imag]
        tensors.append(argument)
    seed = None
    if primal.draws:
        seed = torch.randint(2**31, (), device=_HOST) if steps is None else torch.ops.ketjit.next_step(steps)
    derivative = calculus.values(tensors + imaginary, seed)
    trains = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    if trains and primal.keeps_final(tensor.shape for tensor in tensors):
        form = calculus.encode(derivative.form._replace(gives_final=True))
        (final,) = _operator(function, form, [tensor.detach() for tensor in derivative.operands])
        derivative = derivative._replace(final=final)
    values = _apply(primal, derivative)[0]
    if not primal.gives_complex:
        return values
    pairs = values.to(torch.promote_types(values.dtype, torch.float32))
    return torch.complex(pairs[..., ::2], pairs[..., 1::2]).unflatten(-1, primal.subject.shape)


def _floating(argument: Any, others: Sequence[Any]) -> Tensor:
    """Python's numbers and integer tensors take the type of the other inputs."""
    tensor = torch.as_tensor(argument if isinstance(argument, Tensor) else np.array(argument))
    typed = isinstance(argument, Tensor | np.ndarray)
    if typed and (tensor.is_floating_point() or tensor.is_complex()):
        return tensor
    dtypes = [
        t.dtype.to_real()
        for t in others
        if isinstance(t, Tensor) and (t.is_floating_point() or t.is_complex())
    ]
    dtype = functools.reduce(torch.promote_types, dtypes or [torch.get_default_dtype()])
    return tensor.to(dtype.to_complex() if tensor.is_complex() else dtype)


def _uncompiled(program: Program, **options: Any) -> Callable[..., Tensor]:
    """As `function`, for a caller that hides itself from torch.compile."""
    primal = Primal(program, "adjoint", options)
    return lambda *inputs: _call(primal.text, None, *inputs)


class Function:
    """What `function` returns. It can be pickled and copied."""

    def __init__(self, primal: Primal, step: int = 0) -> None:
        # Dynamo refuses or drops a `jvp` rule. This hides the call from it; later stages trace through.
        # It takes a second to import, which PennyLane's device is spared.
        torch.compiler.allow_in_graph(_call)
        self._primal, self._text = primal, primal.text
        self._steps = torch.tensor(step, device=_HOST) if primal.draws and primal.seed is not None else None

    @property
    def program(self) -> Program:
        return self._primal.program

    def __call__(self, *inputs: Any) -> Tensor:
        return _call(self._text, self._steps, *inputs)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._primal, 0 if self._steps is None else int(self._steps))


def function(program: Program, method: str = "adjoint", **options: Any) -> Function:
    """A differentiable function from one tensor for each declared name, in order, to the values (..., M).

    `method` and `options` are as for `Program.vjp`. Shots and SPSA draw anew at each call: from torch's
    generator, or else from `seed`, which repeats the series of calls.
    """
    return Function(Primal(program, method, options))


class Layer(torch.nn.Module):  # type: ignore[misc]
    """Takes the names in `inputs`, in that order, and owns the others as parameters of the same names.

    `init` is a value, a function that fills a tensor (as in `torch.nn.init`), or a dict of either by name.
    By default, weights are uniform in [0, 2 pi). `method` and `options` are as for `function`.
    """

    def __init__(
        self,
        program: Program,
        inputs: Iterable[str] | str = ("x",),
        init: Any = None,
        *,
        method: str = "adjoint",
        device: Any = None,
        dtype: torch.dtype | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        primal = Primal(program, method, options)
        self._function, self._names = Function(primal), tuple(primal.declared)
        self._inputs = (inputs,) if isinstance(inputs, str) else tuple(inputs)
        init = dict(init) if isinstance(init, Mapping) else init
        for name, shape in primal.weights(self._inputs, init).items():
            if hasattr(self, name):
                raise InputError(f"a weight cannot be called {name!r}, which torch.nn.Module uses")
            self.register_parameter(name, torch.nn.Parameter(torch.empty(shape, device=device, dtype=dtype)))
        self.reset_parameters(init)

    @property
    def program(self) -> Program:
        return self._function.program

    def reset_parameters(self, init: Any = None) -> None:
        with torch.no_grad():
            for name, weight in self.named_parameters(recurse=False):
                _initialize(name, weight, init.get(name) if isinstance(init, Mapping) else init)

    def forward(self, *inputs: Any) -> Tensor:
        if len(inputs) != len(self._inputs):
            raise InputError(f"expected one tensor for each of {list(self._inputs)}, but got {len(inputs)}")
        given = dict(zip(self._inputs, inputs, strict=True))
        return self._function(
            *[given[name] if name in given else getattr(self, name) for name in self._names]
        )

    def extra_repr(self) -> str:
        weights = {name: tuple(weight.shape) for name, weight in self.named_parameters(recurse=False)}
        return f"qubits={self.program.num_qubits}, inputs={list(self._inputs)}, weights={weights}"


def _initialize(name: str, weight: Tensor, init: Any) -> None:
    if init is None:
        weight.uniform_(0, 2 * math.pi)
        return
    value = init(weight) if callable(init) else init
    if value is None or value is weight:
        return
    value = torch.as_tensor(value, dtype=weight.dtype)
    if value.ndim and value.shape != weight.shape:
        raise InputError(
            f"init gives {name!r} the shape {tuple(value.shape)}, but it has {tuple(weight.shape)}"
        )
    weight.copy_(value)
