// A fused GEMM by mma.sync, built for the least latency from one kernel to the next.
//
// A warp has 16 rows of the tile, and one K-tile at a time. It loads A straight from global memory,
// and B from shared memory. The order of K is free, so a lane takes four neighbours of both
// operands. Where tiles are few, the slices of a block (sliced-K) and the blocks of a cluster
// (split-K) take the K-tiles in turn, and their partial sums are added in a fixed order.
#include "cudamatrix/cuda/gemm/bf16x6.cuh"
#include "cudamatrix/cuda/gemm/recompute.cuh"
#include "cudamatrix/cuda/ptx/cluster.cuh"

namespace cmx {
namespace {

// A K-tile among those of all the products.
struct Cursor {
  int product = 0, k_tile = 0;

  __device__ void advance(const cmx_fused_gemm &gemm, int count) {
    for (k_tile += count; product < gemm.products && k_tile >= gemm.of[product].k_tiles; product++)
      k_tile -= gemm.of[product].k_tiles;
  }
};

// ---- Loading. Rows past the edge repeat the last one, since their sums are never stored. ----

template <class T>
__device__ Pack<float> as_floats(Pack<T, 4> four, CuDtype type) {
  if constexpr (std::is_same_v<T, float>) {
    return four;
  } else {
    return in_float(four, type);
  }
}

// The addresses are worked out before the wait for the kernel that writes A.
template <class T>
__device__ FloatFragments load_a(const cmx_product &p, int k_tile, int top, int m, Lane lane,
                                 bool waits) {
  const int first = k_tile * kCmxTileK + 4 * lane.quarter, left = p.k - first;
  const T *rows[2];
  for (int i = 0; i < 2; i++) {
    rows[i] = reinterpret_cast<const T *>(p.a.data) +
              min(top + lane.row + 8 * i, m - 1) * p.a.row_step + first * p.a.col_step;
  }
  FloatFragments a;
  if (p.a_is_aligned && p.k % 4 == 0) {
    if (waits) grid_dependency_wait();
    a.fill([&](int row, int step) {
      const auto *four = reinterpret_cast<const Pack<T, 4> *>(rows[row] + step * kMmaK);
      return as_floats(step * kMmaK < left ? *four : Pack<T, 4>{}, p.a.dtype);
    });
  } else {
    if (waits) grid_dependency_wait();
    a.fill([&](int row, int step) {
      Pack<T, 4> four;
#pragma unroll
      for (int i = 0; i < 4; i++, rows[row] += p.a.col_step)
        four.at[i] = step * kMmaK + i < left ? *rows[row] : T(0);
      rows[row] += (kMmaK - 4) * p.a.col_step;
      return as_floats(four, p.a.dtype);
    });
  }
  return a;
}

template <class T>
__device__ FloatFragments load_im2col(const cmx_fused_gemm &gemm, int k_tile, int top, int group,
                                      Lane lane, bool waits) {
  const cmx_product &p = gemm.of[0];
  const int first = k_tile * kCmxTileK + 4 * lane.quarter;
  const auto load = [&](auto zero, int row, int k) {
    const InputElement e = im2col(gemm, group, min(top + lane.row + 8 * row, gemm.m - 1), k);
    const T *at = reinterpret_cast<const T *>(p.a.data) + e.row * p.a.row_step + e.col;
    return k < p.k && unsigned(e.row) < unsigned(p.a.rows)
               ? *reinterpret_cast<const decltype(zero) *>(at)
               : zero;
  };
  if (waits) grid_dependency_wait();
  Pack<T, 4> fours[2][kKSteps] = {};
  if (p.a_is_aligned && gemm.channels % 4 == 0) {
#pragma unroll
    for (int n = 0; n < 2 * kKSteps; n++)
      fours[n % 2][n / 2] = load(Pack<T, 4>{}, n % 2, first + n / 2 * kMmaK);
  } else {
#pragma unroll 1
    for (int i = 0; i < 4; i++) {  // registers cannot be indexed, so the packs are rotated
#pragma unroll
      for (int n = 0; n < 2 * kKSteps; n++) {
        T *four = fours[n % 2][n / 2].at;
        fours[n % 2][n / 2] = {four[1], four[2], four[3],
                               load(T(0), n % 2, first + n / 2 * kMmaK + i)};
      }
    }
  }
  FloatFragments a;
  a.fill([&](int row, int step) { return as_floats(fours[row][step], p.a.dtype); });
  return a;
}

// A K-tile of B in shared memory: [plane][n][k], and then the scales. The K-steps of a row are
// swizzled, to avoid bank conflicts between neighbouring rows.
template <cmx_gemm_method kMethod, int kTileN>
struct StagedB {
  char *data;

