/* Each readout of a dynamic circuit is a sum, or a collection, over the branches of a walk. */
#include <math.h>
#include <string.h>

#include "runtime/rules/branch/tree.h"
#include "runtime/rules/ratio.h"
#include "runtime/rules/shot_noise.h"
#include "runtime/system/buffers.h"
#include "support/bits.h"

/* More shots than fill this many words take several walks. */
enum { WALK_WORDS = 1 << 22 };

/* An exact walk that forks more than FEW_FORKS times is first probed with this many shots. */
enum { FEW_FORKS = 32, PROBES = 8 };

typedef struct branch_reading {
    kj_walk walk;
    const kj_recipe_node *reader;
    size_t length; /* of a row's result, or of a shot */
    double *part;  /* one branch's result */
    /* By tally: the shots that each row still needs, that it starts a walk with, and that reach the end. */
    uint64_t *needed, *trials, *arrived;
    uint64_t room; /* for the samples of each row */
    /* By origin: */
    kj_results sums;
    double *kept; /* the weight of the branches that an exact walk has read */
    kj_stream *streams;
    uint64_t *samples;
} branch_reading;

static size_t result_length(const kj_recipe_node *node, const kj_run *run)
{
    const kj_branching *program = kj_data_of(run->recipe, node);
    switch (node->readout) {
    case KJ_READ_SAMPLES: return kj_shot_words(program->samples_bits ? program->bits : node->qubits);
    case KJ_READ_PROBABILITIES: return kj_bit(run->count);
    case KJ_READ_DENSITY: return 2 * kj_bit(2 * run->count);
    default: return node->values;
    }
}

static uint32_t tally_count(const kj_recipe_node *node, const kj_run *run)
{
    const kj_branching *program = kj_data_of(run->recipe, node);
    return node->readout == KJ_READ_ESTIMATES ? node->values
                                              : node->readout == KJ_READ_SAMPLES || program->one_shot;
}

/* The most shots in each tally that a walk can keep something for. */
static uint64_t stored_shots(const kj_recipe_node *node, const kj_run *run)
{
    return KJ_MAX(WALK_WORDS / (result_length(node, run) + 1), 1);
}

/* The most that it can start with. It keeps nothing for each, unless it calls externs. Their shares of a
 * branch must be exact in a double. */
static uint64_t most_trials(const kj_recipe_node *node, const kj_run *run)
{
    return run->context->circuit->externs.count ? stored_shots(node, run)
                                                : kj_bit(52) / (tally_count(node, run) + 1);
}

static bool is_of_state(const kj_recipe_node *node)
{
    return node->readout == KJ_READ_STATE || node->readout == KJ_READ_AMPLITUDES;
}

/* Rows that are walked together must keep in step, and a sink takes all of one before the next. So no shot
 * may be discarded, and all must fit in one walk. */
static bool can_share_walks(const kj_recipe_node *node, const kj_run *run)
{
    const kj_branching *program = kj_data_of(run->recipe, node);
    return !program->postselects && !is_of_state(node) && !run->row_numbers &&
           (node->readout != KJ_READ_SAMPLES || run->shots <= stored_shots(node, run));
}

/* A walk that does not fork has one state to read. */
static kj_status read_only_branch(kj_walk *walk, kj_error **error)
{
    branch_reading *r = (branch_reading *)walk;
    *r->kept = 1;
    *r->arrived = 1;
    kj_walk_select(walk, *walk->batch);
    return kj_run_node(r->reader, &walk->run, error);
}

static void add_branch(branch_reading *r, const double *part)
{
    const kj_walk *walk = &r->walk;
    const bool *projectors = kj_items_of(walk->run.recipe, walk->program->projectors);
    double weight = walk->branch->weight * walk->branch->kept;
    double *sums = kj_result_row(r->sums, walk->branch->origin);
    r->kept[walk->branch->origin] += weight;
    for (size_t i = 0; !walk->tallies && i < r->length; i++)
        sums[i] += weight * part[i];
    for (size_t i = 0; i < walk->tallies; i++) {
        r->arrived[i] += walk->counts[i].bits;
        if (walk->counts[i].bits)
            sums[i] += kj_measure_string(projectors[i], part[i], walk->counts[i].bits,
                                         kj_stream_branch(walk->branch->stream, i));
    }
}

