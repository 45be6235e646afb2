/* The mpi backend: it shards a fragment, has the cpu backend run each segment, and exchanges between them. */
#include <stdio.h>
#include <string.h>

#include "backends/mpi/join.h"
#include "backends/mpi/store.h"
#include "backends/native.h"
#include "ir/structure.h"
#include "ir/tables.h"

static const kj_host *host;
static _Atomic(const kj_native *) cpu;

typedef struct segment_code {
    kj_fragment fragment;
    void *compiled;
} segment_code;

/* What one rank runs, for one size of shard. */
typedef struct rank_code {
    struct rank_code *next;
    uint32_t number;
    const kj_settings *settings;
    kj_sharding sharding;
    segment_code *segments;
} rank_code;

/* Runs happen within a call of the API, so MPI's lock guards the list. */
typedef struct sharded_code {
    const kj_fragment *fragment;
    void *whole; /* for a state too small to divide */
    uint64_t digest;
    rank_code *codes;
} sharded_code;

static void free_code(rank_code *code)
{
    for (size_t i = 0; code->segments && i < code->sharding.segments.count; i++) {
        if (code->segments[i].compiled)
            cpu->release(code->segments[i].compiled);
        kj_ir_release(&code->segments[i].fragment.ir);
    }
    kj_free(code->segments);
    kj_sharding_release(&code->sharding);
    kj_free(code);
}

static void release(void *compiled)
{
    sharded_code *p = compiled;
    for (rank_code *code; (code = p->codes);) {
        p->codes = code->next;
        free_code(code);
    }
    cpu->release(p->whole);
    kj_free(p);
}

static kj_status compile(const kj_native *self, kj_fragment *fragment, void **compiled, kj_error **error)
{
    (void)self;
    const kj_native *found;
    KJ_TRY(host->find_backend("cpu", &found, error));
    cpu = found;
    uint64_t uses[] = {fragment->flags, fragment->settings.single, fragment->settings.disabled,
                       kj_ir_digest(&fragment->ir, &kj_no_lists).low};
    sharded_code *made = kj_allocate(1, sizeof *made);
    if (made)
        *made = (sharded_code){fragment, .digest = kj_hash(uses, sizeof uses).low};
    kj_status status = made ? found->compile(found, fragment, &made->whole, error) : kj_out_of_memory(error);
    if (status == KJ_OK)
        *compiled = made;
    else
        kj_free(made);
    return status;
}

static bool add_segment(void *context, size_t index, kj_ir *ir, uint32_t flags, kj_absence absent)
{
    rank_code *code = context;
    segment_code *segment = &code->segments[index];
    segment->fragment = (kj_fragment){*ir, *code->settings, flags, absent};
    return cpu->compile(cpu, &segment->fragment, &segment->compiled, NULL) == KJ_OK;
}

/* NULL if memory ran out. */
static const rank_code *find_code(sharded_code *p, kj_portion portion, kj_usage *usage)
{
    for (const rank_code *code = p->codes; code; code = code->next)
        if (code->sharding.local_qubits == portion.qubits && code->number == portion.number)
            return code;
    uint64_t started = kj_now();
    const kj_fragment *whole = p->fragment;
    rank_code *code = kj_allocate(1, sizeof *code);
    if (!code)
        return NULL;
    *code = (rank_code){p->codes, portion.number, .settings = &whole->settings};
    if (kj_shard(&whole->ir, &whole->settings, whole->flags, portion.qubits, &code->sharding))
        code->segments = kj_allocate(code->sharding.segments.count, sizeof *code->segments);
    if (!code->segments || !kj_sharding_localize(&code->sharding, portion.number, add_segment, code)) {
        free_code(code);
        return NULL;
    }
    p->codes = code;
    usage->plan += kj_now() - started;
    usage->compile += kj_now() - started;
    return code;
}

