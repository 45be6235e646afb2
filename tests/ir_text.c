/* Saved IR: what is printed parses back exactly, and what a release wrote still opens. */
#include <math.h>

#include "ir/angles.h"
#include "ir/gates.h"
#include "ir/structure.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "support/bits.h"
#include "tests/harness.h"

/* Every form of version 1. Never edit this: add a text for each later version. */
static const char version_1[] = "ketjit-ir 1\n"
                                "qubits 4\n"
                                "bits 2\n"
                                "parameter θ\n"
                                "parameter w[2,3]\n"
                                "parameter \"pi\"\n"
                                "parameter \"a \\x22b\\x22 #\\xFF\"[1]\n"
                                "\n"
                                "h q0\n"
                                "cx q0 q1 q3=0\n"
                                "u(0, 0.0, -0.375pi) q2\n"
                                "%0 = 2 * (θ + w[1,2])\n"
                                "rx(%0 - -1e-300) q1\n"
                                "rotation(-%0 / power(\"pi\", pi)) X0 q1=1 Y2 Z3\n"
                                "phase(negate(0.1) + sin(\"a \\x22b\\x22 #\\xFF\"[0]))\n"
                                "block real q0 q1 {\n"
                                "    flip q0=1 X1\n"
                                "    matrix q1 [\n"
                                "        0.6, 0.8-0i\n"
                                "        0.8, -0.6\n"
                                "    ]\n"
                                "}\n"
                                "matrix q0 [\n"
                                "    0, 0-1i\n"
                                "    0+1i, 0\n"
                                "]\n"
                                "measure q2 -> c1\n"
                                "reset q2\n";

static kj_status parse(const char *text, size_t length, kj_ir *ir)
{
    /* With no NUL after it, so that a sanitizer sees any read past the end. */
    char *copy = memcpy(kj_allocate(length, 1), text, length);
    kj_status status = kj_ir_parse(&(kj_source){"test.ir", copy, length}, ir, &error);
    kj_free(copy);
    return status;
}

static void assert_same(const kj_ir *a, const kj_ir *b)
{
    kj_text bytes[2] = {0};
    for (int i = 0; i < 2; i++) {
        const kj_ir *ir = i ? b : a;
        kj_ir canonical = {0};
        ck_assert(kj_ir_canonical(ir, 0, ir->ops.count, &canonical));
        kj_digest digest = kj_ir_digest(&canonical, &kj_no_lists);
        kj_text_append(&bytes[i], (const char *)&digest, sizeof digest);
        kj_text_append(&bytes[i], (const char *)canonical.numbers.items,
                       canonical.numbers.count * sizeof(double));
        for (uint32_t element = 0; element < ir->elements; element++)
            kj_ir_element_name(ir, element, &bytes[i]);
        kj_ir_release(&canonical);
    }
    ck_assert_uint_eq(bytes[0].bytes.count, bytes[1].bytes.count);
    ck_assert(memcmp(bytes[0].bytes.items, bytes[1].bytes.items, bytes[0].bytes.count) == 0);
    kj_text_release(&bytes[0]);
    kj_text_release(&bytes[1]);
}

/* Releases the IR, and returns the length of its text. */
static size_t round_trip(kj_ir *ir)
{
    kj_text text = {0};
    kj_ir parsed = {0};
    kj_ir_print(ir, &text);
    size_t length = text.bytes.count;
    ck_assert(kj_ir_text_detect(&(kj_source){"", text.bytes.items, length}));
    ASSERT_OK(parse(text.bytes.items, length, &parsed));
    assert_same(ir, &parsed);
    kj_text_release(&text);
    kj_ir_release(&parsed);
    kj_ir_release(ir);
    return length;
}

