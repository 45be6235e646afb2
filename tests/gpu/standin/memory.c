/* The device's memory, and the checks on each access to it. */
#include <string.h>
#include <sys/mman.h>

#include "support/bits.h"
#include "tests/gpu/standin/device.h"

enum { WORD = 4, LINE = 128, BANKS = 32, GUARD_BYTES = 1 << 16 };
enum { THREAD_BITS = 11, SEVERAL = MAX_THREADS, BY_HOST = 1 };

static KJ_ARRAY(allocation) allocations, pinned;

/* The addresses, a guard, the data and the shadows are one mapping. */
static uint64_t part_bytes(uint64_t bytes)
{
    return (bytes / GUARD_BYTES + 2) * GUARD_BYTES;
}

static uint64_t mapped_bytes(uint64_t bytes)
{
    return part_bytes(bytes) * (2 + sizeof(shadow) / WORD);
}

allocation *allocate_memory(uint64_t bytes)
{
    if (bytes > standin.memory_bytes - standin.allocated_bytes || !KJ_RESERVE(allocations, 1))
        return NULL;
    uint64_t part = part_bytes(bytes);
    char *base = mmap(NULL, mapped_bytes(bytes), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (base == MAP_FAILED || mprotect(base, part, PROT_NONE) != 0)
        return NULL;
    standin.allocations++;
    standin.allocated_bytes += bytes;
    allocations.items[allocations.count] =
        (allocation){(uintptr_t)base, bytes, base + part, (shadow *)(base + 2 * part)};
    return &allocations.items[allocations.count++];
}

void *pin_memory(uint64_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    standin.allocations++;
    return memory != MAP_FAILED && KJ_PUSH(pinned, (allocation){(uintptr_t)memory, bytes, NULL, NULL})
               ? memory
               : NULL;
}

static bool is_pinned(uint64_t address, uint64_t bytes)
{
    for (size_t i = 0; i < pinned.count; i++)
        if (address >= pinned.items[i].address &&
            address + bytes <= pinned.items[i].address + pinned.items[i].bytes)
            return true;
    return false;
}

allocation *find_memory(uint64_t address)
{
    for (size_t i = 0; i < allocations.count; i++)
        if (address - allocations.items[i].address < allocations.items[i].bytes)
            return &allocations.items[i];
    return NULL;
}

bool free_memory(uint64_t address)
{
    allocation *a = find_memory(address);
    if (!a || a->address != address)
        return report("bad address: it is not the start of an allocation");
    standin.allocated_bytes -= a->bytes;
    munmap(a->data - part_bytes(a->bytes), mapped_bytes(a->bytes));
    *a = allocations.items[--allocations.count];
    return true;
}

static char *locate(const allocation *a, uint64_t address)
{
    char *host;
    memcpy((void *)&host, &address, sizeof host);
    return a ? a->data + (address - a->address) : host;
}

bool copy_memory(uint64_t to, uint64_t from, uint64_t bytes)
{
    const allocation *target = find_memory(to), *source = find_memory(from);
    if ((target && to + bytes > target->address + target->bytes) ||
        (source && from + bytes > source->address + source->bytes) ||
        (to < from + bytes && from < to + bytes))
        return report("bad address: a copy overlaps itself, or passes the end of an allocation");
    for (uint64_t done = 0; !standin.only_counts && done < bytes; done += WORD) {
        if (source && !source->shadows[(from - source->address + done) / WORD].written &&
            !standin.samples_blocks)
            return report("uninitialised read in a copy");
        if (target)
            target->shadows[(to - target->address + done) / WORD].written = BY_HOST;
    }
    if (!standin.only_counts)
        memcpy(locate(target, to), locate(source, from), bytes);
    else if (!target)
        memset(locate(target, to), 0, bytes);
    standin.bytes_to_device += target && !source ? bytes : 0;
    standin.pageable_bytes += target && !source && !is_pinned(from, bytes) ? bytes : 0;
    standin.bytes_to_host += source && !target ? bytes : 0;
    return true;
}

/* Only a barrier orders two threads of a block, and nothing orders two blocks of a launch. */
static bool is_unordered(const moment *m, bool shared, uint64_t earlier, uint64_t own)
{
    uint64_t time = earlier >> THREAD_BITS;
    return time == m->now ? earlier != own : !shared && time >= m->launch && time < m->block;
}

static const char *watch_word(const moment *m, const instruction *in, shadow *s, uint32_t thread)
{
    bool shared = in->space == SHARED;
    uint64_t own = m->now << THREAD_BITS | thread;
    if (is_unordered(m, shared, s->written, own))
        return "race with another thread's write";
    if (in->op == OP_STORE) {
        s->written = own;
        return is_unordered(m, shared, s->read, own) ? "race with another thread's read" : NULL;
    }
    if (!is_unordered(m, shared, s->read, own))
        s->read = own;
    else
        s->read |= SEVERAL;
    bool set = shared ? s->written >> THREAD_BITS >= m->block : s->written || standin.samples_blocks;
    return set ? NULL : "uninitialised read of memory";
}

static bool is_in_shared(const kernel *k, uint64_t address, uint32_t bytes)
{
    for (const array_bounds *b = k->shared.items; b < k->shared.items + k->shared.count; b++)
        if (address >= b->start && address < b->end && bytes <= b->end - address)
            return true;
    return false;
}

/* The threads that ask for 128 bytes between them are served at once, unless they need two words of a bank.
 */
static void count_conflicts(const uint64_t *offsets, uint32_t mask, uint32_t bytes)
{
    uint32_t together = LINE / KJ_MAX(bytes, WORD);
    standin.shared_accesses++;
    for (uint32_t first = 0; first < LANES; first += together) {
        uint64_t rows[BANKS] = {0};
        KJ_EACH_BIT (lane, mask & (kj_low_bits(together) << first)) {
            uint64_t *row = &rows[offsets[lane] / WORD % BANKS], wanted = offsets[lane] / LINE + 1;
            standin.bank_conflicts += *row && *row != wanted;
            *row = wanted;
        }
    }
}

static void count_lines(const uint64_t *offsets, uint32_t mask, uint32_t bytes)
{
    KJ_EACH_BIT (lane, mask) {
        uint32_t other = (uint32_t)lane;
        while (other && !(mask >> (other - 1) & 1 && offsets[other - 1] / LINE == offsets[lane] / LINE))
            other--;
        standin.state_lines += !other;
        standin.state_bytes += bytes;
        standin.state_reach = KJ_MAX(standin.state_reach, offsets[lane]);
    }
}

const char *access_memory(const moment *m, const instruction *in, uint32_t first_thread, uint32_t mask,
                          const lanes *addresses, lanes *values, uint32_t *lane)
{
    uint32_t size = in->type.bits / 8, bytes = size * in->vector;
    uint64_t offsets[LANES];
    const allocation *a = in->space == SHARED ? &m->shared : NULL;
    KJ_EACH_BIT (i, mask) {
        *lane = (uint32_t)i;
        uint64_t address = addresses->of[i] + in->offset;
        if (in->space == GLOBAL && (!a || address - a->address >= a->bytes))
            a = find_memory(address);
        if (!a || (in->space == SHARED ? !is_in_shared(m->k, address, bytes)
                                       : address + bytes > a->address + a->bytes))
            return "bad address: out of bounds";
        if (address & (bytes - 1))
            return "bad address: misaligned";
        uint64_t offset = offsets[i] = address - a->address;
        for (uint32_t done = 0; done < bytes; done += WORD) {
            const char *fault = watch_word(m, in, &a->shadows[(offset + done) / WORD], first_thread + *lane);
            if (fault)
                return fault;
        }
        for (size_t part = 0; part < in->vector; part++) {
            char *place = a->data + offset + part * size;
            if (in->op == OP_STORE) {
                memcpy(place, &values[part].of[i], size);
            } else {
                values[part].of[i] = 0;
                memcpy(&values[part].of[i], place, size);
            }
        }
    }
    if (in->space == SHARED)
        count_conflicts(offsets, mask, bytes);
    else if (a && a == m->state)
        count_lines(offsets, mask, bytes);
    return NULL;
}
