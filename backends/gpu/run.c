/* A group is the rows of a batch that share each launch. The host binds a stage's tables for all of them
 * while the device is still running the stage before. In a traced call, the device binds them instead, for
 * every stage before the first. */
#include "backends/gpu/run.h"

#include <string.h>

#include "backends/gpu/memory.h"
#include "backends/gpu/shares.h"
#include "backends/gpu/tape.h"
#include "backends/gpu/traced_tables.h"
#include "backends/gpu/wide.h"
#include "execute/stage.h"
#include "support/bits.h"

/* A group stays within these and KJ_GPU_BATCH_BYTES, unless it is one row. */
enum {
    GROUP_HOST_BYTES = 1 << 26,
    TRACED_BYTES = 1 << 26,
    MOST_BLOCK_BITS = 24,
    PARALLEL_ROWS = 16,
};

typedef struct device_run {
    const kj_gpu_plan *lowered;
    const kj_plan *plan;
    const kj_loaded_slot *kernels;
    const kj_work *work;
    const kj_variant *variant;
    kj_queue q;
    uint64_t state_bytes, binder_bytes;
    uint64_t table_bytes; /* the most of any stage, for one row */
    uint64_t most_rows, message_bytes;
    kj_share_span results;
    bool in_place; /* the caller's states are on the device */

    char *binders, *message; /* on the host; a message is a stage and its tables */
    kj_address states, tables;
    kj_shares shares;

    /* Of a traced call. `bound` has every distinct stage, and then every table of each row. */
    kj_gpu_tape tape;
    kj_address bound;
    uint64_t stage_bytes; /* each has this much room there */

    /* Of the group, and the stage. */
    uint64_t first_row, rows;
    const kj_stage *stage;
    const kj_gpu_stage *lowered_stage;
    atomic_bool invalid;
} device_run;

static const kj_gpu_stage *find_stage(const kj_gpu_plan *plan, size_t index)
{
    uint32_t number = plan->stage_numbers[index];
    return number == KJ_NOT_FOUND ? NULL : kj_gpu_distinct_stage(plan, number);
}

static uint64_t shares_of_block(const kj_gpu_stage *stage)
{
    return (uint64_t)stage->result_count << (stage->thread_bits - KJ_WARP_BITS);
}

static uint32_t most_block_bits(const kj_gpu_stage *stage)
{
    return KJ_MIN(kj_highest(KJ_MOST_SHARES / KJ_MAX(shares_of_block(stage), 1)), MOST_BLOCK_BITS);
}

/* A launch has whole rows or, of one row, 2^this tiles. */
static uint32_t launch_bits(const kj_gpu_stage *stage)
{
    return KJ_MIN(stage->tile_count_bits, most_block_bits(stage));
}

static bool takes_one_launch(const kj_gpu_stage *stage)
{
    return launch_bits(stage) == stage->tile_count_bits;
}

/* Of one launch. */
static kj_share_span shares_of(const kj_gpu_stage *stage)
{
    uint32_t warp_bits = launch_bits(stage) + stage->thread_bits - KJ_WARP_BITS;
    return (kj_share_span){stage->result_count, stage->result_count ? warp_bits : 0};
}

/* Whether a stage can run before the shares that are waiting have been summed. */
static bool can_follow(kj_share_span waiting, const kj_gpu_stage *stage, uint64_t rows)
{
    return takes_one_launch(stage) &&
           kj_count_shares(kj_join_shares(waiting, shares_of(stage)), rows) <= KJ_MOST_SHARES;
}

/* The interpreter reads a first real even for an action that has no table. */
static uint64_t table_room(const kj_plan *plan, uint32_t coefficient_bytes)
{
    return kj_align(coefficient_bytes + kj_real_bytes(plan->layout));
}

