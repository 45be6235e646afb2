"""The examples and plugins, built and run against an installed copy while the build folder is moved away.

They run under the system's Python, since the virtual environment is in that folder too.
"""
# ruff: noqa: PT009 (these run under unittest)

import cmath
import json
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD, HIDDEN = ROOT / "build", ROOT / "build.hidden"
SCRATCH = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory()))
STAGE, EXAMPLES = SCRATCH / "stage", SCRATCH / "examples"
ENVIRONMENT = os.environ | {"KETJIT_CACHE_DIR": ""}

# The energy is -2 cos(phi)^2 - 1.5 sin(phi) cos(theta), which is least at sin(phi) = 3/8.
LEAST_ENERGY = -73 / 32
INPUTS = ["../ansatz.qasm", (ROOT / "examples/ising.txt").read_text()]


def run(*command, cwd=SCRATCH, status=0, **environment):
    words = list(map(str, command))
    done = subprocess.run(
        words, cwd=cwd, env=ENVIRONMENT | environment, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == status, (
        f"{words} gave {done.returncode}:\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
    )
    return done.stderr if status else done.stdout


def installed(name, stage=STAGE):
    return next(path for path in stage.rglob(name) if not path.is_dir())


def setUpModule():
    run("make", "install", f"DESTDIR={STAGE}", cwd=BUILD)
    shutil.copytree(STAGE, SCRATCH / "uninstalled", symlinks=True)
    run("make", "uninstall", f"DESTDIR={SCRATCH / 'uninstalled'}", cwd=BUILD)
    shutil.copytree(ROOT / "examples", EXAMPLES)
    ENVIRONMENT.update(
        PATH=f"{installed('ketjit').parent}:{os.environ['PATH']}",
        LD_LIBRARY_PATH=str(installed("libketjit.so").parent),
        PKG_CONFIG_PATH=str(installed("ketjit.pc").parent),
        PKG_CONFIG_SYSROOT_DIR=str(STAGE),
    )
    BUILD.rename(HIDDEN)
    unittest.addModuleCleanup(HIDDEN.rename, BUILD)


class Installation(unittest.TestCase):
    def test_it_has_the_manual_and_the_licences(self):
        self.assertIn(".TH", installed("ketjit.1").read_text())
        self.assertIn("LLVM Exceptions", installed("LLVM.txt").read_text())
        self.assertIn("Yann Collet", installed("xxHash.txt").read_text())

    def test_uninstalling_leaves_no_file(self):
        self.assertEqual([path for path in (SCRATCH / "uninstalled").rglob("*") if not path.is_dir()], [])

    def test_the_library_is_versioned_and_exports_only_its_header(self):
        library = installed("libketjit.so")
        self.assertIn("soname: [libketjit.so.0]", run("readelf", "-d", library))
        declared = re.findall(r"^KJ_API [^(]*?(kj_\w+)\(", installed("ketjit.h").read_text(), re.MULTILINE)
        exported = run("nm", "-D", "--defined-only", "--format=just-symbols", library).split()
        self.assertEqual(sorted(exported), sorted(declared))

    def test_modules_export_only_our_names_and_need_no_llvm(self):
        for module in installed("ketjit-llvm.so").parent.glob("*.so"):
            exported = run("nm", "-D", "--defined-only", "--format=just-symbols", module).split()
            self.assertEqual([name for name in exported if not name.startswith("kj_")], [], module)
            self.assertNotIn("libLLVM", run("readelf", "-d", module))

    def test_the_command_finds_its_reader_of_qir(self):
        self.assertEqual(json.loads(run("ketjit", "run", EXAMPLES / "teleport.ll", "--json"))["qubits"], 3)

    def test_the_command_compiles_kernels(self):
        result = json.loads(run("ketjit", "run", EXAMPLES / "qft.qasm", "--specialize", "now", "--json"))
        self.assertGreater(result["stats"]["kernels_compiled"], 0)


class Examples(unittest.TestCase):
    def check(self, folder, *command):
        folder = EXAMPLES / folder
        if (folder / "Makefile").exists():
            flags = "-O2 -Wall -Wextra -Wpedantic -Werror"
            run("make", f"CFLAGS={flags}", f"CXXFLAGS={flags}", cwd=folder)
        self.assertAlmostEqual(float(run(*command, cwd=folder).split()[1]), LEAST_ENERGY, places=7)
        if command[-1] == INPUTS[-1]:
            self.assertIn("names qubit 9", run(*command[:-1], "Z9", cwd=folder, status=1))

    def test_c(self):
        self.check("c", "./minimise")

    def test_the_program_in_the_manual(self):
        text = re.search(r"```c\n(.*?)```", (ROOT / "docs/embedding.md").read_text(), re.DOTALL)[1]

        def outcome(source, status):
            (SCRATCH / "main.c").write_text(source)
            flags = run("pkg-config", "--cflags", "--libs", "ketjit").split()
            run("cc", "-std=c99", "-Wall", "-Werror", "main.c", *flags)
            return run("./a.out", status=status)

        self.assertEqual(outcome(text, 0), f"{cmath.cos(0.5).real:.6f}\n")
        self.assertIn("'u'", outcome(text.replace('"t"', '"u"'), 1))

    def test_cpp(self):
        self.check("cpp", "./minimise", *INPUTS)

    def test_rust(self):
        self.check("rust", "cargo", "run", "--offline", "--quiet", "--", *INPUTS)

    def test_luajit(self):
        self.check("luajit", "luajit", "minimise.lua", *INPUTS)

    def test_a_register_from_luajit(self):
        self.assertEqual(run("luajit", "teleport.lua", cwd=EXAMPLES / "luajit"), "fidelity 1.000000000\n")

    def test_ahead_of_time(self):
        self.check("ahead", "./minimise")
        self.assertNotIn("ketjit", run("readelf", "-d", EXAMPLES / "ahead/minimise"))


class Plugins(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = EXAMPLES / "plugin"
        run("make", "CFLAGS=-O2 -Wall -Wextra -Wpedantic -Werror", cwd=cls.folder)

    def variant(self, name, *changes):
        source = (self.folder / "example.c").read_text()
        for old, new in changes:
            self.assertIn(old, source)
            source = source.replace(old, new)
        (self.folder / f"{name}.c").write_text(source)
        flags = run("pkg-config", "--cflags", "ketjit").split()
        run(
            "cc",
            "-O2",
            "-shared",
            "-fPIC",
            *flags,
            f"{name}.c",
            "-o",
            f"ketjit-backend-{name}.so",
            cwd=self.folder,
        )

    def ketjit(self, *words, **options):
        return run("ketjit", *words, KETJIT_BACKEND_PATH=f"{SCRATCH}/absent:{self.folder}", **options)

    def test_the_example_conforms(self):
        """As written, the gates arrive on another path."""
        self.variant("plain", (".kinds =", ".flags = KJ_BACKEND_AS_WRITTEN, .kinds ="))
        sources = [ROOT / f"tests/{name}.c" for name in ("conformance", "agreement", "harness")]
        flags = run("pkg-config", "--cflags", "--libs", "ketjit", "check").split()
        run("cc", "-D_GNU_SOURCE", f"-I{ROOT}", *sources, *flags, "-lm", "-o", "conformance")
        for name in ("example", "plain"):
            report = run("./conformance", KETJIT_BACKEND_PATH=str(self.folder), KETJIT_TEST_BACKEND=name)
            self.assertRegex(report, r"100%: Checks: [1-9]")

    def test_dense_and_sparse_matrices_are_factored(self):
        entries = [
            lambda i, j: cmath.exp(2j * cmath.pi * i * j / 32) / 32**0.5,
            lambda i, j: cmath.exp(1j * j) * (i == (5 * j + 3) % 32),
            lambda i, j: cmath.exp(1j * j * j) * (i == j),
            lambda i, j: (i == j) * (-1 if i == 31 else 1),
        ]
        lines = ["ketjit-ir 1", "qubits 6", *(f"u({q + 1}, 0.3, 2) q{q}" for q in range(6))]
        for entry in entries:
            rows = [", ".join(f"{entry(i, j):.17g}".replace("j", "i") for j in range(32)) for i in range(32)]
            lines += ["matrix q4 q0 q5 q1 q3 q2=0 [", *rows, "]"]
        (SCRATCH / "wide.ir").write_text("\n".join(lines))
        words = ["run", "wide.ir", "--amplitudes", ",".join(map(str, range(64))), "--json", "--backend"]
        got, wanted = (
            json.loads(self.ketjit(*words, name))["amplitudes"] for name in ("example", "reference")
        )
        self.assertLess(max(abs(complex(*got[i]) - complex(*wanted[i])) for i in wanted), 1e-13)

    def test_it_is_found_only_through_the_path(self):
        self.assertIn(
            "no backend called",
            run("ketjit", "run", EXAMPLES / "bell.qasm", "--backend", "example", status=2),
        )

    def test_a_plugin_from_before_a_field_was_added_loads(self):
        self.variant(
            "older",
            ("sizeof example", "offsetof(kj_backend, widest_matrix)"),
            ("stdbool.h>", "stdbool.h>\n#include <stddef.h>"),
        )
        result = self.ketjit(
            "run", EXAMPLES / "bell.qasm", "--backend", "older", "--observable", "X0 X1", "--json"
        )
        self.assertAlmostEqual(json.loads(result)["expectations"][0], 1)

    def test_broken_plugins_are_errors_and_the_others_load(self):
        whole = (self.folder / "ketjit-backend-example.so").read_bytes()
        self.variant("version", ("KJ_BACKEND_ABI", "99"))
        self.variant("entry", ("kj_status kj_backend_entry", "kj_status misnamed"))
        self.variant("kinds", ("= KJ_OPERATION_MATRIX", "= KJ_OPERATION_ROTATION"))
        self.variant("size", ("sizeof example", "8"))
        self.variant("silent", ("*backend = &example;", "return KJ_FAILED;"))
        self.variant("mute", ("*compiled = gates;", "return KJ_FAILED;"))
        self.variant("device", ("*backend = &example;", 'return host->fail(error, KJ_FAILED, "no device");'))
        (self.folder / "ketjit-backend-text.so").write_text("not a library\n" * 10)
        (self.folder / "ketjit-backend-empty.so").touch()
        (self.folder / "ketjit-backend-short.so").write_bytes(whole[:2000])
        os.mkfifo(self.folder / "ketjit-backend-pipe.so")
        reasons = {
            "version": "has version 99 of the backend interface, but ketjit has 1",
            "entry": "does not export kj_backend_entry",
            "kinds": "does not declare KJ_OPERATION_MATRIX",
            "size": "no complete kj_backend",
            "silent": "gave no reason",
            "device": "no device",
            "text": "ketjit-backend-text.so: invalid ELF header",
            "empty": "ketjit-backend-empty.so: file too short",
            "short": "ketjit-backend-short.so is cut short",
            "pipe": "ketjit-backend-pipe.so is not a file",
        }
        lines = {line.split()[0]: line for line in self.ketjit("backends").splitlines() if line}
        for name, reason in reasons.items():
            self.assertIn(reason, lines[name])
        for name, reason in (reasons | {"mute": "gave no reason"}).items():
            self.assertIn(reason, self.ketjit("run", EXAMPLES / "bell.qasm", "--backend", name, status=1))
        for name in ("example", "cpu", "reference"):
            self.assertEqual(lines[name].split()[1], "available")
            self.ketjit("run", EXAMPLES / "bell.qasm", "--backend", name)


if __name__ == "__main__":
    unittest.main()
