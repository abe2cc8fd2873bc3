// libFuzzer's entry point. FUZZ_TARGET in the environment names the target.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/targets.h"

static const fuzz_target kNnet3 = {"nnet3", fuzz_nnet3};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const char *name = getenv("FUZZ_TARGET");
  const fuzz_target *target = kFuzzTargets;
  while (target->name != NULL && (name == NULL || strcmp(target->name, name) != 0)) target++;
  if (name != NULL && strcmp(name, "nnet3") == 0) target = &kNnet3;
  const char *broken =
      target->name != NULL ? target->run((const char *)data, size) : "FUZZ_TARGET names no target";
  if (broken == NULL) return 0;
  fprintf(stderr, "%s\n", broken);
  abort();
}
