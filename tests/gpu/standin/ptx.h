/* The stand-in driver's reading of PTX: only the instructions that it can run, and no others. */
#ifndef KJ_TESTS_STANDIN_PTX_H
#define KJ_TESTS_STANDIN_PTX_H

#include <stdint.h>

#include "support/array.h"

enum { LANES = 32, MAX_THREADS = 1024, MAX_OPERANDS = 5, NAME_BYTES = 96 };
enum { MAX_SHARED_BYTES = 48 << 10, MAX_ASKED_SHARED_BYTES = 163 << 10 }; /* as on sm_80 */
enum { THREAD_REGISTER, THREADS_REGISTER, BLOCK_REGISTER, SPECIAL_REGISTERS };

/* One value for each thread of a warp, with zeros above its type's bits. */
typedef struct lanes {
    uint64_t of[LANES];
} lanes;

typedef enum opcode {
    OP_MOVE,
    OP_PACK,
    OP_UNPACK,
    OP_CONVERT,
    OP_SELECT,
    OP_COMPARE,
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_MULTIPLY_ADD,
    OP_NEGATE,
    OP_RECIPROCAL,
    OP_ROOT,
    OP_ROUND,
    OP_MINIMUM,
    OP_MAXIMUM,
    OP_AND,
    OP_OR,
    OP_XOR,
    OP_NOT,
    OP_LEFT,
    OP_RIGHT,
    OP_FIELD,
    OP_COUNT,
    OP_LOAD,
    OP_STORE,
    OP_SHUFFLE,
    OP_BRANCH,
    OP_BARRIER,
    OP_RETURN,
} opcode;

typedef enum space { NO_SPACE, GLOBAL, SHARED, PARAMETER } space;
/* A comparison is the set of outcomes for which it holds. */
enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

typedef struct type {
    char kind; /* b, u, s, f, or p for a predicate */
    uint32_t bits;
} type;

/* A register if not negative, and otherwise the complement of a constant's number. */
typedef int32_t operand;

typedef struct instruction {
    opcode op;
    type type, source; /* only a conversion has two */
    space space;
    uint32_t comparison, vector, line;
    bool wide, guarded, negated;
    operand guard, operands[MAX_OPERANDS];
    uint32_t count, results; /* the results are the first operands */
    uint64_t offset;         /* of an address; for a branch, its target */
} instruction;

typedef struct array_bounds {
    uint64_t start, end;
} array_bounds;

typedef struct kernel {
    char name[NAME_BYTES];
    uint32_t parameters, registers, most_threads;
    KJ_ARRAY(instruction) code;
    KJ_ARRAY(lanes) constants; /* the parameters come first */
    KJ_ARRAY(array_bounds) shared;
    uint64_t shared_end, static_bytes;
    /* The last of `shared` is the dynamic array, whose size a launch sets. */
    uint32_t most_dynamic_bytes;
} kernel;

typedef struct module {
    KJ_ARRAY(kernel) kernels;
} module;

/* Keeps a message for cuGetErrorString, and returns false. */
__attribute__((format(printf, 1, 2))) bool report(const char *format, ...);

/* Release the module even after a failure. */
bool parse_module(const char *text, module *m);
void release_module(module *m);

#endif
