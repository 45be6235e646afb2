/* Trajectories in rounds. A round proposes about as many histories as will give the shots that are still
 * needed, and runs each distinct one once. Every proposal is then accepted or not by itself, and an accepted
 * one gets one outcome of its own. The first to be accepted are kept, so the shots are independent, and in no
 * telling order.
 *
 * Each string of an estimate has proposals of its own, which take turns. */
#include <math.h>
#include <string.h>

#include "runtime/engines/tasks.h"
#include "runtime/engines/trajectories/engine.h"
#include "runtime/rules/ratio.h"
#include "runtime/system/host_states.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"

enum { ROUND_PROPOSALS = 1 << 18, SINK_WORDS = 1 << 12 };
/* The amplitudes in a batch. A GPU needs more, to hide its launches. */
enum { HOST_BATCH_QUBITS = 14, DEVICE_BATCH_QUBITS = 22, MAX_BATCH_ROWS = 256 };

#define REJECTED UINT64_MAX

typedef struct round_run {
    const kj_ensemble *e;
    uint32_t strings; /* 0 for samples */
    uint64_t batch_rows;
    kj_stream stream;
    kj_table histories;
    kj_lists proposals; /* of each history */
    uint64_t *outcomes; /* by proposal: an amplitude's index, or whether its string gave 1; or REJECTED */
} round_run;

static bool propose(round_run *r, uint32_t count)
{
    uint32_t *owners = kj_allocate(count, sizeof *owners),
             last = kj_channel_before(r->e, r->e->code->merged_cues);
    kj_stream stream = kj_stream_branch(r->stream, UINT64_MAX);
    kj_words history = {0};
    bool ok = owners && KJ_RESERVE(history, 1);
    for (uint32_t i = 0; ok && i < count; i++) {
        history.count = 0;
        ok = kj_propose(r->e, 0, last, &stream, &history) &&
             (owners[i] = kj_table_add(&r->histories, history.items, history.count * sizeof *owners)) !=
                 KJ_NOT_FOUND;
    }
    ok = ok && kj_lists_group(&r->proposals, owners, count, r->histories.ends.count);
    kj_free(history.items);
    kj_free(owners);
    return ok;
}

static uint64_t count_accepted(const round_run *r, uint32_t history)
{
    size_t count, accepted = 0;
    const uint32_t *proposals = kj_list_at(&r->proposals, history, &count);
    for (size_t i = 0; i < count; i++)
        accepted += r->outcomes[proposals[i]] != REJECTED;
    return accepted;
}

/* What is left of a history once it has run. */
typedef struct ending {
    kj_pauli_frame frame;
    kj_stream stream;
} ending;

/* For the histories from `first`, whose states one call of the store reads. */
static kj_status draw_samples(const round_run *r, const kj_run *run, uint32_t first, kj_held states,
                              ending *endings, kj_error **error)
{
    kj_quota quotas[MAX_BATCH_ROWS];
    uint64_t total = 0;
    for (uint32_t row = 0; row <= states.more_rows; row++) {
        quotas[row] = (kj_quota){kj_stream_branch(endings[row].stream, 0), count_accepted(r, first + row)};
        total += quotas[row].shots;
    }
    if (!total)
        return KJ_OK;
    const kj_store *store = run->context->backend->store;
    kj_draws draws = {states, quotas->stream, NULL, states.more_rows ? quotas : NULL};
    uint64_t *indices = kj_allocate(total, sizeof *indices), *next = indices;
    kj_status status =
        indices ? store->draw(&run->team, &draws, 0, total, indices, error) : kj_out_of_memory(error);
    store->end_draws(&draws);
    for (uint32_t row = 0; status == KJ_OK && row <= states.more_rows; row++) {
        size_t count;
        const uint32_t *proposals = kj_list_at(&r->proposals, first + row, &count);
        for (size_t i = 0; i < count; i++)
            if (r->outcomes[proposals[i]] != REJECTED)
                r->outcomes[proposals[i]] =
                    kj_disturb(r->e, *next++ ^ endings[row].frame.x, &endings[row].stream);
    }
    kj_free(indices);
    return status;
}

