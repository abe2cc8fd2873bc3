/* Reading and writing one object. table.h has files of many, and docs/files.md the formats.
 *
 * A Read tells the format from the content: Kaldi's binary, compressed or text, NumPy's .npy, or
 * columns of numbers. It converts to the destination's type and device, and gives it the stored
 * shape. A `{0}` destination becomes float on the selected device; for any other, Init an empty
 * object first. A view must have the stored shape already. An integer destination takes only
 * values that it can hold exactly. Complex types are refused.
 *
 * A failed Read leaves the destination as it was, and a failed Write leaves an old file whole. */
#ifndef CUMATRIX_FILES_H_
#define CUMATRIX_FILES_H_

#include <stdio.h>

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Where bytes come from or go. It only points to what it was made from, and needs no Free. */
typedef struct CuFile {
  int32_t private_kind;
  const void *private_target;
  size_t private_size;
  void *private_reserved[2];
} CuFile;

/* A location, written as in Kaldi:
 *
 *   final.mat               a path
 *   -                       stdin or stdout; so is ""
 *   feats.ark:649           a byte offset, for reading
 *   feats.ark:649[0:9,2:4]  rows 0 to 9 and columns 2 to 4 of what is read
 *   gunzip -c final.gz |    a shell command to read from; it needs kCuFileAllowCommands
 *   | gzip -c >final.gz     a shell command to write to; likewise */
CuFile CuFile_Path(const char *location);

/* An open stream, which no other thread may use meanwhile. It is left open and flushed, just after
 * the object, so objects can follow one another. Columns of numbers run to its end. */
CuFile CuFile_Stream(FILE *stream);

/* Bytes to read. */
CuFile CuFile_Memory(const void *data, size_t size);

/* Memory to write. On success *data has *size bytes and then a zero; release it with free. */
CuFile CuFile_NewMemory(char **data, size_t *size);

/* Combine these with |. Reading heeds only kCuFileAllowCommands and kCuFileHtk. */
typedef uint32_t CuFileFlags;
enum {
  kCuFileBinary = 0,         /* Kaldi's binary format */
  kCuFileText = 1,           /* Kaldi's text format, which has 7 digits */
  kCuFileExact = 2,          /* text gets the digits that it needs to read back the same */
  kCuFileNpy = 4,            /* NumPy's format */
  kCuFileCsv = 8,            /* comma-separated and exact; a vector has one value a line */
  kCuFileAllowCommands = 16, /* locations, those inside an scp file too, may run shell commands */
  kCuFileHtk = 32, /* for reading: matrices are HTK feature files, which have no mark to tell by */

  /* At most one of Kaldi's lossy methods for a matrix: its number times kCuCompressAuto. Text gets
   * the values that would be read back. NaN is refused, and infinity where the range is the data's.
   */
  kCuCompressAuto = 1 << 8,    /* kCuCompressSpeech above 8 rows, otherwise kCuCompressTwoByte */
  kCuCompressSpeech = 2 << 8,  /* a byte a value, spread by the quartiles of its column */
  kCuCompressTwoByte = 3 << 8, /* 65536 even steps over the data's range */
  kCuCompressInt16 = 4 << 8,   /* whole numbers from -32768 to 32767 */
  kCuCompressOneByte = 5 << 8, /* 256 even steps over the data's range */
  kCuCompressUint8 = 6 << 8,   /* whole numbers from 0 to 255 */
  kCuCompressUnit = 7 << 8     /* 256 even steps from 0 to 1 */
};

/* Reads a matrix. */
CuStatus CuMatrix_Read(CuMatrix *m, CuFile file, CuFileFlags flags);

/* Reads a vector; if *v is int32, Kaldi's list of integers, as CuVector_Write or a table's writer
 * leaves it. Text may be one row or one column. */
CuStatus CuVector_Read(CuVector *v, CuFile file, CuFileFlags flags);

/* Writes a matrix. A type that the format lacks is widened: int32 to double, others to float. */
CuStatus CuMatrix_Write(CuMatrix m, CuFile file, CuFileFlags flags);

/* Writes an HTK feature file of up to 8191 columns. `period` is that of the frames in units of
 * 100 ns, such as 100000. `kind` is HTK's code, such as 9 for USER, with neither _C nor _K. */
CuStatus CuMatrix_WriteHtk(CuMatrix m, CuFile file, int32_t period, int32_t kind,
                           CuFileFlags flags);

/* Writes a vector; if it is int32, as Kaldi's list of integers. */
CuStatus CuVector_Write(CuVector v, CuFile file, CuFileFlags flags);

/* Reads Kaldi's packed format, which does not say whether it is symmetric or triangular. */
CuStatus CuSpMatrix_Read(CuSpMatrix *s, CuFile file, CuFileFlags flags);

/* Reads Kaldi's packed format. */
CuStatus CuTpMatrix_Read(CuTpMatrix *l, CuFile file, CuFileFlags flags);

/* Reads Kaldi's sparse matrix, or its sparse vector as a matrix of one row. */
CuStatus CuSparseMatrix_Read(CuSparseMatrix *z, CuFile file, CuFileFlags flags);

/* Writes the lower triangle in Kaldi's packed format, binary or text. For others, write s.full. */
CuStatus CuSpMatrix_Write(CuSpMatrix s, CuFile file, CuFileFlags flags);

/* As CuSpMatrix_Write. */
CuStatus CuTpMatrix_Write(CuTpMatrix l, CuFile file, CuFileFlags flags);

/* Writes Kaldi's sparse format, binary or text. With no rows it cannot keep the width. */
CuStatus CuSparseMatrix_Write(CuSparseMatrix z, CuFile file, CuFileFlags flags);

CUMATRIX_END_API

#endif /* CUMATRIX_FILES_H_ */
