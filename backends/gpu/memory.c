#include "backends/gpu/memory.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

#include "backends/gpu/device.h"
#include "support/bits.h"

enum {
    MOST_SPARES = 16,
    MOST_LARGE_SPARES = 2, /* a forward and a backward run's */
    LEAST_BYTES = 256,
    SMALL_BYTES = 1 << 24,     /* up to this, a spare also serves any smaller request */
    UNCHECKED_BYTES = 1 << 20, /* asking costs more than a failure to allocate does */
    WORKING_BYTES = 1 << 27,   /* the most that tables and the warps' shares take */
    WORKING_SHARE = 32,        /* the sums of a readout take less than this part of the state */
};

typedef struct allocation {
    void *memory;
    uint64_t bytes;
    bool spare;
} allocation;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static KJ_ARRAY(allocation) allocations; /* the spares are in the order of their release */
static char *spare_staging;              /* a list, linked through the first bytes */

static allocation take_out(size_t index)
{
    allocation taken = allocations.items[index];
    memmove(&allocations.items[index], &allocations.items[index + 1],
            (--allocations.count - index) * sizeof taken);
    return taken;
}

/* Keeps the newest spares that fit the limits. */
static void shed(size_t most)
{
    for (size_t i = allocations.count, kept = 0, large = 0; i--;) {
        allocation *a = &allocations.items[i];
        bool is_large = a->bytes > KJ_GPU_BATCH_BYTES;
        if (a->spare && kept < most && large + is_large <= MOST_LARGE_SPARES) {
            kept++;
            large += is_large;
        } else if (a->spare) {
            kj_gpu_device.release(take_out(i).memory);
        }
    }
}

/* The smallest that serves, or NULL. Tables differ in size from one level of a circuit to the next. */
static allocation *find_spare(uint64_t bytes)
{
    allocation *best = NULL;
    for (size_t i = allocations.count; i--;) {
        allocation *a = &allocations.items[i];
        if (a->spare && a->bytes >= bytes && a->bytes <= KJ_MAX(bytes, SMALL_BYTES) &&
            (!best || a->bytes < best->bytes))
            best = a;
    }
    return best;
}

static kj_status allocate_locked(uint64_t bytes, void **memory, kj_error **error)
{
    allocation *spare = find_spare(bytes);
    if (spare) {
        spare->spare = false;
        *memory = spare->memory;
        return KJ_OK;
    }
    if (!KJ_RESERVE(allocations, 1))
        return kj_out_of_memory(error);
    kj_error *cause = NULL;
    kj_status status = kj_gpu_device.allocate(bytes, memory, &cause);
    if (status == KJ_TOO_LARGE) {
        shed(0);
        status = kj_gpu_device.allocate(bytes, memory, error);
    } else if (status != KJ_OK) {
        kj_error_copy(error, cause);
    }
    kj_error_free(cause);
    if (status == KJ_OK)
        allocations.items[allocations.count++] = (allocation){*memory, bytes, false};
    return status;
}

kj_status kj_gpu_allocate(uint64_t bytes, void **memory, kj_error **error)
{
    *memory = NULL;
    KJ_TRY(kj_gpu_check_process(error));
    /* Sizes that follow the draws of a call are rounded up, so that they recur: by less than an eighth,
     * unless they are small. */
    uint64_t power = kj_bit(kj_ceil_log2(KJ_MAX(bytes, LEAST_BYTES)));
    if (bytes < UNCHECKED_BYTES)
        bytes = power;
    else if (bytes < KJ_GPU_BATCH_BYTES)
        bytes = (bytes + power / 16 - 1) & ~(power / 16 - 1);
    pthread_mutex_lock(&lock);
    kj_status status = allocate_locked(bytes, memory, error);
    pthread_mutex_unlock(&lock);
    return status;
}

void kj_gpu_release(void *memory)
{
    if (!memory || kj_gpu_check_process(NULL) != KJ_OK)
        return;
    pthread_mutex_lock(&lock);
    size_t index = allocations.count - 1;
    while (allocations.items[index].memory != memory)
        index--;
    allocation spare = take_out(index);
    spare.spare = true;
    allocations.items[allocations.count++] = spare;
    shed(MOST_SPARES);
    pthread_mutex_unlock(&lock);
}

void kj_gpu_trim(void)
{
    if (kj_gpu_check_process(NULL) != KJ_OK)
        return;
    pthread_mutex_lock(&lock);
    shed(0);
    pthread_mutex_unlock(&lock);
}

kj_status kj_gpu_take_staging(char **staging, kj_error **error)
{
    KJ_TRY(kj_gpu_check_process(error));
    pthread_mutex_lock(&lock);
    *staging = spare_staging;
    if (*staging)
        memcpy((void *)&spare_staging, *staging, sizeof spare_staging);
    pthread_mutex_unlock(&lock);
    void *made = *staging;
    kj_status status = made ? KJ_OK : kj_gpu_device.pin(KJ_GPU_STAGING_BYTES, &made, error);
    *staging = status == KJ_OK ? made : NULL;
    return status;
}

void kj_gpu_release_staging(char *staging)
{
    if (!staging || kj_gpu_check_process(NULL) != KJ_OK)
        return;
    pthread_mutex_lock(&lock);
    memcpy(staging, (const void *)&spare_staging, sizeof spare_staging);
    spare_staging = staging;
    pthread_mutex_unlock(&lock);
}

/* All the spares' bytes, if one of them could hold these states; or else 0. */
static double reusable_bytes(double states)
{
    uint64_t total = 0, largest = 0;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < allocations.count; i++) {
        uint64_t bytes = allocations.items[i].spare ? allocations.items[i].bytes : 0;
        total += bytes;
        largest = KJ_MAX(largest, bytes);
    }
    pthread_mutex_unlock(&lock);
    return (double)largest >= states ? (double)total : 0;
}

static double with_working_room(double bytes)
{
    return bytes + bytes / WORKING_SHARE + fmin(bytes / 4, WORKING_BYTES);
}

kj_status kj_gpu_check_states(uint32_t qubits, uint32_t amplitude_bytes, double copies, kj_error **error)
{
    double states = ldexp(amplitude_bytes * copies, (int)qubits), bytes = with_working_room(states), room;
    KJ_TRY(kj_gpu_check_process(error));
    if (bytes < UNCHECKED_BYTES)
        return KJ_OK;
    KJ_TRY(kj_gpu_device.room(&room, error));
    if (bytes <= room + reusable_bytes(states))
        return KJ_OK;
    kj_gpu_trim();
    KJ_TRY(kj_gpu_device.room(&room, error));
    if (bytes <= room)
        return KJ_OK;

    kj_text message = {0};
    kj_text_need(&message, copies, qubits, amplitude_bytes * copies);
    kj_text_format(&message, " and some room to work; ");
    kj_text_size(&message, room);
    int fit = 0;
    while (with_working_room(ldexp(amplitude_bytes * copies, fit + 1)) <= room)
        fit++;
    kj_text_format(&message, " is available on the device. %d qubits fit", fit);
    if (amplitude_bytes > 8)
        kj_text_format(&message, ", or %d in single precision", fit + 1);
    kj_error_set(error, KJ_TOO_LARGE, "%s", kj_text_data(&message));
    kj_text_release(&message);
    return KJ_TOO_LARGE;
}
