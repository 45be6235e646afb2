/* A store is a radix tree. A write copies the nodes on its way that another store may share. */
#include "frontend/qir/helper/translator.h"

enum { DIGIT_BITS = 4, FAN = 1 << DIGIT_BITS, TOP_SHIFT = 24 };

typedef struct store_node {
    uint64_t owner;
    uint32_t varying; /* a bit for each word of a leaf */
    union {
        struct store_node *children[FAN];
        uint64_t words[FAN];
    };
} store_node;

static const store_node empty;

static value word_of(const store_node *leaf, uint32_t digit)
{
    return (value){leaf->words[digit], leaf->varying >> digit & 1};
}

value read_cell(store s, uint32_t cell)
{
    const store_node *node = s.root;
    for (unsigned shift = TOP_SHIFT; shift && node; shift -= DIGIT_BITS)
        node = node->children[(cell >> shift) % FAN];
    return word_of(node ? node : &empty, cell % FAN);
}

static store_node *own(translator *t, const store *s, store_node **link)
{
    if (!*link || (*link)->owner != s->owner) {
        store_node *copy = allocate(t, 1, sizeof *copy);
        *copy = *link ? **link : empty;
        copy->owner = s->owner;
        *link = copy;
    }
    return *link;
}

void write_cell(translator *t, store *s, uint32_t cell, value v)
{
    store_node *node = own(t, s, &s->root);
    for (unsigned shift = TOP_SHIFT; shift; shift -= DIGIT_BITS)
        node = own(t, s, &node->children[(cell >> shift) % FAN]);
    node->words[cell % FAN] = v.bits;
    node->varying = (node->varying & ~(1U << cell % FAN)) | (uint32_t)v.varies << cell % FAN;
}

store share(translator *t, store *s)
{
    s->owner = ++t->owners;
    return (store){s->root, ++t->owners};
}

static void compare_nodes(translator *t, const store_node *a, const store_node *b, uint32_t prefix,
                          unsigned shift, differences *found)
{
    if (a == b)
        return;
    a = a ? a : &empty;
    b = b ? b : &empty;
    for (uint32_t digit = 0; digit < FAN; digit++) {
        uint32_t cell = prefix | digit << shift;
        if (shift)
            compare_nodes(t, a->children[digit], b->children[digit], cell, shift - DIGIT_BITS, found);
        else if (!is_same(word_of(a, digit), word_of(b, digit)))
            have(t, KJ_PUSH(*found, (difference){cell, word_of(a, digit), word_of(b, digit)}));
    }
}

void compare(translator *t, store a, store b, differences *found)
{
    compare_nodes(t, a.root, b.root, 0, TOP_SHIFT, found);
}
