/* Graphs, which record a sequence of calls once and replay it on new contents of the same objects.
 *
 *   CuGraph graph;
 *   CuGraph_Begin();
 *   forward(output, input);
 *   CuGraph_End(&graph);
 *   CuGraph_Optimize(graph);
 *   while (fill(input)) CuGraph_Replay(graph);
 *   CuGraph_Free(&graph);
 *
 * A replay gives every object the contents that the calls would have given it, up to rounding.
 * Scalars, shapes and the math mode are fixed when the graph is recorded. Only one thread at a time
 * may use a graph. */
#ifndef CUMATRIX_GRAPH_H_
#define CUMATRIX_GRAPH_H_

#include "cumatrix/files.h"

CUMATRIX_BEGIN_API

/* As with a CuMatrix, a copy of the struct refers to the same graph, and `{0}` is an empty
 * graph. */
typedef struct CuGraph {
  uint64_t private_handle;
  uint64_t private_reserved[3];
} CuGraph;

/* Starts recording: this thread's operations are checked and recorded, but not run. They must all
 * be on the same device, and may produce at most 65536 nodes. An object that is both created and
 * freed during the recording is a temporary, which the graph owns.
 *
 * Some calls cannot be recorded. They return kCuErrorRecording, and make CuGraph_End return it too.
 * They are the calls that return a result to the host, copy between devices, change a shape (except
 * for resizing `{0}`), factorise a matrix, build a sparse or compressed matrix, read or write a
 * file, or replay a graph. */
CuStatus CuGraph_Begin(void);

/* Returns whether this thread is between CuGraph_Begin and CuGraph_End. */
bool CuGraph_IsRecording(void);

/* Ends the recording, even if the call fails, and stores the result in *graph. The previous
 * contents of *graph are not read, and on failure it is set to `{0}`. */
CuStatus CuGraph_End(CuGraph *graph);

/* Fuses elementwise calls with each other and with matrix products, and removes results that
 * nothing reads. On failure the graph is unchanged. Optimising a second time does nothing. */
CuStatus CuGraph_Optimize(CuGraph graph);

/* Runs the graph. A GPU graph runs on the calling thread's stream. Random fills draw the
 * generator's next values. If an operand has been freed or reallocated, the call fails and nothing
 * runs. */
CuStatus CuGraph_Replay(CuGraph graph);

typedef struct CuGraphStats {
  int64_t recorded_nodes;  /* nodes as recorded; each operation records one or a few */
  int64_t nodes;           /* nodes that a replay runs */
  int64_t edges;           /* pairs of nodes in which one reads what the other wrote */
  int64_t temporary_bytes; /* device memory for temporaries, which share it where they can */
  int64_t host_bytes;      /* host memory for the nodes themselves */
  double build_seconds;    /* from CuGraph_Begin to the end of CuGraph_End */
  double optimize_seconds;
  CuDevice device;
  int32_t reserved[17];
} CuGraphStats;

/* Returns statistics for the graph in its current state. */
CuStatus CuGraph_GetStats(CuGraph graph, CuGraphStats *stats);

/* Writes the nodes and edges in Graphviz's DOT language. */
CuStatus CuGraph_WriteDot(CuGraph graph, CuFile file, CuFileFlags flags);

/* Releases the graph once any replay in progress has finished, and sets *graph to `{0}`. */
CuStatus CuGraph_Free(CuGraph *graph);

CUMATRIX_END_API

#endif /* CUMATRIX_GRAPH_H_ */
