/* A recipe as text, for people to read. Children are indented under their parents. */
#include "runtime/recipe/build.h"
#include "runtime/rules/branch/tree.h"
#include "runtime/rules/families.h"
#include "runtime/rules/shifts.h"
#include "support/bits.h"

enum { LISTED_QUBITS = 24, LISTED_PIECES = 8 };

static void print_count(kj_text *text, const char *before, uint64_t count, const char *noun)
{
    kj_text_format(text, "%s%zu %s%s", before, (size_t)count, noun, count == 1 ? "" : "s");
}

static void print_product(const kj_recipe *recipe, const kj_recipe_node *node, kj_text *text)
{
    const kj_product *product = kj_data_of(recipe, node);
    const kj_family *families = kj_items_of(recipe, product->families);
    uint64_t pieces = 0, widest = 0;
    for (size_t i = 0; i < product->families.count; i++) {
        pieces += families[i].members;
        widest = KJ_MAX(widest, families[i].qubits.count / families[i].members);
    }
    print_count(text, ": ", node->qubits, "qubit");
    print_count(text, " in ", pieces, "piece");
    print_count(text, " of ", product->families.count, "shape");
    kj_text_format(text, "; the widest has %zu", (size_t)widest);
}

static void print_pieces(const kj_recipe *recipe, const kj_family *family, int indent, kj_text *text)
{
    size_t width = family->qubits.count / family->members;
    const uint32_t *qubits = kj_items_of(recipe, family->qubits),
                   *is_cone = kj_items_of(recipe, family->is_cone);
    for (size_t i = 0; i < KJ_MIN(family->members, LISTED_PIECES); i++) {
        kj_text_format(text, "%*s%s on", indent, "", is_cone[i] ? "light cone" : "piece");
        for (size_t j = 0; j < KJ_MIN(width, LISTED_QUBITS); j++)
            kj_text_format(text, " q%u", qubits[i * width + j]);
        kj_text_format(text, "%s\n", width > LISTED_QUBITS ? " ..." : "");
    }
    if (family->members > LISTED_PIECES)
        kj_text_format(text, "%*sand %u more\n", indent, "", family->members - LISTED_PIECES);
}

static void print_details(const kj_recipe *recipe, const kj_recipe_node *node, kj_text *text)
{
    static const char *const methods[] = KJ_METHOD_NAMES;
    const kj_recipe_node *child = node->children.count ? kj_child_of(recipe, node, 0) : NULL;
    uint32_t values = child ? child->values : 0, columns = child ? child->columns : 0;
    switch (node->rule) {
    case KJ_RULE_UNIT_VECTORS:
        print_count(text, ": ", node->values, "value");
        print_count(text, " by ", node->columns, "column");
        break;
    case KJ_RULE_SHIFTS:
        kj_text_format(text, ": %s", methods[((const kj_displacements *)kj_data_of(recipe, node))->method]);
        print_count(text, " by ", node->columns, "column");
        break;
    case KJ_RULE_PAULI_SUM:
        print_count(text, ": ", node->values, "observable");
        print_count(text, " of ", values, "string");
        break;
    case KJ_RULE_RATIO:
        print_count(text, ": ", ((const kj_span *)kj_data_of(recipe, node))->count, "postselection");
        break;
    case KJ_RULE_CHAIN_RULE:
        print_count(text, ": ", node->columns, "column");
        print_count(text, " at ", columns, "site");
        break;
    case KJ_RULE_PRODUCT:
    case KJ_RULE_TENSOR_PRODUCT: print_product(recipe, node, text); break;
    case KJ_RULE_RELABEL:
        kj_text_format(text, ": %u of %u qubits are idle or share a place",
                       node->qubits - (child ? child->qubits : 0), node->qubits);
        break;
    case KJ_RULE_BRANCH:
        print_count(text, ": ", node->children.count - 1, "basic block");
        print_count(text, " in ", ((const kj_branching *)kj_data_of(recipe, node))->instructions.count,
                    "instruction");
        break;
    case KJ_RULE_RUN: {
        const kj_leaf *leaf = kj_leaf_of(recipe, node);
        kj_text_format(text, ": leaf %zu, %s", (size_t)node->data,
                       (leaf->is_conjugated ? &kj_clifford_engine : leaf->engine)->name);
        print_count(text, ", ", node->qubits, "qubit");
        if (leaf->estimate.width != node->qubits)
            kj_text_format(text, ", width %u", leaf->estimate.width);
        print_count(text, ", ", leaf->ir.ops.count, "operation");
        if (leaf->pieces > 1)
            kj_text_format(text, ", x%u", leaf->pieces);
        break;
    }
    default: break;
    }
}

/* No path has a rule more than twice, which bounds the recursion. */
static void print_node(const kj_recipe *recipe, const kj_recipe_node *node, int indent, kj_text *text)
{
    kj_text_format(text, "%*s%s", indent, "", kj_rules[node->rule]->name);
    if (node->readout != KJ_READ_NOTHING)
        kj_text_format(text, " (%s)", kj_readouts[node->readout].name);
    print_details(recipe, node, text);
    kj_text_format(text, "\n");
    bool is_product = node->rule == KJ_RULE_PRODUCT || node->rule == KJ_RULE_TENSOR_PRODUCT;
    size_t rounds = is_product ? KJ_ROUNDS : 1, count = node->children.count / rounds;
    for (size_t i = 0; i < count; i++) {
        for (size_t round = 0; round < rounds; round++)
            if (kj_child_of(recipe, node, round * count + i))
                print_node(recipe, kj_child_of(recipe, node, round * count + i), indent + 2, text);
        if (is_product) {
            const kj_family *families =
                kj_items_of(recipe, ((const kj_product *)kj_data_of(recipe, node))->families);
            print_pieces(recipe, &families[i], indent + 4, text);
        }
    }
}

void kj_recipe_print(const kj_compiled_recipe *recipe, kj_text *text)
{
    print_node(&recipe->recipe, kj_root(&recipe->recipe), 0, text);
}
