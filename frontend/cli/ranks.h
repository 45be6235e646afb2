/* The command under mpirun: every rank does the same, and rank 0 speaks for them all. */
#ifndef CLI_RANKS_H
#define CLI_RANKS_H

#include "frontend/cli/process.h"

/* Looks for the backend among the words before they are parsed, so that even a wrong flag is reported once.
 */
void join_ranks(char **words, size_t count);
bool has_ranks(void);
bool is_first_rank(void);
/* Gives every rank the bytes of the first. */
void share_with_ranks(void *bytes, size_t length);
/* Waits for the other ranks. If any has failed, the first prints the message, and all return its status. */
kj_status leave_ranks(kj_status status, const char *prefix, const char *message);

#endif
