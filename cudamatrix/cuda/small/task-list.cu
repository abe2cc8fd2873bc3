// Runs a list of small tasks in one launch. The list is the kernel's argument. A single block does
// each task in turn, with a barrier after it, so the data mostly stays in that SM's L1 cache.
#include "base/task/gemm.h"
#include "cudamatrix/cuda/small/tasks.cuh"

namespace cmx {
namespace {

enum class Kind : uint8_t { kSteps, kReduce, kProduct, kSoftmax, kNormalize, kLayerNorm, kGather };

// Each task in a list follows one of these.
struct alignas(16) Header {
  LineLayout lines;
  int bytes;  // of the header and the task
  Kind kind;
  bool in_double, has_many_values;
  bool is_awaited;
};

// CUDA limits a kernel's arguments to 4 KB. A launch copies all of an argument, so a list of a few
// tasks uses a shorter one.
constexpr int kMaxListBytes = 4096 - 16, kShortListBytes = 1024;

template <int kBytes>
struct List {
  uint4 words[kBytes / sizeof(uint4)];
};

// ---- The kernel ----

__shared__ List<kMaxListBytes> shared_list;

template <class Task>
__device__ const Task &task_after(const Header &header) {
  return *reinterpret_cast<const Task *>(&header + 1);
}

// The barrier comes as late as it can, so that decoding a task overlaps the end of the one before.
template <class T, int N>
__device__ void run_task(const Header &h) {
  const LineShare<T, N> share(h.lines);
  const Kind kind = h.kind;
  const bool is_awaited = h.is_awaited;
  __syncthreads();
  if (threadIdx.y >= share.threads) return;
  // Once the host has the scalar, it may use the earlier tasks' results on another stream.
  if (is_awaited) __threadfence();
  switch (kind) {
    case Kind::kSteps: return run_small(share, task_after<Steps<T>>(h));
    case Kind::kReduce: return run_small(share, task_after<cmx_reduce_task>(h));
    case Kind::kProduct: return run_small(share, task_after<cmx_diag_product_task>(h));
    case Kind::kSoftmax: return run_small(share, task_after<cmx_softmax_task>(h));
    case Kind::kNormalize: return run_small(share, task_after<cmx_normalize_task>(h));
    case Kind::kLayerNorm: return run_small(share, task_after<cmx_layer_norm_task>(h));
    default: return run_small(share, task_after<SmallGather>(h));
  }
}

// This is not inlined, so that both kernels share its code.
__device__ __noinline__ void run_shared_list(int bytes) {
#pragma unroll 1
  for (int at = 0; at < bytes;) {
    const Header &h =
        *reinterpret_cast<const Header *>(reinterpret_cast<const char *>(&shared_list) + at);
    at += h.bytes;
    if (h.has_many_values) {
      h.in_double ? run_task<double, kManyValues>(h) : run_task<float, kManyValues>(h);
    } else {
      h.in_double ? run_task<double, kFewValues>(h) : run_task<float, kFewValues>(h);
    }
  }
}

// Reading each task from constant memory would put a cache miss on the critical path.
template <int kBytes>
__global__ __launch_bounds__(kCmxSmallThreads,
                             1) void run_small_tasks(const __grid_constant__ List<kBytes> list,
                                                     int bytes) {
  static_assert(kBytes <= kCmxSmallThreads * sizeof(uint4));
  launch_dependents();
  if (threadIdx.y * sizeof(uint4) < bytes) shared_list.words[threadIdx.y] = list.words[threadIdx.y];
  __syncthreads();
  grid_dependency_wait();
  run_shared_list(bytes);
}

// ---- Making the list ----

// Collects tasks, and launches them whenever the list is full. It keeps the first error.
class ListBuilder {
 public:
  explicit ListBuilder(const Target &target) : target_(target) {}

  void add(cmx_task task) {
    is_awaited_ = cmx_task_is_awaited(task);
    switch (task.primitive) {
      case kCmxFill: return add_step(kCmxMapScale, task.fill->value, 0, {&task.fill->out, 1});
      case kCmxCopy: return add_step(kCmxMapScale, 1, 0, cmx_operands_of(task));
      case kCmxMap: return add_map(*task.map);
      case kCmxFused: return add_fused(*task.fused);
      case kCmxReduce: return append(Kind::kReduce, task.reduce->a, *task.reduce);
      case kCmxSoftmax: return append(Kind::kSoftmax, task.softmax->in, *task.softmax);
      case kCmxNormalize: return append(Kind::kNormalize, task.normalize->x, *task.normalize);
      case kCmxLayerNorm: return add_layer_norm(*task.layer_norm);
      case kCmxDiagProduct: return add_diagonal(*task.diag_product);
      case kCmxGemm: return add_diagonal(cmx_gemv_as_diagonal(task.gemm));
      case kCmxMove:
        return append(Kind::kGather, task.move->to,
                      SmallGather{*task.move, {target_.alarm.place, task.move->index.function}});
      default: error_ = cudaErrorInvalidValue;
    }
  }

