"""Function pointers for OpenQASM externs."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any

from ketjit import _native
from ketjit._errors import InputError


def _prototype(signature: str) -> Any:
    # Few programs have externs, and ctypes is slow to import.
    import ctypes as c

    integers = (c.c_int8, c.c_int16, c.c_int32, c.c_int64, c.c_uint8, c.c_uint16, c.c_uint32, c.c_uint64)
    types: dict[str, Any] = dict(zip("bhiqBHIQ", integers, strict=True))
    types |= {"v": None, "?": c.c_bool, "f": c.c_float, "d": c.c_double}
    return c.CFUNCTYPE(*(types[letter] for letter in signature))


def _guarded(name: str, result: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """ctypes would print an exception and carry on, so the readout is stopped and raises it instead."""
    converters: dict[str, Callable[[Any], Any]] = {"v": lambda _: None, "f": float, "d": float}

    def convert(value: Any) -> Any:
        try:
            # NumPy's bool is not an index.
            is_bool = getattr(getattr(value, "dtype", None), "kind", "") == "b"
            return converters.get(result, operator.index)(bool(value) if is_bool else value)
        except (TypeError, ValueError):
            wanted = "a number" if result in "fd" else "an integer or a bool"
            raise InputError(f"the extern '{name}' must return {wanted}, not {value!r}") from None

    def call(*arguments: Any) -> Any:
        try:
            return convert(function(*arguments))
        except BaseException as exception:
            _native.abandon_readout(exception)
            return convert(0)

    return call


def _pointer(name: str, signature: str, function: Any) -> Any:
    prototype = _prototype(signature)
    if not callable(function):
        raise InputError(f"the extern '{name}' needs a function, not {function!r}")
    if not isinstance(function, prototype.__base__):
        return prototype(_guarded(name, signature[0], function))
    # A function from a library has no types until someone gives it them, and is taken at the circuit's word.
    declared = (prototype._restype_, prototype._argtypes_)
    if function.argtypes is not None and (function.restype, tuple(function.argtypes)) != declared:
        names = [kind.__name__ if kind else "None" for kind in (declared[0], *declared[1])]
        raise InputError(f"the extern '{name}' must have the type CFUNCTYPE({', '.join(names)})")
    return function


def bind(program: _native.Program, declared: Mapping[str, str], given: Mapping[str, Any]) -> list[Any]:
    """Returns the objects that must live for as long as the program does."""
    import ctypes

    if not isinstance(given, Mapping):
        raise InputError(f"externs must be a dict of functions by name, not a {type(given).__name__}")
    for name in given:
        if name not in declared:
            raise InputError(f"the circuit has no extern {name!r}; it declares {list(declared) or 'none'}")
    pointers = {name: _pointer(name, declared[name], function) for name, function in given.items()}
    addresses = {name: ctypes.cast(pointer, ctypes.c_void_p).value or 0 for name, pointer in pointers.items()}
    program.set_externs(tuple((name, declared[name], address) for name, address in addresses.items()))
    return list(pointers.values())