START_TEST(version_1_opens_whole)
{
    kj_ir ir = {0};
    kj_text text = {0};
    ASSERT_OK(parse(version_1, sizeof version_1 - 1, &ir));
    ASSERT_OK(kj_verify(&ir, &error));
    ck_assert_str_eq(ir.parameters.items[3].name, "a \"b\" #\xFF");

    const double elements[] = {0.25, 0, 0, 0, 0, 0, 0.5, 2, 3};
    double values[64];
    ck_assert_uint_le(ir.nodes.count, KJ_LENGTH(values));
    kj_nodes_evaluate(ir.nodes.items, ir.nodes.count, ir.numbers.items, elements, values);
    ck_assert_double_eq(values[kj_arguments(&ir, &ir.ops.items[2])[2]], -3 * (KJ_PI / 8));
    ck_assert_double_eq(values[*kj_arguments(&ir, &ir.ops.items[4])], -1.5 / pow(2, KJ_PI));
    ck_assert_double_eq_tol(values[*kj_arguments(&ir, &ir.ops.items[5])], sin(3) - 0.1, 1e-15);
    ck_assert_uint_eq(kj_operands(&ir, &ir.ops.items[1])[2], kj_make_operand(3, KJ_ROLE_IF_ZERO));

    kj_ir_print(&ir, &text);
    ck_assert_str_eq(strchr(text.bytes.items, '\n'), strchr(version_1, '\n'));
    kj_text_release(&text);
    round_trip(&ir);
}
END_TEST

static void add_random_node(kj_ir *ir)
{
    uint32_t count = (uint32_t)ir->nodes.count;
    kj_node node = {random_below(count ? KJ_NODE_KINDS : KJ_NODE_NEGATE), 0, 0};
    if (node.kind == KJ_NODE_VARIABLE) {
        ir->variables = 3;
        node.left = random_below(3);
    } else if (node.kind == KJ_NODE_EIGHTHS) {
        node.left = random_below(41) - 20;
    } else if (node.kind == KJ_NODE_NUMBER) {
        node.left = (uint32_t)ir->numbers.count;
        double scale = random_below(8) ? pow(10, random_between(-320, 300)) : 0;
        ck_assert(KJ_PUSH(ir->numbers, random_between(-1, 1) * scale));
    } else if (node.kind == KJ_NODE_PARAMETER) {
        node.left = random_below(ir->elements);
    } else {
        node.left = count - 1 - random_below(KJ_MIN(count, 3));
        node.right = kj_node_arity(node.kind) == 2 ? count - 1 - random_below(KJ_MIN(count, 6)) : 0;
    }
    ck_assert(KJ_PUSH(ir->nodes, node));
}

START_TEST(random_circuits_parse_back)
{
    seed_random((uint64_t)_i);
    kj_ir ir = {.qubits = 12};
    static const char *const names[] = {"sin", "pi2", "q0", "2x", "a\\b", "\xC2\xA0", "φ_1", "-"};
    for (uint32_t i = 0; i < KJ_LENGTH(names); i++)
        ASSERT_OK(kj_ir_add_parameter(&ir, names[i], strlen(names[i]), (uint64_t[]){2, 3}, i % 3, &error));
    for (uint32_t row = 0; row < kj_gate_count; row++) {
        kj_operand operands[KJ_MAX_GATE_QUBITS + 1];
        kj_angle angles[KJ_MAX_GATE_ANGLES];
        uint32_t count = kj_gates[row].controls + kj_gates[row].targets + 1;
        uint32_t control = random_below(count), first = random_below(6);
        for (uint32_t i = 0; i < count; i++)
            operands[i] =
                kj_make_operand(first + i, i == control ? KJ_ROLE_IF_ZERO + row % 2 : KJ_ROLE_TARGET);
        for (uint32_t i = 0; i < kj_gates[row].angles; i++) {
            for (uint32_t nodes = 1 + random_below(8); nodes--;)
                add_random_node(&ir);
            angles[i] = (kj_angle)ir.nodes.count - 1;
        }
        ASSERT_OK(kj_ir_add(&ir, KJ_OP_GATE, row, operands, count, angles, &error));
    }
    round_trip(&ir);
}
END_TEST

/* Written out in full, the first would double at each step and the second would nest without bound. */
START_TEST(shared_and_deep_angles_stay_small)
{
    enum { STEPS = 20000 };
    kj_ir ir = {.qubits = 1};
    kj_angle angle;
    ASSERT_OK(kj_ir_add_parameter(&ir, "t", 1, NULL, 0, &error));
    ASSERT_OK(kj_ir_element(&ir, 0, &angle, &error));
    for (int i = 0; i < STEPS; i++)
        ASSERT_OK(kj_ir_apply(&ir, _i ? KJ_NODE_SIN : KJ_NODE_ADD, angle, angle, &angle, &error));
    ASSERT_OK(kj_ir_add(&ir, KJ_OP_PHASE, 0, NULL, 0, &angle, &error));
    ck_assert_uint_lt(round_trip(&ir), 30 * STEPS);
}
END_TEST

