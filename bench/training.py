"""A training step of a hybrid classifier in PyTorch and in JAX, with ketjit and with PennyLane.

The model is a linear layer, a 4-qubit circuit (AngleEmbedding, then 3 StronglyEntanglingLayers, then Z on
each qubit) and another linear layer, in float32, on a batch of 256. A step takes the loss and every gradient,
and updates the weights by SGD. Each case has a fresh process and an empty kernel cache.
"""

import itertools
import os
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from race import isolated
from results import Result, at_most

QUBITS, LAYERS, ROWS, RATE = 4, 3, 256, 0.1
SHAPES = {"before": (QUBITS, QUBITS), "w": (LAYERS, QUBITS, 3), "after": (QUBITS,)}
# PennyLane's simulators for the CPU, each with its quickest way to differentiate.
TORCH_RIVALS: dict[str, dict[str, Any]] = {
    "default.qubit": {"diff_method": "backprop"},
    "lightning.qubit": {"diff_method": "adjoint", "device_vjp": True},
}
PRECISIONS = ("double", "single")  # In place of a device, each means ketjit.
CHECKED_STEPS, WARM_SECONDS = 3, 4

Step = Callable[[], float]


class Timing(NamedTuple):
    first: float
    warm: float
    losses: list[float]


def _data() -> tuple[dict[str, Any], Any, Any]:
    import numpy as np

    rng = np.random.default_rng(0)
    weights = {name: rng.normal(size=shape).astype("f") for name, shape in SHAPES.items()}
    return weights, rng.normal(size=(ROWS, QUBITS)).astype("f"), rng.normal(size=ROWS).astype("f")


def _program(precision: Any) -> Any:
    import ketjit as kj

    circuit = kj.Circuit(QUBITS)
    x, w = circuit.parameters("x", QUBITS), circuit.parameters("w", SHAPES["w"])
    for qubit in range(QUBITS):
        circuit.rx(x[qubit], qubit)
    for layer in range(LAYERS):
        for qubit, (first, second, third) in enumerate(w[layer]):
            circuit.rz(first, qubit).ry(second, qubit).rz(third, qubit)
        for qubit in range(QUBITS):
            circuit.cx(qubit, (qubit + layer % (QUBITS - 1) + 1) % QUBITS)
    return kj.compile(circuit, [f"Z{qubit}" for qubit in range(QUBITS)], precision=precision)


def _qnode(device: str, **options: Any) -> Any:
    import pennylane as qml

    def circuit(inputs: Any, w: Any) -> Any:
        qml.AngleEmbedding(inputs, range(QUBITS))
        qml.StronglyEntanglingLayers(w, range(QUBITS))
        return [qml.expval(qml.Z(qubit)) for qubit in range(QUBITS)]

    return qml.QNode(circuit, qml.device(device, wires=QUBITS), **options)


def _torch_step(device: str) -> Callable[[], Step]:
    import ketjit.torch
    import pennylane as qml
    import torch

    start, x, y = _data()
    x, y = torch.tensor(x), torch.tensor(y)

    def build() -> Step:
        if device in PRECISIONS:
            quantum: Any = ketjit.torch.Layer(_program(device))
        else:
            quantum = qml.qnn.TorchLayer(_qnode(device, **TORCH_RIVALS[device]), {"w": SHAPES["w"]})
        before, after = torch.nn.Linear(QUBITS, QUBITS, bias=False), torch.nn.Linear(QUBITS, 1, bias=False)
        model = torch.nn.Sequential(before, quantum, after)
        for weight, value in zip(model.parameters(), start.values(), strict=True):
            weight.data.copy_(torch.tensor(value))
        optimizer = torch.optim.SGD(model.parameters(), RATE)

        def step() -> float:
            optimizer.zero_grad()
            loss = torch.nn.functional.mse_loss(model(x)[:, 0], y)
            loss.backward()
            optimizer.step()
            return float(loss.item())

        return step

    return build


def _jax_step(device: str) -> Callable[[], Step]:
    import jax.numpy as jnp

    import jax
    import ketjit.jax
    import pennylane  # noqa: F401 (Imports are not timed.)

    jax.config.update("jax_platforms", "cpu")
    start, x, y = jax.device_put(_data())

    def build() -> Step:
        if device in PRECISIONS:
            circuit = ketjit.jax.function(_program(device))
        else:
            qnode = _qnode("default.qubit", interface="jax", diff_method="backprop")
            rows = jax.vmap(qnode, (0, None)) if device.endswith("vmap") else qnode

            def circuit(x: Any, w: Any) -> Any:
                return jnp.stack(rows(x, w), -1)

        def loss(weights: Any, x: Any, y: Any) -> Any:
            return jnp.mean((circuit(x @ weights["before"], weights["w"]) @ weights["after"] - y) ** 2)

        @jax.jit
        def update(weights: Any, x: Any, y: Any) -> Any:
            value, gradient = jax.value_and_grad(loss)(weights, x, y)
            return value, jax.tree.map(lambda weight, slope: weight - RATE * slope, weights, gradient)

        weights = start

        def step() -> float:
            nonlocal weights
            value, weights = update(weights, x, y)
            return float(value)

        return step

    return build


def _time(prepare: Callable[[str], Callable[[], Step]], device: str) -> Timing:
    """The first time includes building the circuit. The warm time is the median of the later steps."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["KETJIT_CACHE_DIR"] = cache
        build = prepare(device)
        start = time.perf_counter()
        step = build()
        losses, marks = [step()], [time.perf_counter()]
        while len(losses) <= CHECKED_STEPS or marks[-1] < marks[0] + WARM_SECONDS:
            losses.append(step())
            marks.append(time.perf_counter())
    warm = sorted(after - before for before, after in itertools.pairwise(marks))
    return Timing(marks[0] - start, warm[len(warm) // 2], losses[:CHECKED_STEPS])


def _race(prepare: Any, devices: Iterable[str]) -> dict[str, Timing | None]:
    return {device: isolated(partial(_time, prepare, device)) for device in devices}


def _score(case: str, precision: str, ours: Timing | None, rivals: dict[str, Any], target: float) -> Result:
    if not ours or not all(
        timing and all(abs(a - b) < 1e-4 * abs(b) for a, b in zip(ours.losses, timing.losses, strict=True))
        for timing in rivals.values()
    ):
        return Result(case, None, "x", f"{target:g} x", False, precision)
    rival = min(rivals, key=lambda device: rivals[device].warm)
    ratio = rivals[rival].warm / ours.warm
    result = Result(case, ratio, "x", f"{target:g} x", ratio >= target, precision, rival)
    return result._replace(seconds=ours.warm, rival_seconds=rivals[rival].warm)


def training() -> list[Result]:
    """A case fails unless the first losses, which depend on every gradient, agree with each rival's."""
    ours, rivals = _race(_torch_step, ["double"]), _race(_torch_step, TORCH_RIVALS)
    results = [_score("PyTorch step", "double", ours["double"], rivals, 20)]
    # Without jax_enable_x64, default.qubit simulates in single precision.
    ours, rivals = _race(_jax_step, PRECISIONS), _race(_jax_step, ["default.qubit", "default.qubit, vmap"])
    results += [_score("jitted JAX step", precision, ours[precision], rivals, 5) for precision in PRECISIONS]
    first = [
        at_most("first jitted JAX step", t.first, "s", 1, precision) for precision, t in ours.items() if t
    ]
    return results + first
