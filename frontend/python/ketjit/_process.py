"""What concerns the whole process: its counters, the backends and the disk cache."""

from typing import TypedDict

from ketjit import _native

_COUNTERS = ("programs_built", "programs_reused", "kernels_compiled", "kernels_loaded")


class BackendInfo(TypedDict):
    available: bool
    description: str  # or why it is unavailable


class CacheInfo(TypedDict):
    directory: str | None  # None if the cache is off
    entries: int
    bytes: int
    limit_bytes: int


def stats() -> dict[str, int]:
    """The counters of this process. `kernels_loaded` counts those read from disk."""
    return {name: int(_native.statistic(name)) for name in _COUNTERS}


def backends() -> dict[str, BackendInfo]:
    """Every backend found, by name."""
    rows = (line.split("\t", 2) for line in _native.backends().splitlines())
    return {name: {"available": state == "available", "description": text} for name, state, text in rows}


def cache_info() -> CacheInfo:
    """The place and size of the disk cache of kernels."""
    directory, entries, size, limit = _native.cache_info()
    return {"directory": directory or None, "entries": entries, "bytes": size, "limit_bytes": limit}


def cache_clear() -> None:
    """Empties the disk cache of kernels."""
    _native.cache_clear()


def gates() -> dict[str, tuple[int, int]]:
    """The built-in gates, each with its numbers of angles and of qubits."""
    return _native.gates()
