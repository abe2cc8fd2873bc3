// What the table readers and the writer share.
#pragma once

#include "cumatrix/table.h"
#include "util/object.h"
#include "util/opaque.h"

enum { kCmxMaxKeyLength = kCmxMaxTokenLength, kCmxMaxScriptLineLength = 1 << 20 };

// ---- Specifiers (specifier.c) ----

typedef struct {
  bool archive, script;
  bool text, flush, permissive, sorted, called_sorted, once, read_ahead;
} cmx_table_options;

// A specifier, or options and a file, as the Open functions take them.
typedef struct {
  const char *options;
  const CuFile *file;  // NULL if the options are a whole specifier
  CuFileFlags flags;
} cmx_table_request;

CuStatus cmx_parse_request(cmx_table_request request, bool to_write, cmx_table_options *options,
                           CuFile *file);

// ---- An entry of any kind (reader.c, lookup.c and writer.c) ----

CuStatus cmx_table_next(CuTableReader *handle, const char **key, cmx_destination to);
CuStatus cmx_table_find(CuTableLookup *handle, const char *key, cmx_destination to, bool *found);
CuStatus cmx_table_write(CuTableWriter *handle, const char *key, cmx_source source);

// ---- Archives (archive.c) ----

static inline CuStatus cmx_check_key(const char *key) { return cmx_check_token(key, "key"); }

// Reads a key and the white space after it. At the end of the archive the key is "".
CuStatus cmx_read_key(cmx_input *in, char key[kCmxMaxKeyLength + 1]);

// ---- Scripts (script.c) ----

// Reads the next line that is not blank. *key and *location point into `line`, or are NULL at the
// end.
CuStatus cmx_read_script_line(cmx_input *in, cmx_bytes *line, char **key, char **location);

// Reads the objects that a script's lines point to. It keeps the last archive open, and caches the
// last object, because the next line may ask for another range of it.
typedef struct {
  cmx_input in;
  cmx_stored object;
  cmx_read_spec spec;
  cmx_bytes location, loaded;
} cmx_fetcher;

CuStatus cmx_fetch(cmx_fetcher *f, const char *location, CuFileFlags flags, cmx_read_spec spec,
                   cmx_destination to);
void cmx_fetcher_free(cmx_fetcher *f);

// Whether the option "p" (permissive) turns this failure into a missing entry. If so, it logs a
// warning.
bool cmx_skips_error(const cmx_table_options *options, CuStatus status);

// ---- Entries by key (index.c) ----

typedef struct {
  const char *key, *location;
  int64_t offset;      // if the archive is seekable
  cmx_stored *object;  // if it is not
  bool taken;
} cmx_entry;

typedef struct {
  void *root;
} cmx_index;

// A repeated key is an error.
CuStatus cmx_index_add(cmx_index *index, const char *key, const char *location, cmx_entry **added);
cmx_entry *cmx_index_find(const cmx_index *index, const char *key);
void cmx_index_remove(cmx_index *index, const char *key);
void cmx_index_free(cmx_index *index);
void cmx_entry_drop_object(cmx_entry *entry);

// Adds every line of a script.
CuStatus cmx_index_script(cmx_index *index, CuFile file, CuFileFlags flags);

// If `status` is a failure, prefixes its message with the table's name and the key.
static inline CuStatus cmx_prefix_key(const char *table, const char *key, CuStatus status) {
  if (status == kCuOk) return kCuOk;
  return cmx_fail(status, "%.200s, key '%.100s': %s", table, key, cmx_cause());
}
