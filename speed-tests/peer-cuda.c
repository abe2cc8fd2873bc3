// The peers that need only the CUDA toolkit.
#include <cublas_v2.h>

#include "speed-tests/peer.h"
#include "speed-tests/plain-cuda.h"
#include "tools/program.h"

static bool is_plain_softmax(const call *c) {
  softmax_array array;
  return c->p.dtype == kCuFloat && call_as_softmax_array(c, &array) && !array.is_log;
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

const peer kTextbookPeer = {"textbook", kGpuOnly, prepare_textbook, run_textbook, NULL};

static bool prepare_unfused(call *c, void **state) {
  if (!is_plain_softmax(c)) return false;
  plain_check(cudaMalloc(state, (size_t)problem_lines(&c->p) * sizeof(float)));
  return true;
}

static void run_unfused(call *c, void *state) { plain_softmax_unfused(plain_softmax_of(c), state); }
static void release_unfused(void *state) { plain_check(cudaFree(state)); }

const peer kUnfusedPeer = {"unfused", kGpuOnly, prepare_unfused, run_unfused, release_unfused};

static bool is_gpu_reduction(const call *c, const char *name) {
  return c->p.op == operation_named(name) && c->a.v.stride == 1;
}

static bool prepare_cub(call *c, void **state) {
  (void)state;
  return is_gpu_reduction(c, "Sum");
}

static void run_cub(call *c, void *state) {
  (void)state;
  c->scalar = plain_cub_sum(c->a.v.data, c->a.v.dim, c->p.dtype == kCuDouble);
}

const peer kCubPeer = {"CUB", kGpuOnly, prepare_cub, run_cub, NULL};

static void check_cublas(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    program_fail("cuBLAS failed: %s", cublasGetStatusString(status));
}

static bool prepare_cublas(call *c, void **state) {
  static cublasHandle_t handle;
  if (!is_gpu_reduction(c, "VecVec")) return false;
  if (handle == NULL) check_cublas(cublasCreate(&handle));
  *state = handle;
  return true;
}

static void run_cublas(call *c, void *handle) {
  if (c->p.dtype == kCuDouble) {
    check_cublas(cublasDdot_64(handle, c->a.v.dim, c->a.v.data, 1, c->b.v.data, 1, &c->scalar));
  } else {
    float dot = 0;
    check_cublas(cublasSdot_64(handle, c->a.v.dim, c->a.v.data, 1, c->b.v.data, 1, &dot));
    c->scalar = dot;
  }
}

const peer kCublasPeer = {"cuBLAS", kGpuOnly, prepare_cublas, run_cublas, NULL};
