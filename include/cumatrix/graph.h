/* Record a run of calls once, and replay it on new contents of the same objects:
 *
 *   CuGraph graph;
 *   CuGraph_Begin();
 *   forward(output, input);
 *   CuGraph_End(&graph);
 *   CuGraph_Optimize(graph);
 *   while (fill(input)) CuGraph_Replay(graph);
 *   CuGraph_Free(&graph);
 *
 * A replay leaves every object as the calls would have, to rounding. Scalars, shapes and the math
 * mode are those of the recording. One thread at a time may use a graph. */
#ifndef CUMATRIX_GRAPH_H_
#define CUMATRIX_GRAPH_H_

#include "cumatrix/files.h"

CUMATRIX_BEGIN_API

/* As with a CuMatrix, a copy of the struct names the same graph, and `{0}` is an empty one. */
typedef struct CuGraph {
  uint64_t private_handle;
  uint64_t private_reserved[3];
} CuGraph;

/* From now on this thread's operations are checked and recorded, but not run. They must all be on
 * one device, and come to at most 65536 nodes. An object that is both created and freed in the
 * recording is a temporary, which the graph owns.
 *
 * These give kCuErrorRecording, and so does CuGraph_End after one: a result to the host, a copy
 * between devices, a change of shape (other than a Resize of `{0}`), a factorisation, building a
 * sparse or compressed matrix, reading or writing a file, and a replay. */
CuStatus CuGraph_Begin(void);

/* Whether this thread is between CuGraph_Begin and CuGraph_End. */
bool CuGraph_IsRecording(void);

/* Ends the recording, whatever the status. The old *graph is not read; on failure it is `{0}`. */
CuStatus CuGraph_End(CuGraph *graph);

/* Fuses elementwise calls with each other and with matrix products, and drops results that nothing
 * reads. On failure the graph is as it was. A second call does nothing. */
CuStatus CuGraph_Optimize(CuGraph graph);

/* Runs the graph, on the calling thread's stream if it is on a GPU. Random fills take the
 * generator's next values. If an operand has been freed or reallocated, nothing runs. */
CuStatus CuGraph_Replay(CuGraph graph);

typedef struct CuGraphStats {
  int64_t recorded_nodes;  /* an operation records one, or a few */
  int64_t nodes;           /* how many a replay runs */
  int64_t edges;           /* pairs in which one node reads what the other wrote */
  int64_t temporary_bytes; /* on the graph's device; temporaries share it where they can */
  int64_t host_bytes;      /* for the nodes themselves */
  double build_seconds;    /* from CuGraph_Begin to the end of CuGraph_End */
  double optimize_seconds;
  CuDevice device;
  int32_t reserved[17];
} CuGraphStats;

/* Describes the graph as it is now. */
CuStatus CuGraph_GetStats(CuGraph graph, CuGraphStats *stats);

/* Writes the nodes and edges in Graphviz's DOT language. */
CuStatus CuGraph_WriteDot(CuGraph graph, CuFile file, CuFileFlags flags);

/* Releases the graph, after any replay that is under way, and sets *graph to `{0}`. */
CuStatus CuGraph_Free(CuGraph *graph);

CUMATRIX_END_API

#endif /* CUMATRIX_GRAPH_H_ */
