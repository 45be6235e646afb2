#include "runtime/system/memory_limits.h"

#include <ctype.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "runtime/system/buffers.h"
#include "support/cgroup.h"

/* Asking the system takes longer than running a job below this size. */
static const double UNCHECKED_BYTES = 1 << 25;

static double rlimit_room(int resource, const char *label)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return INFINITY;
    return (double)limit.rlim_cur - 1024 * kj_read_number("/proc/self", "status", label, false, 0);
}

double kj_memory_cap(void)
{
    static _Atomic double known = -1;
    if (known < 0) {
        const char *text = getenv("KETJIT_MAX_MEMORY"), *units = "KMGT";
        double limit = INFINITY;
        if (text && *text) {
            char *end;
            limit = kj_parse_number(text, &end);
            bool valid = end > text && limit >= 0;
            end += strspn(end, " ");
            const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
            if (unit)
                limit = ldexp(limit, 10 * (int)(unit - units + 1));
            end += unit != NULL;
            limit = valid && (!*end || !strcasecmp(end, "B") || !strcasecmp(end, "iB")) ? limit : NAN;
        }
        known = limit;
    }
    return known;
}

/* The least of the free memory, the cgroup's and the rlimits' room, and KETJIT_MAX_MEMORY. */
static double memory_share(uint32_t neighbours)
{
    double physical = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    double room = 1024 * kj_read_number("/proc", "meminfo", "MemAvailable:", false, physical / 1024);
    room = fmin(room, kj_cgroup_memory("")) / neighbours;
    room = fmin(room, fmin(rlimit_room(RLIMIT_AS, "VmSize:"), rlimit_room(RLIMIT_DATA, "VmData:")));
    return fmax(fmin(room, kj_memory_cap()), 0);
}

static bool fits(double bytes, uint32_t neighbours)
{
    if (!(bytes <= kj_memory_cap()) || bytes > 0x1p62)
        return false;
    return bytes * neighbours < UNCHECKED_BYTES || kj_buffer_is_spare((size_t)bytes) ||
           bytes <= memory_share(neighbours) || (kj_buffers_trim() && bytes <= memory_share(neighbours));
}

/* Ends a message that so far says what is needed. */
static kj_status refuse(kj_text *message, double state_bytes, bool single, uint32_t neighbours,
                        kj_error **error)
{
    double available = memory_share(neighbours);
    kj_text_format(message, "; ");
    kj_text_size(message, available);
    kj_text_format(message, " is available%s",
                   available == kj_memory_cap() ? " under KETJIT_MAX_MEMORY" : "");
    if (neighbours > 1 && available != kj_memory_cap())
        kj_text_format(message, " to each of the %u on this host", neighbours);
    if (state_bytes && available >= 2 * state_bytes) {
        int qubits = ilogb(available / state_bytes);
        kj_text_format(message, ". %d qubits fit", qubits);
        if (!single)
            kj_text_format(message, ", or %d in single precision", qubits + 1);
    }
    kj_status status =
        isnan(kj_memory_cap())
            ? kj_fail(error, KJ_INVALID, "KETJIT_MAX_MEMORY must be a number of bytes, or end in K, M or G")
            : kj_fail(error, KJ_TOO_LARGE, "%s", kj_text_data(message));
    kj_text_release(message);
    return status;
}

kj_status kj_check_shards(uint32_t qubits, uint32_t amplitude_bytes, double copies, kj_spread spread,
                          kj_error **error)
{
    double share = ldexp(amplitude_bytes * copies, -(int)spread.rank_bits), bytes = ldexp(share, (int)qubits);
    if (qubits <= KJ_MAX_STATE_QUBITS && fits(bytes, spread.neighbours))
        return KJ_OK;
    kj_text message = {0};
    kj_text_need(&message, copies, qubits, share);
    if (spread.ranks > 1)
        kj_text_format(&message, " on each of %u ranks", spread.ranks);
    return refuse(&message, share, amplitude_bytes == 8, spread.neighbours, error);
}

kj_status kj_check_states(uint32_t qubits, uint32_t amplitude_bytes, double copies, kj_error **error)
{
    return kj_check_shards(qubits, amplitude_bytes, copies, (kj_spread){0, 1, 1}, error);
}

kj_status kj_check_memory(double bytes, const char *subject, kj_error **error)
{
    if (fits(bytes, 1))
        return KJ_OK;
    kj_text message = {0};
    kj_text_format(&message, "%s need ", subject);
    kj_text_size(&message, bytes);
    return refuse(&message, 0, false, 1, error);
}
