// A monotonic timer.
#include "cumatrix/timer.h"

#include <time.h>

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

CuTimer CuTimer_Start(void) { return (CuTimer){now()}; }

double CuTimer_Elapsed(CuTimer timer) { return 1e-9 * (double)(now() - timer.start_nanoseconds); }
