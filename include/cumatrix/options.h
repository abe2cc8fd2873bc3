/* Command-line options in Kaldi's style.
 *
 * Options are written as --name=value, and come before the positional arguments; "--" ends the
 * options. A boolean option may be written as just --name. Names are case-insensitive, and '_' is
 * equivalent to '-'. If an option is repeated, the last value wins. Numbers are parsed in the same
 * way in every locale. Every parser has three built-in options:
 *
 *   --help         see CuOptions_HelpRequested
 *   --verbose=N    calls CuLog_SetVerbosity
 *   --config=FILE  reads one option per line, before the options on the command line;
 *                  '#' starts a comment, and the file may be up to 1 MiB
 *
 * Only one thread at a time may use a parser. */
#ifndef CUMATRIX_OPTIONS_H_
#define CUMATRIX_OPTIONS_H_

#include <stdio.h>

#include "cumatrix/error.h"

CUMATRIX_BEGIN_API

typedef struct CuOptions CuOptions;

/* Creates a parser. `usage` is the start of the help text. The parser copies all strings that are
 * passed to it. */
CuStatus CuOptions_Create(CuOptions **options, const char *usage);

/* Releases a parser and all the strings that it returned. NULL is allowed. */
void CuOptions_Free(CuOptions *options);

/* Adds a boolean option, which accepts true, t, 1, false, f and 0. As for every kind of option, the
 * parsed value is stored in *value, and the current contents of *value are the default. */
CuStatus CuOptions_RegisterBool(CuOptions *options, const char *name, bool *value,
                                const char *help);

/* Adds an integer option. */
CuStatus CuOptions_RegisterInt(CuOptions *options, const char *name, int64_t *value,
                               const char *help);

/* Adds a floating-point option. */
CuStatus CuOptions_RegisterDouble(CuOptions *options, const char *name, double *value,
                                  const char *help);

/* Adds a string option. A parsed value stays valid until the parser is freed. */
CuStatus CuOptions_RegisterString(CuOptions *options, const char *name, const char **value,
                                  const char *help);

/* Parses the arguments of main. On failure, no registered variable is changed. */
CuStatus CuOptions_Parse(CuOptions *options, int argc, char *const *argv);

/* Returns whether --help was given. If so, the program should call CuOptions_PrintUsage and
 * exit. */
bool CuOptions_HelpRequested(const CuOptions *options);

/* Writes the usage text and each option with its type and default. */
CuStatus CuOptions_PrintUsage(const CuOptions *options, FILE *file);

/* Returns the number of positional arguments. */
int32_t CuOptions_NumArgs(const CuOptions *options);

/* Returns the positional argument at `position`, counted from 1 as in Kaldi, or NULL if there is
 * none. */
const char *CuOptions_GetArg(const CuOptions *options, int32_t position);

/* Adds Kaldi's options --cuda-use-tensor-cores and --cuda-use-tf32-compute, which select
 * kCuMathHalf and kCuMathTf32 respectively. They set the mode of every thread that does not set its
 * own, so parse them before starting threads. */
CuStatus CuDevice_RegisterDeviceOptions(CuOptions *options);

CUMATRIX_END_API

#endif /* CUMATRIX_OPTIONS_H_ */
