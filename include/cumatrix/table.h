/* Kaldi's tables: objects under keys, in an archive (ark) or listed in a script file (scp).
 *
 * A specifier is options, a colon and a location: "ark:feats.ark", "scp,p:feats.scp",
 * "ark,t:-", "ark,scp:feats.ark,feats.scp". docs/files.md lists the options. Flags, locations and
 * destinations are as in files.h. A key has 1 to 4096 bytes, and no space or control character.
 *
 * One table serves one thread at a time. A failed Open leaves NULL, which Close accepts. */
#ifndef CUMATRIX_TABLE_H_
#define CUMATRIX_TABLE_H_

#include "cumatrix/tokens.h"

CUMATRIX_BEGIN_API

/* Whether `text` is meant as a specifier, rather than as the location of one object. */
bool CuTable_IsSpecifier(const char *text);

/* A table can hold anything that you can read and write as tokens. Such a function is given one
 * entry's stream, and the pointer that came with it. It takes or puts the whole entry, and neither
 * closes the stream nor uses the table. It may leave the stream's failures to the table's call,
 * which reports them. Its own failure, such as one from CuError_Report, is that call's too. */
typedef CuStatus (*CuEntryReader)(CuTokenReader *in, void *object);
typedef CuStatus (*CuEntryWriter)(CuTokenWriter *out, const void *object);

/* Reads the entries in order, in memory that does not grow with their number:
 *
 *   while (CuTableReader_NextMatrix(reader, &key, &m) == kCuOk && key != NULL) ...
 */
typedef struct CuTableReader CuTableReader;

/* Opens a table to read in order. */
CuStatus CuTableReader_Open(CuTableReader **reader, const char *specifier, CuFileFlags flags);

/* The same with the specifier in two parts: options such as "ark,p", and a file, stream or memory
 * that must outlive the reader. */
CuStatus CuTableReader_OpenFile(CuTableReader **reader, const char *options, CuFile file,
                                CuFileFlags flags);

/* From now on the reader gives only the entries whose place in the table, counted from 0, is
 * `index` modulo `count`. The others of a script are never opened; those of an archive have to be
 * read. */
CuStatus CuTableReader_SetShard(CuTableReader *reader, int64_t index, int64_t count);

/* Reads the next entry. *key lasts until the next call, and is NULL at the end or on failure.
 * After a bad entry, a script goes on with the next; an archive repeats the error. */
CuStatus CuTableReader_NextMatrix(CuTableReader *reader, const char **key, CuMatrix *m);

/* CuTableReader_NextMatrix for vectors. An int32 *v reads lists of integers, such as alignments. */
CuStatus CuTableReader_NextVector(CuTableReader *reader, const char **key, CuVector *v);

/* CuTableReader_NextMatrix for single integers. */
CuStatus CuTableReader_NextInt32(CuTableReader *reader, const char **key, int32_t *x);

/* CuTableReader_NextMatrix for sparse matrices. */
CuStatus CuTableReader_NextSparseMatrix(CuTableReader *reader, const char **key, CuSparseMatrix *z);

/* CuTableReader_NextMatrix for single real numbers, as in utt2dur. */
CuStatus CuTableReader_NextFloat(CuTableReader *reader, const char **key, float *x);

/* CuTableReader_NextMatrix for single tokens, as in utt2spk. *token lasts as *key does. */
CuStatus CuTableReader_NextToken(CuTableReader *reader, const char **key, const char **token);

/* The same for lines of tokens, as in spk2utt or text. */
CuStatus CuTableReader_NextTokens(CuTableReader *reader, const char **key,
                                  const char *const **tokens, int64_t *count);

/* CuTableReader_NextMatrix for posteriors. *z gets a row for each frame, and `cols` columns, or if
 * that is 0 as many as its ids need. A frame's ids are sorted, and repeats are added up. */
CuStatus CuTableReader_NextPosterior(CuTableReader *reader, const char **key, CuSparseMatrix *z,
                                     int64_t cols);

/* CuTableReader_NextMatrix for anything. Nothing else can tell where an entry ends, so `read` is
 * also given those that are passed over in an archive. The one that is wanted comes last. */
CuStatus CuTableReader_NextObject(CuTableReader *reader, const char **key, CuEntryReader read,
                                  void *object);

/* Releases a reader, after waiting for its command if it has one. If reading stopped at an error,
 * it returns that status again, so a loop like the one above can be checked here. */
CuStatus CuTableReader_Close(CuTableReader *reader);

/* Reads entries by key. It keeps the lines of a script, or the offsets of an archive. From a pipe
 * it has to keep the objects that it passes, unless the options "s,cs" or "o" let it drop them. */
typedef struct CuTableLookup CuTableLookup;

/* Opens a table to read by key. A repeated key is an error, in an archive once it is reached. */
CuStatus CuTableLookup_Open(CuTableLookup **lookup, const char *specifier, CuFileFlags flags);

