// Tests prepacked weights (CuWeights) in every format.
#include "tests/trial.h"

#define FOR_EACH_FORMAT(f) for (CuWeightFormat f = kCuWeightsFloat; f <= kCuWeightsInt8; f++)

static CuWeights weights_of(CuMatrix m, CuWeightFormat f) {
  CuWeights w;
  CHECK_OK(CuWeights_Init(&w, m, f));
  return w;
}

// Returns x * m'. The output starts as NaN.
static CuMatrix product_by(CuMatrix x, CuMatrix m, CuWeightFormat f) {
  const CuMatrix y = new_matrix(x.rows, m.rows, x.dtype);
  CuWeights w = weights_of(m, f);
  CHECK_OK(CuMatrix_Set(y, NAN));
  CHECK_OK(CuMatrix_AddMatWeights(y, 1, x, w, 0));
  CHECK_OK(CuWeights_Free(&w));
  return y;
}

static CuDifference difference(CuMatrix m, CuMatrix wanted) {
  CuDifference d;
  CHECK_OK(CuMatrix_Difference(m, wanted, &d));
  return d;
}

static const double kUsualError[] = {2e-6, 4e-4, 5e-3, 2e-2};

static void check_error(CuMatrix y, CuMatrix wanted, double allowed, CuWeightFormat f) {
  const CuDifference d = difference(y, wanted);
  const double error = d.absolute == 0 ? 0 : d.frobenius;  // frobenius is infinite if `wanted` is 0
  if (!(error <= allowed))
    FAIL("%s weights, %dx%d: the error is %g", kWeightFormats[f], (int)y.rows, (int)y.cols, error);
}

// ---- Products ----

TEST(weights_keep_their_bounds_at_awkward_sizes, kOnEachProductKernel) {
  static const int64_t kShapes[][3] = {
      {1, 1, 1}, {1, 70, 1100}, {7, 65, 33}, {200, 3, 9}, {3, 300, 2}};
  for (int i = 0; i < COUNT(kShapes); i++)
    sampled_trials("AddMatWeights", kShapes[i][0], kShapes[i][1], kShapes[i][2], kMixedSigns);
  trials("AddMatWeights", 19, 17, 7, kNonFinite);
}

// The CPU quantises int8 operands after a rotation. This applies its inverse to a row, by the
// definition in matrix/simd/gemm/hadamard.h. The length is a multiple of 16.
static void unrotate(double *row, int64_t length) {
  for (int64_t size = 256; length > 0; row += size, length -= size) {
    while (size > length) size /= 2;
    for (int64_t half = size / 2; half > 0; half /= 2) {
      for (int64_t i = 0; i < size; i++) {
        if (i & half) continue;
        const double a = row[i], b = row[i + half];
        row[i] = (a + b) * M_SQRT1_2, row[i + half] = (a - b) * M_SQRT1_2;
      }
    }
    for (unsigned i = 0; i < size; i++) row[i] *= __builtin_parity(i & i >> 1) ? -1 : 1;
  }
}

// Each run of 16 starts with 127 and 0, so every format and every scale holds these almost exactly.
// With `unrotated`, that is true of the rows' rotations.
static CuMatrix integers(int64_t rows, int64_t cols, bool unrotated) {
  double *values = new_memory((size_t)(rows * cols) * sizeof *values);
  for (int64_t i = 0; i < rows * cols; i++) {
    const int64_t place = i % cols % 16;
    values[i] = (double)(place == 0   ? 127 - 254 * random_below(2)
                         : place == 1 ? 0
                                      : random_below(127) - 63);
  }
  for (int64_t row = 0; row < rows && unrotated; row++) unrotate(values + row * cols, cols);
  return matrix_from(rows, cols, kCuFloat, values);
}

