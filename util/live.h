// The opaque objects that exist, so that a pointer to one that has gone is an error, not a crash.
#pragma once

#include "base/error.h"

// Each kind, and what the public headers call such an argument.
#define CMX_LIVE_KINDS(X) \
  X(Options, "options")   \
  X(Reader, "reader")     \
  X(Lookup, "lookup")     \
  X(Writer, "writer")     \
  X(TokenReader, "in")    \
  X(TokenWriter, "out")   \
  X(Safetensors, "tensors")

#define CMX_LIVE_KIND(Name, argument) kCmxLive##Name,
typedef enum { CMX_LIVE_KINDS(CMX_LIVE_KIND) } cmx_live_kind;

// The first member of each.
typedef struct cmx_live {
  struct cmx_live *next;
  cmx_live_kind kind;
} cmx_live;

// Zeroed memory for an object; NULL if there is none.
void *cmx_live_create(cmx_live_kind kind, size_t size);
void cmx_live_free(void *object);

// It does not look at what `object` points to.
CuStatus cmx_check_live(const void *object, cmx_live_kind kind);
