// Reads an nnet3 model from a final.mdl or final.raw, in binary or text.
#include "speech/nnet3/read.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "speech/nnet3/components.h"

typedef enum {
  kInt,
  kReal,
  kBool,
  kFlag,  // a token without a value
  kVector,
  kMatrix,
  kIntegers,
  kPairs,
  kUnusedVector,
  kUnusedMatrix,
} field_type;

typedef struct {
  const char *token;
  field_type type;
  size_t offset;
  const char *only_in;  // if set, the row applies to the types whose names contain this
} field;

#define AT(member) .offset = offsetof(nnet3_stored_component, member)

// The first row that matches applies. Every other field is used only in training, and holds only
// numbers or a boolean.
static const field kFields[] = {
    {"<Dim>", kInt, AT(settings.dim)},
    {"<InputDim>", kInt, AT(settings.dim)},
    {"<OutputDim>", kInt, AT(settings.output_dim)},
    {"<BlockDim>", kInt, AT(settings.block_dim)},
    {"<Count>", kReal, AT(settings.count)},
    {"<Epsilon>", kReal, AT(settings.epsilon)},
    {"<TargetRms>", kReal, AT(settings.target_rms)},
    {"<AddLogStddev>", kBool, AT(settings.adds_log_stddev)},
    {"<Scale>", kReal, AT(settings.scale)},
    {"<DropoutProportion>", kReal, AT(settings.dropout)},
    {"<Continuous>", kFlag, AT(settings.is_continuous)},
    {"<UseDropout>", kBool, AT(settings.uses_dropout)},
    {"<CellDim>", kInt, AT(settings.cell_dim)},
    {"<RecurrentDim>", kInt, AT(settings.recurrent_dim)},

    {"<InputPeriod>", kInt, AT(settings.input_period)},
    {"<OutputPeriod>", kInt, AT(settings.output_period)},
    {"<IncludeVarinance>", kBool, AT(settings.has_variance)},  // as Kaldi spells it
    {"<OutputStddevs>", kBool, AT(settings.has_variance)},
    {"<LeftContext>", kInt, AT(settings.left_context)},
    {"<RightContext>", kInt, AT(settings.right_context)},
    {"<NumLogCountFeatures>", kInt, AT(settings.log_counts)},
    {"<VarianceFloor>", kReal, AT(settings.variance_floor)},

    {"<NumFiltersIn>", kInt, AT(settings.filters_in)},
    {"<NumFiltersOut>", kInt, AT(settings.filters_out)},
    {"<HeightIn>", kInt, AT(settings.height_in)},
    {"<HeightOut>", kInt, AT(settings.height_out)},
    {"<HeightSubsampleOut>", kInt, AT(settings.height_stride)},
    {"<Offsets>", kPairs, AT(taps), "Convolution"},
    {"<RequiredTimeOffsets>", kIntegers, AT(integers)},

    {"<NumHeads>", kInt, AT(settings.heads)},
    {"<KeyDim>", kInt, AT(settings.key_dim)},
    {"<ValueDim>", kInt, AT(settings.value_dim)},
    {"<TimeStride>", kInt, AT(settings.time_stride)},
    {"<NumLeftInputs>", kInt, AT(settings.left_inputs)},
    {"<NumRightInputs>", kInt, AT(settings.right_inputs)},
    {"<NumLeftInputsRequired>", kInt, AT(settings.left_required)},
    {"<NumRightInputsRequired>", kInt, AT(settings.right_required)},
    {"<OutputContext>", kBool, AT(settings.outputs_context)},
    {"<KeyScale>", kReal, AT(settings.scale)},

    {"<Params>", kVector, AT(scales), "PerElementScale"},
    {"<Params>", kMatrix, AT(params)},
    {"<LinearParams>", kMatrix, AT(params)},
    {"<w_h>", kVector, AT(scales), "OutputGru"},
    {"<w_h>", kMatrix, AT(params)},
    {"<Scales>", kVector, AT(scales)},
    {"<Offsets>", kVector, AT(offsets)},
    {"<Bias>", kVector, AT(offsets)},
    {"<BiasParams>", kVector, AT(offsets)},
    {"<StatsMean>", kVector, AT(means)},
    {"<StatsVar>", kVector, AT(variances)},
    {"<TimeOffsets>", kIntegers, AT(integers)},
    {"<ColumnMap>", kIntegers, AT(integers)},

    {"<ValueAvg>", kUnusedMatrix, .only_in = "Lstm"},
    {"<DerivAvg>", kUnusedMatrix, .only_in = "Lstm"},
    {"<PosteriorStats>", .type = kUnusedMatrix},
    {"<ValueAvg>", .type = kUnusedVector},
    {"<DerivAvg>", .type = kUnusedVector},
    {"<OderivRms>", .type = kUnusedVector},
    {"<SelfRepairConfig>", .type = kUnusedVector},
    {"<SelfRepairProb>", .type = kUnusedVector},
    {"<EntropyStats>", .type = kUnusedVector},
};