/* `outputs` is the squared norm, and then the strings. */
static void judge(const round_run *r, uint32_t history, const double *outputs, bool single, kj_stream *stream)
{
    const kj_trajectories_code *code = r->e->code;
    bool is_certain = r->e->channels.items[kj_channel_before(r->e, code->merged_cues)].log_excess == 0;
    double chance = is_certain ? 1 : *outputs < kj_least_probability(single) ? 0 : *outputs;
    size_t count, length;
    const uint32_t *proposals = kj_list_at(&r->proposals, history, &count);
    for (size_t i = 0; i < count; i++) {
        bool accepted = kj_stream_take(stream) < chance;
        r->outcomes[proposals[i]] = accepted ? 0 : REJECTED;
        if (!accepted || !r->strings)
            continue;
        uint32_t string = proposals[i] % r->strings;
        double mean = outputs[1 + string] / *outputs;
        bool is_projector = kj_is_control(*kj_list_at(code->query->strings, string, &length));
        r->outcomes[proposals[i]] = kj_stream_take(stream) < (is_projector ? mean : (1 + mean) / 2);
    }
}

static kj_status run_rows(const round_run *r, const kj_run *run, uint32_t first, uint32_t rows,
                          kj_held states, double *memory, kj_error **error)
{
    const kj_trajectories_code *code = r->e->code;
    uint32_t width = code->whole.elements;
    double *elements = kj_take(&memory, (size_t)rows * width);
    double *outputs = kj_take(&memory, (size_t)rows * code->whole.outputs);
    ending *endings = (ending *)memory;
    for (uint32_t i = 0; i < rows; i++) {
        size_t bytes;
        const uint32_t *history = kj_table_key(&r->histories, first + i, &bytes);
        kj_follow_script(r->e, 0, code->merged_cues, history, bytes / sizeof *history, &endings[i].frame,
                         elements + (size_t)i * width);
    }
    kj_binding binding = {elements, width, 0, width};
    kj_batch batch = {0, rows, &binding, 1, kj_batch_initial(&run->batch, 0), 0};
    KJ_TRY(kj_run_linked(&code->whole, run, &batch, states.states, !r->strings, outputs, NULL, error));
    run->team.watch->span = 0;
    for (uint32_t i = 0; i < rows; i++) {
        endings[i].stream = kj_stream_branch(r->stream, first + i);
        judge(r, first + i, outputs + (size_t)i * code->whole.outputs, states.single, &endings[i].stream);
    }
    states.more_rows = run->is_remote ? rows - 1 : 0;
    for (; !r->strings && states.row < rows; states.row += 1 + states.more_rows)
        KJ_TRY(draw_samples(r, run, first + (uint32_t)states.row, states, endings + states.row, error));
    return KJ_OK;
}

static kj_status run_batch(void *context, const kj_run *run, uint64_t index, uint32_t worker,
                           kj_error **error)
{
    (void)worker;
    const round_run *r = context;
    const kj_trajectories_code *code = r->e->code;
    uint64_t first = index * r->batch_rows, rows = KJ_MIN(r->batch_rows, r->histories.ends.count - first);
    kj_held states = {NULL, 0, code->unravelling.ir.qubits, run->context->options.settings.single, 0};
    if (!r->strings)
        KJ_TRY(kj_allocate_store(run->context, states.qubits, rows, &states.states, error));
    double *memory =
        kj_allocate(rows, (code->whole.elements + code->whole.outputs) * sizeof *memory + sizeof(ending));
    kj_status status = memory ? run_rows(r, run, (uint32_t)first, (uint32_t)rows, states, memory, error)
                              : kj_out_of_memory(error);
    kj_free(memory);
    run->context->backend->store->release(states.states);
    return status;
}

