// Reading and writing safetensors files.
#include <unistd.h>

#include "tests/files/support.h"

static void need_jansson(void) {
  if (CuBuild_HasSafetensors()) return;
  CHECK_ERROR(CuSafetensors_Write(NULL, 0, CuFile_Path("none")), kCuErrorUnsupported, "Jansson");
  test_skip("this build has no Jansson");
}

// Makes a file with this header, and 16 bytes of data of which the first is 1.
static CuFile with_header(const char *json) {
  const uint64_t length = strlen(json);
  char *bytes = new_memory(length + 25);
  memcpy(bytes, &length, 8), memcpy(bytes + 8, json, length + 1);
  bytes[8 + length] = 1;
  return CuFile_Memory(bytes, length + 24);
}

#define ENTRY(name, type, shape, offsets) \
  "\"" name "\":{\"dtype\":\"" type "\",\"shape\":" shape ",\"data_offsets\":" offsets "}"

TEST(tensors_that_hugging_face_wrote_are_listed_and_read, kOnEachDevice) {
  need_jansson();
  enter_scratch();
  CuSafetensors *file;
  const CuTensorInfo *list;
  int64_t count = 0;
  CuMatrix m = {0};
  CuVector v = {.dtype = kCuInt32};
  CHECK_OK(CuSafetensors_Open(&file, CuFile_Path("safetensors/mixed.safetensors")) ||
           CuSafetensors_List(file, &list, &count));
  CHECK(count == 5 && strcmp(list[1].name, "cube") == 0 && list[1].rank == 3 &&
        list[1].shape[2] == 2);
  CHECK(strcmp(CuSafetensors_Find(file, "brain")->type, "BF16") == 0 &&
        CuSafetensors_Find(file, "heart") == NULL);
  CHECK_OK(CuSafetensors_ReadMatrix(file, "cube", &m));
  CHECK(m.rows == 2 && m.device == CuDevice_Selected());
  CHECK_MATRIX(m, 0, 0, 1, 2, 3, 4, 5, 6, 7);
  CHECK_ERROR(CuSafetensors_ReadMatrix(file, "heart", &m), kCuErrorRange, "no tensor 'heart'");
  CHECK_OK(CuSafetensors_ReadMatrix(file, "brain", &m));
  CHECK_MATRIX(m, 0, 1.5, -256);
  CHECK_OK(CuSafetensors_ReadMatrix(file, "scalar", &m));
  CHECK_MATRIX(m, 0, 0.25);
  CHECK_OK(CuSafetensors_ReadMatrix(file, "empty", &m) ||
           CuSafetensors_ReadVector(file, "ids", &v));
  CHECK(m.rows == 0 && m.cols == 3);
  CHECK_VECTOR(v, 0, -7, 70000);
  CHECK_ERROR(CuSafetensors_ReadVector(file, "brain", &v), kCuErrorType, "does not fit");
  CHECK_OK(CuSafetensors_Close(file) || CuMatrix_Free(&m) || CuVector_Free(&v));
}

static void check_same_values(CuMatrix got, CuMatrix wanted) {
  CuDifference d;
  CHECK(CuMatrix_Difference(got, wanted, &d) == kCuOk && d.absolute == 0);
}

