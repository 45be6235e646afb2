/* The grammar of expressions and types. */
#include <math.h>

#include "frontend/qasm/reader.h"

kj_status qasm_new_node(qasm_reader *reader, qasm_node_kind kind, qasm_node **node)
{
    KJ_TRY(QASM_NEW(reader, syntax, *node, 1));
    (*node)->kind = (uint8_t)kind;
    (*node)->at = reader->cursor.in_library ? NULL : reader->cursor.token.start;
    return KJ_OK;
}

kj_status qasm_begin_node(qasm_reader *reader, qasm_node_kind kind, qasm_node **node)
{
    const qasm_token *token = &reader->cursor.token;
    KJ_TRY(qasm_new_node(reader, kind, node));
    (*node)->operation = (uint16_t)(token->kind == TOKEN_NAME ? (int)token->symbol->word : token->kind);
    return qasm_advance(reader);
}

/* Replaces a node by a new one at the same place, with the old as its `a`. */
static kj_status wrap_node(qasm_reader *reader, qasm_node_kind kind, qasm_node **node)
{
    qasm_node *inner = *node;
    KJ_TRY(qasm_new_node(reader, kind, node));
    (*node)->a = inner;
    (*node)->at = inner->at;
    return KJ_OK;
}

kj_status qasm_parse_name(qasm_reader *reader, qasm_symbol **symbol)
{
    if (!qasm_sees(reader, TOKEN_NAME))
        return qasm_expected(reader, "a name");
    *symbol = reader->cursor.token.symbol;
    return qasm_advance(reader);
}

kj_status qasm_parse_list(qasm_reader *reader, qasm_rule *item, int closer, qasm_node **list)
{
    while (!qasm_sees(reader, closer)) {
        KJ_TRY(item(reader, list));
        list = &(*list)->next;
        if (!qasm_sees(reader, ','))
            break;
        KJ_TRY(qasm_advance(reader));
    }
    return KJ_OK;
}

kj_status qasm_parse_enclosed(qasm_reader *reader, char opener, qasm_rule *item, char closer,
                              qasm_node **list)
{
    KJ_TRY(qasm_expect(reader, opener));
    KJ_TRY(qasm_parse_list(reader, item, closer, list));
    return qasm_expect(reader, closer);
}

/* designator: [ "[" expression "]" ] */
kj_status qasm_parse_designator(qasm_reader *reader, qasm_node **size)
{
    if (!qasm_sees(reader, '['))
        return KJ_OK;
    KJ_TRY(qasm_advance(reader));
    KJ_TRY(qasm_parse_expression(reader, size));
    return qasm_expect(reader, ']');
}

/* array: "array" "[" type "," (sizes | "#dim" "=" expression) "]" */
static kj_status parse_array_type(qasm_reader *reader, qasm_node **node)
{
    KJ_TRY(qasm_advance(reader));
    KJ_TRY(qasm_expect(reader, '['));
    qasm_word word = qasm_sees(reader, TOKEN_NAME) ? reader->cursor.token.symbol->word : WORD_NONE;
    if (word < WORD_BIT || word >= WORD_ARRAY)
        return qasm_expected(reader, "the classical type of the array's elements");
    KJ_TRY(qasm_parse_type(reader, node));
    KJ_TRY(qasm_expect(reader, ','));
    if (qasm_sees(reader, TOKEN_DIM)) {
        KJ_TRY(qasm_advance(reader));
        KJ_TRY(qasm_expect(reader, '='));
        KJ_TRY(qasm_parse_expression(reader, &(*node)->c));
    } else {
        KJ_TRY(qasm_parse_list(reader, qasm_parse_expression, ']', &(*node)->b));
        if (!(*node)->b)
            return qasm_expected(reader, "the size of the array");
    }
    return qasm_expect(reader, ']');
}

/* type: word designator | "complex" [ "[" "float" designator "]" ] | array */
kj_status qasm_parse_type(qasm_reader *reader, qasm_node **node)
{
    qasm_word word = qasm_sees(reader, TOKEN_NAME) ? reader->cursor.token.symbol->word : WORD_NONE;
    word = word == WORD_CREG ? WORD_BIT : word == WORD_QREG ? WORD_QUBIT : word;
    if (word < WORD_QUBIT || word > WORD_ARRAY)
        return qasm_expected(reader, "a type");
    if (word == WORD_ARRAY)
        return parse_array_type(reader, node);
    KJ_TRY(qasm_begin_node(reader, NODE_TYPE, node));
    (*node)->operation = (uint16_t)word;
    if (word != WORD_COMPLEX || !qasm_sees(reader, '['))
        return qasm_parse_designator(reader, &(*node)->a);
    KJ_TRY(qasm_advance(reader));
    if (qasm_keyword(reader) != WORD_FLOAT)
        return qasm_expected(reader, "'float'");
    KJ_TRY(qasm_advance(reader));
    KJ_TRY(qasm_parse_designator(reader, &(*node)->a));
    return qasm_expect(reader, ']');
}

