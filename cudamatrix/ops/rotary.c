// Turns the options of CuMatrix_RotaryEmbedding into a task.
#include "cumatrix/rotary.h"

#include "cudamatrix/run/submit.h"

static CuStatus rotate(cmx_rotary_task *t, const CuRotaryOptions *o) {
  const double base = o->base != 0 ? o->base : 10000;
  if (o->heads < 0 || o->rotary_dim < 0 || o->rotary_dim % 2 != 0) {
    return cmx_fail(kCuErrorArgument,
                    "heads and rotary_dim must not be negative, and rotary_dim must be even");
  }
  if (!(base >= 1 && isfinite(base)))
    return cmx_fail(kCuErrorArgument, "base must be finite, and at least 1");
  CMX_TRY(cmx_check(t));
  t->heads = cmx_max(1, o->heads);
  const int64_t head = t->in.cols / t->heads, rotated = o->rotary_dim != 0 ? o->rotary_dim : head;
  const char *rule = t->in.cols % t->heads != 0 ? "the columns must be a multiple of heads"
                     : rotated > head           ? "rotary_dim must not exceed a head's columns"
                     : rotated % 2 != 0 ? "a head with an odd number of columns needs a rotary_dim"
                                        : NULL;
  if (rule != NULL) return cmx_fail(kCuErrorShape, "%s", rule);
  t->pairs = rotated / 2;
  t->ratio = pow(base, -1 / (double)cmx_max(1, t->pairs));
  t->interleaved = o->interleaved;
  return cmx_dispatch(t);
}

CuStatus CuMatrix_RotaryEmbedding(CuMatrix dst, CuMatrix src, CuVector positions,
                                  const CuRotaryOptions *options) {
  const CuRotaryOptions o = options != NULL ? *options : (CuRotaryOptions){0};
  cmx_rotary_task task = {.out = MAT(dst), .in = MAT(src), .positions = VEC(positions)};
  return CMX_OPERATION(__func__, &task, rotate(&task, &o));
}
