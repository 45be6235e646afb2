/* Reads each term's expectation from its table of sums. This is binding in reverse: the table is halved as
 * the members come to depend on fewer bits. It runs after each tile, or each bundle of small states, so no
 * sum in single precision grows long. */
#include "execute/interpret/vector.h"

typedef struct collection {
    parities parities;
    const kj_plan *plan;
    const uint32_t *places; /* of each result, unless they are in order */
    double *results;
} collection;

INLINE void add_result(const collection *c, kj_member member, vector value)
{
    size_t place = c->places ? c->places[member.argument] : member.argument;
    *(doubles *)(c->results + place * LANES) += __builtin_convertvector(value, doubles);
}

static void collect_action(const collection *c, const kj_action *action, vector scale, vector *table)
{
    const kj_plan *plan = c->plan;
    const parities *p = &c->parities;
    const kj_member *members = &plan->members.items[action->first_member];
    uint32_t size = 1U << action->entry_bits;
    if (size == 1 && action->member_count == 1 && !members->test_count) { /* most sites of a derivative */
        add_result(c, *members, negate_where(fails(p, members->sign, 0), *table) * scale);
        *table = splat(0);
        return;
    }
    for (uint32_t i = action->member_count; i--;) {
        const kj_member member = members[i];
        for (; size > 1U << member.bits; size /= 2) {
            for (uint32_t entry = 0; entry < size / 2; entry++) {
                table[entry] += table[size / 2 + entry];
                table[size / 2 + entry] = splat(0);
            }
        }
        vector sum = splat(0);
        for (uint32_t entry = 0; entry < size; entry++) {
            vector term = negate_where(fails(p, member.sign, entry), table[entry]);
            if (member.test_count)
                term =
                    choose(any_fails(p, tests_of(plan, &member), member.test_count, entry), splat(0), term);
            sum += term;
        }
        add_result(c, member, sum * scale);
    }
    for (uint32_t entry = 0; entry < size; entry++)
        table[entry] = splat(0);
}

static void collect(const kj_plan *plan, const kj_stage *stage, const uint32_t *due, const char *coefficients,
                    char *sums, double *results)
{
    const kj_form *forms = plan->forms.items;
    collection c;
    find_parities(&c.parities);
    c.plan = plan;
    c.places = plan->layout.rows_in_lanes ? plan->results.items + stage->first_result : NULL;
    c.results = results;
    for (uint32_t i = 0; i < stage->sweep_count; i++) {
        const kj_sweep *sweep = &plan->sweeps.items[stage->first_sweep + i];
        uint32_t first = plan->shapes.items[sweep->shape].first_form;
        KJ_EACH_BIT (j, due ? due[i] : sweep->expectations) {
            const kj_form *form = &forms[first + j];
            const kj_action *action = &plan->actions.items[sweep->first_action + j];
            vector *table = (vector *)(sums + action->table);
            collect_action(&c, action,
                           form->scaled ? splat(1) : *(const vector *)(coefficients + action->scale), table);
            /* What failed the predicate was added here, where a later stage may have a table. */
            if (form->predicate_bits)
                memset(table + kj_bit(action->entry_bits), 0, sizeof *table << form->class_bits);
        }
    }
}
