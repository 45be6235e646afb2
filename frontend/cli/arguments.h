/* The command line. A command lists its flags once, and both the parser and --help read the list. */
#ifndef CLI_ARGUMENTS_H
#define CLI_ARGUMENTS_H

#include "frontend/cli/process.h"

typedef enum flag_kind {
    FLAG_ONCE,
    FLAG_REPEATS,
    FLAG_OPTION, /* sets the library's option of the same name; the last value wins */
} flag_kind;

typedef struct flag {
    const char *name;  /* with its dashes. NULL ends a list */
    const char *value; /* how help names its value; NULL if it takes none */
    const char *help;
    flag_kind kind;
} flag;

typedef struct argument {
    const flag *flag;
    const char *value;
} argument;

typedef struct arguments {
    argument *flags;
    size_t flag_count;
    const char **operands;
    size_t operand_count;
    bool json;
} arguments;

typedef struct command {
    const char *name;
    const char *operands; /* for help: "" if there is none, and ending in "..." if there may be several */
    const char *summary, *details, *examples;
    const flag *flags[6];
    int (*run)(const arguments *given); /* returns the exit status */
} command;

extern const command run_command, grad_command, compile_command, bench_command, draw_command,
    backends_command, cache_command, check_command;

/* Parses the words after the command's name. Returns false if they ask for help. */
bool parse_arguments(const command *chosen, char **words, size_t count, arguments *given);
void print_command_help(const command *chosen);

/* The flag's last value: "" if it takes none, and NULL if it was not given. */
const char *flag_value(const arguments *given, const char *name);
/* Each of its values in turn, then NULL. `cursor` starts at 0. */
const char *next_flag_value(const arguments *given, const char *name, size_t *cursor);
uint64_t flag_integer(const arguments *given, const char *name, uint64_t least, uint64_t most,
                      uint64_t absent);
/* The flag's whole numbers, separated by commas. */
uint64_t *flag_integers(const arguments *given, const char *name, size_t *count);

/* Whether `typed` is within a slip or two of `known`. */
bool is_near(const char *typed, const char *known);

#endif
