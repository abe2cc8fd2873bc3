// Tests nnet3 streams: batches, threads, chunks, x-vectors, memory and misuse.
#include <pthread.h>

#include "tests/speech/nnet3-support.h"

static const nnet3_fixture kLstm = {"tdnn-lstm.raw", 3}, kCnn = {"cnn-tdnn.raw", 3};

// ---- Batches ----

// A stream that speaks one utterance after another.
typedef struct {
  CuNnet3Stream *stream;
  int utterance;
  int64_t frames, rows;  // so far
  CuMatrix outputs;
} caller;

static CuMatrix on_host(CuMatrix m) {
  const CuMatrix copy = new_matrix_on(kCuHost, m.rows, m.cols, m.dtype);
  CHECK_OK(CuMatrix_CopyFromMat(copy, m, kCuNoTrans));
  return copy;
}

// Streams come and go, change places, sit calls out, and get pieces of any size from any device.
// With a `pace` the pieces have that size instead, so streams at different times share their plans.
static void check_random_calls(nnet3_fixture f, int streams, int calls, int64_t pace) {
  CuNnet3Model *model = open_fixture(f);
  CuNnet3Piece utterances[2][kUtteranceCount];
  CuMatrix wanted[kUtteranceCount], output = {0};
  for (int u = 0; u < kUtteranceCount; u++) {
    utterances[0][u] = utterances[1][u] = utterance_of(kUtteranceKeys[u]);
    utterances[1][u].features = on_host(utterances[0][u].features);
    wanted[u] = kaldis_output(f, kUtteranceKeys[u]);
  }
  caller *callers = new_memory((size_t)streams * sizeof *callers);
  CuNnet3Piece *pieces = new_memory((size_t)streams * sizeof *pieces);
  for (caller *c = callers; c < callers + streams; c++) {
    CHECK_OK(CuNnet3Stream_Create(&c->stream, model, NULL));
    c->outputs = new_matrix(wanted[0].rows, wanted[0].cols, kCuFloat);
  }

  int finished = 0;
  for (int call = 0; call < calls; call++) {
    const int64_t count = call % 3 ? streams : 1 + random_below(streams),
                  first = random_below(streams);
    for (int64_t i = 0; i < count; i++) {
      const caller *c = &callers[(first + i) % streams];
      const CuNnet3Piece *u = &utterances[call % 2 || random_below(2)][c->utterance];
      const int64_t left = u->features.rows - c->frames, size = pace > 0   ? pace
                                                                : call < 3 ? 21
                                                                           : random_below(40);
      pieces[i] =
          part_of(*u, c->frames, size < left ? size : left, size >= left && random_below(2));
      pieces[i].stream = c->stream;
    }
    CHECK_OK(CuNnet3Stream_Advance(pieces, count, &output));
    int64_t row = 0;
    for (int64_t i = 0; i < count; row += pieces[i++].output_rows) {
      caller *c = &callers[(first + i) % streams];
      const int64_t rows = pieces[i].output_rows;
      CHECK_EQUAL(pieces[i].output_row, row);
      CHECK_OK(CuMatrix_CopyFromMat(CuMatrix_RowRange(c->outputs, c->rows, rows),
                                    CuMatrix_RowRange(output, row, rows), kCuNoTrans));
      c->frames += pieces[i].features.rows, c->rows += rows;
      if (pieces[i].is_last) {
        check_output(f.name, CuMatrix_RowRange(c->outputs, 0, c->rows), wanted[c->utterance]);
        finished++;
      } else if (random_below(40) == 0) {
        CHECK_OK(CuNnet3Stream_Free(c->stream) || CuNnet3Stream_Create(&c->stream, model, NULL));
      } else {
        continue;
      }
      c->frames = c->rows = 0, c->utterance = (int)random_below(kUtteranceCount);
    }
    CHECK_EQUAL(row, output.rows);
  }
  CHECK(finished > streams / 2);
  for (caller *c = callers; c < callers + streams; c++) CHECK_OK(CuNnet3Stream_Free(c->stream));
  CHECK_OK(CuMatrix_Free(&output) || CuNnet3Model_Close(model));
}

TEST(streams_that_share_calls_each_give_kaldis_outputs, kOnEachDevice) {
  enter_scratch();
  for (const nnet3_fixture *f = kNnet3Fixtures; f->name != NULL; f++)
    check_random_calls(*f, 7, 40, 0);
  check_random_calls(kLstm, 300, 16, 0);  // these fill several blocks
}

