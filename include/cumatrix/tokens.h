/* Kaldi's token streams, in binary or text. Kaldi stores its models and other compound objects in
 * this form.
 *
 *   CuTokenReader_Open(&in, CuFile_Path("plda"), 0);
 *   CuTokenReader_ExpectToken(in, "<Plda>");
 *   CuTokenReader_ReadVector(in, &mean);
 *   ...
 *   status = CuTokenReader_Close(in);
 *
 * Errors are sticky: after a failure, every later call on the stream fails in the same way, so it
 * is enough to check the status of Close. A failed read leaves its destination unchanged. A failed
 * Open sets the handle to NULL, which Close accepts.
 *
 * Locations and destinations work as in files.h. Only one thread at a time may use a stream. A
 * token has 1 to 4096 bytes, with no spaces or control characters. */
#ifndef CUMATRIX_TOKENS_H_
#define CUMATRIX_TOKENS_H_

#include "cumatrix/files.h"

CUMATRIX_BEGIN_API

typedef struct CuTokenReader CuTokenReader;

/* Opens a stream for reading. The stream is binary if it starts with Kaldi's binary marker, which
 * is a zero byte followed by 'B'. */
CuStatus CuTokenReader_Open(CuTokenReader **in, CuFile file, CuFileFlags flags);

/* Returns whether the stream is binary. */
bool CuTokenReader_IsBinary(CuTokenReader *in);

/* Returns the next byte without consuming it, or EOF at the end or on error. In a text stream,
 * white space is skipped first. */
int CuTokenReader_Peek(CuTokenReader *in);

/* Reads a token. *token stays valid until the next call, and is "" on failure. */
CuStatus CuTokenReader_ReadToken(CuTokenReader *in, const char **token);

/* If the next token starts with '<', sets *token to it without consuming it. Otherwise sets *token
 * to "". */
CuStatus CuTokenReader_PeekToken(CuTokenReader *in, const char **token);

/* Reads a token, and fails unless it equals `token`. */
CuStatus CuTokenReader_ExpectToken(CuTokenReader *in, const char *token);

/* Consumes the next token only if it equals `token`, which must start with '<'. Returns whether the
 * token was consumed. */
bool CuTokenReader_AcceptToken(CuTokenReader *in, const char *token);

/* Reads an integer that was stored with any width, provided that its value fits in int32. */
CuStatus CuTokenReader_ReadInt32(CuTokenReader *in, int32_t *x);

/* Reads an integer that was stored with any width, provided that its value fits in int64. */
CuStatus CuTokenReader_ReadInt64(CuTokenReader *in, int64_t *x);

/* Reads a number that was stored as either float or double. */
CuStatus CuTokenReader_ReadFloat(CuTokenReader *in, float *x);

/* Reads a number that was stored as either float or double. */
CuStatus CuTokenReader_ReadDouble(CuTokenReader *in, double *x);

/* Reads a boolean, which is stored as T or F. */
CuStatus CuTokenReader_ReadBool(CuTokenReader *in, bool *x);

/* Reads a vector. If *v is int32, this reads a list of integers, like Kaldi's ReadIntegerVector. */
CuStatus CuTokenReader_ReadVector(CuTokenReader *in, CuVector *v);

/* Reads a list of integer pairs into the int32 matrix *pairs, one pair per row. */
CuStatus CuTokenReader_ReadIntegerPairs(CuTokenReader *in, CuMatrix *pairs);

/* Reads a matrix, which may be compressed. */
CuStatus CuTokenReader_ReadMatrix(CuTokenReader *in, CuMatrix *m);

/* Reads a packed matrix as a symmetric one. */
CuStatus CuTokenReader_ReadSpMatrix(CuTokenReader *in, CuSpMatrix *s);

/* Reads a packed matrix as a triangular one. */
CuStatus CuTokenReader_ReadTpMatrix(CuTokenReader *in, CuTpMatrix *l);

/* Reads a sparse matrix, or a sparse vector as a matrix of one row. */
CuStatus CuTokenReader_ReadSparseMatrix(CuTokenReader *in, CuSparseMatrix *z);

/* Reads Kaldi's GeneralMatrix into *z if it is sparse and into *m otherwise, and sets *is_sparse
 * accordingly. */
CuStatus CuTokenReader_ReadGeneralMatrix(CuTokenReader *in, CuMatrix *m, CuSparseMatrix *z,
                                         bool *is_sparse);

/* Reads the rest of the line, which may be up to 1 MiB, without its line ending. *line behaves like
 * the token of CuTokenReader_ReadToken. */
