/* OpenQASM through the C API: externs, warnings and small stacks. tests/python covers the language. */
#include <math.h>
#include <pthread.h>
#include <stdbool.h>

#include "tests/harness.h"

static kj_program *compile(const char *text, kj_circuit **circuit)
{
    kj_program *program;
    kj_options *options;
    ASSERT_OK(kj_options_create(&options, &error));
    ASSERT_OK(kj_options_set(options, "backend", "reference", &error));
    ASSERT_OK(kj_circuit_parse(text, strlen(text), "test.qasm", circuit, &error));
    ASSERT_OK(kj_compile(*circuit, NULL, 0, options, &program, &error));
    kj_options_free(options);
    return program;
}

static double mix(int8_t a, uint16_t b, float c, bool d, int64_t e, double f, uint32_t g)
{
    return a == -3 && b == 65535 && c == 0.5F && d && e == -(INT64_C(1) << 40) && g == 5 ? f : 0;
}

static int8_t minus_two(void)
{
    return -2;
}

START_TEST(externs_get_and_give_native_types)
{
    kj_circuit *circuit;
    kj_program *program =
        compile("extern mix(int[8], uint[16], float[32], bool, int, float, bit[20]) -> float;\n"
                "extern minus_two() -> int[8]; extern unused();\n"
                "qubit q; rx(mix(minus_two() - 1, 65535, 0.5, true, -2**40, 0.75, 5)) q;",
                &circuit);
    ck_assert_uint_eq(kj_circuit_externs(circuit), 3);
    ck_assert_str_eq(kj_circuit_extern_name(circuit, 1), "minus_two");
    ck_assert_str_eq(kj_circuit_extern_signature(circuit, 0), "dbHf?qdI");
    ck_assert_ptr_null(kj_circuit_extern_name(circuit, 3));
    kj_circuit_free(circuit);

    kj_call *call;
    double state[4];
    ASSERT_OK(kj_call_create(&call, &error));
    ASSERT_OK(kj_call_bind_extern(call, "mix", "dbHf?qdI", (kj_function)mix, &error));
    ASSERT_FAILS(kj_program_state(program, call, state, sizeof state, &error), KJ_INVALID,
                 "test.qasm:2:1: the extern 'minus_two' is not bound");
    ASSERT_FAILS(kj_call_bind_extern(call, "minus_two", "int", (kj_function)minus_two, &error), KJ_INVALID,
                 "a signature is");
    ASSERT_OK(kj_call_bind_extern(call, "minus_two", "i", (kj_function)minus_two, &error));
    ASSERT_FAILS(kj_program_state(program, call, state, sizeof state, &error), KJ_INVALID,
                 "but bound with \"i\"");
    ASSERT_OK(kj_call_bind_extern(call, "minus_two", "b", (kj_function)minus_two, &error));
    ASSERT_OK(kj_program_state(program, call, state, sizeof state, &error));
    ck_assert_double_eq_tol(state[0], cos(0.375), 1e-14);
    kj_call_free(call);
    kj_program_free(program);
}
END_TEST

static kj_call *running;
static int calls;

static void cancel_at_third(void)
{
    if (++calls == 3)
        kj_call_cancel(running);
}

START_TEST(an_extern_can_cancel_while_branches_wait)
{
    kj_circuit *circuit;
    kj_program *program =
        compile("extern f(); qubit[3] q; bit[3] c; h q; c = measure q; h q; f();", &circuit);
    kj_counts *counts;
    calls = 0;
    ASSERT_OK(kj_call_create(&running, &error));
    ASSERT_OK(kj_call_bind_extern(running, "f", "v", cancel_at_third, &error));
    ck_assert_int_eq(kj_program_counts(program, running, 1000, &counts, NULL), KJ_CANCELLED);
    ck_assert_int_eq(calls, 3);
    kj_call_free(running);
    kj_program_free(program);
    kj_circuit_free(circuit);
}
END_TEST

START_TEST(a_rounded_angle_warns_once)
{
    kj_circuit *circuit;
    kj_program_free(compile(
        "qubit[2] q; x q[3 / 2]; rx(4 / 2) q;\nfloat a = 1 / 2; for int i in [0:9] rx(a * pi) q;", &circuit));
    const char *warnings = kj_circuit_warnings(circuit);
    ck_assert_ptr_eq(strstr(warnings, "test.qasm:2:13: warning: dividing two integers"), warnings);
    ck_assert_ptr_null(strstr(warnings + 1, "test.qasm"));
    kj_circuit_free(circuit);
}
END_TEST

static const char *const nestings[][4] = {
    {"rx(", "sin(1 + ", "1", ")"},
    {"x q[", "a[", "0", "]"},
    {"rx(", "f(", "1", ")"},
    {"", "for int i in [0:0] if (c) {", "pow(0.5) @ U(1, 2, 3) q;", "}"},
};

static void *read_nested(void *which)
{
    const char *const *parts = which;
    for (int depth = 1; depth < 5000; depth += depth < 30 ? 1 : depth) {
        static char text[1 << 18];
        char *end = stpcpy(
            text, "def f(float x) -> float { return x; } array[int, 1] a; qubit[1] q; bit c = measure q;");
        end = stpcpy(end, parts[0]);
        for (int i = 0; i < 2 * depth + 1; i++)
            end = stpcpy(end, parts[i < depth ? 1 : i == depth ? 2 : 3]);
        end = stpcpy(end, !*parts[0] ? "" : *parts[0] == 'x' ? "];" : ") q;");
        kj_circuit *circuit;
        kj_status status = kj_circuit_parse(text, (uint64_t)(end - text), NULL, &circuit, NULL);
        kj_circuit_free(circuit);
        if (status != KJ_OK && (depth <= 240 || status != KJ_TOO_LARGE))
            return NULL;
    }
    return which;
}

START_TEST(deep_text_needs_little_of_the_callers_stack)
{
    pthread_attr_t attributes;
    pthread_t thread;
    void *result;
    pthread_attr_init(&attributes);
    ck_assert_int_eq(pthread_attr_setstacksize(&attributes, 128 << 10), 0);
    ck_assert_int_eq(pthread_create(&thread, &attributes, read_nested, (void *)nestings[_i]), 0);
    pthread_join(thread, &result);
    pthread_attr_destroy(&attributes);
    ck_assert_ptr_nonnull(result);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, externs_get_and_give_native_types);
    tcase_add_test(tests, an_extern_can_cancel_while_branches_wait);
    tcase_add_test(tests, a_rounded_angle_warns_once);
    tcase_add_loop_test(tests, deep_text_needs_little_of_the_callers_stack, 0,
                        sizeof nestings / sizeof *nestings);
}
