// Scans the containers that consist of chunks: WAV with its variants, AIFF and CAF.
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "tools/audio-containers.h"

enum { kNameSize = 4 };

// The file starts with its own id, its size and its type. Each chunk starts with an id and a size.
typedef struct {
  int id_bytes, size_field_bytes, alignment;
  byte_order order;
  bool counts_header;               // a chunk's size includes its id and its size field
  bool has_no_size;                 // the file starts with 8 bytes of id and version instead
  const char *samples, *needed[3];  // the chunk of samples, and the chunks that decoding needs
} layout;

static size_t chunk_header(const layout *l) {
  return (size_t)l->id_bytes + (size_t)l->size_field_bytes;
}

static size_t file_header(const layout *l) {
  return l->has_no_size ? 8 : chunk_header(l) + (size_t)l->id_bytes;
}

// The size of a chunk's contents, without its header.
static size_t get_size(const uint8_t *chunk, const layout *l) {
  const size_t size = get_number(chunk + l->id_bytes, l->size_field_bytes, l->order);
  return !l->counts_header ? size : size > chunk_header(l) ? size - chunk_header(l) : 0;
}

static void put_size(uint8_t *chunk, const layout *l, size_t size) {
  put_number(chunk + l->id_bytes, l->size_field_bytes, l->order,
             size + (l->counts_header ? chunk_header(l) : 0));
}

static size_t padding(const layout *l, size_t size) { return -size % (size_t)l->alignment; }

// Some programs leave the padding out, and Kaldi reads their files.
static size_t after_padding(source *s, const layout *l, size_t end, size_t size) {
  for (size_t n = padding(l, size); n > 0 && source_has(s, end + 1); n--)
    end += !isalpha(*source_at(s, end));
  return end;
}

static bool is_named(const uint8_t *chunk, const char *name) {
  return name != NULL && memcmp(chunk, name, kNameSize) == 0;
}

static void copy_if_needed(audio_file *f, const layout *l, const uint8_t *chunk) {
  const size_t size = get_size(chunk, l);
  for (size_t i = 0; i < sizeof l->needed / sizeof l->needed[0]; i++) {
    if (!is_named(chunk, l->needed[i])) continue;
    bytes_append(f->header, chunk, chunk_header(l) + size);
    bytes_append(f->header, &(uint64_t){0}, padding(l, size));
  }
}

// Returns the contents of the named chunk in f->header, or NULL if it is missing or shorter than
// `size`.
static uint8_t *find_copied(const audio_file *f, const layout *l, const char *name, size_t size) {
  for (size_t at = file_header(l); at < f->header->size;) {
    uint8_t *chunk = f->header->data + at;
    if (is_named(chunk, name)) return get_size(chunk, l) >= size ? chunk + chunk_header(l) : NULL;
    at += chunk_header(l) + get_size(chunk, l) + padding(l, get_size(chunk, l));
  }
  return NULL;
}

// ---- Scanning ----

// The sizes that the header declares, of the sample chunk and of the file's contents.
typedef struct {
  size_t samples, file;
} sizes;

// Walks the chunks up to the samples, and copies those that decoding needs.
static CuStatus find_samples(source *s, audio_file *f, const layout *l, sizes *declared) {
  size_t at = f->start + file_header(l);
  if (!source_has(s, at)) return refuse_truncated(s, f);
  bytes_append(f->header, source_at(s, f->start), file_header(l));
  for (;;) {
    f->body = at + chunk_header(l);
    if (!source_has(s, f->body)) return refuse_truncated(s, f);
    const size_t size = get_size(source_at(s, at), l);
    if (is_named(source_at(s, at), l->samples)) {
      *declared = (sizes){size, l->has_no_size ? 0 : get_size(f->header->data, l)};
      return kCuOk;
    }
    if (!source_has(s, f->body + size)) return refuse_truncated(s, f);
    copy_if_needed(f, l, source_at(s, at));
    at = after_padding(s, l, f->body + size, size);
  }
}

static bool is_trailing_chunk(source *s, const layout *l, size_t at) {
  if (!source_has(s, at + chunk_header(l)) || is_named(source_at(s, at), l->samples)) return false;
  for (size_t i = 0; i < kNameSize; i++) {
    if (!isprint(*source_at(s, at + i))) return false;
  }
  return container_at(s, at) == NULL && skip_tags(s, at) == at;
}

