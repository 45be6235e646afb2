/* The rules. A library that is compiled ahead of time has a shorter table of its own. */
#include "runtime/recipe/run.h"

const kj_rule *const kj_rules[KJ_RULE_KINDS] = {
    [KJ_RULE_INPUTS] = &kj_inputs_rule,
    [KJ_RULE_UNIT_VECTORS] = &kj_unit_vectors_rule,
    [KJ_RULE_SHIFTS] = &kj_shifts_rule,
    [KJ_RULE_PAULI_SUM] = &kj_pauli_sum_rule,
    [KJ_RULE_SHOT_NOISE] = &kj_shot_noise_rule,
    [KJ_RULE_WALSH] = &kj_walsh_rule,
    [KJ_RULE_RATIO] = &kj_ratio_rule,
    [KJ_RULE_CHAIN_RULE] = &kj_chain_rule,
    [KJ_RULE_SWEEPS] = &kj_sweeps_rule,
    [KJ_RULE_DUAL] = &kj_dual_rule,
    [KJ_RULE_PRODUCT] = &kj_product_rule,
    [KJ_RULE_TENSOR_PRODUCT] = &kj_tensor_product_rule,
    [KJ_RULE_RELABEL] = &kj_relabel_rule,
    [KJ_RULE_BRANCH] = &kj_branch_rule,
    [KJ_RULE_RUN] = &kj_leaf_rule,
};