static kj_status add_branches(kj_walk *walk, kj_error **error)
{
    branch_reading *r = (branch_reading *)walk;
    KJ_TRY(kj_walk_pack(walk, error));
    double *parts = walk->count > 1 ? kj_buffer_acquire(walk->count * r->length * sizeof *parts) : r->part;
    if (!parts)
        return kj_out_of_memory(error);
    kj_run run = walk->run;
    run.batch.rows = walk->count;
    run.results[KJ_VALUES] = (kj_results){parts, r->length};
    kj_status status = kj_run_node(r->reader, &run, error);
    for (uint32_t i = 0; status == KJ_OK && i < walk->count; i++) {
        kj_walk_select(walk, walk->batch[i]);
        add_branch(r, parts + (walk->rows[i] - run.held.row) * r->length);
    }
    if (parts != r->part)
        kj_buffer_release(parts);
    return status;
}

/* Writes samples of the branch at hand, from shots of its qubits. Those are NULL if none is measured. */
static void write_samples(const branch_reading *r, uint64_t first, const uint64_t *qubits, uint64_t count)
{
    const kj_walk *walk = &r->walk;
    const kj_terminal *terminals = kj_items_of(walk->run.recipe, walk->program->terminals);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t *sample = r->samples + (first + i) * r->length;
        const uint64_t *shot = qubits ? qubits + i * kj_shot_words(walk->node->qubits) : NULL;
        for (size_t word = 0; word < r->length; word++)
            sample[word] = shot && !walk->program->samples_bits ? shot[word] : walk->bits[word].bits;
        for (size_t k = shot && !walk->branch->stopped ? walk->program->terminals.count : 0; k--;) {
            kj_terminal last = terminals[k];
            uint64_t *word = &sample[last.bit / 64], value = shot[last.qubit / 64] >> last.qubit % 64 & 1;
            *word = (*word & ~kj_bit(last.bit)) | value << last.bit % 64;
        }
    }
}

/* Shots that are discarded would leave gaps. Such a walk has one branch at a time. */
static uint64_t first_sample(const branch_reading *r)
{
    return r->walk.program->postselects ? *r->arrived : r->walk.branch->first_shot;
}

/* Takes the shots of the batch's final states. */
typedef struct sample_writer {
    kj_sink sink;
    branch_reading *reading;
    uint32_t first_row; /* of the wave's */
    uint64_t row, written;
} sample_writer;

static kj_status take_shots(kj_sink *sink, uint64_t row, const uint64_t *qubits, uint64_t count,
                            kj_error **error)
{
    (void)error;
    sample_writer *writer = (sample_writer *)sink;
    branch_reading *r = writer->reading;
    uint64_t before = row == writer->row ? writer->written : 0;
    kj_walk_select(&r->walk, r->walk.owners[writer->first_row + row]);
    write_samples(r, first_sample(r) + before, qubits, count);
    writer->row = row;
    writer->written = before + count;
    return KJ_OK;
}

static kj_status draw_batch(branch_reading *r, kj_error **error)
{
    kj_walk *walk = &r->walk;
    KJ_TRY(kj_walk_pack(walk, error));
    sample_writer writer = {{.take = take_shots}, r, walk->run.held.row, 0, 0};
    kj_run run = walk->run;
    run.sink = &writer.sink;
    run.batch.rows = walk->count;
    run.shots = walk->wave[*walk->batch].shots;
    kj_run_reseed(&run, kj_random_bits(walk->wave[*walk->batch].stream, 0));
    if (walk->count == 1)
        return kj_run_node(r->reader, &run, error);
    kj_quota *quotas = kj_buffer_acquire(walk->count * sizeof *quotas);
    if (!quotas)
        return kj_out_of_memory(error);
    for (uint32_t i = 0; i < walk->count; i++) {
        const kj_branch *branch = &walk->wave[walk->batch[i]];
        quotas[walk->rows[i]] = (kj_quota){{kj_random_bits(branch->stream, 0), 0}, branch->shots};
    }
    run.quotas = quotas;
    kj_status status = kj_run_node(r->reader, &run, error);
    kj_buffer_release(quotas);
    return status;
}

