// Softmax in one pass over memory, which runs at the speed of a copy. A team holds its lines in
// registers between the read and the write. As the lines get longer, the team grows from a few
// lanes to a warp, a block and, on Hopper, a thread block cluster. Still longer lines go to
// softmax-two-pass.cu.
//
// As in online softmax, each thread exponentiates relative to its own maximum as soon as its loads
// arrive. The team then needs only one reduction, and each thread folds the correction for the
// line's maximum into its normalising factor.
#include "cudamatrix/cuda/kernels/softmax.cuh"

namespace cmx {
namespace {

// Several blocks must fit on an SM, so that one can compute while another waits for memory.
constexpr int kPreferredThreads = 256;

// A thread that holds several lines needs more than the 64 registers that other threads get.
template <class S>
constexpr int kMaxThreads = S::kLines > 1 ? kPreferredThreads : 2 * kPreferredThreads;
template <class S>
constexpr int kMinBlocks = S::kLines > 1 ? 3 : 2;

// A panel that is one 32-byte sector wide is slow, but still faster than two passes. The exception
// is 16-bit elements, for which the arithmetic matters.
template <class S>
constexpr int kMinAcross = S::kLines > 1 && sizeof(typename S::Element) >= 4 ? 2 : INT_MAX;

constexpr int kMaxCluster = 16;

template <class S>
__global__ __launch_bounds__(kMaxThreads<S>, kMinBlocks<S>) void softmax(SoftmaxJob job) {
  using R = typename S::Real;
  const Team<typename S::Summary> team(gridDim.y);
  const S fragment(job, team_index(), blockIdx.y);
  grid_dependency_wait();
  auto x = fragment.load(job.lines.a, -INFINITY);
  const auto own = S::summarise(x, job.log);
  const auto whole = team.reduce(own);

  if (job.total != nullptr && fragment.start == 0 && fragment.lines > 0) {
    job.store_total<typename S::Element>(fragment.block, whole.peak[0], whole.sum[0]);
  }
  if (!job.writes) return;
#pragma unroll
  for (int k = 0; k < S::kLines; k++) {
    const R drop = own.peak[k] - whole.peak[k], norm = normaliser(job.log, whole.sum[k]);
    const R scale = job.log ? 1 : quick_exp(drop) * norm, shift = job.log ? drop - norm : 0;
#pragma unroll
    for (int i = k; i < S::kCount; i += S::kLines) x.at[i] = x.at[i] * scale + shift;
  }
  fragment.store(job.lines.out, x);
}

template <class S>
__global__ __launch_bounds__(kMaxThreads<S>, kMinBlocks<S>) void softmax_gradient(SoftmaxJob job) {
  using Total = Sums<typename S::Real, 1>;
  const Team<Total> team(gridDim.y);
  const S fragment(job, team_index(), blockIdx.y);
  grid_dependency_wait();
  const auto value = fragment.load(job.lines.a, 0);
  auto diff = fragment.load(job.lines.b, 0);
  const Total total = team.reduce({{gradient_sum(job.log, value.at, diff.at)}});
#pragma unroll
  for (int i = 0; i < S::kCount; i++)
    diff.at[i] = gradient(job.log, value.at[i], diff.at[i], total.at[0]);
  fragment.store(job.lines.out, diff);
}

// The number of threads across a team's panel, aiming at `budget` threads in the whole team.
template <class S>
int threads_across(int64_t columns, int64_t along, int budget) {
  // A panel narrower than a cache line of floats is much slower. Unaligned rows use only part of a
  // cache line at each edge, so their panels are wider.
  constexpr int kNarrowest = 128 / (S::kLines * sizeof(typename S::Real));
  constexpr int kWidest = S::kPack == 1 ? kMaxThreads<S> / 2 : kWarp;
  int across = power_of_two_covering(columns, kWidest);
  while (across > kWarp && 4 * cmx_round_up(columns, across) > 5 * columns) across /= 2;
  while (across > kNarrowest && across * along > budget) across /= 2;
  return across;
}

// Fails with cudaErrorInvalidClusterSize if the lines do not fit in the largest team's registers.
template <class S>
cudaError_t launch_teams(const Target &target, SoftmaxJob job, void (*kernel)(SoftmaxJob)) {
  const int64_t along = cmx_ceil_div(job.lines.length, S::kDepth);
  const int64_t columns = cmx_ceil_div(job.lines.width, S::kLines);
  const int max_blocks = target.hopper && kToolkitHasClusters ? kMaxCluster : 1;
  const bool unaligned_panel = S::kPack == 1 && columns > kWarp;
  const int threads = unaligned_panel ? kMaxThreads<S> : kPreferredThreads;
  const int preferred_blocks = unaligned_panel && max_blocks > 1 ? kPortableCluster : 1;
  int across = threads_across<S>(columns, along, threads * preferred_blocks);
  while (across > kMinAcross<S> && across * cmx_ceil_div(along, max_blocks) > kMaxThreads<S>)
    across /= 2;
  const int blocks = int(cmx_min(cmx_ceil_div(across * along, threads), max_blocks));
  if (across * cmx_ceil_div(along, blocks) > kMaxThreads<S>) return cudaErrorInvalidClusterSize;
  if (blocks > kPortableCluster) {
    CMX_CUDA_TRY(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  }
  const dim3 block = team_block(across, cmx_ceil_div(along, blocks));
  job.panels = cmx_ceil_div(columns, across);
  const Grid grid = {cmx_ceil_div(job.lines.batch * job.panels, block.z), block, blocks, blocks > 1,
                     Team<typename S::Summary>::shared_bytes(block, blocks)};
  return launch(target, grid, kernel, job);
}

template <class T, Packing kPacking, int kValues>
cudaError_t launch_form(const Target &target, const cmx_softmax_task &task, const SoftmaxJob &job) {
  if constexpr (kPacking != Packing::kAcross) {
    using S = Fragment<T, kPacking, std::max(kValues / 2, kPackSize<T>)>;  // for two operands
    if (cmx_softmax_is_diff(task.form)) return launch_teams<S>(target, job, softmax_gradient<S>);
  }
  using S = Fragment<T, kPacking, kValues>;
  return launch_teams<S>(target, job, softmax<S>);
}

// A thread holds 32 registers of values, unless most would be empty or too few threads would remain
// to coalesce the accesses. Float rows are fastest with a warp each. Other types get fewer lanes
// per row, to amortise their costlier reductions.
template <class T, Packing kPacking>
cudaError_t softmax_in_registers(const Target &target, const cmx_softmax_task &task) {
  constexpr int kMany = 128 / sizeof(Widened<T>), kDepth = Fragment<T, kPacking, kMany>::kDepth;
  constexpr bool kFloatRows = kPacking == Packing::kAlong && std::is_same_v<T, float>;
  constexpr int kLanes = kPacking == Packing::kAlong && !kFloatRows ? 8 : kWarp;
  const SoftmaxJob job(task);
  const int64_t length = job.lines.length;
  const bool many = job.lines.width == 1 ? 2 * length > kDepth * kLanes : 2 * length >= kDepth;
  if (many) return launch_form<T, kPacking, kMany>(target, task, job);
  if constexpr (kFloatRows) {
    if (4 * length > kDepth * kLanes) return launch_form<T, kPacking, kMany / 2>(target, task, job);
  }
  return launch_form<T, kPacking, kMany / 4>(target, task, job);
}

}  // namespace
}  // namespace cmx

using namespace cmx;

cudaError_t cmx_cuda_softmax(const Target *target, const cmx_softmax_task *task) {
  const cudaError_t error =
      with_layout(cmx_lines_of(task), task->in.dtype, [&](auto element, auto packing) {
        return softmax_in_registers<decltype(element), decltype(packing)::value>(*target, *task);
      });
  if (error != cudaErrorInvalidClusterSize) return error;
  cudaGetLastError();  // a small or partitioned GPU can also refuse a cluster
  return softmax_in_two_passes(*target, *task);
}
