"""Random circuits with channels, each of which the plain simulator applies as Kraus matrices."""

import itertools
from functools import reduce

import numpy as np

import ketjit as kj
from dynamic_programs import ELEMENTS, KETBRA, PAULIS, Program, lines
from whole_ops import WholeOps, apply, random_unitary

RATES = {
    "0.03": lambda t: 0.03,
    "0.4": lambda t: 0.4,
    "0": lambda t: 0,
    "1": lambda t: 1,
    "0.2 + 0.1 * sin(t[1])": lambda t: 0.2 + 0.1 * np.sin(t[1]),
    "0.01 * exp(t[2])": lambda t: 0.01 * np.exp(t[2]),
}
CLIFFORDS = ["h", "s", "sdg", "sx", "x", "y", "z", "cx", "cx", "cz", "cy", "swap", "iswap", "ecr"]


def pauli_kraus(rates):
    """The first letter is the lowest bit."""
    rates = [*rates, ("I" * len(rates[0][0]), 1 - sum(rate for _, rate in rates))]
    return [np.sqrt(max(rate, 0)) * reduce(np.kron, [PAULIS[p] for p in word[::-1]]) for word, rate in rates]


def words(width):
    return ["".join(word) for word in itertools.product("IXYZ", repeat=width)][1:]


def relax_kraus(down, up, coherence):
    most = np.sqrt((1 - down) * (1 - up))
    stays, dephasing = np.diag(np.sqrt([1 - up, 1 - down])), (1 - coherence / most) / 2 if most else 0
    jumps = [np.sqrt(down) * KETBRA[0][1], np.sqrt(up) * KETBRA[1][0]]
    return [part @ stays for part in pauli_kraus([("Z", max(dephasing, 0))])] + jumps


def random_kraus(random, qubits, count):
    return random_unitary(random, qubits + 2)[:, : 2**qubits].reshape(4, 2**qubits, -1)[:count]


def body_of(circuit):
    heads = ("ketjit-ir", "qubits", "bits", "parameter")
    return "\n".join(line for line in circuit.to_ir().splitlines() if not line.startswith(heads))