TEST(weights_sum_all_of_k_in_any_tile_shape, kOnEachProductKernel) {
  static const int64_t kInnerDims[] = {1, 3, 18, 64, 513, 1026, 2051};
  for (int64_t i = 0; i < 8 * INT64_C(10); i++) {
    const int64_t rows = 1 + i % 8,
                  outputs = 16 * (1 + i / 16) - i / 8 % 2 * (1 + random_below(15));
    FOR_EACH_FORMAT(f) {
      const bool rotates = f == kCuWeightsInt8 && !CuDevice_Enabled();
      const int64_t k = kInnerDims[i % COUNT(kInnerDims)];
      const CuMatrix x = integers(rows, rotates ? (k + 15) / 16 * 16 : k, rotates),
                     m = integers(outputs, x.cols, rotates);
      check_error(product_by(x, m, f), exact_product(x, m), f == kCuWeightsInt8 ? 1e-5 : 0, f);
    }
    fixtures_end();
  }
}

TEST(weights_have_their_usual_errors_on_normal_data, kOnEachProductKernel) {
  const CuMatrix x = normal_matrix(13, 3072), m = normal_matrix(50, 3072),
                 wanted = exact_product(x, m);
  FOR_EACH_FORMAT(f) check_error(product_by(x, m, f), wanted, kUsualError[f], f);
}

// The outlier's own weights are zero, so it cannot hide the error of the other terms. A mean is an
// outlier too, to a plain Hadamard transform.
TEST(int8_weights_hold_up_beside_outliers, kOnEachProductKernel) {
  static const struct {
    int64_t k, place;
    double allowed;
  } kCases[] = {{1280, 0, 0.04}, {1280, 1279, 0.04}, {1000, 500, 0.05}, {1001, 1000, 0.13}};
  for (int i = 0; i < COUNT(kCases); i++) {
    const CuMatrix x = normal_matrix(9, kCases[i].k), m = normal_matrix(100, x.cols);
    CHECK_OK(CuMatrix_Set(CuMatrix_ColRange(x, kCases[i].place, 1), 100) ||
             CuMatrix_SetZero(CuMatrix_ColRange(m, kCases[i].place, 1)));
    check_error(product_by(x, m, kCuWeightsInt8), exact_product(x, m), kCases[i].allowed,
                kCuWeightsInt8);
  }
  const CuMatrix x = normal_matrix(9, 1280), m = normal_matrix(100, x.cols);
  CHECK_OK(CuMatrix_Add(x, 3));
  check_error(product_by(x, m, kCuWeightsInt8), exact_product(x, m), 0.015, kCuWeightsInt8);
}

TEST(int8_weights_do_not_saturate, kOnEachProductKernel) {
  const CuMatrix x = new_matrix(4, 5000, kCuFloat), m = new_matrix(2, 5000, kCuFloat);
  for (int64_t row = 0; row < x.rows; row++)
    CHECK_OK(CuVector_Set(CuMatrix_Row(x, row), (row % 2 ? -1 : 1) * (row < 2 ? 3 : 3e38)));
  CHECK(CuMatrix_Set(m, 1e-6) == kCuOk && CuVector_Set(CuMatrix_Row(m, 1), -1e-6) == kCuOk);
  CHECK(difference(product_by(x, m, kCuWeightsInt8), exact_product(x, m)).relative < 0.01);
}

TEST(rows_of_any_magnitude_keep_their_accuracy, kOnEachProductKernel) {
  static const double kMagnitudes[] = {1e-30, 1e-7, 0, 1, 1e5, 1e30};
  const CuMatrix wide = normal_matrix(COUNT(kMagnitudes), 200), usual = normal_matrix(40, 200);
  for (int i = 0; i < COUNT(kMagnitudes); i++)
    CHECK_OK(CuVector_Scale(CuMatrix_Row(wide, i), kMagnitudes[i]));
  const CuMatrix by_rows = exact_product(wide, usual), by_cols = exact_product(usual, wide);
  FOR_EACH_FORMAT(f) {
    const CuMatrix as_x = product_by(wide, usual, f), as_weights = product_by(usual, wide, f);
    for (int i = 0; i < COUNT(kMagnitudes); i++) {
      check_error(CuMatrix_RowRange(as_x, i, 1), CuMatrix_RowRange(by_rows, i, 1), kUsualError[f],
                  f);
      check_error(CuMatrix_ColRange(as_weights, i, 1), CuMatrix_ColRange(by_cols, i, 1),
                  kUsualError[f], f);
    }
  }
}

