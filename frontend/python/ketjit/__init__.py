"""A JIT compiler for quantum circuits.

>>> import ketjit as kj
>>> bell = kj.Circuit(2).h(0).cx(0, 1)
>>> kj.compile(bell, observables=["Z0 Z1"]).expectation().round(9)
array([1.])
"""

from ketjit._circuit import Circuit
from ketjit._cuda import cuda_stream
from ketjit._errors import Error, InputError, TooLargeError, UnsupportedError
from ketjit._native import Angle
from ketjit._native import version as __version__
from ketjit._observables import Hermitian, Projector
from ketjit._process import backends, cache_clear, cache_info, gates, stats
from ketjit._program import Program, compile
from ketjit._register import Register

__all__ = [
    "Angle",
    "Circuit",
    "Error",
    "Hermitian",
    "InputError",
    "Program",
    "Projector",
    "Register",
    "TooLargeError",
    "UnsupportedError",
    "__version__",
    "backends",
    "cache_clear",
    "cache_info",
    "compile",
    "cuda_stream",
    "gates",
    "stats",
]
