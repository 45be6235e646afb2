/* Text to tokens. The text is valid UTF-8 with plain line ends, and ends in a NUL. */
#include <string.h>

#include "frontend/qasm/reader.h"
#include "support/decode.h"

enum { MAX_QUOTED_BYTES = 32 };

#define WORD_TEXT(id, text) text,
const char *const qasm_word_texts[WORD_COUNT] = {"", QASM_WORDS(WORD_TEXT)};

kj_status qasm_intern(qasm_reader *reader, const char *name, size_t length, qasm_symbol **symbol)
{
    uint32_t number = kj_table_add(&reader->names, name, length);
    if (number < reader->symbols.count) {
        *symbol = reader->symbols.items[number];
        return KJ_OK;
    }
    *symbol = kj_arena_allocate(&reader->lasting, 1, sizeof **symbol + length + 1);
    if (number == KJ_NOT_FOUND || !*symbol || !KJ_PUSH(reader->symbols, *symbol))
        return kj_out_of_memory(reader->error);
    (*symbol)->length = (uint32_t)length;
    memcpy((*symbol)->name, name, length);
    for (int word = WORD_NONE + 1; word < WORD_COUNT; word++)
        if (qasm_word_texts[word][0] == (*symbol)->name[0] && !strcmp(qasm_word_texts[word], (*symbol)->name))
            (*symbol)->word = (qasm_word)word;
    return KJ_OK;
}

static bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static size_t character_at(const char *text, uint32_t *character)
{
    return kj_utf8_character(text, strnlen(text, 4), character);
}

/* The length of the letter at `text`, or 0. Past ASCII, all but the blocks of punctuation and signs count. */
static size_t letter_at(const char *text)
{
    unsigned char byte = (unsigned char)*text;
    if (byte < 0x80)
        return ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z') || byte == '_';
    uint32_t c = 0;
    size_t length = character_at(text, &c);
    bool is_sign = (c < 0xC0 && c != 0xAA && c != 0xB5 && c != 0xBA) || c == 0xD7 || c == 0xF7 ||
                   c == 0x37E || (c >= 0x2000 && c < 0x2070) || (c >= 0x2190 && c < 0x2C00) ||
                   (c >= 0x3000 && c < 0x3021) || (c >= 0xFF00 && c < 0xFF21) || c == 0xFFFD;
    return is_sign ? 0 : length;
}

static const char *after_name(const char *text)
{
    for (size_t length; (length = is_digit(*text) ? 1 : letter_at(text));)
        text += length;
    return text;
}

bool qasm_is_free_name(const char *name)
{
    for (int word = WORD_NONE; word < WORD_COUNT; word++)
        if (!strcmp(name, qasm_word_texts[word]))
            return false;
    return letter_at(name) && !*after_name(name) && strcmp(name, "pi") != 0 && strcmp(name, "pragma") != 0;
}

static const char *after_digits(const char *text)
{
    while (is_digit(*text) || (*text == '_' && is_digit(text[1])))
        text++;
    return text;
}

static void scan_number(qasm_token *token)
{
    const char *end = after_digits(token->start);
    token->is_real = false;
    if (token->start[0] == '0' && token->start[1] && strchr("xXbBo", token->start[1])) {
        end = after_name(token->start);
    } else {
        if (*end == '.') {
            end = after_digits(end + 1);
            token->is_real = true;
        }
        if ((*end | 0x20) == 'e' && is_digit(end[1 + (end[1] == '+' || end[1] == '-')])) {
            end = after_digits(end + 2);
            token->is_real = true;
        }
    }
    token->kind = TOKEN_NUMBER;
    token->digits = (size_t)(end - token->start);
    token->end = after_name(end);
}

kj_status qasm_refuse_strays(qasm_reader *reader, const qasm_token *token)
{
    size_t length = (size_t)(token->end - token->start);
    const char *stray = memmem(token->start, length, KJ_STRAY, strlen(KJ_STRAY));
    if (!stray ||
        (token->kind != TOKEN_STRING && memmem(token->start, (size_t)(stray - token->start), "//", 2)))
        return KJ_OK;
    return qasm_fail(reader, stray, KJ_STRAY_MESSAGE);
}

