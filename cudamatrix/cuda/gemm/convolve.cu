// Convolutions without the tensor cores: depthwise ones, and others with few terms or small groups.
// A thread has four channels of eight frames. Its block holds their weights as floats in shared
// memory, and x comes through the cache.
#include "cudamatrix/cuda/gemm/epilogue.cuh"

namespace cmx {
namespace {

constexpr int kWarps = 8, kFrames = 8, kCols = 4 * kWarp, kTerms = 32, kBlocks = 2;

using Frames = Pack<float>[kFrames];

struct Weights {
  Pack<float> at[kTerms][kWarp + 1];  // the spare pack spreads an output's terms over the banks

  // With the method settled, the loads need not wait for each other.
  template <cmx_method kMethod>
  __device__ void fetch_as(const cmx_layer &layer, int left, int term) {
    float loaded[kCols / kWarps];
    const auto col = [](int i) { return i * kWarps + int(threadIdx.y); };
#pragma unroll
    for (int i = 0; i < CMX_COUNT(loaded); i++)
      loaded[i] =
          weight_at<float>(layer.of[0].w, kMethod, min(left + col(i), layer.cols - 1), term);
#pragma unroll
    for (int i = 0; i < CMX_COUNT(loaded); i++)
      at[threadIdx.x][col(i) / 4].at[col(i) % 4] = loaded[i];
  }

  __device__ void fetch(const cmx_layer &layer, int left, int first) {
    const int term = min(first + int(threadIdx.x), layer.of[0].terms - 1);
    __syncthreads();
    switch (layer.method) {
      case kCmxInSplit: fetch_as<kCmxInSplit>(layer, left, term); break;
      case kCmxInHalf: fetch_as<kCmxInHalf>(layer, left, term); break;
      case kCmxInBFloat16: fetch_as<kCmxInBFloat16>(layer, left, term); break;
      case kCmxInInt8: fetch_as<kCmxInInt8>(layer, left, term); break;
      default: fetch_as<kCmxInFloat>(layer, left, term);
    }
    __syncthreads();
  }
};

__device__ void add_product(Pack<float> &sums, const Pack<float> &x, const Pack<float> &w) {
#pragma unroll
  for (int i = 0; i < 4; i++) sums.at[i] = fmaf(x.at[i], w.at[i], sums.at[i]);
}

// A thread's frames from `top` on, and the terms whose weights the block holds.
struct Work {
  const cmx_layer &layer;
  const Weights &weights;
  int top, col, first, terms;
};

// ---- One group ----

// A warp's lanes all want the same inputs, so each fetches one term of every frame for the others.
struct OneGroup {
  using Inputs = Pack<float, kFrames>;

  template <class T>
  __device__ static Pack<T, kFrames> fetch(const Work &work) {
    const cmx_view &x = work.layer.of[0].x;
    const Term term =
        term_at(work.layer, 0, work.top, work.first + min(int(threadIdx.x), work.terms - 1));
    const int stride = work.layer.taps.stride;
    const T *at = reinterpret_cast<const T *>(x.data) + term.row * x.row_step + term.col;
    Pack<T, kFrames> loaded = {};
#pragma unroll
    for (int r = 0; r < kFrames; r++, at += stride * x.row_step) {
      if (unsigned(term.row + r * stride) < unsigned(x.rows)) loaded.at[r] = *at;
    }
    return loaded;
  }

  __device__ void add(Frames &sums, const Work &work) const {
    __shared__ Inputs unfolded[kWarps][kTerms];
    const CuDtype type = work.layer.of[0].x.dtype;
    const Inputs own =
        type == kCuFloat ? fetch<float>(work) : in_float(fetch<uint16_t>(work), type);
    __syncwarp();
    unfolded[threadIdx.y][threadIdx.x] = own;
    __syncwarp();
#pragma unroll 2
    for (int k = 0; k < work.terms; k++) {
      const Pack<float> w = work.weights.at[k][threadIdx.x];
      const Inputs inputs = unfolded[threadIdx.y][k];
#pragma unroll
      for (int r = 0; r < kFrames; r++) add_product(sums[r], pack_of<float, 4>(inputs.at[r]), w);
    }
  }
};

// ---- Several groups ----

__device__ bool is_depthwise(const cmx_layer &layer) {
  return layer.channels == 1 && layer.group_cols == 1;
}

// A thread's frames in one band. With kInside, all that it reads is within x, in aligned packs.
template <class T, bool kInside>
struct Band {
  const cmx_layer &layer;
  const Operand<T, 4> &x;
  int top, col;

  __device__ bool has(int row) const {
    return kInside || unsigned(row) < unsigned(layer.of[0].x.rows);
  }

  __device__ Pack<float> own_channels(const T *line, bool exists) const {
    return converted<float>(load_pack<4>(line + col, 1, kInside || x.aligned,
                                         kInside  ? 4
                                         : exists ? layer.cols - col
                                                  : 0,
                                         T{}));
  }

  // With a stride and a dilation of 1, a row of x serves a different tap of each frame.
  __device__ void slide(Frames &sums, const Weights &weights, int first, int terms) const {
    int row = top + first - layer.taps.pad;
    const T *line = x.data + row * x.row_step;
    const auto load = [&] {
      return line += x.row_step, own_channels(line - x.row_step, has(row++));
    };
    Frames window, next;
#pragma unroll
    for (Pack<float> &pack : window) pack = load();
#pragma unroll 1
    for (int done = 0; done < terms; done += kFrames) {
#pragma unroll
      for (Pack<float> &pack : next) pack = load();
#pragma unroll
      for (int tap = 0; tap < kFrames; tap++) {
        if (done + tap >= terms) break;
        const Pack<float> w = weights.at[done + tap][threadIdx.x];
#pragma unroll
        for (int r = 0; r < kFrames; r++)
          add_product(sums[r], r + tap < kFrames ? window[r + tap] : next[(r + tap) % kFrames], w);
      }
#pragma unroll
      for (int r = 0; r < kFrames; r++) window[r] = next[r];
    }
  }

