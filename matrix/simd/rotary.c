// Rotary position embedding. A row's sines and cosines are computed once, for all of its heads.
#include "base/parallel.h"
#include "matrix/simd/number.h"

#if CMX_REAL_BITS == 32
enum { kChunk = 128 };  // the angles that are held at once

typedef double doubles __attribute__((vector_size(VECTOR_BITS / 4)));

// A chunk of a head. With interleaved pairs each column has an angle, negated for the first of a
// pair. Otherwise each pair has one.
typedef struct {
  int64_t first, count;
  _Alignas(vec) real cosines[kChunk], sines[kChunk];
  double frequencies[kChunk];  // in turns for each position
} chunk;

// Returns the frequency at which the next chunk starts.
static double set_frequencies(chunk *c, const cmx_rotary_task *t, double frequency) {
  for (int64_t i = 0; i < cmx_round_up(c->count, kLanes); frequency *= t->ratio) {
    if (t->interleaved) c->frequencies[i++] = -frequency;
    c->frequencies[i++] = frequency;
  }
  return frequency;
}

// Whole turns are removed in double, which leaves from -1/2 to 1/2 of a turn.
static void set_angles(chunk *c, double position) {
  const double rounder = 0x1.8p52;
  for (int64_t i = 0; i < c->count; i += kLanes) {
    doubles all;
    memcpy(&all, c->frequencies + i, sizeof all);
    all *= position;
    const vec turns = __builtin_convertvector(all - (all + rounder - rounder), vec),
              half_turn = pick(turns < 0, -0.5F, 0.5F);
    const vec for_sine = pick(vec_abs(turns) > 0.25F, half_turn - turns, turns);
    vec_store(c->sines + i, kLanes, sine_of_quarter_turn(for_sine, true));
    vec_store(c->cosines + i, kLanes,
              pick(turns == 0, 1, sine_of_quarter_turn(0.25F - vec_abs(turns), true)));
  }
}

// `out` and `in` point to the chunk's first column in a head.
CMX_INLINE void rotate_head(const cmx_rotary_task *t, const chunk *c, span out, span in) {
  if (t->interleaved) {
    FOR_EACH_VECTOR(0, c->count, {
      const vec x = span_load(in, i, count, 0);
      span_store(out, i, count,
                 x * vec_load(c->cosines + i, kLanes, 0) +
                     vec_swap(x, 1) * vec_load(c->sines + i, kLanes, 0));
    });
    return;
  }
  FOR_EACH_VECTOR(0, c->count, {
    const vec x = span_load(in, i, count, 0), y = span_load(in, t->pairs + i, count, 0),
              cosine = vec_load(c->cosines + i, kLanes, 0),
              sine = vec_load(c->sines + i, kLanes, 0);
    span_store(out, i, count, x * cosine - y * sine);
    span_store(out, t->pairs + i, count, x * sine + y * cosine);
  });
}

static void rotate_row(const cmx_rotary_task *t, const chunk *c, int64_t row) {
  const int64_t head = t->in.cols / t->heads, rotated = 2 * t->pairs,
                size = cmx_dtype_size(t->in.dtype);
  for (int64_t col = c->first; col < t->in.cols; col += head) {
    const span out = span_of_row(&t->out, row, col), in = span_of_row(&t->in, row, col);
    span_is_native(in) ? rotate_head(t, c, span_native(out), span_native(in))
                       : rotate_head(t, c, out, in);
    if (c->first == 0 && rotated < head && out.data != in.data)
      memcpy(out.data + rotated * size, in.data + rotated * size,
             (size_t)((head - rotated) * size));
  }
}

static void rotate_rows(void *context, int64_t first, int64_t last) {
  const cmx_rotary_task t = *(const cmx_rotary_task *)context;
  const int64_t angles = t.interleaved ? 2 * t.pairs : t.pairs;
  double frequency = 1 / (2 * M_PI);
  chunk c;
  for (c.first = 0; c.first < angles; c.first += kChunk) {
    c.count = cmx_min(kChunk, angles - c.first);
    frequency = set_frequencies(&c, &t, frequency);
    for (int64_t row = first; row < last; row++) {
      set_angles(&c, *(const int32_t *)cmx_view_at(&t.positions, 0, row));
      rotate_row(&t, &c, row);
    }
  }
}

CuStatus CMX_SIMD(rotary)(const cmx_rotary_task *task) {
  cmx_parallel_for(task->in.rows, 2 * task->in.rows * task->in.cols, rotate_rows, (void *)task);
  return kCuOk;
}
#else
CuStatus CMX_SIMD(rotary)(CMX_UNUSED const cmx_rotary_task *task) {
  __builtin_unreachable();  // the rules refuse double
}
#endif
