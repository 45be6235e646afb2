/* The grammar of declarations and definitions. */
#include "frontend/qasm/reader.h"

static kj_status require_top_level(qasm_reader *reader, const qasm_node *node, const char *what)
{
    if (reader->nesting && !reader->cursor.in_library)
        return qasm_fail(reader, node->at, "%s only at the top level; is a '}' missing before this?", what);
    return KJ_OK;
}

/* typed name: type name | ("qreg" | "creg") name designator */
static kj_status parse_typed_name(qasm_reader *reader, qasm_node *node)
{
    qasm_word word = qasm_keyword(reader);
    KJ_TRY(qasm_parse_type(reader, &node->a));
    if (qasm_sees(reader, TOKEN_NAME))
        node->at = reader->cursor.token.start;
    KJ_TRY(qasm_parse_name(reader, &node->symbol));
    if (word == WORD_QREG || word == WORD_CREG)
        return qasm_parse_designator(reader, &node->a->a);
    if (qasm_sees(reader, '[') && (word == WORD_QUBIT || word == WORD_BIT))
        return qasm_fail(reader, reader->cursor.token.start, "the size goes before the name, as in %s[2] %s",
                         word == WORD_BIT ? "bit" : "qubit", node->symbol->name);
    return KJ_OK;
}

/* declaration: [ "const" | "input" | "output" ] typed name [ "=" initializer ] ";" */
kj_status qasm_parse_declaration(qasm_reader *reader, qasm_node **result)
{
    KJ_TRY(qasm_new_node(reader, NODE_DECLARE, result));
    qasm_node *node = *result;
    qasm_word word = reader->cursor.token.symbol->word;
    if (word == WORD_CONST || word == WORD_INPUT || word == WORD_OUTPUT) {
        node->operation = (uint16_t)word;
        KJ_TRY(qasm_advance(reader));
    }
    KJ_TRY(parse_typed_name(reader, node));
    if (node->a->operation == WORD_QUBIT && node->operation)
        return qasm_fail(reader, node->a->at, "only a classical type can be const, an input or an output");
    if (node->a->operation == WORD_QUBIT || word == WORD_INPUT)
        KJ_TRY(require_top_level(reader, node, "qubits and inputs are declared"));
    else if (word == WORD_CONST || qasm_sees(reader, '=')) {
        KJ_TRY(qasm_expect(reader, '='));
        KJ_TRY(qasm_parse_initializer(reader, &node->b));
    }
    return qasm_expect(reader, ';');
}

static kj_status parse_plain_name(qasm_reader *reader, qasm_node **node)
{
    KJ_TRY(qasm_new_node(reader, NODE_NAME, node));
    return qasm_parse_name(reader, &(*node)->symbol);
}

/* gate: ("gate" | "opaque") name [ "(" names ")" ] names (block | ";") */
kj_status qasm_parse_gate(qasm_reader *reader, qasm_node **result)
{
    KJ_TRY(qasm_new_node(reader, NODE_GATE, result));
    qasm_node *node = *result;
    KJ_TRY(require_top_level(reader, node, "a gate is defined"));
    node->operation = (uint16_t)qasm_keyword(reader);
    KJ_TRY(qasm_advance(reader));
    KJ_TRY(qasm_parse_name(reader, &node->symbol));
    if (qasm_sees(reader, '('))
        KJ_TRY(qasm_parse_enclosed(reader, '(', parse_plain_name, ')', &node->a));
    KJ_TRY(qasm_parse_list(reader, parse_plain_name, node->operation == WORD_GATE ? '{' : ';', &node->b));
    if (node->operation == WORD_OPAQUE)
        return qasm_expect(reader, ';');
    KJ_TRY(qasm_parse_block(reader, &node->c));
    node->c = node->c->a;
    return KJ_OK;
}

/* parameter: [ "readonly" | "mutable" ] typed name */
static kj_status parse_parameter(qasm_reader *reader, qasm_node **node)
{
    KJ_TRY(qasm_new_node(reader, NODE_DECLARE, node));
    qasm_word word = qasm_keyword(reader);
    if (word == WORD_READONLY || word == WORD_MUTABLE || word == WORD_CONST) {
        (*node)->operation = (uint16_t)word;
        KJ_TRY(qasm_advance(reader));
    }
    return parse_typed_name(reader, *node);
}

/* signature: keyword name "(" parameters ")" [ "->" type ] */
static kj_status parse_signature(qasm_reader *reader, qasm_rule *parameter, qasm_node *node)
{
    KJ_TRY(require_top_level(reader, node, "a subroutine or an extern is declared"));
    KJ_TRY(qasm_advance(reader));
    KJ_TRY(qasm_parse_name(reader, &node->symbol));
    KJ_TRY(qasm_parse_enclosed(reader, '(', parameter, ')', &node->a));
    if (node->symbol->function)
        return qasm_fail(reader, node->at, "'%s' is already defined", node->symbol->name);
    node->symbol->function = node;
    if (!qasm_sees(reader, TOKEN_ARROW))
        return KJ_OK;
    KJ_TRY(qasm_advance(reader));
    KJ_TRY(qasm_parse_type(reader, &node->b));
    if (node->b->operation == WORD_QUBIT || node->b->b || node->b->c)
        return qasm_fail(reader, node->b->at, "a result cannot be a qubit or an array");
    return KJ_OK;
}

/* def: "def" signature block */
kj_status qasm_parse_def(qasm_reader *reader, qasm_node **node)
{
    KJ_TRY(qasm_new_node(reader, NODE_DEF, node));
    KJ_TRY(parse_signature(reader, parse_parameter, *node));
    reader->may_jump = HOLDS_RETURN;
    KJ_TRY(qasm_parse_block(reader, &(*node)->c));
    reader->may_jump = 0;
    return KJ_OK;
}

static kj_status parse_extern_parameter(qasm_reader *reader, qasm_node **node)
{
    if (qasm_keyword(reader) == WORD_READONLY || qasm_keyword(reader) == WORD_MUTABLE)
        KJ_TRY(qasm_advance(reader));
    KJ_TRY(qasm_parse_type(reader, node));
    return qasm_sees(reader, TOKEN_NAME) ? qasm_advance(reader) : KJ_OK;
}

/* extern: "extern" signature ";" */
kj_status qasm_parse_extern(qasm_reader *reader, qasm_node **node)
{
    KJ_TRY(qasm_new_node(reader, NODE_EXTERN, node));
    KJ_TRY(parse_signature(reader, parse_extern_parameter, *node));
    return qasm_expect(reader, ';');
}
