/* The calls that change a register. */
#include "runtime/register/register.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <sys/random.h>

#include "ir/channels.h"
#include "ir/structure.h"
#include "runtime/api/circuit.h"
#include "runtime/plugins/load.h"
#include "runtime/system/buffers.h"
#include "runtime/system/host_states.h"
#include "support/bits.h"

enum {
    LONGEST_QUEUE = 1 << 18,
    RUNS_BETWEEN_NORMS = 32, /* rounding would otherwise add up */
    /* A run from all zeros is cheaper, but is another structure. Below this width, that does not pay. */
    LEAST_BORN = 14,
};

static void set_one(kj_amplitudes *state)
{
    memset(state->bytes, 0, kj_amplitudes_size(state));
    kj_state_add(state->bytes, state->single, 0, 1);
}

kj_status kj_register_create(const kj_options *options, const uint64_t *seed, kj_register **made,
                             kj_error **error)
{
    kj_register r = {.stream.seed = seed ? *seed : 0, .phase = 1};
    const kj_native *backend;
    *made = NULL;
    if (options)
        r.options = *options;
    r.state.single = r.options.settings.single;
    if (strcmp(r.options.backend, "mpi") == 0)
        return kj_fail(error, KJ_UNSUPPORTED,
                       "a register's state is in one process, so it cannot use the backend mpi");
    KJ_TRY(kj_backend_find(*r.options.backend ? r.options.backend : "cpu", &backend, error));
    if (!seed && getentropy(&r.stream.seed, sizeof r.stream.seed) != 0)
        return kj_fail(error, KJ_FAILED, "the system gave no entropy for a seed: %s", strerror(errno));
    kj_register *own = kj_duplicate(&r, sizeof r);
    kj_status status = own ? kj_circuit_create(KJ_MAX_QUBITS, &own->queue, error) : kj_out_of_memory(error);
    if (status == KJ_OK)
        status = kj_amplitudes_insert(&own->state, 0, 0, false, error);
    if (status != KJ_OK) {
        kj_register_free(own);
        return status;
    }
    set_one(&own->state);
    *made = own;
    return KJ_OK;
}

void kj_register_free(kj_register *r)
{
    if (!r)
        return;
    kj_circuit_free(r->queue);
    kj_buffer_release(r->state.bytes);
    kj_free(r->statuses.items);
    kj_free(r);
}

uint32_t kj_register_amplitude_bytes(const kj_register *r)
{
    return (uint32_t)(kj_amplitudes_size(&r->state) >> r->state.qubits);
}

kj_status kj_register_allocate(kj_register *r, uint32_t *qubit, kj_error **error)
{
    while (r->first_free < r->statuses.count && r->statuses.items[r->first_free])
        r->first_free++;
    if (r->first_free == KJ_MAX_QUBITS)
        return kj_fail(error, KJ_TOO_LARGE, "a register may have at most %d qubits", KJ_MAX_QUBITS);
    if (r->first_free == r->statuses.count && !KJ_PUSH(r->statuses, 0))
        return kj_out_of_memory(error);
    *qubit = r->first_free;
    r->statuses.items[*qubit] = KJ_QUBIT_ALLOCATED;
    return KJ_OK;
}

static kj_status check_qubit(const kj_register *r, uint32_t qubit, kj_error **error)
{
    if (qubit >= r->statuses.count)
        return kj_fail(error, KJ_INVALID, "qubit %u has not been allocated", qubit);
    return r->statuses.items[qubit] ? KJ_OK : kj_fail(error, KJ_INVALID, "qubit %u has been released", qubit);
}

static void dismiss(kj_register *r, uint32_t kept)
{
    while (r->member_count > kept)
        r->statuses.items[r->members[--r->member_count]] &= (uint8_t)~KJ_QUBIT_JOINING;
}

