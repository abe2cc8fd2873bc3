// Maps in which a thread takes a few columns and loops down the rows. It loads broadcast inputs
// only once, and accumulates column sums in registers. Each iteration handles a square register
// tile, which can be loaded with vectorized accesses in either layout, so a transposed input needs
// no shared memory.
//
// The rows are split among blocks, in parts short enough to be summed accurately in the element
// type. The partial sums are added in double, by a second kernel if there are several parts.
#include <algorithm>

#include "cudamatrix/cuda/kernels/common/number.cuh"

namespace cmx {
namespace {

constexpr int kThreads = 256;

// The destinations of the column sums, as a kernel's argument.
template <cmx_map kFormula, int kCount>
struct SumViews {
  cmx_view sums[kCount], first_row;
  int64_t rows;
  double alpha, beta;

  template <int K>
  __device__ void store(int64_t col, Sums<double, K> totals, int first = 0) const {
    cmx_store_sums(kFormula, K, {sums + first, &first_row, rows, alpha, beta}, col, totals.at);
  }
};

template <cmx_map kFormula, class T>
struct ColumnMap {
  using Element = T;
  using Number = std::conditional_t<cmx_map_needs_double(kFormula), double, Widened<T>>;
  static constexpr int kInputs = cmx_arity_of(kFormula).inputs, kSums = cmx_arity_of(kFormula).sums;
  static constexpr int kOutputs = cmx_arity_of(kFormula).outputs;
  static constexpr int kRowInputs = kInputs - cmx_arity_of(kFormula).broadcast;
  static constexpr int kSumSlots = kSums > 0 ? kSums : 1,
                       kOutputSlots = kOutputs > 0 ? kOutputs : 1;
  // A formula with many inputs has registers for only half a pack of each.
  static constexpr bool kManyInputs = kInputs > 4;
  static constexpr int N =
      kPackSize<std::conditional_t<kSums == 0, T, Widened<T>>> / (kManyInputs ? 2 : 1);
  static constexpr int kTileRows = kManyInputs ? 1 : kPackSize<T>;
  static constexpr int kAcross = kManyInputs || cmx_map_needs_double(kFormula) ? 32 : 16;
  static constexpr int kBlocksPerSm = cmx_map_transposes(kFormula) ? 2
                                      : kManyInputs && kSums > 0   ? 3
                                                                   : 4;
  // Where the final reduction is costly, the grid is one wave of blocks and each thread takes more
  // rows.
  static constexpr bool kOneWave = kSums > 0 && kRowInputs < kInputs;
  // For a symmetric formula of a matrix and its transpose, only the tiles on and below the diagonal
  // are computed, and those below count twice.
  static constexpr bool kLower = cmx_map_is_symmetric(kFormula);
  using Totals = Sums<double, kSumSlots>;
  using Targets = SumViews<kFormula, kSumSlots>;

  Input<T, N> inputs[kInputs];
  Operand<T, N> outputs[kOutputSlots];
  int64_t rows, cols;
  Number alpha, beta;
  bool transposed;   // the first input is stored transposed
  double *partials;  // [part][sum][column]

  __device__ void load(Pack<T, N> (&to)[kTileRows][kInputs], int64_t row, int64_t col,
                       int count) const {
    const int depth = int(cmx_min(kTileRows, rows - row));
#pragma unroll
    for (int d = 0; d < kTileRows; d++) {
#pragma unroll
      for (int k = 0; k < kRowInputs; k++) {
        const bool across = cmx_map_transposes(kFormula) && k == 0 && transposed;
        const Spot spot = pack_of_tile(row, col, depth, count, d, across);
        to[d][k] = kManyInputs ? inputs[k].load_by_cases(spot) : inputs[k].load(spot);
      }
    }
  }

  // Keeps 16-bit packs in 32-bit registers. Otherwise the compiler unpacks each one as soon as it
  // is loaded, and so stalls before issuing the next load.
  __device__ static void keep_in_words(Pack<T, N> (&packs)[kTileRows][kInputs]) {
#pragma unroll
    for (int n = 0; n < kTileRows * kRowInputs; n++) {
      auto words = bit_cast<Pack<uint32_t, N / 2>>(packs[n / kRowInputs][n % kRowInputs]);
#pragma unroll
      for (int i = 0; i < N / 2; i++) asm volatile("mov.b32 %0, %0;" : "+r"(words.at[i]));
      packs[n / kRowInputs][n % kRowInputs] = bit_cast<Pack<T, N>>(words);
    }
  }

