"""What PyQIR builds and Q# compiles, beside qirrunner and Q#'s own simulator."""

import collections
import random

import pyqir.qis
import pyqir.rt
import pytest
from qdk import qsharp

import ketjit as kj
from qir_modules import assert_same_distribution, bits_of, by_qirrunner, ours

SHOTS = 2000


def built(seed, adaptive):
    draw, m = random.Random(seed), pyqir.SimpleModule("random", 4, 6)
    qis = pyqir.BasicQisBuilder(m.builder)

    def gates():
        for _ in range(8):
            a, b, c = draw.sample(m.qubits, 3)
            getattr(qis, draw.choice(["h", "s", "s_adj", "t", "t_adj", "x", "y", "z"]))(a)
            getattr(qis, draw.choice(["rx", "ry", "rz"]))(draw.uniform(-2, 2), b)
            draw.choice([qis.cx, qis.cz, lambda a, b: pyqir.qis.swap(m.builder, a, b)])(a, b)
        pyqir.qis.ccx(m.builder, a, b, c)

    gates()
    for result in m.results[4:] if adaptive else ():
        qis.mz(draw.choice(m.qubits), result)
        qis.if_result(result, one=gates, zero=lambda: qis.reset(draw.choice(m.qubits)))
    for qubit, result in zip(m.qubits, m.results, strict=False):
        qis.mz(qubit, result)
    for result in draw.sample(m.results[: 4 + 2 * adaptive], 4):
        pyqir.rt.result_record_output(
            m.builder, result, pyqir.Constant.null(pyqir.PointerType(pyqir.IntType(m.context, 8)))
        )
    return m


@pytest.mark.parametrize("adaptive", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_pyqir(seed, adaptive, tmp_path):
    m = built(seed, adaptive)
    assert kj.Circuit.from_qir(m.ir()).to_ir() == kj.Circuit.from_qir(m.bitcode()).to_ir()
    assert_same_distribution(ours(m.ir(), SHOTS), by_qirrunner(m.bitcode(), SHOTS, tmp_path))


def test_a_base_program_is_a_static_circuit(tmp_path):
    (tmp_path / "any name").write_bytes(built(0, adaptive=False).bitcode())
    circuit = kj.Circuit.load(tmp_path / "any name")
    assert "variables" not in circuit.to_ir()
    assert kj.compile(circuit).state().shape == (16,)


EVERY_PROFILE = "Base", "Adaptive_RI", "Adaptive_RIF", "Adaptive"
PROGRAMS = {
    "gates": (EVERY_PROFILE, """Result[] {
        use q = Qubit[4];
        for i in 0..3 { Ry(0.4 * Std.Convert.IntAsDouble(i + 1), q[i]); }
        Rxx(0.7, q[0], q[1]); Ryy(1.1, q[1], q[2]); Rzz(0.9, q[2], q[3]);
        SX(q[3]); Adjoint S(q[0]); CY(q[0], q[2]);
        Controlled R1(q[0..1], (1.3, q[3])); Adjoint Std.Canon.ApplyQFT(q);
        Exp([PauliX, PauliY], 0.3, q[1..2]);
        MResetEachZ(q) }"""),
    "teleport": (EVERY_PROFILE[1:], """(Result, Bool) {
        use (a, b, c) = (Qubit(), Qubit(), Qubit());
        Ry(1.0, a); H(b); CNOT(b, c); CNOT(a, b); H(a);
        let first = MResetZ(a) == One;
        if MResetZ(b) == One { X(c); }
        if first { Z(c); }
        Ry(0.5, c);
        (MResetZ(c), first) }"""),
    "integers": (EVERY_PROFILE[1:], """(Int, Bool, Result[]) {
        use q = Qubit[3];
        mutable n = -2;
        for i in 0..2 { Ry(1.2, q[i]);
            if MResetZ(q[i]) == One and n != 3 { n = 3 * n + 7 - i; } elif n < 0 { n = n / 2; } }
        if n % 2 == 0 or n > 5 { H(q[1]); }
        (n <<< 1, n >= 3, MResetEachZ(q)) }"""),
    "doubles": (EVERY_PROFILE[2:], """(Double, Result) {
        use q = Qubit();
        mutable angle = 0.5;
        for _ in 1..3 { Rx(angle, q); if MResetZ(q) == Zero { angle = angle * 1.5 + 0.25; } }
        if angle > 1.5 { H(q); }
        Ry(angle, q);
        (angle, MResetZ(q)) }"""),
    "repeat until success": (EVERY_PROFILE[3:], """(Int, Result) {
        use (flag, data) = (Qubit(), Qubit());
        mutable (tries, done) = (0, false);
        while not done { Ry(1.8, flag); CZ(flag, data); Ry(0.6, data);
            done = MResetZ(flag) == One; tries += 1; }
        (tries, MResetZ(data)) }"""),
}  # fmt: skip


@pytest.mark.parametrize(
    ("name", "profile"), [(name, p) for name, (profiles, _) in PROGRAMS.items() for p in profiles]
)
def test_qsharp(name, profile):
    qsharp.init(target_profile=getattr(qsharp.TargetProfile, profile))
    qsharp.eval(f"operation Main() : {PROGRAMS[name][1]}")
    qsharp.set_quantum_seed(None)
    wanted = collections.Counter(map(bits_of, qsharp.run("Main()", SHOTS, seed=1)))
    assert_same_distribution(ours(str(qsharp.compile("Main()")), SHOTS), wanted)


def test_the_manual(check_manual):
    assert check_manual("qir.md") >= 5
