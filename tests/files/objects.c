// Files of one object: sources, destinations, and what a failure leaves behind.
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/files/support.h"

static const CuFileFlags kLossless[] = {kCuFileBinary, kCuFileText | kCuFileExact, kCuFileNpy,
                                        kCuFileCsv};

TEST(every_real_type_comes_back_from_every_lossless_format, kOnEachDevice) {
  for (CuDtype t = kCuFloat; t <= kCuInt32; t++) {
    const CuMatrix parent = new_matrix(7, 9, t), m = CuMatrix_Range(parent, 1, 5, 2, 6);
    for (int i = 0; i < 63; i++) {
      const double x =
          random_between(-1, 1) * (t == kCuInt32 ? 2e9 : pow(10, (double)random_below(9) - 5));
      CHECK_OK(CuMatrix_SetElement(parent, i / 9, i % 9, x));
    }
    for (int i = 0; i < COUNT(kLossless); i++) {
      blob b;
      CHECK_OK(CuMatrix_Write(m, CuFile_NewMemory(&b.data, &b.size), kLossless[i]));
      const CuMatrix back = read_matrix(CuFile_Memory(b.data, b.size), t);
      free(b.data);
      CHECK(back.rows == 5 && back.cols == 6);
      CHECK(memcmp((void *)matrix_values(back), (void *)matrix_values(m), 30 * sizeof(double)) ==
            0);
      CHECK_OK(
          CuVector_Write(CuMatrix_Col(m, 1), CuFile_NewMemory(&b.data, &b.size), kLossless[i]));
      const CuVector column = read_vector(CuFile_Memory(b.data, b.size), t);
      free(b.data);
      for (int r = 0; r < 5; r++)
        CHECK_EQUAL(vector_values(column)[r], matrix_values(m)[6 * r + 1]);
    }
  }
}

TEST(objects_follow_one_another_in_a_stream, kOnEachDevice) {
  FILE *stream = tmpfile();
  const CuFileFlags formats[] = {kCuFileText, kCuFileBinary, kCuFileNpy, kCuCompressInt16,
                                 kCuFileText};
  for (int i = 0; i < COUNT(formats); i++) {
    CHECK_OK(CuMatrix_Write(MATRIX(2, 1, kCuFloat, i, 2), CuFile_Stream(stream), formats[i]));
  }
  fputs("end", stream);
  rewind(stream);
  for (int i = 0; i < COUNT(formats); i++) {
    const CuMatrix m = read_matrix(CuFile_Stream(stream), kCuDouble);
    CHECK_MATRIX(m, 0, i, 2);
  }
  CHECK(fgetc(stream) == 'e' && fclose(stream) == 0);
}

TEST(a_destination_keeps_its_type_and_device, kOnEachDevice) {
  CuMatrix m = {0};
  CHECK_OK(CuMatrix_Read(&m, MEMORY("[ 1 2 ]"), 0));
  CHECK(m.dtype == kCuFloat && m.device == CuDevice_Selected() && m.cols == 2);
  CHECK_OK(CuMatrix_Free(&m));
  CHECK_OK(CuMatrix_InitOn(&m, 3, 3, kCuDouble, kCuHost, kCuPinned));
  CHECK_OK(CuMatrix_Read(&m, MEMORY("[ 0.1 ]"), 0));
  CHECK(m.device == kCuHost && *(double *)m.data == 0.1);
  CuMatrix stale = m;
  CHECK_OK(CuMatrix_Free(&m));
  CHECK_ERROR(CuMatrix_Read(&stale, MEMORY("[ 1 ]"), 0), kCuErrorLifetime, "freed");

  const CuMatrix parent = MATRIX(2, 2, kCuInt8, 9, 9, 9, 9);
  CuMatrix view = CuMatrix_ColRange(parent, 1, 1);
  CHECK_OK(CuMatrix_Read(&view, MEMORY("[ 1; 2 ]"), 0));
  CHECK_ERROR(CuMatrix_Read(&view, MEMORY("[ 3 4 ]"), 0), kCuErrorShape, "view of 2x1");
  CHECK_ERROR(CuMatrix_Read(&view, MEMORY("[ 3; 128 ]"), 0), kCuErrorType,
              "128 does not fit an int8");
  CHECK_ERROR(CuMatrix_Read(&view, MEMORY("[ 3; 0.5 ]"), 0), kCuErrorType, "0.5 does not fit");
  CHECK_MATRIX(parent, 0, 9, 1, 9, 2);
}