/* Ranks with different values would compute nonsense together, so those are part of what they agree on. */
static uint64_t digest_job(const sharded_code *p, const kj_work *work)
{
    const kj_batch *batch = &work->batch;
    size_t numbers = p->fragment->ir.numbers.count;
    uint64_t digest =
        p->digest + batch->rows + (numbers ? kj_hash(work->numbers, numbers * sizeof(double)).low : 0);
    const kj_ir *ir = &p->fragment->ir;
    for (const kj_op *op = ir->ops.items; op != ir->ops.items + ir->ops.count; op++) {
        const void *table =
            kj_has_table(op) ? work->tables[(size_t)work->numbers[*kj_arguments(ir, op)]] : NULL;
        digest += table ? kj_hash(table, kj_table_bytes(table)).low : 0;
    }
    for (const kj_binding *b = batch->bindings; b != batch->bindings + batch->binding_count; b++)
        for (uint64_t row = 0; b->count && row < (b->stride ? batch->rows : 1); row++)
            digest = 3 * digest +
                     kj_hash(b->values + (batch->first_row + row) * b->stride, b->count * sizeof(double)).low;
    return digest;
}

typedef struct row_run {
    const kj_job *job;
    const rank_code *code;
    kj_portion portion;
    uint64_t row;
    kj_held shard;
    double *part; /* the outputs of one segment */
} row_run;

static kj_status run_segment(const row_run *r, size_t index, kj_error **error)
{
    const kj_segment *segment = &r->code->sharding.segments.items[index];
    const segment_code *code = &r->code->segments[index];
    kj_job job = {&code->fragment, r->job->work, r->job->usage, false, NULL};
    for (size_t i = 0; i < segment->transfer_count; i++)
        KJ_TRY(kj_run_transfer(&job.work.team, r->shard,
                               &r->code->sharding.transfers.items[segment->first_transfer + i], error));
    job.work.batch = kj_batch_slice(job.work.batch, r->row, 1);
    job.work.batch.initial = job.work.states = r->shard.states;
    job.work.batch.initial_stride = 0;
    job.work.outputs = r->part;
    KJ_TRY(cpu->run(code->compiled, &job, error));
    /* Ranks that differ only in unused slots have computed the same. */
    uint32_t count = job.work.team.group->rank & ~segment->used_slots ? 0 : code->fragment.ir.outputs;
    for (uint32_t i = 0; i < count; i++)
        r->job->work.outputs[r->row * count + i] += r->part[i];
    return KJ_OK;
}

static double weigh_segment(const kj_segment *segment)
{
    return (double)(segment->task_count + 1) * (double)kj_bit(kj_count_bits(segment->present_after));
}

static kj_status run_row(const row_run *r, double start, double span, kj_error **error)
{
    const kj_sharding *sharding = &r->code->sharding;
    const kj_work *work = &r->job->work;
    kj_watch *watch = work->team.watch;
    double total = 0;
    for (size_t i = 0; i < sharding->segments.count; i++)
        total += weigh_segment(&sharding->segments.items[i]);
    /* From all zeros, only the lanes are set: the births fill in the rest. */
    const char *initial = kj_batch_initial(&work->batch, r->row);
    kj_held lanes = {r->shard.states, 0, KJ_LANE_CELLS, r->shard.single, 0};
    if (!initial)
        KJ_TRY(host->host_store->upload(&work->team, lanes, NULL, error));
    else if (!r->job->held || work->batch.initial != work->states)
        KJ_TRY(host->host_store->upload(&work->team, r->shard, initial + r->portion.number * r->portion.bytes,
                                        error));
    for (size_t i = 0; i < sharding->segments.count; i++) {
        watch->start = start;
        start += watch->span = span * weigh_segment(&sharding->segments.items[i]) / total;
        KJ_TRY(run_segment(r, i, error));
    }
    return KJ_OK;
}

