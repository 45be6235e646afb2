/* Control flow. Paths wait at places, and the one that is furthest back goes next, so all that will meet at a
 * block have met before it runs.
 *
 * A loop is unrolled for as long as a count decides when it ends, since its qubits may depend on that count.
 * One that only measurements end, or that is very long, is ROLLED into a loop of the IR instead. */
#include <llvm/Config/llvm-config.h>

#include "frontend/qir/helper/translator.h"

enum {
    UNROLLED_TURNS = 1 << 16,
    UNCERTAIN_WEIGHT = 1 << 8, /* of a turn in which some shots leave */
};

typedef struct walk {
    layout *layout;
    value whole; /* the condition under which one of the paths is taken */
    KJ_ARRAY(path) waiting;
} walk;

static void run_until(translator *t, walk *w, uint32_t end);

static bool is_alive(const translator *t)
{
    return !is_same(t->now.condition, constant(0));
}

static void check_depth(translator *t)
{
    if (t->calls + t->loops >= MAX_DEPTH)
        refuse(t, KJ_TOO_LARGE, "calls and loops nest more than %d deep", MAX_DEPTH);
}

void abandon_path(translator *t, const char *cause)
{
    if (!t->now.condition.varies && !t->loops)
        refuse(t, KJ_INVALID, "%s in every shot", cause);
    kj_operand first = kj_make_operand(0, KJ_ROLE_TARGET);
    t->ir.qubits = KJ_MAX(t->ir.qubits, 1);
    emit(t, KJ_OP_RESET, 0, &first, 1, NULL);
    emit(t, KJ_OP_POSTSELECT, 1, &first, 1, NULL);
    t->now.condition = constant(0);
}

static void arrive(translator *t, walk *w, path p)
{
    size_t i = 0;
    while (i < w->waiting.count && w->waiting.items[i].place != p.place)
        i++;
    if (i == w->waiting.count) {
        have(t, KJ_PUSH(w->waiting, p));
        return;
    }
    path *met = &w->waiting.items[i];
    differences changed = {0};
    compare(t, p.cells, met->cells, &changed);
    t->steps += changed.count;
    for (difference *d = changed.items; d && d < changed.items + changed.count; d++)
        write_cell(t, &met->cells, d->cell, choose(t, p.condition, d->a, d->b));
    kj_free(changed.items);
    met->condition = apply_always(t, KJ_COMPUTE_OR, met->condition, p.condition);
}

/* Sends a copy of the path along an edge, where `test` holds. It is the last to need the path if `is_last`.
 */
static void follow(translator *t, walk *w, LLVMBasicBlockRef target, value test, bool is_last)
{
    layout *l = w->layout;
    path *from = &t->now;
    uint32_t to = l->place_of[number_of(t, &l->blocks, target)];
    bool is_back = to <= from->place, is_taken = test.varies || test.bits;
    for (uint32_t h = l->places[from->place].header; h != NO_LOOP && (to < h || to > l->places[h].last);
         h = l->places[h].outer)
        *(is_taken ? &l->places[h].is_left : &l->places[h].is_counted) = true;
    if (!is_taken)
        return;
    if (!is_back) {
        place *entered = &l->places[to];
        entered->turns = 0;
        entered->is_counted = entered->is_left = entered->must_unroll = false;
    }
    /* The phis of a block all read before any writes. */
    differences phis = {0};
    for (LLVMValueRef phi = LLVMGetFirstInstruction(target); LLVMIsAPHINode(phi);
         phi = LLVMGetNextInstruction(phi)) {
        unsigned i = 0;
        while (LLVMGetIncomingBlock(phi, i) != l->places[from->place].block)
            i++;
        difference d = {.cell = number_of(t, &t->registers, phi),
                        .a = evaluate(t, LLVMGetIncomingValue(phi, i))};
        have(t, KJ_PUSH(phis, d));
    }
    path p = {is_back ? l->places[to].last : to,
              test.varies ? apply_always(t, KJ_COMPUTE_AND, from->condition, test) : from->condition,
              is_last ? from->cells : share(t, &from->cells)};
    for (size_t i = 0; i < phis.count; i++)
        write_cell(t, &p.cells, phis.items[i].cell, phis.items[i].a);
    kj_free(phis.items);
    arrive(t, w, p);
}

static value negation(translator *t, value test)
{
    return apply_always(t, KJ_COMPUTE_XOR, test, constant(1));
}

/* A successor of a branch or a switch, but for the last that is tested: the false one, or the default. */
static value test_of(translator *t, LLVMValueRef last, value chosen, unsigned successor)
{
    if (LLVMGetInstructionOpcode(last) == LLVMBr)
        return chosen;
#if LLVM_VERSION_MAJOR >= 22
    LLVMValueRef label = LLVMGetSwitchCaseValue(last, successor);
#else
    LLVMValueRef label = LLVMGetOperand(last, 2 * successor);
#endif
    return apply_always(t, KJ_COMPUTE_EQUAL, chosen, evaluate(t, label));
}

