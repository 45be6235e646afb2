#include <stdio.h>
#include <string.h>

#include "backends/mpi/join.h"

/* Small enough that MPI's own temporary buffers stay small too. */
enum { MESSAGE_BYTES = 1 << 22 };

/* Subjects of our own. Each of the caller's has a high bit that these lack. */
enum { LEAVING, VOTING, COMPARING, SHARING };
#define CALLERS_SUBJECT ((uint64_t)1 << 62)
#define NOBODY INT64_MAX

/* Each field is reduced to its least over the ranks. */
typedef struct meeting {
    int64_t subject, negated_subject;
    int64_t failed, sound; /* a rank that has failed, and one that has not */
    int64_t refusing, leaving;
    int64_t value;
} meeting;

static _Thread_local uint32_t open_calls;

static kj_mpi_link *link_of(const kj_group *group)
{
    return ((const kj_linked_group *)group)->link;
}

static void replace_error(kj_error **error, kj_status before, kj_status status, const char *message)
{
    if (error && before != KJ_OK)
        kj_error_free(*error);
    kj_error_set(error, status, "%s", message);
}

/* Fills the link's message from that of `speaker`, and returns its status. */
static kj_status hear(kj_mpi_link *link, int64_t speaker, bool alone, kj_status status, kj_error **error)
{
    if (speaker == link->rank) {
        const char *cause = error && *error ? kj_error_message(*error) : "a call failed";
        char place[48] = "";
        if (alone)
            snprintf(place, sizeof place, "%s(on rank %u of %u)", strchr(cause, '\n') ? "\n" : " ",
                     link->rank, link->size);
        snprintf(link->message, sizeof link->message, "%.*s%s", (int)(sizeof link->message - sizeof place),
                 cause, place);
    }
    bool heard = MPI_Bcast(&status, 1, MPI_INT32_T, (int)speaker, link->communicator) == MPI_SUCCESS &&
                 MPI_Bcast(link->message, sizeof link->message, MPI_CHAR, (int)speaker, link->communicator) ==
                     MPI_SUCCESS;
    return heard ? status : KJ_FAILED;
}

/* Holds a meeting, and sets the link's failure if it shows one. False if the others could not be reached. */
static bool hold(kj_mpi_link *link, meeting *m, int64_t subject, kj_status status, kj_error **error)
{
    m->subject = subject;
    m->negated_subject = -subject;
    m->failed = status != KJ_OK ? link->rank : NOBODY;
    m->sound = status == KJ_OK ? link->rank : NOBODY;
    m->leaving = subject == LEAVING ? link->rank : NOBODY;
    const char *refusal = kj_mpi_refusal();
    bool held = !refusal && MPI_Allreduce(MPI_IN_PLACE, m, sizeof *m / sizeof(int64_t), MPI_INT64_T, MPI_MIN,
                                          link->communicator) == MPI_SUCCESS;

    if (!held) {
        link->failure = refusal ? KJ_INVALID : KJ_FAILED;
        snprintf(link->message, sizeof link->message, "%s",
                 refusal ? refusal : "MPI failed to reach the other ranks");
    } else if (m->failed != NOBODY) {
        link->failure = hear(link, m->failed, m->sound != NOBODY, status, error);
    } else if (m->subject == -m->negated_subject) {
        link->failure = KJ_OK;
    } else if (m->leaving != NOBODY) {
        link->failure = KJ_FAILED;
        snprintf(link->message, sizeof link->message, "rank %u of %u has finished, but the others have not",
                 (uint32_t)m->leaving, link->size);
    } else {
        link->failure = KJ_INVALID;
        snprintf(
            link->message, sizeof link->message,
            "the ranks disagree: each must make the same calls, with the same circuit, options and values");
    }
    return held;
}

/* `status` is a failure that ends the call. Where every rank has one, each keeps its own. */
static kj_status meet(kj_mpi_link *link, meeting *m, int64_t subject, kj_status status, kj_error **error)
{
    if (link->failure == KJ_OK) {
        hold(link, m, subject, status, error);
        if (link->failure == KJ_OK || (status != KJ_OK && m->sound == NOBODY))
            return status;
    }
    replace_error(error, status, link->failure, link->message);
    return link->failure;
}

static int64_t callers_subject(uint64_t subject)
{
    return (int64_t)(subject % CALLERS_SUBJECT | CALLERS_SUBJECT);
}

kj_status kj_link_meet(const kj_group *group, uint64_t subject, kj_error **error)
{
    return meet(link_of(group), &(meeting){0}, callers_subject(subject), KJ_OK, error);
}

static void begin(const kj_group *group)
{
    pthread_mutex_lock(&kj_mpi_lock);
    open_calls++;
    link_of(group)->failure = KJ_OK;
}

