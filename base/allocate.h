// Wrappers for the C library functions that allocate. When memory runs out, a wrapper empties the
// host pool and retries, so idle pooled blocks never starve the process. Release the results with
// `free`. scripts/check-layers.sh rejects any other way to allocate.
#pragma once

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/host-pool.h"
#include "cumatrix/api.h"

void *cmx_malloc(size_t bytes) __attribute__((malloc));
void *cmx_calloc(size_t count, size_t size) __attribute__((malloc));
void *cmx_realloc(void *old, size_t bytes);
char *cmx_strdup(const char *text);
char *cmx_strndup(const char *text, size_t max_length);

// These return the formatted string, or NULL.
char *cmx_asprintf(const char *format, ...) CUMATRIX_PRINTF(1, 2);
char *cmx_vasprintf(const char *format, va_list arguments) CUMATRIX_PRINTF(1, 0);

// Maps private, readable and writable pages, or returns NULL. `flags` are added to mmap's flags.
void *cmx_mmap(size_t bytes, int flags);

// This also retries after EINTR, which happens while a FIFO waits for its other end.
FILE *cmx_fopen(const char *path, const char *mode);
FILE *cmx_popen(const char *command, const char *mode);
FILE *cmx_fmemopen(const void *data, size_t size);  // for reading
char *cmx_realpath(const char *path);
void *cmx_tsearch(const void *key, void **root, int (*compare)(const void *, const void *));

// Returns whether `bytes` can be allocated now. Call it before a library that cannot survive a
// failed allocation.
bool cmx_has_room_for(size_t bytes);
