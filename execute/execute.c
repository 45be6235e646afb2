/* Runs the rows of a batch. A group is the rows that share one state: one row, or one for each lane. Threads
 * take whole groups if those are many or have one tile; otherwise they share the tiles of each stage. */
#include <string.h>

#include "execute/floating.h"
#include "execute/stage.h"
#include "support/bits.h"

enum { SMALL_STATE_BYTES = 1 << 20, LEAST_GROUPS_TO_SHARE = 3 };

/* What one thread needs to run groups. Its memory follows it. */
typedef struct driver {
    kj_binder binder;
    kj_rebinder rebinder;
    kj_stage_run run;
    bool started;
} driver;

typedef struct execution {
    const kj_plan *plan;
    const kj_kernel_slot *kernels;
    const kj_work *work;
    uint32_t width, drivers, threads_each;
    uint64_t groups;
    bool in_place; /* the caller's states have the layout that the plan runs on */
    bool rebinds;
    size_t state_bytes, driver_bytes;
    char *memory, *states;
    atomic_bool invalid;
} execution;

/* Lays out a driver's memory, and returns its size. Without a driver, it only measures. */
static size_t lay_out(const execution *e, driver *d, char **angles)
{
    const kj_plan *plan = e->plan;
    size_t revisit_bytes = e->rebinds ? (plan->actions.count + 1) * sizeof(kj_revisit) : 0;
    const size_t sizes[] = {sizeof(driver),
                            e->threads_each * kj_workspace_bytes(plan),
                            plan->coefficient_bytes,
                            kj_totals_bytes(plan),
                            plan->sweeps_at_once,
                            kj_angles_bytes(plan),
                            revisit_bytes};
    size_t ends[KJ_LENGTH(sizes)], total = 0;
    for (size_t i = 0; i < KJ_LENGTH(sizes); i++)
        ends[i] = total += kj_align(sizes[i]);
    if (d) {
        d->run.workspaces = (char *)d + ends[0];
        d->binder.coefficients = (char *)d + ends[1];
        d->run.totals = (double *)((char *)d + ends[2]);
        d->binder.careful = (bool *)d + ends[3];
        *angles = (char *)d + ends[4];
        d->rebinder = (kj_rebinder){.revisits = (kj_revisit *)((char *)d + ends[5])};
    }
    return total;
}

static bool start_driver(const execution *e, driver *d, uint32_t worker)
{
    d->run = (kj_stage_run){e->plan,
                            e->kernels,
                            kj_variant_for(e->plan->layout),
                            &d->binder,
                            e->work->team,
                            .polls = !worker,
                            .span = (double)e->drivers / (double)e->groups};
    d->run.team.threads = e->threads_each;
    d->run.state = e->states ? e->states + worker * e->state_bytes : NULL;
    d->binder.numbers = e->work->numbers;
    char *angles;
    lay_out(e, d, &angles);
    for (uint32_t i = 0; i < e->threads_each; i++)
        kj_workspace_start(e->plan, d->run.workspaces + i * kj_workspace_bytes(e->plan));
    return d->started =
               kj_angles_start(&d->binder.angles, e->plan, e->work, d->run.variant->trigonometry, angles);
}

/* Where the amplitudes of a lane's row begin, within a state as it is run. */
static size_t lane_offset(const kj_plan *plan, uint32_t lane)
{
    size_t index = 0;
    for (uint32_t qubit = 0; lane && qubit < plan->layout.lane_bits; qubit++)
        index |= (size_t)(lane >> kj_lane_of(plan->layout, qubit) & 1) << qubit;
    return index * 2 * kj_real_bytes(plan->layout);
}

static void copy_amplitudes(const kj_plan *plan, char *to, size_t to_step, const char *from, size_t from_step)
{
    size_t bytes = (size_t)2 * kj_real_bytes(plan->layout);
    for (uint64_t i = kj_bit(plan->qubits); i--; to += to_step * bytes, from += from_step * bytes) {
        if (plan->layout.single)
            memcpy(to, from, 2 * sizeof(float));
        else
            memcpy(to, from, 2 * sizeof(double));
    }
}

/* From all zeros, only the first vector is set: the plan's births fill in the rest. */
static void start_state(const execution *e, kj_stage_run *run, uint64_t row, uint32_t rows)
{
    const kj_plan *plan = e->plan;
    const kj_batch *batch = &e->work->batch;
    bool laid_out = e->width == 1 && plan->qubits == plan->state_qubits;
    run->source = batch->initial && laid_out ? kj_batch_initial(batch, row) : run->state;
    if (batch->initial && laid_out)
        return;
    memset(run->state, 0, (size_t)2 * kj_vector_bytes(plan->layout));
    for (uint32_t lane = 0; lane < e->width; lane++) {
        char *first = run->state + lane_offset(plan, lane);
        if (batch->initial)
            copy_amplitudes(plan, first, e->width, kj_batch_initial(batch, row + KJ_MIN(lane, rows - 1)), 1);
        else if (plan->layout.single)
            *(float *)first = 1;
        else
            *(double *)first = 1;
    }
}

