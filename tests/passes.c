/* The pipeline, and single passes, from IR text to IR text. */
#include "ir/channels.h"
#include "ir/gates.h"
#include "ir/inputs.h"
#include "ir/tables.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "passes/pipeline.h"
#include "support/bits.h"
#include "tests/harness.h"

static const char HEAD[] = "ketjit-ir 1\nqubits 3\nbits 1\nvariables 1\nparameter a\n";

/* `ops` has a semicolon for each line's end. */
static kj_ir parse(const char *ops)
{
    kj_text text = {0};
    kj_text_format(&text, "%s%s\n", HEAD, ops);
    for (size_t i = 0; i < text.bytes.count; i++)
        if (text.bytes.items[i] == ';')
            text.bytes.items[i] = '\n';
    kj_ir ir = {0};
    ASSERT_OK(kj_ir_parse(&(kj_source){"test.ir", text.bytes.items, text.bytes.count}, &ir, &error));
    kj_text_release(&text);
    return ir;
}

static void assert_ops(kj_ir *ir, const char *ops)
{
    kj_ir expected = parse(ops);
    kj_text texts[2] = {0};
    kj_ir_print(ir, &texts[0]);
    kj_ir_print(&expected, &texts[1]);
    ck_assert_str_eq(kj_text_data(&texts[0]), kj_text_data(&texts[1]));
    kj_text_release(&texts[0]);
    kj_text_release(&texts[1]);
    kj_ir_release(&expected);
    kj_ir_release(ir);
}

static void assert_pass(kj_switch which, uint32_t flags, const char *before, const char *after)
{
    kj_ir ir = parse(before);
    ck_assert(kj_passes[which].run(&ir, flags));
    ASSERT_OK(kj_verify(&ir, &error));
    assert_ops(&ir, after);
}

START_TEST(every_row_has_its_own_name_and_a_phase)
{
    for (size_t i = 0; i < KJ_SWITCH_COUNT; i++) {
        bool is_choice = kj_passes[i].phases & (KJ_PHASE_SPLIT | KJ_PHASE_SCHEDULE);
        ck_assert(kj_passes[i].phases && is_choice == !kj_passes[i].run);
        for (size_t j = 0; j < i; j++)
            ck_assert_str_ne(kj_passes[i].name, kj_passes[j].name);
    }
}
END_TEST

START_TEST(a_phase_stops_after_the_last_pass_and_always_ends_lowered)
{
    const struct {
        uint32_t disabled;
        kj_switch last;
        const char *ops;
    } cases[] = {
        {0, KJ_SWITCH_RELABEL, "rx(a) q1; rx(a) q1; id q1"},
        {0, KJ_SWITCH_LOWER, "rotation(a) X1; rotation(a) X1"},
        {0, KJ_SWITCH_COUNT, "rotation(a + a) X1"},
        {1U << KJ_SWITCH_LOWER, KJ_SWITCH_FUSE, "rx(a) q1; rx(a) q1; id q1"},
        {1U << KJ_SWITCH_LOWER, KJ_SWITCH_COUNT, "rotation(a) X1; rotation(a) X1"},
    };
    for (size_t i = 0; i < KJ_LENGTH(cases); i++) {
        kj_ir ir = parse("rx(a) q0; rx(a) q0; swap q0 q1");
        kj_settings settings = {.disabled = cases[i].disabled, .verify = true};
        ASSERT_OK(kj_run_passes(&ir, KJ_PHASE_OPTIMIZE, &settings, 0, cases[i].last, &error));
        assert_ops(&ir, cases[i].ops);
    }
}
END_TEST

START_TEST(invalid_ir_is_blamed_on_the_pass_before_it)
{
    kj_ir ir = parse("x q2");
    ir.qubits = 2;
    kj_settings settings = {.disabled = 1U << KJ_SWITCH_RELABEL, .verify = true};
    ASSERT_FAILS(kj_run_passes(&ir, KJ_PHASE_OPTIMIZE, &settings, 0, KJ_SWITCH_COUNT, &error), KJ_FAILED,
                 "the pass 'lower' left invalid IR: 'flip' names qubit 2");
    kj_ir_release(&ir);
}
END_TEST

