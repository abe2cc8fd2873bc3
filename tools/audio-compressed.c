// Scans the containers that consist of compressed frames or pages: FLAC, Ogg and MP3.
#include <string.h>

#include "tools/audio-containers.h"

// Continues a CRC of `bits` bits that starts at 0 and takes each byte's high bit first.
static uint32_t continue_crc(uint32_t crc, const uint8_t *data, size_t size, int bits,
                             uint32_t polynomial) {
  uint32_t table[16];  // for 4 bits at a time, with the CRC held in the high bits
  for (uint32_t i = 0; i < 16; i++) {
    table[i] = i << 28;
    for (int k = 0; k < 4; k++)
      table[i] = table[i] << 1 ^ (table[i] >> 31) * polynomial << (32 - bits);
  }
  crc <<= 32 - bits;
  for (size_t i = 0; i < size; i++) {
    crc ^= (uint32_t)data[i] << 24;
    crc = crc << 4 ^ table[crc >> 28];
    crc = crc << 4 ^ table[crc >> 28];
  }
  return crc >> (32 - bits);
}

// ---- FLAC ----

// Returns the count of samples in the block STREAMINFO, or 0 if that is unknown, and clears it so
// that libsndfile decodes every frame.
static int64_t take_count(uint8_t *streaminfo) {
  uint8_t *field = streaminfo + 12;  // it ends with 3 bits of channels, 5 of depth and 36 of count
  const uint64_t bits = get_number(field, 6, kBigEndian), count = bits & ((1ULL << 36) - 1),
                 channels = (bits >> 41 & 7) + 1, depth = (bits >> 36 & 31) + 1;
  put_number(field, 6, kBigEndian, bits - count);
  // An encoder that reads WAV from a pipe takes its count from that header.
  return is_placeholder(count * channels * ((depth + 7) / 8)) ? 0 : (int64_t)count;
}

CuStatus scan_flac(source *s, audio_file *f) {
  enum { kMagic = 4, kBlockHeader = 4, kIsLast = 0x80, kStreaminfo = 34 };
  f->body = f->start + kMagic;
  for (bool is_last = false; !is_last;) {
    if (!source_has(s, f->body + kBlockHeader)) return refuse_truncated(s, f);
    is_last = *source_at(s, f->body) & kIsLast;
    f->body += kBlockHeader + get_number(source_at(s, f->body + 1), 3, kBigEndian);
  }
  if (!source_has(s, f->body)) return refuse_truncated(s, f);
  bytes_append(f->header, source_at(s, f->start), kMagic + kBlockHeader + kStreaminfo);
  f->header->data[kMagic] |= kIsLast;
  const int64_t count = take_count(f->header->data + kMagic + kBlockHeader);
  f->min_frames = count > kEstimateError ? count - kEstimateError : 0;

  const CuStatus status = end_body_at_next_file(s, f);
  if (status != kCuOk || count > 0) return status;
  // Each frame ends with its own CRC, so the CRC of whole frames is 0.
  if (continue_crc(0, source_at(s, f->body), f->body_end - f->body, 16, 0x8005) == 0) return kCuOk;
  return CuTokenReader_Refuse(s->in, "the FLAC is cut short or damaged");
}

// ---- Ogg ----

enum { kPageFlags = 5, kPageNumber = 18, kPageCrc = 22, kPageHeader = 27 };

// The size of the page at `at`, or 0 if the page is truncated.
static size_t page_size(source *s, size_t at) {
  if (!source_has(s, at + kPageHeader)) return 0;
  const size_t segments = *source_at(s, at + kPageHeader - 1);
  size_t size = kPageHeader + segments;
  if (!source_has(s, at + size)) return 0;
  for (size_t i = 0; i < segments; i++) size += *source_at(s, at + kPageHeader + i);
  return source_has(s, at + size) ? size : 0;
}

static bool is_page_intact(const uint8_t *page, size_t size) {
  const uint32_t polynomial = 0x04c11db7;
  uint8_t header[kPageHeader];
  memcpy(header, page, kPageHeader);
  put_number(header + kPageCrc, 4, kLittleEndian, 0);
  return continue_crc(continue_crc(0, header, kPageHeader, 32, polynomial), page + kPageHeader,
                      size - kPageHeader, 32,
                      polynomial) == get_number(page + kPageCrc, 4, kLittleEndian);
}

// Checks every page, because libsndfile would skip a missing or damaged one.
CuStatus scan_ogg(source *s, audio_file *f) {
  enum { kFirstPage = 2, kLastPage = 4 };
  f->body = f->end = f->start;
  for (size_t number = 0, flags = 0; !(flags & kLastPage); number++) {
    const size_t size = page_size(s, f->end);
    if (size == 0) return refuse_truncated(s, f);
    const uint8_t *page = source_at(s, f->end);
    flags = page[kPageFlags];
    if (number == 1 && (flags & kFirstPage))
      return refuse_format(s, "this Ogg file has several streams at once");
    if (!is_page_intact(page, size) || get_number(page + kPageNumber, 4, kLittleEndian) != number)
      return CuTokenReader_Refuse(s->in, "page %zu of the Ogg is damaged or missing", number);
    f->end += size;
  }
  f->body_end = f->end;
  return kCuOk;
}