static kj_status sample_branches(kj_walk *walk, kj_error **error)
{
    branch_reading *r = (branch_reading *)walk;
    uint64_t shots = 0;
    uint32_t drawing = 0;
    for (uint32_t i = 0; i < walk->count; i++) {
        kj_walk_select(walk, walk->batch[i]);
        const kj_branch *branch = walk->branch;
        shots += branch->shots;
        if (first_sample(r) + branch->shots > r->room * walk->origins)
            continue;
        if (walk->program->samples_bits && (branch->stopped || !walk->program->terminals.count)) {
            write_samples(r, first_sample(r), NULL, branch->shots);
        } else {
            walk->rows[drawing] = walk->rows[i];
            walk->batch[drawing++] = walk->batch[i];
        }
    }
    walk->count = drawing;
    if (drawing)
        KJ_TRY(draw_batch(r, error));
    *r->arrived += shots;
    return KJ_OK;
}

/* Fisher-Yates, so that the order of the samples tells nothing. */
static void shuffle(const branch_reading *r, uint64_t *samples, uint64_t count, kj_stream stream)
{
    for (uint64_t i = 1; i < count; i++) {
        uint64_t *own = samples + i * r->length;
        uint64_t *other = samples + (uint64_t)(kj_random_uniform(stream, i) * (double)(i + 1)) * r->length;
        for (size_t word = 0; word < r->length; word++) {
            uint64_t moved = own[word];
            own[word] = other[word];
            other[word] = moved;
        }
    }
}

/* Gives the results of a row that no run passes, if the caller can take them. */
static kj_status reject_row(const branch_reading *r, const kj_run *row, kj_error **error)
{
    if (!row->acceptance.values)
        return kj_refuse_postselection(r->walk.refusal.b, r->walk.refusal.variant, error);
    *row->acceptance.values = 0;
    return KJ_OK;
}

/* Sets the trials of the next walk, so that about as many pass as there is room for, but seldom more. `rate`
 * is the share that is expected to. Returns their sum. */
static double plan_trials(branch_reading *r, const kj_run *row, double rate)
{
    double sum = 0, most = (double)most_trials(r->walk.node, row);
    for (uint32_t i = 0; i < r->walk.tallies; i++) {
        double wanted = (double)KJ_MIN(r->needed[i], r->room);
        double aim = fmax(wanted - 2 * sqrt(wanted), wanted / 2);
        r->trials[i] = (uint64_t)fmin(fmax(wanted, aim / rate), most);
        if (r->walk.program->alone)
            r->trials[i] = r->trials[i] && sum == 0;
        r->arrived[i] = 0;
        sum += (double)r->trials[i];
    }
    return sum;
}

static kj_stream stream_of_round(const kj_run *rows, uint32_t origin, uint64_t round)
{
    return kj_stream_branch(kj_run_stream(rows, origin), round);
}

/* Takes each tally of a walk, unless it has more shots than were wanted. That depends only on how many
 * passed, and not on what they saw, so it adds no bias. */
static kj_status take_arrivals(branch_reading *r, const kj_run *rows, uint64_t round, kj_error **error)
{
    for (uint32_t i = 0; i < r->walk.tallies; i++) {
        uint64_t count = r->arrived[i] /= r->walk.origins;
        if (!count || count > KJ_MIN(r->needed[i], r->room))
            continue;
        r->needed[i] -= count;
        for (uint32_t origin = 0; origin < r->walk.origins; origin++) {
            if (r->walk.node->readout == KJ_READ_ESTIMATES) {
                kj_result_row(rows->results[KJ_VALUES], origin)[i] += kj_result_row(r->sums, origin)[i];
                continue;
            }
            uint64_t *samples = r->samples + origin * count * r->length;
            shuffle(r, samples, count, kj_stream_branch(stream_of_round(rows, origin, round), 0));
            KJ_TRY(rows->sink->take(rows->sink, rows->batch.first_row + origin, samples, count, error));
        }
    }
    return KJ_OK;
}

