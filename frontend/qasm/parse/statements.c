/* The grammar of statements. A gate is looked up here, so that even a call that never runs is checked. */
#include <string.h>

#include "frontend/qasm/reader.h"
#include "ir/verify.h"

/* block: "{" { statement } "}" */
kj_status qasm_parse_block(qasm_reader *reader, qasm_node **node)
{
    KJ_TRY(qasm_new_node(reader, NODE_BLOCK, node));
    KJ_TRY(qasm_expect(reader, '{'));
    reader->nesting++;
    for (qasm_node **last = &(*node)->a; !qasm_sees(reader, '}');) {
        if (qasm_sees(reader, TOKEN_END))
            return qasm_fail(reader, (*node)->at, "this '{' is never closed");
        KJ_TRY(qasm_parse_statement(reader, last));
        if (*last)
            last = &(*last)->next;
    }
    reader->nesting--;
    return qasm_advance(reader);
}

/* `jumps` are those that the body may make beyond what its surroundings allow. */
static kj_status parse_body(qasm_reader *reader, uint8_t jumps, qasm_node **node)
{
    uint8_t outer = reader->may_jump;
    reader->may_jump |= jumps;
    reader->nesting++;
    KJ_TRY(qasm_parse_statement(reader, node));
    reader->nesting--;
    reader->may_jump = outer;
    reader->holds &= (uint8_t)~jumps;
    return *node ? KJ_OK : qasm_new_node(reader, NODE_BLOCK, node);
}

/* condition: keyword "(" expression ")" */
static kj_status parse_condition(qasm_reader *reader, qasm_node **node)
{
    KJ_TRY(qasm_advance(reader));
    KJ_TRY(qasm_expect(reader, '('));
    KJ_TRY(qasm_parse_expression(reader, node));
    if (qasm_sees(reader, '='))
        return qasm_fail(reader, reader->cursor.token.start, "to compare, write == instead of =");
    return qasm_expect(reader, ')');
}

/* if: "if" condition body { "else" "if" condition body } [ "else" body ] */
static kj_status parse_if(qasm_reader *reader, qasm_node **node)
{
    KJ_TRY(qasm_new_node(reader, NODE_BRANCH, node));
    for (qasm_node **arm = &(*node)->b;; arm = &(*arm)->next) {
        KJ_TRY(qasm_new_node(reader, NODE_ARM, arm));
        if (qasm_keyword(reader) == WORD_IF)
            KJ_TRY(parse_condition(reader, &(*arm)->a));
        KJ_TRY(parse_body(reader, 0, &(*arm)->b));
        if (!(*arm)->a || qasm_keyword(reader) != WORD_ELSE)
            return KJ_OK;
        KJ_TRY(qasm_advance(reader));
    }
}

/* switch: "switch" condition "{" { "case" expressions block } [ "default" block ] "}" */
static kj_status parse_switch(qasm_reader *reader, qasm_node **node)
{
    KJ_TRY(qasm_new_node(reader, NODE_BRANCH, node));
    KJ_TRY(parse_condition(reader, &(*node)->a));
    KJ_TRY(qasm_expect(reader, '{'));
    qasm_word word = WORD_CASE;
    for (qasm_node **arm = &(*node)->b; word == WORD_CASE && !qasm_sees(reader, '}'); arm = &(*arm)->next) {
        word = qasm_keyword(reader);
        if (word != WORD_CASE && word != WORD_DEFAULT)
            return qasm_expected(reader, "'case' or 'default'");
        KJ_TRY(qasm_begin_node(reader, NODE_ARM, arm));
        if (word == WORD_CASE)
            KJ_TRY(qasm_parse_list(reader, qasm_parse_expression, '{', &(*arm)->a));
        if (word == WORD_CASE && !(*arm)->a)
            return qasm_expected(reader, "the values of this case");
        KJ_TRY(qasm_parse_block(reader, &(*arm)->b));
    }
    return (*node)->b ? qasm_expect(reader, '}') : qasm_expected(reader, "'case'");
}

