"""The mpi backend under mpirun. Every job stays on this machine, and a hang is a failure."""

import json
import math
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import ranks
import workloads

ROOT = Path(__file__).parents[2]
BUILD, KETJIT = ROOT / "build", ranks.KETJIT
# There may be more ranks than cores.
ENVIRONMENT = ranks.LOCAL | {"OMPI_MCA_mpi_yield_when_idle": "1", "OMPI_MCA_odls_base_sigkill_timeout": "0"}
HEADER = 'include "stdgates.inc";\n'


def execute(*command, text="", **environment):
    environment = os.environ | ENVIRONMENT | environment
    words = list(map(str, command))
    return subprocess.run(words, input=text, env=environment, capture_output=True, text=True, timeout=330)


def mpirun(*words, **settings):
    """Quietly: without mpirun's own account of a job that failed."""
    return execute("mpirun", "--quiet", "--timeout", "300", *words, **settings)


def succeeded(done):
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return done.stdout


def sharded(count, *words, **settings):
    return json.loads(succeeded(mpirun("-n", count, KETJIT, *words, "--backend=mpi", "--json", **settings)))


def alone(*words, **settings):
    return json.loads(succeeded(execute(KETJIT, *words, "--json", **settings)))


def failed(done, status):
    """The message, which must be all that the job printed."""
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    return done.stderr


