// Tests what nnet3 models compute against Kaldi's outputs, and what the reader refuses.
#include <stdlib.h>

#include "tests/fuzz/targets.h"
#include "tests/speech/nnet3-support.h"

TEST(each_family_gives_kaldis_outputs_whole_and_in_pieces, kOnEachDevice) {
  enter_scratch();
  static const int64_t kSizes[] = {1000, 1, 2, 7, 21, 65};
  for (const nnet3_fixture *f = kNnet3Fixtures; f->name != NULL; f++) {
    CuNnet3Model *model = open_fixture(*f);
    CuNnet3Stream *stream;
    CHECK_OK(CuNnet3Stream_Create(&stream, model, NULL));
    for (int u = 0; u < kUtteranceCount; u++) {
      CuNnet3Piece utterance = utterance_of(kUtteranceKeys[u]);
      utterance.stream = stream;
      const CuMatrix wanted = kaldis_output(*f, kUtteranceKeys[u]);
      for (int i = 0; i < COUNT(kSizes); i++) {
        check_output(format("%s on %s by %d", f->name, kUtteranceKeys[u], (int)kSizes[i]),
                     advance_in_pieces(utterance, kSizes[i]), wanted);
      }
    }
    CHECK_OK(CuNnet3Stream_Free(stream) || CuNnet3Model_Close(model));
  }
}

TEST(smaller_weights_are_used_and_stay_close, kOnEachDevice) {
  enter_scratch();
  static const nnet3_fixture kModels[] = {
      {"cnn-tdnn.raw", 3}, {"tdnn-lstm.raw", 3}, {"gru.raw", 3}};
  static const double kTolerances[] = {
      [kCuWeightsHalf] = 2e-2, [kCuWeightsBFloat16] = 0.2, [kCuWeightsInt8] = 0.2};
  for (const nnet3_fixture *f = kModels; f < kModels + COUNT(kModels); f++) {
    for (CuWeightFormat weights = kCuWeightsHalf; weights <= kCuWeightsInt8; weights++) {
      CuNnet3Model *model;
      const CuNnet3ModelOptions options = {CuDevice_Selected(), weights,
                                           .frame_subsampling_factor = 3};
      CHECK_OK(CuNnet3Model_Open(&model, CuFile_Path(format("nnet3/%s", f->name)), 0, &options));
      const double error =
          distance(compute(model, utterance_of("long"), 21), kaldis_output(*f, "long"));
      if (!(error > 2e-5 && error < kTolerances[weights]))
        FAIL("%s in format %d is off by %g", f->name, weights, error);
      CHECK_OK(CuNnet3Model_Close(model));
    }
  }
}

static CuNnet3ModelInfo info_of(const char *name) {
  CuNnet3Model *model = open_fixture((nnet3_fixture){name, 1});
  CuNnet3ModelInfo info;
  CHECK_OK(CuNnet3Model_GetInfo(model, &info));
  if (info.priors.dim > 0) CHECK_VECTOR(info.priors, 1e-6, 0.4, 0.25, 0.15, 0.1, 0.07, 0.03);
  CHECK_OK(CuNnet3Model_Close(model));
  return info;
}

// The contexts are those that nnet3-info prints.
TEST(a_model_describes_itself, kOnEachDevice) {
  enter_scratch();
  const CuNnet3ModelInfo lstm = info_of("tdnn-lstm.raw"), sad = info_of("sad-stats.raw");
  CHECK(lstm.feature_dim == 8 && lstm.ivector_dim == 4 && lstm.output_dim == 6);
  CHECK(lstm.left_context == 0 && lstm.right_context == 9 && lstm.priors.dim == 0);
  CHECK(lstm.is_recurrent && !lstm.is_bidirectional && info_of("blstm.raw").is_bidirectional);
  CHECK(sad.left_context == 4 && sad.right_context == 1 && !sad.is_recurrent &&
        sad.ivector_dim == 0);
  CHECK_EQUAL(info_of("priors.mdl").priors.dim, 6);
}

// ---- Models in text ----

// The components are "copy", which is a NoOpComponent, and those in `more`.
static CuFile model_text(const char *nodes, const char *more) {
  const size_t room = strlen(nodes) + strlen(more) + 256;
  char *text = new_memory(room);
  snprintf(text, room,
           "<Nnet3>\ninput-node name=input dim=2\ninput-node name=ivector dim=2\n%s\n\n"
           "<NumComponents> %d\n<ComponentName> copy <NoOpComponent> <Dim> 2 </NoOpComponent>\n"
           "%s\n</Nnet3>\n",
           nodes, 1 + (more[0] != '\0'), more);
  return CuFile_Memory(text, strlen(text));
}

