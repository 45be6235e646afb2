/* The gates that a file may use without defining them, and what to say of a name that is none. */
#include <string.h>
#include <strings.h>

#include "frontend/qasm/reader.h"
#include "ir/gates.h"

typedef struct library_gate {
    const char *name;
    unsigned libraries;
    int version;      /* or 0 for both */
    const char *text; /* a built-in gate's name, or a definition in terms of built-in gates */
} library_gate;

/* These come before the built-in gates of the same name. */
static const library_gate library[] = {
    {"U", LIBRARY_CORE, 2, "u"},
    {"U", LIBRARY_CORE, 3, "gate _(t, p, l) a { u(t, p, l) a; gphase(t / 2); }"},
    {"CX", LIBRARY_CORE, 0, "cx"},
    {"gphase", LIBRARY_CORE, 0, "gphase"},

    {"u2", LIBRARY_STANDARD, 3, "gate _(p, l) a { u2(p, l) a; gphase(-(p + l) / 2); }"},
    {"u3", LIBRARY_STANDARD, 3, "gate _(t, p, l) a { u3(t, p, l) a; gphase(-(p + l) / 2); }"},
    {"phase", LIBRARY_STANDARD, 0, "p"},
    {"cphase", LIBRARY_STANDARD, 0, "cp"},
    {"delay", LIBRARY_STANDARD, 2, "u0"},

    /* BQSKit writes these with no definition. */
    {"st", LIBRARY_STANDARD, 2, "gate _ a { p(pi / 8) a; }"},
    {"ct", LIBRARY_STANDARD, 2, "gate _ a, b { cp(pi / 4) a, b; }"},
    {"b", LIBRARY_STANDARD, 2, "gate _ a, b { rxx(-pi / 2) a, b; ryy(-pi / 4) a, b; }"},
    {"sqisw", LIBRARY_STANDARD, 2, "gate _ a, b { rxx(-pi / 4) a, b; ryy(-pi / 4) a, b; }"},
    {"fsim", LIBRARY_STANDARD, 2, "gate _(t, f) a, b { rxx(t) a, b; ryy(t) a, b; cp(-f) a, b; }"},
    {"syc", LIBRARY_STANDARD, 2, "gate _ a, b { swap a, b; sdg a; sdg b; cp(5 * pi / 6) a, b; }"},
    {"diag", LIBRARY_STANDARD, 2, "gate _(x, y, z) a, b { p(x) b; p(y) a; cp(z - x - y) a, b; }"},
    {"iccx", LIBRARY_STANDARD, 2, "gate _ a, b, c { ccx a, b, c; cs a, b; }"},
    {"ccp", LIBRARY_STANDARD, 2,
     "gate _(t) a, b, c { cp(t / 2) b, c; cx a, b; cp(-t / 2) b, c; cx a, b; cp(t / 2) a, c; }"},
    {"pxz", LIBRARY_STANDARD, 2,
     "gate _(x, z, t) a { p(-pi * t) a; h a; p(pi * x) a; h a; p(pi * (t + z)) a; }"},
    {"U1q", LIBRARY_STANDARD, 2, "r"},

    {"Rz", LIBRARY_QUANTINUUM, 0, "rz"},
    {"U1q", LIBRARY_QUANTINUUM, 0, "r"},
    {"RZZ", LIBRARY_QUANTINUUM, 0, "rzz"},
    {"ZZ", LIBRARY_QUANTINUUM, 0, "gate _ a, b { rzz(pi / 2) a, b; }"},
    {"Rxxyyzz", LIBRARY_QUANTINUUM, 0, "gate _(x, y, z) a, b { rxx(x) a, b; ryy(y) a, b; rzz(z) a, b; }"},
    {"sleep", LIBRARY_QUANTINUUM, 0, "u0"},

    {"i", LIBRARY_BRAKET, 3, "id"},
    {"si", LIBRARY_BRAKET, 3, "sdg"},
    {"ti", LIBRARY_BRAKET, 3, "tdg"},
    {"v", LIBRARY_BRAKET, 3, "sx"},
    {"vi", LIBRARY_BRAKET, 3, "sxdg"},
    {"cv", LIBRARY_BRAKET, 3, "csx"},
    {"cnot", LIBRARY_BRAKET, 3, "cx"},
    {"ccnot", LIBRARY_BRAKET, 3, "ccx"},
    {"xx", LIBRARY_BRAKET, 3, "rxx"},
    {"yy", LIBRARY_BRAKET, 3, "ryy"},
    {"zz", LIBRARY_BRAKET, 3, "rzz"},
    {"prx", LIBRARY_BRAKET, 3, "r"},
    {"phaseshift", LIBRARY_BRAKET, 3, "p"},
    {"cphaseshift", LIBRARY_BRAKET, 3, "cp"},
    {"cphaseshift00", LIBRARY_BRAKET, 3, "gate _(t) a, b { negctrl(2) @ gphase(t) a, b; }"},
    {"cphaseshift01", LIBRARY_BRAKET, 3, "gate _(t) a, b { negctrl @ p(t) a, b; }"},
    {"cphaseshift10", LIBRARY_BRAKET, 3, "gate _(t) a, b { negctrl @ p(t) b, a; }"},
    {"xy", LIBRARY_BRAKET, 3, "gate _(t) a, b { rxx(-t / 2) a, b; ryy(-t / 2) a, b; }"},
    {"pswap", LIBRARY_BRAKET, 3, "gate _(t) a, b { swap a, b; rzz(t) a, b; gphase(t / 2); }"},
    {"gpi", LIBRARY_BRAKET, 3, "gate _(p) a { r(pi, p) a; gphase(pi / 2); }"},
    {"gpi2", LIBRARY_BRAKET, 3, "gate _(p) a { r(pi / 2, p) a; }"},
    {"ms", LIBRARY_BRAKET, 3, "gate _(p, q, t) a, b { rz(-p) a; rz(-q) b; rxx(t) a, b; rz(p) a; rz(q) b; }"},
};

