"""The PennyLane device `ketjit.qubit`, and `trace`, which turns a quantum function into a program."""

from ketjit.pennylane._device import Device
from ketjit.pennylane._trace import trace

__all__ = ["Device", "trace"]
