"""Calls whose parameters and results stay on the device, and the PyTorch op that makes them."""

import ctypes

import numpy as np
import pytest
from numpy.testing import assert_allclose

import card
import ketjit as kj
import ketjit.torch
import torch
from gpu_programs import on_device, pairs
from ketjit._autodiff.primal import Primal
from whole_ops import random_unitary

TOLERANCES = {"double": 1e-12, "single": 3e-5}
OBSERVABLES = ["Z0 X2 + 0.5 Y1 - 2", "Z1 Z3 + Z0", "X0 X1 Y2"]


def upload(values):
    return on_device(np.ascontiguousarray(values, float))


def run(program, x, cotangents=None, wrt=None):
    width = len(OBSERVABLES) if cotangents is None else x.shape[1] if wrt is None else len(wrt)
    arrays = upload(x), None if cotangents is None else upload(cotangents), card.Array((len(x), width), float)
    places = [number for a in arrays for number in ((a.address, a.nbytes // 8) if a else (0, 0))]
    program._handle.bind(x[:0], None, 0).run_on_device(None, wrt, len(x), *places)
    return arrays[-1].read()


def random_circuit(rng, qubits, gates):
    circuit = kj.Circuit(qubits)
    w = circuit.parameters("w", 6)

    def angle():
        a, b = (w[int(i)] for i in rng.integers(6, size=2))
        forms = [
            a,
            -a,
            2 * a + 1,
            a * b,
            a - b,
            a / (2 + b * b),
            np.sin(a),
            np.cos(a * b),
            np.sqrt(1 + a * a),
        ]
        return [*forms, 0.4, np.pi / 2][rng.integers(len(forms) + 2)]

    for qubit in range(qubits):
        circuit.ry(w[qubit % 6], qubit)
    for _ in range(gates):
        a, b, c, *rest = order = rng.permutation(qubits).tolist()
        match rng.integers(10):
            case 0 | 1:
                getattr(circuit, rng.choice(["rx", "ry", "rz", "p"]))(angle(), a)
            case 2 | 3:
                getattr(circuit, rng.choice(["crx", "cry", "crz", "cp", "rxx", "rzz"]))(angle(), a, b)
            case 4:
                circuit.ccx(a, b, c).h(a).cx(a, b).t(b)
            case 5:
                width = int(rng.integers(1, 5))
                circuit.unitary(random_unitary(rng, width), order[:width])
            case 6:
                for _ in range(5):
                    circuit.u(angle(), angle(), 0.3, a).ry(angle(), b).cx(a, b).cp(angle(), b, a)
            case 7:
                gate = kj.Circuit(qubits).x(a) if rng.integers(2) else kj.Circuit(qubits).ry(0.7, a).s(a)
                circuit.compose(gate.controlled_by([b, c, *rest[: rng.integers(8)]]))
            case 8:
                circuit.compose(kj.Circuit(qubits).unitary(random_unitary(rng, 2), [a, b]).controlled_by(c))
            case _:
                for q in rest:
                    circuit.rzz(angle(), a, q).cp(angle(), b, q)
    return circuit


@pytest.mark.parametrize("seed", range(32))
def test_random_circuits_agree_with_the_reference(seed):
    rng, precision = np.random.default_rng(seed), list(TOLERANCES)[seed % 2]
    circuit = random_circuit(rng, 4 + seed % 7, 25)
    options = {"precision": precision, "specialize": "now" if seed % 8 < 2 else "never"}
    options |= {"tile_qubits": 5} if seed % 3 == 0 else {}
    gpu = kj.compile(circuit, OBSERVABLES, backend="cuda", engine="statevector", disable="cones", **options)
    reference = kj.compile(circuit, OBSERVABLES, backend="reference")
    x, cotangents = rng.normal(size=(3, 6)), rng.normal(size=(3, 3))
    x[2, :3] = np.pi, 0, -np.pi
    assert_allclose(run(gpu, x), reference.expectation(x), atol=TOLERANCES[precision])
    expected = np.einsum("rm,rmw->rw", cotangents, reference.jacobian(x))
    assert_allclose(run(gpu, x, cotangents), expected, atol=10 * TOLERANCES[precision])
    found = run(gpu, x, cotangents, np.array([4, 1], np.uint32))
    assert_allclose(found, expected[:, [4, 1]], atol=10 * TOLERANCES[precision])


@pytest.mark.parametrize("precision", TOLERANCES)
def test_blocks_are_multiplied_out_there(precision):
    rng, circuit = np.random.default_rng(0), kj.Circuit(13)
    w = circuit.parameters("w", 6)
    for a, b in (0, 1), (2, 3), (1, 2), (3, 0):
        for i in range(3):
            circuit.u(w[i], -w[i + 1], 0.3, a).ry(w[i + 2], b).cx(a, b).cp(-w[i + 3], b, a).ryy(w[i], a, b)
            circuit.unitary(random_unitary(rng, 2), [b, a]).unitary(random_unitary(rng, 1), [a])
            circuit.crx(w[5], a, b).rzx(-w[4], a, b)
    for qubit in range(3, 12):
        circuit.crx(1.0, qubit, qubit + 1).crx(0.5, qubit + 1, qubit % 4 if qubit > 3 else 0)
    gpu = kj.compile(circuit, OBSERVABLES, backend="cuda", precision=precision, disable="cones")
    assert "matrix" in gpu.emit("plan")
    x, reference = rng.normal(size=(1, 6)), kj.compile(circuit, OBSERVABLES, backend="reference")
    assert_allclose(run(gpu, x), reference.expectation(x), atol=TOLERANCES[precision])
    assert_allclose(
        run(gpu, x, np.ones((1, 3))), reference.jacobian(x).sum(1), atol=10 * TOLERANCES[precision]
    )


def chain(qubits=4, **options):
    circuit = kj.Circuit(qubits)
    x, w = circuit.parameters("x", qubits), circuit.parameters("w", (2, qubits))
    for q in range(qubits):
        circuit.ry(x[q] * w[0][q], q).cx(q, (q + 1) % qubits).rx(w[1][q], q)
    return kj.compile(circuit, OBSERVABLES, **options)


def test_large_angles_and_cotangents_keep_their_accuracy():
    x = np.ones((2, 12))
    x[:, :4] = np.random.default_rng(0).normal(size=(2, 4)) * [1e3, 1e9, 1e14, 1e-9]
    assert_allclose(run(chain(backend="cuda"), x), chain().expectation(x), atol=1e-14)
    x[:, :4], scales = 0.3, np.array([[1e100], [1e-100]])
    found = run(chain(backend="cuda", precision="single"), x, scales * np.ones(3))
    assert_allclose(found / scales, chain().jacobian(x).sum(1), atol=1e-5)
    assert not run(chain(backend="cuda", precision="single"), x, np.zeros((2, 3))).any()


def test_a_value_that_is_not_finite_spoils_only_its_row():
    x = np.ones((3, 12))
    x[0, 0], x[2, 1] = np.nan, np.inf
    found = run(chain(backend="cuda"), x)
    assert np.isnan(found[[0, 2]]).all()
    assert_allclose(found[1], chain().expectation(x[1]), atol=1e-14)


def test_a_batch_of_several_groups(standin):
    """The values of a long tape, for all the rows, would pass the memory that a group may have."""
    rng, circuit = np.random.default_rng(0), kj.Circuit(4)
    w = circuit.parameters("w", (300, 4))
    for qubit in range(4):
        circuit.ry(sum(np.sin(k * w[:, qubit]).sum() for k in range(1, 21)), qubit).cx(qubit, (qubit + 1) % 4)
    x, program = rng.normal(size=(150, w.size)), kj.compile(circuit, OBSERVABLES, backend="cuda")
    run(program, x[:1])
    alone = standin.launches
    assert_allclose(run(program, x), kj.compile(circuit, OBSERVABLES).expectation(x), atol=1e-10)
    assert standin.launches >= 3 * alone


def test_what_cannot_stay_there_is_refused(standin):
    circuit = kj.Circuit(4).h(1)
    circuit.rx(np.exp(circuit.parameter("t")), 0)
    noisy = kj.Circuit(4)
    noisy.rx(noisy.parameter("t"), 0).depolarize(0.1, 0).cx(0, 1).amplitude_damp(0.2, 1)
    for refused, message in (circuit, "other than"), (noisy, "not one run"):
        with pytest.raises(kj.UnsupportedError, match=message):
            run(kj.compile(refused, OBSERVABLES, backend="cuda"), np.ones((1, 1)))
    assert standin.launches == 0
    with pytest.raises(kj.InputError, match="the parameters must be in the memory of"):
        run(chain(), np.ones((1, 12)))
    with pytest.raises(kj.InputError, match="the buffer for the cotangents needs a length of 6"):
        run(chain(backend="cuda"), np.ones((2, 12)), np.ones((1, 3)))


def test_a_circuit_stays_there_that_a_processor_would_split():
    circuit = pairs(14)
    gpu, cpu = (
        kj.compile(circuit, OBSERVABLES, backend=b, engine="statevector") for b in ("cuda", "reference")
    )
    assert "product" in kj.compile(circuit, OBSERVABLES, engine="statevector").emit("plan")
    x, cotangents = np.random.default_rng(0).normal(size=(1, 14)), np.array([[1, -2, 0.5]])
    reduced = kj.compile(circuit, OBSERVABLES, backend="cuda")
    assert "clifford" in reduced.emit("plan")
    for program in gpu, reduced:
        assert_allclose(run(program, x), cpu.expectation(x), atol=1e-12)
        assert_allclose(run(program, x, cotangents), cpu.vjp(x, cotangents)[1], atol=1e-12)


@pytest.fixture
def downloads(standin, monkeypatch):
    """Makes PyTorch's tensors pass for CUDA's, with copies of them in the stand-in's memory.

    The list gets the bytes that each call of the library took back from the device.
    """
    taken, bind = [], Primal.bind_no_rows

    class Mirror:
        def __init__(self, call):
            self.call = call

        def __getattr__(self, name):
            return getattr(self.call, name)

        def run_on_device(self, options, wrt, rows, *places):
            spans = list(zip(places[::2], places[1::2], strict=True))
            arrays = [at and upload((ctypes.c_double * length).from_address(at)) for at, length in spans]
            before = standin.bytes_to_host
            moved = [
                n for a, (_, length) in zip(arrays, spans, strict=True) for n in (a and a.address, length)
            ]
            self.call.run_on_device(options, wrt, rows, *moved)
            taken.append(standin.bytes_to_host - before)
            card.copy(places[-2], arrays[-1].address, arrays[-1].nbytes)

    monkeypatch.setattr(Primal, "bind_no_rows", lambda primal: Mirror(bind(primal)))
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(torch.Tensor, "get_device", lambda _: 0)
    return taken


def step(program, dtype, batch):
    torch.manual_seed(0)
    layer = ketjit.torch.Layer(program, dtype=dtype)
    x = torch.randn(*batch, 4, dtype=dtype, requires_grad=True)
    (values := layer(x)).square().sum().backward()
    return values.detach(), x.grad, layer.w.grad


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("batch", [(), (256,), (2, 3)])
def test_a_step_of_pytorch_copies_nothing_back(standin, downloads, monkeypatch, dtype, batch):
    expected, program = step(chain(), dtype, batch), chain(backend="cuda", specialize="now")
    monkeypatch.setattr(torch.Tensor, "numpy", None)
    standin.stream = 77
    with kj.cuda_stream(77):
        step(program, dtype, batch)
        standin.clear_counts()
        torch.testing.assert_close(step(program, dtype, batch), expected)
    assert downloads == [0, 0] * 2
    assert standin.launches <= 2 * (1 + 8)


def test_the_rest_passes_through_the_host(downloads):
    circuit = kj.Circuit(1)
    circuit.rx(np.exp(circuit.parameter("t")), 0)
    t = torch.tensor(0.2, dtype=torch.float64)
    value = ketjit.torch.function(kj.compile(circuit, ["Z0"], backend="cuda"))(t)
    torch.testing.assert_close(value[0], t.exp().cos())
    assert downloads == []

    x, w = torch.rand(4, dtype=torch.float64), torch.rand(2, 4, dtype=torch.float64)
    found, expected = (
        torch.func.hessian(lambda x, f=f: f(x, w).sum())(x)
        for f in map(ketjit.torch.function, (chain(backend="cuda"), chain()))
    )
    torch.testing.assert_close(found, expected)
