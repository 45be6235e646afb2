"""The cuda backend, on whichever libcuda.so.1 is found. Tests that take `standin` need that one."""

import ctypes
import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import card
import card_race
import dense_programs
import ketjit as kj
import properties
import workloads
from gpu_programs import PRECISIONS, ansatz, close, on_device, random_states

KETJIT = Path(__file__).parents[3] / "build/ketjit"


def workload(name):
    return kj.Circuit.from_qasm(workloads.to_qasm2(workloads.make(name)))


@pytest.mark.parametrize("specialize", ["never", "now"])
def test_conformance(conform, specialize):
    conform("cuda", f"specialize={specialize}", 40)


@pytest.mark.parametrize("specialize", ["never", "now"])
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", ["qv-14", "qft-14", "rcs-14", "pauli-13"])
def test_passes_fill_whole_lines_and_all_banks(standin, name, precision, specialize):
    circuit = workload(name)
    program = kj.compile(circuit, backend="cuda", precision=precision, specialize=specialize)
    start = random_states((1 << circuit.num_qubits,), program.dtype)
    close(program.state(initial_state=start), kj.compile(circuit).state(initial_state=start), precision)
    assert standin.shared_accesses > 0
    assert standin.bank_conflicts == 0
    assert standin.state_bytes == 128 * standin.state_lines


@pytest.mark.parametrize("specialize", ["never", "now"])
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("kind", dense_programs.KINDS)
def test_meshes_and_shears_at_any_angle(kind, precision, specialize):
    circuit, state = dense_programs.layers(kind, 10, 4)
    program = kj.compile(circuit, backend="cuda", precision=precision, specialize=specialize, tile_qubits=5)
    assert "mesh" in program.emit("plan", "state")
    close(program.state([[0.7], [np.pi]]), [state(0.7), state(np.pi)], precision)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_half_turns_in_one_row_of_a_launch(precision):
    circuit, x = ansatz(9, layers=4)
    gpu = kj.compile(circuit, ["X0 Z8"], backend="cuda", precision=precision, specialize="now")
    cpu = kj.compile(circuit, ["X0 Z8"], backend="reference")
    assert "shear" in gpu.emit("plan")
    rows = [x, np.full_like(x, np.pi), -x]
    close(gpu.state(rows), cpu.state(rows), precision)
    close(gpu.jacobian(rows), cpu.jacobian(rows), precision)


@pytest.mark.parametrize("specialize", ["never", "now"])
def test_a_tile_may_pass_48_kib(specialize):
    circuit, x = ansatz(14)
    program = kj.compile(circuit, backend="cuda", specialize=specialize)
    assert "tiles on bits 0-11\n" in program.emit("plan", "state")
    close(program.state(x), kj.compile(circuit).state(x))


@pytest.mark.parametrize("specialize", ["never", "now"])
def test_the_addresses_of_33_qubits_do_not_wrap(standin, specialize):
    """Blocks whose addresses lost a high bit would race with block 0."""
    standin.memory_bytes, standin.samples_blocks = 80 << 30, True
    program = kj.compile(ansatz(33, 1)[0], backend="cuda", precision="single", specialize=specialize)
    state = card.Array((1 << 33,), np.complex64)
    program.state(np.ones(33), out=state)
    assert state.nbytes // 2 <= standin.state_reach < state.nbytes


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(("targets", "controls"), [(4, 0), (4, 7), (7, 1), (8, 0)])
def test_a_wide_matrix_acts_on_each_row(targets, controls, precision):
    order = np.random.default_rng(targets).permutation(11).tolist()
    gate = kj.Circuit(11).unitary(np.linalg.qr(random_states((1 << targets,) * 2))[0], order[:targets])
    circuit = gate.controlled_by(order[targets : targets + controls]) if controls else gate
    program = kj.compile(circuit, backend="cuda", precision=precision)
    start = random_states((2, 1 << 11), program.dtype)
    close(program.state(initial_state=start), kj.compile(circuit).state(initial_state=start), precision)


def test_only_results_cross_the_bus(standin):
    circuit, x = ansatz(13)
    options = {"backend": "cuda", "engine": "statevector"}
    program = kj.compile(circuit, ["Z0 Z12 + X5"], **options)
    dynamic = kj.compile(ansatz(13)[0].measure(3, 0).reset(3).cx(2, 3), ["Z3"], **options)
    for readout in (
        lambda: program.expectation([x, x + 1]),
        lambda: program.jacobian(x),
        lambda: program.probabilities(x, qubits=[0, 12]),
        lambda: program.amplitudes(x, [1, 5]),
        lambda: program.sample(x, 100),
        lambda: dynamic.counts(x, 100),
    ):
        standin.clear_counts()
        readout()
        assert standin.launches > 0
        assert standin.bytes_to_host <= 1000
        assert standin.bytes_to_device < (16 << 13) / 2


