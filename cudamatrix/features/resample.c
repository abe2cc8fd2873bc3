// A polyphase resampler. The filter repeats after a period, which is a whole number of samples at
// both rates. The input is viewed as one overlapping row for each period. The output is then
// kCmxBands of that view, with one band for each phase of the filter.
#include <inttypes.h>

#include "cudamatrix/features/features.h"

enum { kDefaultZeros = 6, kMaxWeights = 1 << 25 };
enum { kWarp = 32 };  // also a multiple of every CPU's SIMD width

// ---- Positions ----

static int64_t output_period(const CuResampler *r) { return r->private_ranges.rows; }

static int64_t input_period(const CuResampler *r) {
  return output_period(r) * r->input_rate / r->output_rate;
}

typedef struct {
  int64_t first, end;
} span;

// The time of an output sample of the first period, in input samples.
static double centre_of(const CuResampler *r, int64_t phase) {
  return (double)(phase * r->input_rate) / (double)r->output_rate;
}

// The input samples under the filter of output sample n. Some may lie outside the signal.
static span support_of(const CuResampler *r, int64_t n) {
  const int64_t start = n / output_period(r) * input_period(r);
  const double centre = centre_of(r, n % output_period(r));
  return (span){start + (int64_t)floor(centre - r->private_half_width) + 1,
                start + (int64_t)ceil(centre + r->private_half_width)};
}

int64_t CuResampler_NumSamples(const CuResampler *resampler, int64_t samples) {
  if (resampler == NULL || resampler->input_rate == 0 || samples <= 0) return 0;
  const int64_t in = resampler->input_rate, out = resampler->output_rate;
  if (samples / in >= INT64_MAX / out) return INT64_MAX;
  return samples / in * out + cmx_ceil_div(samples % in * out, in);
}

// ---- The filter ----

// A Hann-windowed sinc, at x input samples from its centre. The cutoff is in cycles per sample.
static double weight_at(double x, double cutoff, double half_width) {
  const double window = 0.5 + 0.5 * cos(M_PI * x / half_width);
  return window * (x == 0 ? 2 * cutoff : sin(2 * M_PI * cutoff * x) / (M_PI * x));
}

// A short period is repeated until its phases fill whole SIMD vectors and warps.
static int64_t count_phases(const CuResampler *r, double taps) {
  enum { kCachedWeights = 1 << 13 };
  int64_t phases = r->output_rate / cmx_gcd(r->input_rate, r->output_rate);
  while (phases % kWarp != 0 && 2 * (double)phases * taps <= kCachedWeights) phases *= 2;
  return phases;
}

static CuStatus make_filter(CuResampler *r, double cutoff, int64_t phases, int64_t taps) {
  const CuMatrix ranges = cmx_temporary_on(kCuHost, phases, 2, kCuInt32),
                 weights = cmx_temporary_on(kCuHost, phases, taps, kCuFloat);
  CMX_TRY(cmx_prepare_host_access());
  // This comes first, because support_of takes the period from its number of rows.
  CMX_TRY(CuMatrix_InitOn(&r->private_ranges, phases, 2, kCuInt32, r->device, kCuUndefined));
  int32_t(*range)[2] = ranges.data;
  const int64_t origin = support_of(r, 0).first;
  for (int64_t j = 0; j < phases; j++) {
    const span s = support_of(r, j);
    range[j][0] = (int32_t)(s.first - origin), range[j][1] = (int32_t)(s.end - origin);
    float *row = (float *)weights.data + j * weights.stride;
    for (int64_t k = 0; k < taps; k++) {
      const double x = (double)(s.first + k) - centre_of(r, j);
      row[k] = s.first + k < s.end ? (float)weight_at(x, cutoff, r->private_half_width) : 0;
    }
  }
  CMX_TRY(CuMatrix_CopyFromMat(r->private_ranges, ranges, kCuNoTrans));
  return cmx_keep_table(&r->private_weights, weights, cmx_band_layout(r->device), r->device);
}

static CuStatus fill(CuResampler *r, const CuResamplerOptions *given) {
  const CuResamplerOptions o = given != NULL ? *given : (CuResamplerOptions){0};
  const int64_t lower = cmx_min(r->input_rate, r->output_rate);
  if (lower < 1 || cmx_max(r->input_rate, r->output_rate) > INT32_MAX)
    return cmx_fail(kCuErrorArgument, "each rate must be from 1 to 2^31 - 1");
  const double nyquist = (double)lower / 2;
  if (!(o.filter_cutoff >= 0 && o.filter_cutoff <= nyquist))
    return cmx_fail(kCuErrorArgument, "filter_cutoff must be from 0 to half of the lower rate");
  if (o.num_zeros < 0) return cmx_fail(kCuErrorArgument, "num_zeros must not be negative");

  const double cutoff =
      (o.filter_cutoff != 0 ? o.filter_cutoff : 0.99 * nyquist) / (double)r->input_rate;
  r->private_half_width = (double)(o.num_zeros != 0 ? o.num_zeros : kDefaultZeros) / (2 * cutoff);
  const double taps = ceil(2 * r->private_half_width) + 1;  // one spare, for rounding
  const int64_t phases = count_phases(r, taps);
  if ((double)phases * taps > kMaxWeights) {
    return cmx_fail(kCuErrorArgument,
                    "the filter from %" PRId64 " to %" PRId64 " Hz would have over 2^25 weights",
                    r->input_rate, r->output_rate);
  }
  return make_filter(r, cutoff, phases, (int64_t)taps);
}

