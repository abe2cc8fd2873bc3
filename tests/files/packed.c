// Kaldi's files of symmetric, triangular and sparse matrices.
#include "tests/files/support.h"

static CuFileFlags mode_of(const char *path) { return strstr(path, ".txt") ? kCuFileText : 0; }

TEST(packed_files_are_read_and_written_to_the_byte, kOnEachDevice) {
  static const char *const kFiles[] = {"objects/fp.bin",           "objects/fp.txt",
                                       "objects/dp.bin",           "objects/dp.txt",
                                       "special/empty-packed.bin", "special/empty-packed.txt"};
  enter_scratch();
  for (int i = 0; i < COUNT(kFiles); i++) {
    const CuDtype t = strstr(kFiles[i], "dp.") ? kCuDouble : kCuFloat;
    CuSpMatrix s;
    CuTpMatrix l;
    CHECK_OK(CuSpMatrix_Init(&s, 1, t) | CuTpMatrix_Init(&l, 1, t));
    CHECK_OK(CuSpMatrix_Read(&s, CuFile_Path(kFiles[i]), 0));
    CHECK_OK(CuTpMatrix_Read(&l, CuFile_Path(kFiles[i]), 0));
    CHECK_EQUAL(s.full.rows, strstr(kFiles[i], "empty") ? 0 : 4);
    if (s.full.rows > 0) {
      CHECK_MATRIX(s.full, 2e-8, 4, 0.5, -1.25, 0.75, 0.5, 3, 0.1, -0.3, -1.25, 0.1, 2, 1e-5, 0.75,
                   -0.3, 1e-5, 5);
      CHECK_MATRIX(l.full, 2e-8, 4, 0, 0, 0, 0.5, 3, 0, 0, -1.25, 0.1, 2, 0, 0.75, -0.3, 1e-5, 5);
    }
    CHECK_OK(CuSpMatrix_Write(s, CuFile_Path("s"), mode_of(kFiles[i])));
    CHECK_OK(CuTpMatrix_Write(l, CuFile_Path("l"), mode_of(kFiles[i])));
    check_same_bytes("s", kFiles[i]);
    check_same_bytes("l", kFiles[i]);
    CHECK_ERROR(CuSpMatrix_Read(&s, CuFile_Path("damaged/packed-count.txt"), 0), kCuErrorFormat,
                "packed-count.txt");
    CHECK_EQUAL(s.full.rows, l.full.rows);
    CHECK_OK(CuSpMatrix_Free(&s) | CuTpMatrix_Free(&l));
  }
}

static void check_sample(CuSparseMatrix z, int64_t rows) {
  static const double kValues[18] = {[1] = 0.5, [4] = -2.25, [12] = 1, [14] = 0.125, [17] = 3};
  const CuMatrix m = new_matrix(rows, 6, kCuDouble);
  CHECK_OK(CuSparseMatrix_CopyToMat(m, z, kCuNoTrans));
  for (int64_t i = 0; i < rows * 6; i++) CHECK_EQUAL(matrix_values(m)[i], kValues[i]);
}

TEST(sparse_files_are_read_and_written_to_the_byte, kOnEachDevice) {
  static const char *const kFiles[] = {"objects/sm.bin", "objects/sm.txt", "objects/sm-double.bin",
                                       "objects/sv.bin", "objects/sv.txt"};
  enter_scratch();
  for (int i = 0; i < COUNT(kFiles); i++) {
    const bool is_vector = strstr(kFiles[i], "sv.") != NULL;
    CuSparseMatrix z;
    CHECK_OK(CuSparseMatrix_Init(&z, 0, 0, strstr(kFiles[i], "double") ? kCuDouble : kCuFloat));
    CHECK_OK(CuSparseMatrix_Read(&z, CuFile_Path(kFiles[i]), 0));
    CHECK_ERROR(CuSparseMatrix_Read(&z, CuFile_Path("damaged/sparse-index.txt"), 0), kCuErrorFormat,
                "sparse-index.txt");
    check_sample(z, is_vector ? 1 : 3);
    CHECK_OK(CuSparseMatrix_Write(z, CuFile_Path("z"), mode_of(kFiles[i])));
    if (!is_vector) check_same_bytes("z", kFiles[i]);
    CHECK_OK(CuSparseMatrix_Free(&z));
  }
}

TEST(tables_hold_sparse_matrices, kOnEachDevice) {
  enter_scratch();
  for (int text = 0; text < 2; text++) {
    const char *path = text ? "tables/sparse.txt.ark" : "tables/sparse.ark", *key = NULL;
    CuTableReader *reader = NULL;
    CuTableLookup *lookup = NULL;
    CuTableWriter *writer = NULL;
    CuSparseMatrix z = {0}, found = {0};
    CHECK_OK(CuTableReader_Open(&reader, format("ark:%s", path), 0));
    CHECK_OK(CuTableWriter_Open(&writer, text ? "ark,scp,t:copy,list" : "ark,scp:copy,list", 0));
    while (CuTableReader_NextSparseMatrix(reader, &key, &z) == kCuOk && key != NULL)
      CHECK_OK(CuTableWriter_WriteSparseMatrix(writer, key, z));
    CHECK_OK(CuTableReader_Close(reader) | CuTableWriter_Close(writer));
    check_same_bytes("copy", path);
    CHECK_OK(CuTableLookup_Open(&lookup, "scp:list", 0));
    CHECK_OK(CuTableLookup_FindSparseMatrix(lookup, "u", &found, NULL));
    check_sample(found, 3);
    CHECK_OK(CuTableLookup_Close(lookup) | CuSparseMatrix_Free(&z) | CuSparseMatrix_Free(&found));
  }
}

TEST(packed_and_sparse_text_may_come_from_an_editor, kOnHost) {
  CuSpMatrix s = {0};
  CuSparseMatrix z = {0};
  CHECK_OK(CuSpMatrix_Read(&s, MEMORY("\xEF\xBB\xBF[\r\n1\r\n2\t3 ]\r\n\r\n"), 0));
  CHECK_MATRIX(s.full, 0, 1, 2, 2, 3);
  CHECK_OK(
      CuSparseMatrix_Read(&z, MEMORY("\xEF\xBB\xBFrows=1\r\ndim=6 [ 1 0.5\t4 -2.25 ]\r\n"), 0));
  check_sample(z, 1);
  CHECK_OK(CuSpMatrix_Free(&s) | CuSparseMatrix_Free(&z));
}
