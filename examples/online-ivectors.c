// Extracts online i-vectors with the speech library, like Kaldi's ivector-extract-online2.
#include <cumatrix/ivector.h>

#include "tools/program.h"

static const char kUsage[] =
    "Writes a matrix of online i-vectors for each utterance.\n"
    "Usage: online-ivectors [options] EXTRACTOR_CONFIG SPK2UTT_RSPECIFIER FEATURES_RSPECIFIER "
    "IVECTORS_WSPECIFIER";

int main(int argc, char **argv) {
  CuOptions *options = program_start((program_info){"online-ivectors", kUsage, .arguments = 4});
  program_parse(argc, argv);

  CuIvectorExtractor *extractor;
  CuTableReader *speakers;
  CuTableLookup *utterances;
  CuTableWriter *out;
  CuIvectorExtractor_Open(&extractor, CuOptions_GetArg(options, 1));
  CuTableReader_Open(&speakers, CuOptions_GetArg(options, 2), kCuFileAllowCommands);
  CuTableLookup_Open(&utterances, CuOptions_GetArg(options, 3), kCuFileAllowCommands);
  CuTableWriter_Open(&out, CuOptions_GetArg(options, 4), kCuFileAllowCommands);

  CuMatrix features = {0}, ivectors = {0};
  const char *speaker, *const *keys;
  int64_t count;
  while (CuTableReader_NextTokens(speakers, &speaker, &keys, &count) == kCuOk && speaker != NULL) {
    CuIvectorStream *stream;
    CuIvectorStream_Create(&stream, extractor);
    for (int64_t i = 0; i < count; i++) {
      bool found;
      CuTableLookup_FindMatrix(utterances, keys[i], &features, &found);
      if (!found) program_fail("there are no features for %s", keys[i]);
      CuIvectorStream_Accept(stream, &ivectors, features, true);
      CuTableWriter_WriteMatrix(out, keys[i], ivectors);
    }
    CuIvectorStream_Free(stream);
  }

  CuMatrix_Free(&features), CuMatrix_Free(&ivectors);
  CuTableWriter_Close(out);
  CuTableLookup_Close(utterances);
  CuTableReader_Close(speakers);
  CuIvectorExtractor_Close(extractor);
  return program_finish(true);
}
