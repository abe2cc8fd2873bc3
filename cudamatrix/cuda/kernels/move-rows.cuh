// The kernel of row gathers and of scatters: each item updates one run of the output from the sum
// of some runs of the input. A thread takes several packs of it, because its loads cannot start
// until it has read an index.
//
// A Route's move(item, reports) gives the item's `target` and `count`, and source(move, n) the
// n-th run to add. A count of 0 sets zeros, and a negative one leaves the target alone.
#pragma once

#include "base/task/index.h"
#include "cudamatrix/cuda/kernels/common/16bit.cuh"

namespace cmx {

constexpr int kMoveThreads = 256;

// For each thread. One that adds up several runs has those loads to overlap, and takes fewer.
constexpr int kMovePacks = 4, kSumPacks = 2;

struct Place {
  int64_t row, col;
};

template <class T>
struct RowMoves {
  T *out;
  const T *a;
  int64_t out_step, a_step, items, width;
  unsigned blocks_across;
  cmx_update update;
  Widened<T> alpha;
};

// Every run is whole aligned packs of N. With kCopies, an item is set from at most one run, which
// takes a third of the registers. So it always is in 16 bits: see base/task/16bit.h.
template <class T, int N, int kPacks, bool kCopies, class Route>
__global__ __launch_bounds__(kMoveThreads) void move_rows(RowMoves<T> m,
                                                          const __grid_constant__ Route route) {
  using Word = Pack<T, N>;
  using Number = Widened<T>;
  grid_dependency_wait();
  const int64_t item = int64_t(blockIdx.x / m.blocks_across) * blockDim.y + threadIdx.y;
  const int hop = blockDim.x * N;
  const int64_t col = int64_t(blockIdx.x % m.blocks_across) * kPacks * hop + threadIdx.x * N;
  if (item >= m.items || col >= m.width) return;
  const auto move = route.move(item, col == 0);
  if (move.count < 0) return;
  const int left = int(cmx_min(m.width - col, kPacks * hop));
  const auto load = [&](Word(&into)[kPacks], const T *from) {
#pragma unroll
    for (int p = 0; p < kPacks; p++)
      into[p] = p * hop < left ? *reinterpret_cast<const Word *>(from + p * hop) : Word{};
  };
  const auto source = [&](int64_t n) {
    const Place from = route.source(move, n);
    return m.a + from.row * m.a_step + from.col + col;
  };
  T *to = m.out + move.target.row * m.out_step + move.target.col + col;
  Word old[kPacks] = {}, sum[kPacks] = {};
  const cmx_update update = kCopies ? kCmxSet : m.update;
  if (update != kCmxSet) load(old, to);
  if (move.count > 0) load(sum, source(0));
#pragma unroll 3
  for (int64_t n = 1; n < move.count && !kCopies && sizeof(T) > 2; n++) {
    Word more[kPacks];
    load(more, source(n));
#pragma unroll
    for (int i = 0; i < kPacks * N; i++)
      sum[i / N].at[i % N] = Number(sum[i / N].at[i % N]) + Number(more[i / N].at[i % N]);
  }
#pragma unroll
  for (int p = 0; p < kPacks; p++) {
#pragma unroll
    for (int i = 0; i < N; i++) {
      const Number x = sum[p].at[i], before = old[p].at[i];
      if (update != kCmxSet) sum[p].at[i] = update == kCmxAdd ? before + m.alpha * x : before * x;
    }
    if (p * hop < left) *reinterpret_cast<Word *>(to + p * hop) = sum[p];
  }
}

template <class T, int N, int kPacks, bool kCopies, class Route>
cudaError_t launch_moves_as(const Target &target, const cmx_move_task &task, int64_t items,
                            int64_t width, const Route &route) {
  // Too few threads side by side would write a short run in pieces that the memory is slow with.
  const int64_t side_by_side = N == 1 ? cmx_min(cmx_ceil_div(width, 2), 8)
                                      : cmx_min(width / N, kCopies ? 8 : 4),
                threads = cmx_max(cmx_ceil_div(width, kPacks * N), side_by_side);
  const int across = power_of_two_covering(threads, kMoveThreads);
  const RowMoves<T> m = {reinterpret_cast<T *>(task.to.data),
                         reinterpret_cast<T *>(task.from.data),
                         task.to.row_step,
                         task.from.row_step,
                         items,
                         width,
                         unsigned(cmx_ceil_div(threads, across)),
                         task.update,
                         Widened<T>(task.alpha)};
  const dim3 block(across, kMoveThreads / across);
  return launch(target, {cmx_ceil_div(items, block.y) * m.blocks_across, block},
                move_rows<T, N, kPacks, kCopies, Route>, m, route);
}

// Runs start at multiples of their width in both operands.
template <int kPacks, class Route>
cudaError_t launch_moves(const Target &target, const cmx_move_task &task, int64_t items,
                         int64_t width, const Route &route) {
  return with_stored<kPacks == kMovePacks>(task.from.dtype, [&](auto real) {
    using T = decltype(real);
    constexpr int N = kPackSize<T>;
    const bool packed =
        width % N == 0 && Operand<T>(task.to).aligned && Operand<T>(task.from).aligned;
    const auto launch_as = [&](auto copies) {
      constexpr bool kCopies = decltype(copies)::value;
      const auto launcher = packed           ? launch_moves_as<T, N, kPacks, kCopies, Route>
                            : width <= kWarp ? launch_moves_as<T, 1, kPacks, kCopies, Route>
                                             : launch_moves_as<T, 1, kPacks * N, kCopies, Route>;
      return launcher(target, task, items, width, route);
    };
    if constexpr (kPacks == kMovePacks) {
      if (task.update == kCmxSet) return launch_as(std::true_type());
    }
    return launch_as(std::false_type());
  });
}

}  // namespace cmx
