// What every program that ships with the library does at its start and on an error.
#pragma once

#include "cumatrix/cumatrix.h"

// Sends the log to stderr, makes any library error end the program with its message, and returns a
// parser for the program's options.
CuOptions *program_start(const char *name, const char *usage);

// Parses the options, of which there must be nothing but, and answers --help.
void program_parse(CuOptions *options, int argc, char **argv);

// Logs an error and exits with this status, which starts as 1.
extern int program_failure_status;
_Noreturn void program_fail(const char *format, ...) CUMATRIX_PRINTF(1, 2);

// The status for main to return: failure if what was printed could not be written.
int program_finish(CuOptions *options);
