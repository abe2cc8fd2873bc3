// Traces of products of three or four matrices. A trace is invariant under cyclic shifts, so any
// two neighbours can be multiplied first.
#include "cudamatrix/algebra/algebra.h"

typedef struct {
  CuMatrix m;
  CuTranspose t;
} operand;

static int64_t rows_of(operand f) { return f.t == kCuNoTrans ? f.m.rows : f.m.cols; }

// Multiplies the neighbours with the largest inner dimension first, which leaves the smallest
// matrices.
static CuStatus trace_of(operand *ring, int count, double *trace) {
  for (; count > 2; count--) {
    int right = 0;
    for (int i = 1; i < count; i++) right = rows_of(ring[i]) > rows_of(ring[right]) ? i : right;
    operand *a = &ring[(right + count - 1) % count], *b = &ring[right];
    const CuMatrix product = cmx_temporary(rows_of(*a), rows_of(ring[(right + 1) % count]));
    CMX_TRY(cmx_multiply(product, 1, a->m, a->t, b->m, b->t, 0));
    *a = (operand){product, kCuNoTrans};
    memmove(b, b + 1, (size_t)(count - 1 - right) * sizeof *b);
  }
  return CuMatrix_TraceMatMat(ring[0].m, ring[1].m, ring[0].t == ring[1].t ? kCuNoTrans : kCuTrans,
                              trace);
}

CuStatus CuMatrix_TraceMatMatMat(CuMatrix a, CuTranspose ta, CuMatrix b, CuTranspose tb, CuMatrix c,
                                 CuTranspose tc, double *trace) {
  operand ring[] = {{a, ta}, {b, tb}, {c, tc}};
  return CMX_COMPOSE(trace_of(ring, CMX_COUNT(ring), trace), IN(MAT_OP(a, ta), "pq"),
                     IN(MAT_OP(b, tb), "qr"), IN(MAT_OP(c, tc), "rp"), RESULT(number, trace));
}

CuStatus CuMatrix_TraceMatMatMatMat(CuMatrix a, CuTranspose ta, CuMatrix b, CuTranspose tb,
                                    CuMatrix c, CuTranspose tc, CuMatrix d, CuTranspose td,
                                    double *trace) {
  operand ring[] = {{a, ta}, {b, tb}, {c, tc}, {d, td}};
  return CMX_COMPOSE(trace_of(ring, CMX_COUNT(ring), trace), IN(MAT_OP(a, ta), "pq"),
                     IN(MAT_OP(b, tb), "qr"), IN(MAT_OP(c, tc), "rs"), IN(MAT_OP(d, td), "sp"),
                     RESULT(number, trace));
}
