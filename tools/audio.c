// Decodes the files of a stream, one after another, with libsndfile.
#include "tools/audio.h"

#include <ctype.h>
#include <math.h>
#include <sndfile.h>
#include <stdlib.h>
#include <string.h>

#include "tools/audio-containers.h"

// ---- A scanned file, presented through libsndfile's virtual I/O ----

typedef struct {
  const uint8_t *header, *body;
  sf_count_t header_size, size, at;
} virtual_file;

static sf_count_t length_of(void *file) { return ((virtual_file *)file)->size; }
static sf_count_t tell(void *file) { return ((virtual_file *)file)->at; }

static sf_count_t seek(sf_count_t offset, int whence, void *file) {
  virtual_file *v = file;
  const sf_count_t origin = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? v->at : v->size;
  if (offset < -origin || offset > SF_COUNT_MAX - origin) return -1;
  return v->at = origin + offset;
}

static sf_count_t read_from(void *to, sf_count_t count, void *file) {
  virtual_file *v = file;
  sf_count_t done = 0;
  while (done < count && v->at < v->size) {
    const bool in_header = v->at < v->header_size;
    const sf_count_t left = (in_header ? v->header_size : v->size) - v->at,
                     n = left < count - done ? left : count - done;
    memcpy((char *)to + done, in_header ? v->header + v->at : v->body + (v->at - v->header_size),
           (size_t)n);
    done += n, v->at += n;
  }
  return done;
}

// ---- Samples ----

// Rescales floats from libsndfile's full scale of 1 to that of int16. Some programs save samples
// that are already on the scale of int16 in a float or 32-bit file, so the peak is checked first.
static CuStatus scale(CuTokenReader *in, audio *a, float *x, int64_t count, int encoding) {
  const float full_scale = 1 << 15, headroom = 64;
  float peak = 0;
  bool are_finite = true, are_whole = true;
  for (int64_t i = 0; i < count; i++) {
    are_finite &= isfinite(x[i]);
    are_whole = are_whole && x[i] == truncf(x[i]);
    peak = fabsf(x[i]) > peak ? fabsf(x[i]) : peak;
  }
  if (!are_finite) return CuTokenReader_Refuse(in, "the audio has NaN or infinite samples");
  if (are_whole && peak > 1 && peak <= full_scale) return kCuOk;
  if (peak > headroom) {
    return CuTokenReader_Refuse(
        in, "the float samples reach %g, but full scale is 1: they were saved on another scale",
        peak);
  }
  if (encoding == SF_FORMAT_PCM_32 && peak > 0 && peak <= 0x1p-16)
    return CuTokenReader_Refuse(in, "the 32-bit samples were saved on the scale of 16-bit ones");
  if (encoding == SF_FORMAT_PCM_32 && peak > 0 && peak <= 0x1p-8)
    a->warning = "its 32-bit samples are very quiet, and may be on the scale of 24-bit ones";
  return CuVector_Scale(CuVector_Wrap(x, count, 1, kCuFloat, kCuHost), full_scale);
}

// Decodes up to `frames` into the space after the samples that are already decoded.
static sf_count_t read_frames(SNDFILE *sound, audio *a, sf_count_t frames, size_t frame_size) {
  void *to = bytes_reserve(&a->decoded, (size_t)frames * frame_size);
  return a->samples.dtype == kCuInt16 ? sf_readf_short(sound, to, frames)
                                      : sf_readf_float(sound, to, frames);
}

