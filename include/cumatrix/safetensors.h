/* safetensors files, in which Hugging Face ships models. They need a build with Jansson: without
 * it, Open and Write give kCuErrorUnsupported.
 *
 *   CuSafetensors_Open(&model, CuFile_Path("model.safetensors"));
 *   CuSafetensors_ReadMatrix(model, "lm_head.weight", &m);
 *   CuSafetensors_Close(model);
 *
 * Destinations are as in files.h: they keep their type and device. One file serves one thread at a
 * time. A failed Open leaves NULL, which Close accepts. */
#ifndef CUMATRIX_SAFETENSORS_H_
#define CUMATRIX_SAFETENSORS_H_

#include "cumatrix/files.h"

CUMATRIX_BEGIN_API

/* Whether this build reads and writes them. */
bool CuBuild_HasSafetensors(void);

enum { kCuMaxTensorRank = 8 };

/* One tensor, as the header describes it. */
typedef struct CuTensorInfo {
  const char *name; /* a zero in it is given as the bytes C0 80 */
  const char *type; /* as the format has it, such as "F32", "BF16" or "I64" */
  int64_t rank;
  int64_t shape[kCuMaxTensorRank];
  int64_t
      stored_rank; /* if it is above 8, `rank` is 8 and the last size is the product of the rest */
  int64_t reserved[3];
} CuTensorInfo;

typedef struct CuSafetensors CuSafetensors;

/* Opens a file that can seek, or memory, which must outlive it. It checks the header, which may
 * have up to 16 MiB, and reads no tensor. */
CuStatus CuSafetensors_Open(CuSafetensors **tensors, CuFile file);

/* Lists the tensors in the order of their names. The list lasts until Close. */
CuStatus CuSafetensors_List(CuSafetensors *tensors, const CuTensorInfo **list, int64_t *count);

/* Describes a tensor until Close; NULL if there is none of that name. */
const CuTensorInfo *CuSafetensors_Find(CuSafetensors *tensors, const char *name);

/* Reads a tensor, whose first dimension gives the rows, and all the others the columns. A name that
 * is missing is kCuErrorRange. It takes booleans, integers, and reals of 16 bits or more. */
CuStatus CuSafetensors_ReadMatrix(CuSafetensors *tensors, const char *name, CuMatrix *m);

/* Reads all the elements of a tensor of any shape. */
CuStatus CuSafetensors_ReadVector(CuSafetensors *tensors, const char *name, CuVector *v);

/* Releases the file. */
CuStatus CuSafetensors_Close(CuSafetensors *tensors);

/* Elements to be written, in row-major order and in their own type, which is not complex. */
typedef struct CuNamedTensor {
  const char *name; /* in UTF-8 */
  CuMatrix matrix;
  CuVector vector; /* in place of a matrix that is `{0}` */
  int64_t rank;    /* if not 0, `shape` replaces the object's own, with as many elements */
  int64_t shape[kCuMaxTensorRank];
  int64_t reserved[4];
} CuNamedTensor;

/* Writes a file, whole or not at all. No two names may be the same. */
CuStatus CuSafetensors_Write(const CuNamedTensor *list, int64_t count, CuFile file);

CUMATRIX_END_API

#endif /* CUMATRIX_SAFETENSORS_H_ */
