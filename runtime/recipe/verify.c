/* Checks what the rules take on trust: that the nodes make a tree, that each child gives what its parent
 * reads, and that every index in the data is in range. A fault here is the compiler's, and never the user's.
 */
#include "ir/verify.h"

#include "runtime/recipe/build.h"
#include "runtime/rules/branch/tree.h"
#include "runtime/rules/chain.h"
#include "runtime/rules/families.h"
#include "runtime/rules/ratio.h"
#include "runtime/rules/sweeps/sweeps.h"

static bool fits(const kj_recipe *recipe, kj_span span, size_t size)
{
    return span.offset <= recipe->data.count && span.count * size <= recipe->data.count - span.offset;
}

/* Whether a span has `count` words, each below `bound` or else KJ_FIXED if that is allowed. */
static bool indexes(const kj_recipe *recipe, kj_span span, uint64_t count, uint64_t bound, bool fixed)
{
    if (span.count != count || !fits(recipe, span, sizeof(uint32_t)))
        return false;
    const uint32_t *words = kj_items_of(recipe, span);
    for (size_t i = 0; i < count; i++)
        if (words[i] >= bound && !(fixed && words[i] == KJ_FIXED))
            return false;
    return true;
}

static bool is_valid_product(const kj_recipe *recipe, const kj_recipe_node *node)
{
    const kj_product *product = kj_data_of(recipe, node);
    const kj_family *families = kj_items_of(recipe, product->families);
    size_t count = product->families.count;
    bool valid = fits(recipe, product->families, sizeof *families) &&
                 node->children.count == KJ_ROUNDS * count && product->phase < product->nodes.count &&
                 indexes(recipe, product->factors, product->factors.count, product->factor_count, false) &&
                 (node->rule != KJ_RULE_PRODUCT || product->ends.count == node->values);
    for (size_t i = 0; valid && i < node->children.count; i++) {
        const kj_recipe_node *child = kj_child_of(recipe, node, i);
        const kj_family *family = &families[i % count];
        uint64_t members = family->members;
        valid = !child ||
                (indexes(recipe, family->qubits, family->qubits.count, node->qubits, false) &&
                 family->qubits.count <= members * child->qubits &&
                 indexes(recipe, family->angles, members * child->elements, product->nodes.count, false) &&
                 (!child->values ||
                  indexes(recipe, family->factors, members * child->values, product->factor_count, false)) &&
                 (!child->columns ||
                  indexes(recipe, family->sites, members * child->columns, node->columns, true)));
    }
    return valid;
}

static bool is_valid_chain(const kj_recipe *recipe, const kj_recipe_node *node, const kj_recipe_node *child)
{
    const kj_stored_chain *chain = kj_data_of(recipe, node);
    const kj_site *sites = kj_items_of(recipe, chain->sites);
    bool valid = fits(recipe, chain->sites, sizeof *sites) && chain->columns == node->columns &&
                 chain->sites.count == child->columns && child->values == node->values;
    for (size_t i = 0; valid && i < chain->sites.count; i++)
        valid = sites[i].slot < chain->columns + chain->links.count;
    return valid;
}

static bool is_valid_branch(const kj_recipe *recipe, const kj_recipe_node *node)
{
    const kj_branching *program = kj_data_of(recipe, node);
    const kj_instruction *instructions = kj_items_of(recipe, program->instructions);
    bool valid = node->children.count && fits(recipe, program->instructions, sizeof *instructions);
    for (size_t i = 0; valid && i < program->instructions.count; i++) {
        kj_instruction instruction = instructions[i];
        switch (instruction.opcode) {
        case KJ_RUN_BLOCK:
            valid = instruction.a + 1 < node->children.count && instruction.c <= program->most_inputs &&
                    instruction.b + instruction.c <= program->inputs.count;
            break;
        case KJ_JUMP:
        case KJ_UNLESS: valid = instruction.a <= program->instructions.count; break;
        case KJ_MEASURE: valid = instruction.a < node->qubits && instruction.b < program->bits; break;
        case KJ_OBSERVE: valid = instruction.a < node->qubits && instruction.b < program->variables; break;
        case KJ_POSTSELECT:
        case KJ_RESET: valid = instruction.a < node->qubits; break;
        default: break;
        }
    }
    for (size_t i = 0; valid && i < node->children.count; i++) {
        const kj_recipe_node *child = kj_child_of(recipe, node, i);
        valid = child && child->rule == KJ_RULE_RUN && child->qubits == node->qubits &&
                kj_leaf_of(recipe, child)->query.held;
    }
    return valid;
}

