// Direct convolution, without the tensor cores: for depthwise filters, a short K or small groups.
// A thread has four output channels of eight frames. Its block holds their weights as floats in
// shared memory, and the input comes through the L1 cache.
#include "cudamatrix/cuda/gemm/epilogue.cuh"

namespace cmx {
namespace {

constexpr int kWarps = 8, kFrames = 8, kCols = 4 * kWarp, kTileK = 32, kBlocks = 2;

using Frames = Pack<float>[kFrames];

struct Weights {
  Pack<float> at[kTileK][kWarp + 1];  // the padding avoids bank conflicts

  // The method is a constant here, so that the loads can all be in flight together.
  template <cmx_gemm_method kMethod>
  __device__ void fetch_as(const cmx_fused_gemm &gemm, int left, int k) {
    float loaded[kCols / kWarps];
    const auto col = [](int i) { return i * kWarps + int(threadIdx.y); };
#pragma unroll
    for (int i = 0; i < CMX_COUNT(loaded); i++)
      loaded[i] = element_of_b<float>(gemm.of[0].b, kMethod, min(left + col(i), gemm.n - 1), k);
#pragma unroll
    for (int i = 0; i < CMX_COUNT(loaded); i++)
      at[threadIdx.x][col(i) / 4].at[col(i) % 4] = loaded[i];
  }

  __device__ void fetch(const cmx_fused_gemm &gemm, int left, int first) {
    const int k = min(first + int(threadIdx.x), gemm.of[0].k - 1);
    __syncthreads();
    switch (gemm.method) {
      case kCmxFp16x3: fetch_as<kCmxFp16x3>(gemm, left, k); break;
      case kCmxFp16: fetch_as<kCmxFp16>(gemm, left, k); break;
      case kCmxBf16: fetch_as<kCmxBf16>(gemm, left, k); break;
      case kCmxInt8: fetch_as<kCmxInt8>(gemm, left, k); break;
      default: fetch_as<kCmxFp32>(gemm, left, k);
    }
    __syncthreads();
  }
};

__device__ void add_product(Pack<float> &sums, const Pack<float> &x, const Pack<float> &w) {
#pragma unroll
  for (int i = 0; i < 4; i++) sums.at[i] = fmaf(x.at[i], w.at[i], sums.at[i]);
}

// A thread's frames from `top` on, in the sequence whose input starts at row `start`, and the
// K-tile whose weights the block holds.
struct Work {
  const cmx_fused_gemm &gemm;
  const Weights &weights;
  int start, top, col, first, length;
};

// ---- One group ----

// A warp's lanes all want the same inputs, so each loads one element of every frame for all of
// them.
struct OneGroup {
  using Inputs = Pack<float, kFrames>;

  template <class T>
  __device__ static Pack<T, kFrames> fetch(const Work &work) {
    const cmx_view &x = work.gemm.of[0].a;
    const InputElement input =
        im2col(work.gemm, 0, work.top, work.first + min(int(threadIdx.x), work.length - 1));
    const int stride = work.gemm.taps.stride;
    const T *at =
        reinterpret_cast<const T *>(x.data) + (work.start + input.row) * x.row_step + input.col;
    Pack<T, kFrames> loaded = {};
#pragma unroll
    for (int r = 0; r < kFrames; r++, at += stride * x.row_step) {
      if (unsigned(input.row + r * stride) < unsigned(work.gemm.taps.input_frames))
        loaded.at[r] = *at;
    }
    return loaded;
  }

  __device__ void add(Frames &sums, const Work &work) const {
    __shared__ Inputs unfolded[kWarps][kTileK];
    const CuDtype type = work.gemm.of[0].a.dtype;
    const Inputs own =
        type == kCuFloat ? fetch<float>(work) : in_float(fetch<uint16_t>(work), type);
    __syncwarp();
    unfolded[threadIdx.y][threadIdx.x] = own;
    __syncwarp();
#pragma unroll 2
    for (int k = 0; k < work.length; k++) {
      const Pack<float> w = work.weights.at[k][threadIdx.x];
      const Inputs inputs = unfolded[threadIdx.y][k];
#pragma unroll
      for (int r = 0; r < kFrames; r++) add_product(sums[r], pack_of<float, 4>(inputs.at[r]), w);
    }
  }
};

// ---- Several groups ----

__device__ bool is_depthwise(const cmx_fused_gemm &gemm) {
  return gemm.channels == 1 && gemm.group_n == 1;
}

// A thread's eight frames. With kInside, all that it reads is within the input, in aligned packs.
template <class T, bool kInside>
struct FrameBlock {
  const cmx_fused_gemm &gemm;
  const Operand<T, 4> &x;
  int start, top, col;

