// The peers that need only the CUDA toolkit.
#include <cublas_v2.h>
#include <curand.h>
#include <stdlib.h>
#include <string.h>

#include "speed-tests/driver/plain-cuda.h"
#include "speed-tests/peers/peer.h"
#include "tools/program.h"

static bool is_plain_softmax(const call *c) {
  softmax_array array;
  return c->p.type->in == kCuFloat && call_as_softmax_array(c, &array) && !array.is_log;
}

static plain_softmax plain_softmax_of(const call *c) {
  softmax_array array;
  call_as_softmax_array(c, &array);
  return (plain_softmax){c->out.m.data, array.in, array.outer, array.length, array.inner};
}

static bool prepare_textbook(call *c, void **state) {
  (void)state;
  return is_plain_softmax(c);
}

static void run_textbook(call *c, void *state) {
  (void)state;
  plain_softmax_textbook(plain_softmax_of(c));
}

const peer kTextbookPeer = {"textbook", kGpuOnly, prepare_textbook, run_textbook, .release = NULL};

static bool prepare_unfused(call *c, void **state) {
  if (!is_plain_softmax(c)) return false;
  plain_check(cudaMalloc(state, (size_t)problem_lines(&c->p) * sizeof(float)));
  return true;
}

static void run_unfused(call *c, void *state) { plain_softmax_unfused(plain_softmax_of(c), state); }
static void release_unfused(void *state) { plain_check(cudaFree(state)); }

const peer kUnfusedPeer = {"unfused", kGpuOnly, prepare_unfused, run_unfused,
                           .release = release_unfused};

static bool is_gpu_reduction(const call *c, const char *name) {
  return c->p.op == operation_named(name) && c->a.v.stride == 1;
}

static bool prepare_cub(call *c, void **state) {
  (void)state;
  return is_gpu_reduction(c, "Sum");
}

static void run_cub(call *c, void *state) {
  (void)state;
  c->scalar = plain_cub_sum(c->a.v.data, c->a.v.dim, c->p.type->in == kCuDouble);
}

const peer kCubPeer = {"CUB", kGpuOnly, prepare_cub, run_cub, .release = NULL};

static void check_cublas(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    program_fail("cuBLAS failed: %s", cublasGetStatusString(status));
}

static cublasHandle_t handle;

// Calls cuBLAS as a program would, with alpha = 1 and beta = 0. cuBLAS has no split mode, so that
// mode's baseline is SGEMM.
static cublasStatus_t multiply_directly(const call *c, CuMatrix a, CuMatrix b) {
  static const cudaDataType kTypes[] = {CUDA_R_32F, CUDA_R_64F, CUDA_R_16F, CUDA_R_16BF, CUDA_R_8I,
                                        CUDA_R_32I, CUDA_C_8I,  CUDA_C_32F, CUDA_C_64F};
  static const cublasComputeType_t kByMode[] = {
      [kCuMathFull] = CUBLAS_COMPUTE_32F,          [kCuMathTf32] = CUBLAS_COMPUTE_32F_FAST_TF32,
      [kCuMathHalf] = CUBLAS_COMPUTE_32F_FAST_16F, [kCuMathSplit] = CUBLAS_COMPUTE_32F,
      [kCuMathFp32] = CUBLAS_COMPUTE_32F,          [kCuMathHalfSums] = CUBLAS_COMPUTE_16F};
  static _Alignas(16) const double kZero[2], kDoubleOne[2] = {1};
  static _Alignas(8) const float kFloatOne[2] = {1};
  static const int32_t kIntegerOne = 1;
  static const uint16_t kHalfOne = 0x3c00;
  const CuMatrix out = c->out.m;
  cublasComputeType_t compute = kByMode[c->p.type->mode];
  const void *one = compute == CUBLAS_COMPUTE_16F ? (const void *)&kHalfOne : kFloatOne;
  if (out.dtype == kCuInt32) compute = CUBLAS_COMPUTE_32I, one = &kIntegerOne;
  if (out.dtype == kCuDouble || out.dtype == kCuComplexDouble)
    compute = CUBLAS_COMPUTE_64F, one = kDoubleOne;
  return cublasGemmEx_64(
      handle, c->tb ? CUBLAS_OP_T : CUBLAS_OP_N, c->ta ? CUBLAS_OP_T : CUBLAS_OP_N, out.cols,
      out.rows, c->p.sizes[2], one, b.data, kTypes[b.dtype], b.stride, a.data, kTypes[a.dtype],
      a.stride, kZero, out.data, kTypes[out.dtype], out.stride, compute, CUBLAS_GEMM_DEFAULT);
}

