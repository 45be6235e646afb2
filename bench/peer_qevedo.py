"""qevedo. It gives a state only in double precision; everyday.py times its sampler, in single."""

from importlib.metadata import version

from qevedo import simulator

from adapter import Case, Precision, Setting
from workloads import Workload, to_qasm2

VERSION = version("qevedo-simulator")
PRECISIONS = ("double",)


def settings(w: Workload) -> list[Setting]:
    return [{}] if w.task == "state" else []


def prepare(w: Workload, precision: Precision, threads: int, s: Setting) -> Case:
    circuit = simulator.Circuit.from_qasm(to_qasm2(w))
    return Case(lambda: simulator.statevector(circuit, threads=threads), lambda state: state[w.probes])
