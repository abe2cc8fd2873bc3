// Scratch folders, and helpers that copy, show and compare files.
#include "tests/files/support.h"

#include <ftw.h>
#include <glob.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static char scratch[] = "/tmp/cumatrix-test-XXXXXX", data_folder[4096], latest_error[1024];

static int remove_one(const char *path, const struct stat *info, int type, struct FTW *place) {
  (void)info, (void)type, (void)place;
  return remove(path);
}

static void remove_scratch(void) { nftw(scratch, remove_one, 16, FTW_DEPTH | FTW_PHYS); }

void enter_scratch(void) {
  static const char *const kLinks[] = {"INDEX.tsv", "compressed", "damaged", "npy",  "objects",
                                       "pipeline",  "special",    "tables",  "typed"};
  static int folders;
  if (folders++ == 0) {
    const char *source = getenv("srcdir");  // as `make check` sets it
    CHECK(realpath(format("%s/tests/data/files", source != NULL ? source : "."), data_folder));
    CHECK(mkdtemp(scratch) != NULL && atexit(remove_scratch) == 0);
  }
  const char *folder = format("%s/%d", scratch, folders);
  CHECK(mkdir(folder, 0700) == 0 && chdir(folder) == 0);
  CHECK(symlink(format("%s/../models", data_folder), "Kaldi") == 0);
  CHECK(symlink(format("%s/../ivector", data_folder), "ivector") == 0);
  CHECK(symlink(format("%s/../nnet3", data_folder), "nnet3") == 0);
  CHECK(symlink(format("%s/../safetensors", data_folder), "safetensors") == 0);
  CHECK(symlink(format("%s/../speech", data_folder), "speech") == 0);
  CHECK(symlink(format("%s/../wav2vec2", data_folder), "wav2vec2") == 0);
  CHECK(symlink(format("%s/../whisper", data_folder), "whisper") == 0);
  for (int i = 0; i < COUNT(kLinks); i++) {
    CHECK(symlink(format("%s/%s", data_folder, kLinks[i]), kLinks[i]) == 0);
  }
}

blob load(const char *path) {
  struct stat info;
  if (stat(path, &info) != 0) FAIL("there is no file %s", path);
  const blob b = {new_memory((size_t)info.st_size + 1), (size_t)info.st_size};
  FILE *file = fopen(path, "rb");
  CHECK(file != NULL && fread(b.data, 1, b.size, file) == b.size && fclose(file) == 0);
  return b;
}

void save(const char *path, const void *data, size_t size) {
  FILE *file = fopen(path, "wb");
  CHECK(file != NULL && fwrite(data, 1, size, file) == size && fclose(file) == 0);
}

void check_text(const char *file, int line, const char *got, const char *wanted) {
  if (strcmp(got, wanted) == 0) return;
  test_fail(file, line, "got '%.300s', not '%.300s' (last error: %s)", got, wanted, latest_error);
}

void check_same_bytes(const char *path, const char *other_path) {
  const blob a = load(path), b = load(other_path);
  if (a.size != b.size || memcmp(a.data, b.data, a.size) != 0)
    FAIL("%s differs from %s", path, other_path);
}

int count_files(const char *pattern) {
  glob_t found;
  const int count = glob(pattern, GLOB_BRACE, NULL, &found) == 0 ? (int)found.gl_pathc : 0;
  globfree(&found);
  return count;
}

char *format(const char *pattern, ...) {
  enum { kSize = 8192 };
  char *text = new_memory(kSize);
  va_list arguments;
  va_start(arguments, pattern);
  vsnprintf(text, kSize, pattern, arguments);
  va_end(arguments);
  return text;
}

CuMatrix read_matrix(CuFile file, CuDtype t) {
  CuMatrix m;
  CHECK_OK(CuMatrix_Init(&m, 0, 0, t));
  CHECK_OK(CuMatrix_Read(&m, file, 0));
  CHECK(m.dtype == t && m.device == CuDevice_Selected());
  const CuMatrix kept = new_matrix(m.rows, m.cols, t);
  CHECK_OK(CuMatrix_CopyFromMat(kept, m, kCuNoTrans));
  CHECK_OK(CuMatrix_Free(&m));
  return kept;
}

CuVector read_vector(CuFile file, CuDtype t) {
  CuVector v;
  CHECK_OK(CuVector_Init(&v, 0, t));
  CHECK_OK(CuVector_Read(&v, file, 0));
  const CuVector kept = new_vector(v.dim, t);
  CHECK_OK(CuVector_CopyFromVec(kept, v));
  CHECK_OK(CuVector_Free(&v));
  return kept;
}

typedef struct {
  reading as;
  CuMatrix m;
  CuVector v;
  int32_t x;
} holder;

