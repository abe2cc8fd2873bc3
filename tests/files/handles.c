// Use of readers, writers and the other opaque objects after they have been released.
#include "cudamatrix/device/storage.h"
#include "tests/files/support.h"

// malloc gives each new object the address of the one just freed, so a check by address would miss
// this.
#define CHECK_STAYS_STALE(type, open, use, close)     \
  do {                                                \
    type *object = NULL;                              \
    CHECK_OK(open);                                   \
    type *const stale = object;                       \
    for (int i = 0; i < 20; i++) {                    \
      close(object);                                  \
      CHECK_OK(open);                                 \
      CHECK_ERROR(use, kCuErrorLifetime, "released"); \
    }                                                 \
    close(object);                                    \
  } while (0)

TEST(a_released_object_stays_stale_when_another_takes_its_place, kOnHost) {
  enter_scratch();
  int32_t x = 0;
  CHECK_STAYS_STALE(CuTableReader, CuTableReader_Open(&object, "ark:tables/feats.ark", 0),
                    CuTableReader_Close(stale), CuTableReader_Close);
  CHECK_STAYS_STALE(CuTableLookup, CuTableLookup_Open(&object, "ark:tables/feats.ark", 0),
                    CuTableLookup_FindInt32(stale, "key", &x, NULL), CuTableLookup_Close);
  CHECK_STAYS_STALE(CuTableWriter, CuTableWriter_Open(&object, "ark:new", 0),
                    CuTableWriter_WriteInt32(stale, "key", 1), CuTableWriter_Close);
  CHECK_STAYS_STALE(CuTokenReader, CuTokenReader_Open(&object, MEMORY("1"), 0),
                    CuTokenReader_ReadInt32(stale, &x), CuTokenReader_Close);
  CHECK_STAYS_STALE(CuTokenWriter, CuTokenWriter_Open(&object, CuFile_Path("new"), 0),
                    CuTokenWriter_WriteInt32(stale, 1), CuTokenWriter_Close);
  CHECK_STAYS_STALE(CuOptions, CuOptions_Create(&object, ""), CuDevice_RegisterDeviceOptions(stale),
                    CuOptions_Free);
  if (!CuBuild_HasSafetensors()) return;
  CHECK_STAYS_STALE(CuSafetensors,
                    CuSafetensors_Open(&object, CuFile_Path("safetensors/mixed.safetensors")),
                    CuSafetensors_Close(stale), CuSafetensors_Close);
}

TEST(an_object_of_another_kind_is_refused, kOnHost) {
  CuOptions *options = NULL;
  CHECK_OK(CuOptions_Create(&options, ""));
  CHECK_ERROR(CuTableReader_Close((CuTableReader *)options), kCuErrorLifetime, "reader");
  CuOptions_Free(options);
}

// A loop of Init and Free takes one slot through all its generations in a few minutes.
TEST(a_handle_stays_stale_when_its_slot_runs_out_of_generations, kOnHost) {
  CuMatrix m;
  CHECK_OK(CuMatrix_Init(&m, 1, 1, kCuFloat));
  const CuMatrix stale = m;
  cmx_slot *slot = cmx_storage_find(m.private_handle);
  CHECK_OK(CuMatrix_Free(&m));
  const uint32_t uses_until_reused = (uint32_t)(stale.private_handle >> 32) / 2 + 8;
  slot->generation = UINT32_MAX - 7;
  for (uint32_t i = 0; i < uses_until_reused; i++) {
    CHECK_OK(CuMatrix_Init(&m, 1, 1, kCuFloat));
    CHECK_ERROR(CuMatrix_SetZero(stale), kCuErrorLifetime, "freed");
    CHECK_OK(CuMatrix_Free(&m));
  }
}
