// Holds each thread's interceptor, and the word that says whether any hook is in use.
#include "cudamatrix/device/interceptor.h"

atomic_uint cmx_hooks;
_Thread_local cmx_interceptor *cmx_thread_interceptor;

void cmx_set_interceptor(cmx_interceptor *interceptor) {
  if (interceptor != NULL) cmx_hooks += kCmxInterceptorHook;
  if (cmx_thread_interceptor != NULL) cmx_hooks -= kCmxInterceptorHook;
  cmx_thread_interceptor = interceptor;
}
