"""Times ketjit and its peers on the same circuits and checks that their results agree.

Every case runs in a fresh process with its peer already imported. "setup" builds the native
circuit, "first" is the first call, "warm" the best later call. Without --sweep each case uses
the settings in best.json. Prints a table; progress goes to stderr. Exits 1 if a case fails or
disagrees. Needs fork(), so Linux.
"""

import argparse
import cmath
import gc
import importlib
import json
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import workloads

if TYPE_CHECKING:  # NumPy must not load before a peer's process has set its thread count.
    from adapter import Adapter

PEERS = ["qsim", "aer", "lightning", "qulacs", "prism", "qevedo", "jax", "ketjit", "ketjit_cold"]
BEST = Path(__file__).with_name("best.json")
TOLERANCE = {"single": 1e-3, "double": 1e-8}
GOOD = ("ok", "unchecked")
SMALL = 16  # Up to this many qubits, a sweep also tries one thread.
FILL_S = 0.3  # Quick cases repeat for at least this long.

Row = dict[str, Any]


def isolated(job: Callable[[], Any]) -> Any:
    """job() in a forked process, or None if it dies (its traceback goes to stderr)."""
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=lambda: writer.send(job()))
    child.start()
    writer.close()
    try:
        return reader.recv()
    except EOFError:
        child.join()
        print(f"a process died with exit code {child.exitcode}", file=sys.stderr)
        return None
    finally:
        child.join()


def timed(job: Callable[[], Any]) -> tuple[float, float, Any]:
    """Wall seconds, CPU seconds of all threads, result."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = job()
    return time.perf_counter() - wall, time.process_time() - cpu, result


def measure(peer: "Adapter", row: Row, args: argparse.Namespace) -> Row:
    w = workloads.make(row["workload"])
    setup, _, case = timed(lambda: peer.prepare(w, row["precision"], row["threads"], row["setting"]))
    first, first_cpu, result = timed(case.run)
    warm: list[tuple[float, float]] = []
    spent = 0.0
    while args.repeats and spent < args.budget and (len(warm) < args.repeats or spent < FILL_S):
        del result  # Free the last state outside the timed region.
        wall, cpu, result = timed(case.run)
        warm.append((wall, cpu))
        spent += wall
    wall, cpu = min(warm, default=(first, first_cpu))
    return {
        "setup_s": setup,
        "first_s": first,
        "warm_s": wall,
        "warm_cpu_s": cpu,
        "warm_runs": len(warm),
        "load": os.getloadavg()[0],
        "digest": [complex(x) for x in case.digest(result)],
    }


def key(row: Row) -> str:
    return f"{row['workload']} {row['peer']} {row['precision']}"


def label(row: Row) -> str:
    return " ".join(f"{k}={v}" for k, v in {**row["setting"], "threads": row["threads"]}.items())


def run_peer(name: str, threads: int, best: dict[str, Row], args: argparse.Namespace) -> list[Row]:
    """Those of a peer's cases that use `threads`, which OpenMP reads once, on import."""
    os.environ.update(OMP_NUM_THREADS=str(threads), RAYON_NUM_THREADS=str(threads), OPENBLAS_NUM_THREADS="1")
    os.environ.setdefault("OMP_THREAD_LIMIT", str(threads))  # Lightning asks for 2^(n-17) threads.
    peer = cast("Adapter", importlib.import_module(f"peer_{name}"))
    gc.freeze()  # Or a collection in a timed call would fault in every page the fork shares.
    rows = []
    for workload in args.workloads:
        w = workloads.make(workload)
        for precision in (p for p in peer.PRECISIONS if p in args.precisions):
            base: Row = {"workload": workload, "peer": name, "precision": precision}
            base |= {"version": peer.VERSION, "threads": threads}
            settings, known = peer.settings(w), best.get(key(base))
            if args.sweep:
                wanted = threads == args.threads or (w.n <= SMALL and name != "jax")
            elif known:
                settings = [known["setting"]]
                wanted = threads == (1 if known["serial"] else args.threads)
            else:
                settings, wanted = settings[:1], threads == args.threads
            if w.task == "grad" and name in ("qsim", "aer") and not args.shift:
                wanted = False
            if any(text in key(base) for text in args.skip):
                wanted = False
            for setting in settings if wanted else []:
                row = base | {"setting": setting}
                tries = [isolated(partial(measure, peer, row, args)) for _ in range(args.launches)]
                if all(tries):
                    row |= min(tries, key=lambda t: t["setup_s"] + t["first_s"])
                else:
                    row["status"] = "FAILED"
                print(key(row), label(row), row.get("warm_s", "FAILED"), file=sys.stderr)
                rows.append(row)
    return rows


