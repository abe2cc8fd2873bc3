// Scatters without atomics. A stable sort by target groups the entries that have the same one. The
// threads of each group's first entry then apply the whole group, in order. A few rows need no
// sort, because a warp can compare all of their indexes.
#define CCCL_DISABLE_NVTX
#include <cub/device/device_radix_sort.cuh>

#include "cudamatrix/cuda/kernels/move-rows.cuh"

namespace cmx {
namespace {

// `shape` is the source's, with its rows padded to whole warps of packs. The source is loaded while
// the indexes are on their way.
template <class To, class From>
__global__ void scatter_few_rows(PackedShape<4> shape, int cols, PackMove<To, From> m) {
  launch_dependents();
  Spot s = shape.spot(blockIdx.x * blockDim.x + threadIdx.x);
  const bool has_row = s.count > 0;
  s.count = int(cmx_clamp(cols - s.col, 0, s.count));
  grid_dependency_wait();
  if (!has_row) return;
  const int lane = threadIdx.x % kWarp, count = int(m.indexes.count);
  const int32_t picked = m.index(s.row);
  const auto x = m.from.load(s);
  // The first and the last of the entries with this one's target.
  unsigned first = UINT_MAX, last = 0;
#pragma unroll 4
  for (int i = lane; i < count; i += kWarp) {
    if (m.index(i) == picked) first = min(first, i), last = i;
  }
  const bool is_first = __all_sync(~0U, first >= s.row), is_last = __all_sync(~0U, last <= s.row);
  const cmx_index_status validity = cmx_classify_index(&m.indexes.form, picked);
  raise_alarm(m.alarm, validity == kCmxOutOfRange && s.col == 0);
  if (validity != kCmxIndexValid) return;
  const Spot target = {picked, s.col, s.count};
  if (m.update == kCmxSet) {
    if (is_last) m.set(target, x);
    return;
  }
  if (!is_first) return;
  auto result = converted<Widened<To>>(m.to.load(target));
  m.apply(result, x);
#pragma unroll 1
  for (int start = int(s.row) + 1; start < count && !is_last; start += kWarp) {
    const int i = start + lane;
#pragma unroll 1
    for (unsigned group = __ballot_sync(~0U, i < count && m.index(i) == picked); group != 0;
         group &= group - 1)
      m.apply(result, m.from.load({start + __ffs(group) - 1, s.col, s.count}));
  }
  m.to.store(target, converted<To>(result));
}

template <class To, class From>
cudaError_t scatter_few(const Target &target, const cmx_view &from, const PackMove<To, From> &m) {
  cmx_view padded = from;
  padded.cols = cmx_round_up(from.cols, 4 * kWarp);
  const PackedShape<4> shape(padded);
  return launch(target, {cmx_ceil_div(shape.packs, kMoveThreads), kMoveThreads},
                scatter_few_rows<To, From>, shape, int(from.cols), m);
}

// The entries to sort. A key is the target's index in row-major order or, for a skipped entry,
// `none`, which sorts last.
struct Targets {
  uint64_t *keys;
  int64_t *entries;
  int64_t count;
  uint64_t across, none;
};

struct MakeKeys {
  Targets to;
  cmx_indexes indexes;
  cmx_index_alarm alarm;