// As the baseline for weights that are not float, cuBLAS multiplies 16-bit copies of both operands.
// For int8 weights the copies are half.
typedef struct {
  CuMatrix x, w;
} operands_16bit;

static operands_16bit *create_16bit_operands(const call *c) {
  const CuDtype t = c->weights.format == kCuWeightsBFloat16 ? kCuBFloat16 : kCuHalf;
  operands_16bit *f = program_calloc(1, sizeof *f);
  CuMatrix_Init(&f->x, c->a.m.rows, c->a.m.cols, t);
  CuMatrix_Init(&f->w, c->b.m.rows, c->b.m.cols, t);
  CuWeights_CopyToMat(f->w, c->weights);
  return f;
}

static void release_cublas(void *state) {
  operands_16bit *f = state;
  if (f != NULL) CuMatrix_Free(&f->x), CuMatrix_Free(&f->w);
  free(f);
}

static bool prepare_cublas(call *c, void **state) {
  const bool is_product = c->p.op->lines == kProduct;
  if (!is_product && !is_gpu_reduction(c, "VecVec")) return false;
  if (handle == NULL) check_cublas(cublasCreate(&handle));
  const bool is_16bit_product =
      operation_takes_weights(c->p.op) && c->weights.format != kCuWeightsFloat;
  *state = is_16bit_product ? create_16bit_operands(c) : NULL;
  return !is_product || is_16bit_product ||
         multiply_directly(c, c->a.m, c->b.m) == CUBLAS_STATUS_SUCCESS;
}

static void run_cublas(call *c, void *state) {
  const operands_16bit *f = state;
  if (f != NULL) {
    CuMatrix_CopyFromMat(f->x, c->a.m, kCuNoTrans);
    check_cublas(multiply_directly(c, f->x, f->w));
  } else if (c->p.op->lines == kProduct) {
    check_cublas(multiply_directly(c, c->a.m, c->b.m));
  } else if (c->p.type->in == kCuDouble) {
    check_cublas(cublasDdot_64(handle, c->a.v.dim, c->a.v.data, 1, c->b.v.data, 1, &c->scalar));
  } else {
    float dot = 0;
    check_cublas(cublasSdot_64(handle, c->a.v.dim, c->a.v.data, 1, c->b.v.data, 1, &dot));
    c->scalar = dot;
  }
}

const peer kCublasPeer = {"cuBLAS", kGpuOnly, prepare_cublas, run_cublas,
                          .release = release_cublas};

static void check_curand(curandStatus_t status) {
  if (status != CURAND_STATUS_SUCCESS) program_fail("cuRAND failed with status %d", status);
}

// cuRAND's host API fills only an even number of contiguous elements.
static bool prepare_curand(call *c, void **state) {
  static curandGenerator_t generator;
  const CuMatrix m = c->out.m;
  if (strstr(c->p.op->name, "SetRand") == NULL || m.stride != m.cols || m.rows * m.cols % 2 != 0 ||
      (uintptr_t)m.data % 16 != 0)
    return false;
  if (generator == NULL)
    check_curand(curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_PHILOX4_32_10));
  *state = generator;
  return true;
}

static void run_curand(call *c, void *generator) {
  const CuMatrix m = c->out.m;
  const size_t n = (size_t)(m.rows * m.cols);
  if (strstr(c->p.op->name, "Randn") != NULL) {
    check_curand(m.dtype == kCuFloat ? curandGenerateNormal(generator, m.data, n, 0, 1)
                                     : curandGenerateNormalDouble(generator, m.data, n, 0, 1));
  } else {
    check_curand(m.dtype == kCuFloat ? curandGenerateUniform(generator, m.data, n)
                                     : curandGenerateUniformDouble(generator, m.data, n));
  }
}

const peer kCurandPeer = {"cuRAND", kGpuOnly, prepare_curand, run_curand, .release = NULL};
