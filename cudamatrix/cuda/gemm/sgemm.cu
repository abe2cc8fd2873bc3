// A large layer in true float. cuBLAS multiplies more quickly, but after a short sum its result
// would cross the memory several times. Slabs of both factors stream through shared memory.
#include "cudamatrix/cuda/gemm/epilogue.cuh"

namespace cmx {
namespace {

constexpr int kSide = kCmxSgemmTile, kTerms = kCmxSgemmTileK, kThreads = 256, kStages = 3;
constexpr int kRowStep = kTerms + 4;  // spreads the rows over the banks
constexpr int kSumStep = kSide + kCmxSumPadding;

struct Stage {
  float x[kSide][kRowStep], w[kSide][kRowStep];
};
static_assert(kStages * sizeof(Stage) == kCmxSgemmBytes && kSide * kSumStep * 4 <= kCmxSgemmBytes);

// Past the last row it takes that again, since those sums are never stored.
__device__ void fetch(float (*to)[kRowStep], const char *from, int64_t row_bytes, int first_row,
                      int rows, int term, int terms) {
  const int row = threadIdx.x / 8, within = threadIdx.x % 8 * 4,
            bytes = 4 * (terms - term - within);
  if (bytes > 0) from += 4 * (term + within);
#pragma unroll
  for (int i = 0; i < kSide; i += kThreads / 8)
    cp_async<16>(&to[row + i][within], from + min(first_row + row + i, rows - 1) * row_bytes,
                 bytes);
}

// A thread has every eighth of a warp's 64 rows, and two of each eight of its 32 columns.
__device__ void add_slab(float (&sums)[8][8], const Stage &stage, int row, int col) {
  const auto four = [](const float *at) { return *reinterpret_cast<const float4 *>(at); };
#pragma unroll
  for (int term = 0; term < kTerms; term += 4) {
    float4 w[8];
#pragma unroll
    for (int j = 0; j < 8; j++) w[j] = four(&stage.w[col + j / 2 * 8 + j % 2][term]);
#pragma unroll
    for (int i = 0; i < 8; i++) {
      const float4 x = four(&stage.x[row + 8 * i][term]);
#pragma unroll
      for (int j = 0; j < 8; j++)
        sums[i][j] =
            fmaf(x.w, w[j].w, fmaf(x.z, w[j].z, fmaf(x.y, w[j].y, fmaf(x.x, w[j].x, sums[i][j]))));
    }
  }
}

template <int P, class Epilogue>
__device__ void finish_rows(const Epilogue &epilogue, const typename Epilogue::Columns &columns,
                            const Strip<P> &strip, const float *sums) {
  Pack<float> loaded[P], values[P];
  epilogue.load(strip, loaded);
#pragma unroll
  for (int p = 0; p < P; p++)
    values[p] = *reinterpret_cast<const Pack<float> *>(sums + p * kSumStep);
  epilogue.run(strip, columns, loaded, values);
}

// A warp takes 16 rows, and a lane keeps to a column of packs.
template <class Epilogue>
__device__ void finish(const cmx_layer &layer, const Epilogue &epilogue, int top, int left,
                       const float *sums) {
  constexpr int P = Epilogue::kStripRows;
  const int col = threadIdx.x % kWarp * 4, count = layer.cols - left - col;
  const auto columns = epilogue.load_columns(left + col, count);
  __syncthreads();
  if (count <= 0) return;
  int row = threadIdx.x / kWarp * kCmxWarpRows;
  const int end = min(row + kCmxWarpRows, layer.rows - top);
#pragma unroll 1
  for (; row + P <= end; row += P)
    finish_rows(epilogue, columns, Strip<P>{top + row, left + col, count},
                sums + row * kSumStep + col);
#pragma unroll 1
  for (; row < end; row++)
    finish_rows(epilogue, columns, Strip<1>{top + row, left + col, count},
                sums + row * kSumStep + col);
}

template <class Epilogue>
__global__ __launch_bounds__(kThreads, 2)  // one block multiplies while the other finishes
    void layer_by_sgemm(const __grid_constant__ cmx_layer layer,
                        const __grid_constant__ Epilogue epilogue, int slabs) {
  extern __shared__ __align__(128) Stage stages[];
  const unsigned across = unsigned(layer.cols + kSide - 1) / kSide;
  const int top = blockIdx.x / across * kSide, left = blockIdx.x % across * kSide;
  const Lane lane(kCmxInFloat, threadIdx.x);
  const int row = threadIdx.x / 128 * 64 + lane.row,
            col = threadIdx.x / kWarp % 4 * 32 + 2 * lane.quarter;
  grid_dependency_wait();

  float sums[8][8] = {};
  int product = 0, term = 0;  // of the next slab to fetch
#pragma unroll 1
  for (int slab = 1 - kStages; slab < slabs; slab++) {
    CMX_AMPERE_ASM("cp.async.commit_group; cp.async.wait_group %0;" ::"n"(kStages - 2) : "memory");
    __syncthreads();
    if (product < layer.products) {
      const cmx_factors &f = layer.of[product];
      Stage &next = stages[(slab + kStages - 1) % kStages];
      fetch(next.x, f.x.data, 4 * f.x.row_step, top, layer.rows, term, f.terms);
      fetch(next.w, f.w.data, f.w.row_bytes, left, layer.cols, term, f.terms);
      if ((term += kTerms) >= f.terms) term = 0, product++;
    }
    if (slab >= 0) add_slab(sums, stages[slab % kStages], row, col);
  }
  __syncthreads();

  float *tile = reinterpret_cast<float *>(stages);
#pragma unroll
  for (int n = 0; n < 32; n++) {
    const int i = n / 4, j = n % 4 * 2;
    *reinterpret_cast<float2 *>(tile + (row + 8 * i) * kSumStep + col + 4 * j) = {sums[i][j],
                                                                                  sums[i][j + 1]};
  }
  finish(layer, epilogue, top, left, tile);
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_layer_by_sgemm(const cmx_cuda_target *target, const cmx_layer *layer,
                                    const cmx_fused_task *task) {
  using namespace cmx;
  const int64_t tiles = cmx_ceil_div(layer->rows, kSide) * cmx_ceil_div(layer->cols, kSide);
  return with_epilogue(*task, [&](const auto &epilogue) {
    constexpr auto kKernel = layer_by_sgemm<std::decay_t<decltype(epilogue)>>;
    CMX_CUDA_TRY(allow_all_shared_memory<kKernel>(*target));
    return launch(*target, {tiles, kThreads, 1, false, kCmxSgemmBytes}, kKernel, *layer, epilogue,
                  cmx_sgemm_slabs(layer));
  });
}