/* Walks until each tally has its shots, which passed the postselections. */
static kj_status walk_with_shots(branch_reading *r, const kj_run *rows, kj_error **error)
{
    kj_walk *walk = &r->walk;
    bool estimates = walk->node->readout == KJ_READ_ESTIMATES;
    for (uint32_t i = 0; i < walk->tallies; i++)
        r->needed[i] = rows->shots;
    double started = 0, passed = 0, all = (double)rows->shots * walk->tallies;
    for (uint64_t round = 0, forks = 0;; round++) {
        double trials = plan_trials(r, rows, passed == started ? 1 : fmax(passed, 0.125) / started);
        if (trials == 0)
            break;
        for (uint32_t origin = 0; origin < rows->batch.rows; origin++)
            r->streams[origin] = kj_stream_branch(stream_of_round(rows, origin, round), 1);
        kj_run part = *rows;
        kj_run_share(&part, rows, fmin(passed, all), walk->program->postselects ? 0 : trials, all);
        if (estimates)
            memset(r->sums.values, 0, rows->batch.rows * r->length * sizeof(double));
        KJ_TRY(kj_walk_rows(walk, &part, r->trials, r->streams, error));
        KJ_TRY(take_arrivals(r, rows, round, error));
        for (uint32_t i = 0; i < walk->tallies; i++)
            passed += (double)r->arrived[i];
        started += trials;
        forks += walk->forks + walk->program->alone;
        bool hopeless =
            !walk->wave->is_chance || forks > KJ_MAX_FORKS || *r->trials == most_trials(walk->node, rows);
        if (passed == 0 && hopeless)
            return reject_row(r, rows, error);
    }
    for (uint64_t origin = 0; origin < rows->batch.rows; origin++) {
        for (size_t i = 0; estimates && i < r->length; i++)
            kj_result_row(rows->results[KJ_VALUES], origin)[i] /= (double)rows->shots;
        if (rows->acceptance.values)
            *kj_result_row(rows->acceptance, origin) = walk->prior * passed / started;
    }
    return KJ_OK;
}

/* One shot must stay one branch, so it is tried again until it passes. */
static kj_status walk_one_shot(branch_reading *r, const kj_run *row, kj_error **error)
{
    *r->trials = 1;
    *r->arrived = 0;
    for (uint64_t round = 0; !*r->arrived; round++) {
        if (round && (!r->walk.wave->is_chance || round > KJ_MAX_FORKS))
            return reject_row(r, row, error);
        *r->streams = stream_of_round(row, 0, round);
        KJ_TRY(kj_walk_rows(&r->walk, row, r->trials, r->streams, error));
    }
    return KJ_OK;
}

static kj_status walk_exactly(branch_reading *r, const kj_run *rows, kj_error **error)
{
    memset(r->kept, 0, rows->batch.rows * sizeof *r->kept);
    r->sums = rows->results[KJ_VALUES];
    KJ_TRY(kj_walk_rows(&r->walk, rows, NULL, NULL, error));
    if (*r->kept == 0)
        return reject_row(r, rows, error);
    for (size_t i = 0; r->walk.program->postselects && !is_of_state(r->walk.node) && i < r->length; i++)
        r->sums.values[i] /= *r->kept;
    for (uint64_t origin = 0; rows->acceptance.values && origin < rows->batch.rows; origin++)
        *kj_result_row(rows->acceptance, origin) = r->walk.prior * r->kept[origin];
    return KJ_OK;
}

/* Walks the rows from `*next`, which it moves past those that are done. */
static kj_status walk_rows(branch_reading *r, const kj_run *run, uint64_t *next, kj_error **error)
{
    const kj_recipe_node *node = r->walk.node;
    const kj_branching *program = kj_data_of(run->recipe, node);
    /* The samples that pass are in the order of their arrival, which a wide wave would change. */
    bool in_order = is_of_state(node) || (node->readout == KJ_READ_SAMPLES && program->postselects);
    uint64_t most = r->walk.tallies ? KJ_MIN(run->shots, KJ_MAX_FORKS) * r->walk.tallies : KJ_MAX_FORKS;
    kj_status status = kj_walk_start(&r->walk, run, in_order ? 1 : most,
                                     can_share_walks(node, run) ? run->batch.rows : 1, error);
    while (status == KJ_OK && *next < run->batch.rows) {
        kj_run rows = kj_run_slice(run, *next, r->walk.most_origins);
        if (node->readout == KJ_READ_STATE)
            rows.states += (*next * kj_amplitude_bytes(&run->context->options.settings)) << node->qubits;
        for (uint64_t row = 0; r->walk.arrive == add_branches && row < rows.batch.rows; row++)
            memset(kj_result_row(rows.results[KJ_VALUES], row), 0, r->length * sizeof(double));
        status = program->one_shot ? walk_one_shot(r, &rows, error)
                 : r->walk.tallies ? walk_with_shots(r, &rows, error)
                                   : walk_exactly(r, &rows, error);
        *next += status == KJ_OK ? rows.batch.rows : 0;
    }
    kj_walk_release(&r->walk);
    return status;
}

