// Opens files, pipes, streams and memory for reading, and reads bytes and lines from them.
#include "util/input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/allocate.h"

enum { kBufferSize = 1 << 16, kMaxChunkBytes = 1 << 20, kPipeSize = 1 << 20 };

static CuStatus cannot(const char *verb, const cmx_input *in, int error) {
  if (error == ENOMEM) return cmx_no_memory();
  return cmx_fail(kCuErrorIo, "cannot %s '%.400s': %s", verb, in->name, strerror(error));
}

static void update_size(cmx_input *in) {
  struct stat info;
  if (fstat(fileno(in->stream), &info) == 0 && S_ISREG(info.st_mode)) in->size = info.st_size;
}

static CuStatus seek_to_entry(cmx_input *in, int64_t offset) {
  in->at_offset = in->holds_more = true;
  return cmx_input_seek(in, offset);
}

// The input takes ownership of the location's text.
static CuStatus open_location(cmx_input *in, const cmx_location *place) {
  in->name = place->text;
  if (place->kind == kCmxStandardStream) {
    in->stream = stdin;
    return kCuOk;
  }
  in->origin = place->kind == kCmxShellCommand ? kCmxPiped : kCmxOpened;
  in->stream = in->origin == kCmxPiped ? cmx_start_command(&in->command, in->name, "re")
                                       : cmx_fopen(in->name, "rbe");
  if (in->stream == NULL) return cannot("open", in, errno);
  in->buffer = cmx_malloc(kBufferSize);  // stdio's default buffer is only one page
  if (in->buffer != NULL) setvbuf(in->stream, in->buffer, _IOFBF, kBufferSize);
  update_size(in);
  return place->offset < 0 ? kCuOk : seek_to_entry(in, place->offset);
}

static const cmx_input kUnopened = {.ahead = kCmxNothingAhead, .line = 1, .size = -1};

CuStatus cmx_input_open(cmx_input *in, CuFile file, CuFileFlags flags) {
  *in = kUnopened;
  CMX_TRY(cmx_require_pointer(file.private_target, "the file"));
  if (file.private_kind == kCmxFilePath) return cmx_input_reopen(in, file.private_target, flags);
  if (file.private_kind == kCmxFileStream) {
    in->stream = (FILE *)file.private_target;
    in->holds_more = true;
    in->name = cmx_strdup("the stream");
  } else if (file.private_kind == kCmxFileMemory) {
    in->stream = cmx_fmemopen(file.private_target, file.private_size);
    in->origin = kCmxOpened;
    in->size = (int64_t)file.private_size;
    in->name = cmx_strdup("memory");
  } else {
    return cmx_fail(kCuErrorArgument, "the file is not one that can be read");
  }
  return in->stream != NULL && in->name != NULL ? kCuOk : cmx_no_memory();
}

CuStatus cmx_input_open_path(cmx_input *in, const char *path) {
  *in = kUnopened;
  const cmx_location place = {kCmxPathName, cmx_strdup(path), -1};
  return place.text != NULL ? open_location(in, &place) : cmx_no_memory();
}

CuStatus cmx_input_reopen(cmx_input *in, const char *location, CuFileFlags flags) {
  cmx_location place;
  CMX_TRY(cmx_parse_location(location, false, flags, &place));
  if (in->stream != NULL && in->at_offset && place.offset >= 0 && !strcmp(in->name, place.text)) {
    free(place.text);
    return seek_to_entry(in, place.offset);
  }
  cmx_input_close(in, kCuOk);
  return open_location(in, &place);
}

CuStatus cmx_input_seek(cmx_input *in, int64_t offset) {
  if (in->size >= 0 && offset > in->size) update_size(in);  // another program may be appending
  if (in->size >= 0 && offset > in->size) {
    return cmx_malformed("'%.400s' has %" PRId64 " bytes, so no offset %" PRId64, in->name,
                         in->size, offset);
  }
  if (fseeko(in->stream, offset, SEEK_SET) != 0) return cannot("seek in", in, errno);
  in->ahead = kCmxNothingAhead;
  in->offset = offset;
  in->line = offset == 0;
  return kCuOk;
}

void cmx_input_read_ahead(const cmx_input *in) {
  if (in->origin == kCmxPiped) fcntl(fileno(in->stream), F_SETPIPE_SZ, kPipeSize);
  if (in->origin == kCmxOpened) posix_fadvise(fileno(in->stream), 0, 0, POSIX_FADV_SEQUENTIAL);
}

CuStatus cmx_input_close(cmx_input *in, CuStatus status) {
  if (in->stream == NULL) {
  } else if (in->origin == kCmxOpened) {
    fclose(in->stream);
  } else if (in->origin == kCmxBorrowed) {
    if (in->ahead >= 0) ungetc(in->ahead, in->stream);
  } else if (feof(in->stream)) {
    const CuStatus ended = cmx_finish_command(&in->command, in->stream, in->name);
    if (ended != kCuOk) status = ended;
  } else {
    cmx_abandon_command(&in->command, in->stream);  // we stopped reading, so ignore its status
  }
  if (in->error != 0) status = cannot("read", in, in->error);
  free(in->name);
  free(in->buffer);
  *in = kUnopened;
  return status;
}

CuStatus cmx_input_locate(const cmx_input *in, const char *key, CuStatus status) {
  if (status == kCuOk) return kCuOk;
  if (in->error != 0) return cannot("read", in, in->error);
  char text[kCmxMessageSize];
  snprintf(text, sizeof text, "%.300s%s%.100s%s, %s %" PRId64 ": %.500s", in->name,
           key != NULL ? ", key '" : "", key != NULL ? key : "", key != NULL ? "'" : "",
           in->line > 0 ? "line" : "byte", in->line > 0 ? in->line : in->offset, cmx_cause());
  // Text quoted from a file must not send control codes to a terminal.
  for (char *p = text; *p != '\0'; p++) {
    if ((unsigned char)*p < ' ' || *p == 0x7f) *p = '?';
  }
  return cmx_fail(status, "%s", text);
}

