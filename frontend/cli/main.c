#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "frontend/cli/arguments.h"
#include "frontend/cli/ranks.h"

static const command *const commands[] = {
    &run_command,  &grad_command,     &compile_command, &bench_command,
    &draw_command, &backends_command, &cache_command,   &check_command,
};

static void print_help(FILE *stream)
{
    fputs("usage: ketjit COMMAND [FLAG]...\n\n"
          "Compiles quantum circuits to machine code and runs them.\n"
          "A FILE holds OpenQASM, Stim, QIR or saved IR; - is standard input.\n\n",
          stream);
    for (size_t i = 0; i < LENGTH(commands); i++)
        fprintf(stream, "  %-9s%-12s%s\n", commands[i]->name, commands[i]->operands, commands[i]->summary);
    fputs("\n'ketjit COMMAND --help' lists a command's flags; 'ketjit --version' the version.\n\n"
          "Environment:\n"
          "  KETJIT_THREADS       the most threads to use\n"
          "  KETJIT_MAX_MEMORY    the most memory to use: bytes, or with K, M or G\n"
          "  KETJIT_CACHE_DIR     where compiled kernels are kept; empty for nowhere\n"
          "  KETJIT_BACKEND_PATH  where to look for more backends\n\n"
          "Exit status: 0 done, 2 bad usage or input, 3 past a limit or the machine's\n"
          "memory, 130 interrupted, 1 any other failure.\n",
          stream);
}

static const command *find_command(const char *name)
{
    for (size_t i = 0; i < LENGTH(commands); i++)
        if (strcmp(name, commands[i]->name) == 0)
            return commands[i];
    for (size_t i = 0; i < LENGTH(commands); i++)
        if (is_near(name, commands[i]->name))
            fail(KJ_INVALID, "there is no command '%s'. Did you mean '%s'?", name, commands[i]->name);
    if (name[0] != '-' && strchr(name, '.'))
        fail(KJ_INVALID, "there is no command '%s'. Did you mean 'ketjit run %s'?", name, name);
    fail(KJ_INVALID, "there is no command '%s'. See 'ketjit --help'.", name);
}

static int dispatch(char **words, size_t count)
{
    if (strcmp(words[0], "--version") == 0) {
        printf("ketjit %s\n", kj_version());
        return 0;
    }
    if (strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0 || strcmp(words[0], "help") == 0) {
        if (count > 1)
            print_command_help(find_command(words[1]));
        else
            print_help(stdout);
        return 0;
    }
    const command *chosen = find_command(words[0]);
    arguments given;
    if (parse_arguments(chosen, words + 1, count - 1, &given))
        return chosen->run(&given);
    print_command_help(chosen);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return KJ_INVALID;
    }
    handle_signals();
    join_ranks(argv + 1, (size_t)argc - 1);
    int status = dispatch(argv + 1, (size_t)argc - 1);
    if (fflush(stdout) != 0 || ferror(stdout))
        fail(KJ_FAILED, "cannot write to standard output: %s", strerror(errno));
    release_arena();
    kj_status others = leave_ranks(KJ_OK, "", "");
    return others != KJ_OK ? exit_status(others) : status;
}
