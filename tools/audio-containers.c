// The code that all containers share, and the scanning of AU and SPHERE, which are only a header
// and samples.
#include "tools/audio-containers.h"

#include <stdlib.h>
#include <string.h>

#include "tools/program.h"

// ---- The stream ----

uint8_t *bytes_reserve(audio_bytes *b, size_t size) {
  if (b->size + size > b->capacity) {
    b->capacity = 2 * (b->size + size);
    b->data = program_allocated(realloc(b->data, b->capacity));
  }
  return b->data + b->size;
}

void bytes_append(audio_bytes *b, const void *data, size_t size) {
  memcpy(bytes_reserve(b, size), data, size);
  b->size += size;
}

// A header may declare a false size, so memory is allocated only as the bytes arrive.
bool source_has(source *s, size_t size) {
  enum { kBlock = 1 << 16 };
  audio_bytes *b = s->bytes;
  while (b->size < size && !s->has_ended) {
    const size_t wanted = size - b->size < kBlock ? size - b->size : kBlock;
    size_t got = 0;
    CuTokenReader_ReadBytesUpTo(s->in, bytes_reserve(b, wanted), wanted, &got);
    b->size += got;
    s->has_ended = got < wanted;
  }
  return b->size >= size;
}

size_t source_read_all(source *s) {
  source_has(s, SIZE_MAX);
  return s->bytes->size;
}

// A line of an scp file may point into an archive, where a key, a space and a WAV come next.
static bool is_archive_entry(source *s, size_t at) {
  enum { kMaxKey = 4096 };
  size_t end = at;
  while (end - at < kMaxKey && source_has(s, end + 1) && *source_at(s, end) > ' ') end++;
  return end > at && MATCHES(s, end, " RIF?????WAVE");
}

void source_read_to_entry_end(source *s, size_t at) {
  if (source_has(s, at) && (s->in_archive || is_archive_entry(s, at)))
    s->bytes->size = at, s->has_ended = true;
  source_read_all(s);
}

bool source_matches(source *s, size_t at, const char *pattern, size_t size) {
  for (size_t i = 0; i < size; i++) {
    if (!source_has(s, at + i + 1)) return false;
    if (pattern[i] != '?' && *source_at(s, at + i) != (uint8_t)pattern[i]) return false;
  }
  return true;
}

size_t get_number(const uint8_t *at, int size, byte_order order) {
  uint64_t value = 0;
  for (int i = 0; i < size; i++) value = value << 8 | at[order == kBigEndian ? i : size - 1 - i];
  return value < kMaxSize ? (size_t)value : kMaxSize;
}

void put_number(uint8_t *at, int size, byte_order order, size_t value) {
  for (int i = 0; i < size; i++, value >>= 8)
    at[order == kBigEndian ? size - 1 - i : i] = (uint8_t)value;
}

// ---- Tags ----

enum { kId3v1Size = 128, kId3v2Header = 10, kApeHeader = 32, kApeSizeField = 12 };

// The size of the tag at `at`, or 0 if there is none.
static size_t tag_size(source *s, size_t at) {
  if (MATCHES(s, at, "ID3?\0?????")) {
    const uint8_t *h = source_at(s, at);
    const bool has_footer = h[5] & 0x10;
    size_t size = 0;
    for (int i = 6; i < kId3v2Header; i++) size = size << 7 | (h[i] & 0x7f);
    return kId3v2Header + size + (has_footer ? kId3v2Header : 0);
  }
  if (MATCHES(s, at, "APETAGEX????????"))
    return kApeHeader + get_number(source_at(s, at + kApeSizeField), 4, kLittleEndian);
  if (MATCHES(s, at, "LYRICSBEGIN")) {
    static const char kEnd[] = "LYRICS200";
    const size_t left = source_read_all(s) - at;
    const uint8_t *end = memmem(source_at(s, at), left, kEnd, strlen(kEnd));
    return end != NULL ? (size_t)(end - source_at(s, at)) + strlen(kEnd) : 0;
  }
  return MATCHES(s, at, "TAG") ? kId3v1Size : 0;
}

size_t skip_tags(source *s, size_t at) {
  for (;;) {
    const size_t size = MATCHES(s, at, "\0") ? 1 : tag_size(s, at);
    if (size == 0 || !source_has(s, at + size)) return at;
    at += size;
  }
}

// Returns the end of a body without its trailing APE and ID3v1 tags.
static size_t before_tags(source *s, size_t body, size_t end) {
  if (end - body >= kId3v1Size && MATCHES(s, end - kId3v1Size, "TAG")) end -= kId3v1Size;
  if (end - body < kApeHeader || !MATCHES(s, end - kApeHeader, "APETAGEX")) return end;
  const size_t size = tag_size(s, end - kApeHeader);  // its footer repeats its header
  return size <= end - body && MATCHES(s, end - size, "APETAGEX") ? end - size : end;
}

// ---- Lengths ----

// Programs write 0, or about the largest size that the field holds, signed or not. For AIFF, sox
// writes about 0x7f000000.
bool is_placeholder(size_t size) {
  return size == 0 || size >= kMaxSize / 2 || (size >= 0xffff0000 && size <= UINT32_MAX) ||
         (size >= 0x7fff0000 && size <= 0x80000100) || (size >= 0x7effff00 && size <= 0x7f000100);
}

