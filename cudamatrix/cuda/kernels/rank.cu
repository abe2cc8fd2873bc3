// Top-k of each row. Each thread finds the best element among its own. The team then takes k rounds
// of argmax, and after each round only the winning thread scans its elements again. If there are
// too few rows to fill the GPU, each row is split among blocks, and a second launch selects among
// their winners. A short row is staged in shared memory and handled by one thread.
#include "cudamatrix/cuda/kernels/common/16bit.cuh"
#include "cudamatrix/cuda/kernels/common/team.cuh"

namespace cmx {
namespace {

constexpr int kMaxThreads = 256, kPacksAtOnce = 4;
constexpr int64_t kShortestPart = 1 << 12, kLargestKInParts = 1 << 10;

// An element and its column. Keys compare as unsigned integers in the order of the numbers, with -0
// equal to 0 and NaN the largest. Key 0 means no element.
template <class T>
struct Candidate {
  using Key = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  Key key = 0;
  int64_t col = 0;

  __device__ static Key key_of(T x) {
    constexpr Key kSign = Key(1) << (8 * sizeof(Key) - 1);
    const Key bits = bit_cast<Key>(x + 0);
    return isnan(x) ? ~Key(0) : bits & kSign ? ~bits : bits | kSign;
  }

  __device__ bool beats(const Candidate &other) const {
    return key > other.key || (key == other.key && col < other.col);
  }

  __device__ void absorb(const Candidate &other) {
    if (other.beats(*this)) *this = other;
  }

  __device__ void pool(int lanes) {
    for (int distance = lanes / 2; distance > 0; distance /= 2)
      absorb({__shfl_xor_sync(~0U, key, distance), __shfl_xor_sync(~0U, col, distance)});
  }
};

// Elements and Winners are the two sources of candidates. best() gives the best of this thread's
// candidates or, if `last` is set, the best that ranks below *last.
template <class Stored, class T = Widened<Stored>>
struct Elements {
  Operand<Stored, kPackSize<T>> a;
  int64_t cols;
  T sign;

  __device__ Candidate<T> best(int64_t row, const Candidate<T> *last) const {
    constexpr int N = kPackSize<T>;
    const int stride = blockDim.y * N;
    Candidate<T> found;
#pragma unroll 1
    for (int64_t col = int64_t(blockIdx.y) * kPacksAtOnce * stride + threadIdx.y * N; col < cols;
         col += int64_t(gridDim.y) * kPacksAtOnce * stride) {
      const int left = int(cmx_min(cols - col, kPacksAtOnce * stride));
      Pack<T> x[kPacksAtOnce];
#pragma unroll
      for (int p = 0; p < kPacksAtOnce; p++)
        x[p] = converted<T>(a.load({row, col + p * stride, left - p * stride}));
      int winner = -1;
#pragma unroll
      for (int i = 0; i < kPacksAtOnce * N; i++) {
        const int offset = i / N * stride + i % N;
        const auto key = Candidate<T>::key_of(sign * x[i / N].at[i % N]);
        if (offset < left && key > found.key &&
            (last == nullptr || last->beats({key, col + offset})))
          found.key = key, winner = offset;
      }
      if (winner >= 0) found.col = col + winner;
    }
    return found;
  }
};

template <class T>
struct Winners {
  const Candidate<T> *list;
  int64_t per_row;

  __device__ Candidate<T> best(int64_t row, const Candidate<T> *last) const {
    Candidate<T> found;
    for (int64_t i = threadIdx.y; i < per_row; i += blockDim.y) {
      const Candidate<T> x = list[row * per_row + i];
      if (last == nullptr || last->beats(x)) found.absorb(x);
    }
    return found;
  }
};

template <class T>
struct Outputs {
  cmx_view ids, values, a;
  Candidate<T> *winners;  // if set, the results go here instead: [row][part][k]