// ---- Values ----

static void read_vector(speech_loader *l, CuTokenReader *in, CuVector *v, CuDtype t) {
  CuVector_Free(v);  // a damaged file may repeat a field
  SPEECH_RUN(l, CuVector_InitOn(v, 0, t, kCuHost, kCuUndefined));
  SPEECH_RUN(l, CuTokenReader_ReadVector(in, v));
}

static void read_matrix(speech_loader *l, CuTokenReader *in, CuMatrix *m, CuDtype t) {
  CuMatrix_Free(m);
  SPEECH_RUN(l, CuMatrix_InitOn(m, 0, 0, t, kCuHost, kCuUndefined));
  SPEECH_RUN(l, (t == kCuInt32 ? CuTokenReader_ReadIntegerPairs : CuTokenReader_ReadMatrix)(in, m));
}

static void read_value(speech_loader *l, CuTokenReader *in, field_type type, void *to) {
  CuVector v = {0};
  CuMatrix m = {0};
  switch (type) {
    case kInt: SPEECH_RUN(l, CuTokenReader_ReadInt32(in, to)); break;
    case kReal: SPEECH_RUN(l, CuTokenReader_ReadDouble(in, to)); break;
    case kBool: SPEECH_RUN(l, CuTokenReader_ReadBool(in, to)); break;
    case kFlag: *(bool *)to = true; break;
    case kVector: read_vector(l, in, to, kCuFloat); break;
    case kMatrix: read_matrix(l, in, to, kCuFloat); break;
    case kIntegers: read_vector(l, in, to, kCuInt32); break;
    case kPairs: read_matrix(l, in, to, kCuInt32); break;
    case kUnusedVector: read_vector(l, in, &v, kCuFloat), CuVector_Free(&v); break;
    case kUnusedMatrix: read_matrix(l, in, &m, kCuFloat), CuMatrix_Free(&m); break;
  }
}

static void read_field(speech_loader *l, CuTokenReader *in, const char *token,
                       nnet3_stored_component *c) {
  for (const field *f = kFields; f < kFields + SPEECH_COUNT(kFields); f++) {
    if (strcmp(token, f->token) != 0 || (f->only_in != NULL && !strstr(c->type, f->only_in)))
      continue;
    read_value(l, in, f->type, (char *)c + f->offset);
    return;
  }
  double unused;
  for (int next; l->status == kCuOk && (next = CuTokenReader_Peek(in)) != '<';)
    read_value(l, in, next == 'T' || next == 'F' ? kBool : kReal, &unused);
}

// These two return "" if the loader has failed.
static const char *read_token(speech_loader *l, CuTokenReader *in) {
  const char *token = "";
  SPEECH_RUN(l, CuTokenReader_ReadToken(in, &token));
  return token;
}

static const char *read_line(speech_loader *l, CuTokenReader *in) {
  const char *line = "";
  SPEECH_RUN(l, CuTokenReader_ReadLine(in, &line));
  return line;
}

static const char *copy_text(speech_loader *l, const char *text) {
  const size_t size = strlen(text) + 1;
  char *copy = cmx_speech_load_temporary(l, size, NULL);
  return copy != NULL ? memcpy(copy, text, size) : "";
}

// ---- Objects ----

// Skips to the closing token that matches `opening`, without parsing what lies between.
static void skip_object(speech_loader *l, CuTokenReader *in, const char *opening) {
  char byte = 0;
  // The closing token has a slash after its first character.
  for (size_t matched = 0; l->status == kCuOk && opening[matched - (matched > 1)] != '\0';) {
    l->status = CuTokenReader_ReadBytes(in, &byte, 1);
    const int wanted = matched == 1 ? '/' : opening[matched - (matched > 1)];
    matched = byte == wanted ? matched + 1 : byte == '<';
  }
  SPEECH_RUN(l, CuTokenReader_ReadBytes(in, &byte, 1));  // the space after a token
}