def test_whole_ops_noise_and_the_active_part_of_a_clifford_circuit_run_there(standin):
    table = kj.Circuit(8).prepare(random_states((256,)), range(8))
    table.diagonal(np.exp(1j * np.arange(256)), range(8)).permutation(np.roll(range(256), 3), range(8))
    noisy = ansatz(4, 1)[0].amplitude_damp(0.2, 1).cx(1, 2).depolarize(0.1, 2)
    wide = kj.Circuit(60).h(0)
    for qubit in range(59):
        wide.cx(qubit, qubit + 1)
    for qubit, angle in enumerate(wide.parameters("w", 4)):
        wide.rx(angle, qubit).cx(qubit, 59)
    for circuit, engine, readout in [
        (table, "statevector", lambda p: p.expectation()),
        (noisy, "density", lambda p: p.jacobian(np.ones(4))),
        (noisy, "trajectories", lambda p: p.sample(np.ones(4), 200, seed=1)),
        (wide, "clifford", lambda p: p.jacobian(np.ones(4))),
    ]:
        gpu, cpu = (kj.compile(circuit, ["Z0 Z1 + Z2 Z3"], backend=b, engine=engine) for b in ("cuda", "cpu"))
        standin.clear_counts()
        close(readout(gpu), readout(cpu))
        assert standin.launches > 0


def test_the_launches_are_those_predicted(standin):
    circuit, x = ansatz(14)
    program = kj.compile(circuit, ["Z0 Z13 + X5"], backend="cuda", disable="cones")
    program.expectation(x)
    assert program.stats()["launches"] == standin.launches


def test_so_are_those_of_light_cones(standin):
    circuit = kj.Circuit(30)
    for layer in range(2):
        for q in range(30):
            circuit.ry(0.1 + q, q)
        for q in range(layer, 29, 2):
            circuit.cx(q, q + 1)
    program = kj.compile(circuit, ["Z0 Z13 + X5"], backend="cuda", engine="statevector")
    assert "light cone" in program.emit("plan")
    program.expectation()
    assert program.stats()["launches"] == standin.launches > 0


@pytest.mark.parametrize("precision", PRECISIONS)
def test_readouts_take_a_state_on_the_device(precision):
    circuit, x = ansatz(8)
    program, cpu = (kj.compile(circuit, ["Z0 X7"], backend=b, precision=precision) for b in ("cuda", "cpu"))
    for start in (random_states((256,), program.dtype), random_states((2, 3, 256), program.dtype)):
        for readout in ("state", "expectation", "probabilities", "jacobian", "variance", "metric"):
            expected = getattr(cpu, readout)(x, initial_state=start)
            close(getattr(program, readout)(x, initial_state=on_device(start)), expected, precision)
    expected, out = cpu.state([x, -x], initial_state=start[0, 0]), np.empty((2, 256), program.dtype)
    close(program.state([x, -x], initial_state=on_device(start[0, 0]), out=out), expected, precision)


@pytest.mark.parametrize("start", ["zero", "host", "device", "itself"])
@pytest.mark.parametrize("loop", ["", "float t = 0; while (t < a) { rx(t) q[1]; t += 1; }"])
def test_a_state_is_written_to_the_device(start, loop):
    text = f'include "stdgates.inc"; input float a; qubit[7] q; h q[0]; crx(a) q[0], q[5]; {loop}'
    circuit, x, values = kj.Circuit.from_qasm(text), [[1.5], [2.5]], random_states((2, 128))
    out = on_device(values)
    given = {"zero": None, "host": values, "device": on_device(values), "itself": out}[start]
    assert kj.compile(circuit, backend="cuda").state(x, initial_state=given, out=out) is out
    close(out.read(), kj.compile(circuit).state(x, initial_state=None if given is None else values))


def test_a_state_on_the_device_stays_there(standin):
    circuit, x = ansatz(13)
    program, state = kj.compile(circuit, ["Z0"], backend="cuda"), on_device(random_states((1 << 13,)))
    standin.clear_counts()
    program.state(x, initial_state=state, out=state)
    program.expectation(x, initial_state=state)
    assert standin.bytes_to_host <= 100
    assert standin.bytes_to_device < state.nbytes / 2