static void run_branch(translator *t, walk *w, LLVMValueRef last)
{
    bool is_switch = LLVMGetInstructionOpcode(last) == LLVMSwitch;
    unsigned count = LLVMGetNumSuccessors(last), otherwise = is_switch ? 0 : count - 1;
    value chosen = count == 1 ? constant(0) : operand(t, last, 0), any = constant(0);
    /* Constant tests take one edge, which keeps the path. That is after the others have been noted. */
    unsigned taken = otherwise;
    for (unsigned i = 0; i < count; i++) {
        if (i == otherwise)
            continue;
        value test = test_of(t, last, chosen, i);
        if (is_same(test, constant(1)))
            taken = i;
        else
            follow(t, w, LLVMGetSuccessor(last, i), test, false);
        any = any.varies ? apply_always(t, KJ_COMPUTE_OR, any, test) : test;
    }
    if (taken != otherwise)
        follow(t, w, LLVMGetSuccessor(last, otherwise), constant(0), false);
    follow(t, w, LLVMGetSuccessor(last, taken), any.varies ? negation(t, any) : constant(1), true);
}

/* Of the entry point: a shot whose exit code is not 0 has no output. */
static void check_exit_code(translator *t, value code)
{
    value failed = negation(t, apply_always(t, KJ_COMPUTE_EQUAL, code, constant(0))),
          whole = t->now.condition;
    if (is_same(failed, constant(0)))
        return;
    t->now.condition = failed.varies ? apply_always(t, KJ_COMPUTE_AND, whole, failed) : whole;
    abandon_path(t, "the exit code is not 0");
    t->now.condition = failed.varies ? whole : constant(0);
}

static void run_return(translator *t, walk *w, LLVMValueRef last)
{
    value result = LLVMGetNumOperands(last) ? operand(t, last, 0) : constant(0);
    if (t->calls == 1)
        check_exit_code(t, result);
    for (uint32_t h = w->layout->places[t->now.place].header; h != NO_LOOP; h = w->layout->places[h].outer)
        w->layout->places[h].is_left = true;
    write_cell(t, &t->now.cells, RETURNED_CELL, result);
    if (is_alive(t))
        arrive(t, w, (path){w->layout->count, t->now.condition, t->now.cells});
}

static void run_block(translator *t, walk *w)
{
    uint32_t at = t->now.place;
    LLVMValueRef next = LLVMGetFirstInstruction(w->layout->places[at].block);
    for (; next && is_alive(t); next = LLVMGetNextInstruction(next)) {
        t->instruction = next;
        t->now.place = at;
        if (++t->steps > t->most_steps || t->ir.ops.count > t->most_steps / STEPS_FOR_EACH_OP)
            refuse(t, KJ_TOO_LARGE, "the program is too long, with its loops unrolled and its calls inlined");
        switch (LLVMGetInstructionOpcode(next)) {
        case LLVMPHI: break;
        case LLVMBr:
        case LLVMSwitch: run_branch(t, w, next); break;
        case LLVMRet: run_return(t, w, next); break;
        case LLVMUnreachable: abandon_path(t, "an unreachable instruction is reached"); break;
        default: define(t, next, run_instruction(t, next));
        }
    }
}

/* Rolled loops */

/* What an attempt to roll may have changed. */
typedef struct checkpoint {
    size_t ops, words, nodes;
    uint32_t open_guard, calls, loops, variables;
} checkpoint;

static checkpoint mark(const translator *t)
{
    return (checkpoint){t->ir.ops.count, t->ir.words.count, t->ir.nodes.count, t->open_guard,
                        t->calls,        t->loops,          t->ir.variables};
}

static void rewind_to(translator *t, checkpoint c)
{
    t->ir.ops.count = c.ops;
    t->ir.words.count = c.words;
    t->ir.nodes.count = c.nodes;
    t->open_guard = c.open_guard;
    t->calls = c.calls;
    t->loops = c.loops;
    t->pointees.count = t->ir.variables = c.variables;
}

/* Emits the start of a loop and one turn of it, in which each `carried` cell is a variable, which it notes in
 * `a`. Returns the path that goes on to the next turn, and leaves in `turn` those that leave. */
static path run_turn(translator *t, path *entry, differences *carried, walk *turn, store *start)
{
    uint32_t last = entry->place;
    *start = share(t, &entry->cells);
    t->now.condition = constant(1);
    for (size_t i = 0; i < carried->count; i++) {
        difference *d = &carried->items[i];
        d->a = new_variable(t);
        assign(t, d->a, read_cell(entry->cells, d->cell));
        write_cell(t, start, d->cell, d->a);
    }
    if (entry->condition.varies)
        emit_control(t, KJ_CONTROL_IF, (uint32_t)entry->condition.bits);
    emit_control(t, KJ_CONTROL_LOOP, 0);
    turn->waiting.count = 0;
    arrive(t, turn, (path){turn->layout->places[last].header, constant(1), share(t, start)});
    t->loops++;
    run_until(t, turn, last);
    t->loops--;
    for (size_t i = 0; i < turn->waiting.count; i++) {
        path again = turn->waiting.items[i];
        if (again.place == last) {
            turn->waiting.items[i] = turn->waiting.items[--turn->waiting.count];
            return again;
        }
    }
    return (path){last, constant(0), *start};
}

