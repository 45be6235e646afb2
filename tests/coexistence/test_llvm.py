"""ketjit shares a process with libraries that carry their own LLVM, whichever is loaded first."""

import subprocess
import sys

import pytest

# Each compiles through its LLVM, and gives cos(0.5).
PEERS = {
    "tensorflow": """
import tensorflow as tf
compiled = tf.function(lambda x: tf.cos(x) * 1, jit_compile=True, autograph=False)
def peer(): return float(compiled(tf.constant(0.5)))
""",
    "jax": """
import jax
def peer(): return float(jax.jit(lambda x: jax.numpy.cos(x))(0.5))
""",
    "numba": """
import numba
def peer(): return numba.njit(lambda x: math.cos(x))(0.5)
""",
    "triton": """
import triton, triton.language as tl
from triton.backends.compiler import GPUTarget
@triton.jit
def kernel(pointer):
    tl.store(pointer, tl.load(pointer) + 1)
def peer():
    source = triton.compiler.ASTSource(kernel, {"pointer": "*fp32"})
    assert "add.f32" in triton.compile(source, GPUTarget("cuda", 80, 32)).asm["ptx"]
    return math.cos(0.5)
""",
}

# Kernels are shared between circuits, but not between precisions.
KETJIT = """
import ketjit as kj
def ours(precision, qubits=7):
    before, circuit = kj.stats()["kernels_compiled"], kj.Circuit(qubits)
    for qubit in range(qubits):
        circuit.ry(0.5, qubit).cz(qubit, (qubit + 1) % qubits)
    state = kj.compile(circuit, specialize="now", precision=precision).state()
    assert abs(state[0] - math.cos(0.25) ** qubits) < (1e-12 if precision == "double" else 1e-5)
    assert kj.stats()["kernels_compiled"] > before
"""


@pytest.mark.parametrize("first", ["ketjit", "peer"])
@pytest.mark.parametrize("name", PEERS)
def test_both_compile_in_either_order(name, first, tmp_path, monkeypatch):
    ours, theirs = KETJIT + "ours('double')", PEERS[name] + "assert abs(peer() - math.cos(0.5)) < 1e-6"
    steps = [ours, theirs] if first == "ketjit" else [theirs, ours]
    script = tmp_path / "script.py"
    script.write_text("\n".join(["import math", *steps, "ours('single')", "peer()"]))
    monkeypatch.setenv("KETJIT_CACHE_DIR", "")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
