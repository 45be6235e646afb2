"""Random dynamic circuits, as saved IR, and a plain density-matrix simulator of them."""

import struct
from functools import reduce

import numpy as np

PAULIS = {
    "I": np.eye(2),
    "X": np.array([[0, 1], [1, 0]]),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.diag([1, -1]),
}
KETBRA = [[np.outer(np.eye(2)[i], np.eye(2)[j]) for j in range(2)] for i in range(2)]
ELEMENTS = 3
FUNCTIONS = {
    "xor": lambda a, b: a ^ b,
    "and": lambda a, b: a & b,
    "add": lambda a, b: a + b,
    "less": lambda a, b: a < b,
}
ANGLES = {
    "t[{0}]": lambda t, i, v: t[i],
    "0.7": lambda t, i, v: 0.7,
    "sin(t[{0}]) * t[0] + 0.4": lambda t, i, v: np.sin(t[i]) * t[0] + 0.4,
    "t[{0}] + value(v3)": lambda t, i, v: t[i] + v,
    "t[{0}] * (value(v3) + 0.6)": lambda t, i, v: t[i] * (v + 0.6),
}


class Program:
    """A tree of statements. Variables 0 to 2 are integers, 3 is a double, and 4 to 6 serve loops."""

    def __init__(self, seed, qubits=4, length=12, *, loops=False, postselects=True, slopes=True, local=False):
        self.random = np.random.default_rng(seed)
        self.qubits, self.bits, self.local = qubits, 3, local
        self.loops, self.postselects, self.slopes = loops, postselects, slopes
        self.body = [("rotation", "t[{0}]", q % ELEMENTS, {q: "Y"}) for q in range(qubits)]
        self.body += self.statements(length, 0, in_loop=False)
        # Only measurements that end a circuit are left out of an exact result, so none does.
        self.body += [("rotation", "0.7", 0, {q: "Z"}) for q in range(qubits) if seed % 3 == 0]
        self.body.append(("scope", [("stop",)]))

    def pick(self, items):
        return items[self.random.integers(len(items))]

    def statements(self, count, depth, in_loop):
        return [part for _ in range(count) for part in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop):
        a, b = map(int, self.random.permutation(self.qubits)[:2])
        b = a ^ 1 if self.local else b
        bit, v, w = map(int, self.random.integers(3, size=3))
        kinds = ["rotation"] * 4 + ["cx", "cx", "measure", "measure", "observe", "reset", "compute", "store"]
        kinds += ["postselect"] * self.postselects + ["if", "if", "if", "scope"] * (depth < 2)
        kinds += ["loop", "loop"] * (self.loops and not in_loop) + ["break", "stop"] * (depth > 0)
        match self.pick(kinds):
            case "rotation":
                angle = self.pick(list(ANGLES)[: 4 + self.slopes])
                string = {q: self.pick("XYZ") for q in [a, b][: self.pick([1, 2])]}
                return [("real", v)] * ("value" in angle) + [("rotation", angle, bit, string)]
            case "cx":
                return [("cx", a, b)]
            case "measure" | "observe" as kind:
                return [(kind, a, bit)]
            case "reset":
                return [("reset", a)]
            case "postselect":
                return [("rotation", "0.7", 0, {a: "X"}), ("postselect", a, bit % 2)]
            case "compute":
                return [("load", v, bit % 2, 2), ("compute", self.pick(list(FUNCTIONS)), w, v, w)]
            case "store":
                return [("store", v, bit, 1)]
            case "if":
                arms = [self.statements(self.pick(sizes), depth + 1, in_loop) for sizes in ([1, 2], [0, 1])]
                return [("measure", a, bit)] * (w > 0) + [("load", v, bit, 1), ("if", v, *arms)]
            case "scope":
                return [("scope", self.statements(2, depth + 1, in_loop))]
            case "loop":
                count = [("constant", 5, 1), ("compute", "add", 4, 4, 5), ("compute", "less", 6, 5, 4)]
                body = [
                    *self.statements(2, depth + 1, in_loop=True),
                    ("observe", a, v),
                    ("if", v, [("break", 2)], []),
                ]
                return [("constant", 4, 0), ("loop", [*body, *count, ("if", 6, [("break", 2)], [])])]
            case "break":
                return [("if", v, [("break", int(self.random.integers(depth)) + 2)], [])]
        return [("if", v, [("stop",)], [])]

    def text(self):
        head = f"ketjit-ir 1\nqubits {self.qubits}\nbits {self.bits}\nvariables 7\nparameter t[{ELEMENTS}]\n"
        return head + "".join(line + "\n" for line in lines(self.body))

    def matrix(self, factors):
        return reduce(np.kron, [factors.get(q, PAULIS["I"]) for q in reversed(range(self.qubits))])

    def observable(self, string):
        return self.matrix({int(factor[1:]): PAULIS[factor[0]] for factor in string.split()})

    def branches(self, t, initial=None):
        """For each value of the bits, a density matrix whose trace is its probability."""
        state = np.eye(2**self.qubits)[0] if initial is None else initial
        ended = self.run(self.body, {(0, (0,) * 7, 0): np.outer(state, state.conj())}, t)
        total = sum(np.trace(rho).real for rho in ended.values())
        result = np.zeros((2**self.bits, *[2**self.qubits] * 2), complex)
        for (bits, _, _), rho in ended.items():
            result[bits] += rho / total
        return result

    def expectations(self, strings, t, initial=None):
        rho = self.branches(t, initial).sum(axis=0)
        return np.array([np.trace(rho @ self.observable(string)).real for string in strings])

    def run(self, body, states, t):
        """A state's key is its bits, its variables, and the structures that it is still to leave."""
        for statement in body:
            after = {}
            for key, rho in states.items():
                for new_key, new_rho in [(key, rho)] if key[2] else self.step(statement, key, rho, t):
                    after[new_key] = after.get(new_key, 0) + new_rho
            states = after
        return states

    def inside(self, body, key, rho, t):
        return [((b, v, max(left - 1, 0)), r) for (b, v, left), r in self.run(body, {key: rho}, t).items()]

    def step(self, statement, key, rho, t):
        bits, variables, _ = key

        def applied(factors):
            matrix = self.matrix(factors) if isinstance(factors, dict) else factors
            return matrix @ rho @ matrix.conj().T

        def with_variable(index, value):
            return (bits, (*variables[:index], value, *variables[index + 1 :]), 0)

        def with_bit(bit, value):
            return (bits & ~(1 << bit) | value << bit, variables, 0)

        match statement:
            case "rotation", angle, element, string:
                half = ANGLES[angle](t, element, variables[3]) / 2
                pauli = self.matrix({q: PAULIS[letter] for q, letter in string.items()})
                return [(key, applied(np.cos(half) * self.matrix({}) - 1j * np.sin(half) * pauli))]
            case "cx", a, b:
                return [
                    (
                        key,
                        applied(
                            self.matrix({a: KETBRA[0][0]}) + self.matrix({a: KETBRA[1][1], b: PAULIS["X"]})
                        ),
                    )
                ]
            case "measure", q, bit:
                return [(with_bit(bit, m), applied({q: KETBRA[m][m]})) for m in range(2)]
            case "observe", q, v:
                return [(with_variable(v, m), applied({q: KETBRA[m][m]})) for m in range(2)]
            case "reset", q:
                return [(key, applied({q: KETBRA[0][m]})) for m in range(2)]
            case "postselect", q, m:
                return [(key, applied({q: KETBRA[m][m]}))]
            case "real", v:
                return [(with_variable(3, 0.3 * variables[v]), rho)]
            case "constant", v, value:
                return [(with_variable(v, value), rho)]
            case "load", v, bit, count:
                return [(with_variable(v, bits >> bit & 2**count - 1), rho)]
            case "store", v, bit, _:
                return [(with_bit(bit, variables[v] & 1), rho)]
            case "compute", function, v, a, b:
                return [(with_variable(v, int(FUNCTIONS[function](variables[a], variables[b]))), rho)]
            case "if", v, then, otherwise:
                return self.inside(then if variables[v] else otherwise, key, rho, t)
            case "scope", body:
                return self.inside(body, key, rho, t)
            case "loop", body:
                return self.inside(body * 2, key, rho, t)
            case "break", count:
                return [((bits, variables, count), rho)]
        return [((bits, variables, 100), rho)]


