/* Selecting and inspecting devices.
 *
 * The selected device determines only where new objects are created, and the selection may change
 * at any time. A call runs on the device that holds its operands. Until a device is selected,
 * objects are created on the host. GPUs have CUDA's numbering, so CUDA_VISIBLE_DEVICES applies. No
 * function changes the caller's current CUDA device. */
#ifndef CUMATRIX_DEVICE_H_
#define CUMATRIX_DEVICE_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Returns the CuDevice value for GPU `index`, counted from 0. Whether that GPU exists is checked
 * when the value is used. */
CuDevice CuDevice_Gpu(int32_t index);

/* The inverse of CuDevice_Gpu. Returns -1 for kCuHost. */
int32_t CuDevice_GpuIndex(CuDevice d);

/* Returns the number of visible GPUs, which is 0 without a driver or in a build without CUDA. */
int32_t CuDevice_GpuCount(void);

/* Selects the device for the whole process. `use_gpu` is one of:
 *
 *   "yes"       the usable GPU with the most free memory, or an error that says why there is none
 *   "no"        the host
 *   "optional"  like "yes", but falls back to the host if no GPU is usable, and logs the reason
 *   "wait"      like "yes", but waits for a GPU while other processes hold them all
 *   "0", "1"..  the GPU with that index
 *
 * On failure the selection is unchanged. */
CuStatus CuDevice_SelectGpuId(const char *use_gpu);

/* Overrides the process's selection for the calling thread. */
CuStatus CuDevice_SelectForThread(CuDevice d);

/* Makes the calling thread follow the process's selection again. */
void CuDevice_ClearThreadSelection(void);

/* Returns the device on which the calling thread creates new objects. */
CuDevice CuDevice_Selected(void);

/* Returns whether the calling thread's selected device is a GPU. */
bool CuDevice_Enabled(void);

/* Returns whether the selected device supports double. The host and every GPU that CUDA 12 or later
 * supports do, so this function exists only for code ported from Kaldi. */
bool CuDevice_DoublePrecisionSupported(void);

typedef struct CuDeviceProperties {
  char name[256];
  int64_t memory_bytes;
  int64_t cache_bytes;   /* size of the last-level cache (L2 on a GPU); 0 if unknown */
  int32_t processors;    /* SMs on a GPU; on the host, the CPUs that the process may use */
  int32_t compute_major; /* compute capability; 0.0 on the host */
  int32_t compute_minor;
  int32_t exclusive; /* 1 if the GPU is in exclusive-process compute mode */
  int64_t reserved[12];
} CuDeviceProperties;

/* Describes the host or a GPU, without initialising that GPU. */
CuStatus CuDevice_GetProperties(CuDevice d, CuDeviceProperties *properties);

/* If `generic` is true, GPUs use only the kernels that run on every architecture, with no thread
 * block clusters and no programmatic dependent launch. Small factorisations then stay on the GPU
 * too (see linalg.h). The setting applies to the whole process. The default is false, unless the
 * environment has CUMATRIX_GENERIC_KERNELS=1. */
void CuDevice_SetGenericKernels(bool generic);

/* Multiplies two small matrices on the selected device and compares the result with the host's.
 * Returns kCuErrorCuda if they differ by more than 1%. The random generator does not advance. */
CuStatus CuDevice_CheckGpuHealth(void);

/* If `on` is true, new matrices get a varying amount of extra row padding, which exposes code that
 * assumes a particular stride. The setting applies to the whole process and is off by default.
 * Returns the previous setting. */
bool CuDevice_SetDebugStrideMode(bool on);

CUMATRIX_END_API

#endif /* CUMATRIX_DEVICE_H_ */
