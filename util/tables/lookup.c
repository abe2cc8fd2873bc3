// Random access to a table by key. An archive has no index, so it is read on demand, only as far as
// the requested key.
#include "base/allocate.h"
#include "util/tables/tables.h"

typedef struct {
  cmx_opaque opaque;
  cmx_table_options options;
  CuFileFlags flags;
  cmx_index index;
  cmx_fetcher fetcher;
  cmx_failure failure;  // of the latest call
  // For an archive.
  cmx_input in;
  cmx_failure read_error;
  bool started, ended;
  cmx_read_spec spec;
  int64_t resume_at;
  char last_read[kCmxMaxKeyLength + 1], last_asked[kCmxMaxKeyLength + 1];
  char name[256];
} table_lookup;

static CuStatus close_lookup(CuTableLookup *handle) {
  if (handle == NULL) return kCuOk;
  CMX_TRY_FIND(table_lookup, lookup, handle, kCmxTableLookup);
  const CuStatus status = cmx_input_close(&lookup->in, cmx_restore_failure(&lookup->failure));
  cmx_fetcher_free(&lookup->fetcher);
  cmx_index_free(&lookup->index);
  cmx_opaque_free(lookup);
  return status;
}

static CuStatus open_lookup(CuTableLookup **opened, cmx_table_request request) {
  CMX_TRY(cmx_require_pointer(opened, "lookup"));
  *opened = NULL;
  table_lookup *lookup = cmx_opaque_create(kCmxTableLookup, sizeof *lookup);
  if (lookup == NULL) return cmx_no_memory();
  CuFile file;
  CuStatus status = cmx_parse_request(request, false, &lookup->options, &file);
  if (status == kCuOk) {
    status = lookup->options.archive ? cmx_input_open(&lookup->in, file, request.flags)
                                     : cmx_index_script(&lookup->index, file, request.flags);
  }
  if (status != kCuOk) {
    close_lookup(lookup->opaque.handle);
    return status;
  }
  snprintf(lookup->name, sizeof lookup->name, "%s", request.options);
  lookup->flags = request.flags;
  lookup->in.holds_more = true;
  if (lookup->options.read_ahead) cmx_input_read_ahead(&lookup->in);
  *opened = lookup->opaque.handle;
  return kCuOk;
}

static bool can_seek(const table_lookup *lookup) { return lookup->in.size >= 0; }

static CuStatus keep_entry(table_lookup *lookup, const char *key, int64_t offset) {
  cmx_entry *entry = NULL;
  CMX_TRY(cmx_index_add(&lookup->index, key, "", &entry));
  entry->offset = offset;
  if (can_seek(lookup)) return kCuOk;
  entry->object = cmx_malloc(sizeof *entry->object);
  if (entry->object == NULL) {
    cmx_index_remove(&lookup->index, key);
    return cmx_no_memory();
  }
  *entry->object = lookup->fetcher.object;
  lookup->fetcher.object = (cmx_stored){0};
  return kCuOk;
}

static CuStatus read_next_entry(table_lookup *lookup) {
  cmx_input *in = &lookup->in;
  char key[kCmxMaxKeyLength + 1];
  CMX_TRY(cmx_read_key(in, key));
  lookup->ended = key[0] == '\0';
  if (lookup->ended) return kCuOk;
  const int64_t offset = in->offset;
  CMX_TRY(cmx_read_object(in, key, lookup->spec, &lookup->fetcher.object));
  if (lookup->options.sorted && strcmp(key, lookup->last_read) <= 0) {
    return cmx_input_locate(
        in, key,
        cmx_fail(kCuErrorArgument,
                 "it follows '%.100s', though the option 's' says that the keys are sorted",
                 lookup->last_read));
  }
  memcpy(lookup->last_read, key, strlen(key) + 1);
  if (lookup->options.called_sorted && strcmp(key, lookup->last_asked) < 0) return kCuOk;
  return cmx_input_locate(in, NULL, keep_entry(lookup, key, offset));
}

static CuStatus read_up_to(table_lookup *lookup, const char *key) {
  while (cmx_index_find(&lookup->index, key) == NULL) {
    if (lookup->options.sorted && strcmp(lookup->last_read, key) > 0) break;
    if (lookup->ended) return cmx_restore_failure(&lookup->read_error);
    CuStatus status = kCuOk;
    if (can_seek(lookup) && lookup->in.offset != lookup->resume_at && lookup->resume_at > 0) {
      status = cmx_input_seek(&lookup->in, lookup->resume_at);
      lookup->in.may_have_stray_zeros = true;
    }
    if (status == kCuOk) status = read_next_entry(lookup);
    lookup->resume_at = lookup->in.offset;
    lookup->ended |= status != kCuOk;
    if (lookup->ended && !can_seek(lookup)) status = cmx_input_close(&lookup->in, status);
    if (!cmx_skips_error(&lookup->options, status)) cmx_save_failure(&lookup->read_error, status);
  }
  return kCuOk;
}

