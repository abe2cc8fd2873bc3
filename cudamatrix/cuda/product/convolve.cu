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

template <class T>
struct Thread {
  const cmx_layer &layer;
  Operand<T, 4> x;
  int col, groups[4];

  __device__ bool has(int row) const { return unsigned(row) < unsigned(layer.of[0].x.rows); }

  // With a stride and a dilation of 1, a row of x serves a different tap of each frame.
  __device__ void slide(Frames &sums, const Weights &weights, int top, int first, int terms) const {
#pragma unroll 1
    for (int done = 0; done < terms; done += kFrames) {
      const int row = top + first + done - layer.taps.pad;
      Frames window;
      const auto load = [&](int i) {
        window[i % kFrames] =
            converted<float>(x.load({row + i, col, has(row + i) ? layer.cols - col : 0}));
      };
#pragma unroll
      for (int i = 0; i < kFrames - 1; i++) load(i);
#pragma unroll
      for (int tap = 0; tap < kFrames; tap++) {
        load(tap + kFrames - 1);
        if (done + tap >= terms) continue;
        const Pack<float> w = weights.at[done + tap][threadIdx.x];
#pragma unroll
        for (int r = 0; r < kFrames; r++) add_product(sums[r], window[(r + tap) % kFrames], w);
      }
    }
  }

  // `load` gives the four inputs at a row of x, and a channel of their groups.
  template <class Load>
  __device__ void walk(Frames &sums, const Weights &weights, int top, int first, int terms,
                       Load load) const {
    Term term = term_at(layer, 0, top, first);
#pragma unroll 2
    for (int k = 0; k < terms; k++) {
      const Pack<float> w = weights.at[k][threadIdx.x];
#pragma unroll
      for (int r = 0; r < kFrames; r++) {
        const int row = term.row + r * layer.taps.stride;
        add_product(sums[r], has(row) ? load(row, term.col) : Pack<float>{}, w);
      }
      if (++term.col == layer.channels) term = {term.row + layer.taps.dilation, 0};
    }
  }

  __device__ void add(Frames &sums, const Weights &weights, int top, int first, int terms) const {
    const bool is_depthwise = layer.channels == 1 && layer.group_cols == 1;
    const auto input = [&](int row, int i, int channel) {
      return float(x.data[row * x.row_step + (groups[i] * layer.channels + channel)]);
    };
    if (is_depthwise && layer.taps.stride == 1 && layer.taps.dilation == 1) {
      slide(sums, weights, top, first, terms);
    } else if (is_depthwise) {
      walk(sums, weights, top, first, terms, [&](int row, int) {
        return converted<float>(x.load({row, col, layer.cols - col}));
      });
    } else if (groups[0] == groups[3]) {
      walk(sums, weights, top, first, terms,
           [&](int row, int c) { return pack_of<float, 4>(input(row, 0, c)); });
    } else {
      walk(sums, weights, top, first, terms, [&](int row, int c) {
        return Pack<float>{input(row, 0, c), input(row, 1, c), input(row, 2, c), input(row, 3, c)};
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
  Thread<T> thread = {layer, x, col, {}};
  for (int i = 0; i < 4; i++) thread.groups[i] = min(col + i, layer.cols - 1) / layer.group_cols;
  if (terms <= kTerms) weights.fetch(layer, left, 0);
  await_earlier_work();
  const auto columns = epilogue.load_columns(col, layer.cols - col);
#pragma unroll 1
  for (int band = blockIdx.y; band * kWarps * kFrames < layer.rows; band += gridDim.y) {
    const int top = (band * kWarps + threadIdx.y) * kFrames;
    const bool is_inside = top < layer.rows && col < layer.cols;
    Frames sums = {};
#pragma unroll 1
    for (int first = 0; first < terms; first += kTerms) {
      if (terms > kTerms) weights.fetch(layer, left, first);
      if (is_inside) thread.add(sums, weights, top, first, min(kTerms, terms - first));
    }
    if (!is_inside) continue;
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
  return with_epilogue(*task, [&](const auto &epilogue) {
    return with_activations(layer->of[0].x.dtype, [&](auto stored) {
      using T = decltype(stored);
      return launch(*target, grid, convolve<T, std::decay_t<decltype(epilogue)>>, *layer,
                    Operand<T, 4>(layer->of[0].x), epilogue);
    });
  });
}
