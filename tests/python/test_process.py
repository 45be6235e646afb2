"""The package as a guest: threads, signals, forks, imports and memory."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ketjit as kj

# Hours of work, so a test that waits for it to end fails by its timeout.
ENDLESS = """
    import os, signal, threading, time
    import numpy as np
    import ketjit as kj

    circuit = kj.Circuit(18)
    t = circuit.parameter("t")
    for layer in range(100):
        for q in range(18):
            circuit.ry(t * (q + 1), q).cx(q, (q + 1) % 18)
    program = kj.compile(circuit, ["Z0"])
    rows = np.linspace(0, 1, 10**6)[:, None]
"""


def rotation():
    circuit = kj.Circuit(1)
    return kj.compile(circuit.rx(circuit.parameter("t"), 0), ["Z0"])


def refused(readout, *arguments, **options):
    with pytest.raises(kj.InputError):
        readout(*arguments, **options)


def test_ctrl_c_stops_a_readout_while_other_threads_run(run_script):
    script = """
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        program.expectation(rows)
    except KeyboardInterrupt:
        print(program.expectation([0.0]).round(9))
    """
    assert run_script(ENDLESS + script) == "[1.]"


@pytest.mark.parametrize("work", ["kj.Circuit.from_qasm(text)", "kj.compile(circuit)"])
def test_ctrl_c_stops_parsing_and_compiling(run_script, work):
    """A handler that ran only after the work would find that it had built a program, or had failed."""
    script = f"""
    import signal
    import ketjit as kj

    text = "qubit[9] q; for int i in [0:600000] {{ rx(i) q[i % 9]; cx q[i % 9], q[(i + 4) % 9]; }}"
    circuit = kj.Circuit.from_qasm(text)
    text, calls = text.replace("600000", "6000000"), []

    def interrupt(*_):
        calls.append(1)
        if len(calls) == 2:  # Signals that wait for the end of a call come as one.
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        {work}
    except KeyboardInterrupt:
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(kj.compile(kj.Circuit(1).x(0)).probabilities())
    """
    assert run_script(script) == "[0. 1.]"


def test_the_memory_limit_bounds_reading(run_script):
    script = """
    import ketjit as kj

    try:
        kj.Circuit.from_qasm("qubit[9] q; for int i in [0:9000000] { rx(i) q[i % 9]; }")
    except kj.TooLargeError as error:
        print(error)
    print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
    """
    message, kilobytes = run_script(script, KETJIT_MAX_MEMORY="40M").splitlines()
    assert "KETJIT_MAX_MEMORY" in message
    assert int(kilobytes) < 120_000


@pytest.mark.parametrize(
    "loop",
    [
        "while (true) { h q; }",
        "int i = 0; while (i != 5) { i += 2; rx(i) q; }",
        "for int i in [0:1000000] { for int j in [0:1000000] { h q; } }",
    ],
)
def test_an_endless_loop_is_refused_without_being_unrolled(run_script, loop):
    script = f"""
    import ketjit as kj

    try:
        kj.Circuit.from_qasm("qubit q; {loop}")
    except kj.TooLargeError:
        print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
    """
    assert int(run_script(script)) < 200_000


def test_a_handler_that_calls_the_library_gets_an_error(run_script):
    script = """
    signal.signal(signal.SIGALRM, lambda *_: program.expectation([0.0]))
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        program.expectation(rows)
    except kj.InputError as error:
        print(error)
    """
    assert "signal handler" in run_script(ENDLESS + script)


def test_python_exits_while_a_daemon_thread_runs(run_script):
    script = """
    threading.Thread(target=program.expectation, args=(rows,), daemon=True).start()
    time.sleep(0.3)
    print("done")
    """
    assert run_script(ENDLESS + script) == "done"


def test_a_forked_child_runs_its_parents_program(run_script):
    script = """
    import warnings
    warnings.simplefilter("ignore", DeprecationWarning)  # of fork with threads
    before = program.expectation([0.2])
    if (child := os.fork()) == 0:
        os._exit(0 if np.allclose(program.expectation([0.2]), before) else 1)
    print(os.waitpid(child, 0)[1])
    """
    assert run_script(ENDLESS + script) == "0"


def test_threads_share_a_program():
    program, angles = rotation(), np.linspace(0, 3, 2000)
    with ThreadPoolExecutor(4) as pool:
        values = list(pool.map(lambda t: program.expectation({"t": t})[0], angles))
    assert_allclose(values, np.cos(angles), atol=1e-13)


def test_a_circuit_is_not_changed_under_a_thread_that_compiles_it():
    circuit = kj.Circuit(2)
    for _ in range(200000):
        circuit.rzz(0.1, 0, 1)
    refusals = set()
    with ThreadPoolExecutor(1) as pool:
        while not refusals and circuit.num_operations < 10**7:
            compiling = pool.submit(kj.compile, circuit, backend="reference")
            while not compiling.done():
                try:
                    circuit.z(0)
                except kj.InputError as error:
                    refusals.add(str(error))
            assert_allclose(compiling.result().probabilities(), [1, 0, 0, 0], atol=1e-9)
    assert refusals == {"the circuit cannot be changed while another thread compiles it"}


def test_import_loads_only_numpy_and_reads_no_environment(run_script, tmp_path):
    script = f"""
    import os, sys
    import numpy
    before = set(sys.modules)
    import ketjit as kj
    print({{name.partition(".")[0] for name in set(sys.modules) - before}} - sys.stdlib_module_names)
    print(any("/ketjit-" in line[line.rfind("/") :] for line in open("/proc/self/maps")))
    os.environ["KETJIT_CACHE_DIR"] = {str(tmp_path)!r}
    print(kj.cache_info()["directory"].startswith({str(tmp_path)!r}))
    """
    assert run_script(script).split() == ["{'ketjit'}", "False", "True"]


def test_the_memory_limit(run_script):
    script = """
    import ketjit as kj
    try:
        kj.compile(kj.Circuit(20).h(0)).state()
    except kj.TooLargeError:
        print("refused")
    """
    assert run_script(script, KETJIT_MAX_MEMORY="1M") == "refused"


def test_a_state_is_never_copied(run_script):
    script = """
    import resource
    import ketjit as kj
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    circuit = kj.Circuit(23).h(0)
    for q in range(22):
        circuit.cx(q, q + 1).ry(0.3, q)
    state = kj.compile(circuit, specialize="never").state()
    print(1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / state.nbytes)
    """
    assert float(run_script(script)) < 1.75


def test_new_angles_build_no_program():
    def run(angle):
        program = kj.compile(kj.Circuit(3).rx(angle, 0).cx(0, 2).t(2), ["Z2"], specialize="now")
        assert_allclose(program.expectation(), [np.cos(angle)], atol=1e-13)
        return program.hash

    first, before = run(0.3), kj.stats()
    assert run(0.4) == first
    assert kj.stats() == before | {"programs_reused": before["programs_reused"] + 1}


@pytest.mark.parametrize(
    "call",
    [
        lambda p, x: p.state({"t": x}, initial_state=[[[1, 0]], [[0, 1]]]),
        lambda p, x: p.counts(x[:, None], shots=4, seed=1000),
        lambda p, x: p.probabilities({"t": 0.5}, qubits=[0]) + p.amplitudes({"t": x}, [0]),
        lambda p, x: refused(p.state, {"t": x}, initial_state=np.eye(2)),
        lambda p, x: refused(p.state, {"u": x}),
        lambda p, x: rotation().parameter_shapes,
    ],
)
def test_calls_leak_nothing(call):

    program, x = rotation(), np.ones(3)

    def held_after(calls):
        for _ in range(calls):
            call(program, x)
        gc.collect()
        return sys.getallocatedblocks(), sys.getrefcount(x)

    (blocks, references), (blocks_after, references_after) = held_after(300), held_after(1000)
    assert blocks_after - blocks < 300
    assert references_after == references


def test_reports():
    assert kj.backends()["reference"]["available"]
    program = rotation()
    program.expectation([1.0])
    assert program.stats()["run_seconds"] > 0
    assert program.emit().startswith("ketjit-ir")
    kj.cache_clear()
    assert kj.cache_info()["entries"] == 0
