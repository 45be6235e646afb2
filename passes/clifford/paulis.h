/* Pauli operators on any number of qubits, with their phases. */
#ifndef KJ_PASSES_CLIFFORD_PAULIS_H
#define KJ_PASSES_CLIFFORD_PAULIS_H

#include <string.h>

#include "support/array.h"
#include "support/bits.h"

typedef struct kj_pauli_word {
    uint64_t x, z;
} kj_pauli_word;

/* i^turns X^x Z^z, so Y has one turn. Only the lowest two bits of `turns` count. */
typedef struct kj_pauli {
    uint32_t turns, length;
    kj_pauli_word words[];
} kj_pauli;

/* Paulis of one length, which is set in a zeroed list. */
typedef struct kj_paulis {
    uint32_t length;
    size_t count;
    KJ_ARRAY(uint64_t) memory;
} kj_paulis;

static inline size_t kj_pauli_bytes(uint32_t length)
{
    return sizeof(kj_pauli) + length * sizeof(kj_pauli_word);
}

/* It lasts until the list grows. */
static inline kj_pauli *kj_pauli_at(const kj_paulis *list, size_t index)
{
    return (kj_pauli *)((char *)list->memory.items + index * kj_pauli_bytes(list->length));
}

/* Appends identities. False if memory ran out. */
bool kj_paulis_grow(kj_paulis *list, size_t more);
void kj_paulis_truncate(kj_paulis *list, size_t count);

static inline void kj_pauli_copy(kj_pauli *to, const kj_pauli *from)
{
    memmove(to, from, kj_pauli_bytes(from->length));
}

static inline void kj_pauli_clear(kj_pauli *p)
{
    p->turns = 0;
    memset(p->words, 0, p->length * sizeof *p->words);
}

static inline bool kj_pauli_x(const kj_pauli *p, uint32_t qubit)
{
    return p->words[qubit / 64].x & kj_bit(qubit);
}

static inline bool kj_pauli_z(const kj_pauli *p, uint32_t qubit)
{
    return p->words[qubit / 64].z & kj_bit(qubit);
}

static inline bool kj_anticommute(const kj_pauli *a, const kj_pauli *b)
{
    uint64_t odd = 0;
    for (uint32_t i = 0; i < a->length; i++)
        odd ^= (a->words[i].x & b->words[i].z) ^ (a->words[i].z & b->words[i].x);
    return kj_parity(odd);
}

/* p = left p */
static inline void kj_pauli_multiply(const kj_pauli *left, kj_pauli *p)
{
    uint64_t odd = 0;
    for (uint32_t i = 0; i < p->length; i++) {
        odd ^= left->words[i].z & p->words[i].x;
        p->words[i] = (kj_pauli_word){p->words[i].x ^ left->words[i].x, p->words[i].z ^ left->words[i].z};
    }
    p->turns += left->turns + 2 * kj_parity(odd);
}

/* p = X p or Z p, on one qubit */
static inline void kj_pauli_flip(kj_pauli *p, uint32_t qubit)
{
    p->words[qubit / 64].x ^= kj_bit(qubit);
}

static inline void kj_pauli_sign(kj_pauli *p, uint32_t qubit)
{
    p->turns += 2U * kj_pauli_x(p, qubit);
    p->words[qubit / 64].z ^= kj_bit(qubit);
}

/* The turns that make it a plain product of X, Y and Z. */
uint32_t kj_plain_turns(const kj_pauli *p);

/* Conjugates each by (1 + g) / sqrt(2), where g^2 = -1. That is a quarter turn: p becomes g p if they
 * anticommute. */
void kj_paulis_conjugate(kj_paulis *list, const kj_pauli *g);

#endif
