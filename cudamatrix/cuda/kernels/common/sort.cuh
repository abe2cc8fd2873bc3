// A stable sort of a list's entries by integer keys, for scatters and sparse transposes.
#pragma once

#include "cudamatrix/cuda/kernels/common/pack.cuh"

namespace cmx {

// Each key is paired with the position that its entry had in the original list.
struct KeyList {
  uint64_t *keys;
  int64_t *entries;
  int64_t count;
};

cudaError_t sort_keys(const Target &target, const KeyList &given, const KeyList &sorted,
                      uint64_t max_key);

template <class KeyOf>
struct WriteKey {
  KeyList list;
  KeyOf key_of;

  __device__ void operator()(Spot s) const {
    list.keys[s.col] = key_of(s.col);
    list.entries[s.col] = s.col;
  }
};

// Sorts `count` entries by key_of(entry). The list that is returned in `sorted` lies in `memory`.
template <class KeyOf>
cudaError_t sort_entries(const Target &target, int64_t count, const KeyOf &key_of, uint64_t max_key,
                         Scratch<uint64_t> &memory, KeyList &sorted) {
  CMX_CUDA_TRY(memory.allocate(4 * count));
  int64_t *entries = reinterpret_cast<int64_t *>(memory.data() + 2 * count);
  const KeyList given = {memory.data(), entries, count};
  sorted = {memory.data() + count, entries + count, count};
  CMX_CUDA_TRY(for_each_index(target, count, WriteKey<KeyOf>{given, key_of}));
  return sort_keys(target, given, sorted, max_key);
}

}  // namespace cmx