static kj_status admit_one(kj_register *r, uint32_t qubit, kj_error **error)
{
    KJ_TRY(check_qubit(r, qubit, error));
    if (r->statuses.items[qubit] & (KJ_QUBIT_JOINING | KJ_QUBIT_HELD))
        return KJ_OK;
    if (r->member_count == r->fit) {
        KJ_TRY(kj_check_states(r->fit + 1, kj_register_amplitude_bytes(r), 1, error));
        r->fit++;
    }
    r->members[r->member_count++] = qubit;
    r->statuses.items[qubit] |= KJ_QUBIT_JOINING;
    return KJ_OK;
}

kj_status kj_register_admit(kj_register *r, const uint32_t *qubits, uint32_t count, kj_error **error)
{
    uint32_t before = r->member_count;
    kj_status status = KJ_OK;
    for (uint32_t i = 0; status == KJ_OK && i < count; i++)
        status = admit_one(r, qubits[i], error);
    if (status != KJ_OK)
        dismiss(r, before);
    return status;
}

uint32_t kj_register_position(const kj_register *r, uint32_t qubit)
{
    uint32_t position = 0;
    while (r->members[position] != qubit)
        position++;
    return position;
}

/* Running the queue */

/* Names each qubit by its place among the members, or undoes that. */
static void rename_qubits(const kj_register *r, bool to_positions)
{
    kj_ir *ir = &r->queue->ir;
    ir->qubits = to_positions ? r->member_count : KJ_MAX_QUBITS;
    for (size_t i = 0; i < ir->ops.count; i++) {
        kj_operand *operands = kj_operands(ir, &ir->ops.items[i]);
        for (uint32_t j = 0; j < ir->ops.items[i].operand_count; j++) {
            uint32_t qubit = kj_qubit_of(operands[j]);
            operands[j] = kj_make_operand(to_positions ? kj_register_position(r, qubit) : r->members[qubit],
                                          kj_role_of(operands[j]));
        }
    }
}

/* Sets `from_zero`, and leaves the amplitudes unspecified, if the run should start from all zeros. */
static kj_status take_in_members(kj_register *r, bool *from_zero, kj_error **error)
{
    uint64_t added = 0, ones = 0;
    for (uint32_t i = 0; i < r->member_count; i++) {
        uint8_t status = r->statuses.items[r->members[i]];
        added |= status & KJ_QUBIT_JOINING ? kj_bit(i) : 0;
        ones |= status & KJ_QUBIT_ONE ? kj_bit(i) : 0;
    }
    *from_zero = r->queue->ir.ops.count && !r->state.qubits && !ones && r->member_count >= LEAST_BORN;
    kj_state scalar = {.amplitudes = r->state.bytes, .single = r->state.single};
    double complex first = kj_state_part(scalar, 0, 0) + I * kj_state_part(scalar, 0, 1);
    KJ_TRY(kj_amplitudes_insert(&r->state, added, ones, !*from_zero, error));
    r->phase *= *from_zero ? first / cabs(first) : 1;
    for (uint32_t i = 0; i < r->member_count; i++)
        r->statuses.items[r->members[i]] = KJ_QUBIT_ALLOCATED | KJ_QUBIT_HELD;
    return KJ_OK;
}

/* The chances of the values of `count` qubits of the state. */
static kj_status weigh(const kj_register *r, const uint32_t *positions, uint32_t count, double *weights,
                       kj_error **error)
{
    kj_watch watch = {0};
    uint32_t threads = r->options.threads ? KJ_MIN(r->options.threads, KJ_MAX_THREADS) : kj_default_threads();
    return kj_host_store.marginal(&(kj_team){&kj_this_machine, threads, .watch = &watch},
                                  (kj_held){r->state.bytes, 0, r->state.qubits, r->state.single, 0},
                                  positions, count, weights, error);
}

