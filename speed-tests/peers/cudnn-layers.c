// cuDNN's convolution, with the fastest algorithm that it finds, and cuDNN's fused attention.
#include "speed-tests/driver/layers.h"
#include "speed-tests/peers/cudnn-common.h"
#include "speed-tests/peers/peer.h"

static bool is_custom(const call *job, const char *name) {
  return job->p.op->lines == kCustom && strcmp(job->p.op->name, name) == 0;
}

// ---- Convolution. A matrix of frames by channels is NHWC with a height of 1. ----

typedef struct {
  cudnnTensorDescriptor_t x, y;
  cudnnFilterDescriptor_t filter;
  cudnnConvolutionDescriptor_t convolution;
  cudnnConvolutionFwdAlgo_t algorithm;
  CuVector workspace;
} convolution;

static cudnnTensorDescriptor_t frames_of(CuMatrix m) {
  cudnnTensorDescriptor_t tensor;
  cudnn_check(cudnnCreateTensorDescriptor(&tensor));
  cudnn_check(cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NHWC, cudnn_type(m.dtype), 1,
                                         (int)m.cols, 1, (int)m.rows));
  return tensor;
}

static void release_convolution(void *state) {
  convolution *c = state;
  cudnnDestroyTensorDescriptor(c->x), cudnnDestroyTensorDescriptor(c->y);
  cudnnDestroyFilterDescriptor(c->filter), cudnnDestroyConvolutionDescriptor(c->convolution);
  CuVector_Free(&c->workspace);
  free(c);
}

// TF32 is turned off, so that float is as accurate as the library's.
static bool prepare_convolution(call *job, void **state) {
  if (!is_custom(job, "Conv1d")) return false;
  const int64_t *s = job->p.sizes;
  const CuDtype t = job->out.m.dtype;
  const cudnnMathType_t math = t == kCuFloat ? CUDNN_FMA_MATH : CUDNN_TENSOR_OP_MATH;
  convolution *c = program_calloc(1, sizeof *c);
  c->x = frames_of(job->a.m), c->y = frames_of(job->out.m);
  cudnn_check(cudnnCreateFilterDescriptor(&c->filter));
  cudnn_check(
      cudnnSetFilter4dDescriptor(c->filter, cudnn_type(t), CUDNN_TENSOR_NHWC, (int)s[kConvOutputs],
                                 (int)(s[kConvInputs] / s[kConvGroups]), 1, (int)s[kConvTaps]));
  cudnn_check(cudnnCreateConvolutionDescriptor(&c->convolution));
  cudnn_check(cudnnSetConvolution2dDescriptor(c->convolution, 0, (int)conv_padding(s), 1,
                                              (int)s[kConvStride], 1, 1, CUDNN_CROSS_CORRELATION,
                                              CUDNN_DATA_FLOAT));
  cudnn_check(cudnnSetConvolutionGroupCount(c->convolution, (int)s[kConvGroups]));
  cudnn_check(cudnnSetConvolutionMathType(c->convolution, math));
  cudnnConvolutionFwdAlgoPerf_t best;
  int found = 0;
  cudnn_check(cudnnFindConvolutionForwardAlgorithm(cudnn_handle(), c->x, c->filter, c->convolution,
                                                   c->y, 1, &found, &best));
  if (found == 0 || best.status != CUDNN_STATUS_SUCCESS) return release_convolution(c), false;
  c->algorithm = best.algo;
  CuVector_Init(&c->workspace, (int64_t)best.memory, kCuInt8);
  if (t != kCuFloat) cudnn_check(cudnnSetConvolutionMathType(c->convolution, best.mathType));
  *state = c;
  return true;
}

static void run_convolution(call *job, void *state) {
  const convolution *c = state;
  cudnn_check(cudnnConvolutionForward(cudnn_handle(), &(float){1}, c->x, job->a.m.data, c->filter,
                                      job->b.m.data, c->convolution, c->algorithm,
                                      c->workspace.data, (size_t)c->workspace.dim, &(float){0},
                                      c->y, job->out.m.data));
}

const peer kCudnnConvolutionPeer = {"cuDNN", kGpuOnly, prepare_convolution, run_convolution,
                                    .release = release_convolution};

// ---- Attention, which is a single graph operation from cuDNN 9.13 on, in 16 bits only ----

#if CUDNN_VERSION >= 91301
typedef cudnnBackendDescriptor_t descriptor;

typedef struct {
  descriptor made[16], plan, pointers;
  int count;
  float scale;
  CuVector workspace;
} attention;

static descriptor begin(attention *a, cudnnBackendDescriptorType_t type) {
  cudnn_check(cudnnBackendCreateDescriptor(type, &a->made[a->count]));
  return a->made[a->count++];
}

