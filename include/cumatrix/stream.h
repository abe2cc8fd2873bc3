/* CUDA streams and synchronisation.
 *
 * A GPU call queues its work on the calling thread's stream for that GPU, and returns without
 * waiting. Until the thread sets another stream, it uses CUDA's legacy default stream, which is
 * NULL in this API. A stream is a cudaStream_t passed as a `void *`, so streams created by CUDA or
 * by another library work too.
 *
 * The caller must order the uses of an object on different streams. The Free functions are the
 * exception: they wait in stream order for the library's earlier uses of the object. */
#ifndef CUMATRIX_STREAM_H_
#define CUMATRIX_STREAM_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Waits for the calling thread's stream on each GPU in use, and reports any error in that work. */
CuStatus CuDevice_Synchronize(void);

/* Waits for every stream of every thread on `d`, and does nothing for kCuHost. Returns
 * kCuErrorRecording if the calling thread's stream is being captured. If any other stream is being
 * captured, the call invalidates that capture. */
CuStatus CuDevice_SynchronizeAllStreams(CuDevice d);

/* Creates a non-blocking stream on `gpu`, which does not synchronise with the default stream. */
CuStatus CuDevice_CreateStream(CuDevice gpu, void **stream);

/* Destroys a stream once its work is done. If it is the calling thread's stream, the thread returns
 * to the default stream. No other thread may still have the stream set. */
CuStatus CuDevice_DestroyStream(CuDevice gpu, void *stream);

/* Sets the calling thread's stream for `gpu`. NULL selects the default stream. */
CuStatus CuDevice_SetStream(CuDevice gpu, void *stream);

/* Returns the calling thread's stream for `gpu`, or NULL for the default stream and for kCuHost. */
void *CuDevice_GetStream(CuDevice gpu);

/* Makes the calling thread's later work on `gpu` wait for the work that is already queued on
 * `other`, which is a stream of the same GPU. The host does not wait. */
CuStatus CuDevice_WaitForStream(CuDevice gpu, void *other);

CUMATRIX_END_API

#endif /* CUMATRIX_STREAM_H_ */