static CuNnet3Model *open_text(CuFile file) {
  CuNnet3Model *model;
  CHECK_OK(
      CuNnet3Model_Open(&model, file, 0, &(CuNnet3ModelOptions){.device = CuDevice_Selected()}));
  return model;
}

TEST(an_ivector_that_the_output_does_not_need_may_be_left_out, kOnEachDevice) {
  CuNnet3Model *model = open_text(model_text(
      "component-node name=unused component=pool input=ivector\noutput-node name=output "
      "input=Scale(2, input)",
      "<ComponentName> pool <MaxpoolingComponent> <InputXDim> 2 </MaxpoolingComponent>"));
  const CuMatrix output =
      compute(model, (CuNnet3Piece){.features = MATRIX(1, 2, kCuFloat, 1, 2)}, 5);
  CHECK_MATRIX(output, 0, 2, 4);
  CHECK_OK(CuNnet3Model_Close(model));
}

TEST(each_frame_has_the_ivector_of_its_piece, kOnEachDevice) {
  CuNnet3Model *model = open_text(model_text(
      "output-node name=output input=Sum(Offset(input, 1), ReplaceIndex(ivector, t, 0))", ""));
  CuNnet3Piece piece = {NULL, MATRIX(2, 2, kCuFloat, 1, 2, 3, 4),
                        .ivector = VECTOR(2, kCuFloat, 10, 20)};
  CHECK_OK(CuNnet3Stream_Create(&piece.stream, model, NULL));
  const CuMatrix first = advance(piece);
  CHECK_MATRIX(first, 0, 13, 24);
  piece.ivector = VECTOR(2, kCuFloat, 100, 200), piece.is_last = true;
  const CuMatrix rest = advance(piece);
  CHECK_MATRIX(rest, 0, 11, 22, 103, 204, 103, 204);
  CHECK_OK(CuNnet3Stream_Free(piece.stream) || CuNnet3Model_Close(model));
}

// Each node adds 1 to the one before it, and looks alternately back and ahead by a frame.
TEST(a_graph_may_be_any_number_of_nodes_deep, kOnEachDevice) {
  enum { kNodes = 10000, kLineBytes = 128 };
  char *nodes = new_memory((size_t)(kNodes + 2) * kLineBytes), *end = nodes;
  end += sprintf(end, "component-node name=n0 component=copy input=input\n");
  for (int i = 1; i <= kNodes; i++) {
    end += sprintf(
        end, "component-node name=n%d component=copy input=Sum(Offset(n%d, %d), Const(1, 2))\n", i,
        i - 1, i % 2 ? -1 : 1);
  }
  sprintf(end, "output-node name=output input=n%d", kNodes);
  CuNnet3Model *model = open_text(model_text(nodes, ""));
  const CuMatrix output =
      compute(model, (CuNnet3Piece){.features = MATRIX(2, 2, kCuFloat, 1, 2, 3, 4)}, 1);
  CHECK_MATRIX(output, 0, kNodes + 1, kNodes + 2, kNodes + 3, kNodes + 4);
  CHECK_OK(CuNnet3Model_Close(model));
}

static void check_refused(CuFile file, CuStatus status, const char *phrase) {
  CuNnet3Model *model = (CuNnet3Model *)&model;
  CHECK_ERROR(CuNnet3Model_Open(&model, file, 0, NULL), status, phrase);
  CHECK(model == NULL);
}

