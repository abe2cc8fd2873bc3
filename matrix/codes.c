// Encodes and decodes compressed matrices on the host.
#include "base/task/codes.h"

#include "base/parallel.h"
#include "matrix/cpu.h"

static void convert_rows(void *context, int64_t first, int64_t last) {
  const cmx_code_task *task = context;
  const cmx_coding coding = task->coding;
  const bool to_codes = task->encodes, wide = coding.count > 1 << 8;
  const cmx_view codes = to_codes ? task->to : task->from, plain = to_codes ? task->from : task->to;
  for (int64_t row = first; row < last; row++) {
    uint8_t *bytes = (uint8_t *)cmx_view_at(&codes, row, 0);
    uint16_t *words = (uint16_t *)bytes;
    for (int64_t col = 0; col < plain.cols; col++) {
      if (!to_codes) {
        cmx_view_set(&plain, row, col, cmx_decode(&coding, wide ? words[col] : bytes[col]));
      } else if (wide) {
        words[col] = (uint16_t)cmx_encode(&coding, cmx_view_get(&plain, row, col));
      } else {
        bytes[col] = (uint8_t)cmx_encode(&coding, cmx_view_get(&plain, row, col));
      }
    }
  }
}

CuStatus cmx_cpu_code(const cmx_code_task *task) {
  cmx_parallel_for(task->to.rows, 4 * task->to.rows * task->to.cols, convert_rows, (void *)task);
  return kCuOk;
}
