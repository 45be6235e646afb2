"""Faults are planted in kernels, and the stand-in driver must find each one."""

import ctypes
import re

import numpy as np
import pytest

import card
import ketjit as kj

pytestmark = pytest.mark.usefixtures("standin")

# Each block reverses its 64 words, through shared memory.
REVERSE = """
.version 7.0
.target sm_80
.address_size 64
.visible .entry reverse(.param .u64 words)
.maxntid 64
{
    .reg .pred %p<2>;
    .reg .b32 %r<8>;
    .reg .b64 %rd<8>;
    .shared .align 4 .b8 tile[256];
    ld.param.u64 %rd0, [words];
    mov.u32 %r0, %tid.x;
    mov.u32 %r1, %ctaid.x;
    setp.lt.u32 %p0, %r0, 40;
    mad.lo.s32 %r2, %r1, 64, %r0;
    mad.wide.u32 %rd1, %r2, 4, %rd0;
    ld.global.b32 %r3, [%rd1];
    mov.u64 %rd2, tile;
    mad.wide.u32 %rd3, %r0, 4, %rd2;
    st.shared.b32 [%rd3], %r3;
    bar.sync 0;
    xor.b32 %r4, %r0, 63;
    mad.wide.u32 %rd4, %r4, 4, %rd2;
    ld.shared.b32 %r5, [%rd4];
    st.global.b32 [%rd1], %r5;
    ret;
}
"""


def launch(text, words=None, blocks=2, threads=64, shared=0):
    driver, module, kernel = card.driver(), ctypes.c_void_p(), ctypes.c_void_p()
    memory = card.Array((128,), np.uint32)
    words = np.arange(128, dtype=np.uint32) if words is None else words
    card.copy(memory.address, words.ctypes.data, words.nbytes)
    card.check(driver.cuModuleLoadDataEx(ctypes.byref(module), text.encode(), 0, None, None))
    card.check(driver.cuModuleGetFunction(ctypes.byref(kernel), module, b"reverse"))
    address = ctypes.c_uint64(memory.address)
    arguments = (ctypes.c_void_p * 1)(ctypes.addressof(address))
    card.check(driver.cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, shared, None, arguments, None))
    return memory.read()


def changed(old, new):
    assert REVERSE.count(old) == 1
    return REVERSE.replace(old, new)


def test_the_sound_kernel_runs(standin):
    assert np.array_equal(launch(REVERSE), np.arange(128) ^ 63)
    assert (standin.shared_accesses, standin.bank_conflicts) == (8, 0)
    assert (standin.state_bytes, standin.state_lines, standin.state_reach) == (1024, 8, 508)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("%r3, [%rd1]", "%r3, [%rd1+4]", "race|out of bounds"),
        ("%r3, [%rd1]", "%r3, [%rd1+-4]", "out of bounds, at line 18 in reverse, block 0, thread 0"),
        ("%r1, 64, %r0", "%r1, 65, %r0", "out of bounds, at line 18 in reverse, block 1, thread 63"),
        ("%r3, [%rd1]", "%r3, [%rd1+2]", "misaligned"),
        ("ld.shared", "ld.global", "out of bounds"),
        ("tile[256]", "tile[252]", "out of bounds, at line 21 .* thread 63"),
        ("%r5, [%rd4]", "%r5, [%rd4+-4]", "out of bounds"),
        ("st.shared", "@%p0 st.shared", "uninitialised read of memory, at line 25"),
        ("st.shared", "setp.eq.u32 %p1, %r1, 0; @%p1 st.shared", "uninitialised read of memory.* block 1"),
        ("ld.global", "@%p0 ld.global", "uninitialised read of a register, at line 21 .* thread 40"),
        ("ret;", "@%p1 bra end;\nend:\nret;", "uninitialised read of a register"),
        ("bar.sync 0;", "", "uninitialised read of memory"),
        ("bar.sync 0;\n    xor.b32 %r4, %r0, 63", "xor.b32 %r4, %r0, 1", "race with another thread's write"),
        ("ret;", "st.shared.b32 [%rd3], %r5; ret;", "race with another thread's (read|write)"),
        ("ret;", "bar.sync 0; ld.shared.b32 %r5, [%rd2]; setp.eq.u32 %p1, %r0, 63;"
         "@%p1 st.shared.b32 [%rd2], %r5; ret;", "race with another thread's read"),
        ("[%rd3], %r3", "[%rd2], %r3", "race with another thread's write"),
        ("%r1, 64, %r0", "%r1, 0, %r0", "race with another thread's write.* block 1"),
        ("ret;", "setp.eq.u32 %p1, %r2, 0; @%p1 ld.global.b32 %r5, [%rd1+256]; ret;",
         "race .* read.* block 1"),
        ("bar.sync 0;", "@%p0 bra over; bar.sync 0;\nover:\n", "divergent barrier|uninitialised"),
        ("ret;", "@%p0 bra end; bar.sync 0;\nend:\nret;", "divergent barrier"),
        ("ret;", "@%p0 bra other; bar.sync 0; ret;\nother:\nbar.sync 0; ret;", "divergent barrier"),
        ("ret;", "@%p0 bra end; shfl.sync.bfly.b32 %r6, %r5, 1, 31, -1;\nend:\nret;", "divergent shuffle"),
        ("xor.b32", "brev.b32", "unknown instruction 'brev.b32'"),
        ("xor.b32", "add.sat.s32", "unknown instruction"),
        ("xor.b32", "add.rz.f32", "unknown instruction"),
        ("%r4, %r0, 63", "%r4, %r0", "operands do not fit"),
        ("%r4, %r0, 63", "%r9, %r0, 63", "a declared name"),
        ("ret;", "bra nowhere;", "no such label"),
        ("tile[256]", "tile[49156]", "too much shared memory"),
        (".maxntid 64", ".maxntid 32", "too many blocks or threads"),
        (".entry", ".func", "expected .entry"),
    ],
)  # fmt: skip
def test_a_planted_fault_is_found(old, new, message):
    with pytest.raises(RuntimeError, match=message):
        launch(changed(old, new))


