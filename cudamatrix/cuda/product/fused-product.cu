// A whole fused task in one kernel, for float layers of the form x * w'. It wins over cuBLAS where
// the multiplying is the lesser cost: in small layers, which wait on launches, and in short sums,
// whose result would otherwise cross the memory several times.
//
// The factors of all the products are cut along the sum into slabs of 32 terms, which stream
// through shared memory. If the tiles are few, several layers of warps take the slabs in turn. The
// sums then meet in shared memory, in a fixed order, and go through the steps.
#include <cuda_fp16.h>

#include "cudamatrix/cuda/product/epilogue.cuh"

namespace cmx {
namespace {

constexpr int kSlab = 32;
constexpr int kSlabStep = kSlab + 4;  // spreads the rows over the banks

struct Factor {
  const float *data;
  unsigned step;
};

struct Products {
  int count, slabs;
  Factor a[kCmxMostProducts], b[kCmxMostProducts];  // b has a row for each column of the result
  int terms[kCmxMostProducts];
  int rows, cols;
  float alpha, beta;
  Operand<float> out;
  bool stores;
};

// A fragment is 16 x 8 sums, of which each lane has 2 x 2.
struct DeepShape {                                                // 16 x 16
  static constexpr int kFragmentsDown = 1, kFragmentsAcross = 2;  // for each warp
  static constexpr int kWarpsDown = 1, kWarpsAcross = 1, kLayers = 16;
  static constexpr int kStages = 3, kBlocks = 1;  // slabs under way; blocks on a multiprocessor
};

struct SmallShape {  // 32 x 32
  static constexpr int kFragmentsDown = 1, kFragmentsAcross = 2;
  static constexpr int kWarpsDown = 2, kWarpsAcross = 2, kLayers = 2;
  static constexpr int kStages = 4, kBlocks = 2;
};

struct LargeShape {  // 128 x 128
  static constexpr int kFragmentsDown = 4, kFragmentsAcross = 4;
  static constexpr int kWarpsDown = 2, kWarpsAcross = 4, kLayers = 1;
  static constexpr int kStages = 3, kBlocks = 2;
};

template <class S>
struct Tiling : S {
  static constexpr int kRows = 16 * S::kFragmentsDown * S::kWarpsDown,
                       kCols = 8 * S::kFragmentsAcross * S::kWarpsAcross;
  static constexpr int kLayerThreads = kWarp * S::kWarpsDown * S::kWarpsAcross,
                       kThreads = kLayerThreads * S::kLayers;
  static constexpr int kSlabFloats = (kRows + kCols) * kSlabStep, kSumStep = kCols + 8;
  static constexpr size_t kBytes = sizeof(float) * S::kStages * S::kLayers * kSlabFloats;
  static_assert(kRows * kSumStep <= S::kStages * kSlabFloats, "the sums take the slabs' place");
};

// Starts to copy kLines rows of a slab, with zeros past the last term. In place of rows past the
// edge it takes the last again, since their sums are never stored.
template <int kLines, int kThreads>
__device__ void fetch(float *to, Factor from, int first_line, int lines, int term, int terms) {
#if __CUDA_ARCH__ >= 800
  const int line = threadIdx.x % kThreads / 8, within = threadIdx.x % 8 * 4;
  const int bytes = 4 * max(0, min(4, terms - term - within));
  const float *source = from.data + (bytes > 0 ? term + within : 0);
  const unsigned place = unsigned(__cvta_generic_to_shared(to + line * kSlabStep + within));
#pragma unroll
  for (int i = 0; i < kLines; i += kThreads / 8) {
    if (kLines % (kThreads / 8) != 0 && line + i >= kLines) break;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(place + 4 * i * kSlabStep),
                 "l"(source + min(first_line + line + i, lines - 1) * from.step), "r"(bytes)
                 : "memory");
  }
#endif
}

// Ends a group of copies, and waits until only kPending groups are under way.
template <int kPending>
__device__ void await_slabs() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group; cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

__device__ float4 four_terms(const float *lines, int line, int term) {
  return *reinterpret_cast<const float4 *>(lines + line * kSlabStep + term);
}

struct InFloat {
  // Neighbouring lanes share their rows or their columns, which halves the cost of a read.
  __device__ static int row() { return (threadIdx.x >> 1 & 1) | (threadIdx.x >> 2 & 6); }
  __device__ static int pair() { return (threadIdx.x & 1) | (threadIdx.x >> 1 & 2); }