static bool is_valid_ratio(const kj_recipe *recipe, const kj_recipe_node *node)
{
    const kj_span *postselections = kj_data_of(recipe, node);
    bool valid = node->children.count == KJ_RATIO_CHILDREN && kj_child_of(recipe, node, KJ_RATIO_VALUES) &&
                 fits(recipe, *postselections, sizeof(kj_operand));
    for (size_t i = 0; valid && i < KJ_RATIO_CHILDREN; i++) {
        const kj_recipe_node *child = kj_child_of(recipe, node, i);
        valid =
            !child || child->values == (i == KJ_RATIO_PREFIXES ? postselections->count : node->values + 1);
    }
    return valid;
}

static bool is_valid_node(const kj_compiled_recipe *whole, const kj_recipe_node *node)
{
    const kj_recipe *recipe = &whole->recipe;
    if (node->rule == KJ_RULE_RUN)
        return !node->children.count && node->data < whole->leaves.count;
    if (node->rule == KJ_RULE_PRODUCT || node->rule == KJ_RULE_TENSOR_PRODUCT)
        return is_valid_product(recipe, node);
    if (node->rule == KJ_RULE_RATIO)
        return is_valid_ratio(recipe, node);
    if (node->rule == KJ_RULE_SWEEPS)
        return node->children.count == 2 * ((const kj_sweeping *)kj_data_of(recipe, node))->stretches.count;
    if (node->rule == KJ_RULE_BRANCH)
        return is_valid_branch(recipe, node);
    const kj_recipe_node *child = node->children.count == 1 ? kj_child_of(recipe, node, 0) : NULL;
    if (!child)
        return node->rule == KJ_RULE_PAULI_SUM;
    bool same_readout = child->readout == node->readout;
    switch (node->rule) {
    case KJ_RULE_INPUTS: return same_readout && child->columns == node->columns;
    case KJ_RULE_DUAL: return child->readout == KJ_READ_EXPECTATIONS && child->qubits > node->qubits;
    case KJ_RULE_UNIT_VECTORS: return child->columns == node->columns;
    case KJ_RULE_SHIFTS: return child->values == node->values && child->elements >= node->elements;
    case KJ_RULE_PAULI_SUM: return same_readout && child->columns == node->columns;
    case KJ_RULE_SHOT_NOISE: return child->readout == KJ_READ_EXPECTATIONS && child->values == node->values;
    case KJ_RULE_WALSH:
        return child->readout == KJ_READ_EXPECTATIONS && !(child->values & (child->values + 1));
    case KJ_RULE_CHAIN_RULE: return same_readout && is_valid_chain(recipe, node, child);
    case KJ_RULE_RELABEL:
        return same_readout && child->qubits < node->qubits && child->values <= node->values;
    default: return false;
    }
}

kj_status kj_recipe_verify(const kj_compiled_recipe *whole, kj_error **error)
{
    const kj_recipe *recipe = &whole->recipe;
    size_t edges = 0;
    for (size_t i = 0; i < recipe->nodes.count; i++) {
        const kj_recipe_node *node = &recipe->nodes.items[i];
        if (!indexes(recipe, node->children, node->children.count, i, true) || !is_valid_node(whole, node))
            return kj_fail(error, KJ_FAILED, "node %zu of the recipe is malformed", i);
        for (size_t j = 0; j < node->children.count; j++)
            edges += kj_child_of(recipe, node, j) != NULL;
    }
    if (edges + 1 != recipe->nodes.count)
        return kj_fail(error, KJ_FAILED, "the recipe is not a tree");
    for (size_t i = 0; i < whole->leaves.count; i++)
        KJ_TRY(kj_verify(&whole->leaves.items[i]->ir, error));
    return KJ_OK;
}
