// Each chunk is a stream, and many streams advance in one call. There are two batches, so that a
// GPU computes one while the host writes, refills and plans the other. The CPU takes the same path.
#include "tools/nnet3/batch.h"

enum {
  kMaxStreams = 256,
  kCpuCallFrames = 768,  // these bound the working memory
  kGpuCallFrames = 12288,
  // A recurrence has a product for each time step, so it needs many streams with short pieces.
  kRecurrentPieceFrames = 48,
  kRecurrentCallsPerBatch = 16,
  kLongFrames = 16384,  // the scores of a longer utterance are written as they are computed
};

typedef struct {
  nnet3_chunk chunk;
  CuMatrix input;  // the chunk with its context: a view, or `padded`
  CuMatrix padded;
  int64_t frames_done;
  int64_t output_row, output_rows;  // its rows of the batch's output so far
} job;

typedef struct {
  nnet3_utterance utterance;
  int64_t first_job, job_count;
} entry;

typedef struct {
  entry *entries;
  job *jobs;
  int64_t entry_count, job_count, frames, output_rows;
  CuMatrix output;    // on the host, and reused, as pinning is slow
  void *cuda_stream;  // its own, so that the host can wait for this batch and not for the next
} batch;

// One call of the network.
typedef struct {
  CuNnet3Piece pieces[kMaxStreams];
  job *jobs[kMaxStreams];
  int64_t count;
  CuMatrix output;  // on the model's device
} call;

static nnet3_batch_options options;
static CuNnet3ModelInfo model;
static CuNnet3Stream *streams[kMaxStreams];
static call latest;
static batch batches[2], *filling = &batches[0], *running = &batches[1];
static int64_t call_frames, batch_frames, written;

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

static bool uses_gpu(void) { return CuDevice_Selected() != kCuHost; }

void nnet3_batch_start(nnet3_batch_options given) {
  options = given;
  CuNnet3Model_GetInfo(options.model, &model);
  for (int i = 0; i < PROGRAM_COUNT(batches) && uses_gpu(); i++)
    CuDevice_CreateStream(CuDevice_Selected(), &batches[i].cuda_stream);
  call_frames = uses_gpu() ? kGpuCallFrames : kCpuCallFrames;
  batch_frames = call_frames;
  if (model.is_recurrent)
    batch_frames = smaller(call_frames * kRecurrentCallsPerBatch, 2 * kLongFrames);
}

// ---- Computing ----

static int64_t piece_frames(int64_t automatic) {
  return options.piece_frames > 0 ? smaller(options.piece_frames, call_frames) : automatic;
}

static CuNnet3Piece next_piece(job *j, CuNnet3Stream *stream, int64_t max_frames) {
  const nnet3_chunk c = j->chunk;
  const int64_t frames = smaller(c.frames - j->frames_done, max_frames);
  const bool is_first = j->frames_done == 0, is_last = j->frames_done + frames == c.frames;
  const int64_t before = is_first ? c.context_before : 0, after = is_last ? c.context_after : 0;
  const int64_t row = c.context_before + j->frames_done - before;
  j->frames_done += frames;
  // An x-vector stream takes its padding as ordinary frames.
  return (CuNnet3Piece){.stream = stream,
                        .features = CuMatrix_RowRange(j->input, row, before + frames + after),
                        .ivector = c.ivector,
                        .is_last = is_last,
                        .context_before = options.is_xvector ? 0 : before,
                        .context_after = options.is_xvector ? 0 : after};
}

// Advances each unfinished job by a piece, into `latest`. Returns false if there was none.
static bool advance(job *jobs, int64_t count, int64_t max_frames) {
  latest.count = 0;
  for (int64_t i = 0; i < count; i++) {
    if (jobs[i].frames_done == jobs[i].chunk.frames) continue;
    if (streams[i] == NULL) {
      CuNnet3Stream_Create(&streams[i], options.model,
                           &(CuNnet3StreamOptions){.is_xvector = options.is_xvector});
    }
    latest.jobs[latest.count] = &jobs[i];
    latest.pieces[latest.count++] = next_piece(&jobs[i], streams[i], max_frames);
  }
  CuMatrix_Free(&latest.output);
  if (latest.count > 0) CuNnet3Stream_Advance(latest.pieces, latest.count, &latest.output);
  return latest.count > 0;
}

// How many jobs, from `first` on, it takes to fill a call. Some streams compute all their frames
// with their last piece, however short the pieces are.
static int64_t count_for_call(const batch *b, int64_t first, int64_t max_frames) {
  if (options.is_xvector || model.is_bidirectional) max_frames = INT64_MAX;
  const int64_t most = smaller(b->job_count - first, kMaxStreams);
  int64_t count = 0;
  for (int64_t frames = 0; count < most && frames < call_frames; count++)
    frames += smaller(b->jobs[first + count].input.rows, max_frames);
  return count;
}

static void reserve_output(batch *b, int64_t rows, CuInitFlags flags) {
  if (b->output.rows >= rows) return;
  CuMatrix_Free(&b->output);
  CuMatrix_InitOn(&b->output, rows + rows / 4, model.output_dim, kCuFloat, kCuHost,
                  kCuUndefined | flags);
}

