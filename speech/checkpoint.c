// Reads tensors by name, from model.safetensors or from the shards that its index lists.
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "speech/config.h"

static const char kSingleFile[] = "model.safetensors",
                  kIndexFile[] = "model.safetensors.index.json";

typedef struct shard {
  struct shard *next;
  const char *file;
  CuSafetensors *tensors;
} shard;

struct speech_checkpoint {
  speech_config weight_map;  // from tensors' names to files; absent if there is only one file
  shard *shards;             // those that are open
};

static bool has_file(speech_loader *l, const char *file) {
  const char *path = cmx_speech_load_path(l, file);
  return path != NULL && access(path, F_OK) == 0;
}

static void open_checkpoint(speech_loader *l) {
  l->checkpoint = cmx_speech_load_temporary(l, sizeof *l->checkpoint, NULL);
  if (l->checkpoint == NULL || has_file(l, kSingleFile)) return;
  if (has_file(l, kIndexFile)) {
    const speech_config index = cmx_speech_read_config(l, kIndexFile);
    l->checkpoint->weight_map = cmx_speech_config_object(l, index, "weight_map");
    if (l->checkpoint->weight_map.json == NULL)
      cmx_speech_config_fail(l, kCuErrorFormat, index, "weight_map", "is missing");
  } else if (has_file(l, "pytorch_model.bin")) {
    cmx_speech_load_fail(
        l, kCuErrorUnsupported,
        "%s has pytorch_model.bin but no %s: load it in transformers, and convert it "
        "with save_pretrained",
        l->folder, kSingleFile);
  }
}

static void close_shard(void *s) { CuSafetensors_Close(((shard *)s)->tensors); }

static shard *open_shard(speech_loader *l, const char *file) {
  for (shard *s = l->checkpoint->shards; s != NULL; s = s->next) {
    if (strcmp(s->file, file) == 0) return s;
  }
  const char *suffix = strrchr(file, '.');
  if (strchr(file, '/') != NULL || suffix == NULL || strcmp(suffix, ".safetensors") != 0)
    cmx_speech_config_fail(l, kCuErrorFormat, l->checkpoint->weight_map, "weight_map",
                           "names '%.200s', which is not a safetensors file in that folder", file);
  const char *path = cmx_speech_load_path(l, file);
  shard *s = cmx_speech_load_temporary(l, sizeof *s, close_shard);
  if (s == NULL) return NULL;
  *s = (shard){.next = l->checkpoint->shards, .file = file};
  l->checkpoint->shards = s;
  l->status = CuSafetensors_Open(&s->tensors, CuFile_Path(path));
  return l->status == kCuOk ? s : NULL;
}

// ---- Finding a tensor ----

typedef struct {
  char name[256];
  const char *file;  // the file that should list it
  CuSafetensors *tensors;
  const CuTensorInfo *info;  // NULL if there is no such tensor
} tensor;

void cmx_speech_set_scope(speech_loader *l, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(l->scope, sizeof l->scope, format, arguments);
  va_end(arguments);
}

static tensor find(speech_loader *l, const char *name) {
  tensor t = {.file = kIndexFile};
  snprintf(t.name, sizeof t.name, "%s%s", l->scope, name);
  if (l->checkpoint == NULL) open_checkpoint(l);
  if (l->checkpoint == NULL || l->status != kCuOk) return t;
  const speech_config map = l->checkpoint->weight_map;
  const char *file =
      map.json != NULL ? cmx_speech_config_string(l, map, t.name, NULL) : kSingleFile;
  const shard *s = file != NULL ? open_shard(l, file) : NULL;
  if (s == NULL) return t;
  t.file = file, t.tensors = s->tensors, t.info = CuSafetensors_Find(s->tensors, t.name);
  return t;
}

bool cmx_speech_has_tensor(speech_loader *l, const char *name) {
  return l->generate == NULL && find(l, name).info != NULL;
}

