// The public functions for streams. Advance checks the pieces, collects their frames, has plan.c
// and forward.c do the work, and only then changes the streams.
#include <stdlib.h>

#include "speech/nnet3/model.h"
#include "speech/nnet3/plan.h"

struct CuNnet3Stream {
  const CuNnet3Model *model;
  nnet3_utterance utterance;
  bool is_listed;      // in the call that is being checked
  nnet3_slot slot;     // acquired when an utterance first has a second piece
  CuMatrix held;       // on the host, the input of a stream that waits for its last piece
  int64_t computed[];  // each layer's last time
};

static int64_t rows_so_far(const CuNnet3Stream *s) {
  return s->utterance.context_before + s->utterance.frames;
}

static bool waits_for_end(const CuNnet3Stream *s) {
  return s->utterance.is_xvector || s->model->net.waits_for_end;
}

static void reset(CuNnet3Stream *s) {
  s->utterance = (nnet3_utterance){.is_xvector = s->utterance.is_xvector};
  CuMatrix_Free(&s->held);
}

CuStatus CuNnet3Stream_Create(CuNnet3Stream **stream, const CuNnet3Model *model,
                              const CuNnet3StreamOptions *options) {
  if (stream == NULL) return CuError_Report(kCuErrorArgument, __func__, "stream is a null pointer");
  *stream = NULL;
  if (model == NULL) return CuError_Report(kCuErrorArgument, __func__, "model is a null pointer");
  if (options != NULL && SPEECH_HAS_UNKNOWN_FIELDS(options))
    return CuError_Report(kCuErrorArgument, __func__, "the options' reserved fields must be 0");
  CuNnet3Stream *s =
      cmx_speech_realloc(NULL, 1, sizeof *s + (size_t)model->net.layer_count * sizeof(int64_t));
  if (s == NULL) return CuError_Report(kCuErrorOutOfMemory, __func__, "the host has no memory");
  *s = (CuNnet3Stream){model, .utterance.is_xvector = options != NULL && options->is_xvector};
  model->shared->streams++;
  *stream = s;
  return kCuOk;
}

CuStatus CuNnet3Stream_Free(CuNnet3Stream *stream) {
  if (stream == NULL) return kCuOk;
  nnet3_shared *shared = stream->model->shared;
  const CuStatus status = cmx_nnet3_release_slot(&shared->states, stream->slot);
  CuMatrix_Free(&stream->held), free(stream);
  shared->streams--;
  return status;
}

// ---- Checking the arguments ----

static CuStatus check_piece(const CuNnet3Piece *p, long long i, const CuNnet3Stream *first) {
  if (p->stream == NULL) return nnet3_advance_fail(kCuErrorArgument, "piece %lld has no stream", i);
  if (p->stream->model != first->model)
    return nnet3_advance_fail(kCuErrorArgument, "piece %lld has another model than piece 0", i);
  if (p->stream->is_listed)
    return nnet3_advance_fail(kCuErrorArgument, "piece %lld has the stream of an earlier piece", i);
  if (SPEECH_HAS_UNKNOWN_FIELDS(p))
    return nnet3_advance_fail(kCuErrorArgument, "the reserved fields of piece %lld must be 0", i);

  const CuNnet3ModelInfo *info = &first->model->net.info;
  const int64_t rows = p->features.rows;
  if (rows < 0 || (rows > 0 && p->features.cols != info->feature_dim)) {
    return nnet3_advance_fail(kCuErrorShape,
                              "piece %lld has %lld features, but the model takes %lld", i,
                              (long long)p->features.cols, (long long)info->feature_dim);
  }
  if (rows > 0 && info->ivector_dim > 0 && p->ivector.dim != info->ivector_dim) {
    return nnet3_advance_fail(
        kCuErrorShape, "piece %lld has an i-vector of dimension %lld, but the model takes %lld", i,
        (long long)p->ivector.dim, (long long)info->ivector_dim);
  }
  if (p->context_before < 0 || p->context_after < 0 || p->context_before > rows - p->context_after)
    return nnet3_advance_fail(kCuErrorShape, "the context of piece %lld is not within its rows", i);
  if ((p->context_before > 0 && rows_so_far(p->stream) > 0) ||
      (p->context_after > 0 && !p->is_last))
    return nnet3_advance_fail(kCuErrorArgument, "piece %lld has context within its utterance", i);
  return kCuOk;
}

