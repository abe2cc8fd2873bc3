/* Status codes and error messages.
 *
 * The library never aborts, exits or prints. A call that fails returns a status other than kCuOk,
 * and stores a message for the calling thread. A call that is rejected for its arguments changes no
 * operand, and sets its scalar outputs to NaN. */
#ifndef CUMATRIX_ERROR_H_
#define CUMATRIX_ERROR_H_

#include "cumatrix/api.h"

CUMATRIX_BEGIN_API

typedef int32_t CuStatus;
enum {
  kCuOk = 0,
  kCuErrorArgument = 1,    /* a null pointer, an invalid value, or a view from a failed call */
  kCuErrorShape = 2,       /* sizes that are negative or do not match */
  kCuErrorType = 3,        /* element types that differ, or that the call does not support */
  kCuErrorDevice = 4,      /* operands on different devices, or a device that does not exist */
  kCuErrorRange = 5,       /* an index or a range outside its object */
  kCuErrorOverlap = 6,     /* an output that shares memory with an input */
  kCuErrorReadOnly = 7,    /* an output that is a read-only view */
  kCuErrorLifetime = 8,    /* a freed object, or a view where an owning object is needed */
  kCuErrorOutOfMemory = 9, /* a failed allocation, or a size too large to represent */
  kCuErrorNoGpu = 10,      /* no driver, no GPU, or none that this build can run on */
  kCuErrorGpuBusy = 11,    /* a GPU in exclusive mode that another process holds */
  kCuErrorCuda = 12,       /* CUDA or one of its libraries failed */
  kCuErrorFork = 13,       /* a GPU call in the forked child of a process that used CUDA */
  kCuErrorIo = 14,         /* a file that cannot be read or written, or a command that failed */
  kCuErrorFormat = 15,     /* a file that is damaged, ambiguous or in no known format */
  kCuErrorNotFinite = 16,  /* linalg.h explains this status and the next four */
  kCuErrorNotPosDef = 17,
  kCuErrorSingular = 18,
  kCuErrorNoConvergence = 19,
  kCuErrorUnsupported = 20,
  kCuErrorRecording = 21 /* a call that is not allowed in a CuGraph or a stream capture */
};

/* Returns the name of a status, such as "kCuErrorShape", or "unknown" for any other value. */
const char *CuStatus_Name(CuStatus status);

/* Returns the message of the calling thread's most recent error, or "" if there has been none. The
 * message names the function and its operands. Successful calls do not clear it, and it stays valid
 * until the thread's next error. */
const char *CuError_Message(void);

/* Returns the calling thread's first error since the previous CuError_TakeFirst, or kCuOk if there
 * was none, and clears it. This lets you check a sequence of calls once, at the end. If `message`
 * is not NULL, *message is set to that error's text or to "". The text stays valid until the
 * thread's next error. */
CuStatus CuError_TakeFirst(const char **message);

/* Reports an error in the same way as the library's own functions, for code that builds on the
 * library. The message is `function` followed by the printf-style text. Returns `status`. Does
 * nothing if `status` is kCuOk. */
CuStatus CuError_Report(CuStatus status, const char *function, const char *format, ...)
    CUMATRIX_PRINTF(3, 4);

typedef void (*CuErrorHandler)(CuStatus status, const char *message, void *context);

/* Installs a handler for every error in the process, or removes the handler if `handler` is NULL.
 * The handler runs on the failing thread, just before the failing call returns. It may call the
 * library, and errors in those calls do not invoke it again. It must either return or end the
 * process. */
void CuError_SetHandler(CuErrorHandler handler, void *context);

CUMATRIX_END_API

#endif /* CUMATRIX_ERROR_H_ */
