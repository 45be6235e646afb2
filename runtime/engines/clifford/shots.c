/* Runs a bit program. Each slot is a bit of every shot of a BLOCK, and the blocks are shared between threads.
 * Their size follows the structure alone, and each has its own stream, so a seed repeats at any number of
 * threads.
 *
 * Where the active states are large, a block is one shot. If the backend is a device, many blocks then run
 * side by side, and stop at each stage, which they take together. */
#include <math.h>

#include "ir/channels.h"
#include "runtime/engines/clifford/engine.h"
#include "runtime/engines/tasks.h"
#include "runtime/system/buffers.h"
#include "runtime/system/memory_limits.h"
#include "support/complex_numbers.h"

/* A block's slots and states should stay in the cache. */
enum { MAX_WORDS = 32, BLOCK_WORDS = 1 << 16, BLOCK_QUBITS = 16, BLOCKS_IN_ROUND = 8, RESPITES = 64 };

/* A wave's blocks, and the words that they may take together. */
enum { WAVE_BLOCKS = 1 << 12, WAVE_WORDS = 1 << 23 };

/* A slot is a whole number of these. */
enum { LANES = 4 };
typedef uint64_t lanes __attribute__((vector_size(8 * LANES), aligned(8), may_alias));

/* That of a certain event. What it leaves to chance is 2e-22. */
static const double MOST_HAZARD = 50;

/* One STRIKE, at a row's rates. */
typedef struct channel_chances {
    double hazard; /* minus the logarithm of the chance that it spares a shot */
    uint32_t first_reach;
} channel_chances;

typedef struct shot_worker {
    uint64_t *slots, *outputs, *shots;
    kj_active_states active;
    kj_stream stream;
    double respite;            /* the hazard that is left before the next fault */
    double respites[RESPITES]; /* the later ones, which are quicker to draw together */
    uint32_t respites_left;
    uint64_t count; /* of the block's shots */
    const kj_bit_op *next;
    const channel_chances *chances; /* of the next STRIKE */
    /* In a wave: the signs of its one shot, and the slot for that shot's next outcome. */
    uint32_t signs;
    uint64_t *outcomes;
} shot_worker;

typedef struct shot_run {
    const kj_clifford_code *code;
    uint64_t words, block_shots, shot_words; /* the first is of a slot */
    double *nodes;
    double complex *rotors;
    KJ_ARRAY(channel_chances) channels;
    KJ_ARRAY(double) reaches; /* the chance of each fault or an earlier one, given any */
    shot_worker *workers;
    kj_active_wave *wave;         /* or NULL */
    uint64_t first_block, *round; /* the second is for a sink that takes its shots in order */
} shot_run;

static void size_blocks(shot_run *r)
{
    const kj_clifford_sampler *sampler = &r->code->sampler;
    r->shot_words = kj_shot_words(r->code->bits);
    uint64_t words = KJ_MAX(BLOCK_WORDS / (sampler->program.slots + 64 * r->shot_words) / LANES, 1) * LANES;
    r->block_shots =
        KJ_MIN(64 * KJ_MIN(words, MAX_WORDS), KJ_MAX(kj_bit(BLOCK_QUBITS) >> sampler->active.peak, 1));
    r->words = ((r->block_shots + 63) / 64 + LANES - 1) / LANES * LANES;
}

static uint64_t worker_words(const shot_run *r)
{
    return (r->code->sampler.program.slots + 128 * r->shot_words) * r->words;
}

bool kj_samples_remotely(const kj_context *context, uint32_t peak)
{
    return context->backend->store->extract && peak >= BLOCK_QUBITS;
}

double kj_sampler_bytes(const kj_clifford_code *code)
{
    shot_run r = {.code = code};
    size_blocks(&r);
    return (double)worker_words(&r) * sizeof(uint64_t) +
           kj_active_bytes(&code->sampler.active, r.block_shots, UINT32_MAX);
}

/* Rates and angles */

