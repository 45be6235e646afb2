/* What a plan costs, and its text for people. The text is not a stable format. A sweep is one line:
 *
 *     kernel 4, 2^2 x 4 registers, 1 born, scratch to state: shear diagonal(3)
 *
 * This has shape 4. Its loop has 2^2 turns on each tile, each on 4 registers. One qubit is born in it. It
 * stores to the state, and not to the scratch buffer. Its actions are a shear, and a diagonal of 3 members.
 */
#include "passes/schedule/schedule.h"
#include "support/bits.h"

uint32_t kj_form_work(const kj_form *form)
{
    uint32_t vectors = 2 * kj_count_bits(form->active);
    if (form->mesh.used)
        return (KJ_MESH_LAYERS + 1) * vectors + 2 * kj_count_bits(form->mesh.phased) +
               4 * kj_count_bits(form->mesh.ones[form->mesh.outer]) +
               2 * kj_count_bits(form->mesh.ones[!form->mesh.outer]);
    switch (form->kind) {
    case KJ_FORM_TURN: return 2 * vectors;
    case KJ_FORM_DIAGONAL: return vectors << form->imaginary;
    case KJ_FORM_MATRIX: return vectors << form->targets << form->imaginary;
    case KJ_FORM_SWAP: return form->lanes[0] ? vectors : 0;
    default: return vectors;
    }
}

/* Loading and storing a vector takes about as long as two operations on it. */
uint32_t kj_shape_work(const kj_plan *plan, const kj_shape *shape)
{
    uint32_t work = 4U << shape->register_bits;
    for (uint32_t i = 0; i < shape->form_count; i++)
        work += kj_form_work(&plan->forms.items[shape->first_form + i]);
    return work;
}

double kj_sweep_turns(const kj_stage *stage, const kj_sweep *sweep)
{
    return (double)kj_bit(sweep->loop_bits + stage->tile_count_bits) /
           (double)kj_bit(kj_count_bits(sweep->guard));
}

static void print_qubits(uint64_t qubits, kj_text *text)
{
    for (const char *separator = ""; qubits; separator = ",") {
        unsigned first = kj_lowest(qubits), end = first + kj_lowest(~(qubits >> first));
        kj_text_format(text, "%s%u", separator, first);
        if (end > first + 1)
            kj_text_format(text, "-%u", end - 1);
        qubits &= ~kj_low_bits(end);
    }
}

static void print_sweep(const kj_plan *plan, const kj_sweep *sweep, kj_text *text)
{
    static const char *const places[] = {"scratch", "state", "nowhere"};
    static const char *const kinds[] = {"shear", "turn", "diagonal", "matrix", "select", "swap", "expect"};
    const kj_shape *shape = &plan->shapes.items[sweep->shape];
    kj_text_format(text, "  kernel %u, 2^%u x %u registers", sweep->shape, sweep->loop_bits,
                   1U << shape->register_bits);
    if (sweep->guard)
        kj_text_format(text, ", on 2^-%u of the tiles", kj_count_bits(sweep->guard));
    if (shape->births)
        kj_text_format(text, ", %u born", shape->births);
    if (shape->source != KJ_SCRATCH || shape->destination != KJ_SCRATCH)
        kj_text_format(text, ", %s to %s", places[shape->source], places[shape->destination]);
    for (uint32_t i = 0; i < shape->form_count; i++) {
        const kj_form *form = &plan->forms.items[shape->first_form + i];
        const kj_action *action = &plan->actions.items[sweep->first_action + i];
        kj_text_format(text, "%s %s", i ? "" : ":", form->mesh.used ? "mesh" : kinds[form->kind]);
        if (action->member_count > 1)
            kj_text_format(text, "(%u)", action->member_count);
    }
    kj_text_format(text, "\n");
}

void kj_plan_print(const kj_plan *plan, kj_text *text)
{
    static const char *const wide_kinds[] = {"a matrix", "a gather", "a scaling", "a spread", "swaps"};
    uint32_t shift = plan->layout.rows_in_lanes ? plan->layout.lane_bits : 0;
    kj_text_format(text, "plan: %u qubits, %s precision, %u lanes, %zu stages, %zu sweeps, %zu kernels\n",
                   plan->qubits, plan->layout.single ? "single" : "double", 1U << plan->layout.lane_bits,
                   plan->stages.count, plan->sweeps.count, plan->shapes.count);
    for (size_t i = 0; i < plan->stages.count; i++) {
        const kj_stage *stage = &plan->stages.items[i];
        kj_text_format(text, "stage %zu: %u live qubits, %.0f%% of the work, %s on bits ", i,
                       kj_count_bits(stage->live) - shift, 100 * stage->work / KJ_MAX(plan->work, 1),
                       stage->wide ? wide_kinds[plan->wides.items[stage->wide - 1].kind] : "tiles");
        print_qubits(stage->tile >> shift, text);
        kj_text_format(text, "\n");
        for (uint32_t j = 0; j < stage->sweep_count; j++)
            print_sweep(plan, &plan->sweeps.items[stage->first_sweep + j], text);
    }
}

void kj_plan_cost(const kj_plan *plan, double *passes, double *arithmetic, double *traffic_bytes)
{
    double lanes = (double)kj_bit(plan->layout.lane_bits), vector_bytes = kj_vector_bytes(plan->layout);
    for (size_t i = 0; i < plan->stages.count; i++) {
        const kj_stage *stage = &plan->stages.items[i];
        *passes += stage->wide || stage->sweep_count;
        if (stage->wide) {
            *arithmetic += stage->work * lanes;
            *traffic_bytes += 4 * vector_bytes * (double)kj_bit(kj_count_bits(stage->live)) / lanes;
        }
        for (uint32_t j = 0; j < stage->sweep_count; j++) {
            const kj_sweep *sweep = &plan->sweeps.items[stage->first_sweep + j];
            const kj_shape *shape = &plan->shapes.items[sweep->shape];
            double turns = kj_sweep_turns(stage, sweep);
            uint32_t vectors = 2U << shape->register_bits;
            *arithmetic += turns * lanes * (kj_shape_work(plan, shape) - 2 * vectors);
            *traffic_bytes += turns * vector_bytes *
                              ((shape->source == KJ_STATE ? vectors >> shape->births : 0) +
                               (shape->destination == KJ_STATE ? vectors : 0));
        }
    }
}