TEST(empty_shapes_are_written_as_0x0, kOnEachDevice) {
  enter_scratch();
  for (int rows = 0; rows <= 3; rows += 3) {
    const CuMatrix m = new_matrix(rows, 3 - rows, kCuFloat);
    CHECK_OK(CuMatrix_Write(m, CuFile_Path("m"), kCuFileBinary));
    check_same_bytes("m", "special/empty-matrix.bin");
    CHECK_OK(CuMatrix_Write(m, CuFile_Path("m"), kCuFileText | kCuCompressAuto));
    check_same_bytes("m", "special/empty-matrix.txt");
    CHECK_OK(CuMatrix_Write(m, CuFile_Path("m"), kCuFileCsv));
    CHECK_TEXT(format("%s%s", show("m", kAsMatrix), show("m", kAsVector)), "[ ][ ]");
    CHECK_OK(CuMatrix_Write(m, CuFile_Path("m"), kCuCompressAuto));
    CHECK(load("m").size == 21 &&
          memcmp(load("m").data, (char[21]){0, 'B', 'C', 'M', ' '}, 21) == 0);
  }
}

TEST(compression_refuses_what_it_cannot_hold, kOnEachDevice) {
  enter_scratch();
  const CuFile file = CuFile_Path("m");
  CHECK_ERROR(CuMatrix_Write(MATRIX(1, 5, kCuFloat, 1, 2, 3, 4, NAN), file, kCuCompressUnit),
              kCuErrorArgument, "NaN");
  CHECK_ERROR(CuMatrix_Write(MATRIX(1, 2, kCuFloat, 1, INFINITY), file, kCuCompressAuto),
              kCuErrorArgument, "1 to inf");
  CHECK_ERROR(CuMatrix_Write(MATRIX(1, 2, kCuFloat, -3e38, 3e38), file, kCuCompressAuto),
              kCuErrorArgument, "compressed");
  CHECK_ERROR(CuVector_Write(VECTOR(1, kCuFloat, 1), file, kCuCompressAuto), kCuErrorArgument,
              "matrix");
  CHECK_EQUAL(count_files("m*"), 0);
  CHECK_OK(CuMatrix_Write(MATRIX(1, 2, kCuFloat, -INFINITY, INFINITY), file, kCuCompressUint8));
  CHECK_TEXT(show("m", kAsMatrix), "[ 0 255 ]");
}

// A column long enough to overflow a 16-bit count still gets its quartiles right.
TEST(a_long_column_is_compressed_about_its_quartiles, kOnHost) {
  enum { kRows = 600000 };
  double *values = new_memory(kRows * sizeof(double));
  for (int64_t i = 0; i < kRows; i++) values[i] = (double)(i * 7 % kRows);
  blob b;
  CHECK_OK(CuMatrix_Write(matrix_from(kRows, 1, kCuFloat, values),
                          CuFile_NewMemory(&b.data, &b.size), kCuCompressSpeech));
  uint16_t percentiles[4];
  memcpy(percentiles, b.data + 21, sizeof percentiles);
  free(b.data);
  CHECK(percentiles[0] == 0 && percentiles[1] == 16384 && percentiles[2] == 49151 &&
        percentiles[3] == 65535);
}

