// Device memory for what a model's streams keep between pieces. Each stream has one row of a block,
// so one gather loads the states of many streams.
#pragma once

#include <pthread.h>

#include "speech/common.h"

typedef struct nnet3_state_block {
  struct nnet3_state_block *next;
  CuMatrix rows;
  int64_t free_count;
  int32_t free_rows[];
} nnet3_state_block;

typedef struct {
  nnet3_state_block *block;  // NULL if the stream has no row
  int32_t row;
} nnet3_slot;

typedef struct {
  pthread_mutex_t lock;
  CuDevice device;
  int64_t dim;
  nnet3_state_block *blocks;
} nnet3_states;

CuStatus cmx_nnet3_acquire_slot(nnet3_states *states, nnet3_slot *slot);

// Releases the slot, if it has a row. A block is freed with its last slot.
CuStatus cmx_nnet3_release_slot(nnet3_states *states, nnet3_slot slot);