// A Resize that keeps the shape changes nothing, but rejects a view or a freed matrix.
static CuStatus check_output(CuMatrix *m) {
  if (m->rows == 0 || m->cols == 0) return CuMatrix_Free(m);
  const CuInitFlags padding = m->stride == m->cols ? kCuStrideEqualNumCols : 0;
  return CuMatrix_Resize(m, m->rows, m->cols, kCuCopyData | padding);
}

static CuStatus check_call(CuNnet3Piece *pieces, int64_t count, CuMatrix *output) {
  if (count < 0) return nnet3_advance_fail(kCuErrorShape, "count is negative");
  if (output == NULL || (pieces == NULL && count > 0))
    return nnet3_advance_fail(kCuErrorArgument, "pieces or output is a null pointer");
  if (CuGraph_IsRecording())
    return nnet3_advance_fail(kCuErrorRecording,
                              "a stream cannot advance while a graph is recorded");
  CuStatus status = kCuOk;
  int64_t listed = 0;
  while (listed < count && (status = check_piece(&pieces[listed], listed, pieces->stream)) == kCuOk)
    pieces[listed++].stream->is_listed = true;
  while (listed > 0) pieces[--listed].stream->is_listed = false;
  return status == kCuOk ? check_output(output) : status;
}

// ---- Collecting the input ----

// Fills `to` with the piece's features, each row followed by the i-vector.
static CuStatus copy_piece(CuMatrix to, const CuNnet3Piece *p) {
  const int64_t features = p->features.cols;
  if (to.rows == 0) return kCuOk;
  SPEECH_TRY(CuMatrix_CopyFromMat(CuMatrix_ColRange(to, 0, features), p->features, kCuNoTrans));
  if (to.cols == features) return kCuOk;
  return CuMatrix_CopyRowsFromVec(CuMatrix_ColRange(to, features, to.cols - features), p->ivector);
}

// Stores a piece after the rows that its stream holds. They count only once the call succeeds.
static CuStatus hold(const CuNnet3Piece *p) {
  CuNnet3Stream *s = p->stream;
  const int64_t held = rows_so_far(s), rows = held + p->features.rows,
                dim = s->model->net.nodes[kNnet3InputNode].dim;
  if (s->held.rows == 0)
    SPEECH_TRY(CuMatrix_InitOn(&s->held, rows, dim, kCuFloat, kCuHost, kCuUndefined));
  if (s->held.rows < rows) SPEECH_TRY(CuMatrix_Resize(&s->held, rows + held, dim, kCuCopyData));
  return copy_piece(CuMatrix_RowRange(s->held, held, p->features.rows), p);
}

static nnet3_utterance utterance_after(const CuNnet3Piece *p) {
  nnet3_utterance u = p->stream->utterance;
  u.frames += p->features.rows - p->context_before - p->context_after;
  u.context_before += p->context_before, u.context_after = p->context_after;
  u.has_ended = p->is_last;
  return u;
}

static void add_job(nnet3_plan *plan, CuNnet3Piece *p) {
  CuNnet3Stream *s = p->stream;
  const bool has_begun = rows_so_far(s) > 0;
  if (p->features.rows == 0 && !(has_begun && p->is_last)) return;
  nnet3_job job = {p, utterance_after(p), .input_rows = p->features.rows};
  if (!waits_for_end(s)) {
    if (!p->is_last && s->slot.block == NULL)
      SPEECH_RUN(plan, cmx_nnet3_acquire_slot(&s->model->shared->states, &s->slot));
    job.slot = s->slot, job.computed = has_begun ? s->computed : NULL;
  } else if (has_begun || !p->is_last) {
    SPEECH_RUN(plan, hold(p));
    if (!p->is_last) return;
    job.input_rows += rows_so_far(s);
  }
  plan->jobs[plan->job_count++] = job;
}

static int compare_blocks(const void *first, const void *second) {
  const nnet3_job *a = first, *b = second;
  const uintptr_t x = (uintptr_t)a->slot.block, y = (uintptr_t)b->slot.block;
  return x != y ? (x > y) - (x < y) : (a->piece > b->piece) - (a->piece < b->piece);
}

