// Gathers rows, columns or single elements. A gather of many columns first stages each source row
// in shared memory.
#include "cudamatrix/cuda/kernels/common/staging.cuh"
#include "cudamatrix/cuda/kernels/move-rows.cuh"

namespace cmx {
namespace {

// The Mapping (move-rows.cuh) of a row gather. An item is `width` columns of one output row. Each
// source row consists of `folds` segments of that width, which are summed.
struct RowGather {
  cmx_indexes indexes;
  int64_t rows, width, blocks, folds;
  cmx_update update;
  cmx_index_alarm alarm;

  struct Move {
    Place target;
    int64_t count, first, step;
  };

  __device__ Move move(int64_t item, bool reports) const {
    const int64_t row = blocks == 1 ? item : uint64_t(item) / uint64_t(blocks),
                  block = item - row * blocks;
    const cmx_row_run run = cmx_rows_to_gather(&indexes, row, block, rows);
    raise_alarm(alarm, reports && run.validity == kCmxOutOfRange);
    return {{row, block * width},
            cmx_skips_target(run.validity, update) ? -1 : run.count * folds,
            run.first,
            run.step};
  }

  __device__ Place source(const Move &m, int64_t n) const {
    const int64_t down = folds == 1 ? n : uint64_t(n) / uint64_t(folds);
    return {m.first + down * m.step, (n - down * folds) * width};
  }
};

// Gathers a few rows, or converts. Only one load has to wait for the index.
template <class To, class From>
__global__ void gather_packs(PackedShape<4> shape, PackMove<To, From> m) {
  launch_dependents();
  const Spot s = shape.spot(int64_t(blockIdx.x) * blockDim.x + threadIdx.x);
  grid_dependency_wait();
  if (s.count == 0) return;
  const int32_t picked = m.index(s.row);
  const auto old = m.to.load({s.row, s.col, m.update == kCmxSet ? 0 : s.count});
  const cmx_index_status validity = cmx_classify_index(&m.indexes.form, picked);
  raise_alarm(m.alarm, validity == kCmxOutOfRange && s.col == 0);
  if (cmx_skips_target(validity, m.update)) return;
  const auto x = m.from.load({picked, s.col, validity == kCmxIndexValid ? s.count : 0});
  if (m.update == kCmxSet) return m.set(s, x);
  auto result = converted<Widened<To>>(old);
  m.apply(result, x);
  m.to.store(s, converted<To>(result));
}

template <class To, class From>
cudaError_t gather_by_packs(const Target &target, const cmx_view &to, const PackMove<To, From> &m) {
  const PackedShape<4> shape(to);
  return launch(target, {cmx_ceil_div(shape.packs, kMoveThreads), kMoveThreads},
                gather_packs<To, From>, shape, m);
}

template <class T>
struct ColumnGather {
  Operand<T> out, a;
  cmx_indexes indexes;
  cmx_update update;
  cmx_index_alarm alarm;
  int64_t rows;

  // Gathers kCount columns, `stride` apart, from the source row that starts at `from`.
  template <int kCount>
  __device__ void gather(const T *from, int64_t row, int64_t col, int stride) const {
    const int left = int(cmx_min(indexes.count - col, INT_MAX));
    const int32_t *index = indexes.data + col * indexes.step;
    T *to = out.data + row * out.row_step + col;
    int32_t picked[kCount];
    Widened<T> old[kCount];
#pragma unroll
    for (int i = 0; i < kCount; i++, index += stride * indexes.step) {
      picked[i] = i * stride < left ? *index : 0;
      old[i] = i * stride < left && update == kCmxAdd ? Widened<T>(to[i * stride]) : 0;
    }
    bool skipped = false;
#pragma unroll
    for (int i = 0; i < kCount; i++) {
      const cmx_index_status validity = cmx_classify_index(&indexes.form, picked[i]);
      if (i * stride >= left) break;
      const Widened<T> x = validity == kCmxIndexValid ? Widened<T>(from[picked[i]]) : 0;
      if (!cmx_skips_target(validity, update)) to[i * stride] = update == kCmxAdd ? old[i] + x : x;
      skipped |= validity == kCmxOutOfRange;
    }
    raise_alarm(alarm, skipped && row == 0);
  }

