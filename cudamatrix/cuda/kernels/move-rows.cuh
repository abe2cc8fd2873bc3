// The kernel for row gathers and for scatters. Each work item updates one segment of an output row
// from the sum of some segments of input rows. A thread takes several packs of the segment, to
// amortise the latency of the index that it must read first.
//
// A Mapping says what each item does. move(item, reports) gives the item's `target` and its `count`
// of sources, and reports a bad index if `reports` is set. source(move, n) gives the n-th segment
// to add. A count of 0 means zeros, and a negative count leaves the target unchanged.
#pragma once

#include "base/task/index.h"
#include "cudamatrix/cuda/kernels/common/16bit.cuh"

namespace cmx {

constexpr int kMoveThreads = 256;

// Packs per thread. A thread that sums several segments can overlap those loads, and so needs fewer
// packs.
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

// Every segment consists of whole, aligned packs of N. With kCopies, an item is set from at most
// one segment, which takes a third of the registers. A 16-bit item never has more than one source:
// see base/task/16bit.h.
template <class T, int N, int kPacks, bool kCopies, class Mapping>
__global__ __launch_bounds__(kMoveThreads) void move_rows(RowMoves<T> m,
                                                          const __grid_constant__ Mapping mapping) {
  using Word = Pack<T, N>;
  using Number = Widened<T>;
  grid_dependency_wait();
  const int64_t item = int64_t(blockIdx.x / m.blocks_across) * blockDim.y + threadIdx.y;
  const int stride = blockDim.x * N;
  const int64_t col = int64_t(blockIdx.x % m.blocks_across) * kPacks * stride + threadIdx.x * N;
  if (item >= m.items || col >= m.width) return;
  const auto move = mapping.move(item, col == 0);
  if (move.count < 0) return;
  const int left = int(cmx_min(m.width - col, kPacks * stride));
  const auto load = [&](Word(&into)[kPacks], const T *from) {
#pragma unroll
    for (int p = 0; p < kPacks; p++)
      into[p] = p * stride < left ? *reinterpret_cast<const Word *>(from + p * stride) : Word{};
  };
  const auto source = [&](int64_t n) {
    const Place from = mapping.source(move, n);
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
    if (p * stride < left) *reinterpret_cast<Word *>(to + p * stride) = sum[p];
  }
}

template <class T, int N, int kPacks, bool kCopies, class Mapping>
cudaError_t launch_moves_as(const Target &target, const cmx_move_task &task, int64_t items,
                            int64_t width, const Mapping &mapping) {
  // A short segment still needs several threads, or its writes coalesce poorly.
  const int64_t min_threads = N == 1 ? cmx_min(cmx_ceil_div(width, 2), 8)
                                     : cmx_min(width / N, kCopies ? 8 : 4),
                threads = cmx_max(cmx_ceil_div(width, kPacks * N), min_threads);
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
                move_rows<T, N, kPacks, kCopies, Mapping>, m, mapping);
}

// In both operands, segments must start at multiples of their width.
template <int kPacks, class Mapping>
cudaError_t launch_moves(const Target &target, const cmx_move_task &task, int64_t items,
                         int64_t width, const Mapping &mapping) {
  return with_stored<kPacks == kMovePacks>(task.from.dtype, [&](auto real) {
    using T = decltype(real);
    constexpr int N = kPackSize<T>;
    const bool packed =
        width % N == 0 && Operand<T>(task.to).aligned && Operand<T>(task.from).aligned;
    const auto launch_as = [&](auto copies) {
      constexpr bool kCopies = decltype(copies)::value;
      const auto launcher = packed           ? launch_moves_as<T, N, kPacks, kCopies, Mapping>
                            : width <= kWarp ? launch_moves_as<T, 1, kPacks, kCopies, Mapping>
                                             : launch_moves_as<T, 1, kPacks * N, kCopies, Mapping>;
      return launcher(target, task, items, width, mapping);
    };
    if constexpr (kPacks == kMovePacks) {
      if (task.update == kCmxSet) return launch_as(std::true_type());
    }
    return launch_as(std::false_type());
  });
}

// ---- For the lean kernels, in which a thread moves one pack and converts it ----

template <class To, class From>
struct PackMove {
  static constexpr int N = 4;
  using Numbers = Pack<Widened<To>, N>;
  Operand<To, N> to;
  Operand<From, N> from;
  cmx_indexes indexes;
  cmx_update update;
  Widened<To> alpha;
  cmx_index_alarm alarm;

  __device__ int32_t index(int64_t i) const { return indexes.data[i * indexes.step]; }

  __device__ void set(Spot s, const Pack<From, N> &x) const {
    if constexpr (std::is_same_v<To, From>) {
      to.store(s, x);
    } else {
      to.store(s, converted<To>(converted<Widened<From>>(x)));
    }
  }

  __device__ void apply(Numbers &result, const Pack<From, N> &source) const {
    const Numbers x = converted<Widened<To>>(converted<Widened<From>>(source));
#pragma unroll
    for (int i = 0; i < N; i++)
      result.at[i] = update == kCmxAdd ? result.at[i] + alpha * x.at[i] : result.at[i] * x.at[i];
  }
};

// Calls `body` with the task's PackMove.
template <class Body>
cudaError_t with_pack_move(const Target &target, const cmx_move_task &task, Body body) {
  return with_floating(task.to.dtype, [&](auto to) {
    return with_floating(task.from.dtype, [&](auto from) {
      using Move = PackMove<decltype(to), decltype(from)>;
      return body(Move{decltype(Move::to)(task.to), decltype(Move::from)(task.from),
                       CMX_INDEXES_OF(&task), task.update, decltype(Move::alpha)(task.alpha),
                       target.alarm});
    });
  });
}

}  // namespace cmx
