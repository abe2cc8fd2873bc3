/* Zero-copy conversion between views and DLPack tensors. This header needs DLPack 0.5 or later:
 * either include your own dlpack.h first, or put <dlpack/dlpack.h> on the include path. cumatrix.h
 * does not include this header.
 *
 * The conversions do not transfer ownership, and do not order GPU work between streams. A tensor in
 * CUDA managed memory becomes a view on the GPU that the tensor names. */
#ifndef CUMATRIX_DLPACK_H_
#define CUMATRIX_DLPACK_H_

#ifndef DLPACK_DLPACK_H_
#include <dlpack/dlpack.h>
#endif

#include "cumatrix/cumatrix.h"

static inline DLDataType cumatrix_dlpack_type(CuDtype t) {
  DLDataType type;
  type.code = (uint8_t)(t <= kCuHalf                     ? kDLFloat
                        : t == kCuBFloat16               ? kDLBfloat
                        : t <= kCuInt32 || t == kCuInt16 ? kDLInt
                                                         : kDLComplex);
  type.bits = (uint8_t)(8 * CuDtype_Size(t));
  type.lanes = 1;
  return type;
}

static inline CuStatus cumatrix_dlpack_read(const char *function, const DLTensor *tensor,
                                            CuDtype *t, CuDevice *d) {
  const int managed = 13; /* kDLCUDAManaged, which DLPack 0.5 lacks */
  const int where = (int)tensor->device.device_type, id = tensor->device.device_id;
  const int on_gpu = where == kDLCUDA || where == managed;
  if (on_gpu ? id < 0 : where != kDLCPU && where != kDLCUDAHost)
    return CuError_Report(kCuErrorDevice, function, "the tensor is not on the host or a CUDA GPU");
  *d = on_gpu ? CuDevice_Gpu(id) : (CuDevice)kCuHost;
  for (*t = kCuFloat; *t <= kCuInt16; ++*t) {
    const DLDataType ours = cumatrix_dlpack_type(*t), theirs = tensor->dtype;
    if (*t != kCuComplexInt8 && ours.code == theirs.code && ours.bits == theirs.bits &&
        theirs.lanes == 1)
      return kCuOk;
  }
  return CuError_Report(kCuErrorType, function, "the tensor's type is not a CuDtype");
}

static inline void *cumatrix_dlpack_data(const DLTensor *tensor) {
  return tensor->data != NULL ? (char *)tensor->data + tensor->byte_offset : NULL;
}

static inline CuStatus cumatrix_dlpack_write(const char *function, DLTensor *tensor, int64_t *sizes,
                                             int ndim, void *data, CuDtype t, CuDevice d) {
  if (tensor == NULL || sizes == NULL)
    return CuError_Report(kCuErrorArgument, function, "a pointer is null");
  if (t == kCuComplexInt8)
    return CuError_Report(kCuErrorType, function, "DLPack has no complex int8");
  tensor->data = data;
  tensor->device.device_type = d == kCuHost ? kDLCPU : kDLCUDA;
  tensor->device.device_id = d == kCuHost ? 0 : CuDevice_GpuIndex(d);
  tensor->ndim = ndim;
  tensor->dtype = cumatrix_dlpack_type(t);
  tensor->shape = sizes;
  tensor->strides = sizes + ndim;
  tensor->byte_offset = 0;
  return kCuOk;
}

/* Sets *m to a view of a two-dimensional tensor, whose rows must be contiguous. */
static inline CuStatus CuMatrix_FromDLTensor(CuMatrix *m, const DLTensor *tensor) {
  CuDtype t = kCuFloat;
  CuDevice d = kCuHost;
  if (m == NULL) return CuError_Report(kCuErrorArgument, __func__, "m is a null pointer");
  if (tensor == NULL || tensor->ndim != 2 || tensor->shape == NULL)
    return CuError_Report(kCuErrorShape, __func__, "the tensor must have 2 dimensions");
  const CuStatus status = cumatrix_dlpack_read(__func__, tensor, &t, &d);
  if (status != kCuOk) return status;
  const int64_t rows = tensor->shape[0], cols = tensor->shape[1], *steps = tensor->strides;
  if (steps != NULL && rows > 0 && cols > 1 && steps[1] != 1)
    return CuError_Report(kCuErrorShape, __func__, "the tensor's rows are not contiguous");
  const CuMatrix view =
      CuMatrix_Wrap(cumatrix_dlpack_data(tensor), rows, cols,
                    steps != NULL && rows > 1 && cols > 0 ? steps[0] : cols, t, d);
  if (view.rows != rows || view.cols != cols) return kCuErrorArgument; /* Wrap reported the error */
  *m = view;
  return kCuOk;
}

/* Sets *v to a view of a one-dimensional tensor, whose stride must be positive. */
static inline CuStatus CuVector_FromDLTensor(CuVector *v, const DLTensor *tensor) {
  CuDtype t = kCuFloat;
  CuDevice d = kCuHost;
  if (v == NULL) return CuError_Report(kCuErrorArgument, __func__, "v is a null pointer");
  if (tensor == NULL || tensor->ndim != 1 || tensor->shape == NULL)
    return CuError_Report(kCuErrorShape, __func__, "the tensor must have 1 dimension");
  const CuStatus status = cumatrix_dlpack_read(__func__, tensor, &t, &d);
  if (status != kCuOk) return status;
  const int64_t dim = tensor->shape[0];
  const CuVector view =
      CuVector_Wrap(cumatrix_dlpack_data(tensor), dim,
                    tensor->strides != NULL && dim > 1 ? tensor->strides[0] : 1, t, d);
  if (view.dim != dim) return kCuErrorArgument;
  *v = view;
  return kCuOk;
}

/* Fills in *tensor to describe m. The tensor's shape and strides point into `sizes`. */
static inline CuStatus CuMatrix_ToDLTensor(DLTensor *tensor, int64_t sizes[4], CuMatrix m) {
  /* Copying m onto itself moves no data, but rejects a freed or read-only matrix. */
  CuStatus status = CuMatrix_CopyFromMat(m, m, kCuNoTrans);
  if (status == kCuOk)
    status = cumatrix_dlpack_write(__func__, tensor, sizes, 2, m.data, m.dtype, m.device);
  if (status == kCuOk) sizes[0] = m.rows, sizes[1] = m.cols, sizes[2] = m.stride, sizes[3] = 1;
  return status;
}

/* Like CuMatrix_ToDLTensor, for a vector. */
static inline CuStatus CuVector_ToDLTensor(DLTensor *tensor, int64_t sizes[2], CuVector v) {
  CuStatus status = CuVector_CopyFromVec(v, v);
  if (status == kCuOk)
    status = cumatrix_dlpack_write(__func__, tensor, sizes, 1, v.data, v.dtype, v.device);
  if (status == kCuOk) sizes[0] = v.dim, sizes[1] = v.stride;
  return status;
}

#endif /* CUMATRIX_DLPACK_H_ */
