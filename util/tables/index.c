// An index of a table's entries by key, in a binary search tree.
#include <search.h>

#include "base/allocate.h"
#include "util/tables/tables.h"

static int compare(const void *a, const void *b) {
  return strcmp(((const cmx_entry *)a)->key, ((const cmx_entry *)b)->key);
}

void cmx_entry_drop_object(cmx_entry *entry) {
  if (entry->object != NULL) cmx_stored_free(entry->object);
  free(entry->object);
  entry->object = NULL;
}

static void free_entry(void *entry) {
  cmx_entry_drop_object(entry);
  free(entry);
}

CuStatus cmx_index_add(cmx_index *index, const char *key, const char *location, cmx_entry **added) {
  const size_t key_size = strlen(key) + 1, location_size = strlen(location) + 1;
  cmx_entry *entry = cmx_malloc(sizeof *entry + key_size + location_size);
  if (entry == NULL) return cmx_no_memory();
  char *text = (char *)(entry + 1);
  *entry = (cmx_entry){.key = memcpy(text, key, key_size),
                       .location = memcpy(text + key_size, location, location_size)};
  cmx_entry **place = cmx_tsearch(entry, &index->root, compare);
  if (place != NULL && *place == entry) {
    *added = entry;
    return kCuOk;
  }
  free(entry);
  return place == NULL ? cmx_no_memory()
                       : cmx_fail(kCuErrorArgument, "the key '%.100s' is repeated", key);
}

cmx_entry *cmx_index_find(const cmx_index *index, const char *key) {
  cmx_entry **place = tfind(&(cmx_entry){.key = key}, &index->root, compare);
  return place != NULL ? *place : NULL;
}

void cmx_index_remove(cmx_index *index, const char *key) {
  cmx_entry *entry = cmx_index_find(index, key);
  if (entry == NULL) return;
  tdelete(entry, &index->root, compare);
  free_entry(entry);
}

void cmx_index_free(cmx_index *index) { tdestroy(index->root, free_entry); }

CuStatus cmx_index_script(cmx_index *index, CuFile file, CuFileFlags flags) {
  cmx_input in;
  cmx_bytes line = {0};
  CuStatus status = cmx_input_open(&in, file, flags);
  while (status == kCuOk) {
    char *key = NULL, *location = NULL;
    cmx_entry *added = NULL;
    status = cmx_read_script_line(&in, &line, &key, &location);
    if (status != kCuOk || key == NULL) break;
    status = cmx_input_locate(&in, NULL, cmx_index_add(index, key, location, &added));
  }
  free(line.data);
  return cmx_input_close(&in, status);
}