typedef struct probe {
    kj_walk walk;
    uint64_t unlikely;
} probe;

static kj_status weigh_probe(kj_walk *walk, kj_error **error)
{
    (void)error;
    kj_walk_select(walk, *walk->batch);
    ((probe *)walk)->unlikely += walk->branch->weight < 1.0 / 16 / KJ_MAX_FORKS ? walk->branch->shots : 0;
    return KJ_OK;
}

/* Refuses at once a row that has far too many branches. If it had few enough, those that are 16 times less
 * likely than one in KJ_MAX_FORKS would weigh under 1/16 together, so all the probes would end in such
 * branches once in 16^PROBES times. */
static kj_status probe_row(const kj_recipe_node *node, const kj_run *row, kj_error **error)
{
    probe p = {{.node = node, .tallies = 1, .arrive = weigh_probe}, 0};
    kj_run silent = *row;
    silent.span = 0;
    kj_status status = kj_walk_start(&p.walk, &silent, PROBES, 1, error);
    if (status == KJ_OK)
        status = kj_walk_rows(&p.walk, &silent, &(uint64_t){PROBES}, NULL, error);
    kj_walk_release(&p.walk);
    return status == KJ_OK && p.unlikely == PROBES ? kj_refuse_forks(error) : status;
}

static uint64_t sample_room(const kj_recipe_node *node, const kj_run *run)
{
    return KJ_MIN(run->shots, stored_shots(node, run));
}

/* What each origin keeps: its samples, or the sums of its estimates. */
static size_t stored_length(const kj_recipe_node *node, const kj_run *run)
{
    if (node->readout == KJ_READ_SAMPLES)
        return sample_room(node, run) * result_length(node, run);
    return node->readout == KJ_READ_ESTIMATES ? node->values : 0;
}

static kj_scratch_size size_scratch(const kj_recipe_node *node, const kj_run *run)
{
    double fixed = (double)result_length(node, run) + 3.0 * (tally_count(node, run) + 1);
    double each = (double)stored_length(node, run) + 1 + KJ_STREAM_DOUBLES;
    return can_share_walks(node, run) ? (kj_scratch_size){fixed, each} : (kj_scratch_size){fixed + each, 0};
}

static kj_status run_branches(const kj_recipe_node *node, const kj_run *run, double *scratch,
                              kj_error **error)
{
    const kj_branching *program = kj_data_of(run->recipe, node);
    bool samples = node->readout == KJ_READ_SAMPLES;
    uint32_t tallies = tally_count(node, run);
    branch_reading fresh = {.walk = {.node = node, .tallies = tallies, .max_forks = KJ_MAX_FORKS},
                            .reader = kj_final_reader(run->recipe, node),
                            .length = result_length(node, run),
                            .room = samples ? sample_room(node, run) : UINT64_MAX};
    fresh.walk.arrive = samples ? sample_branches : is_of_state(node) ? read_only_branch : add_branches;
    fresh.walk.most_arrivals = (uint32_t)stored_shots(node, run);
    fresh.needed = (uint64_t *)kj_take(&scratch, tallies + 1);
    fresh.trials = (uint64_t *)kj_take(&scratch, tallies + 1);
    fresh.arrived = (uint64_t *)kj_take(&scratch, tallies + 1);
    fresh.part = kj_take(&scratch, fresh.length);
    uint64_t origins = can_share_walks(node, run) ? run->batch.rows : 1;
    fresh.kept = memset(kj_take(&scratch, origins), 0, origins * sizeof *fresh.kept);
    fresh.streams = (kj_stream *)kj_take(&scratch, origins * KJ_STREAM_DOUBLES);
    fresh.sums = (kj_results){scratch, fresh.length};
    fresh.samples = (uint64_t *)scratch;

    uint64_t next = 0;
    branch_reading r = fresh;
    if (!tallies && program->depth > KJ_MAX_FORKS_LOG && !run->context->circuit->externs.count) {
        r.walk.max_forks = FEW_FORKS;
        if (walk_rows(&r, run, &next, NULL) == KJ_OK)
            return KJ_OK;
        kj_run row = kj_run_slice(run, next, 1);
        if (r.walk.forks > FEW_FORKS)
            KJ_TRY(probe_row(node, &row, error));
        r = fresh;
    }
    return walk_rows(&r, run, &next, error);
}

const kj_rule kj_branch_rule = {"branch", size_scratch, run_branches};
