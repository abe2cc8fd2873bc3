// Online softmax in two passes over memory, for lines too long to hold in registers.
//
// In the first pass, one wave of blocks finds running maxima and sums, each block taking every nth
// tile of its panel. A small kernel merges those summaries. The second pass writes the results in
// reverse order, so that it starts on the data that the first pass left in the L2 cache.
#include "cudamatrix/cuda/kernels/softmax.cuh"

namespace cmx {
namespace {

constexpr int kThreads = 256, kBlocksPerSm = 4, kMaxMergeThreads = 1024;

template <class R>
using LineSummary = Summaries<R, 1>;

// Writes summaries[line][blockIdx.y].
template <class S, bool kGradient>
__global__ __launch_bounds__(kThreads, kBlocksPerSm) void summarise(
    SoftmaxJob job, int64_t tiles, LineSummary<typename S::Real> *summaries) {
  grid_dependency_wait();
  typename S::Summary running;
#pragma unroll 1
  for (int64_t tile = blockIdx.y; tile < tiles; tile += gridDim.y) {
    const S fragment(job, blockIdx.x, tile);
    if constexpr (kGradient) {
      running.peak[0] = 0;
      running.sum[0] +=
          gradient_sum(job.log, fragment.load(job.lines.a, 0).at, fragment.load(job.lines.b, 0).at);
    } else {
      auto x = fragment.load(job.lines.a, -INFINITY);
      running.absorb(S::summarise(x, false));
    }
  }
  running = Team<typename S::Summary>().reduce(running);
  const S fragment(job, blockIdx.x, 0);
#pragma unroll
  for (int k = 0; k < S::kLines; k++) {
    if (threadIdx.y != 0 || k >= fragment.lines) continue;
    auto &to = summaries[(fragment.first_line(job) + k) * gridDim.y + blockIdx.y];
    to.peak[0] = running.peak[k];
    to.sum[0] = running.sum[k];
  }
}

// Merges the summaries, with a team for each line. It replaces the sum by the normaliser.
template <class T>
__global__ __launch_bounds__(kMaxMergeThreads) void merge(SoftmaxJob job, bool is_gradient,
                                                          const LineSummary<Widened<T>> *summaries,
                                                          int parts,
                                                          LineSummary<Widened<T>> *merged) {
  using Summary = LineSummary<Widened<T>>;
  grid_dependency_wait();
  const int64_t line = team_index();
  const bool exists = line < job.lines.batch * job.lines.width;
  Summary whole;
  for (int part = threadIdx.y; exists && part < parts; part += blockDim.y)
    whole.absorb(summaries[line * parts + part]);
  whole = Team<Summary>().reduce(whole);
  if (!exists || threadIdx.y != 0) return;
  if (job.total != nullptr) job.store_total<T>(line, whole.peak[0], whole.sum[0]);
  if (!is_gradient) whole.sum[0] = normaliser(job.log, whole.sum[0]);
  merged[line] = whole;
}

template <class S, bool kGradient>
__global__ __launch_bounds__(kThreads, kBlocksPerSm) void finish(
    SoftmaxJob job, unsigned teams, const LineSummary<typename S::Real> *merged) {
  const unsigned backwards = gridDim.x - 1 - blockIdx.x;
  const S fragment(job, backwards % teams, backwards / teams);
  grid_dependency_wait();
  LineSummary<typename S::Real> whole[S::kLines];
#pragma unroll
  for (int k = 0; k < S::kLines; k++) {
    if (k < fragment.lines) whole[k] = merged[fragment.first_line(job) + k];
  }
  auto x = fragment.load(job.lines.a, 0);
  const auto diff = kGradient ? fragment.load(job.lines.b, 0) : x;
#pragma unroll
  for (int i = 0; i < S::kCount; i++) {
    const auto shifted = x.at[i] - whole[i % S::kLines].peak[0], norm = whole[i % S::kLines].sum[0];
    x.at[i] = kGradient ? gradient(job.log, x.at[i], diff.at[i], norm)
              : job.log ? shifted - norm
                        : quick_exp(shifted) * norm;
  }
  fragment.store(job.lines.out, x);
}

// Unaligned rows waste part of a cache line at each edge of a panel, so they get wide panels.
template <class S>
dim3 tile_block(int64_t columns) {
  if (S::kPack == 1 && columns > kWarp) {
    const int64_t panels = cmx_ceil_div(columns, kThreads);
    return dim3(unsigned(cmx_round_up(cmx_ceil_div(columns, panels), kWarp)));
  }
  const int across = power_of_two_covering(columns, kWarp);
  return dim3(across, kThreads / across);
}

template <class S, bool kGradient>
cudaError_t run_passes(const Target &target, SoftmaxJob job) {
  using Summary = LineSummary<typename S::Real>;
  const int64_t columns = cmx_ceil_div(job.lines.width, S::kLines);
  const dim3 block = tile_block<S>(columns);
  job.panels = cmx_ceil_div(columns, block.x);
  const int64_t teams = job.lines.batch * job.panels, lines = job.lines.batch * job.lines.width;
  const int64_t tiles = cmx_ceil_div(job.lines.length, block.y * S::kDepth);
  const int64_t wave = kBlocksPerSm * kThreads / (block.x * block.y) * target.gpu->processors;
  const int parts = int(cmx_clamp(wave / teams, 1, tiles));

  Scratch<Summary> scratch(target);
  CMX_CUDA_TRY(scratch.allocate(lines * (1 + parts)));
  Summary *merged = scratch.data(), *summaries = merged + lines;
  CMX_CUDA_TRY(launch(target, Team<typename S::Summary>::grid(teams, block, parts),
                      summarise<S, kGradient>, job, tiles, summaries));
  const dim3 mergers = team_block(1, cmx_min(parts, kMaxMergeThreads));
  CMX_CUDA_TRY(launch(target, Team<Summary>::grid(lines, mergers), merge<typename S::Element>, job,
                      kGradient, summaries, parts, merged));
  if (!job.writes) return cudaSuccess;
  return launch(target, {teams * tiles, block}, finish<S, kGradient>, job, unsigned(teams), merged);
}

}  // namespace

cudaError_t softmax_in_two_passes(const Target &target, const cmx_softmax_task &task) {
  const SoftmaxJob job(task);
  return with_layout(job.lines, task.in.dtype, [&](auto element, auto packing) {
    using T = decltype(element);
    constexpr Packing kPacking = decltype(packing)::value;
    using S = Fragment<T, kPacking, 64 / sizeof(Widened<T>)>;
    if constexpr (kPacking != Packing::kAcross) {
      if (cmx_softmax_is_diff(task.form)) return run_passes<S, true>(target, job);
    }
    return run_passes<S, false>(target, job);
  });
}

}  // namespace cmx
