// Writes a table: an archive, an archive with its script, or the files that a script names.
#include "base/allocate.h"
#include "cumatrix/log.h"
#include "util/path.h"
#include "util/tables/tables.h"

typedef struct {
  cmx_opaque opaque;
  cmx_table_options options;
  CuFileFlags flags;
  cmx_output archive, script;
  cmx_index destinations;
  cmx_index written;  // maps each file written so far to its key
  cmx_failure failure;
  char *archive_name;  // as it was typed, for the script
} table_writer;

// Neither old file is replaced unless both new ones are complete.
static CuStatus close_writer(CuTableWriter *handle, CuStatus status) {
  if (handle == NULL) return kCuOk;
  CMX_TRY_FIND(table_writer, writer, handle, kCmxTableWriter);
  if (status == kCuOk) status = cmx_restore_failure(&writer->failure);
  status = cmx_output_finish(&writer->script, cmx_output_finish(&writer->archive, status));
  status = cmx_output_close(&writer->script, cmx_output_close(&writer->archive, status));
  cmx_index_free(&writer->destinations);
  cmx_index_free(&writer->written);
  free(writer->archive_name);
  cmx_opaque_free(writer);
  return status;
}

// Writing to an open descriptor appends to it, and so never replaces an earlier entry.
static bool is_descriptor(const char *location) {
  return location[0] == '\0' || strcmp(location, "-") == 0 || cmx_names_descriptor(location);
}

static bool identify(const char *location, char identity[kCmxIdentitySize]) {
  if (location[0] != '/' && is_descriptor(location)) location = "/dev/stdout";
  return location[0] != '|' && cmx_identify_file(location, identity);
}

static bool are_one_file(const char *a, const char *b) {
  char first[kCmxIdentitySize], second[kCmxIdentitySize];
  if (strcmp(a, b) == 0) return strcmp(a, "/dev/null") != 0;
  if (is_descriptor(a) && is_descriptor(b)) return false;
  return identify(a, first) && identify(b, second) && strcmp(first, second) == 0;
}

// Reserves a file for one key, and fails if another key has already been written to it.
static CuStatus claim_file(table_writer *writer, const char *location, const char *key) {
  char identity[kCmxIdentitySize];
  if (is_descriptor(location) || !identify(location, identity)) return kCuOk;
  cmx_entry *written = cmx_index_find(&writer->written, identity);
  if (written == NULL) return cmx_index_add(&writer->written, identity, key, &written);
  if (strcmp(written->location, key) == 0) return kCuOk;
  return cmx_fail(kCuErrorArgument, "'%.200s' already holds %.100s", location, written->location);
}

static CuStatus open_destinations(table_writer *writer, CuFile script) {
  CMX_TRY(cmx_index_script(&writer->destinations, script, writer->flags));
  if (script.private_kind != kCmxFilePath) return kCuOk;
  return claim_file(writer, script.private_target, "the script");
}

static CuStatus open_both(table_writer *writer, const char *names) {
  const char *comma = strchr(names, ',');
  if (comma == NULL) {
    return cmx_fail(kCuErrorArgument,
                    "'ark,scp' needs two locations with a comma between, not '%.200s'", names);
  }
  writer->archive_name = cmx_strndup(names, (size_t)(comma - names));
  if (writer->archive_name == NULL) return cmx_no_memory();
  if (are_one_file(writer->archive_name, comma + 1)) {
    return cmx_fail(kCuErrorArgument, "the archive and its script cannot both be '%.200s'",
                    comma + 1);
  }
  CMX_TRY(
      cmx_output_open(&writer->archive, CuFile_Path(writer->archive_name), writer->flags, false));
  if (writer->archive.sink != kCmxToFile) {
    CuLog_Write(kCuLogWarning, "The script will be of no use, as its archive is not a file");
  }
  return cmx_output_open(&writer->script, CuFile_Path(comma + 1), writer->flags, false);
}

static CuStatus set_up(table_writer *writer, cmx_table_request request) {
  CuFile file;
  CMX_TRY(cmx_parse_request(request, true, &writer->options, &file));
  writer->flags =
      (request.flags & ~(CuFileFlags)kCuFileText) | (writer->options.text ? kCuFileText : 0);
  CMX_TRY(cmx_check_write_flags(writer->flags));
  if (writer->flags & kCuFileCsv) return cmx_fail(kCuErrorArgument, "a table cannot be CSV");
  if (!writer->options.archive) return open_destinations(writer, file);
  if (!writer->options.script) return cmx_output_open(&writer->archive, file, writer->flags, false);
  if (request.file != NULL) return cmx_fail(kCuErrorArgument, "'ark,scp' needs a whole specifier");
  return open_both(writer, file.private_target);
}