  cudaError_t launch_list() {
    if (error_ == cudaSuccess)
      error_ = bytes_ <= kShortListBytes ? launch_as(short_list_) : launch_as(list_);
    bytes_ = 0;
    return error_;
  }

 private:
  template <int kBytes>
  cudaError_t launch_as(const List<kBytes> &list) const {
    return launch(target_, {1, dim3(1, kCmxSmallThreads)}, run_small_tasks<kBytes>, list, bytes_);
  }

  // The rows of `subject` are the task's lines.
  template <class Task>
  void append(Kind kind, const cmx_view &subject, const Task &task, size_t used = sizeof(Task)) {
    static_assert(sizeof(Header) + sizeof(Task) <= kMaxListBytes);
    const int bytes = int(cmx_round_up(sizeof(Header) + used, alignof(Header)));
    if (bytes_ + bytes > kMaxListBytes) launch_list();
    const LineLayout lines(subject.rows, subject.cols);
    const Header header = {
        lines, bytes, kind, subject.dtype == kCuDouble, lines.needs_many_values(), is_awaited_};
    char *end = reinterpret_cast<char *>(&list_) + bytes_;
    memcpy(end, &header, sizeof header);
    memcpy(end + sizeof header, &task, used);
    bytes_ += bytes;
  }

  void add_steps(const cmx_fused_task &task) {
    const cmx_view &shape = *cmx_fused_sum(&task);
    with_real(cmx_dtype_widened(shape.dtype), [&](auto real) {
      using T = decltype(real);
      const Steps<T> steps(task, false);
      append(Kind::kSteps, shape, steps,
             sizeof steps - (kCmxMaxSteps - task.steps) * sizeof(Step<T>));
      return cudaSuccess;
    });
  }

  // Adds a fused task that has only this step. The output is the first of the operands.
  void add_step(cmx_map formula, double alpha, double beta, cmx_operands operands) {
    cmx_view views[2 + kCmxStepInputs] = {operands.at[0]};
    memcpy(views + 1, operands.at, operands.count * sizeof *views);
    cmx_fused_task task;
    task.operands = {views, CMX_COUNT(views)}, task.products = 0, task.steps = 1;
    task.step[0] = {formula, alpha, beta, 0, true, false};
    add_steps(task);
  }

  void add_map(const cmx_map_task &task) {
    if (task.formula != kCmxMapColumnSums)
      return add_step(task.formula, task.alpha, task.beta, task.operands);
    cmx_diag_product_task sums = {};
    sums.out = task.operands.at[0], sums.a = cmx_view_transposed(task.operands.at[1]);
    sums.alpha = task.alpha, sums.beta = sums.out.flags & kCmxAccumulates ? task.beta : 0;
    add_diagonal(sums);
  }

  void add_layer_norm(cmx_layer_norm_task task) {
    task.scale.row_step = task.offset.row_step = 0;
    append(Kind::kLayerNorm, task.x, task);
  }

  void add_diagonal(cmx_diag_product_task task) {
    task.b = cmx_view_transposed(task.b);
    append(Kind::kProduct, task.a, task);
  }

  void add_fused(const cmx_fused_task &task) {
    for (int i = 0; i < task.products; i++) {
      const cmx_gemm_task product = cmx_fused_product(&task, i);
      add_diagonal(cmx_gemv_as_diagonal(&product));
    }
    if (task.steps > 0) add_steps(task);
  }

  const Target &target_;
  union {
    List<kMaxListBytes> list_;
    List<kShortListBytes> short_list_;
  };
  int bytes_ = 0;
  bool is_awaited_ = false;
  cudaError_t error_ = cudaSuccess;
};

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_small_tasks(const cmx_cuda_target *target, const cmx_task *tasks, int count) {
  cmx::ListBuilder builder(*target);
  for (int i = 0; i < count; i++) builder.add(tasks[i]);
  return builder.launch_list();
}
