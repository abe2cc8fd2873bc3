// The planner's model of time. An estimate is a sum of counts times costs, so least squares can fit
// the costs to measurements. cu-gemm-planner-speed-test does that, and prints this table anew.
#include "cudamatrix/cuda/gemm/planner.h"

// Fitted on an H100.
#define COSTS(X)                                                                     \
  X(HostLaunch, 3.2, HostMicroseconds)    /* queueing one kernel */                  \
  X(HostScratch, 0.7, HostMicroseconds)   /* taking and freeing one buffer */        \
  X(HostTensorMap, 0.3, HostMicroseconds) /* encoding one */                         \
  X(HostCublas, 8.5, HostMicroseconds)    /* a call, with its launches */            \
  X(HostCublasLt, 7, HostMicroseconds)    /* the same with a cached algorithm */     \
  X(PassLatency, 3500, SmCycles)          /* any kernel that copies */               \
  X(CopyByte, 1.3, DramBytes)             /* for each byte read or written */        \
  X(TransposeByte, 1.5, DramBytes)                                                   \
  X(PrepackByte, 1.3, DramBytes)                                                     \
  X(PrepackTransposedByte, 3, DramBytes)                                             \
  X(CublasFp32Latency, 7000, SmCycles)                                               \
  X(CublasFp32LatencyPerK, 2.4, SmCycles) /* with few tiles, until it splits K */    \
  X(CublasTensorLatency, 6000, SmCycles)                                             \
  X(CublasTensorLatencyPerK, 1, SmCycles)                                            \
  X(CublasUnalignedLatencyPerK, 5, SmCycles)                                         \
  X(CublasSlowInt8LatencyPerK, 60, SmCycles) /* these kernels never split K */       \
  X(CublasByte, 0.6, DramBytes)              /* what the arithmetic does not hide */ \
  X(CublasFp32Fma, 1.3, Fp32Fmas)                                                    \
  X(CublasTf32Fma, 3, TensorFmas)                                                    \
  X(CublasTf32NoKMajorFma, 4.9, TensorFmas)                                          \
  X(CublasTf32UnalignedFma, 10.7, TensorFmas)                                        \
  X(CublasHalfFma, 1.55, TensorFmas)                                                 \
  X(CublasHalfAligned4Fma, 4.9, TensorFmas)                                          \
  X(CublasHalfUnalignedFma, 10.7, TensorFmas)                                        \
  X(CublasInt8Fma, 0.76, TensorFmas) /* aligned and K-major */                       \
  X(CublasSlowInt8Fma, 8.4, TensorFmas)                                              \
  X(CublasInt8ToFloatFma, 1.9, Fp32Fmas)                                             \
  X(MmaLatency, 2240, SmCycles)          /* a wave's prologue and epilogue */        \
  X(MmaSplitKLatency, 650, SmCycles)     /* the exchange within a cluster */         \
  X(MmaKTileLatency, 1350, SmCycles)     /* loading A from global memory */          \
  X(MmaFp32ColumnLatency, 125, SmCycles) /* a lone warp's K-tile, per column */      \
  X(MmaTensorColumnLatency, 9, SmCycles) /* the same for each MMA product */         \
  X(MmaConvertA, 93, SmCycles)           /* issuing a warp's K-tile of A */          \
  X(MmaFp32Column, 8.7, SmCycles)        /* issuing its multiplies, per column */    \
  X(MmaTensorColumn, 0.6, SmCycles)                                                  \
  X(MmaScalarLoadsOfA, 100, SmCycles) /* for a warp's unaligned K-tile */            \
  X(MmaScalarLoadsOfB, 10, SmCycles)  /* for each column of such a K-tile */         \
  X(MmaSharedByte, 0.0107, SmCycles)  /* staging B */                                \
  X(MmaEpilogueColumn, 3.2, SmCycles) /* for a warp's 16 rows */                     \
  X(MmaDramByte, 0.1, DramBytes)                                                     \
  X(WgmmaLatency, 5500, SmCycles)        /* filling and draining the ring */         \
  X(WgmmaTensorCycle, 0.8, SmCycles)     /* for each at the peak rate */             \
  X(WgmmaThrottle, 0.45, SmCycles)       /* more if all SMs share the power */       \
  X(WgmmaConvertTo16Bit, 650, SmCycles)  /* the part of a K-tile of A that */        \
  X(WgmmaConvertToFp16x3, 800, SmCycles) /*   the tensor cores do not hide */        \
  X(WgmmaL2Byte, 0.005, SmCycles)        /* if all SMs share the L2 cache */         \
  X(WgmmaEpilogueColumn, 20, SmCycles)   /* what the next tile does not hide */      \
  X(WgmmaLastEpilogueColumn, 4, SmCycles)                                            \
  X(WgmmaSplitKLatency, 2000, SmCycles)                                              \
  X(WgmmaSplitKColumn, 4, SmCycles) /* reading one block's partial sums */           \
  X(WgmmaDramByte, 0.1, DramBytes)                                                   \
  X(SgemmLatency, 9900, SmCycles)                                                    \
  X(SgemmEpilogue, 7900, SmCycles) /* for a tile */                                  \
  X(SgemmKTile, 6340, SmCycles)

