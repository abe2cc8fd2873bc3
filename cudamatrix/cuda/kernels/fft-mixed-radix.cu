// FFTs of short rows whose length has only the factors 2, 3, 5 and 7, such as Whisper's 400, in one
// pass over global memory. A block takes as many rows as fill a buffer of shared memory, and each
// pass of the Stockham algorithm goes from one such buffer to the other.
#include "cudamatrix/cuda/kernels/fft.cuh"

namespace cmx {
namespace {

constexpr int kThreads = 256;

template <class T>
constexpr int kBufferPoints = kCmxMaxMixedRadixFftBytes / sizeof(Complex<T>);

// This is exact for numbers as small as a buffer's indexes, and quicker than an integer division.
__device__ int quotient(int n, int d) { return int(__fdividef(float(n) + 0.5F, float(d))); }

// Points m and kRadix - m have conjugate coefficients, which halves the multiplications. roots[j *
// step] is exp(-2 pi i j / kRadix).
template <int kRadix, class T>
__device__ void odd_dft(Complex<T> *x, const Complex<T> *roots, int step) {
  constexpr int kPairs = kRadix / 2;
  const Complex<T> first = x[0];
  Complex<T> sums[kPairs + 1], differences[kPairs + 1];
#pragma unroll
  for (int m = 1; m <= kPairs; m++) {
    sums[m] = x[m] + x[kRadix - m], differences[m] = x[m] - x[kRadix - m];
    x[0] = x[0] + sums[m];
  }
#pragma unroll
  for (int k = 1; k <= kPairs; k++) {
    Complex<T> cosines = first, sines = {};
#pragma unroll
    for (int m = 1; m <= kPairs; m++) {
      const int j = k * m % kRadix;
      const Complex<T> w = roots[(j <= kPairs ? j : kRadix - j) * step];
      cosines = cosines + sums[m] * w.re;
      sines = sines + differences[m] * (j <= kPairs ? -w.im : w.im);
    }
    x[k] = cosines + sines.times_minus_i(), x[kRadix - k] = cosines - sines.times_minus_i();
  }
}

// A block's rows, one after another in shared memory.
template <class T>
struct Tile {
  Complex<T> *data, *spare;
  const Complex<T> *roots;  // exp(-i pi k / length), for each k below the length
  int length, points;       // of a row, and of all the rows

  __device__ void swap_buffers() {
    Complex<T> *const written = spare;
    spare = data, data = written;
    __syncthreads();
  }

  // Combines the sub-transforms of `done` points, and returns the length of the results.
  template <int kRadix>
  __device__ int run_pass(int done) {
    const int in_row = length / kRadix, root_step = 2 * quotient(in_row, done);
    for (int b = threadIdx.x; b < points / kRadix; b += kThreads) {
      const int first = b + quotient(b, in_row) * (length - in_row),
                k = b - quotient(b, done) * done;
      Complex<T> x[kRadix];
#pragma unroll
      for (int r = 0; r < kRadix; r++) x[r] = data[first + r * in_row];
      if (done > 1) apply_twiddles<kRadix, 1>(x, roots[k * root_step]);
      if constexpr (kRadix % 2 == 0) {
        dft<kRadix, 1>(x);
      } else {
        odd_dft<kRadix>(x, roots, 2 * in_row);
      }
#pragma unroll
      for (int r = 0; r < kRadix; r++) spare[(b - k) * kRadix + k + r * done] = x[r];
    }
    swap_buffers();
    return done * kRadix;
  }

  // The odd radices come first, because the first pass writes with its radix as the stride, and an
  // odd stride has no bank conflicts.
  __device__ void transform() {
    for (int done = 1; done < length;) {
      const int left = quotient(length, done);
      done = left % 7 == 0   ? run_pass<7>(done)
             : left % 5 == 0 ? run_pass<5>(done)
             : left % 3 == 0 ? run_pass<3>(done)
             : left % 8 == 0 ? run_pass<8>(done)
             : left % 4 == 0 ? run_pass<4>(done)
                             : run_pass<2>(done);
    }
  }

  // Returns data[i], which is point k of its row, after the step of a real transform if it is one.
  __device__ Complex<T> untangled(const Rows<T> &rows, int i, int k) const {
    if (rows.form == kCmxComplexFft) return data[i];
    return rows.untangled(data[i], data[k > 0 ? i + length - 2 * k : i], roots[k], k == 0);
  }
};

template <class T>
__global__ __launch_bounds__(kThreads) void transform_tiles(const __grid_constant__ Rows<T> rows,
                                                            int block_rows) {
  constexpr int kEach = kBufferPoints<T> / kThreads;
  extern __shared__ uint4 shared[];
  auto *buffers = reinterpret_cast<Complex<T> *>(shared), *roots = buffers + 2 * kBufferPoints<T>;
  const int64_t top = int64_t(blockIdx.x) * block_rows;
  const int n = int(rows.points);
  Tile<T> tile = {buffers, buffers + kBufferPoints<T>, roots, n,
                  n * int(cmx_min(block_rows, rows.count - top))};
  // Calls visit(j, i, row, k) for the thread's point j, which is the tile's point i.
  const auto for_own_points = [&](auto visit) {
#pragma unroll
    for (int j = 0; j < kEach; j++) {
      const int i = threadIdx.x + j * kThreads, row = quotient(i, n);
      if (i < tile.points) visit(j, i, top + row, i - row * n);
    }
  };

  grid_dependency_wait();
  Complex<T> x[kEach];
  for_own_points([&](int j, int, int64_t row, int k) { x[j] = rows.load(row, k); });
  for (int k = threadIdx.x; k < n; k += kThreads) roots[k] = Complex<T>::root(T(k) / T(n));
  for_own_points([&](int j, int i, int64_t, int) { tile.data[i] = x[j]; });
  __syncthreads();
  if (!rows.forward) {
    for_own_points(
        [&](int, int i, int64_t, int k) { tile.spare[i] = tile.untangled(rows, i, k).swapped(); });
    tile.swap_buffers();
  }
  tile.transform();
  for_own_points([&](int, int i, int64_t row, int k) {
    rows.store(row, k, rows.forward ? tile.untangled(rows, i, k) : tile.data[i].swapped());
  });
}

}  // namespace
}  // namespace cmx

using namespace cmx;

cudaError_t cmx_cuda_mixed_radix_fft(const Target *target, const cmx_fft_task *task) {
  static_assert(3 * kCmxMaxMixedRadixFftBytes <= kDefaultMaxSharedBytes);
  return with_real(task->in.dtype, [&](auto real) {
    using T = decltype(real);
    const Rows<T> rows(*task);
    const int block_rows = int(
        cmx_min(kBufferPoints<T> / rows.points, cmx_ceil_div(rows.count, target->gpu->processors)));
    Grid grid = {cmx_ceil_div(rows.count, block_rows), kThreads};
    grid.shared_bytes = (2 * kBufferPoints<T> + rows.points) * sizeof(Complex<T>);
    return launch(*target, grid, transform_tiles<T>, rows, block_rows);
  });
}
