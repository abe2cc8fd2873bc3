#include "cudamatrix/device/deferral.h"

atomic_int cmx_deferrers;
_Thread_local cmx_deferral *cmx_thread_deferral;

CuStatus cmx_catch_up_with(cmx_deferral *deferral) {
  deferral->flush();
  deferral->function = NULL;
  const CuStatus status = cmx_recall(&deferral->late);
  deferral->late.status = kCuOk;
  return status;
}
