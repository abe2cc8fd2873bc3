/* Kaldi's token streams, binary or text: the form of its models and other compound objects.
 *
 *   CuTokenReader_Open(&in, CuFile_Path("plda"), 0);
 *   CuTokenReader_ExpectToken(in, "<Plda>");
 *   CuTokenReader_ReadVector(in, &mean);
 *   ...
 *   status = CuTokenReader_Close(in);
 *
 * After a failure every later call on the stream fails in the same way, so Close is the one check
 * that is needed. A failed read leaves its destination as it was. Locations and destinations are as
 * in files.h. One stream serves one thread at a time. A failed Open leaves NULL, which Close
 * accepts. A token has 1 to 4096 bytes, and no space or control character. */
#ifndef CUMATRIX_TOKENS_H_
#define CUMATRIX_TOKENS_H_

#include "cumatrix/files.h"

CUMATRIX_BEGIN_API

typedef struct CuTokenReader CuTokenReader;

/* Opens a stream, which is binary if it starts with Kaldi's mark: a zero byte and 'B'. */
CuStatus CuTokenReader_Open(CuTokenReader **in, CuFile file, CuFileFlags flags);

/* Whether it is binary. */
bool CuTokenReader_IsBinary(CuTokenReader *in);

/* The next byte, in text after any white space, without taking it. EOF at the end or on error. */
int CuTokenReader_Peek(CuTokenReader *in);

/* Reads a token. *token lasts until the next call, and is "" on failure. */
CuStatus CuTokenReader_ReadToken(CuTokenReader *in, const char **token);

/* Gives the next token without taking it, if it starts with '<', and otherwise "". */
CuStatus CuTokenReader_PeekToken(CuTokenReader *in, const char **token);

/* Reads a token, which must be this one. */
CuStatus CuTokenReader_ExpectToken(CuTokenReader *in, const char *token);

/* Takes the next token only if it is this one, which starts with '<', and says whether it did. */
bool CuTokenReader_AcceptToken(CuTokenReader *in, const char *token);

/* Reads an integer of any width whose value fits. */
CuStatus CuTokenReader_ReadInt32(CuTokenReader *in, int32_t *x);

/* Likewise. */
CuStatus CuTokenReader_ReadInt64(CuTokenReader *in, int64_t *x);

/* Reads a float or a double. */
CuStatus CuTokenReader_ReadFloat(CuTokenReader *in, float *x);

/* Likewise. */
CuStatus CuTokenReader_ReadDouble(CuTokenReader *in, double *x);

/* Reads T or F. */
CuStatus CuTokenReader_ReadBool(CuTokenReader *in, bool *x);

/* Reads a vector; if *v is int32, a list of integers, as Kaldi's ReadIntegerVector does. */
CuStatus CuTokenReader_ReadVector(CuTokenReader *in, CuVector *v);

/* Reads a list of pairs of integers, a pair to a row. *pairs is int32. */
CuStatus CuTokenReader_ReadIntegerPairs(CuTokenReader *in, CuMatrix *pairs);

/* Reads a matrix, which may be compressed. */
CuStatus CuTokenReader_ReadMatrix(CuTokenReader *in, CuMatrix *m);

/* Reads a packed matrix as a symmetric one. */
CuStatus CuTokenReader_ReadSpMatrix(CuTokenReader *in, CuSpMatrix *s);

/* Reads a packed matrix as a triangular one. */
CuStatus CuTokenReader_ReadTpMatrix(CuTokenReader *in, CuTpMatrix *l);

/* Reads a sparse matrix, or a sparse vector as a matrix of one row. */
CuStatus CuTokenReader_ReadSparseMatrix(CuTokenReader *in, CuSparseMatrix *z);

/* Reads Kaldi's GeneralMatrix into *z if it is sparse, and otherwise into *m, and says which. */
CuStatus CuTokenReader_ReadGeneralMatrix(CuTokenReader *in, CuMatrix *m, CuSparseMatrix *z,
                                         bool *is_sparse);

