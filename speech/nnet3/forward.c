// Carries out a plan. The number of calls depends on the model, and on the length of the pieces if
// it is recurrent, but hardly on the number of streams.
#include <stdlib.h>

#include "speech/nnet3/plan.h"

// A GPU sorts the indexes of a longer scatter, which is slow.
enum { kMaxScatterRows = 512 };

typedef struct {
  nnet3_plan *plan;
  CuDevice device;
  CuMatrix indexes;    // the plan's, in one row on the device
  CuMatrix states;     // a row for each job
  CuMatrix *outputs;   // for each node that owns a matrix
  CuMatrix *inputs;    // for each term, the rows that it reads
  CuMatrix *gathered;  // for each term, the memory of those rows if they are not a view
} pass;

// Some of a layer's new rows.
typedef struct {
  int64_t first, count;
} row_range;

#define RUN(f, call) SPEECH_RUN((f)->plan, call)

static void create(pass *f, CuMatrix *m, int64_t rows, int64_t cols) {
  RUN(f, CuMatrix_InitOn(m, rows, cols, kCuFloat, f->device, kCuUndefined | kCuStrideEqualNumCols));
}

static CuVector device_list(const pass *f, int64_t list, int64_t count) {
  return CuVector_Range(CuMatrix_Row(f->indexes, 0), list, count);
}

// ---- Terms ----

// Returns the distance between the rows in a list, or 0 if no view can select them.
static int64_t even_spacing(const int32_t *rows, int64_t count) {
  if (count == 0 || rows[0] < 0) return 0;
  const int64_t spacing = count > 1 ? rows[1] - (int64_t)rows[0] : 1;
  for (int64_t i = 2; i < count && spacing > 0; i++) {
    if (rows[i] != rows[0] + i * spacing) return 0;
  }
  return speech_max(spacing, 0);
}

// Sets f->inputs[term] to what the term reads for these rows of its node.
static void select_rows(pass *f, const nnet3_node *node, int64_t term, row_range rows) {
  const nnet3_term *t = &f->plan->net->terms[term];
  if (t->source == kNnet3Constant || f->plan->status != kCuOk) return;
  if (t->period > 0) rows = (row_range){0, f->plan->terms[term].count};
  const int64_t list = f->plan->terms[term].list + rows.first;
  const int32_t *wanted = nnet3_list(&f->plan->indexes, list);
  const int64_t spacing = even_spacing(wanted, rows.count);
  const bool is_split = t->height > 0 || (node->component != NULL &&
                                          node->component->type->input == kNnet3Neighbours);
  const CuMatrix source = CuMatrix_ColRange(f->outputs[t->source], t->from_col, t->cols);
  if (spacing == 1 || (spacing > 1 && !is_split)) {
    const CuMatrix range = CuMatrix_RowRange(source, wanted[0], (rows.count - 1) * spacing + 1);
    f->inputs[term] = CuMatrix_EveryNthRow(range, spacing);
    return;
  }
  create(f, &f->gathered[term], rows.count, t->cols);
  RUN(f, CuMatrix_CopyRows(f->gathered[term], source, device_list(f, list, rows.count)));
  f->inputs[term] = f->gathered[term];
}

static CuStatus add_term(CuMatrix sum, const nnet3_term *t, CuMatrix x) {
  if (t->height > 0) {
    CuConv1dOptions options = t->convolution;
    options.sequences = x.rows;
    return CuMatrix_AddConv1d(nnet3_split_rows(sum, sum.cols / t->weights.rows), t->scale,
                              nnet3_split_rows(x, t->height), t->weights, t->accumulates, &options);
  }
  if (t->weights.rows > 0)
    return CuMatrix_AddMatWeights(sum, t->scale, x, t->weights, t->accumulates);
  const CuMatrix to = CuMatrix_ColRange(sum, t->to_col, t->cols);
  if (t->source == kNnet3Constant)
    return (t->accumulates ? CuMatrix_Add : CuMatrix_Set)(to, t->scale);
  if (t->accumulates) return CuMatrix_AddMat(to, t->scale, x, kCuNoTrans);
  SPEECH_TRY(CuMatrix_CopyFromMat(to, x, kCuNoTrans));
  return t->scale == 1 ? kCuOk : CuMatrix_Scale(to, t->scale);
}