static kj_status run_program(kj_register *r, const kj_program *program, kj_call *call, kj_error **error)
{
    bool from_zero;
    KJ_TRY(take_in_members(r, &from_zero, error));
    if (!program)
        return KJ_OK;
    size_t bytes = kj_amplitudes_size(&r->state);
    kj_call_set_initial_state(call, from_zero ? NULL : r->state.bytes, bytes, 0);
    kj_call_set_seed(call, kj_random_bits(r->stream, r->draws++));
    kj_status status = kj_program_state(program, call, r->state.bytes, bytes, error);
    r->is_lost = status != KJ_OK;
    kj_ir_release(&r->queue->ir);
    r->queue->ir = (kj_ir){.qubits = KJ_MAX_QUBITS};
    double weight;
    if (status == KJ_OK && ++r->runs % RUNS_BETWEEN_NORMS == 0 && weigh(r, NULL, 0, &weight, NULL) == KJ_OK)
        kj_amplitudes_scale(&r->state, 1 / sqrt(weight), r->state.bytes);
    return status;
}

kj_status kj_register_run(kj_register *r, kj_error **error)
{
    if (r->is_lost)
        return kj_fail(error, KJ_FAILED, "the register's state was lost when an earlier run failed");
    kj_program *program = NULL;
    kj_call *call = NULL;
    kj_status status = KJ_OK;
    kj_sort_operands(r->members, r->member_count);
    if (r->queue->ir.ops.count) {
        rename_qubits(r, true);
        status = kj_compile(r->queue, NULL, 0, &r->options, &program, error);
        rename_qubits(r, false);
        status = status == KJ_OK ? kj_call_create(&call, error) : status;
    }
    status = status == KJ_OK ? run_program(r, program, call, error) : status;
    kj_call_free(call);
    kj_program_free(program);
    return status;
}

/* Queueing */

static kj_status make_room(kj_register *r, kj_error **error)
{
    return r->queue->ir.ops.count < LONGEST_QUEUE && !r->is_lost ? KJ_OK : kj_register_run(r, error);
}

kj_status kj_register_gate(kj_register *r, const char *name, const uint32_t *qubits, uint32_t qubit_count,
                           const double *angles, uint32_t angle_count, kj_error **error)
{
    KJ_TRY(make_room(r, error));
    uint32_t before = r->member_count;
    KJ_TRY(kj_register_admit(r, qubits, qubit_count, error));
    kj_status status = kj_circuit_gate(r->queue, name, qubits, qubit_count, angles, angle_count, error);
    if (status != KJ_OK)
        dismiss(r, before);
    return status;
}

static kj_status admit_operands(kj_register *r, const kj_ir *ir, const uint32_t *qubits, kj_error **error)
{
    for (size_t i = 0; i < ir->ops.count; i++) {
        const kj_op *op = &ir->ops.items[i];
        if ((!kj_is_straight(op) && op->kind != KJ_OP_RESET) || kj_is_input(op) || op->kind == KJ_OP_MISREAD)
            return kj_fail(
                error, KJ_INVALID,
                "a circuit for a register may have gates, resets and channels, but operation %zu is '%s'", i,
                kj_op_name(op));
        for (uint32_t j = 0; j < op->operand_count; j++) {
            uint32_t qubit = kj_qubit_of(kj_operands(ir, op)[j]);
            KJ_TRY(admit_one(r, qubits ? qubits[qubit] : qubit, error));
        }
    }
    return KJ_OK;
}

/* Copies a circuit with numbers in place of its parameters, and checks all that they decide. So nothing that
 * is queued can be refused when it runs. */