// After a short read, returns whether a signal caused it. Any other error is saved in `in`.
static bool was_interrupted(cmx_input *in) {
  if (feof(in->stream) || !ferror(in->stream)) return false;
  if (errno != EINTR) {
    in->error = errno != 0 ? errno : EIO;
    return false;
  }
  clearerr(in->stream);
  return true;
}

int cmx_input_retry(cmx_input *in) {
  int c = EOF;
  while (c == EOF && was_interrupted(in)) c = getc_unlocked(in->stream);
  return c;
}

void cmx_input_copy(cmx_input *in, const void *data, size_t size) {
  if (cmx_bytes_append(in->copy, data, size) != kCuOk) in->error = ENOMEM;
}

bool cmx_ends_after(cmx_input *in, int count) {
  int next[kCmxMaxLookahead + 1], got = 0;
  while (got <= count && cmx_peek(in) != EOF) next[got++] = cmx_get(in);
  for (int i = got - 1; i >= 0; i--) ungetc(next[i], in->stream);
  in->offset -= got;
  in->ahead = kCmxNothingAhead;
  return got == count;
}

size_t cmx_read_up_to(cmx_input *in, void *data, size_t size) {
  char *to = data;
  in->line = 0;
  if (size > 0 && in->ahead >= 0) {
    *to++ = (char)cmx_get(in);
    size--;
  }
  while (size > 0) {
    const size_t got = fread_unlocked(to, 1, size, in->stream);
    if (in->copy != NULL) cmx_input_copy(in, to, got);
    in->offset += (int64_t)got;
    to += got;
    size -= got;
    if (size > 0 && !was_interrupted(in)) break;
  }
  return (size_t)(to - (char *)data);
}

CuStatus cmx_read_exactly(cmx_input *in, void *data, size_t size) {
  return size == 0 || cmx_read_up_to(in, data, size) == size
             ? kCuOk
             : cmx_malformed("the data is cut short");
}

CuStatus cmx_read_items(cmx_input *in, int64_t count, int64_t item_size, cmx_bytes *to) {
  int64_t left = 0;
  if (__builtin_mul_overflow(count, item_size, &left)) left = INT64_MAX;
  if (in->size >= 0 && left > in->size - in->offset) update_size(in);
  if (in->size >= 0 && left > in->size - in->offset) {
    return cmx_malformed("the data is cut short: the header asks for more than the %" PRId64
                         " bytes that are left",
                         in->size - in->offset);
  }
  do {
    const int64_t chunk = in->size >= 0 ? left : cmx_min(left, kMaxChunkBytes);
    CMX_TRY(cmx_bytes_reserve(to, (size_t)chunk));
    CMX_TRY(cmx_read_exactly(in, to->data + to->size, (size_t)chunk));
    to->size += (size_t)chunk;
    left -= chunk;
  } while (left > 0);
  return kCuOk;
}

CuStatus cmx_refuse_foreign_format(const char *start, size_t size) {
  static const struct {
    const char *signature, *advice;
  } kFormats[] = {
      {"\x1f\x8b", "compressed with gzip: read it as 'gunzip -c FILE |'"},
      {"BZh91AY", "compressed with bzip2: read it as 'bunzip2 -c FILE |'"},
      {"\xfd"
       "7zXZ",
       "compressed with xz: read it as 'unxz -c FILE |'"},
      {"PK\x03", "a zip file, such as .npz or .xlsx: save the array as .npy or CSV"},
      {"\xff\xfe", "UTF-16 text: save it as UTF-8"},
      {"\xfe\xff", "UTF-16 text: save it as UTF-8"},
      {"MATLAB 5.0 MAT", "a MAT-file: save it with -ascii"},
      {"MATLAB 7.3 MAT", "a MAT-file: save it with -ascii"},
      {"\x89HDF", "an HDF5 file: save the array as .npy"},
      {"%%MatrixMarket", "a Matrix Market file: save the array as .npy or CSV"},
  };
  for (int i = 0; i < CMX_COUNT(kFormats); i++) {
    const size_t length = strlen(kFormats[i].signature);
    if (size < length || memcmp(start, kFormats[i].signature, length) != 0) continue;
    return cmx_malformed("this is %s", kFormats[i].advice);
  }
  return kCuOk;
}

CuStatus cmx_read_line(cmx_input *in, size_t limit, cmx_bytes *line) {
  const bool is_first = in->offset == 0;
  int c = 0;
  while ((c = cmx_peek(in)) > 0 && c != '\n' && c != '\r' && line->size < limit) {
    CMX_TRY(cmx_bytes_append(line, &(char){(char)cmx_get(in)}, 1));
  }
  CMX_TRY(cmx_bytes_reserve(line, 1));
  line->data[line->size] = '\0';
  if (is_first) CMX_TRY(cmx_refuse_foreign_format(line->data, line->size));
  if (c == EOF || c == '\n' || c == '\r') return kCuOk;
  if (c != 0) return cmx_malformed("the line is longer than the limit of %zu bytes", limit);
  cmx_get(in);
  if (cmx_peek(in) == 'B' && line->size > 1 && line->data[line->size - 1] == ' ') {
    return cmx_malformed("this is an archive: read it as a table, with 'ark:'");
  }
  return cmx_malformed("there is a zero byte in the text: is it UTF-16, or binary?");
}