TEST(streams_that_keep_pace_each_give_kaldis_outputs, kOnEachDevice) {
  enter_scratch();
  for (const nnet3_fixture *f = kNnet3Fixtures; f->name != NULL; f++)
    check_random_calls(*f, 9, 50, 6), check_random_calls(*f, 9, 50, 10);
}

// Returns the nodes that the device runs for a call in the middle of an utterance.
static int64_t nodes_in_a_call(const CuNnet3Model *model, int streams) {
  CuNnet3Piece *pieces = new_memory((size_t)streams * sizeof *pieces), piece = utterance_of("long");
  piece = part_of(piece, 0, 21, false);
  for (int i = 0; i < streams; i++) {
    pieces[i] = piece;
    CHECK_OK(CuNnet3Stream_Create(&pieces[i].stream, model, NULL));
  }
  CuMatrix output = {0};
  CHECK_OK(CuNnet3Stream_Advance(pieces, streams, &output));
  CuDevice_ResetProfile();
  CuDevice_SetProfiling(true);
  const CuStatus status = CuNnet3Stream_Advance(pieces, streams, &output);
  CuDevice_SetProfiling(false);
  CHECK_OK(status || CuMatrix_Free(&output));
  for (int i = 0; i < streams; i++) CHECK_OK(CuNnet3Stream_Free(pieces[i].stream));

  enum { kMaxNodes = 512 };
  CuProfileNode *nodes = new_memory(kMaxNodes * sizeof *nodes);
  int64_t calls = 0;
  for (int64_t i = CuDevice_GetProfileNodes(nodes, kMaxNodes) - 1; i >= 0; i--) {
    const bool collects_a_piece = nodes[i].calls >= streams && nodes[i].rows == 21;
    calls += collects_a_piece ? 0 : nodes[i].calls;
  }
  return calls;
}

// 512 streams have four more blocks than 32, and need eight more scatters.
TEST(the_work_of_a_call_is_shared_by_its_streams, kOnEachDevice) {
  enter_scratch();
  CuNnet3Model *model = open_fixture(kLstm);
  const int64_t few = nodes_in_a_call(model, 32), many = nodes_in_a_call(model, 512);
  if (few < 20 || many > few + 12) FAIL("there are %d and %d nodes", (int)few, (int)many);
  CHECK_OK(CuNnet3Model_Close(model));
}

// ---- Threads ----

typedef struct {
  const CuNnet3Model *model;
  CuNnet3Piece utterance;
  CuMatrix outputs;
  int64_t size;
  CuStatus status;
} worker;

static void *work(void *context) {
  worker *w = context;
  const CuDevice device = w->outputs.device;
  const int64_t frames = w->utterance.features.rows;
  void *cuda_stream = NULL;
  CuMatrix some = {0};
  if (device != kCuHost)
    CuDevice_CreateStream(device, &cuda_stream), CuDevice_SetStream(device, cuda_stream);
  for (int round = 0; round < 10; round++) {
    CuNnet3Stream_Create(&w->utterance.stream, w->model, NULL);
    for (int64_t row = 0, left = frames; left >= 0; left -= w->size, row += some.rows) {
      CuNnet3Piece piece =
          part_of(w->utterance, frames - left, left < w->size ? left : w->size, left < w->size);
      CuNnet3Stream_Advance(&piece, 1, &some);
      CuMatrix_CopyFromMat(CuMatrix_RowRange(w->outputs, row, some.rows), some, kCuNoTrans);
    }
    CuNnet3Stream_Free(w->utterance.stream);
  }
  CuMatrix_Free(&some);
  CuDevice_Synchronize();
  if (device != kCuHost) CuDevice_DestroyStream(device, cuda_stream);
  w->status = CuError_TakeFirst(NULL);
  return NULL;
}

TEST(threads_share_a_model, kOnEachDevice) {
  enter_scratch();
  CuNnet3Model *model = open_fixture(kLstm);
  const CuMatrix wanted = kaldis_output(kLstm, "long");
  worker workers[6];
  pthread_t threads[COUNT(workers)];
  for (int i = 0; i < COUNT(workers); i++)
    workers[i] = (worker){model, utterance_of("long"),
                          new_matrix(wanted.rows, wanted.cols, kCuFloat), .size = 5 + i};
  CHECK_OK(CuDevice_Synchronize());
  for (int i = 0; i < COUNT(workers); i++)
    CHECK(pthread_create(&threads[i], NULL, work, &workers[i]) == 0);
  for (int i = 0; i < COUNT(workers); i++) pthread_join(threads[i], NULL);
  for (int i = 0; i < COUNT(workers); i++) {
    CHECK_OK(workers[i].status);
    check_output("a thread's output", workers[i].outputs, wanted);
  }
  CHECK_OK(CuNnet3Model_Close(model));
}

