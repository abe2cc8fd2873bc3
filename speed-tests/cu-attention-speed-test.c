// Times multi-head attention. The operands are the output, the queries, the keys and the values.
#include "speed-tests/driver/layers.h"
#include "speed-tests/driver/suite.h"
#include "tests/cases/networks.h"

static CuAttentionOptions options_of(const problem *p) {
  return (CuAttentionOptions){.heads = p->sizes[kAttentionHeads],
                              .sequences = p->sizes[kAttentionSequences]};
}

static void complete(problem *p) {
  p->flops = 4;  // two products, each with a multiplication and an addition
  for (int i = 0; i <= kAttentionDepth; i++) p->flops *= (double)p->sizes[i];
  snprintf(p->variant_name, sizeof p->variant_name, "h%dd%d", (int)p->sizes[kAttentionHeads],
           (int)p->sizes[kAttentionDepth]);
}

static void describe_operands(call *c) {
  const int64_t *s = c->p.sizes;
  for (c->count = 0; c->count < 4; c->count++) {
    const int64_t length = s[c->count < 2 ? kAttentionQueries : kAttentionKeys];
    c->operands[c->count].form =
        (operand_form){c->count == 0 ? '>' : ' ', s[kAttentionSequences] * length,
                       s[kAttentionHeads] * s[kAttentionDepth], .dtype = c->p.type->in};
  }
}

static CuStatus run(call *c) {
  const CuAttentionOptions o = options_of(&c->p);
  return CuMatrix_Attention(c->out.m, c->a.m, c->b.m, c->operands[3].m, &o);
}

static void reference_row(double *out, int64_t row, const problem *p, const CuMatrix *operands) {
  const CuAttentionOptions o = options_of(p);
  const int64_t keys = p->sizes[kAttentionKeys], first = row / p->sizes[kAttentionQueries] * keys;
  reference_attention(out, row_in(operands[1], row), 0, CuMatrix_RowRange(operands[2], first, keys),
                      CuMatrix_RowRange(operands[3], first, keys), (CuMatrix){0}, &o);
}

int main(int argc, char **argv) {
  static const custom_operation kAttention = {kAttentionDepth + 1, complete, describe_operands,
                                              reference_row};
  static const suite kSuite = {
      .name = "cu-attention-speed-test",
      .purpose = "Times attention without a mask. A size is SEQUENCESxQUERIESxKEYSxHEADSxHEAD_DIM.",
      .operations = "Attention",
      .types = "float,half",
      .sizes = "1x499x499x12x64,16x499x499x12x64,8x1500x1500x20x64,1x1x1500x6x64",
      .custom = &kAttention,
      .run = run,
  };
  return suite_main(&kSuite, argc, argv);
}