def test_unfit_arrays_are_refused():
    program, good = kj.compile(kj.Circuit(2).h(0), backend="cuda"), random_states((4,))
    batched, x = ansatz(2)
    inside = on_device(random_states((8,)), shape=(4,))
    inside.__cuda_array_interface__["data"] = (inside.address + 8, False)
    for array, message in [
        (on_device(good.astype(np.complex64)), "must have the type complex128"),
        (on_device(good, strides=(32,)), "C-contiguous"),
        (on_device(good, mask=good), "mask"),
        (on_device(good[:2]), r"must have the shape .* but has \(2,\)"),
        (inside, "aligned"),
    ]:
        for keyword in ("initial_state", "out"):
            with pytest.raises(kj.InputError, match=message):
                program.state(**{keyword: array})
    with pytest.raises(kj.InputError, match="not normalised"):
        program.state(initial_state=on_device(2 * good))
    with pytest.raises(kj.InputError, match="writable"):
        program.state(out=on_device(good, data=(inside.address, True)))
    with pytest.raises(kj.InputError, match="one row"):
        kj.compile(batched, backend="cuda").state([[x], [x]], initial_state=on_device(random_states((3, 4))))
    with pytest.raises(kj.InputError, match="do not broadcast"):
        kj.compile(batched, backend="cuda").state([x, x], initial_state=on_device(random_states((3, 4))))
    for keyword in ("initial_state", "out"):
        with pytest.raises(kj.InputError):
            kj.compile(kj.Circuit(2)).state(**{keyword: on_device(good)})


def test_a_closure_keeps_the_stream_of_its_call(standin):
    """Python's closures have no call, so this one is made in C."""
    library, text = ctypes.CDLL(kj._native.__file__), b"qubit[3] q; input float t; ry(t) q;"
    circuit, observable, options, program, call, closure = (ctypes.c_void_p() for _ in range(6))
    ref, size = ctypes.byref, ctypes.c_uint64
    assert not library.kj_circuit_parse(text, size(len(text)), None, ref(circuit), None)
    assert not library.kj_observable_create(ref(observable), None)
    assert not library.kj_observable_add_text(observable, ctypes.c_double(1), b"Z1", size(2), None, None)
    assert not library.kj_options_create(ref(options), None)
    assert not library.kj_options_set(options, b"backend", b"cuda", None)
    assert not library.kj_compile(circuit, ref(observable), 1, options, ref(program), None)
    assert not library.kj_call_create(ref(call), None)
    library.kj_call_set_stream(call, ctypes.c_void_p(77))
    assert not library.kj_closure_create(program, call, 0, b"scalars", ref(closure), None)
    library.kj_closure_function.restype = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)
    standin.stream = 77
    standin.clear_counts()
    assert library.kj_closure_function(closure)(0.4) == pytest.approx(np.cos(0.4))
    assert (standin.launches > 0, standin.stray_work) == (True, 0)
    library.kj_closure_free(closure)
    library.kj_program_free(program)


def test_all_work_is_on_the_callers_stream(standin, monkeypatch):
    circuit, x = ansatz(6)
    program = kj.compile(circuit, ["Z0"], backend="cuda")
    dynamic = kj.compile(ansatz(6)[0].measure(3, 0).reset(3).cx(2, 3), ["Z3"], backend="cuda")
    state = on_device(random_states((64,)), stream=88)

    def check(stream, *readouts):
        standin.stream = stream
        for readout in readouts or (program.state, program.jacobian, program.sample, dynamic.counts):
            standin.clear_counts()
            readout(x)
            assert (standin.launches > 0, standin.stray_work) == (True, 0)

    for stream in (77, SimpleNamespace(ptr=77), SimpleNamespace(__cuda_stream__=lambda: (0, 77))):
        with kj.cuda_stream(stream):
            check(77)
    check(0)
    check(88, lambda x: program.expectation(x, initial_state=state), lambda x: program.state(x, out=state))
    cuda = SimpleNamespace(
        is_initialized=lambda: True, current_stream=lambda _: SimpleNamespace(cuda_stream=99)
    )
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    check(99)
    with pytest.raises(kj.InputError, match="expected a CUDA stream"), kj.cuda_stream("default"):
        pass


