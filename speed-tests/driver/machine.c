// Measures a device's copy bandwidth, launch latency and peak rate, and flushes its cache.
#include "speed-tests/driver/machine.h"

#include <math.h>

#include "config.h"
#include "speed-tests/driver/peak.h"
#include "speed-tests/driver/timing.h"

#ifdef CMX_HAVE_CUDA
#include "speed-tests/driver/plain-cuda.h"
#endif

static const double kLimitSeconds = 0.2;

machine machine_describe(CuDevice d) {
  machine m = {.device = d};
  CuDevice_GetProperties(d, &m.properties);
  if (d == kCuHost) {
    snprintf(m.name, sizeof m.name, "%s, %d thread%s, %s", m.properties.name, CuCpu_NumThreads(),
             CuCpu_NumThreads() == 1 ? "" : "s", CuCpu_InstructionSet());
  } else {
    snprintf(m.name, sizeof m.name, "%s", m.properties.name);
  }
  return m;
}

// Returns a vector several times the size of the cache, so that cache hits hardly affect a timing.
static CuVector larger_than_cache(const machine *m, double times) {
  CuVector v;
  CuVector_InitOn(&v, (int64_t)fmin(fmax(times * (double)m->properties.cache_bytes, 64e6), 1e9) / 4,
                  kCuFloat, m->device, kCuUndefined);
  CuVector_SetRandUniform(v);
  return v;
}

// On the host the library's copy is memcpy, shared among the threads in use.
static void copy(void *context, int64_t index) {
  (void)index;
  const CuVector *pair = context;
#ifdef CMX_HAVE_CUDA
  if (pair[0].device != kCuHost) {
    plain_copy(pair[0].data, pair[1].data, (size_t)pair[0].dim * sizeof(float));
    return;
  }
#endif
  CuVector_CopyFromVec(pair[0], pair[1]);
}

static double median_seconds(void (*body)(void *, int64_t), void *context) {
  return time_work(&(timed_work){.call = body, .context = context}, kLimitSeconds).median;
}

void machine_measure_limits(machine *m) {
#ifdef CMX_HAVE_CUDA
  if (m->device != kCuHost) {
    plain_start(CuDevice_GpuIndex(m->device));
    m->launch_seconds = median_seconds(plain_launch, NULL);
    m->poll_seconds = median_seconds(plain_launch_and_poll, NULL);
    m->float_flops = peak_flops_of_a_gpu(&m->properties, plain_highest_clock_rate());
  }
#endif
  if (m->device == kCuHost) m->float_flops = peak_flops_of_a_core() * CuCpu_NumThreads();
  const double times = m->device == kCuHost ? 4 : 10;
  CuVector pair[] = {larger_than_cache(m, times), larger_than_cache(m, times)};
  m->copy_bytes_per_second = 2 * (double)pair[0].dim * sizeof(float) / median_seconds(copy, pair);
  CuVector_Free(&pair[0]);
  CuVector_Free(&pair[1]);
}

void machine_print_limits(const machine *m, FILE *file) {
  fprintf(file, "%s: %s; copy %.1f GB/s", m->device == kCuHost ? "CPU" : "GPU", m->name,
          m->copy_bytes_per_second / 1e9);
  if (m->device != kCuHost) {
    fprintf(file, ", empty launch %.2f us, launch and poll %.2f us", m->launch_seconds * 1e6,
            m->poll_seconds * 1e6);
  }
  fprintf(file, "\n");
}

double machine_limit_for(const machine *m, const problem *p) {
  double work = problem_bytes(p) / m->copy_bytes_per_second;
  if (operation_is_product(p->op) || operation_has_trait(p->op, "#cubic"))
    work = fmax(work, problem_flops(p) / (m->float_flops * peak_over_float(&m->properties, p)));
  // A launch overlaps the preceding kernels, unless the host has waited for their result.
  return operation_waits(p->op) ? m->poll_seconds + work : fmax(m->launch_seconds, work);
}

static CuVector flush_buffers[2];  // the host's and the GPU's

// Flushes by reading, because writing would leave dirty cache lines whose write-back would be
// charged to the next call.
void machine_flush_cache(void) {
  CuVector *buffer = &flush_buffers[CuDevice_Enabled()];
  if (buffer->dim == 0) {
    const machine m = machine_describe(CuDevice_Selected());
    *buffer = larger_than_cache(&m, 3);
  }
  double sum = 0;
  CuVector_Sum(*buffer, &sum);
}

void machine_end_flushing(void) {
  CuVector_Free(&flush_buffers[0]);
  CuVector_Free(&flush_buffers[1]);
}
