// The planner's model of time. An estimate is a sum of counts times costs, so least squares can fit
// the costs to measurements. cu-gemm-planner-speed-test does that, and prints this table anew.
#include "cudamatrix/cuda/gemm/planner.h"

// Fitted on an H100.
#define COSTS(X)                                                                                 \
  X(HostLaunch, 3.27, HostMicroseconds)     /* queueing one kernel */                            \
  X(HostScratch, 0.275, HostMicroseconds)   /* taking and freeing one buffer */                  \
  X(HostTensorMap, 0.256, HostMicroseconds) /* encoding one */                                   \
  X(HostCublas, 11.4, HostMicroseconds)     /* a call, with its launches */                      \
  X(HostCublasLt, 7.64, HostMicroseconds)   /* the same with a cached algorithm */               \
  X(PassLatency, 4120, SmCycles)            /* any kernel that copies */                         \
  X(CopyByte, 1.02, DramBytes)              /* for each byte read or written */                  \
  X(TransposeByte, 1.4, DramBytes)                                                               \
  X(PrepackByte, 1.27, DramBytes)                                                                \
  X(PrepackTransposedByte, 4.43, DramBytes)                                                      \
  X(SplitIntoPlanesByte, 1.11, DramBytes)                                                        \
  X(CublasFp32Latency, 9800, SmCycles)                                                           \
  X(CublasFp32LatencyPerK, 4.37, SmCycles) /* with few tiles, until it splits K */               \
  X(CublasTensorLatency, 8090, SmCycles)                                                         \
  X(CublasTensorLatencyPerK, 1.82, SmCycles)                                                     \
  X(CublasUnalignedLatencyPerK, 5.69, SmCycles)                                                  \
  X(CublasFp32Fma, 1.5, Fp32Fmas)                                                                \
  X(CublasTf32Fma, 2.91, TensorFmas)                                                             \
  X(CublasTf32NoKMajorFma, 7.14, TensorFmas)                                                     \
  X(CublasTf32UnalignedFma, 10.9, TensorFmas)                                                    \
  X(CublasHalfFma, 1, TensorFmas)                                                                \
  X(CublasHalfAligned4Fma, 3.75, TensorFmas)                                                     \
  X(CublasHalfUnalignedFma, 12.9, TensorFmas)                                                    \
  X(CublasInt8Fma, 0.708, TensorFmas)          /* aligned and K-major */                         \
  X(CublasSlowInt8LatencyPerK, 62.5, SmCycles) /* its other int8 kernels never split K */        \
  X(CublasSlowInt8K, 55, SmCycles)             /* for a wave of tiles */                         \
  X(CublasInt8ToFloatK, 246, SmCycles)                                                           \
  X(CublasByte, 1.35, DramBytes)            /* if the memory takes longer than the arithmetic */ \
  X(CublasOverlappedByte, 1, DramBytes)     /* if it does not */                                 \
  X(MmaLatency, 4230, SmCycles)             /* a wave's prologue and epilogue */                 \
  X(MmaBlock, 156, SmCycles)                /* starting one on an SM */                          \
  X(MmaSplitKLatency, 554, SmCycles)        /* the exchange within a cluster */                  \
  X(MmaKTileLatency, 2500, SmCycles)        /* loading A from global memory */                   \
  X(MmaFp32ColumnLatency, 128, SmCycles)    /* a lone warp's K-tile, per column */               \
  X(MmaTensorColumnLatency, 7.85, SmCycles) /* the same for each MMA product */                  \
  X(MmaConvertA, 45.2, SmCycles)            /* issuing a warp's K-tile of A */                   \
  X(MmaConvertBColumn, 1.39, SmCycles)      /* from int8 or float, for each column */            \
  X(MmaFp32Column, 7.36, SmCycles)          /* issuing its multiplies, per column */             \
  X(MmaTensorColumn, 0.533, SmCycles)                                                            \
  X(MmaScalarLoadsOfA, 64.3, SmCycles)  /* for a warp's unaligned K-tile */                      \
  X(MmaScalarByteOfA, 0.897, DramBytes) /* those loads use the memory less well */               \
  X(MmaScalarLoadsOfB, 36.4, SmCycles)  /* for each column of such a K-tile */                   \
  X(MmaSharedByte, 0.00758, SmCycles)   /* staging B */                                          \
  X(MmaEpilogueColumn, 3.42, SmCycles)  /* for a warp's 16 rows */                               \
  X(MmaDramByte, 0.178, DramBytes)                                                               \
  X(WgmmaLatency, 10200, SmCycles)   /* filling and draining the ring */                         \
  X(Wgmma16BitCycle, 1.01, SmCycles) /* for each at the peak rate */                             \
  X(WgmmaFp16x3Cycle, 0.801, SmCycles)                                                           \
  X(WgmmaBf16x6Cycle, 0.927, SmCycles)                                                           \
  X(WgmmaConvertTo16Bit, 344, SmCycles)  /* the part of a K-tile of A that */                    \
  X(WgmmaConvertToFp16x3, 631, SmCycles) /*   the tensor cores do not hide */                    \
  X(WgmmaConvertToBf16x6, 277, SmCycles)                                                         \
  X(WgmmaL2Byte, 0.0116, SmCycles)              /* if all SMs share the L2 cache */              \
  X(WgmmaEpilogueColumn, 15.2, SmCycles)        /* what the next tile does not hide */           \
  X(WgmmaExposedEpilogueColumn, 15.1, SmCycles) /* more if K is too short to hide it */          \
  X(WgmmaSecondSubtile, 2900, SmCycles)         /* the wait for the first to be stored */        \
  X(WgmmaSplitKColumn, 3.07, SmCycles)          /* reading one block's partial sums */           \
  X(WgmmaDramByte, 0.39, DramBytes)                                                              \
  X(Wgmma16BitLatency, 4000, SmCycles)                                                           \
  X(Wgmma16BitKTileCycle, 1.1, SmCycles) /* for each at the peak rate */                         \
  X(Wgmma16BitTpcByte, 0.011, SmCycles)  /* if the loads take longer than that */                \
  X(Wgmma16BitL2Byte, 0.002, SmCycles)                                                           \
  X(Wgmma16BitBox, 450, SmCycles)       /* in an epilogue that nothing hides */                  \
  X(Wgmma16BitSplitKBox, 190, SmCycles) /* one block's partial sums */                           \
  X(Wgmma16BitDramByte, 0.39, DramBytes)                                                         \
  X(SgemmLatency, 9900, SmCycles)                                                                \
  X(SgemmEpilogue, 7900, SmCycles) /* for a tile */                                              \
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