#define ENUMERATOR(name, value, unit) k##name,
#define ROW(name, value, unit) {#name, value, kCmx##unit},
typedef enum { COSTS(ENUMERATOR) kCostCount } cost;
cmx_cost cmx_gemm_costs[] = {COSTS(ROW){0}};
_Static_assert((int)kCostCount <= kCmxMaxCosts, "");

typedef struct {
  const cmx_gemm_shape *s;
  const cmx_gemm_plan *p;
  double *shares;
  double unit_seconds[kCmxUnitCount];
  cmx_gemm_time time;
} estimate;

static void add(estimate *e, cost which, double count) {
  const cmx_cost *c = &cmx_gemm_costs[which];
  const double seconds = count * c->value * e->unit_seconds[c->unit];
  *(c->unit == kCmxHostMicroseconds ? &e->time.host_seconds : &e->time.gpu_seconds) += seconds;
  if (e->shares != NULL) e->shares[which] += seconds;
}

// ---- Passes over memory ----

typedef struct {
  double a, b, c;
} operand_bytes;

static operand_bytes bytes_of(const cmx_gemm_shape *s) {
  const double members = (double)cmx_max(1, s->batch);
  return (operand_bytes){members * (double)(s->a_elements * cmx_dtype_size(s->a.type)),
                         members * (double)(s->n * s->k * cmx_dtype_size(s->b.type)),
                         members * (double)(s->m * s->n * cmx_dtype_size(s->c.type))};
}

static double dram_bytes(const cmx_gemm_shape *s) {
  const operand_bytes bytes = bytes_of(s);
  return bytes.a + bytes.b + bytes.c * (1 + s->reads_c);
}

static void add_passes(estimate *e, int passes, cost each_byte, double bytes) {
  add(e, kHostLaunch, passes), add(e, kHostScratch, passes), add(e, kPassLatency, passes);
  add(e, each_byte, bytes);
}

// ---- cuBLAS ----

static cost cublas_fma(const cmx_gemm_shape *s, bool is_repacked) {
  const int64_t alignment =
      is_repacked ? 16 : cmx_min(s->a.alignment, cmx_min(s->b.alignment, s->c.alignment));
  if (cmx_dtype_part(s->a.type) == kCuInt8) {
    if (is_repacked) return kCublasInt8Fma;
    if (s->c.type != kCuInt32) return kCublasInt8ToFloatFma;
    return alignment == 16 && s->is_k_major ? kCublasInt8Fma : kCublasSlowInt8Fma;
  }
  if (cmx_dtype_is_16bit(s->a.type) || (is_repacked && s->mode == kCuMathHalf)) {
    return alignment == 16  ? kCublasHalfFma
           : alignment >= 4 ? kCublasHalfAligned4Fma
                            : kCublasHalfUnalignedFma;
  }
  // Called directly, half mode runs as TF32.
  if ((s->mode != kCuMathTf32 && s->mode != kCuMathHalf) || s->gpu->capability < 80)
    return kCublasFp32Fma;
  if (alignment < 16) return kCublasTf32UnalignedFma;
  return cmx_tf32_lacks_k_major(s) && !is_repacked ? kCublasTf32NoKMajorFma : kCublasTf32Fma;
}

