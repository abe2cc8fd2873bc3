// A fused GEMM on Hopper whose A, weights and result are all half or all bfloat16, as in most
// layers of a transformer. TMA moves every operand, and the epilogue works in the consumers'
// registers.
//
// Two producer warps fill a ring of stages, one with A and one with B. The second need not wait for
// the previous kernel, so a small product's weights are in shared memory before its A exists.
//
// A tile of 64 rows has one consumer warpgroup, and the blocks of a cluster can split its K. With
// tiles of 128 rows, two consumers take the block's tiles in turn (ping-pong), so that each one's
// epilogue overlaps the other's main loop. A cluster of two such blocks can share B by multicast.
#include "cudamatrix/cuda/gemm/epilogue.cuh"
#include "cudamatrix/cuda/gemm/wgmma-scheduler.cuh"

namespace cmx {
namespace {

using Epilogue = BiasActivationEpilogue<false>;

constexpr int kBoxCols = kCmxWgmmaBoxCols, kMaxRingStages = 16;

// The residual and the result pass through shared memory in boxes of one warp's rows.
struct Box {
  uint16_t elements[kCmxWarpRows * kBoxCols];

  // This lane's address for ldmatrix and stmatrix, in a half of the box, with the 64-byte swizzle.
  __device__ uint16_t *of_lane(int half) {
    const unsigned row = threadIdx.x % kCmxWarpRows, vector = 2 * half + threadIdx.x / 16 % 2;
    return elements + row * kBoxCols + (vector ^ row / 2 % 4) * 8;
  }
};

template <bool kIsBFloat16, int kM, int kN>
struct Tiling {
  static constexpr bool kBFloat16 = kIsBFloat16, kPingPongs = kM > kWgmmaM;
  static constexpr int kRows = kM, kCols = kN, kMSteps = kM / kWgmmaM, kBoxes = kN / kBoxCols,
                       kConsumers = kPingPongs ? 2 : 1;
  // setmaxnreg needs a whole warpgroup of producers.
  static constexpr int kThreads =
      kConsumers * kWarpgroupThreads + (kPingPongs ? kWarpgroupThreads : 2 * kWarp);
  using Sums = float[kMSteps][kN / 2];
};

struct TensorMaps {
  CUtensorMap a, b, residual, out;
};

struct Problem {
  int m, n, k_tiles;
  int down, across;  // numbers of tiles, or of the pairs that share B
  unsigned stages, a_bytes, stage_bytes;
  const float *scales;
  bool b_is_constant;
};

// This follows the ring. With split-K, the inbox for other blocks' sums follows it in turn.
template <class T>
struct alignas(16) Staging {
  Box boxes[kWarpgroupWarps][T::kBoxes][T::kMSteps];
  float scales[T::kConsumers][T::kCols], biases[T::kConsumers][T::kCols];
  Mbarrier full[kMaxRingStages], empty[kMaxRingStages], turns[T::kConsumers];
  Mbarrier boxes_ready[T::kConsumers][kWarpgroupWarps], inbox_full[kWarpgroupWarps];
};

struct RingPosition {
  unsigned stage = 0, phase = 0;

  __device__ void advance(const Problem &p) {
    if (++stage == p.stages) stage = 0, phase++;
  }

  __device__ void skip_tile(const Problem &p) {
    stage += p.k_tiles, phase += stage / p.stages, stage %= p.stages;
  }
};

template <class T>
struct Block {
  const TensorMaps &maps;
  const Problem &p;
  char *ring;
  Staging<T> &staging = *reinterpret_cast<Staging<T> *>(ring + p.stages * p.stage_bytes);
  const int rank = T::kPingPongs ? 0 : blockIdx.y, split = T::kPingPongs ? 1 : gridDim.y;
  const int first_k_tile = unsigned(p.k_tiles * rank) / split,
            end_k_tile = unsigned(p.k_tiles * (rank + 1)) / split;

