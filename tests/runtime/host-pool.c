// Tests the pool of host memory.
#include "tests/harness.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

static int64_t idle_bytes(void) {
  CuMemoryUsage usage;
  CHECK_OK(CuDevice_GetMemoryUsage(kCuHost, &usage));
  return usage.pooled_bytes - usage.used_bytes;
}

static CuVector bytes_on_host(int64_t count, CuInitFlags flags) {
  CuVector v;
  CHECK_OK(CuVector_InitOn(&v, count, kCuInt8, kCuHost, flags));
  return v;
}

#ifdef __SANITIZE_ADDRESS__

TEST(asan_sees_overruns_and_stale_uses, kOnHost) {
  for (int64_t count = 100; count < 2000000; count *= 10) {
    CuVector v = bytes_on_host(count, kCuSetZero);
    const char *data = v.data;
    CHECK(!__asan_address_is_poisoned(data + count - 1));
    CHECK(__asan_address_is_poisoned(data + count) && __asan_address_is_poisoned(data - 1));
    CHECK_OK(CuVector_Free(&v));
    CHECK(__asan_address_is_poisoned(data) && idle_bytes() == 0);
  }
}

#else

TEST(a_freed_block_serves_the_next_of_about_its_size, kOnHost) {
  for (int64_t count = 100000; count <= 10000000; count *= 10) {
    CHECK_OK(CuDevice_TrimMemory(kCuHost));
    CuVector first = bytes_on_host(count, kCuUndefined);
    const CuVector stale = first;
    CHECK(CuVector_Set(first, 1) == kCuOk && CuVector_Free(&first) == kCuOk);
    CHECK(idle_bytes() >= count);
    CuVector second = bytes_on_host(count + 1, kCuSetZero);
    CHECK(second.data == stale.data && idle_bytes() == 0);
    CHECK(memchr(second.data, 1, (size_t)second.dim) == NULL);
    CHECK_ERROR(CuVector_Set(stale, 1), kCuErrorLifetime, "");
    CHECK_OK(CuVector_Free(&second));
  }
}

TEST(a_small_block_is_reused_zeroed_and_its_old_views_are_stale, kOnHost) {
  for (int64_t count = 1; count <= 8192; count += 64) {
    CHECK_OK(CuDevice_TrimMemory(kCuHost));
    CuVector first = bytes_on_host(count, kCuUndefined), stale = first;
    CHECK(CuVector_Set(first, 1) == kCuOk && CuVector_Free(&first) == kCuOk);
    CHECK_EQUAL(idle_bytes(), count + 63);
    CuVector second = bytes_on_host(count + 63, kCuSetZero);
    CHECK(second.data == stale.data && idle_bytes() == 0);
    CHECK(memchr(second.data, 1, (size_t)second.dim) == NULL);
    CHECK_ERROR(CuVector_Set(stale, 1), kCuErrorLifetime, "");
    CHECK_ERROR(CuVector_Free(&stale), kCuErrorLifetime, "");
    CHECK_OK(CuVector_Free(&second));
  }
}

static void use_briefly(int64_t count) {
  CuVector v = bytes_on_host(count, kCuUndefined);
  CHECK_OK(CuVector_Free(&v));
}

TEST(the_pool_keeps_no_more_than_the_recent_peak_calls_for, kOnHost) {
  const int64_t peak = 8 << 20;
  CHECK_OK(CuDevice_TrimMemory(kCuHost));
  for (int round = 0; round < 4; round++) {
    for (int64_t count = peak; count > peak / 2; count -= peak / 16) {
      use_briefly(count);
      CHECK(idle_bytes() <= (round == 0 ? 1 : 2) * peak);
    }
  }
  for (int i = 0; i < 10000; i++) use_briefly(1 << 16);
  CHECK_EQUAL(idle_bytes(), 1 << 16);
}

TEST(the_pool_keeps_blocks_that_are_used_in_turn, kOnHost) {
  CHECK_OK(CuDevice_TrimMemory(kCuHost));
  for (int i = 0; i < 10000; i++) {
    use_briefly((2 + i % 2) << 20);
    if (i >= 2) CHECK_EQUAL(idle_bytes(), 5 << 20);
  }
}

TEST(the_pool_is_bounded_and_can_be_emptied, kOnHost) {
  static CuVector many[300];
  for (int64_t count = 1 << 16; count <= 1 << 21; count <<= 5) {
    for (int i = 0; i < COUNT(many); i++) many[i] = bytes_on_host(count, kCuUndefined);
    for (int i = 0; i < COUNT(many); i++) CHECK_OK(CuVector_Free(&many[i]));
    CHECK(idle_bytes() > 0 && idle_bytes() <= 256 << 20);
    CHECK(CuDevice_TrimMemory(kCuHost) == kCuOk && idle_bytes() == 0);
  }
  CuVector huge = bytes_on_host((256 << 20) + 1, kCuUndefined);
  CHECK(CuVector_Free(&huge) == kCuOk && idle_bytes() == 0);
}

#endif
