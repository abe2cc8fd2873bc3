// A host program with little memory or few CPUs. It does the job that its argument names, and
// prints the result.
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cumatrix/cumatrix.h"

enum { kMiB = 1 << 20, kSide = 3200 };  // a square of floats has 39 MiB

static void leave_room(int64_t bytes) {
  char pages[64] = "";
  FILE *file = fopen("/proc/self/statm", "r");
  if (file == NULL || fgets(pages, sizeof pages, file) == NULL) exit(EXIT_FAILURE);
  fclose(file);
  const rlim_t limit = (rlim_t)(strtoll(pages, NULL, 10) * sysconf(_SC_PAGESIZE) + bytes);
  if (setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}) != 0) exit(EXIT_FAILURE);
}

// Puts nearly all of the process's memory allowance into the library's host pool.
static void fill_pool(void) {
  CuVector blocks[7];
  for (int i = 0; i < 7; i++)
    CuVector_InitOn(&blocks[i], 36 * kMiB, kCuInt8, kCuHost, kCuUndefined);
  for (int i = 0; i < 7; i++) CuVector_Free(&blocks[i]);
  leave_room(8 * kMiB);
}

static CuStatus read_or_write(bool reads) {
  static CuMatrix m, copy;
  static char *data;
  size_t size = 0;
  CuMatrix_Init(&m, kSide, kSide, kCuFloat);
  CuMatrix_Write(m, CuFile_Path("matrix"), 0);
  fill_pool();
  return reads ? CuMatrix_Read(&copy, CuFile_Path("matrix"), 0)
               : CuMatrix_Write(m, CuFile_NewMemory(&data, &size), 0);
}

static CuStatus invert(bool has_pool) {
  static CuMatrix m;
  CuMatrix_Init(&m, 20, 20, kCuFloat);
  CuMatrix_SetUnit(m);
  has_pool ? fill_pool() : leave_room(40 * kMiB);
  return CuMatrix_SymInvertPosDef(m);
}

// The header has 16 MiB: `start`, then `item` again and again, and then `end`.
static CuStatus open_header(const char *start, const char *item, const char *end, int64_t room) {
  static CuSafetensors *tensors;
  const uint64_t length = 16 * kMiB;
  FILE *file = fopen("tensors", "w");
  if (file == NULL) exit(EXIT_FAILURE);
  fwrite(&length, sizeof length, 1, file);
  fputs(start, file);
  size_t left = length - strlen(start) - strlen(end);
  for (; left >= strlen(item); left -= strlen(item)) fputs(item, file);
  fprintf(file, "%s%*s", end, (int)left, "");
  fclose(file);
  leave_room(room);
  return CuSafetensors_Open(&tensors, CuFile_Path("tensors"));
}

int main(int argc, char **argv) {
  if (argc < 2) return EXIT_FAILURE;
  alarm(120);  // a BLAS that has no memory may try for ever
  const char *job = argv[1];
  if (strcmp(job, "threads") == 0) return printf("%d\n", CuCpu_NumThreads()) < 0;
  const CuStatus status =
      argc == 6 ? open_header(argv[2], argv[3], argv[4], strtol(argv[5], NULL, 10) * kMiB)
      : strncmp(job, "invert", 6) == 0 ? invert(strcmp(job, "invert") == 0)
                                       : read_or_write(strcmp(job, "read") == 0);
  return puts(CuStatus_Name(status)) < 0;
}
