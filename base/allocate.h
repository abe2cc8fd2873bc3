// The C library's calls that allocate. When one finds no memory, these empty the host's pool and
// try again, so that idle blocks never starve the process. `free` releases what they give.
// scripts/check-layers.sh refuses any other way to allocate.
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

// These give the text, or NULL.
char *cmx_asprintf(const char *format, ...) CUMATRIX_PRINTF(1, 2);
char *cmx_vasprintf(const char *format, va_list arguments) CUMATRIX_PRINTF(1, 0);

// Private pages that can be read and written, or NULL. `flags` are added to those of mmap.
void *cmx_mmap(size_t bytes, int flags);

// It also tries again after a signal, as it must while a FIFO waits for its other end.
FILE *cmx_fopen(const char *path, const char *mode);
FILE *cmx_popen(const char *command, const char *mode);
FILE *cmx_fmemopen(const void *data, size_t size);  // for reading
char *cmx_realpath(const char *path);
void *cmx_tsearch(const void *key, void **root, int (*compare)(const void *, const void *));

// Whether that much can be allocated now. Ask before calling a library that does not survive a
// failed allocation.
bool cmx_has_room_for(size_t bytes);
