// Copies on the host. It uses memcpy where possible, the SIMD kernels between floating types, and a
// scalar loop for the rest.
#include "matrix/blocks.h"
#include "matrix/cpu.h"
#include "matrix/short-vectors.h"

// A transposing copy works in near-square blocks, so that both sides use whole cache lines.
enum { kTransposedBlockCols = 128 };

typedef struct {
  cmx_view to, from;
} copy_job;

// Where `size` is a constant, memcpy becomes one load and one store.
CMX_INLINE void copy_elements_of(const cmx_view *to, const cmx_view *from, int64_t size) {
  const int64_t cols = to->cols, to_step = to->col_step * size, from_step = from->col_step * size;
  for (int64_t row = 0; row < to->rows; row++) {
    char *target = cmx_view_at(to, row, 0);
    const char *source = cmx_view_at(from, row, 0);
    for (int64_t col = 0; col < cols; col++)
      memcpy(target + col * to_step, source + col * from_step, (size_t)size);
  }
}

static void copy_elements(const cmx_view *to, const cmx_view *from) {
  switch (cmx_dtype_size(to->dtype)) {
    case 1: copy_elements_of(to, from, 1); break;
    case 2: copy_elements_of(to, from, 2); break;
    case 4: copy_elements_of(to, from, 4); break;
    case 8: copy_elements_of(to, from, 8); break;
    default: copy_elements_of(to, from, sizeof(CuComplex));
  }
}

static void convert_elements(const cmx_view *to, const cmx_view *from) {
  for (int64_t row = 0; row < to->rows; row++) {
    for (int64_t col = 0; col < to->cols; col++)
      cmx_convert(cmx_view_at(to, row, col), to->dtype, cmx_view_at(from, row, col), from->dtype);
  }
}

// This has its own loop because audio is often int16, and is sometimes one channel of several.
static void copy_int16_to_float(const cmx_view *to, const cmx_view *from) {
  enum { kRun = 16 };  // compilers vectorise a loop of constant length
  const int64_t cols = to->cols, to_step = to->col_step, from_step = from->col_step;
  for (int64_t row = 0; row < to->rows; row++) {
    float *target = (float *)cmx_view_at(to, row, 0);
    const int16_t *source = (const int16_t *)cmx_view_at(from, row, 0);
    int64_t col = 0;
    for (; to_step == 1 && from_step == 1 && col + kRun <= cols; col += kRun) {
      for (int i = 0; i < kRun; i++) target[col + i] = source[col + i];
    }
    for (; col < cols; col++) target[col * to_step] = source[col * from_step];
  }
}

// Only the kernels for float convert the 16-bit types in vectors, and they do so exactly.
static void copy_16bit_to_double(const cmx_view *to, const cmx_view *from) {
  enum { kElements = 1024 };
  float floats[kElements];
  const int64_t cols = cmx_min(to->cols, kElements), rows = kElements / cols;
  for (int64_t row = 0; row < to->rows; row += rows) {
    for (int64_t col = 0; col < to->cols; col += cols) {
      const cmx_block b = {row, cmx_min(rows, to->rows - row), col, cmx_min(cols, to->cols - col)};
      const cmx_view source = cmx_view_block(from, b), target = cmx_view_block(to, b),
                     between = cmx_view_tight(floats, b.rows, b.cols, kCuFloat, kCuHost);
      cmx_kernels_for(kCuFloat)->copy_block(&between, &source);
      cmx_kernels_for(kCuDouble)->copy_block(&target, &between);
    }
  }
}

// A call of memcpy for each short row would cost more than the copy.
static bool suits_memcpy(const cmx_view *to, const cmx_view *from) {
  enum { kShortRow = 128 };
  const bool has_kernel = to->dtype == kCuFloat || to->dtype == kCuDouble;
  return to->dtype == from->dtype && to->col_step == 1 && from->col_step == 1 &&
         !(has_kernel && to->cols <= kShortRow);
}

void cmx_copy_block(const cmx_view *to, const cmx_view *from) {
  const int types = 1 << to->dtype | 1 << from->dtype;
  if (suits_memcpy(to, from)) {
    const size_t bytes = (size_t)(to->cols * cmx_dtype_size(to->dtype));
    for (int64_t row = 0; row < to->rows; row++) {
      memcpy(cmx_view_at(to, row, 0), cmx_view_at(from, row, 0), bytes);
    }
  } else if ((types & ~(1 << kCuFloat | 1 << kCuHalf | 1 << kCuBFloat16)) == 0) {
    cmx_kernels_for(kCuFloat)->copy_block(to, from);
  } else if (to->dtype == kCuDouble && cmx_dtype_is_16bit(from->dtype)) {
    copy_16bit_to_double(to, from);
  } else if ((types & ~kCmxArithmeticTypes) == 0) {
    cmx_kernels_for(kCuDouble)->copy_block(to, from);
  } else if (to->dtype == kCuFloat && from->dtype == kCuInt16) {
    copy_int16_to_float(to, from);
  } else if (to->dtype == from->dtype) {
    copy_elements(to, from);
  } else {
    convert_elements(to, from);
  }
}

static void copy_block(const void *context, cmx_block block) {
  const copy_job *job = context;
  const cmx_view to = cmx_view_block(&job->to, block), from = cmx_view_block(&job->from, block);
  cmx_copy_block(&to, &from);
}

CuStatus cmx_cpu_copy(const cmx_copy_task *task) {
  if (cmx_run_if_short(copy, task)) return kCuOk;
  copy_job job = {task->to, task->from};
  cmx_view_order_copy(&job.to, &job.from);
  const bool transposing = cmx_view_is_transposed(&job.from);
  cmx_for_each_block(job.to.rows, job.to.cols,
                     transposing ? kTransposedBlockCols : kCmxBlockElements, 2, copy_block, &job);
  return kCuOk;
}
