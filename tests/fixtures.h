// Objects and numbers for tests to work with. A failure in any of these fails the test.
#pragma once

#include <stddef.h>

#include "cumatrix/cumatrix.h"

// The harness calls these before and after each test.
void fixtures_begin(void);
void fixtures_end(void);

// Zeroed objects and memory that last until the test ends. A test that leaks others fails.
CuMatrix new_matrix_on(CuDevice d, int64_t rows, int64_t cols, CuDtype t);
CuMatrix new_matrix(int64_t rows, int64_t cols, CuDtype t);
CuVector new_vector(int64_t dim, CuDtype t);
CuMatrix normal_matrix(int64_t rows, int64_t cols);  // of floats
void *new_memory(size_t bytes);

// Objects on the selected device that hold the listed values, in row-major order.
CuMatrix matrix_from(int64_t rows, int64_t cols, CuDtype t, const double *values);
#define MATRIX(rows, cols, t, ...) \
  matrix_from(rows, cols, t, (const double[(rows) * (cols)]){__VA_ARGS__})
#define VECTOR(dim, t, ...) CuMatrix_Row(MATRIX(1, dim, t, __VA_ARGS__), 0)

// The elements in row-major order.
double *matrix_values(CuMatrix m);
double *vector_values(CuVector v);
double vector_sum(CuVector v);
double matrix_sum(CuMatrix m);

// x * m', summed naively in double.
CuMatrix exact_product(CuMatrix x, CuMatrix m);

// Skips the test if the selected device cannot factorise.
void need_lapack(void);

// The tests' own random numbers, which restart with each test.
void random_seed(uint64_t seed);
int64_t random_below(int64_t limit);
double random_between(double low, double high);
