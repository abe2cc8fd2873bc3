// Reports the build's configuration, the CPU and each GPU.
#include "tools/program.h"

static const char kUsage[] =
    "Prints how cumatrix was built, and the devices that it can see.\n"
    "Usage: cu-device-info [options]";

static const double kMebibyte = 1 << 20, kGibibyte = 1 << 30;

static void print_build(void) {
  printf("cumatrix %s\n", CuBuild_Version());
  printf("  CUDA: %s\n", CuBuild_Cuda() != NULL ? CuBuild_Cuda() : "not built in");
  printf("  BLAS: %s\n", CuBuild_Blas() != NULL ? CuBuild_Blas() : "none (built-in products)");
  printf("  LAPACK: %s\n", CuBuild_Lapack() != NULL ? CuBuild_Lapack() : "none");
}

static void print_memory(CuDevice d, const CuDeviceProperties *properties) {
  CuMemoryUsage usage;
  CuDevice_GetMemoryUsage(d, &usage);
  printf("  memory: %.1f GiB, %.1f GiB free; cache: %.0f MiB\n",
         (double)properties->memory_bytes / kGibibyte, (double)usage.free_bytes / kGibibyte,
         (double)properties->cache_bytes / kMebibyte);
}

static void print_host(void) {
  CuDeviceProperties host;
  CuDevice_GetProperties(kCuHost, &host);
  printf("Host: %s\n", host.name);
  printf("  CPUs: %d; threads used: %d\n", host.processors, CuCpu_NumThreads());
  printf("  instruction set: %s, of", CuCpu_InstructionSet());
  for (int32_t i = 0; CuCpu_AvailableInstructionSet(i) != NULL; i++) {
    printf(" %s", CuCpu_AvailableInstructionSet(i));
  }
  printf("\n");
  print_memory(kCuHost, &host);
}

static void print_gpu(int32_t index) {
  const CuDevice d = CuDevice_Gpu(index);
  CuDeviceProperties gpu;
  if (CuDevice_GetProperties(d, &gpu) != kCuOk) {
    printf("GPU %d: %s\n", index, CuError_Message());
    return;
  }
  printf("GPU %d: %s\n", index, gpu.name);
  printf("  compute capability %d.%d; %d multiprocessors%s\n", gpu.compute_major, gpu.compute_minor,
         gpu.processors, gpu.exclusive ? "; exclusive mode" : "");
  if (CuDevice_SelectForThread(d) == kCuOk) {
    print_memory(d, &gpu);
  } else {
    printf("  not usable: %s\n", CuError_Message());
  }
  CuDevice_ClearThreadSelection();
}

int main(int argc, char **argv) {
  program_start((program_info){.name = "cu-device-info", .usage = kUsage});
  program_parse(argc, argv);
  CuError_SetHandler(NULL, NULL);  // a GPU that cannot be used is part of the report
  print_build();
  print_host();
  for (int32_t i = 0; i < CuDevice_GpuCount(); i++) print_gpu(i);
  if (CuDevice_SelectGpuId("yes") == kCuOk) {
    printf("Automatic choice: GPU %d\n", CuDevice_GpuIndex(CuDevice_Selected()));
  } else {
    printf("Automatic choice: the host (%s)\n", CuError_Message());
  }
  return program_finish(true);
}
