// A compiled nnet3 model. It is made in three steps: graph.c finds the nodes that the output needs,
// schedule.c puts them in order and groups them into layers, and times.c works out when each layer
// is computed. A time is the index of an input frame.
#pragma once

#include "speech/nnet3/components.h"

enum {
  kNnet3Constant = -1,  // in place of a term's source
  kNnet3InputNode = 0,  // its columns are the features and then the i-vector; it is also layer 0
};

// A term is a range of columns of a node's output, which is scaled and added into another node's
// input. For time t, it reads the time t + before, rounded down to a multiple of `round`, plus
// `after`.
typedef struct {
  int64_t source;  // for kNnet3Constant, every element is `scale`
  int64_t from_col, to_col, cols;
  int64_t before, round, after;
  double scale;
  bool accumulates;  // an earlier term has written these columns
  bool is_optional;  // as in IfDefined: the term is zero where its source does not exist
  bool is_ivector;   // it exists at all times, so it adds nothing to the model's context

  // If `period` is not 0, the term reads all its multiples from `left` before that time to `right`
  // after it. Only one of them needs to exist.
  int64_t period, left, right;

  // If the term has weights, it adds their product with the source to all of the input's columns.
  CuWeights weights;
  CuConv1dOptions convolution;  // over the source's height, if that is not 0
  int64_t height;
} nnet3_term;

typedef struct {
  const nnet3_component *component;  // NULL for the identity
  int64_t first_term, end_term;
  int64_t sum_dim, dim;  // the width of the sum of the terms, and of the output
  int64_t layer;

  // A node can work in place on the output of the node before it. Such a chain of nodes has one
  // matrix, which belongs to its last node.
  int64_t owner;
  int64_t last_reader;           // the last layer that needs this node's matrix
  int64_t history, history_col;  // the rows that a stream keeps, and their place in its state
} nnet3_node;

// The nodes of a layer are computed at the same times. A layer is a chain or a recurrence.
typedef struct {
  int64_t first_node, end_node, first_term, end_term;
  int64_t step, phase;  // it is computed only at the times phase + n * step
  int direction;        // of a recurrence: 1 forwards in time, -1 backwards; otherwise 0
  int64_t delay;        // a recurrence's shortest delay
} nnet3_layer;

typedef struct {
  // Sources come before their readers, except within a recurrence. The output is last.
  nnet3_node *nodes;
  nnet3_term *terms;
  nnet3_layer *layers;
  int64_t node_count, term_count, layer_count;

  int64_t subsampling;
  int64_t period;  // a shift in time by this many frames changes nothing that a term reads
  CuNnet3ModelInfo info;
  int64_t state_dim;   // the floats that a stream keeps between pieces
  bool waits_for_end;  // streams keep their frames instead, and compute nothing until the last
} nnet3_network;

static inline bool nnet3_works_in_place(const nnet3_node *node) {
  const nnet3_input_form form = node->component ? node->component->type->input : kNnet3InPlace;
  return node->sum_dim == node->dim && (form == kNnet3InPlace || nnet3_has_weights(form));
}

static inline int64_t nnet3_gcd(int64_t a, int64_t b) {
  while (b != 0) {
    const int64_t rest = a % b;
    a = b, b = rest;
  }
  return a < 0 ? -a : a;
}