static kj_status end(kj_group *group, uint64_t subject, kj_status status, kj_error **error)
{
    kj_mpi_link *link = link_of(group);
    status = meet(link, &(meeting){0}, callers_subject(~subject), status, error);
    if (status == KJ_OK)
        status = kj_check_mpi(
            MPI_Allreduce(MPI_IN_PLACE, &link->traded, 1, MPI_UINT64_T, MPI_SUM, link->communicator), error);
    group->exchanged += status == KJ_OK ? link->traded : 0;
    link->traded = 0;
    link->failure = KJ_OK; /* an extern may have made this call, within another */
    open_calls--;
    pthread_mutex_unlock(&kj_mpi_lock);
    return status;
}

static kj_status vote(const kj_group *group, kj_status status, kj_error **error)
{
    if (!open_calls)
        return status;
    kj_mpi_link *link = link_of(group);
    meeting m = {.refusing = status != KJ_OK ? link->rank : NOBODY, .value = status != KJ_OK ? NOBODY : 0};
    kj_status agreed = meet(link, &m, VOTING, KJ_OK, NULL);
    if (agreed == KJ_OK && m.refusing != NOBODY)
        agreed = hear(link, m.refusing, m.value != NOBODY, status, error);
    if (agreed != KJ_OK)
        replace_error(error, status, agreed, link->message);
    return agreed;
}

static kj_status least(const kj_group *group, uint64_t *value, kj_error **error)
{
    meeting m = {.value = (int64_t)KJ_MIN(*value, INT64_MAX)};
    KJ_TRY(meet(link_of(group), &m, COMPARING, KJ_OK, error));
    *value = (uint64_t)m.value;
    return KJ_OK;
}

static kj_status share(const kj_group *group, void *bytes, size_t length, kj_error **error)
{
    KJ_TRY(meet(link_of(group), &(meeting){0}, SHARING + (int64_t)length, KJ_OK, error));
    return kj_link_broadcast(group, 0, bytes, length, error);
}

/* Until the last rank has left, each meeting makes a call fail on those that have not. */
static kj_status leave(kj_group *group, kj_status status, kj_error **error)
{
    kj_mpi_link *link = link_of(group);
    pthread_mutex_lock(&kj_mpi_lock);
    meeting m = {0};
    while (hold(link, &m, LEAVING, status, error) && m.negated_subject != -LEAVING)
        m = (meeting){0};
    kj_status agreed = link->failure;
    if (agreed != KJ_OK)
        replace_error(error, status, agreed, link->message);
    pthread_mutex_unlock(&kj_mpi_lock);
    return agreed;
}

const kj_group_methods kj_link_methods = {begin, end, vote, least, share, leave, kj_release_group};

kj_status kj_link_broadcast(const kj_group *group, uint32_t root, void *bytes, size_t length,
                            kj_error **error)
{
    for (size_t done = 0; done < length; done += MESSAGE_BYTES)
        KJ_TRY(kj_check_mpi(MPI_Bcast((char *)bytes + done, (int)KJ_MIN(length - done, MESSAGE_BYTES),
                                      MPI_BYTE, (int)root, link_of(group)->communicator),
                            error));
    return KJ_OK;
}

/* MPI_Allreduce may round differently on each rank, and then they could take different branches. */
kj_status kj_link_add(const kj_group *group, void *values, size_t count, bool real, kj_error **error)
{
    size_t length = count * sizeof(uint64_t);
    for (size_t done = 0; done < length; done += MESSAGE_BYTES) {
        char *part = (char *)values + done;
        int taken = (int)(KJ_MIN(length - done, MESSAGE_BYTES) / sizeof(uint64_t));
        int code = MPI_Reduce(group->rank ? part : MPI_IN_PLACE, group->rank ? NULL : part, taken,
                              real ? MPI_DOUBLE : MPI_UINT64_T, MPI_SUM, 0, link_of(group)->communicator);
        KJ_TRY(kj_check_mpi(code, error));
    }
    return kj_link_broadcast(group, 0, values, length, error);
}

kj_status kj_link_start_trade(const kj_group *group, uint32_t number, uint32_t partner, const void *sent,
                              void *received, size_t bytes, kj_error **error)
{
    kj_mpi_link *link = link_of(group);
    MPI_Request *requests = link->trades[number];
    link->traded += bytes;
    KJ_TRY(kj_check_mpi(
        MPI_Irecv(received, (int)bytes, MPI_BYTE, (int)partner, 0, link->communicator, &requests[0]), error));
    return kj_check_mpi(
        MPI_Isend(sent, (int)bytes, MPI_BYTE, (int)partner, 0, link->communicator, &requests[1]), error);
}

kj_status kj_link_finish_trade(const kj_group *group, uint32_t number, kj_error **error)
{
    MPI_Status statuses[2];
    return kj_check_mpi(MPI_Waitall(2, link_of(group)->trades[number], statuses), error);
}
