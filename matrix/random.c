#include "base/random.h"

#include "matrix/blocks.h"
#include "matrix/cpu.h"

enum { kElementCost = 64 };

void cmx_philox(uint32_t bits[4], cmx_random_key key, uint64_t group) {
  uint32_t x0 = (uint32_t)group, x1 = (uint32_t)(group >> 32);
  uint32_t x2 = (uint32_t)key.fill, x3 = (uint32_t)(key.fill >> 32);
  uint32_t k0 = (uint32_t)key.seed, k1 = (uint32_t)(key.seed >> 32);
#pragma GCC unroll 10
  for (int round = 0; round < 10; round++) {
    const uint64_t product0 = (uint64_t)x0 * 0xD2511F53U;
    const uint64_t product2 = (uint64_t)x2 * 0xCD9E8D57U;
    x0 = (uint32_t)(product2 >> 32) ^ x1 ^ k0;
    x1 = (uint32_t)product2;
    x2 = (uint32_t)(product0 >> 32) ^ x3 ^ k1;
    x3 = (uint32_t)product0;
    k0 += 0x9E3779B9U;
    k1 += 0xBB67AE85U;
  }
  bits[0] = x0;
  bits[1] = x1;
  bits[2] = x2;
  bits[3] = x3;
}

// Fills the `count` elements whose places in row-major order begin at `first`.
CMX_INLINE void fill_run(const cmx_task *task, char *to, int64_t first, int64_t count,
                         int64_t size) {
  union {
    float floats[4];
    double doubles[2];
    char bytes[16];
  } values = {{0}};
  const int64_t per_group = (int64_t)sizeof values / size;
  for (int64_t i = 0; i < count; i++) {
    const int64_t in_group = (first + i) % per_group;
    if (i == 0 || in_group == 0) {
      uint32_t bits[4];
      cmx_philox(bits, task->random, (uint64_t)((first + i) / per_group));
      if (size == sizeof(float)) {
        cmx_random_floats(values.floats, bits, task->variant);
      } else {
        cmx_random_doubles(values.doubles, bits, task->variant);
      }
    }
    memcpy(to + i * task->out.col_step * size, values.bytes + in_group * size, (size_t)size);
  }
}

static void fill_block(const void *context, cmx_block block) {
  const cmx_task *task = context;
  for (int64_t row = block.row; row < block.row + block.rows; row++) {
    char *to = cmx_view_at(&task->out, row, block.col);
    const int64_t first = row * task->out.cols + block.col;
    if (task->out.dtype == kCuFloat) {
      fill_run(task, to, first, block.cols, sizeof(float));
    } else {
      fill_run(task, to, first, block.cols, sizeof(double));
    }
  }
}

void cmx_cpu_random(const cmx_task *task) {
  cmx_task job = *task;
  cmx_view_join_rows(&job.out, NULL);
  cmx_for_each_block(job.out.rows, job.out.cols, kCmxBlockElements, kElementCost, fill_block, &job);
}