TEST(huge_times_tiny_operands_neither_overflow_nor_underflow, kOnEachProductKernel) {
  for (int i = 0; i < 4; i++) {
    const double magnitude = i % 2 ? 1e37 : 1e-37;
    const CuMatrix x = new_matrix(i < 2 ? 1 : 130, 128, kCuFloat),
                   m = new_matrix(20, 128, kCuFloat);
    CHECK_OK(CuMatrix_Set(x, magnitude) || CuMatrix_Set(m, 1 / magnitude));
    FOR_EACH_FORMAT(f) check_error(product_by(x, m, f), exact_product(x, m), kUsualError[f], f);
  }
}

TEST(weights_that_are_not_finite_propagate, kOnEachProductKernel) {
  const CuMatrix x = MATRIX(1, 3, kCuFloat, 1, 2, 3);
  const CuMatrix m =
      MATRIX(4, 3, kCuFloat, 1, INFINITY, 1, 1, 1, -INFINITY, NAN, 1, 1, 1, 0x1p-20, 0);
  for (CuWeightFormat f = kCuWeightsFloat; f < kCuWeightsInt8; f++) {
    const CuMatrix y = product_by(x, m, f);
    CHECK_MATRIX(y, 0, INFINITY, -INFINITY, NAN, 1 + 0x1p-19);
  }
}

TEST(weights_take_half_and_bfloat16_activations, kOnEachProductKernel) {
  const CuMatrix m = normal_matrix(530, 70);
  for (CuDtype t = kCuHalf; t <= kCuBFloat16; t++) {
    const CuMatrix x = new_matrix(19, m.cols, t), y = new_matrix(x.rows, m.rows, t);
    CHECK_OK(CuMatrix_CopyFromMat(x, normal_matrix(x.rows, x.cols), kCuNoTrans));
    const CuMatrix wanted = exact_product(x, m);
    FOR_EACH_FORMAT(f) {
      const double allowed = kUsualError[f] + (t == kCuHalf ? 0x1p-11 : 0x1p-8);
      CuWeights w = weights_of(m, f);
      check_error(product_by(x, m, f), wanted, allowed, f);
      CHECK_OK(CuMatrix_CopyFromMat(y, wanted, kCuNoTrans));
      CHECK_OK(CuMatrix_AddMatWeights(y, 0.5, x, w, 0.5));
      check_error(y, wanted, allowed, f);
      CHECK_OK(CuWeights_Free(&w));
    }
  }
}

TEST(a_rows_bits_depend_on_neither_the_threads_nor_the_other_rows, kOnEachProductKernel) {
  if (CuDevice_Enabled()) test_skip("only the CPU promises that");
  const CuMatrix x = normal_matrix(200, 600), m = normal_matrix(210, 600);
  FOR_EACH_FORMAT(f) {
    CHECK_OK(CuCpu_SetNumThreads(1));
    const CuMatrix whole = product_by(x, m, f);
    CHECK_OK(CuCpu_SetNumThreads(7));
    for (int64_t rows = 1; rows <= x.rows; rows = 5 * rows + 4) {
      const CuMatrix some = product_by(CuMatrix_RowRange(x, x.rows - rows, rows), m, f);
      check_error(some, CuMatrix_RowRange(whole, x.rows - rows, rows), 0, f);
    }
  }
}

// ---- Graphs ----

// A time-delay layer, with every kind of operand that an epilogue can have.
typedef struct {
  CuMatrix x, rows, kept;  // `rows` has a bias, a scale, and a factor for each frame
  CuWeights taps[2];
} layer;

