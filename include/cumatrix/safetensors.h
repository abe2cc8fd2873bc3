/* Reading and writing safetensors files, the format of Hugging Face models. This needs a build with
 * Jansson; in other builds, Open and Write return kCuErrorUnsupported.
 *
 *   CuSafetensors_Open(&model, CuFile_Path("model.safetensors"));
 *   CuSafetensors_ReadMatrix(model, "lm_head.weight", &m);
 *   CuSafetensors_Close(model);
 *
 * As in files.h, a destination keeps its type and device. Only one thread at a time may use an open
 * file. A failed Open sets the handle to NULL, which Close accepts. */
#ifndef CUMATRIX_SAFETENSORS_H_
#define CUMATRIX_SAFETENSORS_H_

#include "cumatrix/files.h"

CUMATRIX_BEGIN_API

/* Returns whether this build supports safetensors files. */
bool CuBuild_HasSafetensors(void);

enum { kCuMaxTensorRank = 8 };

/* The description of one tensor in the file's header. */
typedef struct CuTensorInfo {
  const char *name; /* a zero byte in the name is encoded as the bytes C0 80 */
  const char *type; /* the format's name for the type, such as "F32", "BF16" or "I64" */
  int64_t rank;
  int64_t shape[kCuMaxTensorRank];
  /* The rank in the file. If this is above 8, `rank` is 8, and the last size in `shape` is the
   * product of the remaining dimensions. */
  int64_t stored_rank;
  int64_t reserved[3];
} CuTensorInfo;

typedef struct CuSafetensors CuSafetensors;

/* Opens a seekable file, or a memory buffer that must stay valid until Close. The call validates
 * the header, which may be up to 16 MiB, but does not read any tensor. */
CuStatus CuSafetensors_Open(CuSafetensors **tensors, CuFile file);

/* Lists the tensors, sorted by name. The list stays valid until Close. */
CuStatus CuSafetensors_List(CuSafetensors *tensors, const CuTensorInfo **list, int64_t *count);

/* Returns the description of a tensor, which stays valid until Close, or NULL if no tensor has that
 * name. */
const CuTensorInfo *CuSafetensors_Find(CuSafetensors *tensors, const char *name);

/* Reads a tensor as a matrix. The first dimension becomes the rows, and the other dimensions are
 * flattened into the columns. The tensor may hold booleans, integers, or floating-point values of
 * 16 bits or more. Returns kCuErrorRange if no tensor has that name.
 *
 * Reading into an empty matrix is fastest. One that already has the tensor's shape needs a
 * temporary copy of the tensor, so that a failure can leave it unchanged. */
CuStatus CuSafetensors_ReadMatrix(CuSafetensors *tensors, const char *name, CuMatrix *m);

/* Reads a tensor of any shape, flattened into a vector. */
CuStatus CuSafetensors_ReadVector(CuSafetensors *tensors, const char *name, CuVector *v);

/* Closes the file and releases the handle. */
CuStatus CuSafetensors_Close(CuSafetensors *tensors);

/* A tensor to write. Its elements are written in row-major order and in their own type, which must
 * not be complex. */
typedef struct CuNamedTensor {
  const char *name; /* in UTF-8 */
  CuMatrix matrix;
  CuVector vector; /* written instead if `matrix` is `{0}` */
  int64_t rank;    /* if not 0, write with `shape`, which must have the same element count */
  int64_t shape[kCuMaxTensorRank];
  int64_t reserved[4];
} CuNamedTensor;

/* Writes a file, either completely or not at all. The names must be distinct. */
CuStatus CuSafetensors_Write(const CuNamedTensor *list, int64_t count, CuFile file);

CUMATRIX_END_API

#endif /* CUMATRIX_SAFETENSORS_H_ */
