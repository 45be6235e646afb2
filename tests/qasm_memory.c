/* Fails each allocation of the OpenQASM reader and writer in turn, and checks the classical IR's rules. */
#include <stdlib.h>

#include "frontend/qasm/qasm.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "tests/harness.h"

static long allocations_left;

static void *fail_once(void *memory, size_t bytes)
{
    return allocations_left-- == 0 ? NULL : realloc(memory, bytes);
}

static const char everything[] =
    "include \"stdgates.inc\"; input float t; extern f(bit[2]) -> float; qubit[3] q; bit[70] c;\n"
    "gate g(a) x, y { ctrl @ U(a, 1, 2) x, y; inv @ iswap x, y; }\n"
    "def pick(qubit r) -> int { bit b = measure r; if (b) return 2; return 0; }\n"
    "rx(1 / 2) q; pow(0.5) @ g(1) q[0], q[1]; pow(-2) @ g(t) q[1], q[2]; c[0:2] = measure q;\n"
    "while (c != 0) { x q[pick(q[0])]; rx(f(c[0:1])) q; if (c[1]) break; c >>= 1; }\n"
    "rx(((((((((((((((((((((((((((((t))))))))))))))))))))))))))))) q;";

static kj_status read_and_write(kj_text *text)
{
    kj_ir ir = {0};
    kj_qasm_notes notes = {0};
    kj_status status =
        kj_qasm_parse(&(kj_source){"t", everything, strlen(everything)}, NULL, &ir, &notes, &error);
    if (status == KJ_OK)
        status = kj_verify(&ir, &error);
    if (status == KJ_OK)
        status = kj_qasm_write(&ir, text, &error);
    kj_ir_release(&ir);
    kj_qasm_notes_release(&notes);
    return status == KJ_OK && text->failed ? kj_out_of_memory(&error) : status;
}

START_TEST(running_out_of_memory_is_an_error)
{
    kj_text wanted = {0};
    ASSERT_OK(read_and_write(&wanted));
    kj_reallocate = fail_once;
    for (long failing = 0; allocations_left <= 0; failing++) {
        kj_text text = {0};
        allocations_left = failing;
        kj_status status = read_and_write(&text);
        if (status == KJ_OK)
            ck_assert(strcmp(kj_text_data(&text), kj_text_data(&wanted)) == 0);
        else
            ASSERT_FAILS(status, KJ_TOO_LARGE, "out of memory");
        kj_text_release(&text);
    }
    kj_reallocate = realloc;
    kj_text_release(&wanted);
}
END_TEST

#define HEAD "ketjit-ir 1\nqubits 1\nbits 2\nvariables 2\nextern f \"vq\"\n"

/* As a release wrote it. */
static const char stored[] = HEAD "parameter t\n\n"
                                  "loop {\n"
                                  "    observe q0 -> v0\n"
                                  "    if v0 {\n"
                                  "        break 2\n"
                                  "    } else {\n"
                                  "        v1 = input 0\n"
                                  "        v1 = real_sin v1\n"
                                  "        rx(-value(v1) * t) q0\n"
                                  "    }\n"
                                  "}\n"
                                  "scope {\n"
                                  "    v0 = constant 18446744073709551615\n"
                                  "    v1 = load c0 2\n"
                                  "    v0 = shift_right_unsigned v0 v1\n"
                                  "    store v0 c1 1\n"
                                  "    argument v0\n"
                                  "    v1 = call 0\n"
                                  "    stop\n"
                                  "    clash\n"
                                  "}\n";

START_TEST(stored_classical_ir_prints_as_it_was)
{
    kj_ir ir = {0};
    kj_text text = {0};
    ASSERT_OK(kj_ir_parse(&(kj_source){"t", stored, strlen(stored)}, &ir, &error));
    kj_ir_print(&ir, &text);
    ck_assert_str_eq(kj_text_data(&text), stored);
    kj_text_release(&text);
    kj_ir_release(&ir);
}
END_TEST

static const char *const faults[][2] = {
    {HEAD "v2 = copy v0", "t:6:1: there is no variable 2"},
    {HEAD "v0 = add v0", "expected a variable"},
    {HEAD "v0 = guess v0", "expected a function"},
    {HEAD "v0 = constant 18446744073709551616", "too large"},
    {HEAD "v0 = load c1 2", "from 1 to 64 of the circuit's 2 bits"},
    {HEAD "v0 = input 0", "there is no element 0"},
    {HEAD "v0 = call 1", "there is no extern 1"},
    {HEAD "v0 = call 0", "takes 1 arguments, but 0"},
    {HEAD "rx(value(v2)) q0", "no such variable"},
    {HEAD "loop {\nbreak 2\n}", "t:7:1: a break leaves"},
    {HEAD "loop {\n} else {\n}", "follows no 'if'"},
    {HEAD "if v0 {\n", "expected '}'"},
    {HEAD "block q0 {\nstop\n}", "a block cannot hold"},
    {HEAD "extern g \"dv\"", "a signature is"},
};

START_TEST(broken_classical_ir_is_refused)
{
    kj_ir ir = {0};
    ASSERT_FAILS(kj_ir_parse(&(kj_source){"t", faults[_i][0], strlen(faults[_i][0])}, &ir, &error),
                 KJ_INVALID, faults[_i][1]);
    kj_ir_release(&ir);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, running_out_of_memory_is_an_error);
    tcase_add_test(tests, stored_classical_ir_prints_as_it_was);
    tcase_add_loop_test(tests, broken_classical_ir_is_refused, 0, KJ_LENGTH(faults));
}
