#include "backends/llvm/gpu/labels.h"

#include "support/table.h"

enum { BOUND_WORD = 3, HEADER_WORDS = 5, LENGTH_SHIFT = 16, OPCODE_MASK = 0xFFFF };
enum { OP_PHI = 245, OP_LABEL = 248, OP_BRANCH = 249, OP_BRANCH_CONDITIONAL = 250 };

/* Word 0 has the opcode. */
static bool is_label(uint32_t opcode, uint32_t word)
{
    switch (opcode) {
    case OP_LABEL:
    case OP_BRANCH: return word == 1;
    case OP_BRANCH_CONDITIONAL: return word == 2 || word == 3;
    case OP_PHI: return word >= 4 && word % 2 == 0;
    default: return false;
    }
}

bool kj_renumber_labels(const char *module, size_t bytes, kj_text *code)
{
    uint32_t *words = kj_duplicate(module, bytes), definitions = 0;
    kj_table labels = {0};
    code->failed |= !words;
    for (size_t at = HEADER_WORDS; words && at < bytes / sizeof *words; at += words[at] >> LENGTH_SHIFT) {
        uint32_t *instruction = words + at, opcode = *instruction & OPCODE_MASK;
        definitions += opcode == OP_LABEL;
        for (uint32_t i = 1; i < *instruction >> LENGTH_SHIFT; i++) {
            if (!is_label(opcode, i))
                continue;
            uint32_t number = kj_table_add(&labels, &instruction[i], sizeof *instruction);
            code->failed |= number == KJ_NOT_FOUND;
            instruction[i] = words[BOUND_WORD] + number;
        }
    }
    bool are_distinct = labels.ends.count == definitions;
    if (words && are_distinct) {
        words[BOUND_WORD] += definitions;
        kj_text_append(code, (const char *)words, bytes);
    }
    kj_table_release(&labels);
    kj_free(words);
    return are_distinct || code->failed;
}