/* initializer: expression | "{" [ initializer { "," initializer } ] "}" */
kj_status qasm_parse_initializer(qasm_reader *reader, qasm_node **node)
{
    if (!qasm_sees(reader, '{'))
        return qasm_parse_expression(reader, node);
    KJ_TRY(qasm_new_node(reader, NODE_SET, node));
    qasm_mark(reader, (*node)->at);
    KJ_TRY(qasm_descend(reader));
    KJ_TRY(qasm_parse_enclosed(reader, '{', qasm_parse_initializer, '}', &(*node)->a));
    reader->depth--;
    return KJ_OK;
}

static kj_status parse_bound(qasm_reader *reader, qasm_node **node)
{
    bool absent = qasm_sees(reader, ':') || qasm_sees(reader, ']') || qasm_sees(reader, ',');
    return absent ? KJ_OK : qasm_parse_expression(reader, node);
}

/* range: initializer | [expression] ":" [expression] [ ":" [expression] ] */
kj_status qasm_parse_range(qasm_reader *reader, qasm_node **node)
{
    qasm_node *first = NULL;
    if (!qasm_sees(reader, ':'))
        KJ_TRY(qasm_parse_initializer(reader, &first));
    *node = first;
    if (!qasm_sees(reader, ':'))
        return KJ_OK;
    KJ_TRY(qasm_new_node(reader, NODE_RANGE, node));
    qasm_node *range = *node;
    range->a = first;
    KJ_TRY(qasm_advance(reader));
    KJ_TRY(parse_bound(reader, &range->c));
    if (!qasm_sees(reader, ':'))
        return KJ_OK;
    range->b = range->c;
    range->c = NULL;
    KJ_TRY(qasm_advance(reader));
    return parse_bound(reader, &range->c);
}

/* indices: { "[" range { "," range } "]" } */
static kj_status parse_indices(qasm_reader *reader, qasm_node **node)
{
    uint32_t depth = reader->depth;
    bool reals_only = reader->reals_only;
    reader->reals_only = false;
    while (qasm_sees(reader, '[')) {
        KJ_TRY(qasm_descend(reader));
        KJ_TRY(wrap_node(reader, NODE_INDEX, node));
        KJ_TRY(qasm_advance(reader));
        if (qasm_sees(reader, ']'))
            return qasm_expected(reader, "an index");
        KJ_TRY(qasm_parse_list(reader, qasm_parse_range, ']', &(*node)->b));
        KJ_TRY(qasm_expect(reader, ']'));
        if ((*node)->b->kind != NODE_LITERAL || (*node)->b->next)
            reader->holds |= HOLDS_EFFECT;
    }
    reader->depth = depth;
    reader->reals_only = reals_only;
    return KJ_OK;
}

static kj_status parse_physical(qasm_reader *reader, qasm_node **node)
{
    KJ_TRY(qasm_new_node(reader, NODE_PHYSICAL, node));
    for (const char *digit = reader->cursor.token.start + 1; digit < reader->cursor.token.end; digit++)
        if ((*node)->count <= KJ_MAX_QUBITS)
            (*node)->count = 10 * (*node)->count + (uint32_t)(*digit - '0');
    return qasm_advance(reader);
}

/* operand: name indices | "$" digits */
kj_status qasm_parse_operand(qasm_reader *reader, qasm_node **node)
{
    if (qasm_sees(reader, TOKEN_PHYSICAL))
        return parse_physical(reader, node);
    if (!qasm_sees(reader, TOKEN_NAME))
        return qasm_expected(reader, "a register, or one element such as q[0]");
    KJ_TRY(qasm_new_node(reader, NODE_NAME, node));
    KJ_TRY(qasm_parse_name(reader, &(*node)->symbol));
    return parse_indices(reader, node);
}

static kj_status parse_literal(qasm_reader *reader, qasm_node **node)
{
    qasm_value *value;
    KJ_TRY(qasm_new_node(reader, NODE_LITERAL, node));
    KJ_TRY(QASM_NEW(reader, syntax, value, 1));
    (*node)->literal = value;
    if (qasm_sees(reader, TOKEN_NUMBER))
        return qasm_number(reader, value);
    if (qasm_sees(reader, TOKEN_STRING))
        return qasm_bit_string(reader, value);
    qasm_word word = qasm_keyword(reader);
    KJ_TRY(qasm_advance(reader));
    if (word != WORD_DURATIONOF) {
        *value = qasm_value_of(KIND_BOOL, 0, qasm_known(word == WORD_TRUE));
        return KJ_OK;
    }
    *value = qasm_value_of(KIND_DURATION, 0, qasm_known_real(NAN));
    qasm_node *ignored;
    KJ_TRY(qasm_expect(reader, '('));
    KJ_TRY(qasm_parse_block(reader, &ignored));
    return qasm_expect(reader, ')');
}

kj_status qasm_parse_parenthesised(qasm_reader *reader, qasm_node **node)
{
    KJ_TRY(qasm_expect(reader, '('));
    KJ_TRY(qasm_parse_expression(reader, node));
    return qasm_expect(reader, ')');
}