def lines(body):
    for statement in body:
        match statement:
            case "rotation", angle, element, string:
                yield f"rotation({angle.format(element)}) " + " ".join(f"{p}{q}" for q, p in string.items())
            case "ops", text, *_:
                yield text
            case "misread", q, bit, p01, p10:
                yield from [f"misread({p01}, {p10}) q{q}", f"measure q{q} -> c{bit}"]
            case "cx", a, b:
                yield f"cx q{a} q{b}"
            case "measure", q, bit:
                yield f"measure q{q} -> c{bit}"
            case "observe", q, v:
                yield f"observe q{q} -> v{v}"
            case "reset", q:
                yield f"reset q{q}"
            case "postselect", q, value:
                yield f"postselect {'one ' * value}q{q}"
            case "real", v:
                yield f"v3 = signed_to_real v{v}"
                yield f"v5 = constant {struct.unpack('Q', struct.pack('d', 0.3))[0]}"
                yield "v3 = real_multiply v3 v5"
            case "constant", v, value:
                yield f"v{v} = constant {value}"
            case "load", v, bit, count:
                yield f"v{v} = load c{bit} {count}"
            case "store", v, bit, count:
                yield f"store v{v} c{bit} {count}"
            case "compute", function, v, a, b:
                yield f"v{v} = {function} v{a} v{b}"
            case "if", v, then, otherwise:
                yield from [f"if v{v} {{", *lines(then), "} else {", *lines(otherwise), "}"]
            case "scope" | "loop" as kind, inner:
                yield from [f"{kind} {{", *lines(inner), "}"]
            case "break", count:
                yield f"break {count}"
            case _:
                yield "stop"


def differences(function, t, step=1e-3):
    """The Jacobian, by central differences of the fourth order."""
    weights = {1: 2 / 3, -1: -2 / 3, 2: -1 / 12, -2: 1 / 12}
    return np.stack(
        [
            sum(w * function(t + k * step * unit) for k, w in weights.items()) / step
            for unit in np.eye(len(t))
        ],
        axis=-1,
    )