/* Adds the cells that a turn changed and that are not yet carried, and says whether there were any. */
static bool widen(translator *t, store start, store end, differences *carried, uint32_t first_variable)
{
    differences changed = {0};
    size_t before = carried->count;
    compare(t, start, end, &changed);
    for (size_t i = 0; i < changed.count; i++)
        if (!changed.items[i].a.varies || changed.items[i].a.bits < first_variable)
            have(t, KJ_PUSH(*carried, changed.items[i]));
    kj_free(changed.items);
    return carried->count > before;
}

static void close_loop(translator *t, path again, differences *carried, bool is_guarded)
{
    t->now.condition = constant(1);
    emit_control(t, KJ_CONTROL_IF, in_variable(t, negation(t, again.condition)));
    emit_control(t, KJ_CONTROL_BREAK, 2);
    emit_control(t, KJ_CONTROL_END, 0);
    for (size_t i = 0; i < carried->count; i++) {
        carried->items[i].b = new_variable(t);
        assign(t, carried->items[i].b, read_cell(again.cells, carried->items[i].cell));
    }
    for (size_t i = 0; i < carried->count; i++)
        assign(t, carried->items[i].a, carried->items[i].b);
    emit_control(t, KJ_CONTROL_END, 0);
    if (is_guarded)
        emit_control(t, KJ_CONTROL_END, 0);
}

/* The cells that are carried from turn to turn are found by trying, until a turn changes no other. */
static void roll(translator *t, walk *w, path entry)
{
    checkpoint before = mark(t);
    differences carried = {0};
    walk turn = {w->layout, constant(1), {0}};
    store start;
    path again = run_turn(t, &entry, &carried, &turn, &start);
    while (widen(t, start, again.cells, &carried, before.variables)) {
        rewind_to(t, before);
        again = run_turn(t, &entry, &carried, &turn, &start);
    }
    if (!turn.waiting.count)
        refuse(t, KJ_INVALID, "a loop never ends");
    close_loop(t, again, &carried, entry.condition.varies);
    for (size_t i = 0; i < turn.waiting.count; i++) {
        path left = turn.waiting.items[i];
        left.condition = left.condition.varies
                             ? apply_always(t, KJ_COMPUTE_AND, entry.condition, left.condition)
                             : entry.condition;
        arrive(t, w, left);
    }
    kj_free(carried.items);
    kj_free(turn.waiting.items);
}

/* False, having changed nothing, if the loop needs its count to be known. */
static bool try_to_roll(translator *t, walk *w, path *entry)
{
    checkpoint before = mark(t);
    jmp_buf here, *outer = t->on_failure;
    store cells = share(t, &entry->cells);
    t->on_failure = &here;
    if (setjmp(here)) {
        t->on_failure = outer;
        if (kj_error_status(t->error) != KJ_UNSUPPORTED)
            longjmp(*outer, 1);
        rewind_to(t, before);
        return false;
    }
    roll(t, w, (path){entry->place, entry->condition, cells});
    t->on_failure = outer;
    return true;
}

static void end_turn(translator *t, walk *w)
{
    path p = t->now;
    uint32_t header = w->layout->places[p.place].header;
    place *loop = &w->layout->places[header];
    check_depth(t);
    loop->turns += loop->is_left ? UNCERTAIN_WEIGHT : 1;
    if (!loop->is_counted) {
        roll(t, w, p);
        return;
    }
    if (loop->turns >= UNROLLED_TURNS && !loop->must_unroll) {
        if (try_to_roll(t, w, &p))
            return;
        loop->must_unroll = true;
    }
    loop->is_counted = loop->is_left = false;
    p.place = header;
    arrive(t, w, p);
}

/* Leaves waiting the paths that reach the place `end`, or pass it. */
static void run_until(translator *t, walk *w, uint32_t end)
{
    while (w->waiting.count) {
        path *first = w->waiting.items;
        for (size_t i = 1; i < w->waiting.count; i++)
            first = w->waiting.items[i].place < first->place ? &w->waiting.items[i] : first;
        if (w->waiting.count == 1)
            first->condition = w->whole;
        if (first->place >= end)
            return;
        t->now = *first;
        *first = w->waiting.items[--w->waiting.count];
        if (w->layout->places[t->now.place].block)
            run_block(t, w);
        else
            end_turn(t, w);
    }
}

value run_function(translator *t, LLVMValueRef function)
{
    walk w = {layout_of(t, function), t->now.condition, {0}};
    size_t length;
    for (uint32_t i = 0; i < t->calls; i++)
        if (t->callers[i] == function)
            refuse(t, KJ_INVALID, "'%s' is recursive, which QIR does not allow",
                   LLVMGetValueName2(function, &length));
    check_depth(t);
    t->callers[t->calls++] = function;
    arrive(t, &w, (path){0, t->now.condition, t->now.cells});
    run_until(t, &w, w.layout->count);
    t->calls--;
    t->now = w.waiting.count ? w.waiting.items[0] : (path){0};
    kj_free(w.waiting.items);
    return read_cell(t->now.cells, RETURNED_CELL);
}