static CuStatus read_one(holder *h, CuTableReader *reader, const char *from, const char **key) {
  if (h->as == kAsInteger) return CuTableReader_NextInt32(reader, key, &h->x);
  if (h->as <= kAsDoubleMatrix) {
    return reader != NULL ? CuTableReader_NextMatrix(reader, key, &h->m)
                          : CuMatrix_Read(&h->m, CuFile_Path(from), kCuFileAllowCommands);
  }
  return reader != NULL ? CuTableReader_NextVector(reader, key, &h->v)
                        : CuVector_Read(&h->v, CuFile_Path(from), kCuFileAllowCommands);
}

static CuStatus write_one(const holder *h, CuTableWriter *writer, const char *to, const char *key,
                          CuFileFlags flags) {
  if (h->as == kAsInteger) return CuTableWriter_WriteInt32(writer, key, h->x);
  if (h->as <= kAsDoubleMatrix) {
    return writer != NULL ? CuTableWriter_WriteMatrix(writer, key, h->m)
                          : CuMatrix_Write(h->m, CuFile_Path(to), flags);
  }
  return writer != NULL ? CuTableWriter_WriteVector(writer, key, h->v)
                        : CuVector_Write(h->v, CuFile_Path(to), flags);
}

static CuStatus note(CuStatus so_far, CuStatus status) {
  if (so_far != kCuOk) return so_far;
  if (status != kCuOk) snprintf(latest_error, sizeof latest_error, "%s", CuError_Message());
  return status;
}

static CuStatus copy_entries(holder *h, CuTableReader *reader, CuTableWriter *writer,
                             const char *from, const char *to, CuFileFlags flags) {
  for (bool first = true; first || reader != NULL; first = false) {
    const holder before = *h;
    const char *key = "";
    const CuStatus status = read_one(h, reader, from, &key);
    if (status != kCuOk) {
      note(kCuOk, status);
      CHECK(h->m.data == before.m.data && h->m.rows == before.m.rows && h->x == before.x);
      CHECK(h->v.data == before.v.data && h->v.dim == before.v.dim);
      if (first) CHECK_MATRIX(h->m, 0, 7);
      if (first) CHECK_VECTOR(h->v, 0, 7);
      return status;
    }
    if (key == NULL) break;
    const CuStatus written = note(kCuOk, write_one(h, writer, to, key, flags));
    if (written != kCuOk) return written;
  }
  return kCuOk;
}

CuStatus copy_file(const char *from, const char *to, reading as, CuFileFlags flags) {
  const CuDtype t = as == kAsDoubleMatrix || as == kAsDoubleVector ? kCuDouble
                    : as == kAsIntegers                            ? kCuInt32
                                                                   : kCuFloat;
  holder h = {.as = as};
  CHECK_OK(CuMatrix_Init(&h.m, 1, 1, t));
  CHECK_OK(CuMatrix_Set(h.m, 7));
  CHECK_OK(CuVector_Init(&h.v, 1, t));
  CHECK_OK(CuVector_Set(h.v, 7));
  CuTableReader *reader = NULL;
  CuTableWriter *writer = NULL;
  CuStatus status = kCuOk;
  flags |= kCuFileAllowCommands;
  if (CuTable_IsSpecifier(from)) {
    status = note(status, CuTableReader_Open(&reader, from, flags));
    status = note(status, CuTableWriter_Open(&writer, to, flags));
  }
  if (status == kCuOk) status = copy_entries(&h, reader, writer, from, to, flags);
  status = note(status, CuTableReader_Close(reader));
  status = note(status, CuTableWriter_Close(writer));
  CHECK_OK(CuMatrix_Free(&h.m) | CuVector_Free(&h.v));
  return status;
}

const char *show(const char *from, reading as) {
  save("shown", "", 0);
  const CuStatus status = copy_file(from, CuTable_IsSpecifier(from) ? "ark:shown" : "shown", as,
                                    kCuFileText | kCuFileExact);
  const blob text = load("shown");
  char *shown = new_memory(text.size + sizeof " ERROR"), *end = shown;
  for (const char *p = text.data; *p != '\0'; p++) {
    const bool space = *p == ' ' || *p == '\n',
               ends_row = *p == '\n' && p > text.data && p[-1] == ' ';
    if (ends_row) end[-1] = ';';
    if (!space || (end > shown && end[-1] != ' ')) *end++ = (char)(space ? ' ' : *p);
  }
  if (status != kCuOk) memcpy(end, "ERROR", sizeof "ERROR");
  if (status == kCuOk && end > shown) end[-1] = '\0';
  return shown;
}

const char *copy_error(void) { return latest_error; }
