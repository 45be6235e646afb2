#include "runtime/subject.h"

#include <string.h>

#include "ir/verify.h"
#include "runtime/api/state_input.h"
#include "runtime/reduced.h"
#include "runtime/system/locks.h"
#include "support/bits.h"

/* Each outcome is an op of its own. */
enum { MAX_MARGINAL_QUBITS = 16 };

void kj_subject_release(kj_subject *subject)
{
    if (!subject || atomic_fetch_sub(&subject->references, 1) > 1)
        return;
    if (subject->differentiator)
        subject->differentiator->release(subject->differentiator);
    if (subject->own_evaluator)
        subject->own_evaluator->release(subject->own_evaluator);
    kj_terms_release(&subject->own_terms);
    kj_sited_release(&subject->circuit);
    kj_ir_release(&subject->shifted);
    kj_view_release(&subject->view);
    kj_free(subject->shifts.items);
    kj_free(subject->wrt);
    kj_free(subject->marginal);
    kj_free(subject);
}

static kj_status find_nonunitary(const kj_ir *ir, bool *measured, kj_error **error)
{
    static const char lead[] = "a derivative or a variance cannot be taken through";
    for (size_t i = 0; i < ir->ops.count; i++) {
        const kj_op *op = &ir->ops.items[i];
        const kj_operand *operands = kj_operands(ir, op);
        if (op->kind == KJ_OP_MEASURE) {
            measured[kj_qubit_of(*operands)] = true;
            continue;
        }
        if (op->kind == KJ_OP_RESET)
            return kj_fail(error, KJ_INVALID, "%s the reset of qubit %u", lead, kj_qubit_of(*operands));
        if (!kj_is_unitary(op))
            return kj_fail(error, KJ_INVALID, "%s a mid-circuit measurement or classical control ('%s')",
                           lead, kj_op_name(op));
        for (uint32_t j = 0; j < op->operand_count; j++)
            if (measured[kj_qubit_of(operands[j])])
                return kj_fail(error, KJ_INVALID, "%s the mid-circuit measurement of qubit %u", lead,
                               kj_qubit_of(operands[j]));
    }
    return KJ_OK;
}

static kj_status check_static(const kj_ir *ir, kj_error **error)
{
    bool *measured = kj_allocate(ir->qubits, sizeof *measured);
    kj_status status = measured ? find_nonunitary(ir, measured, error) : kj_out_of_memory(error);
    kj_free(measured);
    return status;
}

static kj_status refuse_element(const kj_ir *ir, uint32_t element, const char *fault, kj_error **error)
{
    uint64_t part;
    if (element >= ir->elements && kj_state_input_part(ir, element, &part))
        element = ir->parameters.items[ir->state_input - 1].first_element + (uint32_t)(part / 2);
    kj_text name = {0};
    kj_ir_element_name(ir, element, &name);
    kj_error_set(error, KJ_INVALID, "wrt names '%s'%s", kj_text_data(&name), fault);
    kj_text_release(&name);
    return KJ_INVALID;
}

static kj_status check_columns(const kj_ir *ir, const kj_subject *subject, kj_error **error)
{
    uint32_t elements = kj_differentiable_elements(ir);
    bool *seen = kj_allocate(elements, sizeof *seen);
    kj_status status = seen ? KJ_OK : kj_out_of_memory(error);
    for (uint32_t i = 0; status == KJ_OK && i < subject->columns; i++) {
        uint32_t element = subject->wrt[i];
        uint64_t part;
        if (element >= elements)
            status =
                kj_fail(error, KJ_INVALID, "wrt names element %u, but the circuit has %u", element, elements);
        else if (seen[element])
            status = refuse_element(ir, element, " twice", error);
        else if (subject->method == KJ_PARAMETER_SHIFT && kj_state_input_part(ir, element, &part))
            status = refuse_element(ir, element, ", but a state has no parameter-shift rule", error);
        else
            seen[element] = true;
    }
    kj_free(seen);
    return status;
}

/* Makes an observable of each outcome's projector. */
static kj_status add_outcomes(const kj_program *program, kj_subject *subject, kj_error **error)
{
    uint32_t count = subject->marginal_qubits;
    KJ_TRY(kj_check_marginal(program, subject->marginal, count, error));
    if (count > MAX_MARGINAL_QUBITS)
        return kj_fail(error, KJ_TOO_LARGE,
                       "probabilities can be differentiated on at most %d qubits, not %u",
                       MAX_MARGINAL_QUBITS, count);
    kj_operand factors[MAX_MARGINAL_QUBITS];
    kj_term term = {1, 0, count};
    const kj_observable projector = {{&term, 1, 1}, {factors, count, count}};
    for (uint64_t outcome = 0; outcome < kj_bit(count); outcome++) {
        for (uint32_t i = 0; i < count; i++)
            factors[i] =
                kj_make_operand(subject->marginal[i], outcome >> i & 1 ? KJ_ROLE_IF_ONE : KJ_ROLE_IF_ZERO);
        KJ_TRY(kj_terms_add(&subject->own_terms, &projector, program->ir.qubits, error));
    }
    subject->terms = &subject->own_terms;
    return KJ_OK;
}

