"""Seeded benchmark circuits as neutral gate lists, and an OpenQASM 2 writer.

Gates are h, rx, ry, rz, u3, cx, cz, cp, rzz and swap, with OpenQASM's meaning up to
global phase. Qubit 0 is the least significant bit of an amplitude's index.

    python bench/workloads.py qft-24 > qft-24.qasm
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import isqrt, pi
from random import Random
from typing import Literal, NamedTuple

# state:  |0> to the final state.
# expval: the observable's expectation.
# grad:   that, and its derivative by every angle in `gates`.
# batch:  for each row of `inputs`, ry(row[q]) on each qubit q and then `gates`; gives each
#         term's expectation per row, and the derivative of their sum by every angle in `gates`.
Task = Literal["state", "expval", "grad", "batch"]


class Gate(NamedTuple):
    name: str
    qubits: tuple[int, ...]
    params: tuple[float, ...] = ()


class Term(NamedTuple):
    coeff: float
    paulis: str
    qubits: tuple[int, ...]


@dataclass(frozen=True)
class Workload:
    task: Task
    n: int
    gates: list[Gate]
    observable: tuple[Term, ...] = ()
    inputs: tuple[tuple[float, ...], ...] = ()

    @property
    def angles(self) -> list[float]:
        return [p for g in self.gates for p in g.params]

    @property
    def probes(self) -> list[int]:
        """Indices of the amplitudes on which simulators are compared."""
        return Random(0).sample(range(1 << self.n), min(32, 1 << self.n))


def _random(name: str, q: int, rng: Random) -> Gate:
    return Gate(name, (q,), tuple(rng.uniform(-pi, pi) for _ in range(3 if name == "u3" else 1)))


def _rotations(n: int, rng: Random) -> list[Gate]:
    return [_random(name, q, rng) for q in range(n) for name in ("ry", "rz")]


def _ansatz(n: int, layers: int, rng: Random) -> list[Gate]:
    chain = [Gate("cx", (q, q + 1)) for q in range(n - 1)]
    return [g for _ in range(layers) for g in _rotations(n, rng) + chain]


def _cubic_graph(n: int, rng: Random) -> list[tuple[int, int]]:
    if n < 4 or n % 2:
        raise ValueError("a 3-regular graph needs an even number of vertices, at least 4")
    while True:
        ends = rng.sample(list(range(n)) * 3, 3 * n)
        edges = {(min(e), max(e)) for e in zip(ends[::2], ends[1::2], strict=False) if e[0] != e[1]}
        if len(edges) == 3 * n // 2:
            return sorted(edges)


def qft(n: int, rng: Random) -> Workload:
    """Random ry on every qubit, then the textbook Fourier transform with its swaps."""
    gates = [_random("ry", q, rng) for q in range(n)]
    for t in reversed(range(n)):
        gates.append(Gate("h", (t,)))
        gates += [Gate("cp", (c, t), (pi / 2 ** (t - c),)) for c in reversed(range(t))]
    gates += [Gate("swap", (q, n - 1 - q)) for q in range(n // 2)]
    return Workload("state", n, gates)


def qv(n: int, rng: Random) -> Workload:
    """Quantum volume, depth 10. A block is 3 cx and 8 u3 with uniform angles (not Haar)."""
    gates = []
    for _ in range(10):
        order = rng.sample(range(n), n)
        for pair in zip(order[::2], order[1::2], strict=False):
            for step in range(4):
                if step:
                    gates.append(Gate("cx", pair))
                gates += [_random("u3", q, rng) for q in pair]
    return Workload("state", n, gates)


def rcs(n: int, rng: Random) -> Workload:
    """14 Sycamore-style cycles (cz in the order ABCDCDAB) and a last one-qubit layer."""
    rows = max(r for r in range(1, isqrt(n) + 1) if n % r == 0)
    cols = n // rows
    roots = [("rx", (pi / 2,)), ("ry", (pi / 2,)), ("u3", (pi / 2, -pi / 4, pi / 4))]
    couplers = {"A": (1, 0, 0), "B": (1, 0, 1), "C": (0, 1, 1), "D": (0, 1, 0)}
    last = [-1] * n
    gates = []
    for cycle in range(15):
        last = [rng.choice([k for k in range(3) if k != previous]) for previous in last]
        gates += [Gate(roots[k][0], (q,), roots[k][1]) for q, k in enumerate(last)]
        if cycle < 14:
            dr, dc, parity = couplers["ABCDCDAB"[cycle % 8]]
            gates += [
                Gate("cz", (r * cols + c, (r + dr) * cols + c + dc))
                for r in range(rows - dr)
                for c in range(cols - dc)
                if (r + c) % 2 == parity
            ]
    return Workload("state", n, gates)


def hea(n: int, rng: Random) -> Workload:
    """8 layers of ry, rz on each qubit and a cx chain."""
    return Workload("state", n, _ansatz(n, 8, rng))


def qaoa(n: int, rng: Random) -> Workload:
    """MaxCut on a 3-regular graph, p=4. The cut's size is the observable plus 3n/4."""
    edges = _cubic_graph(n, rng)
    gates = [Gate("h", (q,)) for q in range(n)]
    for _ in range(4):
        gamma, beta = rng.uniform(0.2, 1.0), rng.uniform(0.2, 1.0)
        gates += [Gate("rzz", e, (-gamma,)) for e in edges]
        gates += [Gate("rx", (q,), (beta,)) for q in range(n)]
    return Workload("expval", n, gates, tuple(Term(-0.5, "ZZ", e) for e in edges))


