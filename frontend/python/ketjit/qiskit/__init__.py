"""A backend and primitives for Qiskit, and a converter of its circuits."""

from ketjit.qiskit._backend import Backend
from ketjit.qiskit._circuits import from_qiskit
from ketjit.qiskit._primitives import Estimator, Sampler

__all__ = ["Backend", "Estimator", "Sampler", "from_qiskit"]