#define SET(d, attribute, type, count, values) \
  cudnn_check(cudnnBackendSetAttribute(d, CUDNN_ATTR_##attribute, CUDNN_TYPE_##type, count, values))
#define SET_PART(d, attribute, part) SET(d, attribute, BACKEND_DESCRIPTOR, 1, &(descriptor){part})

// Describes m as sequences x heads x rows x head dimension. If m is NULL, the tensor is a float
// that is passed by value.
static descriptor tensor(attention *a, int64_t id, const call *job, const CuMatrix *m) {
  int64_t sizes[] = {1, 1, 1, 1}, strides[] = {1, 1, 1, 1};
  if (m != NULL) {
    sizes[0] = job->p.sizes[kAttentionSequences], sizes[1] = job->p.sizes[kAttentionHeads];
    sizes[2] = m->rows / sizes[0], sizes[3] = m->cols / sizes[1];
    strides[0] = sizes[2] * m->stride, strides[1] = sizes[3], strides[2] = m->stride;
  }
  descriptor d = begin(a, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  SET(d, TENSOR_DATA_TYPE, DATA_TYPE, 1,
      &(cudnnDataType_t){cudnn_type(m != NULL ? m->dtype : kCuFloat)});
  SET(d, TENSOR_DIMENSIONS, INT64, 4, sizes);
  SET(d, TENSOR_STRIDES, INT64, 4, strides);
  SET(d, TENSOR_UNIQUE_ID, INT64, 1, &id);
  SET(d, TENSOR_BYTE_ALIGNMENT, INT64, 1, &(int64_t){m != NULL ? 16 : 4});
  SET(d, TENSOR_IS_BY_VALUE, BOOLEAN, 1, &(bool){m == NULL});
  cudnn_check(cudnnBackendFinalize(d));
  return d;
}

static bool plan_attention(attention *a, const call *job) {
  cudnnHandle_t handle = cudnn_handle();
  descriptor node = begin(a, CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR),
             graph = begin(a, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR),
             choice = begin(a, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR),
             engine = begin(a, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  SET_PART(node, OPERATION_SDPA_FWD_QDESC, tensor(a, 1, job, &job->a.m));
  SET_PART(node, OPERATION_SDPA_FWD_KDESC, tensor(a, 2, job, &job->b.m));
  SET_PART(node, OPERATION_SDPA_FWD_VDESC, tensor(a, 3, job, &job->operands[3].m));
  SET_PART(node, OPERATION_SDPA_FWD_ODESC, tensor(a, 4, job, &job->out.m));
  SET_PART(node, OPERATION_SDPA_FWD_SCALEDESC, tensor(a, 5, job, NULL));
  if (cudnnBackendFinalize(node) != CUDNN_STATUS_SUCCESS) return false;
  SET_PART(graph, OPERATIONGRAPH_OPS, node);
  SET(graph, OPERATIONGRAPH_HANDLE, HANDLE, 1, &handle);
  if (cudnnBackendFinalize(graph) != CUDNN_STATUS_SUCCESS) return false;
  SET_PART(choice, ENGINEHEUR_OPERATION_GRAPH, graph);
  SET(choice, ENGINEHEUR_MODE, HEUR_MODE, 1, &(cudnnBackendHeurMode_t){CUDNN_HEUR_MODE_A});
  int64_t found = 0;
  if (cudnnBackendFinalize(choice) == CUDNN_STATUS_SUCCESS)
    cudnnBackendGetAttribute(choice, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                             1, &found, &engine);
  if (found == 0) return false;
  a->plan = begin(a, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  SET(a->plan, EXECUTION_PLAN_HANDLE, HANDLE, 1, &handle);
  SET_PART(a->plan, EXECUTION_PLAN_ENGINE_CONFIG, engine);
  return cudnnBackendFinalize(a->plan) == CUDNN_STATUS_SUCCESS;
}

static void release_attention(void *state) {
  attention *a = state;
  while (a->count > 0) cudnnBackendDestroyDescriptor(a->made[--a->count]);
  CuVector_Free(&a->workspace);
  free(a);
}

static bool prepare_attention(call *job, void **state) {
  if (!is_custom(job, "Attention")) return false;
  attention *a = program_calloc(1, sizeof *a);
  if (job->out.m.dtype == kCuFloat || !plan_attention(a, job)) return release_attention(a), false;
  int64_t bytes = 0;
  cudnn_check(cudnnBackendGetAttribute(a->plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                       CUDNN_TYPE_INT64, 1, &(int64_t){0}, &bytes));
  CuVector_Init(&a->workspace, bytes + 16, kCuInt8);
  a->scale = 1 / sqrtf((float)job->p.sizes[kAttentionDepth]);
  const int64_t ids[] = {1, 2, 3, 4, 5};
  void *data[] = {job->a.m.data, job->b.m.data, job->operands[3].m.data, job->out.m.data,
                  &a->scale};
  a->pointers = begin(a, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  SET(a->pointers, VARIANT_PACK_UNIQUE_IDS, INT64, 5, ids);
  SET(a->pointers, VARIANT_PACK_DATA_POINTERS, VOID_PTR, 5, data);
  SET(a->pointers, VARIANT_PACK_WORKSPACE, VOID_PTR, 1, &a->workspace.data);
  cudnn_check(cudnnBackendFinalize(a->pointers));
  *state = a;
  return true;
}

static void run_attention(call *job, void *state) {
  (void)job;
  const attention *a = state;
  cudnn_check(cudnnBackendExecute(cudnn_handle(), a->plan, a->pointers));
}

const peer kCudnnAttentionPeer = {"cuDNN", kGpuOnly, prepare_attention, run_attention,
                                  .release = release_attention};
#else
static bool decline(CMX_UNUSED call *job, CMX_UNUSED void **state) { return false; }

const peer kCudnnAttentionPeer = {"cuDNN", kGpuOnly, decline, .run = NULL};
#endif