static bool add_channel(shot_run *r, const kj_op *op)
{
    const kj_angle *rates = kj_arguments(&r->code->ir, op);
    uint32_t first = (uint32_t)r->reaches.count, count = kj_angle_count(op);
    double total = 0;
    if (!KJ_RESERVE(r->reaches, count))
        return false;
    double *reaches = r->reaches.items + first;
    for (uint32_t i = 0; i < count; i++) {
        double rate = fmax(r->nodes[rates[i]], 0);
        total = op->kind == KJ_OP_MISREAD ? fmax(total, rate) : total + rate;
        reaches[i] = op->kind == KJ_OP_MISREAD ? rate : total;
    }
    for (uint32_t i = 0; total > 0 && i < count; i++)
        reaches[i] /= total;
    r->reaches.count += count;
    return KJ_PUSH(r->channels, (channel_chances){fmin(-log1p(-fmin(total, 1)), MOST_HAZARD), first});
}

static kj_status evaluate_row(shot_run *r, const kj_run *run, kj_error **error)
{
    const kj_ir *ir = &r->code->ir;
    const kj_clifford_sampler *sampler = &r->code->sampler;
    kj_evaluate_leaf(ir, run, r->nodes + ir->nodes.count + ir->elements, r->nodes);
    for (size_t i = 0; i < sampler->angles.count; i++)
        if (!isfinite(r->nodes[sampler->angles.items[i]]))
            return kj_explain(KJ_INVALID, error);
    for (size_t i = 0; i < sampler->active.terms.count; i++) {
        kj_active_term term = sampler->active.terms.items[i];
        double half = r->nodes[term.angle] * (term.negated ? -0.5 : 0.5);
        r->rotors[i] = CMPLX(cos(half), sin(half));
    }
    r->channels.count = r->reaches.count = 0;
    for (size_t i = 0; i < sampler->program.ops.count; i++) {
        const kj_bit_op *op = &sampler->program.ops.items[i];
        if (op->kind == KJ_BIT_STRIKE && !add_channel(r, &ir->ops.items[op->b]))
            return kj_out_of_memory(error);
    }
    return KJ_OK;
}

/* One block */

static double draw_respite(shot_worker *w)
{
    if (!w->respites_left)
        for (; w->respites_left < RESPITES; w->respites_left++)
            w->respites[w->respites_left] = -log(1 - kj_stream_take(&w->stream));
    return w->respites[--w->respites_left];
}

static void hit(const shot_run *r, shot_worker *w, const kj_bit_op *strike, const double *reaches,
                uint64_t shot)
{
    const kj_op *op = &r->code->ir.ops.items[strike->b];
    const uint32_t *targets = r->code->sampler.program.targets.items + strike->to;
    uint64_t *column = w->slots + shot / 64;
    uint32_t pattern = UINT32_MAX, fault = 0;
    double uniform = kj_stream_take(&w->stream);
    if (op->kind == KJ_OP_DEPOLARIZE) {
        pattern = 1 + (uint32_t)(uniform * (strike->a == 2 ? 3 : 15));
    } else if (op->kind == KJ_OP_MISREAD) {
        pattern = uniform < reaches[column[*targets * r->words] >> shot % 64 & 1];
    } else if (op->kind == KJ_OP_PAULI_CHANNEL) {
        while (fault + 1 < op->variant && reaches[fault] <= uniform)
            fault++;
        pattern = kj_arguments(&r->code->ir, op)[op->variant + fault];
    }
    for (uint32_t i = 0; i < strike->a; i++)
        column[targets[i] * r->words] ^= (uint64_t)(pattern >> i % 32 & 1) << shot % 64;
}

/* The gap to the next fault is exponential in the hazard, over all the shots and then all the channels. So
 * the time follows the faults. */