/* What comes before and after a `reset q0`, and whether that goes. */
static const struct {
    uint32_t flags;
    const char *before, *after;
    bool goes;
} resets[] = {
    {0, "", "", true},
    {KJ_GIVEN, "", "", false},
    {KJ_GIVEN, "reset q0; h q1", "", true},
    {0, "x q0", "", false},
    {0, "x q0; x q0; h q0; h q0; h q0; s q0; sdg q0; h q0", "", true},
    {0, "h q1; cx q0 q1; rz(a) q0; rzz(a) q0 q1; cz q1 q0; measure q0 -> c0", "", true},
    {0, "cx q1 q0; ch q2 q0", "", true},
    {0, "h q1; cx q1 q0", "", false},
    {0, "h q0; measure q0 -> c0; h q0", "", false},
    {0, "rx(a) q0", "", false},
    {0, "block q0 q1 {; h q0; h q0; }", "", true},
    {0, "if v0 {", "}", true},
    {0, "if v0 {; z q0; x q1; }", "", true},
    {0, "if v0 {; x q0; }", "", false},
    {0, "x q0; if v0 {; x q0; }", "", false},
    {0, "x q0; if v0 {; x q0; } else {", "}", false},
    {0, "x q0; if v0 {; x q0; }; if v0 {", "}", false},
    {0, "h q0; if v0 {; reset q0; }", "", false},
    {0, "x q0; scope {; if v0 {; break 2; }; x q0; }", "", false},
    {0, "loop {", "h q0; }", false},
    {0, "loop {; if v0 {", "}; h q0; }", false},
    {0, "loop {; reset q0", "h q0; }", true},
    {0, "loop {; reset q0; loop {", "h q0; }; }", false},
    {0, "loop {; h q1; break 1; }", "", true},
};

START_TEST(a_reset_goes_only_if_its_qubit_is_zero_on_every_path)
{
    kj_text with = {0}, without = {0};
    kj_text_format(&with, "%s; reset q0; %s", resets[_i].before, resets[_i].after);
    kj_text_format(&without, "%s; %s", resets[_i].before, resets[_i].after);
    assert_pass(KJ_SWITCH_RESETS, resets[_i].flags, kj_text_data(&with),
                kj_text_data(resets[_i].goes ? &without : &with));
    kj_text_release(&with);
    kj_text_release(&without);
}
END_TEST

START_TEST(hoist_moves_gates_only_in_a_dynamic_circuit)
{
    const char *fixed = "block q0 {; h q0; t q0; }; measure q0 -> c0; h q1; measure q0 -> c0";
    assert_pass(KJ_SWITCH_HOIST, 0, fixed, fixed);
    assert_pass(KJ_SWITCH_HOIST, 0, "h q0; measure q0 -> c0; x q0; h q1",
                "h q0; h q1; measure q0 -> c0; x q0");
}
END_TEST

START_TEST(relabel_leaves_a_swap_that_may_not_run)
{
    const char *ops = "h q0; if v0 {; swap q0 q1; }";
    assert_pass(KJ_SWITCH_RELABEL, 0, ops, ops);
}
END_TEST

START_TEST(known_ends_with_the_whole_global_phase)
{
    assert_pass(KJ_SWITCH_KNOWN, 0, "phase(a); flip X0; flip q0=1 X1; flip q2=1 X0; measure q1 -> c0",
                "flip X0; flip X1; measure q1 -> c0; phase(a)");
    assert_pass(KJ_SWITCH_KNOWN, 0, "if v0 {; flip X0; }; flip q0=1 X1",
                "if v0 {; flip X0; }; flip q0=1 X1; phase(0)");
}
END_TEST

START_TEST(paulis_peels_a_ladder_and_its_change_of_basis)
{
    kj_ir ir = parse("h q0; cx q0 q1; rz(a) q1; cx q0 q1; h q0");
    ASSERT_OK(kj_run_passes(&ir, KJ_PHASE_OPTIMIZE, &(kj_settings){0}, KJ_GIVEN, KJ_SWITCH_COUNT, &error));
    assert_ops(&ir, "rotation(a) X0 Z1");
    const char *fixed = "flip q0=1 X1; rotation(pi) X0; flip q0=1 X1";
    assert_pass(KJ_SWITCH_PAULIS, 0, fixed, "rotation(pi) X0 X1");
    assert_pass(KJ_SWITCH_PAULIS, KJ_TO_SPLIT, fixed, fixed);
}
END_TEST

