// Decodes the files of a stream, one after another, with libsndfile.
#include "tools/audio.h"

#include <ctype.h>
#include <math.h>
#include <sndfile.h>
#include <stdlib.h>
#include <string.h>

#include "tools/audio-containers.h"
#include "tools/program.h"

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

// One file of a recording. `header` is an offset in part_headers, and `body` in the encoded audio.
typedef struct {
  size_t header, header_size, body, body_end;
  int64_t lead_in;
  float gain;  // takes float samples to the scale of int16
} part;

typedef struct audio_decoder {
  virtual_file file;
  SF_INFO info;
  SNDFILE *sound;
  float gain;
} decoder;

static bool open_decoder(decoder *d, const audio *a, const part *p) {
  *d = (decoder){
      {a->part_headers.data + p->header, a->encoded.data + p->body, (sf_count_t)p->header_size,
       .size = (sf_count_t)(p->header_size + p->body_end - p->body)},
      .gain = p->gain};
  d->sound = sf_open_virtual(&(SF_VIRTUAL_IO){length_of, seek, read_from, NULL, tell}, SFM_READ,
                             &d->info, &d->file);
  return d->sound != NULL;
}

// ---- Samples ----

enum { kBlockSamples = 1 << 16 };

static size_t frame_size_of(const decoder *d, const audio *a) {
  return (size_t)(d->info.channels * CuDtype_Size(a->samples.dtype));
}

// Decodes up to `frames` into the space after the samples that are already decoded.
static sf_count_t read_frames(const decoder *d, audio *a, sf_count_t frames) {
  if (frames == 0) return 0;
  void *to = bytes_reserve(&a->decoded, (size_t)frames * frame_size_of(d, a));
  return a->samples.dtype == kCuInt16 ? sf_readf_short(d->sound, to, frames)
                                      : sf_readf_float(d->sound, to, frames);
}

static sf_count_t read_block(const decoder *d, audio *a) {
  return read_frames(d, a, kBlockSamples / d->info.channels + 1);
}

// Makes `samples` a view of what is decoded, and scales the floats from byte `start` on.
static void finish_samples(const decoder *d, audio *a, size_t start, float gain) {
  a->samples = CuMatrix_Wrap(a->decoded.data, (int64_t)(a->decoded.size / frame_size_of(d, a)),
                             d->info.channels, d->info.channels, a->samples.dtype, kCuHost);
  if (a->samples.dtype == kCuInt16) return;
  float *x = (float *)a->decoded.data;
  for (size_t i = start / sizeof *x, end = a->decoded.size / sizeof *x; i < end; i++) x[i] *= gain;
}

typedef struct {
  float peak;
  bool are_finite, are_whole;
} float_survey;

static float_survey survey(float_survey s, const float *x, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    s.are_finite &= isfinite(x[i]);
    s.are_whole = s.are_whole && x[i] == truncf(x[i]);
    s.peak = fabsf(x[i]) > s.peak ? fabsf(x[i]) : s.peak;
  }
  return s;
}

// Floats are rescaled from libsndfile's full scale of 1 to that of int16. Some programs save
// samples that are already on the scale of int16 in a float or 32-bit file, so the peak is checked
// first.
static CuStatus choose_gain(CuTokenReader *in, audio *a, float_survey s, int encoding,
                            float *gain) {
  const float full_scale = 1 << 15, headroom = 64, peak = s.peak;
  if (!s.are_finite) return CuTokenReader_Refuse(in, "the audio has NaN or infinite samples");
  *gain = s.are_whole && peak > 1 && peak <= full_scale ? 1 : full_scale;
  if (peak > headroom && *gain != 1) {
    return CuTokenReader_Refuse(
        in, "the float samples reach %g, but full scale is 1: they were saved on another scale",
        peak);
  }
  if (encoding == SF_FORMAT_PCM_32 && peak > 0 && peak <= 0x1p-16)
    return CuTokenReader_Refuse(in, "the 32-bit samples were saved on the scale of 16-bit ones");
  if (encoding == SF_FORMAT_PCM_32 && peak > 0 && peak <= 0x1p-8)
    a->warning = "its 32-bit samples are very quiet, and may be on the scale of 24-bit ones";
  return kCuOk;
}