// ---- Chunks and x-vectors ----

// Returns a copy of these rows, with the first and last repeated as needed.
static CuMatrix padded_rows(CuMatrix m, int64_t first, int64_t end) {
  const CuMatrix rows = new_matrix(end - first, m.cols, kCuFloat);
  CHECK_OK(CuMatrix_CopyRangeFromMatClamped(rows, m, first, end, 0, m.rows - 1));
  return rows;
}

// nnet3-compute takes the i-vector of each chunk's middle.
TEST(chunks_with_their_context_give_kaldis_outputs_for_online_ivectors, kOnEachDevice) {
  enter_scratch();
  const nnet3_fixture f = {"online-ivectors.raw", 3};
  CuNnet3Model *model = open_fixture(f);
  CuNnet3ModelInfo info;
  CuNnet3Stream *stream = NULL;
  CHECK_OK(CuNnet3Model_GetInfo(model, &info) || CuNnet3Stream_Create(&stream, model, NULL));
  const CuMatrix features = matrix_entry("feats", "long"),
                 ivectors = matrix_entry("online-ivectors", "long"),
                 wanted = kaldis_output(f, "long");
  for (int64_t first = 0; first < features.rows; first += 21) {
    const int64_t frames = features.rows - first < 21 ? features.rows - first : 21,
                  rows = (frames + 2) / 3;
    CuNnet3Piece piece = {
        stream,
        padded_rows(features, first - info.left_context, first + frames + info.right_context),
        CuMatrix_Row(ivectors, (first + (rows - 1) * 3 / 2) / 10),
        .is_last = true,
        .context_before = info.left_context,
        .context_after = info.right_context};
    if (first % 2) {  // the context comes first, by itself
      CuNnet3Piece context = part_of(piece, 0, info.left_context, false);
      context.context_after = piece.context_before = 0;
      CHECK_EQUAL(advance(context).rows, 0);
      piece = part_of(piece, info.left_context, frames + info.right_context, true);
    }
    check_output("a chunk", advance(piece), CuMatrix_RowRange(wanted, first / 3, rows));
  }
  CHECK_OK(CuNnet3Stream_Free(stream) || CuNnet3Model_Close(model));
}

// A recurrence starts in the context, so a chunk with the rest of the utterance as its context has
// the outputs of the whole.
TEST(a_recurrence_runs_through_extra_context, kOnEachDevice) {
  enter_scratch();
  const nnet3_fixture f = {"blstm.raw", 3};
  CuNnet3Model *model = open_fixture(f);
  CuNnet3Piece piece = utterance_of("long");
  piece.features = padded_rows(piece.features, -1, 131);
  piece.context_before = 1 + 60, piece.context_after = 1 + 66;
  CHECK_OK(CuNnet3Stream_Create(&piece.stream, model, NULL));
  check_output("the middle", advance(piece), CuMatrix_RowRange(kaldis_output(f, "long"), 20, 2));
  CHECK_OK(CuNnet3Stream_Free(piece.stream) || CuNnet3Model_Close(model));
}

// Kaldi averaged chunks of 50 frames, and padded shorter utterances to 25.
TEST(xvector_streams_give_kaldis_vectors, kOnEachDevice) {
  enter_scratch();
  CuNnet3Model *model = open_fixture((nnet3_fixture){"xvector.raw", 1});
  CuNnet3Piece piece = {0};
  CHECK_OK(CuNnet3Stream_Create(&piece.stream, model, &(CuNnet3StreamOptions){.is_xvector = true}));
  for (int u = 0; u < kUtteranceCount; u++) {
    const CuMatrix features = matrix_entry("feats", kUtteranceKeys[u]),
                   mean = new_matrix(1, 6, kCuFloat), wanted = new_matrix(1, 6, kCuFloat);
    for (int64_t first = 0; first < features.rows; first += 50) {
      const int64_t frames = features.rows - first < 50 ? features.rows - first : 50,
                    before = frames < 25 ? (25 - frames) / 2 : 0;
      piece.features = padded_rows(CuMatrix_RowRange(features, first, frames), -before,
                                   frames < 25 ? 25 - before : frames);
      CHECK_OK(CuMatrix_AddMat(mean, (double)frames / (double)features.rows,
                               advance_in_pieces(piece, first == 0 ? 1000 : first / 10),
                               kCuNoTrans));
    }
    CHECK_OK(CuMatrix_CopyRowFromVec(wanted, vector_entry("xvector.out", kUtteranceKeys[u]), 0));
    // The deviation of one repeated frame is the root of a rounding error. Kaldi's own vector is
    // 2e-4 from the exact one there, and changes as much with the last bit of the layer below.
    CHECK_NEAR(distance(mean, wanted), 0, features.rows > 1 ? 1e-4 : 1e-3);
  }
  piece.features = normal_matrix(10, 8);  // the model needs 11 frames
  CHECK_EQUAL(advance_in_pieces(piece, 4).rows, 0);
  CHECK_OK(CuNnet3Stream_Free(piece.stream) || CuNnet3Model_Close(model));
}

