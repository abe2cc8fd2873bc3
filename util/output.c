// Buffered writing to files, pipes, streams and memory. A file is replaced atomically, by renaming
// a temporary one.
#include "util/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/allocate.h"
#include "util/decimal.h"
#include "util/path.h"

enum { kMinUnbufferedBytes = 1 << 14 };

CuStatus cmx_output_status(const cmx_output *out) {
  if (out->error == 0) return kCuOk;
  if (out->error == ENOMEM) return cmx_no_memory();
  return cmx_fail(kCuErrorIo, "cannot write to '%.400s': %s", out->name, strerror(out->error));
}

static CuStatus note_failure(cmx_output *out) {
  if (out->error == 0) out->error = errno != 0 ? errno : EIO;
  return cmx_output_status(out);
}

// The file itself may be writable, so the message names its folder.
static CuStatus note_temporary_failure(cmx_output *out) {
  if (errno != EACCES && errno != EPERM) return note_failure(out);
  out->error = errno;
  const int folder = cmx_folder_length(out->target);
  return cmx_fail(kCuErrorIo, "cannot write to '%.400s': cannot create a file in '%.*s': %s",
                  out->name, (int)cmx_min(cmx_max(folder - 1, 1), 400),
                  folder > 0 ? out->target : ".", strerror(out->error));
}

// The temporary file is in the target's folder, because rename cannot cross file systems.
static CuStatus open_temporary(cmx_output *out, const struct stat *old) {
  static _Atomic unsigned counter;
  out->target = old != NULL ? cmx_realpath(out->name) : cmx_follow_links(out->name);
  if (out->target == NULL || (old != NULL && access(out->target, W_OK) != 0)) {
    return note_failure(out);
  }
  const int folder = cmx_folder_length(out->target);
  while (out->stream == NULL) {
    char *temporary = cmx_asprintf("%.*s%.100s.%d-%u.part", folder, out->target,
                                   out->target + folder, getpid(), counter++);
    if (temporary == NULL) return cmx_no_memory();
    out->stream = cmx_fopen(temporary, "wbxe");
    if (out->stream != NULL) out->temporary = temporary;
    if (out->stream == NULL) free(temporary);
    if (out->stream == NULL && errno != EEXIST) return note_temporary_failure(out);
  }
  if (old == NULL) return kCuOk;
  // Copying the owner and the mode may fail: only root can change an owner, and some file systems
  // have no modes. Neither stops the write.
  const int descriptor = fileno(out->stream);
  const bool same_group = fchown(descriptor, old->st_uid, old->st_gid) == 0 ||
                          fchown(descriptor, (uid_t)-1, old->st_gid) == 0;
  fchmod(descriptor, old->st_mode & (same_group ? 0777 : 0707));
  return kCuOk;
}

static CuStatus open_path(cmx_output *out, bool is_atomic) {
  struct stat old;
  out->sink = kCmxToFile;
  if (!cmx_names_descriptor(out->name)) {
    const bool exists = stat(out->name, &old) == 0;
    if (exists && S_ISREG(old.st_mode)) return open_temporary(out, &old);
    if (!exists && errno == ENOENT && is_atomic) return open_temporary(out, NULL);
  }
  out->stream = cmx_fopen(out->name, cmx_names_descriptor(out->name) ? "abe" : "wbe");
  return out->stream != NULL ? kCuOk : note_failure(out);
}

static CuStatus open_location(cmx_output *out, const char *location, CuFileFlags flags,
                              bool is_atomic) {
  cmx_location place;
  CMX_TRY(cmx_parse_location(location, true, flags, &place));
  out->name = place.text;
  if (place.kind == kCmxPathName) return open_path(out, is_atomic);
  if (place.kind == kCmxShellCommand) out->sink = kCmxToPipe;
  out->stream =
      out->sink == kCmxToPipe ? cmx_start_command(&out->command, out->name, "we") : stdout;
  return out->stream != NULL ? kCuOk : note_failure(out);
}