// Walks the chunks after the samples. Tag editors do not always add their chunks to the file's
// size, and a truncated tag loses no audio.
static void find_end(source *s, audio_file *f, const layout *l, size_t file_end) {
  source_read_to_entry_end(s, file_end > f->body_end ? file_end : f->body_end);
  size_t at = after_padding(s, l, f->body_end, f->body_end - f->body);
  while (is_trailing_chunk(s, l, at)) {
    const size_t size = get_size(source_at(s, at), l), end = at + chunk_header(l) + size;
    const bool is_whole = source_has(s, end);
    if (!is_whole && end > file_end) break;
    if (is_whole) copy_if_needed(f, l, source_at(s, at));
    at = after_padding(s, l, end, size);
  }
  end_file_near(s, f, at);
}

static CuStatus end_as_declared(source *s, audio_file *f, const layout *l, sizes declared) {
  const size_t samples_end = f->body + declared.samples,
               file_end =
                   is_placeholder(declared.file) ? 0 : f->start + chunk_header(l) + declared.file;
  const CuStatus status = end_body_after(s, f, declared.samples);
  if (status != kCuOk) return status;
  // If chunks follow the samples, the declared size was exact, so no missing bytes are tolerated.
  if (f->body_end < samples_end && file_end > samples_end + chunk_header(l))
    return refuse_truncated(s, f);
  find_end(s, f, l, file_end);
  return kCuOk;
}

// Finds the ends of the samples and the file, and completes the header with their true sizes.
static CuStatus finish(source *s, audio_file *f, const layout *l, sizes declared) {
  const CuStatus status = is_placeholder(declared.samples) ? end_body_at_next_file(s, f)
                                                           : end_as_declared(s, f, l, declared);
  if (status != kCuOk) return status;
  const size_t size = f->body_end - f->body;
  bytes_append(f->header, source_at(s, f->body - chunk_header(l)), chunk_header(l));
  put_size(f->header->data + f->header->size - chunk_header(l), l, size);
  if (!l->has_no_size) put_size(f->header->data, l, f->header->size - chunk_header(l) + size);
  if (l->size_field_bytes == 4 && f->header->size + size > UINT32_MAX &&
      !MATCHES(s, f->start, "RF64"))
    return CuTokenReader_Refuse(s->in, "a %s file cannot be over 4 GiB", f->container->name);
  return kCuOk;
}

static CuStatus scan(source *s, audio_file *f, const layout *l) {
  sizes declared = {0};
  const CuStatus status = find_samples(s, f, l, &declared);
  return status == kCuOk ? finish(s, f, l, declared) : status;
}

CuStatus scan_aiff(source *s, audio_file *f) {
  return scan(s, f, &(layout){4, 4, 2, kBigEndian, .samples = "SSND", .needed = {"COMM"}});
}

CuStatus scan_caf(source *s, audio_file *f) {
  return scan(s, f,
              &(layout){4, 8, 1, kBigEndian, .has_no_size = true, .samples = "data",
                        .needed = {"desc", "kuki", "pakt"}});
}

CuStatus scan_wave64(source *s, audio_file *f) {
  return scan(s, f,
              &(layout){16, 8, 8, kLittleEndian, .counts_header = true, .samples = "data",
                        .needed = {"fmt "}});
}

// ---- WAV ----

// Offsets in the chunks "fmt " and "ds64".
enum {
  kEncoding = 0,
  kChannels = 2,
  kByteRate = 8,
  kBlockAlign = 12,
  kBits = 14,
  kFormatSize = 16
};
enum { kLongFileSize = 0, kLongSamplesSize = 8, kLongSizes = 16 };