class NoisyProgram(Program):
    """With `stabilizer`, it has only what the engine `clifford` takes."""

    def __init__(self, seed, qubits, length, *, dynamic=False, stabilizer=False, noisy=True, **settings):
        self.dynamic, self.stabilizer, self.noisy = dynamic, stabilizer, noisy
        super().__init__(seed, qubits, length, **settings)
        if not dynamic:
            self.body.pop()
        if seed % 2:
            del self.body[: qubits // 2]

    def text(self):
        text = super().text().replace("ketjit-ir 1", "ketjit-ir 2")
        return text if self.dynamic else text.replace("variables 7\n", "")

    def some(self, most):
        return self.random.permutation(self.qubits)[
            : self.random.integers(min(most, self.qubits)) + 1
        ].tolist()

    def statement(self, depth, in_loop):
        kind = self.pick(["gate"] * 4 + ["channel"] * 3 * self.noisy + ["other"] * 4 * self.dynamic)
        if kind == "other" and self.noisy and not (self.stabilizer and depth) and self.random.random() < 0.2:
            errors = [self.pick(list(RATES)) for _ in range(2)]
            return [("misread", self.some(1)[0], int(self.random.integers(3)), *errors)]
        if kind != "other":
            return [getattr(self, kind)()]
        made = super().statement(depth, in_loop)
        text = "\n".join(lines(made))
        collapses_in_branch = any(word in text for word in ("measure", "observe", "reset")) and depth
        is_refused = collapses_in_branch or "value(" in text or "stop" in text
        return self.statement(depth, in_loop) if self.stabilizer and is_refused else made

    def gate(self):
        circuit = kj.Circuit(self.qubits)
        others = ["t", "t", "tdg", "rx", "rz", "rzz", "cp", "p", "ccx", "cry"] + (
            [] if self.stabilizer else ["u", "whole"]
        )
        name = self.pick(CLIFFORDS + others)
        angle_count, width = kj.gates().get(name, (0, 0))
        if name == "whole":
            made = WholeOps(int(self.random.integers(1000)), self.qubits, length=1, widest=3, prepares=False)
            bases = np.eye(2**self.qubits, dtype=complex)
            return (
                "ops",
                body_of(made.circuit),
                None,
                lambda t: [np.array([made.state(t, b) for b in bases]).T],
            )
        if width > self.qubits:
            return self.gate()
        qubits = self.random.permutation(self.qubits)[:width].tolist()
        elements = self.random.integers(ELEMENTS, size=angle_count)
        circuit.gate(name, list(circuit.parameters("t", ELEMENTS)[elements]), qubits)

        def matrices(t):
            return [
                kj.compile(
                    kj.Circuit(width).gate(name, t[elements], range(width)), backend="reference"
                ).unitary()
            ]

        return "ops", body_of(circuit), qubits, matrices

    def channel(self):
        text, rate = self.pick(list(RATES.items()))
        others = (
            [] if self.stabilizer else ["phase_damp", "amplitude_damp", "thermal_relax", "relax", "kraus"]
        )
        name = self.pick(["depolarize", "fault", "pauli_channel", *others])
        qubits = self.some({"depolarize": 2, "fault": 4, "pauli_channel": 3, "kraus": 2}.get(name, 1))
        strings, on = words(len(qubits)), " ".join(f"q{q}" for q in qubits)
        match name:
            case "depolarize":
                kraus = lambda t: pauli_kraus([(word, rate(t) / len(strings)) for word in strings])  # noqa: E731
            case "fault":
                word = "".join(self.pick("XYZ") for _ in qubits)
                on = " ".join(f"{p}{q}" for p, q in zip(word, qubits, strict=True))
                kraus = lambda t: pauli_kraus([(word, rate(t))])  # noqa: E731
            case "pauli_channel":
                a, b, c = (self.pick(strings) for _ in range(3))
                text, on = f"0.5 * ({text}), 0.1, 0.02", f"{on} [{a} {b} {c}]"
                kraus = lambda t: pauli_kraus([(a, rate(t) / 2), (b, 0.1), (c, 0.02)])  # noqa: E731
            case "phase_damp" | "amplitude_damp":
                down = name == "amplitude_damp"
                kraus = lambda t: relax_kraus(down * rate(t), 0, np.sqrt(1 - rate(t)))  # noqa: E731
            case "thermal_relax":
                t2 = self.pick([1, 3, 4])
                text = f"2, {t2}, {text}"
                kraus = lambda t: relax_kraus(1 - np.exp(-rate(t) / 2), 0, np.exp(-rate(t) / t2))  # noqa: E731
            case "relax":
                text = f"{text}, 0.1, 0.9 * (1 - ({text}))"
                kraus = lambda t: relax_kraus(rate(t), 0.1, 0.9 * (1 - rate(t)))  # noqa: E731
            case _:
                matrices = random_kraus(self.random, len(qubits), 4)
                if self.random.random() < 0.5:
                    matrices = [
                        np.kron(k, np.eye(2 ** len(qubits) // 2)) for k in relax_kraus(0.1, 0.05, 0.7)
                    ]
                circuit = kj.Circuit(self.qubits).kraus(matrices, qubits)
                return "ops", body_of(circuit), qubits, lambda t: matrices
        return "ops", f"{name}({text}) {on}", qubits, kraus

    def step(self, statement, key, rho, t):
        match statement:
            case "ops", _, qubits, kraus:
                bases = np.eye(len(rho), dtype=complex)
                whole = kraus(t)
                if qubits is not None:
                    whole = [np.array([apply(basis, k, qubits) for basis in bases]).T for k in whole]
                return [(key, sum(k @ rho @ k.conj().T for k in whole))]
            case "misread", qubit, bit, *errors:
                ended = []
                for value, ((bits, *rest), part) in enumerate(
                    super().step(("measure", qubit, bit), key, rho, t)
                ):
                    rate = RATES[errors[value]](t)
                    ended += [((bits, *rest), (1 - rate) * part), ((bits ^ 1 << bit, *rest), rate * part)]
                return ended
        return super().step(statement, key, rho, t)
