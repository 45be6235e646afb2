"""Runs benchmarks against their targets. Keep the machine otherwise idle.

Each benchmark's results go to NAME.json, and the ratios to chart.svg. Exits 1 if a target is missed or a
result is wrong. To time single cases, see `./dev bench race --help`.
"""

import argparse
import importlib
import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import chart
import contests
from race import isolated
from results import Result

# A benchmark that is not a contest: the module that holds the function of its name. It is imported only in
# its own process, since NumPy must not load before a peer has set its thread count.
OTHERS = {
    "devices": "programs",
    "dynamic": "branches",
    "everyday": "everyday",
    "mpi": "ranks",
    "scaling": "costs",
    "shots": "costs",
    "noise": "noise",
    "overhead": "costs",
    "targets": "targets",
    "training": "training",
    "wide": "reductions",
} | ({"clifford": "clifford"} if sys.version_info >= (3, 12) else {})


def run(name: str, flags: list[str]) -> list[Result]:
    if name in contests.CONTESTS:
        return contests.score(contests.CONTESTS[name], flags)
    benchmark: Callable[[], list[Result]] = getattr(importlib.import_module(OTHERS[name]), name)
    return benchmark()


def main() -> int:
    names = [*contests.CONTESTS, *OTHERS]
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default, all of {', '.join(names)}")
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[1] / "build/bench")
    parser.add_argument("--tune", action="store_true", help="try all the peers' settings, and keep the best")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in names]:
        parser.error(f"there is no benchmark {unknown[0]}; choose from {', '.join(names)}")

    args.output.mkdir(parents=True, exist_ok=True)
    flags = ["--sweep", "--save-best"] if args.tune else []
    groups: dict[str, list[Result]] = {}
    for name in args.names or names:
        results = isolated(partial(run, name, flags)) or [Result(name, None, "", "any result", False)]
        (args.output / f"{name}.json").write_text(json.dumps([r._asdict() for r in results], indent=1) + "\n")
        groups[name] = results
    for name, results in groups.items():
        print(f"\n{name}", *results, sep="\n  ")
    if ratios := {name: results for name, results in groups.items() if any(r.unit == "x" for r in results)}:
        (args.output / "chart.svg").write_text(chart.svg(ratios))
    return int(not all(r.met for results in groups.values() for r in results))


if __name__ == "__main__":
    sys.exit(main())
