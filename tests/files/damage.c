// Runs the fuzz targets on copies of the sample files with reproducible random damage.
#include <glob.h>

#include "tests/files/support.h"
#include "tests/fuzz/targets.h"

TEST(damaged_samples_are_read_or_refused, kOnHost) {
  enter_scratch();
  glob_t samples;
  CHECK(glob("{Kaldi,compressed,damaged,npy,objects,safetensors,special,speech,tables,typed}/*",
             GLOB_BRACE, NULL, &samples) == 0 &&
        samples.gl_pathc > 150);
  const char *broken = NULL;
  for (size_t i = 0; i < samples.gl_pathc && broken == NULL; i++) {
    const blob b = load(samples.gl_pathv[i]);
    for (int round = 0; round < 8 && b.size > 0 && broken == NULL; round++) {
      const size_t size = round % 4 == 3 ? (size_t)random_below((int64_t)b.size) : b.size;
      for (const fuzz_target *t = kFuzzTargets; t->name != NULL && broken == NULL; t++)
        broken = t->run(b.data, size);
      ((uint8_t *)b.data)[random_below(b.size < 40 ? (int64_t)b.size : 40)] ^= 1 << random_below(7);
    }
  }
  globfree(&samples);
  if (broken != NULL) FAIL("%s", broken);
}
