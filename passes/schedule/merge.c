/* Instruction selection: decides which moves share an action, and its form.
 *
 * Diagonal moves multiply into one table, and terms that flip the same bits add into one, as long as the
 * table stays small beside the state. A diagonal move waits in a pool until something needs it, and then
 * takes with it all the others that fit:
 *
 *     rz a; rzz b, c; rx d; cp a, c; rx a     gives the actions     shear d; diagonal(3); shear a
 *
 * The rx on d commutes with the pool, and passes it. The rx on a does not, so the three are applied first. */
#include <string.h>

#include "passes/schedule/planner.h"

enum { MAX_TABLE_BITS = 8, MAX_GROUP = 256 };
/* The rows of a batch usually share a table, and one this small costs little if they do not. */
enum { ROW_TABLE_BITS = 4 };

/* A table is filled at each call, and read from the first-level cache if it is small enough. */
static uint32_t table_bits(const kj_planner *p, uint32_t spare_bits)
{
    uint32_t bits = p->geometry.loop.count + p->geometry.register_bits;
    uint32_t most = bits < 16 ? MAX_TABLE_BITS - 1 : MAX_TABLE_BITS;
    uint32_t least = p->target.layout.rows_in_lanes ? ROW_TABLE_BITS : 0;
    return KJ_MAX(KJ_MIN(bits - KJ_MIN(bits, spare_bits), most), least);
}

/* `common` is the part of the sign that the form will hold. */
static bool try_join(kj_planner *p, kj_axes *axes, kj_move *move, uint64_t common, uint32_t most_bits)
{
    uint32_t classes = axes->class_count, indices = axes->index_count;
    kj_localize(p, move);
    kj_axes_add(axes, move->local_sign ^ common);
    for (uint32_t i = 0; i < move->test_count; i++)
        kj_axes_add(axes, p->local_tests.items[move->first_test + i]);
    if (axes->class_count + axes->index_count <= KJ_MAX(most_bits, classes + indices))
        return true;
    axes->class_count = classes;
    axes->index_count = indices;
    return false;
}

static bool is_mergeable(const kj_planner *p, const kj_move *move)
{
    return move->test_count <= KJ_MAX_MERGED_TESTS && kj_is_enabled(p->settings, KJ_SWITCH_TABLES);
}

static kj_form_kind choose_form(const kj_planner *p, const kj_move *move)
{
    switch (move->kind) {
    case KJ_MEMBER_FACTOR:
    case KJ_MEMBER_PHASE: return KJ_FORM_DIAGONAL;
    case KJ_MEMBER_WEIGHT: return KJ_FORM_SHEAR;
    case KJ_MEMBER_EXPECT: return KJ_FORM_EXPECT;
    case KJ_MEMBER_FLIP: return KJ_FORM_SELECT;
    case KJ_MEMBER_ROTATION: break;
    default: return KJ_FORM_MATRIX;
    }
    /* A turn also takes up the deferred cosines. It comes first in its sweep, so that shapes recur. */
    bool steep = move->argument < KJ_FIXED_ANGLES && move->argument % KJ_TURN == KJ_HALF_TURN;
    bool due = p->cosines >= kj_most_cosines(p) && !p->drafts.items[p->drafts.count - 1].shears;
    return move->test_count || steep || due || !p->target.defers ? KJ_FORM_TURN : KJ_FORM_SHEAR;
}

bool kj_add_alone(kj_planner *p, kj_move *move)
{
    kj_localize(p, move);
    return kj_add_action(p, choose_form(p, move), &move, 1, false);
}