unsigned qasm_library_of(const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    if (!strcmp(name, "qelib1.inc") || !strcmp(name, "stdgates.inc"))
        return LIBRARY_STANDARD;
    if (!strcmp(name, "hqslib1.inc") || !strcmp(name, "hqslib1_dev.inc"))
        return LIBRARY_STANDARD | LIBRARY_QUANTINUUM;
    return strcmp(name, "braket_gates.inc") ? 0 : LIBRARY_STANDARD | LIBRARY_BRAKET;
}

static kj_status make_built_in(qasm_reader *reader, const char *name, const kj_gate *built_in,
                               const qasm_gate **gate)
{
    qasm_gate *made;
    KJ_TRY(QASM_NEW(reader, lasting, made, 1));
    *made =
        (qasm_gate){name, built_in->angles, built_in->controls + built_in->targets, built_in, NULL, true, 1};
    *gate = made;
    return KJ_OK;
}

static kj_status make_defined(qasm_reader *reader, const char *name, const qasm_node *definition,
                              const qasm_gate **gate)
{
    qasm_gate *made;
    KJ_TRY(QASM_NEW(reader, lasting, made, 1));
    *made = (qasm_gate){
        name, qasm_length(definition->a), qasm_length(definition->b), NULL, definition, !definition->at, 0};
    QASM_EACH (statement, definition->c)
        if (statement->kind == NODE_APPLY)
            made->least_ops += statement->gate->least_ops;
    *gate = made;
    return KJ_OK;
}