static void add_cublas(estimate *e, bool is_repacked) {
  enum { kMinTile = 32, kMaxUnsplitK = 4096 };
  const cmx_gemm_shape *s = e->s;
  const cost fma = cublas_fma(s, is_repacked);
  const bool in_fp32 = fma == kCublasFp32Fma;
  const double tile_elements =
                   (double)cmx_round_up(s->m, kMinTile) * (double)cmx_round_up(s->n, kMinTile),
               multiple = (double)cmx_max(1, s->batch) * (cmx_dtype_is_complex(s->a.type) ? 4 : 1) /
                          (s->routine == kCmxBlasSyrk ? 2 : 1);
  add(e, e->p->kernel == kCmxByCublasLt ? kHostCublasLt : kHostCublas, s->products);
  add(e, in_fp32 ? kCublasFp32Latency : kCublasTensorLatency, s->products);
  if (fma == kCublasSlowInt8Fma || fma == kCublasInt8ToFloatFma) {
    add(e, kCublasSlowInt8LatencyPerK, (double)s->k);
  } else {
    const bool is_unaligned = fma == kCublasTf32UnalignedFma || fma == kCublasHalfAligned4Fma ||
                              fma == kCublasHalfUnalignedFma;
    add(e,
        in_fp32        ? kCublasFp32LatencyPerK
        : is_unaligned ? kCublasUnalignedLatencyPerK
                       : kCublasTensorLatencyPerK,
        (double)cmx_min(s->k, kMaxUnsplitK * s->products));
  }
  add(e, fma, tile_elements * (double)s->k * multiple);
  add(e, kCublasByte, dram_bytes(s) + 2 * bytes_of(s).c * (s->products - 1));
}

static void add_repacked_cublas(estimate *e) {
  const cmx_gemm_shape *s = e->s;
  const operand_bytes bytes = bytes_of(s);
  const bool is_int8 = e->p->kernel == kCmxByInt8Cublas,
             turns = is_int8 || cmx_tf32_lacks_k_major(s);
  const double moves = s->mode == kCuMathHalf ? 1.5 : 2;  // the copy is written in half
  if (e->p->repacks_a)
    add_passes(e, 1, turns && s->a.is_transposed ? kTransposeByte : kCopyByte, moves * bytes.a);
  if (e->p->repacks_b)
    add_passes(e, 1, turns && !s->b.is_transposed ? kTransposeByte : kCopyByte, moves * bytes.b);
  const int c_passes = e->p->repacks_c * (1 + (s->reads_c && !is_int8));
  add_passes(e, c_passes, kCopyByte, 2 * c_passes * bytes.c);
  add_cublas(e, true);
}

// ---- The fused kernels ----

static double waves_of(const estimate *e) {
  return (double)cmx_gemm_waves(e->s->gpu, e->p, e->s->m, e->s->n, e->s->groups);
}

// An SM issues the instructions of its resident blocks in turn, and their latencies overlap.
static void add_mma(estimate *e) {
  const cmx_gemm_shape *s = e->s;
  const cmx_gemm_plan *p = e->p;
  const cmx_mma_memory memory = cmx_mma_memory_for(p, s->k_tiles);
  const int warps = p->tile_m / kCmxWarpRows * p->slices;
  const bool in_fp32 = p->method == kCmxFp32;
  const double blocks = waves_of(e),
               resident =
                   (double)cmx_min(kCmxMaxWarps / warps, s->gpu->shared_bytes / memory.total),
               waves = ceil(blocks / resident),
               rounds = (double)cmx_ceil_div(s->k_tiles, (int64_t)p->split_k * p->slices),
               columns = p->tile_n * cmx_mma_products_of(p->method),
               warp_k_tiles = blocks * rounds * warps;
  add(e, kMmaLatency, waves), add(e, kMmaSplitKLatency, p->split_k > 1 ? waves : 0);
  add(e, kMmaKTileLatency, waves * rounds);
  add(e, in_fp32 ? kMmaFp32ColumnLatency : kMmaTensorColumnLatency, waves * rounds * columns);
  add(e, kMmaConvertA, warp_k_tiles);
  add(e, in_fp32 ? kMmaFp32Column : kMmaTensorColumn, warp_k_tiles * columns);
  if (!s->a.is_vectorized || s->k % 4 != 0) add(e, kMmaScalarLoadsOfA, warp_k_tiles);
  if (!s->b.is_vectorized && cmx_reads_floats(p->method))
    add(e, kMmaScalarLoadsOfB, blocks * rounds * p->slices * p->tile_n);
  add(e, kMmaSharedByte, blocks * rounds * memory.stage);
  add(e, kMmaEpilogueColumn, blocks * warps * p->tile_n);
  add(e, kMmaDramByte, dram_bytes(s));
}