  __device__ void store(int64_t row, int64_t i, const Candidate<T> &x) const {
    if (winners != nullptr) {
      winners[(row * gridDim.y + blockIdx.y) * ids.cols + i] = x;
      return;
    }
    const int64_t at = row * ids.row_step + i;
    ids.dtype == kCuInt32 ? reinterpret_cast<int32_t *>(ids.data)[at] = int32_t(x.col)
                          : reinterpret_cast<double *>(ids.data)[at] = double(x.col);
    if (cmx_view_is_present(&values)) cmx_view_set(&values, row, i, cmx_view_get(&a, row, x.col));
  }
};

template <class T, class Source>
__global__ __launch_bounds__(kMaxThreads) void take_largest(Source source,
                                                            const __grid_constant__ Outputs<T> to) {
  grid_dependency_wait();
  const int64_t row = team_index();
  const bool inside = row < to.ids.rows;
  Candidate<T> own = inside ? source.best(row, nullptr) : Candidate<T>();
  for (int64_t i = 0; i < to.ids.cols; i++) {
    const Candidate<T> winner = Team<Candidate<T>>().reduce_again(own);
    if (inside && threadIdx.y == 0) to.store(row, i, winner);
    if (i + 1 < to.ids.cols && own.key != 0 && own.col == winner.col)
      own = source.best(row, &winner);
  }
}

constexpr int kShortRows = 128;  // for each block

// A row stride of an odd number of packs avoids shared memory bank conflicts.
__host__ __device__ int staged_packs(int packs) { return packs | 1; }

template <class Stored, class T = Widened<Stored>>
__global__ __launch_bounds__(kShortRows) void take_largest_of_short_rows(
    Elements<Stored> source, const __grid_constant__ Outputs<T> to) {
  using Key = typename Candidate<T>::Key;
  constexpr int N = kPackSize<T>;
  extern __shared__ uint4 short_rows[];
  const int64_t top = int64_t(blockIdx.x) * kShortRows;
  const unsigned rows = unsigned(cmx_min(to.ids.rows - top, kShortRows)), k = unsigned(to.ids.cols),
                 packs = (unsigned(source.cols) + N - 1) / N, step = staged_packs(packs);
  Pack<Key> *keys = reinterpret_cast<Pack<Key> *>(short_rows);
  uint8_t *winners = reinterpret_cast<uint8_t *>(keys + kShortRows * step);
  grid_dependency_wait();
  for (unsigned first = threadIdx.x; first < rows * packs; first += kPacksAtOnce * kShortRows) {
    Spot spots[kPacksAtOnce];
    Pack<Stored, N> x[kPacksAtOnce];
#pragma unroll
    for (int p = 0; p < kPacksAtOnce; p++) {
      const unsigned pack = first + p * kShortRows, row = pack / packs, col = pack % packs * N;
      spots[p] = {row, col, row < rows ? int(source.cols - col) : 0};
      x[p] = source.a.load({top + row, col, spots[p].count});
    }
#pragma unroll
    for (int p = 0; p < kPacksAtOnce; p++) {
      Pack<Key> pack;
      for (int i = 0; i < N; i++)
        pack.at[i] = i < spots[p].count ? Candidate<T>::key_of(source.sign * T(x[p].at[i])) : 0;
      if (spots[p].count > 0) keys[int(spots[p].row) * step + int(spots[p].col) / N] = pack;
    }
  }
  __syncthreads();
  Pack<Key> *own = keys + threadIdx.x * step;
  for (unsigned place = 0; place < k && threadIdx.x < rows; place++) {
    Key best = 0;
    unsigned at = 0;
    for (unsigned p = 0; p < packs; p++) {
      const Pack<Key> pack = own[p];
      Key largest = best;
      for (int i = 0; i < N; i++) largest = max(largest, pack.at[i]);
      if (largest > best) best = largest, at = p;
    }
    int i = 0;
    while (own[at].at[i] != best) i++;
    own[at].at[i] = 0;
    winners[threadIdx.x * k + place] = uint8_t(at * N + i);
  }
  __syncthreads();
  for (unsigned i = threadIdx.x; i < rows * k; i += kShortRows)
    to.store(top + i / k, i % k, {0, winners[i]});
}

template <class T>
Grid grid_of(int64_t rows, int64_t threads, int parts) {
  return Team<Candidate<T>>::grid(rows, team_block(1, cmx_min(threads, kMaxThreads)), parts);
}

template <class Stored, class T = Widened<Stored>>
cudaError_t rank(const Target &target, const cmx_rank_task &task) {
  const int64_t rows = task.in.rows, cols = task.in.cols, k = task.ids.cols;
  const Elements<Stored> elements = {Operand<Stored, kPackSize<T>>(task.in), cols, T(task.sign)};
  const Outputs<T> outputs = {task.ids, task.values, task.in, nullptr};
  const int64_t staged_bytes =
      kShortRows *
      (16 * staged_packs(int(cmx_ceil_div(cmx_min(cols, UINT8_MAX), kPackSize<T>))) + k);
  if (staged_bytes <= kDefaultMaxSharedBytes) {
    return launch(target,
                  {cmx_ceil_div(rows, kShortRows), kShortRows, 1, false, size_t(staged_bytes)},
                  take_largest_of_short_rows<Stored>, elements, outputs);
  }
  const int parts =
      k > kLargestKInParts
          ? 1
          : int(cmx_max(1, cmx_min(cols / kShortestPart, 4 * target.gpu->processors / rows)));
  Scratch<Candidate<T>> winners(target);
  if (parts > 1) CMX_CUDA_TRY(winners.allocate(rows * parts * k));
  CMX_CUDA_TRY(launch(target,
                      grid_of<T>(rows, cmx_ceil_div(cols, kPacksAtOnce * kPackSize<T>), parts),
                      take_largest<T, Elements<Stored>>, elements,
                      Outputs<T>{task.ids, task.values, task.in, winners.data()}));
  if (parts == 1) return cudaSuccess;
  return launch(target, grid_of<T>(rows, parts * k, 1), take_largest<T, Winners<T>>,
                Winners<T>{winners.data(), parts * k}, outputs);
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_rank(const cmx_cuda_target *target, const cmx_rank_task *task) {
  return cmx::with_floating(task->in.dtype,
                            [&](auto real) { return cmx::rank<decltype(real)>(*target, *task); });
}
