/* Each thread has its own place in the code. Of a warp's threads, those that are furthest behind run
 * together. No check relies on that: threads of one warp race as any others do. */
#include <stdlib.h>
#include <string.h>

#include "support/bits.h"
#include "tests/gpu/standin/device.h"

typedef struct warp {
    uint32_t first_thread, members;
    uint32_t ready, waiting; /* the members that are neither have returned */
    uint32_t places[LANES];
    lanes *registers;
    uint32_t *set; /* for each register, the lanes in which it has a value */
} warp;

typedef struct launch {
    moment m;
    uint32_t block, threads, warp_count;
    warp warps[MAX_THREADS / LANES];
} launch;

static uint64_t ticks;

static bool fault(const launch *l, const instruction *in, uint32_t thread, const char *what)
{
    return report("%s, at line %u in %s, block %u, thread %u", what, in->line, l->m.k->name, l->block,
                  thread);
}

static const lanes *value_of(const launch *l, const warp *w, operand o)
{
    return o < 0 ? &l->m.k->constants.items[~o] : &w->registers[o];
}

static bool check_set(const launch *l, const warp *w, const instruction *in, operand o, uint32_t mask)
{
    return o < 0 || !(mask & ~w->set[o]) ||
           fault(l, in, w->first_thread + kj_lowest(mask & ~w->set[o]), "uninitialised read of a register");
}

static bool execute(const launch *l, warp *w, const instruction *in, uint32_t mask)
{
    static const lanes unused;
    const lanes *sources[MAX_OPERANDS] = {&unused, &unused, &unused, &unused, &unused};
    lanes values[MAX_OPERANDS - 1];
    for (uint32_t i = in->results; i < in->count; i++) {
        if (!check_set(l, w, in, in->operands[i], mask))
            return false;
        sources[i - in->results] = value_of(l, w, in->operands[i]);
    }
    if (in->op == OP_SHUFFLE && (sources[2]->of[0] != LANES - 1 || (uint32_t)sources[3]->of[0] != UINT32_MAX))
        return fault(l, in, w->first_thread, "unknown instruction: a shuffle of part of a warp");
    if (in->op == OP_LOAD || in->op == OP_STORE) {
        for (uint32_t part = 0; in->op == OP_STORE && part < in->vector; part++)
            values[part] = *sources[1 + part];
        uint32_t lane;
        const char *wrong = access_memory(&l->m, in, w->first_thread, mask, sources[0], values, &lane);
        if (wrong)
            return fault(l, in, w->first_thread + lane, wrong);
    } else {
        compute(in, sources, values);
    }
    for (uint32_t i = 0; i < in->results; i++) {
        lanes *result = &w->registers[in->operands[i]];
        w->set[in->operands[i]] |= mask;
        if (mask == UINT32_MAX)
            *result = values[i];
        else
            KJ_EACH_BIT (lane, mask)
                result->of[lane] = values[i].of[lane];
    }
    return true;
}

static void move_to(warp *w, uint32_t mask, uint64_t place)
{
    KJ_EACH_BIT (lane, mask)
        w->places[lane] = (uint32_t)place;
}

static uint32_t lanes_at(const warp *w, uint32_t mask, uint32_t place)
{
    uint32_t found = 0;
    for (uint32_t lane = 0; lane < LANES; lane++)
        found |= (uint32_t)(w->places[lane] == place) << lane;
    return found & mask;
}

static uint32_t first_place(const warp *w, uint32_t mask)
{
    uint32_t place = UINT32_MAX;
    KJ_EACH_BIT (lane, mask)
        place = KJ_MIN(place, w->places[lane]);
    return place;
}

static uint32_t pass_guard(const launch *l, const warp *w, const instruction *in)
{
    const lanes *guard = value_of(l, w, in->guard);
    uint32_t holds = 0;
    for (uint32_t lane = 0; lane < LANES; lane++)
        holds |= (uint32_t)(guard->of[lane] & 1) << lane;
    return in->negated ? ~holds : holds;
}

/* Runs the hindmost threads until they part, wait, return or catch others up. */
static bool run_together(const launch *l, warp *w)
{
    uint32_t place = first_place(w, w->ready), mask = lanes_at(w, w->ready, place);
    for (uint32_t others = first_place(w, w->ready & ~mask); place < others;) {
        const instruction *in = &l->m.k->code.items[place];
        if (in->guarded && !check_set(l, w, in, in->guard, mask))
            return false;
        uint32_t acting = in->guarded ? mask & pass_guard(l, w, in) : mask;
        if (in->op == OP_RETURN || in->op == OP_BARRIER || (in->op == OP_SHUFFLE && mask != UINT32_MAX)) {
            w->ready &= ~mask;
            w->waiting |= in->op == OP_RETURN ? 0 : mask;
            break;
        }
        if (in->op != OP_BRANCH && !execute(l, w, in, acting))
            return false;
        place = in->op == OP_BRANCH && acting == mask ? (uint32_t)in->offset : place + 1;
        if (in->op == OP_BRANCH && acting && acting != mask) {
            move_to(w, acting, in->offset);
            mask &= ~acting;
            break;
        }
    }
    move_to(w, mask, place);
    return true;
}

