/* Reading and writing a single object. table.h handles files of many objects, and docs/files.md
 * describes the formats.
 *
 * The Read functions detect the format from the content. It may be Kaldi's binary, compressed or
 * text format, NumPy's .npy, or columns of numbers.
 *
 * The destination keeps its type and device, and is resized to the stored shape. A `{0}`
 * destination becomes float on the selected device; for another type or device, initialise an empty
 * object first. A view cannot be resized, so it must already have the stored shape. An integer
 * destination accepts only values that it can represent exactly. Complex types are not supported.
 *
 * A failed Read leaves the destination unchanged, and a failed Write leaves an existing file
 * intact. */
#ifndef CUMATRIX_FILES_H_
#define CUMATRIX_FILES_H_

#include <stdio.h>

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* A source or destination of bytes. A CuFile only points to the arguments that it was made from,
 * and does not need to be freed. */
typedef struct CuFile {
  int32_t private_kind;
  const void *private_target;
  size_t private_size;
  void *private_reserved[2];
} CuFile;

/* Names a file with the syntax of Kaldi's extended filenames:
 *
 *   final.mat               a path
 *   -                       stdin or stdout; "" means the same
 *   feats.ark:649           a byte offset in a file, for reading
 *   feats.ark:649[0:9,2:4]  rows 0 to 9 and columns 2 to 4 of the object at that offset
 *   gunzip -c final.gz |    a shell command to read from; needs kCuFileAllowCommands
 *   | gzip -c >final.gz     a shell command to write to; needs kCuFileAllowCommands
 */
CuFile CuFile_Path(const char *location);

/* Names an open stdio stream, which no other thread may use at the same time. The stream is left
 * open, flushed and positioned just after the object, so several objects can follow one another.
 * Columns of numbers are read to the end of the stream. */
CuFile CuFile_Stream(FILE *stream);

/* Names a memory buffer to read from. */
CuFile CuFile_Memory(const void *data, size_t size);

/* Names a buffer that a Write will allocate. On success, *data points to *size bytes followed by a
 * zero byte. Release the buffer with free. */
CuFile CuFile_NewMemory(char **data, size_t *size);

/* Flags for reading and writing, combined with |. Reading ignores all of them except
 * kCuFileAllowCommands and kCuFileHtk. */
typedef uint32_t CuFileFlags;
enum {
  kCuFileBinary = 0,         /* Kaldi's binary format */
  kCuFileText = 1,           /* Kaldi's text format, with 7 significant digits */
  kCuFileExact = 2,          /* write text with enough digits to read back the same values */
  kCuFileNpy = 4,            /* NumPy's format */
  kCuFileCsv = 8,            /* exact comma-separated values; a vector has one value per line */
  kCuFileAllowCommands = 16, /* let locations run shell commands, including in an scp file */
  kCuFileHtk = 32,           /* read matrices as HTK feature files, which cannot be detected */

  /* Kaldi's lossy compression methods for matrices; give at most one. Each constant is Kaldi's
   * method number times kCuCompressAuto. In text format, the values are written as they would be
   * after decompression. NaN is an error, and so is infinity for the methods that take their range
   * from the data. */
  kCuCompressAuto = 1 << 8,    /* kCuCompressSpeech above 8 rows, otherwise kCuCompressTwoByte */
  kCuCompressSpeech = 2 << 8,  /* one byte per value, spaced by the quartiles of its column */
  kCuCompressTwoByte = 3 << 8, /* 65536 equal steps over the range of the data */
  kCuCompressInt16 = 4 << 8,   /* integers from -32768 to 32767 */
  kCuCompressOneByte = 5 << 8, /* 256 equal steps over the range of the data */
  kCuCompressUint8 = 6 << 8,   /* integers from 0 to 255 */
  kCuCompressUnit = 7 << 8     /* 256 equal steps from 0 to 1 */
};

/* Reads a matrix. */
CuStatus CuMatrix_Read(CuMatrix *m, CuFile file, CuFileFlags flags);

/* Reads a vector. In text, it may be one row or one column. If *v is int32, this reads Kaldi's list
 * of integers, as written by either CuVector_Write or a table writer. */
CuStatus CuVector_Read(CuVector *v, CuFile file, CuFileFlags flags);

/* Writes a matrix. If the format does not support the element type, int32 is written as double and
 * the other types as float. */
CuStatus CuMatrix_Write(CuMatrix m, CuFile file, CuFileFlags flags);

/* Writes an HTK feature file of up to 8191 columns. `period` is the frame period in units of 100
 * ns, such as 100000. `kind` is HTK's parameter kind, such as 9 for USER, and must not have the _C
 * or _K qualifier. */
CuStatus CuMatrix_WriteHtk(CuMatrix m, CuFile file, int32_t period, int32_t kind,
                           CuFileFlags flags);

/* Writes a vector. An int32 vector is written as Kaldi's list of integers. */
CuStatus CuVector_Write(CuVector v, CuFile file, CuFileFlags flags);

/* Reads Kaldi's packed format as a symmetric matrix. The format does not record whether a matrix is
 * symmetric or triangular. */
CuStatus CuSpMatrix_Read(CuSpMatrix *s, CuFile file, CuFileFlags flags);

/* Reads Kaldi's packed format as a lower-triangular matrix. */
CuStatus CuTpMatrix_Read(CuTpMatrix *l, CuFile file, CuFileFlags flags);

/* Reads Kaldi's sparse matrix format. A sparse vector is read as a matrix of one row. */
CuStatus CuSparseMatrix_Read(CuSparseMatrix *z, CuFile file, CuFileFlags flags);

/* Writes the lower triangle in Kaldi's packed format, binary or text. For any other format, pass
 * s.full to CuMatrix_Write. */
CuStatus CuSpMatrix_Write(CuSpMatrix s, CuFile file, CuFileFlags flags);

/* Like CuSpMatrix_Write, for a triangular matrix. */
CuStatus CuTpMatrix_Write(CuTpMatrix l, CuFile file, CuFileFlags flags);

/* Writes Kaldi's sparse matrix format, binary or text. The format cannot store the number of
 * columns of a matrix that has no rows. */
CuStatus CuSparseMatrix_Write(CuSparseMatrix z, CuFile file, CuFileFlags flags);

CUMATRIX_END_API

#endif /* CUMATRIX_FILES_H_ */