static void run_layer(const layer *l, CuMatrix y) {
  CuMatrix sum;
  CHECK_OK(CuMatrix_InitOn(&sum, y.rows, y.cols, kCuFloat, y.device, kCuUndefined));
  CHECK_OK(CuMatrix_CopyRowsFromVec(sum, CuVector_Range(CuMatrix_Row(l->rows, 0), 0, y.cols)));
  for (int i = 0; i < 2; i++) {
    const CuMatrix frames = CuMatrix_Range(l->x, i, y.rows, 0, l->taps[i].cols);
    CHECK_OK(CuMatrix_AddMatWeights(sum, 0.1, frames, l->taps[i], 1));
  }
  CHECK_OK(CuMatrix_ApplyFloor(sum, 0));
  CHECK_OK(CuMatrix_CopyFromMat(l->kept, sum, kCuNoTrans));
  CHECK_OK(CuMatrix_MulColsVec(sum, CuVector_Range(CuMatrix_Row(l->rows, 1), 0, y.cols)));
  CHECK_OK(CuMatrix_MulRowsVec(sum, CuVector_Range(CuMatrix_Row(l->rows, 2), 0, y.rows)));
  CHECK_OK(CuMatrix_AddMat(sum, 0.75, l->kept, kCuNoTrans));
  CHECK_OK(CuMatrix_Tanh(y, sum));
  CHECK_OK(CuMatrix_Free(&sum));
}

static void try_layer(int64_t frames, int64_t outputs, CuWeightFormat first,
                      CuWeightFormat second) {
  layer l = {normal_matrix(frames + 1, 1100),
             normal_matrix(3, 300),
             new_matrix(frames, outputs, kCuFloat),
             {weights_of(normal_matrix(outputs, 75), first),
              weights_of(normal_matrix(outputs, 1100), second)}};
  const CuMatrix eager = normal_matrix(frames, outputs), fused = normal_matrix(frames, outputs),
                 again = normal_matrix(frames, outputs), kept = normal_matrix(frames, outputs);
  run_layer(&l, eager);
  CHECK_OK(CuMatrix_CopyFromMat(kept, l.kept, kCuNoTrans));
  CuGraph graph;
  CuGraphStats stats;
  CHECK_OK(CuGraph_Begin());
  run_layer(&l, fused);
  CHECK(CuGraph_End(&graph) == kCuOk && CuGraph_Optimize(graph) == kCuOk);
  CHECK(CuGraph_GetStats(graph, &stats) == kCuOk && stats.nodes == 1);
  for (int threads = 1; threads <= 5; threads += 4) {
    CHECK(CuMatrix_Set(l.kept, NAN) == kCuOk && CuCpu_SetNumThreads(threads) == kCuOk);
    CHECK_OK(CuMatrix_CopyFromMat(again, fused, kCuNoTrans));
    CHECK_OK(CuGraph_Replay(graph));
    check_error(fused, eager, 1e-5, first);
    check_error(l.kept, kept, 1e-5, first);
  }
  check_error(fused, again, 0, first);
  CHECK(CuWeights_Free(&l.taps[0]) == kCuOk && CuWeights_Free(&l.taps[1]) == kCuOk);
  CHECK_ERROR(CuGraph_Replay(graph), kCuErrorLifetime, "");
  CHECK_OK(CuGraph_Free(&graph));
  fixtures_end();
}

TEST(a_layer_of_weights_fuses_into_one_node, kOnEachProductKernel) {
  FOR_EACH_FORMAT(f) {
    try_layer(2, 128, f, f);
    try_layer(f == kCuWeightsInt8 ? 110 : 13, 213, f, f);
  }
  try_layer(7, 9, kCuWeightsFloat, kCuWeightsFloat);
  try_layer(7, 70, kCuWeightsInt8, kCuWeightsHalf);
}

// ---- The object ----