static CuStatus append_samples(CuTokenReader *in, audio *a, SNDFILE *sound, const SF_INFO *info,
                               const audio_file *f) {
  enum { kBlockSamples = 1 << 16, kMaxRate = 2000000 };
  const int encoding = info->format & SF_FORMAT_SUBMASK;
  const CuDtype t = encoding == SF_FORMAT_PCM_16 ? kCuInt16 : kCuFloat;
  if (info->samplerate > kMaxRate)
    return CuTokenReader_Refuse(in, "the header gives a rate of %d Hz", info->samplerate);
  if (a->rate != 0 &&
      (a->rate != info->samplerate || a->samples.cols != info->channels || a->samples.dtype != t))
    return CuTokenReader_Refuse(in,
                                "files of different rates, channels or sample types are joined");
  a->rate = info->samplerate, a->samples.dtype = t;

  const size_t frame_size = (size_t)(info->channels * CuDtype_Size(t)), start = a->decoded.size;
  if (f->lead_in > 0) read_frames(sound, a, f->lead_in, frame_size);
  int64_t frames = 0;
  for (sf_count_t got = 1; got > 0 && sf_error(sound) == SF_ERR_NO_ERROR; frames += got) {
    got = read_frames(sound, a, kBlockSamples / info->channels + 1, frame_size);
    a->decoded.size += (size_t)got * frame_size;
  }
  if (frames < (f->min_frames >= 0 ? f->min_frames : info->frames))
    return CuTokenReader_Refuse(in, "the %s is cut short or damaged", f->container->name);
  if (sf_error(sound) != SF_ERR_NO_ERROR)
    return CuTokenReader_Refuse(in, "the %s is damaged: %s", f->container->name,
                                sf_strerror(sound));
  a->samples = CuMatrix_Wrap(a->decoded.data, (int64_t)(a->decoded.size / frame_size),
                             info->channels, info->channels, t, kCuHost);
  if (t == kCuInt16) return kCuOk;
  return scale(in, a, (float *)(a->decoded.data + start), frames * info->channels, encoding);
}

static CuStatus decode(source *s, audio *a, const audio_file *f) {
  virtual_file file = {f->header->data, source_at(s, f->body), (sf_count_t)f->header->size,
                       .size = (sf_count_t)(f->header->size + f->body_end - f->body)};
  SF_INFO info = {0};
  SNDFILE *sound = sf_open_virtual(&(SF_VIRTUAL_IO){length_of, seek, read_from, NULL, tell},
                                   SFM_READ, &info, &file);
  if (sound == NULL) {
    char what[256];
    snprintf(what, sizeof what, "libsndfile cannot decode this %s (%s)", f->container->name,
             sf_strerror(NULL));
    return refuse_format(s, what);
  }
  const CuStatus status = append_samples(s->in, a, sound, &info, f);
  sf_close(sound);
  return status;
}

// ---- The stream ----

// Whether only zeros and text are left, such as a program's padding or its last message.
static bool has_no_more_audio(source *s, size_t at) {
  for (; source_has(s, at + 1); at++) {
    const uint8_t c = *source_at(s, at);
    if (c != 0 && !isprint(c) && !isspace(c)) return false;
  }
  return true;
}

CuStatus audio_read(CuTokenReader *in, void *recording) {
  audio *a = recording;
  a->rate = 0, a->warning = NULL, a->encoded.size = a->decoded.size = 0;
  source s = {in, &a->encoded, a->in_archive, .has_ended = false};
  audio_file f = {.start = skip_tags(&s, 0)};
  f.container = container_at(&s, f.start);
  if (a->in_archive && (f.container == NULL || f.container->scan != scan_wave))
    return CuTokenReader_Refuse(in, "audio in an archive must be WAV");
  if (f.container == NULL) return refuse_format(&s, "the audio's format is unknown");
  while (f.container != NULL) {
    f.header = &a->header, f.header->size = 0, f.min_frames = -1;
    CuStatus status = f.container->scan(&s, &f);
    if (status == kCuOk) status = decode(&s, a, &f);
    if (status != kCuOk) return status;
    f = (audio_file){.start = skip_tags(&s, f.end)};
    f.container = container_at(&s, f.start);
  }
  if (has_no_more_audio(&s, f.start)) return kCuOk;
  return CuTokenReader_Refuse(
      in,
      "%zu bytes after the audio are neither tags nor another file: it is damaged, or its "
      "header gives too short a length",
      source_read_all(&s) - f.start);
}

void audio_free(audio *recording) {
  free(recording->encoded.data);
  free(recording->header.data);
  free(recording->decoded.data);
}
