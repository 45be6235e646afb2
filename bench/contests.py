"""How many times faster ketjit is than the fastest peer, in the same run.

In single precision the rival is the fastest peer in either precision. In a cold contest a target also counts
as met when ketjit is within LOAD_S of it; the ratio reported is the true one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import race
from results import Result

PRECISIONS = ("single", "double")
LOAD_S = 0.02  # What a first call may spend on loading LLVM, beyond the peer's time.


class Contest(NamedTuple):
    peers: list[str]
    floors: dict[str, tuple[float, float]]  # workload: the least ratio in single and in double
    cold: bool = False  # setup and first call, best of three processes, not the warm time
    skip: Sequence[str] = ()  # cases that are never the fastest


ALL = ["qsim", "aer", "lightning", "qulacs", "prism", "qevedo"]
# From 22 qubits, the others are several times slower than the best of these. race.py runs them all.
QUICKEST = ["qsim", "prism", "qevedo"]
LARGE = {
    "qft-24": (15, 25),
    "qv-24": (1.6, 3.5),
    "rcs-24": (2.4, 5),
    "hea-24": (5, 13),
    "qaoa-24": (5, 18),
}
SMALL = ["hea-20", "hea-16", "hea-12"]
DEEP = {
    "brick-22": (2.5, 5.0),
    "shuffled-22": (2.5, 5.0),
    "pauli-22": (5.0, 10.0),
    "diagonal-22": (5.0, 10.0),
}
SLOW = ["aer single", "24 aer", "24 lightning", "24 qulacs"]
CONTESTS = {
    "large": Contest(QUICKEST, LARGE),
    "small": Contest(ALL, dict.fromkeys(SMALL, (3, 3))),
    "first-call": Contest(ALL, dict.fromkeys([*LARGE, *SMALL], (1, 1)), cold=True, skip=SLOW),
    "deep": Contest(QUICKEST, DEEP),
    "gradients": Contest(
        ["lightning", "qulacs", "prism", "jax"],
        {"grad-hea-20": (10, 10), "grad-hea-12": (10, 10), "qml-10": (30, 30), "qml-4": (10, 10)},
        skip=["grad-hea-12 jax", "qml-10 jax double"],
    ),
}


def score(contest: Contest, flags: Sequence[str] = ()) -> list[Result]:
    """`flags` go to race.py."""
    us = "ketjit_cold" if contest.cold else "ketjit"
    arguments = ["--peers", *contest.peers, us, "--workloads", *contest.floors, "--skip", *contest.skip]
    arguments += (
        ["--repeats", "0", "--launches", "3"] if contest.cold else ["--budget", "3", "--repeats", "15"]
    )
    rows = [r for r in race.race(race.parse([*arguments, *flags])) if r["status"] == "ok"]

    def seconds(row: race.Row) -> float:
        return float(row["setup_s"] + row["first_s"] if contest.cold else row["warm_s"])

    def compare(workload: str, precision: str, floor: float) -> Result:
        field = [r for r in rows if r["workload"] == workload and r["precision"] in (precision, "double")]
        own = (r for r in field if r["peer"] == us and r["precision"] == precision)
        ours = min(own, key=seconds, default=None)
        rival = min((r for r in field if r["peer"] != us), key=seconds, default=None)
        target = f"{floor:g} x" + (f", or within {1e3 * LOAD_S:g} ms," if contest.cold else "")
        if not ours or not rival:
            return Result(workload, None, "x", target, False, precision)
        mine, theirs = seconds(ours), seconds(rival)
        met = mine <= theirs / floor + (LOAD_S if contest.cold else 0)
        return Result(workload, theirs / mine, "x", target, met, precision, rival["peer"], mine, theirs)

    absent = [peer for peer in contest.peers if all(r["peer"] != peer for r in rows)]
    return [Result(f"the peer {peer}", None, "", "any result", False) for peer in absent] + [
        compare(workload, precision, floor)
        for workload, floors in contest.floors.items()
        for precision, floor in zip(PRECISIONS, floors, strict=True)
    ]
