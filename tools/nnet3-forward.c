// Computes the outputs of a Kaldi nnet3 model, as nnet3-compute and nnet3-xvector-compute do. This
// file cuts each utterance into the chunks that those programs would.
#include <inttypes.h>

#include "tools/nnet3/batch.h"
#include "tools/program-files.h"

static const char kUsage[] =
    "Runs features or audio through a Kaldi nnet3 model, and writes its scores or x-vectors.\n"
    "It does the work of nnet3-compute, or with --xvector that of nnet3-xvector-compute. There is\n"
    "no decoder: pipe the scores into latgen-faster-mapped. Utterances are computed in batches,\n"
    "unless the output has the option f, as in ark,f:-.\n\n"
    "Usage: nnet3-forward [options] <model> <feats-rspecifier> <output-wspecifier>\n"
    "   or: nnet3-forward --mfcc-config=FILE [options] <model> <wav-rspecifier> "
    "<output-wspecifier>\n"
    " e.g.: nnet3-forward --frame-subsampling-factor=3 final.mdl scp:feats.scp ark:scores.ark";

enum { kMaxFrames = 1000000000, kMaxContext = 10000, kKaldiFramesPerChunk = 50 };

// A bidirectional model needs memory for all its frames at once, so by default a long utterance is
// cut into chunks. They get twice the extra context that Kaldi's recipes give.
enum { kBidirectionalFrames = 3000, kBidirectionalContext = 100 };

static int64_t subsampling = 1, piece_frames, frames_per_chunk;
static int64_t extra_left, extra_right, extra_left_initial = -1, extra_right_final = -1;
static int64_t chunk_size = 10000, min_chunk_size = 25;
static bool use_priors, is_xvector, pad_input = true;

static const struct {
  const char *name;
  int64_t *value, least, most;
  const char *help;
} kIntegers[] = {
    {"frame-subsampling-factor", &subsampling, 1, kMaxContext,
     "Output every nth frame: 3 for a chain model"},
    {"chunk", &piece_frames, 0, INT64_MAX,
     "Stream this many frames at a time, which does not change the result; 0 for automatic"},
    {"frames-per-chunk", &frames_per_chunk, 0, kMaxFrames,
     "Compute chunks of this size separately; 0 for whole utterances, or 50 with online i-vectors"},
    {"extra-left-context", &extra_left, 0, kMaxContext,
     "More frames before each chunk, for a recurrent model"},
    {"extra-right-context", &extra_right, 0, kMaxContext,
     "More frames after each chunk, for a bidirectional model"},
    {"extra-left-context-initial", &extra_left_initial, -1, kMaxContext,
     "Unless -1, replaces --extra-left-context for the first chunk"},
    {"extra-right-context-final", &extra_right_final, -1, kMaxContext,
     "Unless -1, replaces --extra-right-context for the last chunk"},
    {"chunk-size", &chunk_size, -1, kMaxFrames,
     "With --xvector, average the vectors of chunks of this size; -1 for one chunk"},
    {"min-chunk-size", &min_chunk_size, 0, kMaxContext,
     "With --xvector, pad or drop shorter chunks"},
};

static void register_options(CuOptions *options) {
  program_register_input(options);
  program_register_weights();
  nnet3_input_register(options);
  for (int i = 0; i < PROGRAM_COUNT(kIntegers); i++)
    CuOptions_RegisterInt(options, kIntegers[i].name, kIntegers[i].value, kIntegers[i].help);
  CuOptions_RegisterBool(options, "use-priors", &use_priors,
                         "Subtract the model's log priors, as a decoder needs");
  CuOptions_RegisterBool(options, "xvector", &is_xvector,
                         "Output one vector for each utterance, as nnet3-xvector-compute does");
  CuOptions_RegisterBool(options, "pad-input", &pad_input,
                         "Pad chunks shorter than --min-chunk-size, instead of dropping them");
}

static void check_options(void) {
  for (int i = 0; i < PROGRAM_COUNT(kIntegers); i++) {
    if (*kIntegers[i].value < kIntegers[i].least || *kIntegers[i].value > kIntegers[i].most) {
      program_fail("--%s must be from %" PRId64 " to %" PRId64, kIntegers[i].name,
                   kIntegers[i].least, kIntegers[i].most);
    }
  }
  if (chunk_size == 0) program_fail("--chunk-size must be positive, or -1");
}