// ---- Memory ----

static int64_t used_bytes(void) {
  CuMemoryUsage usage;
  CHECK_OK(CuDevice_GetMemoryUsage(CuDevice_Selected(), &usage));
  return usage.used_bytes;
}

TEST(a_stream_keeps_little_however_long_it_runs, kOnEachDevice) {
  enter_scratch();
  CuNnet3Model *model = open_fixture(kCnn);
  CuNnet3Piece piece = part_of(utterance_of("long"), 0, 100, false);
  const int64_t before = used_bytes();
  CHECK_OK(CuNnet3Stream_Create(&piece.stream, model, NULL));
  for (int i = 0; i < 100; i++) {
    CuMatrix output = {0};
    CHECK_OK(CuNnet3Stream_Advance(&piece, 1, &output) || CuMatrix_Free(&output));
    CHECK(used_bytes() > before && used_bytes() < before + 2048);
  }
  CHECK_OK(CuNnet3Stream_Free(piece.stream));
  CHECK_EQUAL(used_bytes(), before);
  CHECK_OK(CuNnet3Model_Close(model));
}

// ---- Misuse ----

// `good` is an acceptable piece for another stream than the first.
static void make_rejected_calls(CuNnet3Piece first, CuNnet3Piece good, CuNnet3Stream *foreign) {
  CuMatrix output = {0}, freed = {0};
  CHECK_OK(CuMatrix_Init(&output, 2, 3, kCuFloat) || CuMatrix_Init(&freed, 4, 8, kCuFloat));
  const CuMatrix stale = freed, original = output;
  CHECK_OK(CuMatrix_Free(&freed));
  CuNnet3Piece pieces[2];
#define CHECK_REJECTED(change, status, phrase)           \
  pieces[0] = first, pieces[1] = good, pieces[1].change, \
  CHECK_ERROR(CuNnet3Stream_Advance(pieces, 2, &output), status, phrase)
  CHECK_REJECTED(stream = NULL, kCuErrorArgument, "piece 1 has no stream");
  CHECK_REJECTED(stream = first.stream, kCuErrorArgument, "the stream of an earlier piece");
  CHECK_REJECTED(stream = foreign, kCuErrorArgument, "another model");
  CHECK_REJECTED(reserved[3] = 1, kCuErrorArgument, "reserved");
  CHECK_REJECTED(features = new_matrix(3, 9, kCuFloat), kCuErrorShape,
                 "9 features, but the model takes 8");
  CHECK_REJECTED(features = stale, kCuErrorLifetime, "");
  CHECK_REJECTED(features = new_matrix(3, 8, kCuComplexFloat), kCuErrorType, "");
  CHECK_REJECTED(ivector = (CuVector){0}, kCuErrorShape, "i-vector of dimension 0");
  CHECK_REJECTED(context_before = 11, kCuErrorShape, "not within its rows");
  CHECK_REJECTED(context_after = INT64_MIN, kCuErrorShape, "not within its rows");
  CHECK_REJECTED(context_after = 1, kCuErrorArgument, "context within its utterance");
  CuMatrix view = CuMatrix_RowRange(output, 0, 1);
  CHECK_ERROR(CuNnet3Stream_Advance(&first, 1, &view), kCuErrorLifetime, "view");
  CHECK_ERROR(CuNnet3Stream_Advance(&first, 1, NULL), kCuErrorArgument, "null");
  CHECK_ERROR(CuNnet3Stream_Advance(NULL, 1, &output), kCuErrorArgument, "null");
  CHECK_ERROR(CuNnet3Stream_Advance(&first, -1, &output), kCuErrorShape, "negative");
  CuGraph graph;
  CHECK_OK(CuGraph_Begin());
  CHECK_ERROR(CuNnet3Stream_Advance(&first, 1, &output), kCuErrorRecording, "graph");
  CHECK_OK(CuGraph_End(&graph) || CuGraph_Free(&graph));
  first.context_before = 1;
  CHECK_ERROR(CuNnet3Stream_Advance(&first, 1, &output), kCuErrorArgument, "context within");
  CHECK(output.data == original.data && output.rows == 2);
  CHECK_OK(CuNnet3Stream_Advance(NULL, 0, &output));
  CHECK_EQUAL(output.rows, 0);
}

