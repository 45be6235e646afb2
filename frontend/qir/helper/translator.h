/* Translates a module of QIR to the IR, by partial evaluation. Nothing in the module is executed.
 *
 * Whatever does not depend on a measurement is computed here: calls are inlined, loops unrolled, and memory
 * vanishes. The rest becomes classical ops. A branch on a measurement splits the PATH, and each side has a
 * CONDITION, under which its ops are emitted. Paths that meet are merged.
 *
 *     %m = call i1 @read_result(r0)         observe q0 -> v0
 *     br i1 %m, label %a, label %b          v1 = xor v0 1
 *  a: call void @x(q1)                      if v0 { x q1 }
 *     br label %b
 *  b: %n = phi i64 [3, %a], [6, %entry]     v2 = 6;  if v0 { v2 = 3 }
 *
 * The process reads one module and exits, so nothing is freed, and a failure is a longjmp. */
#ifndef KJ_FRONTEND_QIR_HELPER_TRANSLATOR_H
#define KJ_FRONTEND_QIR_HELPER_TRANSLATOR_H

#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <setjmp.h>

#include "ir/classical.h"
#include "support/arena.h"
#include "support/bits.h"

/* A constant, or else the number of a variable. An integer is extended with zeros, and a float is held as a
 * double. A qubit or a result is its number. An array or a structure is the address of a copy that never
 * changes. */
typedef struct value {
    uint64_t bits;
    bool varies;
} value;

static inline value constant(uint64_t bits)
{
    return (value){bits, false};
}

static inline bool is_same(value a, value b)
{
    return a.bits == b.bits && a.varies == b.varies;
}

/* All that a path knows, as a persistent map from cells to values. A zeroed one has 0 in every cell. */
typedef struct store {
    struct store_node *root;
    uint64_t owner; /* the nodes with this mark are its own, and it changes them in place */
} store;

/* A cell is one of these plus an index. */
enum {
    CELLS_OF_A_KIND = 1 << 25,
    REGISTER_CELLS = 0, /* LLVM's instructions and arguments */
    MEMORY_CELLS = CELLS_OF_A_KIND,
    RESULT_CELLS = 2 * CELLS_OF_A_KIND,
    QUBIT_CELLS = 3 * CELLS_OF_A_KIND,   /* whether each is allocated */
    RECORDED_CELL = 4 * CELLS_OF_A_KIND, /* the bits of output so far */
    RETURNED_CELL,
};

typedef struct path {
    uint32_t place; /* where it waits */
    value condition;
    store cells;
} path;

/* A function's blocks, in an order in which every edge leads forward. Each loop is a range of places, and its
 * last has no block: that is where its back edges lead. One more place, at the end, is where returns lead. */
typedef struct place {
    LLVMBasicBlockRef block;
    uint32_t header; /* the first place of the innermost loop that holds this, or NO_LOOP */
    /* Of a loop's first place. */
    uint32_t outer, last;
    uint64_t turns;           /* that have been unrolled, by weight */
    bool is_counted, is_left; /* this turn passed a constant test of whether to leave; a path left in it */
    bool must_unroll;
} place;
#define NO_LOOP UINT32_MAX

typedef struct layout {
    place *places;
    uint32_t count;
    kj_table blocks; /* numbers them, for `place_of` */
    uint32_t *place_of;
} layout;

typedef struct memory_object {
    uint32_t first_cell, size;
} memory_object;

enum { MAX_DEPTH = 200, STEPS_FOR_EACH_OP = 8 };

