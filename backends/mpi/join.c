#include "backends/mpi/join.h"

#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

pthread_mutex_t kj_mpi_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static int link_key = MPI_KEYVAL_INVALID; /* under which a communicator holds its link */
static pid_t starter;                     /* the process in which ketjit, and not its host, started MPI */
static bool interrupted;                  /* this is a child that was forked during a call of MPI */

/* A fork cannot wait for the lock, whose holder may be waiting for other ranks. */
static void recover_in_child(void)
{
    if (pthread_mutex_trylock(&kj_mpi_lock) != 0)
        interrupted = true;
    kj_mpi_lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, recover_in_child);
}

bool kj_mpi_has_ended(void)
{
    int ended;
    MPI_Finalized(&ended);
    return ended || interrupted;
}

kj_status kj_check_mpi(int code, kj_error **error)
{
    if (code == MPI_SUCCESS)
        return KJ_OK;
    char cause[MPI_MAX_ERROR_STRING] = "";
    int length;
    MPI_Error_string(code, cause, &length);
    return kj_fail(error, KJ_FAILED, "MPI failed: %s", cause);
}

static void release_link(kj_mpi_link *link)
{
    pthread_mutex_lock(&kj_mpi_lock);
    if (!--link->references) {
        if (!kj_mpi_has_ended())
            MPI_Comm_free(&link->communicator);
        kj_free(link);
    }
    pthread_mutex_unlock(&kj_mpi_lock);
}

void kj_release_group(kj_group *group)
{
    release_link(((kj_linked_group *)group)->link);
    kj_free(group);
}

static int forget_link(MPI_Comm communicator, int key, void *link, void *extra)
{
    (void)communicator, (void)key, (void)extra;
    release_link(link);
    return MPI_SUCCESS;
}

static kj_mpi_link *find_link(MPI_Comm communicator)
{
    kj_mpi_link *link;
    int found = 0;
    if (link_key != MPI_KEYVAL_INVALID)
        MPI_Comm_get_attr(communicator, link_key, (void *)&link, &found);
    return found ? link : NULL;
}

/* MPI_Finalize waits for the other ranks. After a failure they may never come, so it is skipped, and the
 * launcher ends them. */
static void finish(int exit_status, void *unused)
{
    (void)unused;
    if (exit_status || getpid() != starter || kj_mpi_has_ended())
        return;
    kj_linked_group world = {.link = find_link(MPI_COMM_WORLD)};
    if (world.link)
        kj_link_methods.leave(&world.group, KJ_OK, NULL);
    MPI_Finalize();
}

const char *kj_mpi_refusal(void)
{
    int level, is_main;
    if (kj_mpi_has_ended())
        return KJ_MPI_HAS_ENDED;
    MPI_Query_thread(&level);
    MPI_Is_thread_main(&is_main);
    return is_main || level >= MPI_THREAD_SERIALIZED ? NULL
                                                     : "MPI was initialised for its main thread alone; ask "
                                                       "MPI_Init_thread for MPI_THREAD_SERIALIZED";
}

static kj_status start(bool named, kj_error **error)
{
    int started, level;
    if (kj_mpi_has_ended())
        return kj_fail(error, KJ_INVALID, KJ_MPI_HAS_ENDED);
    MPI_Initialized(&started);
    if (started)
        return KJ_OK;
    if (named)
        return kj_fail(error, KJ_INVALID, "a communicator was given, but MPI has not been initialised");
    KJ_TRY(kj_check_mpi(MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level), error));
    starter = getpid();
    return on_exit(finish, NULL) == 0 ? KJ_OK : kj_out_of_memory(error);
}

/* A bad handle is reported to the handler of one of these two, by the version of MPI, and by default that
 * aborts. */
static bool is_intracommunicator(MPI_Comm communicator)
{
    const MPI_Comm predefined[] = {MPI_COMM_WORLD, MPI_COMM_SELF};
    MPI_Errhandler handlers[KJ_LENGTH(predefined)];
    for (size_t i = 0; i < KJ_LENGTH(predefined); i++) {
        MPI_Comm_get_errhandler(predefined[i], &handlers[i]);
        MPI_Comm_set_errhandler(predefined[i], MPI_ERRORS_RETURN);
    }
    int joins_two = 0, code = MPI_Comm_test_inter(communicator, &joins_two);
    for (size_t i = 0; i < KJ_LENGTH(predefined); i++) {
        MPI_Comm_set_errhandler(predefined[i], handlers[i]);
        MPI_Errhandler_free(&handlers[i]);
    }
    return code == MPI_SUCCESS && !joins_two;
}