static void measure(device_run *r)
{
    const kj_plan *plan = r->plan;
    const kj_trace *trace = r->work->trace;
    uint64_t result_bytes = plan->results.count * sizeof(double), rows = r->work->batch.rows;
    r->state_bytes = (uint64_t)2 * kj_real_bytes(plan->layout) << plan->state_qubits;
    rows = KJ_MIN(rows, KJ_GPU_BATCH_BYTES / r->state_bytes);
    if (trace) {
        rows = KJ_MIN(rows, TRACED_BYTES / (trace->tape.ops.count * sizeof(double) +
                                            plan->stages.count * r->table_bytes));
    } else {
        r->binder_bytes = kj_align(sizeof(kj_binder) + kj_angles_bytes(plan) + plan->sweeps_at_once);
        rows = KJ_MIN(rows, GROUP_HOST_BYTES / (r->table_bytes + r->binder_bytes + result_bytes));
    }
    for (size_t i = 0; i < plan->stages.count; i++) {
        const kj_gpu_stage *stage = find_stage(r->lowered, i);
        if (!stage)
            continue;
        rows = KJ_MIN(rows, kj_bit(most_block_bits(stage)) >> stage->tile_count_bits);
        r->stage_bytes = KJ_MAX(r->stage_bytes, stage->bytes);
        r->results = kj_join_shares(r->results, shares_of(stage));
    }
    r->most_rows = KJ_MAX(rows, 1);
    for (size_t i = 0; i < plan->wides.count; i++) {
        kj_wide_room room = kj_gpu_fit_wide(&plan->wides.items[i], r->work, plan->layout.single, r->most_rows,
                                            GROUP_HOST_BYTES);
        r->most_rows = room.rows;
        r->message_bytes = KJ_MAX(r->message_bytes, room.bytes);
    }
    if (!trace) {
        uint64_t bytes = KJ_MAX(r->stage_bytes + r->most_rows * r->table_bytes, r->most_rows * result_bytes);
        r->message_bytes = KJ_MAX(r->message_bytes, bytes);
    }
}

static kj_binder *binder_of(const device_run *r, uint64_t row)
{
    return (kj_binder *)(r->binders + row * r->binder_bytes);
}

static void start_binder(void *context, uint64_t row, uint32_t worker)
{
    (void)worker;
    device_run *r = context;
    kj_binder *binder = binder_of(r, row);
    kj_work work = *r->work;
    work.batch = kj_batch_slice(work.batch, r->first_row + row, 1);
    binder->numbers = work.numbers = kj_work_numbers(r->work, r->first_row + row);
    binder->careful = (bool *)(binder + 1) + kj_angles_bytes(r->plan);
    r->variant->start(binder);
    if (!kj_angles_start(&binder->angles, r->plan, &work, kj_double_128.trigonometry, binder + 1))
        r->invalid = true;
}

static void bind_row(void *context, uint64_t row, uint32_t worker)
{
    (void)worker;
    const device_run *r = context;
    kj_binder *binder = binder_of(r, row);
    binder->coefficients = r->message + (r->lowered_stage ? r->lowered_stage->bytes : 0) +
                           row * table_room(r->plan, r->stage->coefficient_bytes);
    r->variant->bind(r->plan, r->stage, binder);
}

static void for_each_row(device_run *r, kj_task task)
{
    const kj_team *team = &r->work->team;
    team->machine->parallel(r->rows < PARALLEL_ROWS ? 1 : team->threads, r->rows, task, r);
}

/* From all zeros, only the first amplitude is set: the plan's births fill in the rest. */
static void start_states(device_run *r)
{
    const kj_batch *batch = &r->work->batch;
    uint64_t bytes = r->state_bytes;
    if (!batch->initial) {
        kj_queue_each(&r->q, KJ_GPU_START,
                      &(kj_gpu_arguments){{r->states}, {r->rows, 0, r->plan->state_qubits}});
    } else if (r->in_place && kj_batch_initial(batch, 0) == r->work->states) {
        return;
    } else if (batch->initial_stride == bytes) {
        kj_queue_write(&r->q, r->states, kj_batch_initial(batch, r->first_row), r->rows * bytes);
    } else {
        uint64_t written = batch->initial_stride ? r->rows : 1;
        for (uint64_t row = 0; row < written; row++)
            kj_queue_write(&r->q, kj_address_after(r->states, row * bytes),
                           kj_batch_initial(batch, r->first_row + row), bytes);
        for (; written < r->rows; written *= 2)
            kj_queue_copy(&r->q, kj_address_after(r->states, written * bytes), r->states,
                          KJ_MIN(written, r->rows - written) * bytes);
    }
}

/* Whether a shear or a mesh would overflow in some row, so that the stage must be interpreted. */
static bool needs_care(const device_run *r)
{
    for (uint64_t row = 0; row < r->rows; row++)
        if (memchr(binder_of(r, row)->careful, true, r->stage->sweep_count))
            return true;
    return false;
}