CuStatus CuTokenReader_ReadLine(CuTokenReader *in, const char **line);

/* Reads `size` raw bytes. On failure, the contents of `data` are undefined. */
CuStatus CuTokenReader_ReadBytes(CuTokenReader *in, void *data, size_t size);

/* Like CuTokenReader_ReadBytes, but the stream may end early. *count is set to the number of bytes
 * read. */
CuStatus CuTokenReader_ReadBytesUpTo(CuTokenReader *in, void *data, size_t size, size_t *count);

/* Fails the stream with kCuErrorFormat and a printf-style message, to which the stream's position
 * is added. Use this for input that is well formed but unusable. If the stream has already failed,
 * the earlier error is kept. */
CuStatus CuTokenReader_Refuse(CuTokenReader *in, const char *format, ...) CUMATRIX_PRINTF(2, 3);

/* Closes the stream, and returns its error if it had one. Any unread data is ignored. */
CuStatus CuTokenReader_Close(CuTokenReader *in);

typedef struct CuTokenWriter CuTokenWriter;

/* Opens a stream for writing. It is binary unless `flags` has kCuFileText, which may be combined
 * with kCuFileExact. The file appears under its name only when Close succeeds. */
CuStatus CuTokenWriter_Open(CuTokenWriter **out, CuFile file, CuFileFlags flags);

/* Returns whether the stream is binary. */
bool CuTokenWriter_IsBinary(CuTokenWriter *out);

/* Writes a token followed by a space. */
CuStatus CuTokenWriter_WriteToken(CuTokenWriter *out, const char *token);

/* Writes a signed 32-bit integer. Kaldi reads an integer only with the width and signedness that it
 * was written with, so choose the function that matches Kaldi's type. */
CuStatus CuTokenWriter_WriteInt32(CuTokenWriter *out, int32_t x);

/* Writes an unsigned 32-bit integer. */
CuStatus CuTokenWriter_WriteUint32(CuTokenWriter *out, uint32_t x);

/* Writes a signed 64-bit integer. */
CuStatus CuTokenWriter_WriteInt64(CuTokenWriter *out, int64_t x);

/* Writes a float. */
CuStatus CuTokenWriter_WriteFloat(CuTokenWriter *out, float x);

/* Writes a double. */
CuStatus CuTokenWriter_WriteDouble(CuTokenWriter *out, double x);

/* Writes a boolean as T or F. */
CuStatus CuTokenWriter_WriteBool(CuTokenWriter *out, bool x);

/* Writes a vector. An int32 vector is written as a list of integers. */
CuStatus CuTokenWriter_WriteVector(CuTokenWriter *out, CuVector v);

/* Writes the rows of an int32 matrix of two columns as a list of pairs. */
CuStatus CuTokenWriter_WriteIntegerPairs(CuTokenWriter *out, CuMatrix pairs);

/* Writes a matrix. The output of this function, of WriteCompressedMatrix and of WriteSparseMatrix
 * is also a valid Kaldi GeneralMatrix. */
CuStatus CuTokenWriter_WriteMatrix(CuTokenWriter *out, CuMatrix m);

/* Writes a compressed matrix. `method` is one of the compression flags in files.h, such as
 * kCuCompressAuto. */
CuStatus CuTokenWriter_WriteCompressedMatrix(CuTokenWriter *out, CuMatrix m, CuFileFlags method);

/* Writes the lower triangle of a symmetric matrix in packed format. */
CuStatus CuTokenWriter_WriteSpMatrix(CuTokenWriter *out, CuSpMatrix s);

/* Writes a lower-triangular matrix in packed format. */
CuStatus CuTokenWriter_WriteTpMatrix(CuTokenWriter *out, CuTpMatrix l);

/* Writes a sparse matrix. */
CuStatus CuTokenWriter_WriteSparseMatrix(CuTokenWriter *out, CuSparseMatrix z);

/* Writes a newline to a text stream, and does nothing to a binary stream. */
CuStatus CuTokenWriter_EndLine(CuTokenWriter *out);

/* Writes raw bytes. */
CuStatus CuTokenWriter_WriteBytes(CuTokenWriter *out, const void *data, size_t size);

/* Finishes the stream and releases it. If any call failed, an existing file is left unchanged. */
CuStatus CuTokenWriter_Close(CuTokenWriter *out);

/* Releases the stream, and leaves an existing file unchanged. */
void CuTokenWriter_Abandon(CuTokenWriter *out);

CUMATRIX_END_API

#endif /* CUMATRIX_TOKENS_H_ */
