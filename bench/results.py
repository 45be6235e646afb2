"""What every benchmark reports."""

from typing import NamedTuple


class Result(NamedTuple):
    case: str
    value: float | None  # None if the case failed or gave a wrong answer
    unit: str  # "x" for a ratio to a peer
    target: str = ""
    met: bool = True
    precision: str = "double"
    rival: str = ""
    seconds: float | None = None  # behind a ratio: ketjit's, and the rival's
    rival_seconds: float | None = None

    def __str__(self) -> str:
        value = "failed" if self.value is None else f"{self.value:.3g} {self.unit}"
        verdict = f"target {self.target} {'met' if self.met else 'MISSED'}" if self.target else ""
        times = ""
        if self.seconds is not None and self.rival_seconds is not None:
            times = (
                f"{1e3 * self.seconds:9.3f} ms against {1e3 * self.rival_seconds:9.3f} ms, {self.rival:10}"
            )
        return f"{self.case:36} {self.precision:6} {value:>14}  {times} {verdict}".rstrip()


def at_most(case: str, value: float, unit: str, limit: float, precision: str = "double") -> Result:
    return Result(case, value, unit, f"{limit:g} {unit}", value <= limit, precision)


def at_least(case: str, value: float, unit: str, least: float) -> Result:
    return Result(case, value, unit, f"{least:g} {unit}", value >= least)
