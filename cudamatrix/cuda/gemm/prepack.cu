// Prepacks a matrix as weights, or reads weights back. A plain product in split or half mode may
// prepack its operand B on each call.
#include "cudamatrix/cuda/gemm/bf16x6.cuh"
#include "cudamatrix/cuda/gemm/operands.cuh"

namespace cmx {
namespace {

// A thread takes runs of eight elements along K, which fill a pack of halves. It holds a few, so
// that most rows are read only once.
constexpr int kRun = 8, kHeld = 4, kMaxThreads = 1024;

// If the matrix is transposed, a block takes enough of its rows to read whole 32-byte sectors.
constexpr int kSectorRows = 8;

using Run = Pack<float, kRun>;

struct Source {
  Operand<float> m;
  int64_t rows, cols;

  // With zeros outside the matrix.
  __device__ Run load(int64_t row, int64_t k) const {
    const int count = row < rows ? int(cmx_clamp(cols - k, 0, kRun)) : 0;
    const float *at = m.at(row, k);
    if (m.aligned && count == kRun) {
      const Pack<float> fours[] = {*reinterpret_cast<const Pack<float> *>(at),
                                   *reinterpret_cast<const Pack<float> *>(at + 4)};
      return bit_cast<Run>(fours);
    }
    Run run;
#pragma unroll
    for (int i = 0; i < kRun; i++, at += m.col_step) run.at[i] = i < count ? *at : 0;
    return run;
  }
};

__device__ float scale_of(float peak, cmx_gemm_method method) {
  if (method == kCmxFp16x3) return peak == 0 ? 1 : unscale_for(exponent_of(peak));
  return cmx_weight_row_scale(peak, method == kCmxFp16   ? kCuHalf
                                    : method == kCmxInt8 ? kCuInt8
                                                         : kCuFloat);
}

template <class Round>
__device__ void store_pairs(char *to, const Run &run, Round round) {
  const float *v = run.at;
  *reinterpret_cast<uint4 *>(to) = {round(v[0], v[1]), round(v[2], v[3]), round(v[4], v[5]),
                                    round(v[6], v[7])};
}

__device__ void store(char *to, int64_t plane_stride, cmx_gemm_method method, Run &run,
                      float scale) {
  // Only zero may become zero, or its product with an infinity would be NaN.
  const float smallest = method == kCmxFp16x3 ? 0x1p-24F / kLowScale : 0;
  // A subnormal scale has no reciprocal in float.
  const float lift = scale < FLT_MIN ? 0x1p32F : 1, inverse = __frcp_rn(scale * lift);
#pragma unroll
  for (float &x : run.at) {
    const float scaled = x * lift * inverse;
    x = x != 0 && fabsf(scaled) < smallest ? copysignf(smallest, x) : scaled;
  }
  if (method == kCmxFp32) {
    *reinterpret_cast<Run *>(to) = run;
  } else if (method == kCmxInt8) {
    Pack<uint8_t, kRun> bytes;
#pragma unroll
    for (int i = 0; i < kRun; i++) bytes.at[i] = __float2int_rn(run.at[i]) + kCmxInt8Offset;
    *reinterpret_cast<Pack<uint8_t, kRun> *>(to) = bytes;
  } else {
    store_pairs(to, run, [=](float a, float b) {
      return method == kCmxBf16 ? bfloat16s(a, b) : halves(a, b);
    });
  }
  if (method != kCmxFp16x3) return;
  store_pairs(to + plane_stride, run,
              [](float a, float b) { return low_halves(isinf(a) ? 0 : a, isinf(b) ? 0 : b); });
}

// Finds each row's peak, and then scales and rounds the row. The padding is written too, since the
// kernels multiply it. A block's rows run along x if the matrix is transposed, and else along y.
__global__ __launch_bounds__(kMaxThreads) void prepack_rows(cmx_operand_b to, int64_t padded_k,
                                                            cmx_gemm_method method, Source from,
                                                            bool is_transposed) {
  __shared__ int peaks[kCmxPanel];  // absolute values sort as their bits do, with NaN last
  const int row_in_block = is_transposed ? threadIdx.x : threadIdx.y,
            place = is_transposed ? threadIdx.y : threadIdx.x;
  const int stride = kRun * (is_transposed ? blockDim.y : blockDim.x);
  const int64_t row =
      int64_t(blockIdx.x) * (is_transposed ? blockDim.x : blockDim.y) + row_in_block;
  if (place == 0) peaks[row_in_block] = 0;
  grid_dependency_wait();
  __syncthreads();

  Run held[kHeld];
  const auto load = [&](int64_t start) {
#pragma unroll
    for (int i = 0; i < kHeld; i++) held[i] = from.load(row, start + i * stride + place * kRun);
  };
  int peak = 0;
  int64_t start = -kHeld * stride;
  do {
    load(start += kHeld * stride);
#pragma unroll
    for (int i = 0; i < kHeld * kRun; i++) {
      const float x = held[i / kRun].at[i % kRun];
      if (isfinite(x) || method == kCmxInt8) peak = max(peak, __float_as_int(x) & INT_MAX);
    }
  } while (start + kHeld * stride < padded_k);
  for (int lanes = is_transposed ? blockDim.x : 1;
       lanes < (is_transposed ? kWarp : min(blockDim.x, kWarp)); lanes *= 2)
    peak = max(peak, __shfl_xor_sync(~0U, peak, lanes));
  if (place % (is_transposed ? kWarp / kSectorRows : kWarp) == 0)
    atomicMax(peaks + row_in_block, peak);
  __syncthreads();

  const float scale = scale_of(__int_as_float(peaks[row_in_block]), method);
  if (place == 0) to.scales[row] = scale;
  for (;; load(start -= kHeld * stride)) {
#pragma unroll
    for (int i = 0; i < kHeld; i++) {
      const int64_t k = start + i * stride + place * kRun;
      if (k < padded_k)
        store(to.data + row * to.n_stride + k * to.k_stride, to.plane_stride, method, held[i],
              scale);
    }
    if (start == 0) break;
  }
}

cudaError_t prepack_floats(const Target &target, const cmx_view &w, cmx_gemm_method method,
                           const cmx_view &m) {
  constexpr int kGoodThreads = 256;
  const bool is_transposed = cmx_view_is_transposed(&m);
  const unsigned each =
      max(4, power_of_two_covering(cmx_ceil_div(m.cols, kHeld * kRun),
                                   is_transposed ? kMaxThreads / kSectorRows : kMaxThreads));
  const unsigned rows = is_transposed ? kSectorRows : cmx_clamp(kGoodThreads / each, 1, kCmxPanel);
  const Grid grid = {cmx_round_up(w.rows, kCmxPanel) / rows,
                     is_transposed ? dim3(rows, each) : dim3(each, rows)};
  return launch(target, grid, prepack_rows, cmx_operand_b_of(&w, method), w.row_step, method,
                Source{Operand<float>(m), m.rows, m.cols}, is_transposed);
}

// A thread takes one run. A warp reads and writes whole sectors, whether or not the matrix is
// transposed.
__global__ void split_into_planes(cmx_operand_b to, Source from, int64_t step, unsigned across,
                                  unsigned down) {
  const unsigned member = blockIdx.x / across / down;
  const int64_t k = (int64_t(blockIdx.x % across) * blockDim.x + threadIdx.x) * kRun,
                row = int64_t(blockIdx.x / across % down) * blockDim.y + threadIdx.y,
                rows = cmx_round_up(from.rows, kCmxPanel);
  from.m.data += member * step;
  grid_dependency_wait();
  if (row >= rows || k >= cmx_round_up(from.cols, kCmxPlaneK)) return;
  const Run run = from.load(row, k);
  Pack<unsigned> planes[kFloatPlanes];
#pragma unroll
  for (int i = 0; i < kRun / 2; i++) {
    const SplitPair pair(run.at[2 * i] * kSubnormalLift, run.at[2 * i + 1] * kSubnormalLift);
    for (int p = 0; p < kFloatPlanes; p++) planes[p].at[i] = pair.planes[p];
  }
  char *at = in_planes(to, member * rows + row, k);
  for (int p = 0; p < kFloatPlanes; p++)
    *reinterpret_cast<Pack<unsigned> *>(at + p * to.plane_stride) = planes[p];
}

// A thread takes one element, so that even a single row is spread over several warps.
struct ReadWeight {
  cmx_view to;
  cmx_operand_b from;
  cmx_gemm_method method;
  cmx_indexes indexes;
  cmx_index_alarm alarm;
  __device__ void operator()(Spot s) const {
    const cmx_entry e = cmx_row_to_unpack(&indexes, s.row);
    raise_alarm(alarm, e.validity == kCmxOutOfRange && s.col == 0);
    if (e.validity == kCmxOutOfRange) return;
    cmx_store_real(
        cmx_view_at(&to, s.row, s.col), to.dtype,
        e.validity == kCmxIndexValid ? element_of_b<double>(from, method, e.first, s.col) : 0);
  }
};

struct Widen {
  cmx_operand_b to, from;
  __device__ void operator()(Spot s) const {
    const uint2 bytes = *reinterpret_cast<const uint2 *>(from.data + s.row * from.n_stride + s.col);
    *reinterpret_cast<uint4 *>(to.data + s.row * to.n_stride + 2 * s.col) = {
        int8_to_halves(bytes.x, 0), int8_to_halves(bytes.x, 1), int8_to_halves(bytes.y, 0),
        int8_to_halves(bytes.y, 1)};
    if (s.col == 0) to.scales[s.row] = from.scales[s.row];
  }
};

}  // namespace
}  // namespace cmx