static CuStatus open_writer(CuTableWriter **opened, cmx_table_request request) {
  CMX_TRY(cmx_require_pointer(opened, "writer"));
  *opened = NULL;
  table_writer *writer = cmx_opaque_create(kCmxTableWriter, sizeof *writer);
  if (writer == NULL) return cmx_no_memory();
  const CuStatus status = set_up(writer, request);
  if (status != kCuOk) return close_writer(writer->opaque.handle, status);
  *opened = writer->opaque.handle;
  return kCuOk;
}

static CuStatus flush_if_asked(const table_writer *writer, cmx_output *out) {
  return writer->options.flush ? cmx_output_flush(out) : cmx_output_status(out);
}

static CuStatus add_to_archive(table_writer *writer, const char *key, const cmx_outgoing *object) {
  cmx_output *archive = &writer->archive, *script = &writer->script;
  cmx_put_text(archive, key);
  cmx_put_text(archive, " ");
  const int64_t offset = archive->sink == kCmxToFile ? cmx_output_offset(archive) : -1;
  CMX_TRY(cmx_write_object(archive, object, true));
  CMX_TRY(flush_if_asked(writer, archive));
  if (!writer->options.script) return kCuOk;
  cmx_put_text(script, key);
  cmx_put_text(script, " ");
  cmx_put_text(script, writer->archive_name);
  cmx_put_text(script, ":");
  cmx_put_integer(script, offset);
  cmx_put_text(script, "\n");
  return flush_if_asked(writer, script);
}

static CuStatus add(table_writer *writer, const char *key, const cmx_outgoing *object) {
  if (writer->options.archive)
    return cmx_save_failure(&writer->failure, add_to_archive(writer, key, object));
  const cmx_entry *place = cmx_index_find(&writer->destinations, key);
  if (place == NULL) {
    return writer->options.permissive ? kCuOk
                                      : cmx_fail(kCuErrorRange, "the script has no line for it");
  }
  CMX_TRY(claim_file(writer, place->location, key));
  return cmx_save_failure(&writer->failure,
                          cmx_write_file(CuFile_Path(place->location), object, true));
}

CuStatus cmx_table_write(CuTableWriter *handle, const char *key, cmx_source source) {
  CMX_TRY_FIND(table_writer, writer, handle, kCmxTableWriter);
  CMX_TRY(cmx_check_key(key));
  CMX_TRY(cmx_restore_failure(&writer->failure));
  cmx_outgoing object;
  CuStatus status = cmx_prepare_outgoing(&object, source, writer->flags);
  status = cmx_release_outgoing(&object, status == kCuOk ? add(writer, key, &object) : status);
  return status == kCuOk ? kCuOk : cmx_fail(status, "key '%.100s': %s", key, cmx_cause());
}

CuStatus CuTableWriter_Open(CuTableWriter **writer, const char *specifier, CuFileFlags flags) {
  return cmx_report(__func__, open_writer(writer, (cmx_table_request){specifier, NULL, flags}));
}

CuStatus CuTableWriter_OpenFile(CuTableWriter **writer, const char *options, CuFile file,
                                CuFileFlags flags) {
  return cmx_report(__func__, open_writer(writer, (cmx_table_request){options, &file, flags}));
}

CuStatus CuTableWriter_WriteMatrix(CuTableWriter *writer, const char *key, CuMatrix m) {
  return cmx_report(__func__, cmx_table_write(writer, key, cmx_from(kCmxMatrixKind, MAT(m))));
}

CuStatus CuTableWriter_WriteVector(CuTableWriter *writer, const char *key, CuVector v) {
  return cmx_report(__func__, cmx_table_write(writer, key, cmx_from(cmx_vector_kind(&v), VEC(v))));
}

CuStatus CuTableWriter_WriteInt32(CuTableWriter *writer, const char *key, int32_t x) {
  return cmx_report(
      __func__,
      cmx_table_write(writer, key,
                      cmx_from(kCmxIntegerKind, cmx_view_tight(&x, 1, 1, kCuInt32, kCuHost))));
}

CuStatus CuTableWriter_WriteSparseMatrix(CuTableWriter *writer, const char *key, CuSparseMatrix z) {
  return cmx_report(__func__, cmx_table_write(writer, key, cmx_sparse_source(&z)));
}

CuStatus CuTableWriter_Close(CuTableWriter *writer) {
  return cmx_report(__func__, close_writer(writer, kCuOk));
}

void CuTableWriter_Abandon(CuTableWriter *writer) { close_writer(writer, kCuErrorIo); }
