"""OpenQASM that is wrong, too large, or saved in an unusual way."""

import codecs

import pytest

import ketjit as kj

V2 = 'OPENQASM 2.0;\ninclude "qelib1.inc"; qreg q[2]; creg c[2];\n'
V3 = 'OPENQASM 3.0;\ninclude "stdgates.inc"; qubit[2] q; bit[2] c;\n'


def saved(circuit):
    return kj.compile(circuit, backend="reference").emit("ir")


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("", "1:1", "no circuit here"),
        ("OPENQASM 2.0\nqreg q[1];", "1:13", "expected ';'"),
        ("OPENQASM 4;", "1:10", "expected the version 2.0 or 3.0"),
        ("```qasm\nOPENQASM 3;", "1:1", "Markdown"),
        ("OPENQASM 2.0;\\nqreg q[1];", "1:14", "real line ends"),
        ("OPENQASM 2.0;\ninclude \u201cqelib1.inc\u201d;", "2:9", 'curly quote; write a plain "'),
        ("OPENQASM 2.0;\nqreg q[1];\nh q;", "3:1", 'add include "qelib1.inc";'),
        (V2 + 'include "mine.inc";', "3:9", "cannot find the include 'mine.inc'"),
        (V2 + 'include ".";', "3:9", "not a regular file"),
        (V2 + "CNOT q[0], q[1];", "3:1", "did you mean 'cx'?"),
        (V3 + "cnot q[0], q[1];", "3:1", "did you mean 'cx'?"),
        (V2 + "H q;", "3:1", "did you mean 'h'?"),
        (V2 + "mesure q -> c;", "3:1", "did you mean 'measure'?"),
        (V2 + "ZZ q[0], q[1];", "3:1", 'add include "hqslib1.inc";'),
        (V2 + "qubit[2] r;", "3:1", "begin the file with OPENQASM 3;"),
        (V2 + "ctrl @ x q[0], q[1];", "3:1", "begin the file with OPENQASM 3;"),
        (V2 + "rx(\u2212pi) q;", "3:4", "only looks like '-'"),
        (V2 + "rx(2pi) q;", "3:5", "write * between"),
        (V2 + "rx(PI) q;", "3:4", "write 'pi'"),
        (V2 + "rx(1+0j) q;", "3:6", "complex number"),
        (V2 + "rx(1/0) q;", "3:5", "divides by zero"),
        (V2 + "rx(sqrt(-1)) q;", "3:4", "finite"),
        (V2 + "# a note", "3:1", "write // instead"),
        (V2 + "/* a note", "3:1", "never ends"),
        (V2 + "cx q[0] q[1];", "3:9", "expected ',' or ';'"),
        (V2 + "cx q[0];", "3:1", "'cx' acts on 2 qubits, but 1 was given"),
        (V2 + "rx q[0];", "3:1", "'rx' takes 1 angle, but 0 were given"),
        (V2 + "cx q[1], q[1];", "3:1", "names qubit 1 twice"),
        (V2 + "gate g a, b { } g q[1], q;", "3:17", "'g' names qubit 1 twice"),
        (V2 + "x q[2];", "3:5", "indices start at 0"),
        (V2 + "x r;", "3:3", "'r' is not declared"),
        (V2 + "x c;", "3:3", "'c' is classical"),
        (V2 + "qreg r[3]; cx q, r;", "3:18", "this register has 3 qubits"),
        (V2 + "measure q -> c[0];", "3:14", "2 qubits cannot be measured into 1 bit"),
        (V2 + "if (c = 1) x q;", "3:7", "write =="),
        (V2 + "creg q[1];", "3:6", "'q' is already declared"),
        (V2 + "gate g a { g a; }", "3:12", "must be defined before it is used"),
        (V2 + "gate g a { } gate g a { }", "3:14", "already defined"),
        (V2 + "gate g a, a { }", "3:11", "'a' is already declared"),
        (V2 + "gate g a { x q; } g q;", "3:14", "pass it as an argument"),
        (V2 + "gate g a { x a[0]; } g q;", "3:14", "single qubit"),
        (V3 + "gate g a { reset a; } inv @ g q;", "3:12", "a gate that resets cannot"),
        (V2 + "gate g a { x a;", "3:10", "never closed"),
        (V2 + "opaque g a; g q;", "3:13", "opaque"),
        (V3 + "defcal x $0 { play drive($0), gaussian(...); }", "3:1", "pulse-level"),
        (V3 + "#pragma braket noise bit_flip(0.1) q[0]", "3:1", "noise is not supported"),
        (V3 + "x $0;", "3:3", "both declared qubits and physical"),
        (V3 + "qubit r[2];", "3:8", "as in qubit[2] r"),
        (V3 + "x q[0:2];", "3:7", "a slice includes its end; write 1"),
        (V3 + "def f(qubit r) { } f q[0];", "3:20", "call it as f(...)"),
        (V3 + "def f() -> int { } int n = f();", "3:1", "without returning"),
        (V3 + "def f() { c = 1; } f();", "3:11", "declared outside the subroutine"),
        (V3 + "const int n = 1; n = 2;", "3:18", "cannot be changed"),
        (V3 + "break;", "3:1", "only in a loop"),
        (V3 + "ctrl(2) @ x q[0], q[1];", "3:1", "acts on 3 qubits"),
        (V3 + "input float t; pow(0.5) @ U(t, 0, 0) q;", "3:16", "angles are known"),
        (V3 + "input int n; qubit[n] r;", "3:20", "a size must be known"),
        (V3 + "c = measure q; x q[0:c];", "3:22", "must be known before the circuit runs"),
        (V3 + "rx(10ns) q;", "3:4", "expected a float, but this is a duration"),
        (V3 + "if (durationof({ x q; }) > 1ns) x q;", "3:26", "only a device knows"),
        (V3 + "extern f(bit[65]);", "3:10", "at most 64 bits"),
    ],
)
def test_errors_name_the_place_and_the_cause(text, place, words):
    with pytest.raises(kj.InputError) as caught:
        kj.Circuit.from_qasm(text)
    first = str(caught.value).splitlines()[0]
    assert first.startswith(f"<string>:{place}: ")
    assert words in first