using namespace cmx;

cudaError_t cmx_cuda_weights(const Target *target, const cmx_weights_task *task) {
  const cmx_view &to = task->to, &from = task->from;
  const cmx_gemm_method method =
      cmx_method_of_weights(target->gpu, (task->stores ? to : from).dtype);
  if (!task->stores) {
    return for_each_pack<1>(*target, to,
                            ReadWeight{to, cmx_operand_b_of(&from, method), method,
                                       CMX_INDEXES_OF(task), target->alarm});
  }
  if (from.dtype == kCuFloat) return prepack_floats(*target, to, method, from);
  Scratch<float> floats(*target);
  CMX_CUDA_TRY(floats.allocate(from.rows * from.cols));
  cmx_copy_task copy = {};
  copy.to = cmx_view_tight(floats.data(), from.rows, from.cols, kCuFloat, from.device);
  copy.from = from;
  CMX_CUDA_TRY(cmx_cuda_copy(target, &copy));
  return prepack_floats(*target, to, method, copy.to);
}

cudaError_t cmx_cuda_widen_weights(const Target *target, const cmx_view *to, const cmx_view *from) {
  const cmx_view padded =
      cmx_view_block(to, {0, cmx_round_up(to->rows, kCmxPanel), 0, to->row_step});
  return for_each_pack<kRun, 2>(
      *target, padded, Widen{cmx_operand_b_of(to, kCmxFp16), cmx_operand_b_of(from, kCmxInt8)});
}

cudaError_t cmx_cuda_split_into_planes(const Target *target, const cmx_operand_b *to,
                                       const cmx_view *from, int members, int64_t step) {
  constexpr int kThreads = 256;
  const int64_t runs = cmx_round_up(from->cols, kCmxPlaneK) / kRun;
  const int wide = power_of_two_covering(runs, cmx_view_is_transposed(from) ? 4 : kWarp);
  const int64_t across = cmx_ceil_div(runs, wide),
                down = cmx_ceil_div(cmx_round_up(from->rows, kCmxPanel), kThreads / wide);
  return launch(*target, {members * down * across, dim3(wide, kThreads / wide)}, split_into_planes,
                *to, Source{Operand<float>(*from), from->rows, from->cols}, step, unsigned(across),
                unsigned(down));
}