TEST(weights_can_be_copied_back_to_a_matrix, kOnEachDevice) {
  static const CuDtype kTypes[] = {kCuFloat, kCuHalf, kCuBFloat16};
  const CuMatrix m = CuMatrix_ColRange(normal_matrix(37, 23), 1, 21),
                 held = new_matrix(37, 21, kCuDouble);
  FOR_EACH_FORMAT(f) {
    CuWeights w = weights_of(m, f);
    CHECK(w.rows == m.rows && w.cols == m.cols && w.format == f && w.device == m.device);
    CHECK_OK(CuWeights_CopyToMat(held, w));
    CHECK_OK(CuWeights_Free(&w));
    if (f == kCuWeightsInt8) break;
    const CuMatrix rounded = new_matrix(m.rows, m.cols, kTypes[f]);
    CHECK_OK(CuMatrix_CopyFromMat(rounded, m, kCuNoTrans));
    const double splitting = f == kCuWeightsFloat && CuDevice_Enabled() ? 0x1p-23 : 0;
    check_error(held, rounded, splitting, f);
    w = weights_of(rounded, f);
    CHECK(CuWeights_CopyToMat(held, w) == kCuOk && CuWeights_Free(&w) == kCuOk);
    check_error(held, rounded, splitting, f);
  }
  check_error(held, m, 0.006, kCuWeightsInt8);
  for (int64_t row = 0; row < m.rows && CuDevice_Enabled(); row++) {
    double peak = 0;
    CHECK_OK(CuVector_Norm(CuMatrix_Row(m, row), INFINITY, &peak));
    CHECK(difference(CuMatrix_RowRange(held, row, 1), CuMatrix_RowRange(m, row, 1)).absolute <=
          peak / 253.9);
  }
}

static CuMatrix as_stored(CuMatrix m, CuWeightFormat f) {
  const CuMatrix held = new_matrix(m.rows, m.cols, kCuFloat);
  CuWeights w = weights_of(m, f);
  CHECK_OK(CuMatrix_Set(held, NAN) || CuWeights_CopyToMat(held, w) || CuWeights_Free(&w));
  return held;
}

// Integers with noise of under half a step must be stored as those integers.
TEST(int8_weights_are_rounded_to_the_nearest_step, kOnEachProductKernel) {
  enum { kOutputs = 19, kInputs = 256 + 128 + 64 + 32 + 16 };
  const CuMatrix wanted = integers(kOutputs, kInputs, !CuDevice_Enabled());
  double *noise = new_memory(sizeof(double[kOutputs][kInputs]));
  for (int i = 0; i < kOutputs * kInputs; i++)
    noise[i] = i % 16 == 0 ? 0 : (double)(random_below(99) - 49) / 100;
  for (int64_t row = 0; row < kOutputs && !CuDevice_Enabled(); row++)
    unrotate(noise + row * kInputs, kInputs);
  const CuMatrix m = matrix_from(kOutputs, kInputs, kCuFloat, noise);
  CHECK_OK(CuMatrix_AddMat(m, 1, wanted, kCuNoTrans));
  check_error(as_stored(m, kCuWeightsInt8), wanted, 1e-6, kCuWeightsInt8);
}

TEST(weights_are_the_same_from_every_type_and_on_any_threads, kOnEachProductKernel) {
  static const CuDtype kTypes[] = {kCuDouble, kCuHalf, kCuBFloat16};
  const CuMatrix floats = new_matrix(133, 531, kCuFloat);
  for (int t = 0; t < COUNT(kTypes); t++) {
    const CuMatrix m = CuMatrix_ColRange(new_matrix(133, 533, kTypes[t]), 1, floats.cols);
    CHECK_OK(CuMatrix_CopyFromMat(m, normal_matrix(m.rows, m.cols), kCuNoTrans) ||
             CuMatrix_CopyFromMat(floats, m, kCuNoTrans));
    FOR_EACH_FORMAT(f) {
      CHECK_OK(CuCpu_SetNumThreads(1));
      const CuMatrix wanted = as_stored(floats, f);
      check_error(wanted, floats, kUsualError[f], f);
      CHECK_OK(CuCpu_SetNumThreads(3));
      check_error(as_stored(m, f), wanted, 0, f);
    }
  }
}

