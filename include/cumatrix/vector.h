/* Creating, freeing and viewing vectors.
 *
 * A view does not need to be freed. Once its owner has been freed or reallocated, every call
 * rejects the view. If a view function is given invalid arguments, it reports the error and returns
 * an invalid view, which every call also rejects. */
#ifndef CUMATRIX_VECTOR_H_
#define CUMATRIX_VECTOR_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Initialises *v as a vector of `dim` zeros on the selected device. The previous contents of *v are
 * not read, and on failure *v is empty. */
CuStatus CuVector_Init(CuVector *v, int64_t dim, CuDtype t);

/* Like CuVector_Init, with an explicit device and CuInitFlags. */
CuStatus CuVector_InitOn(CuVector *v, int64_t dim, CuDtype t, CuDevice d, CuInitFlags flags);

/* Changes the length of *v, which must not be a view. The vector keeps its type, device and
 * pinning, except that a `{0}` vector is created on the selected device. Unless the length and
 * pinning are both unchanged, the memory is reallocated and existing views become invalid. On
 * failure *v is unchanged. */
CuStatus CuVector_Resize(CuVector *v, int64_t dim, CuInitFlags flags);

/* Exchanges two descriptors. No elements move, and views keep referring to the same memory. */
CuStatus CuVector_Swap(CuVector *a, CuVector *b);

/* Releases the memory after its last use on any stream, and sets *v to `{0}`. Freeing `{0}` does
 * nothing. Freeing a view, or a copy of a vector that was already freed, is an error. */
CuStatus CuVector_Free(CuVector *v);

/* Returns a view of the caller's memory, which must stay valid while the view is in use. `stride`
 * must be at least 1, and `data` must be aligned for the element type. */
CuVector CuVector_Wrap(void *data, int64_t dim, int64_t stride, CuDtype t, CuDevice d);

/* Like CuVector_Wrap, but the view and all views derived from it are read-only. */
CuVector CuVector_WrapConst(const void *data, int64_t dim, int64_t stride, CuDtype t, CuDevice d);

/* Returns a view of the `dim` elements that start at `offset`. */
CuVector CuVector_Range(CuVector v, int64_t offset, int64_t dim);

/* Removes element i from *v, which must not be a view, and moves the later elements down. The
 * memory is reallocated, as in CuVector_Resize. */
CuStatus CuVector_RemoveElement(CuVector *v, int64_t i);

CUMATRIX_END_API

#endif /* CUMATRIX_VECTOR_H_ */
