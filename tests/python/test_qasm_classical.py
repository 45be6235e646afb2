"""Classical OpenQASM gives the same whether a value is known when it is read or only when it runs."""

import pickle
import random

import numpy as np
import pytest

import ketjit as kj

V3 = 'OPENQASM 3.0; include "stdgates.inc";\n'


def forms(text):
    """The circuit as read, as saved IR, and as the OpenQASM that ketjit writes."""
    circuit = kj.Circuit.from_qasm(V3 + text)
    program = kj.compile(circuit)
    written = [kj.Circuit.from_qasm(program.emit(kind)) for kind in ("ir", "qasm")]
    return [program, *map(kj.compile, [pickle.loads(pickle.dumps(circuit)), *written])]


# In each, k is 1.
TRUTHS = [
    ("", "7 / (2 * k) == 3 && -7 / (2 * k) == -3 && -7 % (2 * k) == -1 && 7.0 / (2 * k) == 3.5"),
    ("", "2 ** 3 ** (2 * k) == 512 && -2 ** (2 * k) == -4 && 1 + 2 * 3 << k == 14"),
    ("", "(0xF0 | 0b11 ^ 0o1 & k) == 242 && 1_000 * k == 1e3 && ~k == -2 && pow(2, k) == mod(7, 5)"),
    ("uint[4] u = 15; u += k; int[4] s = 7; s += k;", "u == 0 && s == -8 && s >> k == -4"),
    ("uint[64] u = 0; u -= k;", "u > 0 && u / 2 == 0x7FFFFFFFFFFFFFFF && u % 10 == 5 && float(u) > 1e19"),
    ('bit[4] b = "0110"; b[0] = k;', 'b == 7 && ~b == "1000" && b << 2 == 12 && popcount(b) == 3'),
    ('bit[4] b = "1000"; b[0] = k;', 'rotl(b, 1) == "0011" && rotr(b, 1) == "1100" && b[3:-1:2] == 1'),
    ('bit[2] b = "10"; b[0] = k;', "int[2](b) == -1 && int[2](b) == 3 && int(b) == 3 && int[1](b[0]) == 1"),
    ('bit[3] b = "010"; b[0] = k; b[{2, 0, 1}] = b;', 'b == "101" && (b ++ b[0:1]) == "01101"'),
    ("uint[8] u = 0; u[7] = k; u[0:1] = 2 * k;", "u == 130 && u[7] && !u[0] && u[k]"),
    (f"bit[200] b; b[130] = k; const bit[200] w = {2**130};", f"b == w && b > {2**129} && b < {2**131} && b"),
    ("bit[100] b; b[63] = k;", f"b << 1 == {2**64} && popcount(~b) == 99 && (b ^ b) == 0 && b != 0"),
    ("angle[4] a = k * pi / 2; a += 7 * pi / 4;", 'a == pi / 4 && bit[4](a) == "0010" && -a == 7 * pi / 4'),
    ("angle[8] a = k * pi; angle[8] b = a / 4;", "a / b == 4 && b * 9 == b && a >> 1 == pi / 2 && b < a"),
    (
        "float f = k / 2.0;",
        "int(f + 2) == 2 && floor(-f) == -1 && ceiling(f) == 1 && bool(f) && 5.5 % k == f",
    ),
    ("float f = k;", "sin(f) ** 2 + cos(f) ** 2 > 0.999 && arctan(f) * 4 == pi && log(exp(f)) == sqrt(f)"),
    ("complex z = (1 + 2im) * (3 - 1im); complex y = k;", "real(z) == 5 && imag(z) == 5 && y == 1"),
    ("duration d = 2 us * k;", "d / 1ms == 0.002 && int(d / 1ns) == 2000 && d == 2000ns && 1.1us == 1100ns"),
    (
        "uint u = 0; u -= k;",
        "u > 0 && -k < u && u % 10 == 5 && u / 2 == 0x7FFFFFFFFFFFFFFF && float(u) > 1e19",
    ),
    (
        "uint u = 0; u -= k; uint v = u - 1; uint n = 3 * k;",
        "v < u && u >= u && n < v && !(v <= n) && !(u < v)",
    ),
    ("uint n = 3 * k;", "-n < 0 && k - n == -2 && -1 < n && n / 2 - 2 < 0 && !(n < 3) && n < 4"),
    ("angle[2] a = k * pi / 4; angle[2] b = 3 * k * pi / 4; angle[2] up = 0.8 * k;", "!a && b == pi && up"),
    ("array[int, 2, 3] a = {{1, 2, 3}, {4, 5, 6}};", "a[k, -k] == 6 && a[0][k] == 2 && sizeof(a, 1) == 3"),
    ("array[float, 3] a = {1, 2, 3}; a[k] = 9; a[1:2] = a[0:1];", "a[0] == 1 && a[k] == 1 && a[k + 1] == 9"),
    ("array[int, 2] a;", "!(k > 1 && a[k + 5] == 0) && (k == 1 || 1 / (k - 1) == 0)"),
    (
        "def add(mutable array[int, #dim = 1] a, int n) -> int { a[0] += n; return a[0]; } array[int, 2] a;",
        "add(a, k) == 1 && a[0] + add(a, 2) == 4 && (k == 0 && add(a, 9) > 0 || a[0] == 3)",
    ),
    ("int n = 0; for int i in [k:2:9 * k] n += i;", "n == 25"),
    ("int n = 3; { int n = k; n += 1; } if (k == 1) { let m = n; m += 1; }", "n == 4"),
]