// ---- MP3 ----

typedef struct {
  size_t size;  // 0 if there is no frame
  int rate, channels, samples;
  size_t side_info_end;  // where an encoder's first frame has its Xing header
} mp3_frame;

enum { kFrameHeader = 4 };

// Layers II and III of MPEG-1, 2 and 2.5.
static mp3_frame parse_frame(const uint8_t *h) {
  enum { kReserved = 1, kMpeg2 = 2, kMpeg1 = 3, kLayer3 = 1, kLayer2 = 2, kMono = 3 };
  static const int kRates[4] = {44100, 48000, 32000};
  static const int kKilobits[3][16] = {
      {0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160},  // MPEG-2 and 2.5
      [kLayer3] = {0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320},
      [kLayer2] = {0, 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384}};
  const int version = h[1] >> 3 & 3, layer = h[1] >> 1 & 3, is_padded = h[2] >> 1 & 1;
  if (h[0] != 0xff || h[1] < 0xe0 || version == kReserved || (layer != kLayer2 && layer != kLayer3))
    return (mp3_frame){0};
  const bool is_mpeg1 = version == kMpeg1, is_mono = h[3] >> 6 == kMono;
  const int rate = kRates[h[2] >> 2 & 3] / (is_mpeg1            ? 1
                                            : version == kMpeg2 ? 2
                                                                : 4),
            bytes_per_second = kKilobits[is_mpeg1 ? layer : 0][h[2] >> 4] * 1000 / 8,
            samples = is_mpeg1 || layer == kLayer2 ? 1152 : 576,
            side_info = is_mpeg1 ? (is_mono ? 17 : 32) : (is_mono ? 9 : 17);
  if (rate == 0 || bytes_per_second == 0) return (mp3_frame){0};
  return (mp3_frame){(size_t)(samples * bytes_per_second / rate + is_padded), rate, is_mono ? 1 : 2,
                     samples, (size_t)(kFrameHeader + side_info)};
}

static mp3_frame frame_at(source *s, size_t at) {
  return source_has(s, at + kFrameHeader) ? parse_frame(source_at(s, at)) : (mp3_frame){0};
}

bool is_mp3_frame(source *s, size_t at) { return frame_at(s, at).size > 0; }

// Returns the frame count from the Xing header of the frame at `at`. It is 0 if the header has no
// count, and -1 if there is no Xing header.
static int64_t xing_count(source *s, size_t at) {
  enum { kCountField = 8, kHasCount = 1 };
  at += frame_at(s, at).side_info_end;
  if (!MATCHES(s, at, "Xing\0\0\0?????") && !MATCHES(s, at, "Info\0\0\0?????")) return -1;
  const uint8_t *count = source_at(s, at + kCountField);
  return count[-1] & kHasCount ? (int64_t)get_number(count, 4, kBigEndian) : 0;
}

// Without a correct Xing header, libsndfile stops at a length that it estimates from the size of
// the first frame. Putting a silent frame of the lowest bit rate first keeps that estimate long
// enough.
static void add_silent_frame(audio_file *f, const uint8_t *like) {
  enum { kNoCrc = 1, kRateBits = 0x0c, kLowestBitRate = 0x10 };
  const uint8_t h[kFrameHeader] = {like[0], like[1] | kNoCrc,
                                   (like[2] & kRateBits) | kLowestBitRate, like[3]};
  const mp3_frame frame = parse_frame(h);
  memcpy(memset(bytes_reserve(f->header, frame.size), 0, frame.size), h, sizeof h);
  f->header->size = frame.size;
  f->lead_in = frame.samples;
}

CuStatus scan_mp3(source *s, audio_file *f) {
  source_read_all(s);
  const mp3_frame first = frame_at(s, f->start);
  const int64_t declared = xing_count(s, f->start);
  const size_t audio_start = f->start + (declared >= 0 ? first.size : 0);
  int64_t count = 0;
  for (f->end = audio_start;; count++) {
    const mp3_frame frame = frame_at(s, f->end);
    if (frame.rate != first.rate || frame.channels != first.channels ||
        frame.samples != first.samples || xing_count(s, f->end) >= 0)
      break;
    f->end += frame.size;
  }
  if (!source_has(s, f->end) || count < declared) return refuse_truncated(s, f);
  f->body = count == declared ? f->start : audio_start, f->body_end = f->end;
  if (count == declared) return kCuOk;  // the decoder then trims the encoder's delay and padding
  add_silent_frame(f, source_at(s, f->start));
  f->min_frames = count * first.samples;
  return kCuOk;
}
