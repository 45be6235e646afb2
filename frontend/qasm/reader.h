/* The insides of the OpenQASM reader.
 *
 * It parses one top-level statement at a time, runs it, and forgets its tree unless it is a definition.
 * Running is partial evaluation: gates and subroutines are inlined, and loops and conditions on known values
 * leave no trace. Only what depends on a measurement, an extern or an input becomes classical IR. */
#ifndef KJ_FRONTEND_QASM_READER_H
#define KJ_FRONTEND_QASM_READER_H

#include "frontend/qasm/parse/syntax.h"
#include "support/arena.h"

enum {
    QASM_MAX_DEPTH = 2000, /* of brackets, blocks, calls and includes together */
    QASM_MAX_CELLS = 1 << 22,
    QASM_POLLED_STEPS = 1 << 16,
};

/* Statements, operands and operators run, beyond one for each byte of text. A fuzzer cannot wait for many. */
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
enum { QASM_MAX_STEPS = 1 << 15 };
#else
enum { QASM_MAX_STEPS = 1 << 28 };
#endif

/* The sets of gates that a file may use. */
enum { LIBRARY_CORE = 1, LIBRARY_STANDARD = 2, LIBRARY_QUANTINUUM = 4, LIBRARY_BRAKET = 8 };

/* A sequence of qubits, cells or input elements: a list, or else a progression. */
typedef struct qasm_selection {
    const uint32_t *list;
    uint32_t first, count;
    int32_t step;
} qasm_selection;

static inline uint32_t qasm_selected(const qasm_selection *selection, uint32_t index)
{
    return selection->list ? selection->list[index] : selection->first + (uint32_t)selection->step * index;
}

/* Storage for one number or one bit. */
typedef struct qasm_cell {
    qasm_scalar value; /* if this is not `at_home` */
    bool at_home;      /* the value is in `home` when the circuit runs */
    bool is_output;    /* `home` is a classical bit of the circuit; else it is a variable, once `has_home` */
    bool has_home;     /* for an output: the bit may no longer be 0 */
    bool assigned;     /* the text gave it a `value` */
    uint32_t home;
    uint32_t level; /* the structures of the IR that were open when it was declared */
    const char *truncated_at;
} qasm_cell;

typedef enum qasm_space { SPACE_QUBITS, SPACE_CELLS, SPACE_INPUTS, SPACE_VALUE } qasm_space;

/* What a name, perhaps indexed, refers to. */
typedef struct qasm_reference {
    qasm_space space;
    bool is_register; /* of qubits: it can be indexed, and a gate is broadcast over it */
    bool read_only;
    qasm_type type; /* of an element */
    uint32_t rank;
    const uint32_t *shape;
    qasm_selection items;
    const qasm_selection *bits; /* if not NULL, only these bits of the one number */
    qasm_value value;           /* in SPACE_VALUE */
} qasm_reference;

typedef struct qasm_binding {
    qasm_reference reference;
    qasm_symbol *symbol;
    struct qasm_binding *shadowed, *older;
    uint32_t scope;   /* 0 for a global */
    uint32_t level;   /* as in its cells */
    uint32_t call;    /* how many calls deep it was declared */
    uint64_t settled; /* the reader's `unsettled` when all its cells were last sent home */
} qasm_binding;

typedef struct qasm_scope {
    qasm_binding *newest;
    size_t cells;
    kj_arena_mark scratch;
} qasm_scope;

/* What a jump leaves: a loop, one pass through its body, or a subroutine. */
typedef struct qasm_frame {
    struct qasm_frame *outer, *inner;
    uint8_t jump;   /* HOLDS_BREAK, HOLDS_CONTINUE or HOLDS_RETURN */
    bool is_target; /* some jump leaves it */
    const qasm_node *node;
    uint32_t base_level;          /* the reader's, when it was entered */
    uint32_t level;               /* of its structure in the IR, or 0 while it needs none */
    const qasm_reference *result; /* of a subroutine; NULL if it has none */
} qasm_frame;

/* Why statements are being skipped: 0, the HOLDS_ of a jump on its way to its frame, or one of these. */
enum { FLOW_UNREACHABLE = 16, FLOW_ENDED = 32 };

/* A run-time index, while a statement is being written out for one of its values. */
typedef struct qasm_assumption {
    const struct qasm_assumption *outer;
    const qasm_node *index;
    uint32_t value, call;
} qasm_assumption;

/* An index that stopped qasm_resolve, because it is known only at run time. */
typedef struct qasm_open_index {
    const qasm_node *node;
    qasm_scalar value;
    uint32_t extent;
    uint64_t effects; /* the reader's, before the index was evaluated */
} qasm_open_index;