// At the peak rate, a tile of 128 rows takes one cycle for each column and each 16 of K.
static void add_wgmma(estimate *e) {
  const cmx_gemm_shape *s = e->s;
  const cmx_gemm_plan *p = e->p;
  const double waves = waves_of(e),
               k_tiles = waves * (double)cmx_ceil_div(s->wgmma_k_tiles, p->split_k),
               busy_share = (double)cmx_gemm_tiles(p, s->m, s->n, s->groups) * p->split_k / waves /
                            s->gpu->processors,
               tensor_cycles =
                   k_tiles * cmx_mma_products_of(p->method) * p->tile_n * kCmxTileK / 16,
               bytes_per_k = (double)(p->tile_m * cmx_dtype_size(s->a.type)) +
                             p->tile_n * 2.0 * cmx_planes_of(p->method);
  add(e, kHostTensorMap, 2 * s->products), add(e, kWgmmaLatency, 1);
  add(e, kWgmmaTensorCycle, tensor_cycles), add(e, kWgmmaThrottle, tensor_cycles * busy_share);
  if (!cmx_a_needs_no_conversion(p->method, s->a.type))
    add(e, p->method == kCmxFp16x3 ? kWgmmaConvertToFp16x3 : kWgmmaConvertTo16Bit, k_tiles);
  add(e, kWgmmaL2Byte, k_tiles * kCmxTileK * bytes_per_k * busy_share);
  // The epilogue's lanes span 128 columns, whether or not the tile has so many.
  add(e, kWgmmaEpilogueColumn, waves * (double)cmx_round_up(p->tile_n, 128));
  add(e, kWgmmaLastEpilogueColumn, p->tile_n);
  if (p->split_k > 1)
    add(e, kWgmmaSplitKLatency, waves), add(e, kWgmmaSplitKColumn, waves * p->tile_n * p->split_k);
  add(e, kWgmmaDramByte, dram_bytes(s));
}

static void add_sgemm(estimate *e) {
  add(e, kSgemmLatency, 1), add(e, kSgemmEpilogue, waves_of(e));
  add(e, kSgemmKTile, waves_of(e) * e->s->sgemm_k_tiles);
}

static void add_fused_kernel(estimate *e, void (*add_kernel)(estimate *)) {
  const cmx_gemm_shape *s = e->s;
  const operand_bytes bytes = bytes_of(s);
  const double packed =
      bytes.b / (double)cmx_dtype_size(s->b.type) * 2 * cmx_planes_of(e->p->method);
  if (e->p->repacks_a)
    add_passes(e, s->products, s->a.is_transposed ? kTransposeByte : kCopyByte, 2 * bytes.a);
  if (e->p->repacks_b)
    add_passes(e, s->products, s->b.is_transposed ? kPrepackByte : kPrepackTransposedByte,
               bytes.b + packed);
  add(e, kHostLaunch, 1);
  add_kernel(e);
}

// ---- Scaling to the GPU ----

// Dense multiply-adds in half with float accumulators, for each SM and cycle.
static double tensor_fmas_per_cycle(int capability) {
  if (capability / 10 == 10) return 4096;
  return capability == 90 ? 2048 : capability == 80 ? 1024 : 512;
}

cmx_gemm_time cmx_estimate_gemm(const cmx_gemm_shape *s, const cmx_gemm_plan *p, double *shares) {
  const cmx_cuda_gpu *gpu = s->gpu;
  const double cycle = 1 / gpu->cycles_per_second, all_sms = cycle / gpu->processors;
  estimate e = {
      s, p, shares,
      .unit_seconds = {[kCmxHostMicroseconds] = 1e-6,
                       [kCmxSmCycles] = cycle,
                       [kCmxDramBytes] = 1 / gpu->bytes_per_second,
                       [kCmxFp32Fmas] = all_sms / (gpu->capability <= 80 ? 64 : 128),
                       [kCmxTensorFmas] = all_sms / tensor_fmas_per_cycle(gpu->capability)}};
  switch (p->kernel) {
    case kCmxByMma: add_fused_kernel(&e, add_mma); break;
    case kCmxByWgmma: add_fused_kernel(&e, add_wgmma); break;
    case kCmxBySgemm: add_fused_kernel(&e, add_sgemm); break;
    case kCmxByAlignedCublas:
    case kCmxByInt8Cublas: add_repacked_cublas(&e); break;
    default:  // the other kernels never have a rival, and so need no estimate of their own
      add_cublas(&e, false);
      if (s->has_steps) add_passes(&e, 1, kCopyByte, 3 * bytes_of(s).c);
  }
  return e.time;
}
