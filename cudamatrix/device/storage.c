// Allocates and frees the memory of objects, and keeps the table of their handles.
#include "cudamatrix/device/storage.h"

#include <inttypes.h>

#include "base/allocate.h"
#include "base/host-pool.h"
#include "base/lock.h"
#include "base/small-blocks.h"

static const uint32_t kNoSlot = UINT32_MAX;
static const uint64_t kSeveralStreams = UINT64_MAX;

_Alignas(64) cmx_slot cmx_first_slots[kCmxSlotsPerChunk];
cmx_slot *_Atomic cmx_slot_chunks[kCmxSlotChunks];

// Under kCmxLockStorage.
static uint32_t first_free = UINT32_MAX;
static uint32_t chunks_made;
static struct { int64_t objects, bytes, peak_bytes; } held[1 + kCmxMaxGpus];

// A copy of a slot's description of its memory, for use outside the lock.
typedef struct {
  CuDevice device, pinned_by;
  void *allocation;
  char *data;
  int64_t bytes;
  uint64_t stream, copied_by;
} block;

static CuStatus allocate_on_host(block *b, bool zeroed) {
  b->allocation = cmx_host_allocate(cmx_block_capacity(b->bytes), zeroed, &b->data);
  if (b->allocation != NULL) return kCuOk;
  return cmx_fail(kCuErrorOutOfMemory, "the host has no room for %" PRId64 " bytes", b->bytes);
}

static CuStatus allocate_on_gpu(block *b, bool zeroed) {
  cmx_queue queue;
  CMX_TRY(cmx_thread_queue(b->device, &queue));
  CMX_TRY(cmx_gpu->allocate(queue, b->bytes, &b->allocation));
  b->stream = queue.identity;
  if (!zeroed) return kCuOk;
  const cmx_fill_task clear = {.out =
                                   cmx_view_tight(b->allocation, 1, b->bytes, kCuInt8, b->device)};
  const CuStatus status = cmx_gpu->run(queue, &CMX_TASK(&clear), 1);
  if (status != kCuOk) cmx_gpu->release(queue, b->allocation, false);
  return status;
}

static CuStatus allocate_pinned(block *b) {
  const CuStatus status = cmx_gpu->allocate_pinned(b->pinned_by, b->bytes, &b->allocation);
  if (status != kCuErrorOutOfMemory) return status;
  cmx_host_trim();
  return cmx_gpu->allocate_pinned(b->pinned_by, b->bytes, &b->allocation);
}

static CuStatus allocate(block *b, bool zeroed, bool pinned) {
  if (b->device != kCuHost) {
    CMX_TRY(allocate_on_gpu(b, zeroed));
  } else if (pinned && cmx_open_gpus() != 0) {
    b->pinned_by = cmx_gpu_at(__builtin_ctzll(cmx_open_gpus()));
    CMX_TRY(allocate_pinned(b));
    if (zeroed) memset(b->allocation, 0, (size_t)b->bytes);
  } else {
    return allocate_on_host(b, zeroed);
  }
  b->data = b->allocation;
  return kCuOk;
}

static CuStatus deallocate(const block *b) {
  if (b->device != kCuHost) {
    cmx_queue queue;
    CMX_TRY(cmx_thread_queue(b->device, &queue));
    return cmx_gpu->release(queue, b->allocation, b->stream != queue.identity);
  }
  // A GPU that fails to finish its copies has stopped, so the memory is safe to free either way.
  for (uint64_t gpus = b->copied_by & cmx_open_gpus(); gpus != 0; gpus &= gpus - 1) {
    cmx_synchronize_gpu(cmx_gpu_at(__builtin_ctzll(gpus)));
  }
  if (b->pinned_by != kCuHost) return cmx_gpu->release_pinned(b->pinned_by, b->allocation);
  cmx_host_release(b->allocation, cmx_block_capacity(b->bytes));
  return kCuOk;
}

// Makes a new chunk's slots the list of free ones, which must be empty.
static void link_chunk(cmx_slot *chunk) {
  first_free = chunks_made * kCmxSlotsPerChunk;
  for (uint32_t i = 0; i < kCmxSlotsPerChunk; i++)
    chunk[i].next_free = i + 1 < kCmxSlotsPerChunk ? first_free + i + 1 : kNoSlot;
  cmx_slot_chunks[chunks_made++] = chunk;
}