static CuStatus append_samples(CuTokenReader *in, audio *a, const decoder *d, const audio_file *f,
                               float *gain) {
  enum { kMaxRate = 2000000 };
  const SF_INFO *info = &d->info;
  const int encoding = info->format & SF_FORMAT_SUBMASK;
  const CuDtype t = encoding == SF_FORMAT_PCM_16 ? kCuInt16 : kCuFloat;
  if (info->samplerate > kMaxRate)
    return CuTokenReader_Refuse(in, "the header gives a rate of %d Hz", info->samplerate);
  if (a->rate != 0 &&
      (a->rate != info->samplerate || a->samples.cols != info->channels || a->samples.dtype != t))
    return CuTokenReader_Refuse(in,
                                "files of different rates, channels or sample types are joined");
  a->rate = info->samplerate, a->samples.dtype = t;

  const size_t start = a->decoded.size;
  float_survey floats = {.are_finite = true, .are_whole = true};
  read_frames(d, a, f->lead_in);
  int64_t frames = 0;
  for (sf_count_t got = 1; got > 0 && sf_error(d->sound) == SF_ERR_NO_ERROR; frames += got) {
    got = read_block(d, a);
    if (t == kCuFloat)
      floats = survey(floats, (float *)(a->decoded.data + a->decoded.size), got * info->channels);
    if (!a->is_streamed) a->decoded.size += (size_t)got * frame_size_of(d, a);
  }
  if (frames < (f->min_frames >= 0 ? f->min_frames : info->frames))
    return CuTokenReader_Refuse(in, "the %s is cut short or damaged", f->container->name);
  if (sf_error(d->sound) != SF_ERR_NO_ERROR)
    return CuTokenReader_Refuse(in, "the %s is damaged: %s", f->container->name,
                                sf_strerror(d->sound));
  const CuStatus status = choose_gain(in, a, floats, encoding, gain);
  finish_samples(d, a, start, *gain);
  a->frames += frames;
  return status;
}

static CuStatus decode(source *s, audio *a, const audio_file *f) {
  part p = {a->part_headers.size, f->header->size, f->body, f->body_end, f->lead_in, .gain = 1};
  bytes_reserve(&a->part_headers, 1);  // so that even an empty header has an address
  if (p.header_size > 0) bytes_append(&a->part_headers, f->header->data, p.header_size);
  decoder d;
  if (!open_decoder(&d, a, &p)) {
    char what[256];
    snprintf(what, sizeof what, "libsndfile cannot decode this %s (%s)", f->container->name,
             sf_strerror(NULL));
    return refuse_format(s, what);
  }
  const CuStatus status = append_samples(s->in, a, &d, f, &p.gain);
  sf_close(d.sound);
  bytes_append(&a->parts, &p, sizeof p);
  return status;
}

// ---- Decoding again, block by block ----

static void close_decoder(audio *a) {
  if (a->decoder != NULL && a->decoder->sound != NULL) sf_close(a->decoder->sound);
  free(a->decoder);
  a->decoder = NULL;
}

void audio_rewind(audio *recording) {
  close_decoder(recording);
  recording->next_part = 0;
}

bool audio_decode_block(audio *recording) {
  audio *a = recording;
  a->decoded.size = 0, a->samples.rows = 0;
  while (a->samples.rows == 0) {
    if (a->decoder == NULL) {
      if (a->next_part == a->parts.size / sizeof(part)) return true;
      const part *p = (const part *)a->parts.data + a->next_part++;
      a->decoder = program_calloc(1, sizeof *a->decoder);
      if (!open_decoder(a->decoder, a, p)) return false;
      read_frames(a->decoder, a, p->lead_in);
    }
    a->decoded.size = (size_t)read_block(a->decoder, a) * frame_size_of(a->decoder, a);
    if (sf_error(a->decoder->sound) != SF_ERR_NO_ERROR) return false;
    finish_samples(a->decoder, a, 0, a->decoder->gain);
    if (a->samples.rows == 0) close_decoder(a);
  }
  return true;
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
  audio_rewind(a);
  a->rate = 0, a->frames = 0, a->warning = NULL;
  a->encoded.size = a->decoded.size = a->parts.size = a->part_headers.size = 0;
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
  close_decoder(recording);
  free(recording->encoded.data);
  free(recording->header.data);
  free(recording->decoded.data);
  free(recording->parts.data);
  free(recording->part_headers.data);
  free(recording->mixed.data);
}
