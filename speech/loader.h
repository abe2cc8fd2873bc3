// The state of opening a model. After the first failure, every function that takes a loader does
// nothing and returns an empty value. Whatever these functions return belongs to the model and is
// freed with it, so a model type needs no clean-up code for it.
#pragma once

#include "speech/common.h"

typedef struct speech_resource speech_resource;
typedef struct speech_checkpoint speech_checkpoint;

typedef struct {
  CuStatus status;
  const char *function;  // the name in error messages, if it is not CuSpeechModel_Open
  const char *folder;
  CuDevice device;
  CuWeightFormat format;
  CuDtype activations;  // 16-bit on a GPU, unless the weights are float

  char scope[128];                // the prefix of tensors' names
  speech_checkpoint *checkpoint;  // opened when the first tensor is needed
  // If set, this fills each tensor in place of a checkpoint. Benchmarks use it for random weights.
  CuStatus (*generate)(const char *name, CuMatrix m);
  speech_resource *kept;       // freed with the model
  speech_resource *temporary;  // freed when loading ends
} speech_loader;

// Checks what the options of every model have in common. `format` may be NULL.
void cmx_speech_check_open(speech_loader *l, bool has_unknown_fields, const CuWeightFormat *format);

// Sets the format, and the type of the activations that goes with it.
void cmx_speech_loader_set_format(speech_loader *l, CuWeightFormat format);

// Returns the list of all that the model keeps. If loading has failed, it frees that list too.
speech_resource *cmx_speech_loader_end(speech_loader *l);
void cmx_speech_free_resources(speech_resource *first);

// Reports an error, unless the loader has already failed.
void cmx_speech_load_fail(speech_loader *l, CuStatus status, const char *format, ...)
    CUMATRIX_PRINTF(3, 4);
void cmx_speech_load_no_memory(speech_loader *l);

// Returns a zeroed array, or NULL if the loader has failed.
void *cmx_speech_load_array(speech_loader *l, int64_t count, size_t size);

// Returns a zeroed resource of `size` bytes, or NULL if the loader has failed. `release` is called
// on it when the model is freed, so it must accept all zeros.
void *cmx_speech_load_resource(speech_loader *l, size_t size, void (*release)(void *resource));

// Like cmx_speech_load_resource, but the resource is released when loading ends.
void *cmx_speech_load_temporary(speech_loader *l, size_t size, void (*release)(void *resource));

// Adds a copy of an item to a list, which stays the caller's to free.
void cmx_speech_append(speech_loader *l, speech_list *list, const void *item, size_t size);

// Returns the path of a file in the model's folder, as a temporary resource.
char *cmx_speech_load_path(speech_loader *l, const char *file);

// These return a new object on the model's device, filled with zeros.
CuVector cmx_speech_new_vector(speech_loader *l, int64_t dim, CuDtype t);
CuMatrix cmx_speech_new_matrix(speech_loader *l, int64_t rows, int64_t cols, CuDtype t);

// Prepacks m. For a convolution, m has PyTorch's layout. A linear layer has one tap.
CuWeights cmx_speech_new_weights(speech_loader *l, CuMatrix m, int64_t taps, CuWeightFormat format);

// ---- Tensors, from model.safetensors or its shards ----

// Sets the prefix of the names that follow, such as "model.encoder.layers.3.".
void cmx_speech_set_scope(speech_loader *l, const char *format, ...) CUMATRIX_PRINTF(2, 3);

bool cmx_speech_has_tensor(speech_loader *l, const char *name);

// Returns the tensor as a float matrix on the model's device. Unlike the other results, the caller
// frees it. Its first dimension must be `rows`, and the product of the others must be `cols`.
CuMatrix cmx_speech_read_tensor(speech_loader *l, const char *name, int64_t rows, int64_t cols);

CuVector cmx_speech_load_vector(speech_loader *l, const char *name, int64_t dim);  // float
CuMatrix cmx_speech_load_matrix(speech_loader *l, const char *name, int64_t rows, int64_t cols,
                                CuDtype t);
// The weights have the format l->format.
CuWeights cmx_speech_load_weights(speech_loader *l, const char *name, int64_t rows, int64_t cols);
