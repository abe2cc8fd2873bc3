/* Kaldi's tables: collections of objects indexed by key, stored in an archive (ark) or listed in a
 * script file (scp).
 *
 * A table is named by a specifier, which is Kaldi's rspecifier or wspecifier. It consists of
 * options, a colon and a location, as in "ark:feats.ark", "scp,p:feats.scp", "ark,t:-" or
 * "ark,scp:feats.ark,feats.scp". docs/files.md lists the options. Flags, locations and destinations
 * work as in files.h. A key has 1 to 4096 bytes, with no spaces or control characters.
 *
 * Only one thread at a time may use a table. A failed Open sets the handle to NULL, which Close
 * accepts. */
#ifndef CUMATRIX_TABLE_H_
#define CUMATRIX_TABLE_H_

#include "cumatrix/tokens.h"

CUMATRIX_BEGIN_API

/* Returns whether `text` looks like a table specifier rather than the location of a single
 * object. */
bool CuTable_IsSpecifier(const char *text);

/* Callbacks that let a table hold any object that you can read and write as tokens. A callback
 * receives the token stream of one entry, and the `object` pointer that was passed to the table
 * function. It must read or write the whole entry, and must not close the stream or use the table.
 *
 * The callback need not check for failures of the stream, because the table function reports them.
 * If the callback returns an error of its own, such as one from CuError_Report, the table function
 * returns that error. */
typedef CuStatus (*CuEntryReader)(CuTokenReader *in, void *object);
typedef CuStatus (*CuEntryWriter)(CuTokenWriter *out, const void *object);

/* Reads a table sequentially. Its memory use does not grow with the number of entries.
 *
 *   while (CuTableReader_NextMatrix(reader, &key, &m) == kCuOk && key != NULL) ...
 */
typedef struct CuTableReader CuTableReader;

/* Opens a table for sequential reading. */
CuStatus CuTableReader_Open(CuTableReader **reader, const char *specifier, CuFileFlags flags);

/* Like CuTableReader_Open, with the specifier in two parts: options such as "ark,p", and a file,
 * stream or memory buffer that must stay valid until the reader is closed. */
CuStatus CuTableReader_OpenFile(CuTableReader **reader, const char *options, CuFile file,
                                CuFileFlags flags);

/* Restricts the reader to the entries whose position in the table, counted from 0, equals `index`
 * modulo `count`. In a script file the other entries are never opened, but in an archive they still
 * have to be read. */
CuStatus CuTableReader_SetShard(CuTableReader *reader, int64_t index, int64_t count);

/* Reads the next entry. *key stays valid until the next call, and is NULL at the end of the table
 * or on failure. After a bad entry, a script file continues with the next entry, whereas an archive
 * keeps returning the same error. */
CuStatus CuTableReader_NextMatrix(CuTableReader *reader, const char **key, CuMatrix *m);

/* Like CuTableReader_NextMatrix, for vectors. If *v is int32, this reads lists of integers, such as
 * alignments. */
CuStatus CuTableReader_NextVector(CuTableReader *reader, const char **key, CuVector *v);

/* Like CuTableReader_NextMatrix, for single integers. */
CuStatus CuTableReader_NextInt32(CuTableReader *reader, const char **key, int32_t *x);

/* Like CuTableReader_NextMatrix, for sparse matrices. */
CuStatus CuTableReader_NextSparseMatrix(CuTableReader *reader, const char **key, CuSparseMatrix *z);

/* Like CuTableReader_NextMatrix, for single real numbers, as in utt2dur. */
CuStatus CuTableReader_NextFloat(CuTableReader *reader, const char **key, float *x);

/* Like CuTableReader_NextMatrix, for single tokens, as in utt2spk. *token stays valid as long as
 * *key does. */
CuStatus CuTableReader_NextToken(CuTableReader *reader, const char **key, const char **token);

/* Like CuTableReader_NextToken, for lines of tokens, as in spk2utt or text. */
CuStatus CuTableReader_NextTokens(CuTableReader *reader, const char **key,
                                  const char *const **tokens, int64_t *count);

/* Like CuTableReader_NextMatrix, for posteriors. *z gets one row for each frame. It gets `cols`
 * columns, or as many as its ids need if `cols` is 0. Within a frame the ids are sorted, and the
 * weights of repeated ids are summed. */
CuStatus CuTableReader_NextPosterior(CuTableReader *reader, const char **key, CuSparseMatrix *z,
                                     int64_t cols);

/* Like CuTableReader_NextMatrix, for any object. Only `read` can tell where an entry ends, so it is
 * also called for the archive entries that are skipped. Its last call is for the entry that is
 * returned. */
CuStatus CuTableReader_NextObject(CuTableReader *reader, const char **key, CuEntryReader read,
                                  void *object);

/* Closes a reader, and waits for its shell command if it has one. If reading stopped at an error,
 * this returns that status again, so the loop shown above needs only one check, here. */
CuStatus CuTableReader_Close(CuTableReader *reader);

/* Reads a table by key (random access). It keeps the lines of a script file, or the offsets of an
 * archive, in memory. When reading from a pipe it must also keep the objects that it skips, unless
 * the options "s,cs" or "o" allow it to discard them. */
typedef struct CuTableLookup CuTableLookup;

/* Opens a table for reading by key. A duplicate key is an error; in an archive, it is reported only
 * when the lookup reaches it. */
CuStatus CuTableLookup_Open(CuTableLookup **lookup, const char *specifier, CuFileFlags flags);

/* Like CuTableLookup_Open, with the arguments of CuTableReader_OpenFile. */
CuStatus CuTableLookup_OpenFile(CuTableLookup **lookup, const char *options, CuFile file,
                                CuFileFlags flags);

