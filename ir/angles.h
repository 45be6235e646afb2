/* Building angle expressions. An angle is the index of a node. */
#ifndef KJ_IR_ANGLES_H
#define KJ_IR_ANGLES_H

#include "ir/ir.h"

/* For front ends. A number that is a multiple of pi/2, to rounding, becomes structure; any other is data.
 * A function of constants is folded to one, and must be finite. `right` is ignored where there is none. */
kj_status kj_ir_number(kj_ir *ir, double value, kj_angle *angle, kj_error **error);
kj_status kj_ir_element(kj_ir *ir, uint32_t element, kj_angle *angle, kj_error **error);
kj_status kj_ir_variable(kj_ir *ir, uint32_t variable, kj_angle *angle, kj_error **error);
kj_status kj_ir_apply(kj_ir *ir, kj_node_kind function, kj_angle left, kj_angle right, kj_angle *angle,
                      kj_error **error);
/* Whether the angle is a single number, and which. */
bool kj_ir_constant(const kj_ir *ir, kj_angle angle, double *value);

/* For passes, which may not read numbers. These return KJ_NO_ANGLE if memory runs out or if given it, so a
 * formula needs only one check. */
#define KJ_NO_ANGLE UINT32_MAX
kj_angle kj_angle_eighths(kj_ir *ir, int32_t eighths);
kj_angle kj_angle_element(kj_ir *ir, uint32_t element);
/* `right` is 0 for a function of one operand. */
kj_angle kj_angle_function(kj_ir *ir, kj_node_kind function, kj_angle left, kj_angle right);
kj_angle kj_angle_sum(kj_ir *ir, kj_angle left, kj_angle right);
kj_angle kj_angle_negated(kj_ir *ir, kj_angle angle);
kj_angle kj_angle_halved(kj_ir *ir, kj_angle angle);

/* Angles in eighths of pi. Every op has a period of KJ_TWO_TURNS in its angle. */
enum { KJ_GENERIC = -1, KJ_QUARTER_TURN = 4, KJ_HALF_TURN = 8, KJ_TURN = 16, KJ_TWO_TURNS = 32 };
/* The angle reduced to [0, KJ_TWO_TURNS) if the structure fixes it, or KJ_GENERIC. */
static inline int kj_angle_class(const kj_ir *ir, kj_angle angle)
{
    const kj_node *node = &ir->nodes.items[angle];
    return node->kind == KJ_NODE_EIGHTHS ? (int)(node->left % KJ_TWO_TURNS) : KJ_GENERIC;
}

/* Whether the structure makes the angle a multiple of `eighths`, which must divide KJ_TWO_TURNS. */
static inline bool kj_angle_is_multiple(const kj_ir *ir, kj_angle angle, int eighths)
{
    int fixed = kj_angle_class(ir, angle);
    return fixed != KJ_GENERIC && fixed % eighths == 0;
}

/* Copies angles to another IR, with only the nodes that they need, each once. Numbers are not copied. The
 * time follows what is copied, however many other nodes there are. Only `from` and `to` are set at first. */
typedef struct kj_angle_copier {
    const kj_ir *from;
    kj_ir *to;
    uint32_t *copies;                   /* for each node, its copy plus 1, or 0 */
    KJ_ARRAY(kj_angle) copied, pending; /* a stack, as expressions may be too deep for recursion */
} kj_angle_copier;

kj_angle kj_angle_copy(kj_angle_copier *copier, kj_angle angle);
/* Forgets the copies, for when `to` has been emptied. */
void kj_angle_copier_restart(kj_angle_copier *copier);
void kj_angle_copier_release(kj_angle_copier *copier);

/* Sets an entry for each node: whether its value depends on a variable. */
void kj_mark_variable_readers(const kj_ir *ir, bool *by_node);

#endif