def brick(n: int, rng: Random) -> Workload:
    """40 layers of u3 on each qubit and cz on neighbours, even and odd pairs in turn."""
    gates = []
    for layer in range(40):
        gates += [_random("u3", q, rng) for q in range(n)]
        gates += [Gate("cz", (q, q + 1)) for q in range(layer % 2, n - 1, 2)]
    return Workload("state", n, gates)


def shuffled(n: int, rng: Random) -> Workload:
    """30 layers of rx, ry or u3 on each qubit and cx or cz on a fresh random pairing."""
    gates = []
    for _ in range(30):
        gates += [_random(rng.choice(["rx", "ry", "u3"]), q, rng) for q in range(n)]
        order = rng.sample(range(n), n)
        gates += [Gate(rng.choice(["cx", "cz"]), pair) for pair in zip(order[::2], order[1::2], strict=False)]
    return Workload("state", n, gates)


def exponential(paulis: str, qubits: Sequence[int], angle: float) -> list[Gate]:
    """exp(-i angle P / 2) as exported files have it: changes of basis around a cx ladder."""

    def basis(sign: int) -> list[Gate]:
        return [
            Gate("h", (q,)) if p == "X" else Gate("rx", (q,), (sign * pi / 2,))
            for p, q in zip(paulis, qubits, strict=True)
            if p != "Z"
        ]

    ladder = [Gate("cx", pair) for pair in pairwise(qubits)]
    return [*basis(1), *ladder, Gate("rz", (qubits[-1],), (angle,)), *ladder[::-1], *basis(-1)]


def pauli(n: int, rng: Random) -> Workload:
    """Random ry on every qubit, then 120 exponentials of random Pauli strings of weight 2 to 8."""
    gates = [_random("ry", q, rng) for q in range(n)]
    for _ in range(120):
        qubits = sorted(rng.sample(range(n), rng.randint(2, min(n, 8))))
        gates += exponential("".join(rng.choice("XYZ") for _ in qubits), qubits, rng.uniform(-pi, pi))
    return Workload("state", n, gates)


def diagonal(n: int, rng: Random) -> Workload:
    """6 rounds of h and rz on each qubit, then 6n of cp, rzz or cz on random pairs."""
    gates = []
    for _ in range(6):
        gates += [Gate("h", (q,)) for q in range(n)] + [_random("rz", q, rng) for q in range(n)]
        for name in rng.choices(["cp", "rzz", "cz"], k=6 * n):
            angles = () if name == "cz" else (rng.uniform(-pi, pi),)
            gates.append(Gate(name, tuple(rng.sample(range(n), 2)), angles))
    return Workload("state", n, gates)


def grad_hea(n: int, rng: Random) -> Workload:
    """4 layers of `hea`, measured by the open transverse-field Ising chain."""
    zz = [Term(-1.0, "ZZ", (q, q + 1)) for q in range(n - 1)]
    x = [Term(-1.0, "X", (q,)) for q in range(n)]
    return Workload("grad", n, _ansatz(n, 4, rng), tuple(zz + x))


def qml(n: int, rng: Random) -> Workload:
    """256 inputs; 4 layers of a cx ring and ry, rz on each qubit; Z of every qubit."""
    ring = [Gate("cx", (q, (q + 1) % n)) for q in range(n)]
    gates = [g for _ in range(4) for g in ring + _rotations(n, rng)]
    inputs = tuple(tuple(rng.uniform(0, pi) for _ in range(n)) for _ in range(256))
    return Workload("batch", n, gates, tuple(Term(1.0, "Z", (q,)) for q in range(n)), inputs)


FAMILIES: dict[str, Callable[[int, Random], Workload]] = {
    f.__name__.replace("_", "-"): f
    for f in (qft, qv, rcs, hea, qaoa, brick, shuffled, pauli, diagonal, grad_hea, qml)
}
SUITE = [
    *("qft-24", "qv-24", "rcs-24", "hea-24", "qaoa-24", "hea-20", "hea-16", "hea-12"),
    *("brick-22", "shuffled-22", "pauli-22", "diagonal-22"),
    *("grad-hea-20", "grad-hea-12", "qml-10", "qml-4"),
]


def make(name: str, seed: int = 1) -> Workload:
    """The workload called FAMILY-QUBITS, at any size: "qv-24", "grad-hea-6"."""
    family, _, n = name.rpartition("-")
    return FAMILIES[family](int(n), Random(seed))


def to_qasm2(w: Workload) -> str:
    """The circuit (of a batch, with its first input). cp, rzz, swap are Qiskit's qelib1.inc's."""
    embedding = [Gate("ry", (q,), (x,)) for row in w.inputs[:1] for q, x in enumerate(row)]
    lines = ["OPENQASM 2.0;", 'include "qelib1.inc";', f"qreg q[{w.n}];"]
    for g in embedding + w.gates:
        params = f"({','.join(map(repr, g.params))})" if g.params else ""
        lines.append(f"{g.name}{params} {','.join(f'q[{q}]' for q in g.qubits)};")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    sys.stdout.write(to_qasm2(make(sys.argv[1])))