/* primary: literal | "(" expression ")" | type "(" expression ")" | "measure" operand | name [ arguments ] */
static kj_status parse_primary(qasm_reader *reader, qasm_node **node)
{
    qasm_word word = qasm_keyword(reader);
    if (qasm_sees(reader, TOKEN_NUMBER) || qasm_sees(reader, TOKEN_STRING) || word == WORD_TRUE ||
        word == WORD_FALSE || word == WORD_DURATIONOF)
        return parse_literal(reader, node);
    if (qasm_sees(reader, '('))
        return qasm_parse_parenthesised(reader, node);
    if (qasm_sees(reader, TOKEN_PHYSICAL))
        return parse_physical(reader, node);
    if (!qasm_sees(reader, TOKEN_NAME))
        return qasm_expected(reader, "a number or an expression");
    if (word >= WORD_BIT && word < WORD_ARRAY && !reader->cursor.token.symbol->binding) {
        KJ_TRY(qasm_new_node(reader, NODE_CAST, node));
        KJ_TRY(qasm_parse_type(reader, &(*node)->a));
        return qasm_parse_parenthesised(reader, &(*node)->b);
    }
    KJ_TRY(qasm_new_node(reader, word == WORD_MEASURE ? NODE_MEASURE : NODE_NAME, node));
    KJ_TRY(qasm_parse_name(reader, &(*node)->symbol));
    if (word != WORD_MEASURE && !qasm_sees(reader, '('))
        return KJ_OK;
    reader->holds |= HOLDS_EFFECT;
    if (word == WORD_MEASURE)
        return qasm_parse_operand(reader, &(*node)->a);
    (*node)->kind = NODE_CALL;
    return qasm_parse_enclosed(reader, '(', qasm_parse_expression, ')', &(*node)->a);
}

static int operator_at(const qasm_reader *reader)
{
    return reader->reals_only && qasm_sees(reader, '^') ? TOKEN_POWER : reader->cursor.token.kind;
}

enum { UNARY_PRECEDENCE = 12 };

/* 0 for a token that is not a binary operator. */
static int precedence_of(int operation)
{
    /* clang-format off */
    switch (operation) {
    case TOKEN_JOIN: return 1;
    case TOKEN_OR: return 2;
    case TOKEN_AND: return 3;
    case '|': return 4;
    case '^': return 5;
    case '&': return 6;
    case TOKEN_EQUAL: case TOKEN_UNEQUAL: return 7;
    case '<': case '>': case TOKEN_AT_MOST: case TOKEN_AT_LEAST: return 8;
    case TOKEN_LEFT: case TOKEN_RIGHT: return 9;
    case '+': case '-': return 10;
    case '*': case '/': case '%': return 11;
    case TOKEN_POWER: return UNARY_PRECEDENCE;
    default: return 0;
    }
    /* clang-format on */
}

static kj_status parse_chain(qasm_reader *reader, int least, qasm_node **node);

/* unary: ("-" | "+" | "!" | "~") chain | primary indices */
static kj_status parse_unary(qasm_reader *reader, qasm_node **node)
{
    int operation = reader->cursor.token.kind;
    if (operation != '-' && operation != '+' && operation != '!' && operation != '~') {
        KJ_TRY(parse_primary(reader, node));
        return parse_indices(reader, node);
    }
    KJ_TRY(qasm_begin_node(reader, NODE_UNARY, node));
    return parse_chain(reader, UNARY_PRECEDENCE, &(*node)->a);
}

/* link: operator chain. Only a power groups from the right. */
static kj_status parse_link(qasm_reader *reader, qasm_node **link)
{
    int operation = operator_at(reader);
    KJ_TRY(qasm_begin_node(reader, NODE_LINK, link));
    (*link)->operation = (uint16_t)operation;
    uint8_t earlier = reader->holds;
    reader->holds = operation == '/' || operation == '%' || operation == TOKEN_POWER ? HOLDS_EFFECT : 0;
    KJ_TRY(parse_chain(reader, precedence_of(operation) + (operation != TOKEN_POWER), &(*link)->a));
    (*link)->holds = reader->holds;
    reader->holds |= earlier;
    return KJ_OK;
}

/* chain: unary { link }, with no operator below the precedence `least` */
static kj_status parse_chain(qasm_reader *reader, int least, qasm_node **node)
{
    if (!reader->cursor.in_library)
        qasm_mark(reader, reader->cursor.token.start);
    KJ_TRY(qasm_descend(reader));
    KJ_TRY(parse_unary(reader, node));
    if (precedence_of(operator_at(reader)) >= least) {
        KJ_TRY(wrap_node(reader, NODE_CHAIN, node));
        for (qasm_node **link = &(*node)->b; precedence_of(operator_at(reader)) >= least;
             link = &(*link)->next)
            KJ_TRY(parse_link(reader, link));
    }
    reader->depth--;
    return KJ_OK;
}

kj_status qasm_parse_expression(qasm_reader *reader, qasm_node **node)
{
    return parse_chain(reader, 1, node);
}