static CuStatus release(CuResampler *r) {
  CMX_TRY(cmx_require_pointer(r, "resampler"));
  CMX_TRY(CuMatrix_Free(&r->private_weights));
  CMX_TRY(CuMatrix_Free(&r->private_ranges));
  *r = (CuResampler){0};
  return kCuOk;
}

static CuStatus create(CuResampler *r, int64_t input_rate, int64_t output_rate,
                       const CuResamplerOptions *options, CuDevice d) {
  CMX_TRY(cmx_require_pointer(r, "resampler"));
  *r = (CuResampler){.input_rate = input_rate, .output_rate = output_rate, .device = d};
  const CuStatus status = fill(r, options);
  if (status != kCuOk) release(r);
  return status;
}

CuStatus CuResampler_Init(CuResampler *resampler, int64_t input_rate, int64_t output_rate,
                          const CuResamplerOptions *options, CuDevice d) {
  return CMX_COMPOSE(create(resampler, input_rate, output_rate, options, d), kCmxNoArguments);
}

CuStatus CuResampler_Free(CuResampler *resampler) {
  return CMX_COMPOSE(release(resampler), kCmxNoArguments);
}

// ---- Filtering ----

// Part of a signal, starting at sample number `first`.
typedef struct {
  CuVector samples;
  int64_t first;
} excerpt;

static CuVector part_of(excerpt e, int64_t first, int64_t end) {
  return CuVector_Range(e.samples, first - e.first, end - first);
}

// Copies the samples that are wanted, with zeros for those that `from` lacks.
static CuStatus copy_padded(excerpt to, excerpt from, span wanted) {
  const int64_t first = cmx_max(wanted.first, from.first),
                end = cmx_min(wanted.end, from.first + from.samples.dim);
  if (first > wanted.first) CMX_TRY(CuVector_SetZero(part_of(to, wanted.first, first)));
  if (end < wanted.end) CMX_TRY(CuVector_SetZero(part_of(to, end, wanted.end)));
  return CuVector_CopyFromVec(part_of(to, first, end), part_of(from, first, end));
}

static cmx_view as_rows(cmx_view v, int64_t rows, int64_t cols, int64_t row_step) {
  v.rows = rows, v.cols = cols, v.row_step = row_step, v.flags &= ~(uint32_t)kCmxVector;
  return v;
}

// The output is contiguous, and is either whole periods or a part of one.
static CuStatus filter_block(excerpt output, excerpt input, CuVector scratch,
                             const CuResampler *r) {
  const int64_t phase = output.first % output_period(r), count = output.samples.dim,
                cols = cmx_min(count, output_period(r));
  const excerpt padded = {scratch, support_of(r, output.first - phase).first};
  CMX_TRY(copy_padded(
      padded, input,
      (span){support_of(r, output.first).first, support_of(r, output.first + count - 1).end}));

  const int64_t rows = count / cols,
                row_length = support_of(r, phase + cols - 1).end - support_of(r, 0).first;
  cmx_bands_task task = {
      .out = as_rows(cmx_vector("output", &output.samples), rows, cols, cols),
      .in = as_rows(VEC(scratch), rows, row_length, input_period(r)),
      .weights = cmx_matrix_op("resampler", &r->private_weights, cmx_band_layout(r->device)),
      .ranges = cmx_matrix("resampler", &r->private_ranges)};
  CMX_TRY(cmx_slice(&task.weights, phase, cols, 0, task.weights.cols));
  CMX_TRY(cmx_slice(&task.ranges, phase, cols, 0, 2));
  return cmx_execute(&task);
}

// Goes through the output in blocks whose input stays in the cache.
static CuStatus filter(excerpt output, excerpt input, const CuResampler *r) {
  const int64_t period = output_period(r), end = output.first + output.samples.dim,
                fitting = cmx_ceil_div(cmx_block_floats(r->device), input_period(r)),
                max_periods = fitting < kWarp ? fitting : fitting / kWarp * kWarp,
                block = period * cmx_clamp(output.samples.dim / period, 1, max_periods),
                reach = support_of(r, block - 1).end - support_of(r, 0).first;
  const bool is_strided = output.samples.stride != 1;
  const CuVector scratch = cmx_temporary_samples(r->device, reach),
                 contiguous = cmx_temporary_samples(r->device, is_strided ? block : 0);
  CMX_TRY(cmx_composite_status());
  for (int64_t n = output.first, count; n < end; n += count) {
    count = n % period == 0 && end - n >= period ? cmx_min(block, (end - n) / period * period)
                                                 : cmx_min(end - n, period - n % period);
    const CuVector part = part_of(output, n, n + count),
                   target = is_strided ? CuVector_Range(contiguous, 0, count) : part;
    CMX_TRY(filter_block((excerpt){target, n}, input, scratch, r));
    if (is_strided) CMX_TRY(CuVector_CopyFromVec(part, target));
  }
  return kCuOk;
}