  __device__ char *at(int plane, int step, int n) const {
    const int size = cmx_element_bytes_of(kMethod);
    const int swizzle = size == 4 ? n & 1 : (size == 2 ? n : n >> 1) & 3;
    return data + ((plane * kTileN + n) * kKSteps + (step ^ swizzle)) * kMmaK * size;
  }

  __device__ char *scales() const { return at(cmx_planes_of(kMethod), 0, 0); }

  // The lane's four elements of row n in one of the N-steps of eight rows.
  template <class T>
  __device__ T four(int plane, int step, int n_step, int n, Lane lane) const {
    const char *row = at(plane, step, n) + (at(0, 0, 8) - data) * n_step;
    return reinterpret_cast<const T *>(row)[lane.quarter];
  }
};

// The warps of a slice do this together.
template <cmx_gemm_method kMethod, int kTileN>
__device__ void stage_b(StagedB<kMethod, kTileN> to, const cmx_fused_gemm &gemm, Cursor cursor,
                        int left) {
  const cmx_product &p = gemm.of[cursor.product];
  const cmx_operand_b &b = kMethod == kCmxBf16x6 ? p.planes : p.b;
  const int size = cmx_element_bytes_of(kMethod);  // which is also the packs in a K-step
  const unsigned thread = threadIdx.y * kWarp + threadIdx.x, threads = blockDim.y * kWarp;
  const int length = min(kCmxTileK, p.k - cursor.k_tile * kCmxTileK);
  const char *from = b.data + cursor.k_tile * kCmxTileK * b.k_stride;
  const auto row_of = [&](int n) { return min(left + n, gemm.n - 1) * b.n_stride; };
  if (p.b_is_aligned || !cmx_reads_floats(kMethod)) {
    const int pack = thread % (kKSteps * size), bytes = length * size - 16 * pack;
    if (bytes > 0) from += 16 * pack;
#pragma unroll 2
    for (int n = thread / (kKSteps * size); n < kTileN; n += threads / (kKSteps * size)) {
      const char *first = kMethod == kCmxBf16x6
                              ? in_planes(b, min(left + n, gemm.n - 1),
                                          cursor.k_tile * kCmxTileK + (bytes > 0 ? 8 * pack : 0))
                              : from + row_of(n);
      for (int plane = 0; plane < cmx_planes_of(kMethod); plane++)
        cp_async<16>(to.at(plane, pack / size, n) + pack % size * 16,
                     first + plane * b.plane_stride, bytes);
    }
  } else {  // a warp takes 8 of N by 4 of K, which uses whole sectors in either transposition
#pragma unroll 2
    for (unsigned i = thread; i < kTileN * kCmxTileK; i += threads) {
      const int n = i / 4 % kTileN, k = i / (4 * kTileN) * 4 + i % 4;
      cp_async<4>(to.at(0, k / kMmaK, n) + k % kMmaK * 4,
                  from + row_of(n) + min(k, length - 1) * b.k_stride, 4 * (length - k));
    }
  }
  if (cmx_has_scales(kMethod) && thread < kTileN / 4) {
    const int n = left + 4 * thread;
    cp_async<16>(to.scales() + 16 * thread, b.scales + (n < gemm.n ? n : 0), 16);
  }
}

// ---- The main loop ----

template <cmx_gemm_method kMethod, int kTileN>
__device__ void add_on_tensor_cores(Accumulator (&totals)[kTileN / 8], FloatFragments &a,
                                    StagedB<kMethod, kTileN> b, Lane lane) {
  const auto *scales = reinterpret_cast<const float2 *>(b.scales());
  float unscales[2] = {1, 1};
  if (kMethod != kCmxBf16) a.normalise(unscales);
  const Fragments high = kMethod == kCmxBf16 ? a.rounded<bfloat16s>() : a.rounded<halves>(),
                  low = a.rounded<low_halves>();
  const auto fragment_of_b = [&](int plane, int step, int n_step) {
    if constexpr (kMethod == kCmxInt8) {
      const auto bytes = b.template four<unsigned>(plane, step, n_step, lane.row, lane);
      return uint2{int8_to_halves(bytes, 0), int8_to_halves(bytes, 1)};
    } else if constexpr (kMethod == kCmxFp32AsFp16) {
      const auto v = b.template four<float4>(plane, step, n_step, lane.row, lane);
      return uint2{halves(v.x, v.y), halves(v.z, v.w)};
    } else {
      return b.template four<uint2>(plane, step, n_step, lane.row, lane);
    }
  };
#pragma unroll
  for (int n_step = 0; n_step < kTileN / 8; n_step++) {
    Accumulator sums;
    multiply_k_tile<kMethod>(
        sums, high, low, [&](int plane, int step) { return fragment_of_b(plane, step, n_step); });
    const float2 scale =
        cmx_reads_floats(kMethod) ? float2{1, 1} : scales[4 * n_step + lane.quarter];
#pragma unroll
    for (int i = 0; i < 4; i++)
      totals[n_step][i] += sums[i] * unscales[i / 2] * (i % 2 == 0 ? scale.x : scale.y);
  }
}

// Two N-steps at a time, so that an MMA need not wait for the one before it.
template <int kTileN>
__device__ void add_by_bf16x6(Accumulator (&totals)[kTileN / 8], const FloatFragments &floats,
                              StagedB<kCmxBf16x6, kTileN> b, Lane lane) {
  SplitFragment a[kKSteps];
#pragma unroll
  for (int i = 0; i < 4 * kKSteps; i++) {
    const float *pair = floats.at[i % 2][i / 4].at + i % 4 / 2 * 2;
    a[i / 4].set(i % 4, pair[0], pair[1]);
  }
#pragma unroll
  for (int first = 0; first < kTileN / 8; first += 2) {
    Accumulator sums[2] = {};
#pragma unroll
    for (int plane = kFloatPlanes - 1; plane >= 0; plane--) {
      uint2 of_b[kKSteps][2];
#pragma unroll
      for (int i = 0; i < 2 * kKSteps; i++)
        of_b[i / 2][i % 2] = b.template four<uint2>(plane, i / 2, first + i % 2, lane.row, lane);
#pragma unroll
      for (int of_a = kFloatPlanes - 1 - plane; of_a >= 0; of_a--) {
#pragma unroll
        for (int i = 0; i < 2 * kKSteps; i++)
          mma_m16n8k16<true>(sums[i % 2], a[i / 2].planes[of_a], of_b[i / 2][i % 2]);
      }
    }
#pragma unroll
    for (int i = 0; i < 8; i++) totals[first + i / 4][i % 4] += sums[i / 4][i % 4];
  }
}

// A lane sums its own part of K for all eight columns of an N-step. It takes its own two columns
// first, and the rest in an order that lets the four lanes swap sums without selecting registers.
// Unrolled, the N-steps would miss the instruction cache, so the totals are rotated instead.
template <int kTileN>
__device__ void add_in_fp32(Accumulator (&totals)[kTileN / 8], const FloatFragments &a,
                            StagedB<kCmxFp32, kTileN> b, Lane lane, int length) {
#pragma unroll 1
  for (int n_step = 0; n_step < kTileN / 8; n_step++) {
    float sums[8][2] = {};
#pragma unroll
    for (int step = 0; step < kKSteps; step++) {
      if (step * kMmaK >= length) break;
#pragma unroll
      for (int n = 0; n < 8; n++) {
        const auto v = b.template four<Pack<float>>(0, step, n_step, n ^ 2 * lane.quarter, lane);
#pragma unroll
        for (int i = 0; i < 8; i++) sums[n][i % 2] += a.at[i % 2][step].at[i / 2] * v.at[i / 2];
      }
    }
#pragma unroll
    for (int i = 0; i < 4; i++) {
      float sum = totals[0][i] + sums[i % 2][i / 2];
#pragma unroll
      for (int other = 1; other < 4; other++)
        sum += __shfl_xor_sync(~0U, sums[2 * other + i % 2][i / 2], (other & 1) | (other & 2) << 1);
#pragma unroll
      for (int n = 0; n < kTileN / 8; n++)
        totals[n][i] = n + 1 < kTileN / 8 ? totals[n + 1][i] : sum;
    }
  }
}

// Leaves each slice's partial sums in shared memory. If any in the block is not finite they all
// become NaN, which tells every thread of the cluster that the tile must be recomputed.
template <cmx_gemm_method kMethod, int kTileN, bool kMayConvolve>
__device__ void multiply_tile(const cmx_fused_gemm &gemm, char *shared,
                              const cmx_mma_memory &memory, int top, int left, int group) {
  const int warp_top = kCmxWarpRows * warp_uniform(threadIdx.y), slice = warp_uniform(threadIdx.z);
  constexpr bool kIsPlain = kMethod == kCmxFp32AsFp16 || kMethod == kCmxBf16x6;  // never weights
  const int k_tiles_per_round = gridDim.y * blockDim.z;
  const Lane lane(kMethod, threadIdx.x);
  const auto stage_of = [&](int round) {
    return StagedB<kMethod, kTileN>{shared + (round & 1) * memory.stage + slice * memory.k_tile};
  };
  Cursor next;
  next.advance(gemm, blockIdx.y * blockDim.z + slice);
  if (!gemm.b_is_constant) grid_dependency_wait();
  if (next.product < gemm.products) stage_b(stage_of(0), gemm, next, left);

  Accumulator totals[kTileN / 8] = {};
#pragma unroll 1
  for (int round = 0; round * k_tiles_per_round < gemm.k_tiles; round++) {
    const Cursor now = next;
    next.advance(gemm, k_tiles_per_round);
    const bool has_work = now.product < gemm.products;
    const cmx_product &p = gemm.of[has_work ? now.product : 0];
    const int k_tile = has_work ? now.k_tile : p.k_tiles;  // past the end, where nothing is read
    const auto load = [&](auto stored) {
      using T = decltype(stored);
      return kMayConvolve && gemm.taps.count > 0 && !kIsPlain
                 ? load_im2col<T>(gemm, k_tile, top + warp_top, group, lane, round == 0)
                 : load_a<T>(p, k_tile, top + warp_top, gemm.m, lane, round == 0);
    };
    FloatFragments a = p.a.dtype == kCuFloat || kIsPlain ? load(float{}) : load(uint16_t{});
    cp_async_wait();
    __syncthreads();
    if (next.product < gemm.products) stage_b(stage_of(round + 1), gemm, next, left);
    if (!has_work) continue;
    if constexpr (kMethod == kCmxFp32) {
      add_in_fp32(totals, a, stage_of(round), lane, p.k - k_tile * kCmxTileK);
    } else if constexpr (kMethod == kCmxBf16x6) {
      add_by_bf16x6(totals, a, stage_of(round), lane);
    } else {
      add_on_tensor_cores(totals, a, stage_of(round), lane);
    }
  }
  RangeCheck check;
#pragma unroll
  for (const Accumulator &c : totals) check.add(c[0], c[1]), check.add(c[2], c[3]);
  if (__syncthreads_or(kMethod != kCmxFp32 && check.has_failed())) {
#pragma unroll
    for (int i = 0; i < kTileN / 2; i++) totals[i / 4][i % 4] = NAN;
  }

  constexpr int kRowStride = kTileN + kCmxSumPadding;
  float *own = reinterpret_cast<float *>(shared) +
               (slice * kCmxWarpRows * blockDim.y + warp_top + lane.row) * kRowStride +
               2 * lane.quarter;
#pragma unroll
  for (int i = 0; i < kTileN / 4; i++) {
    *reinterpret_cast<float2 *>(own + i % 2 * 8 * kRowStride + i / 2 * 8) = {
        totals[i / 2][i % 2 * 2], totals[i / 2][i % 2 * 2 + 1]};
  }
}

// ---- The epilogue ----

// Adds up the partial sums, and runs the epilogue. Each block of a cluster takes an equal share of
// the tile's packs. Returns false, with nothing stored, if the tile must be recomputed.
template <int kTileN, class Epilogue>
__device__ bool reduce_and_store(const cmx_fused_gemm &gemm, const Epilogue &epilogue, int top,
                                 int left, int right, const Pack<float> *sums, Pack<float> *inbox) {
  constexpr int kAcross = kTileN / 4, kRowStride = (kTileN + kCmxSumPadding) / 4;
  const unsigned thread = thread_in_block(), threads = blockDim.z * blockDim.y * kWarp;
  const int split_k = gridDim.y, tile_m = kCmxWarpRows * blockDim.y;
  const int packs = tile_m * kAcross, bits = __ffs(packs) - __ffs(split_k);  // both are powers of 2
  const int share = 1 << bits, first = blockIdx.y * share;
  const int col = left + thread % kAcross * 4;  // of all the thread's packs
  const auto place_of = [&](int i) {
    const int row = top + unsigned(first + i) / kAcross;
    return Strip<1>{row, col, i < share && row < gemm.m ? right - col : 0};
  };
  const auto sum_of_slices = [&](unsigned pack) {
    return sum_of(sums + pack / kAcross * kRowStride + pack % kAcross, blockDim.z,
                  tile_m * kRowStride);
  };
  const auto columns = epilogue.load_columns(col, right - col);
  Pack<float> loaded[1];
  epilogue.load(place_of(thread), loaded);
  __syncthreads();
  if (split_k > 1) {
    if (thread == 0) cluster_expect(packs * sizeof *inbox);
    cluster_await_blocks();
#pragma unroll 1
    for (int pack = thread; pack < packs; pack += threads)
      cluster_send(pack >> bits, inbox + first + (pack & (share - 1)), sum_of_slices(pack));
    cluster_await_messages();
  }
  const auto whole_sum = [&](unsigned i) {
    Pack<float> sum = split_k > 1 ? sum_of(inbox + i, split_k, share) : sum_of_slices(i);
    for (float &x : sum.at) x *= gemm.method == kCmxBf16x6 ? kProductUnlift : 1;
    return sum;
  };
  Pack<float> values[] = {whole_sum(thread & (share - 1))};
  if (gemm.method != kCmxFp32 && isnan(values[0].at[0])) return false;
#pragma unroll 1
  for (unsigned i = thread; place_of(i).count > 0; i += threads) {
    if (i != thread) epilogue.load(place_of(i), loaded), values[0] = whole_sum(i);
    epilogue.run(place_of(i), columns, loaded, values);
  }
  return true;
}

// blockDim is (lanes, warps along M, slices).
template <int kTileN, class Epilogue>
__global__ __launch_bounds__(kCmxMaxWarps *kWarp,
                             1) void gemm_by_mma(const __grid_constant__ cmx_fused_gemm gemm,
                                                 const __grid_constant__ Epilogue epilogue,
                                                 const cmx_mma_memory memory) {
  extern __shared__ __align__(128) char shared[];
  const unsigned across = unsigned(gemm.group_n + kTileN - 1) / kTileN;
  const int tile_m = kCmxWarpRows * blockDim.y;
  int top = blockIdx.x / across, group = 0;
  if (!Epilogue::kLean && gemm.taps.groups > 1)
    group = top % unsigned(gemm.taps.groups), top /= unsigned(gemm.taps.groups);
  top *= tile_m;
  const int left = group * gemm.group_n + blockIdx.x % across * kTileN;
  launch_dependents();
  if (gridDim.y > 1) cluster_open(threadIdx.x + threadIdx.y + threadIdx.z == 0);
  switch (gemm.method) {
#define MULTIPLY(method)                                                                     \
  case method:                                                                               \
    multiply_tile<method, kTileN, !Epilogue::kLean>(gemm, shared, memory, top, left, group); \
    break
    MULTIPLY(kCmxFp16x3);
    MULTIPLY(kCmxFp16);
    MULTIPLY(kCmxBf16);
    MULTIPLY(kCmxInt8);
    MULTIPLY(kCmxBf16x6);
    MULTIPLY(kCmxFp32);
    MULTIPLY(kCmxFp32AsFp16);
#undef MULTIPLY
    default: __builtin_unreachable();
  }
  const int right = (group + 1) * gemm.group_n;
  if (reduce_and_store<kTileN>(gemm, epilogue, top, left, right,
                               reinterpret_cast<Pack<float> *>(shared),
                               reinterpret_cast<Pack<float> *>(shared + memory.inbox_start)))
    return;
  recompute_tile(
      gemm, epilogue, {top, min(top + tile_m, gemm.m), left, min(left + kTileN, right), group},
      thread_in_block() / kWarp * gridDim.y + blockIdx.y, blockDim.y * blockDim.z * gridDim.y);
}

template <int kTileN, class Epilogue>
cudaError_t launch_tiles(const Target &target, const cmx_fused_gemm &gemm,
                         const cmx_gemm_plan &plan, const Epilogue &epilogue) {
  constexpr auto kKernel = gemm_by_mma<kTileN, Epilogue>;
  const cmx_mma_memory memory = cmx_mma_memory_for(&plan, gemm.k_tiles);
  CMX_CUDA_TRY(allow_all_shared_memory<kKernel>(target));
  const Grid grid = {cmx_gemm_tiles(&plan, gemm.m, gemm.n, gemm.n / gemm.group_n),
                     dim3(kWarp, plan.tile_m / kCmxWarpRows, plan.slices), plan.split_k,
                     plan.split_k > 1, size_t(memory.total)};
  return launch(target, grid, kKernel, gemm, epilogue, memory);
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_gemm_by_mma(const cmx_cuda_target *target, const cmx_fused_gemm *gemm,
                                 const cmx_gemm_plan *plan, const cmx_fused_task *task) {
  using namespace cmx;
  return with_epilogue(*task, [&](const auto &epilogue) {
    switch (plan->tile_n) {
      case kCmxMinMmaTileN: return launch_tiles<kCmxMinMmaTileN>(*target, *gemm, *plan, epilogue);
      case 32: return launch_tiles<32>(*target, *gemm, *plan, epilogue);
      default: return launch_tiles<kCmxMaxMmaTileN>(*target, *gemm, *plan, epilogue);
    }
  });
}