// The chunk is allocated outside the lock, because a failed allocation empties the caches.
static bool add_chunk(void) {
  cmx_slot *chunk = cmx_calloc(kCmxSlotsPerChunk, sizeof *chunk);
  if (chunk == NULL) return false;
  cmx_lock(kCmxLockStorage);
  const bool has_free_slot = first_free != kNoSlot,
             grows = !has_free_slot && chunks_made < kCmxSlotChunks;
  if (grows) link_chunk(chunk);
  cmx_unlock(kCmxLockStorage);
  if (!grows) free(chunk);
  return has_free_slot || grows;
}

// Returns true with the lock held and a slot free, or false if the table cannot grow.
static bool lock_with_free_slot(void) {
  do {
    cmx_lock(kCmxLockStorage);
    if (chunks_made == 0) link_chunk(cmx_first_slots);
    if (first_free != kNoSlot) return true;
    cmx_unlock(kCmxLockStorage);
  } while (add_chunk());
  return false;
}

CMX_INLINE cmx_slot *take_slot(uint32_t *index) {
  cmx_slot *slot = cmx_slot_at(*index = first_free);
  first_free = slot->next_free;
  return slot;
}

// Returns the slot's new handle.
CMX_INLINE uint64_t advance_generation(cmx_slot *slot, uint32_t index, uint32_t steps) {
  const uint32_t generation = slot->generation + steps;
  atomic_store_explicit(&slot->generation, generation, memory_order_release);
  return (uint64_t)generation << 32 | index;
}

// A slot is retired before its generation can wrap around, which would revive stale handles. One
// use of a slot takes up to four generations, if it is renamed.
CMX_INLINE void free_slot(cmx_slot *slot, uint32_t index) {
  if (advance_generation(slot, index, 1) >> 32 > UINT32_MAX - 4) return;
  slot->next_free = first_free;
  first_free = index;
}

CMX_INLINE uint64_t add_entry(const block *b) {
  uint32_t index = 0;
  cmx_slot *slot = take_slot(&index);
  slot->device = b->device;
  slot->pinned_by = b->pinned_by;
  slot->opaque_kind = 0;
  slot->allocation = b->allocation;
  slot->data = b->data;
  slot->bytes = b->bytes;
  atomic_store_explicit(&slot->stream, b->stream, memory_order_relaxed);
  atomic_store_explicit(&slot->copied_by, 0, memory_order_relaxed);
  held[b->device].objects++;
  held[b->device].bytes += b->bytes;
  held[b->device].peak_bytes = cmx_max(held[b->device].peak_bytes, held[b->device].bytes);
  return advance_generation(slot, index, 1);
}

CMX_INLINE void remove_entry(cmx_slot *slot, uint64_t handle) {
  held[slot->device].objects--;
  held[slot->device].bytes -= slot->bytes;
  free_slot(slot, (uint32_t)handle);
}

__attribute__((noinline)) static CuStatus create_afresh(CuDevice d, int64_t bytes, bool zeroed,
                                                        bool pinned, char **data,
                                                        uint64_t *handle) {
  block b = {.device = d, .bytes = bytes};
  CMX_TRY(allocate(&b, zeroed, pinned));
  *data = b.data;
  *handle = 0;
  if (!lock_with_free_slot()) {
    deallocate(&b);
    return cmx_fail(kCuErrorOutOfMemory, "the table of objects cannot grow (it holds at most %d)",
                    kCmxSlotChunks * kCmxSlotsPerChunk);
  }
  *handle = add_entry(&b);
  cmx_unlock(kCmxLockStorage);
  return kCuOk;
}

cmx_memory cmx_storage_reuse(int64_t bytes, bool zeroed) {
  cmx_small_block cached;
  if (!cmx_is_small_block(bytes)) return (cmx_memory){0};
  cmx_lock(kCmxLockStorage);
  if (first_free == kNoSlot || !cmx_take_small_block(bytes, &cached)) {
    cmx_unlock(kCmxLockStorage);
    return (cmx_memory){0};
  }
  const uint64_t handle =
      add_entry(&(block){.allocation = cached.allocation, .data = cached.data, .bytes = bytes});
  cmx_unlock(kCmxLockStorage);
  if (zeroed) memset(cached.data, 0, (size_t)bytes);
  return (cmx_memory){cached.data, handle};
}

