// Binary search in sorted arrays.
#pragma once

#include "base/task/sparse.h"

namespace cmx {

// Returns how many of the first `count` elements are below x.
template <class T>
__device__ int64_t lower_bound(const T *sorted, int64_t count, int64_t x) {
  int64_t low = 0, high = count;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    int64_t(sorted[middle]) < x ? low = middle + 1 : high = middle;
  }
  return low;
}

// Returns the row of a CSR matrix that holds an entry.
__device__ inline int64_t row_of_entry(const cmx_csr &z, int64_t entry) {
  return lower_bound(z.row_starts + 1, z.rows - 1, entry + 1);
}

}  // namespace cmx
