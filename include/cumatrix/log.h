/* Logging. Messages go nowhere until the program installs a handler. */
#ifndef CUMATRIX_LOG_H_
#define CUMATRIX_LOG_H_

#include "cumatrix/api.h"

CUMATRIX_BEGIN_API

/* Levels, as in Kaldi: 1 and above are ever more verbose detail. */
enum { kCuLogError = -2, kCuLogWarning = -1, kCuLogInfo = 0 };

/* `message` has no final newline. Handlers may run on several threads at once. */
typedef void (*CuLogHandler)(int32_t level, const char *message, void *context);

/* Sends the process's messages to `handler`; NULL drops them. */
void CuLog_SetHandler(CuLogHandler handler, void *context);

/* A handler that writes "WARNING (name) message" and the like to stderr. Its context is the
 * program's name as a string, or NULL. */
void CuLog_ToStderr(int32_t level, const char *message, void *context);

/* Drops messages whose level is above `verbosity`, which starts at 0. */
void CuLog_SetVerbosity(int32_t verbosity);

/* The current verbosity. */
int32_t CuLog_Verbosity(void);

/* Logs a printf-style message, cut to 1023 bytes. */
void CuLog_Write(int32_t level, const char *format, ...) CUMATRIX_PRINTF(2, 3);

CUMATRIX_END_API

#endif /* CUMATRIX_LOG_H_ */