static void strike(const shot_run *r, shot_worker *w, const kj_bit_op *op, const channel_chances *chances)
{
    double hazard = chances->hazard, respite = w->respite;
    int64_t shot = 0, count = (int64_t)w->count;
    for (double period = hazard > 0 ? 1 / hazard : 0; respite < hazard * (double)(count - shot); shot++) {
        shot = KJ_MIN(shot + (int64_t)(respite * period), count - 1);
        respite = draw_respite(w);
        hit(r, w, op, r->reaches.items + chances->first_reach, (uint64_t)shot);
    }
    w->respite = respite - hazard * (double)(count - shot);
}

/* Stops at the next stage, and gives the slot for its outcomes; or NULL at the end. */
static uint64_t *run_to_stage(const shot_run *r, shot_worker *w)
{
    const kj_bit_program *program = &r->code->sampler.program;
    uint64_t stride = r->words, words = (w->count + 64 * LANES - 1) / 64 / LANES, *slots = w->slots;
    for (const kj_bit_op *op = w->next; op < program->ops.items + program->ops.count; op++) {
        if (op->kind == KJ_BIT_STRIKE) {
            strike(r, w, op, w->chances++);
            continue;
        }
        uint64_t *place = op->kind == KJ_BIT_OUTPUT ? w->outputs + op->b * stride : slots + op->to * stride;
        lanes *to = (lanes *)place;
        const lanes *a = (const lanes *)(slots + op->a / 2 * stride);
        const lanes *b = op->kind <= KJ_BIT_AND ? (const lanes *)(slots + op->b / 2 * stride) : a;
        uint64_t left = -(uint64_t)(op->a & 1), right = -(uint64_t)(op->b & 1);
        switch (op->kind) {
        case KJ_BIT_XOR:
            for (uint64_t i = 0; i < words; i++)
                to[i] = a[i] ^ b[i];
            break;
        case KJ_BIT_AND:
            for (uint64_t i = 0; i < words; i++)
                to[i] = (a[i] ^ left) & (b[i] ^ right);
            break;
        case KJ_BIT_SIGN:
            if (r->wave)
                w->signs |= (uint32_t)(a[0][0] & 1) << op->b;
            else
                kj_add_signs(&w->active, w->count, (const uint64_t *)a, kj_bit(op->b));
            break;
        case KJ_BIT_COIN:
            for (uint64_t i = 0; i < LANES * words; i++)
                place[i] = kj_stream_take_bits(&w->stream);
            break;
        case KJ_BIT_STAGE: w->next = op + 1; return place;
        default:
            for (uint64_t i = 0; i < words; i++)
                to[i] = a[i] ^ left;
        }
    }
    return NULL;
}

static kj_status run_program(const shot_run *r, shot_worker *w, const kj_run *run, kj_error **error)
{
    enum { SLOW_STAGE_QUBITS = 14 };
    for (uint64_t *outcomes; (outcomes = run_to_stage(r, w));) {
        if (w->active.part->peak >= SLOW_STAGE_QUBITS)
            KJ_TRY(kj_run_poll(run, error));
        kj_run_active_stage(&w->active, w->next[-1].b, w->count, &w->stream, outcomes);
    }
    return KJ_OK;
}

static inline void exchange(lanes *low, lanes *high, uint64_t count, unsigned shift, uint64_t mask)
{
    for (uint64_t i = 0; i < count; i++) {
        lanes moved = (low[i] >> shift ^ high[i]) & mask;
        low[i] ^= moved << shift;
        high[i] ^= moved;
    }
}

/* From a row for each bit to a row for each shot, 64 by 64 at a time. It leaves the outputs 0. */
static void transpose(const shot_run *r, const shot_worker *w, uint64_t *shots)
{
    uint64_t words = r->words;
    for (uint64_t group = 0; group < r->shot_words; group++) {
        uint64_t *rows = w->outputs + 64 * group * words, mask = UINT32_MAX;
        for (unsigned shift = 32; shift; shift /= 2, mask ^= mask << shift)
            for (uint64_t row = 0; row < 64; row += 2 * shift)
                exchange((lanes *)(rows + row * words), (lanes *)(rows + (row + shift) * words),
                         shift * words / LANES, shift, mask);
        for (uint64_t shot = 0; shot < w->count; shot++)
            shots[shot * r->shot_words + group] = rows[shot % 64 * words + shot / 64];
        memset(rows, 0, 64 * words * sizeof *rows);
    }
}

