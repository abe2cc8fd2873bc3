// The types of nnet3 component, and a component's parameters on the model's device.
#pragma once

#include "speech/nnet3/read.h"

enum {
  kNnet3MaxDim = 1 << 20,
  kNnet3MaxOffset = 10000,  // in frames
};

// How a component takes its input. connect.c turns each of these into a node's terms.
typedef enum {
  kNnet3Frame,         // one row for each output row
  kNnet3InPlace,       // the same, and the output may overwrite it
  kNnet3Product,       // multiplied by weights; then in place
  kNnet3FloatProduct,  // the same, in float whatever the weight format
  kNnet3Tdnn,          // a product at several time offsets
  kNnet3Convolution,   // convolved over time and height; then in place
  kNnet3Neighbours,    // a separate matrix for each time offset
  kNnet3Window,        // a range of rows for each output row
  kNnet3NoInput,       // the output is a constant: settings.scale
} nnet3_input_form;

// One run of a component. No matrix has padding between its rows.
typedef struct {
  CuStatus status;
  const nnet3_component *component;
  CuMatrix y;
  const CuMatrix *x;  // the input, which kNnet3Frame may overwrite, or an array of neighbours
  CuMatrix windows;   // for kNnet3Window, the range of rows of x for each row of y
} nnet3_call;

typedef struct {
  const char *name;
  nnet3_input_form input;
  // Checks the stored fields, and sets whatever differs from the defaults in *c. It may be NULL.
  void (*prepare)(speech_loader *l, nnet3_component *c, const nnet3_stored_component *stored);
  void (*apply)(nnet3_call *call);  // NULL for the identity
} nnet3_component_type;

struct nnet3_component {
  const nnet3_component_type *type;
  nnet3_settings settings;
  int64_t input_dim, output_dim;  // by default, settings.dim
  int64_t blocks;  // the component treats this many equal parts of a row as separate rows
  CuVector scales, offsets, columns;
  CuMatrix params;
  CuWeights weights;
};

// Whether this form of input makes a sum that has the width of the output.
static inline bool nnet3_has_weights(nnet3_input_form form) {
  return form == kNnet3Product || form == kNnet3FloatProduct || form == kNnet3Tdnn ||
         form == kNnet3Convolution;
}

// Returns the type with this token, such as "<AffineComponent>", or NULL if it is not supported.
const nnet3_component_type *cmx_nnet3_find_type(const char *token);

// Returns a component that the model keeps, or NULL if the loader has failed. Only the first call
// for a stored component does any work.
const nnet3_component *cmx_nnet3_prepare(speech_loader *l, nnet3_stored_component *stored);

// Fails the loader with a message about the component, unless `holds`. Returns whether the loader
// is still good.
bool cmx_nnet3_require(speech_loader *l, const nnet3_stored_component *c, bool holds,
                       const char *problem);

// Prepacks a matrix from the host on the model's device.
CuWeights cmx_nnet3_prepack(speech_loader *l, CuMatrix m, CuWeightFormat format);

// Returns a view of m with `parts` rows for each of its rows.
static inline CuMatrix nnet3_split_rows(CuMatrix m, int64_t parts) {
  return parts == 1 ? m : CuMatrix_Reshape(m, m.rows * parts, m.cols / parts);
}
