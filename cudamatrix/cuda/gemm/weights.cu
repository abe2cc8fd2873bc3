// Values to weights, or back. A product in split or half mode makes weights of its b on each call.
#include "cudamatrix/cuda/gemm/slab.cuh"

namespace cmx {
namespace {

// A thread takes runs of eight terms, which fill a pack of halves. It holds a few, so that most
// rows are read only once.
constexpr int kRun = 8, kHeld = 4, kMaxThreads = 1024;

// If it is the outputs that are contiguous, a block takes enough of them to fill a sector.
constexpr int kSectorOutputs = 8;

using Run = Pack<float, kRun>;

struct Source {
  Operand<float> m;
  int64_t rows, cols;

  // With zeros outside the matrix.
  __device__ Run load(int64_t row, int64_t term) const {
    const int count = row < rows ? int(cmx_clamp(cols - term, 0, kRun)) : 0;
    const float *at = m.at(row, term);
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

__device__ float scale_of(float peak, cmx_method method) {
  if (method == kCmxInSplit) return peak == 0 ? 1 : unscale_for(exponent_of(peak));
  return cmx_weight_row_scale(peak, method == kCmxInHalf   ? kCuHalf
                                    : method == kCmxInInt8 ? kCuInt8
                                                           : kCuFloat);
}

template <class Round>
__device__ void store_pairs(char *to, const Run &run, Round round) {
  const float *v = run.at;
  *reinterpret_cast<uint4 *>(to) = {round(v[0], v[1]), round(v[2], v[3]), round(v[4], v[5]),
                                    round(v[6], v[7])};
}

__device__ void store(char *to, int64_t plane_bytes, cmx_method method, Run &run, float scale) {
  // Only zero may become zero, or its product with an infinity would be NaN.
  const float least = method == kCmxInSplit ? 0x1p-24F / kLowScale : 0;
  // A subnormal scale has no reciprocal in float.
  const float lift = scale < FLT_MIN ? 0x1p32F : 1, inverse = __frcp_rn(scale * lift);
#pragma unroll
  for (float &x : run.at) {
    const float scaled = x * lift * inverse;
    x = x != 0 && fabsf(scaled) < least ? copysignf(least, x) : scaled;
  }
  if (method == kCmxInFloat) {
    *reinterpret_cast<Run *>(to) = run;
  } else if (method == kCmxInInt8) {
    Pack<uint8_t, kRun> bytes;
#pragma unroll
    for (int i = 0; i < kRun; i++) bytes.at[i] = __float2int_rn(run.at[i]) + kCmxInt8Offset;
    *reinterpret_cast<Pack<uint8_t, kRun> *>(to) = bytes;
  } else {
    store_pairs(to, run, [=](float a, float b) {
      return method == kCmxInBFloat16 ? bfloat16s(a, b) : halves(a, b);
    });
  }
  if (method != kCmxInSplit) return;
  store_pairs(to + plane_bytes, run, [](float a, float b) {
    a = isinf(a) ? 0 : a, b = isinf(b) ? 0 : b;
    return low_halves(a, b, halves(a, b));
  });
}

// It writes the padding too, which the kernels multiply. A block's outputs run along x if
// `across`, and otherwise along y.
__global__ __launch_bounds__(kMaxThreads) void make_weights(cmx_gpu_weights to, int64_t terms,
                                                            cmx_method method, Source from,
                                                            bool across) {
  __shared__ int peaks[kCmxPanel];  // the bits of sizes are ordered as the sizes are, with NaN last
  const int output = across ? threadIdx.x : threadIdx.y, place = across ? threadIdx.y : threadIdx.x;
  const int hop = kRun * (across ? blockDim.y : blockDim.x);
  const int64_t row = int64_t(blockIdx.x) * (across ? blockDim.x : blockDim.y) + output;
  if (place == 0) peaks[output] = 0;
  grid_dependency_wait();
  __syncthreads();

  Run held[kHeld];
  const auto load = [&](int64_t start) {
#pragma unroll
    for (int i = 0; i < kHeld; i++) held[i] = from.load(row, start + i * hop + place * kRun);
  };
  int peak = 0;
  int64_t start = -kHeld * hop;
  do {
    load(start += kHeld * hop);
#pragma unroll
    for (int i = 0; i < kHeld * kRun; i++) {
      const float x = held[i / kRun].at[i % kRun];
      if (isfinite(x) || method == kCmxInInt8) peak = max(peak, __float_as_int(x) & INT_MAX);
    }
  } while (start + kHeld * hop < terms);
  for (int lanes = across ? blockDim.x : 1; lanes < (across ? kWarp : min(blockDim.x, kWarp));
       lanes *= 2)
    peak = max(peak, __shfl_xor_sync(~0U, peak, lanes));
  if (place % (across ? kWarp / kSectorOutputs : kWarp) == 0) atomicMax(peaks + output, peak);
  __syncthreads();

  const float scale = scale_of(__int_as_float(peaks[output]), method);
  if (place == 0) to.scales[row] = scale;
  for (;; load(start -= kHeld * hop)) {
#pragma unroll
    for (int i = 0; i < kHeld; i++) {
      const int64_t term = start + i * hop + place * kRun;
      if (term < terms)
        store(to.data + row * to.row_bytes + term * to.term_bytes, to.plane_bytes, method, held[i],
              scale);
    }
    if (start == 0) break;
  }
}

cudaError_t make_from_floats(const Target &target, const cmx_view &w, cmx_method method,
                             const cmx_view &m) {
  constexpr int kGoodThreads = 256;
  const bool across = cmx_view_is_transposed(&m);
  const unsigned each =
      max(4, power_of_two_covering(cmx_ceil_div(m.cols, kHeld * kRun),
                                   across ? kMaxThreads / kSectorOutputs : kMaxThreads));
  const unsigned outputs = across ? kSectorOutputs : cmx_clamp(kGoodThreads / each, 1, kCmxPanel);
  const Grid grid = {cmx_round_up(w.rows, kCmxPanel) / outputs,
                     across ? dim3(outputs, each) : dim3(each, outputs)};
  return launch(target, grid, make_weights, cmx_gpu_weights_of(&w, method), w.row_step, method,
                Source{Operand<float>(m), m.rows, m.cols}, across);
}

struct ReadWeight {
  cmx_view to;
  cmx_gpu_weights from;
  cmx_method method;
  __device__ void operator()(Spot s) const {
    cmx_store_real(cmx_view_at(&to, s.row, s.col), to.dtype,
                   weight_at<double>(from, method, s.row, s.col));
  }
};

struct Widen {
  cmx_gpu_weights to, from;
  __device__ void operator()(Spot s) const {
    const uint2 bytes =
        *reinterpret_cast<const uint2 *>(from.data + s.row * from.row_bytes + s.col);
    *reinterpret_cast<uint4 *>(to.data + s.row * to.row_bytes + 2 * s.col) = {
        widened(bytes.x, 0), widened(bytes.x, 1), widened(bytes.y, 0), widened(bytes.y, 1)};
    if (s.col == 0) to.scales[s.row] = from.scales[s.row];
  }
};

}  // namespace
}  // namespace cmx

using namespace cmx;

cudaError_t cmx_cuda_weights(const Target *target, const cmx_weights_task *task) {
  const cmx_view &to = task->to, &from = task->from;
  const cmx_method method = cmx_method_of_weights(target, (task->stores ? to : from).dtype);
  if (!task->stores)
    return for_each_pack<1>(*target, to, ReadWeight{to, cmx_gpu_weights_of(&from, method), method});
  if (from.dtype == kCuFloat) return make_from_floats(*target, to, method, from);
  Scratch<float> floats(*target);
  CMX_CUDA_TRY(floats.allocate(from.rows * from.cols));
  cmx_copy_task copy = {};
  copy.to = cmx_view_tight(floats.data(), from.rows, from.cols, kCuFloat, from.device);
  copy.from = from;
  CMX_CUDA_TRY(cmx_cuda_copy(target, &copy));
  return make_from_floats(*target, to, method, copy.to);
}

cudaError_t cmx_cuda_widen_weights(const Target *target, const cmx_view *to, const cmx_view *from) {
  const cmx_view padded =
      cmx_view_block(to, {0, cmx_round_up(to->rows, kCmxPanel), 0, to->row_step});
  return for_each_pack<kRun, 2>(
      *target, padded,
      Widen{cmx_gpu_weights_of(to, kCmxInHalf), cmx_gpu_weights_of(from, kCmxInInt8)});
}
