/* Conditions, loops and jumps.
 *
 * What is known is decided now, and a loop over known values is unrolled. The rest becomes structures of the
 * IR. An unrolled loop or an inlined subroutine gets a structure only once a jump may leave it at run time.
 */
#include "frontend/qasm/reader.h"
#include "support/bits.h"

kj_status qasm_emit_control(qasm_reader *reader, kj_control control, uint32_t argument)
{
    if (reader->gate_calls)
        return qasm_fail(reader, NULL, "a gate cannot branch on a value that is known only at run time");
    reader->level += kj_opens_structure(control);
    reader->level -= control == KJ_CONTROL_END;
    if ((control == KJ_CONTROL_END || control == KJ_CONTROL_ELSE) && reader->flow == FLOW_UNREACHABLE)
        reader->flow = 0;
    return kj_ir_add(reader->ir, KJ_OP_CONTROL, control, NULL, 0, &argument, reader->error);
}

kj_status qasm_open_if(qasm_reader *reader, qasm_scalar condition)
{
    uint32_t variable;
    KJ_TRY(qasm_to_variable(reader, condition, &variable));
    return qasm_emit_control(reader, KJ_CONTROL_IF, variable);
}

kj_status qasm_close(qasm_reader *reader)
{
    return qasm_emit_control(reader, KJ_CONTROL_END, 0);
}

/* Every binding of the name is settled, since inner declarations may hide the one that is meant. */
static kj_status settle_name(qasm_reader *reader, const qasm_node *node, bool arrays_only)
{
    while (node->kind == NODE_INDEX)
        node = node->a;
    if (node->kind == NODE_CHAIN && node->b->operation == TOKEN_JOIN) {
        KJ_TRY(settle_name(reader, node->a, arrays_only));
        QASM_EACH (link, node->b)
            KJ_TRY(settle_name(reader, link->a, arrays_only));
    }
    qasm_binding *binding = node->kind == NODE_NAME ? node->symbol->binding : NULL;
    for (; binding && binding->call == reader->call; binding = binding->shadowed) {
        const qasm_reference *reference = &binding->reference;
        if (reference->space != SPACE_CELLS || reference->read_only || (arrays_only && !reference->rank) ||
            binding->settled == reader->unsettled)
            continue;
        KJ_TRY(qasm_settle(reader, reference));
        binding->settled = binding->level == reader->level ? reader->unsettled : 0;
    }
    return KJ_OK;
}

static bool may_change_arrays(const qasm_node *call)
{
    const qasm_node *definition = call->symbol->function;
    QASM_EACH (parameter, definition ? definition->a : NULL)
        if (parameter->kind == NODE_DECLARE && parameter->operation == WORD_MUTABLE)
            return true;
    return false;
}

/* Settles all that running the node may change. */
static kj_status settle_changed(qasm_reader *reader, const qasm_node *node)
{
    KJ_TRY(qasm_spend(reader, 1));
    KJ_TRY(qasm_descend(reader));
    if (node->kind == NODE_ASSIGN || node->kind == NODE_ALIAS)
        KJ_TRY(settle_name(reader, node->a, false));
    if (node->kind == NODE_CALL && may_change_arrays(node))
        QASM_EACH (argument, node->a)
            KJ_TRY(settle_name(reader, argument, true));
    const qasm_node *const lists[] = {node->a, node->b, node->c};
    for (size_t i = 0; i < KJ_LENGTH(lists); i++)
        QASM_EACH (child, lists[i])
            KJ_TRY(settle_changed(reader, child));
    reader->depth--;
    return KJ_OK;
}

void qasm_enter_frame(qasm_reader *reader, qasm_frame *frame, uint8_t jump, const qasm_node *node,
                      uint8_t holds)
{
    *frame = (qasm_frame){.outer = reader->frame,
                          .jump = jump,
                          .is_target = holds & jump,
                          .node = node,
                          .base_level = reader->level};
    if (reader->frame)
        reader->frame->inner = frame;
    reader->frame = frame;
}