START_TEST(cancel_passes_what_commutes_but_no_classical_op)
{
    assert_pass(KJ_SWITCH_CANCEL, 0, "rotation(a) Z0; flip q0=1 X1; phase(a) q0=1; flip q0=1 X1",
                "phase(halve(a)); rotation(a + a) Z0");
    assert_pass(KJ_SWITCH_CANCEL, 0, "rotation(pi) Z0 Z2; flip X1; rotation(a) X0 X2; rotation(-pi) Z2 Z0",
                "flip X1; rotation(a) X0 X2");
    const char *kept = "flip X0; if v0 {; flip X0; }; flip X0; measure q0 -> c0; flip X0";
    assert_pass(KJ_SWITCH_CANCEL, 0, kept, kept);
}
END_TEST

START_TEST(a_ladder_on_a_quarter_of_a_million_qubits_is_one_rotation)
{
    kj_ir ir = parse("rz(a) q0");
    kj_angle angle = *kj_arguments(&ir, ir.ops.items);
    uint32_t last = (1 << 18) - 1;
    ir.qubits = last + 1;
    ir.ops.count = 0;
    for (uint32_t step = 0; step < 2 * last; step++) {
        uint32_t control = step < last ? step : 2 * last - 1 - step;
        kj_operand cx[] = {kj_make_operand(control, KJ_ROLE_IF_ONE), kj_make_operand(control + 1, KJ_ROLE_X)};
        kj_operand z = kj_make_operand(last, KJ_ROLE_Z);
        if (step == last)
            ASSERT_OK(kj_ir_add(&ir, KJ_OP_ROTATION, 0, &z, 1, &angle, &error));
        ASSERT_OK(kj_ir_add(&ir, KJ_OP_FLIP, 0, cx, 2, NULL, &error));
    }
    ASSERT_OK(
        kj_run_passes(&ir, KJ_PHASE_OPTIMIZE, &(kj_settings){.verify = true}, 0, KJ_SWITCH_COUNT, &error));
    ck_assert(ir.ops.count == 1 && ir.ops.items->operand_count == ir.qubits);
    ck_assert_uint_eq(*kj_arguments(&ir, ir.ops.items), angle);
    uint32_t matches = 0;
    for (uint32_t qubit = 0; qubit < ir.qubits; qubit++)
        matches += kj_operands(&ir, ir.ops.items)[qubit] == kj_make_operand(qubit, KJ_ROLE_Z);
    ck_assert_uint_eq(matches, ir.qubits);
    kj_ir_release(&ir);
}
END_TEST

/* With one target, or one selector. */
static kj_status add_any_op(kj_ir *ir, kj_op_kind kind, uint32_t variant, const kj_operand *operands,
                            uint32_t count)
{
    uint32_t arguments[KJ_MAX_GATE_ANGLES] = {0}, images[] = {1, 0};
    const double entries[] = {1, 0, kind == KJ_OP_DIAGONAL, 0, 0, 0, 1, 0};
    switch (kind) {
    case KJ_OP_PERMUTATION: return kj_ir_add_table(ir, kind, 0, images, 2, operands, count, NULL);
    case KJ_OP_MULTIPLEX: return kj_ir_add_table(ir, kind, 0, entries, 8, operands, count, NULL);
    case KJ_OP_PREPARE:
    case KJ_OP_DIAGONAL: return kj_ir_add_table(ir, kind, 0, entries, 4, operands, count, NULL);
    case KJ_OP_KRAUS: return kj_ir_add_kraus(ir, entries, 8, operands, count, false, NULL);
    case KJ_OP_PAULI_CHANNEL:
        return kj_ir_add_pauli_channel(ir, "XZ", (kj_angle[]){arguments[0], arguments[0]}, 2, operands, count,
                                       NULL);
    case KJ_OP_MATRIX_INPUT:
    case KJ_OP_PREPARE_INPUT:
        /* That declares the parameter, for any later op of the kind. */
        KJ_TRY(kj_ir_add_input(ir, kind, (char[]){(char)('u' + ir->parameters.count), 0}, operands, 1, NULL));
        arguments[0] = *kj_arguments(ir, &ir->ops.items[--ir->ops.count]);
        return kj_ir_add(ir, kind, 0, operands, count, arguments, NULL);
    default: return kj_ir_add(ir, kind, variant, operands, count, arguments, NULL);
    }
}

