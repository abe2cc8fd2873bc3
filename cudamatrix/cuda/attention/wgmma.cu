// Float attention on Hopper, by wgmma. Two consumer warpgroups each take 64 queries. A producer
// warpgroup splits the keys and values into bfloat16 planes, 64 columns at a time, and passes them
// through a ring of stages. The consumers never wait for each other, so one's softmax overlaps the
// other's products.
#include "cudamatrix/cuda/attention/warp.cuh"
#include "cudamatrix/cuda/gemm/hopper.cuh"

namespace cmx {
namespace {

constexpr int kConsumerGroups = 2, kConsumerThreads = kConsumerGroups * kWarpgroupThreads,
              kThreads = kConsumerThreads + kWarpgroupThreads;
constexpr int kStages = 5, kStageCols = 64, kStageSteps = kStageCols / kStepTerms;

template <int kDim>
struct Shared {
  Plane<kStageCols> stages[kStages][kFloatPlanes];
  // Each consumer thread's own fragments, for which it has too few registers.
  uint4 queries[kDim / kStepTerms][kFloatPlanes][kConsumerThreads];
  Barrier full[kStages], empty[kStages];
};

// A tile takes a stage for each 64 columns of its keys, and then the same for its values.
template <int kDim>
__device__ void produce(Shared<kDim> &shared, const cmx_attention_task &t, const QueryTile &tile,
                        KeyShare keys) {
  constexpr unsigned kEach = kDim / kStageCols;
  const Head<float> all_keys(t.keys, t, tile.head, tile.sequence.keys.first),
      all_values(t.values, t, tile.head, tile.sequence.keys.first);
  const auto first_key = [&](unsigned n) { return keys.start + int(n / (2 * kEach)) * kTileKeys; };
  FloatTile<kStageCols, kWarpgroupThreads> next;
  next.load(all_keys, keys.start, keys.end, 0);
#pragma unroll 2
  for (unsigned n = 0; first_key(n) < keys.end; n++) {
    const auto loaded = next;
    const Head<float> head = (n + 1) / kEach % 2 == 0 ? all_keys : all_values;
    next.load(head, first_key(n + 1), keys.end, (n + 1) % kEach * kStageCols);
    shared.empty[n % kStages].await(n / kStages - 1);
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
    for (int step = 0; step < kDim / kStepTerms; step++) {
      for (int p = 0; p < kFloatPlanes; p++)
        shared.queries[step][p][threadIdx.x] = bit_cast<uint4>(queries[0][step][p]);
    }
  }

  // sums = a times the next stage, whose K runs along its columns or, with kByRows, its rows.
  template <bool kByRows>
  __device__ void multiply_stage(Sums &sums, const Fragment (&a)[kStageSteps]) {
    const unsigned stage = taken % kStages;
    const Box box(shared.stages[stage]);
    shared.full[stage].await(taken++ / kStages);
    pin(sums);
    wgmma_fence();
#pragma unroll
    for (int n = 0; n < kFloatProducts * kStageSteps; n++) {
      const PlanePair planes = planes_of_product(n / kStageSteps);
      const int step = n % kStageSteps, top = planes.b * kTileKeys;
      const uint64_t b = kByRows ? box.at(top + step * kStepTerms, 0) : box.at(top, step);
      n == 0 ? wgmma<false, true, kByRows>(sums, a[step][planes.a], b)
             : wgmma<true, true, kByRows>(sums, a[step][planes.a], b);
    }
    wgmma_commit();
    wgmma_wait<0>(sums);
    arrive_for_warp(shared.empty[stage]);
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

  __device__ void add_values(const typename Base::Weights &weights, const float (&kept)[2]) {
#pragma unroll
    for (int part = 0; part < kDim / kStageCols; part++) {
      Sums sums = {};
      multiply_stage<true>(sums, weights[0]);
#pragma unroll
      for (int i = 0; i < CMX_COUNT(sums); i++) {
        float &total = this->sums[0][part * kStageCols / 8 + i / 4][i % 4];
        total = fmaf(total, kept[i / 2 % 2], sums[i]);
      }
    }
  }

  __device__ void attend(KeyShare keys) {
    stage_queries();
#pragma unroll 1
    for (int first = keys.start; first < keys.end; first += kTileKeys) {
      typename Base::Scores scores;
      typename Base::Weights weights;
      float kept[Base::kRows];
      score(scores);
      this->weigh(scores, first, kept);
      this->round_weights(weights, scores);
      add_values(weights, kept);
    }
  }
};

template <int kDim>
__global__ __launch_bounds__(kThreads,
                             1) void attend_floats(const __grid_constant__ cmx_attention_task t,
                                                   Partials partials, cmx_index_alarm alarm) {
  constexpr int kGroupRows = 16 * kWarpgroupWarps;
  extern __shared__ __align__(1024) char memory[];
  Shared<kDim> &shared = *reinterpret_cast<Shared<kDim> *>(memory);
  grid_dependency_wait();
  const QueryTile tile = tile_of_block(t, kConsumerGroups * kGroupRows, alarm);
  if (warp_uniform(tile.top >= tile.end)) return;
  const int busy_groups = warp_uniform((tile.end - tile.top + kGroupRows - 1) / kGroupRows),
            group = warp_uniform(threadIdx.x / kWarpgroupThreads);
  if (threadIdx.x < kStages) {
    shared.full[threadIdx.x].init(kWarpgroupThreads);
    shared.empty[threadIdx.x].init(busy_groups * kWarpgroupWarps);
  }
  __syncthreads();
  KeyShare keys(t, tile);
  keys.start = warp_uniform(keys.start), keys.end = warp_uniform(keys.end);
  if (group == kConsumerGroups) {
    setmaxnreg_dec<104>();
    return produce(shared, t, tile, keys);
  }
  setmaxnreg_inc<200>();
  if (group >= busy_groups) return;
  Consumer<kDim> consumer = {{t, tile, keys.end}, shared};
  consumer.attend(keys);
  consumer.store(partials);
}

template <int kDim>
cudaError_t launch_floats(const Target &target, const cmx_attention_task &task, AttentionPlan plan,
                          Partials partials) {
  CMX_CUDA_TRY(allow_all_shared_memory<attend_floats<kDim>>(target));
  const Grid grid = {blocks_for(task, plan.height), kThreads, plan.parts, false,
                     sizeof(Shared<kDim>)};
  return launch(target, grid, attend_floats<kDim>, task, partials, target.alarm);
}

}  // namespace

cudaError_t attend_by_wgmma(const Target &target, const cmx_attention_task &task,
                            AttentionPlan plan, Partials partials) {
  return (has_wide_heads(task) ? launch_floats<kMaxTensorCoreHeadDim>
                               : launch_floats<kUsualHead>)(target, task, plan, partials);
}

}  // namespace cmx