  __device__ bool multicasts() const { return T::kPingPongs && gridDim.y > 1; }

  // The block's tiles are numbered from 0.
  __device__ bool has_tile(int i) const { return blockIdx.x + i * gridDim.x < p.down * p.across; }

  __device__ Coordinates corner(int i) const {
    const Coordinates tile = in_bands(blockIdx.x + i * gridDim.x, p.down, p.across);
    return {(multicasts() ? 2 * tile.row + int(blockIdx.y) : tile.row) * T::kRows,
            tile.col * T::kCols};
  }

  __device__ void init_barriers() const {
    const unsigned i = threadIdx.x;
    if (i < p.stages)
      staging.full[i].init(2), staging.empty[i].init(kWarpgroupWarps << multicasts());
    if (i < T::kConsumers) staging.turns[i].init(kWarpgroupWarps);
    if (i < kWarpgroupWarps) {
      for (auto &of_turn : staging.boxes_ready) of_turn[i].init(1);
      staging.inbox_full[i].init(1);
    }
    if (i < 4) prefetch_tensor_map((&maps.a)[i]);
    fence_mbarrier_init();
  }

  __device__ void produce(bool is_b) const {
    const unsigned bytes = is_b ? T::kCols * kSwizzleBytes : p.a_bytes;
    const bool is_constant = is_b && p.b_is_constant;
    RingPosition at;
#pragma unroll 1
    for (int i = 0; has_tile(i); i++) {
      const int row = is_b ? corner(i).col : corner(i).row;
      if (i == 0) is_constant ? launch_dependents() : grid_dependency_wait();
#pragma unroll 1
      for (int k_tile = first_k_tile; k_tile < end_k_tile; k_tile++, at.advance(p)) {
        char *to = ring + at.stage * p.stage_bytes + (is_b ? p.a_bytes : 0);
        Mbarrier &full = staging.full[at.stage];
        if (at.phase > 0) staging.empty[at.stage].wait(at.phase - 1);
        full.arrive_expect_tx(bytes);
        if (is_b && multicasts()) {
          const int top = blockIdx.y * (T::kCols / 2);
          tma_multicast(to + top * kSwizzleBytes, maps.b, {row + top, k_tile * kCmxTileK}, full);
        } else {
          tma_load(to, is_b ? maps.b : maps.a, {row, k_tile * kCmxTileK}, full);
        }
      }
    }
  }
};

template <class T>
struct ConsumerWarp : Block<T> {
  using Sums = typename T::Sums;
  static_assert(sizeof(Staging<T>) + T::kCols * kSwizzleBytes >= T::kRows * kSwizzleBytes);
  using Block<T>::p, Block<T>::staging, Block<T>::rank, Block<T>::split;

  const Epilogue &epilogue;
  const int warpgroup = T::kPingPongs ? warp_uniform(threadIdx.x / kWarpgroupThreads) : 0,
            warp = warp_uniform(threadIdx.x / kWarp % kWarpgroupWarps), lane = threadIdx.x % kWarp;

  // With split-K, the blocks take turns to finish the warps' rows.
  __device__ int finishing_rank() const { return split > 1 ? unsigned(warp) % split : 0; }

  // Calls `body` with each of the warp's boxes in one column of boxes, and its place in the result.
  template <class Body>
  __device__ void for_each_box(Coordinates corner, int box, Body body) const {
#pragma unroll
    for (int step = 0; step < T::kMSteps; step++) {
      body(staging.boxes[warp][box][step],
           Coordinates{corner.row + step * kWgmmaM + warp * kCmxWarpRows,
                       corner.col + box * kBoxCols});
    }
  }

