"""Compares whole jobs at default settings, each simulator in a process of its own.

A time is the best of the steps after the first. The first results of all the simulators must agree.
"""

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from race import isolated, timed
from results import Result

SHOTS, SECONDS, LEAST_STEPS = 1000, 3, 3
Steps = tuple[Callable[[Any], Any], list[Any], Callable[[Any], Any]]  # run, its inputs, and read a result


def bit_means(counts: Mapping[str, int]) -> Any:
    return sum(np.array(list(key), int) * count for key, count in counts.items()) / sum(counts.values())


class Case(NamedTuple):
    steps: Callable[[str], Steps]
    floor: float
    rivals: tuple[str, ...]
    precision: str = "double"
    tolerance: float = 5 * (0.5 / SHOTS) ** 0.5  # five standard deviations of a difference of two means


def _time(steps: Callable[[str], Steps], who: str) -> tuple[float, Any]:
    run, inputs, read = steps(who)
    first, seconds, start = read(run(inputs[0])), list[float](), time.perf_counter()
    while not seconds or time.perf_counter() - start < SECONDS * (1 if len(seconds) >= LEAST_STEPS else 4):
        seconds.append(timed(partial(run, inputs[(len(seconds) + 1) % len(inputs)]))[0])
    return min(seconds), first


def compare(name: str, case: Case) -> Result:
    ours, *theirs = (isolated(partial(_time, case.steps, who)) for who in ("ketjit", *case.rivals))
    target = f"{case.floor:g} x"
    if not (
        ours and all(run and np.allclose(ours[1], run[1], rtol=0, atol=case.tolerance) for run in theirs)
    ):
        return Result(name, None, "x", target, False, case.precision)
    best, rival = min((run[0], who) for run, who in zip(theirs, case.rivals, strict=True))
    ratio = best / ours[0]
    return Result(name, ratio, "x", target, ratio >= case.floor, case.precision, rival, ours[0], best)
