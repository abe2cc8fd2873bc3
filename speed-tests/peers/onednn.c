// oneDNN's matrix product, from float x to float y, with the weights reordered beforehand. Any
// conversion of x is timed, but x's int8 scale is found beforehand, as a calibrated model has it.
#include <dlfcn.h>
#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>
#include <stdlib.h>
#include <string.h>

#include "speed-tests/peers/peer.h"
#include "tools/program.h"

static dnnl_engine_t engine;
static dnnl_stream_t stream;

static void check(dnnl_status_t status) {
  if (status != dnnl_success) program_fail("oneDNN failed: %s", dnnl_status2str(status));
}

// A primitive and its arguments.
typedef struct {
  dnnl_primitive_t primitive;
  int count;
  dnnl_exec_arg_t arguments[5];
} action;

typedef struct {
  action convert, multiply;  // the first has no primitive if x stays float
  dnnl_memory_t memories[8];
  int memory_count;
  CuVector scales;  // of the weights' rows, and then of x
} product;

static void perform(const action *a) {
  if (a->primitive != NULL)
    check(dnnl_primitive_execute(a->primitive, stream, a->count, a->arguments));
}

static void perform_once(action a) {
  perform(&a);
  dnnl_primitive_destroy(a.primitive);
}

static dnnl_memory_t memory_for(product *p, const_dnnl_memory_desc_t desc, void *data) {
  dnnl_memory_t *memory = &p->memories[p->memory_count++];
  check(dnnl_memory_create(memory, desc, engine, data));
  return *memory;
}

static dnnl_memory_t array_of(product *p, int rank, const dnnl_dims_t sizes,
                              const dnnl_dims_t strides, dnnl_data_type_t type, void *data) {
  dnnl_memory_desc_t desc = NULL;
  check(dnnl_memory_desc_create_with_strides(&desc, rank, sizes, type, strides));
  dnnl_memory_t memory = memory_for(p, desc, data);
  dnnl_memory_desc_destroy(desc);
  return memory;
}

static dnnl_memory_t matrix_of(product *p, CuMatrix m, CuTranspose t) {
  return array_of(p, 2, (dnnl_dims_t){t ? m.cols : m.rows, t ? m.rows : m.cols},
                  (dnnl_dims_t){t ? 1 : m.stride, t ? m.stride : 1}, dnnl_f32, m.data);
}

static const_dnnl_memory_desc_t layout_of(dnnl_memory_t memory) {
  const_dnnl_memory_desc_t desc = NULL;
  check(dnnl_memory_get_memory_desc(memory, &desc));
  return desc;
}

// Creates the primitive, and destroys its descriptor.
static action action_of(dnnl_primitive_desc_t description, int count, const dnnl_exec_arg_t *list) {
  action a = {.count = count};
  memcpy(a.arguments, list, (size_t)count * sizeof *list);
  check(dnnl_primitive_create(&a.primitive, description));
  dnnl_primitive_desc_destroy(description);
  return a;
}

enum { kOneScale = 0, kScaleForEachColumn = 1 << 1 };

static action reorder(dnnl_memory_t to, dnnl_memory_t from, dnnl_memory_t scales, int mask) {
  dnnl_primitive_attr_t attributes = NULL;
  dnnl_primitive_desc_t description = NULL;
  check(dnnl_primitive_attr_create(&attributes));
  if (scales != NULL) check(dnnl_primitive_attr_set_scales_mask(attributes, DNNL_ARG_DST, mask));
  check(dnnl_reorder_primitive_desc_create(&description, layout_of(from), engine, layout_of(to),
                                           engine, attributes));
  dnnl_primitive_attr_destroy(attributes);
  const dnnl_exec_arg_t list[] = {
      {DNNL_ARG_SRC, from}, {DNNL_ARG_DST, to}, {DNNL_ARG_ATTR_SCALES | DNNL_ARG_DST, scales}};
  return action_of(description, scales != NULL ? 3 : 2, list);
}

// Returns NULL if oneDNN has only its slow reference implementation for these types.
static dnnl_primitive_desc_t describe_product(const call *c, dnnl_data_type_t x_type,
                                              dnnl_data_type_t w_type, dnnl_memory_t y) {
  const int64_t m = c->p.sizes[0], n = c->p.sizes[1], k = c->p.sizes[2];
  dnnl_memory_desc_t x = NULL, w = NULL;
  dnnl_primitive_attr_t attributes = NULL;
  dnnl_primitive_desc_t description = NULL;
  check(dnnl_memory_desc_create_with_strides(
      &x, 2, (dnnl_dims_t){m, k}, x_type,
      (dnnl_dims_t){x_type == dnnl_f32 ? c->a.m.stride : k, 1}));
  check(dnnl_memory_desc_create_with_tag(&w, 2, (dnnl_dims_t){k, n}, w_type, dnnl_format_tag_any));
  check(dnnl_primitive_attr_create(&attributes));
  if (w_type == dnnl_s8) {
    check(dnnl_primitive_attr_set_scales_mask(attributes, DNNL_ARG_SRC, kOneScale));
    check(dnnl_primitive_attr_set_scales_mask(attributes, DNNL_ARG_WEIGHTS, kScaleForEachColumn));
  }
  const char *name = "ref";
  if (dnnl_matmul_primitive_desc_create(&description, engine, x, w, NULL, layout_of(y),
                                        attributes) == dnnl_success)
    check(dnnl_primitive_desc_query(description, dnnl_query_impl_info_str, 0, (void *)&name));
  dnnl_primitive_attr_destroy(attributes);
  dnnl_memory_desc_destroy(x);
  dnnl_memory_desc_destroy(w);
  if (strncmp(name, "ref", 3) != 0) return description;
  dnnl_primitive_desc_destroy(description);
  return NULL;
}