static bool has_bidirectional_chunks(const nnet3_utterance *u, const CuNnet3ModelInfo *model) {
  return model->is_bidirectional && frames_per_chunk == 0 && u->ivector_period == 0;
}

static int64_t chunk_frames(const nnet3_utterance *u, const CuNnet3ModelInfo *model) {
  if (is_xvector) return chunk_size > 0 ? chunk_size : u->features.rows;
  const int64_t frames = frames_per_chunk > 0                 ? frames_per_chunk
                         : u->ivector_period > 0              ? kKaldiFramesPerChunk
                         : has_bidirectional_chunks(u, model) ? kBidirectionalFrames
                                                              : u->features.rows;
  return (frames + subsampling - 1) / subsampling * subsampling;
}

static int64_t last_output(const nnet3_chunk *c) {
  return (c->frames - 1) / subsampling * subsampling;
}

// Gives a chunk the frames that Kaldi would: up to its last output, and the context on either side.
// A whole utterance without extra context needs no copy, as its stream repeats the edges.
static void add_context(nnet3_chunk *c, const nnet3_utterance *u, const CuNnet3ModelInfo *model) {
  const bool is_first = c->first == 0, is_last = c->first + c->frames == u->features.rows;
  int64_t left = is_first && extra_left_initial >= 0 ? extra_left_initial : extra_left;
  int64_t right = is_last && extra_right_final >= 0 ? extra_right_final : extra_right;
  if (has_bidirectional_chunks(u, model)) {
    if (!is_first && left == 0) left = kBidirectionalContext;
    if (!is_last && right == 0) right = kBidirectionalContext;
  }
  if (is_first && is_last && left == 0 && right == 0) return;
  c->frames = last_output(c) + 1;
  c->context_before = model->left_context + left;
  c->context_after = model->right_context + right;
}

static void process(nnet3_utterance u, const CuNnet3ModelInfo *model) {
  const int64_t frames = u.features.rows, size = chunk_frames(&u, model);
  nnet3_chunk *chunks = program_calloc((size_t)((frames + size - 1) / size), sizeof *chunks);
  int64_t count = 0;
  for (int64_t first = 0; first < frames; first += size) {
    nnet3_chunk c = {.first = first, .frames = frames - first < size ? frames - first : size};
    c.ivector = nnet3_utterance_ivector(&u, first + last_output(&c) / 2);
    if (!is_xvector) {
      add_context(&c, &u, model);
    } else if (c.frames < min_chunk_size) {
      if (!pad_input) continue;
      c.context_before = (min_chunk_size - c.frames) / 2;
      c.context_after = min_chunk_size - c.frames - c.context_before;
    }
    chunks[count++] = c;
  }
  if (count > 0) {
    nnet3_batch_add(u, chunks, count);
  } else {
    program_skip(u.key, "its chunks are shorter than --min-chunk-size");
    nnet3_utterance_free(&u);
  }
  free(chunks);
}

int main(int argc, char **argv) {
  CuOptions *options =
      program_start((program_info){"nnet3-forward", kUsage, .use_gpu = "optional", .arguments = 3});
  register_options(options);
  program_parse(argc, argv);
  check_options();

  CuNnet3Model *model;
  CuNnet3ModelInfo info;
  CuNnet3Model_Open(&model, CuFile_Path(CuOptions_GetArg(options, 1)), program_read_flags(),
                    &(CuNnet3ModelOptions){.device = CuDevice_Selected(),
                                           .weight_format = program_weight_format(),
                                           .frame_subsampling_factor = subsampling,
                                           .use_priors = use_priors});
  CuNnet3Model_GetInfo(model, &info);

  nnet3_input_open(CuOptions_GetArg(options, 2), &info);
  const char *wspecifier = CuOptions_GetArg(options, 3);
  nnet3_batch_start(
      (nnet3_batch_options){.model = model,
                            .subsampling = subsampling,
                            .piece_frames = piece_frames,
                            .is_xvector = is_xvector,
                            .writes_at_once = specifier_has_option(wspecifier, "f"),
                            .writer = program_open_writer(wspecifier, program_read_flags())});
  for (nnet3_utterance u; nnet3_input_next(&u);) process(u, &info);
  const int64_t done = nnet3_batch_finish(), count = nnet3_input_close();
  program_close_writers();
  CuLog_Write(kCuLogInfo, "Done %" PRId64 " out of %" PRId64 " utterances.", done, count);
  CuNnet3Model_Close(model);
  return program_finish(done > 0);
}