static void copy_to_host(batch *b) {
  for (int64_t i = 0; i < latest.count; i++) {
    const CuNnet3Piece *p = &latest.pieces[i];
    job *j = latest.jobs[i];
    if (p->output_rows == 0) continue;
    CuMatrix_CopyFromMatAsync(
        CuMatrix_RowRange(b->output, j->output_row + j->output_rows, p->output_rows),
        CuMatrix_RowRange(latest.output, p->output_row, p->output_rows), kCuNoTrans);
    j->output_rows += p->output_rows;
  }
}

// The output is ready after CuDevice_Synchronize.
static void compute(batch *b) {
  const int64_t max_frames = piece_frames(model.is_recurrent ? kRecurrentPieceFrames : call_frames);
  for (int64_t first = 0, count; first < b->job_count; first += count) {
    count = count_for_call(b, first, max_frames);
    while (advance(b->jobs + first, count, max_frames)) copy_to_host(b);
  }
}

// ---- Writing ----

static const char kTooShort[] = "it is shorter than the model's context",
                  kChunkTooShort[] = "one of its chunks is shorter than the model's context";

static bool write_xvector(const char *key, const job *jobs, int64_t count, CuMatrix output) {
  int64_t frames = 0;
  for (int64_t i = 0; i < count; i++) frames += jobs[i].output_rows * jobs[i].chunk.frames;
  if (frames == 0) return program_skip(key, kTooShort);
  CuVector mean;
  CuVector_InitOn(&mean, model.output_dim, kCuFloat, kCuHost, kCuSetZero);
  for (const job *j = jobs; j < jobs + count; j++) {
    if (j->output_rows == 0) continue;
    CuVector_AddVec(mean, (double)j->chunk.frames / (double)frames,
                    CuMatrix_Row(output, j->output_row), 1);
  }
  CuTableWriter_WriteVector(options.writer, key, mean);
  CuVector_Free(&mean);
  return true;
}

static bool all_have_outputs(const job *jobs, int64_t count) {
  while (count > 0 && jobs[count - 1].output_rows > 0) count--;
  return count == 0;
}

static bool write_matrix(const char *key, const job *jobs, int64_t count, CuMatrix output) {
  if (!all_have_outputs(jobs, count))
    return program_skip(key, count == 1 ? kTooShort : kChunkTooShort);
  const job *last = &jobs[count - 1];
  const int64_t rows = last->output_row + last->output_rows - jobs->output_row;
  CuTableWriter_WriteMatrix(options.writer, key, CuMatrix_RowRange(output, jobs->output_row, rows));
  return true;
}

static void clear(batch *b) {
  for (int64_t i = 0; i < b->entry_count; i++) nnet3_utterance_free(&b->entries[i].utterance);
  for (int64_t i = 0; i < b->job_count; i++) CuMatrix_Free(&b->jobs[i].padded);
  free(b->entries), free(b->jobs);
  *b = (batch){.output = b->output, .cuda_stream = b->cuda_stream};
}

// Later work goes to the batch's CUDA stream, and still follows all the earlier work.
static void continue_on_stream_of(const batch *b) {
  if (!uses_gpu()) return;
  const CuDevice gpu = CuDevice_Selected();
  void *earlier = CuDevice_GetStream(gpu);
  CuDevice_SetStream(gpu, b->cuda_stream);
  CuDevice_WaitForStream(gpu, earlier);
}

static void wait_for(const batch *b) {
  if (!uses_gpu()) return;
  const CuDevice gpu = CuDevice_Selected();
  void *current = CuDevice_GetStream(gpu);
  CuDevice_SetStream(gpu, b->cuda_stream);
  CuDevice_Synchronize();
  CuDevice_SetStream(gpu, current);
}

// Plans and starts the batch that was being filled, and then writes the one before it.
static void submit(void) {
  batch *finished = running;
  running = filling, filling = finished;
  reserve_output(running, running->output_rows, kCuPinned);
  continue_on_stream_of(running);
  compute(running);
  wait_for(finished);
  for (int64_t i = 0; i < finished->entry_count; i++) {
    const entry *e = &finished->entries[i];
    written += (options.is_xvector ? write_xvector : write_matrix)(
        e->utterance.key, finished->jobs + e->first_job, e->job_count, finished->output);
  }
  clear(finished);
}

// Writes every utterance that has been added.
static void drain(void) { submit(), submit(); }

// ---- A long utterance ----

// Returns false if the output has failed, which the table reports.
static bool write_latest_rows(CuTokenWriter *out, batch *b) {
  if (latest.output.rows == 0) return true;
  reserve_output(b, latest.output.rows, 0);
  const CuMatrix rows = CuMatrix_RowRange(b->output, 0, latest.output.rows);
  CuStatus status = CuMatrix_CopyFromMat(rows, latest.output, kCuNoTrans);
  for (int64_t r = 0; r < rows.rows && status == kCuOk; r++)
    status = CuTokenWriter_WriteBytes(out, CuMatrix_Row(rows, r).data,
                                      (size_t)rows.cols * sizeof(float));
  return status == kCuOk;
}

