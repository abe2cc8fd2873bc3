// A layer through mma.sync, with the least delay from one kernel to the next.
//
// A warp has 16 rows of the tile and one slab at a time. It reads x straight from memory, and the
// weights from shared memory. A sum does not mind the order of its terms, so a lane takes four
// neighbours of both. Where tiles are few, the slices of a block and the blocks of a cluster take
// the slabs in turn, and their sums meet in a fixed order.
#include "cudamatrix/cuda/gemm/recompute.cuh"

namespace cmx {
namespace {

// A slab's place in the sum.
struct Cursor {
  int product = 0, slab = 0;

  __device__ void advance(const cmx_layer &layer, int slabs) {
    for (slab += slabs; product < layer.products && slab >= layer.of[product].slabs; product++)
      slab -= layer.of[product].slabs;
  }
};

// ---- Fetching. Past the last row or output it takes that again: those sums are never stored. ----

template <class T>
__device__ Pack<float> as_floats(Pack<T, 4> four, CuDtype type) {
  if constexpr (std::is_same_v<T, float>) {
    return four;
  } else {
    return in_float(four, type);
  }
}

// Whatever can be worked out comes before the wait for the kernel that writes x.
template <class T>
__device__ Slab load_slab(const cmx_factors &f, int slab, int top, int rows, Lane lane,
                          bool waits) {
  const int first = slab * kCmxTileK + 4 * lane.quarter, terms = f.terms - first;
  const T *lines[2];
  for (int i = 0; i < 2; i++) {
    lines[i] = reinterpret_cast<const T *>(f.x.data) +
               min(top + lane.row + 8 * i, rows - 1) * f.x.row_step + first * f.x.col_step;
  }
  Slab x;
  if (f.x_is_aligned && f.terms % 4 == 0) {
    if (waits) grid_dependency_wait();
    x.fill([&](int line, int step) {
      const auto *four = reinterpret_cast<const Pack<T, 4> *>(lines[line] + step * kStepTerms);
      return as_floats(step * kStepTerms < terms ? *four : Pack<T, 4>{}, f.x.dtype);
    });
  } else {
    if (waits) grid_dependency_wait();
    x.fill([&](int line, int step) {
      Pack<T, 4> four;
#pragma unroll
      for (int i = 0; i < 4; i++, lines[line] += f.x.col_step)
        four.at[i] = step * kStepTerms + i < terms ? *lines[line] : T(0);
      lines[line] += (kStepTerms - 4) * f.x.col_step;
      return as_floats(four, f.x.dtype);
    });
  }
  return x;
}

template <class T>
__device__ Slab load_taps(const cmx_layer &layer, int slab, int top, int group, Lane lane,
                          bool waits) {
  const cmx_factors &f = layer.of[0];
  const int first = slab * kCmxTileK + 4 * lane.quarter;
  const auto load = [&](auto none, int line, int k) {
    const Term term = term_at(layer, group, min(top + lane.row + 8 * line, layer.rows - 1), k);
    const T *at = reinterpret_cast<const T *>(f.x.data) + term.row * f.x.row_step + term.col;
    return k < f.terms && unsigned(term.row) < unsigned(f.x.rows)
               ? *reinterpret_cast<const decltype(none) *>(at)
               : none;
  };
  if (waits) grid_dependency_wait();
  Pack<T, 4> fours[2][kSteps] = {};
  if (f.x_is_aligned && layer.channels % 4 == 0) {
#pragma unroll
    for (int n = 0; n < 2 * kSteps; n++)
      fours[n % 2][n / 2] = load(Pack<T, 4>{}, n % 2, first + n / 2 * kStepTerms);
  } else {
#pragma unroll 1
    for (int i = 0; i < 4; i++) {  // it turns the packs round, as registers cannot be indexed
#pragma unroll
      for (int n = 0; n < 2 * kSteps; n++) {
        T *four = fours[n % 2][n / 2].at;
        fours[n % 2][n / 2] = {four[1], four[2], four[3],
                               load(T(0), n % 2, first + n / 2 * kStepTerms + i)};
      }
    }
  }
  Slab x;
  x.fill([&](int line, int step) { return as_floats(fours[line][step], f.x.dtype); });
  return x;
}

// A slab of weights in shared memory: [plane][output][term], and then the scales. An output's steps
// are permuted, which spreads neighbouring outputs over the banks.
template <cmx_method kMethod, int kCols>
struct Staged {
  char *data;

