import copy
import gc
import io
import pickle

import numpy as np
import pytest
from torch.testing import assert_close

import hybrid
import ketjit as kj
import ketjit.torch
import torch

exact = hybrid.closed_form(torch)
X, Y = map(torch.tensor, hybrid.data())


def layer(**options):
    return kj.torch.Layer(hybrid.program(), inputs=["x"], init={"t": 0.1, "w": [[1.0, 0.2]]}, **options)


class Twin(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.t, self.w = torch.nn.Parameter(torch.tensor(0.1)), torch.nn.Parameter(torch.tensor([[1.0, 0.2]]))

    def forward(self, x):
        return exact(x, self.t, self.w)


def train(model, compile=lambda f: f):
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    objective = compile(lambda x, y: (model(x) - y).square().mean())

    def closure():
        optimizer.zero_grad()
        loss = objective(X, Y)
        loss.backward()
        return loss

    losses = [optimizer.step(closure).item()]
    with torch.compiler.set_stance("fail_on_recompile"):
        losses += [optimizer.step(closure).item() for _ in range(20)]
    return losses


@pytest.fixture(autouse=True)
def fresh_compiler(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "inductor"))
    torch.compiler.reset()


@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
def test_a_compiled_circuit_trains_under_adam_with_a_closure_and_never_recompiles(backend):
    losses = train(layer(), lambda f: torch.compile(f, fullgraph=True, backend=backend))
    assert_close(losses, train(Twin()), atol=1e-5, rtol=0)
    assert losses[-1] < losses[0] / 10


def test_the_whole_optimizer_step_may_be_compiled():
    def run(model, compile):
        optimizer = torch.optim.Adam(model.parameters(), 0.05)

        def closure():
            optimizer.zero_grad()
            loss = (model(X) - Y).square().mean()
            loss.backward()
            return loss

        step = compile(lambda: optimizer.step(closure))
        return [step().item() for _ in range(3)]

    compiled = run(layer(), lambda f: torch.compile(f, backend="aot_eager"))
    assert_close(compiled, run(Twin(), lambda f: f), atol=1e-5, rtol=0)


def test_one_graph_serves_every_batch_size():
    model = torch.compile(layer(), fullgraph=True, dynamic=True, backend="aot_eager")
    model(X[:5].clone())
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_close(model(X[:9].clone()), Twin()(X[:9]))


@pytest.mark.parametrize("transform", [torch.func.jacrev, torch.func.jacfwd, torch.func.hessian, torch.vmap])
def test_transforms_inside_a_compiled_function(transform):
    f, (x, t, w) = kj.torch.function(hybrid.program()), map(torch.tensor, hybrid.inputs())
    compiled = torch.compile(transform(lambda x: f(x, t, w)), fullgraph=True, backend="aot_eager")
    assert_close(compiled(x), transform(lambda x: exact(x, t, w))(x))


def test_compiled_functions_are_told_apart_and_draw_anew():
    call = torch.compile(lambda model: model(X), fullgraph=True, backend="aot_eager")
    noisy = layer(method="parameter-shift", shots=100)
    assert_close(call(layer()), Twin()(X))
    assert not torch.equal(call(noisy), call(noisy))


def test_weights_are_saved_under_their_names():
    first, second = layer(), kj.torch.Layer(hybrid.program())
    assert {name: value.shape for name, value in first.state_dict().items()} == {"t": (), "w": (1, 2)}
    assert not torch.allclose(first(X), second(X))
    second.load_state_dict(first.state_dict())
    assert_close(second(X), Twin()(X))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_has_its_own_weights(duplicate):
    original = layer()
    twin = duplicate(original)
    train(original)
    del original
    gc.collect()
    assert_close(twin(X), Twin()(X))


def test_to_changes_the_type_and_the_device():
    assert layer().to(torch.float64)(X.double()).dtype == torch.float64
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), layer(), torch.nn.Linear(3, 1)).to("meta")
    model(X.to("meta")).sum().backward()
    assert {weight.grad.device.type for weight in model.parameters()} == {"meta"}


def test_functional_call_gives_gradients_for_each_sample():
    def gradients(model):
        def one(weights, x):
            return torch.func.functional_call(model, weights, x).square().sum()

        return torch.vmap(torch.func.grad(one), (None, 0))(dict(model.named_parameters()), X)

    assert_close(gradients(layer()), gradients(Twin()))


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_data_loader_workers(start):
    features = layer().requires_grad_(False)
    features(X)  # A forked worker must not wait for the parent's threads.
    loader = torch.utils.data.DataLoader(
        list(X.split(8)), batch_size=None, collate_fn=features, num_workers=1, multiprocessing_context=start
    )
    assert_close(torch.cat(list(loader)), Twin()(X))


def test_an_exported_graph_trains_in_another_process(run_script, tmp_path):
    torch.export.save(torch.export.export(layer(), (X,)), tmp_path / "model.pt2")
    torch.save(X, tmp_path / "x.pt")
    printed = run_script(f"""
        import warnings
        warnings.simplefilter("ignore")
        import ketjit.torch, torch
        model = torch.export.load("{tmp_path}/model.pt2").module()
        model(torch.load("{tmp_path}/x.pt")).sum().backward()
        print(model.t.grad.item())
    """)
    twin = Twin()
    twin(X).sum().backward()
    assert float(printed) == pytest.approx(twin.t.grad.item(), rel=1e-5)


def test_every_kind_of_observable_is_saved():
    circuit = kj.Circuit(2)
    circuit.rx(circuit.parameters("x", 2)[0], 0).ry(circuit.parameter("t"), 1)
    observables = [kj.Hermitian([[1, 1j], [-1j, 0]], 0), [(0.1, kj.Projector([1, 0], [0, 1])), (np.pi, "X1")]]
    model, file = (
        kj.torch.Layer(kj.compile(circuit, observables), method="finite-diff", step=1e-4),
        io.BytesIO(),
    )
    expected = model(X).detach()
    torch.save(model, file)
    del model
    gc.collect()
    assert torch.equal(torch.load(io.BytesIO(file.getvalue()), weights_only=False)(X), expected)


def test_inputs_and_init():
    model = kj.torch.Layer(hybrid.program(), ["t", "x"], torch.nn.init.ones_, dtype=torch.float64)
    assert_close(model(0.5, X), exact(X.double(), torch.tensor(0.5).double(), torch.ones(1, 2).double()))
    assert kj.torch.Layer(hybrid.program(), [], init=0)().tolist() == pytest.approx([1, 1, -0.5])
    clash = kj.Circuit(1)
    clash.rx(clash.parameter("training"), 0)
    for arguments, message in [
        ((hybrid.program(), ["y"]), "no parameter 'y'"),
        ((hybrid.program(), ["x", "x"]), "twice"),
        ((hybrid.program(), "x", {"x": 0}), "init names 'x'"),
        ((hybrid.program(), "x", {"w": [1, 2, 3]}), r"'w' the shape \(3,\)"),
        ((hybrid.state_program(), "t"), "must stay normalised"),
        ((kj.compile(clash, "Z0"), []), "cannot be called 'training'"),
    ]:
        with pytest.raises(kj.InputError, match=message):
            kj.torch.Layer(*arguments)
    with pytest.raises(kj.InputError, match="but got 1"):
        model(X)