typedef struct qasm_file {
    kj_source source;
    kj_text text; /* owned, for an included file */
} qasm_file;

typedef struct qasm_cursor {
    qasm_token token;
    const char *previous_end;
    bool in_library;
} qasm_cursor;

struct qasm_reader {
    kj_ir *ir;
    kj_error **error;
    const char *at; /* where an error is placed, once it has reached the top */
    kj_text *warnings;
    KJ_ARRAY(const char *) warned;
    KJ_ARRAY(qasm_file) files;
    uint64_t included_bytes;
    kj_arena lasting, syntax, library_syntax, scratch;
    uint32_t depth, max_depth;
    bool too_deep;
    int64_t steps_left, next_poll;

    /* Parsing */
    qasm_cursor cursor;
    kj_table names;
    KJ_ARRAY(qasm_symbol *) symbols; /* by the number of the name */
    int version;
    unsigned libraries;
    bool reals_only; /* within an angle of version 2, where ^ is a power */
    uint8_t holds;   /* of what has been parsed since it was cleared */
    uint8_t may_jump;
    uint32_t nesting; /* of blocks */

    /* Elaborating */
    KJ_ARRAY(qasm_cell) cells;
    KJ_ARRAY(qasm_reference) outputs; /* the integers and bools that are declared `output` */
    KJ_ARRAY(uint32_t) free_variables, temporaries;
    KJ_ARRAY(kj_operand) operands; /* the controls now in force */
    kj_ir taken;                   /* the ops that a modifier is rewriting */
    qasm_binding *newest;
    uint32_t scope, call, gate_calls;
    uint32_t modifiers; /* of the gates that are being expanded */
    uint32_t level;     /* the structures of the IR that are open */
    qasm_frame *frame;
    uint8_t flow;
    uint64_t unsettled; /* counts the cells that have left home, from 1 */
    const qasm_assumption *assumptions;
    qasm_open_index open_index;
    uint64_t effects; /* counts calls and measurements, which must not be run again */
    bool has_declared_qubits, has_physical_qubits, has_measured;
};

/* Each of these stores an error, and yields its status. A NULL `where` keeps the reader's place. */
#define qasm_fail(reader, where, ...) \
    (qasm_mark(reader, where), kj_fail((reader)->error, KJ_INVALID, __VA_ARGS__))
#define qasm_refuse(reader, where, ...) \
    (qasm_mark(reader, where), kj_fail((reader)->error, KJ_TOO_LARGE, __VA_ARGS__))
#define qasm_expected(reader, what) (qasm_set_expected(reader, what), (kj_status)KJ_INVALID)
/* Points `pointer` at zeroed memory in one of the reader's arenas. */
#define QASM_NEW(reader, arena, pointer, count) \
    (((pointer) = kj_arena_allocate(&(reader)->arena, count, sizeof *(pointer))) \
         ? KJ_OK \
         : kj_out_of_memory((reader)->error))

static inline void qasm_mark(qasm_reader *reader, const char *where)
{
    if (where)
        reader->at = where;
}

static inline const char *qasm_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* qasm.c */
void qasm_set_too_deep(qasm_reader *reader);
/* Fails if the steps are spent, or if the host wants to stop. */
kj_status qasm_poll(qasm_reader *reader);
void qasm_place_error(const qasm_reader *reader, const char *where, kj_error **error);
kj_status qasm_warn(qasm_reader *reader, const char *where, const char *message);

/* The caller lowers `depth` again, unless it fails. */
static inline kj_status qasm_descend(qasm_reader *reader)
{
    return ++reader->depth <= reader->max_depth ? KJ_OK : (qasm_set_too_deep(reader), KJ_TOO_LARGE);
}

static inline kj_status qasm_spend(qasm_reader *reader, uint64_t steps)
{
    return (reader->steps_left -= (int64_t)steps) >= reader->next_poll ? KJ_OK : qasm_poll(reader);
}

/* parse/lexer.c */
kj_status qasm_intern(qasm_reader *reader, const char *name, size_t length, qasm_symbol **symbol);
/* Whether a declaration may have this name. */
bool qasm_is_free_name(const char *name);
extern const char *const qasm_word_texts[WORD_COUNT];
/* For a string, or the rest of a line, which may end in a comment: fails if a byte of it was not UTF-8. */
kj_status qasm_refuse_strays(qasm_reader *reader, const qasm_token *token);
/* Moves to the first token of a text that ends in a NUL. */
kj_status qasm_start(qasm_reader *reader, const char *text, bool in_library);
kj_status qasm_advance(qasm_reader *reader);
kj_status qasm_peek(qasm_reader *reader, qasm_token *next);
kj_status qasm_expect(qasm_reader *reader, char punctuation);
void qasm_set_expected(qasm_reader *reader, const char *what);

