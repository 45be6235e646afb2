"""The PennyLane devices, and `trace`, which turns a quantum function into a program."""

from ketjit.pennylane._device import Device, MixedDevice
from ketjit.pennylane._trace import metric_tensor, trace

__all__ = ["Device", "MixedDevice", "metric_tensor", "trace"]
