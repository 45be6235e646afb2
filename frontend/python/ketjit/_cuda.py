"""Arrays and streams of other CUDA libraries, for programs on the backend "cuda"."""

from __future__ import annotations

import contextlib
import os
import reprlib
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from ketjit import _convert
from ketjit._errors import InputError

_chosen: ContextVar[int | None] = ContextVar("ketjit.cuda_stream", default=None)


class DeviceArray(NamedTuple):
    """The extension reads the first three fields by position."""

    address: int
    nbytes: int
    shape: tuple[int, ...]
    writable: bool
    stream: int | None
    owner: Any

    @property
    def ndim(self) -> int:
        return len(self.shape)


def view(value: Any, name: str, dtype: np.dtype[Any]) -> DeviceArray | None:
    """None unless `value` is on a GPU. There it cannot be converted, so it must be right as it is."""
    try:
        interface = getattr(value, "__cuda_array_interface__", None)
    except (RuntimeError, TypeError, KeyError) as error:
        raise InputError(f"{name} cannot be used on the GPU: {error}") from None
    if interface is None:
        return None
    shape, given = tuple(interface["shape"]), np.dtype(interface["typestr"])
    if given != dtype:
        raise InputError(f"{name} is on a GPU, so it must have the type {dtype}, but has {given}")
    if interface.get("mask") is not None or (hasattr(value, "is_conj") and value.is_conj()):
        raise InputError(f"{name} is on a GPU, so it cannot have a mask or a lazy conjugate")
    strides, nbytes = interface.get("strides"), dtype.itemsize
    for axis in reversed(range(len(shape))):
        if strides and all(shape) and shape[axis] > 1 and strides[axis] != nbytes:
            raise InputError(f"{name} is on a GPU, so it must be C-contiguous")
        nbytes *= shape[axis]
    address, read_only = interface["data"]
    return DeviceArray(address, nbytes, shape, not read_only, interface.get("stream"), value)


def device_number() -> int:
    return int(os.environ.get("KETJIT_DEVICE") or 0)


def _usual_stream() -> int:
    """PyTorch's tensors do not name a stream, so its current one stands for theirs."""
    if (chosen := _chosen.get()) is not None:
        return chosen
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    if cuda is None or not cuda.is_initialized():
        return 0
    return int(cuda.current_stream(device_number()).cuda_stream)


def operands(initial_state: Any, amplitude_bytes: int) -> tuple[DeviceArray | None, int]:
    """For each call: the initial state if it is on the GPU, and the stream to work on."""
    array = view(initial_state, "'initial_state'", np.dtype(f"c{amplitude_bytes}"))
    return array, array.stream if array and array.stream is not None else _usual_stream()


def write_state(
    handle: Any, x: Any, initial_state: Any, seed: int | None, out: DeviceArray, dtype: np.dtype[Any]
) -> None:
    start = view(initial_state, "'initial_state'", dtype)
    if not out.writable:
        raise InputError("out must be writable")
    # The work goes on the initial state's stream, or else on out's. The other must be idle by then.
    usual = _usual_stream()
    streams = [usual if array.stream is None else array.stream for array in (start or out, out)]
    if streams[0] != streams[1]:
        handle.wait_for_stream(streams[1])
    with cuda_stream(streams[0]):
        call = handle.bind(x, initial_state, seed)
    _convert.check_out_shape(out.shape, call.batch, handle.sizes()[0])
    call.state_at(out.address, out.nbytes)


@contextlib.contextmanager
def cuda_stream(stream: Any) -> Iterator[None]:
    """Within this, programs on the backend "cuda" work on `stream`, unless an array names its own.

    It is a stream of PyTorch or CuPy, an object with `__cuda_stream__`, or a handle as an integer.
    """
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int):
        raise InputError(f"expected a CUDA stream or its handle, but got {reprlib.repr(stream)}")
    token = _chosen.set(_convert.integer(handle, "a stream's handle"))
    try:
        yield
    finally:
        _chosen.reset(token)


cuda_stream.__module__ = "ketjit"