/* for: "for" [ type ] name "in" ("[" range "]" | initializer) body */
static kj_status parse_for(qasm_reader *reader, qasm_node **result)
{
    KJ_TRY(qasm_begin_node(reader, NODE_FOR, result));
    qasm_node *node = *result;
    if (qasm_keyword(reader) >= WORD_BIT && qasm_keyword(reader) < WORD_ARRAY)
        KJ_TRY(qasm_parse_type(reader, &node->a));
    KJ_TRY(qasm_parse_name(reader, &node->symbol));
    if (qasm_keyword(reader) != WORD_IN)
        return qasm_expected(reader, "'in'");
    KJ_TRY(qasm_advance(reader));
    if (qasm_sees(reader, '[')) {
        KJ_TRY(qasm_advance(reader));
        KJ_TRY(qasm_parse_range(reader, &node->b));
        if (node->b->kind != NODE_RANGE || !node->b->a || !node->b->c)
            return qasm_fail(reader, node->b->at, "a loop's range needs both ends, as in [0:9] or [0:2:8]");
        KJ_TRY(qasm_expect(reader, ']'));
    } else {
        KJ_TRY(qasm_parse_initializer(reader, &node->b));
    }
    return parse_body(reader, HOLDS_BREAK | HOLDS_CONTINUE, &node->c);
}

/* while: "while" condition body */
static kj_status parse_while(qasm_reader *reader, qasm_node **node)
{
    KJ_TRY(qasm_new_node(reader, NODE_WHILE, node));
    KJ_TRY(parse_condition(reader, &(*node)->a));
    return parse_body(reader, HOLDS_BREAK | HOLDS_CONTINUE, &(*node)->c);
}

/* jump: ("break" | "continue" | "end" | "return" [ expression ]) ";" */
static kj_status parse_jump(qasm_reader *reader, uint8_t jump, qasm_node **node)
{
    KJ_TRY(qasm_new_node(reader, NODE_JUMP, node));
    (*node)->operation = jump;
    if (jump & ~reader->may_jump)
        return qasm_fail(reader, (*node)->at, "'%s' may stand only in a %s",
                         reader->cursor.token.symbol->name, jump == HOLDS_RETURN ? "subroutine" : "loop");
    KJ_TRY(qasm_advance(reader));
    if (jump == HOLDS_RETURN && !qasm_sees(reader, ';'))
        KJ_TRY(qasm_parse_expression(reader, &(*node)->a));
    reader->holds |= jump;
    return qasm_expect(reader, ';');
}

/* operands: [ operand { "," operand } ] ";" */
static kj_status parse_operands(qasm_reader *reader, qasm_node **list)
{
    KJ_TRY(qasm_parse_list(reader, qasm_parse_operand, ';', list));
    const char *end = reader->cursor.previous_end, *start = reader->cursor.token.start;
    if ((qasm_sees(reader, TOKEN_NAME) || qasm_sees(reader, TOKEN_PHYSICAL)) &&
        !memchr(end, '\n', (size_t)(start - end)))
        return qasm_expected(reader, "',' or ';'");
    return qasm_expect(reader, ';');
}

/* idle: ("reset" | "barrier" | "nop" | "delay" designator) operands */
static kj_status parse_on_operands(qasm_reader *reader, qasm_node_kind kind, qasm_node **node)
{
    KJ_TRY(qasm_begin_node(reader, kind, node));
    if ((*node)->operation == WORD_DELAY)
        KJ_TRY(qasm_parse_designator(reader, &(*node)->b));
    if (kind == NODE_RESET && qasm_sees(reader, ';'))
        return qasm_expected(reader, "the qubits to reset");
    return parse_operands(reader, &(*node)->a);
}

