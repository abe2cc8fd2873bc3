// Fills with whole vectors, since a CPU cannot forward several narrow stores to one wide load.
#include "matrix/simd/simd.h"

void CMX_SIMD(fill_run)(void *to, int64_t n, double value) {
  const vec values = vec_splat((real)value);
  FOR_EACH_VECTOR_UNROLLED(n, vec_store((real *)to + i, count, values););
}
