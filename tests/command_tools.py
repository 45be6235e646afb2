#!/usr/bin/env python3
"""The commands other than run, and the help."""
# ruff: noqa: PT009 (these run under unittest, so that `make check` needs no pytest)
# ruff: noqa: RUF001 (a diagram draws a swap as a multiplication sign)

import csv
import json
import os
import re
import unittest
from html.parser import HTMLParser

from command_case import EXAMPLES, ROOT, CommandCase, saved_ir

QFT = EXAMPLES / "qft.qasm"
LAYERS = saved_ir(12, *[f"rx(0.{q + 1}) q{q}\ncx q{q} q{(q + 1) % 12}" for q in range(12)] * 3)


class Help(CommandCase):
    def test_version(self):
        self.assertRegex(self.output("--version"), r"^ketjit \d+\.\d+\.\d+\n$")

    def test_every_flag_is_documented(self):
        commands = re.findall(r"^  ([a-z]+) ", self.output("--help"), re.MULTILINE)
        self.assertLessEqual({"run", "compile", "bench", "draw", "cache", "backends"}, set(commands))
        pages = [
            (ROOT / name).read_text().replace("\\-", "-") for name in ("docs/cli.md", "frontend/cli/ketjit.1")
        ]
        for command in commands:
            text = self.output(command, "--help")
            self.assertEqual(text, self.output("help", command))
            for word in [f"ketjit {command}", *re.findall(r"^  (-[-a-z]+)", text, re.MULTILINE)]:
                for page in pages:
                    self.assertTrue(word in page, word)


class Compile(CommandCase):
    def test_saved_ir_gives_the_same_amplitudes(self):
        self.assertEqual(self.output("compile", QFT, "-o", "qft.ir"), "")
        self.assertEqual(
            (self.folder / "qft.ir").read_text(), self.json("compile", QFT, "--emit", "ir")["text"]
        )
        original, saved = (self.json("run", file, "--amplitudes", "0,1,32,96") for file in (QFT, "qft.ir"))
        self.close(list(saved["amplitudes"].values()), list(original["amplitudes"].values()))

    def test_the_documented_ir_opens(self):
        page = (ROOT / "docs/ir.md").read_text()
        example = self.file("example.ir", re.search(r"```\n(ketjit-ir.*?)```", page, re.DOTALL)[1])
        self.assertEqual(self.json("run", example, "--param", "t=1", "--param", "w=1,2,3,4")["qubits"], 3)

    def test_dump_after(self):
        twice = self.file("twice.ir", saved_ir(1, "h q0", "h q0"))
        self.assertEqual(self.output("compile", twice, "--dump-after", "input").count("h q0"), 2)
        self.refuses("nothing", "compile", twice, "--dump-after", "nothing")
        self.refuses("nothing", "compile", twice, "--disable", "nothing")
        self.refuses("nothing", "compile", twice, "--emit", "nothing", "-o", "out")
        self.assertEqual(os.listdir(self.folder), ["twice.ir"])

    def test_disabled_passes_add_up(self):
        twice = self.file("twice.ir", saved_ir(1, "x q0", "x q0"))
        self.assertNotIn("flip", self.output("compile", twice))
        flags = [f"--disable={name}" for name in ("cancel", "paulis", "fuse")]
        self.assertEqual(self.output("compile", twice, *flags).count("flip"), 2)

    def test_kernels(self):
        layers = self.file("layers.ir", LAYERS)
        self.assertIn("define ", self.output("compile", layers, "--emit", "llvm"))
        self.assertIn("ret", self.output("compile", layers, "--emit", "asm"))
        self.assertIn("sweep", self.output("compile", layers, "--emit", "plan"))

    def test_the_plan_of_any_readout(self):
        example = ["compile", ROOT / "examples/four.qasm", "--observable", "Y1", "--engine", "statevector"]
        for flags, first in [
            (["--emit", "plan"], "pauli_sum (expectations)"),
            (["--readout", "state"], "run (state)"),
            (["--probabilities", "0,2"], "run (probabilities)"),
            (["--wrt", "t"], "unit_vectors (jacobian): 1 value by 1 column"),
            (["--readout", "vjp", "--method", "spsa", "--probabilities", "all"], "shifts (vjp): spsa"),
            (["--dump-after", "stages"], "pauli_sum (expectations)"),
        ]:
            self.assertEqual(self.output(*example, *flags)[: len(first)], first)
        self.assertIn("define ", self.output(*example, "--readout", "hvp", "--emit", "llvm"))
        self.refuses("energy", *example, "--readout", "energy")
        self.refuses("plan, llvm, asm or ptx", *example, "--readout", "state", "--emit", "ir")
        self.refuses("abacus", *example[:2], "--engine", "abacus")

    def test_output_keeps_links_and_modes(self):
        target = self.folder / self.file("target", "old")
        target.chmod(0o640)
        (self.folder / "link").symlink_to("target")
        self.output("compile", QFT, "--output", "link")
        self.assertTrue(target.read_text().startswith("ketjit-ir"))
        self.assertEqual(target.stat().st_mode & 0o777, 0o640)


