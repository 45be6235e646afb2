"""A simulator for Cirq, and a converter of its circuits."""

from ketjit.cirq._circuits import from_cirq
from ketjit.cirq._simulator import Simulator

__all__ = ["Simulator", "from_cirq"]