  __device__ void operator()(Spot s) const {
    const cmx_entry e = cmx_entry_at(&indexes, s.col);
    raise_alarm(alarm, e.validity == kCmxOutOfRange);
    const uint64_t key = indexes.form.kind == kCmxPairs ? e.first * to.across + e.second : e.first;
    to.keys[s.col] = e.validity == kCmxIndexValid ? key : to.none;
    to.entries[s.col] = s.col;
  }
};

// CUB's radix sort takes about 50 us to launch. Up to this many entries a rank sort is faster, in
// which each entry counts the entries that precede it. A warp ranks several entries at once.
constexpr int kMaxCounted = 1 << 14, kCountedTogether = 4, kCountingThreads = 256;

__global__ void sort_by_counting(Targets given, Targets sorted) {
  grid_dependency_wait();
  const int n = int(given.count), lane = threadIdx.x % kWarp;
  const int first = (blockIdx.x * blockDim.x + threadIdx.x) / kWarp * kCountedTogether;
  const auto order = [&](int i) { return given.keys[i] * kMaxCounted + i; };
  uint64_t own[kCountedTogether];
  int before[kCountedTogether] = {};
#pragma unroll
  for (int k = 0; k < kCountedTogether; k++) own[k] = order(min(first + k, n - 1));
#pragma unroll 8
  for (int i = lane; i < n; i += kWarp) {
    const uint64_t other = order(i);
#pragma unroll
    for (int k = 0; k < kCountedTogether; k++) before[k] += other < own[k];
  }
#pragma unroll
  for (int k = 0; k < kCountedTogether; k++) {
    for (int distance = kWarp / 2; distance > 0; distance /= 2)
      before[k] += __shfl_xor_sync(~0U, before[k], distance);
    if (lane != 0 || first + k >= n) continue;
    sorted.keys[before[k]] = own[k] / kMaxCounted;
    sorted.entries[before[k]] = first + k;
  }
}

cudaError_t sort(const Target &target, const Targets &given, const Targets &sorted) {
  if (given.count <= kMaxCounted) {
    const int64_t blocks = cmx_ceil_div(given.count, kCountingThreads / kWarp * kCountedTogether);
    return launch(target, {blocks, kCountingThreads}, sort_by_counting, given, sorted);
  }
  size_t bytes = 0;
  const auto sort_in = [&](void *workspace) {
    return cub::DeviceRadixSort::SortPairs(workspace, bytes, given.keys, sorted.keys, given.entries,
                                           sorted.entries, given.count, 0,
                                           64 - __builtin_clzll(given.none | 1), target.stream);
  };
  Scratch<char> workspace(target);
  CMX_CUDA_TRY(sort_in(nullptr));
  CMX_CUDA_TRY(workspace.allocate(bytes));
  return sort_in(workspace.data());
}

struct SortedScatter {
  Targets sorted;
  bool last_only;

  struct Move {
    Place target;
    int64_t count, first;
  };

  __device__ Move move(int64_t item, bool) const {
    const uint64_t key = sorted.keys[item];
    if (key == sorted.none || (item > 0 && sorted.keys[item - 1] == key)) return {{}, -1, 0};
    int64_t end = item + 1;
    while (end < sorted.count && sorted.keys[end] == key) end++;
    const int64_t row = key / sorted.across, first = last_only ? end - 1 : item;
    return {{row, int64_t(key - row * sorted.across)}, end - first, first};
  }

  __device__ Place source(const Move &m, int64_t n) const {
    return {sorted.entries[m.first + n], 0};
  }
};

struct DistinctScatter {
  cmx_indexes pairs;

  struct Move {
    Place target;
    int64_t count, item;
  };

  __device__ Move move(int64_t item, bool) const {
    const cmx_entry e = cmx_entry_at(&pairs, item);
    return {{e.first, e.second}, e.validity == kCmxIndexValid ? 1 : -1, item};
  }

  __device__ Place source(const Move &m, int64_t) const { return {m.item, 0}; }
};

}  // namespace
}  // namespace cmx

using namespace cmx;

cudaError_t cmx_cuda_scatter(const Target *target, const cmx_move_task *task) {
  if (cmx_moves_few_rows(task)) {
    return with_pack_move(*target, *task,
                          [&](const auto &m) { return scatter_few(*target, task->from, m); });
  }
  const cmx_indexes indexes = CMX_INDEXES_OF(task);
  const int64_t n = indexes.count;
  if (indexes.form.are_distinct)
    return launch_moves<kMovePacks>(*target, *task, n, 1, DistinctScatter{indexes});
  const uint64_t across = indexes.form.kind == kCmxPairs ? task->to.cols : 1,
                 none = task->to.rows * across;
  Scratch<uint64_t> lists(*target);
  CMX_CUDA_TRY(lists.allocate(4 * n));
  int64_t *entries = reinterpret_cast<int64_t *>(lists.data() + 2 * n);
  const Targets given = {lists.data(), entries, n, across, none},
                sorted = {lists.data() + n, entries + n, n, across, none};
  CMX_CUDA_TRY(for_each_pack<1>(*target, cmx_view_tight(nullptr, 1, n, kCuInt32, 0),
                                MakeKeys{given, indexes, target->alarm}));
  CMX_CUDA_TRY(sort(*target, given, sorted));
  return launch_moves<kMovePacks>(*target, *task, n, task->from.cols,
                                  SortedScatter{sorted, task->update == kCmxSet});
}