TEST(int8_operands_of_any_magnitude_can_be_rotated, kOnEachProductKernel) {
  if (CuDevice_Enabled()) test_skip("only the CPU rotates them");
  static const double kMagnitudes[] = {1e-41, 1e-36, 3e38};
  for (int i = 0; i < COUNT(kMagnitudes); i++) {
    const CuMatrix extreme = new_matrix(2, 300, kCuFloat), other = normal_matrix(40, 300);
    CHECK_OK(CuMatrix_Heaviside(extreme, normal_matrix(2, 300)) ||
             CuMatrix_Scale(extreme, kMagnitudes[i]) ||
             CuMatrix_Scale(other, i < 2 ? 1e30 : 1e-30));
    const CuWeightFormat f = kCuWeightsInt8;
    check_error(product_by(other, extreme, f), exact_product(other, extreme), kUsualError[f], f);
    check_error(product_by(extreme, other, f), exact_product(extreme, other), kUsualError[f], f);
  }
}

TEST(rows_of_weights_can_be_gathered, kOnEachProductKernel) {
  static const CuDtype kTypes[] = {kCuFloat, kCuDouble, kCuHalf, kCuBFloat16};
  const CuVector indexes = VECTOR(6, kCuInt32, 36, -1, 0, 17, -7, 17);
  FOR_EACH_FORMAT(f) {
    CuWeights w = weights_of(normal_matrix(37, 203), f);
    for (int t = 0; t < COUNT(kTypes); t++) {
      const CuMatrix all = new_matrix(w.rows, w.cols, kTypes[t]),
                     wanted = new_matrix(indexes.dim, w.cols + 2, kTypes[t]),
                     got = new_matrix(indexes.dim, w.cols + 2, kTypes[t]);
      CHECK_OK(CuMatrix_Set(wanted, 99) || CuMatrix_Set(got, 99) || CuWeights_CopyToMat(all, w));
      CHECK_OK(CuMatrix_CopyRows(CuMatrix_ColRange(wanted, 1, w.cols), all, indexes));
      CHECK_OK(CuMatrix_CopyRowsFromWeights(CuMatrix_ColRange(got, 1, w.cols), w, indexes));
      check_error(got, wanted, 0, f);
    }
    CHECK_OK(CuWeights_Free(&w));
  }
}

TEST(a_gather_from_weights_skips_an_index_that_is_out_of_range, kOnEachDevice) {
  const CuMatrix dst = MATRIX(3, 2, kCuFloat, 7, 7, 7, 7, 7, 7);
  const CuVector indexes = VECTOR(3, kCuInt32, 1, 2, -1);
  for (int64_t rows = 0; rows <= 2; rows += 2) {
    CuWeights w =
        weights_of(CuMatrix_RowRange(MATRIX(2, 2, kCuFloat, 1, 2, 3, 4), 0, rows), kCuWeightsHalf);
    const CuStatus status = CuMatrix_CopyRowsFromWeights(dst, w, indexes);
    CHECK_ERROR(status != kCuOk ? status : CuDevice_Synchronize(), kCuErrorRange, "skipped");
    CHECK_MATRIX(dst, 0, rows ? 3 : 7, rows ? 4 : 7, 7, 7, 0, 0);
    CHECK_OK(CuWeights_Free(&w));
  }
}

TEST(weights_take_the_bytes_of_their_format, kOnEachDevice) {
  static const double kBytes[] = {4, 2, 2, 1};
  const CuMatrix m = new_matrix(160, 1536, kCuFloat);
  FOR_EACH_FORMAT(f) {
    CuMemoryUsage before, after;
    CHECK_OK(CuDevice_GetMemoryUsage(m.device, &before));
    CuWeights w = weights_of(m, f);
    CHECK_OK(CuDevice_GetMemoryUsage(m.device, &after));
    CHECK_EQUAL(w.bytes, after.used_bytes - before.used_bytes);
    CHECK_NEAR((double)w.bytes / (double)(m.rows * m.cols), kBytes[f], 0.02);
    CHECK(CuWeights_Free(&w) == kCuOk && w.bytes == 0 && CuWeights_Free(&w) == kCuOk);
  }
}

