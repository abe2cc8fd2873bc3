/* A stopwatch based on the monotonic clock. GPU calls return before their work is done, so call
 * CuDevice_Synchronize before reading a timer. */
#ifndef CUMATRIX_TIMER_H_
#define CUMATRIX_TIMER_H_

#include "cumatrix/api.h"

CUMATRIX_BEGIN_API

typedef struct CuTimer {
  int64_t start_nanoseconds;
} CuTimer;

/* Returns a timer that starts now. */
CuTimer CuTimer_Start(void);

/* Returns the number of seconds since the timer started. */
double CuTimer_Elapsed(CuTimer timer);

CUMATRIX_END_API

#endif /* CUMATRIX_TIMER_H_ */
