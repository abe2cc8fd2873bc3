// Transposes a CSR matrix, and lists the row and column of each entry. The product is in spmm.cu.
#include "cudamatrix/cuda/kernels/common/search.cuh"
#include "cudamatrix/cuda/kernels/common/sort.cuh"

namespace cmx {
namespace {

struct ListPair {
  cmx_sparse_task task;
  cmx_csr z;

  __device__ void operator()(Spot s) const {
    if (task.form == kCmxSparseListTriangle) return cmx_store_pair_of_triangle(&task, s.col);
    cmx_store_pair(&task, s.col, row_of_entry(z, s.col), z.columns[s.col]);
  }
};

struct ColumnOf {
  const int32_t *columns;
  __device__ uint64_t operator()(int64_t entry) const { return columns[entry]; }
};

// Thread i writes entry i of the transpose, and the start of its row i.
template <class T>
struct WriteTranspose {
  cmx_csr from, to;
  KeyList by_column;

  __device__ void operator()(Spot s) const {
    const int64_t i = s.col;
    if (i < to.count) {
      const int64_t entry = by_column.entries[i];
      to.columns[i] = int32_t(row_of_entry(from, entry));
      static_cast<T *>(to.values)[i] = static_cast<const T *>(from.values)[entry];
    }
    if (i <= to.rows) to.row_starts[i] = int32_t(lower_bound(by_column.keys, to.count, i));
  }
};

cudaError_t transpose(const Target &target, const cmx_sparse_task &task) {
  const cmx_csr from = cmx_sparse_input(&task), to = cmx_sparse_output(&task);
  Scratch<uint64_t> memory(target);
  KeyList by_column;
  CMX_CUDA_TRY(
      sort_entries(target, from.count, ColumnOf{from.columns}, to.rows - 1, memory, by_column));
  return with_real(task.out.dtype, [&](auto real) {
    return for_each_index(target, cmx_max(to.count, to.rows + 1),
                          WriteTranspose<decltype(real)>{from, to, by_column});
  });
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_sparse(const cmx_cuda_target *target, const cmx_sparse_task *task) {
  if (task->form == kCmxSparseMultiply) return cmx_cuda_spmm(target, task);
  if (task->form == kCmxSparseTranspose) return cmx::transpose(*target, *task);
  return cmx::for_each_index(*target, task->out.rows, cmx::ListPair{*task, cmx_sparse_input(task)});
}