  __device__ bool has(int row) const {
    return kInside || unsigned(row) < unsigned(gemm.taps.input_frames);
  }

  __device__ Pack<float> own_channels(const T *input_row, bool exists) const {
    return converted<float>(load_pack<4>(input_row + col, 1, kInside || x.aligned,
                                         kInside  ? 4
                                         : exists ? gemm.n - col
                                                  : 0,
                                         T{}));
  }

  // With a stride and a dilation of 1, a row of x serves a different tap of each frame.
  __device__ void slide_window(Frames &sums, const Weights &weights, int first, int length) const {
    int row = top + first - gemm.taps.pad;
    const T *input_row = x.data + (start + row) * x.row_step;
    const auto load = [&] {
      return input_row += x.row_step, own_channels(input_row - x.row_step, has(row++));
    };
    Frames window, next;
#pragma unroll
    for (Pack<float> &pack : window) pack = load();
#pragma unroll 1
    for (int done = 0; done < length; done += kFrames) {
#pragma unroll
      for (Pack<float> &pack : next) pack = load();
#pragma unroll
      for (int tap = 0; tap < kFrames; tap++) {
        if (done + tap >= length) break;
        const Pack<float> w = weights.at[done + tap][threadIdx.x];
#pragma unroll
        for (int r = 0; r < kFrames; r++)
          add_product(sums[r], r + tap < kFrames ? window[r + tap] : next[(r + tap) % kFrames], w);
      }
#pragma unroll
      for (int r = 0; r < kFrames; r++) window[r] = next[r];
    }
  }

  // `load` gives the four inputs from a row of x, given a pointer to the current channel.
  template <class Load>
  __device__ void add_taps(Frames &sums, const Weights &weights, int first, int length,
                           Load load) const {
    InputElement input = im2col(gemm, 0, top, first);
    const int64_t frame_stride = gemm.taps.stride * x.row_step;
#pragma unroll 2
    for (int k = 0; k < length; k++) {
      const Pack<float> w = weights.at[k][threadIdx.x];
      const T *input_row = x.data + (start + input.row) * x.row_step + input.col;
#pragma unroll
      for (int r = 0; r < kFrames; r++, input_row += frame_stride)
        add_product(sums[r],
                    has(input.row + r * gemm.taps.stride) ? load(input_row) : Pack<float>{}, w);
      if (++input.col == gemm.channels) input = {input.row + gemm.taps.dilation, 0};
    }
  }

  __device__ void add(Frames &sums, const Weights &weights, int first, int length) const {
    if (is_depthwise(gemm) && gemm.taps.stride == 1 && gemm.taps.dilation == 1) {
      slide_window(sums, weights, first, length);
    } else if (is_depthwise(gemm)) {
      add_taps(sums, weights, first, length,
               [&](const T *input_row) { return own_channels(input_row, true); });
    } else {
      int firsts[4];  // the first channel of x for each output
      for (int i = 0; i < 4; i++)
        firsts[i] = min(col + i, gemm.n - 1) / gemm.group_n * gemm.channels;
      add_taps(sums, weights, first, length, [&](const T *input_row) {
        if (firsts[0] == firsts[3]) return pack_of<float, 4>(input_row[firsts[0]]);
        return Pack<float>{input_row[firsts[0]], input_row[firsts[1]], input_row[firsts[2]],
                           input_row[firsts[3]]};
      });
    }
  }
};

template <class T>
struct Groups {
  Operand<T, 4> x;