static CuStatus copy_jobs(const nnet3_plan *plan, CuMatrix input) {
  for (const nnet3_job *job = plan->jobs; job < plan->jobs + plan->job_count; job++) {
    const CuMatrix to = CuMatrix_RowRange(input, job->input_row, job->input_rows);
    const CuNnet3Piece *p = job->piece;
    if (to.rows == p->features.rows)
      SPEECH_TRY(copy_piece(to, p));
    else
      SPEECH_TRY(
          CuMatrix_CopyFromMat(to, CuMatrix_RowRange(p->stream->held, 0, to.rows), kCuNoTrans));
  }
  return kCuOk;
}

// Frames from the host are collected there, so that they reach a GPU in one copy. Otherwise the
// copies are deferred, so that small ones share a launch.
static CuStatus collect_input(nnet3_plan *plan, CuDevice device, CuMatrix *input) {
  int64_t rows = 0;
  bool is_on_host = true;
  for (nnet3_job *job = plan->jobs; job < plan->jobs + plan->job_count; job++) {
    job->input_row = rows, rows += job->input_rows;
    is_on_host &= job->piece->features.device == kCuHost;
  }
  SPEECH_TRY(CuMatrix_InitOn(input, rows, plan->net->nodes[kNnet3InputNode].dim, kCuFloat,
                             is_on_host ? kCuHost : device, kCuUndefined | kCuStrideEqualNumCols));
  if (is_on_host) return copy_jobs(plan, *input);
  SPEECH_TRY(CuDefer_Begin());
  const CuStatus copied = copy_jobs(plan, *input), ended = CuDefer_End();
  return copied != kCuOk ? copied : ended;
}

// ---- Advancing ----

static void commit(const nnet3_plan *plan, CuNnet3Piece *pieces, int64_t count) {
  for (int64_t i = 0; i < count; i++) pieces[i].output_rows = 0;
  for (int64_t g = 0; g < plan->group_count; g++) {
    const nnet3_job *jobs = plan->jobs + plan->groups[g].first;
    for (const nnet3_job *job = jobs; job < jobs + plan->groups[g].job_count; job++) {
      job->piece->output_rows = job->output_rows;
      cmx_nnet3_get_last_times(plan, g, job, job->piece->stream->computed);
    }
  }
  for (int64_t i = 0, row = 0; i < count; row += pieces[i++].output_rows) {
    pieces[i].output_row = row;
    pieces[i].stream->utterance = utterance_after(&pieces[i]);
    if (pieces[i].is_last) reset(pieces[i].stream);
  }
}

CuStatus CuNnet3Stream_Advance(CuNnet3Piece *pieces, int64_t count, CuMatrix *output) {
  SPEECH_TRY(check_call(pieces, count, output));
  if (count == 0) return CuMatrix_Free(output);
  const CuNnet3Model *model = pieces->stream->model;
  const CuDevice device = model->shared->states.device;
  nnet3_plan plan = {.net = &model->net};
  plan.jobs = cmx_nnet3_plan_array(&plan, count, sizeof *plan.jobs);
  CuMatrix input = {0}, result = {0};
  if (plan.jobs != NULL) {
    for (int64_t i = 0; i < count; i++) add_job(&plan, &pieces[i]);
    qsort(plan.jobs, (size_t)plan.job_count, sizeof *plan.jobs, compare_blocks);
    SPEECH_RUN(&plan, collect_input(&plan, device, &input));
  }
  // The copies have also checked the pieces' matrices, and so far the streams are as they were.
  const bool is_rejected = plan.status >= kCuErrorArgument && plan.status <= kCuErrorLifetime;

  if (plan.job_count == 0) {
    SPEECH_RUN(&plan, CuMatrix_InitOn(&result, 0, model->net.info.output_dim, kCuFloat, device,
                                      kCuUndefined));
  } else if (plan.status == kCuOk) {
    cmx_nnet3_plan(&plan);
    cmx_nnet3_forward(&plan, device, input, &result);
  }
  if (plan.status == kCuOk) {
    commit(&plan, pieces, count);
    CuMatrix_Swap(output, &result);
  } else if (!is_rejected) {
    for (int64_t i = 0; i < count; i++) reset(pieces[i].stream);
  }
  CuMatrix_Free(&input), CuMatrix_Free(&result);
  cmx_nnet3_free_plan(&plan), free(plan.jobs);
  return plan.status;
}