TEST(weights_may_be_empty, kOnEachDevice) {
  FOR_EACH_FORMAT(f) {
    const CuMatrix y = MATRIX(1, 2, kCuFloat, 3, 4);
    CuWeights w = weights_of(new_matrix(2, 0, kCuFloat), f);
    CHECK_OK(CuMatrix_AddMatWeights(y, 1, new_matrix(1, 0, kCuFloat), w, 2));
    CHECK_MATRIX(y, 0, 6, 8);
    CHECK(w.bytes == 0 && CuWeights_Free(&w) == kCuOk);
    CHECK_EQUAL(product_by(y, new_matrix(0, 2, kCuFloat), f).cols, 0);
    CHECK_EQUAL(product_by(new_matrix(0, 2, kCuFloat), y, f).rows, 0);
  }
}

TEST(bad_weights_are_refused, kOnEachDevice) {
  const CuMatrix m = MATRIX(3, 2, kCuDouble, 1, 2, 3, 1e39, NAN, 4);
  CuWeights w = {.rows = 1};
  CHECK_ERROR(CuWeights_Init(&w, m, kCuWeightsInt8), kCuErrorArgument, "row 1 of m");
  CHECK_EQUAL(w.rows, 0);
  CHECK_ERROR(CuWeights_Init(&w, CuMatrix_RowRange(m, 2, 1), kCuWeightsInt8), kCuErrorArgument,
              "row 0 of m");
  CHECK_ERROR(CuWeights_Init(&w, m, 4), kCuErrorArgument, "not a CuWeightFormat");
  CHECK_ERROR(CuWeights_Init(&w, new_matrix(2, 2, kCuInt8), kCuWeightsInt8), kCuErrorType, "m ");
  CHECK_OK(CuGraph_Begin());
  CHECK(CuWeights_Init(&w, m, kCuWeightsFloat) != kCuOk);
  CuGraph_End(NULL);
}

TEST(bad_products_by_weights_are_refused, kOnEachDevice) {
  const CuMatrix y = MATRIX(1, 2, kCuFloat, 7, 8), x = new_matrix(1, 2, kCuFloat);
  CuWeights w = weights_of(new_matrix(2, 2, kCuFloat), kCuWeightsHalf), copy = w;
  CHECK_ERROR(CuMatrix_AddMatWeights(y, 1, new_matrix(1, 3, kCuFloat), w, 0), kCuErrorShape,
              "w: 2x2");
  CHECK_ERROR(CuMatrix_AddMatWeights(y, 1, new_matrix(2, 2, kCuFloat), w, 0), kCuErrorShape,
              "2x2 product");
  CHECK_ERROR(CuMatrix_AddMatWeights(new_matrix(1, 2, kCuHalf), 1, x, w, 0), kCuErrorType,
              "x and y");
  CHECK_ERROR(CuMatrix_AddMatWeights(y, 1, new_matrix(1, 2, kCuDouble), w, 0), kCuErrorType, "x ");
  CHECK_ERROR(CuMatrix_AddMatWeights(y, 1, y, w, 0), kCuErrorOverlap, "y overlaps x");
  CHECK_ERROR(CuWeights_CopyToMat(y, w), kCuErrorShape, "different sizes");
  CHECK_OK(CuWeights_Free(&w));
  CHECK_ERROR(CuMatrix_AddMatWeights(y, 1, x, copy, 0), kCuErrorLifetime, "w ");
  CHECK_ERROR(CuWeights_Free(&copy), kCuErrorLifetime, "w ");
  CHECK_MATRIX(y, 0, 7, 8);
}

TEST(dot_product_instructions_can_be_forbidden, kOnHost) {
  CuCpu_SetDotProducts(false);
  CHECK(!CuCpu_UsesDotProducts(kCuInt8) && !CuCpu_UsesDotProducts(kCuBFloat16));
  CuCpu_SetDotProducts(true);
  CHECK(!CuCpu_UsesDotProducts(kCuFloat));
}