/* Reads the rest of a line of up to 1 MiB, and gives it as ReadToken does, without its end. */
CuStatus CuTokenReader_ReadLine(CuTokenReader *in, const char **line);

/* Reads bytes as they are. On failure those at `data` are unset. */
CuStatus CuTokenReader_ReadBytes(CuTokenReader *in, void *data, size_t size);

/* The same, but the stream may end first. *count is how many there were. */
CuStatus CuTokenReader_ReadBytesUpTo(CuTokenReader *in, void *data, size_t size, size_t *count);

/* Fails the stream with kCuErrorFormat and a printf-style cause, to which its place is added: for
 * what is well formed, but cannot be used. An earlier failure stands. */
CuStatus CuTokenReader_Refuse(CuTokenReader *in, const char *format, ...) CUMATRIX_PRINTF(2, 3);

/* Releases the stream, and returns its failure if it had one. Whatever is unread is ignored. */
CuStatus CuTokenReader_Close(CuTokenReader *in);

typedef struct CuTokenWriter CuTokenWriter;

/* Opens a stream: binary, or with kCuFileText and perhaps kCuFileExact. Close puts it in place. */
CuStatus CuTokenWriter_Open(CuTokenWriter **out, CuFile file, CuFileFlags flags);

/* Whether it is binary. */
bool CuTokenWriter_IsBinary(CuTokenWriter *out);

/* Writes a token and a space. */
CuStatus CuTokenWriter_WriteToken(CuTokenWriter *out, const char *token);

/* Kaldi reads an integer only at the width and with the signedness that it was written with. */
CuStatus CuTokenWriter_WriteInt32(CuTokenWriter *out, int32_t x);

/* Likewise. */
CuStatus CuTokenWriter_WriteUint32(CuTokenWriter *out, uint32_t x);

/* Likewise. */
CuStatus CuTokenWriter_WriteInt64(CuTokenWriter *out, int64_t x);

/* Writes a float. */
CuStatus CuTokenWriter_WriteFloat(CuTokenWriter *out, float x);

/* Writes a double. */
CuStatus CuTokenWriter_WriteDouble(CuTokenWriter *out, double x);

/* Writes T or F. */
CuStatus CuTokenWriter_WriteBool(CuTokenWriter *out, bool x);

/* Writes a vector; if it is int32, as a list of integers. */
CuStatus CuTokenWriter_WriteVector(CuTokenWriter *out, CuVector v);

/* Writes the rows of an int32 matrix of two columns as a list of pairs. */
CuStatus CuTokenWriter_WriteIntegerPairs(CuTokenWriter *out, CuMatrix pairs);

/* Writes a matrix. This and the next, like WriteSparseMatrix, also write a GeneralMatrix. */
CuStatus CuTokenWriter_WriteMatrix(CuTokenWriter *out, CuMatrix m);

/* Writes a matrix by one of the methods from kCuCompressAuto on. */
CuStatus CuTokenWriter_WriteCompressedMatrix(CuTokenWriter *out, CuMatrix m, CuFileFlags method);

/* Writes the lower triangle, packed. */
CuStatus CuTokenWriter_WriteSpMatrix(CuTokenWriter *out, CuSpMatrix s);

/* Likewise. */
CuStatus CuTokenWriter_WriteTpMatrix(CuTokenWriter *out, CuTpMatrix l);

/* Writes a sparse matrix. */
CuStatus CuTokenWriter_WriteSparseMatrix(CuTokenWriter *out, CuSparseMatrix z);

/* Ends a line in text, and does nothing in binary. */
CuStatus CuTokenWriter_EndLine(CuTokenWriter *out);

/* Writes bytes as they are. */
CuStatus CuTokenWriter_WriteBytes(CuTokenWriter *out, const void *data, size_t size);

/* Finishes the stream and releases it. After a failure an old file stays as it was. */
CuStatus CuTokenWriter_Close(CuTokenWriter *out);

/* Releases the stream, and leaves an old file as it was. */
void CuTokenWriter_Abandon(CuTokenWriter *out);

CUMATRIX_END_API

#endif /* CUMATRIX_TOKENS_H_ */
