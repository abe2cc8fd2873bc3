// Reports the devices' properties and memory usage.
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/allocate.h"
#include "base/host-pool.h"
#include "base/parallel.h"
#include "cudamatrix/device/gpu.h"
#include "cudamatrix/device/storage.h"

// An invalid index must not map to kCuHost.
CuDevice CuDevice_Gpu(int32_t index) {
  return index >= 0 && index < INT32_MAX ? cmx_gpu_at(index) : -1;
}

int32_t CuDevice_GpuIndex(CuDevice d) { return d > kCuHost ? cmx_gpu_index(d) : -1; }

int32_t CuDevice_GpuCount(void) {
  int32_t count = 0;
  return cmx_gpu_count(&count) == kCuOk ? count : 0;
}

bool CuDevice_DoublePrecisionSupported(void) { return true; }

// Finds a line "key : value" in one of Linux's files under /proc.
static bool read_system_fact(const char *path, const char *key, char *value, size_t size) {
  FILE *file = cmx_fopen(path, "re");
  if (file == NULL) return false;
  char line[256];
  bool found = false;
  while (!found && fgets(line, sizeof line, file) != NULL) {
    const char *colon = strchr(line, ':');
    if (colon == NULL || strncmp(line, key, strlen(key)) != 0) continue;
    const char *text = colon + 1 + strspn(colon + 1, " \t");
    snprintf(value, size, "%.*s", (int)strcspn(text, "\n"), text);
    found = true;
  }
  fclose(file);
  return found;
}

static void describe_host(CuDeviceProperties *properties) {
  if (!read_system_fact("/proc/cpuinfo", "model name", properties->name, sizeof properties->name)) {
    snprintf(properties->name, sizeof properties->name, "CPU");
  }
  properties->memory_bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  properties->processors = cmx_allowed_cpus();
  // sysconf would report the whole package's cache, of which a core may reach only a part.
  for (int level = 0; level < 4; level++) {
    char path[64], size[32];
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu0/cache/index%d/size", level);
    FILE *file = cmx_fopen(path, "re");
    if (file == NULL) break;
    if (fgets(size, sizeof size, file) != NULL)
      properties->cache_bytes = 1024 * strtoll(size, NULL, 10);
    fclose(file);
  }
}

static CuStatus describe(CuDevice d, CuDeviceProperties *properties) {
  CMX_TRY(cmx_require_pointer(properties, "properties"));
  *properties = (CuDeviceProperties){0};
  if (d == kCuHost) {
    describe_host(properties);
    return kCuOk;
  }
  CMX_TRY(cmx_gpu_check_exists(d));
  return cmx_gpu->describe(d, properties);
}

CuStatus CuDevice_GetProperties(CuDevice d, CuDeviceProperties *properties) {
  return cmx_report(__func__, describe(d, properties));
}

static CuStatus measure_memory(CuDevice d, CuMemoryUsage *usage) {
  CMX_TRY(cmx_require_pointer(usage, "usage"));
  *usage = (CuMemoryUsage){0};
  if (d != kCuHost) CMX_TRY(cmx_gpu_open(d));
  cmx_storage_count(d, usage);
  if (d != kCuHost) return cmx_gpu->measure_memory(d, usage);
  char kibibytes[32];
  if (read_system_fact("/proc/meminfo", "MemAvailable", kibibytes, sizeof kibibytes)) {
    usage->free_bytes = 1024 * strtoll(kibibytes, NULL, 10);
  }
  usage->pooled_bytes = usage->used_bytes + cmx_host_idle_bytes();
  return kCuOk;
}

CuStatus CuDevice_GetMemoryUsage(CuDevice d, CuMemoryUsage *usage) {
  return cmx_report(__func__, measure_memory(d, usage));
}

CuStatus CuDevice_TrimMemory(CuDevice d) {
  if (d == kCuHost) {
    cmx_host_trim();
    return kCuOk;
  }
  cmx_queue queue;
  const CuStatus status = cmx_thread_queue(d, &queue);
  return cmx_report(__func__, status == kCuOk ? cmx_gpu->trim(queue) : status);
}

static atomic_bool generic_kernels;

__attribute__((constructor)) static void read_kernel_setting(void) {
  const char *setting = getenv("CUMATRIX_GENERIC_KERNELS");
  if (setting != NULL && strcmp(setting, "1") == 0) generic_kernels = true;
}

void CuDevice_SetGenericKernels(bool generic) { generic_kernels = generic; }

bool cmx_generic_kernels(void) { return generic_kernels; }