  // One lane calls this once the boxes are free. The other consumer may be the one to use them.
  __device__ void ready_boxes_for(int tile) const {
    Mbarrier &ready = staging.boxes_ready[tile % T::kConsumers][warp];
    if (epilogue.residual.data == nullptr) return ready.arrive();
    ready.arrive_expect_tx(sizeof staging.boxes[0]);
    const Coordinates corner = this->corner(tile);
#pragma unroll 1
    for (int box = 0; box < T::kBoxes; box++) {
      for_each_box(corner, box,
                   [&](Box &to, Coordinates at) { tma_load(&to, this->maps.residual, at, ready); });
    }
  }

  __device__ void load_columns(int left) const {
    const int own = threadIdx.x % kWarpgroupThreads * 4, col = left + own;
    if (own >= T::kCols || col >= p.n) return;
    const Pack<float> scales = *reinterpret_cast<const Pack<float> *>(p.scales + col);
    *reinterpret_cast<Pack<float> *>(staging.biases[warpgroup] + own) =
        epilogue.load_columns(col, 4).bias;
    *reinterpret_cast<Pack<float> *>(staging.scales[warpgroup] + own) = scales;
  }

  __device__ void release(unsigned stage) const {
    if (lane == 0) staging.empty[stage].arrive();
    if (lane == 1 && this->multicasts()) staging.empty[stage].arrive_remote(blockIdx.y ^ 1);
  }

  // One K-tile's wgmma instructions are always in flight while the next ones are issued.
  __device__ void multiply(Sums &sums, RingPosition &at) const {
    const TileDescriptor ring(this->ring);
    unsigned before = 0;
    for (auto &step : sums) fence_registers(step);
#pragma unroll 1
    for (int k_tile = this->first_k_tile; k_tile < this->end_k_tile; k_tile++, at.advance(p)) {
      const TileDescriptor a = ring.from_row(at.stage * (p.stage_bytes / kSwizzleBytes)),
                           b = a.from_row(p.a_bytes / kSwizzleBytes);
      staging.full[at.stage].wait(at.phase);
      wgmma_fence();
#pragma unroll
      for (int i = 0; i < kKSteps * T::kMSteps; i++) {
        const int m_step = i % T::kMSteps, k_step = i / T::kMSteps;
        wgmma<true, T::kBFloat16>(sums[m_step], a.at(m_step * kWgmmaM, k_step), b.at(0, k_step));
      }
      wgmma_commit();
      wgmma_wait<1>();
      if (k_tile > this->first_k_tile) release(before);
      before = at.stage;
    }
    if constexpr (T::kPingPongs) staging.turns[1 - warpgroup].arrive_for_warp();
    for (auto &step : sums) wgmma_wait<0>(step);
    release(before);
  }

  // Sends the sums to the block that finishes them, which adds them in a fixed order.
  __device__ void add_partial_sums(float (&sums)[T::kCols / 2]) const {
    constexpr int kPacks = T::kCols / 8;
    const int to = finishing_rank();
    Mbarrier &full = staging.inbox_full[warp];
    Pack<float> *inbox = reinterpret_cast<Pack<float> *>(&staging + 1) +
                         unsigned(warp) / split * (split - 1) * kPacks * kWarp + lane;
    if (rank != to) {
      inbox += (rank - (rank > to)) * kPacks * kWarp;
#pragma unroll
      for (int i = 0; i < kPacks; i++) {
        const Pack<float> pack = {sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]};
        cluster_send(to, inbox + i * kWarp, pack, shared_address(&full));
      }
      return;
    }
    if (lane == 0) full.arrive_expect_tx((split - 1) * kWarp * sizeof sums);
    full.wait(0);
#pragma unroll 1
    for (int other = 1; other < split; other++, inbox += kPacks * kWarp) {
#pragma unroll
      for (int i = 0; i < kPacks; i++) {
        const Pack<float> pack = inbox[i * kWarp];
        for (int j = 0; j < 4; j++) sums[4 * i + j] += pack.at[j];
      }
    }
  }

