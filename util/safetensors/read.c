// Opens a safetensors file, checks its header, and reads tensors by name.
#include <inttypes.h>

#include "base/allocate.h"
#include "util/object.h"
#include "util/opaque.h"
#include "util/safetensors/header.h"

typedef struct {
  cmx_opaque opaque;
  cmx_input in;
  int64_t start;  // of the tensors' bytes
  cmx_tensor_header header;
} tensor_file;

// ---- Opening ----

static int by_offset(const void *left, const void *right) {
  const cmx_tensor *a = left, *b = right;
  return a->begin != b->begin ? (a->begin > b->begin) - (a->begin < b->begin)
                              : (a->end > b->end) - (a->end < b->end);
}

static int by_name(const void *a, const void *b) {
  return strcmp(((const CuTensorInfo *)a)->name, ((const CuTensorInfo *)b)->name);
}

// A tensor of an unknown type is not an error here: it can be listed, and the others can be read.
static CuStatus check_offsets(const cmx_tensor_header *h, int64_t bytes) {
  qsort(h->tensors, (size_t)h->count, sizeof *h->tensors, by_offset);
  for (const cmx_tensor *t = h->tensors; t < h->tensors + h->count; t++) {
    const cmx_tensor_type *type = cmx_tensor_type_named(t->info.type);
    const int64_t count = cmx_count_elements(t->info.shape, t->info.rank);
    if (t->begin < 0 || t->end < t->begin || t->end > bytes)
      return cmx_malformed("the offsets of '%.200s' lie outside the file: is it cut short?",
                           t->info.name);
    if (t > h->tensors && t->begin < t[-1].end)
      return cmx_malformed("the tensors '%.200s' and '%.200s' overlap", t[-1].info.name,
                           t->info.name);
    if (count < 0 || (type != NULL && count * type->size != t->end - t->begin))
      return cmx_malformed("the shape of '%.200s' does not fit its offsets", t->info.name);
  }
  return kCuOk;
}

// Sorts the tensors by name, and refuses duplicate names, as the format requires.
static CuStatus check_names(const cmx_tensor_header *h) {
  qsort(h->tensors, (size_t)h->count, sizeof *h->tensors, by_name);
  for (int64_t i = 1; i < h->count; i++) {
    if (by_name(&h->tensors[i - 1], &h->tensors[i]) == 0)
      return cmx_malformed("the name '%.200s' has a duplicate", h->tensors[i].info.name);
  }
  return kCuOk;
}

static CuStatus read_header(tensor_file *f, cmx_bytes *text) {
  uint64_t length = 0;
  if (f->in.size < 0) return cmx_fail(kCuErrorIo, "a safetensors file must be seekable");
  CMX_TRY(cmx_read_exactly(&f->in, &length, sizeof length));
  if (length > kCmxMaxTensorHeaderBytes) {
    if (memcmp(&length, "version ", sizeof length) == 0)
      return cmx_malformed("this is a Git LFS pointer: run git lfs pull");
    CMX_TRY(cmx_refuse_foreign_format((const char *)&length, sizeof length));
    return cmx_malformed(
        "a header of %" PRIu64 " bytes is over the limit of 16 MiB: is this safetensors?", length);
  }
  CMX_TRY(cmx_read_items(&f->in, (int64_t)length, 1, text));
  f->start = f->in.offset;
  cmx_tensor_header *h = &f->header;
  CMX_TRY(cmx_parse_tensor_header(h, text));
  CMX_TRY(check_offsets(h, f->in.size - f->start));
  CMX_TRY(check_names(h));
  CuTensorInfo *list = f->opaque.result = cmx_calloc((size_t)h->count + 1, sizeof *list);
  if (list == NULL) return cmx_no_memory();
  for (int64_t i = 0; i < h->count; i++) list[i] = h->tensors[i].info;
  return kCuOk;
}

static CuStatus release(tensor_file *f, CuStatus status) {
  status = cmx_input_close(&f->in, status);
  free(f->header.strings.data);
  free(f->header.tensors);
  cmx_opaque_free(f);
  return status;
}

static CuStatus open_file(CuSafetensors **opened, CuFile file) {
  CMX_TRY(cmx_require_pointer(opened, "tensors"));
  *opened = NULL;
  tensor_file *f = cmx_opaque_create(kCmxSafetensors, sizeof *f);
  if (f == NULL) return cmx_no_memory();
  cmx_bytes text = {0};
  CuStatus status = cmx_input_open(&f->in, file, 0);
  if (status == kCuOk) status = cmx_input_locate(&f->in, NULL, read_header(f, &text));
  free(text.data);
  if (status != kCuOk) return release(f, status);
  *opened = f->opaque.handle;
  return kCuOk;
}