/* Applies the first `needed` moves of the pool. */
static bool flush(kj_planner *p, uint32_t needed, bool settle)
{
    while (needed) {
        kj_move *group[KJ_MAX_POOLED], *rest[KJ_MAX_POOLED];
        kj_axes axes = {0};
        uint32_t count = 0, left = 0, still_needed = 0, bits = table_bits(p, 4);
        for (uint32_t i = 0; i < p->pooled; i++) {
            if (try_join(p, &axes, p->pool[i], 0, i ? bits : UINT32_MAX)) {
                group[count++] = p->pool[i];
            } else {
                rest[left++] = p->pool[i];
                still_needed += i < needed;
            }
        }
        /* A table costs two operations a vector, and a move by itself about one. */
        if (count < 3 && !(settle && !left) &&
            !(count == 2 && group[0]->test_count && group[1]->test_count)) {
            if (!kj_add_alone(p, p->pool[0]))
                return false;
            memmove((void *)p->pool, (void *)(p->pool + 1), --p->pooled * sizeof *p->pool);
            needed--;
            continue;
        }
        if (!kj_add_action(p, KJ_FORM_DIAGONAL, group, count, settle && !left))
            return false;
        memcpy((void *)p->pool, (void *)rest, left * sizeof *rest);
        p->pooled = left;
        needed = still_needed;
    }
    return true;
}

bool kj_pool_flush(kj_planner *p, bool settle)
{
    return flush(p, p->pooled, settle) &&
           (!settle || !(p->cosines || p->phase) || kj_add_action(p, KJ_FORM_DIAGONAL, NULL, 0, true));
}

bool kj_pool_add(kj_planner *p, kj_move *move)
{
    if (!is_mergeable(p, move))
        return kj_add_alone(p, move);
    if (p->pooled == KJ_MAX_POOLED && !flush(p, 1, false))
        return false;
    p->pool[p->pooled++] = move;
    return true;
}

bool kj_pool_hinders(const kj_planner *p, const kj_move *move)
{
    for (uint32_t i = 0; i < p->pooled; i++)
        if (kj_moves_conflict(p, p->pool[i], move))
            return true;
    return false;
}

/* Gathers at the front of the list the terms that can share the first one's action. */
static uint32_t gather_terms(kj_planner *p, kj_move **moves, uint32_t count)
{
    kj_move *first = moves[0];
    kj_axes axes = {0};
    kj_localize(p, first);
    uint64_t common = first->local_sign & (uint64_t)(KJ_MAX_REGISTERS - 1) << KJ_LOCAL_REGISTERS;
    uint32_t gathered = 0, bits = KJ_MAX(table_bits(p, 3), 3);
    for (uint32_t i = 0; i < count && gathered < MAX_GROUP; i++) {
        kj_move *move = moves[i];
        if (move->kind == first->kind && move->flips[0] == first->flips[0] &&
            move->imaginary == first->imaginary && is_mergeable(p, move) &&
            try_join(p, &axes, move, common, i ? bits : UINT32_MAX)) {
            moves[i] = moves[gathered];
            moves[gathered++] = move;
        }
    }
    return gathered;
}

bool kj_add_round(kj_planner *p, kj_move **moves, uint32_t count)
{
    /* The pooled moves that these must follow come to the front, and are applied. */
    uint32_t needed = 0;
    for (uint32_t i = 0; count && i < p->pooled; i++) {
        kj_move *pooled = p->pool[i];
        uint32_t j = 0;
        while (j < count && !kj_moves_conflict(p, pooled, moves[j]))
            j++;
        if (j < count) {
            p->pool[i] = p->pool[needed];
            p->pool[needed++] = pooled;
        }
    }
    if (needed && !flush(p, needed, false))
        return false;

    for (uint32_t done = 0, step; done < count; done += step) {
        kj_move *move = moves[done];
        bool term = move->kind == KJ_MEMBER_WEIGHT || move->kind == KJ_MEMBER_EXPECT;
        step = term && is_mergeable(p, move) ? gather_terms(p, moves + done, count - done) : 1;
        if (!(step > 1 ? kj_add_action(p, choose_form(p, move), moves + done, step, false)
                       : kj_add_alone(p, move)))
            return false;
    }
    return true;
}