static inline bool qasm_sees(const qasm_reader *reader, int kind)
{
    return reader->cursor.token.kind == kind;
}

/* The reserved word at the cursor, if it is one. */
static inline qasm_word qasm_keyword(const qasm_reader *reader)
{
    qasm_word word = qasm_sees(reader, TOKEN_NAME) ? reader->cursor.token.symbol->word : WORD_NONE;
    return reader->version == 2 && word >= WORD_INPUT ? WORD_NONE : word;
}

/* parse/literals.c: the token at the cursor */
kj_status qasm_number(qasm_reader *reader, qasm_value *value);
kj_status qasm_bit_string(qasm_reader *reader, qasm_value *value);

/* parse/expressions.c */
typedef kj_status qasm_rule(qasm_reader *reader, qasm_node **node);
/* A node placed at the cursor. */
kj_status qasm_new_node(qasm_reader *reader, qasm_node_kind kind, qasm_node **node);
/* The same for the keyword or the operator at the cursor, which becomes its `operation` and is passed. */
kj_status qasm_begin_node(qasm_reader *reader, qasm_node_kind kind, qasm_node **node);
kj_status qasm_parse_name(qasm_reader *reader, qasm_symbol **symbol);
/* Items with commas between, up to `closer`, which is left at the cursor. */
kj_status qasm_parse_list(qasm_reader *reader, qasm_rule *item, int closer, qasm_node **list);
kj_status qasm_parse_enclosed(qasm_reader *reader, char opener, qasm_rule *item, char closer,
                              qasm_node **list);
kj_status qasm_parse_designator(qasm_reader *reader, qasm_node **size);
qasm_rule qasm_parse_expression, qasm_parse_operand, qasm_parse_type, qasm_parse_range,
    qasm_parse_initializer, qasm_parse_parenthesised;

/* parse/statements.c. A statement that does nothing may be NULL. */
qasm_rule qasm_parse_statement, qasm_parse_block;

/* parse/declarations.c */
qasm_rule qasm_parse_declaration, qasm_parse_gate, qasm_parse_def, qasm_parse_extern;

/* elaborate/library.c */
kj_status qasm_find_gate(qasm_reader *reader, qasm_symbol *symbol, const char *at, const qasm_gate **gate);
kj_status qasm_define_gate(qasm_reader *reader, qasm_node *definition);
/* The libraries that an include of this path stands for, or 0 for a file of the user's. */
unsigned qasm_library_of(const char *path);

/* elaborate/references.c */
qasm_scope qasm_enter_scope(qasm_reader *reader);
void qasm_leave_scope(qasm_reader *reader, const qasm_scope *scope);
kj_status qasm_bind(qasm_reader *reader, qasm_symbol *symbol, const qasm_reference *reference);
kj_status qasm_resolve(qasm_reader *reader, const qasm_node *node, qasm_reference *reference);
kj_status qasm_resolve_qubits(qasm_reader *reader, const qasm_node *node, qasm_reference *reference);
/* After a failure: if an open index caused it, and nothing else has had an effect since `effects`, forgets
 * the error and takes the index, so that the caller can try again for each of its values. */
bool qasm_catch_open_index(qasm_reader *reader, uint64_t effects, qasm_open_index *index);
/* Fails if a qubit is twice in those of the references that are qubits. */
kj_status qasm_check_distinct(qasm_reader *reader, const qasm_reference *references, size_t count,
                              const char *subject);
/* Keeps run number `index` of a selection that is made of runs of `length`. */
void qasm_select_run(qasm_selection *selection, uint32_t index, uint32_t length);
void qasm_element(const qasm_reference *array, uint32_t index, qasm_reference *element);

