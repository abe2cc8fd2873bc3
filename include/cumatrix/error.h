/* Statuses and error messages.
 *
 * The library never aborts, exits or prints. A call that fails returns a status other than kCuOk
 * and leaves a message for the calling thread. A refused call changes no operand, and sets its
 * scalar outputs to NaN. */
#ifndef CUMATRIX_ERROR_H_
#define CUMATRIX_ERROR_H_

#include "cumatrix/api.h"

CUMATRIX_BEGIN_API

typedef int32_t CuStatus;
enum {
  kCuOk = 0,
  kCuErrorArgument = 1,    /* a null pointer, a bad value, or a view from a failed call */
  kCuErrorShape = 2,       /* sizes that are negative or do not fit together */
  kCuErrorType = 3,        /* element types that differ, or that the call does not take */
  kCuErrorDevice = 4,      /* operands on different devices, or no such device */
  kCuErrorRange = 5,       /* an index or a range outside its object */
  kCuErrorOverlap = 6,     /* an output that shares memory with an input */
  kCuErrorReadOnly = 7,    /* an output that is a read-only view */
  kCuErrorLifetime = 8,    /* an object already freed, or a view where an owner is needed */
  kCuErrorOutOfMemory = 9, /* also a size too large to represent */
  kCuErrorNoGpu = 10,      /* no driver, no GPU, or none that this build can run on */
  kCuErrorGpuBusy = 11,    /* a GPU in exclusive mode that another process holds */
  kCuErrorCuda = 12,       /* CUDA or one of its libraries failed */
  kCuErrorFork = 13,       /* a GPU call in the forked child of a process that used CUDA */
  kCuErrorIo = 14,         /* a file that cannot be read or written, or a command that failed */
  kCuErrorFormat = 15,     /* a file that is damaged, ambiguous or in no known format */
  kCuErrorNotFinite = 16,  /* this and the next four are explained in linalg.h */
  kCuErrorNotPosDef = 17,
  kCuErrorSingular = 18,
  kCuErrorNoConvergence = 19,
  kCuErrorUnsupported = 20,
  kCuErrorRecording = 21 /* a call that a CuGraph or a stream capture cannot hold */
};

/* The name of the constant, such as "kCuErrorShape"; "unknown" for any other value. */
const char *CuStatus_Name(CuStatus status);

/* The calling thread's latest error, naming the function and its operands; "" if there has been
 * none. Successful calls leave it alone. The text lasts until the thread's next error. */
const char *CuError_Message(void);

/* Returns and clears the calling thread's first error since the previous CuError_TakeFirst, so that
 * a run of calls can be checked once; kCuOk if there was none. Unless `message` is NULL, *message
 * gets that error's text or "", which lasts until the thread's next error. */
CuStatus CuError_TakeFirst(const char **message);

/* Reports an error as the library's own functions do, for code that builds on them. The message is
 * `function` and then the printf-style text. It returns `status`, and does nothing for kCuOk. */
CuStatus CuError_Report(CuStatus status, const char *function, const char *format, ...)
    CUMATRIX_PRINTF(3, 4);

typedef void (*CuErrorHandler)(CuStatus status, const char *message, void *context);

/* Has `handler` called for every error in the process, on the failing thread, just before the
 * failing call returns. NULL removes it. The handler may call the library; errors in those calls
 * do not reach it again. It must return or end the process. */
void CuError_SetHandler(CuErrorHandler handler, void *context);

CUMATRIX_END_API

#endif /* CUMATRIX_ERROR_H_ */
