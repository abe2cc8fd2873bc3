// A replacement for Kaldi's matrix-dim.
#include <inttypes.h>

#include "tools/program-files.h"

static const char kUsage[] =
    "Prints the rows and columns of a matrix, or the key, rows and columns of each in a table,\n"
    "separated by tabs, as Kaldi's matrix-dim does.\n\n"
    "Usage: cu-matrix-dim [options] <matrix-in>|<rspecifier>\n"
    " e.g.: cu-matrix-dim final.mat | cut -f 2";

static int64_t print_table(CuMatrix *m, const char *input) {
  CuTableReader *reader = NULL;
  CuTableReader_Open(&reader, input, program_read_flags());
  int64_t count = 0;
  for (const char *key; CuTableReader_NextMatrix(reader, &key, m) == kCuOk && key != NULL;
       count++) {
    printf("%s\t%" PRId64 "\t%" PRId64 "\n", key, m->rows, m->cols);
  }
  CuTableReader_Close(reader);
  CuLog_Write(kCuLogInfo, "Printed dimensions for %" PRId64 " matrices.", count);
  return count;
}

int main(int argc, char **argv) {
  CuOptions *options = program_start(
      (program_info){"cu-matrix-dim", kUsage, .use_gpu = "no", .arguments = 1, .like_kaldi = true});
  program_register_input(options);
  program_register_double(options);
  program_parse(argc, argv);
  const char *input = CuOptions_GetArg(options, 1);

  CuMatrix m;
  CuMatrix_Init(&m, 0, 0, program_dtype());
  int64_t count = 1;
  if (CuTable_IsSpecifier(input)) {
    count = print_table(&m, input);
  } else {
    CuMatrix_Read(&m, CuFile_Path(input), program_read_flags());
    printf("%" PRId64 "\t%" PRId64 "\n", m.rows, m.cols);
  }
  CuMatrix_Free(&m);
  return program_finish(count > 0);
}
