"""Mid-circuit measurements, resets and conditions, against a sum over branches in NumPy."""

import ctypes
import ctypes.util
import itertools
import pickle

import numpy as np
import pytest

import ketjit as kj

V3 = 'OPENQASM 3.0; include "stdgates.inc";\n'
QUBITS, BITS, LAST = 4, 3, "c[0] = measure q[0];"
INDICES = np.arange(2**QUBITS)


def compiled(text, *observables, **options):
    return kj.compile(kj.Circuit.from_qasm(V3 + text), observables, **options)


def turned(state, qubit, angle):
    sign = np.where(INDICES >> qubit & 1, 1, -1)
    return np.cos(angle / 2) * state + np.sin(angle / 2) * sign * state[INDICES ^ 1 << qubit]


def random_circuit(seed, initial):
    """Its text, and its branches as (bits, state), with each state's squared norm its probability."""
    random = np.random.default_rng(seed)
    lines, branches = [f"qubit[{QUBITS}] q; bit[{BITS}] c;"], [(0, initial)]
    for _ in range(24):
        (a, b), bit, angle = random.permutation(QUBITS)[:2], int(random.integers(BITS)), random.normal() * 2
        kind = random.choice(["ry", "cx", "measure", "reset"], p=[0.45, 0.25, 0.2, 0.1])
        test = int(random.integers(2**BITS)) if random.random() < 0.3 else None
        text = {
            "ry": f"ry({angle})",
            "cx": f"cx q[{b}],",
            "measure": f"c[{bit}] = measure",
            "reset": "reset",
        }[kind]
        lines.append(("" if test is None else f"if (c <= {test}) ") + f"{text} q[{a}];")
        earlier, branches = branches, []
        for bits, state in earlier:
            halves = [state * (INDICES >> a & 1 == value) for value in (0, 1)]
            if test is not None and bits > test:
                branches.append((bits, state))
            elif kind == "ry":
                branches.append((bits, turned(state, a, angle)))
            elif kind == "cx":
                branches.append((bits, state[INDICES ^ (INDICES >> b & 1) << a]))
            elif kind == "measure":
                branches += [(bits & ~(1 << bit), halves[0]), (bits | 1 << bit, halves[1])]
            else:
                branches += [(bits, halves[0]), (bits, halves[1][INDICES ^ 1 << a])]
        branches = [branch for branch in branches if np.any(branch[1])]
    return "\n".join(lines), branches


@pytest.mark.parametrize(("precision", "tolerance"), [("double", 1e-9), ("single", 1e-4)])
@pytest.mark.parametrize("seed", range(25))
def test_random_circuits(seed, precision, tolerance):
    initial = np.random.default_rng(seed).normal(size=2**QUBITS) if seed % 2 else np.eye(2**QUBITS)[0]
    initial /= np.linalg.norm(initial)
    given = {"initial_state": initial} if seed % 2 else {}
    text, branches = random_circuit(seed, initial)
    probabilities = sum(state**2 for _, state in branches)
    np.testing.assert_allclose(
        compiled(text, precision=precision).probabilities(**given), probabilities, atol=tolerance
    )

    # A later gate makes every measurement but the last one happen.
    program = compiled(f"{text} id q; {LAST}", "X0 X1", precision=precision)
    xx = sum(state @ state[INDICES ^ 3] for _, state in branches)
    np.testing.assert_allclose(program.expectation(**given), [xx], atol=tolerance)

    shots, keys = 20000, np.zeros(2**BITS)
    for bits, state in branches:
        np.add.at(keys, bits & ~1 | INDICES & 1, state**2)
    counts = compiled(text + LAST, precision=precision).counts(shots=shots, seed=seed, **given)
    got = np.array([counts.get(f"{key:0{BITS}b}", 0) for key in range(2**BITS)])
    assert np.all(np.abs(got - shots * keys) <= 5 * np.sqrt(shots * keys * np.abs(1 - keys)) + 3 * (keys > 0))


FORKS = """input float t; qubit[14] q; bit[8] c; h q; cz q[0:6], q[7:13];
    for int i in [0:5] { c[i] = measure q[i]; rx(t * int(c)) q[i:13]; cx q[i], q[13 - i]; }
    c[6:7] = measure q[12:13];"""