static void free_component(void *resource) {
  nnet3_stored_component *c = resource;
  CuMatrix_Free(&c->params), CuMatrix_Free(&c->taps);
  CuVector_Free(&c->scales), CuVector_Free(&c->offsets), CuVector_Free(&c->integers);
  CuVector_Free(&c->means), CuVector_Free(&c->variances);
}

static nnet3_stored_component *read_component(speech_loader *l, CuTokenReader *in) {
  nnet3_stored_component *c = cmx_speech_load_temporary(l, sizeof *c, free_component);
  if (c == NULL) return NULL;
  c->settings = (nnet3_settings){.target_rms = 1, .scale = 1};
  SPEECH_RUN(l, CuTokenReader_ExpectToken(in, "<ComponentName>"));
  c->name = copy_text(l, read_token(l, in));
  c->type = copy_text(l, read_token(l, in));
  const nnet3_component_type *type = cmx_nnet3_find_type(c->type);
  // A component that is not supported is an error only if the output needs it.
  if (type == NULL) return skip_object(l, in, c->type), c;
  while (l->status == kCuOk) {
    const char *token = read_token(l, in);
    if (strncmp(token, "</", 2) == 0 && strcmp(token + 2, c->type + 1) == 0) break;
    read_field(l, in, token, c);
  }
  // These hold most of a TDNN-F's weights, and their prepacking does not depend on the graph. If it
  // is done now, the next component reuses the memory, which saves its page faults.
  if (type->input == kNnet3Tdnn) cmx_nnet3_prepare(l, c), CuMatrix_Free(&c->params);
  return c;
}

static void read_network(speech_loader *l, CuTokenReader *in, nnet3_stored_model *model) {
  SPEECH_RUN(l, CuTokenReader_ExpectToken(in, "<Nnet3>"));
  read_line(l, in);
  for (const char *line; (line = read_line(l, in))[0] != '\0';) {
    line = copy_text(l, line);
    cmx_speech_append(l, &model->lines, &line, sizeof line);
  }
  int32_t count = 0;
  SPEECH_RUN(l, CuTokenReader_ExpectToken(in, "<NumComponents>"));
  SPEECH_RUN(l, CuTokenReader_ReadInt32(in, &count));
  while (l->status == kCuOk && model->components.count < count) {
    const void *component = read_component(l, in);
    cmx_speech_append(l, &model->components, &component, sizeof component);
  }
  SPEECH_RUN(l, CuTokenReader_ExpectToken(in, "</Nnet3>"));
}

// A final.mdl ends with the network's context, which is measured anew, and the priors.
static void read_priors(speech_loader *l, CuTokenReader *in, CuVector *priors) {
  int32_t unused;
  SPEECH_RUN(l, CuTokenReader_ExpectToken(in, "<LeftContext>"));
  read_value(l, in, kInt, &unused);
  SPEECH_RUN(l, CuTokenReader_ExpectToken(in, "<RightContext>"));
  read_value(l, in, kInt, &unused);
  SPEECH_RUN(l, CuTokenReader_ExpectToken(in, "<Priors>"));
  read_value(l, in, kVector, priors);
}

static void free_model(void *resource) {
  nnet3_stored_model *model = resource;
  free(model->lines.items), free(model->components.items);
  CuVector_Free(&model->priors);
}

nnet3_stored_model *cmx_nnet3_read(speech_loader *l, CuFile file, CuFileFlags flags) {
  nnet3_stored_model *model = cmx_speech_load_temporary(l, sizeof *model, free_model);
  CuTokenReader *in = NULL;
  SPEECH_RUN(l, CuTokenReader_Open(&in, file, flags));
  if (model == NULL || l->status != kCuOk) return NULL;
  const bool is_acoustic_model = CuTokenReader_AcceptToken(in, "<TransitionModel>");
  if (is_acoustic_model) skip_object(l, in, "<TransitionModel>");
  read_network(l, in, model);
  if (is_acoustic_model) read_priors(l, in, &model->priors);
  const CuStatus closed = CuTokenReader_Close(in);
  SPEECH_RUN(l, closed);
  return l->status == kCuOk ? model : NULL;
}
