// Decides exactly whether strided views overlap, and computes bounds for sets of views.
#include "cudamatrix/operand/overlap.h"

// `count` runs of `width` bytes, each `pitch` after the last.
typedef struct {
  int64_t start, count, width, pitch;
} runs;

static runs runs_of(const cmx_view *v) {
  const int64_t size = cmx_dtype_size(v->dtype), start = (int64_t)(intptr_t)v->data;
  runs r = {start, v->cols, size, v->col_step * size};  // a strided vector
  if (v->col_step == 1 || v->cols == 1) {
    r = (runs){start, v->rows, v->cols * size, v->row_step * size};
  } else if (v->rows > 1) {
    r.width = v->rows * size;  // a transposed matrix
  }
  if (r.count == 1 || r.pitch < r.width) r.pitch = r.width;
  return r;
}

// Returns the first run that ends after `address`. The result may be beyond the last run.
static int64_t first_run_past(runs r, int64_t address) {
  return address < r.start + r.width ? 0 : (address - r.start - r.width) / r.pitch + 1;
}

// Walks the runs of a that lie within b's extent. Their positions relative to b's runs are
// periodic, so one period is enough. If the pitches are equal, that is a single step.
static bool runs_overlap(runs a, runs b) {
  const int64_t period = b.pitch / cmx_gcd(a.pitch, b.pitch);
  const int64_t first = first_run_past(a, b.start);
  for (int64_t i = first; i < a.count && i <= first + period; i++) {
    const int64_t start = a.start + i * a.pitch;
    const int64_t next = first_run_past(b, start);
    if (next >= b.count) return false;
    if (b.start + next * b.pitch < start + a.width) return true;
  }
  return false;
}

CMX_INLINE bool lies_before(const cmx_view *a, const cmx_view *b) {
  return (uintptr_t)a->data + cmx_view_extent(a) <= (uintptr_t)b->data;
}

bool cmx_views_overlap(const cmx_view *a, const cmx_view *b) {
  if (!cmx_may_overlap(a, b)) return false;
  if (a->data == b->data && a->device == b->device)
    return !cmx_view_is_empty(a) && !cmx_view_is_empty(b);
  if (a->device != b->device || cmx_view_is_empty(a) || cmx_view_is_empty(b)) return false;
  if (lies_before(a, b) || lies_before(b, a)) return false;
  const runs first = runs_of(a), second = runs_of(b);
  return first.count <= second.count ? runs_overlap(first, second) : runs_overlap(second, first);
}

bool cmx_view_covers(const cmx_view *whole, const cmx_view *part) {
  const uintptr_t offset = (uintptr_t)part->data - (uintptr_t)whole->data;
  if (offset >= cmx_view_extent(whole) || offset + cmx_view_extent(part) > cmx_view_extent(whole))
    return false;
  if (whole->rows == part->rows && whole->cols == part->cols && cmx_views_coincide(whole, part))
    return true;
  if (whole->col_step != 1) return false;
  if (whole->rows == 1 || whole->row_step == whole->cols) return true;
  const cmx_view stored = part->col_step == 1 ? *part : cmx_view_transposed(*part);
  const int64_t size = cmx_dtype_size(whole->dtype);
  return part->dtype == whole->dtype && (stored.cols == 1 || stored.col_step == 1) &&
         (stored.rows == 1 || stored.row_step == whole->row_step) &&
         (int64_t)offset / size % whole->row_step + stored.cols <= whole->cols;
}

// ---- Bounds ----

cmx_bounds cmx_bounds_of(const cmx_view *v) {
  const runs r = runs_of(v);
  const int64_t reach = (int64_t)cmx_view_extent(v);
  const bool has_gaps = r.pitch > r.width;
  return (cmx_bounds){r.start, r.start + reach, r.start, has_gaps ? r.width : reach,
                      has_gaps ? r.pitch : 0};
}

// Returns the distance from the start of one of a's bands to the start of the next of b's.
static int64_t band_offset(const cmx_bounds *a, const cmx_bounds *b, int64_t pitch) {
  const int64_t offset = (b->band - a->band) % pitch;
  return offset < 0 ? offset + pitch : offset;
}

cmx_bounds cmx_bounds_joined(const cmx_bounds *a, const cmx_bounds *b) {
  const int64_t start = cmx_min(a->start, b->start), end = cmx_max(a->end, b->end);
  const int64_t pitch = cmx_gcd(a->pitch, b->pitch);
  if (pitch == 0) return (cmx_bounds){start, end, start, end - start, 0};
  const int64_t offset = band_offset(a, b, pitch);
  const int64_t from_a = cmx_max(a->width, offset + b->width),
                from_b = cmx_max(b->width, pitch - offset + a->width);
  return (cmx_bounds){start, end, from_a <= from_b ? a->band : b->band, cmx_min(from_a, from_b),
                      pitch};
}

bool cmx_bounds_meet(const cmx_bounds *a, const cmx_bounds *b) {
  if (a->end <= b->start || b->end <= a->start) return false;
  const int64_t pitch = cmx_gcd(a->pitch, b->pitch);
  if (pitch == 0) return true;
  const int64_t offset = band_offset(a, b, pitch);
  return offset < a->width || pitch - offset < b->width;
}
