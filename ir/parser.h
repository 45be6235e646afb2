/* What the two halves of the reader of saved IR share. */
#ifndef KJ_IR_PARSER_H
#define KJ_IR_PARSER_H

#include <string.h>

#include "ir/classical.h"
#include "support/bits.h"
#include "support/scanner.h"

enum { MAX_QUOTED_NAME = 64 };

typedef struct definition {
    uint64_t name;
    kj_angle angle;
} definition;

typedef struct open_body {
    size_t op, offset;
} open_body;

typedef struct word {
    const char *text;
    size_t length, offset;
} word;

typedef struct ir_parser {
    kj_scanner in;
    kj_ir *ir;
    kj_error **error;
    unsigned nesting;
    KJ_ARRAY(definition) definitions; /* by ascending name */
    KJ_ARRAY(open_body) bodies;
    kj_nesting structures;
    KJ_ARRAY(kj_operand) operands;
    KJ_ARRAY(double) entries;
    KJ_ARRAY(char) unquoted;
} ir_parser;

#define FAIL(p, offset, ...) kj_fail_at((p)->error, KJ_INVALID, (p)->in.source, offset, __VA_ARGS__)
#define EXPECTED(p, what) kj_scan_expected(&(p)->in, what, (p)->error)
#define QUOTE(word) (int)KJ_MIN((word).length, MAX_QUOTED_NAME), (word).text

static inline kj_status place(ir_parser *p, size_t offset, kj_status status)
{
    if (status != KJ_OK)
        kj_error_place(p->error, p->in.source, offset);
    return status;
}

static inline size_t next_offset(ir_parser *p)
{
    kj_scan_spaces(&p->in);
    return p->in.at;
}

static inline bool accept(ir_parser *p, const char *text)
{
    kj_scan_spaces(&p->in);
    return kj_scan_text(&p->in, text);
}

static inline word read_word(ir_parser *p)
{
    size_t start = next_offset(p);
    for (;; p->in.at++) {
        unsigned char byte = kj_scan_peek(&p->in, 0), lower = byte | 0x20;
        bool letter = (lower >= 'a' && lower <= 'z') || byte == '_' || byte >= 0x80;
        if (!letter && !(p->in.at > start && kj_scan_sees_digit(&p->in, 0)))
            return (word){p->in.source->text + start, p->in.at - start, start};
    }
}

static inline bool word_is(word name, const char *text)
{
    return strlen(text) == name.length && memcmp(text, name.text, name.length) == 0;
}

static inline bool accept_word(ir_parser *p, const char *text)
{
    word found = read_word(p);
    if (word_is(found, text))
        return true;
    p->in.at = found.offset;
    return false;
}

/* parse_angle.c */
kj_status kj_ir_parse_name(ir_parser *p, const char *what, word *name);
kj_status kj_ir_parse_indices(ir_parser *p, uint64_t indices[KJ_MAX_RANK], uint32_t *count);
kj_status kj_ir_parse_arguments(ir_parser *p, word name, uint32_t count, kj_angle *angles);
kj_status kj_ir_parse_variable(ir_parser *p, uint32_t *variable);
kj_status kj_ir_parse_definition(ir_parser *p);

#endif
