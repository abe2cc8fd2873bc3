// The speech library's promises that hold for every type of model.
#include "speech/common.h"
#include "tests/harness.h"

TEST(sizes_that_overflow_are_not_allocated, kOnHost) {
  CHECK(speech_realloc(NULL, INT64_MAX, 8) == NULL);
}
