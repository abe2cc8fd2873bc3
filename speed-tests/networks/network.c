// Creates a network's random parameters on the selected device, and frees them.
#include "speed-tests/networks/network.h"

#include <math.h>

network network_create(const network_case *c, CuWeightFormat format, CuDtype activations) {
  network n = {*c->sizes, c->batch, c->beams, c->new_tokens, format, activations, .type = c->type};
  CuRand_Seed(0);
  n.parameters = n.type->create(&n);
  return n;
}

void network_free(network *n) {
  for (int i = 0; i < n->matrix_count; i++) CuMatrix_Free(&n->matrices[i]);
  for (int i = 0; i < n->weight_count; i++) CuWeights_Free(&n->weights[i]);
  for (int i = 0; i < n->block_count; i++) free(n->blocks[i]);
  free(n->matrices);
  free(n->weights);
  free(n->blocks);
}

void *new_array(network *n, int count, size_t size) {
  void *block = program_calloc((size_t)count, size);
  PROGRAM_APPEND(n->blocks, n->block_count, block);
  return block;
}

CuMatrix new_matrix(network *n, int64_t rows, int64_t cols, CuDtype t) {
  CuMatrix m;
  CuMatrix_Init(&m, rows, cols, t);
  PROGRAM_APPEND(n->matrices, n->matrix_count, m);
  return m;
}

CuMatrix random_matrix(network *n, int64_t rows, int64_t cols, CuDtype t) {
  const CuMatrix m = new_matrix(n, rows, cols, t);
  CuMatrix_SetRandn(m);
  return m;
}

CuVector random_vector(network *n, int64_t dim, double mean) {
  const CuVector v = CuMatrix_Row(random_matrix(n, 1, dim, kCuFloat), 0);
  CuVector_Scale(v, 0.1);
  CuVector_Add(v, mean);
  return v;
}

CuWeights random_weights(network *n, int64_t outputs, int64_t inputs) {
  CuMatrix m = program_matrix(outputs, inputs);
  CuMatrix_SetRandn(m);
  CuMatrix_Scale(m, 1 / sqrt((double)inputs));
  CuWeights w;
  CuWeights_Init(&w, m, n->format);
  CuMatrix_Free(&m);
  PROGRAM_APPEND(n->weights, n->weight_count, w);
  return w;
}

CuVector new_indexes(network *n, int64_t dim, int64_t (*index)(const network *n, int64_t i)) {
  const CuVector v = CuMatrix_Row(new_matrix(n, 1, dim, kCuInt32), 0);
  int32_t *values = program_calloc((size_t)dim, sizeof *values);
  for (int64_t i = 0; i < dim; i++) values[i] = (int32_t)index(n, i);
  CuVector_CopyFromVec(v, CuVector_Wrap(values, dim, 1, kCuInt32, kCuHost));
  free(values);
  return v;
}