static void own_state(const execution *e, kj_stage_run *run)
{
    if (run->source != run->state)
        memcpy(run->state, run->source, e->state_bytes);
    run->source = run->state;
}

static void run_stages(const execution *e, driver *d, uint64_t row)
{
    const kj_plan *plan = e->plan;
    const kj_work *work = e->work;
    kj_stage_run *run = &d->run;
    uint32_t rows = (uint32_t)KJ_MIN(e->width, work->batch.rows - row);
    size_t row_bytes = (size_t)2 * kj_real_bytes(plan->layout) << plan->qubits;
    double *outputs = plan->outputs ? work->outputs + row * plan->outputs : NULL;
    if (outputs)
        memset(outputs, 0, (size_t)rows * plan->outputs * sizeof *outputs);
    if (e->in_place)
        run->state = (char *)work->states + row * row_bytes;
    start_state(e, run, row, rows);
    run->variant->start(&d->binder);
    for (size_t i = 0; i < plan->stages.count; i++) {
        const kj_stage *stage = &plan->stages.items[i];
        if (stage->wide)
            own_state(e, run);
        if (e->rebinds)
            run->variant->rebind(plan, &d->binder, &d->rebinder);
        else
            run->variant->bind(plan, stage, &d->binder);
        if (!kj_run_stage(run, stage, outputs, rows))
            return;
    }
    if (work->states)
        own_state(e, run);
    for (uint32_t lane = 0; work->states && !e->in_place && lane < rows; lane++)
        copy_amplitudes(plan, (char *)work->states + (row + lane) * row_bytes, 1,
                        run->state + lane_offset(plan, lane), e->width);
}

static void run_group(void *context, uint64_t group, uint32_t worker)
{
    execution *e = context;
    driver *d = (driver *)(e->memory + worker * e->driver_bytes);
    if (atomic_load_explicit(&e->invalid, memory_order_relaxed) || kj_watch_stopped(e->work->team.watch))
        return;
    uint32_t saved = kj_floating_begin();
    if ((d->started || start_driver(e, d, worker)) &&
        kj_angles_update(&d->binder.angles, e->plan, &e->work->batch, group * e->width,
                         d->run.variant->trigonometry)) {
        d->run.span = KJ_MIN(d->run.span, 1 - d->run.start);
        run_stages(e, d, group * e->width);
        d->run.start += d->run.span;
    } else {
        e->invalid = true;
    }
    kj_floating_end(saved);
}

static void share_threads(execution *e)
{
    const kj_plan *plan = e->plan;
    uint32_t threads = plan->work * (double)e->groups < KJ_PARALLEL_WORK ? 1 : e->work->team.threads;
    uint64_t tiles = plan->wides.count ? threads : kj_bit(plan->tile_count_bits);
    bool by_groups = e->state_bytes <= SMALL_STATE_BYTES && e->groups >= KJ_MIN(tiles, 2 * (uint64_t)threads);
    e->drivers = by_groups ? (uint32_t)KJ_MIN(threads, e->groups) : 1;
    e->threads_each = e->drivers > 1 ? 1 : (uint32_t)KJ_MIN(threads, tiles);
}

kj_status kj_execute(const kj_plan *plan, const kj_kernel_slot *kernels, const kj_work *work)
{
    const kj_machine *machine = work->team.machine;
    execution e = {plan, kernels, work,
                   .width = plan->layout.rows_in_lanes ? 1U << plan->layout.lane_bits : 1};
    e.groups = (work->batch.rows + e.width - 1) / e.width;
    if (!e.groups)
        return KJ_OK;
    e.in_place = work->states && e.width == 1 && plan->qubits == plan->state_qubits;
    e.state_bytes = (size_t)2 * kj_real_bytes(plan->layout) << plan->state_qubits;
    e.rebinds = plan->stages.count == 1 && e.groups >= LEAST_GROUPS_TO_SHARE;
    share_threads(&e);
    e.driver_bytes = lay_out(&e, NULL, NULL);
    e.memory = machine->acquire(e.drivers * e.driver_bytes);
    e.states = e.in_place || !e.memory ? NULL : machine->acquire(e.drivers * e.state_bytes);
    kj_status status = e.memory && (e.in_place || e.states) ? KJ_OK : KJ_TOO_LARGE;
    if (status == KJ_OK) {
        for (uint32_t i = 0; i < e.drivers; i++)
            ((driver *)(e.memory + i * e.driver_bytes))->started = false;
        machine->parallel(e.drivers, e.groups, run_group, &e);
        status = e.invalid ? KJ_INVALID : kj_watch_stopped(work->team.watch) ? KJ_CANCELLED : KJ_OK;
    }
    machine->release(e.states);
    machine->release(e.memory);
    return status;
}