TEST(what_is_not_supported_is_refused_by_name, kOnHost) {
  static const struct {
    const char *input, *phrase;  // of the node a
    CuStatus status;
  } kCases[] = {
      {"Failover(input, input)", "Failover is not supported", kCuErrorUnsupported},
      {"Switch(input, input)", "Switch is not supported", kCuErrorUnsupported},
      {"Offset(input, 0, 1)", "an Offset in x", kCuErrorUnsupported},
      {"Offset(input, 10001)", "10001 is not from -10000 to 10000", kCuErrorUnsupported},
      {"Round(Round(input, 2), 3)", "a Round within a Round", kCuErrorUnsupported},
      {"Sum(Round(input, 9973), Round(input, 2))", "a period past 10000", kCuErrorUnsupported},
      {"ReplaceIndex(input, t, 0)", "only for the i-vector", kCuErrorUnsupported},
      {"IfDefined(Sum(input, Offset(input, 1)))", "a Sum within an IfDefined", kCuErrorUnsupported},
      {"Sum(input, a)", "the node a is recurrent, but not", kCuErrorUnsupported},
      {"Sum(input, Offset(a, -1))", "the node a is recurrent, but not", kCuErrorUnsupported},
      {"Sum(IfDefined(Offset(a, 1)), IfDefined(Offset(a, -1)))", "both directions",
       kCuErrorUnsupported},
      {"IfDefined(Offset(a, -1))", "a recurrence whose nodes", kCuErrorUnsupported},
      {"ivector", "needs no features", kCuErrorUnsupported},
      {"other", "the input other is not supported", kCuErrorUnsupported},
      {"pooled", "pool is a <MaxpoolingComponent>, which is not", kCuErrorUnsupported},
      {"nothing", "no node named 'nothing'", kCuErrorFormat},
      {"output", "another node cannot read", kCuErrorFormat},
      {"Append(input, input)", "copy does not fit its input", kCuErrorFormat},
      {"Sum(input, Const(1, 3))", "the sizes in a Sum differ", kCuErrorFormat},
      {"Scale(x, input)", "a number is missing", kCuErrorFormat},
      {"Sum(input, input", "')' is missing", kCuErrorFormat},
      {"wide", "the range is too wide", kCuErrorFormat},
      {"input\ninput-node name=a dim=2", "'a' is used twice", kCuErrorFormat},
  };
  for (int i = 0; i < COUNT(kCases); i++) {
    const char *nodes = format(
        "input-node name=other dim=2\ndim-range-node name=wide input-node=input dim-offset=1 "
        "dim=2\n"
        "component-node name=pooled component=pool input=input\n"
        "component-node name=a component=copy input=%s\noutput-node name=output input=a",
        kCases[i].input);
    check_refused(
        model_text(nodes, "<ComponentName> pool <MaxpoolingComponent> </MaxpoolingComponent>"),
        kCases[i].status, kCases[i].phrase);
  }
  const char *nested = "input";
  for (int i = 0; i < 101; i++) nested = format("Sum(%s)", nested);
  check_refused(model_text(format("output-node name=output input=%s", nested), ""),
                kCuErrorUnsupported, "nested over 100 deep");
}

TEST(a_text_model_may_have_any_line_ending, kOnHost) {
  enter_scratch();
  const blob plain = load("nnet3/gru.raw");
  char *text = new_memory(2 * plain.size), *end = text;
  for (const char *c = plain.data; *c != '\0'; *end++ = *c++) {
    if (*c == '\n') *end++ = '\r';
  }
  CuNnet3Model *model;
  CHECK_OK(CuNnet3Model_Open(&model, CuFile_Memory(text, (size_t)(end - text)), 0,
                             &(CuNnet3ModelOptions){.frame_subsampling_factor = 3}));
  check_output("CRLF", compute(model, utterance_of("long"), 1000), matrix_entry("gru.out", "long"));
  CHECK_OK(CuNnet3Model_Close(model));
}

// ---- Damage ----

TEST(a_model_that_is_cut_short_is_an_error, kOnHost) {
  enter_scratch();
  for (const nnet3_fixture *f = kNnet3Fixtures; f->name != NULL; f++) {
    const blob b = load(format("nnet3/%s", f->name));
    for (size_t size = 0; size < b.size - 3; size += 1 + (size_t)random_below((int64_t)b.size / 50))
      check_refused(CuFile_Memory(b.data, size), kCuErrorFormat, "");
  }
}

// Digits are changed into digits, since that reaches the checks beyond the parser's.
TEST(a_damaged_model_is_refused_or_runs, kOnHost) {
  enter_scratch();
  for (const nnet3_fixture *f = kNnet3Fixtures; f->name != NULL; f++) {
    const blob b = load(format("nnet3/%s", f->name));
    for (int round = 0; round < 200; round++) {
      char *byte = &b.data[random_below((int64_t)b.size)];
      while (round % 2 && byte < b.data + b.size - 1 && (*byte < '0' || *byte > '9')) byte++;
      const char original = *byte;
      *byte = (char)(round % 2 ? '0' + random_below(10) : original ^ 1 << random_below(8));
      const char *broken = fuzz_nnet3(b.data, b.size);
      if (broken != NULL) FAIL("%s, byte %d: %s", f->name, (int)(byte - b.data), broken);
      *byte = original;
    }
  }
}