  // Gathers one column of several rows, so that one load of an index serves them all.
  static constexpr int kRowsPerThread = 4;
  __device__ void operator()(Spot s) const {
    const int32_t picked = indexes.data[s.col * indexes.step];
    const cmx_index_status validity = cmx_classify_index(&indexes.form, picked);
    raise_alarm(alarm, validity == kCmxOutOfRange && s.row == 0);
    if (cmx_skips_target(validity, update)) return;
    const int64_t top = s.row * kRowsPerThread;
    const int count = int(cmx_min(rows - top, kRowsPerThread));
    T *to = out.at(top, s.col);
    Pack<T, kRowsPerThread> x = load_pack<kRowsPerThread>(
        a.at(top, picked), a.row_step, false, validity == kCmxIndexValid ? count : 0, T(0.F));
    if (update == kCmxAdd) {
      const auto old = load_pack<kRowsPerThread>(to, out.row_step, false, count, T(0.F));
      for (int i = 0; i < kRowsPerThread; i++)
        x.at[i] = Widened<T>(old.at[i]) + Widened<T>(x.at[i]);
    }
    store_pack(to, out.row_step, false, count, x);
  }
};

template <class T>
__global__ __launch_bounds__(512, 2) void gather_staged(const __grid_constant__ ColumnGather<T> g,
                                                        int cols) {
  constexpr int kColumnsAtOnce = 8;
  grid_dependency_wait();
  const T *row = stage_rows(g.a, blockIdx.x, 1, cols);
#pragma unroll 1
  for (int64_t col = threadIdx.y; col < g.indexes.count; col += kColumnsAtOnce * blockDim.y)
    g.template gather<kColumnsAtOnce>(row, blockIdx.x, col, blockDim.y);
}

template <class T>
cudaError_t gather_columns(const Target &target, const cmx_move_task &task) {
  constexpr int64_t kMinStagedCols = 256;
  const ColumnGather<T> g = {Operand<T>(task.to), Operand<T>(task.from), CMX_INDEXES_OF(&task),
                             task.update,         target.alarm,          task.to.rows};
  const int64_t cols = task.from.cols, bytes = staged_step<T>(cols) * sizeof(T);
  [[maybe_unused]] const bool staged = cols >= kMinStagedCols && bytes <= kMaxStagedBytes &&
                                       task.to.rows <= INT_MAX && 4 * task.to.cols >= cols &&
                                       task.to.cols <= 16 * cols;
  if constexpr (sizeof(T) > 2) {  // cp.async copies at least 4 bytes
    if (staged)
      return launch_staged<128>(target, task.to.rows, bytes, gather_staged<T>, g, int(cols));
  }
  cmx_view row_groups = task.to;
  row_groups.rows = cmx_ceil_div(row_groups.rows, g.kRowsPerThread);
  return for_each_pack<1>(target, row_groups, g);
}

struct VisitElement {
  cmx_element_job job;
  cmx_element_form form;
  cmx_index_alarm alarm;
  __device__ void operator()(Spot s) const {
    raise_alarm(alarm, cmx_visit_element(&job, form, s.col) == kCmxOutOfRange);
  }
};

cudaError_t gather_rows(const Target &target, const cmx_move_task &task) {
  if (cmx_tiles_fill_a_gpu(&task)) return cmx_cuda_add_large_tiles(&target, &task);
  if (cmx_moves_few_rows(&task) || task.to.dtype != task.from.dtype) {
    return with_pack_move(target, task,
                          [&](const auto &m) { return gather_by_packs(target, task.to, m); });
  }
  const int64_t width = cmx_min(task.to.cols, task.from.cols);
  const RowGather mapping = {CMX_INDEXES_OF(&task), task.to.rows,           width,
                             task.to.cols / width,  task.from.cols / width, task.update,
                             target.alarm};
  const bool sums = task.index.kind == kCmxRanges || task.index.kind == kCmxTiles;
  const auto launcher =
      sums ? launch_moves<kSumPacks, RowGather> : launch_moves<kMovePacks, RowGather>;
  return launcher(target, task, mapping.rows * mapping.blocks, width, mapping);
}

cudaError_t move_floating(const Target &target, const cmx_move_task &task) {
  switch (task.form) {
    case kCmxGatherRows: return gather_rows(target, task);
    case kCmxScatter: return cmx_cuda_scatter(&target, &task);
    case kCmxGatherColumns: break;
  }
  return with_floating(task.from.dtype,
                       [&](auto real) { return gather_columns<decltype(real)>(target, task); });
}

}  // namespace
}  // namespace cmx

using namespace cmx;

cudaError_t cmx_cuda_move(const Target *target, const cmx_move_task *task) {
  return move_floating(*target, task->to.dtype == kCuInt32 ? cmx_move_as_floats(task) : *task);
}

cudaError_t cmx_cuda_elements(const Target *target, const cmx_elements_task *task) {
  const VisitElement visit = {cmx_element_job_of(task), task->form, target->alarm};
  return for_each_index(*target, visit.job.indexes.count, visit);
}
