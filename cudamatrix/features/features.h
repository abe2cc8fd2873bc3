// The parts that feature extraction and resampling share.
#pragma once

#include "cudamatrix/ops/compose.h"

// A feature computer's tables. The filters and the cosines are the weights of kCmxBands. Each band
// is a row on the host, and a column on a GPU, where adjacent threads take adjacent bands.
enum { kCmxWindowTable, kCmxFilterTable, kCmxRangeTable, kCmxCosineTable, kCmxReversalTable };

static inline CuTranspose cmx_band_layout(CuDevice d) {
  return d == kCuHost ? kCuNoTrans : kCuTrans;
}

// Returns how many floats to process at a time: few enough for a CPU's cache, or enough to amortise
// a GPU's launches.
static inline int64_t cmx_block_floats(CuDevice d) { return d == kCuHost ? 1 << 16 : 1 << 23; }

// Creates *kept on a device, as a copy of m or of its transpose.
CuStatus cmx_keep_table(CuMatrix *kept, CuMatrix m, CuTranspose t, CuDevice d);

// ---- Samples ----

static inline CuVector cmx_temporary_samples(CuDevice d, int64_t count) {
  return CuMatrix_Row(cmx_temporary_on(d, 1, count, kCuFloat), 0);
}

// Checks that a table is live, and that the samples are float or int16 on its device.
CuStatus cmx_check_audio(cmx_view samples, cmx_view table);

// Sets *joined to a temporary with the samples that a stream has kept, followed by its next piece.
CuStatus cmx_join_samples(CuVector *joined, CuVector kept, CuVector piece, CuDevice d);

// Creates *kept as a copy of the last `count` samples.
CuStatus cmx_keep_last(CuVector *kept, CuVector samples, int64_t count);

// ---- Frames ----

static inline bool cmx_is_whisper(const CuFeatureOptions *o) {
  return o->kind == kCuFeaturesWhisper;
}

static inline int64_t cmx_half_frame(const CuFeatureComputer *c) { return c->frame_length / 2; }

// Returns the length of the FFT.
static inline int64_t cmx_padded_length(const CuFeatureComputer *c) {
  int64_t n = c->private_options.round_to_power_of_two ? 2 : c->frame_length;
  while (n < c->frame_length) n *= 2;
  return n;
}

// Returns the sample at which a frame starts. It is negative if the frame reflects the signal's
// start.
static inline int64_t cmx_frame_start(const CuFeatureComputer *c, int64_t frame) {
  return frame * c->frame_shift +
         (c->private_options.snip_edges ? 0 : c->frame_shift / 2 - c->frame_length / 2);
}

// Returns how many frames end within the first `samples` samples.
static inline int64_t cmx_whole_frames(const CuFeatureComputer *c, int64_t samples) {
  const int64_t first_end = cmx_frame_start(c, 0) + c->frame_length;
  return samples < first_end ? 0 : 1 + (samples - first_end) / c->frame_shift;
}

// Checks that a computer is initialised and not freed, and that it accepts the samples.
CuStatus cmx_check_samples(CuVector samples, const CuFeatureComputer *c);

// Computes the features of consecutive frames, starting at sample `first`. Call it inside
// CMX_COMPOSE.
CuStatus cmx_compute_frames(CuMatrix features, CuVector samples, int64_t first,
                            const CuFeatureComputer *c);