CuStatus cmx_storage_create(CuDevice d, int64_t bytes, bool zeroed, bool pinned, char **data,
                            uint64_t *handle) {
  const cmx_memory reused =
      d == kCuHost && !pinned ? cmx_storage_reuse(bytes, zeroed) : (cmx_memory){0};
  if (reused.data == NULL) return create_afresh(d, bytes, zeroed, pinned, data, handle);
  *data = reused.data;
  *handle = reused.handle;
  return kCuOk;
}

uint64_t cmx_storage_rename(uint64_t handle) {
  cmx_lock(kCmxLockStorage);
  cmx_slot *slot = cmx_storage_find(handle);
  const uint64_t renamed = slot != NULL ? advance_generation(slot, (uint32_t)handle, 2) : 0;
  cmx_unlock(kCmxLockStorage);
  return renamed;
}

// Memory that a GPU may still be copying is not cached, because its release has to wait.
CMX_INLINE bool keep_in_cache(const cmx_slot *slot) {
  return slot->device == kCuHost && slot->pinned_by == kCuHost && slot->copied_by == 0 &&
         cmx_is_small_block(slot->bytes) &&
         cmx_keep_small_block(slot->bytes, (cmx_small_block){slot->allocation, slot->data});
}

CuStatus cmx_storage_release(uint64_t handle) {
  cmx_lock(kCmxLockStorage);
  cmx_slot *slot = cmx_storage_find(handle);
  if (slot == NULL) {
    cmx_unlock(kCmxLockStorage);
    return cmx_fail(kCuErrorLifetime, "the object was already freed");
  }
  remove_entry(slot, handle);
  if (keep_in_cache(slot)) {
    cmx_unlock(kCmxLockStorage);
    return kCuOk;
  }
  const block b = {slot->device, slot->pinned_by, slot->allocation, slot->data,
                   slot->bytes,  slot->stream,    slot->copied_by};
  cmx_unlock(kCmxLockStorage);
  return deallocate(&b);
}

bool cmx_storage_detach(uint64_t handle) {
  cmx_lock(kCmxLockStorage);
  cmx_slot *slot = cmx_storage_find(handle);
  if (slot != NULL) remove_entry(slot, handle);
  cmx_unlock(kCmxLockStorage);
  return slot != NULL;
}

uint64_t cmx_storage_adopt(cmx_queue queue, void *allocation, int64_t bytes) {
  if (!lock_with_free_slot()) return 0;
  const uint64_t handle = add_entry(
      &(block){queue.gpu, kCuHost, allocation, allocation, bytes, .stream = queue.identity});
  cmx_unlock(kCmxLockStorage);
  return handle;
}

uint64_t cmx_storage_enter_opaque(void *state, int32_t kind) {
  if (!lock_with_free_slot()) return 0;
  uint32_t index = 0;
  cmx_slot *slot = take_slot(&index);
  slot->opaque_kind = kind;
  slot->data = state;
  const uint64_t handle = advance_generation(slot, index, 1);
  cmx_unlock(kCmxLockStorage);
  return handle;
}

void cmx_storage_remove_opaque(uint64_t handle) {
  cmx_lock(kCmxLockStorage);
  free_slot(cmx_slot_at((uint32_t)handle), (uint32_t)handle);
  cmx_unlock(kCmxLockStorage);
}

void cmx_storage_note_use(uint64_t handle, cmx_queue queue) {
  cmx_slot *slot = cmx_storage_find(handle);
  if (slot == NULL) return;
  if (slot->device == kCuHost) {
    slot->copied_by |= UINT64_C(1) << cmx_gpu_index(queue.gpu);
  } else if (slot->stream != queue.identity) {
    atomic_store_explicit(&slot->stream, kSeveralStreams, memory_order_relaxed);
  }
}

void cmx_storage_count(CuDevice d, CuMemoryUsage *usage) {
  cmx_lock(kCmxLockStorage);
  usage->objects = held[d].objects;
  usage->used_bytes = held[d].bytes;
  usage->peak_bytes = held[d].peak_bytes;
  cmx_unlock(kCmxLockStorage);
}