// ---- Nodes ----

static CuStatus apply(const pass *f, const nnet3_node *node, CuMatrix y, CuMatrix *x,
                      int64_t count) {
  const nnet3_component *c = node->component;
  if (c == NULL || c->type->apply == NULL) return kCuOk;
  for (int64_t i = 0; i < count; i++) x[i] = nnet3_split_rows(x[i], c->blocks);
  nnet3_call call = {.component = c, .y = nnet3_split_rows(y, c->blocks), .x = x};
  if (c->type->input == kNnet3Window) {
    const int64_t list = f->plan->terms[node->first_term].windows;
    call.windows = CuMatrix_Reshape(CuMatrix_ColRange(f->indexes, list, 2 * y.rows), y.rows, 2);
  }
  c->type->apply(&call);
  return call.status;
}

static void compute_node(pass *f, const nnet3_node *node, row_range rows) {
  const nnet3_network *net = f->plan->net;
  const int64_t history = nnet3_history_rows(f->plan, &net->nodes[node->owner]);
  const CuMatrix y = CuMatrix_RowRange(f->outputs[node->owner], history + rows.first, rows.count);
  for (int64_t t = node->first_term; t < node->end_term; t++) select_rows(f, node, t, rows);

  const nnet3_input_form form = node->component ? node->component->type->input : kNnet3InPlace;
  if (form == kNnet3Neighbours || form == kNnet3Window) {
    RUN(f, apply(f, node, y, &f->inputs[node->first_term], node->end_term - node->first_term));
  } else {
    CuMatrix separate = {0};
    if (!nnet3_works_in_place(node)) create(f, &separate, rows.count, node->sum_dim);
    CuMatrix sum = nnet3_works_in_place(node) ? y : separate;
    for (int64_t t = node->first_term; t < node->end_term; t++)
      RUN(f, add_term(sum, &net->terms[t], f->inputs[t]));
    RUN(f, apply(f, node, y, &sum, 1));
    CuMatrix_Free(&separate);
  }
  for (int64_t t = node->first_term; t < node->end_term; t++) CuMatrix_Free(&f->gathered[t]);
}

// ---- The streams' states ----

// Returns the kth row of a node's history in every job's state.
static CuMatrix history_in_states(const pass *f, const nnet3_node *node, int64_t k) {
  return CuMatrix_ColRange(f->states, node->history_col + k * node->dim, node->dim);
}

static void load_history(pass *f, int64_t index) {
  const nnet3_node *node = &f->plan->net->nodes[index];
  const int64_t jobs = f->plan->job_count;
  for (int64_t k = 0; k < node->history && f->plan->loads_state; k++) {
    RUN(f, CuMatrix_CopyFromMat(CuMatrix_RowRange(f->outputs[index], k * jobs, jobs),
                                history_in_states(f, node, k), kCuNoTrans));
  }
}

static void save_history(pass *f, int64_t index) {
  const nnet3_node *node = &f->plan->net->nodes[index];
  const int64_t jobs = f->plan->job_count;
  for (int64_t k = 0; k < node->history && f->plan->saves_state; k++) {
    RUN(f, CuMatrix_CopyRows(history_in_states(f, node, k), f->outputs[index],
                             device_list(f, f->plan->saved_rows[index] + k * jobs, jobs)));
  }
}

// Copies f->states from or to the blocks, for one run of jobs that share a block at a time.
static void transfer_states(pass *f, bool is_saving) {
  const nnet3_plan *p = f->plan;
  const int64_t slots = is_saving ? p->saved_slots : p->loaded_slots;
  for (int64_t first = 0, count; first < p->job_count && p->status == kCuOk; first += count) {
    const nnet3_state_block *block = p->jobs[first].slot.block;
    const int64_t limit = speech_min(p->job_count - first, is_saving ? kMaxScatterRows : INT32_MAX);
    for (count = 1; count < limit && p->jobs[first + count].slot.block == block;) count++;
    if (block == NULL) continue;
    const CuMatrix states = CuMatrix_RowRange(f->states, first, count);
    const CuVector rows = device_list(f, slots + first, count);
    RUN(f, is_saving ? CuMatrix_CopyToRows(block->rows, states, rows)
                     : CuMatrix_CopyRows(states, block->rows, rows));
  }
}

