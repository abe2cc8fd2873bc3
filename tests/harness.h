// A small test harness that reports in TAP (the Test Anything Protocol). A test program runs the
// tests whose titles, such as "sums_match [gpu]", contain all of its arguments.
//
// A GPU test is skipped where there is no GPU, and fails there if CUMATRIX_REQUIRE_GPU=1.
#pragma once

#include <math.h>
#include <string.h>

#include "tests/fixtures.h"

// Where a test runs. Its device is selected before it starts.
typedef enum {
  kOnHost,
  kOnGpu,
  kOnEachDevice,
  kOnEachInstructionSet,  // and on the GPU
  kOnEachKernelSet,       // and with the GPU's generic kernels too
  kOnEachProductKernel,   // and without the CPU's dot-product instructions too
} test_places;

void test_register(const char *name, test_places places, void (*body)(void));

#define TEST(name, places)                                         \
  static void name(void);                                          \
  __attribute__((constructor)) static void register_##name(void) { \
    test_register(#name, places, name);                            \
  }                                                                \
  static void name(void)

// These end the test, so only its own thread may call them.
_Noreturn void test_fail(const char *file, int line, const char *format, ...) CUMATRIX_PRINTF(3, 4);
_Noreturn void test_skip(const char *reason);
void test_check_status(const char *file, int line, const char *text, CuStatus got, CuStatus wanted,
                       const char *phrase);
void test_check_near(const char *file, int line, const char *text, double got, double wanted,
                     double tolerance);

#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s", #condition))
#define CHECK_OK(call) test_check_status(__FILE__, __LINE__, #call, call, kCuOk, "")
#define CHECK_ERROR(call, status, phrase) \
  test_check_status(__FILE__, __LINE__, #call, call, status, phrase)
// An infinite or NaN `wanted` must be met exactly, and nothing else accepts a NaN.
#define CHECK_NEAR(got, wanted, tolerance) \
  test_check_near(__FILE__, __LINE__, #got, got, wanted, tolerance)
#define CHECK_EQUAL(got, wanted) CHECK_NEAR((double)(got), (double)(wanted), 0)

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

void test_check_values(const char *file, int line, const double *got, int64_t count,
                       const double *wanted, int wanted_count, double tolerance);
#define CHECK_VALUES_(got, count, tolerance, ...)                                  \
  test_check_values(__FILE__, __LINE__, got, count, (const double[]){__VA_ARGS__}, \
                    COUNT(((const double[]){__VA_ARGS__})), tolerance)
#define CHECK_MATRIX(m, tolerance, ...) \
  CHECK_VALUES_(matrix_values(m), (m).rows *(m).cols, tolerance, __VA_ARGS__)
#define CHECK_VECTOR(v, tolerance, ...) \
  CHECK_VALUES_(vector_values(v), (v).dim, tolerance, __VA_ARGS__)
