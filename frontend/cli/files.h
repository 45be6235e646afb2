/* Reading and writing whole files. The path - stands for standard input or output. */
#ifndef CLI_FILES_H
#define CLI_FILES_H

#include <stdio.h>

#include "frontend/cli/arguments.h"

typedef struct file_contents {
    const char *name; /* for messages */
    char *bytes;      /* followed by a NUL; the caller frees them */
    size_t length;
} file_contents;

file_contents read_file(const char *path);

/* A regular file is written beside its place and renamed when whole, so a failure keeps what was there.
 * Two may be open at a time. */
typedef struct output_file {
    FILE *stream;
    const char *name, *destination;
    char *temporary;
} output_file;

/* Opens the file that a flag names, unless it is one of the operands. Do so before the work that fills it.
 * Without the flag, the stream is NULL. */
output_file open_output(const arguments *given, const char *flag_name);
void finish_output(const output_file *output);
bool is_same_output(const output_file *a, const output_file *b);
/* Fails if any flag would write over a file that the circuit included. */
void protect_includes(const arguments *given, const kj_circuit *circuit);

#endif
