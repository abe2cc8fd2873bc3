// What the public functions for models and for streams share.
#pragma once

#include <stdatomic.h>

#include "speech/nnet3/network.h"
#include "speech/nnet3/states.h"

// The only part of a model that changes after it is loaded.
typedef struct {
  nnet3_states states;
  atomic_llong streams;
} nnet3_shared;

struct CuNnet3Model {
  nnet3_network net;
  nnet3_shared *shared;
  speech_resource *resources;  // these include the struct itself
};
