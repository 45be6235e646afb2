/* Trajectories in rounds. A round proposes about as many histories as will give the shots that are still
 * needed, and runs each distinct one once. Every proposal is then accepted or not by itself, and an accepted
 * one gets one outcome of its own. The first to be accepted are kept, so the shots are independent, and in no
 * telling order.
 *
 * Each string of an estimate has proposals of its own, which take turns. So has each row of the run, but the
 * rows take their rounds together, and one batch may have histories of several. */
#include <math.h>
#include <string.h>

#include "runtime/engines/lend.h"
#include "runtime/engines/tasks.h"
#include "runtime/engines/trajectories/engine.h"
#include "runtime/rules/ratio.h"
#include "runtime/system/host_states.h"
#include "support/bits.h"

enum { ROUND_PROPOSALS = 1 << 18, SINK_WORDS = 1 << 12 };
/* The amplitudes in a batch, unless the store says. Ranks need more, to hide their messages. */
enum { HOST_BATCH_QUBITS = 14, SHARED_BATCH_QUBITS = 22, MAX_BATCH_ROWS = 256 };

#define REJECTED UINT64_MAX

/* One row's part of a round. */
typedef struct row_round {
    const kj_ensemble *e;
    kj_stream stream;
    uint32_t count; /* of proposals */
    kj_table histories;
    kj_lists proposals; /* of each history */
    uint64_t *outcomes; /* by proposal: an amplitude's index, or whether its string gave 1; or REJECTED */
    size_t first;       /* history, among those of all the rows */
} row_round;

/* The outcomes of a row's shots that the sink has not yet taken. */
typedef KJ_ARRAY(uint64_t) kept_shots;

typedef struct merged_run {
    const kj_trajectories_code *code;
    const kj_ensemble *ensembles;
    uint32_t strings; /* 0 for samples */
    uint64_t batch_rows;
    uint64_t *needed; /* [row][tally] */
    kept_shots *kept;
    uint64_t delivered; /* the rows of which the sink has every shot */
    row_round *rows;
    kj_words owners; /* the row of each history of the round */
} merged_run;

double kj_merged_log_excess(const kj_ensemble *e)
{
    return e->channels.items[kj_channel_before(e, e->code->merged_cues)].log_excess;
}

static bool propose(row_round *r)
{
    uint32_t *owners = kj_allocate(r->count, sizeof *owners),
             last = kj_channel_before(r->e, r->e->code->merged_cues);
    kj_stream stream = kj_stream_branch(r->stream, UINT64_MAX);
    kj_words history = {0};
    r->outcomes = kj_allocate(r->count, sizeof *r->outcomes);
    bool ok = owners && r->outcomes && KJ_RESERVE(history, 1);
    for (uint32_t i = 0; ok && i < r->count; i++) {
        history.count = 0;
        ok = kj_propose(r->e, 0, last, &stream, &history) &&
             (owners[i] = kj_table_add(&r->histories, history.items, history.count * sizeof *owners)) !=
                 KJ_NOT_FOUND;
    }
    ok = ok && kj_lists_group(&r->proposals, owners, r->count, r->histories.ends.count);
    kj_free(history.items);
    kj_free(owners);
    return ok;
}

/* A history in a batch. */
typedef struct history_run {
    const row_round *row;
    const uint32_t *proposals;
    size_t count;
    kj_pauli_frame frame; /* that is left once it has run */
    kj_stream stream;
} history_run;

typedef struct history_batch {
    const merged_run *m;
    uint64_t first, count;
    /* For each: */
    history_run *histories;
    double *elements, *outputs;
    const double **numbers;
    kj_quota *quotas;
} history_batch;

static size_t history_bytes(const kj_trajectories_code *code)
{
    return sizeof(history_run) + sizeof(kj_quota) +
           (1 + code->whole.elements + code->whole.outputs) * sizeof(double);
}