/* elaborate/storage.c */
uint32_t qasm_cells_per_element(qasm_type type);
/* Gives a reference that has a type and a shape its cells, which are 0. */
kj_status qasm_allocate(qasm_reader *reader, qasm_reference *reference);
kj_status qasm_load(qasm_reader *reader, const qasm_reference *reference, qasm_value *value);
kj_status qasm_store(qasm_reader *reader, const qasm_reference *reference, qasm_value *value);
kj_status qasm_copy_array(qasm_reader *reader, const qasm_reference *target, const qasm_reference *source);
/* Copies a value's variables, so that it outlives a change to the cells that it came from. */
kj_status qasm_detach(qasm_reader *reader, qasm_value *value);
/* `value` is NULL if the outcome is not wanted. */
kj_status qasm_measure(qasm_reader *reader, const qasm_reference *qubits, qasm_value *value);
kj_status qasm_measure_into(qasm_reader *reader, const qasm_reference *qubits, const qasm_reference *target);
/* Moves cells' values to their homes, as is needed before code that may or may not change them. */
kj_status qasm_settle(qasm_reader *reader, const qasm_reference *reference);
/* Writes the known values of the circuit's classical bits, and those of the `outputs`. */
kj_status qasm_flush_outputs(qasm_reader *reader);
/* Once all the bits are declared: puts those of the `outputs` above them. */
kj_status qasm_place_outputs(qasm_reader *reader);

/* elaborate/expressions.c */
kj_status qasm_evaluate(qasm_reader *reader, const qasm_node *node, qasm_value *value);
kj_status qasm_evaluate_as(qasm_reader *reader, const qasm_node *node, qasm_kind kind, qasm_scalar *scalar);
kj_status qasm_evaluate_integer(qasm_reader *reader, const qasm_node *node, qasm_scalar *integer);
/* `what` names it in the error if it is known only at run time. */
kj_status qasm_known_integer(qasm_reader *reader, const qasm_node *node, const char *what, int64_t *integer);
/* Makes a reference with a type, a rank and a shape, but no items. For qubits, the type's width is their
 * number. */
kj_status qasm_evaluate_type(qasm_reader *reader, const qasm_node *node, qasm_reference *reference);

/* elaborate/calls.c */
kj_status qasm_call(qasm_reader *reader, const qasm_node *node, qasm_value *value);
kj_status qasm_declare_extern(qasm_reader *reader, qasm_node *definition);

/* elaborate/operators.c: a call of a name that the text has not defined */
kj_status qasm_call_built_in(qasm_reader *reader, const qasm_node *node, qasm_value *value);

/* elaborate/apply.c */
kj_status qasm_apply(qasm_reader *reader, const qasm_node *node);
kj_status qasm_apply_unitary(qasm_reader *reader, const qasm_node *node);

/* elaborate/modifiers.c: these rewrite the ops from `first`, each of which begins with the controls now in
 * force. */
kj_status qasm_invert(qasm_reader *reader, size_t first);
kj_status qasm_raise(qasm_reader *reader, size_t first, qasm_scalar exponent);

/* elaborate/statements.c */
kj_status qasm_elaborate(qasm_reader *reader, const qasm_node *statement);
kj_status qasm_elaborate_list(qasm_reader *reader, const qasm_node *statements);
/* In a scope of its own. */
kj_status qasm_elaborate_block(qasm_reader *reader, const qasm_node *statements);
void qasm_release_temporaries(qasm_reader *reader, size_t count);

/* The rest of a loop that is being unrolled. A `for` has a type, and counts from `start`. */
typedef struct qasm_loop {
    const qasm_node *node;
    const qasm_type *type;
    qasm_scalar start, end;
    int64_t step;
    uint64_t turns;             /* so far */
    int64_t steps_before;       /* the reader's, at the last turn */
    int64_t spent, least_steps; /* by all the turns, and by the quickest */
} qasm_loop;

/* elaborate/scout.c. Refuses the loop if it is certain to pass a limit, and otherwise changes nothing. */
kj_status qasm_scout(qasm_reader *reader, const qasm_loop *loop, int64_t steps_in_turn);

/* elaborate/control.c */
/* Writes it as a loop of the IR. */
kj_status qasm_roll(qasm_reader *reader, const qasm_loop *loop);
kj_status qasm_branch(qasm_reader *reader, const qasm_node *node);
kj_status qasm_for(qasm_reader *reader, const qasm_node *node);
kj_status qasm_while(qasm_reader *reader, const qasm_node *node);
kj_status qasm_jump(qasm_reader *reader, const qasm_node *node);
void qasm_enter_frame(qasm_reader *reader, qasm_frame *frame, uint8_t jump, const qasm_node *node,
                      uint8_t holds);
kj_status qasm_leave_frame(qasm_reader *reader, qasm_frame *frame);
/* To be called before any of `node` goes into a structure of the IR. */
kj_status qasm_prepare_structure(qasm_reader *reader, const qasm_node *node);
kj_status qasm_open_if(qasm_reader *reader, qasm_scalar condition);
kj_status qasm_close(qasm_reader *reader);
kj_status qasm_emit_control(qasm_reader *reader, kj_control control, uint32_t argument);

#endif