kj_status qasm_leave_frame(qasm_reader *reader, qasm_frame *frame)
{
    reader->frame = frame->outer;
    if (reader->frame)
        reader->frame->inner = NULL;
    if (reader->flow == frame->jump)
        reader->flow = 0;
    return frame->level ? qasm_close(reader) : KJ_OK;
}

/* Gives a structure to each frame that a jump from here may leave, the outermost first so that they nest. */
static kj_status open_frames(qasm_reader *reader)
{
    qasm_frame *outermost = NULL;
    for (qasm_frame *frame = reader->frame; frame && !frame->level && frame->base_level == reader->level;
         frame = frame->outer) {
        outermost = frame->is_target ? frame : outermost;
        if (frame->jump == HOLDS_RETURN)
            break;
    }
    if (!outermost)
        return KJ_OK;
    KJ_TRY(settle_changed(reader, outermost->node));
    if (outermost->result)
        KJ_TRY(qasm_settle(reader, outermost->result));
    for (qasm_frame *frame = outermost; frame; frame = frame->inner) {
        if (frame->is_target) {
            KJ_TRY(qasm_emit_control(reader, KJ_CONTROL_SCOPE, 0));
            frame->level = reader->level;
        }
    }
    return KJ_OK;
}

kj_status qasm_prepare_structure(qasm_reader *reader, const qasm_node *node)
{
    KJ_TRY(settle_changed(reader, node));
    return node->holds & HOLDS_JUMP ? open_frames(reader) : KJ_OK;
}

kj_status qasm_jump(qasm_reader *reader, const qasm_node *node)
{
    uint8_t jump = (uint8_t)node->operation;
    if (!jump) {
        if (reader->gate_calls)
            return qasm_fail(reader, node->at, "a gate cannot end the circuit");
        reader->flow = reader->level ? FLOW_UNREACHABLE : FLOW_ENDED;
        if (!reader->level)
            return KJ_OK;
        KJ_TRY(qasm_flush_outputs(reader));
        return qasm_emit_control(reader, KJ_CONTROL_STOP, 0);
    }
    const qasm_frame *frame = reader->frame;
    while (frame->jump != jump)
        frame = frame->outer;
    if (!node->a != !frame->result)
        return qasm_fail(reader, node->at,
                         frame->result ? "this subroutine must return a value"
                                       : "this subroutine declares no result; add one with ->");
    if (frame->result) {
        qasm_value value;
        KJ_TRY(qasm_evaluate(reader, node->a, &value));
        KJ_TRY(qasm_store(reader, frame->result, &value));
    }
    if (reader->flow)
        return KJ_OK;
    reader->flow = frame->level ? FLOW_UNREACHABLE : jump;
    return frame->level ? qasm_emit_control(reader, KJ_CONTROL_BREAK, reader->level - frame->level + 1)
                        : KJ_OK;
}

/* `subject` is NULL for an if. */
static kj_status evaluate_arm(qasm_reader *reader, const qasm_node *arm, const qasm_value *subject,
                              qasm_scalar *taken)
{
    *taken = qasm_known(!arm->a);
    if (!subject)
        return arm->a ? qasm_evaluate_as(reader, arm->a, KIND_BOOL, taken) : KJ_OK;
    QASM_EACH (label, arm->a) {
        qasm_value matches = *subject, value;
        KJ_TRY(qasm_evaluate(reader, label, &value));
        KJ_TRY(qasm_binary(reader, TOKEN_EQUAL, &matches, &value));
        KJ_TRY(qasm_compute(reader, KJ_COMPUTE_OR, *taken, matches.scalar, taken));
    }
    return KJ_OK;
}

static kj_status add_label(qasm_reader *reader, const qasm_node *label, kj_table *labels)
{
    qasm_value value;
    size_t count = labels->ends.count;
    KJ_TRY(qasm_evaluate(reader, label, &value));
    if (value.parts || value.scalar.place != PLACE_KNOWN)
        return KJ_OK;
    uint32_t number = kj_table_add(labels, &value.scalar.word, sizeof value.scalar.word);
    if (number == KJ_NOT_FOUND)
        return kj_out_of_memory(reader->error);
    return number == count ? KJ_OK
                           : qasm_fail(reader, label->at, "the switch already has a case with this value");
}