TEST(large_tensors_are_read_whole_or_not_at_all, kOnEachDevice) {
  static const int64_t kShapes[][2] = {{700, 333}, {600, 256}, {2, 140001}};
  need_jansson();
  enter_scratch();
  for (int i = 0; i < COUNT(kShapes); i++) {
    const CuMatrix stored = new_matrix(kShapes[i][0], kShapes[i][1], kCuHalf);
    CuMatrix read[] = {{.dtype = kCuHalf}, {.dtype = kCuFloat}};
    CuSafetensors *file = NULL;
    CHECK_OK(
        CuMatrix_CopyFromMat(stored, normal_matrix(stored.rows, stored.cols), kCuNoTrans) ||
        CuSafetensors_Write(&(CuNamedTensor){"m", .matrix = stored}, 1, CuFile_Path("large")) ||
        CuSafetensors_Open(&file, CuFile_Path("large")));
    for (int k = 0; k < 2 * COUNT(read); k++) {
      CHECK_OK(CuMatrix_Set(read[k / 2], NAN) || CuSafetensors_ReadMatrix(file, "m", &read[k / 2]));
      check_same_values(read[k / 2], stored);
    }
    CuMatrix empty = {0};
    CHECK(truncate("large", 280000) == 0 && CuMatrix_SetZero(read[0]) == kCuOk);
    CHECK_ERROR(CuSafetensors_ReadMatrix(file, "m", &read[0]), kCuErrorFormat, "cut short");
    CHECK_ERROR(CuSafetensors_ReadMatrix(file, "m", &empty), kCuErrorFormat, "cut short");
    CHECK(empty.data == NULL);
    check_same_values(read[0], new_matrix(stored.rows, stored.cols, kCuHalf));
    CHECK_OK(CuSafetensors_Close(file) || CuMatrix_Free(&read[0]) || CuMatrix_Free(&read[1]));
  }
}

TEST(tensors_are_written_as_hugging_face_writes_them, kOnEachDevice) {
  need_jansson();
  enter_scratch();
  CuNamedTensor list[] = {
      {"cube", MATRIX(2, 4, kCuFloat, 0, 1, 2, 3, 4, 5, 6, 7), .rank = 3, .shape = {2, 2, 2}},
      {"grid", .matrix = CuMatrix_ColRange(MATRIX(2, 2, kCuHalf, 1, 2, 3, 4), 1, 1)},
      {"zähler", .vector = VECTOR(3, kCuInt16, -1, 0, 300)}};
  CHECK_OK(CuSafetensors_Write(list, COUNT(list), CuFile_Path("ours")));
  check_same_bytes("ours", "safetensors/ours.safetensors");
  list[0].shape[1] = 3;
  CHECK_ERROR(CuSafetensors_Write(list, COUNT(list), CuFile_Path("ours")), kCuErrorShape, "cube");
  list[2].name = "grid";
  CHECK_ERROR(CuSafetensors_Write(list + 1, 2, CuFile_Path("ours")), kCuErrorArgument, "taken");
  list[2].name = "\xff";
  CHECK_ERROR(CuSafetensors_Write(list + 1, 2, CuFile_Path("ours")), kCuErrorArgument, "UTF-8");
  check_same_bytes("ours", "safetensors/ours.safetensors");
}

// safetensors 0.8.0 opens each of these.
TEST(unusual_headers_open_as_in_the_reference_reader, kOnHost) {
#define TENSOR ENTRY("a", "U8", "[16]", "[0,16]")
  static const char *const kHeaders[] = {
      "{" TENSOR ",\"__metadata__\":{\"k\\u0000\":\"v\\u0000\\\"}\"}}",
      "{\"__metadata__\":{\"k\":\"1\",\"k\":\"2\"}," TENSOR "}",
      "{\"__metadata__\":null," TENSOR "}",
      " \n{ " TENSOR " }\t\r\n ",
      "{" ENTRY("\\u0061", "U8", "[16],\"x\":1,\"x\":[{\"y\":18446744073709551616},[],{}]",
                "[0,16]") "}",
      "{\"a\":{\"data_offsets\":[0,16],\"shape\":[16],\"dtype\":\"U8\"}}",
      "{\"a\":[\"U8\",[16],[0,16]]}",
      "{" TENSOR
      "," ENTRY("a\\u0000", "U8", "[0]", "[16,16]") "," ENTRY("", "F4", "[0]", "[0,0]") "}",
      "{" ENTRY("a", "U8", "[2,1,1,1,1,1,1,2,2,2]", "[0,16]") "}"};
  need_jansson();
  CuSafetensors *file = NULL;
  CuVector v = {0};
  for (int i = 0; i < COUNT(kHeaders); i++) {
    CHECK_OK(CuSafetensors_Close(file) || CuSafetensors_Open(&file, with_header(kHeaders[i])) ||
             CuSafetensors_ReadVector(file, "a", &v));
    CHECK(v.dim == 16 && vector_sum(v) == 1);
  }
  const CuTensorInfo *deep = CuSafetensors_Find(file, "a");
  CHECK(deep->stored_rank == 10 && deep->rank == 8 && deep->shape[0] == 2 && deep->shape[7] == 8);
  CHECK_OK(CuSafetensors_Close(file) || CuVector_Free(&v));
}

