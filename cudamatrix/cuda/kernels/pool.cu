// Pooling: reductions over parts of each row, which are groups or ranges of columns. A part gets
// one thread, or several lanes of a warp if the parts are long. Rows that fit are staged in shared
// memory, and longer rows are read directly from global memory.
#include "base/task/index.h"
#include "cudamatrix/cuda/kernels/common/number.cuh"
#include "cudamatrix/cuda/kernels/common/staging.cuh"

namespace cmx {
namespace {

constexpr int kRun = 16;  // values that are summed in the element type before adding to a double

template <class T>
struct Pool {
  Operand<T> out, a;
  cmx_indexes indexes;
  int64_t rows, cols, parts;
  int lanes, rows_per_block;  // `lanes` is the threads per part
  T alpha;
  cmx_index_alarm alarm;

  template <cmx_reduction kFormula, int kUnrolled>
  __device__ static T fold_run(const T *from, int64_t step, int count, T peak, T factor) {
    constexpr cmx_fold kFold = cmx_fold_of(kFormula);
    T total = T(cmx_fold_start(kFold));
#pragma unroll kUnrolled
    for (int i = 0; i < count; i++)
      total = cmx_fold_terms(kFold, total, term_of<kFormula>(from[i * step], peak, factor));
    return total;
  }

  template <cmx_reduction kFormula, bool kStaged>
  __device__ T fold(const T *from, int64_t left, T peak, T factor) const {
    constexpr cmx_fold kFold = cmx_fold_of(kFormula);
    const int64_t step = kStaged ? lanes : lanes * a.col_step;
    if (kStaged && lanes == 1 && left <= kRun)  // short enough to need no double
      return fold_run<kFormula, 4>(from, 1, int(left), peak, factor);
    Total<kFold> total;
#pragma unroll 1
    for (; left > 0; left -= kRun, from += kRun * step) {
      const int count = int(cmx_min(left, kRun));
      total.absorb({fold_run < kFormula, kStaged ? 2 : 8 > (from, step, count, peak, factor)});
    }
    if (lanes > 1) total.pool(lanes);
    return T(total.value);
  }

  // All 32 lanes of a warp must call this together. `elements` is the start of the row.
  template <cmx_reduction kFormula, bool kStaged>
  __device__ void reduce(const T *elements, int64_t row, int64_t part, bool exists) const {
    const int lane = threadIdx.y & (lanes - 1);
    const cmx_entry e = cmx_entry_at(&indexes, part);
    const int64_t count = exists && e.validity == kCmxIndexValid
                              ? (e.second - e.first - lane + lanes - 1) >> (__ffs(lanes) - 1)
                              : 0;
    const T *from = elements + (e.first + lane) * (kStaged ? 1 : a.col_step);
    constexpr CuDtype kType = sizeof(T) == 4 ? kCuFloat : kCuDouble;
    T peak = 0, scale = 1;
    if constexpr (cmx_reduction_needs_max(kFormula)) {
      peak = T(cmx_clamp_max(
          kFormula, fold<cmx_max_reduction_for(kFormula), kStaged>(from, count, 0, alpha), kType));
    }
    T total = fold<kFormula, kStaged>(from, count, peak, alpha);
    if constexpr (kFormula == kCmxReduceNorm2) {
      if (exists) scale = T(cmx_scale_for_squares(total, kType));
      if (__any_sync(~0U, scale != 1)) total = fold<kFormula, kStaged>(from, count, peak, scale);
    }
    if (lane != 0 || !exists) return;
    if (e.validity == kCmxOutOfRange) return raise_alarm(alarm, row == 0);
    const T result = result_of<kFormula>(total, alpha, peak);
    out.data[row * out.row_step + part] = scale == 1 ? result : result / scale;
  }
};

#if __CUDA_ARCH__ == 750
constexpr int kStagedBlocksPerSm = 2;  // a Turing SM holds only 1024 threads
#else
constexpr int kStagedBlocksPerSm = 3;
#endif

template <cmx_reduction kFormula, class T>
__global__ __launch_bounds__(512, kStagedBlocksPerSm) void pool_staged(
    const __grid_constant__ Pool<T> p) {
  grid_dependency_wait();
  const int64_t top = int64_t(blockIdx.x) * p.rows_per_block;
  const unsigned rows = unsigned(cmx_min(p.rows_per_block, p.rows - top)),
                 parts = unsigned(p.parts);
  const T *staged = stage_rows(p.a, top, rows, int(p.cols));
  const int shift = __ffs(p.lanes) - 1, step = int(staged_step<T>(p.cols));
  for (unsigned first = 0; first < rows * parts; first += blockDim.y >> shift) {
    const unsigned item = first + (threadIdx.y >> shift), row = item / parts;
    p.template reduce<kFormula, true>(staged + row * step, top + row, item - row * parts,
                                      row < rows);
  }
}

template <cmx_reduction kFormula, class T>
__global__ void pool_directly(const __grid_constant__ Pool<T> p) {
  grid_dependency_wait();
  const uint64_t item = (uint64_t(blockIdx.x) * blockDim.y + threadIdx.y) >> (__ffs(p.lanes) - 1);
  const int64_t row = item / uint64_t(p.parts);
  p.template reduce<kFormula, false>(p.a.at(row, 0), row, item - row * p.parts, row < p.rows);
}

template <cmx_reduction kFormula, class T>
cudaError_t pool(const Target &target, const cmx_pool_task &task) {
  constexpr int kThreads = 256, kStagedBytesPerBlock = 16 << 10, kMaxStagedParts = 1 << 16;
  const int64_t rows = task.in.rows, cols = task.in.cols, parts = task.out.cols;
  const int64_t row_bytes = staged_step<T>(cols) * sizeof(T);
  const bool staged = cols > 0 && row_bytes <= kMaxStagedBytes && parts <= kMaxStagedParts;
  const int lanes = power_of_two_covering(cmx_ceil_div(cols, parts * (staged ? kRun : 4)), kWarp);
  const int rows_per_block = staged ? int(cmx_clamp(rows / (4 * target.gpu->processors), 1,
                                                    cmx_ceil_div(kStagedBytesPerBlock, row_bytes)))
                                    : 1;
  const Pool<T> p = {
      Operand<T>(task.out), Operand<T>(task.in), CMX_INDEXES_OF(&task), rows, cols, parts, lanes,
      rows_per_block,       T(task.alpha),       target.alarm};
  if (staged)
    return launch_staged<64>(target, cmx_ceil_div(rows, rows_per_block), rows_per_block * row_bytes,
                             pool_staged<kFormula, T>, p);
  return launch(target, {cmx_ceil_div(rows * parts * lanes, kThreads), dim3(1, kThreads)},
                pool_directly<kFormula, T>, p);
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_pool(const cmx_cuda_target *target, const cmx_pool_task *task) {
  return cmx::with_real(task->in.dtype, [&](auto real) {
#define LAUNCH(name)                     \
  if (task->formula == kCmxReduce##name) \
    return cmx::pool<kCmxReduce##name, decltype(real)>(*target, *task);
    CMX_POOLED_REDUCTIONS(LAUNCH)
#undef LAUNCH
    return cudaErrorInvalidValue;
  });
}
