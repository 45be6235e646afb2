"""Many shots of a circuit with mid-circuit measurements, against one run without them and against Aer."""

from collections.abc import Callable
from functools import partial

import ketjit as kj
import workloads
from race import isolated, timed
from results import Result, at_most

SHOTS, MEASUREMENTS, QUBITS = 10_000, 4, 16
RUNS_LIMIT = 20


def circuit_text(measures: bool) -> str:
    """hea-16, with a measurement after each fifth of its gates, and of every qubit at the end."""
    lines = workloads.to_qasm2(workloads.make(f"hea-{QUBITS}")).splitlines()
    head, gates = lines[:3], lines[3:]
    for k in range(MEASUREMENTS if measures else 0, 0, -1):
        gates.insert(k * len(lines) // (MEASUREMENTS + 1), f"measure q[{4 * k - 2}] -> m[{k - 1}];")
    return "\n".join([*head, f"creg c[{QUBITS}];", f"creg m[{MEASUREMENTS}];", *gates, "measure q -> c;"])


def best(job: Callable[[], object], repeats: int) -> float:
    return min(timed(job)[0] for _ in range(repeats))


def means(counts: dict[str, int]) -> list[float]:
    keys = {key.replace(" ", ""): count for key, count in counts.items()}
    return [
        sum(n for key, n in keys.items() if key[bit] == "1") / SHOTS for bit in range(QUBITS + MEASUREMENTS)
    ]


def time_ketjit() -> tuple[float, float, float, float, list[float]]:
    plain, measured = (
        kj.compile(kj.Circuit.from_qasm(circuit_text(m)), specialize="now") for m in (False, True)
    )
    return (
        best(plain.state, 200),
        best(lambda: plain.sample(shots=SHOTS), 100),
        best(lambda: measured.sample(shots=SHOTS), 50),
        best(lambda: measured.counts(shots=SHOTS), 50),
        means(measured.counts(shots=SHOTS, seed=1)),
    )


def time_aer(fuses: bool) -> tuple[float, list[float]]:
    """With shot branching, which is off by default; without it Aer runs the circuit once a shot."""
    import qiskit.qasm2
    import qiskit_aer

    circuit = qiskit.qasm2.loads(circuit_text(True))
    simulator = qiskit_aer.AerSimulator(
        method="statevector",
        shot_branching_enable=True,
        shot_branching_sampling_enable=True,
        fusion_enable=fuses,
    )
    runs = [timed(lambda: simulator.run(circuit, shots=SHOTS).result().get_counts()) for _ in range(3)]
    return min(run[0] for run in runs), means(runs[0][2])


def dynamic() -> list[Result]:
    state, run, samples, counts, ours = isolated(time_ketjit)
    aer, theirs = min(isolated(partial(time_aer, fuses)) for fuses in (False, True))
    # Five standard deviations of the difference of two means.
    agree = all(abs(a - b) <= 5 * (0.5 / SHOTS) ** 0.5 for a, b in zip(ours, theirs, strict=True))
    case = f"{SHOTS} shots, {MEASUREMENTS} measurements"
    return [
        Result(case, 1e3 * samples, "ms"),
        at_most("in sampled runs without them", samples / run, "runs", RUNS_LIMIT),
        at_most("in bare states without them", samples / state, "runs", RUNS_LIMIT),
        Result(
            f"{case}, counts",
            aer / counts if agree else None,
            "x",
            "1 x",
            agree and counts <= aer,
            "double",
            "aer",
            counts,
            aer,
        ),
    ]