CuStatus CuSafetensors_Open(CuSafetensors **tensors, CuFile file) {
  return cmx_report(__func__, open_file(tensors, file));
}

CuStatus CuSafetensors_Close(CuSafetensors *tensors) {
  if (tensors == NULL) return kCuOk;
  tensor_file *f = cmx_opaque_find(tensors, kCmxSafetensors);
  return cmx_report(__func__,
                    f != NULL ? release(f, kCuOk) : cmx_opaque_refuse(tensors, kCmxSafetensors));
}

// ---- Tensors ----

static CuStatus list_all(CuSafetensors *handle, const CuTensorInfo **list, int64_t *count) {
  CMX_TRY(cmx_require_pointer(list, "list"));
  CMX_TRY(cmx_require_pointer(count, "count"));
  *list = NULL, *count = 0;
  CMX_TRY_FIND(tensor_file, f, handle, kCmxSafetensors);
  *list = f->opaque.result, *count = f->header.count;
  return kCuOk;
}

CuStatus CuSafetensors_List(CuSafetensors *tensors, const CuTensorInfo **list, int64_t *count) {
  return cmx_report(__func__, list_all(tensors, list, count));
}

const CuTensorInfo *CuSafetensors_Find(CuSafetensors *tensors, const char *name) {
  const tensor_file *f = cmx_opaque_find(tensors, kCmxSafetensors);
  if (name == NULL || f == NULL) return NULL;
  return bsearch(&(CuTensorInfo){.name = name}, f->header.tensors, (size_t)f->header.count,
                 sizeof(cmx_tensor), by_name);
}

// Integers that have no CuDtype go through double.
static CuStatus widen(cmx_input *in, const cmx_tensor_type *type, int64_t rows, int64_t cols,
                      cmx_stored *object) {
  CMX_TRY(cmx_read_items(in, rows * cols, type->size, &object->scratch));
  CMX_TRY(cmx_widen_integers(object, rows * cols, type->size, type->family == 'i'));
  return cmx_stored_shape(object, rows, cols, kCuDouble);
}

static CuStatus load(tensor_file *f, const cmx_tensor *t, cmx_destination to) {
  const cmx_tensor_type *type = cmx_tensor_type_named(t->info.type);
  if (type == NULL) return cmx_fail(kCuErrorType, "the type %.40s is not supported", t->info.type);
  const int folded = to.kind == kCmxMatrixKind && t->info.rank > 0;
  const int64_t rows = folded ? t->info.shape[0] : 1,
                cols = cmx_count_elements(t->info.shape + folded, t->info.rank - folded);
  CMX_TRY(cmx_input_seek(&f->in, f->start + t->begin));
  if (cmx_dtype_is_valid(type->dtype))
    return cmx_assign_from_input(to, &f->in, rows, cols, type->dtype);
  cmx_stored object = {0};
  CuStatus status = widen(&f->in, type, rows, cols, &object);
  if (status == kCuOk) status = cmx_assign_object(to, &object, NULL);
  cmx_stored_free(&object);
  return status;
}

static CuStatus read_tensor(CuSafetensors *handle, const char *name, cmx_destination to) {
  CMX_TRY_FIND(tensor_file, f, handle, kCmxSafetensors);
  CMX_TRY(cmx_require_pointer(name, "name"));
  CMX_TRY(cmx_check_destination(to, 0, false, &(cmx_read_spec){0}));
  const cmx_tensor *t = (const cmx_tensor *)CuSafetensors_Find(handle, name);
  if (t == NULL) return cmx_fail(kCuErrorRange, "%.400s has no tensor '%.200s'", f->in.name, name);
  return cmx_input_locate(&f->in, name, load(f, t, to));
}

CuStatus CuSafetensors_ReadMatrix(CuSafetensors *tensors, const char *name, CuMatrix *m) {
  return cmx_report(__func__, read_tensor(tensors, name, cmx_into(kCmxMatrixKind, m)));
}

CuStatus CuSafetensors_ReadVector(CuSafetensors *tensors, const char *name, CuVector *v) {
  return cmx_report(__func__, read_tensor(tensors, name, cmx_into(kCmxVectorKind, v)));
}