// ---- Layers ----

// A recurrence computes as many times at once as its shortest delay allows.
static void compute_layer(pass *f, int64_t index) {
  const nnet3_network *net = f->plan->net;
  const nnet3_layer *layer = &net->layers[index];
  const nnet3_layer_plan *plan = &f->plan->layers[index];
  const int32_t *ends = nnet3_list(&f->plan->layout, plan->time_ends);
  const int64_t at_once = layer->direction == 0 ? plan->times : layer->delay / layer->step;
  for (int64_t done = 0; done < plan->times; done += at_once) {
    const int64_t count = speech_min(at_once, plan->times - done),
                  time = layer->direction < 0 ? plan->times - done - count : done,
                  first = time == 0 ? 0 : ends[time - 1],
                  end = layer->direction == 0 ? plan->rows : ends[time + count - 1];
    for (int64_t i = layer->first_node; i < layer->end_node && f->plan->status == kCuOk; i++)
      compute_node(f, &net->nodes[i], (row_range){first, end - first});
  }
}

static void free_finished(pass *f, int64_t index) {
  const nnet3_network *net = f->plan->net;
  const nnet3_layer *layer = &net->layers[index];
  for (const nnet3_term *t = net->terms + layer->first_term; t < net->terms + layer->end_term;
       t++) {
    if (t->source != kNnet3Constant && net->nodes[t->source].last_reader == index)
      CuMatrix_Free(&f->outputs[t->source]);
  }
}

static void run_layer(pass *f, int64_t index, CuMatrix input) {
  const nnet3_network *net = f->plan->net;
  const nnet3_layer *layer = &net->layers[index];
  const int64_t rows = f->plan->layers[index].rows;
  for (int64_t i = layer->first_node; i < layer->end_node; i++) {
    const nnet3_node *node = &net->nodes[i];
    if (node->owner != i) continue;
    create(f, &f->outputs[i], nnet3_history_rows(f->plan, node) + rows, node->dim);
    load_history(f, i);
  }
  if (index == 0) {
    const CuMatrix all = f->outputs[kNnet3InputNode];
    RUN(f, CuMatrix_CopyFromMat(CuMatrix_RowRange(all, all.rows - rows, rows), input, kCuNoTrans));
  } else {
    compute_layer(f, index);
  }
  for (int64_t i = layer->first_node; i < layer->end_node; i++) save_history(f, i);
  free_finished(f, index);
}

static void run_layers(pass *f, CuMatrix input) {
  nnet3_plan *p = f->plan;
  const int64_t count = p->indexes.count;
  RUN(f, CuMatrix_InitOn(&f->indexes, 1, count, kCuInt32, f->device, kCuUndefined));
  RUN(f, CuMatrix_CopyFromMat(
             f->indexes, CuMatrix_WrapConst(p->indexes.items, 1, count, count, kCuInt32, kCuHost),
             kCuNoTrans));
  if (p->loads_state || p->saves_state) create(f, &f->states, p->job_count, p->net->state_dim);
  if (p->loads_state) transfer_states(f, false);
  for (int64_t i = 0; i < p->net->layer_count && p->status == kCuOk; i++) run_layer(f, i, input);
  if (p->saves_state) transfer_states(f, true);
  CuMatrix_Free(&f->indexes), CuMatrix_Free(&f->states);
}

void cmx_nnet3_forward(nnet3_plan *plan, CuDevice device, CuMatrix input, CuMatrix *output) {
  const int64_t nodes = plan->net->node_count, terms = plan->net->term_count;
  *output = (CuMatrix){0};
  CuMatrix *matrices = cmx_nnet3_plan_array(plan, nodes + 2 * terms, sizeof *matrices);
  if (matrices == NULL) return;
  pass f = {plan, device, .outputs = matrices, .inputs = matrices + nodes,
            .gathered = matrices + nodes + terms};
  if ((plan->status = CuDefer_Begin()) == kCuOk) {
    run_layers(&f, input);
    const CuStatus ended = CuDefer_End();
    SPEECH_RUN(plan, ended);
  }
  if (plan->status == kCuOk) CuMatrix_Swap(output, &f.outputs[nodes - 1]);
  for (int64_t i = 0; i < nodes; i++) CuMatrix_Free(&f.outputs[i]);
  free(matrices);
}