def test_little_memory_and_few_threads_change_nothing(run_script):
    script = f"""
        import ketjit as kj
        program = kj.compile(kj.Circuit.from_qasm({V3 + FORKS!r}), ["Z13"], specialize="never")
        print(program.counts([0.3], shots=300, seed=4), program.expectation([0.3]).round(12))
    """
    roomy = run_script(script)
    assert run_script(script, KETJIT_MAX_MEMORY="300K") == roomy
    assert run_script(script, KETJIT_MAX_MEMORY="800K", KETJIT_THREADS="1") == roomy


def test_shots_come_in_random_order():
    samples = compiled("qubit q; bit c; h q; c = measure q; x q;").sample(shots=10000, seed=1)[:, 0]
    assert abs(np.sum(samples[1:] != samples[:-1]) - 5000) < 250


def test_batches():
    program = compiled("input float t; qubit[2] q; bit c; ry(t) q[0]; c = measure q[0]; if (c) x q[1];", "Z1")
    angles = np.array([[0.0], [1.0], [np.pi]])
    np.testing.assert_allclose(program.expectation(angles), np.cos(angles), atol=1e-12)
    assert program.counts(angles, shots=9)[::2] == [{"0": 9}, {"1": 9}]


@pytest.mark.parametrize("rows", [2, 300, 1500])
def test_rows_that_share_a_wave_keep_their_own_inputs_and_shots(rows):
    """`t` is an angle before the measurement, and both an angle and a classical value after it."""
    text = "input float t; qubit[2] q; bit[2] c; ry(t) q[0]; c[0] = measure q[0];"
    text += "if (c[0] && t < 1.5) x q[1]; if (!c[0]) ry(2 * t) q[1]; c[1] = measure q[1];"
    program = compiled(text, "Z1", engine="statevector", disable="defer")
    t = np.random.default_rng(rows).uniform(0, 3, (rows, 1))
    one = np.sin(t / 2) ** 2
    means = one * np.where(t < 1.5, -1, 1) + (1 - one) * np.cos(2 * t)
    np.testing.assert_allclose(program.expectation(t), means, atol=1e-12)
    np.testing.assert_allclose(program.expectation(t, shots=2000, seed=1), means, atol=5 / 2000**0.5)
    samples = program.sample(t, 2000, seed=1)
    np.testing.assert_allclose(samples.mean(axis=1), np.hstack([one, (1 - means) / 2]), atol=2.5 / 2000**0.5)
    assert np.array_equal(samples[:1], program.sample(t[:1], 2000, seed=1))
    assert np.array_equal(samples[:-1], program.sample(t[:-1], 2000, seed=1))


def test_idle_qubits_take_no_memory():
    text = "bit[2] c; ry(1) $40; c[0] = measure $40; if (c[0]) x $126; c[1] = measure $126;"
    program = compiled(text, "Z126 Z7", "X7 Z40", "Z3")
    assert set(program.counts(seed=1)) == {"00", "11"}
    np.testing.assert_allclose(program.expectation(), [np.cos(1), 0, 1], atol=1e-12)
    one = np.sin(0.5) ** 2
    np.testing.assert_allclose(program.probabilities(qubits=[126, 5, 40]), [1 - one, 0, 0, 0, 0, one, 0, 0])
    assert compiled("x $3; reset $3; x $70;").counts(shots=2) == {f"{2**70:b}": 2}
    np.testing.assert_allclose(
        compiled("reset $9; x $9; id $2;").amplitudes(indices=[512, 513, 0]), [1, 0, 0]
    )
    assert compiled("reset $0; id $2;").counts(shots=2, initial_state=np.eye(8)[3]) == {"010": 2}
    np.testing.assert_allclose(
        compiled("input int n; qubit q; if (n) gphase(1);").amplitudes([1], [0]), np.exp(1j)
    )


def test_only_a_single_branch_has_a_state():
    leading = compiled("qubit q; bit c; reset q; h q; c = measure q; measure q;")
    np.testing.assert_allclose(leading.state(), [0.5**0.5] * 2)
    for text in ("h q; c = measure q; h q;", "h q; reset q;"):
        with pytest.raises(kj.InputError, match="no single final state"):
            compiled(f"qubit q; bit c; {text}").amplitudes(indices=[0])