// With the option "cs", no earlier key will be requested again, so such entries are dropped. If "s"
// is set too, at most two of them are held.
static CuStatus note_request(table_lookup *lookup, const char *key) {
  const int order = strcmp(key, lookup->last_asked);
  if (!lookup->options.called_sorted || order == 0) return kCuOk;
  if (order < 0) {
    return cmx_prefix_key(
        lookup->name, key,
        cmx_fail(kCuErrorArgument, "it is requested after '%.100s', which the option 'cs' forbids",
                 lookup->last_asked));
  }
  cmx_index_remove(&lookup->index, lookup->last_asked);
  if (strcmp(lookup->last_read, key) < 0) cmx_index_remove(&lookup->index, lookup->last_read);
  memcpy(lookup->last_asked, key, strlen(key) + 1);
  return kCuOk;
}

static CuStatus find_in_archive(table_lookup *lookup, const char *key, cmx_read_spec spec,
                                cmx_destination to, bool *found) {
  if (lookup->started && !cmx_same_spec(spec, lookup->spec)) {
    return cmx_fail(kCuErrorType,
                    "this archive is being read for another kind or precision of object");
  }
  lookup->started = true;
  lookup->spec = spec;
  lookup->spec.keeps_bytes = !can_seek(lookup);
  CMX_TRY(note_request(lookup, key));
  const bool was_known = cmx_index_find(&lookup->index, key) != NULL;
  CMX_TRY(read_up_to(lookup, key));
  cmx_entry *entry = cmx_index_find(&lookup->index, key);
  if (entry == NULL) return kCuOk;
  if (entry->taken) {
    return cmx_prefix_key(
        lookup->name, key,
        cmx_fail(kCuErrorArgument, "it is requested twice, which the option 'o' forbids"));
  }
  const cmx_stored *object = entry->object != NULL ? entry->object : &lookup->fetcher.object;
  if (entry->object == NULL && was_known) {
    CMX_TRY(cmx_input_seek(&lookup->in, entry->offset));
    CMX_TRY(cmx_read_object(&lookup->in, key, spec, &lookup->fetcher.object));
  }
  CMX_TRY(cmx_prefix_key(lookup->name, key, cmx_assign_object(to, object, NULL)));
  *found = true;
  entry->taken = lookup->options.once;
  if (entry->taken) cmx_entry_drop_object(entry);
  return kCuOk;
}

static CuStatus find_in_script(table_lookup *lookup, const char *key, cmx_read_spec spec,
                               cmx_destination to, bool *found) {
  const cmx_entry *entry = cmx_index_find(&lookup->index, key);
  if (entry == NULL) return kCuOk;
  const CuStatus status = cmx_prefix_key(
      lookup->name, key, cmx_fetch(&lookup->fetcher, entry->location, lookup->flags, spec, to));
  *found = status == kCuOk;
  return cmx_skips_error(&lookup->options, status) ? kCuOk : status;
}

static CuStatus search(table_lookup *lookup, const char *key, cmx_destination to, bool *found) {
  cmx_read_spec spec;
  bool is_there = false;
  CMX_TRY(cmx_check_key(key));
  CMX_TRY(cmx_check_destination(to, lookup->flags, true, &spec));
  CMX_TRY((lookup->options.archive ? find_in_archive : find_in_script)(lookup, key, spec, to,
                                                                       &is_there));
  if (found != NULL) *found = is_there;
  if (found != NULL || is_there) return kCuOk;
  return cmx_prefix_key(lookup->name, key, cmx_fail(kCuErrorRange, "there is no such entry"));
}

CuStatus cmx_table_find(CuTableLookup *handle, const char *key, cmx_destination to, bool *found) {
  if (found != NULL) *found = false;
  CMX_TRY_FIND(table_lookup, lookup, handle, kCmxTableLookup);
  return cmx_save_failure(&lookup->failure, search(lookup, key, to, found));
}

CuStatus CuTableLookup_Open(CuTableLookup **lookup, const char *specifier, CuFileFlags flags) {
  return cmx_report(__func__, open_lookup(lookup, (cmx_table_request){specifier, NULL, flags}));
}

CuStatus CuTableLookup_OpenFile(CuTableLookup **lookup, const char *options, CuFile file,
                                CuFileFlags flags) {
  return cmx_report(__func__, open_lookup(lookup, (cmx_table_request){options, &file, flags}));
}

CuStatus CuTableLookup_FindMatrix(CuTableLookup *lookup, const char *key, CuMatrix *m,
                                  bool *found) {
  return cmx_report(__func__, cmx_table_find(lookup, key, cmx_into(kCmxMatrixKind, m), found));
}

CuStatus CuTableLookup_FindVector(CuTableLookup *lookup, const char *key, CuVector *v,
                                  bool *found) {
  return cmx_report(__func__, cmx_table_find(lookup, key, cmx_into(cmx_vector_kind(v), v), found));
}

CuStatus CuTableLookup_FindInt32(CuTableLookup *lookup, const char *key, int32_t *x, bool *found) {
  return cmx_report(__func__, cmx_table_find(lookup, key, cmx_into(kCmxIntegerKind, x), found));
}

CuStatus CuTableLookup_FindSparseMatrix(CuTableLookup *lookup, const char *key, CuSparseMatrix *z,
                                        bool *found) {
  return cmx_report(__func__, cmx_table_find(lookup, key, cmx_into(kCmxSparseKind, z), found));
}

CuStatus CuTableLookup_Close(CuTableLookup *lookup) {
  return cmx_report(__func__, close_lookup(lookup));
}