CuStatus end_body_at_next_file(source *s, audio_file *f) {
  enum { kMagicSize = 4 };
  const size_t size = source_read_all(s);
  size_t end = f->body;
  for (;; end++) {
    const uint8_t *next =
        memmem(source_at(s, end), size - end, f->container->signature, kMagicSize);
    end = next != NULL ? (size_t)(next - source_at(s, 0)) : size;
    if (next == NULL || container_at(s, end) == f->container) break;
  }
  if (s->in_archive && end < size)
    return CuTokenReader_Refuse(s->in, "only the last WAV of an archive may leave out its length");
  f->end = f->body_end = before_tags(s, f->body, end);
  return kCuOk;
}

CuStatus end_body_after(source *s, audio_file *f, size_t size) {
  f->body_end = f->body + size;
  if (source_has(s, f->body_end)) return kCuOk;
  const size_t missing = f->body_end - s->bytes->size;
  f->body_end = s->bytes->size;
  if (missing <= kEstimateError && !s->in_archive) return kCuOk;
  return CuTokenReader_Refuse(s->in, "the %s is cut short by %zu bytes", f->container->name,
                              missing);
}

void end_file_near(source *s, audio_file *f, size_t at) {
  f->end = source_has(s, at + kEstimateError + 1) ? at : s->bytes->size;
}

CuStatus refuse_truncated(source *s, const audio_file *f) {
  return CuTokenReader_Refuse(s->in, "the %s is cut short", f->container->name);
}

CuStatus refuse_format(source *s, const char *what) {
  return CuTokenReader_Refuse(s->in,
                              "%s. The formats that are read are " AUDIO_FORMATS
                              ". Convert others through a pipe, such as 'ffmpeg -i FILE -f wav - |'"
                              " or 'sph2pipe -f wav FILE |'",
                              what);
}

// ---- AU and SPHERE ----

static CuStatus copy_header(source *s, audio_file *f, size_t size, size_t min_size) {
  f->body = f->start + size;
  if (size < min_size)
    return CuTokenReader_Refuse(s->in, "the %s header is damaged", f->container->name);
  if (!source_has(s, f->body)) return refuse_truncated(s, f);
  bytes_append(f->header, source_at(s, f->start), size);
  return kCuOk;
}

// A size of 0 means that the length is unknown.
static CuStatus end_samples(source *s, audio_file *f, size_t size) {
  if (size == 0) return end_body_at_next_file(s, f);
  const CuStatus status = end_body_after(s, f, size);
  end_file_near(s, f, f->body_end);
  return status;
}

static CuStatus scan_au(source *s, audio_file *f) {
  enum { kOffsetField = 4, kSizeField = 8, kMinHeader = 24 };
  const size_t offset = get_number(source_at(s, f->start + kOffsetField), 4, kBigEndian);
  const CuStatus status = copy_header(s, f, offset, kMinHeader);
  if (status != kCuOk) return status;
  const size_t size = get_number(f->header->data + kSizeField, 4, kBigEndian);
  put_number(f->header->data + kSizeField, 4, kBigEndian, UINT32_MAX);  // to the end
  return end_samples(s, f, size == UINT32_MAX ? 0 : size);
}

// Returns the number in a line such as "sample_count -i 4800", or 0 if there is no such line.
static double sphere_field(const char *header, const char *name) {
  const char *line = strstr(header, name),
             *value = line != NULL ? strchr(line + strlen(name), ' ') : NULL;
  return value != NULL ? (double)strtoull(value, NULL, 10) : 0;
}

static CuStatus scan_sphere(source *s, audio_file *f) {
  enum { kSizeField = 8, kSizeDigits = 7, kMinHeader = 1024 };
  char digits[kSizeDigits + 1] = "";
  memcpy(digits, source_at(s, f->start + kSizeField), kSizeDigits);
  const CuStatus status = copy_header(s, f, (uint32_t)strtoul(digits, NULL, 10), kMinHeader);
  if (status != kCuOk) return status;
  *bytes_reserve(f->header, 1) = '\0';
  const char *header = (const char *)f->header->data;
  if (strstr(header, ",embedded-") != NULL)
    return refuse_format(s, "this SPHERE file is compressed, with shorten or the like");
  const double size = sphere_field(header, "\nsample_count -") *
                      sphere_field(header, "\nchannel_count -") *
                      sphere_field(header, "\nsample_n_bytes -");
  return end_samples(s, f, size < (double)kMaxSize ? (size_t)size : kMaxSize);
}

// ---- Identifying a container ----

#define SIGNATURE(literal) literal, sizeof(literal) - 1

const container *container_at(source *s, size_t at) {
  static const container kMp3 = {"MP3", .scan = scan_mp3};
  static const container kContainers[] = {
      {"WAV", SIGNATURE("RIFF????WAVE"), scan_wave},
      {"WAV", SIGNATURE("RIFX????WAVE"), scan_wave},
      {"WAV", SIGNATURE("RF64????WAVE"), scan_wave},
      {"Wave64", SIGNATURE("riff\x2e\x91\xcf\x11"), scan_wave64},
      {"AIFF", SIGNATURE("FORM????AIF?"), scan_aiff},
      {"CAF", SIGNATURE("caff\0\1\0\0"), scan_caf},
      {"AU", SIGNATURE(".snd\0\0??????\0\0\0"), scan_au},
      {"SPHERE", SIGNATURE("NIST_1A\n???????"), scan_sphere},
      {"FLAC", SIGNATURE("fLaC?\0\0\x22"), scan_flac},
      {"Ogg", SIGNATURE("OggS\0"), scan_ogg}};
  for (size_t i = 0; i < sizeof kContainers / sizeof kContainers[0]; i++) {
    const container *c = &kContainers[i];
    if (source_matches(s, at, c->signature, c->signature_size)) return c;
  }
  return is_mp3_frame(s, at) ? &kMp3 : NULL;
}