static kj_status scan_string(qasm_reader *reader, qasm_token *token)
{
    const char *end = token->start + 1;
    while (*end && *end != '\n' && *end != *token->start)
        end++;
    if (*end != *token->start)
        return qasm_fail(reader, token->start,
                         "this string does not end on its line; close it with a plain %c", *token->start);
    token->kind = TOKEN_STRING;
    token->end = end + 1;
    return qasm_refuse_strays(reader, token);
}

static void scan_operator(qasm_token *token)
{
    static const struct {
        char text[3];
        int kind;
    } pairs[] = {{"->", TOKEN_ARROW},    {"==", TOKEN_EQUAL}, {"!=", TOKEN_UNEQUAL}, {"<=", TOKEN_AT_MOST},
                 {">=", TOKEN_AT_LEAST}, {"<<", TOKEN_LEFT},  {">>", TOKEN_RIGHT},   {"&&", TOKEN_AND},
                 {"||", TOKEN_OR},       {"**", TOKEN_POWER}, {"++", TOKEN_JOIN}};
    for (size_t i = 0; i < KJ_LENGTH(pairs); i++) {
        if (token->start[0] == pairs[i].text[0] && token->start[1] == pairs[i].text[1]) {
            token->kind = pairs[i].kind;
            token->end++;
            break;
        }
    }
    int kind = token->kind;
    if (*token->end == '=' &&
        (kind < TOKEN_NAME ? strchr("+-*/%&|^~", kind) != NULL
                           : kind == TOKEN_LEFT || kind == TOKEN_RIGHT || kind == TOKEN_POWER)) {
        token->operation = kind;
        token->kind = TOKEN_UPDATE;
        token->end++;
    }
}

/* What word processors, web pages and input methods put in place of ASCII. */
static const char *plain_form(uint32_t character)
{
    static const struct {
        uint32_t first, last;
        const char *plain;
    } forms[] = {
        {0xAB, 0xAB, "\""},     {0xB4, 0xB4, "\""},     {0xB7, 0xB7, "*"},      {0xBB, 0xBB, "\""},
        {0xD7, 0xD7, "*"},      {0xF7, 0xF7, "/"},      {0x37E, 0x37E, ";"},    {0x2010, 0x2015, "-"},
        {0x2018, 0x201F, "\""}, {0x2192, 0x2192, "->"}, {0x2212, 0x2212, "-"},  {0x2217, 0x2217, "*"},
        {0x2260, 0x2260, "!="}, {0x2264, 0x2264, "<="}, {0x2265, 0x2265, ">="}, {0xFF08, 0xFF08, "("},
        {0xFF09, 0xFF09, ")"},  {0xFF0C, 0xFF0C, ","},  {0xFF1B, 0xFF1B, ";"},  {'`', '`', "\""}};
    for (size_t i = 0; i < KJ_LENGTH(forms); i++)
        if (character >= forms[i].first && character <= forms[i].last)
            return forms[i].plain;
    return NULL;
}

static kj_status stray_character(qasm_reader *reader, const char *at)
{
    uint32_t character = 0;
    int length = (int)character_at(at, &character);
    const char *plain = plain_form(character);
    if (character == 0xFFFD)
        return qasm_fail(reader, at, KJ_STRAY_MESSAGE);
    if (!strncmp(at, "```", 3))
        return qasm_fail(reader, at, "``` is Markdown, not OpenQASM; delete this line");
    if (plain && *plain == '"')
        return qasm_fail(reader, at, "%.*s is a curly quote; write a plain \" instead", length, at);
    if (plain)
        return qasm_fail(reader, at, "'%.*s' (U+%04X) only looks like '%s'; write that instead", length, at,
                         character, plain);
    if (character == '#')
        return qasm_fail(reader, at, "'#' does not start a comment in OpenQASM; write // instead");
    if (character == '\\' && at[1] == 'n')
        return qasm_fail(reader, at, "'\\n' is written out here; save the text with real line ends");
    if (character < ' ' || (character >= 0x7F && character < 0xA0))
        return qasm_fail(reader, at, "the control character U+%04X cannot stand here; is this a text file?",
                         character);
    return qasm_fail(reader, at, "'%.*s' has no meaning in OpenQASM", length, at);
}