TEST(a_damaged_header_is_refused_with_its_cause, kOnHost) {
  static const char *const kCases[][2] = {
      {"{" ENTRY("a", "F32", "[2]", "[0,8]") "," ENTRY("b", "F32", "[2]", "[4,12]") "}",
       "'a' and 'b' overlap"},
      {"{" ENTRY("a", "F32", "[5]", "[0,20]") "}", "outside the file"},
      {"{" ENTRY("a", "F32", "[1]", "[-4,0]") "}", "outside the file"},
      {"{" ENTRY("a", "F32", "[3]", "[0,8]") "}", "does not fit"},
      {"{" ENTRY("a", "F32", "[0,4611686018427387904,4]", "[0,0]") "}", "does not fit"},
      {"{" ENTRY("a", "F32", "[1,1,1,1,1,1,1,-1,-1]", "[0,4]") "}", "does not fit"},
      {"{" ENTRY("a", "F32", "[1,1,1,1,1,1,1,4294967296,4294967296]", "[0,0]") "}", "does not fit"},
      {"{" ENTRY("a", "F32", "[1],\"shape\":[1]", "[0,4]") "}", "duplicate shape"},
      {"{" ENTRY("a", "F32", "[1,]", "[0,4]") "}", "no value"},
      {"{" ENTRY("a", "F32", "[1]", "[0,2,2]") "}", "two offsets"},
      {"{" ENTRY("a", "F32", "[1]", "[0,4]") ",}", "no string"},
      {"{" ENTRY("\xff", "F32", "[1]", "[0,4]") "}", "0xff"},
      {"{\"a\":{}}", "no dtype"},
      {"{\"__metadata__\":[{\"k\":1]]}", "no ,"},
      {"{\"__metadata__\":\"cut\\", "at byte 16"},
      {"{} {}", "goes on"},
      {"{" ENTRY("a", "F32", "[1.5]", "[0,4]") "}", "not an integer"},
      {"{" ENTRY("a", "F32", "[1]", "[0]") "}", "damaged"},
      {"{" ENTRY("a", "F32", "[1]", "[0,4]") "," ENTRY("a", "F32", "[1]", "[4,8]") "}",
       "duplicate"},
      {"[]", "not a JSON object"}};
  need_jansson();
  CuSafetensors *file;
  for (int i = 0; i < COUNT(kCases); i++)
    CHECK_ERROR(CuSafetensors_Open(&file, with_header(kCases[i][0])), kCuErrorFormat, kCases[i][1]);
  CHECK_ERROR(CuSafetensors_Open(&file, MEMORY("\1\0\0\1\0\0\0\0{}")), kCuErrorFormat, "16 MiB");
  CHECK_ERROR(CuSafetensors_Open(&file, MEMORY("version https://git-lfs")), kCuErrorFormat,
              "Git LFS");
  CHECK_ERROR(CuSafetensors_Open(&file, MEMORY("\23\0\0\0\0\0\0\0{\"__metadata__\":1\0}")),
              kCuErrorFormat, "no ,");
  CHECK(file == NULL);

  CuVector v = {0};
  CHECK_OK(CuSafetensors_Open(&file, with_header("{" ENTRY("a", "BOOL", "[2]", "[0,2]") "," ENTRY(
                                         "b", "F8_E4M3", "[2]", "[2,4]") "}")));
  CHECK_ERROR(CuSafetensors_ReadVector(file, "b", &v), kCuErrorType, "F8_E4M3");
  CHECK_OK(CuSafetensors_ReadVector(file, "a", &v));
  CHECK_VECTOR(v, 0, 1, 0);
  CHECK_OK(CuSafetensors_Close(file) || CuVector_Free(&v));
}
