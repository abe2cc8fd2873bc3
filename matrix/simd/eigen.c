// The eigendecomposition of a small symmetric matrix, by Householder tridiagonalisation and the
// implicit QR algorithm. At these sizes LAPACK spends most of its time on calls and on scaling.
#include "base/host-pool.h"
#include "matrix/simd/simd.h"

#if CMX_REAL_BITS == 64

enum { kMaxSweepsPerValue = 30 };

// The rows of both matrices are padded with zeros to whole vectors.
typedef struct {
  int64_t n, stride;
  double *a;                        // the matrix, whose rows are replaced by the reflectors
  double *vectors;                  // as rows, or NULL if they are not wanted
  double *diagonal, *off_diagonal;  // the tridiagonal matrix; off_diagonal[k] joins k and k + 1
  double *taus, *work;
} solver;

#define FOR_EACH_PADDED(i, n) for (int64_t i = 0; i < (n); i += kLanes)

CMX_INLINE vec load(const double *from) { return vec_load(from, kLanes, 0); }

CMX_INLINE double dot(const double *x, const double *y, int64_t n) {
  vec sum = vec_splat(0);
  FOR_EACH_PADDED(i, n) sum += load(x + i) * load(y + i);
  return vec_lane_sum(sum);
}

CMX_INLINE void add_multiple(double *to, double alpha, const double *x, int64_t n) {
  FOR_EACH_PADDED(i, n) vec_store(to + i, kLanes, load(to + i) + alpha * load(x + i));
}

static double max_magnitude(const double *x, int64_t n) {
  vec largest = vec_splat(0);
  FOR_EACH_VECTOR(0, n, largest = vec_max(largest, vec_abs(vec_load(x + i, count, 0))););
  return vec_lane_max(largest);
}

static void scale(double *x, int64_t n, double factor) {
  FOR_EACH_VECTOR(0, n, vec_store(x + i, count, factor * vec_load(x + i, count, 0)););
}

// Returns the power of two that brings x nearest to 2^exponent. Scaling by it is exact.
static double scale_towards(double x, int exponent) {
  int own = 0;
  frexp(x, &own);
  return cmx_power_of_two((int)cmx_clamp(exponent - own, -1000, 1000));
}

// ---- Tridiagonalisation ----

// Replaces x by the v for which I - tau v v' maps x to a multiple of its last axis, and returns
// that multiple.
static double make_reflector(double *x, int64_t n, double *tau) {
  const double others = max_magnitude(x, n - 1), last = x[n - 1];
  *tau = 0;
  if (others == 0) return last;
  const double factor = scale_towards(others > fabs(last) ? others : last, 0),
               pivot = factor * last;
  FOR_EACH_PADDED(i, n) {
    vec_store(x + i, kLanes,
              vec_select(vec_first_lanes(n - i), factor * load(x + i), vec_splat(0)));
  }
  const double image = -copysign(sqrt(dot(x, x, n)), pivot);
  FOR_EACH_PADDED(i, n) vec_store(x + i, kLanes, load(x + i) * (1 / (pivot - image)));
  x[n - 1] = 1;
  *tau = (image - pivot) / image;
  return image / factor;
}

// Applies a reflector to both sides of the leading n x n block.
static void reflect_block(const solver *s, const double *v, double tau, int64_t n) {
  double *w = s->work;
  const double *a = s->a;
  const int64_t stride = s->stride;
  FOR_EACH_PADDED(i, n) {
    vec even = vec_splat(0), odd = n % 2 ? v[n - 1] * load(a + (n - 1) * stride + i) : even;
    for (int64_t j = 0; j + 1 < n; j += 2) {
      even += v[j] * load(a + j * stride + i);
      odd += v[j + 1] * load(a + (j + 1) * stride + i);
    }
    vec_store(w + i, kLanes, tau * (even + odd));
  }
  add_multiple(w, -tau / 2 * dot(w, v, n), v, n);
  for (int64_t j = 0; j < n; j++) {
    double *row = s->a + j * stride;
    const double vj = v[j], wj = w[j];
    FOR_EACH_PADDED(i, n)
    vec_store(row + i, kLanes, load(row + i) - (vj * load(w + i) + wj * load(v + i)));
  }
}

