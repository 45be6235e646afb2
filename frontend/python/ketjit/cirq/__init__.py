"""Simulators for Cirq, and a converter of its circuits."""

from ketjit.cirq._circuits import from_cirq
from ketjit.cirq._density import DensityMatrixSimulator
from ketjit.cirq._simulator import Simulator

__all__ = ["DensityMatrixSimulator", "Simulator", "from_cirq"]