CuStatus cmx_output_open(cmx_output *out, CuFile file, CuFileFlags flags, bool is_atomic) {
  *out = (cmx_output){.file = file, .buffer = cmx_malloc(kCmxOutputBuffer)};
  CMX_TRY(cmx_require_pointer(file.private_target, "the file"));
  if (out->buffer == NULL) return cmx_no_memory();
  if (file.private_kind == kCmxFilePath) {
    return open_location(out, file.private_target, flags, is_atomic);
  }
  if (file.private_kind == kCmxFileStream) {
    out->stream = (FILE *)file.private_target;
    out->name = cmx_strdup("the stream");
  } else if (file.private_kind == kCmxFileNewMemory) {
    out->sink = kCmxToMemory;
    out->name = cmx_strdup("memory");
  } else {
    return cmx_fail(kCuErrorArgument, "the file is not one that can be written");
  }
  return out->name != NULL ? kCuOk : cmx_no_memory();
}

static void send_through_stdio(cmx_output *out, const struct iovec pieces[2]) {
  for (int i = 0; i < 2 && out->error == 0; i++) {
    const size_t size = pieces[i].iov_len;
    if (fwrite(pieces[i].iov_base, 1, size, out->stream) < size) note_failure(out);
  }
  if (fflush(out->stream) != 0) note_failure(out);
}

// Flushes what the caller left in its stream's buffer. Signals are blocked for the flush, but only
// after the descriptor has become writable.
static void flush_borrowed(cmx_output *out) {
  if (__fpending(out->stream) == 0) return;
  struct pollfd room = {fileno(out->stream), POLLOUT, 0};
  while (poll(&room, 1, -1) < 0 && errno == EINTR) continue;
  sigset_t all, earlier;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &earlier);
  if (fflush(out->stream) != 0) note_failure(out);
  pthread_sigmask(SIG_SETMASK, &earlier, NULL);
}

static void send_to_descriptor(cmx_output *out, struct iovec pieces[2]) {
  while (pieces[0].iov_len + pieces[1].iov_len > 0 && out->error == 0) {
    ssize_t written = writev(fileno(out->stream), pieces, 2);
    if (written < 0 && errno != EINTR) note_failure(out);
    for (int i = 0; i < 2 && written > 0; i++) {
      const ssize_t done = cmx_min(written, (ssize_t)pieces[i].iov_len);
      pieces[i] = (struct iovec){(char *)pieces[i].iov_base + done, pieces[i].iov_len - done};
      written -= done;
    }
  }
}

// stdio loses its buffer if a signal interrupts a write, so this normally writes to the descriptor.
// Writes to memory or to a seekable file cannot be interrupted, and there a caller's stream goes
// through stdio, which must track its position.
static void send_to_stream(cmx_output *out, struct iovec pieces[2]) {
  const int descriptor = fileno(out->stream);
  flockfile(out->stream);
  if (descriptor < 0 || (out->sink == kCmxToBorrowed && lseek(descriptor, 0, SEEK_CUR) >= 0)) {
    send_through_stdio(out, pieces);
  } else {
    flush_borrowed(out);
    send_to_descriptor(out, pieces);
  }
  funlockfile(out->stream);
}

// The bytes are followed by a zero that is not counted in the size.
static void send_to_memory(cmx_output *out, const struct iovec pieces[2]) {
  if (cmx_bytes_append(&out->memory, pieces[0].iov_base, pieces[0].iov_len) == kCuOk &&
      cmx_bytes_append(&out->memory, pieces[1].iov_base, pieces[1].iov_len) == kCuOk &&
      cmx_bytes_reserve(&out->memory, 1) == kCuOk) {
    out->memory.data[out->memory.size] = '\0';
  } else {
    out->error = ENOMEM;
  }
}