static void tridiagonalise(const solver *s) {
  for (int64_t k = s->n - 1; k > 0; k--) {
    double *row = s->a + k * s->stride;
    s->diagonal[k] = row[k];
    s->off_diagonal[k - 1] = make_reflector(row, k, &s->taus[k]);
    if (s->taus[k] != 0) reflect_block(s, row, s->taus[k], k);
  }
  s->diagonal[0] = s->a[0];
}

// In this order, each reflector changes only a leading block of the product.
static void multiply_reflectors(const solver *s) {
  for (int64_t k = 0; k < s->n; k++) {
    const double *v = s->a + k * s->stride, tau = s->taus[k];
    s->vectors[k * s->stride + k] = 1;
    for (int64_t j = 0; j < k && tau != 0; j++) {
      double *row = s->vectors + j * s->stride;
      add_multiple(row, -tau * dot(row, v, k), v, k);
    }
  }
}

// ---- The QR algorithm ----

CMX_INLINE void rotate_vectors(const solver *s, int64_t k, double cosine, double sine) {
  const int64_t stride = s->stride;
  double *upper = s->vectors + k * stride, *lower = upper + stride;
  FOR_EACH_PADDED(i, stride) {
    const vec x = load(upper + i), y = load(lower + i);
    vec_store(upper + i, kLanes, cosine * x + sine * y);
    vec_store(lower + i, kLanes, cosine * y - sine * x);
  }
}

// Finds the rotation that maps (x, y) to (r, 0), and returns r.
CMX_INLINE double make_rotation(double x, double y, double *cosine, double *sine) {
  double squares = x * x + y * y, unit = 1;
  if (__builtin_expect(squares < 0x1p-900, false)) {  // the squares may have underflowed
    unit = y == 0 && x == 0 ? 0 : 0x1p-600;
    x = unit == 0 ? 1 : x * 0x1p600, y *= 0x1p600;
    squares = x * x + y * y;
  }
  const double r = sqrt(squares);
  *cosine = x / r, *sine = y / r;
  return r * unit;
}

// One step with Wilkinson's shift, which chases the bulge from `first` down to `last`.
static void sweep(const solver *s, int64_t first, int64_t last) {
  double *d = s->diagonal, *e = s->off_diagonal;
  const double half_gap = (d[last - 1] - d[last]) / 2, square = e[last - 1] * e[last - 1];
  const double shift =
      d[last] - square / (half_gap + copysign(sqrt(half_gap * half_gap + square), half_gap));
  double upper = d[first], between = e[first], x = upper - shift, bulge = between;
  for (int64_t k = first; k < last; k++) {
    double cosine = 1, sine = 0;
    const double r = make_rotation(x, bulge, &cosine, &sine), lower = d[k + 1];
    if (k > first) e[k - 1] = r;
    const double t = sine * (lower - upper) + cosine * (2 * between);
    d[k] = upper + sine * t, upper = lower - sine * t;
    x = cosine * t - between;
    bulge = sine * e[k + 1], between = cosine * e[k + 1];
    if (s->vectors != NULL) rotate_vectors(s, k, cosine, sine);
  }
  d[last] = upper, e[last - 1] = x;
}

static void swap(double *x, double *y, int64_t n) {
  for (int64_t i = 0; i < n; i++) {
    const double first = x[i];
    x[i] = y[i], y[i] = first;
  }
}

static void reverse_block(const solver *s, int64_t first, int64_t last) {
  for (; first < last; first++, last--) {
    swap(s->diagonal + first, s->diagonal + last, 1);
    swap(s->off_diagonal + first, s->off_diagonal + last - 1, 1);
    if (s->vectors != NULL)
      swap(s->vectors + first * s->stride, s->vectors + last * s->stride, s->n);
  }
}

// The test is relative to the two neighbours, so that small eigenvalues keep their accuracy.
CMX_INLINE bool is_negligible(const solver *s, int64_t k) {
  const double e = s->off_diagonal[k], tolerance = DBL_EPSILON * DBL_EPSILON / 4;
  return e * e <= tolerance * fabs(s->diagonal[k] * s->diagonal[k + 1]) + DBL_MIN;
}

