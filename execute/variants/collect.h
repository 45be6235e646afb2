/* Reads each term's expectation from its table of sums. This is binding in reverse: the table is halved as
 * the members come to depend on fewer bits. It runs after each tile, so no sum in single precision grows
 * long. */
#include "execute/variants/vector.h"

static void collect_action(const kj_plan *plan, const parities *p, const kj_action *action, vector scale,
                           vector *table, double *results)
{
    uint32_t size = 1U << action->entry_bits;
    for (uint32_t i = action->member_count; i--;) {
        const kj_member *member = &plan->members.items[action->first_member + i];
        for (; size > 1U << member->bits; size /= 2) {
            for (uint32_t entry = 0; entry < size / 2; entry++) {
                table[entry] += table[size / 2 + entry];
                table[size / 2 + entry] = splat(0);
            }
        }
        vector sum = splat(0);
        for (uint32_t entry = 0; entry < size; entry++)
            sum += choose(any_fails(p, tests_of(plan, member), member->test_count, entry), splat(0),
                          negate_where(fails(p, member->sign, entry), table[entry]));
        *(doubles *)(results + (size_t)member->argument * LANES) +=
            __builtin_convertvector(sum * scale, doubles);
    }
    for (uint32_t entry = 0; entry < size; entry++)
        table[entry] = splat(0);
}

static void collect(const kj_plan *plan, const kj_stage *stage, const char *coefficients, char *sums,
                    double *results)
{
    parities p;
    find_parities(&p);
    for (uint32_t i = 0; i < stage->sweep_count; i++) {
        const kj_sweep *sweep = &plan->sweeps.items[stage->first_sweep + i];
        const kj_shape *shape = &plan->shapes.items[sweep->shape];
        for (uint32_t j = 0; j < shape->form_count; j++) {
            const kj_action *action = &plan->actions.items[sweep->first_action + j];
            const kj_form *form = &plan->forms.items[shape->first_form + j];
            if (form->kind != KJ_FORM_EXPECT)
                continue;
            vector *table = (vector *)(sums + action->table);
            collect_action(plan, &p, action, *(const vector *)(coefficients + action->scale), table, results);
            /* What failed the predicate was added here, where a later stage may have a table. */
            if (form->predicate_bits)
                memset(table + kj_bit(action->entry_bits), 0, sizeof *table << form->class_bits);
        }
    }
}