/* measure: "measure" operand [ "->" operand ] ";" */
static kj_status parse_measure(qasm_reader *reader, qasm_node **node)
{
    qasm_node *measure;
    KJ_TRY(qasm_new_node(reader, NODE_EXPRESSION, node));
    KJ_TRY(qasm_begin_node(reader, NODE_MEASURE, &measure));
    KJ_TRY(qasm_parse_operand(reader, &measure->a));
    (*node)->a = measure;
    if (qasm_sees(reader, TOKEN_ARROW)) {
        (*node)->kind = NODE_ASSIGN;
        (*node)->b = measure;
        KJ_TRY(qasm_advance(reader));
        KJ_TRY(qasm_parse_operand(reader, &(*node)->a));
    } else if (reader->version == 2) {
        return qasm_expected(reader, "'->' and the bits to write");
    }
    return qasm_expect(reader, ';');
}

/* assignment: operand ("=" | "+=" | ...) initializer ";" */
static kj_status parse_assignment(qasm_reader *reader, qasm_node **node)
{
    KJ_TRY(qasm_new_node(reader, NODE_ASSIGN, node));
    KJ_TRY(qasm_parse_operand(reader, &(*node)->a));
    if (qasm_sees(reader, TOKEN_UPDATE))
        (*node)->operation = (uint16_t)reader->cursor.token.operation;
    else if (!qasm_sees(reader, '='))
        return qasm_expected(reader, "'='");
    KJ_TRY(qasm_advance(reader));
    KJ_TRY(qasm_parse_initializer(reader, &(*node)->b));
    return qasm_expect(reader, ';');
}

/* modifier: ("inv" | "pow" "(" expression ")" | ("ctrl" | "negctrl") [ "(" expression ")" ]) "@" */
static kj_status parse_modifiers(qasm_reader *reader, qasm_node **list)
{
    for (qasm_word word; (word = qasm_keyword(reader)) >= WORD_CTRL && word <= WORD_POW;
         list = &(*list)->next) {
        KJ_TRY(qasm_begin_node(reader, NODE_MODIFIER, list));
        if (word == WORD_POW || (word != WORD_INV && qasm_sees(reader, '(')))
            KJ_TRY(qasm_parse_parenthesised(reader, &(*list)->a));
        KJ_TRY(qasm_expect(reader, '@'));
    }
    return KJ_OK;
}

/* apply: { modifier } name [ "(" expressions ")" ] designator operands */
static kj_status parse_apply(qasm_reader *reader, qasm_node **result)
{
    KJ_TRY(qasm_new_node(reader, NODE_APPLY, result));
    qasm_node *node = *result, *duration = NULL;
    KJ_TRY(parse_modifiers(reader, &node->c));
    if (!qasm_sees(reader, TOKEN_NAME))
        return qasm_expected(reader, "the name of a gate");
    KJ_TRY(qasm_find_gate(reader, reader->cursor.token.symbol, reader->cursor.token.start, &node->gate));
    KJ_TRY(qasm_advance(reader));
    if (qasm_sees(reader, '(')) {
        reader->reals_only = reader->version == 2;
        KJ_TRY(qasm_parse_enclosed(reader, '(', qasm_parse_expression, ')', &node->a));
        reader->reals_only = false;
    }
    if (reader->version == 3)
        KJ_TRY(qasm_parse_designator(reader, &duration));
    KJ_TRY(parse_operands(reader, &node->b));
    node->count = qasm_length(node->b);
    const qasm_gate *gate = node->gate;
    qasm_mark(reader, node->at);
    KJ_TRY(kj_check_count(gate->name, "takes", gate->angles, "angle", qasm_length(node->a), reader->error));
    if (node->c || !gate->qubits)
        return KJ_OK;
    return kj_check_count(gate->name, "acts on", gate->qubits, "qubit", node->count, reader->error);
}

/* Whether a name follows the bracket that closes this one, as in x[10ns] q. */
static bool has_name_after(const char *bracket)
{
    size_t open = 0;
    do {
        open += *bracket == '[';
        open -= *bracket == ']';
    } while (*++bracket && open);
    unsigned char next = (unsigned char)bracket[strspn(bracket, " \t")];
    return next == '$' || next == '_' || next >= 0x80 || ((next | 0x20) >= 'a' && (next | 0x20) <= 'z');
}