static CuStatus check_input(CuVector input, const CuResampler *r) {
  CMX_TRY(cmx_require_pointer(r, "resampler"));
  if (r->input_rate == 0)
    return cmx_fail(kCuErrorArgument, "the resampler has not been initialised");
  return cmx_check_audio(VEC(input), cmx_matrix("resampler", &r->private_weights));
}

static CuStatus resample(CuVector output, CuVector input, const CuResampler *r) {
  CMX_TRY(check_input(input, r));
  if (output.dtype != kCuFloat) return cmx_fail(kCuErrorType, "output must be float");
  if (output.dim != CuResampler_NumSamples(r, input.dim))
    return cmx_fail(kCuErrorShape, "the length of output must be CuResampler_NumSamples");
  return filter((excerpt){output, 0}, (excerpt){input, 0}, r);
}

CuStatus CuVector_Resample(CuVector output, CuVector input, const CuResampler *resampler) {
  return CMX_COMPOSE(resample(output, input, resampler), OUT(VEC(output), ""),
                     AS(kCmxAnyType, VEC(input), ""));
}

// ---- Streams ----

// Returns how many output samples depend only on the first `samples` input samples.
static int64_t count_complete(const CuResampler *r, int64_t samples) {
  int64_t low = 0, high = CuResampler_NumSamples(r, samples);
  while (low < high) {
    const int64_t middle = low + (high - low) / 2;
    if (support_of(r, middle).end <= samples) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// Fills *output and *after, which start empty.
static CuStatus advance(CuResampleStream *after, CuVector *output, const CuResampleStream *s,
                        CuVector piece, bool is_last, const CuResampler *r) {
  if (s->output_samples != count_complete(r, s->input_samples))
    return cmx_fail(kCuErrorArgument, "the stream was begun with another resampler");
  const int64_t taken = s->input_samples + piece.dim,
                given = is_last ? CuResampler_NumSamples(r, taken) : count_complete(r, taken);
  excerpt input = {.first = s->input_samples - s->private_kept.dim};
  CMX_TRY(cmx_join_samples(&input.samples, s->private_kept, piece, r->device));
  CMX_TRY(CuVector_InitOn(output, given - s->output_samples, kCuFloat, r->device, kCuUndefined));
  CMX_TRY(filter((excerpt){*output, s->output_samples}, input, r));
  if (is_last) return kCuOk;
  after->input_samples = taken, after->output_samples = given;
  return cmx_keep_last(&after->private_kept, input.samples,
                       taken - cmx_clamp(support_of(r, given).first, input.first, taken));
}

static CuStatus release_stream(CuResampleStream *s) {
  CMX_TRY(cmx_require_pointer(s, "stream"));
  CMX_TRY(CuVector_Free(&s->private_kept));
  *s = (CuResampleStream){0};
  return kCuOk;
}

static CuStatus accept(CuResampleStream *s, CuVector *output, CuVector piece, bool is_last,
                       const CuResampler *r) {
  CMX_TRY(cmx_require_pointer(s, "stream"));
  CMX_TRY(cmx_require_pointer(output, "output"));
  CMX_TRY(check_input(piece, r));
  CMX_TRY(cmx_require_eager("resampling a stream"));
  const cmx_view old = cmx_vector("output", output);
  CMX_TRY(cmx_check_owner(&old));
  CuResampleStream after = {0};
  CuVector made = {0};
  const CuStatus status = advance(&after, &made, s, piece, is_last, r);
  if (status == kCuOk) {
    CuVector_Swap(output, &made);
    CuVector_Swap(&s->private_kept, &after.private_kept);
    s->input_samples = after.input_samples, s->output_samples = after.output_samples;
  }
  CuVector_Free(&made);
  release_stream(&after);
  return status;
}

CuStatus CuResampleStream_Accept(CuResampleStream *stream, CuVector *output, CuVector input,
                                 bool is_last, const CuResampler *resampler) {
  return CMX_COMPOSE(accept(stream, output, input, is_last, resampler),
                     AS(kCmxAnyType, VEC(input), ""));
}

CuStatus CuResampleStream_Free(CuResampleStream *stream) {
  return CMX_COMPOSE(release_stream(stream), kCmxNoArguments);
}
