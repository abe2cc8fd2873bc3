/* Choosing and inspecting devices.
 *
 * Selection only decides where new objects go, and may change at any time. A call runs where its
 * operands are. Until something is selected, objects go on the host. GPUs are numbered as CUDA
 * numbers them, so CUDA_VISIBLE_DEVICES applies. No call changes the caller's current CUDA
 * device. */
#ifndef CUMATRIX_DEVICE_H_
#define CUMATRIX_DEVICE_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* The device value of GPU `index`, counted from 0. Whether it exists is checked on use. */
CuDevice CuDevice_Gpu(int32_t index);

/* The inverse of CuDevice_Gpu; -1 for kCuHost. */
int32_t CuDevice_GpuIndex(CuDevice d);

/* The number of GPUs visible; 0 with no driver, or in a build without CUDA. */
int32_t CuDevice_GpuCount(void);

/* Selects the process's device. `use_gpu` is one of:
 *   "yes"       the usable GPU with most free memory, or an error that says why there is none
 *   "no"        the host
 *   "optional"  as "yes", but the host if no GPU is usable; the reason is logged
 *   "wait"      as "yes", but while the GPUs are held by other processes, waits for one
 *   "0", "1"..  that GPU
 * On failure the selection stays as it was. */
CuStatus CuDevice_SelectGpuId(const char *use_gpu);

/* Overrides the process's selection for the calling thread. */
CuStatus CuDevice_SelectForThread(CuDevice d);

/* Makes the calling thread follow the process's selection again. */
void CuDevice_ClearThreadSelection(void);

/* The device on which the calling thread's new objects go. */
CuDevice CuDevice_Selected(void);

/* Whether that device is a GPU. */
bool CuDevice_Enabled(void);

/* Whether the selected device computes in double. The host and every GPU that CUDA 12 or later
 * runs on do; the call is here for code ported from Kaldi. */
bool CuDevice_DoublePrecisionSupported(void);

typedef struct CuDeviceProperties {
  char name[256];
  int64_t memory_bytes;
  int64_t cache_bytes;   /* the last level: L2 on a GPU; 0 if unknown */
  int32_t processors;    /* multiprocessors of a GPU; CPUs that the process may use on the host */
  int32_t compute_major; /* compute capability; 0.0 on the host */
  int32_t compute_minor;
  int32_t exclusive; /* 1 if the GPU serves one process at a time */
  int64_t reserved[12];
} CuDeviceProperties;

/* Describes the host or a GPU, without taking the GPU into use. */
CuStatus CuDevice_GetProperties(CuDevice d, CuDeviceProperties *properties);

/* With `generic` true, GPUs use only the kernels that run on every architecture: no block clusters
 * and no overlapped launches. It applies to the process. The default is false, or true if
 * CUMATRIX_GENERIC_KERNELS=1 is in the environment. */
void CuDevice_SetGenericKernels(bool generic);

/* Multiplies two small matrices on the selected device and compares the result with the host's. It
 * gives kCuErrorCuda if they differ by over 1%. The random generator is not disturbed. */
CuStatus CuDevice_CheckGpuHealth(void);

/* With `on`, new matrices get varying extra padding after each row, to expose code that assumes a
 * stride. It applies to the process, starts off, and returns the previous setting. */
bool CuDevice_SetDebugStrideMode(bool on);

CUMATRIX_END_API

#endif /* CUMATRIX_DEVICE_H_ */