static kj_status check_labels(qasm_reader *reader, const qasm_node *arms)
{
    kj_table labels = {0};
    kj_status status = KJ_OK;
    QASM_EACH (arm, arms)
        QASM_EACH (label, arm->a)
            if (status == KJ_OK && label->kind != NODE_CALL)
                status = add_label(reader, label, &labels);
    kj_table_release(&labels);
    return status;
}

kj_status qasm_branch(qasm_reader *reader, const qasm_node *node)
{
    qasm_value subject;
    if (node->a) {
        KJ_TRY(check_labels(reader, node->b));
        KJ_TRY(qasm_evaluate(reader, node->a, &subject));
    }
    uint32_t opened = 0;
    size_t temporaries = reader->temporaries.count;
    QASM_EACH (arm, node->b) {
        qasm_scalar taken;
        qasm_release_temporaries(reader, temporaries);
        KJ_TRY(evaluate_arm(reader, arm, node->a ? &subject : NULL, &taken));
        if (reader->flow)
            break;
        if (taken.place == PLACE_KNOWN && !taken.word.bits)
            continue;
        if (taken.place != PLACE_KNOWN) {
            if (!opened++)
                KJ_TRY(qasm_prepare_structure(reader, node));
            KJ_TRY(qasm_open_if(reader, taken));
        }
        KJ_TRY(qasm_elaborate_block(reader, arm->b));
        if (taken.place == PLACE_KNOWN)
            break;
        if (arm->next)
            KJ_TRY(qasm_emit_control(reader, KJ_CONTROL_ELSE, 0));
    }
    while (opened--)
        KJ_TRY(qasm_close(reader));
    return KJ_OK;
}

/* One pass through a loop's body. A for loop's variable has the `type` and takes the `value`. */
static kj_status run_pass(qasm_reader *reader, const qasm_node *loop, const qasm_type *type,
                          qasm_value *value)
{
    size_t temporaries = reader->temporaries.count;
    qasm_scope scope = qasm_enter_scope(reader);
    if (value) {
        qasm_reference variable = {.type = type->kind ? *type : value->type};
        qasm_mark(reader, loop->at);
        KJ_TRY(qasm_allocate(reader, &variable));
        KJ_TRY(qasm_store(reader, &variable, value));
        KJ_TRY(qasm_bind(reader, loop->symbol, &variable));
    }
    qasm_frame frame;
    qasm_enter_frame(reader, &frame, HOLDS_CONTINUE, loop->c, loop->c->holds);
    KJ_TRY(qasm_elaborate(reader, loop->c));
    KJ_TRY(qasm_leave_frame(reader, &frame));
    qasm_leave_scope(reader, &scope);
    qasm_release_temporaries(reader, temporaries);
    return KJ_OK;
}

static kj_status open_loop(qasm_reader *reader, const qasm_node *node, qasm_frame *frame)
{
    qasm_enter_frame(reader, frame, HOLDS_BREAK, node, HOLDS_BREAK);
    KJ_TRY(qasm_emit_control(reader, KJ_CONTROL_LOOP, 0));
    frame->level = reader->level;
    return KJ_OK;
}

static kj_status break_if(qasm_reader *reader, qasm_scalar condition)
{
    if (condition.place == PLACE_KNOWN)
        return condition.word.bits ? qasm_emit_control(reader, KJ_CONTROL_BREAK, 1) : KJ_OK;
    KJ_TRY(qasm_open_if(reader, condition));
    KJ_TRY(qasm_emit_control(reader, KJ_CONTROL_BREAK, 2));
    return qasm_close(reader);
}

/* NOLINTBEGIN(clang-analyzer-core.StackAddressEscape): after a failure, nothing looks at the frames. */