static kj_status parse_named(qasm_reader *reader, qasm_node **node)
{
    const qasm_symbol *symbol = reader->cursor.token.symbol;
    qasm_token next;
    /* Most statements are a known gate and a name, which a glance settles. */
    const char *after = reader->cursor.token.end;
    if (symbol->gate && !symbol->function && after[0] == ' ' && after[1] >= 'a' && after[1] <= 'z')
        return parse_apply(reader, node);
    KJ_TRY(qasm_peek(reader, &next));
    if (next.kind == '=' || next.kind == TOKEN_UPDATE || (next.kind == '[' && !has_name_after(next.start)))
        return parse_assignment(reader, node);
    if (symbol->word == WORD_INPUT && next.kind == TOKEN_NAME && next.symbol->word >= WORD_BIT &&
        next.symbol->word <= WORD_ARRAY)
        return qasm_parse_declaration(reader, node);
    if (!symbol->function || next.kind != '(')
        return parse_apply(reader, node);
    KJ_TRY(qasm_new_node(reader, NODE_EXPRESSION, node));
    KJ_TRY(qasm_parse_expression(reader, &(*node)->a));
    return qasm_expect(reader, ';');
}

/* include: "include" string ";" */
static kj_status parse_include(qasm_reader *reader, qasm_node **node)
{
    KJ_TRY(qasm_new_node(reader, NODE_INCLUDE, node));
    if (reader->nesting)
        return qasm_fail(reader, (*node)->at, "an include may stand only at the top level");
    KJ_TRY(qasm_advance(reader));
    if (!qasm_sees(reader, TOKEN_STRING))
        return qasm_expected(reader, "a file's name in quotes, as in include \"qelib1.inc\"");
    const qasm_token *path = &reader->cursor.token;
    (*node)->at = path->start;
    KJ_TRY(qasm_intern(reader, path->start + 1, (size_t)(path->end - path->start - 2), &(*node)->symbol));
    KJ_TRY(qasm_advance(reader));
    return qasm_expect(reader, ';');
}

/* alias: "let" name "=" expression ";" */
static kj_status parse_alias(qasm_reader *reader, qasm_node **node)
{
    KJ_TRY(qasm_begin_node(reader, NODE_ALIAS, node));
    KJ_TRY(qasm_parse_name(reader, &(*node)->symbol));
    KJ_TRY(qasm_expect(reader, '='));
    KJ_TRY(qasm_parse_expression(reader, &(*node)->a));
    return qasm_expect(reader, ';');
}

/* box: "box" designator block */
static kj_status parse_box(qasm_reader *reader, qasm_node **node)
{
    qasm_node *duration = NULL;
    KJ_TRY(qasm_advance(reader));
    KJ_TRY(qasm_parse_designator(reader, &duration));
    return qasm_parse_block(reader, node);
}

/* unitary: "(" "[" "[" expressions "]" { "," ... } "]" ")" operands, to the end of the pragma's line */
static kj_status parse_unitary(qasm_reader *reader, qasm_node *node)
{
    KJ_TRY(qasm_expect(reader, '('));
    KJ_TRY(qasm_expect(reader, '['));
    for (qasm_node **last = &node->a; qasm_sees(reader, '['); node->count++) {
        KJ_TRY(qasm_parse_enclosed(reader, '[', qasm_parse_expression, ']', last));
        while (*last)
            last = &(*last)->next;
        if (qasm_sees(reader, ','))
            KJ_TRY(qasm_advance(reader));
    }
    KJ_TRY(qasm_expect(reader, ']'));
    KJ_TRY(qasm_expect(reader, ')'));
    return qasm_parse_list(reader, qasm_parse_operand, TOKEN_END, &node->b);
}

/* Moves past spaces and a word, if that is next. */
static bool skip_word(const char **text, const char *word)
{
    const char *start = *text + strspn(*text, " \t");
    bool found = !strncmp(start, word, strlen(word));
    *text = found ? start + strlen(word) : *text;
    return found;
}