/* For the states that one call of the store reads. */
static kj_status draw_samples(const history_batch *b, const kj_run *run, kj_held states, kj_error **error)
{
    const kj_quota *quotas = b->quotas + states.row;
    uint64_t total = 0;
    for (uint64_t row = 0; row <= states.more_rows; row++)
        total += quotas[row].shots;
    if (!total)
        return KJ_OK;
    const kj_store *store = run->context->backend->store;
    kj_draws draws = {states, quotas->stream, NULL, states.more_rows ? quotas : NULL};
    uint64_t *indices = kj_allocate(total, sizeof *indices), *next = indices;
    kj_status status =
        indices ? store->draw(&run->team, &draws, 0, total, indices, error) : kj_out_of_memory(error);
    store->end_draws(&draws);
    for (uint64_t row = 0; status == KJ_OK && row <= states.more_rows; row++) {
        history_run *h = &b->histories[states.row + row];
        for (size_t i = 0; i < h->count; i++)
            if (h->row->outcomes[h->proposals[i]] != REJECTED)
                h->row->outcomes[h->proposals[i]] = kj_disturb(h->row->e, *next++ ^ h->frame.x, &h->stream);
    }
    kj_free(indices);
    return status;
}

/* `outputs` is the squared norm, and then the strings. Returns how many proposals are accepted. */
static uint64_t judge(const merged_run *m, history_run *h, const double *outputs, bool single)
{
    double chance = kj_merged_log_excess(h->row->e) == 0      ? 1
                    : *outputs < kj_least_probability(single) ? 0
                                                              : *outputs;
    size_t accepted = 0, length;
    for (size_t i = 0; i < h->count; i++) {
        uint64_t *outcome = &h->row->outcomes[h->proposals[i]];
        *outcome = kj_stream_take(&h->stream) < chance ? 0 : REJECTED;
        accepted += *outcome != REJECTED;
        if (*outcome == REJECTED || !m->strings)
            continue;
        uint32_t string = h->proposals[i] % m->strings;
        double mean = outputs[1 + string] / *outputs;
        bool is_projector = kj_is_control(*kj_list_at(m->code->query->strings, string, &length));
        *outcome = kj_stream_take(&h->stream) < (is_projector ? mean : (1 + mean) / 2);
    }
    return accepted;
}

static void start_history(const history_batch *b, const kj_run *run, uint64_t place)
{
    const kj_trajectories_code *code = b->m->code;
    uint32_t owner = b->m->owners.items[b->first + place];
    const row_round *row = &b->m->rows[owner];
    uint32_t number = (uint32_t)(b->first + place - row->first);
    history_run *h = &b->histories[place];
    *h = (history_run){row, .stream = kj_stream_branch(row->stream, number)};
    h->proposals = kj_list_at(&row->proposals, number, &h->count);
    size_t bytes;
    const uint32_t *history = kj_table_key(&row->histories, number, &bytes);
    kj_follow_script(row->e, 0, code->merged_cues, history, bytes / sizeof *history, &h->frame,
                     b->elements + place * code->whole.elements);
    b->numbers[place] = kj_run_numbers(run, owner);
}

/* Estimates have no `states`. */
static kj_status run_histories(const void *context, const kj_run *run, kj_held states, kj_error **error)
{
    const history_batch *b = context;
    const kj_linkage *whole = &b->m->code->whole;
    for (uint64_t i = 0; i < b->count; i++)
        start_history(b, run, i);
    kj_binding binding = {b->elements, whole->elements, 0, whole->elements};
    kj_batch batch = {0, b->count, &binding, 1, kj_batch_initial(&run->batch, 0), 0};
    kj_run own = *run;
    own.row_numbers = run->row_numbers ? b->numbers : NULL;
    KJ_TRY(kj_run_linked(whole, &own, &batch, states.states, !b->m->strings, b->outputs, NULL, error));
    run->team.watch->span = 0;
    for (uint64_t i = 0; i < b->count; i++) {
        history_run *h = &b->histories[i];
        uint64_t accepted =
            judge(b->m, h, b->outputs + i * whole->outputs, run->context->options.settings.single);
        b->quotas[i] = (kj_quota){kj_stream_branch(h->stream, 0), accepted};
    }
    states.more_rows = run->is_remote ? b->count - 1 : 0;
    for (; !b->m->strings && states.row < b->count; states.row += 1 + states.more_rows)
        KJ_TRY(draw_samples(b, run, states, error));
    return KJ_OK;
}