static bool run_warp(const launch *l, warp *w)
{
    while (w->ready) {
        if (!run_together(l, w))
            return false;
        if (w->waiting == UINT32_MAX && l->m.k->code.items[w->places[0]].op == OP_SHUFFLE &&
            lanes_at(w, w->waiting, w->places[0]) == UINT32_MAX) {
            w->ready = w->waiting;
            w->waiting = 0;
        }
    }
    return true;
}

/* Every thread must be at this one barrier. */
static bool pass_barrier(launch *l, uint32_t place)
{
    const instruction *in = &l->m.k->code.items[place];
    for (warp *w = l->warps; w < l->warps + l->warp_count; w++) {
        uint32_t absent = w->members & ~lanes_at(w, w->waiting, place);
        if (in->op == OP_SHUFFLE)
            return fault(l, in, w->first_thread, "divergent shuffle");
        if (absent)
            return fault(l, in, w->first_thread + kj_lowest(absent), "divergent barrier");
        move_to(w, w->members, place + 1);
        w->ready = w->members;
        w->waiting = 0;
    }
    l->m.now = ++ticks;
    return true;
}

static bool run_block(launch *l)
{
    l->m.block = l->m.now = ++ticks;
    for (warp *w = l->warps; w < l->warps + l->warp_count; w++) {
        memset(w->set, 0, l->m.k->registers * sizeof *w->set);
        memset(w->set, UINT8_MAX, SPECIAL_REGISTERS * sizeof *w->set);
        for (uint32_t lane = 0; lane < LANES; lane++) {
            w->registers[THREAD_REGISTER].of[lane] = w->first_thread + lane;
            w->registers[THREADS_REGISTER].of[lane] = l->threads;
            w->registers[BLOCK_REGISTER].of[lane] = l->block;
        }
        w->ready = w->members;
        move_to(w, w->members, 0);
    }
    for (;;) {
        uint32_t place = UINT32_MAX;
        for (warp *w = l->warps; w < l->warps + l->warp_count; w++) {
            if (!run_warp(l, w))
                return false;
            place = KJ_MIN(place, first_place(w, w->waiting));
        }
        if (place == UINT32_MAX)
            return true;
        if (!pass_barrier(l, place))
            return false;
    }
}

static uint32_t next_block(uint32_t block, uint32_t blocks)
{
    return standin.samples_blocks && block && block + 1 < blocks ? KJ_MIN(2 * block, blocks - 1) : block + 1;
}

bool run_kernel(kernel *k, uint32_t blocks, uint32_t threads, uint32_t shared_bytes, void **arguments)
{
    array_bounds *dynamic = &k->shared.items[k->shared.count - 1];
    k->shared_end = dynamic->end = dynamic->start + shared_bytes;
    launch l = {{.launch = ++ticks, .k = k}, .threads = threads, .warp_count = (threads + LANES - 1) / LANES};
    for (uint32_t i = 0; i < k->parameters; i++)
        for (size_t lane = 0; lane < LANES; lane++)
            memcpy(&k->constants.items[i].of[lane], arguments[i], sizeof(uint64_t));
    l.m.state = k->parameters ? find_memory(k->constants.items[0].of[0]) : NULL;
    l.m.shared.data = calloc(k->shared_end + 1, 1);
    l.m.shared.shadows = calloc(k->shared_end / sizeof(uint32_t) + 1, sizeof(shadow));
    lanes *registers = calloc((size_t)l.warp_count * k->registers, sizeof *registers);
    uint32_t *set = calloc((size_t)l.warp_count * k->registers, sizeof *set);
    bool ok = l.m.shared.data && l.m.shared.shadows && registers && set;
    for (uint32_t i = 0; ok && i < l.warp_count; i++)
        l.warps[i] =
            (warp){i * LANES, (uint32_t)kj_low_bits(KJ_MIN(threads - i * LANES, LANES)),
                   .registers = registers + (size_t)i * k->registers, .set = set + (size_t)i * k->registers};
    for (; ok && l.block < blocks; l.block = next_block(l.block, blocks))
        ok = run_block(&l);
    free(l.m.shared.data);
    free(l.m.shared.shadows);
    free(registers);
    free(set);
    return ok;
}
