#include <inttypes.h>

#include "speed-tests/layer-suite.h"
#include "tools/program.h"

static CuConv1dOptions options_of(const layer_job *job) {
  const int64_t *s = job->sizes;
  return (CuConv1dOptions){s[kConvStride], 1, conv_padding(s), conv_padding(s),
                           .groups = s[kConvGroups]};
}

// The weights have the format of the activations.
static void create(layer_job *job, CuDtype t) {
  const int64_t *s = job->sizes, terms = s[kConvInputs] / s[kConvGroups] * s[kConvTaps];
  const CuConv1dOptions o = options_of(job);
  const int64_t frames = CuConv1d_NumFrames(s[kConvFrames], s[kConvTaps], &o);
  if (frames < 1) program_fail("there are too few frames for the taps, or an option is too large");
  job->in[0] = layer_matrix(s[kConvFrames], s[kConvInputs], t);
  job->in[1] = layer_matrix(s[kConvOutputs], terms, t);
  job->out = layer_matrix(frames, s[kConvOutputs], t);
  CuWeights_Init(&job->weights, job->in[1],
                 t == kCuFloat  ? kCuWeightsFloat
                 : t == kCuHalf ? kCuWeightsHalf
                                : kCuWeightsBFloat16);
  job->flops = 2.0 * (double)frames * (double)s[kConvOutputs] * (double)terms;
  snprintf(job->variant, sizeof job->variant, "k%" PRId64 "s%" PRId64 "g%" PRId64, s[kConvTaps],
           s[kConvStride], s[kConvGroups]);
}

static void run(const layer_job *job) {
  const CuConv1dOptions o = options_of(job);
  CuMatrix_AddConv1d(job->out, 1, job->in[0], job->weights, 0, &o);
}

static void define(double *out, int64_t row, const layer_job *job, const CuMatrix *in) {
  const CuConv1dOptions o = options_of(job);
  define_convolution(out, row, in[0], in[1], &o);
}

int main(int argc, char **argv) {
  static const layer_suite kConv = {
      "cu-conv1d-speed-test",
      "Times convolutions of FRAMESxINPUTSxOUTPUTSxTAPSxSTRIDExGROUPS. With a stride of 1 each "
      "end\n"
      "has half the taps of padding.\nUsage: cu-conv1d-speed-test [options]",
      "Conv1d",
      "160000x1x512x10x5x1,31999x512x512x3x2x1,499x768x768x128x1x16,16000x512x512x31x1x512",
      kConvGroups + 1,
      create,
      run,
      define,
      CUDNN_PEER(kCudnnConvolution)};
  return layer_suite_main(&kConv, argc, argv);
}
