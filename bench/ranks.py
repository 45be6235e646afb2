"""Two MPI ranks against one process, and the table of predictions in docs/mpi.md, which this file prints."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import workloads
from results import Result

KETJIT = Path(__file__).parents[1] / "build/ketjit"
REPEATS = 7
LIMIT = 1.5
# Open MPI's settings for a job that stays on this machine, whoever runs it.
LOCAL = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_ess_singleton_isolated": "1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}


def output(command: list[str], name: str, **environment: str) -> str:
    text = workloads.to_qasm2(workloads.make(name))
    environment = os.environ | LOCAL | environment
    return subprocess.run(
        command, input=text, env=environment, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def race(name: str, precision: str, cache: str) -> Result:
    """Medians of runs that take turns, each a fresh process that samples 1024 shots."""
    common = [str(KETJIT), "run", "-", "--json", "--seed=1", f"--precision={precision}"]
    commands = [["mpirun", "-n", "2", *common, "--backend=mpi", "--threads=1"], [*common, "--threads=2"]]
    seconds: list[list[float]] = [[], []]
    shots: list[set[str]] = [set(), set()]
    for _ in range(1 + REPEATS):
        for side, command in enumerate(commands):
            result = json.loads(output(command, name, KETJIT_CACHE_DIR=cache))
            seconds[side].append(result["stats"]["compile_seconds"] + result["stats"]["run_seconds"])
            shots[side] = set(result["counts"])
    # The first run only fills the cache of kernels.
    ours, theirs = (sorted(times[1:])[REPEATS // 2] for times in seconds)
    ratio = ours / theirs if precision == "single" or shots[0] == shots[1] else None
    met = ratio is not None and ratio <= LIMIT
    case = f"{name}, 2 ranks over 2 threads"
    return Result(case, ratio, "times", f"at most {LIMIT}", met, precision, "1 process", ours, theirs)


def mpi() -> list[Result]:
    with tempfile.TemporaryDirectory() as cache:
        return [race("qv-26", precision, cache) for precision in ("double", "single")]


def predict(name: str, ranks: int) -> tuple[int, int, int]:
    """The exchanges, and the bytes that each rank holds and sends."""
    plan = output(
        [str(KETJIT), "compile", "-", "--engine=statevector", "--emit=plan", f"--ranks={ranks}"], name
    )
    memory, sent, _ = map(int, re.findall(r"\((\d+) bytes\)", plan))
    return len(re.findall("^exchange ", plan, re.MULTILINE)), memory, sent


def table() -> str:
    families = ["qv", "rcs", "qft", "qaoa"]
    rows = [["Qubits", "Ranks", "Memory a rank", *(f"`{family}`" for family in families)], ["---"] * 7]
    for qubits in range(36, 43):
        ranks = 2 ** (qubits - 32)
        # A cubic graph has an even number of vertices.
        plans = [predict(f"{f}-{qubits}", ranks) for f in families if f != "qaoa" or qubits % 2 == 0]
        cells = [f"{count}; {sent / 2**30:.0f} GiB" for count, _, sent in plans] + ["-"]
        rows.append([str(qubits), str(ranks), f"{plans[0][1] / 2**30:.0f} GiB", *cells[:4]])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


if __name__ == "__main__":
    print(table(), end="")
