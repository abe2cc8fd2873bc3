// The table of live objects. An object and its views carry a handle, which is a slot's index and
// its generation. Releasing the memory increments the generation, so every copy of the handle
// becomes stale at once. Slots are never freed, so a stale handle is always safe to look up.
#pragma once

#include <stdatomic.h>

#include "cudamatrix/device/gpu.h"

// Pinning applies only on the host, and only while a GPU is open.
CuStatus cmx_storage_create(CuDevice d, int64_t bytes, bool zeroed, bool pinned, char **data,
                            uint64_t *handle);
CuStatus cmx_storage_release(uint64_t handle);

typedef struct {
  char *data;
  uint64_t handle;
} cmx_memory;

// Creates unpinned host memory from the cache of small blocks, or returns `{0}`.
cmx_memory cmx_storage_reuse(int64_t bytes, bool zeroed);

// Makes a handle stale but keeps its memory, and returns a new handle to that memory. Returns 0 if
// the handle was already stale.
uint64_t cmx_storage_rename(uint64_t handle);

// Makes a handle stale, and leaves its memory to the caller. Returns false if it was already stale.
bool cmx_storage_detach(uint64_t handle);

// Gives a new handle to GPU memory that only this queue has used. Returns 0 if the table is full.
uint64_t cmx_storage_adopt(cmx_queue queue, void *allocation, int64_t bytes);

// Registers the state of an opaque object, whose memory stays the caller's and is not counted.
// `kind` must not be 0. Returns 0 if the table is full.
uint64_t cmx_storage_enter_opaque(void *state, int32_t kind);
void cmx_storage_remove_opaque(uint64_t handle);

// Records that enqueued work uses the memory, so that its release can wait. A handle of 0 is
// ignored.
void cmx_storage_note_use(uint64_t handle, cmx_queue queue);

// Fills in the object count and the used and peak bytes.
void cmx_storage_count(CuDevice d, CuMemoryUsage *usage);

// The rest is in this header only so that the check on every operand of every call is inlined.

typedef struct {
  _Atomic uint32_t generation;  // odd while the slot is in use
  uint32_t next_free;
  CuDevice device;
  CuDevice pinned_by;   // kCuHost if the memory is not pinned
  int32_t opaque_kind;  // 0 for an object's elements
  void *allocation;
  char *data;  // the aligned address within `allocation`
  int64_t bytes;
  _Atomic uint64_t stream;     // GPU memory: the identity of its one stream, or kSeveralStreams
  _Atomic uint64_t copied_by;  // host memory: a bit for each GPU that was given an Async copy
} cmx_slot;

// The first chunk is static, so a program with few objects finds a slot without loading a pointer.
enum { kCmxSlotsPerChunk = 1 << 10, kCmxSlotChunks = 1 << 16 };
extern cmx_slot cmx_first_slots[kCmxSlotsPerChunk];
extern cmx_slot *_Atomic cmx_slot_chunks[kCmxSlotChunks];

// Returns NULL if the table has not grown that far.
CMX_INLINE cmx_slot *cmx_slot_at(uint32_t index) {
  if (__builtin_expect(index < kCmxSlotsPerChunk, true)) return &cmx_first_slots[index];
  if (index / kCmxSlotsPerChunk >= kCmxSlotChunks) return NULL;
  cmx_slot *chunk = cmx_slot_chunks[index / kCmxSlotsPerChunk];
  return chunk != NULL ? &chunk[index % kCmxSlotsPerChunk] : NULL;
}

// Returns NULL if the handle is stale or invalid.
CMX_INLINE cmx_slot *cmx_storage_find(uint64_t handle) {
  const uint32_t generation = (uint32_t)(handle >> 32);
  cmx_slot *slot = generation % 2 != 0 ? cmx_slot_at((uint32_t)handle) : NULL;
  return slot != NULL && slot->generation == generation ? slot : NULL;
}
