/* Angle expressions: an array of nodes, each after its operands. The IR builds them and plans carry them. */
#ifndef KJ_SUPPORT_EXPRESSION_H
#define KJ_SUPPORT_EXPRESSION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KJ_PI 3.14159265358979323846

typedef enum kj_node_kind {
    /* Leaves; `left` says which. Only the first is known to passes: the others are data. */
    KJ_NODE_EIGHTHS,   /* (int32_t)left * pi / 8 */
    KJ_NODE_NUMBER,    /* numbers[left] */
    KJ_NODE_PARAMETER, /* elements[left] */
    KJ_NODE_VARIABLE,  /* a dynamic circuit's variable, as a double; it is made an element before any pass */
    /* Of node `left`. */
    KJ_NODE_NEGATE,
    KJ_NODE_HALVE,
    KJ_NODE_SIN,
    KJ_NODE_COS,
    KJ_NODE_TAN,
    KJ_NODE_ASIN,
    KJ_NODE_ACOS,
    KJ_NODE_ATAN,
    KJ_NODE_EXP,
    KJ_NODE_LOG,
    KJ_NODE_SQRT,
    /* Of nodes `left` and `right`. */
    KJ_NODE_ADD,
    KJ_NODE_SUBTRACT,
    KJ_NODE_MULTIPLY,
    KJ_NODE_DIVIDE,
    KJ_NODE_POWER,
    KJ_NODE_KINDS
} kj_node_kind;

typedef struct kj_node {
    uint32_t kind, left, right;
} kj_node;

static inline unsigned kj_node_arity(uint32_t kind)
{
    return kind >= KJ_NODE_ADD ? 2 : kind >= KJ_NODE_NEGATE;
}

static inline bool kj_node_is_constant(uint32_t kind)
{
    return kind == KJ_NODE_EIGHTHS || kind == KJ_NODE_NUMBER;
}

/* The name of a function, as in kj_angle_apply, and the reverse: KJ_NODE_KINDS if there is none. */
const char *kj_function_name(kj_node_kind kind);
kj_node_kind kj_function_find(const char *name, size_t length);
double kj_function_apply(kj_node_kind kind, double left, double right);

/* Fills values[0 .. count). Returns the first node whose value is not finite, or `count`. */
size_t kj_nodes_evaluate(const kj_node *nodes, size_t count, const double *numbers, const double *elements,
                         double *values);

#endif