  __device__ static void transpose_first(Pack<T, N> (&tile)[kTileRows][kInputs]) {
#pragma unroll
    for (int n = 0; n < N * N; n++) {
      T &below = tile[n / N][0].at[n % N], &above = tile[n % N][0].at[n / N];
      const T held = below;
      if (n / N > n % N) below = above, above = held;
    }
  }

  __device__ void step(Number (&sums)[N][kSumSlots], Pack<T, N> (&from)[kTileRows][kInputs],
                       int64_t row, int64_t col, int count) const {
    load(from, row, col, count);
    if constexpr (cmx_map_transposes(kFormula)) {
      if constexpr (sizeof(T) == 2) keep_in_words(from);
      if (transposed) transpose_first(from);
    }
#pragma unroll
    for (int d = 0; d < kTileRows; d++) {
      if (row + d >= rows) break;
      Pack<T, N> to[kOutputSlots];
#pragma unroll
      for (int i = 0; i < N; i++) {
        Number in[kInputs], out[kOutputs + kSums];
#pragma unroll
        for (int k = 0; k < kInputs; k++) in[k] = Widened<T>(from[k < kRowInputs ? d : 0][k].at[i]);
        evaluate<kFormula>(out, in, alpha, beta);
#pragma unroll
        for (int k = 0; k < kOutputs + kSums; k++) {
          if (k < kOutputs) to[k].at[i] = T(out[k]);
          if (k >= kOutputs) sums[i][k - kOutputs] += (kLower && row > col ? 2 : 1) * out[k];
        }
      }
#pragma unroll
      for (int k = 0; k < kOutputs; k++) {
        if (outputs[k].data != nullptr) outputs[k].store({row + d, col, count}, to[k]);
      }
    }
  }
};

template <class W>
__global__ __launch_bounds__(kThreads, resident_blocks(W::kBlocksPerSm)) void map_columns(
    const __grid_constant__ W w, const __grid_constant__ typename W::Targets to) {
  grid_dependency_wait();
  const int64_t col = (int64_t(blockIdx.x) * blockDim.x + threadIdx.x) * W::N;
  const int count = int(cmx_clamp(w.cols - col, 0, W::N));
  Pack<typename W::Element, W::N> from[W::kTileRows][W::kInputs];
#pragma unroll
  for (int k = W::kRowInputs; k < W::kInputs; k++) from[0][k] = w.inputs[k].load({0, col, count});
  typename W::Number sums[W::N][W::kSumSlots] = {};
  const int64_t stride = int64_t(gridDim.y) * blockDim.y * W::kTileRows;
#pragma unroll 1
  for (int64_t row = (blockIdx.y * blockDim.y + threadIdx.y) * W::kTileRows;
       row < w.rows && count > 0; row += stride) {
    if (W::kLower && row < col) continue;
    w.step(sums, from, row, col, count);
  }
  if constexpr (W::kSums > 0) {
#pragma unroll
    for (int i = 0; i < W::N; i++) {
      typename W::Totals totals;
#pragma unroll
      for (int k = 0; k < W::kSums; k++) totals.at[k] = sums[i][k];
      totals = Team<typename W::Totals>().reduce_again(totals);
      if (threadIdx.y != min(i, blockDim.y - 1) || i >= count) continue;
      if (w.partials == nullptr) to.store(col + i, totals);
#pragma unroll
      for (int k = 0; k < W::kSums && w.partials != nullptr; k++)
        w.partials[(int64_t(blockIdx.y) * W::kSums + k) * w.cols + col + i] = totals.at[k];
    }
  }
}

// Adds the partial sums. A block does kSumsPerBlock of the formula's sums, for its columns.
template <class W, int kSumsPerBlock>
__global__ __launch_bounds__(kThreads) void add_parts(const double *partials, int parts,
                                                      int64_t cols,
                                                      const __grid_constant__
                                                      typename W::Targets to) {
  grid_dependency_wait();
  const int64_t col = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  const int first = blockIdx.y * kSumsPerBlock;
  Sums<double, kSumsPerBlock> totals;
  for (int part = threadIdx.y; part < parts && col < cols; part += blockDim.y) {
#pragma unroll
    for (int k = 0; k < kSumsPerBlock; k++)
      totals.at[k] += partials[(int64_t(part) * W::kSums + first + k) * cols + col];
  }
  totals = Team<decltype(totals)>().reduce(totals);
  if (threadIdx.y == 0 && col < cols) to.store(col, totals, first);
}

// Without sums or broadcast inputs, a thread gains nothing from more than one tile.
template <class W>
Grid plan(const Target &target, int64_t rows, int64_t cols) {
  constexpr int kTargetBlocksPerSm = W::kOneWave ? W::kBlocksPerSm : 8,
                kMaxRowsPerThread = W::kOneWave    ? 128
                                    : W::kSums > 0 ? 32
                                                   : 8,
                kStepsWorthALaunch = 4;
  // With few rows most threads of a tall block would idle, so each takes whole columns.
  const bool is_flat = rows <= kStepsWorthALaunch * W::kTileRows &&
                       cols >= kThreads * W::N * target.gpu->processors / 8;
  const int across =
      is_flat ? kThreads : power_of_two_covering(cmx_ceil_div(cols, W::N), W::kAcross);
  const dim3 block(across, kThreads / across);
  const int64_t blocks = cmx_ceil_div(cols, across * W::N),
                steps = cmx_ceil_div(rows, block.y * W::kTileRows);
  int64_t parts = steps;
  if (W::kSums > 0 || W::kRowInputs < W::kInputs)
    parts = cmx_clamp(kTargetBlocksPerSm * target.gpu->processors / blocks,
                      cmx_ceil_div(steps * W::kTileRows, kMaxRowsPerThread), steps);
  if (W::kSums > 0 && steps <= kStepsWorthALaunch) parts = 1;
  return {blocks, block, int(cmx_clamp(parts, 1, kMaxParts)), false,
          W::kSums > 0 ? Team<typename W::Totals>::shared_bytes(block) : 0};
}

template <cmx_map kFormula, class T>
cudaError_t launch_columns(const Target &target, const cmx_map_task &task,
                           const cmx_map_layout &map) {
  using W = ColumnMap<kFormula, T>;
  using Number = typename W::Number;
  const bool transposed = cmx_map_transposes(kFormula) && cmx_view_is_transposed(&map.inputs[0]);
  W w = {{}, {}, map.rows, map.cols, Number(task.alpha), Number(task.beta), transposed, nullptr};
  for (int k = 0; k < W::kInputs; k++)
    w.inputs[k] =
        Input<T, W::N>(k == 0 && transposed ? cmx_view_transposed(map.inputs[k]) : map.inputs[k]);
  for (int k = 0; k < W::kOutputs; k++) w.outputs[k] = Operand<T, W::N>(map.outputs[k]);
  typename W::Targets to = {{}, map.inputs[W::kInputs - 1], map.rows, task.alpha, task.beta};
  std::copy_n(map.sums, W::kSums, to.sums);

  const Grid grid = plan<W>(target, map.rows, map.cols);
  Scratch<double> partials(target);
  if (W::kSums > 0 && grid.parts > 1)
    CMX_CUDA_TRY(partials.allocate(grid.parts * W::kSums * map.cols));
  w.partials = partials.data();
  CMX_CUDA_TRY(launch(target, grid, map_columns<W>, w, to));
  if constexpr (W::kSums > 0) {
    constexpr int kSumsPerBlock = cmx_map_joins_sums(kFormula) ? W::kSums : 1;
    const int across = power_of_two_covering(map.cols / 64, 8);  // fewer columns mean more parts
    const dim3 block(across, kThreads / across);
    const Grid merge = {cmx_ceil_div(map.cols, block.x), block, W::kSums / kSumsPerBlock, false,
                        Team<Sums<double, kSumsPerBlock>>::shared_bytes(block)};
    if (grid.parts > 1)
      return launch(target, merge, add_parts<W, kSumsPerBlock>, w.partials, grid.parts, map.cols,
                    to);
  }
  return cudaSuccess;
}

template <cmx_map kFormula>
cudaError_t launch_if_supported(const Target &target, const cmx_map_task &task,
                                const cmx_map_layout &map) {
  constexpr cmx_arity kArity = cmx_arity_of(kFormula);
  if constexpr (kArity.sums > 0 || kArity.broadcast > 0 || cmx_map_transposes(kFormula)) {
    constexpr bool kTakes16Bit =
        cmx_sums_take_16bit(kFormula) || cmx_map_transposes_16bit(kFormula);
    return with_stored<kTakes16Bit>(cmx_map_subject(&task)->dtype, [&](auto stored) {
      return launch_columns<kFormula, decltype(stored)>(target, task, map);
    });
  }
  return cudaErrorInvalidValue;
}

}  // namespace

cudaError_t map_by_columns(const Target &target, const cmx_map_task &task,
                           const cmx_map_layout &map) {
  return with_formula(task.formula, [&](auto formula) {
    return launch_if_supported<decltype(formula)::value>(target, task, map);
  });
}

}  // namespace cmx
