// Allocates and frees the memory of objects, and keeps the table of their handles.
#include "cudamatrix/device/storage.h"

#include <inttypes.h>

#include "base/allocate.h"
#include "base/host-pool.h"
#include "base/lock.h"

static const uint32_t kNoSlot = UINT32_MAX;
static const uint64_t kSeveralStreams = UINT64_MAX;

cmx_slot *_Atomic cmx_slot_chunks[kCmxSlotChunks];

// Under kCmxLockStorage.
static uint32_t first_free = UINT32_MAX;
static uint32_t slots_made;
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
  b->allocation = cmx_host_allocate(b->bytes, zeroed, &b->data);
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
  const CuStatus status = cmx_gpu->run(queue, CMX_TASK(&clear));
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
  cmx_host_release(b->allocation, b->bytes);
  return kCuOk;
}

static cmx_slot *slot_at(uint32_t index) {
  return &cmx_slot_chunks[index / kCmxSlotsPerChunk][index % kCmxSlotsPerChunk];
}

static uint32_t take_slot(void) {
  if (first_free != kNoSlot) {
    const uint32_t index = first_free;
    first_free = slot_at(index)->next_free;
    return index;
  }
  if (slots_made % kCmxSlotsPerChunk == 0) {
    if (slots_made / kCmxSlotsPerChunk == kCmxSlotChunks) return kNoSlot;
    cmx_slot *chunk = cmx_calloc(kCmxSlotsPerChunk, sizeof *chunk);
    if (chunk == NULL) return kNoSlot;
    cmx_slot_chunks[slots_made / kCmxSlotsPerChunk] = chunk;
  }
  return slots_made++;
}

// Returns the slot's new handle.
static uint64_t advance_generation(uint32_t index, uint32_t steps) {
  cmx_slot *slot = slot_at(index);
  const uint32_t generation = slot->generation + steps;
  atomic_store_explicit(&slot->generation, generation, memory_order_release);
  return (uint64_t)generation << 32 | index;
}

// A slot is retired before its generation can wrap around, which would revive stale handles. One
// use of a slot takes up to four generations, if it is renamed.
static void free_slot(uint32_t index) {
  if (advance_generation(index, 1) >> 32 > UINT32_MAX - 4) return;
  slot_at(index)->next_free = first_free;
  first_free = index;
}

static uint64_t add_entry(const block *b) {
  const uint32_t index = take_slot();
  if (index == kNoSlot) return 0;
  cmx_slot *slot = slot_at(index);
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
  return advance_generation(index, 1);
}

static bool remove_entry(uint64_t handle, block *b) {
  cmx_slot *slot = cmx_storage_find(handle);
  if (slot == NULL) return false;
  *b = (block){slot->device, slot->pinned_by, slot->allocation, slot->data,
               slot->bytes,  slot->stream,    slot->copied_by};
  held[b->device].objects--;
  held[b->device].bytes -= b->bytes;
  free_slot((uint32_t)handle);
  return true;
}

CuStatus cmx_storage_create(CuDevice d, int64_t bytes, bool zeroed, bool pinned, char **data,
                            uint64_t *handle) {
  block b = {.device = d, .bytes = bytes};
  CMX_TRY(allocate(&b, zeroed, pinned));
  *data = b.data;
  cmx_lock(kCmxLockStorage);
  *handle = add_entry(&b);
  cmx_unlock(kCmxLockStorage);
  if (*handle != 0) return kCuOk;
  deallocate(&b);
  return cmx_fail(kCuErrorOutOfMemory, "the table of objects cannot grow (it holds at most %d)",
                  kCmxSlotChunks * kCmxSlotsPerChunk);
}

uint64_t cmx_storage_rename(uint64_t handle) {
  cmx_lock(kCmxLockStorage);
  const uint64_t renamed =
      cmx_storage_find(handle) != NULL ? advance_generation((uint32_t)handle, 2) : 0;
  cmx_unlock(kCmxLockStorage);
  return renamed;
}

CuStatus cmx_storage_release(uint64_t handle) {
  block b;
  cmx_lock(kCmxLockStorage);
  const bool found = remove_entry(handle, &b);
  cmx_unlock(kCmxLockStorage);
  return found ? deallocate(&b) : cmx_fail(kCuErrorLifetime, "the object was already freed");
}

uint64_t cmx_storage_enter_opaque(void *state, int32_t kind) {
  uint64_t handle = 0;
  cmx_lock(kCmxLockStorage);
  const uint32_t index = take_slot();
  if (index != kNoSlot) {
    slot_at(index)->opaque_kind = kind;
    slot_at(index)->data = state;
    handle = advance_generation(index, 1);
  }
  cmx_unlock(kCmxLockStorage);
  return handle;
}

void cmx_storage_remove_opaque(uint64_t handle) {
  cmx_lock(kCmxLockStorage);
  free_slot((uint32_t)handle);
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
