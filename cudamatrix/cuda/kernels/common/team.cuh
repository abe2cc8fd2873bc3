// Reductions within a team: the group of threads that cooperate on one line (a row or a column) of
// a matrix. A team is part of a warp, a warp, a block or, on Hopper, a thread block cluster. It
// reduces by warp shuffles, then through shared memory, then through distributed shared memory. The
// order of the operations is fixed, so results are reproducible.
//
// In a block, threadIdx.x selects one of several adjacent lines, threadIdx.y runs along the line,
// and threadIdx.z selects the team. Unless blockDim.y is 1, blockDim.x is a power of two, and a
// team either fits in a warp and has a power-of-two size, or is the whole block and a multiple of
// 32 threads.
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

// The number of threads for a row of `packs` packs, if a thread can hold `each`. Even a short row
// gets `side_by_side` threads, because fewer would coalesce its accesses poorly.
inline int64_t threads_for_row(int64_t packs, int each, int side_by_side = 4) {
  return cmx_max(cmx_ceil_div(packs, each), cmx_min(packs, side_by_side));
}

__device__ inline int64_t team_index() { return int64_t(blockIdx.x) * blockDim.z + threadIdx.z; }

// A butterfly reduction by warp shuffles. Within each group of `lanes` consecutive lanes, it
// combines the lanes that are a multiple of `across` apart.
template <class R, int K, class Op>
__device__ void among_lanes(R (&values)[K], int lanes, Op op, int across = blockDim.x) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    if (distance < across || distance >= lanes) continue;
#pragma unroll
    for (R &x : values) x = op(x, __shfl_xor_sync(~0U, x, distance));
  }
}

constexpr int kMaxReducingThreads = 512;

// An all-reduce with the least latency, for a block that lies along y. It combines each `size`
// consecutive threads, which is a power of two. The first `threads` of the block call it. They may
// do so twice between two barriers, with the numbers 0 and 1.
template <class R, int K, class Op>
__device__ void among_threads(R (&values)[K], int size, int threads, int number, Op op) {
  __shared__ __align__(16) R from_warps[2][K][kMaxReducingThreads / kWarp];
  if (size <= kWarp) return among_lanes(values, size, op, 1);
  among_lanes(values, kWarp, op, 1);  // with no test between the shuffles
  const int warp = threadIdx.y / kWarp, warps = size / kWarp;
  for (int k = 0; k < K && threadIdx.y % kWarp == 0; k++) from_warps[number][k][warp] = values[k];
  named_barrier_sync(1, threads);
  // The loads are independent, so this is quicker than more shuffles.
  const auto pair_at = [&](int k, int i) {
    const auto pair =
        reinterpret_cast<const Pack<R, 2> &>(from_warps[number][k][(warp & -warps) + i]);
    return op(pair.at[0], pair.at[1]);
  };
#pragma unroll
  for (int k = 0; k < K; k++) {
    const auto four_at = [&](int i) { return op(pair_at(k, i), pair_at(k, i + 2)); };
    const auto eight_at = [&](int i) { return op(four_at(i), four_at(i + 4)); };
    values[k] = warps == 2   ? pair_at(k, 0)
                : warps == 4 ? four_at(0)
                : warps == 8 ? eight_at(0)
                             : op(eight_at(0), eight_at(8));
  }
}

// A type that Team can reduce has three parts: a default value that is the identity, absorb(other),
// which combines another value into this one, and pool(lanes), which reduces over that many lanes
// of a warp. Sums is such a type, and holds a sum for each of K lines.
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

// An all-reduce of one V per thread: every thread of the team gets the result. A kernel may call
// reduce() only once.
template <class V>
class Team {
 public:
  // The dynamic shared memory to launch with.
  static size_t shared_bytes(dim3 block, int cluster = 1) {
    const int groups = block.x * block.y / group_size(block);
    return groups > 1 ? (groups + (cluster > 1 ? cluster : 0)) * block.x * sizeof(V) : 0;
  }

  // The grid for `teams` teams without a cluster, with gridDim.y = `parts`.
  static Grid grid(int64_t teams, dim3 block, int parts = 1) {
    return {cmx_ceil_div(teams, block.z), block, parts, false, shared_bytes(block)};
  }

  // Construct the team at the start of the kernel. The blocks of a cluster must learn that the
  // others are running before they exchange values, and an early arrival hides that latency.
  __device__ explicit Team(unsigned cluster = 1) : cluster_(cluster) {
    if (cluster_ == 1) return;
    cluster_open(thread() == 0);
    if (thread() == 0) cluster_expect(cluster_ * blockDim.x * sizeof(V));
  }

  __device__ V reduce(V v) const {
    extern __shared__ __align__(16) char team_memory[];
    V *from_groups = reinterpret_cast<V *>(team_memory);
    const int size = blockDim.x * blockDim.y, group_threads = group_size(blockDim),
              groups = size >> (__ffs(group_threads) - 1);
    v.pool(min(size, kWarp));
    if (size <= kWarp || blockDim.y == 1) return v;
    if ((thread() & (group_threads - 1)) < blockDim.x)
      from_groups[(thread() >> (__ffs(group_threads) - 1)) * blockDim.x + threadIdx.x] = v;
    __syncthreads();
    v = gather(from_groups, groups);
    if (cluster_ == 1) return v;

    V *from_blocks = from_groups + groups * blockDim.x;
    cluster_await_blocks();
#pragma unroll 1
    for (unsigned peer = threadIdx.y; peer < cluster_; peer += blockDim.y) {
      cluster_send(peer, from_blocks + blockIdx.y * blockDim.x + threadIdx.x, v);
    }
    cluster_await_messages();
    return gather(from_blocks, cluster_);
  }

  // The same, with a barrier afterwards so that the block can reduce again. The team must not be a
  // cluster.
  __device__ V reduce_again(V v) const {
    v = reduce(v);
    __syncthreads();
    return v;
  }

 private:
  __device__ static unsigned thread() { return threadIdx.y * blockDim.x + threadIdx.x; }

  // A group is a warp, or blockDim.x threads if that is more. It reduces without shared memory.
  __host__ __device__ static unsigned group_size(dim3 block) {
    return block.x > kWarp ? block.x : kWarp;
  }

  // Every group combines the values in shared memory for itself, which saves a second barrier.
  __device__ static V gather(const V *staged, unsigned sources) {
    const unsigned count = sources * blockDim.x;
    const unsigned lanes = min(group_size(blockDim), 1U << (32 - __clz(count - 1)));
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