// In `ffmpeg ... | sox ...`, sox takes ffmpeg's placeholder for a true size, and converts it to its
// own output's rate and format. Kaldi reads the result.
static bool is_converted_placeholder(size_t size, size_t byte_rate) {
  static const double kRates[] = {8000, 11025, 16000, 22050, 24000, 32000, 44100, 48000, 96000};
  const double wrap = 0x1p32, tolerance = 64;
  for (size_t i = 0; i < sizeof kRates / sizeof kRates[0] && size > 1 << 24; i++) {
    for (int frame_size = 1; frame_size <= 12; frame_size++) {
      const double seconds = wrap / frame_size / kRates[i];
      if (fabs(remainder(seconds * (double)byte_rate - (double)size, wrap)) < tolerance)
        return true;
    }
  }
  return false;
}

// Chooses the size of the samples as Kaldi does, where 0 means the rest of the stream. Unlike
// Kaldi, this keeps a real size that the stream falls short of, so that a truncated file is an
// error.
static size_t wave_size(source *s, const audio_file *f, sizes declared, size_t byte_rate) {
  const size_t file_end = f->start + 8 + declared.file;
  if (s->in_archive && declared.samples == 0 && !is_placeholder(declared.file))
    return file_end > f->body ? file_end - f->body : 0;
  if (s->in_archive || is_placeholder(declared.samples)) return declared.samples;
  const bool is_open_ended = source_has(s, f->body + declared.samples)
                                 ? declared.file == 0 || declared.file == UINT32_MAX
                                 : is_converted_placeholder(declared.samples, byte_rate);
  return is_open_ended ? 0 : declared.samples;
}

// A header of 24 bits in 4 bytes does not say which 3 bytes hold them. arecord uses the low ones,
// so that the top byte is only a sign or zero, and other programs use the high ones.
static CuStatus widen_24_in_32(source *s, const audio_file *f, uint8_t *format) {
  uint8_t *samples = source_at(s, f->body);
  const size_t size = (f->body_end - f->body) / 4 * 4;
  bool is_low = true, is_high = true;
  for (size_t i = 0; i < size; i += 4) {
    is_low &= samples[i + 3] == 0 || samples[i + 3] == 0xff;
    is_high &= samples[i] == 0;
  }
  if (!is_low && !is_high)
    return CuTokenReader_Refuse(s->in, "the WAV says that samples have 24 bits, but they use 32");
  for (size_t i = 0; i < size && is_low; i += 4) {
    memmove(samples + i + 1, samples + i, 3);
    samples[i] = 0;
  }
  put_number(format + kBits, 2, kLittleEndian, 32);
  return kCuOk;
}

CuStatus scan_wave(source *s, audio_file *f) {
  enum { kMpegLayer2 = 0x50, kMpegLayer3 = 0x55 };
  const byte_order order = MATCHES(s, f->start, "RIFX") ? kBigEndian : kLittleEndian;
  const layout l = {4, 4, 2, order, .samples = "data", .needed = {"fmt ", "ds64"}};
  sizes declared = {0};
  CuStatus status = find_samples(s, f, &l, &declared);
  if (status != kCuOk) return status;
  uint8_t *format = find_copied(f, &l, "fmt ", kFormatSize),
          *rf64 = find_copied(f, &l, "ds64", kLongSizes);
  if (format == NULL)
    return CuTokenReader_Refuse(s->in, "the WAV has no format before its samples");
  const size_t encoding = get_number(format + kEncoding, 2, order);
  if (encoding == kMpegLayer2 || encoding == kMpegLayer3)
    return refuse_format(s, "this is MPEG audio inside a WAV");
  if (rf64 != NULL) {
    declared = (sizes){get_number(rf64 + kLongSamplesSize, 8, order),
                       get_number(rf64 + kLongFileSize, 8, order)};
  }
  declared.samples = wave_size(s, f, declared, get_number(format + kByteRate, 4, order));
  if ((status = finish(s, f, &l, declared)) != kCuOk) return status;

  // The header has grown, and may have moved.
  format = find_copied(f, &l, "fmt ", kFormatSize), rf64 = find_copied(f, &l, "ds64", kLongSizes);
  if (rf64 != NULL) put_number(rf64 + kLongSamplesSize, 8, order, f->body_end - f->body);
  const bool is_24_in_32 =
      order == kLittleEndian && get_number(format + kBits, 2, order) == 24 &&
      get_number(format + kBlockAlign, 2, order) == 4 * get_number(format + kChannels, 2, order);
  return is_24_in_32 ? widen_24_in_32(s, f, format) : kCuOk;
}