static kj_status skip_space(qasm_reader *reader, const char **cursor)
{
    for (const char *text = *cursor;;) {
        if (*text == ' ' || (*text >= '\t' && *text <= '\r')) {
            text++;
        } else if (text[0] == '/' && text[1] == '/') {
            text += strcspn(text, "\n");
        } else if (text[0] == '/' && text[1] == '*') {
            const char *end = text + 2;
            while (*end && (end[0] != '*' || end[1] != '/'))
                end++;
            if (!*end)
                return qasm_fail(reader, text, "this comment never ends; close it with */");
            text = end + 2;
        } else {
            *cursor = text;
            return KJ_OK;
        }
    }
}

static kj_status scan(qasm_reader *reader, const char *text, qasm_token *token)
{
    KJ_TRY(skip_space(reader, &text));
    token->start = text;
    token->end = text + 1;
    token->kind = (unsigned char)*text;
    switch (*text) {
    case '\0':
        token->end = text;
        return KJ_OK;
        /* clang-format off */
    case ';': case ',': case '(': case ')': case '[': case ']': case '{': case '}': case ':': case '@':
        return KJ_OK;
    case '+': case '-': case '*': case '/': case '%': case '&': case '|': case '^': case '~': case '!':
    case '<': case '>': case '=':
        scan_operator(token);
        return KJ_OK;
    /* clang-format on */
    case '"':
    case '\'': return scan_string(reader, token);
    default: break;
    }
    if (is_digit(*text) || (*text == '.' && is_digit(text[1]))) {
        scan_number(token);
    } else if (*text == '$' && is_digit(text[1])) {
        token->kind = TOKEN_PHYSICAL;
        token->end = text + 1 + strspn(text + 1, "0123456789");
    } else if (*text == '#' && !strncmp(text, "#dim", 4)) {
        token->kind = TOKEN_DIM;
        token->end = text + 4;
    } else if ((*text == '#' && !strncmp(text, "#pragma", 7)) ||
               (*text == 'p' && reader->version != 2 && !strncmp(text, "pragma ", 7))) {
        token->kind = TOKEN_PRAGMA;
        token->end = text + strcspn(text, "\n");
        return qasm_refuse_strays(reader, token);
    } else if (letter_at(text)) {
        token->kind = TOKEN_NAME;
        token->end = after_name(text);
        /* Or the part before it would be reported as an unknown name. */
        if (*token->end == KJ_STRAY[0] && !strncmp(token->end, KJ_STRAY, strlen(KJ_STRAY)))
            return stray_character(reader, token->end);
        return qasm_intern(reader, text, (size_t)(token->end - text), &token->symbol);
    } else {
        return stray_character(reader, text);
    }
    return KJ_OK;
}

kj_status qasm_start(qasm_reader *reader, const char *text, bool in_library)
{
    reader->cursor = (qasm_cursor){.token.end = text, .in_library = in_library};
    return qasm_advance(reader);
}

kj_status qasm_advance(qasm_reader *reader)
{
    reader->cursor.previous_end = reader->cursor.token.end;
    return scan(reader, reader->cursor.token.end, &reader->cursor.token);
}

kj_status qasm_peek(qasm_reader *reader, qasm_token *next)
{
    return scan(reader, reader->cursor.token.end, next);
}

void qasm_set_expected(qasm_reader *reader, const char *what)
{
    const qasm_token *token = &reader->cursor.token;
    size_t length = (size_t)(token->end - token->start);
    if (length > MAX_QUOTED_BYTES)
        for (length = MAX_QUOTED_BYTES; (token->start[length] & 0xC0) == 0x80;)
            length--;
    if (token->kind == TOKEN_END)
        (void)qasm_fail(reader, reader->cursor.previous_end, "expected %s, but the text ends", what);
    else
        (void)qasm_fail(reader, token->start, "expected %s, but found '%.*s'", what, (int)length,
                        token->start);
}

kj_status qasm_expect(qasm_reader *reader, char punctuation)
{
    if (qasm_sees(reader, punctuation))
        return qasm_advance(reader);
    const char *end = reader->cursor.previous_end;
    if (punctuation == ';' && memchr(end, '\n', (size_t)(reader->cursor.token.start - end)))
        return qasm_fail(reader, end, "expected ';' at the end of this statement");
    return qasm_expected(reader, ((char[]){'\'', punctuation, '\'', '\0'}));
}
