// Caches freed blocks of host memory by size class. The idle blocks and those in use together stay
// within the recent peak of those in use. A program that keeps returning to sizes that were evicted
// may have twice that.
#include "base/host-pool.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/lock.h"
#include "base/small-blocks.h"

// Blocks below kMinPooled are not cached here, because malloc already reuses them well.
enum { kMinPooled = 64 << 10, kMaxIdle = 256, kHugePage = 2 << 20 };

// Larger requests are not counted, so that the counts cannot overflow.
static const int64_t kBeyondAnyMemory = INT64_C(1) << 48;

// A block that stays idle for a whole epoch of this many allocations is freed.
enum { kEpochLength = 4096, kRememberedSizes = 32 };

typedef struct {
  void *allocation;
  int64_t bytes, epoch;
} block;

// Guarded by kCmxLockHostPool. The oldest block is first.
static block idle[kMaxIdle];
static int idle_count;
static int64_t idle_bytes, used_bytes, peak_bytes, allocations;
static int64_t evicted_sizes[kRememberedSizes], evictions;

static bool is_pooled(int64_t bytes) {
  return bytes >= kMinPooled && bytes < kBeyondAnyMemory && !cmx_under_asan();
}

// There are eight size classes for each power of two, so utterances of similar length share blocks.
static int64_t pooled_size(int64_t bytes) {
  if (bytes > kCmxMaxIdleBytes) return bytes;
  return cmx_round_up(bytes, INT64_C(1) << (60 - __builtin_clzll((uint64_t)bytes)));
}

static void *remove_idle(int i) {
  const block b = idle[i];
  memmove(&idle[i], &idle[i + 1], (size_t)(--idle_count - i) * sizeof b);
  idle_bytes -= b.bytes;
  return b.allocation;
}

static bool was_evicted(int64_t bytes) {
  for (int i = 0; i < kRememberedSizes; i++) {
    if (evicted_sizes[i] == bytes) return true;
  }
  return false;
}

static void make_room_for(int64_t bytes) {
  const int64_t limit = (was_evicted(bytes) ? 2 : 1) * peak_bytes;
  while (idle_count > 0 && used_bytes + idle_bytes > limit) {
    if (!was_evicted(idle[0].bytes)) evicted_sizes[evictions++ % kRememberedSizes] = idle[0].bytes;
    free(remove_idle(0));
  }
}

static void count_allocation(int64_t bytes) {
  if (++allocations % kEpochLength == 0) {
    while (idle_count > 0 && idle[0].epoch < allocations / kEpochLength - 1) free(remove_idle(0));
    peak_bytes = 0;
  }
  used_bytes += bytes;
  peak_bytes = cmx_max(peak_bytes, used_bytes);
}

// Counts `bytes` as in use, and returns an idle block of that size or else NULL. It prefers the
// newest block, which is the most likely to be in the CPU's cache.
static void *reuse(int64_t bytes) {
  cmx_lock(kCmxLockHostPool);
  count_allocation(bytes);
  int i = idle_count - 1;
  while (i >= 0 && idle[i].bytes != bytes) i--;
  void *allocation = i >= 0 ? remove_idle(i) : NULL;
  if (allocation == NULL) make_room_for(bytes);
  cmx_unlock(kCmxLockHostPool);
  return allocation;
}

static char *aligned_up(char *address, uintptr_t alignment) {
  return address + (-(uintptr_t)address & (alignment - 1));
}

// Manual alignment keeps malloc's fast path for small objects and calloc's untouched pages for
// large ones; aligned_alloc has neither. Clears *to_zero if the memory is already zeroed.
static void *allocate_afresh(int64_t bytes, bool *to_zero) {
  if (cmx_under_asan()) {
    void *exact = NULL;
    return posix_memalign(&exact, kCmxHostAlignment, (size_t)bytes) == 0 ? exact : NULL;
  }
  const size_t size = (size_t)bytes + kCmxHostAlignment;
  if (bytes < 2 * (int64_t)kHugePage) return malloc(size);
  char *allocation = *to_zero ? calloc(1, size) : malloc(size);
  if (allocation == NULL) return NULL;
  *to_zero = false;
  char *first_page = aligned_up(allocation, kHugePage);
  madvise(first_page, (size_t)(allocation + size - first_page) / kHugePage * kHugePage,
          MADV_HUGEPAGE);
  return allocation;
}

void *cmx_host_allocate(int64_t bytes, bool zeroed, char **data) {
  const bool pooled = is_pooled(bytes);
  const int64_t size = pooled ? pooled_size(bytes) : bytes;
  void *allocation = pooled ? reuse(size) : NULL;
  if (allocation == NULL) allocation = allocate_afresh(size, &zeroed);
  if (allocation == NULL) {
    cmx_host_trim();
    allocation = allocate_afresh(size, &zeroed);
  }
  if (allocation == NULL) {
    cmx_host_release(NULL, bytes);
    return NULL;
  }
  *data = aligned_up(allocation, kCmxHostAlignment);
  if (zeroed) memset(*data, 0, (size_t)bytes);
  return allocation;
}

void cmx_host_release(void *allocation, int64_t bytes) {
  const bool is_kept = allocation != NULL && is_pooled(bytes) && bytes <= kCmxMaxIdleBytes;
  if (!is_kept) free(allocation);
  if (!is_pooled(bytes)) return;
  const int64_t size = pooled_size(bytes);
  cmx_lock(kCmxLockHostPool);
  used_bytes -= size;
  if (is_kept) {
    while (idle_count == kMaxIdle || idle_bytes + size > kCmxMaxIdleBytes) free(remove_idle(0));
    idle[idle_count++] = (block){allocation, size, allocations / kEpochLength};
    idle_bytes += size;
  }
  cmx_unlock(kCmxLockHostPool);
}

void cmx_host_prefault(CMX_UNUSED char *data, CMX_UNUSED int64_t bytes) {
#ifdef MADV_POPULATE_WRITE  // a kernel before Linux 5.14 refuses it, which does no harm
  if (bytes < kMinPooled) return;
  char *first_page = aligned_up(data, (uintptr_t)sysconf(_SC_PAGESIZE));
  madvise(first_page, (size_t)(data + bytes - first_page), MADV_POPULATE_WRITE);
#endif
}

int64_t cmx_host_idle_bytes(void) {
  cmx_lock(kCmxLockHostPool);
  const int64_t bytes = idle_bytes;
  cmx_unlock(kCmxLockHostPool);
  return bytes + cmx_small_idle_bytes();
}

void cmx_host_trim(void) {
  cmx_trim_small_blocks();
  cmx_lock(kCmxLockHostPool);
  while (idle_count > 0) free(remove_idle(idle_count - 1));
  peak_bytes = used_bytes;
  memset(evicted_sizes, 0, sizeof evicted_sizes);
  cmx_unlock(kCmxLockHostPool);
}