typedef struct translator {
    LLVMModuleRef module;
    LLVMTargetDataRef data;
    kj_ir ir;
    path now;
    uint32_t open_guard;      /* the variable of the `if` that is open, plus 1; or 0 */
    LLVMValueRef instruction; /* for errors */
    uint64_t steps, most_steps, most_bytes, owners;
    LLVMValueRef callers[MAX_DEPTH];
    uint32_t calls, loops; /* that are open: functions, and rolled loops */
    uint32_t first_free_qubit, results, allocated_results;
    bool measures;
    kj_arena arena;
    kj_table registers, functions, globals;
    KJ_ARRAY(layout *) layouts;
    KJ_ARRAY(memory_object) objects;
    KJ_ARRAY(uint8_t) shapes;    /* for each byte of memory, the size of the scalar that starts there */
    KJ_ARRAY(uint64_t) pointees; /* for a variable that is an address, the start of its object */
    jmp_buf *on_failure;
    kj_error *error;
} translator;

/* values.c */

_Noreturn void refuse(translator *t, kj_status status, const char *format, ...) KJ_PRINTF(3);
/* For a call that has left its error in `t->error`, and for one that is false if memory ran out. */
void must(translator *t, kj_status status);
void have(translator *t, bool memory);
void *allocate(translator *t, size_t count, size_t size);
/* Numbers LLVM's objects from 0. */
uint32_t number_of(translator *t, kj_table *table, const void *pointer);
/* `what` is refused if it varies. */
uint64_t known(translator *t, value v, const char *what);

/* These emit under the condition of `t->now`. */
void emit(translator *t, kj_op_kind kind, uint32_t variant, const kj_operand *operands, uint32_t count,
          const uint32_t *arguments);
value new_variable(translator *t);
void assign(translator *t, value variable, value v);
uint32_t in_variable(translator *t, value v);
/* Folds constants. `b` is ignored where there is none. */
value apply(translator *t, kj_computation computation, value a, value b);
value choose(translator *t, value condition, value a, value b);
/* The same as `apply`, but on every path. */
value apply_always(translator *t, kj_computation computation, value a, value b);
/* Opens, closes or leaves a structure, on every path. */
void emit_control(translator *t, kj_control control, uint32_t argument);

/* store.c */

value read_cell(store s, uint32_t cell);
void write_cell(translator *t, store *s, uint32_t cell, value v);
/* A copy, in constant time. */
store share(translator *t, store *s);
typedef struct difference {
    uint32_t cell;
    value a, b;
} difference;
typedef KJ_ARRAY(difference) differences;
/* Appends, in a time that follows the changes since the two were one. */
void compare(translator *t, store a, store b, differences *found);

/* memory.c */

value new_object(translator *t, uint64_t bytes);
/* Gives each global its memory, before any path splits. */
void initialise_globals(translator *t);
value address_of_global(translator *t, LLVMValueRef global);
/* Of a constant array or structure. */
value materialise(translator *t, LLVMValueRef aggregate);
value load(translator *t, value address, LLVMTypeRef type);
void save(translator *t, value address, LLVMTypeRef type, value v);
void copy_bytes(translator *t, value to, value from, uint64_t bytes);
void clear_bytes(translator *t, value to, uint64_t bytes);
/* getelementptr, extractvalue and insertvalue */
value element_address(translator *t, LLVMValueRef instruction);
value access_member(translator *t, LLVMValueRef instruction);

/* instructions.c */

value evaluate(translator *t, LLVMValueRef v);
value operand(translator *t, LLVMValueRef user, unsigned index);
value signed_operand(translator *t, LLVMValueRef user, unsigned index);
void define(translator *t, LLVMValueRef name, value v);
/* Any instruction but a phi or a terminator; or a constant expression. */
value run_instruction(translator *t, LLVMValueRef instruction);
value round_to(translator *t, LLVMTypeRef type, value real);

/* calls.c */

value run_call(translator *t, LLVMValueRef call);
void record(translator *t, value v, uint32_t bits);

/* order.c */

layout *layout_of(translator *t, LLVMValueRef function);

/* paths.c */

/* Runs a function whose arguments are defined, and leaves `t->now` after it. */
value run_function(translator *t, LLVMValueRef function);
/* Ends the shots on this path as failures. Its condition becomes 0. */
void abandon_path(translator *t, const char *cause);

/* finish.c */

/* Removes dead code, and measures straight into the output where it can. */
void finish(translator *t);

#endif
