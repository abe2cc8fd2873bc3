// The combinations of types that attention accepts.
#pragma once

#include "tests/harness.h"

typedef struct {
  CuDtype queries, cache, out;  // `cache` is the type of the keys and the values
  const char *name;
} attention_types;

static const attention_types kTypes[] = {
    {kCuFloat, kCuFloat, kCuFloat, "float"},
    {kCuHalf, kCuHalf, kCuHalf, "half"},
    {kCuBFloat16, kCuBFloat16, kCuBFloat16, "bfloat16"},
    {kCuFloat, kCuHalf, kCuFloat, "float with a half cache"},
    {kCuFloat, kCuBFloat16, kCuFloat, "float with a bfloat16 cache"},
    {kCuHalf, kCuHalf, kCuFloat, "half with float output"},
    {kCuBFloat16, kCuBFloat16, kCuFloat, "bfloat16 with float output"}};
enum { kAllFloat, kAllHalf, kAllBFloat16, kUnmixedTypes };

#define FOR_EACH_TYPE(t) for (const attention_types *t = kTypes; t < kTypes + COUNT(kTypes); t++)

// The probabilities may be rounded to the queries' type.
static inline double allowed_error(const attention_types *t) {
  return t->queries == kCuFloat ? 1.5e-6 : t->queries == kCuHalf ? 6e-4 : 5e-3;
}

// A GPU reports a bad index at the next synchronisation, and the host reports it at once.
#define CHECK_BAD_INDEX(call)                                                     \
  do {                                                                            \
    const CuStatus status = (call);                                               \
    CHECK_ERROR(status != kCuOk ? status : CuDevice_Synchronize(), kCuErrorRange, \
                "CuMatrix_Attention");                                            \
  } while (0)
