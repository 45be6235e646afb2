"""ketjit as the target of other compilers: a file of QIR, and a register that gets one gate at a time."""

import re
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from noise import brickwork, draws
from race import isolated, timed
from results import Result, at_most
from steps import SHOTS, Case, Steps, compare

WIDTH, ROOT = 20, Path(__file__).parents[1]
RIVAL_SHOTS = 1  # qirrunner runs the whole program again for each shot, and takes seconds over one.


def _module() -> bytes:
    import pyqir.rt

    module = pyqir.SimpleModule("bench", WIDTH, WIDTH)
    qis, label = pyqir.BasicQisBuilder(module.builder), pyqir.PointerType(pyqir.IntType(module.context, 8))
    for name, angles, qubits in brickwork(draws(3, WIDTH)[0]):
        getattr(qis, name)(*angles, *(module.qubits[qubit] for qubit in qubits))
    for qubit, result in zip(module.qubits, module.results, strict=True):
        qis.mz(qubit, result)
    for result in module.results:
        pyqir.rt.result_record_output(module.builder, result, pyqir.Constant.null(label))
    return bytes(module.bitcode())


def _from_file(path: Path, who: str) -> Steps:
    import qirrunner

    import ketjit as kj

    def theirs(_: None) -> Any:
        handler = qirrunner.OutputHandler()
        qirrunner.run(str(path), shots=RIVAL_SHOTS, output_fn=handler.handle)
        return np.array(re.findall(r"RESULT\t(\d)", handler.get_output()), int).reshape(-1, WIDTH)

    if who == "ketjit":
        return lambda _: kj.compile(kj.Circuit.load(path)).sample(shots=SHOTS), [None], np.mean
    return theirs, [None], np.mean


def _register_over_circuit() -> float:
    import ketjit as kj

    gates, circuit = list(brickwork(draws(20, WIDTH)[0])), kj.Circuit(WIDTH)
    for name, angles, qubits in gates:
        getattr(circuit, name)(*angles, *qubits)
    program = kj.compile(circuit)

    def one_at_a_time() -> Any:
        register = kj.Register()
        for _ in range(WIDTH):
            register.allocate()
        for name, angles, qubits in gates:
            getattr(register, name)(*angles, *qubits)
        return register.state()

    assert np.allclose(one_at_a_time(), program.state(), rtol=0, atol=1e-12)
    times = np.array([[timed(run)[0] for run in (one_at_a_time, program.state)] for _ in range(60)]).min(0)
    return float(times[0] / times[1])


def targets() -> list[Result]:
    with tempfile.TemporaryDirectory() as folder:
        path, library = Path(folder, "module.bc"), ROOT / "build/.libs"
        path.write_bytes(_module())
        name = f"QIR: {SHOTS} shots, beside qirrunner's {RIVAL_SHOTS}"
        qir = compare(name, Case(partial(_from_file, path), 10, ("qirrunner",), tolerance=0.4))
        flags = [
            f"-I{ROOT}/include",
            f"-L{library}",
            f"-Wl,-rpath,{library}",
            "-lketjit",
            "-o",
            f"{folder}/queue",
        ]
        subprocess.run(["cc", "-O2", ROOT / "bench/queue.c", *flags], check=True)
        queueing = float(subprocess.check_output([f"{folder}/queue"]))
    return [
        qir,
        at_most("a register, over the whole circuit", isolated(_register_over_circuit), "x", 1.5),
        at_most("queueing a gate from C", queueing, "us", 0.2),
    ]
