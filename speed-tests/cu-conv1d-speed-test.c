// Times 1-D convolution. The operands are the output, the input and the filters.
#include "speed-tests/driver/layers.h"
#include "speed-tests/driver/suite.h"
#include "tests/cases/networks.h"
#include "tools/program.h"

static CuConv1dOptions options_of(const problem *p) {
  const int64_t *s = p->sizes;
  return (CuConv1dOptions){s[kConvStride], 1, conv_padding(s), conv_padding(s),
                           .groups = s[kConvGroups]};
}

static int64_t output_frames(const problem *p) {
  const CuConv1dOptions o = options_of(p);
  return CuConv1d_NumFrames(p->sizes[kConvFrames], p->sizes[kConvTaps], &o);
}

static int64_t filter_length(const int64_t *s) {
  return s[kConvInputs] / s[kConvGroups] * s[kConvTaps];
}

// The variant's number is the format of the weights, which matches the type of the activations.
static void complete(problem *p) {
  const int64_t *s = p->sizes, frames = output_frames(p);
  if (frames < 1) program_fail("there are too few frames for the taps, or an option is too large");
  p->flops = 2.0 * (double)frames * (double)s[kConvOutputs] * (double)filter_length(s);
  p->variant = p->type->in == kCuFloat  ? kCuWeightsFloat
               : p->type->in == kCuHalf ? kCuWeightsHalf
                                        : kCuWeightsBFloat16;
  snprintf(p->variant_name, sizeof p->variant_name, "k%ds%dg%d", (int)s[kConvTaps],
           (int)s[kConvStride], (int)s[kConvGroups]);
}

static void describe_operands(call *c) {
  const int64_t *s = c->p.sizes;
  const CuDtype t = c->p.type->in;
  c->count = 3;
  c->out.form = (operand_form){'>', output_frames(&c->p), s[kConvOutputs], .dtype = t};
  c->a.form = (operand_form){' ', s[kConvFrames], s[kConvInputs], .dtype = t};
  c->b.form = (operand_form){' ', s[kConvOutputs], filter_length(s), .holds = kWeights, .dtype = t};
}

static CuStatus run(call *c) {
  const CuConv1dOptions o = options_of(&c->p);
  return CuMatrix_AddConv1d(c->out.m, 1, c->a.m, c->weights, 0, &o);
}

static void reference_row(double *out, int64_t row, const problem *p, const CuMatrix *operands) {
  const CuConv1dOptions o = options_of(p);
  reference_convolution(out, row, operands[1], operands[2], &o);
}

int main(int argc, char **argv) {
  static const custom_operation kConv = {kConvGroups + 1, complete, describe_operands,
                                         reference_row};
  static const suite kSuite = {
      .name = "cu-conv1d-speed-test",
      .purpose =
          "Times 1-D convolution. A size is FRAMESxINPUTSxOUTPUTSxTAPSxSTRIDExGROUPS, where TAPS\n"
          "is the kernel size. With a stride of 1, each end is padded by half the kernel size.",
      .operations = "Conv1d",
      .types = "float,half",
      .sizes =
          "160000x1x512x10x5x1,31999x512x512x3x2x1,499x768x768x128x1x16,16000x512x512x31x1x512",
      .custom = &kConv,
      .run = run,
  };
  return suite_main(&kSuite, argc, argv);
}
