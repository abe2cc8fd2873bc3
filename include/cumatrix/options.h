/* Command-line options in Kaldi's style.
 *
 * Options are written --name=value and come before the other arguments; "--" ends them. A boolean
 * may be written --name alone. In names, case is ignored and '_' is '-'. The last value given
 * wins. Numbers read the same in every locale. Every parser knows three options:
 *
 *   --help         see CuOptions_HelpRequested
 *   --verbose=N    calls CuLog_SetVerbosity
 *   --config=FILE  reads one option a line, before the command line's own; '#' starts a comment;
 *                  a file may be up to 1 MiB
 *
 * One parser serves one thread at a time. */
#ifndef CUMATRIX_OPTIONS_H_
#define CUMATRIX_OPTIONS_H_

#include <stdio.h>

#include "cumatrix/error.h"

CUMATRIX_BEGIN_API

typedef struct CuOptions CuOptions;

/* Makes a parser. `usage` opens the help text. All strings given to a parser are copied. */
CuStatus CuOptions_Create(CuOptions **options, const char *usage);

/* Releases a parser and the strings it handed out. NULL is allowed. */
void CuOptions_Free(CuOptions *options);

/* Adds an option that is stored in *value, whose present contents are its default. The values
 * true, t, 1, false, f and 0 are understood. */
CuStatus CuOptions_RegisterBool(CuOptions *options, const char *name, bool *value,
                                const char *help);

/* Adds an integer option. */
CuStatus CuOptions_RegisterInt(CuOptions *options, const char *name, int64_t *value,
                               const char *help);

/* Adds a floating-point option. */
CuStatus CuOptions_RegisterDouble(CuOptions *options, const char *name, double *value,
                                  const char *help);

/* Adds a text option. A parsed value lasts until the parser is freed. */
CuStatus CuOptions_RegisterString(CuOptions *options, const char *name, const char **value,
                                  const char *help);

/* Parses main's arguments. On failure no registered variable has changed. */
CuStatus CuOptions_Parse(CuOptions *options, int argc, char *const *argv);

/* Whether --help was given. The program should then call CuOptions_PrintUsage and exit. */
bool CuOptions_HelpRequested(const CuOptions *options);

/* Writes the usage text and each option with its type and default. */
CuStatus CuOptions_PrintUsage(const CuOptions *options, FILE *file);

/* The number of arguments after the options. */
int32_t CuOptions_NumArgs(const CuOptions *options);

/* The argument at `position`, counted from 1 as in Kaldi; NULL if there is none. */
const char *CuOptions_GetArg(const CuOptions *options, int32_t position);

/* Adds Kaldi's --cuda-use-tensor-cores and --cuda-use-tf32-compute. They make kCuMathHalf or
 * kCuMathTf32 the mode of every thread that sets none, so parse them before starting threads. */
CuStatus CuDevice_RegisterDeviceOptions(CuOptions *options);

CUMATRIX_END_API

#endif /* CUMATRIX_OPTIONS_H_ */
