// Detects AddressSanitizer. Pooling and padding are off under it, because it must see each block's
// true end and its release.
#pragma once

#include "base/common.h"

// This is non-null if the program runs under ASan, even if the library was built without it.
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
__attribute__((weak, visibility("default"))) int __asan_address_is_poisoned(const volatile void *);

static inline bool cmx_under_asan(void) { return __asan_address_is_poisoned != NULL; }
