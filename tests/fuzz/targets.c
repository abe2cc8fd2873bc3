// The fuzz targets. Each feeds its input to one parser, and checks what that parser guarantees.
#include "tests/fuzz/targets.h"

#include "cumatrix/cumatrix.h"
#include "util/tables/tables.h"

static bool is_refusal(CuStatus status) {
  return status == kCuErrorFormat || status == kCuErrorType;
}

// A matrix that was read must survive a round trip through CSV, and compressing it must not crash.
static const char *check_rewriting(CuMatrix m) {
  if (m.rows == 0 || m.cols == 0) return NULL;
  char *text[3] = {NULL};
  size_t size = 0;
  CuMatrix again = {0};
  CuMatrix_Write(m, CuFile_NewMemory(&text[0], &size), kCuFileCsv);
  if (CuMatrix_Read(&again, CuFile_Memory(text[0], size), 0) == kCuOk) {
    CuMatrix_Write(again, CuFile_NewMemory(&text[1], &size), kCuFileCsv);
  }
  CuMatrix_Write(m, CuFile_NewMemory(&text[2], &size),
                 (CuFileFlags)(1 + size % 7) * kCuCompressAuto);
  const bool same = text[1] != NULL && strcmp(text[0], text[1]) == 0;
  for (int i = 0; i < 3; i++) free(text[i]);
  CuMatrix_Free(&again);
  return same ? NULL : "a matrix changed on its way through CSV";
}

static const char *read_object(const char *data, size_t size) {
  const CuFile file = CuFile_Memory(data, size);
  const char *broken = NULL;
  CuMatrix m = {0};
  CuStatus status = CuMatrix_Read(&m, file, 0);
  if (status == kCuOk) broken = check_rewriting(m);
  if (status != kCuOk && (!is_refusal(status) || m.data != NULL)) broken = CuError_Message();
  CuMatrix_Free(&m);
  for (int i = 0; i < 2; i++) {
    CuVector v;
    CuVector_Init(&v, 0, i == 0 ? kCuDouble : kCuInt32);
    status = CuVector_Read(&v, file, 0);
    if (status != kCuOk && (!is_refusal(status) || v.dim != 0)) broken = CuError_Message();
    CuVector_Free(&v);
  }
  CuSpMatrix s = {0};
  CuSparseMatrix z = {0};
  status = CuSpMatrix_Read(&s, file, 0);
  if (status != kCuOk && (!is_refusal(status) || s.full.rows != 0)) broken = CuError_Message();
  status = CuSparseMatrix_Read(&z, file, 0);
  if (status != kCuOk && (!is_refusal(status) || z.rows != 0)) broken = CuError_Message();
  CuSpMatrix_Free(&s);
  CuSparseMatrix_Free(&z);
  return broken;
}

// The first byte selects the parser, so each target ignores inputs that belong to another.
static bool starts_with(const char *data, size_t size, const char *start, size_t length) {
  return size >= length && memcmp(data, start, length) == 0;
}

static const char *binary(const char *data, size_t size) {
  return starts_with(data, size, "\0", 1) ? read_object(data, size) : NULL;
}

static const char *npy(const char *data, size_t size) {
  return starts_with(data, size, "\x93", 1) ? read_object(data, size) : NULL;
}

static const char *text(const char *data, size_t size) {
  return size == 0 || (data[0] != '\0' && data[0] != '\x93') ? read_object(data, size) : NULL;
}