/* Parses the definition aside from the file, into memory that lasts. */
static kj_status load(qasm_reader *reader, const library_gate *entry, const qasm_gate **gate)
{
    const kj_gate *built_in = kj_gate_find(entry->text, strlen(entry->text));
    if (built_in)
        return make_built_in(reader, entry->name, built_in, gate);
    qasm_cursor cursor = reader->cursor;
    kj_arena syntax = reader->syntax;
    qasm_node *definition = NULL;
    reader->syntax = reader->library_syntax;
    kj_status status = qasm_start(reader, entry->text, true);
    if (status == KJ_OK)
        status = qasm_parse_gate(reader, &definition);
    reader->library_syntax = reader->syntax;
    reader->syntax = syntax;
    reader->cursor = cursor;
    return status == KJ_OK ? make_defined(reader, entry->name, definition, gate) : status;
}

/* Leaves *gate NULL if none of the libraries has it. */
static kj_status find_in(qasm_reader *reader, unsigned libraries, const qasm_symbol *symbol,
                         const qasm_gate **gate)
{
    *gate = NULL;
    for (const library_gate *entry = library; entry < library + KJ_LENGTH(library); entry++)
        if (entry->libraries & libraries && (!entry->version || entry->version == reader->version) &&
            !strcmp(entry->name, symbol->name))
            return load(reader, entry, gate);
    const kj_gate *built_in =
        libraries & LIBRARY_STANDARD ? kj_gate_find(symbol->name, symbol->length) : NULL;
    return built_in ? make_built_in(reader, symbol->name, built_in, gate) : KJ_OK;
}

/* Whether one slip of the keyboard, or a change of case, turns one name into the other. */
static bool is_near(const char *a, const char *b)
{
    if (!strcasecmp(a, b))
        return true;
    if (strlen(a) < 4 || strlen(b) < 4)
        return false;
    while (*a == *b)
        a++, b++;
    return (*a && !strcmp(a + 1, b)) || (*b && !strcmp(a, b + 1)) || (*a && *b && !strcmp(a + 1, b + 1)) ||
           (*a && *b && a[1] == b[0] && b[1] == a[0] && !strcmp(a + 2, b + 2));
}

static const char *likely_meaning(const qasm_reader *reader, const qasm_symbol *symbol)
{
    static const char *const synonyms[][2] = {
        {"cnot", "cx"},   {"ccnot", "ccx"},    {"toffoli", "ccx"}, {"fredkin", "cswap"}, {"hadamard", "h"},
        {"not", "x"},     {"paulix", "x"},     {"pauliy", "y"},    {"pauliz", "z"},      {"identity", "id"},
        {"sdag", "sdg"},  {"tdag", "tdg"},     {"sqrtx", "sx"},    {"phase", "p"},       {"cphase", "cp"},
        {"m", "measure"}, {"meas", "measure"}, {"mcx", "ccx"},     {"qubits", "qubit"}};
    for (size_t i = 0; i < KJ_LENGTH(synonyms); i++)
        if (!strcasecmp(symbol->name, synonyms[i][0]))
            return synonyms[i][1];
    for (const library_gate *entry = library; entry < library + KJ_LENGTH(library); entry++)
        if (entry->libraries == LIBRARY_BRAKET && !strchr(entry->text, ' ') &&
            !strcasecmp(entry->name, symbol->name))
            return entry->text;
    for (uint32_t i = 0; i < kj_gate_count; i++)
        if (is_near(symbol->name, kj_gates[i].name))
            return kj_gates[i].name;
    for (int word = WORD_NONE + 1; word < WORD_COUNT; word++)
        if (word != (int)symbol->word && is_near(symbol->name, qasm_word_texts[word]))
            return qasm_word_texts[word];
    for (size_t i = 0; i < reader->symbols.count; i++) {
        const qasm_symbol *other = reader->symbols.items[i];
        if (other != symbol && other->gate && is_near(symbol->name, other->name))
            return other->name;
    }
    return NULL;
}