  // A lane has two rows of each box, and two out of every eight columns.
  static constexpr int kLaneRows = 2 * T::kMSteps, kLaneCols = kBoxCols / 4;
  using Row = Pack<float, kLaneCols>;
  using Stored = std::conditional_t<T::kBFloat16, __nv_bfloat16, __half>;

  __device__ Row columns_of(const float *all, int box) const {
    float2 pairs[kLaneCols / 2];
    for (int i = 0; i < kLaneCols / 2; i++)
      pairs[i] = *reinterpret_cast<const float2 *>(all + box * kBoxCols + 8 * i + lane % 4 * 2);
    return bit_cast<Row>(pairs);
  }

  // Registers cannot be indexed, so this branches. The rest of the epilogue can then be a loop.
  template <int kBox = 0>
  __device__ void take_sums(Row (&values)[kLaneRows], const Sums &sums, int box,
                            const Row &scales) const {
    if constexpr (kBox + 1 < T::kBoxes) {
      if (box != kBox) return take_sums<kBox + 1>(values, sums, box, scales);
    }
#pragma unroll
    for (int n = 0; n < kLaneRows * kLaneCols; n++) {
      const int r = n / kLaneCols, c = n % kLaneCols;
      values[r].at[c] =
          sums[r / 2][kBox * 2 * kLaneCols + c / 2 * 4 + r % 2 * 2 + c % 2] * scales.at[c];
      asm volatile("" : "+f"(values[r].at[c]));
    }
  }

  // ldmatrix and stmatrix move half of a box, of which a lane has four pairs.
  static constexpr int kHalves = 2 * T::kMSteps;

  __device__ uint16_t *half_at(int box, int half) const {
    return staging.boxes[warp][box][half / 2].of_lane(half % 2);
  }

  __device__ static constexpr int half_of(int r, int c) { return r / 2 * 2 + c / 4; }
  __device__ static constexpr int place_of(int r, int c) {
    return c % 4 / 2 * 4 + r % 2 * 2 + c % 2;
  }

  __device__ void store(const Sums &sums, Coordinates corner) const {
#pragma unroll 1
    for (int box = 0; box < T::kBoxes; box++) {
      Row values[kLaneRows];
      take_sums(values, sums, box, columns_of(staging.scales[warpgroup], box));
      const Epilogue::ColumnsOf<kLaneCols> columns = {
          columns_of(staging.biases[warpgroup], box),
          pack_of<float, kLaneCols>(epilogue.scale_weight),
          pack_of<float, kLaneCols>(epilogue.offset_weight)};
      epilogue.apply(columns, values, [&](Row(&residuals)[kLaneRows]) {
        Pack<Stored> stored[kHalves];
#pragma unroll
        for (int half = 0; half < kHalves; half++)
          stored[half] = bit_cast<Pack<Stored>>(ldmatrix_x4<false>(half_at(box, half)));
#pragma unroll
        for (int n = 0; n < kLaneRows * kLaneCols; n++) {
          const int r = n / kLaneCols, c = n % kLaneCols;
          residuals[r].at[c] = stored[half_of(r, c)].at[place_of(r, c)];
        }
      });
      Pack<float, 8> results[kHalves];
#pragma unroll
      for (int n = 0; n < kLaneRows * kLaneCols; n++) {
        const int r = n / kLaneCols, c = n % kLaneCols;
        results[half_of(r, c)].at[place_of(r, c)] = values[r].at[c];
      }
#pragma unroll
      for (int half = 0; half < kHalves; half++)
        stmatrix_x4(half_at(box, half),
                    bit_cast<uint4>(narrowed(results[half], T::kBFloat16 ? kCuBFloat16 : kCuHalf)));
      fence_proxy_async();
      __syncwarp();
      if (elect_one())
        for_each_box(corner, box,
                     [&](Box &from, Coordinates at) { tma_store(this->maps.out, at, &from); });
    }
    if (elect_one()) tma_store_wait();
  }