static kj_status run_batch(void *context, const kj_run *run, uint64_t index, uint32_t worker,
                           kj_error **error)
{
    (void)worker;
    const merged_run *m = context;
    const kj_trajectories_code *code = m->code;
    uint64_t first = index * m->batch_rows, count = KJ_MIN(m->batch_rows, m->owners.count - first);
    history_batch b = {m, first, count, .histories = kj_allocate(count, history_bytes(code))};
    if (!b.histories)
        return kj_out_of_memory(error);
    b.quotas = (kj_quota *)(b.histories + count);
    b.numbers = (const double **)(b.quotas + count);
    b.elements = (double *)(b.numbers + count);
    b.outputs = b.elements + count * code->whole.elements;
    kj_status status =
        m->strings ? run_histories(&b, run, (kj_held){0}, error)
                   : kj_lend_states(run, code->unravelling.ir.qubits, count, run_histories, &b, error);
    kj_free(b.histories);
    return status;
}

static uint32_t tally_count(const merged_run *m)
{
    return KJ_MAX(m->strings, 1);
}

/* The shots that a row lacks, in the tally that lacks most. */
static uint64_t most_needed(const merged_run *m, uint64_t row)
{
    uint64_t most = 0;
    for (uint32_t i = 0; i < tally_count(m); i++)
        most = KJ_MAX(most, m->needed[row * tally_count(m) + i]);
    return most;
}

/* Keeps the first outcomes that were accepted, as far as they are needed. False if memory ran out. */
static bool keep_outcomes(merged_run *m, const kj_run *run, uint64_t row)
{
    const row_round *r = &m->rows[row];
    uint32_t tallies = tally_count(m);
    uint64_t *needed = m->needed + row * tallies;
    if (!m->strings && !KJ_RESERVE(m->kept[row], KJ_MIN(*needed, r->count)))
        return false;
    for (uint32_t i = 0, tally = 0; i < r->count; i++, tally = tally + 1 < tallies ? tally + 1 : 0) {
        if (r->outcomes[i] == REJECTED || !needed[tally])
            continue;
        needed[tally]--;
        if (m->strings)
            kj_result_row(run->results[KJ_VALUES], row)[tally] += (double)r->outcomes[i];
        else
            m->kept[row].items[m->kept[row].count++] = r->outcomes[i];
    }
    return true;
}

/* A sink takes the rows in order, so a row's shots wait until the rows before it have all of theirs. */
static kj_status give_samples(merged_run *m, const kj_run *run, kj_error **error)
{
    const kj_sample_layout *layout = &m->code->sample;
    size_t words = kj_shot_words(layout->bits), most = KJ_MAX(SINK_WORDS / words, 1);
    uint64_t *shots = kj_allocate(most * words, sizeof *shots);
    kj_status status = shots ? KJ_OK : kj_out_of_memory(error);
    for (; status == KJ_OK && m->delivered < run->batch.rows; m->delivered++) {
        kept_shots *kept = &m->kept[m->delivered];
        for (size_t first = 0; status == KJ_OK && first < kept->count; first += most) {
            size_t count = KJ_MIN(most, kept->count - first);
            memcpy(shots, kept->items + first, count * sizeof *shots);
            kj_indices_to_shots(layout, shots, count);
            status = run->sink->take(run->sink, run->batch.first_row + m->delivered, shots, count, error);
        }
        kept->count = 0;
        if (m->needed[m->delivered])
            break;
    }
    kj_free(shots);
    return status;
}

