"""A fork cannot wait for MPI's lock, so the child must not wait for it either."""

SCRIPT = """
    import os, signal, threading, time
    import numpy as np
    import ketjit as kj

    circuit = kj.Circuit(14)
    t = circuit.parameter("t")
    for layer in range(100):
        for q in range(14):
            circuit.ry(t * (q + 1), q).cx(q, (q + 1) % 14)
    program = kj.compile(circuit, ["Z0"], backend="mpi")
    idle = kj.compile(kj.Circuit(2).h(0), backend="mpi")
    before = kj.stats()["kernels_compiled"]
    threading.Thread(target=program.expectation, args=(np.ones((10**6, 1)),), daemon=True).start()
    while kj.stats()["kernels_compiled"] == before:  # By then the call has the lock, and keeps it for hours.
        time.sleep(0.01)
    if os.fork() == 0:
        signal.alarm(60)
        try:
            idle.state()
        except kj.InputError as error:
            print(error)
        del idle
        print(kj.compile(kj.Circuit(1).x(0)).probabilities(), flush=True)
        os._exit(0)
    os._exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def test_a_child_forked_during_a_call_is_refused_mpi_and_keeps_the_rest(run_script):
    settings = {"PYTHONWARNINGS": "ignore", "KETJIT_CACHE_DIR": "", "OMPI_MCA_ess_singleton_isolated": "1"}
    refusal, probabilities = run_script(SCRIPT, **settings).splitlines()
    assert "in a child forked during one of its calls" in refusal
    assert probabilities == "[0. 1.]"