static bool start_worker(const shot_run *r, shot_worker *w, const kj_run *run)
{
    const kj_clifford_sampler *sampler = &r->code->sampler;
    w->active = (kj_active_states){.part = &sampler->active, .rotors = r->rotors, .explores = run->explores};
    w->slots = kj_allocate(worker_words(r), sizeof *w->slots);
    if (!w->slots)
        return false;
    w->outputs = w->slots + sampler->program.slots * r->words;
    w->shots = w->outputs + 64 * r->shot_words * r->words;
    return r->wave || !sampler->active.stages.count ||
           kj_active_states_start(&w->active, r->block_shots, run->shots);
}

/* False if memory ran out. */
static bool start_block(const shot_run *r, shot_worker *w, const kj_run *run, uint64_t block)
{
    if (!w->slots && !start_worker(r, w, run))
        return false;
    w->count = KJ_MIN(r->block_shots, run->shots - block * r->block_shots);
    w->stream = kj_stream_branch(kj_run_stream(run, 0), block);
    w->respites_left = 0;
    w->respite = draw_respite(w);
    w->next = r->code->sampler.program.ops.items;
    w->chances = r->channels.items;
    w->signs = 0;
    if (w->active.places)
        kj_active_states_restart(&w->active, w->count);
    return true;
}

static kj_status run_block(void *context, const kj_run *run, uint64_t index, uint32_t worker,
                           kj_error **error)
{
    const shot_run *r = context;
    shot_worker w = r->workers[worker]; /* a copy, since neighbours would share a cache line */
    uint64_t block = r->first_block + index, first = block * r->block_shots;
    kj_status status = start_block(r, &w, run, block) ? KJ_OK : kj_out_of_memory(error);
    if (status == KJ_OK)
        status = run_program(r, &w, run, error);
    if (status == KJ_OK)
        transpose(r, &w, r->round ? r->round + index * r->block_shots * r->shot_words : w.shots);
    if (status == KJ_OK && !r->round)
        run->sink->put(run->sink, run->batch.first_row, first, w.shots, w.count);
    r->workers[worker] = w;
    return status;
}

/* A wave of blocks, each with a worker of its own */

/* Takes a block to its next stage, or else to its end. */
static void advance_block(void *context, uint64_t index, uint32_t worker)
{
    (void)worker;
    const shot_run *r = context;
    shot_worker *w = &r->workers[index];
    w->outcomes = run_to_stage(r, w);
    if (w->outcomes) {
        r->wave->shots[index].signs = w->signs;
        r->wave->shots[index].uniform = kj_stream_take(&w->stream);
        w->signs = 0;
    } else {
        transpose(r, w, r->round + index * r->shot_words);
    }
}

/* It may lower the count. */
static kj_status run_wave(shot_run *r, const kj_run *run, uint64_t *count, kj_error **error)
{
    kj_active_wave *wave = r->wave;
    kj_run quiet = *run;
    quiet.span = 0;
    for (uint64_t i = 0; i < *count; i++)
        if (!start_block(r, &r->workers[i], run, r->first_block + i))
            return kj_out_of_memory(error);
    for (wave->count = *count;; *count = wave->count) {
        KJ_TRY(kj_run_poll(&quiet, error));
        run->team.machine->parallel(run->team.threads, wave->count, advance_block, r);
        if (!r->workers->outcomes)
            return KJ_OK;
        KJ_TRY(kj_run_wave_stage(wave, run, r->workers->next[-1].b, error));
        for (uint64_t i = 0; i < wave->count; i++)
            *r->workers[i].outcomes = wave->shots[i].outcome;
    }
}

