// Divides the lines of a small task among the threads of the block. Each line has a team, whose
// size is a power of two, and which holds the whole line in registers.
#pragma once

#include "base/task/small.h"
#include "cudamatrix/cuda/kernels/common/steps.cuh"

namespace cmx {

// Calls `body` with a value of the floating type t. Double and the 16-bit types never meet in a
// task.
template <class T, class Body>
__device__ void with_stored_type(CuDtype t, Body body) {
  if (t == (sizeof(T) == sizeof(float) ? kCuFloat : kCuDouble)) return body(T{});
  if constexpr (std::is_same_v<T, double>) {
    body(float{});
  } else {
    t == kCuHalf ? body(__half{}) : t == kCuBFloat16 ? body(__nv_bfloat16{}) : body(double{});
  }
}

// Tells the compiler that a pointer from the list is not one to shared memory.
template <class T>
__device__ T *in_global(void *data) {
  __builtin_assume(__isGlobal(data));
  return static_cast<T *>(data);
}

// The time of a small task is that of one thread's instructions, so a thread takes few values if it
// can.
constexpr int kFewValues = 2, kManyValues = kCmxSmallElements / kCmxSmallThreads;

static_assert(kCmxSmallThreads <= kMaxReducingThreads);

struct LineLayout {
  int count, length;
  int team_bits;  // the logarithm of a team's size
  int threads;    // that take part: a power of two, and at least a warp

  LineLayout(int64_t lines, int64_t line_length) : count(int(lines)), length(int(line_length)) {
    const int teams = power_of_two_covering(count, kCmxSmallThreads),
              team_size =
                  power_of_two_covering(cmx_ceil_div(length, kFewValues), kCmxSmallThreads / teams);
    team_bits = __builtin_ctz(team_size), threads = int(cmx_max(kWarp, teams * team_size));
  }

  bool needs_many_values() const { return length > kFewValues << team_bits; }
};

// A thread's share of the lines, as N values of type T. Value i is element `lane + i * team_size`
// of the thread's line. A small task's offsets fit in 32 bits.
template <class T, int N>
struct LineShare {
  using Number = T;
  using Values = Pack<T, N>;
  static constexpr int kValues = N;
  int team_size, threads;
  int line, lane;
  int count;  // of its values that are in bounds

  __device__ explicit LineShare(const LineLayout &layout)
      : team_size(1 << layout.team_bits),
        threads(layout.threads),
        line(threadIdx.y >> layout.team_bits),
        lane(threadIdx.y & (team_size - 1)),
        count(line < layout.count ? (layout.length - lane + team_size - 1) >> layout.team_bits
                                  : 0) {}

  __device__ bool leads_a_line() const { return lane == 0 && count > 0; }
  __device__ int column(int i) const { return lane + i * team_size; }

  template <class Body>
  __device__ void for_each_value(Body body) const {
#pragma unroll
    for (int i = 0; i < N; i++) {
      if (i < count) body(i);
    }
  }

  // Reads value i from data[offset_of(i)], if is_wanted(i).
  template <class Offset, class Wanted>
  __device__ Values gather(void *data, CuDtype type, T pad, Offset offset_of,
                           Wanted is_wanted) const {
    Values values;
    with_stored_type<T>(type, [&](auto stored) {
      using Stored = decltype(stored);
      Pack<Stored, N> loaded = pack_of<Stored, N>(Stored(pad));
      for_each_value([&](int i) {
        if (is_wanted(i)) loaded.at[i] = in_global<Stored>(data)[offset_of(i)];
      });
      values = converted<T>(loaded);
    });
    return values;
  }

  // These take a cmx_view or a StepOperand.
  template <class Strided>
  __device__ int offset_in(const Strided &v, int i) const {
    return line * int(v.row_step) + column(i) * int(v.col_step);
  }

  // An absent operand reads as `pad`.
  template <class Strided>
  __device__ Values load(const Strided &from, T pad) const {
    if (from.data == nullptr) return pack_of<T, N>(pad);
    return gather(
        from.data, from.dtype, pad, [&](int i) { return offset_in(from, i); },
        [](int) { return true; });
  }

  template <class Strided>
  __device__ void store(const Strided &to, const Values &values) const {
    with_stored_type<T>(to.dtype, [&](auto stored) {
      using Stored = decltype(stored);
      Stored *data = in_global<Stored>(to.data);
      int offsets[N];
      for (int i = 0; i < N; i++) offsets[i] = offset_in(to, i);
      for_each_value([&](int i) { data[offsets[i]] = Stored(values.at[i]); });
    });
  }

  // For Steps::run.
  __device__ void load(const StepOperand<T> &from, Values (&values)[1]) const {
    values[0] = load(from, T(1));
  }
  __device__ void store(const StepOperand<T> &to, const Values (&values)[1]) const {
    store(to, values[0]);
  }

  // See among_threads for `number`.
  template <class R, int K, class Op>
  __device__ void reduce_along_line(int number, R (&values)[K], Op op) const {
    among_threads(values, team_size, threads, number, op);
  }

  template <class R, int K>
  __device__ void sum_along_line(int number, R (&values)[K]) const {
    reduce_along_line(number, values, [](R a, R b) { return a + b; });
  }
};

}  // namespace cmx