  template <int kDown, int kAcross>
  __device__ static void add_slab(float (&sums)[kDown][kAcross][4], const float *a,
                                  const float *b) {
    a += row() * kSlabStep;
    b += 2 * pair() * kSlabStep;
#pragma unroll
    for (int term = 0; term < kSlab; term += 4) {
      float4 cols[2 * kAcross];
#pragma unroll
      for (int j = 0; j < 2 * kAcross; j++) cols[j] = four_terms(b, j / 2 * 8 + j % 2, term);
#pragma unroll
      for (int i = 0; i < 2 * kDown; i++) {
        const float4 x = four_terms(a, 8 * i, term);
#pragma unroll
        for (int j = 0; j < 2 * kAcross; j++) {
          float &sum = sums[i / 2][j / 2][i % 2 * 2 + j % 2];
          sum = fmaf(x.w, cols[j].w,
                     fmaf(x.z, cols[j].z, fmaf(x.y, cols[j].y, fmaf(x.x, cols[j].x, sum))));
        }
      }
    }
  }
};

// A sum does not mind the order of its terms, so each lane takes four neighbours of both factors.
struct InHalf {
  __device__ static int row() { return threadIdx.x % kWarp / 4; }
  __device__ static int pair() { return threadIdx.x % 4; }

  __device__ static uint2 halved(float4 x) {
    return {bit_cast<unsigned>(__floats2half2_rn(x.x, x.y)),
            bit_cast<unsigned>(__floats2half2_rn(x.z, x.w))};
  }

  __device__ static void add_fragment([[maybe_unused]] float (&sums)[4],
                                      [[maybe_unused]] uint2 upper, [[maybe_unused]] uint2 lower,
                                      [[maybe_unused]] uint2 col) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(col.x), "r"(col.y));
#endif
  }

  template <int kDown, int kAcross>
  __device__ static void add_slab(float (&sums)[kDown][kAcross][4], const float *a,
                                  const float *b) {
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const int term = 8 * pair() + 4 * half;
      uint2 cols[kAcross];
#pragma unroll
      for (int j = 0; j < kAcross; j++) cols[j] = halved(four_terms(b, 8 * j + row(), term));
#pragma unroll
      for (int i = 0; i < kDown; i++) {
        const uint2 upper = halved(four_terms(a, 16 * i + row(), term)),
                    lower = halved(four_terms(a, 16 * i + 8 + row(), term));
#pragma unroll
        for (int j = 0; j < kAcross; j++) add_fragment(sums[i][j], upper, lower, cols[j]);
      }
    }
  }
};

// Waits for the layers' sums, adds them up for each pack of the tile, and takes it through the
// steps.
template <class T>
__device__ void finish(const float *sums, int top, int left, const Products &p,
                       const BiasReluEpilogue &epilogue, const Steps<float> &steps) {
  constexpr int kAcross = T::kCols / 4, kPacks = T::kRows * kAcross, kGap = T::kThreads / kAcross;
  constexpr int kAtOnce = kPacks % (4 * T::kThreads) == 0 ? 4 : 1;
  static_assert(T::kThreads % kAcross == 0, "a thread keeps to its column");
  const int col = threadIdx.x % kAcross * 4;
  const BiasReluEpilogue::Rows rows = epilogue.load_rows(left + col, p.cols - left - col);
  __syncthreads();
#pragma unroll 1
  for (int row = threadIdx.x / kAcross; row < T::kRows; row += kAtOnce * kGap) {
    const Strip<kAtOnce, kGap> strip = {top + row, left + col, p.rows - top - row,
                                        p.cols - left - col};
    Pack<float> values[kAtOnce] = {};
    if (p.beta != 0) strip.load(p.out, values);
#pragma unroll
    for (int n = 0; n < kAtOnce; n++) {
      const float *parts = sums + (row + n * kGap) * T::kSumStep + col;
      Pack<float> sum = *reinterpret_cast<const Pack<float> *>(parts);
#pragma unroll
      for (int layer = 1; layer < T::kLayers; layer++) {
        const auto part =
            *reinterpret_cast<const Pack<float> *>(parts + layer * T::kRows * T::kSumStep);
        for (int i = 0; i < 4; i++) sum.at[i] += part.at[i];
      }
      for (int i = 0; i < 4; i++) values[n].at[i] = p.alpha * sum.at[i] + p.beta * values[n].at[i];
    }
    if (p.stores) strip.store(p.out, values);
    epilogue.fits ? epilogue.run(strip, rows, values) : steps.run(strip, values);
  }
}

