/* Collective operations over MPI, for float and double objects on the host or a GPU. They are in a
 * library of their own, cumatrix-mpi, and cumatrix.h leaves this header out.
 *
 * Every rank of `comm` makes the same call, with an object of one shape and type; the devices may
 * differ. If the ranks disagree, or one has a bad operand, all of them get an error and no object
 * changes. Elements travel through host memory, so MPI need not know of CUDA, and the calls wait.
 * An intercommunicator is refused.
 * Failures of MPI itself go to the communicator's error handler, which by default ends the job. */
#ifndef CUMATRIX_MPI_H_
#define CUMATRIX_MPI_H_

#include <mpi.h>

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Gives every rank the m of rank `root`. */
CuStatus CuMatrix_Broadcast(CuMatrix m, int root, MPI_Comm comm);

/* As CuMatrix_Broadcast. */
CuStatus CuVector_Broadcast(CuVector v, int root, MPI_Comm comm);

/* Replaces m by its sum over the ranks. */
CuStatus CuMatrix_AllReduce(CuMatrix m, MPI_Comm comm);

/* As CuMatrix_AllReduce. */
CuStatus CuVector_AllReduce(CuVector v, MPI_Comm comm);

/* Replaces m by its weighted mean over the ranks. A weight, such as the rank's count of frames, is
 * finite and 0 or more, and one at least is above 0. With a weight of 0, m may hold anything. */
CuStatus CuMatrix_Average(CuMatrix m, double weight, MPI_Comm comm);

/* As CuMatrix_Average. */
CuStatus CuVector_Average(CuVector v, double weight, MPI_Comm comm);

CUMATRIX_END_API

#endif /* CUMATRIX_MPI_H_ */
