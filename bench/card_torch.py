"""What only a real GPU can show: the cuda backend beside PyTorch. Each check raises AssertionError."""

import numpy as np
from numpy.typing import NDArray

import ketjit as kj
import ketjit.torch
import torch


def ansatz(qubits: int) -> tuple[kj.Circuit, NDArray[np.float64]]:
    circuit = kj.Circuit(qubits)
    angles = circuit.parameters("w", qubits)
    for qubit in range(qubits):
        circuit.ry(angles[qubit], qubit).cx(qubit, (qubit + 1) % qubits)
    return circuit, np.linspace(0.1, 2, qubits)


def a_tensor_is_changed_in_place_after_the_work_on_its_stream() -> None:
    circuit, x = ansatz(22)
    program = kj.compile(circuit, backend="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        state = torch.zeros(1 << 22, dtype=torch.complex128, device="cuda")
        for _ in range(1024):  # Long enough to be unfinished when ketjit starts.
            state += 2.0**-21
        program.state(x, initial_state=state, out=state)
    expected = kj.compile(circuit).state(x, initial_state=np.full(1 << 22, 2.0**-11))
    np.testing.assert_allclose(state.cpu().numpy(), expected, rtol=0, atol=1e-12)


def autograd_runs_on_cuda_tensors() -> None:
    circuit, x = ansatz(14)
    weights = torch.tensor(x, device="cuda", requires_grad=True)
    ketjit.torch.function(kj.compile(circuit, ["Z0 Z7"], backend="cuda"))(weights).sum().backward()
    expected = kj.compile(circuit, ["Z0 Z7"]).jacobian(x)[0]
    np.testing.assert_allclose(weights.grad.cpu().numpy(), expected, rtol=0, atol=1e-12)


def a_step_copies_nothing_to_the_host() -> None:
    circuit, x = ansatz(10)
    function = ketjit.torch.function(kj.compile(circuit, ["Z0 Z7"], backend="cuda"))
    weights = torch.tensor(x, device="cuda", requires_grad=True)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.current_stream().wait_stream(torch.cuda.default_stream())
        torch.cuda.set_sync_debug_mode("error")  # PyTorch then refuses its own copies to the host.
        try:
            function(weights).sum().backward()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    torch.cuda.synchronize()
    expected = kj.compile(circuit, ["Z0 Z7"]).jacobian(x)[0]
    np.testing.assert_allclose(weights.grad.cpu().numpy(), expected, rtol=0, atol=1e-12)