class Draw(CommandCase):
    def draw(self, qubits, *lines, width=0):
        return self.output("draw", "-", "--width", width, stdin=saved_ir(qubits, *lines)).splitlines()

    def test_gates_controls_and_crossings(self):
        ops = ["bits 1", "h q0", "x q1", "cx q2 q0", "swap q0 q1", "rz(-0.25pi) q2 q1=0", "measure q0 -> c0"]
        self.assertEqual(
            self.draw(3, *ops),
            [
                "q0 ─┤h├─⊕─×───┤M→c0├───",
                "        │ │",
                "q1 ─┤x├─┼─×─────○──────",
                "        │       │",
                "q2 ─────●───┤rz(-π/4)├─",
            ],
        )

    def test_labels(self):
        for label, op in [
            ("┤ry(2*(t+w[1]))├", "ry(2 * (t + w[1])) q0"),
            ("┤u(0.1235,3π/2,0)├", "u(0.123456, 1.5pi, 0) q0"),
            ("q0 ─┤rzx(1):1├", "rzx(1) q1 q0"),
            ("q1 ─┤rotation(t):Y├", "rotation(t) X0 Y1"),
            ("●(t)", "phase(t) q0=0 q1=1"),
            ("q1 ─┤sx├", "csx q0 q1"),
            ("┤reset├", "reset q1"),
            ("global phase: t + 0.5", "gphase(0.25)\nphase(t)\nphase(0.25)"),
        ]:
            self.assertIn(label, "\n".join(self.draw(2, "parameter t", "parameter w[2]", op)))

    def test_folding_loses_nothing(self):
        lines = self.draw(2, *[f"crx({k}) q0 q1" for k in range(1, 50)], width=40)
        self.assertLessEqual(max(map(len, lines)), 40)
        self.assertEqual(re.findall(r"rx\((\d+)\)", "".join(lines)), [str(k) for k in range(1, 50)])
        self.assertEqual(len(self.draw(1, "h q0", "x q0", width=1)), 4)

    def test_wide_circuits(self):
        self.assertEqual(
            self.draw(1000, "cz q5 q999"),
            ["q5   ─●─", "      │", "q999 ─●─", "", "idle qubits, not drawn: 998"],
        )
        huge = saved_ir(4096, *[f"cx q{q} q{q + 1}" for q in range(4095)])
        self.refuses("too large to draw", "draw", self.file("huge.ir", huge), status=3)


class Installation(CommandCase):
    def test_an_empty_stim_file_is_refused(self):
        self.refuses("empty.stim is empty", "run", self.file("empty.stim", ""))

    def test_check(self):
        report = self.json("check")
        self.assertTrue(report["passed"])
        self.assertGreater(report["kernels_compiled"], 0)
        self.refuses("nothing", "check", "--backend", "nothing")

    def test_backends(self):
        backends = {entry["name"]: entry for entry in self.json("backends")["backends"]}
        self.assertTrue(backends["reference"]["available"])
        self.assertRegex(self.output("backends"), r"reference +available")

    def test_cache(self):
        self.assertIn("is off", self.output("cache", "info"))
        self.refuses("info or clear", "cache", "purge")
        self.environment["KETJIT_CACHE_DIR"] = str(self.folder / "cache")
        layers = self.file("layers.ir", LAYERS)
        self.output("bench", layers, "--repeat", 1)
        self.assertEqual(self.json("cache", "info")["entries"], 0)
        first, second = (self.json("run", layers, "--specialize", "now")["stats"] for _ in range(2))
        self.assertGreater(first["kernels_compiled"], 0)
        self.assertEqual(
            (second["kernels_compiled"], second["kernels_loaded"]), (0, first["kernels_compiled"])
        )
        self.assertGreater(self.json("cache", "info")["entries"], 0)
        timed = self.json("bench", layers, "--repeat", 1, "--cache")["files"][0]
        self.assertEqual(timed["kernels_compiled"], 0)
        for key in "kernels_loaded", "passes", "kernels", "fma_share", "bandwidth_share":
            self.assertGreater(timed[key], 0, key)
        self.assertEqual(self.json("cache", "clear")["entries"], 0)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.texts.append(data)