static const char *archive(const char *data, size_t size) {
  CuMatrix m = {0};
  CuSparseMatrix z = {0};
  CuVector v;
  CuVector_Init(&v, 0, size % 2 ? kCuFloat : kCuInt32);
  const char *key = NULL, *broken = NULL;
  for (int kind = 0; kind < 4; kind++) {
    CuTableReader *reader = NULL;
    CuTableReader_OpenFile(&reader, "ark", CuFile_Memory(data, size), 0);
    do {
      if (kind == 0) CuTableReader_NextMatrix(reader, &key, &m);
      if (kind == 1) CuTableReader_NextVector(reader, &key, &v);
      if (kind == 2) CuTableReader_NextInt32(reader, &key, &(int32_t){0});
      if (kind == 3) CuTableReader_NextSparseMatrix(reader, &key, &z);
      if (key != NULL && cmx_check_key(key) != kCuOk)
        broken = "a key was read that cannot be written";
    } while (key != NULL);
    const CuStatus status = CuTableReader_Close(reader);
    if (status != kCuOk && !is_refusal(status)) broken = CuError_Message();
  }
  CuTableLookup *lookup = NULL;
  CuTableLookup_OpenFile(&lookup, size % 3 ? "ark,p" : "ark,s,cs,o", CuFile_Memory(data, size), 0);
  static const char *const kKeys[] = {"a", "c", "utt2", "b", "utt3", "utt1"};
  for (int i = 0; i < CMX_COUNT(kKeys); i++) CuTableLookup_FindMatrix(lookup, kKeys[i], &m, NULL);
  CuTableLookup_Close(lookup);
  CuSparseMatrix_Free(&z);
  CuMatrix_Free(&m);
  CuVector_Free(&v);
  return broken;
}

// Parses the text as a specifier, a range and a location.
static const char *parse_names(char *name) {
  cmx_table_options options;
  cmx_location place;
  cmx_range range;
  CuFile file;
  float values[6];
  cmx_view v = cmx_view_tight(values, 2, 3, kCuFloat, kCuHost);
  if (cmx_split_range(name, &range) == kCuOk && cmx_apply_range(&range, false, &v) == kCuOk &&
      !cmx_view_is_empty(&v) && v.data + cmx_view_extent(&v) > (char *)values + sizeof values) {
    return "a range left its matrix";
  }
  for (int to_write = 0; to_write < 2; to_write++) {
    cmx_parse_request((cmx_table_request){name, NULL, 0}, to_write, &options, &file);
    if (cmx_parse_location(name, to_write, 0, &place) != kCuOk) continue;
    free(place.text);
    if (place.kind == kCmxShellCommand)
      return "a command was accepted without kCuFileAllowCommands";
  }
  return NULL;
}

static const char *script(const char *data, size_t size) {
  cmx_input in;
  cmx_bytes line = {0};
  char *key = NULL, *location = NULL;
  const char *broken = NULL;
  cmx_input_open(&in, CuFile_Memory(data, size), 0);
  while (broken == NULL && cmx_read_script_line(&in, &line, &key, &location) == kCuOk &&
         key != NULL) {
    broken = parse_names(location);
  }
  cmx_input_close(&in, kCuOk);
  free(line.data);
  cmx_index index = {0};
  cmx_index_script(&index, CuFile_Memory(data, size), 0);
  cmx_index_free(&index);
  return broken;
}

// Reads members of the kinds that `plan` picks, until one fails or a last token comes.
static CuStatus read_members(CuTokenReader *in, void *plan) {
  CuMatrix m = {0}, pairs = {.dtype = kCuInt32};
  CuVector v = {0}, list = {.dtype = kCuInt32};
  CuSpMatrix s = {0};
  CuSparseMatrix z = {0};
  const char *text = "";
  CuStatus status = kCuOk;
  for (uint64_t *state = plan; status == kCuOk && strncmp(text, "</", 2) != 0;) {
    *state = *state * UINT64_C(6364136223846793005) + 1;
    text = "";
    switch (CuTokenReader_Peek(in) == '<' && *state >> 62 ? 0 : (*state >> 33) % 11) {
      case 0: status = CuTokenReader_ReadToken(in, &text); break;
      case 1: CuTokenReader_AcceptToken(in, "<M>"); break;
      case 2: status = CuTokenReader_ReadInt32(in, &(int32_t){0}); break;
      case 3: status = CuTokenReader_ReadFloat(in, &(float){0}); break;
      case 4: status = CuTokenReader_ReadBool(in, &(bool){false}); break;
      case 5: status = CuTokenReader_ReadVector(in, &v); break;
      case 6: status = CuTokenReader_ReadVector(in, &list); break;
      case 7: status = CuTokenReader_ReadIntegerPairs(in, &pairs); break;
      case 8: status = CuTokenReader_ReadSpMatrix(in, &s); break;
      case 9: status = CuTokenReader_ReadLine(in, &text); break;
      default: status = CuTokenReader_ReadGeneralMatrix(in, &m, &z, &(bool){false});
    }
  }
  CuMatrix_Free(&m), CuMatrix_Free(&pairs), CuVector_Free(&v), CuVector_Free(&list);
  CuSpMatrix_Free(&s), CuSparseMatrix_Free(&z);
  return status;
}