/* The condition was just evaluated, so the loop tests it at its end. */
static kj_status repeat_at_run_time(qasm_reader *reader, const qasm_node *node, qasm_scalar condition)
{
    qasm_frame frame;
    KJ_TRY(qasm_prepare_structure(reader, node));
    KJ_TRY(qasm_open_if(reader, condition));
    KJ_TRY(open_loop(reader, node, &frame));
    KJ_TRY(run_pass(reader, node, NULL, NULL));
    if (!reader->flow) {
        KJ_TRY(qasm_evaluate_as(reader, node->a, KIND_BOOL, &condition));
        KJ_TRY(qasm_with(reader, KJ_COMPUTE_XOR, &condition, 1));
        KJ_TRY(break_if(reader, condition));
    }
    KJ_TRY(qasm_leave_frame(reader, &frame));
    return qasm_close(reader);
}

/* Whether the ops from `first` may end the circuit, which a loop with no other exit can count on. */
static bool may_stop(const kj_ir *ir, size_t first)
{
    for (size_t i = first; i < ir->ops.count; i++)
        if (kj_controls(&ir->ops.items[i], KJ_CONTROL_STOP))
            return true;
    return false;
}

/* Before each turn that is unrolled. The scout goes out once the loop has proved long. */
static kj_status begin_turn(qasm_reader *reader, qasm_loop *loop)
{
    enum { SCOUTED_STEPS = 1 << 20 };
    int64_t taken = loop->steps_before - reader->steps_left;
    loop->steps_before = reader->steps_left;
    loop->least_steps = loop->turns > 1 ? KJ_MIN(loop->least_steps, taken) : taken;
    if (!loop->turns++ || loop->spent > SCOUTED_STEPS)
        return KJ_OK;
    loop->spent += taken;
    return loop->spent > SCOUTED_STEPS ? qasm_scout(reader, loop, KJ_MAX(loop->least_steps, 1)) : KJ_OK;
}

kj_status qasm_while(qasm_reader *reader, const qasm_node *node)
{
    qasm_frame frame;
    qasm_loop loop = {.node = node};
    qasm_enter_frame(reader, &frame, HOLDS_BREAK, node, node->c->holds);
    size_t first = reader->ir->ops.count;
    uint32_t level = reader->level;
    while (!reader->flow) {
        size_t temporaries = reader->temporaries.count;
        kj_arena_mark mark = reader->scratch.top;
        qasm_scalar condition;
        KJ_TRY(qasm_evaluate_as(reader, node->a, KIND_BOOL, &condition));
        if (reader->flow || (condition.place == PLACE_KNOWN && !condition.word.bits))
            break;
        if (condition.place != PLACE_KNOWN || reader->level > level || may_stop(reader->ir, first)) {
            KJ_TRY(repeat_at_run_time(reader, node, condition));
            break;
        }
        first = reader->ir->ops.count;
        KJ_TRY(begin_turn(reader, &loop));
        KJ_TRY(run_pass(reader, node, NULL, NULL));
        qasm_release_temporaries(reader, temporaries);
        kj_arena_rewind(&reader->scratch, mark);
    }
    return qasm_leave_frame(reader, &frame);
}

static kj_status count_at_run_time(qasm_reader *reader, const qasm_node *node, const qasm_type *type,
                                   qasm_scalar start, int64_t step, qasm_scalar end)
{
    qasm_scalar counter, last, done;
    qasm_frame frame;
    KJ_TRY(qasm_temporary(reader, &counter));
    KJ_TRY(qasm_temporary(reader, &last));
    KJ_TRY(qasm_set_variable(reader, (uint32_t)counter.word.bits, start));
    KJ_TRY(qasm_set_variable(reader, (uint32_t)last.word.bits, end));
    KJ_TRY(qasm_prepare_structure(reader, node));
    KJ_TRY(open_loop(reader, node, &frame));
    KJ_TRY(
        qasm_compute(reader, KJ_COMPUTE_LESS, step > 0 ? last : counter, step > 0 ? counter : last, &done));
    KJ_TRY(break_if(reader, done));
    qasm_value value = qasm_value_of(KIND_INT, 0, counter);
    KJ_TRY(run_pass(reader, node, type, &value));
    qasm_scalar next = counter;
    KJ_TRY(qasm_with(reader, KJ_COMPUTE_ADD, &next, (uint64_t)step));
    KJ_TRY(qasm_set_variable(reader, (uint32_t)counter.word.bits, next));
    return qasm_leave_frame(reader, &frame);
}