// Integer tensors come from quantisers, whose scales are stored in ways that we do not know.
static bool holds_reals(const CuTensorInfo *info) {
  return info->type[0] == 'F' || strcmp(info->type, "BF16") == 0;
}

static tensor find_with_shape(speech_loader *l, const char *name, int64_t rows, int64_t cols) {
  const tensor t = find(l, name);
  if (t.info == NULL) {
    cmx_speech_load_fail(l, kCuErrorFormat, "%s/%s has no tensor '%s'", l->folder, t.file, t.name);
    return t;
  }
  const int64_t stored_rows = t.info->rank > 0 ? t.info->shape[0] : 1;
  double stored_cols = 1;  // an empty tensor's other sizes may overflow
  for (int64_t i = 1; i < t.info->rank; i++) stored_cols *= (double)t.info->shape[i];
  if (stored_rows != rows || stored_cols != (double)cols)
    cmx_speech_load_fail(l, kCuErrorFormat,
                         "in %s/%s, '%s' is %lld x %.0f, but config.json implies %lld x %lld",
                         l->folder, t.file, t.name, (long long)stored_rows, stored_cols,
                         (long long)rows, (long long)cols);
  if (!holds_reals(t.info))
    cmx_speech_load_fail(l, kCuErrorUnsupported, "in %s/%s, '%s' has the unsupported type %s",
                         l->folder, t.file, t.name, t.info->type);
  return t;
}

// ---- Reading a tensor ----

// With `keeps_16_bits`, a half or bfloat16 tensor is not widened to float.
static CuMatrix read_matrix(speech_loader *l, const char *name, int64_t rows, int64_t cols,
                            bool keeps_16_bits) {
  CuMatrix m = {0};
  if (l->generate != NULL) {
    SPEECH_RUN(l, CuMatrix_InitOn(&m, rows, cols, kCuFloat, l->device, kCuUndefined));
    SPEECH_RUN(l, l->generate(name, m));
    return m;
  }
  const tensor t = find_with_shape(l, name, rows, cols);
  if (t.info == NULL) return m;
  CuDtype type = kCuFloat;
  if (keeps_16_bits && strcmp(t.info->type, "F16") == 0) type = kCuHalf;
  if (keeps_16_bits && strcmp(t.info->type, "BF16") == 0) type = kCuBFloat16;
  SPEECH_RUN(l, CuMatrix_InitOn(&m, 0, 0, type, l->device, kCuUndefined));
  SPEECH_RUN(l, CuSafetensors_ReadMatrix(t.tensors, t.name, &m));
  return m;
}

CuMatrix cmx_speech_read_tensor(speech_loader *l, const char *name, int64_t rows, int64_t cols) {
  return read_matrix(l, name, rows, cols, false);
}

CuVector cmx_speech_load_vector(speech_loader *l, const char *name, int64_t dim) {
  CuMatrix column = cmx_speech_read_tensor(l, name, dim, 1);
  const CuVector v = cmx_speech_new_vector(l, dim, kCuFloat);
  SPEECH_RUN(l, CuVector_CopyColFromMat(v, column, 0));
  CuMatrix_Free(&column);
  return v;
}

CuMatrix cmx_speech_load_matrix(speech_loader *l, const char *name, int64_t rows, int64_t cols,
                                CuDtype t) {
  CuMatrix stored = cmx_speech_read_tensor(l, name, rows, cols);
  const CuMatrix m = cmx_speech_new_matrix(l, rows, cols, t);
  SPEECH_RUN(l, CuMatrix_CopyFromMat(m, stored, kCuNoTrans));
  CuMatrix_Free(&stored);
  return m;
}

CuWeights cmx_speech_load_weights(speech_loader *l, const char *name, int64_t rows, int64_t cols) {
  CuMatrix stored = read_matrix(l, name, rows, cols, true);
  const CuWeights w = cmx_speech_new_weights(l, stored, 1, l->format);
  CuMatrix_Free(&stored);
  return w;
}
