// Reads an nnet3 model from a final.mdl or final.raw, in binary or text.
#include <stddef.h>

#include "examples/nnet3/nnet3.h"

static const struct {
  const char *type;
  nnet3_kind kind;
} kKinds[] = {
    {"<AffineComponent>", kAffine},
    {"<NaturalGradientAffineComponent>", kAffine},
    {"<FixedAffineComponent>", kAffine},
    {"<LinearComponent>", kAffine},
    {"<TdnnComponent>", kAffine},
    {"<RectifiedLinearComponent>", kRelu},
    {"<BatchNormComponent>", kBatchNorm},
    {"<NormalizeComponent>", kNormalize},
    {"<DropoutComponent>", kDropout},
    {"<GeneralDropoutComponent>", kIdentity},
    {"<SpecAugmentTimeMaskComponent>", kIdentity},
    {"<NoOpComponent>", kIdentity},
    {"<LogSoftmaxComponent>", kLogSoftmax},
    {"<StatisticsExtractionComponent>", kStatsExtraction},
    {"<StatisticsPoolingComponent>", kStatsPooling},
};

typedef enum { kInt, kReal, kBool, kVector, kMatrix, kUnusedVector } field_type;

#define AT(member) offsetof(nnet3_component, member)

// Every other field is used only in training, and holds only numbers or a boolean.
static const struct {
  const char *token;
  field_type type;
  size_t offset;
} kFields[] = {
    {"<Dim>", kInt, AT(dim)},
    {"<InputDim>", kInt, AT(dim)},
    {"<BlockDim>", kInt, AT(block_dim)},
    {"<LinearParams>", kMatrix, AT(linear)},
    {"<Params>", kMatrix, AT(linear)},
    {"<BiasParams>", kVector, AT(bias)},
    {"<TimeOffsets>", kVector, AT(time_offsets)},
    {"<StatsMean>", kVector, AT(mean)},
    {"<StatsVar>", kVector, AT(variance)},
    {"<Count>", kReal, AT(count)},
    {"<Epsilon>", kReal, AT(epsilon)},
    {"<TargetRms>", kReal, AT(target_rms)},
    {"<AddLogStddev>", kBool, AT(adds_log_stddev)},
    {"<DropoutProportion>", kReal, AT(dropout)},
    {"<InputPeriod>", kInt, AT(input_period)},
    {"<OutputPeriod>", kInt, AT(output_period)},
    {"<IncludeVarinance>", kBool, AT(has_variance)},  // as Kaldi spells it
    {"<OutputStddevs>", kBool, AT(has_variance)},
    {"<LeftContext>", kInt, AT(left_context)},
    {"<RightContext>", kInt, AT(right_context)},
    {"<NumLogCountFeatures>", kInt, AT(log_counts)},
    {"<VarianceFloor>", kReal, AT(variance_floor)},
    {"<ValueAvg>", kUnusedVector, 0},
    {"<DerivAvg>", kUnusedVector, 0},
    {"<OderivRms>", kUnusedVector, 0},
};

static void read_value(CuTokenReader *in, field_type type, void *to) {
  CuVector unused = {0};
  switch (type) {
    case kInt: CuTokenReader_ReadInt32(in, to); break;
    case kReal: CuTokenReader_ReadDouble(in, to); break;
    case kBool: CuTokenReader_ReadBool(in, to); break;
    case kVector: CuTokenReader_ReadVector(in, to); break;
    case kMatrix: CuTokenReader_ReadMatrix(in, to); break;
    case kUnusedVector: CuTokenReader_ReadVector(in, &unused); break;
  }
  CuVector_Free(&unused);
}

static void read_field(CuTokenReader *in, const char *token, nnet3_component *c) {
  for (int i = 0; i < PROGRAM_COUNT(kFields); i++) {
    if (strcmp(token, kFields[i].token) != 0) continue;
    read_value(in, kFields[i].type, (char *)c + kFields[i].offset);
    return;
  }
  double unused;
  for (int next; (next = CuTokenReader_Peek(in)) != '<';)
    read_value(in, next == 'T' || next == 'F' ? kBool : kReal, &unused);
}

// Skips to the closing token that matches `opening`, without parsing what lies between.
static void skip_object(CuTokenReader *in, const char *opening) {
  char *closing = program_format("</%s", opening + 1), byte = 0;
  for (size_t matched = 0; closing[matched] != '\0';) {
    CuTokenReader_ReadBytes(in, &byte, 1);
    matched = byte == closing[matched] ? matched + 1 : byte == '<';
  }
  CuTokenReader_ReadBytes(in, &byte, 1);  // the space after a token
  free(closing);
}

static nnet3_component read_component(CuTokenReader *in) {
  nnet3_component c = {.target_rms = 1};
  const char *token;
  CuTokenReader_ExpectToken(in, "<ComponentName>");
  CuTokenReader_ReadToken(in, &token);
  c.name = program_format("%s", token);
  CuTokenReader_ReadToken(in, &token);
  c.type = program_format("%s", token);
  for (int i = 0; i < PROGRAM_COUNT(kKinds); i++) {
    if (strcmp(c.type, kKinds[i].type) == 0) c.kind = kKinds[i].kind;
  }
  if (c.kind == kUnknown) return skip_object(in, c.type), c;

  CuVector_InitOn(&c.time_offsets, 0, kCuInt32, kCuHost, kCuSetZero);
  while (CuTokenReader_ReadToken(in, &token), strncmp(token, "</", 2) != 0)
    read_field(in, token, &c);
  return c;
}

nnet3_model nnet3_read(const char *location) {
  nnet3_model model = {0};
  CuTokenReader *in;
  const char *line;
  CuTokenReader_Open(&in, CuFile_Path(location), kCuFileAllowCommands);
  if (CuTokenReader_AcceptToken(in, "<TransitionModel>")) skip_object(in, "<TransitionModel>");
  CuTokenReader_ExpectToken(in, "<Nnet3>");
  CuTokenReader_ReadLine(in, &line);
  while (CuTokenReader_ReadLine(in, &line), line[0] != '\0')
    PROGRAM_APPEND(model.lines, model.line_count, program_format("%s", line));

  int32_t count = 0;
  CuTokenReader_ExpectToken(in, "<NumComponents>");
  CuTokenReader_ReadInt32(in, &count);
  while (model.component_count < count)
    PROGRAM_APPEND(model.components, model.component_count, read_component(in));
  CuTokenReader_ExpectToken(in, "</Nnet3>");
  CuTokenReader_Close(in);
  return model;
}

void nnet3_model_free(nnet3_model *model) {
  for (int i = 0; i < model->line_count; i++) free(model->lines[i]);
  for (int i = 0; i < model->component_count; i++) {
    nnet3_component *c = &model->components[i];
    free(c->name), free(c->type);
    CuMatrix_Free(&c->linear);
    CuVector_Free(&c->bias), CuVector_Free(&c->time_offsets);
    CuVector_Free(&c->mean), CuVector_Free(&c->variance);
  }
  free(model->lines), free(model->components);
}