// The block is scaled to about 1, so that no square overflows. It is reversed to have its larger
// end first, because a sweep from the smaller end would lose the shift in a graded matrix.
static bool diagonalise_block(const solver *s, int64_t first, int64_t last) {
  double *d = s->diagonal + first, *e = s->off_diagonal + first;
  const int64_t n = last - first + 1;
  const double factor = scale_towards(fmax(max_magnitude(d, n), max_magnitude(e, n - 1)), 0);
  scale(d, n, factor), scale(e, n - 1, factor);
  if (fabs(d[0]) < fabs(d[n - 1])) reverse_block(s, first, last);
  for (int64_t sweeps = 0; last > first;) {
    int64_t start = last;
    while (start > first && !is_negligible(s, start - 1)) start--;
    if (start > first) s->off_diagonal[start - 1] = 0;
    if (start == last) {
      last--;
    } else if (sweeps++ < kMaxSweepsPerValue * n) {
      sweep(s, start, last);
    } else {
      return false;
    }
  }
  scale(d, n, 1 / factor);
  return true;
}

static bool diagonalise(const solver *s) {
  for (int64_t first = 0, last = 0; first < s->n; first = ++last) {
    while (last + 1 < s->n && s->off_diagonal[last] != 0) last++;
    if (last > first && !diagonalise_block(s, first, last)) return false;
  }
  return true;
}

// ---- The task ----

// Reads the lower triangle, and returns the factor that it was scaled by. The factor leaves room
// for sums above the largest element, and the most room for small elements below it.
static double load_matrix(const solver *s, const cmx_view *m) {
  for (int64_t r = 0; r < s->n; r++) {
    const span row = span_of_row(m, r, 0);
    for (int64_t c = 0; c <= r; c++)
      s->a[r * s->stride + c] = s->a[c * s->stride + r] = span_element(row, c);
  }
  const double factor = scale_towards(max_magnitude(s->a, s->n * s->stride), 900);
  scale(s->a, s->n * s->stride, factor);
  return factor;
}

static void store_sorted(const solver *s, const cmx_factorise_task *task, double factor) {
  const double *d = s->diagonal;
  for (int64_t k = 0; k < s->n; k++) {
    int64_t rank = 0;
    for (int64_t j = 0; j < s->n; j++) rank += j < k ? d[j] <= d[k] : d[j] < d[k];
    cmx_view_set(&task->values, 0, rank, d[k] / factor);
    if (s->vectors == NULL) continue;
    const span row = span_of_row(&task->matrix, rank, 0);
    FOR_EACH_VECTOR(0, s->n, span_store(row, i, count, load(s->vectors + k * s->stride + i)););
  }
}

bool CMX_SIMD(small_eigen)(const cmx_factorise_task *task) {
  const int64_t n = task->matrix.rows, stride = cmx_round_up(n, kLanes);
  const bool has_vectors = task->form == kCmxEigenvectors;
  const int64_t bytes = (4 + (1 + has_vectors) * n) * stride * (int64_t)sizeof(double);
  char *aligned = NULL;
  void *allocation = cmx_host_allocate(bytes, true, &aligned);
  if (allocation == NULL) return false;
  double *lines = (double *)aligned, *a = lines + 4 * stride;
  const solver s = {n,
                    stride,
                    a,
                    has_vectors ? a + n * stride : NULL,
                    lines,
                    lines + stride,
                    lines + 2 * stride,
                    lines + 3 * stride};
  const double factor = load_matrix(&s, &task->matrix);
  tridiagonalise(&s);
  if (has_vectors) multiply_reflectors(&s);
  const bool converged = diagonalise(&s);
  if (converged) store_sorted(&s, task, factor);
  cmx_host_release(allocation, bytes);
  return converged;
}

#else

// Double costs little more at these sizes, where most of the time is the latency of scalar steps.
bool CMX_SIMD(small_eigen)(const cmx_factorise_task *task) {
  return cmx_kernels_for(kCuDouble)->small_eigen(task);
}

#endif