class Bench(CommandCase):
    def test_json_and_page_go_on_past_a_failure(self):
        odd = self.file('<b>"&\\.ir', saved_ir(2, "parameter t", "rx(asin(t)) q0", "cx q0 q1"))
        bad = self.file("bad.ir", saved_ir(1, "<b>"))
        result = self.json("bench", bad, odd, "--repeat", 4, "--report", "r.html", status=2)
        failed, timed = result["files"]
        self.assertEqual(set(failed), {"file", "error"})
        self.assertIn("bad.ir:3:1:", failed["error"])
        self.assertEqual(
            (timed["file"], timed["qubits"], timed["operations"], timed["warm_runs"]), (odd, 2, 2, 4)
        )
        warm = list(timed["warm_seconds"].values())
        self.assertEqual(warm, sorted(warm))
        machine = result["machine"]
        for value in warm[0], timed["parse_seconds"], machine["fma_per_second"], machine["bytes_per_second"]:
            self.assertGreater(value, 0)

        page = Page((self.folder / "r.html").read_text())
        self.assertEqual(page.tags.count("svg"), 3)
        self.assertEqual(page.texts.count(odd), 5)
        self.assertFalse({"b", "script", "link"} & set(page.tags) or {"src", "href"} & page.attributes)

    def test_a_suite_goes_on_past_a_slow_file(self):
        (self.folder / "suite/deeper").mkdir(parents=True)
        slow = [f"rx(0.{q + 1}) q{q}\ncx q{q} q{(q + 7) % 23}" for q in range(23)] * 2000
        self.file("suite/1 slow.ir", saved_ir(23, *slow))
        self.file("suite/deeper/=code.stim", "H 0\nCX 0 1 1 2\nM 0 1 2\n")
        self.file("suite/notes.txt", "not a circuit")
        flags = ["--timeout", 2, "--repeat", 3, "--shots", 7, "--csv", "out.csv"]
        late, timed = self.json("bench", "suite", *flags, status=3)["files"]
        self.assertIn("timeout of 2 s", late["error"])
        self.assertEqual(
            [timed[key] for key in ("file", "depth", "gates", "shots", "backend")],
            ["suite/deeper/=code.stim", 4, {"h": 1, "cx": 2, "measure": 3}, 7, "cpu"],
        )
        rows = list(csv.DictReader((self.folder / "out.csv").read_text().splitlines()))
        self.assertEqual([(row["error"], row["depth"]) for row in rows], [(late["error"], ""), ("", "4")])

    def test_a_name_in_the_csv_is_no_formula(self):
        self.output("bench", self.file('=1+"1".ir', LAYERS), "--repeat", 1, "--csv", "out.csv")
        (row,) = csv.DictReader((self.folder / "out.csv").read_text().splitlines())
        self.assertEqual(row["file"], '\'=1+"1".ir')

    def test_a_baseline(self):
        def entry(name, seconds, qubits=1):
            warm = dict.fromkeys(("lower_quartile", "median", "upper_quartile"), seconds)
            return {"file": f"old/{name}", "qubits": qubits, "warm_runs": 9, "warm_seconds": warm}

        names = [self.file(f"{name}.ir", saved_ir(1, "h q0")) for name in "abcd"]
        old = [entry("a.ir", 1e6), entry("b.ir", 1e-15), entry("c.ir", 1, qubits=2)]
        self.file("old.json", json.dumps({"files": old}))
        files = self.json("bench", *names, "--repeat", 9, "--baseline", "old.json")["files"]
        verdicts = [file.get("baseline", {}).get("verdict") for file in files]
        self.assertEqual(verdicts, ["faster", "slower", "another job", None])
        self.refuses("bad.json:1:", "bench", "a.ir", "--baseline", self.file("bad.json", '{"files": [1,'))
        self.refuses("old.json", "bench", "a.ir", "--baseline", "old.json", "--csv", "old.json")

    def test_table(self):
        heading, row = self.output("bench", QFT, "--repeat", 1, "--precision", "single").splitlines()[:2]
        self.assertEqual(len(heading), len(row))
        self.assertEqual(row.removeprefix(str(QFT)).split()[:2], ["8", "55"])
        self.refuses("--repeat", "bench", QFT, "--repeat", 0)


if __name__ == "__main__":
    unittest.main()
