// A request for an entry that has its own parser. It lets one function serve both a CuTableReader
// and a CuTableLookup.
#pragma once

#include "util/tables/tables.h"

typedef struct {
  bool in_order;
  CuTableReader *reader;
  const char **next_key;
  CuTableLookup *lookup;
  const char *key;
  bool *found;
} cmx_entry_request;

// Both first set the caller's results to their values on failure.
static inline cmx_entry_request cmx_next_request(CuTableReader *reader, const char **key) {
  if (key != NULL) *key = NULL;
  return (cmx_entry_request){true, reader, .next_key = key};
}

static inline cmx_entry_request cmx_find_request(CuTableLookup *lookup, const char *key,
                                                 bool *found) {
  if (found != NULL) *found = false;
  return (cmx_entry_request){.lookup = lookup, .key = key, .found = found};
}

// Sets *found if the requested entry exists. It is then the last entry that the parser was called
// on.
static inline CuStatus cmx_table_get(cmx_entry_request r, cmx_parser *parse, void *context,
                                     bool *found) {
  const cmx_destination to = {.object = context, .parse = parse};
  CMX_TRY(r.in_order ? cmx_table_next(r.reader, r.next_key, to)
                     : cmx_table_find(r.lookup, r.key, to, r.found));
  // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): cmx_table_next refuses a null key
  *found = r.in_order ? *r.next_key != NULL : r.found == NULL || *r.found;
  return kCuOk;
}