@pytest.mark.parametrize(("first", "second"), [(88, 77), (88, None), (None, 77)])
def test_the_streams_of_both_arrays_are_waited_for(standin, first, second):
    (circuit, x), start = ansatz(4), random_states((16,))
    given, out = on_device(start, stream=first), on_device(0 * start, stream=second)
    program = kj.compile(circuit, backend="cuda")
    elsewhere = []
    for standin.stream in (first or 99, second or 99, 1234):
        standin.clear_counts()
        with kj.cuda_stream(99):
            program.state(x, initial_state=given, out=out)
        elsewhere.append(standin.stray_work)
    assert (elsewhere[0], elsewhere[2] - elsewhere[1]) == (1, 1)  # One wait, and that on the second stream.
    close(out.read(), kj.compile(circuit).state(x, initial_state=start))


def test_memory_is_reused_at_any_size_and_given_back(standin):
    standin.samples_blocks, standin.memory_bytes = 1, 1 << 33
    circuit, x = ansatz(26, layers=1)
    program = kj.compile(circuit, ["Z25"], backend="cuda", specialize="now", engine="statevector")
    program.release_memory()
    before = standin.allocated_bytes
    for _ in range(2):
        standin.clear_counts()
        program.expectation(x), program.jacobian(x)
    assert standin.allocations == 0
    assert standin.allocated_bytes > before + (1 << 30)
    program.release_memory()
    assert standin.allocated_bytes == before


def test_a_state_that_does_not_fit_is_refused_before_any_work(standin):
    kj.compile(kj.Circuit(1), backend="cuda").release_memory()
    standin.memory_bytes = standin.allocated_bytes + (20 << 20)
    circuit, x = ansatz(25)
    program = kj.compile(circuit, ["Z24"], backend="cuda", engine="statevector")
    for readout in (program.expectation, program.state, program.sample, program.jacobian):
        with pytest.raises(MemoryError, match=r"qubits need .* available on the device"):
            readout(x)
    assert standin.launches == 0


def test_a_failure_of_any_call_is_an_error_and_harms_nothing(standin):
    circuit, x = ansatz(3)
    program = kj.compile(circuit.measure(0, 0).reset(0).cx(2, 0), ["Z0"], backend="cuda", disable="defer")
    expected = program.expectation(x)
    standin.clear_counts()
    program.expectation(x)
    calls, held = standin.calls, standin.allocated_bytes
    assert calls > 50
    for failing in range(1, calls + 1):
        standin.calls, standin.failing_call = 0, failing
        with pytest.raises(kj.Error, match=r"the CUDA driver failed in cu\w+: a planted failure"):
            program.expectation(x)
    standin.failing_call = 0
    assert program.expectation(x) == expected
    assert standin.allocated_bytes == held


def test_threads_share_a_program_and_keep_their_own_contexts():
    circuit, x = ansatz(9)
    program, rows = kj.compile(circuit, ["Z0 X8"], backend="cuda"), [x + i for i in range(12)]

    def work(row):
        value = program.jacobian(row)
        assert card.driver().cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p())) != 0
        return value

    card.driver()
    with ThreadPoolExecutor(4) as pool:
        close(list(pool.map(work, rows)), kj.compile(circuit, ["Z0 X8"]).jacobian(rows))


def test_a_forked_child_is_refused(run_script):
    script = """
        import os, ketjit as kj
        program = kj.compile(kj.Circuit(2).h(0).cx(0, 1), backend="cuda")
        program.state()
        if os.fork() == 0:
            try:
                program.state()
            except kj.UnsupportedError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """
    assert "spawn" in run_script(script, PYTHONWARNINGS="ignore")


def test_kernels_are_tiered_and_cached(tmp_path):
    def stats(specialize):
        command = [KETJIT, "run", "-", "--backend=cuda", "--json", f"--specialize={specialize}"]
        text, environment = workloads.to_qasm2(workloads.make("qft-12")), {"KETJIT_CACHE_DIR": str(tmp_path)}
        done = subprocess.run(
            command, input=text, env=os.environ | environment, capture_output=True, text=True, check=True
        )
        result = json.loads(done.stdout)["stats"]
        assert result["launches"] > 0
        return result["kernels_compiled"], result["kernels_loaded"]

    shared, _ = stats("never")
    assert stats("auto") == (0, shared)
    own, _ = stats("now")
    assert own > 0
    assert stats("now") == (0, own + shared - 1)  # It needs no interpreter.


