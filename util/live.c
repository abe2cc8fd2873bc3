#include "util/live.h"

#include <stdlib.h>

#include "base/lock.h"

enum { kChains = 251 };
static cmx_live *chains[kChains];  // under kCmxLockStorage

// The link that points to the object, or else the null one at the end of its chain.
static cmx_live **link_to(const void *object) {
  cmx_live **link = &chains[(uintptr_t)object % kChains];
  while (*link != NULL && *link != object) link = &(*link)->next;
  return link;
}

void *cmx_live_create(cmx_live_kind kind, size_t size) {
  cmx_live *object = calloc(1, size);
  if (object == NULL) return NULL;
  object->kind = kind;
  cmx_lock(kCmxLockStorage);
  *link_to(object) = object;
  cmx_unlock(kCmxLockStorage);
  return object;
}

void cmx_live_free(void *object) {
  cmx_lock(kCmxLockStorage);
  *link_to(object) = ((cmx_live *)object)->next;
  cmx_unlock(kCmxLockStorage);
  free(object);
}

CuStatus cmx_check_live(const void *object, cmx_live_kind kind) {
#define ARGUMENT(Name, argument) argument,
  static const char *const kNames[] = {CMX_LIVE_KINDS(ARGUMENT)};
  CMX_TRY(cmx_require_pointer(object, kNames[kind]));
  cmx_lock(kCmxLockStorage);
  const cmx_live *found = *link_to(object);
  const bool is_live = found != NULL && found->kind == kind;
  cmx_unlock(kCmxLockStorage);
  return is_live ? kCuOk : cmx_fail(kCuErrorLifetime, "%s has been released", kNames[kind]);
}