template <class Math, class T>
__global__ __launch_bounds__(T::kThreads, T::kBlocks) void multiply_and_map(
    const __grid_constant__ Products p, const __grid_constant__ BiasReluEpilogue epilogue,
    const __grid_constant__ Steps<float> steps) {
  extern __shared__ __align__(16) float staged[];
  const unsigned tiles_across = unsigned(cmx_ceil_div(p.cols, T::kCols));
  const int top = blockIdx.x / tiles_across * T::kRows, left = blockIdx.x % tiles_across * T::kCols;
  const int layer = threadIdx.x / T::kLayerThreads, warp = threadIdx.x % T::kLayerThreads / kWarp;
  const int warp_row = warp / T::kWarpsAcross * 16 * T::kFragmentsDown,
            warp_col = warp % T::kWarpsAcross * 8 * T::kFragmentsAcross;
  const int rounds = (p.slabs + T::kLayers - 1) / T::kLayers;
  const auto slab_of = [&](int round) {
    return staged + (round % T::kStages * T::kLayers + layer) * T::kSlabFloats;
  };
  await_earlier_work();

  float sums[T::kFragmentsDown][T::kFragmentsAcross][4] = {};
  int product = 0, term = layer * kSlab;  // of the next slab to fetch
#pragma unroll 1
  for (int round = 1 - T::kStages; round < rounds; round++, term += T::kLayers * kSlab) {
    await_slabs<T::kStages - 2>();
    __syncthreads();
    for (; product < p.count && term >= p.terms[product]; product++)
      term -= (p.terms[product] + kSlab - 1) / kSlab * kSlab;
    if (product < p.count) {
      float *slab = slab_of(round + T::kStages - 1);
      fetch<T::kRows, T::kLayerThreads>(slab, p.a[product], top, p.rows, term, p.terms[product]);
      fetch<T::kCols, T::kLayerThreads>(slab + T::kRows * kSlabStep, p.b[product], left, p.cols,
                                        term, p.terms[product]);
    }
    if (round >= 0 && round * T::kLayers + layer < p.slabs) {
      Math::add_slab(sums, slab_of(round) + warp_row * kSlabStep,
                     slab_of(round) + (T::kRows + warp_col) * kSlabStep);
    }
  }
  __syncthreads();

  float *mine = staged + (layer * T::kRows + warp_row + Math::row()) * T::kSumStep + warp_col +
                2 * Math::pair();
#pragma unroll
  for (int i = 0; i < 2 * T::kFragmentsDown; i++) {
#pragma unroll
    for (int j = 0; j < T::kFragmentsAcross; j++) {
      *reinterpret_cast<float2 *>(mine + 8 * i * T::kSumStep + 8 * j) = {
          sums[i / 2][j][i % 2 * 2], sums[i / 2][j][i % 2 * 2 + 1]};
    }
  }
  finish<T>(staged, top, left, p, epilogue, steps);
}

template <class T>
int64_t tiles_of(const cmx_view &out) {
  return cmx_ceil_div(out.rows, T::kRows) * cmx_ceil_div(out.cols, T::kCols);
}

template <class T>
cudaError_t multiply_as(const Target &target, const cmx_fused_task &task) {
  const cmx_view &out = *cmx_fused_sum(&task);
  Products p = {task.products,
                0,
                {},
                {},
                {},
                int(out.rows),
                int(out.cols),
                float(task.alpha),
                float(task.beta),
                Operand<float>(out),
                task.stores_sum};
  for (int i = 0; i < p.count; i++) {
    const cmx_view &a = cmx_fused_factors(&task, i)[0], &b = cmx_fused_factors(&task, i)[1];
    p.a[i] = {reinterpret_cast<const float *>(a.data), unsigned(a.row_step)};
    p.b[i] = {reinterpret_cast<const float *>(b.data), unsigned(b.col_step)};
    p.terms[i] = int(a.cols);
    p.slabs += int(cmx_ceil_div(a.cols, kSlab));
  }
  const Steps<float> steps(task, true);
  const auto kernel =
      task.mode == kCuMathHalf ? multiply_and_map<InHalf, T> : multiply_and_map<InFloat, T>;
  CMX_CUDA_TRY(
      cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, int(T::kBytes)));
  return launch(target, {tiles_of<T>(out), T::kThreads, 1, false, T::kBytes}, kernel, p,
                BiasReluEpilogue(steps, p.stores), steps);
}

using Deep = Tiling<DeepShape>;
using Small = Tiling<SmallShape>;
using Large = Tiling<LargeShape>;

// The kernel counts within a factor in 32 bits.
bool suits(const cmx_view &lines) {
  return lines.dtype == kCuFloat && Operand<float>(lines).aligned &&
         lines.rows * cmx_max(lines.row_step, 2) <= INT_MAX;
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_fused_product(const cmx_cuda_target *target, const cmx_fused_task *task) {
  using namespace cmx;
  constexpr int64_t kMostTerms = 4096, kShortSum = 512, kSmallWork = 1 << 27;
  const cmx_view &out = *cmx_fused_sum(task);
  int64_t terms = 0;
  for (int i = 0; i < task->products; i++) {
    const cmx_view &a = cmx_fused_factors(task, i)[0], &b = cmx_fused_factors(task, i)[1];
    if (!suits(a) || !suits(cmx_view_transposed(b))) return cudaErrorNotSupported;
    terms += a.cols;
  }
  if (terms > kMostTerms) return cudaErrorNotSupported;
  if (out.rows * out.cols * terms <= kSmallWork) {
    return 2 * tiles_of<Small>(out) < target->processors ? multiply_as<Deep>(*target, *task)
                                                         : multiply_as<Small>(*target, *task);
  }
  const bool has_mode = task->mode == kCuMathFull || task->mode == kCuMathHalf;
  if (!has_mode || terms > kShortSum || task->steps == 0 ||
      tiles_of<Large>(out) < target->processors)
    return cudaErrorNotSupported;
  return multiply_as<Large>(*target, *task);
}
