// What the softmax kernels share: the fragment of some lines that a thread holds in registers. A
// line is a row or a column that is normalised.
#pragma once

#include <algorithm>
#include <cfloat>

#include "base/task/softmax.h"
#include "cudamatrix/cuda/kernels/common/16bit.cuh"
#include "cudamatrix/cuda/kernels/common/team.cuh"

namespace cmx {

// Whether a 16-byte pack runs along one line or across adjacent lines. kNone means that the
// operands' layouts allow no vectorized access.
enum class Packing { kNone, kAlong, kAcross };

template <class R>
constexpr R kLargest = sizeof(R) == sizeof(float) ? FLT_MAX : DBL_MAX;

// ex2.approx needs two instructions where expf needs ten, which wide rows cannot afford. Its error
// grows with |x|, but no faster than the rounding error of subtracting the maximum.
__device__ inline float quick_exp(float x) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * float(M_LOG2E)));
  return x;
}

__device__ inline double quick_exp(double x) { return exp(x); }

// The running maximum (`peak`) and the sum of exponentials of parts of K lines; see
// base/task/softmax.h. For a gradient, `peak` is 0.
template <class R, int K>
struct Summaries {
  R peak[K], sum[K];

  __device__ Summaries() {
#pragma unroll
    for (int k = 0; k < K; k++) peak[k] = -kLargest<R>, sum[k] = 0;
  }

  __device__ void absorb(const Summaries &other) {
#pragma unroll
    for (int k = 0; k < K; k++) {
      const R ratio = quick_exp(-fabs(peak[k] - other.peak[k]));
      sum[k] =
          peak[k] < other.peak[k] ? sum[k] * ratio + other.sum[k] : other.sum[k] * ratio + sum[k];
      peak[k] = fmax(peak[k], other.peak[k]);
    }
  }

  __device__ void pool(int lanes) {
    const Summaries own = *this;
    among_lanes(peak, lanes, [](R a, R b) { return fmax(a, b); });
#pragma unroll
    for (int k = 0; k < K; k++) sum[k] *= quick_exp(own.peak[k] - peak[k]);
    among_lanes(sum, lanes, [](R a, R b) { return a + b; });
  }
};

// A softmax task as a kernel's argument. A team takes a panel: a set of adjacent lines, selected by
// threadIdx.x.
struct SoftmaxJob {
  cmx_lines lines;
  int64_t panels;  // in each block of lines
  char *total;
  int64_t total_step;
  CuDtype total_type;
  bool log, writes;

  explicit SoftmaxJob(const cmx_softmax_task &task)
      : lines(cmx_lines_of(&task)),
        panels(1),
        total(cmx_view_is_present(&task.log_sums) ? task.log_sums.data : nullptr),
        total_step(task.log_sums.col_step),
        total_type(task.log_sums.dtype),
        log(cmx_softmax_is_log(task.form)),
        writes(cmx_view_is_present(&task.out)) {}

  template <class T>
  __device__ void store_total(int64_t line, Widened<T> peak, Widened<T> sum) const {
    const double value = double(peak) + double(::log(sum));
    const int64_t at = line * total_step;
    if (total_type == kCuDouble) {
      reinterpret_cast<double *>(total)[at] = value;
    } else if (total_type == kCuFloat) {
      reinterpret_cast<float *>(total)[at] = float(value);
    } else {
      reinterpret_cast<T *>(total)[at] = T(Widened<T>(value));
    }
  }
};

// The `kValues` elements of a tile that one thread holds. A tile covers blockDim.y * kValues /
// kLines elements of each line of a panel. A thread's packs are blockDim.y packs apart, so that a
// warp's accesses coalesce.
template <class T, Packing kPacking, int kValues>
struct Fragment {
  using Element = T;
  using Real = Widened<T>;
  // A thread keeps a summary for each of its lines, so it holds at most four lines.
  static constexpr int kPack = kPacking == Packing::kNone     ? 1
                               : kPacking == Packing::kAcross ? kPackSize<Real>
                                                              : kPackSize<T>;
  static constexpr int kLines = kPacking == Packing::kAcross ? kPack : 1;
  static constexpr int kDepth = kValues / kLines;  // elements of each line
  static constexpr int kCount = kValues;
  static constexpr int kPackDepth = kPack / kLines;

  struct Values {
    Real at[kValues];  // value i belongs to line i % kLines
  };
  using Summary = Summaries<Real, kLines>;

  int64_t block, column, start;
  int lines;  // how many of the kLines are in bounds
  int left;   // elements from `start` to the end of the line

  __device__ Fragment(const SoftmaxJob &job, int64_t team, int64_t tile) {
    block = job.panels == 1 ? team : uint64_t(team) / uint64_t(job.panels);
    column = ((team - block * job.panels) * blockDim.x + threadIdx.x) * kLines;
    lines = block < job.lines.batch ? int(cmx_clamp(job.lines.width - column, 0, kLines)) : 0;
    start = tile * (blockDim.y * kDepth) + threadIdx.y * kPackDepth;
    left = lines > 0 ? int(cmx_clamp(job.lines.length - start, 0, INT_MAX)) : 0;
  }

  __device__ int64_t first_line(const SoftmaxJob &job) const {
    return block * job.lines.width + column;
  }