#define HEAD "ketjit-ir 1\nqubits 2\nbits 1\nparameter w[2]\n"
static const struct {
    const char *text, *words;
} faults[] = {
    {"ketjit-ir 99\nnew things", "1:11: this IR has version 99, but this ketjit reads up to version"},
    {"ketjit-ir\n", "expected the version of the format, but the line ends"},
    {HEAD "cnot q0 q1", "5:1: there is no operation 'cnot'"},
    {HEAD "cx q0", "5:1: 'cx' acts on 2 qubits, but 1 was given"},
    {HEAD "cx q0 q0", "names qubit 0 twice"},
    {HEAD "h q536870912", "5:3: there is no such qubit"},
    {HEAD "h 0", "5:3: expected an operand"},
    {HEAD "rx q0", "'rx' takes 1 angle, but 0 were given"},
    {HEAD "rx(1,2,3,4,5,6) q0", "but 6 were given"},
    {HEAD "rx(w[2]) q0", "index 2 is past the end of 'w'"},
    {HEAD "rx(w) q0", "'w' takes 1 index, not 0"},
    {HEAD "rx(t) q0", "5:4: the parameter 't' is not declared"},
    {HEAD "rx(%1) q0", "%1 is not defined above"},
    {HEAD "rx(1e999) q0", "too large"},
    {HEAD "rx(0.1pi) q0", "a multiple of 0.125"},
    {HEAD "%1 = 1\n%1 = 2", "6:1: each definition needs a larger number"},
    {HEAD "measure q0 -> c1", "there is no such bit"},
    {HEAD "matrix q0 [1, 1, 1, 1]", "5:1: the matrix is not unitary"},
    {HEAD "matrix q0 [1, 0]", "2 x 2 complex entries, but 2 were given"},
    {HEAD "block q0 {\nh q1\n}", "5:1: 'h' acts on qubit 1, which is not in its block"},
    {HEAD "block q0 {\nh q0\n", "never closed"},
    {HEAD "}", "closes nothing"},
    {HEAD "qubits 1", "'qubits' is already given"},
    {HEAD "parameter w", "already declared"},
};

START_TEST(faults_are_named_and_placed)
{
    kj_ir ir = {0};
    ASSERT_FAILS(parse(faults[_i].text, strlen(faults[_i].text), &ir), KJ_INVALID, faults[_i].words);
    kj_ir_release(&ir);
}
END_TEST

START_TEST(nesting_is_bounded)
{
    kj_text text = {0};
    kj_ir ir = {0};
    kj_text_format(&text, HEAD "rx");
    for (int i = 0; i < 100000; i++)
        kj_text_format(&text, "(-sin");
    ASSERT_FAILS(parse(text.bytes.items, text.bytes.count, &ir), KJ_TOO_LARGE, "nest at most");
    kj_text_release(&text);
    kj_ir_release(&ir);
}
END_TEST

START_TEST(damaged_text_is_refused_or_valid)
{
    seed_random(1);
    for (int round = 0; round < 5000; round++) {
        char text[sizeof version_1];
        memcpy(text, version_1, sizeof text);
        text[random_below(sizeof text)] = version_1[random_below(sizeof text)];
        kj_ir ir = {0};
        if (parse(text, round % 2 ? sizeof text - 1 : random_below(sizeof text), &ir) == KJ_OK) {
            ASSERT_OK(kj_verify(&ir, &error));
            round_trip(&ir);
        } else {
            ck_assert_uint_gt(kj_error_line(error), 0);
            kj_error_free(error);
            kj_ir_release(&ir);
        }
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, version_1_opens_whole);
    tcase_add_loop_test(tests, random_circuits_parse_back, 0, 50);
    tcase_add_loop_test(tests, shared_and_deep_angles_stay_small, 0, 2);
    tcase_add_loop_test(tests, faults_are_named_and_placed, 0, KJ_LENGTH(faults));
    tcase_add_test(tests, nesting_is_bounded);
    tcase_add_test(tests, damaged_text_is_refused_or_valid);
}
