/* The most that this machine does, measured as the command runs. */
#ifndef CLI_CEILINGS_H
#define CLI_CEILINGS_H

#include <stdbool.h>

typedef struct machine_ceilings {
    char processor[128];
    unsigned threads, vector_bits;
    bool single;
    double fma_per_second;   /* scalar multiply-adds, at the precision and at the widest vectors */
    double bytes_per_second; /* read plus written, over a buffer changed in place; 0 if there was no room for
                                one */
    double buffer_bytes;
} machine_ceilings;

/* Takes about half a second. `asked_threads` is the value of the option `threads`, or NULL. */
machine_ceilings measure_ceilings(const char *asked_threads, bool single);

#endif