CLEAN = V3 + "// caf\u00e9\ngate g(t) a { rx(t) a; }\ng(0.5) q[0];\nc = measure q;\n"


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
        CLEAN.encode("utf-32"),
        codecs.BOM_UTF32_BE + CLEAN.encode("utf-32-be"),
        CLEAN.encode("latin-1"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace(" ", "\t").rstrip().encode(),
        CLEAN.replace(" ", "\u00a0").encode(),
        CLEAN.encode() + b"/* \x85\xff\n\xed\xa0\x80 */ pragma x // \xe9\n// \xe2\x82",
    ],
)
def test_files_as_people_save_them(data, tmp_path):
    (tmp_path / "part.inc").write_bytes(data)
    (tmp_path / "main.qasm").write_text('include "part.inc";')
    for name in ("part.inc", "main.qasm"):
        assert saved(kj.Circuit.load(tmp_path / name)) == saved(kj.Circuit.from_qasm(CLEAN))


def observe(text):
    return kj.compile(kj.Circuit(2).x(1), [text]).expectation()


IR = b"ketjit-ir 1 # \xe9\nqubits 1 // \xff\n"


@pytest.mark.parametrize(
    ("read", "data", "place"),
    [
        (kj.Circuit.from_qasm, b"qubit q; // \xe9\n\xce\xb8\xe9 q;", "2:2"),
        (kj.Circuit.from_qasm, b"qubit q;\r\nh\xa0q;", "2:2"),
        (kj.Circuit.from_qasm, b"qubit q; rx(\x961) q;", "1:13"),
        (kj.Circuit.from_qasm, b'include "a//\xe9.inc";', "1:13"),
        (kj.Circuit.from_qasm, b"pragma caf\xe9\nqubit q;", "1:11"),
        (kj.Circuit.from_qasm, b"@caf \xe9\nqubit q;", "1:6"),
        (kj.Circuit.from_qasm, "qubit \udce9;", "1:7"),
        (kj.Circuit.from_qasm, "qubit q;".encode("utf-16-le"), "1:2"),
        (kj.Circuit.from_qasm, "qubit q;".encode("utf-16-be"), "1:1"),
        (kj.Circuit.from_qasm, "qubit q;\nh q;".encode("utf-16")[:-1], "2:4"),
        (kj.Circuit.from_qasm, "qubit \ud800 q;".encode("utf-16", "surrogatepass"), "1:7"),
        (kj.Circuit.from_qasm, IR + b"parameter caf\xe9", "3:14"),
        (kj.Circuit.from_qasm, IR + b'parameter "# \xe9"', "3:14"),
        (observe, "Z0 # \udce9\n\udc96 Z1", "2:1"),
    ],
)
def test_text_that_is_not_utf8_is_placed_and_explained(read, data, place):
    with pytest.raises(kj.InputError, match=rf"^[^\n]*:{place}: [^\n]*save .* as UTF-8"):
        read(data)