/* The stage is at `place`. Its first row's tables are `offset` bytes on, and each row's `stride` more. */
static void run_tiles(device_run *r, kj_loaded_kernel *kernel, kj_address place, uint64_t offset,
                      uint64_t stride)
{
    const kj_gpu_stage *stage = r->lowered_stage;
    uint64_t blocks = r->rows << launch_bits(stage);
    kj_share_span span = shares_of(stage);
    kj_grid grid = {blocks, kernel ? kj_gpu_own_thread_bits(stage) : stage->thread_bits,
                    stage->scratch_bytes};
    if (!can_follow(r->shares.span, stage, r->rows))
        kj_queue_sum_shares(&r->q, &r->shares, r->rows, false);
    for (uint64_t first = 0; first < r->rows << stage->tile_count_bits; first += blocks) {
        kj_address shares = kj_place_shares(&r->shares, r->stage->first_result, span, r->rows);
        kj_queue_launch(
            &r->q, KJ_GPU_INTERPRET, kernel, grid,
            &(kj_gpu_arguments){{r->states, place, shares},
                                {first, r->state_bytes, stride, r->rows << span.warp_bits, offset}});
        if (!takes_one_launch(stage))
            kj_queue_sum_shares(&r->q, &r->shares, r->rows, first > 0);
    }
}

/* From the totals, once they have arrived. */
static void add_outputs(const device_run *r)
{
    const kj_plan *plan = r->plan;
    const double *totals = (const double *)r->message;
    double *outputs = r->work->outputs + r->first_row * plan->outputs;
    memset(outputs, 0, r->rows * plan->outputs * sizeof *outputs);
    for (size_t i = 0; i < plan->results.count; i++)
        for (uint64_t row = 0; row < r->rows; row++)
            outputs[row * plan->outputs + plan->results.items[i]] += *totals++;
}

static uint64_t first_bound_table(const device_run *r)
{
    return r->lowered->stages.ends.count * r->stage_bytes;
}

static void send_trace(device_run *r)
{
    r->tape = kj_queue_send_tape(&r->q, &r->work->trace->tape, r->most_rows);
    r->bound =
        kj_queue_borrow(&r->q, first_bound_table(r) + r->most_rows * r->plan->stages.count * r->table_bytes);
    for (uint32_t i = 0; i < r->lowered->stages.ends.count; i++) {
        const kj_gpu_stage *stage = kj_gpu_distinct_stage(r->lowered, i);
        kj_queue_send(&r->q, kj_address_after(r->bound, i * r->stage_bytes), stage, stage->bytes);
    }
}

/* The group's part of one of the caller's arrays. */
static kj_gpu_rows rows_of(const device_run *r, const double *array, uint32_t count)
{
    uint64_t bytes = count * sizeof *array;
    return (kj_gpu_rows){{(void *)array, r->first_row * bytes}, bytes, sizeof *array};
}

static void bind_on_device(device_run *r)
{
    const kj_trace *trace = r->work->trace;
    kj_gpu_rows tables = {kj_address_after(r->bound, first_bound_table(r)),
                          r->plan->stages.count * r->table_bytes, 1};
    kj_queue_run_tape(&r->q, &r->tape, KJ_TAPE_PARAMETERS, r->rows,
                      rows_of(r, trace->parameters, trace->parameter_count), tables);
    kj_queue_run_tape(&r->q, &r->tape, KJ_TAPE_COTANGENTS, r->rows,
                      rows_of(r, trace->cotangents, trace->cotangent_count), tables);
}

static void run_stage(device_run *r, size_t index)
{
    const kj_plan *plan = r->plan;
    uint32_t number = r->lowered->stage_numbers[index];
    const kj_gpu_stage *stage = r->lowered_stage = find_stage(r->lowered, index);
    if (!r->work->trace)
        for_each_row(r, bind_row);
    if (r->stage->wide) {
        kj_queue_wide(
            &r->q, &plan->wides.items[r->stage->wide - 1], r->work,
            &(kj_wide_place){r->states, r->tables, r->first_row, r->rows, r->state_bytes, r->message});
    } else if (stage && r->work->trace) {
        uint64_t place = number * r->stage_bytes;
        run_tiles(r, r->kernels[number], kj_address_after(r->bound, place),
                  first_bound_table(r) + index * r->table_bytes - place, plan->stages.count * r->table_bytes);
    } else if (stage) {
        memcpy(r->message, stage, stage->bytes);
        uint64_t stride = table_room(plan, r->stage->coefficient_bytes);
        kj_queue_send(&r->q, r->tables, r->message, stage->bytes + r->rows * stride);
        run_tiles(r, needs_care(r) ? NULL : r->kernels[number], r->tables, stage->bytes, stride);
    }
}

