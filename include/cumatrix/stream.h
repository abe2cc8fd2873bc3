/* Streams, and waiting for the GPU.
 *
 * A GPU call queues its work on the calling thread's stream for that GPU and returns. The stream
 * is CUDA's legacy default stream, NULL here, until the thread sets another. A stream is a
 * cudaStream_t as a `void *`, so streams made by CUDA or by another library work too. The caller
 * orders the uses of an object on different streams; Free orders itself. */
#ifndef CUMATRIX_STREAM_H_
#define CUMATRIX_STREAM_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Waits for the calling thread's stream on each GPU in use, and reports errors in that work. */
CuStatus CuDevice_Synchronize(void);

/* Waits for every stream of every thread on `d`. Does nothing for kCuHost. It gives
 * kCuErrorRecording while the thread's stream is being captured, and would ruin any other capture.
 */
CuStatus CuDevice_SynchronizeAllStreams(CuDevice d);

/* Makes a stream on `gpu` that runs independently of the default stream. */
CuStatus CuDevice_CreateStream(CuDevice gpu, void **stream);

/* Releases a stream once its work is done. If it is the calling thread's stream, the thread goes
 * back to the default. No other thread may still have it set. */
CuStatus CuDevice_DestroyStream(CuDevice gpu, void *stream);

/* Sets the calling thread's stream for `gpu`; NULL is the default stream. */
CuStatus CuDevice_SetStream(CuDevice gpu, void *stream);

/* The calling thread's stream for `gpu`; NULL for the default stream and for kCuHost. */
void *CuDevice_GetStream(CuDevice gpu);

/* Makes the calling thread's later work on `gpu` start after the work now queued on `other`, a
 * stream of the same GPU. The host does not wait. */
CuStatus CuDevice_WaitForStream(CuDevice gpu, void *other);

CUMATRIX_END_API

#endif /* CUMATRIX_STREAM_H_ */