def test_memory_that_nothing_wrote_cannot_be_read():
    with pytest.raises(RuntimeError, match=r"uninitialised read of memory.* block 1, thread 63"):
        launch(REVERSE, np.arange(127, dtype=np.uint32))
    with pytest.raises(RuntimeError, match="uninitialised read in a copy"):
        card.Array((4,), np.uint32).read()
    with pytest.raises(RuntimeError, match="bad address"):
        card.Array((4,), np.uint32).read(1, 4)


def test_dynamic_shared_memory_has_the_size_of_the_launch():
    text = changed(".shared .align 4 .b8 tile[256];", "")
    text = text.replace(".visible", ".extern .shared .align 4 .b8 tile[];\n.visible")
    assert np.array_equal(launch(text, shared=256), np.arange(128) ^ 63)
    with pytest.raises(RuntimeError, match="out of bounds"):
        launch(text, shared=252)
    with pytest.raises(RuntimeError, match="more shared memory than its kernel asked for"):
        launch(text, shared=49156)


def test_a_stride_is_counted_as_bank_conflicts(standin):
    text = changed("tile[256]", "tile[512]").replace(", 4, %rd2", ", 8, %rd2")
    assert np.array_equal(launch(text), np.arange(128) ^ 63)
    assert standin.bank_conflicts == 8 * 16


def test_the_loss_of_a_barrier_from_a_real_kernel_is_found():
    circuit = kj.Circuit(10)
    for layer in range(3):
        for qubit in range(10):
            circuit.ry(0.1 + qubit + layer, qubit).cz(qubit, (qubit + 3) % 10)
    text = kj.compile(circuit).emit("ptx")
    text = text[: text.index(".visible .entry interpret")]
    name = re.search(r"\.entry (\w+)", text)[1].encode()
    threads = int(re.search(r"\.maxntid (\d+)", text)[1])
    state, tables = card.Array((1 << 10,), np.complex128), card.Array((1 << 12,), np.complex128)

    def run(text):
        driver, module, kernel = card.driver(), ctypes.c_void_p(), ctypes.c_void_p()
        for array in (state, tables):
            numbers = np.random.default_rng(0).normal(size=array.nbytes // 8)
            card.copy(array.address, numbers.ctypes.data, numbers.nbytes)
        card.check(driver.cuModuleLoadDataEx(ctypes.byref(module), text.encode(), 0, None, None))
        card.check(driver.cuModuleGetFunction(ctypes.byref(kernel), module, name))
        values = (ctypes.c_uint64 * 12)(state.address, tables.address)
        arguments = (ctypes.c_void_p * 12)(*(ctypes.addressof(values) + 8 * i for i in range(12)))
        try:
            card.check(driver.cuLaunchKernel(kernel, 1, 1, 1, threads, 1, 1, 16 << 10, None, arguments, None))
        except RuntimeError as error:
            return str(error)
        return state.read().tobytes()

    expected = run(text)
    outcomes = [run(text[: at.start()] + text[at.end() :]) for at in re.finditer(r"bar\.sync\s+0;", text)]
    # A barrier is not needed between two sweeps in which each thread keeps its own amplitudes.
    faults = [outcome for outcome in outcomes if outcome != expected]
    assert len(faults) > len(outcomes) / 2 >= 2
    assert all(isinstance(fault, str) and re.search("race|uninitialised", fault) for fault in faults)
