// Reads a table sequentially.
#include "util/tables/tables.h"

typedef struct {
  cmx_opaque opaque;
  cmx_table_options options;
  CuFileFlags flags;
  cmx_input in;  // closed at the end, or at an error that cannot be skipped
  cmx_failure failure;
  cmx_fetcher fetcher;
  cmx_bytes line;
  int64_t shard, shards, entries;
  char key[kCmxMaxKeyLength + 1];
} table_reader;

static CuStatus close_reader(CuTableReader *handle) {
  if (handle == NULL) return kCuOk;
  CMX_TRY_FIND(table_reader, reader, handle, kCmxTableReader);
  const CuStatus status = cmx_input_close(&reader->in, cmx_restore_failure(&reader->failure));
  cmx_fetcher_free(&reader->fetcher);
  free(reader->line.data);
  cmx_opaque_free(reader);
  return status;
}

static CuStatus open_reader(CuTableReader **opened, cmx_table_request request) {
  CMX_TRY(cmx_require_pointer(opened, "reader"));
  *opened = NULL;
  table_reader *reader = cmx_opaque_create(kCmxTableReader, sizeof *reader);
  if (reader == NULL) return cmx_no_memory();
  CuFile file;
  reader->flags = request.flags;
  reader->shards = 1;
  CuStatus status = cmx_parse_request(request, false, &reader->options, &file);
  if (status == kCuOk) status = cmx_input_open(&reader->in, file, request.flags);
  if (status != kCuOk) {
    close_reader(reader->opaque.handle);
    return status;
  }
  reader->in.holds_more = true;
  if (reader->options.read_ahead) cmx_input_read_ahead(&reader->in);
  *opened = reader->opaque.handle;
  return kCuOk;
}

static bool is_in_shard(table_reader *reader) {
  return reader->entries++ % reader->shards == reader->shard;
}

static CuStatus next_in_archive(table_reader *reader, cmx_read_spec spec, cmx_destination to,
                                const char **key) {
  cmx_stored *object = &reader->fetcher.object;
  CuStatus status = kCuOk;
  while (status == kCuOk && (status = cmx_read_key(&reader->in, reader->key)) == kCuOk &&
         reader->key[0] != '\0') {
    status = cmx_read_object(&reader->in, reader->key, spec, object);
    if (status != kCuOk || !is_in_shard(reader)) continue;
    *key = reader->key;
    return cmx_prefix_key(reader->in.name, *key, cmx_assign_object(to, object, NULL));
  }
  status = cmx_input_close(&reader->in, status);
  return cmx_skips_error(&reader->options, status) ? kCuOk : status;
}

static CuStatus next_in_script(table_reader *reader, cmx_read_spec spec, cmx_destination to,
                               const char **key) {
  for (;;) {
    char *word = NULL, *location = NULL;
    CuStatus status = cmx_read_script_line(&reader->in, &reader->line, &word, &location);
    if (status != kCuOk || word == NULL) return cmx_input_close(&reader->in, status);
    if (!is_in_shard(reader)) continue;
    status = cmx_fetch(&reader->fetcher, location, reader->flags, spec, to);
    status = cmx_input_locate(&reader->in, word, status);
    if (cmx_skips_error(&reader->options, status)) continue;
    *key = word;
    return status;
  }
}

CuStatus cmx_table_next(CuTableReader *handle, const char **key, cmx_destination to) {
  CMX_TRY(cmx_require_pointer(key, "key"));
  *key = NULL;
  CMX_TRY_FIND(table_reader, reader, handle, kCmxTableReader);
  if (reader->in.stream == NULL) return cmx_restore_failure(&reader->failure);
  cmx_read_spec spec;
  CuStatus status = cmx_check_destination(to, reader->flags, true, &spec);
  if (status == kCuOk) {
    status = (reader->options.archive ? next_in_archive : next_in_script)(reader, spec, to, key);
  }
  if (status != kCuOk) *key = NULL;
  return cmx_save_failure(&reader->failure, status);
}

CuStatus CuTableReader_Open(CuTableReader **reader, const char *specifier, CuFileFlags flags) {
  return cmx_report(__func__, open_reader(reader, (cmx_table_request){specifier, NULL, flags}));
}

CuStatus CuTableReader_OpenFile(CuTableReader **reader, const char *options, CuFile file,
                                CuFileFlags flags) {
  return cmx_report(__func__, open_reader(reader, (cmx_table_request){options, &file, flags}));
}

static CuStatus set_shard(CuTableReader *handle, int64_t index, int64_t count) {
  CMX_TRY_FIND(table_reader, reader, handle, kCmxTableReader);
  if (index < 0 || index >= count)
    return cmx_fail(kCuErrorRange, "there is no shard %lld of %lld", (long long)index,
                    (long long)count);
  reader->shard = index;
  reader->shards = count;
  return kCuOk;
}

CuStatus CuTableReader_SetShard(CuTableReader *reader, int64_t index, int64_t count) {
  return cmx_report(__func__, set_shard(reader, index, count));
}

CuStatus CuTableReader_NextMatrix(CuTableReader *reader, const char **key, CuMatrix *m) {
  return cmx_report(__func__, cmx_table_next(reader, key, cmx_into(kCmxMatrixKind, m)));
}

CuStatus CuTableReader_NextVector(CuTableReader *reader, const char **key, CuVector *v) {
  return cmx_report(__func__, cmx_table_next(reader, key, cmx_into(cmx_vector_kind(v), v)));
}

CuStatus CuTableReader_NextInt32(CuTableReader *reader, const char **key, int32_t *x) {
  return cmx_report(__func__, cmx_table_next(reader, key, cmx_into(kCmxIntegerKind, x)));
}

CuStatus CuTableReader_NextSparseMatrix(CuTableReader *reader, const char **key,
                                        CuSparseMatrix *z) {
  return cmx_report(__func__, cmx_table_next(reader, key, cmx_into(kCmxSparseKind, z)));
}

CuStatus CuTableReader_Close(CuTableReader *reader) {
  return cmx_report(__func__, close_reader(reader));
}