@pytest.mark.parametrize("source", ["1", "measure one"])
@pytest.mark.parametrize(("setup", "truth"), TRUTHS)
def test_expressions(setup, truth, source):
    text = f"qubit one; qubit q; bit c; x one; int k = {source}; {setup} if ({truth}) x q; c = measure q;"
    for program in forms(text):
        assert program.sample(shots=1)[0, 0] == 1


class Jump(Exception):
    pass


class Generator:
    """Makes a random program twice over: as text, and as a function that runs it on a dict of variables."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.count = 0
        self.functions = []

    def expression(self, names, depth=2):
        choice = self.random.randrange(10 if depth else 4)
        if choice < 1:
            number = self.random.randrange(6)
            return str(number), lambda env: number
        if choice < 4:
            name = self.random.choice(names)
            return name, lambda env: env[name]
        (a, left), (b, right) = self.expression(names, depth - 1), self.expression(names, depth - 1)
        if choice < 5 and self.functions:
            name, function = self.random.choice(self.functions)
            return f"{name}({a}, {b})", lambda env: function(left(env), right(env))
        symbol = self.random.choice(["+", "-", "^", "&", "<", "==", "&&", "||"])
        meaning = eval(
            "lambda a, b: " + {"&&": "bool(a and b)", "||": "bool(a or b)"}.get(symbol, f"a {symbol} b")
        )
        return f"int({a} {symbol} {b})", lambda env: int(meaning(left(env), right(env)))

    def block(self, names, jumps, depth):
        names, parts = list(names), []
        for _ in range(self.random.randint(1, 3)):
            parts.append(self.statement(names, jumps, depth))
        return "{ " + " ".join(text for text, _ in parts) + " }", lambda env: [run(env) for _, run in parts]

    def statement(self, names, jumps, depth):
        choice = self.random.randrange(11 if depth else 5)
        text, value = self.expression(names)
        self.count += 1
        fresh = f"n{self.count}"
        if choice == 0 and jumps:
            jump = self.random.choice(jumps)

            def leave(env):
                raise Jump(jump, value(env))

            return f"{jump} {text if jump == 'return' else ''};", leave
        if choice < 5:
            name = fresh if choice == 1 else self.random.choice([n for n in names if n[0] != "i"])
            names.append(name)
            text = f"{'uint[3] ' if choice == 1 else ''}{name} = {text};"
            return text, lambda env: env.__setitem__(name, value(env) % 8)
        if choice < 8:
            (yes, first), (no, second) = (self.block(names, jumps, depth - 1) for _ in range(2))
            if choice == 5:
                return f"if ({text}) {yes}", lambda env: value(env) and first(env)
            if choice == 6:
                return f"if ({text}) {yes} else {no}", lambda env: (first if value(env) else second)(env)
            text = f"switch ({text}) {{ case 0, 2 {yes} case 1 {no} }}"
            return text, lambda env: {0: first, 2: first, 1: second}.get(value(env), len)(env)
        counter = f"i{self.count}"
        body, run = self.block([*names, counter], [*jumps, "break", "continue"], depth - 1)

        def loop(env):
            for env[counter] in range(3 if choice > 8 else value(env) & 3):  # noqa: B020
                if choice == 10 and not value(env):
                    break
                try:
                    run(env)
                except Jump as jump:
                    if jump.args[0] == "return":
                        raise
                    if jump.args[0] == "break":
                        break

        if choice == 10:
            head = f"int {counter} = -1; while ({counter} < 2 && {text})"
            return f"{head} {{ {counter} += 1; {body} }}", loop
        return f"for int {counter} in [0:{2 if choice == 9 else f'({text} & 3) - 1'}] {body}", loop

    def function(self):
        name, (body, run) = f"f{len(self.functions)}", self.block(["a", "b"], ["return"], 2)

        def call(a, b):
            env = {"a": a % 8, "b": b % 8}
            try:
                run(env)
            except Jump as jump:
                return jump.args[1] % 8
            return env["a"]

        self.functions.append((name, call))
        return f"def {name}(uint[3] a, uint[3] b) -> uint[3] {{ {body} return a; }}\n"


@pytest.mark.parametrize("seed", range(150))
def test_random_programs(seed):
    generator = Generator(seed)
    function = generator.function()
    blocks = [generator.block(["a", "b", "c"], [], 3) for _ in range(2)]
    text = f"""{function} qubit[3] q; bit[3] m; bit[9] out; h q; m = measure q;
        uint[3] a = m; uint[3] b = 2; uint[3] c = 5; {blocks[0][0]} {blocks[1][0]}
        out = a + 8 * b + 64 * c;"""
    wanted = set()
    for m in range(8):
        env = {"a": m, "b": 2, "c": 5}
        for _, run in blocks:
            run(env)
        wanted.add(f"{env['c']:03b}{env['b']:03b}{env['a']:03b}{m:03b}")
    for program in forms(text):
        assert set(program.counts(shots=400, seed=1)) == wanted, text


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("x t[m]; c = measure t;", {"000100", "001001", "010010", "100011"}),
        (
            "def f(int k) -> int { return 3 - k; } x t[f(m)]; c = measure t;",
            {"100000", "010001", "001010", "000111"},
        ),
        ("x t; c[m] = measure t[m];", {"000100", "001001", "010010", "100011"}),
        ("x t[0]; if (m > 0) cx t[0], t[m]; c = measure t;", {"000100", "001101", "010110", "100111"}),
        ("rx(pi * m) t[0]; pow(m) @ x t[1]; c = measure t;", {"000000", "001101", "000010", "001111"}),
        ('c = "0100"; if (m[0]) end; x t; c = measure t;', {"111100", "010001", "111110", "010011"}),
        ("while (true) { if (m == 3) end; h q; m = measure q; }", {"000011"}),
        ("angle[2] a; x t[0]; measure t[0] -> a[1]; rx(a) t[1]; c = measure t; m = 0;", {"001100"}),
    ],
)
def test_outcomes_steer_gates(text, keys):
    for program in forms(f"qubit[2] q; qubit[4] t; bit[2] m; bit[4] c; h q; m = measure q; {text}"):
        assert set(program.counts(shots=200, seed=2)) == keys


def test_inputs_steer_gates():
    text = (
        "input uint[3] n; input float t; qubit[3] q; for int i in [0:2] if (n[i]) x q[i]; if (2 * t > 1) z q;"
    )
    for program in forms(text):
        state = program.state([[5, 0], [4, 1]])
        np.testing.assert_allclose(state, [np.eye(8)[5], -np.eye(8)[4]], atol=1e-12)
    with pytest.raises(kj.InputError, match=r"2\.5 is not a 64-bit integer"):
        forms(text)[0].state([2.5, 0])


def test_durations_come_and_go_in_seconds():
    text = "extern twice(duration) -> duration; input duration d; qubit q; rx(twice(d) / 1us) q;"
    seen = []
    program = kj.compile(
        kj.Circuit.from_qasm(V3 + text), externs={"twice": lambda d: seen.append(d) or 2 * d}
    )
    np.testing.assert_allclose(program.state([0.5e-6]), [np.cos(0.5), -1j * np.sin(0.5)], atol=1e-12)
    assert seen == [0.5e-6]


@pytest.mark.parametrize(("gate", "order"), [("x", 2), ("h", 2), ("s", 4), ("sx", 4), ("t", 8), ("y", 2)])
@pytest.mark.parametrize("exponent", [2**50, 2**50 + 3, -(10**15) - 1])
def test_huge_whole_powers_are_exact(gate, order, exponent):
    start = V3 + "qubit q; U(1, 2, 3) q;"
    power = kj.compile(kj.Circuit.from_qasm(f"{start} pow({exponent}) @ {gate} q;"))
    repeated = kj.compile(kj.Circuit.from_qasm(start + f"{gate} q;" * (exponent % order)))
    np.testing.assert_allclose(power.state(), repeated.state(), atol=1e-12)


def test_quantinuum_assignments():
    text = """OPENQASM 2.0; include "hqslib1.inc"; qreg q[1]; creg a[4]; creg b[2];
        x q; measure q[0] -> a[2]; a = a ^ 3; if (a[1] == 1) b = a - 1; if (a >= 8) b = 0; barrier q, b[0];"""
    assert kj.compile(kj.Circuit.from_qasm(text)).counts(shots=5) == {"100111": 5}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x q[k + 1];", "the index 2 is out of range for a size of 2"),
        ("cx q[k], q[1];", "names one qubit twice"),
        ("if (1 / (k - 1) > 0) x q;", "divided by zero"),
        ("rx(log(k - 1.0)) q;", "finite"),
    ],
)
def test_faults_at_run_time(text, words):
    program = kj.compile(kj.Circuit.from_qasm(f"{V3} qubit[2] q; x q; int k = measure q[0]; {text}"))
    with pytest.raises(kj.InputError, match=words):
        program.counts()


def test_output_integers_and_bools_lie_above_the_bits():
    text = """qubit q; output int[4] n; bit[2] c; output bool b;
        x q; c[1] = measure q; n = -3 * int(c[1]); b = true;"""
    assert kj.compile(kj.Circuit.from_qasm(V3 + text)).counts(shots=3) == {"1" + "1101" + "10": 3}


def test_a_long_loop_that_ends_is_still_unrolled():
    text = "qubit q; int i = 0; while (i != 400002) { i += 2; if (i % 200001 == 0) x q; }"
    assert kj.compile(kj.Circuit.from_qasm(V3 + text)).probabilities().tolist() == [0, 1]


@pytest.mark.parametrize(
    "text",
    [
        "int i = 1; switch (i) { case 1 { } case 1 { } }",
        "int i = 1; switch (i) { }",
        "qubit[2] q; def f(qubit a, qubit b) { h a; } f(q[0], q[0]);",
        "qubit[2] q; let both = q ++ q;",
    ],
)
def test_what_the_specification_forbids_is_refused_at_its_line(text):
    with pytest.raises(kj.InputError, match=":2:"):
        kj.Circuit.from_qasm(V3 + text)
