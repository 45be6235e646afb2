"""PennyLane's gates as lines of saved IR.

{0}, {1}, ... are the wires, and {a}, {b} and {c} the parameters. A line is inverted by negating its angle, if
it has one, unless `_INVERSES` says otherwise. Every line takes further controls. A gate that the library has
is written by its name there, so that a circuit has the same structure as from any other front end.
"""

from __future__ import annotations

import pennylane as qml


def _swap_rotation(angle: str) -> str:
    return f"rotation({angle}) X{{0}} X{{1}}; rotation({angle}) Y{{0}} Y{{1}}"


def _within(outer: str, inner: str) -> str:
    return f"{outer}; {inner}; {outer}"


def _single_excitation(first: int, second: int, more: str = "") -> str:
    flip = f"flip X{{{second}}} q{{{first}}}=1"
    return _within(flip, f"rotation({{a}}) Y{{{first}}} q{{{second}}}=1{more}")


# After these, the two states that a double excitation mixes differ only in the first wire.
_FAN_OUT = "flip X{1} q{0}=1; flip X{2} q{0}=1; flip X{3} q{0}=1"
_PAIR = "q{1}=0 q{2}=1 q{3}=1"
_DOUBLE = f"rotation({{a}}) Y{{0}} {_PAIR}"
_FERMIONIC_SWAP = "swap q{1} q{2}; phase(pi) q{1}=1 q{2}=1"

_GATES = {
    qml.PauliX: "x q{0}",
    qml.PauliY: "y q{0}",
    qml.PauliZ: "z q{0}",
    qml.Hadamard: "h q{0}",
    qml.S: "s q{0}",
    qml.T: "t q{0}",
    qml.SX: "sx q{0}",
    qml.CNOT: "cx q{0} q{1}",
    qml.CY: "cy q{0} q{1}",
    qml.CZ: "cz q{0} q{1}",
    qml.CH: "ch q{0} q{1}",
    qml.SWAP: "swap q{0} q{1}",
    qml.ISWAP: "iswap q{0} q{1}",
    qml.SISWAP: _swap_rotation("-0.25pi"),
    qml.ECR: "ecr q{0} q{1}",
    qml.CSWAP: "cswap q{0} q{1} q{2}",
    qml.Toffoli: "ccx q{0} q{1} q{2}",
    qml.CCZ: "ccz q{0} q{1} q{2}",
    qml.RX: "rx({a}) q{0}",
    qml.RY: "ry({a}) q{0}",
    qml.RZ: "rz({a}) q{0}",
    qml.PhaseShift: "p({a}) q{0}",
    qml.U1: "u1({a}) q{0}",
    qml.U2: "u2({a}, {b}) q{0}",
    qml.U3: "u3({a}, {b}, {c}) q{0}",
    qml.Rot: "rz({a}) q{0}; ry({b}) q{0}; rz({c}) q{0}",
    qml.GlobalPhase: "gphase(-{a})",
    qml.CRX: "crx({a}) q{0} q{1}",
    qml.CRY: "cry({a}) q{0} q{1}",
    qml.CRZ: "crz({a}) q{0} q{1}",
    qml.CRot: "crz({a}) q{0} q{1}; cry({b}) q{0} q{1}; crz({c}) q{0} q{1}",
    qml.ControlledPhaseShift: "cp({a}) q{0} q{1}",
    qml.CPhaseShift00: "phase({a}) q{0}=0 q{1}=0",
    qml.CPhaseShift01: "phase({a}) q{0}=0 q{1}=1",
    qml.CPhaseShift10: "phase({a}) q{0}=1 q{1}=0",
    qml.IsingXX: "rxx({a}) q{0} q{1}",
    qml.IsingYY: "ryy({a}) q{0} q{1}",
    qml.IsingZZ: "rzz({a}) q{0} q{1}",
    qml.IsingXY: _swap_rotation("-halve({a})"),
    qml.PSWAP: "swap q{0} q{1}; phase({a}) q{0}=0 q{1}=1; phase({a}) q{0}=1 q{1}=0",
    qml.FermionicSWAP: _swap_rotation("halve({a})") + "; phase(halve({a})) q{0}=1; phase(halve({a})) q{1}=1",
    qml.SingleExcitation: _single_excitation(0, 1),
    qml.SingleExcitationPlus: _single_excitation(0, 1)
    + "; phase(halve({a})) q{0}=0 q{1}=0; phase(halve({a})) q{0}=1 q{1}=1",
    qml.SingleExcitationMinus: _single_excitation(0, 1)
    + "; phase(-halve({a})) q{0}=0 q{1}=0; phase(-halve({a})) q{0}=1 q{1}=1",
    qml.DoubleExcitation: _within(_FAN_OUT, _DOUBLE),
    qml.DoubleExcitationPlus: _within(
        _FAN_OUT, f"{_DOUBLE}; phase(halve({{a}})); phase(-halve({{a}})) {_PAIR}"
    ),
    qml.DoubleExcitationMinus: _within(
        _FAN_OUT, f"{_DOUBLE}; phase(-halve({{a}})); phase(halve({{a}})) {_PAIR}"
    ),
    qml.OrbitalRotation: _within(_FERMIONIC_SWAP, f"{_single_excitation(0, 1)}; {_single_excitation(2, 3)}"),
}

# By exact class, since a subclass may mean anything.
GATES: dict[type, list[str]] = {kind: lines.split("; ") for kind, lines in _GATES.items()}
GATES |= {qml.Identity: [], qml.Barrier: [], qml.WireCut: []}


def pauli_rotation(word: str) -> list[str]:
    factors = " ".join(f"{letter}{{{place}}}" for place, letter in enumerate(word) if letter != "I")
    return [f"rotation({{a}}) {factors}" if factors else "phase(-halve({a}))"]


def fermionic_single(wires: int) -> list[str]:
    """The wires between the first and the last give the sign."""
    between = "".join(f" Z{{{place}}}" for place in range(1, wires - 1))
    return _single_excitation(wires - 1, 0, between).split("; ")


def fermionic_double(occupied: int, wires: int) -> list[str]:
    """The first `occupied` wires span the pair that is emptied, and the rest the pair that is filled."""
    ends = (0, occupied - 1, occupied, wires - 1)
    between = "".join(f" Z{{{place}}}" for place in range(wires) if place not in ends)
    lines = _within(_FAN_OUT, _DOUBLE + "{between}")
    return lines.format(*(f"{{{end}}}" for end in ends), a="{a}", between=between).split("; ")


_INVERSES = {
    "s q{0}": "sdg q{0}",
    "t q{0}": "tdg q{0}",
    "sx q{0}": "sxdg q{0}",
    "iswap q{0} q{1}": _swap_rotation("0.5pi"),
    "u2({a}, {b}) q{0}": "u3(-0.5pi, -{b}, -{a}) q{0}",
    "u3({a}, {b}, {c}) q{0}": "u3(-{a}, -{c}, -{b}) q{0}",
}


def inverted(line: str) -> list[str]:
    if line in _INVERSES:
        return _INVERSES[line].split("; ")
    head, bracket, operands = line.rpartition(")")
    return [head.replace("(", "(-(", 1) + "))" + operands if bracket else line]