static kj_status bind(const kj_ir *ir, const double *values, uint64_t length, kj_ir *copy, kj_error **error)
{
    if (length != ir->elements)
        return kj_fail(error, KJ_INVALID,
                       "the circuit's parameters need %u values, but %" PRIu64 " were given", ir->elements,
                       length);
    if (!kj_ir_canonical(ir, 0, ir->ops.count, copy))
        return kj_out_of_memory(error);
    copy->elements = copy->bits = 0;
    size_t count = copy->nodes.count;
    double *nodes = kj_allocate(count, sizeof *nodes);
    kj_status status = nodes && KJ_RESERVE(copy->numbers, count) ? KJ_OK : kj_out_of_memory(error);
    if (status == KJ_OK &&
        kj_nodes_evaluate(copy->nodes.items, count, copy->numbers.items, values, nodes) < count)
        status = kj_fail(error, KJ_INVALID, "at these values, an angle is not a finite number");
    for (size_t i = 0; status == KJ_OK && i < count; i++) {
        if (copy->nodes.items[i].kind == KJ_NODE_PARAMETER) {
            copy->nodes.items[i] = (kj_node){KJ_NODE_NUMBER, (uint32_t)copy->numbers.count, 0};
            copy->numbers.items[copy->numbers.count++] = nodes[i];
        }
    }
    status = status == KJ_OK ? kj_check_rates(copy, nodes, error) : status;
    kj_free(nodes);
    return status;
}

kj_status kj_register_apply(kj_register *r, const kj_circuit *circuit, const uint32_t *qubits,
                            uint32_t qubit_count, const double *values, uint64_t length, kj_error **error)
{
    if (qubits && qubit_count != circuit->ir.qubits)
        return kj_fail(error, KJ_INVALID, "a circuit of %u qubits cannot be applied to %u",
                       circuit->ir.qubits, qubit_count);
    if (circuit->ir.state_input)
        return kj_fail(error, KJ_INVALID, "a circuit for a register cannot have a state input");
    for (uint32_t i = 0; qubits && i < qubit_count; i++)
        KJ_TRY(check_qubit(r, qubits[i], error));
    KJ_TRY(make_room(r, error));
    uint32_t before = r->member_count;
    kj_circuit bound = {0};
    kj_status status = admit_operands(r, &circuit->ir, qubits, error);
    if (status == KJ_OK)
        status = bind(&circuit->ir, values, length, &bound.ir, error);
    if (status == KJ_OK)
        status = kj_circuit_compose(r->queue, &bound, qubits, qubit_count, error);
    if (status != KJ_OK)
        dismiss(r, before);
    kj_ir_release(&bound.ir);
    return status;
}

/* Measuring */

kj_status kj_register_measure(kj_register *r, uint32_t qubit, uint8_t *bit, kj_error **error)
{
    KJ_TRY(check_qubit(r, qubit, error));
    uint8_t *status = &r->statuses.items[qubit];
    if (*status & (KJ_QUBIT_JOINING | KJ_QUBIT_HELD)) {
        KJ_TRY(kj_register_run(r, error));
        uint32_t position = kj_register_position(r, qubit);
        double weights[2];
        KJ_TRY(weigh(r, &position, 1, weights, error));
        bool one = kj_random_uniform(r->stream, r->draws++) * (weights[0] + weights[1]) >= weights[0];
        kj_amplitudes_remove(&r->state, position, one, 1 / sqrt(weights[one]));
        memmove(r->members + position, r->members + position + 1,
                (--r->member_count - position) * sizeof *r->members);
        *status = KJ_QUBIT_ALLOCATED | (one ? KJ_QUBIT_ONE : 0);
    }
    *bit = (*status & KJ_QUBIT_ONE) != 0;
    return KJ_OK;
}

kj_status kj_register_reset(kj_register *r, uint32_t qubit, kj_error **error)
{
    KJ_TRY(kj_register_measure(r, qubit, &(uint8_t){0}, error));
    r->statuses.items[qubit] = KJ_QUBIT_ALLOCATED;
    return KJ_OK;
}

kj_status kj_register_release(kj_register *r, uint32_t qubit, kj_error **error)
{
    KJ_TRY(kj_register_reset(r, qubit, error));
    r->statuses.items[qubit] = 0;
    r->first_free = KJ_MIN(r->first_free, qubit);
    return KJ_OK;
}