/* Makes the smallest op that a row allows, and holds the verifier, the printer and the parser to the row. */
START_TEST(every_kind_of_op_is_what_its_row_says)
{
    const kj_op_traits *row = &kj_op_kinds[_i];
    kj_op op = {.kind = (uint16_t)_i};
    for (int other = 0; other < _i; other++)
        ck_assert_str_ne(row->name, kj_op_kinds[other].name);
    ck_assert_int_eq(kj_is_unitary(&op) + kj_is_internal(&op) + kj_is_noise(&op) +
                         (kj_collapses(&op) || kj_is_classical(&op)),
                     1);
    ck_assert(row->least <= row->most && (!row->angles || row->angles == row->arguments));
    if (!kj_is_quantum(&op)) {
        ck_assert(kj_is_classical(&op) && !kj_collapses(&op) && !row->most);
        return;
    }
    if (op.kind != KJ_OP_MAP &&
        op.kind != KJ_OP_PAULI_CHANNEL) /* whose arguments are not all printed, or counted */
        ck_assert_int_eq(row->tail != KJ_TAIL_NONE, row->arguments > row->angles);

    kj_ir ir = parse("matrix q0 [0, 1, 1, 0]; rz(a) q0");
    ir.outputs = 1;
    uint32_t count = op.kind == KJ_OP_GATE ? 1 : row->least;
    kj_role role = op.kind == KJ_OP_DIAGONAL ? KJ_ROLE_SELECT : (kj_role)kj_lowest(row->roles);
    kj_operand operands[2] = {kj_make_operand(0, role)};
    for (kj_role control = KJ_ROLE_IF_ZERO; control <= KJ_ROLE_IF_ONE; control++) {
        operands[count] = kj_make_operand(1, control);
        kj_status status = add_any_op(&ir, op.kind, 0, operands, count + 1);
        ck_assert_int_eq(status == KJ_OK,
                         row->roles >> control & !kj_is_noise(&op)); /* deferral adds those */
        ck_assert(status != KJ_OK || !kj_collapses(&op));
    }
    ir.ops.count = 0;
    ck_assert_int_eq(add_any_op(&ir, op.kind, op.kind == KJ_OP_MATRIX, operands, count), KJ_OK);
    if (op.kind == KJ_OP_MISREAD)
        ck_assert_int_eq(add_any_op(&ir, KJ_OP_MEASURE, 0, operands, 1), KJ_OK);
    ASSERT_OK(kj_verify(&ir, &error));

    kj_text text = {0};
    kj_ir parsed = {0};
    kj_ir_print(&ir, &text);
    ck_assert_ptr_nonnull(strstr(kj_text_data(&text), kj_op_name(&op)));
    kj_status status =
        kj_ir_parse(&(kj_source){"test.ir", text.bytes.items, text.bytes.count}, &parsed, NULL);
    ck_assert_int_eq(status != KJ_OK, kj_is_internal(&op));
    size_t added = op.kind == KJ_OP_PREPARE || op.kind == KJ_OP_PREPARE_INPUT;
    ck_assert(status != KJ_OK || (parsed.ops.count == 1 + added + (op.kind == KJ_OP_MISREAD) &&
                                  parsed.ops.items[added].kind == op.kind));
    kj_text_release(&text);
    kj_ir_release(&parsed);
    kj_ir_release(&ir);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, every_row_has_its_own_name_and_a_phase);
    tcase_add_test(tests, a_phase_stops_after_the_last_pass_and_always_ends_lowered);
    tcase_add_test(tests, invalid_ir_is_blamed_on_the_pass_before_it);
    tcase_add_loop_test(tests, a_reset_goes_only_if_its_qubit_is_zero_on_every_path, 0, KJ_LENGTH(resets));
    tcase_add_test(tests, hoist_moves_gates_only_in_a_dynamic_circuit);
    tcase_add_test(tests, relabel_leaves_a_swap_that_may_not_run);
    tcase_add_test(tests, known_ends_with_the_whole_global_phase);
    tcase_add_test(tests, paulis_peels_a_ladder_and_its_change_of_basis);
    tcase_add_test(tests, cancel_passes_what_commutes_but_no_classical_op);
    tcase_add_test(tests, a_ladder_on_a_quarter_of_a_million_qubits_is_one_rotation);
    tcase_add_loop_test(tests, every_kind_of_op_is_what_its_row_says, 0, KJ_OP_KINDS);
}
