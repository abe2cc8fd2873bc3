/* Logging. Messages are discarded until the program installs a handler. */
#ifndef CUMATRIX_LOG_H_
#define CUMATRIX_LOG_H_

#include "cumatrix/api.h"

CUMATRIX_BEGIN_API

/* Log levels, as in Kaldi. Levels from 1 upwards are increasingly verbose. */
enum { kCuLogError = -2, kCuLogWarning = -1, kCuLogInfo = 0 };

/* Receives one log message, which has no final newline. A handler may run on several threads at
 * once. */
typedef void (*CuLogHandler)(int32_t level, const char *message, void *context);

/* Sends all of the process's log messages to `handler`, or discards them if it is NULL. */
void CuLog_SetHandler(CuLogHandler handler, void *context);

/* A handler that writes lines such as "WARNING (name) message" to stderr. Its context is the
 * program's name as a string, or NULL. */
void CuLog_ToStderr(int32_t level, const char *message, void *context);

/* Discards messages whose level is above `verbosity`. The default verbosity is 0. */
void CuLog_SetVerbosity(int32_t verbosity);

/* Returns the current verbosity. */
int32_t CuLog_Verbosity(void);

/* Logs a printf-style message, truncated to 1023 bytes. */
void CuLog_Write(int32_t level, const char *format, ...) CUMATRIX_PRINTF(2, 3);

CUMATRIX_END_API

#endif /* CUMATRIX_LOG_H_ */
