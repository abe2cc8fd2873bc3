/* MPI collective operations on float and double objects, on the host or a GPU. They are in a
 * separate library, cumatrix-mpi, and cumatrix.h does not include this header.
 *
 * Every rank of `comm` must make the same call, with an object of the same shape and type. The
 * devices may differ. If the ranks disagree, or if one has an invalid operand, every rank gets an
 * error and no object changes. An intercommunicator is rejected.
 *
 * The calls block. Data travels through host memory, so the MPI library need not be CUDA-aware.
 * Failures of MPI itself go to the communicator's error handler, which by default aborts the
 * job. */
#ifndef CUMATRIX_MPI_H_
#define CUMATRIX_MPI_H_

#include <mpi.h>

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Copies m from rank `root` to every other rank. */
CuStatus CuMatrix_Broadcast(CuMatrix m, int root, MPI_Comm comm);

/* Like CuMatrix_Broadcast, for a vector. */
CuStatus CuVector_Broadcast(CuVector v, int root, MPI_Comm comm);

/* Replaces m with its sum over all ranks. */
CuStatus CuMatrix_AllReduce(CuMatrix m, MPI_Comm comm);

/* Like CuMatrix_AllReduce, for a vector. */
CuStatus CuVector_AllReduce(CuVector v, MPI_Comm comm);

/* Replaces m with its weighted mean over all ranks. A typical weight is the rank's number of
 * frames. Every weight must be finite and non-negative, and at least one must be positive. On a
 * rank whose weight is 0, m may contain anything. */
CuStatus CuMatrix_Average(CuMatrix m, double weight, MPI_Comm comm);

/* Like CuMatrix_Average, for a vector. */
CuStatus CuVector_Average(CuVector v, double weight, MPI_Comm comm);

CUMATRIX_END_API

#endif /* CUMATRIX_MPI_H_ */
