#include <inttypes.h>

#include "speed-tests/layer-suite.h"

static CuAttentionOptions options_of(const layer_job *job) {
  return (CuAttentionOptions){.heads = job->sizes[kAttentionHeads],
                              .sequences = job->sizes[kAttentionSequences]};
}

static void create(layer_job *job, CuDtype t) {
  const int64_t *s = job->sizes, cols = s[kAttentionHeads] * s[kAttentionDepth];
  for (int i = 0; i < 3; i++)
    job->in[i] = layer_matrix(
        s[kAttentionSequences] * s[i == 0 ? kAttentionQueries : kAttentionKeys], cols, t);
  job->out = layer_matrix(job->in[0].rows, cols, t);
  job->flops = 4.0 * (double)job->out.rows * (double)cols * (double)s[kAttentionKeys];
  snprintf(job->variant, sizeof job->variant, "h%" PRId64 "d%" PRId64, s[kAttentionHeads],
           s[kAttentionDepth]);
}

static void run(const layer_job *job) {
  const CuAttentionOptions o = options_of(job);
  CuMatrix_Attention(job->out, job->in[0], job->in[1], job->in[2], &o);
}

static void define(double *out, int64_t row, const layer_job *job, const CuMatrix *in) {
  const CuAttentionOptions o = options_of(job);
  const int64_t keys = job->sizes[kAttentionKeys],
                first = row / job->sizes[kAttentionQueries] * keys;
  define_attention(out, row_in(in[0], row), 0, CuMatrix_RowRange(in[1], first, keys),
                   CuMatrix_RowRange(in[2], first, keys), (CuMatrix){0}, &o);
}

int main(int argc, char **argv) {
  static const layer_suite kAttention = {
      "cu-attention-speed-test",
      "Times attention of SEQUENCESxQUERIESxKEYSxHEADSxDEPTH, with no mask.\n"
      "Usage: cu-attention-speed-test [options]",
      "Attention",
      "1x499x499x12x64,16x499x499x12x64,8x1500x1500x20x64,1x1x1500x6x64",
      kAttentionDepth + 1,
      create,
      run,
      define,
      CUDNN_PEER(kCudnnAttention)};
  return layer_suite_main(&kAttention, argc, argv);
}