/* All the blocks */

static kj_status run_rounds(shot_run *r, const kj_run *run, uint32_t threads, uint64_t step, kj_error **error)
{
    uint64_t blocks = (run->shots - 1) / r->block_shots + 1, count = step;
    KJ_TRY(evaluate_row(r, run, error));
    for (r->first_block = 0; r->first_block < blocks; r->first_block += count) {
        uint64_t done = r->first_block * r->block_shots;
        /* The shots that a wave drops are wasted, so the next is not much larger than what was left. */
        count = KJ_MIN(KJ_MIN(step, 2 * count), blocks - r->first_block);
        kj_run part = *run;
        kj_run_share(&part, run, (double)r->first_block, (double)count, (double)blocks);
        KJ_TRY(r->wave ? run_wave(r, &part, &count, error)
                       : kj_run_tasks(&part, threads, count, run_block, r, error));
        if (r->round)
            KJ_TRY(run->sink->take(run->sink, run->batch.first_row, r->round,
                                   KJ_MIN(count * r->block_shots, run->shots - done), error));
    }
    return KJ_OK;
}

static uint32_t count_workers(const shot_run *r, const kj_run *run, uint64_t blocks)
{
    if (r->wave)
        return (uint32_t)KJ_MIN(KJ_MIN(blocks, WAVE_BLOCKS), KJ_MAX(WAVE_WORDS / worker_words(r), 1));
    uint32_t threads = run->context->group ? 1 : (uint32_t)KJ_MIN(run->team.threads, blocks);
    while (threads > 1 && kj_check_memory(threads * kj_sampler_bytes(r->code), "", NULL) != KJ_OK)
        threads /= 2;
    return threads;
}

kj_status kj_sample_clifford(const kj_clifford_code *code, const kj_run *run, kj_error **error)
{
    const kj_ir *ir = &code->ir;
    shot_run r = {.code = code, .rotors = kj_allocate(code->sampler.active.terms.count, sizeof *r.rotors)};
    kj_active_wave wave = {.part = &code->sampler.active, .rotors = r.rotors};
    r.wave = kj_samples_remotely(run->context, wave.part->peak) ? &wave : NULL;
    size_blocks(&r);
    uint64_t blocks = (run->shots - 1) / r.block_shots + 1;
    uint32_t workers = count_workers(&r, run, blocks);
    bool puts = run->sink->put && !r.wave;
    uint64_t step = puts ? blocks : r.wave ? workers : KJ_MIN(blocks, (uint64_t)BLOCKS_IN_ROUND * workers);
    r.nodes = kj_allocate(ir->nodes.count + ir->elements + ir->numbers.count, sizeof *r.nodes);
    r.workers = kj_allocate(workers, sizeof *r.workers);
    r.round = puts ? NULL : kj_buffer_acquire(step * r.block_shots * r.shot_words * sizeof *r.round);
    kj_status status =
        r.nodes && r.rotors && r.workers && (r.round || puts) ? KJ_OK : kj_out_of_memory(error);
    if (status == KJ_OK && r.wave)
        status = kj_active_wave_start(&wave, run->context, workers, error);
    for (uint64_t row = 0; status == KJ_OK && row < run->batch.rows; row++) {
        kj_run own = kj_run_slice(run, row, 1);
        status = run_rounds(&r, &own, workers, step, error);
        for (uint32_t i = 0; i < workers; i++) {
            kj_active_states_release(&r.workers[i].active);
            kj_free(r.workers[i].slots);
            r.workers[i] = (shot_worker){0};
        }
    }
    if (r.wave)
        kj_active_wave_release(&wave, run->context);
    void *const owned[] = {r.nodes, r.rotors, r.workers, r.channels.items, r.reaches.items};
    for (size_t i = 0; i < KJ_LENGTH(owned); i++)
        kj_free(owned[i]);
    kj_buffer_release(r.round);
    return status;
}
