// A replacement for Kaldi's copy-matrix and copy-feats.
#include <inttypes.h>

#include "tools/program-files.h"

static const char kUsage[] =
    "Copies a matrix, or a table of them, as Kaldi's copy-matrix and copy-feats do. It also reads\n"
    ".npy files and columns of text, and writes .npy or CSV if the output has that extension.\n\n"
    "Usage: cu-copy-matrix [options] <matrix-in> <matrix-out>\n"
    "   or: cu-copy-matrix [options] <rspecifier> <wspecifier>\n"
    " e.g.: cu-copy-matrix --binary=false final.mat -\n"
    "       cu-copy-matrix --compress scp:feats.scp ark,scp:small.ark,small.scp";

static const double kLogFloor = 1e-20;
static double scale = 1, power = 1;
static bool apply_log, apply_exp, apply_softmax, htk_in;

static CuFileFlags read_flags(void) { return program_read_flags() | (htk_in ? kCuFileHtk : 0); }

static void transform(CuMatrix m) {
  if (scale != 1) CuMatrix_Scale(m, scale);
  if (apply_log) CuMatrix_ApplyFloor(m, kLogFloor);
  if (apply_log) CuMatrix_ApplyLog(m);
  if (apply_exp) CuMatrix_ApplyExp(m);
  if (apply_softmax) CuMatrix_ApplySoftMaxPerRow(m);
  if (power != 1) CuMatrix_ApplyPow(m, power);
}

static int64_t copy_table(CuMatrix *m, const char *input, const char *output, CuFileFlags flags,
                          const char *lengths_output) {
  CuTableReader *reader = NULL;
  CuTableReader_Open(&reader, input, read_flags());
  CuTableWriter *writer = program_open_writer(output, flags);
  CuTableWriter *lengths =
      lengths_output[0] != '\0' ? program_open_writer(lengths_output, flags) : NULL;
  int64_t count = 0;
  for (const char *key; CuTableReader_NextMatrix(reader, &key, m) == kCuOk && key != NULL;
       count++) {
    transform(*m);
    CuTableWriter_WriteMatrix(writer, key, *m);
    if (lengths != NULL) CuTableWriter_WriteInt32(lengths, key, (int32_t)m->rows);
  }
  CuTableReader_Close(reader);
  program_close_writers();
  CuLog_Write(kCuLogInfo, "Copied %" PRId64 " matrices.", count);
  return count;
}

int main(int argc, char **argv) {
  bool compress = false;
  int64_t method = 1;
  const char *lengths_output = "";
  CuOptions *options = program_start((program_info){"cu-copy-matrix", kUsage, .use_gpu = "no",
                                                    .arguments = 2, .like_kaldi = true});
  program_register_input(options);
  program_register_double(options);
  program_register_output(options);
  CuOptions_RegisterBool(options, "htk-in", &htk_in, "The input is in HTK's format");
  CuOptions_RegisterDouble(options, "scale", &scale,
                           "Multiply by this factor, before any other step");
  CuOptions_RegisterBool(options, "apply-log", &apply_log, "Take the log, after a floor of 1e-20");
  CuOptions_RegisterBool(options, "apply-exp", &apply_exp, "Take the exponential");
  CuOptions_RegisterBool(options, "apply-softmax-per-row", &apply_softmax,
                         "Take each row's softmax");
  CuOptions_RegisterDouble(options, "apply-power", &power,
                           "Raise to this power, after all other steps");
  CuOptions_RegisterBool(options, "compress", &compress,
                         "Write in Kaldi's lossy compressed format");
  CuOptions_RegisterInt(options, "compression-method", &method,
                        "Kaldi's method for --compress, from 1 to 7");
  CuOptions_RegisterString(options, "write-num-frames", &lengths_output,
                           "A table to write each entry's number of rows to");
  program_parse(argc, argv);
  const char *input = CuOptions_GetArg(options, 1), *output = CuOptions_GetArg(options, 2);
  if (apply_log + apply_exp + apply_softmax > 1) {
    program_fail("give only one of --apply-log, --apply-exp and --apply-softmax-per-row");
  }
  if (method < 1 || method > 7) program_fail("--compression-method must be from 1 to 7");
  const CuFileFlags flags =
      program_write_flags(output) | (CuFileFlags)(compress * method * kCuCompressAuto);

  CuMatrix m;
  CuMatrix_Init(&m, 0, 0, program_dtype());
  int64_t count = 1;
  if (program_copies_tables(input, output)) {
    count = copy_table(&m, input, output, flags, lengths_output);
  } else {
    if (lengths_output[0] != '\0') program_fail("--write-num-frames needs tables");
    CuMatrix_Read(&m, CuFile_Path(input), read_flags());
    transform(m);
    CuMatrix_Write(m, CuFile_Path(output), flags);
    CuLog_Write(kCuLogInfo, "Copied matrix to %s", output);
  }
  CuMatrix_Free(&m);
  return program_finish(count > 0);
}
