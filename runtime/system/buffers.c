#include "runtime/system/buffers.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/system/locks.h"
#include "support/memory.h"

enum {
    ALIGNMENT = 64,
    SMALL_BYTES = 1 << 16,
    HUGE_PAGE = 1 << 21,
    MAX_SPARES = 8,
    MAX_SPARE_BYTES = 1 << 30
};

/* Stands just before each buffer. */
typedef struct buffer_header {
    void *base;
    size_t mapped_bytes; /* 0 if it is on the heap */
    size_t bytes;
} buffer_header;

static struct {
    void *buffers[MAX_SPARES + 1]; /* the oldest first */
    size_t count, bytes;
} spares;

const kj_machine kj_this_machine = {kj_parallel, kj_buffer_acquire, kj_buffer_release};

static buffer_header *header_of(void *buffer)
{
    return (buffer_header *)buffer - 1;
}

static size_t round_up(size_t value, size_t unit)
{
    return (value + unit - 1) / unit * unit;
}

static void *place(char *base, size_t mapped_bytes, size_t bytes, size_t alignment)
{
    char *buffer = base + (round_up((size_t)base + sizeof(buffer_header), alignment) - (size_t)base);
    *header_of(buffer) = (buffer_header){base, mapped_bytes, bytes};
    return buffer;
}

/* Half a huge page is worth a whole one: a tile on small pages misses the TLB and conflicts in the cache. */
static size_t mapped_size(size_t bytes)
{
    return round_up(bytes, bytes >= HUGE_PAGE / 8 ? HUGE_PAGE : SMALL_BYTES);
}

static void *map(size_t bytes)
{
    size_t alignment = bytes >= HUGE_PAGE ? HUGE_PAGE : (size_t)sysconf(_SC_PAGESIZE);
    char *base = mmap(NULL, bytes + alignment, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED)
        return NULL;
    void *buffer = place(base, bytes + alignment, bytes, alignment);
    if (bytes >= HUGE_PAGE)
        madvise(buffer, bytes, MADV_HUGEPAGE);
    return buffer;
}

static void unmap(void *buffer)
{
    munmap(header_of(buffer)->base, header_of(buffer)->mapped_bytes);
}

static void *remove_spare(size_t index)
{
    void *buffer = spares.buffers[index];
    spares.bytes -= header_of(buffer)->bytes;
    memmove((void *)&spares.buffers[index], (void *)&spares.buffers[index + 1],
            (--spares.count - index) * sizeof buffer);
    return buffer;
}

/* The newest that fits, as it is the likeliest to be in the cache; or the count. */
static size_t find_spare(size_t bytes)
{
    for (size_t i = spares.count; i--;)
        if (header_of(spares.buffers[i])->bytes == bytes)
            return i;
    return spares.count;
}

bool kj_buffer_is_spare(size_t bytes)
{
    kj_lock();
    bool found = find_spare(mapped_size(bytes)) < spares.count;
    kj_unlock();
    return found;
}

void *kj_buffer_acquire(size_t bytes)
{
    if (bytes < SMALL_BYTES) {
        char *base = kj_reallocate(NULL, bytes + sizeof(buffer_header) + ALIGNMENT);
        return base ? place(base, 0, bytes, ALIGNMENT) : NULL;
    }
    /* Mapped memory is not the hook's to give, but it is the hook's to refuse. */
    void *consent = bytes <= SIZE_MAX / 2 ? kj_reallocate(NULL, 1) : NULL;
    if (!consent)
        return NULL;
    kj_free(consent);
    bytes = mapped_size(bytes);
    kj_lock();
    size_t index = find_spare(bytes);
    void *buffer = index < spares.count ? remove_spare(index) : NULL;
    kj_unlock();
    /* Spares must not add to the peak of a job that is large itself. */
    if (!buffer && bytes > MAX_SPARE_BYTES)
        kj_buffers_trim();
    buffer = buffer ? buffer : map(bytes);
    return buffer || !kj_buffers_trim() ? buffer : map(bytes);
}

/* Frees the oldest spares until the rest fit the limits. */
static bool shed(size_t most_count)
{
    for (bool any = false;; any = true) {
        kj_lock();
        void *oldest = spares.count > most_count || spares.bytes > MAX_SPARE_BYTES ? remove_spare(0) : NULL;
        kj_unlock();
        if (!oldest)
            return any;
        unmap(oldest);
    }
}

void kj_buffer_release(void *buffer)
{
    if (!buffer)
        return;
    if (!header_of(buffer)->mapped_bytes) {
        kj_free(header_of(buffer)->base);
        return;
    }
    kj_lock();
    bool kept = spares.count <= MAX_SPARES && header_of(buffer)->bytes <= MAX_SPARE_BYTES;
    if (kept) {
        spares.buffers[spares.count++] = buffer;
        spares.bytes += header_of(buffer)->bytes;
    }
    kj_unlock();
    if (!kept)
        unmap(buffer);
    shed(MAX_SPARES);
}

bool kj_buffers_trim(void)
{
    return shed(0);
}
