// Copies a table of posteriors, for Kaldi's programs to read.
#include <cumatrix/cumatrix.h>

int main(int argc, char **argv) {
  CuTableReader *reader = NULL;
  CuTableWriter *writer = NULL;
  CuSparseMatrix z = {0};
  const char *key = NULL, *message = NULL;
  if (argc != 3) return 1;
  CuTableReader_Open(&reader, argv[1], 0);
  CuTableWriter_Open(&writer, argv[2], 0);
  while (CuTableReader_NextPosterior(reader, &key, &z, 0) == kCuOk && key != NULL)
    CuTableWriter_WritePosterior(writer, key, z);
  CuTableReader_Close(reader);
  CuTableWriter_Close(writer);
  CuSparseMatrix_Free(&z);
  return CuError_TakeFirst(&message) != kCuOk && fputs(message, stderr);
}
