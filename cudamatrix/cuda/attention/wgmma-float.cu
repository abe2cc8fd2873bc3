// Float attention on Hopper, by wgmma. Two consumer warpgroups each take 64 queries. A producer
// warpgroup splits the keys and values into bfloat16 planes, 64 columns at a time, and passes them
// through a ring of stages. The consumers never wait for each other, so one's softmax overlaps the
// other's products.
#include "cudamatrix/cuda/attention/warp.cuh"
#include "cudamatrix/cuda/ptx/wgmma.cuh"

namespace cmx {
namespace {

constexpr int kConsumers = 2, kConsumerThreads = kConsumers * kWarpgroupThreads,
              kThreads = kConsumerThreads + kWarpgroupThreads;
constexpr int kStages = 5, kStageCols = 64, kStageSteps = kStageCols / kMmaK;

template <int kDim>
struct Shared {
  Plane<kStageCols> stages[kStages][kFloatPlanes];
  // Each consumer thread's own fragments, for which it has too few registers.
  uint4 queries[kDim / kMmaK][kFloatPlanes][kConsumerThreads];
  Mbarrier full[kStages], empty[kStages];
};

// A tile takes a stage for each 64 columns of its keys, and then the same for its values.
template <int kDim>
__device__ void produce(Shared<kDim> &shared, const cmx_attention_task &t, const QueryTile &tile,
                        KeySplit keys) {
  constexpr unsigned kEach = kDim / kStageCols;
  const Head<float> all_keys = key_head<float>(t.keys, t, tile.head, tile.sequence.keys.first),
                    all_values = key_head<float>(t.values, t, tile.head, tile.sequence.keys.first);
  const auto first_key = [&](unsigned n) { return keys.start + int(n / (2 * kEach)) * kTileKeys; };
  FloatTile<kStageCols, kWarpgroupThreads> next;
  next.load(all_keys, keys.start, keys.end, 0);
#pragma unroll 2
  for (unsigned n = 0; first_key(n) < keys.end; n++) {
    const auto loaded = next;
    const Head<float> head = (n + 1) / kEach % 2 == 0 ? all_keys : all_values;
    next.load(head, first_key(n + 1), keys.end, (n + 1) % kEach * kStageCols);
    shared.empty[n % kStages].wait(n / kStages - 1);
    loaded.split_into(shared.stages[n % kStages]);
    fence_proxy_async();
    shared.full[n % kStages].arrive();
  }
}

template <int kDim, class Base = Warp<float, kDim, 1>>
struct Consumer : Base {
  using Fragment = typename Base::Fragment;
  using Sums = float[32];
  Shared<kDim> &shared;
  unsigned taken = 0;  // stages

  __device__ void stage_queries() const {
    typename Base::Queries queries;
    this->load_queries(queries);
#pragma unroll
    for (int step = 0; step < kDim / kMmaK; step++) {
      for (int p = 0; p < kFloatPlanes; p++)
        shared.queries[step][p][threadIdx.x] = bit_cast<uint4>(queries[0][step][p]);
    }
  }

  // sums = a times the next stage, whose K runs along its columns or, with kTransposesB, its rows.
  template <bool kTransposesB>
  __device__ void multiply_stage(Sums &sums, const Fragment (&a)[kStageSteps]) {
    const unsigned stage = taken % kStages;
    const TileDescriptor box(shared.stages[stage]);
    shared.full[stage].wait(taken++ / kStages);
    fence_registers(sums);
    wgmma_fence();
#pragma unroll
    for (int n = 0; n < kFloatProducts * kStageSteps; n++) {
      const PlanePair planes = planes_of_product(n / kStageSteps);
      const int step = n % kStageSteps, top = planes.b * kTileKeys;
      const uint64_t b = kTransposesB ? box.at(top + step * kMmaK, 0) : box.at(top, step);
      n == 0 ? wgmma<false, true, kTransposesB>(sums, a[step][planes.a], b)
             : wgmma<true, true, kTransposesB>(sums, a[step][planes.a], b);
    }
    wgmma_commit();
    wgmma_wait<0>(sums);
    shared.empty[stage].arrive_for_warp();
  }