/* Leaves the rows' parts for the caller to release. `done` counts shots, for reports of progress. */
static kj_status run_round(merged_run *m, const kj_run *run, uint64_t round, double done, kj_error **error)
{
    double expected = 0;
    m->owners.count = 0;
    for (uint32_t row = 0; row < run->batch.rows; row++) {
        double most = (double)most_needed(m, row), excess = exp(kj_merged_log_excess(&m->ensembles[row]));
        double wanted = most * excess + sqrt(most * excess * (excess - 1));
        uint32_t each = (uint32_t)fmin(ceil(wanted), KJ_MAX(ROUND_PROPOSALS / tally_count(m), 1));
        row_round *r = &m->rows[row];
        *r = (row_round){&m->ensembles[row], kj_stream_branch(kj_run_stream(run, row), round),
                         each * tally_count(m), .first = m->owners.count};
        if (each && (!propose(r) || !KJ_RESERVE(m->owners, r->histories.ends.count)))
            return kj_out_of_memory(error);
        for (size_t i = 0; i < r->histories.ends.count; i++)
            m->owners.items[m->owners.count++] = row;
        expected += fmin(each / excess, most);
    }
    kj_run part = *run;
    kj_run_share(&part, run, done, expected / 2, (double)run->shots * (double)run->batch.rows);
    KJ_TRY(kj_run_tasks(&part, kj_task_threads(run, m->code->unravelling.ir.qubits),
                        (m->owners.count - 1) / m->batch_rows + 1, run_batch, m, error));
    for (uint64_t row = 0; row < run->batch.rows; row++)
        if (!keep_outcomes(m, run, row))
            return kj_out_of_memory(error);
    return m->strings ? KJ_OK : give_samples(m, run, error);
}

static kj_status run_rounds(merged_run *m, const kj_run *run, kj_error **error)
{
    for (uint64_t i = 0; i < run->batch.rows * tally_count(m); i++)
        m->needed[i] = run->shots;
    for (uint64_t round = 0;; round++) {
        double left = 0;
        for (uint64_t row = 0; row < run->batch.rows; row++)
            left += (double)most_needed(m, row);
        if (left == 0)
            return KJ_OK;
        kj_status status =
            run_round(m, run, round, (double)run->shots * (double)run->batch.rows - left, error);
        for (row_round *r = m->rows; r < m->rows + run->batch.rows; r++) {
            kj_table_release(&r->histories);
            kj_lists_release(&r->proposals);
            kj_free(r->outcomes);
            *r = (row_round){0};
        }
        KJ_TRY(status);
    }
}

static uint64_t choose_batch_rows(const kj_trajectories_code *code, const kj_run *run)
{
    const kj_store *store = run->context->backend->store;
    uint32_t qubits = code->unravelling.ir.qubits;
    uint64_t rows = kj_bit(store == &kj_host_store ? HOST_BATCH_QUBITS : SHARED_BATCH_QUBITS) >> qubits;
    if (run->is_remote)
        rows = kj_slice_rows(run, kj_states_in_batch(store, qubits, run->context->options.settings.single),
                             (double)history_bytes(code));
    return KJ_MAX(run->is_remote ? rows : KJ_MIN(rows, MAX_BATCH_ROWS), 1);
}

kj_status kj_run_merged(const kj_ensemble *ensembles, const kj_run *run, kj_error **error)
{
    const kj_trajectories_code *code = ensembles->code;
    uint64_t rows = run->batch.rows;
    merged_run m = {code, ensembles, kj_list_count(code->query->strings),
                    .batch_rows = choose_batch_rows(code, run)};
    m.needed = kj_allocate(rows * tally_count(&m), sizeof *m.needed);
    m.kept = kj_allocate(rows, sizeof *m.kept);
    m.rows = kj_allocate(rows, sizeof *m.rows);
    kj_status status = m.needed && m.kept && m.rows ? run_rounds(&m, run, error) : kj_out_of_memory(error);
    for (uint64_t row = 0; m.kept && row < rows; row++)
        kj_free(m.kept[row].items);
    kj_free(m.needed);
    kj_free(m.kept);
    kj_free(m.rows);
    kj_free(m.owners.items);
    return status;
}