  // Complete packs are loaded first, with no branch between them, so that all the loads are in
  // flight together.
  __device__ Values load(const cmx_line_operand &from, Real pad) const {
    Word words[kValues / kPack];
    for_each_pack(from, [&](int p, const T *at, int count) {
      words[p] = bit_cast<Word>(pack_of<T, kPack>(T(pad)));
      if (count >= kPack) words[p] = *reinterpret_cast<const Word *>(at);
    });
    Values v;
#pragma unroll
    for (int i = 0; i < kValues; i++)
      v.at[i] = Real(bit_cast<Pack<T, kPack>>(words[i / kPack]).at[i % kPack]);
    for_each_tail_element(from, [&](int i, const T *at) { v.at[i] = Real(*at); });
    return v;
  }

  __device__ void store(const cmx_line_operand &to, const Values &v) const {
    for_each_pack(to, [&](int p, T *at, int count) {
      Pack<T, kPack> pack;
#pragma unroll
      for (int i = 0; i < kPack; i++) pack.at[i] = T(v.at[p * kPack + i]);
      // The compiler would split a plain store into scalar ones, to merge them with the stores of
      // the tail elements.
      if (count >= kPack) __stwb(reinterpret_cast<Word *>(at), bit_cast<Word>(pack));
    });
    for_each_tail_element(to, [&](int i, T *at) { *at = T(v.at[i]); });
  }

  // Finds the maximum and the sum of a thread's own values. It replaces each x by exp(x - max) or,
  // if `is_log`, by x - max.
  __device__ static Summary summarise(Values &v, bool is_log) {
    Summary own;
#pragma unroll
    for (int i = 0; i < kValues; i++) own.peak[i % kLines] = fmax(own.peak[i % kLines], v.at[i]);
#pragma unroll
    for (Real &peak : own.peak) peak = fmin(peak, kLargest<Real>);
#pragma unroll
    for (int i = 0; i < kValues; i++) {
      const Real shifted = v.at[i] - own.peak[i % kLines], term = quick_exp(shifted);
      own.sum[i % kLines] += term;
      v.at[i] = is_log ? shifted : term;
    }
    return own;
  }

 private:
  static constexpr int kBytes = kPack * sizeof(T);
  using Word = std::conditional_t<
      kBytes == 16, uint4,
      std::conditional_t<kBytes == 8, uint2, std::conditional_t<kBytes == 4, uint32_t, uint16_t>>>;

  template <class Visit>
  __device__ void for_each_pack(const cmx_line_operand &operand, Visit visit) const {
    const int stride = blockDim.y * kPackDepth;
    const int64_t step = kPacking == Packing::kAlong ? 1 : operand.step;
    T *at =
        reinterpret_cast<T *>(operand.data) + block * operand.batch_step + start * step + column;
    int ahead = left;
    asm volatile("" : "+r"(ahead));  // or the counts occupy registers from load to store
#pragma unroll
    for (int p = 0; p < kValues / kPack; p++, at += stride * step, ahead -= stride) {
      visit(p, at, kPacking != Packing::kAcross ? ahead : ahead > 0 ? lines : 0);
    }
  }

  // Visits the elements of the incomplete packs at the operand's edge.
  template <class Visit>
  __device__ void for_each_tail_element(const cmx_line_operand &operand, Visit visit) const {
    const int extent = kPacking == Packing::kAcross ? lines : left;
    if (extent % kPack == 0 || extent > int(blockDim.y) * kValues) return;
    for_each_pack(operand, [&](int p, T *at, int count) {
      if (count <= 0 || count >= kPack) return;
#pragma unroll
      for (int i = 0; i < kPack - 1; i++) {
        if (i < count) visit(p * kPack + i, at + i);
      }
    });
  }
};

// The factor that multiplies a line's elements or, for log-softmax, the term that is subtracted
// from them.
template <class R>
__device__ R normaliser(bool is_log, R sum) {
  return is_log ? log(CMX_SOFTMAX_DIVISOR(sum)) : 1 / CMX_SOFTMAX_DIVISOR(sum);
}

// The gradients of softmax and log-softmax take two steps. gradient_sum gives a thread's part of
// the line's sum, and gradient gives an element's result from the whole sum.
template <class R, int N>
__device__ R gradient_sum(bool is_log, const R (&value)[N], const R (&diff)[N]) {
  R sum = 0;
#pragma unroll
  for (int i = 0; i < N; i++) sum += is_log ? diff[i] : value[i] * diff[i];
  return sum;
}

template <class R>
__device__ R gradient(bool is_log, R value, R diff, R sum) {
  return is_log ? diff - quick_exp(value) * sum : value * (diff - sum);
}

template <Packing kPacking>
using PackingTag = std::integral_constant<Packing, kPacking>;

// Calls `body` with a value of the element type and the best PackingTag that the operands allow.
template <class Body>
cudaError_t with_layout(const cmx_lines &lines, CuDtype t, Body body) {
  const int64_t pack = 16 / cmx_dtype_size(t);
  bool packed = true;
  for (const cmx_line_operand &operand : {lines.out, lines.a, lines.b}) {
    packed &= reinterpret_cast<uintptr_t>(operand.data) % 16 == 0 &&
              (lines.batch == 1 || operand.batch_step % pack == 0) &&
              (lines.width == 1 ? operand.step == 1 : operand.step % pack == 0);
  }
  return with_floating(t, [&](auto element) {
    if (!packed) return body(element, PackingTag<Packing::kNone>());
    if (lines.width == 1) return body(element, PackingTag<Packing::kAlong>());
    return body(element, PackingTag<Packing::kAcross>());
  });
}

// The form for lines too long to hold in registers.
cudaError_t softmax_in_two_passes(const Target &target, const cmx_softmax_task &task);

}  // namespace cmx
