// What the tests of files share.
#pragma once

#include <stdio.h>

#include "tests/harness.h"

// Changes to a new temporary folder, which is removed at exit. It has links to the folders of
// tests/data/files and to tests/data/safetensors, and a link `Kaldi` to tests/data/models.
void enter_scratch(void);

typedef struct {
  char *data;  // followed by a zero
  size_t size;
} blob;

blob load(const char *path);
void save(const char *path, const void *data, size_t size);
#define SAVE(path, literal) save(path, literal, sizeof(literal) - 1)
#define MEMORY(literal) CuFile_Memory(literal, sizeof(literal) - 1)
#define CHECK_TEXT(got, wanted) check_text(__FILE__, __LINE__, got, wanted)
void check_text(const char *file, int line, const char *got, const char *wanted);
void check_same_bytes(const char *path, const char *other_path);
int count_files(const char *pattern);

// A string that lasts until the test ends.
char *format(const char *pattern, ...) CUMATRIX_PRINTF(1, 2);

// Objects that last until the test ends, on the selected device.
CuMatrix read_matrix(CuFile file, CuDtype t);
CuVector read_vector(CuFile file, CuDtype t);

// What to read a file as.
typedef enum {
  kAsMatrix,
  kAsDoubleMatrix,
  kAsVector,
  kAsDoubleVector,
  kAsIntegers,
  kAsInteger
} reading;

// Copies an object, or a table if both are specifiers. Entries before a failure are kept. It checks
// that a failed read leaves its destination alone.
CuStatus copy_file(const char *from, const char *to, reading as, CuFileFlags flags);

// Returns the exact text of an object or table, with each run of white space as one space and each
// row's end as ';'. The text ends in "ERROR" if reading failed.
const char *show(const char *from, reading as);

// The message of the failure that copy_file or show met last.
const char *copy_error(void);
