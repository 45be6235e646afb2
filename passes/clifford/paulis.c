#include "passes/clifford/paulis.h"

bool kj_paulis_grow(kj_paulis *list, size_t more)
{
    size_t words = more * kj_pauli_bytes(list->length) / sizeof *list->memory.items;
    if (!KJ_RESERVE(list->memory, words))
        return false;
    for (list->memory.count += words; more--;) {
        kj_pauli *added = kj_pauli_at(list, list->count++);
        added->length = list->length;
        kj_pauli_clear(added);
    }
    return true;
}

void kj_paulis_truncate(kj_paulis *list, size_t count)
{
    list->count = count;
    list->memory.count = count * kj_pauli_bytes(list->length) / sizeof *list->memory.items;
}

uint32_t kj_plain_turns(const kj_pauli *p)
{
    uint32_t ys = 0;
    for (uint32_t i = 0; i < p->length; i++)
        ys += kj_count_bits(p->words[i].x & p->words[i].z);
    return ys % 4;
}

/* In a code, g is local, so only a few of its words need be tested. */
void kj_paulis_conjugate(kj_paulis *list, const kj_pauli *g)
{
    uint32_t first = 0, end = g->length;
    while (first < end && !(g->words[first].x | g->words[first].z))
        first++;
    while (first < end && !(g->words[end - 1].x | g->words[end - 1].z))
        end--;
    for (size_t row = 0; row < list->count; row++) {
        kj_pauli *p = kj_pauli_at(list, row);
        uint64_t odd = 0;
        for (uint32_t i = first; i < end; i++)
            odd ^= (g->words[i].x & p->words[i].z) ^ (g->words[i].z & p->words[i].x);
        if (kj_parity(odd))
            kj_pauli_multiply(g, p);
    }
}