def test_a_stray_byte_in_a_comment_does_not_matter():
    assert kj.Circuit.from_qasm(IR + b'parameter "a" # "\xe9\nh q0 #\xe9').num_operations == 1
    assert observe('Z0 # "caf\udce9\n+ 3 Z1 // \udcff') == pytest.approx([-2])


def test_includes(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/outer.inc").write_text('include "inner.inc";')
    inner = tmp_path / "lib/inner.inc"

    def read(text):
        inner.write_text(text)
        return kj.Circuit.from_qasm(V2 + 'include "lib/outer.inc"; g q;', tmp_path / "main.qasm")

    assert read("gate g a { h a; x a; }").num_operations == 4
    with pytest.raises(kj.InputError, match=r"lib/inner\.inc:2:4: 't' is not declared"):
        read("gate g a {\nrx(t) a; }")
    with pytest.raises(kj.InputError, match="includes itself"):
        read('include "../lib/outer.inc";')


def nested_gates(depth, calls, body="x a;"):
    levels = "".join(f"gate g{k + 1} a {{ {f'g{k} a; ' * calls}}}\n" for k in range(depth))
    return f"gate g0 a {{ {body} }} {levels} g{depth} q[0];"


def test_limits_are_above_real_use():
    assert kj.Circuit.from_qasm(V2 + nested_gates(7, 10)).num_operations == 10**7
    assert kj.Circuit.from_qasm(V2 + "qreg r[100000]; h r;").num_operations == 10**5
    assert kj.Circuit.from_qasm(V2 + nested_gates(500, 1)).num_operations == 1
    assert (
        kj.Circuit.from_qasm(
            V3 + "if (true) {" * 200 + f"rx({'-(' * 200}1{')' * 200}) q;" + "}" * 200
        ).num_operations
        == 2
    )
    assert kj.Circuit.from_qasm(V2 + f"rx({'+'.join('1' * 50000)}) q;").num_operations == 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (nested_gates(80, 2), "33554432 operations"),
        (
            "pow(1e12) @ rccx q[0], q[1], r[0]; input float t; pow(1e12) @ u3(t, 1, 1) q;",
            "33554432 operations",
        ),
        ("pow(2**53 + 1) @ x q;", "smaller than 2^53"),
        ("while (true) { }", "does a loop never end?"),
        ("def f() { f(); } f();", "at most 2000 deep"),
        ("x q[" + "(" * 9999, "at most 2000 deep"),
        ("qubit[1000000000000000000000000] s;", "at most 1048576 qubits"),
        ("array[int, 100000, 100000] a;", "at most 4194304"),
    ],
    ids=lambda value: value[:20],
)
def test_limits(text, words):
    with pytest.raises(kj.TooLargeError, match=r"<string>:\d+:\d+: ") as caught:
        kj.Circuit.from_qasm(V3 + "qubit[1] r;" + text)
    assert words in str(caught.value)
