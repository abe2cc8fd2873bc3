// Computes the tables of an FFT's plan, and keeps the plans of the common lengths.
#include <stdatomic.h>

#include "base/host-pool.h"
#include "matrix/simd/fft/passes.h"

// Computes exp(-2 pi i k / n). The nearest quarter turn is taken off in integers, because the
// rounding error of a large angle would be several ulp of the result.
static void compute_root(int64_t k, int64_t n, double *sine, double *cosine) {
  const int64_t quarters = (8 * k + n) / (2 * n);
  sincos(-M_PI_2 * (double)(4 * k - quarters * n) / (double)n, sine, cosine);
  for (int64_t q = 0; q < quarters; q++) {
    const double turned = *sine;
    *sine = -*cosine, *cosine = turned;
  }
}

// to[k] = exp(-2 pi i k / n) for k below `count`. Each root is the product of two others in double,
// which is much faster than calling sincos.
static void compute_roots(planes to, int64_t count, int64_t n) {
  enum { kMaxFine = 64 };
  const int64_t block = cmx_min(count, count <= 1024 ? 16 : kMaxFine);
  double sines[kMaxFine], cosines[kMaxFine], sine = 0, cosine = 0;
  for (int64_t j = 0; j < block; j++) compute_root(j, n, &sines[j], &cosines[j]);
  for (int64_t first = 0; first < count; first += block) {
    compute_root(first, n, &sine, &cosine);
    for (int64_t j = 0; j < cmx_min(block, count - first); j++) {
      to.re[first + j] = (real)(cosine * cosines[j] - sine * sines[j]);
      to.im[first + j] = (real)(sine * cosines[j] + cosine * sines[j]);
    }
  }
}

// Returns 0 if n has no factor that is small enough.
static int radix_for(int64_t n) {
  if (kHasRadix16 && (n % 128 == 0 || n % 32 == 16)) return 16;
  if (n % 2 == 0) return n % 8 == 0 && n % 32 != 16 ? 8 : n % 4 == 0 ? 4 : 2;
  for (int radix = 3; radix <= kMaxRadix; radix += 2) {
    if (n % radix == 0) return radix;
  }
  return 0;
}

int64_t CMX_SIMD(fft_padded_length)(int64_t n) {
  int64_t left = n, padded = 1;
  while (left > 1 && radix_for(left) > 0) left /= radix_for(left);
  while (left > 1 && padded < 2 * n - 1) padded *= 2;
  return left > 1 ? padded : n;
}

static void choose_radices(fft_plan *plan) {
  uint8_t *radix = plan->radices;
  for (int64_t left = plan->padded; left > 1; left /= *radix++) *radix = (uint8_t)radix_for(left);
}

// A pass is contiguous as long as that fills more lanes than interleaving would.
static void plan_contiguous_passes(fft_plan *plan) {
  for (int64_t run = 1, left = plan->padded; run < kLanes && left > 1; plan->contiguous_passes++) {
    const int radix = plan->radices[plan->contiguous_passes];
    const int64_t rest = left / radix;
    if (rest <= run) return;
    const planes to = contiguous_twiddles(plan, left);
    for (int64_t k = 1; k < radix; k++) {
      for (int64_t p = 0; p < rest; p++) {
        to.re[(k - 1) * rest + p] = plan->roots.re[p * k * run];
        to.im[(k - 1) * rest + p] = plan->roots.im[p * k * run];
      }
    }
    run *= radix, left = rest;
  }
}

static void compute_convolution(const fft_plan *plan, planes spare) {
  const int64_t n = plan->n, padded = plan->padded;
  planes filter = plan->filter;
  clear_points(filter, 0, padded);
  for (int64_t k = 0; k < n; k++) {
    double sine = 0, cosine = 0;
    sincos(M_PI * (double)(k * k % (2 * n)) / (double)n, &sine, &cosine);
    plan->chirp.re[k] = (real)cosine, plan->chirp.im[k] = (real)-sine;
    filter.re[k] = filter.re[(padded - k) % padded] = (real)(cosine / (double)padded);
    filter.im[k] = filter.im[(padded - k) % padded] = (real)(sine / (double)padded);
  }
  CMX_SIMD(fft_padded)(plan, 1, &filter, &spare);
  memmove(plan->filter.re, filter.re, (size_t)padded * sizeof(real));
  memmove(plan->filter.im, filter.im, (size_t)padded * sizeof(real));
}