def save(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def workload(name):
    return workloads.to_qasm2(workloads.make(name))


@pytest.mark.parametrize("count", [1, 2, 4])
def test_conformance(count):
    done = mpirun("-n", count, BUILD / "tests/conformance", CK_FORK="no", KETJIT_TEST_BACKEND="mpi")
    assert succeeded(done).count("Failures: 0, Errors: 0") == count


@pytest.mark.parametrize(("count", "trials"), [(4, 150), (8, 60)])
def test_a_c_program_that_calls_mpi(count, trials):
    environment = {"KETJIT_BACKEND_PATH": str(BUILD / ".libs"), "KETJIT_TEST_TRIALS": str(trials)}
    done = mpirun("-n", count, BUILD / "tests/mpi/ranks", CK_FORK="no", **environment)
    assert succeeded(done).count("Failures: 0, Errors: 0") == count


@pytest.mark.parametrize("name", ["qv-20", "qft-19", "qaoa-18", "pauli-18"])
def test_every_readout_equals_that_of_one_process(name, tmp_path):
    words = ["run", "-", "--shots=300", "--seed=5", "--amplitudes=0,77,262143", "--probabilities=17,2,16"]
    words += ["--observable=X0 Y17 + Z16", "--specialize=now" if name == "qv-20" else "--specialize=auto"]
    found = sharded(4, *words, f"--state={tmp_path}/found.npy", text=workload(name))
    expected = alone(*words, f"--state={tmp_path}/expected.npy", text=workload(name))
    assert found["counts"] == expected["counts"]
    for key in ("probabilities", "expectations"):
        assert found[key] == pytest.approx(expected[key], abs=1e-11)
    for index, parts in expected["amplitudes"].items():
        assert found["amplitudes"][index] == pytest.approx(parts, abs=1e-11)
    assert np.abs(np.load(tmp_path / "found.npy") - np.load(tmp_path / "expected.npy")).max() < 1e-11
    assert sorted(path.name for path in tmp_path.iterdir()) == ["expected.npy", "found.npy"]


def test_adjoint_gradients_equal_those_of_one_process():
    text = HEADER + textwrap.dedent("""
        input array[float, 3] w; qubit[18] q;
        for int layer in [0:2] {
            for int i in [0:17] ry(w[layer] * (i + 1)) q[i];
            for int i in [0:17] cx q[i], q[(i + 5) % 18];
        }""")
    words = ["grad", "-", "--param=w=0.03,0.02,0.01", "--observable=Z0 Z17 + X9 + Z3"]
    found, expected = sharded(4, *words, text=text), alone(*words, text=text)
    assert np.abs(expected["jacobian"]).min() > 0.01
    assert found["jacobian"][0] == pytest.approx(expected["jacobian"][0], abs=1e-10)
    assert found["stats"]["bytes_exchanged"] > 0


def test_a_circuit_wider_than_memory_is_reduced_first():
    text = HEADER + "qubit[200] q; ry(0.3) q; for int i in [0:198] cz q[i], q[i + 1]; rx(0.2) q;"
    words = ["run", "-", "--observable=Z0 Z199 + X100"]
    assert sharded(2, *words, text=text)["expectations"] == pytest.approx(
        alone(*words, text=text)["expectations"]
    )


def test_only_the_first_rank_prints():
    text = succeeded(mpirun("-n", 4, KETJIT, "run", ROOT / "examples/bell.qasm", "--backend", "mpi"))
    assert text.count("Counts of") == 1


def test_one_process_needs_no_launcher():
    assert set(alone("run", ROOT / "examples/bell.qasm", "--backend=mpi")["counts"]) == {"00", "11"}


@pytest.mark.parametrize(
    ("name", "count", "readout"), [("qv-20", 2, []), ("qv-18", 8, []), ("rcs-20", 4, ["--observable=X19 Y3"])]
)
def test_the_predicted_bytes_equal_the_counted_ones(name, count, readout):
    plan = alone("compile", "-", "--emit=plan", f"--ranks={count}", *readout, text=workload(name))["text"]
    predicted = int(re.search(r"exchanged in all: .* \((\d+) bytes\)", plan)[1])
    assert (
        sharded(count, "run", "-", *readout, text=workload(name))["stats"]["bytes_exchanged"] == predicted > 0
    )


def test_the_manual_has_the_current_predictions():
    assert ranks.table() in (ROOT / "docs/mpi.md").read_text(), (
        "paste in what `python3 bench/ranks.py` prints"
    )


def test_a_message_past_2_gib_needs_little_more_than_the_shard(tmp_path):
    qubits, shard = 30, 2**32
    text = HEADER + f"qubit[{qubits}] q; ry(1) q[0]; for int i in [1:{qubits - 1}] cx q[i - 1], q[i]; x q[3];"
    last = 2**qubits - 1 - 8
    # A file for each rank, since mpirun may join what two of them print into one line.
    measure = textwrap.dedent("""
        import os, pathlib, resource, subprocess, sys
        subprocess.run(sys.argv[2:], check=True)
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
        pathlib.Path(sys.argv[1], "peak-" + os.environ["OMPI_COMM_WORLD_RANK"]).write_text(str(peak))
    """)
    words = [
        "run",
        save(tmp_path, "ghz.qasm", text),
        f"--amplitudes=8,{last},0",
        "--precision=single",
        "--json",
    ]
    words += ["--disable=known,idle,pieces,cones,grow", "--backend=mpi"]
    result = json.loads(succeeded(mpirun("-n", 2, sys.executable, "-c", measure, tmp_path, KETJIT, *words)))
    found = [complex(*parts) for parts in result["amplitudes"].values()]
    assert found == pytest.approx([math.cos(0.5), math.sin(0.5), 0], abs=1e-6)
    assert result["stats"]["bytes_exchanged"] >= 2 * 2**31
    peaks = [int(path.read_text()) for path in tmp_path.glob("peak-*")]
    assert len(peaks) == 2
    assert all(shard <= peak <= 1.1 * shard for peak in peaks)


@pytest.mark.parametrize(
    ("count", "words", "status", "message"),
    [
        (
            3,
            ["run", "-"],
            2,
            "ketjit: the number of ranks must be a power of two, such as 2 or 4, but is 3\n",
        ),
        (4, ["run", "-", "--shot=3"], 2, r"ketjit: 'run' has no flag --shot. Did you mean --shots\?\n"),
        (2, ["run", "-", "--state=/nowhere/a.npy"], 2, "ketjit: cannot write '/nowhere/a.npy': .*\n"),
        (2, ["bench", "-"], 2, "ketjit: bench times each file in a process of its own.*\n"),
    ],
)
def test_bad_usage_gives_one_message(count, words, status, message):
    done = mpirun("-n", count, KETJIT, *words, "--backend", "mpi", text=HEADER + "qubit[6] q; h q;")
    assert re.fullmatch(message, failed(done, status))


def test_bad_input_gives_one_message(tmp_path):
    path = save(tmp_path, "bad.qasm", HEADER + "qubit[6] q;\nhh q;")
    message = failed(mpirun("-n", 4, KETJIT, "run", path, "--backend=mpi"), 2)
    assert message == failed(execute(KETJIT, "run", path), 2)


@pytest.mark.parametrize(
    ("name", "limit", "status", "message"),
    [
        ("missing", "", 2, r"ketjit: cannot read .*missing.* \(on rank 3 of 4\)\n"),
        ("other", "", 2, "ketjit: the ranks disagree: .*\n"),
        (
            "same",
            "100K",
            3,
            r"ketjit: 16 qubits need 256 KiB on each of 4 ranks; 100 KiB .* \(on rank 3 of 4\)\n",
        ),
    ],
)
def test_trouble_on_one_rank_ends_all(name, limit, status, message, tmp_path):
    good = save(tmp_path, "same", workload("qv-16"))
    save(tmp_path, "other", workload("rcs-16"))
    odd_one = ["env", f"KETJIT_MAX_MEMORY={limit}", KETJIT, "run", tmp_path / name, "--backend=mpi"]
    done = mpirun("-n", 3, KETJIT, "run", good, "--backend=mpi", ":", "-n", 1, *odd_one)
    assert re.fullmatch(message, failed(done, status))


def test_ranks_on_one_host_share_its_memory():
    """Each shard is at most half of the machine's memory, but the four together are more than all of it."""
    qubits = (os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") // 16).bit_length()
    done = mpirun("-n", 4, KETJIT, "run", "-", "--backend=mpi", text=workload(f"qv-{qubits}"))
    pattern = f"ketjit: {qubits} qubits need .* on each of 4 ranks; .* to each of the 4 on this host.*\n"
    assert re.fullmatch(pattern, failed(done, 3))


def python(count, script):
    return mpirun("-n", count, sys.executable, "-c", textwrap.dedent(script))


@pytest.mark.parametrize("count", [2, 4])
def test_properties(count):
    succeeded(mpirun("-n", count, sys.executable, ROOT / "tests/properties.py", "mpi", 6))


def test_the_example_with_mpi4py():
    text = succeeded(mpirun("-n", 4, sys.executable, ROOT / "examples/sharded.py"))
    lines = re.findall(r"t = (\S+): value (\S+), slope (\S+), (\d+) bytes", text)
    assert len(lines) == 2
    for t, value, slope, sent in (map(float, line) for line in lines):
        assert (value, slope) == pytest.approx(
            (math.cos(t) ** 19, -19 * math.cos(t) ** 18 * math.sin(t)), abs=1e-6
        )
        assert sent > 0


def test_externs_give_every_rank_the_results_of_the_first():
    done = python(
        2,
        """
        import ketjit as kj
        from mpi4py import MPI
        text = 'include "stdgates.inc"; extern which() -> int[32]; qubit[6] q; if (which() == 0) x q[5];'
        externs = {"which": MPI.COMM_WORLD.Get_rank}
        program = kj.compile(kj.Circuit.from_qasm(text), backend="mpi", externs=externs)
        assert program.counts(shots=3) == {"100000": 3}
        """,
    )
    succeeded(done)


@pytest.mark.parametrize(
    ("status", "printed"), [(0, "rank 1 of 2 has finished, but the others have not\n"), (7, "")]
)
def test_a_rank_that_exits_early_leaves_none_waiting(status, printed):
    done = python(
        2,
        f"""
        import os, sys, ketjit as kj
        program = kj.compile(kj.Circuit(6), backend="mpi")
        if os.environ["OMPI_COMM_WORLD_RANK"] == "1":
            sys.exit({status})
        try:
            program.state()
        except kj.Error as error:
            print(error)
        """,
    )
    assert (done.returncode, done.stdout) == (status, printed)


def test_the_manual_is_true(check_manual, monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    assert check_manual("mpi.md") == 2


def test_a_bad_handle_and_a_forbidden_thread_are_errors():
    script = """
        import concurrent.futures, types, mpi4py
        mpi4py.rc.thread_level = "funneled"
        from mpi4py import MPI
        import ketjit as kj

        def attempt(**options):
            try:
                return kj.compile(kj.Circuit(2).x(0), backend="mpi", **options).probabilities()[1]
            except kj.InputError as error:
                return error

        print(attempt(communicator=types.SimpleNamespace(py2f=lambda: 98765)))
        print(concurrent.futures.ThreadPoolExecutor().submit(attempt).result())
        print(attempt())
    """
    handle, thread, value = succeeded(
        mpirun("-n", 1, sys.executable, "-c", textwrap.dedent(script))
    ).splitlines()
    assert "communicator" in handle
    assert "MPI_THREAD_SERIALIZED" in thread
    assert value == "1.0"