static kj_status give_samples(const round_run *r, const kj_run *run, uint32_t count, uint64_t *needed,
                              kj_error **error)
{
    const kj_sample_layout *layout = &r->e->code->sample;
    size_t words = kj_shot_words(layout->bits), most = KJ_MAX(SINK_WORDS / words, 1);
    uint64_t *shots = kj_allocate(most * words, sizeof *shots);
    kj_status status = shots ? KJ_OK : kj_out_of_memory(error);
    for (uint32_t next = 0; status == KJ_OK && *needed && next < count;) {
        uint64_t taken = 0;
        for (; taken < KJ_MIN(most, *needed) && next < count; next++)
            if (r->outcomes[next] != REJECTED)
                shots[taken++] = r->outcomes[next];
        kj_indices_to_shots(layout, shots, taken);
        *needed -= taken;
        status = taken ? run->sink->take(run->sink, run->batch.first_row, shots, taken, error) : KJ_OK;
    }
    kj_free(shots);
    return status;
}

static void add_estimates(const round_run *r, uint32_t count, uint64_t *needed, double *ones)
{
    for (uint32_t i = 0; i < count; i++) {
        if (r->outcomes[i] != REJECTED && needed[i % r->strings]) {
            needed[i % r->strings]--;
            ones[i % r->strings] += (double)r->outcomes[i];
        }
    }
}

static kj_status run_round(round_run *r, const kj_run *run, uint32_t count, uint64_t *needed,
                           kj_error **error)
{
    r->outcomes = kj_allocate(count, sizeof *r->outcomes);
    if (!r->outcomes || !propose(r, count))
        return kj_out_of_memory(error);
    KJ_TRY(kj_run_tasks(run, kj_task_threads(run, r->e->code->unravelling.ir.qubits),
                        (r->histories.ends.count - 1) / r->batch_rows + 1, run_batch, r, error));
    if (!r->strings)
        return give_samples(r, run, count, needed, error);
    add_estimates(r, count, needed, run->results[KJ_VALUES].values);
    return KJ_OK;
}

kj_status kj_run_merged(const kj_ensemble *e, const kj_run *run, kj_error **error)
{
    const kj_trajectories_code *code = e->code;
    uint32_t strings = kj_list_count(code->query->strings), tallies = KJ_MAX(strings, 1);
    uint32_t batch_qubits =
        run->context->backend->store == &kj_host_store ? HOST_BATCH_QUBITS : DEVICE_BATCH_QUBITS;
    uint64_t rows = KJ_MIN(KJ_MAX(kj_bit(batch_qubits) >> code->unravelling.ir.qubits, 1), MAX_BATCH_ROWS);
    double excess = exp(e->channels.items[kj_channel_before(e, code->merged_cues)].log_excess);
    uint64_t *needed = kj_allocate(tallies, sizeof *needed), most = run->shots;
    kj_status status = needed ? KJ_OK : kj_out_of_memory(error);
    for (uint32_t i = 0; needed && i < tallies; i++)
        needed[i] = most;
    for (uint64_t round = 0; status == KJ_OK && most; round++) {
        double wanted = (double)most * excess + sqrt((double)most * excess * (excess - 1));
        uint32_t each = (uint32_t)fmin(ceil(wanted), KJ_MAX(ROUND_PROPOSALS / tallies, 1));
        round_run r = {e, strings, rows, .stream = kj_stream_branch(kj_run_stream(run, 0), round)};
        kj_run part = *run;
        kj_run_share(&part, run, (double)(run->shots - most), fmin(each / excess, (double)most) / 2,
                     (double)run->shots);
        status = run_round(&r, &part, each * tallies, needed, error);
        kj_table_release(&r.histories);
        kj_lists_release(&r.proposals);
        kj_free(r.outcomes);
        most = 0;
        for (uint32_t i = 0; i < tallies; i++)
            most = KJ_MAX(most, needed[i]);
    }
    kj_free(needed);
    return status;
}