static kj_status read_communicator(const char *text, MPI_Comm *communicator, kj_error **error)
{
    *communicator = MPI_COMM_WORLD;
    if (!*text)
        return KJ_OK;
    char *end;
    errno = 0;
    long handle = strtol(text, &end, 10);
    bool is_number = !*end && !errno && handle >= INT_MIN && handle <= INT_MAX;
    *communicator = is_number ? MPI_Comm_f2c((MPI_Fint)handle) : MPI_COMM_NULL;
    if (!*communicator || *communicator == MPI_COMM_NULL || !is_intracommunicator(*communicator))
        return kj_fail(error, KJ_INVALID,
                       "communicator must be what MPI_Comm_c2f gives for an intracommunicator, not '%s'",
                       text);
    return KJ_OK;
}

/* The launcher may have bound each rank to its own cores, or several to the same ones. */
static int survey_host(kj_mpi_link *link)
{
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) != 0)
        memset(&cores, 0xFF, sizeof cores);
    MPI_Comm host;
    int neighbours = 1;
    int code = MPI_Comm_split_type(link->communicator, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    if (code != MPI_SUCCESS)
        return code;
    MPI_Comm_size(host, &neighbours);
    code = MPI_Allreduce(MPI_IN_PLACE, &cores, sizeof cores, MPI_BYTE, MPI_BOR, host);
    MPI_Comm_free(&host);
    link->neighbours = (uint32_t)neighbours;
    link->cores = (uint32_t)KJ_MAX(CPU_COUNT(&cores) / neighbours, 1);
    return code;
}

/* `spare` is false if this rank has already run out of memory. It takes part all the same, to say so. */
static kj_status make_link(MPI_Comm communicator, bool spare, kj_mpi_link **link, kj_error **error)
{
    kj_mpi_link made = {.references = 1};
    int rank, size;
    KJ_TRY(kj_check_mpi(MPI_Comm_dup(communicator, &made.communicator), error));
    MPI_Comm_set_errhandler(made.communicator, MPI_ERRORS_RETURN);
    MPI_Comm_rank(made.communicator, &rank);
    MPI_Comm_size(made.communicator, &size);
    made.rank = (uint32_t)rank;
    made.size = (uint32_t)size;
    int code = survey_host(&made);
    *link = kj_duplicate(&made, sizeof made);
    int allocated = spare && *link;
    if (code == MPI_SUCCESS)
        code = MPI_Allreduce(MPI_IN_PLACE, &allocated, 1, MPI_INT, MPI_LAND, made.communicator);
    if (code == MPI_SUCCESS && allocated && link_key == MPI_KEYVAL_INVALID)
        code = MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, forget_link, &link_key, NULL);
    if (code == MPI_SUCCESS && allocated)
        code = MPI_Comm_set_attr(communicator, link_key, *link);
    kj_status status =
        code == MPI_SUCCESS && !allocated ? kj_out_of_memory(error) : kj_check_mpi(code, error);
    if (status != KJ_OK) {
        MPI_Comm_free(&made.communicator);
        kj_free(*link);
    }
    return status;
}

static kj_status join_locked(const char *name, kj_linked_group *made, kj_error **error)
{
    MPI_Comm communicator;
    KJ_TRY(start(*name, error));
    if (kj_mpi_refusal())
        return kj_fail(error, KJ_INVALID, "%s", kj_mpi_refusal());
    KJ_TRY(read_communicator(name, &communicator, error));
    kj_mpi_link *link = find_link(communicator);
    if (!link)
        KJ_TRY(make_link(communicator, made, &link, error));
    kj_linked_group joined = {{&kj_link_methods, link->rank, link->size, link->neighbours, link->cores, 0, 0},
                              link};
    if (!made) {
        kj_link_methods.begin(&joined.group);
        return kj_link_methods.end(&joined.group, 0, kj_out_of_memory(error), error);
    }
    link->references++;
    memcpy(made, &joined, sizeof joined);
    return KJ_OK;
}

kj_status kj_join(const char *communicator, kj_group **group, kj_error **error)
{
    kj_linked_group *made = kj_allocate(1, sizeof *made);
    pthread_mutex_lock(&kj_mpi_lock);
    kj_status status = join_locked(communicator, made, error);
    pthread_mutex_unlock(&kj_mpi_lock);
    *group = status == KJ_OK ? (kj_group *)made : NULL;
    if (status != KJ_OK)
        kj_free(made);
    return status;
}