static double seconds_of(const estimate *e, cost which, double count) {
  return count * cmx_gemm_costs[which].value * e->unit_seconds[cmx_gemm_costs[which].unit];
}

static void add(estimate *e, cost which, double count) {
  const double seconds = seconds_of(e, which, count);
  const bool is_hosts = cmx_gemm_costs[which].unit == kCmxHostMicroseconds;
  *(is_hosts ? &e->time.host_seconds : &e->time.gpu_seconds) += seconds;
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
    if (s->c.type != kCuInt32) return kCublasInt8ToFloatK;
    return alignment == 16 && s->is_k_major ? kCublasInt8Fma : kCublasSlowInt8K;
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

// cuBLAS has kernels for matrices of a few rows. Its others have tiles of at least 32.
static double padded(int64_t size) { return (double)cmx_round_up(size, size > 16 ? 32 : 1); }

static void add_cublas(estimate *e, bool is_repacked) {
  enum { kLargeTile = 128, kMaxUnsplitK = 4096 };
  const cmx_gemm_shape *s = e->s;
  const cost fma = cublas_fma(s, is_repacked);
  const bool in_fp32 = fma == kCublasFp32Fma, is_unaligned = fma == kCublasTf32UnalignedFma ||
                                                             fma == kCublasHalfAligned4Fma ||
                                                             fma == kCublasHalfUnalignedFma;
  const double multiple = (double)cmx_max(1, s->batch) * (cmx_dtype_is_complex(s->a.type) ? 4 : 1) /
                          (s->routine == kCmxBlasSyrk ? 2 : 1),
               waves = multiple *
                       (double)(cmx_ceil_div(s->m, kLargeTile) * cmx_ceil_div(s->n, kLargeTile)) /
                       s->gpu->processors,
               fmas = padded(s->m) * padded(s->n) * (double)s->k * multiple,
               bytes = dram_bytes(s) + 2 * bytes_of(s).c * (s->products - 1);
  add(e, e->p->kernel == kCmxByCublasLt ? kHostCublasLt : kHostCublas, s->products);
  add(e, in_fp32 ? kCublasFp32Latency : kCublasTensorLatency, s->products);
  if (fma == kCublasSlowInt8K || fma == kCublasInt8ToFloatK) {
    add(e, kCublasSlowInt8LatencyPerK, (double)s->k), add(e, fma, waves * (double)s->k);
    return;
  }
  add(e,
      in_fp32        ? kCublasFp32LatencyPerK
      : is_unaligned ? kCublasUnalignedLatencyPerK
                     : kCublasTensorLatencyPerK,
      cmx_min(s->m, s->n) > 1 ? (double)cmx_min(s->k, (int64_t)kMaxUnsplitK * s->products) : 0);
  const bool is_memory_bound = seconds_of(e, kCublasByte, bytes) > seconds_of(e, fma, fmas);
  add(e, is_memory_bound ? kCublasByte : kCublasOverlappedByte, bytes);
  if (!is_memory_bound || in_fp32) add(e, fma, fmas);
}

static void add_repacked_cublas(estimate *e) {
  const cmx_gemm_shape *s = e->s;
  const operand_bytes bytes = bytes_of(s);
  const bool is_int8 = e->p->kernel == kCmxByInt8Cublas,
             transposes = is_int8 || cmx_tf32_lacks_k_major(s);
  const double moves = s->mode == kCuMathHalf ? 1.5 : 2;  // the copy is written in half
  if (e->p->repacks_a)
    add_passes(e, 1, transposes && s->a.is_transposed ? kTransposeByte : kCopyByte,
               moves * bytes.a);
  if (e->p->repacks_b)
    add_passes(e, 1, transposes && !s->b.is_transposed ? kTransposeByte : kCopyByte,
               moves * bytes.b);
  const int c_passes = e->p->repacks_c * (1 + (s->reads_c && !is_int8));
  add_passes(e, c_passes, kCopyByte, 2 * c_passes * bytes.c);
  add_cublas(e, true);
}

// ---- The fused kernels ----

static double waves_of(const estimate *e) { return (double)cmx_waves_of_plan(e->s, e->p); }

// A kernel of mma.sync instructions takes at least this many times their time at the peak rate.
static const double kMmaPeakSlack = 1.4;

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
  add(e, kMmaBlock, blocks), add(e, kMmaKTileLatency, waves * rounds);
  add(e, in_fp32 ? kMmaFp32ColumnLatency : kMmaTensorColumnLatency, waves * rounds * columns);
  if (!in_fp32 && p->method != kCmxBf16) add(e, kMmaConvertA, warp_k_tiles);
  if (p->method == kCmxInt8 || p->method == kCmxFp32AsFp16)
    add(e, kMmaConvertBColumn, warp_k_tiles * columns);
  add(e, in_fp32 ? kMmaFp32Column : kMmaTensorColumn, warp_k_tiles * columns);
  if (!s->a.is_vectorized || s->k % 4 != 0)
    add(e, kMmaScalarLoadsOfA, warp_k_tiles), add(e, kMmaScalarByteOfA, bytes_of(s).a);
  if (!s->b.is_vectorized && cmx_reads_floats(p->method))
    add(e, kMmaScalarLoadsOfB, blocks * rounds * p->slices * p->tile_n);
  add(e, kMmaSharedByte, blocks * rounds * memory.stage);
  add(e, kMmaEpilogueColumn, blocks * warps * p->tile_n);
  add(e, kMmaDramByte, dram_bytes(s));
  // Other GPUs' tensor cores may be slower than the rate at which an H100 issues instructions.
  const double tensor_seconds = in_fp32 ? 0
                                        : warp_k_tiles * columns * kCmxWarpRows * kCmxTileK *
                                              s->gpu->processors * e->unit_seconds[kCmxTensorFmas];
  e->time.gpu_seconds = fmax(e->time.gpu_seconds, kMmaPeakSlack * tensor_seconds);
}

