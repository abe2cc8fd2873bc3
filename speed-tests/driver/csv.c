// Appends results to a CSV file, and reads its existing rows for --resume. A spreadsheet may have
// saved the file, so the reader accepts a byte-order mark, any line ending, and quotes or spaces
// around a field.
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "speed-tests/driver/results.h"
#include "tools/program.h"

static const char kHeader[] =
    "operation,type,shape,variant,layout,cache,implementation,device,device_name,"
    "fits_in_cache,error,samples,median_us,stddev_us,calls_per_second,gflops,gb_per_second,"
    "copy_gb_per_second,fraction_of_limit";

// The first kKeyColumns columns identify what was measured.
enum { kKeyColumns = 9, kAllColumns = 19, kLineSize = 2048, kMaxFileBytes = 64 << 20 };

static struct {
  const char *path;
  int descriptor;
  char **keys;
  size_t key_count;
} file = {.descriptor = -1};

static _Noreturn void fail(const char *action) {
  program_fail("cannot %s '%s': %s", action, file.path, strerror(errno));
}

// Consumes one record, and writes its first `wanted` fields to `joined`, unquoted and separated by
// commas. Returns the number of fields up to the last that is not empty.
static int read_record(const char **text, int wanted, char joined[kLineSize]) {
  const char *at = *text;
  int field = 1, filled = 0, used = 0, start = 0;
  for (bool quoted = false;; at++) {
    const bool ends = *at == '\0' || (!quoted && (*at == '\n' || *at == '\r'));
    if (ends || (!quoted && *at == ',')) {
      while (used > start && joined[used - 1] == ' ') used--;
      if (ends) break;
      if (++field <= wanted && used < kLineSize - 1) joined[used++] = ',';
      start = used;
    } else if (*at == '"' && !(quoted && at[1] == '"')) {
      quoted = !quoted;
    } else if (*at != ' ' || used > start) {
      at += *at == '"';
      filled = field;
      if (field <= wanted && used < kLineSize - 1) joined[used++] = *at;
    }
  }
  joined[used] = '\0';
  *text = at + strspn(at, "\r\n");
  return filled;
}

static void write_all(const char *text) {
  const off_t before = lseek(file.descriptor, 0, SEEK_END);
  errno = ENOSPC;  // the usual cause of a short write, which does not set errno
  if (write(file.descriptor, text, strlen(text)) == (ssize_t)strlen(text)) return;
  const int error = errno;
  if (ftruncate(file.descriptor, before) != 0)
    CuLog_Write(kCuLogWarning, "the last row may be cut short");
  errno = error;
  fail("write to");
}

static void read_rows(const char *text) {
  char joined[kLineSize];
  if (strncmp(text, "\xEF\xBB\xBF", 3) == 0) text += 3;
  text += strspn(text, "\r\n");
  if (read_record(&text, kAllColumns, joined) != kAllColumns || strcmp(joined, kHeader) != 0) {
    program_fail(
        "'%s' has other columns, and was left as it is. Its first line must be, with commas and in "
        "UTF-8:\n%s",
        file.path, kHeader);
  }
  file.keys = program_calloc(strlen(text) / kAllColumns + 1, sizeof *file.keys);
  while (*text != '\0') {
    if (read_record(&text, kKeyColumns, joined) == kAllColumns)
      file.keys[file.key_count++] = program_allocated(strdup(joined));
  }
}

void csv_open(const char *path) {
  file.path = path;
  file.descriptor = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  struct stat status;
  if (file.descriptor < 0 || fstat(file.descriptor, &status) != 0) fail("open");
  if (status.st_size > kMaxFileBytes) program_fail("'%s' is larger than the limit of 64 MiB", path);
  const size_t size = (size_t)status.st_size;
  if (size == 0) {
    write_all(kHeader);
    write_all("\n");
    return;
  }
  char *text = program_calloc(size + 1, 1);
  if (pread(file.descriptor, text, size, 0) != (ssize_t)size) fail("read");
  read_rows(text);
  if (text[size - 1] != '\n') write_all("\n");
  free(text);
}

static int format_key(char text[kLineSize], const result *r, bool quoted) {
  char sizes[64], type[64], name[sizeof r->on->name];
  // The device's name is the only text that this program does not control. It must not close its
  // quoted field, or start a spreadsheet formula.
  snprintf(name, sizeof name, "%s", r->on->name + strspn(r->on->name, "=+-@ \t"));
  for (char *quote = strchr(name, '"'); quote != NULL; quote = strchr(quote, '"')) *quote = '\'';
  return snprintf(text, kLineSize,
                  quoted ? "%s,%s,%s,%s,%s,%s,%s,%s,\"%s\"" : "%s,%s,%s,%s,%s,%s,%s,%s,%s",
                  r->p.op->name, problem_type(&r->p, type), problem_shape(&r->p, sizes),
                  problem_variant(&r->p), r->layout, r->cold ? "cold" : "warm", r->implementation,
                  r->on->device == kCuHost ? "cpu" : "gpu", name);
}

bool csv_has(const result *r) {
  char key[kLineSize];
  format_key(key, r, false);
  for (size_t i = 0; i < file.key_count; i++) {
    if (strcmp(file.keys[i], key) == 0) return true;
  }
  return false;
}

void csv_add(const result *r) {
  if (file.descriptor < 0) return;
  char text[kLineSize], error[32] = "";
  if (!isnan(r->error)) snprintf(error, sizeof error, "%.2g", r->error);
  const int used = format_key(text, r, true);
  snprintf(text + used, (size_t)(kLineSize - used),
           ",%s,%s,%d,%.5g,%.3g,%.5g,%.5g,%.5g,%.5g,%.3f\n", result_fits_in_cache(r) ? "yes" : "no",
           error, r->time.samples, r->time.median * 1e6, r->time.deviation * 1e6,
           1 / r->time.median, result_gigaflops(r), result_gigabytes(r),
           r->on->copy_bytes_per_second / 1e9, result_fraction(r));
  write_all(text);
}

void csv_close(void) {
  while (file.key_count > 0) free(file.keys[--file.key_count]);
  free(file.keys);
  if (file.descriptor >= 0 && close(file.descriptor) != 0) fail("write to");
}
