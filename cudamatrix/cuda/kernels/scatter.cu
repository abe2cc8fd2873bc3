// Scatters without atomics. A stable sort by target groups the entries that have the same one. The
// threads of each group's first entry then apply the whole group, in order. A few rows need no
// sort, because a warp can compare all of their indexes.
#include "cudamatrix/cuda/kernels/common/sort.cuh"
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

// A key is the target's index in row-major order or, for a skipped entry, `none`, which sorts last.
struct TargetOf {
  cmx_indexes indexes;
  cmx_index_alarm alarm;
  uint64_t across, none;

  __device__ uint64_t operator()(int64_t entry) const {
    const cmx_entry e = cmx_entry_at(&indexes, entry);
    raise_alarm(alarm, e.validity == kCmxOutOfRange);
    if (e.validity != kCmxIndexValid) return none;
    return indexes.form.kind == kCmxPairs ? e.first * across + e.second : e.first;
  }
};

struct SortedScatter {
  KeyList sorted;
  uint64_t across, none;
  bool last_only;

  struct Move {
    Place target;
    int64_t count, first;
  };

  __device__ Move move(int64_t item, bool) const {
    const uint64_t key = sorted.keys[item];
    if (key == none || (item > 0 && sorted.keys[item - 1] == key)) return {{}, -1, 0};
    int64_t end = item + 1;
    while (end < sorted.count && sorted.keys[end] == key) end++;
    const int64_t row = key / across, first = last_only ? end - 1 : item;
    return {{row, int64_t(key - row * across)}, end - first, first};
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
  Scratch<uint64_t> memory(*target);
  KeyList sorted;
  CMX_CUDA_TRY(sort_entries(*target, n, TargetOf{indexes, target->alarm, across, none}, none,
                            memory, sorted));
  return launch_moves<kMovePacks>(*target, *task, n, task->from.cols,
                                  SortedScatter{sorted, across, none, task->update == kCmxSet});
}