// The main loop of the next tile hides a tile's epilogue if it has this much work for each column.
enum { kCyclesToHideAColumn = 48 };

static cost conversion_for(cmx_gemm_method m) {
  return m == kCmxBf16x6   ? kWgmmaConvertToBf16x6
         : m == kCmxFp16x3 ? kWgmmaConvertToFp16x3
                           : kWgmmaConvertTo16Bit;
}

// At the peak rate, a tile of 128 rows takes one cycle for each column and each 16 of K.
static void add_wgmma(estimate *e) {
  const cmx_gemm_shape *s = e->s;
  const cmx_gemm_plan *p = e->p;
  const bool is_bf16x6 = p->method == kCmxBf16x6;
  const double waves = waves_of(e),
               k_tiles = waves * (double)cmx_ceil_div(
                                     is_bf16x6 ? s->short_k_tiles : s->wgmma_k_tiles, p->split_k),
               k = k_tiles * cmx_wgmma_tile_k(p->method),
               busy_share =
                   (double)cmx_tiles_of_plan(s, p) * p->split_k / waves / s->gpu->processors,
               tensor_cycles = k / 16 * cmx_mma_products_of(p->method) * p->tile_n,
               bytes_per_k = (double)(p->tile_m * cmx_dtype_size(s->a.type)) +
                             p->tile_n * 2.0 * cmx_planes_of(p->method);
  add(e, kHostTensorMap, 2 * s->products), add(e, kWgmmaLatency, 1);
  add(e,
      is_bf16x6                 ? kWgmmaBf16x6Cycle
      : p->method == kCmxFp16x3 ? kWgmmaFp16x3Cycle
                                : kWgmma16BitCycle,
      tensor_cycles);
  if (!cmx_a_needs_no_conversion(p->method, s->a.type)) add(e, conversion_for(p->method), k_tiles);
  add(e, kWgmmaL2Byte, k * bytes_per_k * busy_share);
  // The epilogue's lanes span 128 columns, whether or not the tile has so many.
  const double columns = waves * (double)(p->swaps ? p->tile_n : cmx_round_up(p->tile_n, 128)),
               cycles_per_column = tensor_cycles / waves / p->tile_n;
  add(e, kWgmmaEpilogueColumn, columns);
  add(e, kWgmmaExposedEpilogueColumn,
      columns * fmax(0, 1 - cycles_per_column / kCyclesToHideAColumn));
  add(e, kWgmmaSecondSubtile, p->tile_n > 128 ? waves : 0);
  if (p->split_k > 1) add(e, kWgmmaSplitKColumn, waves * p->tile_n * p->split_k);
  add(e, kWgmmaDramByte, dram_bytes(s));
}