static void run_group(device_run *r)
{
    const kj_plan *plan = r->plan;
    const kj_trace *trace = r->work->trace;
    if (trace)
        bind_on_device(r);
    else
        for_each_row(r, start_binder);
    if (r->invalid)
        r->q.status = kj_explain(KJ_INVALID, r->q.error);
    start_states(r);
    for (size_t i = 0; r->q.status == KJ_OK && i < plan->stages.count; i++) {
        r->stage = &plan->stages.items[i];
        double done = (double)r->first_row + (double)r->rows * r->stage->work_before / KJ_MAX(plan->work, 1);
        if (kj_watch_poll(r->work->team.watch, done / (double)r->work->batch.rows))
            r->q.status = kj_explain(KJ_CANCELLED, r->q.error);
        run_stage(r, i);
    }
    kj_queue_sum_shares(&r->q, &r->shares, r->rows, false);
    if (trace)
        kj_queue_run_tape(&r->q, &r->tape, KJ_TAPE_TOTALS, r->rows,
                          (kj_gpu_rows){r->shares.totals, sizeof(double), r->rows * sizeof(double)},
                          rows_of(r, trace->results, trace->result_count));
    else
        kj_queue_receive_sums(&r->q, (double *)r->message, r->shares.totals, plan->results.count * r->rows);
    if (r->work->states && !r->in_place)
        kj_queue_read(&r->q, (char *)r->work->states + r->first_row * r->state_bytes, r->states,
                      r->rows * r->state_bytes);
    if (trace || !plan->outputs)
        return;
    kj_queue_wait(&r->q);
    if (r->q.status == KJ_OK)
        add_outputs(r);
}

kj_status kj_gpu_run(const kj_tiered_plan *tiered, const kj_job *job, kj_error **error)
{
    const kj_plan *plan = tiered->plan;
    const kj_work *work = &job->work;
    bool single = plan->layout.single;
    const kj_variant *variant = single ? &kj_gpu_single_binder : &kj_gpu_double_binder;
    device_run r = {(const kj_gpu_plan *)plan, plan, tiered->kernels, work, variant, .in_place = job->held};
    if (work->states && !job->held)
        KJ_TRY(kj_gpu_store.locate(work->states, &r.in_place, error));
    if (work->states && !r.in_place)
        KJ_TRY(kj_gpu_check_states(plan->qubits, kj_amplitude_bytes(&job->fragment->settings), 1, error));
    r.table_bytes = table_room(plan, plan->coefficient_bytes);
    if (work->trace) {
        kj_trace_tables(plan, work->numbers, r.table_bytes, work->trace);
        KJ_TRY(kj_tape_check(&work->trace->tape, error));
    }
    measure(&r);
    r.q = kj_queue_begin(&work->team, single, job->usage, error);
    r.states =
        r.in_place ? (kj_address){work->states, 0} : kj_queue_borrow(&r.q, r.most_rows * r.state_bytes);
    r.tables = kj_queue_borrow(&r.q, r.message_bytes);
    r.shares = kj_queue_borrow_shares(&r.q, r.results, r.most_rows);
    if (work->trace)
        send_trace(&r);
    r.binders = work->team.machine->acquire(r.most_rows * r.binder_bytes + r.message_bytes);
    if (r.q.status == KJ_OK && !r.binders)
        r.q.status = kj_out_of_memory(error);
    for (; r.q.status == KJ_OK && r.first_row < work->batch.rows; r.first_row += r.rows) {
        r.message = r.binders + r.most_rows * r.binder_bytes;
        r.rows = KJ_MIN(r.most_rows, work->batch.rows - r.first_row);
        run_group(&r);
        r.states.offset += r.in_place ? r.rows * r.state_bytes : 0;
    }
    work->team.machine->release(r.binders);
    kj_free(r.shares.waiting);
    return kj_queue_leave(&r.q);
}

double kj_gpu_launches(const kj_gpu_plan *plan, bool given)
{
    double launches = (double)(plan->plan.wides.count + !given);
    kj_share_span waiting = {0};
    for (size_t i = 0; i < plan->plan.stages.count; i++) {
        const kj_gpu_stage *stage = find_stage(plan, i);
        if (!stage)
            continue;
        if (!can_follow(waiting, stage, 1)) {
            launches += kj_launches_to_sum(waiting);
            waiting = (kj_share_span){0};
        }
        uint32_t sums = takes_one_launch(stage) ? 0 : kj_launches_to_sum(shares_of(stage));
        launches += (double)((1 + sums) * kj_bit(stage->tile_count_bits - launch_bits(stage)));
        if (takes_one_launch(stage))
            waiting = kj_join_shares(waiting, shares_of(stage));
    }
    return launches + kj_launches_to_sum(waiting);
}
