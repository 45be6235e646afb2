"""The operations that are noise."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Self

import numpy as np

from ketjit import _convert
from ketjit._errors import InputError
from ketjit._gates import AngleLike
from ketjit._tables import Tables

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def _lifetime(value: AngleLike) -> AngleLike:
    """The numbers of a circuit are finite."""
    return sys.float_info.max if isinstance(value, float) and value == math.inf else value


class Channels(Tables):
    """A rate is a number or an expression in parameters, as an angle is. It must lie between 0 and 1."""

    __slots__ = ()

    def depolarize(self, p: AngleLike, *qubits: int) -> Self:
        """On one or two qubits: with probability p, one of the 3 or 15 other Pauli strings."""
        self._handle.channel("depolarize", (p,), qubits)
        return self

    def pauli_channel(self, rates: Mapping[str, AngleLike], qubits: Iterable[int] | int) -> Self:
        """At most one of some Pauli strings, as in {"XI": 0.01, "ZZ": 0.02}. The first letter is on the first
        qubit."""
        targets = _convert.integer_tuple(qubits)
        if not isinstance(rates, Mapping):
            raise InputError(f"'pauli_channel' takes a dict of rates, not a {type(rates).__name__}")
        for key in rates:
            if not (isinstance(key, str) and len(key) == len(targets) and not key.strip("IXYZ")):
                raise InputError(
                    f"a key of 'pauli_channel' must have I, X, Y or Z for each of its {len(targets)} qubits, "
                    f"but one is {key!r}"
                )
        rates = rates or {"I" * len(targets): 0.0}
        self._handle.channel("pauli_channel", tuple(rates.values()), targets, "".join(rates))
        return self

    def amplitude_damp(self, gamma: AngleLike, qubit: int) -> Self:
        """1 decays to 0 with probability gamma."""
        self._handle.channel("amplitude_damp", (gamma,), (qubit,))
        return self

    def phase_damp(self, gamma: AngleLike, qubit: int) -> Self:
        """Multiplies the coherence between 0 and 1 by sqrt(1 - gamma)."""
        self._handle.channel("phase_damp", (gamma,), (qubit,))
        return self

    def thermal_relax(self, t1: AngleLike, t2: AngleLike, time: AngleLike, qubit: int) -> Self:
        """Relaxes to 0: the population of 1 falls by exp(-time / t1), and coherence by exp(-time / t2)."""
        self._handle.channel("thermal_relax", (_lifetime(t1), _lifetime(t2), time), (qubit,))
        return self

    def relax(self, down: AngleLike, up: AngleLike, coherence: AngleLike, qubit: int) -> Self:
        """1 becomes 0 with probability `down`, 0 becomes 1 with `up`, and the third scales coherence."""
        self._handle.channel("relax", (down, up, coherence), (qubit,))
        return self

    def kraus(self, matrices: ArrayLike, qubits: Iterable[int] | int) -> Self:
        """Any channel on 1 to 5 qubits. The first qubit is the least significant bit of each matrix."""
        targets = _convert.integer_tuple(qubits)
        entries = _convert.numbers(matrices, "the matrices of 'kraus'", np.complex128)
        side = 1 << min(len(targets), 63)
        if entries.shape[1:] != (side, side):
            raise InputError(
                f"the matrices of 'kraus' must have the shape (n, {side}, {side}), but have {entries.shape}"
            )
        self._handle.table("kraus", entries, targets, ())
        return self