static const char *tokens(const char *data, size_t size) {
  uint64_t plan = size;
  for (int i = 0; i < 4; i++) {
    CuTokenReader *in = NULL;
    CuStatus status = CuTokenReader_Open(&in, CuFile_Memory(data, size), 0);
    if (status == kCuOk) status = read_members(in, &plan);
    if (in != NULL && CuTokenReader_Close(in) != status) return "Close gave another status";
    if (status != kCuOk && !is_refusal(status)) return CuError_Message();
  }
  return NULL;
}

static const char *entries(const char *data, size_t size) {
  CuSparseMatrix z = {0};
  uint64_t plan = size;
  const char *key = NULL, *broken = NULL, *const *words = NULL;
  for (int kind = 0; kind < 4; kind++) {
    CuTableReader *reader = NULL;
    CuTableReader_OpenFile(&reader, "ark", CuFile_Memory(data, size), 0);
    do {
      int64_t count = 0;
      if (kind == 0) CuTableReader_NextFloat(reader, &key, &(float){0});
      if (kind == 1) CuTableReader_NextTokens(reader, &key, &words, &count);
      if (kind == 2) CuTableReader_NextPosterior(reader, &key, &z, 0);
      if (kind == 3) CuTableReader_NextObject(reader, &key, read_members, &plan);
      if (count > 0 && cmx_check_key(words[count - 1]) != kCuOk)
        broken = "a token was read that cannot be written";
    } while (key != NULL);
    const CuStatus status = CuTableReader_Close(reader);
    if (status != kCuOk && status != kCuErrorRange && !is_refusal(status))
      broken = CuError_Message();
  }
  CuSparseMatrix_Free(&z);
  return broken;
}

static const char *htk(const char *data, size_t size) {
  CuMatrix m = {0};
  const CuStatus status = CuMatrix_Read(&m, CuFile_Memory(data, size), kCuFileHtk);
  CuMatrix_Free(&m);
  return status == kCuOk || is_refusal(status) ? NULL : CuError_Message();
}

static const char *safetensors(const char *data, size_t size) {
  CuSafetensors *file = NULL;
  const CuTensorInfo *list = NULL;
  int64_t count = 0;
  CuMatrix m = {0};
  const CuStatus status = CuSafetensors_Open(&file, CuFile_Memory(data, size));
  if (status != kCuOk)
    return is_refusal(status) || !CuBuild_HasSafetensors() ? NULL : CuError_Message();
  const char *broken = NULL;
  CuSafetensors_List(file, &list, &count);
  for (int64_t i = 0; i < count; i++) {
    const CuStatus read = CuSafetensors_ReadMatrix(file, list[i].name, &m);
    if (read != kCuOk && read != kCuErrorType) broken = "a tensor that is listed cannot be read";
  }
  CuMatrix_Free(&m);
  CuSafetensors_Close(file);
  return broken;
}

const fuzz_target kFuzzTargets[] = {
    {"tokens", tokens},   {"entries", entries}, {"htk", htk},
    {"binary", binary},   {"npy", npy},         {"text", text},
    {"archive", archive}, {"script", script},   {"safetensors", safetensors},
    {NULL, NULL}};