TEST(bad_arguments_are_refused, kOnHost) {
  CuMatrix m = {0}, complex = new_matrix(1, 1, kCuComplexFloat);
  blob b;
  CHECK_ERROR(CuMatrix_Read(NULL, MEMORY("1"), 0), kCuErrorArgument, "null");
  CHECK_ERROR(CuVector_Read(NULL, MEMORY("1"), 0), kCuErrorArgument, "null");
  CHECK_ERROR(CuMatrix_Read(&m, CuFile_Path(NULL), 0), kCuErrorArgument, "null");
  CHECK_ERROR(CuMatrix_Read(&m, (CuFile){0}, 0), kCuErrorArgument, "null");
  CHECK_ERROR(CuMatrix_Read(&m, CuFile_NewMemory(&b.data, &b.size), 0), kCuErrorArgument, "read");
  CHECK_ERROR(CuMatrix_Read(&m, CuFile_Memory(NULL, 0), 0), kCuErrorFormat, "ends before");
  CHECK_ERROR(CuMatrix_Read(&m, CuFile_Path("/"), 0), kCuErrorIo, "Is a directory");
  CHECK_ERROR(CuMatrix_Read(&m, CuFile_Path("/dev/zero"), 0), kCuErrorFormat, "unknown");
  CHECK_ERROR(CuMatrix_Read(&m, CuFile_Path("ark:x"), 0), kCuErrorArgument, "names a table");
  CHECK_ERROR(CuMatrix_Read(&m, CuFile_Path("x "), 0), kCuErrorArgument, "white space");
  CHECK_ERROR(CuMatrix_Read(&m, CuFile_Path("| cat"), 0), kCuErrorArgument, "must end with '|'");
  CHECK_ERROR(CuMatrix_Read(&complex, MEMORY("1"), 0), kCuErrorType, "complex");
  CHECK_ERROR(CuMatrix_Write(complex, CuFile_Stream(stdout), 0), kCuErrorType, "complex");
  CHECK_ERROR(CuMatrix_Write(m, MEMORY("1"), 0), kCuErrorArgument, "written");
  CHECK_ERROR(CuMatrix_Write(m, CuFile_NewMemory(&b.data, NULL), 0), kCuErrorArgument, "null");
  CHECK_ERROR(CuMatrix_Write(m, CuFile_Path("x:12"), 0), kCuErrorArgument, "offset");
  CHECK_ERROR(CuMatrix_Write(m, CuFile_Stream(stdout), 1 << 20), kCuErrorArgument, "unknown flags");
  CHECK_ERROR(CuMatrix_Write(m, CuFile_Stream(stdout), kCuFileText | kCuFileNpy), kCuErrorArgument,
              "one format");
}

TEST(commands_run_only_when_allowed_and_must_succeed, kOnHost) {
  enter_scratch();
  CuMatrix m = MATRIX(1, 1, kCuFloat, 5);
  CHECK_ERROR(CuMatrix_Read(&m, CuFile_Path("touch ran |"), 0), kCuErrorArgument, "not allowed");
  CHECK_ERROR(CuMatrix_Write(m, CuFile_Path("| touch ran"), 0), kCuErrorArgument, "not allowed");
  CHECK_EQUAL(count_files("ran"), 0);
  CHECK_OK(copy_file("cat objects/fm.bin |[1:2,0:0]", "| cat >piped", kAsMatrix, 0));
  CHECK_TEXT(show("piped", kAsMatrix), show("objects/fm.bin[1:2,0:0]", kAsMatrix));
  CHECK_ERROR(copy_file("cat objects/fm.bin; exit 3 |", "out", kAsMatrix, 0), kCuErrorIo,
              "status 3");
  CHECK_ERROR(copy_file("exit 4 |", "out", kAsMatrix, 0), kCuErrorIo, "status 4");
  CHECK_ERROR(copy_file("objects/fm.bin", "| cat >/dev/null; exit 5", kAsMatrix, 0), kCuErrorIo,
              "status 5");
  CHECK_OK(copy_file("cat objects/fm.bin /dev/zero |", "out", kAsMatrix, 0));
}

TEST(a_pipe_that_closes_early_is_an_error_and_not_a_signal, kOnHost) {
  CHECK(signal(SIGPIPE, SIG_DFL) != SIG_ERR);
  const CuMatrix m = new_matrix(1000, 1000, kCuFloat);
  CHECK_ERROR(CuMatrix_Write(m, CuFile_Path("| true"), kCuFileAllowCommands), kCuErrorIo,
              "Broken pipe");
  int ends[2];
  CHECK(pipe(ends) == 0 && close(ends[0]) == 0);
  FILE *stream = fdopen(ends[1], "w");
  CHECK_ERROR(CuMatrix_Write(m, CuFile_Stream(stream), kCuFileText), kCuErrorIo, "Broken pipe");
  fclose(stream);
  sigset_t blocked;
  CHECK(pthread_sigmask(SIG_BLOCK, NULL, &blocked) == 0 && !sigismember(&blocked, SIGPIPE));
}