// Returns NULL if there is no memory. The plan and its tables are one allocation.
static fft_plan *make_plan(int64_t n, bool for_one_sequence, bool for_reals) {
  const int64_t padded = CMX_SIMD(fft_padded_length)(n), convolved = padded > n ? padded : 0;
  const int64_t twiddled = for_one_sequence ? padded : 0;
  const int64_t halves = for_reals ? n / 2 + 1 : 0;
  const int64_t header = cmx_round_up(sizeof(fft_plan), kCmxHostAlignment);
  const int64_t reals = 2 * (plane_size(padded) + plane_size(twiddled) + plane_size(halves) +
                             3 * plane_size(convolved));
  const int64_t bytes = header + reals * (int64_t)sizeof(real);
  char *aligned = NULL;
  void *allocation = cmx_host_allocate(bytes, false, &aligned);
  if (allocation == NULL) return NULL;
  fft_plan *plan = (fft_plan *)aligned;
  real *memory = (real *)(aligned + header);
  *plan = (fft_plan){n, padded, .allocation = allocation, .bytes = bytes};
  choose_radices(plan);
  plan->roots = take_planes(&memory, padded);
  compute_roots(plan->roots, padded, padded);
  if (twiddled > 0) {
    plan->twiddles = take_planes(&memory, twiddled);
    plan_contiguous_passes(plan);
  }
  if (halves > 0) {
    plan->half_roots = take_planes(&memory, halves);
    compute_roots(plan->half_roots, halves, 2 * n);
  }
  if (convolved > 0) {
    plan->chirp = take_planes(&memory, convolved);
    plan->filter = take_planes(&memory, convolved);
    compute_convolution(plan, take_planes(&memory, convolved));
  }
  return plan;
}

// The tables cost more than one short transform, so some plans are kept for the life of the
// process: one for each of the shorter powers of two, and one for each of the first few other
// lengths that are used. They are never changed, so all threads share them without a lock.
enum { kMaxKeptExponent = 14, kKeptOthers = 16, kMaxKeptOther = 1 << 12 };

typedef struct {
  fft_plan *_Atomic plan;
  void *volatile allocation;  // so that a leak checker finds a pointer to the block's start
} kept_plan;

// Returns the entry that has the plan for n, or else an empty one that may take it, or else NULL.
static kept_plan *entry_for(int64_t n) {
  static kept_plan powers[kMaxKeptExponent + 1], others[kKeptOthers];
  if ((n & (n - 1)) == 0)
    return n <= 1 << kMaxKeptExponent ? &powers[__builtin_ctzll((uint64_t)n)] : NULL;
  for (kept_plan *entry = others; entry < others + kKeptOthers && n <= kMaxKeptOther; entry++) {
    const fft_plan *plan = entry->plan;
    if (plan == NULL || plan->n == n) return entry;
  }
  return NULL;
}

const fft_plan *CMX_SIMD(fft_acquire_plan)(int64_t n, bool for_one_sequence, bool for_reals) {
  kept_plan *entry = entry_for(n);
  if (entry == NULL) return make_plan(n, for_one_sequence, for_reals);
  fft_plan *earlier = entry->plan;
  if (earlier != NULL && earlier->n == n) return earlier;
  fft_plan *plan = make_plan(n, true, true);
  if (plan == NULL || earlier != NULL) return plan;
  plan->is_kept = true;
  if (atomic_compare_exchange_strong(&entry->plan, &earlier, plan)) {
    entry->allocation = plan->allocation;
  } else {
    plan->is_kept = false;  // another thread took the entry
  }
  return plan;
}

void CMX_SIMD(fft_release_plan)(const fft_plan *plan) {
  if (!plan->is_kept) cmx_host_release(plan->allocation, plan->bytes);
}