static float *find_scales(product *p, const call *c) {
  const CuMatrix x = c->a.m, w = c->b.m;
  CuVector_InitOn(&p->scales, w.rows + 1, kCuFloat, kCuHost, kCuUndefined);
  float *scales = p->scales.data;
  for (int64_t i = 0; i <= w.rows; i++) {
    const CuMatrix part = i < w.rows ? CuMatrix_RowRange(w, i, 1) : x;
    double max = 0, min = 0;
    CuMatrix_Max(part, &max);
    CuMatrix_Min(part, &min);
    scales[i] = (float)(fmax(max, -min) / INT8_MAX);
  }
  return scales;
}

static void release(void *state) {
  product *p = state;
  dnnl_primitive_destroy(p->convert.primitive);
  dnnl_primitive_destroy(p->multiply.primitive);
  while (p->memory_count > 0) dnnl_memory_destroy(p->memories[--p->memory_count]);
  CuVector_Free(&p->scales);
  free(p);
}

static void start(void) {
  if (engine == NULL) {
    check(dnnl_engine_create(&engine, dnnl_cpu, 0));
    check(dnnl_stream_create(&stream, engine, dnnl_stream_default_flags));
  }
  void (*set_threads)(int) = (void (*)(int))dlsym(RTLD_DEFAULT, "omp_set_num_threads");
  if (set_threads != NULL) set_threads(CuCpu_NumThreads());
}

// Where the CPU cannot multiply in a 16-bit type, x stays float and the weights are widened.
static dnnl_data_type_t type_of_x(dnnl_data_type_t w) {
  const dnnl_cpu_isa_t wanted = dnnl_cpu_isa_avx512_core_bf16;
  const bool native = w == dnnl_bf16 && (dnnl_get_effective_cpu_isa() & wanted) == wanted;
  return w == dnnl_s8 || native ? w : dnnl_f32;
}

static bool prepare(call *c, void **state) {
  static const dnnl_data_type_t kTypes[] = {dnnl_f32, dnnl_f16, dnnl_bf16, dnnl_s8};
  if (!operation_takes_weights(c->p.op)) return false;
  start();
  product *p = *state = program_calloc(1, sizeof *p);
  const dnnl_data_type_t w_type = kTypes[c->weights.format], x_type = type_of_x(w_type);
  dnnl_memory_t x = matrix_of(p, c->a.m, kCuNoTrans), y = matrix_of(p, c->out.m, kCuNoTrans);
  dnnl_primitive_desc_t description = describe_product(c, x_type, w_type, y);
  if (description == NULL) {
    release(p);
    return false;
  }
  dnnl_memory_t w_scales = NULL, x_scale = NULL;
  if (w_type == dnnl_s8) {
    float *scales = find_scales(p, c);
    w_scales = array_of(p, 1, (dnnl_dims_t){c->b.m.rows}, (dnnl_dims_t){1}, dnnl_f32, scales);
    x_scale = array_of(p, 1, (dnnl_dims_t){1}, (dnnl_dims_t){1}, dnnl_f32, scales + c->b.m.rows);
  }
  dnnl_memory_t w = memory_for(
      p, dnnl_primitive_desc_query_md(description, dnnl_query_weights_md, 0), DNNL_MEMORY_ALLOCATE);
  dnnl_memory_t given = matrix_of(p, c->b.m, kCuTrans);
  if (w_type == dnnl_s8) {  // oneDNN cannot quantise and prepack in one reorder
    dnnl_memory_t bytes = array_of(p, 2, (dnnl_dims_t){c->b.m.cols, c->b.m.rows},
                                   (dnnl_dims_t){1, c->b.m.cols}, w_type, DNNL_MEMORY_ALLOCATE);
    perform_once(reorder(bytes, given, w_scales, kScaleForEachColumn));
    given = bytes;
  }
  perform_once(reorder(w, given, NULL, 0));
  if (x_type != dnnl_f32) {
    dnnl_memory_t converted = memory_for(
        p, dnnl_primitive_desc_query_md(description, dnnl_query_src_md, 0), DNNL_MEMORY_ALLOCATE);
    p->convert = reorder(converted, x, x_scale, kOneScale);
    x = converted;
  }
  const dnnl_exec_arg_t list[] = {{DNNL_ARG_SRC, x},
                                  {DNNL_ARG_WEIGHTS, w},
                                  {DNNL_ARG_DST, y},
                                  {DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC, x_scale},
                                  {DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS, w_scales}};
  p->multiply = action_of(description, w_type == dnnl_s8 ? 5 : 3, list);
  return true;
}

static void run(CMX_UNUSED call *c, void *state) {
  const product *p = state;
  perform(&p->convert);
  perform(&p->multiply);
  check(dnnl_stream_wait(stream));
}

const peer kOnednnPeer = {"oneDNN", kHostOnly, prepare, run, .release = release};