// It is too late to skip the utterance, because its key has been written.
static void require_outputs(const batch *b) {
  if (!all_have_outputs(b->jobs, b->job_count))
    program_fail("cannot write %s: %s", b->entries->utterance.key, kChunkTooShort);
}

// Computes a batch of one utterance while it writes the matrix. Only text needs all of it at once.
static CuStatus compute_and_write(CuTokenWriter *out, const void *context) {
  batch *b = *(batch *const *)context;
  if (!CuTokenWriter_IsBinary(out)) {
    reserve_output(b, b->output_rows, 0);
    compute(b);
    CuDevice_Synchronize();
    require_outputs(b);
    return CuTokenWriter_WriteMatrix(out, CuMatrix_RowRange(b->output, 0, b->output_rows));
  }
  CuTokenWriter_WriteToken(out, "FM");
  CuTokenWriter_WriteInt32(out, (int32_t)b->output_rows);
  CuTokenWriter_WriteInt32(out, (int32_t)model.output_dim);
  const int64_t max_frames = piece_frames(call_frames);
  for (int64_t first = 0, count; first < b->job_count; first += count) {
    // The rows of several chunks come in order only if each chunk is one piece.
    count = b->jobs[first].chunk.frames <= max_frames ? count_for_call(b, first, INT64_MAX) : 1;
    while (advance(b->jobs + first, count, max_frames)) {
      if (!write_latest_rows(out, b)) return kCuErrorIo;
      for (int64_t i = 0; i < latest.count; i++)
        latest.jobs[i]->output_rows += latest.pieces[i].output_rows;
    }
  }
  require_outputs(b);
  return kCuOk;
}

// ---- Filling ----

static void set_input(job *j, CuMatrix features, int64_t start) {
  const nnet3_chunk c = j->chunk;
  const int64_t first = start - c.context_before,
                rows = c.context_before + c.frames + c.context_after;
  const int64_t before = -smaller(first, 0),
                inside = smaller(first + rows, features.rows) - first - before,
                after = rows - before - inside;
  j->input = CuMatrix_RowRange(features, first + before, inside);
  if (inside == rows) return;
  CuMatrix_InitOn(&j->padded, rows, features.cols, kCuFloat, features.device, kCuUndefined);
  if (before > 0)
    CuMatrix_CopyRowsFromVec(CuMatrix_RowRange(j->padded, 0, before), CuMatrix_Row(features, 0));
  CuMatrix_CopyFromMat(CuMatrix_RowRange(j->padded, before, inside), j->input, kCuNoTrans);
  if (after > 0) {
    CuMatrix_CopyRowsFromVec(CuMatrix_RowRange(j->padded, before + inside, after),
                             CuMatrix_Row(features, features.rows - 1));
  }
  j->input = j->padded;
}

static void append(batch *b, nnet3_utterance u, const nnet3_chunk *chunks, int64_t count) {
  PROGRAM_APPEND(b->entries, b->entry_count, ((entry){u, b->job_count, count}));
  for (int64_t i = 0; i < count; i++) {
    job j = {.chunk = chunks[i], .output_row = b->output_rows};
    // As in Kaldi, an x-vector's chunk is padded with its own edges.
    if (options.is_xvector)
      set_input(&j, CuMatrix_RowRange(u.features, j.chunk.first, j.chunk.frames), 0);
    else
      set_input(&j, u.features, j.chunk.first);
    b->output_rows += options.is_xvector ? 1 : (j.chunk.frames - 1) / options.subsampling + 1;
    PROGRAM_APPEND(b->jobs, b->job_count, j);
  }
  b->frames += u.features.rows;
}

static void write_long_utterance(nnet3_utterance u, const nnet3_chunk *chunks, int64_t count) {
  batch alone = {0}, *b = &alone;
  append(b, u, chunks, count);
  if (b->output_rows > INT32_MAX) program_fail("%s has too many frames for a Kaldi matrix", u.key);
  CuTableWriter_WriteLargeObject(options.writer, u.key, compute_and_write, &b);
  written++;
  clear(b);
  CuMatrix_Free(&b->output);
}

void nnet3_batch_add(nnet3_utterance u, const nnet3_chunk *chunks, int64_t count) {
  const bool is_long = u.features.rows > kLongFrames;
  if (is_long && !options.is_xvector) {
    drain();
    write_long_utterance(u, chunks, count);
    return;
  }
  if (filling->frames > 0 && filling->frames + u.features.rows > batch_frames) submit();
  append(filling, u, chunks, count);
  if (is_long || options.writes_at_once) drain();
}

int64_t nnet3_batch_finish(void) {
  drain();
  for (int i = 0; i < kMaxStreams; i++) CuNnet3Stream_Free(streams[i]);
  for (int i = 0; i < PROGRAM_COUNT(batches); i++) {
    CuMatrix_Free(&batches[i].output);
    if (uses_gpu()) CuDevice_DestroyStream(CuDevice_Selected(), batches[i].cuda_stream);
  }
  return written;
}
