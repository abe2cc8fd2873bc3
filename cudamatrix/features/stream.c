// Computes features online, from an utterance that arrives in pieces. The stream keeps the samples
// that later frames will need.
#include "cudamatrix/features/features.h"

// Fills *features and *after, which start empty.
static CuStatus advance(CuFeatureStream *after, CuMatrix *features, const CuFeatureStream *s,
                        CuVector piece, bool is_last, const CuFeatureComputer *c) {
  const CuVector kept = s->private_kept;
  const int64_t origin = s->samples - kept.dim, samples = s->samples + piece.dim,
                in_all = CuFeatureComputer_NumFrames(c, samples),
                frames = is_last ? in_all : cmx_min(in_all, cmx_whole_frames(c, samples));
  if (frames < s->frames || cmx_max(0, cmx_frame_start(c, s->frames)) < origin)
    return cmx_fail(kCuErrorArgument, "the stream was begun with another computer");
  CuVector joined;
  CMX_TRY(cmx_join_samples(&joined, kept, piece, c->device));
  CMX_TRY(CuMatrix_InitOn(features, frames - s->frames, c->dim, kCuFloat, c->device, kCuUndefined));
  CMX_TRY(cmx_compute_frames(*features, joined, cmx_frame_start(c, s->frames) - origin, c));
  if (is_last) return kCuOk;

  // Reflection at the end of the signal can reach one sample before a frame's start.
  const int64_t needed = samples - cmx_clamp(cmx_frame_start(c, frames) - 1, origin, samples);
  after->samples = samples, after->frames = frames;
  return cmx_keep_last(&after->private_kept, joined, needed);
}

static CuStatus release(CuFeatureStream *s) {
  CMX_TRY(cmx_require_pointer(s, "stream"));
  CMX_TRY(CuVector_Free(&s->private_kept));
  *s = (CuFeatureStream){0};
  return kCuOk;
}

static CuStatus accept(CuFeatureStream *s, CuMatrix *features, CuVector piece, bool is_last,
                       const CuFeatureComputer *c) {
  CMX_TRY(cmx_require_pointer(s, "stream"));
  CMX_TRY(cmx_require_pointer(features, "features"));
  CMX_TRY(cmx_check_samples(piece, c));
  if (cmx_is_whisper(&c->private_options))
    return cmx_fail(kCuErrorArgument, "Whisper's features cannot be streamed");
  CMX_TRY(cmx_require_eager("a stream of features"));
  const cmx_view old = cmx_matrix("features", features);
  CMX_TRY(cmx_check_owner(&old));
  CuFeatureStream other = {0};
  CuMatrix made = {0};
  const CuStatus status = advance(&other, &made, s, piece, is_last, c);
  if (status == kCuOk) {
    CuMatrix_Swap(features, &made);
    CuVector_Swap(&s->private_kept, &other.private_kept);
    s->samples = other.samples, s->frames = other.frames;
  }
  CuMatrix_Free(&made);
  release(&other);
  return status;
}

CuStatus CuFeatureStream_Accept(CuFeatureStream *stream, CuMatrix *features, CuVector samples,
                                bool is_last, const CuFeatureComputer *computer) {
  return CMX_COMPOSE(accept(stream, features, samples, is_last, computer),
                     AS(kCmxAnyType, VEC(samples), ""));
}

CuStatus CuFeatureStream_Free(CuFeatureStream *stream) {
  return CMX_COMPOSE(release(stream), kCmxNoArguments);
}
