"""Tests and times ketjit on an NVIDIA GPU, and writes a JSON report as it goes.

Exits with 0 if all is well, 1 if a result is wrong or a step broke, and 2 if it was only slow.
"""

import argparse
import importlib.util
import json
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import card_race
import ketjit as kj
from results import Result

Record = Callable[[str, Any], None]  # an outcome, and its details
Step = Callable[[Record], None]
STATUSES = {"passed": 0, "skipped": 0, "wrong": 1, "broken": 1, "slow": 2, "out of time": 2}


def check(command: str, record: Record) -> None:
    backend = kj.backends()["cuda"]
    if not backend["available"]:
        raise RuntimeError(backend["description"])
    done = subprocess.run([command, "check", "--backend=cuda", "--json"], capture_output=True, text=True)
    if not done.stdout.endswith("}\n"):
        raise RuntimeError(done.stderr)
    report = json.loads(done.stdout)
    record("passed" if report["passed"] else "wrong", report)


def beside_torch(record: Record) -> None:
    if not importlib.util.find_spec("torch") or not importlib.import_module("torch").cuda.is_available():
        record("skipped", "there is no PyTorch that finds a GPU")
        return
    import card_torch

    card_torch.a_tensor_is_changed_in_place_after_the_work_on_its_stream()
    card_torch.autograd_runs_on_cuda_tensors()
    card_torch.a_step_copies_nothing_to_the_host()
    record("passed", "")


def race(name: str, precision: Any, record: Record) -> None:
    def report(result: Result) -> None:
        record("wrong" if result.value is None else "passed" if result.met else "slow", result._asdict())

    card_race.race(name, precision, report)


def serve(step: Step, pipe: Connection) -> None:
    try:
        step(lambda *entry: pipe.send(entry))
    except Exception as error:
        pipe.send(("wrong" if isinstance(error, AssertionError) else "broken", traceback.format_exc()))


def outcomes(step: Step, deadline: float) -> Iterator[tuple[str, Any]]:
    """The step has a process of its own, so a crash or a hang of the driver loses nothing else."""
    context = get_context("fork")  # This process never opens the GPU.
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=serve, args=(step, writer))
    child.start()
    writer.close()
    try:
        while reader.poll(max(deadline - time.monotonic(), 0)):
            yield reader.recv()
        child.kill()
        yield "out of time", ""
    except EOFError:
        child.join()
        if child.exitcode:
            yield "broken", f"the process ended with {child.exitcode}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qubits", type=int, default=28, help="an even number; the GPU holds two states")
    parser.add_argument("--report", type=Path, default=Path("ketjit-gpu.json"))
    parser.add_argument("--seconds", type=float, default=460, help="the limit for all the steps")
    parser.add_argument("--command", default=str(Path(kj.__file__).with_name("bin") / "ketjit"))
    given = parser.parse_args()
    steps: dict[str, Step] = {"check": partial(check, given.command), "torch": beside_torch}
    for family in card_race.FAMILIES:
        for precision in ("single", "double"):
            steps[f"{family}-{given.qubits}, {precision}"] = partial(
                race, f"{family}-{given.qubits}", precision
            )

    entries: list[dict[str, Any]] = []
    end, draft = time.monotonic() + given.seconds, given.report.with_name(f"{given.report.name}.part")
    for name, step in steps.items():
        for outcome, details in outcomes(step, min(end, time.monotonic() + given.seconds / 3)):
            entries.append({"step": name, "outcome": outcome, "details": details})
            draft.write_text(json.dumps({"version": kj.__version__, "steps": entries}, indent=1))
            draft.replace(given.report)
            print(f"{name}: {outcome}", flush=True)
    return min({STATUSES[entry["outcome"]] for entry in entries} - {0}, default=0)


if __name__ == "__main__":
    sys.exit(main())