/* A pragma is ignored unless it changes the state. */
static kj_status parse_pragma(qasm_reader *reader, qasm_node **node)
{
    const char *start = reader->cursor.token.start, *text = start + (*start == '#') + strlen("pragma");
    if (!skip_word(&text, "braket"))
        return qasm_advance(reader);
    if (skip_word(&text, "noise"))
        return qasm_fail(reader, start,
                         "noise is not supported in OpenQASM: add the channels in Python, C or saved IR");
    if (!skip_word(&text, "unitary"))
        return qasm_advance(reader);
    KJ_TRY(qasm_new_node(reader, NODE_UNITARY, node));
    KJ_TRY(qasm_start(reader, text, false));
    return parse_unitary(reader, *node);
}

static kj_status parse_by_first_token(qasm_reader *reader, qasm_node **node)
{
    qasm_token *token = &reader->cursor.token;
    switch (token->kind) {
    case TOKEN_NAME: break;
    case TOKEN_PRAGMA: return parse_pragma(reader, node);
    case '{': return qasm_parse_block(reader, node);
    case '@': /* an annotation, to the end of its line */
        token->end += strcspn(token->end, "\n");
        KJ_TRY(qasm_refuse_strays(reader, token));
        return qasm_advance(reader);
    case ';': return qasm_advance(reader);
    default: return qasm_expected(reader, "a statement");
    }
    qasm_word word = qasm_keyword(reader);
    if (word == WORD_QREG || word == WORD_CREG || (word >= WORD_INPUT && word <= WORD_ARRAY))
        return qasm_parse_declaration(reader, node);
    switch (word) {
    case WORD_OPENQASM:
        return qasm_fail(reader, token->start, "the version line must come first, and only once");
    case WORD_INCLUDE: return parse_include(reader, node);
    case WORD_GATE:
    case WORD_OPAQUE: return qasm_parse_gate(reader, node);
    case WORD_DEF: return qasm_parse_def(reader, node);
    case WORD_EXTERN: return qasm_parse_extern(reader, node);
    case WORD_LET: return parse_alias(reader, node);
    case WORD_MEASURE: return parse_measure(reader, node);
    case WORD_RESET: return parse_on_operands(reader, NODE_RESET, node);
    case WORD_BARRIER:
    case WORD_NOP:
    case WORD_DELAY: return parse_on_operands(reader, NODE_IDLE, node);
    case WORD_BOX: return parse_box(reader, node);
    case WORD_IF: return parse_if(reader, node);
    case WORD_SWITCH: return parse_switch(reader, node);
    case WORD_FOR: return parse_for(reader, node);
    case WORD_WHILE: return parse_while(reader, node);
    case WORD_BREAK: return parse_jump(reader, HOLDS_BREAK, node);
    case WORD_CONTINUE: return parse_jump(reader, HOLDS_CONTINUE, node);
    case WORD_RETURN: return parse_jump(reader, HOLDS_RETURN, node);
    case WORD_END: return parse_jump(reader, 0, node);
    case WORD_ELSE: return qasm_fail(reader, token->start, "this 'else' follows no 'if'");
    case WORD_CTRL:
    case WORD_NEGCTRL:
    case WORD_INV:
    case WORD_POW: return parse_apply(reader, node);
    case WORD_CAL:
    case WORD_DEFCAL:
    case WORD_DEFCALGRAMMAR:
        return qasm_fail(reader, token->start,
                         "'%s' is pulse-level code, which is not supported: ketjit simulates gates",
                         token->symbol->name);
    default: return parse_named(reader, node);
    }
}

kj_status qasm_parse_statement(qasm_reader *reader, qasm_node **node)
{
    *node = NULL;
    if (!reader->cursor.in_library)
        qasm_mark(reader, reader->cursor.token.start);
    KJ_TRY(qasm_descend(reader));
    uint8_t earlier = reader->holds;
    reader->holds = 0;
    KJ_TRY(parse_by_first_token(reader, node));
    if (*node)
        (*node)->holds = reader->holds;
    reader->holds |= earlier;
    reader->depth--;
    return KJ_OK;
}