TEST(a_rejected_call_changes_no_stream, kOnEachDevice) {
  enter_scratch();
  const nnet3_fixture models[] = {kLstm, {"blstm.raw", 3}};
  for (int i = 0; i < COUNT(models); i++) {
    CuNnet3Model *model = open_fixture(models[i]), *other = open_fixture(kCnn);
    CuNnet3Piece whole = utterance_of("long"), second = whole;
    CuNnet3Stream *foreign = NULL;
    CHECK_OK(CuNnet3Stream_Create(&whole.stream, model, NULL) ||
             CuNnet3Stream_Create(&second.stream, model, NULL) ||
             CuNnet3Stream_Create(&foreign, other, NULL));
    const int64_t done = advance(part_of(whole, 0, 50, false)).rows;
    make_rejected_calls(part_of(whole, 0, 10, false), part_of(second, 0, 10, false), foreign);
    const CuMatrix wanted = kaldis_output(models[i], "long");
    check_output("the rest", advance(part_of(whole, 50, 80, true)),
                 CuMatrix_RowRange(wanted, done, wanted.rows - done));
    check_output("the other stream", advance(second), wanted);
    CHECK_ERROR(CuNnet3Model_Close(model), kCuErrorLifetime, "2 of its streams");
    CHECK_OK(CuNnet3Stream_Free(whole.stream) || CuNnet3Stream_Free(second.stream) ||
             CuNnet3Stream_Free(foreign));
    CHECK_OK(CuNnet3Model_Close(model) || CuNnet3Model_Close(other));
  }
}

TEST(null_pointers_and_bad_options_are_rejected, kOnEachDevice) {
  enter_scratch();
  const CuFile file = CuFile_Path("nnet3/gru.raw");
  const CuNnet3ModelOptions bad[] = {{.weight_format = 4},
                                     {.frame_subsampling_factor = -1},
                                     {.frame_subsampling_factor = 10001},
                                     {.reserved[7] = 1}};
  CuNnet3Model *model;
  CuNnet3Stream *stream;
  for (int i = 0; i < COUNT(bad); i++)
    CHECK_ERROR(CuNnet3Model_Open(&model, file, 0, &bad[i]), kCuErrorArgument, "CuNnet3Model_Open");
  // This model has no parameters that would reach the device.
  CHECK(CuNnet3Model_Open(&model, CuFile_Path("nnet3/window.raw"), 0,
                          &(CuNnet3ModelOptions){.device = CuDevice_Gpu(99)}) != kCuOk);
  CHECK_ERROR(CuNnet3Model_Open(NULL, file, 0, NULL), kCuErrorArgument, "null");
  CHECK_ERROR(CuNnet3Model_Open(&model, CuFile_Path("missing"), 0, NULL), kCuErrorIo, "missing");
  CHECK_ERROR(CuNnet3Model_Open(&model, CuFile_Path("cat nnet3/gru.raw |"), 0, NULL),
              kCuErrorArgument, "");
  CHECK_ERROR(CuNnet3Model_GetInfo(NULL, &(CuNnet3ModelInfo){0}), kCuErrorArgument, "null");
  CHECK_ERROR(CuNnet3Stream_Create(&stream, NULL, NULL), kCuErrorArgument, "null");
  CHECK_OK(CuNnet3Model_Open(&model, file, 0, NULL));
  CHECK_ERROR(CuNnet3Model_GetInfo(model, NULL), kCuErrorArgument, "null");
  CHECK_ERROR(CuNnet3Stream_Create(NULL, model, NULL), kCuErrorArgument, "null");
  CHECK_ERROR(CuNnet3Stream_Create(&stream, model, &(CuNnet3StreamOptions){.reserved[0] = 1}),
              kCuErrorArgument, "reserved");
  CHECK_OK(CuNnet3Stream_Free(stream) || CuNnet3Model_Close(model) || CuNnet3Model_Close(NULL));
}