def distance(a: list[complex], b: list[complex], up_to_phase: bool) -> float:
    """The largest difference, relative to the largest entry of `b`."""
    overlap = sum(x.conjugate() * y for x, y in zip(a, b, strict=True))
    phase = cmath.exp(1j * cmath.phase(overlap)) if up_to_phase else 1
    return max(abs(x * phase - y) for x, y in zip(a, b, strict=True)) / max(map(abs, b))


def check(rows: list[Row]) -> None:
    """Compares each result with another peer's, in double precision if there is one."""
    done = sorted((r for r in rows if "digest" in r), key=lambda r: r["precision"] != "double")
    for row in done:
        maker = row["peer"].partition("_")[0]  # ketjit must not vouch for ketjit_cold.
        others = (r for r in done if r["workload"] == row["workload"] and not r["peer"].startswith(maker))
        other = next(others, None)
        if other is None:
            row["status"] = "unchecked"
            continue
        w = workloads.make(row["workload"])
        a, b = row["digest"], other["digest"]
        # Values and gradient differ in scale, so each is judged on its own.
        cut = len(a) - len(w.angles) if w.task in ("grad", "batch") else len(a)
        parts = [(a[:cut], b[:cut])] + ([(a[cut:], b[cut:])] if a[cut:] else [])
        errors = [distance(x, y, w.task == "state") for x, y in parts]
        limit = max(TOLERANCE[r["precision"]] for r in (row, other))
        finite = all(map(cmath.isfinite, a + b))
        row["status"] = "ok" if finite and max(errors) < limit else "MISMATCH"
        row |= {"error": max(errors), "checked_against": other["peer"]}
    for row in done:
        del row["digest"]


def table(rows: list[Row]) -> str:
    lines = [["workload", "peer", "precision", "warm ms", "first ms", "setup ms", "runs"]]
    lines[0] += ["error", "check", "settings"]
    for r in rows:
        times = [f"{1e3 * r[k]:.2f}" if k in r else "-" for k in ("warm_s", "first_s", "setup_s")]
        error = f"{r['error']:.0e}" if "error" in r else "-"
        lines.append([*key(r).split(), *times, str(r.get("warm_runs", 0)), error])
        lines[-1] += [r["status"], label(r)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(n) if 3 <= i <= 7 else cell.ljust(n)
            for i, (cell, n) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in lines
    )


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--peers", nargs="+", choices=PEERS, default=PEERS)
    add("--workloads", nargs="+", default=workloads.SUITE, metavar="FAMILY-QUBITS")
    add("--precisions", nargs="+", choices=list(TOLERANCE), default=list(TOLERANCE))
    add("--skip", nargs="*", default=[], help='leave out cases such as "qml-10 jax double"')
    add("--threads", type=int, default=2, help="the most threads a peer may use")
    add("--repeats", type=int, default=3, help="warm calls; with 0, warm is the first call")
    add("--launches", type=int, default=1, help="fresh processes a case; the quickest start counts")
    add("--budget", type=float, default=60, help="seconds of warm calls after which a case stops")
    add("--shift", action="store_true", help="include parameter-shift gradients (qsim, aer; slow)")
    add("--sweep", action="store_true", help="try every setting")
    add("--save-best", action="store_true", help="record the fastest settings in best.json")
    add("--json", type=Path, help="also write the rows to this file")
    args = parser.parse_args(argv)
    for name in args.workloads:
        try:
            workloads.make(name)
        except (KeyError, ValueError):
            parser.error(f"no workload {name}; the families are {', '.join(workloads.FAMILIES)}")
    return args


def race(args: argparse.Namespace) -> list[Row]:
    """Runs the cases and prints their table."""
    best = json.loads(BEST.read_text()) if BEST.exists() else {}
    rows: list[Row] = []
    for name in args.peers:
        for threads in sorted({args.threads, 1}, reverse=True):
            found = isolated(partial(run_peer, name, threads, best, args))
            if found is None:
                rows.append({"workload": args.workloads[0], "peer": name, "precision": "-"})
                rows[-1] |= {"setting": {}, "threads": threads, "status": "NOT LOADED"}
                break
            rows += found
    check(rows)
    rows.sort(key=lambda r: (args.workloads.index(r["workload"]), r["precision"], r.get("warm_s", 0)))
    good = [r for r in rows if r["status"] in GOOD]

    if args.save_best:
        for r in reversed(good):  # The fastest is written last.
            best[key(r)] = {"setting": r["setting"], "serial": r["threads"] < args.threads}
        entries = (f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in sorted(best.items()))
        BEST.write_text("{\n" + ",\n".join(entries) + "\n}\n")
    print(table(rows))
    return rows


def main() -> int:
    args = parse(None)
    rows = race(args)
    if args.json:
        args.json.write_text(json.dumps(rows, indent=1) + "\n")
    return int(not rows or any(r["status"] not in GOOD for r in rows))


if __name__ == "__main__":
    sys.exit(main())
