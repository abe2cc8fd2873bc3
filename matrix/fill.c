// Fills on the host: with a constant, an integer sequence or the DCT basis.
#include "base/task/fft.h"
#include "base/task/map.h"
#include "matrix/blocks.h"
#include "matrix/cpu.h"
#include "matrix/short-vectors.h"

enum { kShortRow = 256 };  // bytes

typedef struct {
  cmx_view out;
  double value;
  cmx_pattern pattern;  // the value in the output's type, repeated
} fill_job;

// Each case has a constant size, so it compiles to one store.
CMX_INLINE void fill_element(char *to, const cmx_pattern *pattern, int64_t size) {
  switch (size) {
    case 1: memcpy(to, pattern, 1); break;
    case 2: memcpy(to, pattern, 2); break;
    case 4: memcpy(to, pattern, 4); break;
    case 8: memcpy(to, pattern, 8); break;
    default: memcpy(to, pattern, 16); break;
  }
}

static bool has_real_rows(const cmx_view *v) {
  return v->col_step == 1 && (kCmxArithmeticTypes >> v->dtype & 1);
}

static void fill_block(const void *context, cmx_block block) {
  const fill_job *job = context;
  const cmx_pattern pattern = job->pattern;
  const int64_t size = cmx_dtype_size(job->out.dtype);
  const int64_t step = job->out.col_step * size;
  const int64_t end = block.cols * step;
  const int64_t chunk = sizeof pattern;
  for (int64_t row = block.row; row < block.row + block.rows; row++) {
    char *to = cmx_view_at(&job->out, row, block.col);
    int64_t at = 0;
    if (step == size && (pattern.words[0] | pattern.words[1]) == 0 && end > kShortRow) {
      memset(to, 0, (size_t)end);
      continue;
    }
    if (has_real_rows(&job->out)) {
      cmx_kernels_for(job->out.dtype)->fill_run(to, block.cols, job->value);
      continue;
    }
    if (step == size) {
#pragma GCC unroll 8
      for (; at <= end - chunk; at += chunk) memcpy(to + at, &pattern, sizeof pattern);
    }
    for (; at < end; at += step) fill_element(to + at, &pattern, size);
  }
}

__attribute__((noinline)) static CuStatus fill_in_blocks(const cmx_fill_task *task) {
  const cmx_view *out = &task->out;
  fill_job job = {*out, task->value, cmx_pattern_of(task->value, out->dtype)};
  cmx_view_join_rows(&job.out, NULL);
  cmx_for_each_block(job.out.rows, job.out.cols, kCmxBlockElements, 1, fill_block, &job);
  return kCuOk;
}

CuStatus cmx_cpu_fill(const cmx_fill_task *task) {
  return cmx_run_if_short(fill, task) ? kCuOk : fill_in_blocks(task);
}

typedef uint32_t four_integers __attribute__((vector_size(16)));

static void count_row(const cmx_count_task *task, int64_t row, cmx_block block) {
  const uint32_t kept = task->adds ? UINT32_MAX : 0, rise = (uint32_t)task->rise;
  const uint32_t base = (uint32_t)task->start + rise * (uint32_t)block.col;
  const int64_t step = task->out.col_step;
  uint32_t *v = (uint32_t *)task->out.data + row * task->out.row_step + block.col * step;
  int64_t i = 0;
  for (four_integers added = base + rise * (four_integers){0, 1, 2, 3};
       step == 1 && i + 4 <= block.cols; i += 4, added += 4 * rise) {
    four_integers four = {0};
    if (kept != 0) memcpy(&four, v + i, sizeof four);
    four += added;
    memcpy(v + i, &four, sizeof four);
  }
  for (; i < block.cols; i++) v[i * step] = (v[i * step] & kept) + base + rise * (uint32_t)i;
}

static void count_block(const void *task, cmx_block block) {
  for (int64_t row = block.row; row < block.row + block.rows; row++) count_row(task, row, block);
}

CuStatus cmx_cpu_count(const cmx_count_task *task) {
  cmx_for_each_block(task->out.rows, task->out.cols, kCmxBlockElements, 1, count_block, task);
  return kCuOk;
}

// Each basis vector is even or odd about its middle.
CuStatus cmx_cpu_cosines(const cmx_cosines_task *task) {
  const cmx_view *out = &task->out;
  for (int64_t k = 0; k < out->rows; k++) {
    for (int64_t n = 0; 2 * n < out->cols; n++) {
      const double x = cmx_cosine_at(k, n, out->cols);
      cmx_view_set(out, k, out->cols - 1 - n, k % 2 == 0 ? x : 0 - x);
      cmx_view_set(out, k, n, x);
    }
  }
  return kCuOk;
}
