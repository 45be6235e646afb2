/* The tokens and syntax trees of OpenQASM. */
#ifndef KJ_FRONTEND_QASM_PARSE_SYNTAX_H
#define KJ_FRONTEND_QASM_PARSE_SYNTAX_H

#include "frontend/qasm/elaborate/value.h"

/* A token of one ASCII character is that character. */
enum {
    TOKEN_END = 0,
    TOKEN_NAME = 128,
    TOKEN_NUMBER,
    TOKEN_STRING,
    TOKEN_PHYSICAL, /* $3 */
    TOKEN_PRAGMA,   /* the whole line */
    TOKEN_DIM,      /* #dim */
    TOKEN_UPDATE,   /* += and the like */
    TOKEN_ARROW,
    TOKEN_EQUAL,
    TOKEN_UNEQUAL,
    TOKEN_AT_MOST,
    TOKEN_AT_LEAST,
    TOKEN_LEFT,
    TOKEN_RIGHT,
    TOKEN_AND,
    TOKEN_OR,
    TOKEN_POWER,
    TOKEN_JOIN, /* ++ */
};

/* Only those before WORD_INPUT are reserved in version 2. The types run from WORD_BIT to WORD_ARRAY. */
/* clang-format off */
#define QASM_WORDS(X) \
    X(OPENQASM, "OPENQASM") X(INCLUDE, "include") X(QREG, "qreg") X(CREG, "creg") X(GATE, "gate") \
    X(OPAQUE, "opaque") X(MEASURE, "measure") X(RESET, "reset") X(BARRIER, "barrier") X(IF, "if") \
    X(INPUT, "input") X(OUTPUT, "output") X(CONST, "const") X(QUBIT, "qubit") X(BIT, "bit") \
    X(BOOL, "bool") X(INT, "int") X(UINT, "uint") X(FLOAT, "float") X(ANGLE, "angle") \
    X(COMPLEX, "complex") X(DURATION, "duration") X(STRETCH, "stretch") X(ARRAY, "array") \
    X(READONLY, "readonly") X(MUTABLE, "mutable") X(LET, "let") X(DEF, "def") X(EXTERN, "extern") \
    X(RETURN, "return") X(ELSE, "else") X(FOR, "for") X(IN, "in") X(WHILE, "while") X(BREAK, "break") \
    X(CONTINUE, "continue") X(END, "end") X(SWITCH, "switch") X(CASE, "case") X(DEFAULT, "default") \
    X(BOX, "box") X(DELAY, "delay") X(NOP, "nop") X(DURATIONOF, "durationof") X(CTRL, "ctrl") \
    X(NEGCTRL, "negctrl") X(INV, "inv") X(POW, "pow") X(TRUE, "true") X(FALSE, "false") X(CAL, "cal") \
    X(DEFCAL, "defcal") X(DEFCALGRAMMAR, "defcalgrammar")
/* clang-format on */

#define QASM_WORD_ID(id, text) WORD_##id,
typedef enum qasm_word { WORD_NONE, QASM_WORDS(QASM_WORD_ID) WORD_COUNT } qasm_word;

/* A name, stored once. Gates have a namespace of their own, since files name registers x and z. */
typedef struct qasm_symbol {
    struct qasm_binding *binding;
    const struct qasm_gate *gate;
    const struct qasm_node *function; /* a DEF or an EXTERN */
    qasm_word word;
    uint32_t length;
    char name[];
} qasm_symbol;

typedef struct qasm_token {
    int kind;
    int operation; /* of TOKEN_UPDATE */
    const char *start, *end;
    qasm_symbol *symbol;
    size_t digits; /* of TOKEN_NUMBER: its length without the unit */
    bool is_real;
} qasm_token;

/* Comments name the fields that a kind uses. A plural is a list linked by `next`. */
typedef enum qasm_node_kind {
    NODE_LITERAL,  /* literal */
    NODE_NAME,     /* symbol */
    NODE_PHYSICAL, /* $count */
    NODE_UNARY,    /* operation a */
    NODE_CHAIN,    /* a, then the LINKs b from the left, so that a long sum is not a deep tree */
    NODE_LINK,     /* operation a */
    NODE_CAST,     /* type a (b) */
    NODE_CALL,     /* symbol (arguments a) */
    NODE_INDEX,    /* a [indices b] */
    NODE_RANGE,    /* a : b : c, any of them NULL; b is the step */
    NODE_SET,      /* { members a } */
    NODE_MEASURE,  /* measure a */
    NODE_TYPE,     /* the word `operation` [a], or an array of those with the sizes b, or with #dim = c */
    NODE_MODIFIER, /* the word `operation` (a) @ */
    NODE_ARM,      /* the condition or the cases a (NULL for the last resort), and the body b */

    NODE_APPLY,      /* modifiers c, gate (angles a) operands b */
    NODE_RESET,      /* operands a */
    NODE_IDLE,       /* barrier, delay [b] or nop, on operands a */
    NODE_ASSIGN,     /* a operation= b; the operation is 0 for plain assignment */
    NODE_EXPRESSION, /* a */
    NODE_DECLARE,    /* the word `operation` (const, input, mutable or none), type a, symbol = b */
    NODE_ALIAS,      /* let symbol = a */
    NODE_BLOCK,      /* { statements a } */
    NODE_BRANCH,     /* arms b of an if, or of a switch on a */
    NODE_FOR,        /* for type a symbol in b, the body c */
    NODE_WHILE,      /* while (a), the body c */
    NODE_JUMP,       /* `operation` is HOLDS_BREAK, HOLDS_CONTINUE, HOLDS_RETURN (of a), or 0 for end */
    NODE_GATE,       /* gate or opaque symbol (names a) names b, the statements c */
    NODE_DEF,        /* def symbol (DECLAREs a) -> type b, the body c */
    NODE_EXTERN,     /* extern symbol (types a) -> type b; `count` is its number in the IR */
    NODE_INCLUDE,    /* the path is the symbol */
    NODE_UNITARY,    /* Braket's pragma: the `count` rows' entries a, on operands b */
} qasm_node_kind;

/* What a node holds, at any depth. */
enum {
    HOLDS_BREAK = 1,
    HOLDS_CONTINUE = 2,
    HOLDS_RETURN = 4,
    HOLDS_EFFECT = 8, /* an expression that may act or fail */
    HOLDS_JUMP = HOLDS_BREAK | HOLDS_CONTINUE | HOLDS_RETURN,
};

typedef struct qasm_node {
    uint8_t kind, holds;
    uint16_t operation;
    uint32_t count;
    const char *at; /* in the text; NULL within a library gate */
    struct qasm_node *next, *a, *b, *c;
    union {
        qasm_symbol *symbol;
        const struct qasm_gate *gate;
        const qasm_value *literal;
    };
} qasm_node;

#define QASM_EACH(item, list) for (const qasm_node *item = (list); item; item = item->next)

static inline uint32_t qasm_length(const qasm_node *list)
{
    uint32_t length = 0;
    for (; list; list = list->next)
        length++;
    return length;
}

typedef struct qasm_gate {
    const char *name;
    uint32_t angles, qubits;
    const struct kj_gate *built_in; /* or else... */
    const qasm_node *definition;
    bool from_library; /* so that a file may define the name again */
    double least_ops;  /* that one call expands to */
} qasm_gate;

#endif