/* A state that the caller wants in host memory is run in its place there, and then gathered. */
static kj_status run_rows(row_run *r, char *own_shard, kj_error **error)
{
    const kj_work *work = &r->job->work;
    kj_portion portion = r->portion;
    double start = work->team.watch->start, span = work->team.watch->span, rows = (double)work->batch.rows;
    bool gathers = work->states && !r->job->held;
    for (; r->row < work->batch.rows; r->row++) {
        char *state = own_shard
                          ? own_shard
                          : (char *)work->states + r->row * portion.bytes * (gathers ? portion.shards : 1);
        r->shard.states = state + (gathers ? portion.number * portion.bytes : 0);
        KJ_TRY(run_row(r, start + span * (double)r->row / rows, span / rows, error));
        if (gathers)
            KJ_TRY(kj_gather_shards(work->team.group, portion, state, error));
    }
    work->team.watch->start = start;
    work->team.watch->span = span;
    return KJ_OK;
}

static kj_status run_sharded(sharded_code *p, const kj_job *job, kj_portion portion, kj_error **error)
{
    const kj_work *work = &job->work;
    const kj_machine *machine = work->team.machine;
    row_run r = {job, find_code(p, portion, job->usage), portion,
                 .shard = {NULL, 0, portion.qubits, p->fragment->settings.single}};
    if (!r.code)
        return kj_out_of_memory(error);
    for (size_t i = 0; !work->batch.rows && i < r.code->sharding.segments.count; i++)
        KJ_TRY(cpu->run(r.code->segments[i].compiled,
                        &(kj_job){&r.code->segments[i].fragment, *work, job->usage, false, NULL}, error));
    if (!work->batch.rows)
        return KJ_OK;
    size_t outputs = p->fragment->ir.outputs;
    if (outputs)
        memset(work->outputs, 0, work->batch.rows * outputs * sizeof(double));
    char *own_shard = work->states ? NULL : machine->acquire(portion.bytes);
    r.part = machine->acquire(outputs * sizeof(double));
    kj_status status =
        r.part && (work->states || own_shard) ? run_rows(&r, own_shard, error) : kj_out_of_memory(error);
    machine->release(r.part);
    machine->release(own_shard);
    return status;
}

static kj_status run(void *compiled, kj_job *job, kj_error **error)
{
    sharded_code *p = compiled;
    const kj_work *work = &job->work;
    const kj_group *group = work->team.group;
    job->summation = NULL; /* the ranks add up every row */
    kj_portion portion = kj_portion_of(group, p->fragment->ir.qubits, p->fragment->settings.single);
    if (work->batch.rows)
        KJ_TRY(kj_link_meet(group, digest_job(p, work), error));
    KJ_TRY(portion.shards > 1 ? run_sharded(p, job, portion, error) : cpu->run(p->whole, job, error));
    size_t outputs = work->batch.rows * p->fragment->ir.outputs;
    return outputs ? kj_add_shards(&work->team, portion, outputs, work->outputs, outputs, error) : KJ_OK;
}

/* The runtime itself describes how a fragment is sharded, so these two tell of it as one process would run
 * it. */
static kj_status emit(void *compiled, const kj_emission *emission, kj_text *text, kj_error **error)
{
    return cpu->emit(((sharded_code *)compiled)->whole, emission, text, error);
}

static kj_status add_cost(void *compiled, kj_cost *cost, kj_error **error)
{
    return cpu->cost(((sharded_code *)compiled)->whole, cost, error);
}

kj_status kj_native_entry(const kj_host *runtime, const kj_native **backend, kj_error **error)
{
    (void)error;
    static char description[128];
    static kj_native mpi = {
        .version = PACKAGE_VERSION,
        .compile = compile,
        .run = run,
        .release = release,
        .emit = emit,
        .cost = add_cost,
        .description = description,
        .join = kj_join,
    };
    host = runtime;
    kj_reallocate = *host->reallocate;
    kj_thread_budget = *host->thread_budget;
    mpi.store = kj_make_sharded_store(host->host_store);
    char version[MPI_MAX_LIBRARY_VERSION_STRING] = "MPI";
    MPI_Get_library_version(version, &(int){0});
    snprintf(description, sizeof description, "the cpu backend on each rank's shard, through %.*s",
             (int)strcspn(version, ",\n"), version);
    *backend = &mpi;
    return KJ_OK;
}