static kj_status prepare_method(const kj_program *program, kj_subject *subject, kj_error **error)
{
    const kj_ir *ir = subject->use.given ? &program->ir : &subject->view;
    if (!subject->use.given && !kj_trim_resets(&program->ir, &subject->view))
        return kj_out_of_memory(error);
    KJ_TRY(check_static(ir, error));
    if (subject->method == KJ_ADJOINT && !subject->use.given)
        return kj_reduced_adjoint_create(&program->context, ir, subject->terms, subject->wrt,
                                         subject->columns, subject->use.mode, &subject->differentiator,
                                         error);
    if (subject->method == KJ_ADJOINT)
        return kj_adjoint_create(&program->context, ir, subject->terms, subject->wrt, subject->columns,
                                 &subject->differentiator, error);
    if (subject->method == KJ_PARAMETER_SHIFT) {
        if (!kj_find_sites(ir, subject->wrt, subject->columns, 0, &subject->circuit) ||
            !kj_expand_shifts(&subject->circuit, &subject->shifted, &subject->shifts))
            return kj_out_of_memory(error);
        ir = &subject->shifted;
    } else if (!subject->marginal) {
        subject->evaluator = program->evaluator;
        return KJ_OK;
    }
    KJ_TRY(kj_reduced_create(&program->context, ir, subject->terms, &subject->own_evaluator, error));
    subject->evaluator = subject->own_evaluator;
    return KJ_OK;
}

static kj_status fill(const kj_program *program, const kj_request *request, kj_subject *subject,
                      kj_error **error)
{
    subject->method = request->method;
    subject->terms = &program->terms;
    subject->every_element = !request->wrt;
    subject->columns = request->wrt ? request->columns : program->ir.elements;
    subject->wrt = kj_allocate(subject->columns, sizeof *subject->wrt);
    subject->marginal_qubits = request->marginal_qubits;
    if (request->marginal)
        subject->marginal = kj_duplicate(request->marginal, request->marginal_qubits * sizeof(uint32_t));
    if (!subject->wrt || (request->marginal && !subject->marginal))
        return kj_out_of_memory(error);
    for (uint32_t i = 0; i < subject->columns; i++)
        subject->wrt[i] = request->wrt ? request->wrt[i] : i;
    KJ_TRY(check_columns(&program->ir, subject, error));
    if (subject->marginal)
        KJ_TRY(add_outcomes(program, subject, error));
    return prepare_method(program, subject, error);
}

static bool same_list(const uint32_t *a, uint32_t a_count, const uint32_t *b, uint32_t b_count)
{
    return a && b ? a_count == b_count && memcmp(a, b, a_count * sizeof *a) == 0 : a == b;
}

static bool answers(const kj_subject *subject, const kj_request *request, kj_use use)
{
    return subject->method == request->method && subject->use.mode == use.mode &&
           subject->use.given == use.given &&
           same_list(subject->every_element ? NULL : subject->wrt, subject->columns, request->wrt,
                     request->columns) &&
           same_list(subject->marginal, subject->marginal_qubits, request->marginal,
                     request->marginal_qubits);
}

static void move_to_front(kj_subject **subjects, size_t index, kj_subject *subject)
{
    memmove((void *)&subjects[1], (void *)subjects, index * sizeof subject);
    subjects[0] = subject;
    subject->references++;
}

kj_status kj_subject_acquire(const kj_program *program, const kj_request *request, kj_use use,
                             kj_subject **subject, kj_error **error)
{
    kj_subject **subjects = (kj_subject **)program->subjects;
    *subject = NULL;
    kj_lock();
    for (size_t i = 0; !*subject && i < KJ_CACHED_SUBJECTS && subjects[i]; i++)
        if (answers(subjects[i], request, use))
            move_to_front(subjects, i, *subject = subjects[i]);
    kj_unlock();
    if (*subject)
        return KJ_OK;

    uint64_t started = kj_now();
    kj_subject *made = kj_allocate(1, sizeof *made);
    if (!made)
        return kj_out_of_memory(error);
    made->references = 1;
    made->use = use;
    kj_status status = fill(program, request, made, error);
    program->context.usage->compile += kj_now() - started;
    if (status != KJ_OK) {
        kj_subject_release(made);
        return status;
    }
    kj_lock();
    kj_subject *oldest = subjects[KJ_CACHED_SUBJECTS - 1];
    move_to_front(subjects, KJ_CACHED_SUBJECTS - 1, *subject = made);
    kj_unlock();
    kj_subject_release(oldest);
    return KJ_OK;
}

kj_status kj_move_point(const kj_point *point, const kj_batch *batch, uint64_t row, unsigned order,
                        kj_error **error)
{
    const kj_link *fault;
    if (kj_point_move(point, batch, row, order, &fault))
        return KJ_OK;
    if (!fault)
        return kj_explain(KJ_INVALID, error);
    uint32_t operand = fault->values[fault->values[0] == KJ_FIXED];
    return kj_fail(error, KJ_INVALID, "'%s' in an angle has no finite %sderivative at %g",
                   kj_function_name(fault->kind), order == 2 ? "second " : "", point->values[operand]);
}
