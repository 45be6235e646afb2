/* What the parts of the reader of saved IR share. Nothing is folded or classed again: the text already says
 * what is structure and what is data.
 *
 *   parse.c           the file, its lines and its declarations
 *   parse_names.c     words, names, indices, bits and variables
 *   parse_angles.c    angles, and their definitions
 *   parse_ops.c       ops */
#ifndef KJ_IR_PARSER_H
#define KJ_IR_PARSER_H

#include <string.h>

#include "ir/classical.h"
#include "ir/text.h"
#include "support/bits.h"
#include "support/scanner.h"

enum { KJ_MAX_QUOTED_NAME = 64 };

typedef struct kj_definition {
    uint64_t name;
    kj_angle angle;
} kj_definition;

typedef struct kj_open_body {
    size_t op, offset;
} kj_open_body;

typedef struct kj_spelling {
    const char *text;
    size_t length, offset;
} kj_spelling;

typedef struct kj_ir_parser {
    kj_scanner in;
    kj_ir *ir;
    unsigned nesting;
    KJ_ARRAY(kj_definition) definitions; /* by ascending name */
    KJ_ARRAY(kj_open_body) bodies;
    kj_nesting structures;
    KJ_ARRAY(kj_operand) operands;
    KJ_ARRAY(double) entries;
    KJ_ARRAY(uint32_t) images;
    KJ_ARRAY(char) unquoted;
} kj_ir_parser;

#define KJ_QUOTE(word) (int)KJ_MIN((word).length, KJ_MAX_QUOTED_NAME), (word).text

static inline size_t kj_next_offset(kj_ir_parser *p)
{
    kj_scan_spaces(&p->in);
    return p->in.at;
}

static inline bool kj_word_is(kj_spelling name, const char *text)
{
    return strlen(text) == name.length && memcmp(text, name.text, name.length) == 0;
}

/* Of length 0 if none is next. */
kj_spelling kj_read_word(kj_ir_parser *p);
bool kj_accept_word(kj_ir_parser *p, const char *text);

/* Each has its grammar above its definition. */
kj_status kj_parse_name(kj_ir_parser *p, const char *what, kj_spelling *name);
kj_status kj_parse_indices(kj_ir_parser *p, uint64_t indices[KJ_MAX_RANK], uint32_t *count);
kj_status kj_parse_bit_or_variable(kj_ir_parser *p, bool is_bit, uint32_t *number);
kj_status kj_parse_arguments(kj_ir_parser *p, const char *name, size_t offset, uint32_t count,
                             kj_angle *angles);
kj_status kj_parse_rates(kj_ir_parser *p);
kj_status kj_parse_definition(kj_ir_parser *p);
kj_status kj_parse_op(kj_ir_parser *p, kj_spelling name);

#endif