/* The same, with the arguments of CuTableReader_OpenFile. */
CuStatus CuTableLookup_OpenFile(CuTableLookup **lookup, const char *options, CuFile file,
                                CuFileFlags flags);

/* Reads the entry for `key`, and says in *found whether there is one. If `found` is NULL, a missing
 * key is kCuErrorRange. All lookups in one archive must be for one kind and precision of object. */
CuStatus CuTableLookup_FindMatrix(CuTableLookup *lookup, const char *key, CuMatrix *m, bool *found);

/* CuTableLookup_FindMatrix for vectors. */
CuStatus CuTableLookup_FindVector(CuTableLookup *lookup, const char *key, CuVector *v, bool *found);

/* CuTableLookup_FindMatrix for single integers. */
CuStatus CuTableLookup_FindInt32(CuTableLookup *lookup, const char *key, int32_t *x, bool *found);

/* CuTableLookup_FindMatrix for sparse matrices. */
CuStatus CuTableLookup_FindSparseMatrix(CuTableLookup *lookup, const char *key, CuSparseMatrix *z,
                                        bool *found);

/* CuTableLookup_FindMatrix for single real numbers. */
CuStatus CuTableLookup_FindFloat(CuTableLookup *lookup, const char *key, float *x, bool *found);

/* CuTableLookup_FindMatrix for single tokens. *token lasts until the next call. */
CuStatus CuTableLookup_FindToken(CuTableLookup *lookup, const char *key, const char **token,
                                 bool *found);

/* The same for lines of tokens. */
CuStatus CuTableLookup_FindTokens(CuTableLookup *lookup, const char *key,
                                  const char *const **tokens, int64_t *count, bool *found);

/* CuTableLookup_FindMatrix for posteriors, as in CuTableReader_NextPosterior. */
CuStatus CuTableLookup_FindPosterior(CuTableLookup *lookup, const char *key, CuSparseMatrix *z,
                                     int64_t cols, bool *found);

/* CuTableLookup_FindMatrix for anything, as in CuTableReader_NextObject. If the key is missing,
 * `read` may still have been given other entries. */
CuStatus CuTableLookup_FindObject(CuTableLookup *lookup, const char *key, CuEntryReader read,
                                  void *object, bool *found);

/* Releases a lookup, as CuTableReader_Close does a reader. */
CuStatus CuTableLookup_Close(CuTableLookup *lookup);

/* Writes entries. A new file grows in place. An existing one is replaced by Close, and is whole
 * until then, so it may also be the input. */
typedef struct CuTableWriter CuTableWriter;

/* Opens a table to write. The options "b" and "t" override kCuFileText. Compression applies to the
 * matrices among the entries, and kCuFileCsv is refused. */
CuStatus CuTableWriter_Open(CuTableWriter **writer, const char *specifier, CuFileFlags flags);

/* The same for an archive alone, with the arguments of CuTableReader_OpenFile. */
CuStatus CuTableWriter_OpenFile(CuTableWriter **writer, const char *options, CuFile file,
                                CuFileFlags flags);

/* Adds an entry. One that is refused adds nothing; once the file fails, every later call does. */
CuStatus CuTableWriter_WriteMatrix(CuTableWriter *writer, const char *key, CuMatrix m);

/* CuTableWriter_WriteMatrix for a vector. */
CuStatus CuTableWriter_WriteVector(CuTableWriter *writer, const char *key, CuVector v);

/* CuTableWriter_WriteMatrix for a single integer. */
CuStatus CuTableWriter_WriteInt32(CuTableWriter *writer, const char *key, int32_t x);

/* CuTableWriter_WriteMatrix for a sparse matrix. */
CuStatus CuTableWriter_WriteSparseMatrix(CuTableWriter *writer, const char *key, CuSparseMatrix z);

/* CuTableWriter_WriteMatrix for a single real number. */
CuStatus CuTableWriter_WriteFloat(CuTableWriter *writer, const char *key, float x);

/* CuTableWriter_WriteMatrix for a single token. It is text in any table. */
CuStatus CuTableWriter_WriteToken(CuTableWriter *writer, const char *key, const char *token);

/* The same for a line of tokens. */
CuStatus CuTableWriter_WriteTokens(CuTableWriter *writer, const char *key,
                                   const char *const *tokens, int64_t count);

/* CuTableWriter_WriteMatrix for a posterior: a frame for each row of z, with float weights. */
CuStatus CuTableWriter_WritePosterior(CuTableWriter *writer, const char *key, CuSparseMatrix z);

/* CuTableWriter_WriteMatrix for anything. */
CuStatus CuTableWriter_WriteObject(CuTableWriter *writer, const char *key, CuEntryWriter write,
                                   const void *object);

/* Finishes the table and releases the writer. Only kCuOk from here says that all was written. */
CuStatus CuTableWriter_Close(CuTableWriter *writer);

/* Releases a writer without replacing any existing file. New files and pipes get the entries
 * written so far. */
void CuTableWriter_Abandon(CuTableWriter *writer);

CUMATRIX_END_API

#endif /* CUMATRIX_TABLE_H_ */
