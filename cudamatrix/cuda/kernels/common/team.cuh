// Reductions among the threads that share a line of elements.
//
// In a block, threadIdx.x runs across lines that lie side by side, threadIdx.y along them, and
// threadIdx.z over separate teams. Unless blockDim.y is 1, blockDim.x is a power of two,
// and a team either fits in a warp, with a power-of-two size, or is the whole block, in whole
// warps. On Hopper it can be a cluster of such blocks. The order of the operations is fixed.
#pragma once

#include "cudamatrix/cuda/kernels/common/pack.cuh"
#include "cudamatrix/cuda/ptx/cluster.cuh"

namespace cmx {

// The block shape for teams of at least `across` x `along` threads.
inline dim3 team_block(int across, int64_t along) {
  constexpr int kThreads = 128, kMaxTeams = 64;  // the second is CUDA's limit on blockDim.z
  const int per_warp = across < kWarp ? kWarp / across : 1;
  if (along > per_warp) return dim3(across, unsigned(cmx_round_up(along, per_warp)));
  const int rounded = power_of_two_covering(along, per_warp);
  return dim3(across, rounded, unsigned(cmx_clamp(kThreads / (across * rounded), 1, kMaxTeams)));
}

// The threads for a row of `packs`, of which each could take `each`. With too few side by side, the
// memory would get a short row in small pieces.
inline int64_t threads_for_row(int64_t packs, int each, int side_by_side = 4) {
  return cmx_max(cmx_ceil_div(packs, each), cmx_min(packs, side_by_side));
}

__device__ inline int64_t team_index() { return int64_t(blockIdx.x) * blockDim.z + threadIdx.z; }

// Applies `op` among those of `lanes` neighbouring lanes that are a multiple of `across` apart.
template <class R, int K, class Op>
__device__ void among_lanes(R (&values)[K], int lanes, Op op, int across = blockDim.x) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    if (distance < across || distance >= lanes) continue;
#pragma unroll
    for (R &x : values) x = op(x, __shfl_xor_sync(~0U, x, distance));
  }
}

// What a team can reduce starts as its identity, and can absorb another or pool itself among lanes.
// This one is a sum for each of K lines.
template <class R, int K>
struct Sums {
  R at[K] = {};

  __device__ void absorb(const Sums &other) {
#pragma unroll
    for (int k = 0; k < K; k++) at[k] += other.at[k];
  }

  __device__ void pool(int lanes) {
    among_lanes(at, lanes, [](R a, R b) { return a + b; });
  }
};

// Reduces a V once in a kernel, and gives every member the result.
template <class V>
class Team {
 public:
  // The dynamic shared memory to launch with.
  static size_t shared_bytes(dim3 block, int cluster = 1) {
    const int bands = block.x * block.y / band_size(block);
    return bands > 1 ? (bands + (cluster > 1 ? cluster : 0)) * block.x * sizeof(V) : 0;
  }

  // The grid for `teams` teams without a cluster, with gridDim.y = `parts`.
  static Grid grid(int64_t teams, dim3 block, int parts = 1) {
    return {cmx_ceil_div(teams, block.z), block, parts, false, shared_bytes(block)};
  }

  // Make the team early, and by the time it matters the other blocks will know that this one runs.
  __device__ explicit Team(unsigned cluster = 1) : cluster_(cluster) {
    if (cluster_ == 1) return;
    cluster_open(thread() == 0);
    if (thread() == 0) cluster_expect(cluster_ * blockDim.x * sizeof(V));
  }

  __device__ V reduce(V v) const {
    extern __shared__ __align__(16) char team_memory[];
    V *from_bands = reinterpret_cast<V *>(team_memory);
    const int size = blockDim.x * blockDim.y, band = band_size(blockDim),
              bands = size >> (__ffs(band) - 1);
    v.pool(min(size, kWarp));
    if (size <= kWarp || blockDim.y == 1) return v;
    if ((thread() & (band - 1)) < blockDim.x)
      from_bands[(thread() >> (__ffs(band) - 1)) * blockDim.x + threadIdx.x] = v;
    __syncthreads();
    v = gather(from_bands, bands);
    if (cluster_ == 1) return v;

    V *from_blocks = from_bands + bands * blockDim.x;
    cluster_await_blocks();
#pragma unroll 1
    for (unsigned peer = threadIdx.y; peer < cluster_; peer += blockDim.y) {
      cluster_send(peer, from_blocks + blockIdx.y * blockDim.x + threadIdx.x, v);
    }
    cluster_await_messages();
    return gather(from_blocks, cluster_);
  }

  // For a team without a cluster whose whole block reduces more than once.
  __device__ V reduce_again(V v) const {
    v = reduce(v);
    __syncthreads();
    return v;
  }

 private:
  __device__ static unsigned thread() { return threadIdx.y * blockDim.x + threadIdx.x; }

  // A band is a warp, or one row of the block if that is longer. It pools without shared memory.
  __host__ __device__ static unsigned band_size(dim3 block) {
    return block.x > kWarp ? block.x : kWarp;
  }

  // Every band combines the staged values for itself, which saves a second barrier.
  __device__ static V gather(const V *staged, unsigned sources) {
    const unsigned count = sources * blockDim.x;
    const unsigned lanes = min(band_size(blockDim), 1U << (32 - __clz(count - 1)));
    const unsigned first = thread() & (lanes - 1);
    V v = first < count ? staged[first] : V();
#pragma unroll 1
    for (unsigned i = first + lanes; i < count; i += lanes) v.absorb(staged[i]);
    v.pool(lanes);
    return v;
  }

  unsigned cluster_;
};

}  // namespace cmx