kj_status qasm_roll(qasm_reader *reader, const qasm_loop *loop)
{
    return loop->type ? count_at_run_time(reader, loop->node, loop->type, loop->start, loop->step, loop->end)
                      : repeat_at_run_time(reader, loop->node, qasm_known(1));
}

static kj_status loop_over_range(qasm_reader *reader, const qasm_node *node, const qasm_type *type)
{
    const qasm_node *range = node->b;
    qasm_scalar start, end;
    int64_t step = 1;
    KJ_TRY(qasm_evaluate_integer(reader, range->a, &start));
    if (range->b)
        KJ_TRY(qasm_known_integer(reader, range->b, "a loop's step", &step));
    if (step == 0)
        return qasm_fail(reader, range->b->at, "a range's step cannot be 0");
    KJ_TRY(qasm_evaluate_integer(reader, range->c, &end));
    if (start.place != PLACE_KNOWN || end.place != PLACE_KNOWN)
        return count_at_run_time(reader, node, type, start, step, end);
    qasm_loop loop = {.node = node, .type = type, .end = end, .step = step};
    for (int64_t i = start.word.integer;
         !reader->flow && (step > 0 ? i <= end.word.integer : i >= end.word.integer);) {
        qasm_value value = qasm_value_of(KIND_INT, 0, qasm_known((uint64_t)i));
        loop.start = value.scalar;
        KJ_TRY(begin_turn(reader, &loop));
        KJ_TRY(run_pass(reader, node, type, &value));
        if (__builtin_add_overflow(i, step, &i))
            break;
    }
    return KJ_OK;
}

static kj_status list_members(qasm_reader *reader, const qasm_node *node, qasm_value **values,
                              uint32_t *count)
{
    if (node->kind == NODE_SET) {
        *count = 0;
        KJ_TRY(QASM_NEW(reader, scratch, *values, qasm_length(node->a)));
        QASM_EACH (member, node->a)
            KJ_TRY(qasm_evaluate(reader, member, &(*values)[(*count)++]));
        return KJ_OK;
    }
    qasm_reference whole, element;
    qasm_value bits = {0};
    KJ_TRY(qasm_resolve(reader, node, &whole));
    qasm_mark(reader, node->at);
    if (!whole.rank)
        KJ_TRY(qasm_load(reader, &whole, &bits));
    if (whole.rank > 1 || (!whole.rank && bits.type.kind != KIND_BITS))
        return qasm_fail(reader, node->at, "a loop runs over a range, a set, bits, or an array of one axis");
    *count = whole.rank ? whole.shape[0] : bits.type.width;
    KJ_TRY(qasm_spend(reader, 8 * (uint64_t)*count));
    KJ_TRY(QASM_NEW(reader, scratch, *values, *count));
    for (uint32_t i = 0; i < *count; i++) {
        (*values)[i].type = (qasm_type){KIND_BITS, 1};
        if (whole.rank)
            qasm_element(&whole, i, &element);
        KJ_TRY(whole.rank ? qasm_load(reader, &element, &(*values)[i])
                          : qasm_bit_at(reader, &bits, i, &(*values)[i].scalar));
    }
    return KJ_OK;
}

kj_status qasm_for(qasm_reader *reader, const qasm_node *node)
{
    qasm_reference variable = {0};
    qasm_frame frame;
    if (node->a)
        KJ_TRY(qasm_evaluate_type(reader, node->a, &variable));
    qasm_enter_frame(reader, &frame, HOLDS_BREAK, node, node->c->holds);
    qasm_value *values = NULL;
    uint32_t count = 0;
    KJ_TRY(node->b->kind == NODE_RANGE ? loop_over_range(reader, node, &variable.type)
                                       : list_members(reader, node->b, &values, &count));
    for (uint32_t i = 0; i < count; i++)
        KJ_TRY(qasm_detach(reader, &values[i]));
    for (uint32_t i = 0; i < count && !reader->flow; i++)
        KJ_TRY(run_pass(reader, node, &variable.type, &values[i]));
    return qasm_leave_frame(reader, &frame);
}

/* NOLINTEND(clang-analyzer-core.StackAddressEscape) */