// Writes the buffer and then `data`.
//
// A closed pipe raises SIGPIPE and a file-size limit raises SIGXFSZ, either of which would kill the
// program. This thread blocks both while it writes, and discards any that the write caused.
static void send_bytes(cmx_output *out, const char *data, size_t size) {
  struct iovec pieces[] = {{out->buffer, out->used}, {(void *)data, size}};
  out->sent += (int64_t)(out->used + size);
  out->used = 0;
  if (out->error != 0) return;
  if (out->sink == kCmxToMemory) {
    send_to_memory(out, pieces);
    return;
  }
  if (pieces[0].iov_len + size == 0) return;
  sigset_t fatal, earlier;
  sigemptyset(&fatal);
  sigaddset(&fatal, SIGPIPE);
  sigaddset(&fatal, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &fatal, &earlier);
  send_to_stream(out, pieces);
  if (out->error == EPIPE || out->error == EFBIG) {
    while (sigtimedwait(&fatal, NULL, &(struct timespec){0}) > 0) continue;
  }
  pthread_sigmask(SIG_SETMASK, &earlier, NULL);
}

CuStatus cmx_output_flush(cmx_output *out) {
  send_bytes(out, "", 0);
  return cmx_output_status(out);
}

void cmx_put(cmx_output *out, const void *data, size_t size) {
  if (size >= kMinUnbufferedBytes) {
    send_bytes(out, data, size);
  } else if (size > 0) {
    memcpy(cmx_output_reserve(out, size), data, size);
    out->used += size;
  }
}

void cmx_put_integer(cmx_output *out, int64_t x) {
  char *room = cmx_output_reserve(out, kCmxNumberSize);
  const bool is_short = x > -1000000000 && x < 1000000000;
  out->used += (size_t)(is_short ? cmx_format_digits(room, (double)x, 9)
                                 : snprintf(room, kCmxNumberSize, "%" PRId64, x));
}

void cmx_put_format(cmx_output *out, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *text = cmx_vasprintf(format, arguments);
  va_end(arguments);
  if (text == NULL) {
    note_failure(out);
    return;
  }
  cmx_put_text(out, text);
  free(text);
}

void cmx_put_elements(cmx_output *out, const cmx_view *v) {
  if (cmx_view_is_empty(v)) return;
  const int64_t rows_at_once = v->row_step == v->cols ? v->rows : 1;
  const size_t size = (size_t)(rows_at_once * v->cols * cmx_dtype_size(v->dtype));
  for (int64_t row = 0; row < v->rows && out->error == 0; row += rows_at_once) {
    cmx_put(out, cmx_view_at(v, row, 0), size);
  }
}

CuStatus cmx_output_finish(cmx_output *out, CuStatus status) {
  if (out->stream == NULL && out->sink != kCmxToMemory) return status;
  char cause[kCmxMessageSize];
  snprintf(cause, sizeof cause, "%s", status != kCuOk ? cmx_cause() : "");
  cmx_output_flush(out);
  if (out->sink == kCmxToFile && fclose(out->stream) != 0 && errno != EINTR) {
    note_failure(out);
  }
  CuStatus finished =
      out->sink == kCmxToPipe ? cmx_finish_command(&out->command, out->stream, out->name) : kCuOk;
  if (finished == kCuOk) finished = cmx_output_status(out);
  out->stream = NULL;
  return status == kCuOk || (out->error == EPIPE && finished != kCuOk)
             ? finished
             : cmx_fail(status, "%s", cause);
}

CuStatus cmx_output_close(cmx_output *out, CuStatus status) {
  status = cmx_output_finish(out, status);
  if (out->temporary != NULL) {
    if (status == kCuOk && rename(out->temporary, out->target) != 0)
      status = note_temporary_failure(out);
    if (status != kCuOk) unlink(out->temporary);
  }
  if (out->sink == kCmxToMemory && status == kCuOk) {
    *(char **)out->file.private_reserved[0] = out->memory.data;
    *(size_t *)out->file.private_reserved[1] = out->memory.size;
  } else {
    free(out->memory.data);
  }
  free(out->name);
  free(out->buffer);
  free(out->temporary);
  free(out->target);
  *out = (cmx_output){0};
  return status;
}
