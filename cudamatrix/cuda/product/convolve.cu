// Convolutions without the tensor cores: depthwise ones, and others with few terms or small groups.
// A thread has four channels of eight frames. Its block holds their weights as floats in shared
// memory, and x comes through the cache.
#include "cudamatrix/cuda/product/epilogue.cuh"

namespace cmx {
namespace {

constexpr int kWarps = 8, kFrames = 8, kCols = 4 * kWarp, kTerms = 32;

using Frames = Pack<float>[kFrames];

struct Weights {
  Pack<float> at[kTerms][kWarp + 1];  // the spare pack spreads an output's terms over the banks

  __device__ void fetch(const cmx_layer &layer, int left, int first) {
    const cmx_factors &f = layer.of[0];
    __syncthreads();
#pragma unroll 4
    for (int col = threadIdx.y; col < kCols; col += kWarps) {
      if (first + int(threadIdx.x) >= f.terms) break;
      at[threadIdx.x][col / 4].at[col % 4] =
          float(weight_at(f.w, layer.method, min(left + col, layer.cols - 1), first + threadIdx.x));
    }
    __syncthreads();
  }
};

__device__ void add_product(Pack<float> &sums, const Pack<float> &x, const Pack<float> &w) {
#pragma unroll
  for (int i = 0; i < 4; i++) sums.at[i] = fmaf(x.at[i], w.at[i], sums.at[i]);
}

__device__ bool is_depthwise(const cmx_layer &layer) {
  return layer.channels == 1 && layer.group_cols == 1;
}

// A thread's frames in one band. With kInside, all that it reads is within x, in aligned packs.
template <class T, bool kInside>
struct Band {
  const cmx_layer &layer;
  const Operand<T, 4> &x;
  const int (&firsts)[4];  // the first channel of x for each output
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
    } else if (kInside && firsts[0] == firsts[3]) {
      walk(sums, weights, first, terms,
           [&](const T *line) { return pack_of<float, 4>(line[firsts[0]]); });
    } else {
      walk(sums, weights, first, terms, [&](const T *line) {
        return Pack<float>{line[firsts[0]], line[firsts[1]], line[firsts[2]], line[firsts[3]]};
      });
    }
  }
};

// The sums go round, so that the epilogue is compiled once for each height.
template <int P, class Epilogue>
__device__ void finish(Frames &sums, const Epilogue &epilogue,
                       const typename Epilogue::Columns &columns, Strip<P> strip, int end) {
#pragma unroll 1
  for (; strip.row < end; strip.row += P) {
    Pack<float> loaded[P], values[P];
    epilogue.load(strip, loaded);
#pragma unroll
    for (int r = 0; r < kFrames; r++) (r < P ? values[r] : sums[r - P]) = sums[r];
    epilogue.run(strip, columns, loaded, values);
  }
}

// A block keeps its columns, and with few terms its weights, as it goes down the rows.
template <class T, class Epilogue>
__global__ __launch_bounds__(kWarps *kWarp, resident_blocks(2)) void convolve(
    const __grid_constant__ cmx_layer layer, const __grid_constant__ Operand<T, 4> x,
    const __grid_constant__ Epilogue epilogue) {
  __shared__ Weights weights;
  const int left = blockIdx.x * kCols, col = left + 4 * threadIdx.x, terms = layer.of[0].terms;
  int firsts[4];
  for (int i = 0; i < 4; i++)
    firsts[i] = min(col + i, layer.cols - 1) / layer.group_cols * layer.channels;
  const bool has_packs = !is_depthwise(layer) || (x.aligned && col + 4 <= layer.cols);
  if (terms <= kTerms) weights.fetch(layer, left, 0);
  await_earlier_work();
  const auto columns = epilogue.load_columns(col, layer.cols - col);
#pragma unroll 1
  for (int band = blockIdx.y; band * kWarps * kFrames < layer.rows; band += gridDim.y) {
    const int top = (band * kWarps + threadIdx.y) * kFrames;
    const bool exists = top < layer.rows && col < layer.cols;
    // The sliding window reads a little further than it needs.
    const bool is_inside = exists && has_packs && term_at(layer, 0, top, 0).row >= 0 &&
                           term_at(layer, 0, top + 2 * kFrames, terms - 1).row < layer.of[0].x.rows;
    Frames sums = {};
#pragma unroll 1
    for (int first = 0; first < terms; first += kTerms) {
      if (terms > kTerms) weights.fetch(layer, left, first);
      const int count = min(kTerms, terms - first);
      if (is_inside) {
        Band<T, true>{layer, x, firsts, top, col}.add(sums, weights, first, count);
      } else if (exists) {
        Band<T, false>{layer, x, firsts, top, col}.add(sums, weights, first, count);
      }
    }
    if (!exists) continue;
    top + kFrames <= layer.rows
        ? finish(sums, epilogue, columns, Strip<Epilogue::kStripRows>{top, col, layer.cols - col},
                 top + kFrames)
        : finish(sums, epilogue, columns, Strip<1>{top, col, layer.cols - col}, layer.rows);
  }
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_convolve_directly(const cmx_cuda_target *target, const cmx_layer *layer,
                                       const cmx_fused_task *task) {
  using namespace cmx;
  const int64_t across = cmx_ceil_div(layer->cols, kCols),
                bands = cmx_ceil_div(layer->rows, kWarps * kFrames),
                each = cmx_ceil_div(bands, cmx_max(1, 2 * target->gpu->processors / across));
  const Grid grid = {across, {kWarp, kWarps}, int(cmx_ceil_div(bands, each))};
  return with_epilogue<false>(*task, [&](const auto &epilogue) {
    return with_activations(layer->of[0].x.dtype, [&](auto stored) {
      using T = decltype(stored);
      return launch(*target, grid, convolve<T, std::decay_t<decltype(epilogue)>>, *layer,
                    Operand<T, 4>(layer->of[0].x), epilogue);
    });
  });
}
