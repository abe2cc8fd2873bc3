/* Creating, freeing and viewing vectors.
 *
 * A view needs no Free, and is refused once its owner is freed or reallocated. A view function
 * given bad arguments reports the error and returns a poisoned view, which every call refuses. */
#ifndef CUMATRIX_VECTOR_H_
#define CUMATRIX_VECTOR_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Makes *v a vector of `dim` zeros on the selected device. The old *v is not read; on failure *v
 * is empty. */
CuStatus CuVector_Init(CuVector *v, int64_t dim, CuDtype t);

/* CuVector_Init on a named device, with CuInitFlags. */
CuStatus CuVector_InitOn(CuVector *v, int64_t dim, CuDtype t, CuDevice d, CuInitFlags flags);

/* Gives *v, which must not be a view, a new length. It keeps its type, device and pinning; a `{0}`
 * vector goes on the selected device. Its memory and views survive only if the length and pinning
 * are unchanged. On failure *v is as it was. */
CuStatus CuVector_Resize(CuVector *v, int64_t dim, CuInitFlags flags);

/* Exchanges two descriptors. No element moves, and views stay with the memory. */
CuStatus CuVector_Swap(CuVector *a, CuVector *b);

/* Releases the memory, after its last use on any stream, and sets *v to `{0}`. Freeing `{0}` does
 * nothing; freeing a view, or a copy of a freed vector, is an error. */
CuStatus CuVector_Free(CuVector *v);

/* A view of the caller's memory, which must outlive its uses. `stride` is at least 1, and `data`
 * is aligned for the element type. */
CuVector CuVector_Wrap(void *data, int64_t dim, int64_t stride, CuDtype t, CuDevice d);

/* CuVector_Wrap for memory that must not be written: the view, and its views, are read-only. */
CuVector CuVector_WrapConst(const void *data, int64_t dim, int64_t stride, CuDtype t, CuDevice d);

/* A view of the `dim` elements that start at `offset`. */
CuVector CuVector_Range(CuVector v, int64_t offset, int64_t dim);

/* Drops element i of *v, which must not be a view, and moves the later ones down. It reallocates,
 * as CuVector_Resize does. */
CuStatus CuVector_RemoveElement(CuVector *v, int64_t i);

CUMATRIX_END_API

#endif /* CUMATRIX_VECTOR_H_ */