// If the size that the header claims were allocated, the status would be kCuErrorOutOfMemory.
TEST(a_huge_size_in_a_piped_header_is_not_allocated, kOnHost) {
  enter_scratch();
  SAVE("huge.npy",
       "\x93NUMPY\1\0\x50\0{'descr': '<f8', 'fortran_order': False, 'shape': (99999999999, "
       "9999999999), } \n");
  CHECK_ERROR(copy_file("cat huge.npy |", "out", kAsMatrix, 0), kCuErrorFormat, "cut short");
  CHECK_ERROR(copy_file("cat damaged/huge-dims.mat |", "out", kAsMatrix, 0), kCuErrorFormat,
              "cut short");
  CHECK_ERROR(copy_file("cat damaged/cm-huge-dims.mat |", "out", kAsMatrix, 0), kCuErrorFormat,
              "cut short");
}

TEST(a_failed_write_leaves_the_old_file, kOnEachDevice) {
  enter_scratch();
  const CuMatrix m = new_matrix(100, 100, kCuFloat);
  CHECK_ERROR(CuMatrix_Write(m, CuFile_Path("/dev/full"), 0), kCuErrorIo, "No space");
  CHECK_ERROR(CuMatrix_Write(m, CuFile_Path("no/folder"), 0), kCuErrorIo, "'no/folder'");
  SAVE("old", "precious");
  CHECK(symlink("older", "dangling") == 0);
  struct rlimit limit;
  CHECK(getrlimit(RLIMIT_FSIZE, &limit) == 0);
  CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, limit.rlim_max}) == 0);
  const CuStatus fresh = CuMatrix_Write(m, CuFile_Path("oldest"), 0),
                 linked = CuMatrix_Write(m, CuFile_Path("dangling"), 0),
                 replaced = CuMatrix_Write(m, CuFile_Path("old"), 0);
  CHECK(setrlimit(RLIMIT_FSIZE, &limit) == 0 && fresh == kCuErrorIo && linked == kCuErrorIo);
  CHECK_ERROR(replaced, kCuErrorIo, "too large");
  CHECK_TEXT(load("old").data, "precious");
  CHECK_EQUAL(count_files("old*"), 1);
}

TEST(a_replaced_file_keeps_its_mode_and_its_links, kOnHost) {
  enter_scratch();
  SAVE("m", "1,2\n");
  CHECK(chmod("m", 0640) == 0 && symlink("m", "link") == 0);
  CHECK_OK(copy_file("link", "link", kAsMatrix, kCuFileText));
  CHECK_TEXT(load("m").data, " [\n  1 2 ]\n");
  struct stat info;
  CHECK(stat("m", &info) == 0 && (info.st_mode & 0777) == 0640);
  CHECK(lstat("link", &info) == 0 && S_ISLNK(info.st_mode));
}

TEST(a_dangling_link_gets_its_file, kOnHost) {
  enter_scratch();
  CHECK(mkdir("in", 0700) == 0 && symlink("in/link", "link") == 0 && symlink("m", "in/link") == 0);
  CHECK_OK(copy_file("objects/fm.bin", "link", kAsMatrix, 0));
  check_same_bytes("in/m", "objects/fm.bin");
}

TEST(a_folder_that_is_read_only_is_named, kOnHost) {
  enter_scratch();
  CHECK(mkdir("shut", 0700) == 0);
  SAVE("shut/m", "precious");
  CHECK((chmod("shut/m", 0666) | chmod("shut", 0555) | chmod(".", 0711) | chmod("..", 0711)) == 0);
  const int user = setfsuid(65534);  // root, which can write anywhere, becomes nobody
  const CuStatus status = CuMatrix_Write((CuMatrix){0}, CuFile_Path("shut/m"), 0);
  setfsuid(user);
  CHECK(chmod("shut", 0700) == 0);
  CHECK_ERROR(status, kCuErrorIo, "/shut': Permission denied");
  CHECK_TEXT(load("shut/m").data, "precious");
}

TEST(raw_integers_that_look_tagged_leave_the_next_object_alone, kOnHost) {
  FILE *stream = tmpfile();
  const CuVector lists[] = {VECTOR(1, kCuInt32, 4), VECTOR(2, kCuInt32, 4, 1024),
                            VECTOR(1, kCuInt32, 4)};
  for (int i = 0; i < COUNT(lists); i++)
    CHECK_OK(CuVector_Write(lists[i], CuFile_Stream(stream), 0));
  rewind(stream);
  for (int i = 0; i < COUNT(lists); i++) {
    const CuVector v = read_vector(CuFile_Stream(stream), kCuInt32);
    CHECK(v.dim == lists[i].dim && vector_values(v)[0] == 4);
  }
  fclose(stream);
}