/* Reads the entry for `key`, and sets *found to whether it exists. If `found` is NULL, a missing
 * key gives kCuErrorRange. All lookups in one archive must be for the same kind of object and the
 * same precision. */
CuStatus CuTableLookup_FindMatrix(CuTableLookup *lookup, const char *key, CuMatrix *m, bool *found);

/* Like CuTableLookup_FindMatrix, for vectors. */
CuStatus CuTableLookup_FindVector(CuTableLookup *lookup, const char *key, CuVector *v, bool *found);

/* Like CuTableLookup_FindMatrix, for single integers. */
CuStatus CuTableLookup_FindInt32(CuTableLookup *lookup, const char *key, int32_t *x, bool *found);

/* Like CuTableLookup_FindMatrix, for sparse matrices. */
CuStatus CuTableLookup_FindSparseMatrix(CuTableLookup *lookup, const char *key, CuSparseMatrix *z,
                                        bool *found);

/* Like CuTableLookup_FindMatrix, for single real numbers. */
CuStatus CuTableLookup_FindFloat(CuTableLookup *lookup, const char *key, float *x, bool *found);

/* Like CuTableLookup_FindMatrix, for single tokens. *token stays valid until the next call. */
CuStatus CuTableLookup_FindToken(CuTableLookup *lookup, const char *key, const char **token,
                                 bool *found);

/* Like CuTableLookup_FindToken, for lines of tokens. */
CuStatus CuTableLookup_FindTokens(CuTableLookup *lookup, const char *key,
                                  const char *const **tokens, int64_t *count, bool *found);

/* Like CuTableLookup_FindMatrix, for posteriors. See CuTableReader_NextPosterior. */
CuStatus CuTableLookup_FindPosterior(CuTableLookup *lookup, const char *key, CuSparseMatrix *z,
                                     int64_t cols, bool *found);

/* Like CuTableLookup_FindMatrix, for any object. See CuTableReader_NextObject. Even if the key is
 * missing, `read` may have been called for other entries. */
CuStatus CuTableLookup_FindObject(CuTableLookup *lookup, const char *key, CuEntryReader read,
                                  void *object, bool *found);

/* Closes a lookup, in the same way as CuTableReader_Close. */
CuStatus CuTableLookup_Close(CuTableLookup *lookup);

/* Writes a table. A new file is written in place as entries are added. An existing file stays
 * intact until Close replaces it, so it may also be the program's input. */
typedef struct CuTableWriter CuTableWriter;

/* Opens a table for writing. The options "b" and "t" override kCuFileText. A compression flag
 * applies to the entries that are matrices. kCuFileCsv is not allowed. */
CuStatus CuTableWriter_Open(CuTableWriter **writer, const char *specifier, CuFileFlags flags);

/* Like CuTableWriter_Open, for an archive without a script file, with the arguments of
 * CuTableReader_OpenFile. */
CuStatus CuTableWriter_OpenFile(CuTableWriter **writer, const char *options, CuFile file,
                                CuFileFlags flags);

/* Adds an entry. A rejected entry writes nothing. Once a write to the file has failed, every later
 * call fails too. */
CuStatus CuTableWriter_WriteMatrix(CuTableWriter *writer, const char *key, CuMatrix m);

/* Like CuTableWriter_WriteMatrix, for a vector. */
CuStatus CuTableWriter_WriteVector(CuTableWriter *writer, const char *key, CuVector v);

/* Like CuTableWriter_WriteMatrix, for a single integer. */
CuStatus CuTableWriter_WriteInt32(CuTableWriter *writer, const char *key, int32_t x);

/* Like CuTableWriter_WriteMatrix, for a sparse matrix. */
CuStatus CuTableWriter_WriteSparseMatrix(CuTableWriter *writer, const char *key, CuSparseMatrix z);

/* Like CuTableWriter_WriteMatrix, for a single real number. */
CuStatus CuTableWriter_WriteFloat(CuTableWriter *writer, const char *key, float x);

/* Like CuTableWriter_WriteMatrix, for a single token. Tokens are text even in a binary table. */
CuStatus CuTableWriter_WriteToken(CuTableWriter *writer, const char *key, const char *token);

/* Like CuTableWriter_WriteToken, for a line of tokens. */
CuStatus CuTableWriter_WriteTokens(CuTableWriter *writer, const char *key,
                                   const char *const *tokens, int64_t count);

/* Like CuTableWriter_WriteMatrix, for a posterior. Each row of z is a frame, and the weights are
 * written as float. */
CuStatus CuTableWriter_WritePosterior(CuTableWriter *writer, const char *key, CuSparseMatrix z);

/* Like CuTableWriter_WriteMatrix, for any object, which the callback `write` writes. */
CuStatus CuTableWriter_WriteObject(CuTableWriter *writer, const char *key, CuEntryWriter write,
                                   const void *object);

/* Like CuTableWriter_WriteObject, but the entry is not collected in memory first. So if the
 * callback fails, part of the entry may have been written, and every later call fails too. */
CuStatus CuTableWriter_WriteLargeObject(CuTableWriter *writer, const char *key, CuEntryWriter write,
                                        const void *object);

/* Finishes the table and releases the writer. Only a kCuOk from this function confirms that
 * everything was written. */
CuStatus CuTableWriter_Close(CuTableWriter *writer);

/* Releases a writer without replacing any existing file. New files and pipes keep the entries that
 * were written so far. */
void CuTableWriter_Abandon(CuTableWriter *writer);

CUMATRIX_END_API

#endif /* CUMATRIX_TABLE_H_ */