  __device__ void add(Frames &sums, const Work &work) const {
    const auto &[gemm, weights, start, top, col, first, length] = work;
    // The sliding window reads a little further than it needs.
    const bool is_inside =
        (!is_depthwise(gemm) || (x.aligned && col + 4 <= gemm.n)) &&
        im2col(gemm, 0, top, 0).row >= 0 &&
        im2col(gemm, 0, top + 2 * kFrames, 0).row + (gemm.taps.count - 1) * gemm.taps.dilation <
            gemm.taps.input_frames;
    if (col >= gemm.n) return;
    is_inside ? FrameBlock<T, true>{gemm, x, start, top, col}.add(sums, weights, first, length)
              : FrameBlock<T, false>{gemm, x, start, top, col}.add(sums, weights, first, length);
  }
};

// ---- The kernel ----

// The sums are rotated through the registers, so that the epilogue is compiled once for each P.
template <int P, class Epilogue>
__device__ void run_epilogue(Frames &sums, const Epilogue &epilogue,
                             const typename Epilogue::Columns &columns, Strip<P> strip, int end) {
#pragma unroll 1
  for (; strip.row < end; strip.row += P) {
    Pack<float> loaded[P] = {}, values[P];
    epilogue.load(strip, loaded);
#pragma unroll
    for (int r = 0; r < kFrames; r++) (r < P ? values[r] : sums[r - P]) = sums[r];
    epilogue.run(strip, columns, loaded, values);
  }
}

// A block keeps its columns, and with a short K its weights, as it goes down the rows.
template <class Inputs, class Epilogue>
__global__ __launch_bounds__(kWarps *kWarp, resident_blocks(kBlocks)) void convolve(
    const __grid_constant__ cmx_fused_gemm gemm, const __grid_constant__ Inputs inputs,
    const __grid_constant__ Epilogue epilogue) {
  __shared__ Weights weights;
  const int left = blockIdx.x * kCols, col = left + 4 * threadIdx.x, k = gemm.of[0].k;
  if (k <= kTileK) weights.fetch(gemm, left, 0);
  grid_dependency_wait();
  const auto columns = epilogue.load_columns(col, gemm.n - col);
  const int frames = gemm.taps.output_frames, strips = (frames + kFrames - 1) / kFrames;
#pragma unroll 1
  for (int band = blockIdx.y; band * kWarps < gemm.taps.sequences * strips; band += gridDim.y) {
    // A warp's strip of frames lies within one sequence.
    const int strip = band * kWarps + threadIdx.y, sequence = unsigned(strip) / unsigned(strips),
              top = (strip - sequence * strips) * kFrames,
              start = sequence * gemm.taps.input_frames;
    const bool has_frames = sequence < gemm.taps.sequences;
    Frames sums = {};
#pragma unroll 1
    for (int first = 0; first < k; first += kTileK) {
      if (k > kTileK) weights.fetch(gemm, left, first);
      if (has_frames)
        inputs.add(sums, {gemm, weights, start, top, col, first, min(kTileK, k - first)});
    }
    if (!has_frames || col >= gemm.n) continue;
    const int row = sequence * frames + top;
    top + kFrames <= frames
        ? run_epilogue(sums, epilogue, columns, Strip<Epilogue::kStripRows>{row, col, gemm.n - col},
                       row + kFrames)
        : run_epilogue(sums, epilogue, columns, Strip<1>{row, col, gemm.n - col},
                       row - top + frames);
  }
}

template <class Inputs>
cudaError_t launch_convolution(const Target &target, const cmx_fused_gemm &gemm,
                               const Inputs &inputs, const cmx_fused_task &task) {
  const int64_t across = cmx_ceil_div(gemm.n, kCols),
                bands = cmx_ceil_div(
                    gemm.taps.sequences * cmx_ceil_div(gemm.taps.output_frames, kFrames), kWarps),
                each = cmx_ceil_div(bands, cmx_max(1, kBlocks * target.gpu->processors / across));
  const Grid grid = {across, {kWarp, kWarps}, int(cmx_ceil_div(bands, each))};
  return with_epilogue<false>(task, [&](const auto &epilogue) {
    return launch(target, grid, convolve<Inputs, std::decay_t<decltype(epilogue)>>, gemm, inputs,
                  epilogue);
  });
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_convolve_directly(const cmx_cuda_target *target, const cmx_fused_gemm *gemm,
                                       const cmx_gemm_plan *, const cmx_fused_task *task) {
  using namespace cmx;
  if (gemm->taps.groups == 1) return launch_convolution(*target, *gemm, OneGroup{}, *task);
  return with_activations(gemm->of[0].a.dtype, [&](auto stored) {
    using T = decltype(stored);
    return launch_convolution(*target, *gemm, Groups<T>{Operand<T, 4>(gemm->of[0].a)}, *task);
  });
}
