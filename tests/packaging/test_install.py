"""Each way of installing gives a package and a command that work away from the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LD_LIBRARY_PATH")
}
USE = """
import ketjit as kj
circuit = kj.Circuit(16).h(0)
for q in range(15):
    circuit.cx(q, q + 1).rx(0.3, q)
values = [kj.compile(circuit, ["Y3 Z9 + Z2 Z7"], backend=name, specialize="now").expectation()[0]
          for name in ("cpu", "reference")]
assert abs(values[0] - values[1]) < 1e-12 < abs(values[1]), values
assert kj.stats()["kernels_compiled"] > 0
print(*{line.split(maxsplit=5)[5] for line in open("/proc/self/maps") if "ketjit" in line}, sep="")
"""
QIR = """
define void @main() #0 {
  call void @__quantum__qis__x__body(ptr null)
  call void @__quantum__qis__mz__body(ptr null, ptr null)
  call void @__quantum__rt__result_record_output(ptr null, ptr null)
  ret void
}
declare void @__quantum__qis__x__body(ptr)
declare void @__quantum__qis__mz__body(ptr, ptr)
declare void @__quantum__rt__result_record_output(ptr, ptr)
attributes #0 = { "entry_point" "required_num_qubits"="1" "required_num_results"="1" }
"""


def attempt(*command, cwd="/", **environment):
    return subprocess.run(command, cwd=cwd, env=ENVIRONMENT | environment, capture_output=True, text=True)


def run(*command, **options):
    done = attempt(*command, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a fresh repository, so that changes not yet committed are tested."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split(
        "\0"
    ):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "test", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def sdist(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    run(sys.executable, "-m", "build", "--sdist", "--outdir", folder, repository)
    assert run("git", "status", "--porcelain", "--ignored", "--", ":!*__pycache__*", cwd=repository) == ""
    return next(folder.iterdir())


@pytest.fixture(scope="module")
def wheel(sdist, tmp_path_factory):
    """Made from the sdist as `pip install` would make it, on a machine whose Autotools do not work."""
    folder, broken = tmp_path_factory.mktemp("wheel"), tmp_path_factory.mktemp("broken")
    for tool in Path(shutil.which("autoreconf")).parent.glob("a[uc][tl]o[cmr]*"):
        (broken / tool.name).symlink_to(shutil.which("false"))
    path = f"{broken}:{os.environ['PATH']}"
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-cache-dir", "-w", folder, sdist, PATH=path)
    return next(folder.iterdir())


def check_install(requirement, folder):
    venv = folder / "a venv"
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/python", "-m", "pip", "install", requirement)
    loaded = run(venv / "bin/python", "-c", USE, KETJIT_CACHE_DIR="").strip().splitlines()
    assert any("ketjit-llvm" in path for path in loaded)
    assert all(path.startswith(str(venv)) for path in loaded)

    (folder / "x.qasm").write_text('OPENQASM 2.0; include "qelib1.inc"; qreg q[2]; x q[0];')
    result = run(venv / "bin/ketjit", "run", "x.qasm", "--json", cwd=folder)
    assert json.loads(result)["counts"] == {"01": 1024}
    assert attempt(venv / "bin/ketjit", "run", "missing.qasm").returncode == 2
    report = json.loads(run(venv / "bin/ketjit", "check", "--json"))
    assert report["passed"]
    assert report["kernels_compiled"] > 0
    (folder / "x.ll").write_text(QIR)
    assert json.loads(run(venv / "bin/ketjit", "run", "x.ll", "--json", cwd=folder))["counts"] == {"1": 1024}


def test_from_the_sdist_through_a_wheel(wheel, tmp_path):
    check_install(wheel, tmp_path)


def test_the_manylinux_wheel(tmp_path):
    """./dev has built it."""
    (wheel,) = (ROOT / "build/dist").glob("*.whl")
    tag = re.search(r"-(manylinux_2_28_\w+)\.whl", wheel.name)[1]
    verdict = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).split())
    assert int(re.search(r'platform tag: "manylinux_2_(\d+)', verdict)[1]) <= 28, (tag, verdict)
    check_install(wheel, tmp_path)


def test_the_bundle_for_a_gpu(tmp_path):
    """On the stand-in for the driver, in an empty folder, with no network and no package but NumPy."""
    bundle = ROOT / "build/dist/ketjit-gpu.tar.gz"
    assert bundle.stat().st_size < 40 << 20
    run("tar", "-xf", bundle, cwd=tmp_path)
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(tmp_path / "venv/bin/python", "-m", "pip", "install", "numpy")

    def outcomes(driver):
        offline = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
        command = [*offline, tmp_path / "venv/bin/python", "ketjit-gpu", "--qubits=10"]
        done = attempt(*command, cwd=tmp_path, LD_LIBRARY_PATH=str(driver), KETJIT_CACHE_DIR="")
        steps = json.loads((tmp_path / "ketjit-gpu.json").read_text())["steps"]
        return done.returncode, [step["outcome"] for step in steps]

    status, (check, torch, *races) = outcomes(ROOT / "build/tests/gpu/standin/.libs")
    assert (check, torch, len(races)) == ("passed", "skipped", 10)
    assert set(races) <= {"passed", "slow"}  # The stand-in's times mean nothing.
    assert status == (2 if "slow" in races else 0)
    (tmp_path / "libcuda.so.1").write_text("damaged")
    assert outcomes(tmp_path) == (1, ["broken", "skipped", *["broken"] * 10])


def test_from_a_git_url(repository, tmp_path):
    check_install(f"git+{repository.as_uri()}", tmp_path)


def test_the_wheel_is_self_contained(wheel, tmp_path):
    assert "-cp311-abi3-" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
    assert (tmp_path / "ketjit/py.typed").exists()
    metadata = next(tmp_path.glob("*.dist-info/METADATA")).read_text()
    assert re.findall(r"^Requires-Dist: (\w+)[^;\n]*$", metadata, re.MULTILINE) == ["numpy"]
    for binary in [*tmp_path.glob("ketjit/**/*.so*"), tmp_path / "ketjit/bin/ketjit"]:
        dynamic = run("readelf", "--dynamic", binary)
        assert not re.search(r"NEEDED.*(LLVM|python|xxhash)", dynamic)
        for paths in re.findall(r"R(?:UN)?PATH.*\[(.*)\]", dynamic):
            assert all(path.startswith("$ORIGIN") for path in paths.split(":")), binary


def test_without_llvm_the_build_says_what_to_install(sdist, tmp_path):
    command = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-cache-dir", "-w", tmp_path, sdist]
    done = attempt(*command, LLVM_CONFIG=str(tmp_path / "missing"))
    assert done.returncode != 0
    assert "LLVM 19 or later are missing" in done.stdout + done.stderr
    assert "apt install" in done.stdout + done.stderr