  __device__ char *at(int plane, int step, int output) const {
    const int size = cmx_bytes_in_a_plane(kMethod);
    const int turn = size == 4 ? output & 1 : (size == 2 ? output : output >> 1) & 3;
    return data + ((plane * kCols + output) * kSteps + (step ^ turn)) * kStepTerms * size;
  }

  __device__ char *scales() const { return at(cmx_planes_of(kMethod), 0, 0); }

  template <class T>
  __device__ T four(int plane, int step, int piece, int output, Lane lane) const {
    const char *line = at(plane, step, output) + (at(0, 0, 8) - data) * piece;
    return reinterpret_cast<const T *>(line)[lane.quarter];
  }
};

// The warps of a slice do this together.
template <cmx_method kMethod, int kCols>
__device__ void fetch_weights(Staged<kMethod, kCols> to, const cmx_layer &layer, Cursor cursor,
                              int left) {
  const cmx_factors &f = layer.of[cursor.product];
  const int size = cmx_bytes_in_a_plane(kMethod);  // which is also the packs in a step
  const unsigned thread = threadIdx.y * kWarp + threadIdx.x, threads = blockDim.y * kWarp;
  const int terms = min(kCmxTileK, f.terms - cursor.slab * kCmxTileK);
  const char *from = f.w.data + cursor.slab * kCmxTileK * f.w.term_bytes;
  const auto row_of = [&](int output) {
    return min(left + output, layer.cols - 1) * f.w.row_bytes;
  };
  if (f.w_is_aligned || !cmx_reads_floats(kMethod)) {
    const int pack = thread % (kSteps * size), bytes = terms * size - 16 * pack;
    if (bytes > 0) from += 16 * pack;
#pragma unroll 2
    for (int output = thread / (kSteps * size); output < kCols;
         output += threads / (kSteps * size)) {
      for (int plane = 0; plane < cmx_planes_of(kMethod); plane++) {
        cp_async<16>(to.at(plane, pack / size, output) + pack % size * 16,
                     from + row_of(output) + plane * f.w.plane_bytes, bytes);
      }
    }
  } else {  // eight outputs by four terms at a time, so that either order uses its sectors
#pragma unroll 2
    for (unsigned i = thread; i < kCols * kCmxTileK; i += threads) {
      const int output = i / 4 % kCols, term = i / (4 * kCols) * 4 + i % 4;
      cp_async<4>(to.at(0, term / kStepTerms, output) + term % kStepTerms * 4,
                  from + row_of(output) + min(term, terms - 1) * f.w.term_bytes,
                  4 * (terms - term));
    }
  }
  if (!cmx_reads_floats(kMethod) && thread < kCols / 4) {
    const int col = left + 4 * thread;
    cp_async<16>(to.scales() + 16 * thread, f.w.scales + (col < layer.cols ? col : 0), 16);
  }
}

// ---- Multiplying ----

// Tensor cores truncate as they add, so a slab is summed apart, and added to the total in float.
template <cmx_method kMethod, int kCols>
__device__ void add_on_tensor_cores(Piece (&total)[kCols / 8], Slab &x, Staged<kMethod, kCols> w,
                                    Lane lane) {
  const auto *scales = reinterpret_cast<const float2 *>(w.scales());
  float unscales[2] = {1, 1};
  if (kMethod != kCmxInBFloat16) x.normalise(unscales);
  const Fragments high = kMethod == kCmxInBFloat16 ? x.in_bfloat16() : x.high(), low = x.low();
  const auto weights = [&](int plane, int step, int piece) {
    if constexpr (kMethod == kCmxInInt8) {
      const auto bytes = w.template four<unsigned>(plane, step, piece, lane.row, lane);
      return uint2{widened(bytes, 0), widened(bytes, 1)};
    } else if constexpr (kMethod == kCmxInFloatAsHalf) {
      const auto v = w.template four<float4>(plane, step, piece, lane.row, lane);
      return uint2{halves(v.x, v.y), halves(v.z, v.w)};
    } else {
      return w.template four<uint2>(plane, step, piece, lane.row, lane);
    }
  };
#pragma unroll
  for (int piece = 0; piece < kCols / 8; piece++) {
    Piece sums = {}, corrections = {};
#pragma unroll
    for (int step = 0; step < kSteps; step++) {
      const uint2 main = weights(0, step, piece);
      multiply<kMethod == kCmxInBFloat16>(sums, high.at[step], main);
      if (kMethod != kCmxInSplit) continue;
      multiply(corrections, low.at[step], main);
      multiply(corrections, high.at[step], weights(1, step, piece));
    }
    const float2 scale =
        cmx_reads_floats(kMethod) ? float2{1, 1} : scales[4 * piece + lane.quarter];
#pragma unroll
    for (int i = 0; i < 4; i++) {
      if (kMethod == kCmxInSplit) sums[i] += corrections[i] * (1 / kLowScale);
      total[piece][i] += sums[i] * unscales[i / 2] * (i % 2 == 0 ? scale.x : scale.y);
    }
  }
}

// A lane sums its own terms for all eight outputs of a piece. It takes its own two first, and the
// rest in an order that lets the four lanes trade them without choosing among registers. Unrolled,
// the pieces would take longer to fetch than to run, so the totals go round instead.
template <int kCols>
__device__ void add_in_float(Piece (&total)[kCols / 8], const Slab &x, Staged<kCmxInFloat, kCols> w,
                             Lane lane, int terms) {
#pragma unroll 1
  for (int piece = 0; piece < kCols / 8; piece++) {
    float sums[8][2] = {};
#pragma unroll
    for (int step = 0; step < kSteps; step++) {
      if (step * kStepTerms >= terms) break;
#pragma unroll
      for (int output = 0; output < 8; output++) {
        const auto v =
            w.template four<Pack<float>>(0, step, piece, output ^ 2 * lane.quarter, lane);
#pragma unroll
        for (int i = 0; i < 8; i++)
          sums[output][i % 2] += x.at[i % 2][step].at[i / 2] * v.at[i / 2];
      }
    }
#pragma unroll
    for (int i = 0; i < 4; i++) {
      float sum = total[0][i] + sums[i % 2][i / 2];
#pragma unroll
      for (int other = 1; other < 4; other++)
        sum += __shfl_xor_sync(~0U, sums[2 * other + i % 2][i / 2], (other & 1) | (other & 2) << 1);
#pragma unroll
      for (int p = 0; p < kCols / 8; p++) total[p][i] = p + 1 < kCols / 8 ? total[p + 1][i] : sum;
    }
  }
}

// Leaves each slice's sums in shared memory. If any in the block is not finite they are all NaN,
// which tells every thread of the cluster that the tile must be recomputed.
template <cmx_method kMethod, int kCols, bool kMayConvolve>
__device__ void multiply_tile(const cmx_layer &layer, char *shared, const cmx_mma_memory &memory,
                              int top, int left, int group) {
  const int warp_top = kCmxWarpRows * warp_uniform(threadIdx.y), slice = warp_uniform(threadIdx.z);
  const int round_slabs = gridDim.y * blockDim.z;
  const Lane lane(kMethod, threadIdx.x);
  const auto stage_of = [&](int round) {
    return Staged<kMethod, kCols>{shared + (round & 1) * memory.stage + slice * memory.slab};
  };
  Cursor next;
  next.advance(layer, blockIdx.y * blockDim.z + slice);
  if (!layer.has_constant_weights) grid_dependency_wait();
  if (next.product < layer.products) fetch_weights(stage_of(0), layer, next, left);

  Piece total[kCols / 8] = {};
#pragma unroll 1
  for (int round = 0; round * round_slabs < layer.slabs; round++) {
    const Cursor now = next;
    next.advance(layer, round_slabs);
    const bool has_slab = now.product < layer.products;
    const cmx_factors &f = layer.of[has_slab ? now.product : 0];
    const int slab = has_slab ? now.slab : f.slabs;  // past the end, which is not read
    const auto load = [&](auto stored) {
      using T = decltype(stored);
      return kMayConvolve && layer.taps.count > 0 && kMethod != kCmxInFloatAsHalf
                 ? load_taps<T>(layer, slab, top + warp_top, group, lane, round == 0)
                 : load_slab<T>(f, slab, top + warp_top, layer.rows, lane, round == 0);
    };
    Slab x =
        f.x.dtype == kCuFloat || kMethod == kCmxInFloatAsHalf ? load(float{}) : load(uint16_t{});
    CMX_AMPERE_ASM("cp.async.wait_all;" ::: "memory");
    __syncthreads();
    if (next.product < layer.products) fetch_weights(stage_of(round + 1), layer, next, left);
    if (!has_slab) continue;
    if constexpr (kMethod == kCmxInFloat) {
      add_in_float(total, x, stage_of(round), lane, f.terms - slab * kCmxTileK);
    } else {
      add_on_tensor_cores(total, x, stage_of(round), lane);
    }
  }
  RangeCheck check;
#pragma unroll
  for (const Piece &piece : total) check.add(piece[0], piece[1]), check.add(piece[2], piece[3]);
  if (__syncthreads_or(kMethod != kCmxInFloat && check.has_failed())) {
#pragma unroll
    for (int i = 0; i < kCols / 2; i++) total[i / 4][i % 4] = NAN;
  }

  constexpr int kRowStep = kCols + kCmxSumPadding;
  float *mine = reinterpret_cast<float *>(shared) +
                (slice * kCmxWarpRows * blockDim.y + warp_top + lane.row) * kRowStep +
                2 * lane.quarter;
#pragma unroll
  for (int i = 0; i < kCols / 4; i++) {
    *reinterpret_cast<float2 *>(mine + i % 2 * 8 * kRowStep + i / 2 * 8) = {
        total[i / 2][i % 2 * 2], total[i / 2][i % 2 * 2 + 1]};
  }
}

// ---- Finishing ----

__device__ Pack<float> sum_of(const Pack<float> *first, int count, int step) {
  Pack<float> sum = *first;
#pragma unroll 4
  for (int n = 1; n < count; n++) {
    const Pack<float> next = first[n * step];
    for (int i = 0; i < 4; i++) sum.at[i] += next.at[i];
  }
  return sum;
}

// Each block of a cluster finishes an equal share of the tile's packs, once `sums` is written.
// It returns false, with nothing stored, if the tile must be recomputed.
template <int kCols, class Epilogue>
__device__ bool finish(const cmx_layer &layer, const Epilogue &epilogue, int top, int left,
                       int right, const Pack<float> *sums, Pack<float> *inbox) {
  constexpr int kAcross = kCols / 4, kRowStep = (kCols + kCmxSumPadding) / 4;
  const unsigned thread = thread_in_block(), threads = blockDim.z * blockDim.y * kWarp;
  const int parts = gridDim.y, height = kCmxWarpRows * blockDim.y;
  const int packs = height * kAcross, bits = __ffs(packs) - __ffs(parts);  // both are powers of two
  const int share = 1 << bits, first = blockIdx.y * share;
  const int col = left + thread % kAcross * 4;  // of all the thread's packs
  const auto place_of = [&](int i) {
    const int row = top + unsigned(first + i) / kAcross;
    return Strip<1>{row, col, i < share && row < layer.rows ? right - col : 0};
  };
  const auto sum_of_slices = [&](unsigned pack) {
    return sum_of(sums + pack / kAcross * kRowStep + pack % kAcross, blockDim.z, height * kRowStep);
  };
  const auto columns = epilogue.load_columns(col, right - col);
  Pack<float> loaded[1];
  epilogue.load(place_of(thread), loaded);
  __syncthreads();
  if (parts > 1) {
    if (thread == 0) cluster_expect(packs * sizeof *inbox);
    cluster_await_blocks();
#pragma unroll 1
    for (int pack = thread; pack < packs; pack += threads)
      cluster_send(pack >> bits, inbox + first + (pack & (share - 1)), sum_of_slices(pack));
    cluster_await_messages();
  }
  const auto whole_sum = [&](unsigned i) {
    return parts > 1 ? sum_of(inbox + i, parts, share) : sum_of_slices(i);
  };
  Pack<float> values[] = {whole_sum(thread & (share - 1))};
  if (layer.method != kCmxInFloat && isnan(values[0].at[0])) return false;
#pragma unroll 1
  for (unsigned i = thread; place_of(i).count > 0; i += threads) {
    if (i != thread) epilogue.load(place_of(i), loaded), values[0] = whole_sum(i);
    epilogue.run(place_of(i), columns, loaded, values);
  }
  return true;
}

constexpr int kMaxThreads = kCmxMaxWarps * kWarp;

template <int kCols, class Epilogue>
__global__ __launch_bounds__(kMaxThreads, 1)  // blockDim is (lanes, warps down the tile, slices)
    void layer_by_mma(const __grid_constant__ cmx_layer layer,
                      const __grid_constant__ Epilogue epilogue, const cmx_mma_memory memory) {
  extern __shared__ __align__(128) char shared[];
  const unsigned across = unsigned(layer.group_cols + kCols - 1) / kCols;
  const int height = kCmxWarpRows * blockDim.y;
  int top = blockIdx.x / across, group = 0;
  if (!Epilogue::kLean && layer.taps.groups > 1)
    group = top % unsigned(layer.taps.groups), top /= unsigned(layer.taps.groups);
  top *= height;
  const int left = group * layer.group_cols + blockIdx.x % across * kCols;
  launch_dependents();
  if (gridDim.y > 1) cluster_open(threadIdx.x + threadIdx.y + threadIdx.z == 0);
  switch (layer.method) {
#define MULTIPLY(method)                                                                     \
  case method:                                                                               \
    multiply_tile<method, kCols, !Epilogue::kLean>(layer, shared, memory, top, left, group); \
    break
    MULTIPLY(kCmxInSplit);
    MULTIPLY(kCmxInHalf);
    MULTIPLY(kCmxInBFloat16);
    MULTIPLY(kCmxInInt8);
    MULTIPLY(kCmxInFloat);
    MULTIPLY(kCmxInFloatAsHalf);
#undef MULTIPLY
  }
  const int right = (group + 1) * layer.group_cols;
  if (finish<kCols>(layer, epilogue, top, left, right, reinterpret_cast<Pack<float> *>(shared),
                    reinterpret_cast<Pack<float> *>(shared + memory.inbox_start)))
    return;
  recompute_nonfinite(
      layer, epilogue, {top, min(top + height, layer.rows), left, min(left + kCols, right), group},
      thread_in_block() / kWarp * gridDim.y + blockIdx.y, blockDim.y * blockDim.z * gridDim.y);
}

template <int kCols, class Epilogue>
cudaError_t launch_layer(const Target &target, const cmx_layer &layer, cmx_tiling t,
                         const Epilogue &epilogue) {
  constexpr auto kKernel = layer_by_mma<kCols, Epilogue>;
  const cmx_mma_memory memory = cmx_mma_memory_for(layer.method, layer.slabs, t);
  CMX_CUDA_TRY(allow_all_shared_memory<kKernel>(target));
  const Grid grid = {cmx_ceil_div(layer.rows, t.rows) * cmx_ceil_div(layer.group_cols, kCols) *
                         (layer.cols / layer.group_cols),
                     dim3(kWarp, t.rows / kCmxWarpRows, t.slices), t.parts, t.parts > 1,
                     size_t(memory.total)};
  return launch(target, grid, kKernel, layer, epilogue, memory);
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_layer_by_mma(const cmx_cuda_target *target, const cmx_layer *layer,
                                  cmx_tiling tiling, const cmx_fused_task *task) {
  using namespace cmx;
  return with_epilogue(*task, [&](const auto &epilogue) {
    switch (tiling.cols) {
      case kCmxNarrowTile: return launch_layer<kCmxNarrowTile>(*target, *layer, tiling, epilogue);
      case 32: return launch_layer<32>(*target, *layer, tiling, epilogue);
      default: return launch_layer<kCmxWideTile>(*target, *layer, tiling, epilogue);
    }
  });
}
