// Writes filterbank or MFCC features for a table of audio, with the options of Kaldi's programs.
#include "tools/compute-feats.h"

#include <inttypes.h>

#include "tools/feature-reader.h"
#include "tools/program-files.h"

static const CuFeatureOptions *settings;
static const char *output_format = "kaldi", *write_utt2dur = "";

static CuStatus write_htk(CuTokenWriter *out, const void *features) {
  enum { kPeriod = 100000, kMfcc = 6, kFbank = 7, kWithEnergy = 0100, kWithC0 = 020000 };
  char *bytes = NULL;
  size_t size = 0;
  CuMatrix_WriteHtk(*(const CuMatrix *)features, CuFile_NewMemory(&bytes, &size), kPeriod,
                    (settings->kind == kCuFeaturesMfcc ? kMfcc : kFbank) |
                        (settings->use_energy ? kWithEnergy : kWithC0),
                    0);
  const CuStatus status = CuTokenWriter_WriteBytes(out, bytes, size);
  free(bytes);
  return status;
}

int compute_feats_main(const char *name, const char *usage, CuFeatureKind kind, int argc,
                       char **argv) {
  CuOptions *options = program_start(
      (program_info){name, usage, .use_gpu = "no", .arguments = 2, .like_kaldi = true});
  program_register_input(options);
  settings = feature_reader_register(options, kind);
  utterances_register(options);
  CuOptions_RegisterString(options, "output-format", &output_format, "kaldi or htk");
  CuOptions_RegisterString(options, "write-utt2dur", &write_utt2dur,
                           "A table to write each utterance's duration to, in seconds");
  program_parse(argc, argv);
  const bool is_htk = strcmp(output_format, "htk") == 0;
  if (!is_htk && strcmp(output_format, "kaldi") != 0)
    program_fail("--output-format must be kaldi or htk");

  feature_reader_open(CuOptions_GetArg(options, 1));
  const CuFileFlags flags = program_read_flags();
  // HTK entries must not start with Kaldi's binary marker, so the table is opened as text.
  CuTableWriter *output =
      program_open_writer(CuOptions_GetArg(options, 2), flags | (is_htk ? kCuFileText : 0));
  CuTableWriter *durations =
      write_utt2dur[0] != '\0' ? program_open_writer(write_utt2dur, flags) : NULL;

  CuMatrix features = {0};
  int64_t done = 0;
  for (utterance u; feature_reader_next(&u, &features); done++) {
    is_htk ? CuTableWriter_WriteObject(output, u.key, write_htk, &features)
           : CuTableWriter_WriteMatrix(output, u.key, features);
    if (durations != NULL)
      CuTableWriter_WriteFloat(durations, u.key, (float)((double)u.samples.rows / u.rate));
  }
  const int64_t count = feature_reader_close();
  program_close_writers();
  CuLog_Write(kCuLogInfo, "Done %" PRId64 " out of %" PRId64 " utterances.", done, count);
  CuMatrix_Free(&features);
  return program_finish(done > 0);
}