static kj_status fail_unknown(qasm_reader *reader, const qasm_symbol *symbol, const char *at)
{
    const char *name = symbol->name;
    const qasm_gate *gate;
    if (symbol->function)
        return qasm_fail(reader, at, "'%s' is a subroutine, not a gate; call it as %s(...)", name, name);
    KJ_TRY(find_in(reader, LIBRARY_STANDARD, symbol, &gate));
    if (gate)
        return qasm_fail(reader, at, "'%s' is not defined; add include \"qelib1.inc\"; before this line",
                         name);
    KJ_TRY(find_in(reader, LIBRARY_QUANTINUUM, symbol, &gate));
    if (gate && strcmp(name, "Rz") != 0 && strcmp(name, "RZZ") != 0)
        return qasm_fail(reader, at, "'%s' is not defined; add include \"hqslib1.inc\"; before this line",
                         name);
    if (symbol->word && reader->version == 2)
        return qasm_fail(reader, at, "'%s' needs version 3; begin the file with OPENQASM 3;", name);
    const char *meant = likely_meaning(reader, symbol);
    if (meant)
        return qasm_fail(reader, at, "'%s' is not defined; did you mean '%s'?", name, meant);
    return qasm_fail(reader, at, "'%s' is not defined; a gate must be defined before it is used", name);
}

kj_status qasm_find_gate(qasm_reader *reader, qasm_symbol *symbol, const char *at, const qasm_gate **gate)
{
    if (reader->cursor.in_library)
        return make_built_in(reader, symbol->name, kj_gate_find(symbol->name, symbol->length), gate);
    if (!symbol->gate && !symbol->function) {
        /* A version 3 file with no include is taken for Braket's. */
        unsigned libraries = reader->version == 3 && !reader->libraries ? LIBRARY_STANDARD | LIBRARY_BRAKET
                                                                        : reader->libraries;
        KJ_TRY(find_in(reader, LIBRARY_CORE | libraries, symbol, &symbol->gate));
    }
    *gate = symbol->gate;
    if (!*gate)
        return fail_unknown(reader, symbol, at);
    if ((*gate)->definition && (*gate)->definition->operation == WORD_OPAQUE)
        return qasm_fail(reader, at, "'%s' is opaque, so there is nothing to simulate; define it with 'gate'",
                         symbol->name);
    return KJ_OK;
}

/* Qiskit declares its delays opaque, and other tools their native gates, whose meanings are known. */
static kj_status declare_opaque(qasm_reader *reader, qasm_node *definition)
{
    qasm_symbol *symbol = definition->symbol;
    if (!strcmp(symbol->name, "delay") || !strncmp(symbol->name, "delay_", strlen("delay_")))
        definition->operation = WORD_GATE;
    KJ_TRY(find_in(reader, LIBRARY_CORE | LIBRARY_STANDARD | LIBRARY_QUANTINUUM, symbol, &symbol->gate));
    const qasm_gate *known = symbol->gate;
    if (known && known->angles == qasm_length(definition->a) && known->qubits == qasm_length(definition->b))
        return KJ_OK;
    return make_defined(reader, symbol->name, definition, &symbol->gate);
}

kj_status qasm_define_gate(qasm_reader *reader, qasm_node *definition)
{
    qasm_symbol *symbol = definition->symbol;
    if (symbol->gate && !symbol->gate->from_library)
        return qasm_fail(reader, definition->at, "the gate '%s' is already defined", symbol->name);
    /* Binding the names finds one that is given twice. */
    qasm_scope scope = qasm_enter_scope(reader);
    const qasm_node *const lists[] = {definition->a, definition->b};
    for (size_t i = 0; i < KJ_LENGTH(lists); i++) {
        QASM_EACH (name, lists[i]) {
            qasm_mark(reader, name->at);
            KJ_TRY(qasm_bind(reader, name->symbol, &(qasm_reference){0}));
        }
    }
    qasm_leave_scope(reader, &scope);
    if (definition->operation == WORD_OPAQUE)
        return declare_opaque(reader, definition);
    /* The body of CX in the standard library, which files copy, is off by a phase. */
    if (!strcmp(symbol->name, "CX") && !definition->a && qasm_length(definition->b) == 2)
        return find_in(reader, LIBRARY_CORE, symbol, &symbol->gate);
    return make_defined(reader, symbol->name, definition, &symbol->gate);
}