  __device__ void consume() const {
    const bool finishes = rank == finishing_rank();
    RingPosition at;
    if (warpgroup > 0) at.skip_tile(p);
    Coordinates corner = this->corner(warpgroup);
    if (corner.col + 4 * lane < p.n && warp == 0) {
      epilogue.prefetch_columns(corner.col + 4 * lane);
      prefetch_to_l2(p.scales + corner.col + 4 * lane);
    }
    grid_dependency_wait();
    if (warpgroup == 0 && finishes && elect_one()) ready_boxes_for(0);
#pragma unroll 1
    for (int tile = warpgroup; this->has_tile(tile); tile += T::kConsumers) {
      Sums sums = {};
      load_columns(corner.col);
      if (T::kPingPongs) staging.turns[warpgroup].wait(tile / 2 + warpgroup - 1);
      multiply(sums, at);
      warpgroup_sync();
      const bool has_rows = corner.row + warp * kCmxWarpRows < p.m;
      if (!T::kPingPongs && split > 1 && has_rows) add_partial_sums(sums[0]);
      if (!finishes) return;
      staging.boxes_ready[warpgroup][warp].wait(tile / T::kConsumers);
      if (has_rows) store(sums, corner);
      if (this->has_tile(tile + 1) && elect_one()) ready_boxes_for(tile + 1);
      if (!this->has_tile(tile + T::kConsumers)) return;
      if (T::kPingPongs) at.skip_tile(p);
      corner = this->corner(tile + T::kConsumers);
      warpgroup_sync();  // before the columns are overwritten
    }
  }
};

template <class T>
__global__ __launch_bounds__(T::kThreads,
                             1) void gemm_16bit(const __grid_constant__ TensorMaps maps,
                                                const __grid_constant__ Problem problem,
                                                const __grid_constant__ Epilogue epilogue) {
  extern __shared__ __align__(1024) char memory[];
  const Block<T> block = {maps, problem, memory};
  if (threadIdx.x < kWarp) block.init_barriers();
  prefetch_argument(epilogue);
  __syncthreads();
  cluster_sync();
  const int producer = warp_uniform(threadIdx.x / kWarp) - T::kConsumers * kWarpgroupWarps;
  if (producer >= 0) {
    if constexpr (T::kPingPongs) setmaxnreg_dec<40>();
    if (producer < 2 && elect_one()) block.produce(producer == 1);
  } else {
    if constexpr (T::kPingPongs) setmaxnreg_inc<232>();
    ConsumerWarp<T>{block, epilogue}.consume();
  }
  // The other block arrives at this one's barriers until it has finished.
  if (block.multicasts()) launch_dependents(), cluster_sync();
}

cudaError_t encode_boxes(CUtensorMap &map, const StepOperand<float> &operand, cmx_view like) {
  like.data = reinterpret_cast<char *>(operand.data), like.row_step = operand.row_step;
  return cmx_cuda_encode_tensor_map(&map, &like, {kCmxWarpRows, 1, 0, CU_TENSOR_MAP_SWIZZLE_64B});
}

template <class T>
cudaError_t launch_tiling(const Target &target, const cmx_fused_gemm &gemm,
                          const cmx_gemm_plan &plan, const cmx_fused_task &task) {
  const cmx_product &product = gemm.of[0];
  Epilogue epilogue;
  epilogue.take(task);

  // With few rows a stage holds only those. wgmma then reads on into other data, for rows of the
  // tile that are never stored.
  const int sharers = plan.multicasts ? 2 : 1,
            a_rows = int(cmx_min(T::kRows, cmx_round_up(gemm.m, 8)));
  Problem p;
  p.m = gemm.m, p.n = gemm.n, p.k_tiles = gemm.k_tiles;
  p.down = int(cmx_ceil_div(gemm.m, T::kRows * sharers));
  p.across = int(cmx_ceil_div(gemm.n, T::kCols));
  p.a_bytes = a_rows * kSwizzleBytes, p.stage_bytes = p.a_bytes + T::kCols * kSwizzleBytes;
  p.scales = product.b.scales, p.b_is_constant = gemm.b_is_constant;
  const int64_t tiles = int64_t(p.down) * p.across,
                blocks = plan.split_k > 1
                             ? tiles
                             : cmx_min(tiles, cmx_resident_clusters(target.gpu, sharers)),
                inbox = cmx_ceil_div(cmx_ceil_div(a_rows, kCmxWarpRows), plan.split_k) *
                        (plan.split_k - 1) * kCmxWarpRows * T::kCols * sizeof(float),
                after_ring = sizeof(Staging<T>) + inbox,
                k_tiles = cmx_ceil_div(tiles, blocks) * cmx_ceil_div(gemm.k_tiles, plan.split_k);
  p.stages = unsigned(cmx_min((target.gpu->shared_bytes - after_ring) / p.stage_bytes,
                              cmx_min(k_tiles, kMaxRingStages)));

  TensorMaps maps;
  const cmx_view b =
      cmx_view_tight(product.b.data, gemm.n, product.b.n_stride / 2, kCuHalf, product.a.device);
  CMX_CUDA_TRY(cmx_cuda_encode_column_groups(&maps.a, product.a, 1, a_rows));
  CMX_CUDA_TRY(cmx_cuda_encode_column_groups(&maps.b, b, 1, T::kCols / sharers));
  CMX_CUDA_TRY(encode_boxes(maps.out, epilogue.out, *cmx_fused_sum(&task)));
  maps.residual = maps.out;
  if (epilogue.residual.data != nullptr)
    CMX_CUDA_TRY(encode_boxes(maps.residual, epilogue.residual, *cmx_fused_sum(&task)));
  CMX_CUDA_TRY(allow_all_shared_memory<gemm_16bit<T>>(target));
  const int parts = sharers * plan.split_k;
  const Grid grid = {blocks, T::kThreads, parts, parts > 1,
                     size_t(p.stages * p.stage_bytes + after_ring)};
  return launch(target, grid, gemm_16bit<T>, maps, p, epilogue);
}

template <bool kBFloat16>
auto launcher_for(const cmx_gemm_plan &plan) {
  if (plan.tile_m == 128)
    return plan.tile_n == 128 ? launch_tiling<Tiling<kBFloat16, 128, 128>>
                              : launch_tiling<Tiling<kBFloat16, 128, 160>>;
  return plan.tile_n == 32   ? launch_tiling<Tiling<kBFloat16, 64, 32>>
         : plan.tile_n == 64 ? launch_tiling<Tiling<kBFloat16, 64, 64>>
                             : launch_tiling<Tiling<kBFloat16, 64, 128>>;
}

}  // namespace
}  // namespace cmx

bool cmx_wgmma_16bit_takes_epilogue(const cmx_fused_task *task) {
  const cmx_view &sum = *cmx_fused_sum(task);
  const auto suits_tma = [&](const cmx::StepOperand<float> &v) {
    return v.dtype == cmx_fused_a_and_b(task, 0)->dtype && v.col_step == 1 && v.pairs_are_aligned &&
           v.row_step >= sum.cols;
  };
  cmx::Epilogue e;
  return sum.cols % 8 == 0 && e.take(*task) && e.scale.data == nullptr &&
         e.offset.data == nullptr && suits_tma(e.out) &&
         (e.residual.data == nullptr || suits_tma(e.residual));
}

cudaError_t cmx_cuda_gemm_by_wgmma_16bit(const cmx_cuda_target *target, const cmx_fused_gemm *gemm,
                                         const cmx_gemm_plan *plan, const cmx_fused_task *task) {
  const auto launcher =
      gemm->method == kCmxBf16 ? cmx::launcher_for<true>(*plan) : cmx::launcher_for<false>(*plan);
  return launcher(*target, *gemm, *plan, *task);
}
