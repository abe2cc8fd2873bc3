// Writes a safetensors file.
#include "base/allocate.h"
#include "cudamatrix/run/submit.h"
#include "util/object.h"
#include "util/safetensors/header.h"

static cmx_view values_of(const CuNamedTensor *t) {
  const cmx_view m = cmx_if_given(cmx_matrix(t->name, &t->matrix));
  return cmx_view_is_present(&m) ? m : cmx_vector(t->name, &t->vector);
}

static CuStatus describe(cmx_tensor *to, const CuNamedTensor *t) {
  CMX_TRY(cmx_require_pointer(t->name, "a name"));
  const cmx_view v = values_of(t);
  CMX_TRY(cmx_check_operand(&v));
  CMX_TRY(cmx_check_storable(&v));
  const bool is_vector = v.flags & kCmxVector;
  to->info = (CuTensorInfo){t->name, cmx_tensor_type_for(v.dtype)->name, 2 - is_vector,
                            .shape = {is_vector ? v.cols : v.rows, v.cols}};
  to->end = v.rows * v.cols * cmx_dtype_size(v.dtype);
  if (t->rank == 0) return kCuOk;
  if (t->rank < 0 || t->rank > kCuMaxTensorRank ||
      cmx_count_elements(t->shape, t->rank) != v.rows * v.cols)
    return cmx_fail(kCuErrorShape, "the shape of '%.200s' does not fit its elements", t->name);
  to->info.rank = t->rank;
  memcpy(to->info.shape, t->shape, sizeof t->shape);
  return kCuOk;
}

// Tensors with larger elements come first, so that every tensor is aligned for readers that map the
// file.
#define FOR_EACH_IN_ORDER(i, list, count)                  \
  for (int64_t size = sizeof(double); size > 0; size /= 2) \
    for (int64_t i = 0; i < (count); i++)                  \
      if (cmx_dtype_size(values_of(&(list)[i]).dtype) == size)

static CuStatus make_header(cmx_bytes *text, cmx_tensor *tensors, const CuNamedTensor *list,
                            int64_t count) {
  int64_t place = 0;
  for (int64_t i = 0; i < count; i++) CMX_TRY(describe(&tensors[i], &list[i]));
  FOR_EACH_IN_ORDER(i, list, count) tensors[i].begin = place, place = tensors[i].end += place;
  CMX_TRY(cmx_format_tensor_header(text, tensors, count));
  return text->size <= kCmxMaxTensorHeaderBytes
             ? kCuOk
             : cmx_fail(kCuErrorArgument, "the header would be over 16 MiB");
}

static CuStatus put_values(cmx_output *out, cmx_view v) {
  cmx_view staged;
  const CuStatus status = cmx_stage(&staged, &v, v.dtype, kCuHost);
  if (status == kCuOk && !cmx_view_is_empty(&v)) cmx_put_elements(out, &staged);
  return cmx_release_scratch(&staged, status);
}

static CuStatus put_file(cmx_output *out, const cmx_bytes *header, const CuNamedTensor *list,
                         int64_t count) {
  const int64_t length = cmx_round_up((int64_t)header->size, sizeof length);
  cmx_put(out, &length, sizeof length);
  cmx_put(out, header->data, header->size);
  cmx_put(out, "       ", (size_t)length - header->size);
  FOR_EACH_IN_ORDER(i, list, count) CMX_TRY(put_values(out, values_of(&list[i])));
  return kCuOk;
}

static CuStatus write_file(const CuNamedTensor *list, int64_t count, CuFile file) {
  if (count != 0) CMX_TRY(cmx_require_pointer(list, "list"));
  if (count < 0 || count > kCmxMaxTensorHeaderBytes / 32)
    return cmx_fail(kCuErrorArgument, "count must be from 0 to 2^19");
  CMX_TRY(cmx_require_eager("writing a file"));
  cmx_tensor *tensors = cmx_calloc((size_t)count + 1, sizeof *tensors);
  cmx_bytes header = {0};
  cmx_output out = {0};
  CuStatus status = tensors != NULL ? make_header(&header, tensors, list, count) : cmx_no_memory();
  if (status == kCuOk) status = cmx_output_open(&out, file, 0, true);
  if (status == kCuOk) status = put_file(&out, &header, list, count);
  free(header.data);
  free(tensors);
  return cmx_output_close(&out, status);
}

CuStatus CuSafetensors_Write(const CuNamedTensor *list, int64_t count, CuFile file) {
  return cmx_report(__func__, write_file(list, count, file));
}
