// A replacement for Kaldi's copy-vector.
#include <inttypes.h>

#include "tools/program-files.h"

static const char kUsage[] =
    "Copies a vector, or a table of them, as Kaldi's copy-vector does. It also reads .npy files\n"
    "and a row or column of text, and writes .npy or CSV if the output has that extension.\n\n"
    "Usage: cu-copy-vector [options] <vector-in> <vector-out>\n"
    "   or: cu-copy-vector [options] <rspecifier> <wspecifier>\n"
    " e.g.: cu-copy-vector scp:ivectors.scp ark,t:-";

static double scale = 1;
static int64_t new_dim = -1;

static void transform(CuVector *v) {
  if (new_dim >= 0) CuVector_Resize(v, new_dim, kCuCopyData);
  if (scale != 1) CuVector_Scale(*v, scale);
}

static int64_t copy_table(CuVector *v, const char *input, const char *output) {
  CuTableReader *reader = NULL;
  CuTableReader_Open(&reader, input, program_read_flags());
  CuTableWriter *writer = program_open_writer(output, program_write_flags(output));
  int64_t count = 0;
  for (const char *key; CuTableReader_NextVector(reader, &key, v) == kCuOk && key != NULL;
       count++) {
    transform(v);
    CuTableWriter_WriteVector(writer, key, *v);
  }
  CuTableReader_Close(reader);
  program_close_writers();
  CuLog_Write(kCuLogInfo, "Copied %" PRId64 " vectors.", count);
  return count;
}

int main(int argc, char **argv) {
  CuOptions *options = program_start((program_info){"cu-copy-vector", kUsage, .use_gpu = "no",
                                                    .arguments = 2, .like_kaldi = true});
  program_register_input(options);
  program_register_double(options);
  program_register_output(options);
  CuOptions_RegisterDouble(options, "scale", &scale, "Multiply by this factor");
  CuOptions_RegisterInt(options, "change-dim", &new_dim, "Truncate or zero-pad to this length");
  program_parse(argc, argv);
  const char *input = CuOptions_GetArg(options, 1), *output = CuOptions_GetArg(options, 2);

  CuVector v;
  CuVector_Init(&v, 0, program_dtype());
  int64_t count = 1;
  if (program_copies_tables(input, output)) {
    count = copy_table(&v, input, output);
  } else {
    CuVector_Read(&v, CuFile_Path(input), program_read_flags());
    transform(&v);
    CuVector_Write(v, CuFile_Path(output), program_write_flags(output));
    CuLog_Write(kCuLogInfo, "Copied vector to %s", output);
  }
  CuVector_Free(&v);
  return program_finish(count > 0);
}