  __device__ void score(typename Base::Scores &scores) {
#pragma unroll
    for (int part = 0; part < kDim / kStageCols; part++) {
      Fragment queries[kStageSteps];
#pragma unroll
      for (int step = 0; step < kStageSteps; step++) {
        for (int p = 0; p < kFloatPlanes; p++)
          memcpy(queries[step][p], &shared.queries[part * kStageSteps + step][p][threadIdx.x], 16);
      }
      Sums sums = {};
      multiply_stage<false>(sums, queries);
#pragma unroll
      for (int i = 0; i < CMX_COUNT(sums); i++)
        scores[0][i / 4][i % 4] = part == 0 ? sums[i] : scores[0][i / 4][i % 4] + sums[i];
    }
  }

  __device__ void add_values(const typename Base::Weights &weights, const float (&correction)[2]) {
#pragma unroll
    for (int part = 0; part < kDim / kStageCols; part++) {
      Sums sums = {};
      multiply_stage<true>(sums, weights[0]);
#pragma unroll
      for (int i = 0; i < CMX_COUNT(sums); i++) {
        float &total = this->sums[0][part * kStageCols / 8 + i / 4][i % 4];
        total = fmaf(total, correction[i / 2 % 2], sums[i]);
      }
    }
  }

  __device__ void attend(KeySplit keys) {
    stage_queries();
#pragma unroll 1
    for (int first = keys.start; first < keys.end; first += kTileKeys) {
      typename Base::Scores scores;
      typename Base::Weights weights;
      float correction[Base::kRows];
      score(scores);
      this->softmax_step(scores, first, correction);
      this->round_weights(weights, scores);
      add_values(weights, correction);
    }
  }
};

template <int kDim>
__global__ __launch_bounds__(kThreads,
                             1) void attend_floats(const __grid_constant__ cmx_attention_task t,
                                                   Partials partials, cmx_index_alarm alarm) {
  extern __shared__ __align__(1024) char memory[];
  Shared<kDim> &shared = *reinterpret_cast<Shared<kDim> *>(memory);
  grid_dependency_wait();
  const QueryTile tile = tile_of_block(t, kConsumers * kWgmmaM, alarm);
  if (warp_uniform(tile.top >= tile.end)) return;
  const int busy_consumers = warp_uniform((tile.end - tile.top + kWgmmaM - 1) / kWgmmaM),
            warpgroup = warp_uniform(threadIdx.x / kWarpgroupThreads);
  if (threadIdx.x < kStages) {
    shared.full[threadIdx.x].init(kWarpgroupThreads);
    shared.empty[threadIdx.x].init(busy_consumers * kWarpgroupWarps);
  }
  __syncthreads();
  KeySplit keys(t, tile);
  keys.start = warp_uniform(keys.start), keys.end = warp_uniform(keys.end);
  if (warpgroup == kConsumers) {
    setmaxnreg_dec<104>();
    return produce(shared, t, tile, keys);
  }
  setmaxnreg_inc<200>();
  if (warpgroup >= busy_consumers) return;
  Consumer<kDim> consumer = {{t, tile, keys.end}, shared};
  consumer.attend(keys);
  consumer.store(partials);
}

template <int kDim>
cudaError_t launch_floats(const Target &target, const cmx_attention_task &task, AttentionPlan plan,
                          Partials partials) {
  CMX_CUDA_TRY(allow_all_shared_memory<attend_floats<kDim>>(target));
  const Grid grid = {blocks_for(task, plan.tile_m), kThreads, plan.splits, false,
                     sizeof(Shared<kDim>)};
  return launch(target, grid, attend_floats<kDim>, task, partials, target.alarm);
}

}  // namespace

cudaError_t attend_floats_by_wgmma(const Target &target, const cmx_attention_task &task,
                                   AttentionPlan plan, Partials partials) {
  return (has_wide_heads(task) ? launch_floats<kMaxTensorCoreHeadDim>
                               : launch_floats<kUsualHeadDim>)(target, task, plan, partials);
}

}  // namespace cmx