def test_the_third_call_has_the_kernels_that_are_on_disk(run_script, tmp_path):
    script = """
        import numpy as np, ketjit as kj
        circuit = kj.Circuit(7)
        for q in range(14):
            circuit.ry(q + 0.5, q % 7).cx(q % 7, (q + 1) % 7)
        expected = kj.compile(circuit, backend="reference").state()
        program = kj.compile(circuit, backend="cuda", specialize={!r})
        for call in range(3):
            assert np.allclose(program.state(), expected, rtol=0, atol=1e-13)
            print(kj.stats()["kernels_loaded"])
        print(kj.stats()["kernels_compiled"], int("ketjit-llvm" in open("/proc/self/maps").read()))
    """

    def counts(specialize):
        return list(map(int, run_script(script.format(specialize), KETJIT_CACHE_DIR=str(tmp_path)).split()))

    shared, own = counts("never")[3], counts("now")[3]
    assert own > 0
    assert counts("auto") == [shared, shared, shared + own, 0, 0]


@pytest.mark.parametrize("damage", ["is missing", "is cut short"])
def test_without_llvm_the_backend_is_unavailable(tmp_path, damage):
    shutil.copy(KETJIT.parent / ".libs/ketjit-backend-cuda.so", tmp_path)
    if damage == "is cut short":
        with open(KETJIT.parent / ".libs/ketjit-llvm.so", "rb") as module:
            (tmp_path / "ketjit-llvm.so").write_bytes(module.read(1 << 20))
    environment = os.environ | {"KETJIT_BACKEND_PATH": str(tmp_path)}
    listing = subprocess.check_output([KETJIT, "backends"], env=environment, text=True)
    assert re.search(f"^cuda +unavailable .*ketjit-llvm.so {damage}", listing, re.MULTILINE)
    command = [KETJIT, "run", KETJIT.parents[1] / "examples/bell.qasm", "--backend=cuda"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert f"ketjit-llvm.so {damage}" in done.stderr


def test_a_stage_that_cannot_be_compiled_is_interpreted_and_the_user_is_told_once(tmp_path):
    """The interpreter is on disk. The stages' entries are damaged, and LLVM goes before they are due."""
    folder, cache = tmp_path / "backends", tmp_path / "cache"
    folder.mkdir()
    shutil.copy(KETJIT.parent / ".libs/ketjit-backend-cuda.so", folder)
    (folder / "ketjit-llvm.so").symlink_to(KETJIT.parent / ".libs/ketjit-llvm.so")
    script = """if True:
        import os, sys, numpy as np, ketjit as kj
        for qubits in 5, 6:
            circuit = kj.Circuit(qubits)
            for q in range(12):
                circuit.ry(q + 0.5, q % qubits).cx(q % qubits, (q + 1) % qubits)
            expected = kj.compile(circuit, backend="reference").state()
            program = kj.compile(circuit, backend="cuda", specialize=sys.argv[1])
            for call in range(5):
                assert np.allclose(program.state(), expected, rtol=0, atol=1e-13)
                if (sys.argv[1], qubits, call) == ("auto", 5, 0):
                    os.remove(os.environ["KETJIT_BACKEND_PATH"] + "/ketjit-llvm.so")
    """

    def errors(specialize):
        environment = os.environ | {"KETJIT_BACKEND_PATH": str(folder), "KETJIT_CACHE_DIR": str(cache)}
        command = [sys.executable, "-c", script, specialize]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stderr

    assert errors("never") == ""
    shared = set(cache.iterdir())
    assert errors("now") == ""
    for entry in set(cache.iterdir()) - shared:
        entry.write_bytes(b"damaged")
    assert re.fullmatch(r"ketjit: running on the slower interpreter, .*llvm.so is missing\n", errors("auto"))


def test_a_device_that_is_not_there_is_explained(run_script):
    script = "import ketjit; print(ketjit.backends()['cuda'])"
    assert "KETJIT_DEVICE must be the number of a device" in run_script(script, KETJIT_DEVICE="99")


@pytest.mark.parametrize(
    ("contents", "reason"),
    [(b"", "is not installed, or cannot be loaded"), (KETJIT.parent / ".libs/libketjit.so", "is too old")],
    ids=["broken", "old"],
)
def test_without_a_driver_the_command_says_why(tmp_path, contents, reason):
    (tmp_path / "libcuda.so.1").write_bytes(contents and contents.read_bytes())
    environment = {"LD_LIBRARY_PATH": str(tmp_path)}
    listing = subprocess.check_output([KETJIT, "backends"], env=environment, text=True)
    assert re.search(f"^cuda +unavailable +NVIDIA's driver {reason}", listing, re.MULTILINE)


def test_the_benchmark_checks_its_answer():
    results = []
    card_race.race("qft-10", "single", results.append)
    assert results[0].value > 0


@pytest.mark.parametrize(("specialize", "seeds"), [("never", 8), ("now", 2)])
def test_properties(specialize, seeds):
    properties.check_all("cuda", seeds, specialize=specialize)
