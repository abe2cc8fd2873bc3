// The plan for one call: which rows each layer computes, and which rows each term reads.
//
// A node's matrix starts with the streams' history, and the new rows follow. Both parts are ordered
// by time and then by stream. So a step of a recurrence is a range of rows, and if the streams keep
// pace with each other, so is a term with a time offset. Any other term is gathered.
#pragma once

#include "speech/nnet3/states.h"
#include "speech/nnet3/times.h"

// One stream's part in a call.
typedef struct {
  CuNnet3Piece *piece;
  nnet3_utterance utterance;  // including this piece
  int64_t input_row, input_rows;
  int64_t output_row, output_rows;
  nnet3_slot slot;
  const int64_t *computed;  // each layer's last time before this call; NULL in a new utterance
} nnet3_job;

// Consecutive jobs that keep pace: apart from a shift in time, they compute and read the same rows.
// Only the first is planned, and each of the others has its rows a constant distance further on.
typedef struct {
  int64_t first, job_count;
  int64_t frames_after_warm_up;  // of the first job; negative during the warm-up
} nnet3_group;

// The rows of one layer for the first job of a group.
typedef struct {
  nnet3_span span;       // the utterance's times that exist after the call
  int64_t start, count;  // the first time of the new rows, and their number
  int64_t earlier;       // the number of rows that earlier calls computed
  int64_t rows;          // the list of their places among the layer's new rows, in `layout`
  int64_t spacing;       // from those rows to the next job's
} nnet3_run;

typedef struct {
  int64_t rows;
  int64_t times, time_ends;  // in `layout`, the end of the rows for the jobs' nth new times
} nnet3_layer_plan;

typedef struct {
  int64_t list, count;  // the source's rows, in `indexes`; -1 is a row of zeros
  int64_t windows;      // for a term with a period, the range of that list for each row
} nnet3_term_plan;

// Lists are known by their offsets in one of two arrays of int32.
typedef struct {
  CuStatus status;
  const nnet3_network *net;
  nnet3_job *jobs;  // sorted by block
  int64_t job_count;
  bool loads_state, saves_state;

  nnet3_group *groups;
  int64_t group_count;
  nnet3_run *runs;  // for each group and layer
  nnet3_layer_plan *layers;
  nnet3_term_plan *terms;
  int64_t *saved_rows;  // for each node, the list of the rows that are its next history
  int64_t loaded_slots, saved_slots;  // the lists of the jobs' rows in their blocks, or -1
  speech_list layout;                 // used only on the host
  speech_list indexes;                // copied to the device in one piece
} nnet3_plan;

// Fills in a plan that has its network and jobs, and sets the jobs' output rows. The outputs are in
// the order of the jobs' pieces.
void cmx_nnet3_plan(nnet3_plan *plan);

// Sets each layer's last time after the call, for a job of the group.
void cmx_nnet3_get_last_times(const nnet3_plan *plan, int64_t group, const nnet3_job *job,
                              int64_t *computed);

void cmx_nnet3_free_plan(nnet3_plan *plan);

// Carries out the plan. `input` is on the host or the device, and has the jobs' features and
// i-vectors. *output is a new matrix, or `{0}` on failure.
void cmx_nnet3_forward(nnet3_plan *plan, CuDevice device, CuMatrix input, CuMatrix *output);

// Returns a zeroed array for the caller to free, or NULL if the plan has failed.
void *cmx_nnet3_plan_array(nnet3_plan *plan, int64_t count, size_t size);

static inline int64_t nnet3_history_rows(const nnet3_plan *plan, const nnet3_node *node) {
  return plan->loads_state ? node->history * plan->job_count : 0;
}

static inline int32_t *nnet3_list(const speech_list *array, int64_t offset) {
  return (int32_t *)array->items + offset;
}

#define nnet3_advance_fail(status, ...) CuError_Report(status, "CuNnet3Stream_Advance", __VA_ARGS__)