def test_exact_results_of_long_walks():
    repeat = compiled("qubit[2] q; bit c = 1; while (c) { ry(1) q[1]; h q[0]; c = measure q[0]; }", "Z1")
    np.testing.assert_allclose(repeat.expectation(), sum(np.cos(n) / 2**n for n in range(1, 80)), atol=1e-12)
    resets = compiled("qubit[2] q; for int i in [1:100] { h q[0]; rx(0.01) q[1]; reset q[0]; }", "Z1")
    np.testing.assert_allclose(resets.expectation(), np.cos(1), atol=1e-12)


@pytest.mark.parametrize(
    ("text", "readout", "words"),
    [
        ("while (!c) { x q[1]; c = measure q[0]; }", "counts", "a loop never ends"),
        ("int n; while (!c) n += 1;", "counts", "may repeat at most"),
        (
            "int n = c; for int i in [0:30] { h q[0]; c = measure q[0]; }",
            "probabilities",
            "sample it instead",
        ),
    ],
)
def test_endless_work_is_refused(text, readout, words):
    with pytest.raises(kj.TooLargeError, match=words):
        getattr(compiled(f"qubit[2] q; bit c = measure q[0]; {text}", backend="reference"), readout)()


VOTE = "extern vote(bit[3]) -> bit;\nqubit[4] q; bit[3] m; bit c; h q[0:2]; m = measure q[0:2];"
VOTE += "if (vote(m)) x q[3]; c = measure q[3];"


def majority(bits):
    return bits.bit_count() >= 2


def test_externs_in_python():
    program = compiled(VOTE, "Z3", externs={"vote": majority})
    assert program.circuit().externs == {"vote": "BB"}
    wanted = {f"{majority(m):d}{m:03b}" for m in range(8)}
    written = kj.compile(kj.Circuit.from_qasm(program.emit("qasm")), externs={"vote": majority})
    for each in (program, pickle.loads(pickle.dumps(program)), written):
        assert set(each.counts(seed=1)) == wanted
    np.testing.assert_allclose(program.expectation(), [0], atol=1e-12)


def test_each_shot_makes_its_own_call():
    numbers, seen = itertools.count(), []
    text = """extern next() -> uint[2]; extern note(int[16], bool, float[32], angle[2]);
        qubit[2] q; bit[2] c; uint[2] n = next(); note(-n, n, n / 2.0, pi); rx(pi * n) q[0]; c = measure q;"""
    externs = {"next": lambda: next(numbers), "note": lambda *values: seen.append(values)}
    assert compiled(text, externs=externs).counts(shots=100) == {"00": 50, "01": 50}
    assert sorted(seen) == sorted([(-n, n > 0, n / 2, np.pi) for n in range(4)] * 25)


def test_native_externs():
    library = ctypes.CDLL(ctypes.util.find_library("m"))
    text = "extern ldexp(float, int[32]) -> float; qubit q; rx(ldexp(3, -2)) q;"
    np.testing.assert_allclose(
        compiled(text, "Z0", externs={"ldexp": library.ldexp}).expectation(), np.cos(0.75)
    )
    with pytest.raises(kj.InputError, match=r"must have the type CFUNCTYPE\(c_double, c_double, c_int\)"):
        compiled(text, externs={"ldexp": ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 0)})
    # The process has a function of this name, but a file cannot reach it.
    with pytest.raises(kj.InputError, match="<string>:2:1: the extern 'ldexp' is not bound"):
        compiled(text).state()


def test_faults_in_externs():
    with pytest.raises(ZeroDivisionError):
        compiled(VOTE, externs={"vote": lambda bits: 1 / 0}).counts()
    with pytest.raises(kj.InputError, match="'vote' must return an integer or a bool, not None"):
        compiled(VOTE, externs={"vote": lambda bits: None}).counts()
    with pytest.raises(kj.InputError, match="no extern 'veto'"):
        compiled(VOTE, externs={"veto": majority})