// However narrow a K-tile is, its wgmma instructions and barriers take this long.
enum { kMinKTileCycles = 128 };

// The two SMs of a TPC share their bandwidth from the L2 cache, which multicast does not relieve.
static void add_wgmma_16bit(estimate *e) {
  const cmx_gemm_shape *s = e->s;
  const cmx_gemm_plan *p = e->p;
  const double waves = waves_of(e), k_tiles = waves * (double)cmx_ceil_div(s->k_tiles, p->split_k),
               busy_share =
                   (double)cmx_tiles_of_plan(s, p) * p->split_k / waves / s->gpu->processors,
               rows_of_a = (double)cmx_min(p->tile_m, s->m),
               bytes_per_row = k_tiles * 2 * kCmxTileK,
               tpc_bytes = bytes_per_row * (rows_of_a + p->tile_n) * (busy_share > 0.5 ? 2 : 1),
               cycles = k_tiles * fmax(kMinKTileCycles, p->tile_m * p->tile_n / 32.0),
               boxes = p->tile_m / 64.0 * p->tile_n / kCmxWgmmaBoxCols;
  add(e, kHostTensorMap, 4), add(e, kWgmma16BitLatency, 1);
  seconds_of(e, kWgmma16BitTpcByte, tpc_bytes) > seconds_of(e, kWgmma16BitKTileCycle, cycles)
      ? add(e, kWgmma16BitTpcByte, tpc_bytes)
      : add(e, kWgmma16BitKTileCycle, cycles);
  add(e, kWgmma16BitL2Byte,
      bytes_per_row * (rows_of_a + p->tile_n / (1.0 + p->multicasts)) * busy_share);
  add(e, kWgmma16BitBox, p->tile_m > 64 ? boxes : waves * boxes);
  add(e, kWgmma16BitSplitKBox, (p->split_k - 1) * boxes);
  add(e, kWgmma16BitDramByte, dram_bytes(s));
}

static void add_sgemm(estimate *e) {
  add(e, kSgemmLatency, 1), add(e, kSgemmEpilogue, waves_of(e));
  add(e, kSgemmKTile, waves_of(e) * e->s->short_k_tiles);
}

static void add_fused_kernel(estimate *e, void (*add_kernel)(estimate *)) {
  const cmx_gemm_shape *s = e->s;
  const operand_bytes bytes = bytes_of(s);
  const cmx_gemm_plan *p = e->p;
  const cmx_operand_shape *loaded = p->swaps ? &s->b : &s->a, *packed = p->swaps ? &s->a : &s->b;
  const double loaded_bytes = p->swaps ? bytes.b : bytes.a,
               packed_bytes = p->swaps ? bytes.a : bytes.b,
               growth = 2.0 * cmx_planes_of(p->method) / (double)cmx_dtype_size(packed->type);
  if (p->swaps ? p->repacks_b : p->repacks_a)
    add_passes(e, s->products, loaded->is_transposed != p->swaps ? kTransposeByte : kCopyByte,
               2 * loaded_bytes);
  if (p->swaps || p->repacks_b)
    add_passes(e, s->products,
               p->method == kCmxBf16x6 ? kSplitIntoPlanesByte
               : s->b.is_transposed    ? kPrepackByte
                                       : kPrepackTransposedByte,
               (1 + growth) * packed_bytes);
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
    case kCmxByWgmma16Bit: add_fused_kernel(&e, add_wgmma_16bit); break;
    case kCmxBySgemm: add_fused_kernel(&e, add_sgemm); break;
    case kCmxByAlignedCublas:
    case kCmxByInt8Cublas: add_repacked_cublas(&e); break;
    default:  // the other kernels never have a rival, and so need no estimate of their own
      add_cublas(&e, false);
      if (s->has_steps) add_passes(&e, 1, kCopyByte, 3 * bytes_of(s).c);
  }
  return e.time;
}
