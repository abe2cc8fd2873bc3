// A large fused GEMM in FP32. cuBLAS multiplies more quickly, but with a short K the passes for the
// steps would cost more than that saves. K-tiles of both operands stream through shared memory.
#include "cudamatrix/cuda/gemm/epilogue.cuh"

namespace cmx {
namespace {

constexpr int kSide = kCmxSgemmTile, kTileK = kCmxSgemmTileK, kThreads = 256, kStages = 3;
constexpr int kRowStride = kTileK + 4;  // the padding avoids bank conflicts
constexpr int kSumStride = kSide + kCmxSumPadding;

struct Stage {
  float a[kSide][kRowStride], b[kSide][kRowStride];
};
static_assert(kStages * sizeof(Stage) == kCmxSgemmBytes &&
              kSide * kSumStride * 4 <= kCmxSgemmBytes);

// Rows past the edge repeat the last one, since their sums are never stored.
__device__ void stage_operand(float (*to)[kRowStride], const char *from, int64_t row_bytes,
                              int first_row, int rows, int k, int end) {
  const int row = threadIdx.x / 8, within = threadIdx.x % 8 * 4, bytes = 4 * (end - k - within);
  if (bytes > 0) from += 4 * (k + within);
#pragma unroll
  for (int i = 0; i < kSide; i += kThreads / 8)
    cp_async<16>(&to[row + i][within], from + min(first_row + row + i, rows - 1) * row_bytes,
                 bytes);
}

// A thread has every eighth of a warp's 64 rows, and two of each eight of its 32 columns.
__device__ void add_k_tile(float (&sums)[8][8], const Stage &stage, int row, int col) {
  const auto four = [](const float *at) { return *reinterpret_cast<const float4 *>(at); };
#pragma unroll
  for (int k = 0; k < kTileK; k += 4) {
    float4 b[8];
#pragma unroll
    for (int j = 0; j < 8; j++) b[j] = four(&stage.b[col + j / 2 * 8 + j % 2][k]);
#pragma unroll
    for (int i = 0; i < 8; i++) {
      const float4 a = four(&stage.a[row + 8 * i][k]);
#pragma unroll
      for (int j = 0; j < 8; j++)
        sums[i][j] =
            fmaf(a.w, b[j].w, fmaf(a.z, b[j].z, fmaf(a.y, b[j].y, fmaf(a.x, b[j].x, sums[i][j]))));
    }
  }
}

template <int P, class Epilogue>
__device__ void store_strip(const Epilogue &epilogue, const typename Epilogue::Columns &columns,
                            const Strip<P> &strip, const float *sums) {
  Pack<float> loaded[P], values[P];
  epilogue.load(strip, loaded);
#pragma unroll
  for (int p = 0; p < P; p++)
    values[p] = *reinterpret_cast<const Pack<float> *>(sums + p * kSumStride);
  epilogue.run(strip, columns, loaded, values);
}

// A warp takes 16 rows, and a lane keeps to a column of packs.
template <class Epilogue>
__device__ void run_epilogue(const cmx_fused_gemm &gemm, const Epilogue &epilogue, int top,
                             int left, const float *sums) {
  constexpr int P = Epilogue::kStripRows;
  const int col = threadIdx.x % kWarp * 4, count = gemm.n - left - col;
  const auto columns = epilogue.load_columns(left + col, count);
  __syncthreads();
  if (count <= 0) return;
  int row = threadIdx.x / kWarp * kCmxWarpRows;
  const int end = min(row + kCmxWarpRows, gemm.m - top);
#pragma unroll 1
  for (; row + P <= end; row += P)
    store_strip(epilogue, columns, Strip<P>{top + row, left + col, count},
                sums + row * kSumStride + col);
#pragma unroll 1
  for (; row < end; row++)
    store_strip(epilogue, columns, Strip<1>{top + row, left + col, count},
                sums + row * kSumStride + col);
}

template <class Epilogue>
__global__ __launch_bounds__(kThreads, 2)  // one block's main loop hides the other's epilogue
    void gemm_by_sgemm(const __grid_constant__ cmx_fused_gemm gemm,
                       const __grid_constant__ Epilogue epilogue, int k_tiles) {
  extern __shared__ __align__(128) Stage stages[];
  const unsigned across = unsigned(gemm.n + kSide - 1) / kSide;
  const int top = blockIdx.x / across * kSide, left = blockIdx.x % across * kSide;
  const Lane lane(kCmxFp32, threadIdx.x);
  const int row = threadIdx.x / 128 * 64 + lane.row,
            col = threadIdx.x / kWarp % 4 * 32 + 2 * lane.quarter;
  grid_dependency_wait();

  float sums[8][8] = {};
  int product = 0, k = 0;  // of the next K-tile to fetch
#pragma unroll 1
  for (int k_tile = 1 - kStages; k_tile < k_tiles; k_tile++) {
    cp_async_wait<kStages - 2>();
    __syncthreads();
    if (product < gemm.products) {
      const cmx_product &p = gemm.of[product];
      Stage &next = stages[(k_tile + kStages - 1) % kStages];
      stage_operand(next.a, p.a.data, 4 * p.a.row_step, top, gemm.m, k, p.k);
      stage_operand(next.b, p.b.data, p.b.n_stride, left, gemm.n, k, p.k);
      if ((k += kTileK) >= p.k) k = 0, product++;
    }
    if (k_tile >= 0) add_k_tile(sums, stages[k_tile % kStages], row, col);
  }
  __syncthreads();

  float *tile = reinterpret_cast<float *>(stages);
#pragma unroll
  for (int n = 0; n < 32; n++) {
    const int i = n / 4, j = n % 4 * 2;
    *reinterpret_cast<float2 *>(tile + (row + 8 * i) * kSumStride + col + 4 * j) = {sums[i][j],
                                                                                    sums[i][j + 1]};
  }
  run_epilogue(gemm, epilogue, top, left, tile);
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_gemm_by_sgemm(const cmx_cuda_target *target, const cmx_fused_gemm *gemm,
                                   const cmx_gemm_plan *plan, const cmx_fused_task *task) {
  using namespace cmx;
  const int64_t tiles = cmx_gemm_tiles(plan, gemm->m, gemm->n, 1);
  int k_tiles = 0;
  for (int p = 0; p < gemm->products; p++) k_tiles += int(cmx_ceil_div(gemm->of[p].k, kTileK));
  return with_epilogue(*task, [&](const auto &epilogue) {
    constexpr auto kKernel = gemm_by_sgemm<std::decay_t<decltype(epilogue)>>;
    CMX_CUDA_TRY(allow_all_shared_memory<kKernel>(*target));
    return launch(*target, {tiles, kThreads, 1, false, kCmxSgemmBytes}, kKernel, *gemm, epilogue,
                  k_tiles);
  });
}