  // `load` gives the four inputs from a row of x, which has been moved on to the term's channel.
  template <class Load>
  __device__ void walk(Frames &sums, const Weights &weights, int first, int terms,
                       Load load) const {
    Term term = term_at(layer, 0, top, first);
    const int64_t hop = layer.taps.stride * x.row_step;
#pragma unroll 2
    for (int k = 0; k < terms; k++) {
      const Pack<float> w = weights.at[k][threadIdx.x];
      const T *line = x.data + term.row * x.row_step + term.col;
#pragma unroll
      for (int r = 0; r < kFrames; r++, line += hop)
        add_product(sums[r], has(term.row + r * layer.taps.stride) ? load(line) : Pack<float>{}, w);
      if (++term.col == layer.channels) term = {term.row + layer.taps.dilation, 0};
    }
  }

  __device__ void add(Frames &sums, const Weights &weights, int first, int terms) const {
    if (is_depthwise(layer) && layer.taps.stride == 1 && layer.taps.dilation == 1) {
      slide(sums, weights, first, terms);
    } else if (is_depthwise(layer)) {
      walk(sums, weights, first, terms, [&](const T *line) { return own_channels(line, true); });
    } else {
      int firsts[4];  // the first channel of x for each output
      for (int i = 0; i < 4; i++)
        firsts[i] = min(col + i, layer.cols - 1) / layer.group_cols * layer.channels;
      walk(sums, weights, first, terms, [&](const T *line) {
        if (firsts[0] == firsts[3]) return pack_of<float, 4>(line[firsts[0]]);
        return Pack<float>{line[firsts[0]], line[firsts[1]], line[firsts[2]], line[firsts[3]]};
      });
    }
  }
};

template <class T>
struct Groups {
  Operand<T, 4> x;

  __device__ void add(Frames &sums, const Work &work) const {
    const auto &[layer, weights, top, col, first, terms] = work;
    // The sliding window reads a little further than it needs.
    const bool is_inside =
        (!is_depthwise(layer) || (x.aligned && col + 4 <= layer.cols)) &&
        term_at(layer, 0, top, 0).row >= 0 &&
        term_at(layer, 0, top + 2 * kFrames, 0).row + (layer.taps.count - 1) * layer.taps.dilation <
            layer.of[0].x.rows;
    if (col >= layer.cols) return;
    is_inside ? Band<T, true>{layer, x, top, col}.add(sums, weights, first, terms)
              : Band<T, false>{layer, x, top, col}.add(sums, weights, first, terms);
  }
};

// ---- The kernel ----

// The sums go round, so that the epilogue is compiled once for each height.
template <int P, class Epilogue>
__device__ void finish(Frames &sums, const Epilogue &epilogue,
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

// A block keeps its columns, and with few terms its weights, as it goes down the rows.
template <class Inputs, class Epilogue>
__global__ __launch_bounds__(kWarps *kWarp, resident_blocks(kBlocks)) void convolve(
    const __grid_constant__ cmx_layer layer, const __grid_constant__ Inputs inputs,
    const __grid_constant__ Epilogue epilogue) {
  __shared__ Weights weights;
  const int left = blockIdx.x * kCols, col = left + 4 * threadIdx.x, terms = layer.of[0].terms;
  if (terms <= kTerms) weights.fetch(layer, left, 0);
  grid_dependency_wait();
  const auto columns = epilogue.load_columns(col, layer.cols - col);
#pragma unroll 1
  for (int band = blockIdx.y; band * kWarps * kFrames < layer.rows; band += gridDim.y) {
    const int top = (band * kWarps + threadIdx.y) * kFrames;
    Frames sums = {};
#pragma unroll 1
    for (int first = 0; first < terms; first += kTerms) {
      if (terms > kTerms) weights.fetch(layer, left, first);
      if (top < layer.rows)
        inputs.add(sums, {layer, weights, top, col, first, min(kTerms, terms - first)});
    }
    if (top >= layer.rows || col >= layer.cols) continue;
    top + kFrames <= layer.rows
        ? finish(sums, epilogue, columns, Strip<Epilogue::kStripRows>{top, col, layer.cols - col},
                 top + kFrames)
        : finish(sums, epilogue, columns, Strip<1>{top, col, layer.cols - col}, layer.rows);
  }
}

template <class Inputs>
cudaError_t launch_convolution(const Target &target, const cmx_layer &layer, const Inputs &inputs,
                               const cmx_fused_task &task) {
  const int64_t across = cmx_ceil_div(layer.cols, kCols),
                bands = cmx_ceil_div(layer.rows, kWarps * kFrames),
                each = cmx_ceil_div(bands, cmx_max(1, kBlocks * target.gpu->processors / across));
  const Grid grid = {across, {kWarp, kWarps}, int(cmx_ceil_div(bands, each))};
  return with_epilogue<false>(task, [&](const auto &epilogue) {
    return launch(target, grid, convolve<Inputs, std::decay_t<decltype(epilogue)>>, layer, inputs,
                  epilogue);
  });
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_convolve_directly(const cmx_cuda_target *target, const cmx_layer *layer,
                                       const cmx_fused_task *task) {
  using namespace cmx;
  if (layer->taps.groups == 1) return launch_convolution(*target, *layer, OneGroup{}, *task);
  return with_activations(layer->of[0].x.dtype, [&](auto stored) {
    using T = decltype(stored);
    return launch_convolution(*target, *layer, Groups<T>{Operand<T, 4>(layer->of[0].x)}, *task);
  });
}
