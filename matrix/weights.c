// Converts a matrix to prepacked weights on the host, and back.
#include "base/task/weights.h"

#include "base/parallel.h"
#include "matrix/cpu.h"

CMX_INLINE float scale_of_row(const cmx_view *m, int64_t row, CuDtype t) {
  const cmx_weight_scaling scaling = cmx_weight_format_of(t).scaling;
  if (scaling == kCmxScaleNone) return 1;
  double absmax = 0;
  for (int64_t col = 0; col < m->cols && absmax <= FLT_MAX; col++) {
    const double x = fabs(cmx_load_real(cmx_view_at(m, row, col), m->dtype));
    if (!(x <= absmax) && (x <= FLT_MAX || scaling == kCmxScaleAbsMax)) absmax = x;
  }
  return cmx_weight_row_scale(absmax, t);
}

CMX_INLINE void pack_rows(const cmx_view *w, const cmx_view *m, int64_t first, int64_t end) {
  const int zero_point = cmx_weight_format_of(w->dtype).zero_point;
  for (int64_t row = first; row < end; row++) {
    const double scale = cmx_weights_scales(w)[row] = scale_of_row(m, row, w->dtype);
    for (int64_t col = 0; col < m->cols; col++) {
      const double x = cmx_load_real(cmx_view_at(m, row, col), m->dtype) / scale;
      char *weight = cmx_weight_at(w, row, col);
      if (zero_point != 0) {
        *(uint8_t *)weight = (uint8_t)(cmx_saturate(x, -INT8_MAX, INT8_MAX) + zero_point);
      } else {
        cmx_store_real(weight, w->dtype, x);
      }
    }
  }
}

static void unpack_rows(cmx_view m, cmx_view w, cmx_indexes indexes, int64_t first, int64_t end) {
  const int zero_point = cmx_weight_format_of(w.dtype).zero_point;
  for (int64_t row = first; row < end; row++) {
    const cmx_entry e = cmx_row_to_unpack(&indexes, row);
    if (e.validity == kCmxIndexEmpty)
      memset(cmx_view_at(&m, row, 0), 0, (size_t)(m.cols * cmx_dtype_size(m.dtype)));
    if (e.validity != kCmxIndexValid) continue;
    const double scale = cmx_weights_scales(&w)[e.first];
    for (int64_t col = 0; col < m.cols; col++) {
      const char *weight = cmx_weight_at(&w, e.first, col);
      const double x =
          zero_point != 0 ? *(const uint8_t *)weight - zero_point : cmx_load_real(weight, w.dtype);
      cmx_store_real(cmx_view_at(&m, row, col), m.dtype, scale * x);
    }
  }
}

// A thread takes whole panels, because the rows of a panel share cache lines. Loading a model packs
// floats, so that loop is specialised for each format.
static void convert_panels(void *context, int64_t first_panel, int64_t end_panel) {
  const cmx_weights_task *task = context;
  const cmx_view to = task->to, from = task->from;
  const int64_t first = first_panel * kCmxPanel, end = cmx_min(end_panel * kCmxPanel, to.rows);
  if (!task->stores) return unpack_rows(to, from, CMX_INDEXES_OF(task), first, end);
#define PACK_FLOATS(id, name, type, ...) \
  if (from.dtype == kCuFloat && to.dtype == (type)) return pack_rows(&to, &from, first, end);
  CMX_WEIGHT_FORMATS(PACK_FLOATS)
  pack_rows(&to, &from, first, end);
}

CuStatus cmx_cpu_weights(const cmx_weights_task *task) {
  cmx_parallel_for(cmx_ceil_div(task->to.rows, kCmxPanel), 32 * task->to.rows * task->to.cols,
                   convert_panels, (void *)task);
  return cmx_check_indexes(&task->indexes, &task->index);
}
