// Plans a call on the host, so that the device needs only one copy of all the indexes.
#include "speech/nnet3/plan.h"

#include <stdlib.h>
#include <string.h>

// A row's index is an int32, and the history may come before the new rows.
static const int64_t kMaxRows = INT32_MAX / 2;

static void run_out_of_memory(nnet3_plan *p) {
  SPEECH_RUN(p, nnet3_advance_fail(kCuErrorOutOfMemory, "the host has no memory"));
}

void *cmx_nnet3_plan_array(nnet3_plan *p, int64_t count, size_t size) {
  void *array = p->status == kCuOk ? cmx_speech_realloc(NULL, count, size) : NULL;
  if (array == NULL) return run_out_of_memory(p), NULL;
  return memset(array, 0, (size_t)count * size);
}

static void check_rows(nnet3_plan *p, int64_t rows) {
  if (rows > kMaxRows)
    SPEECH_RUN(p, nnet3_advance_fail(kCuErrorOutOfMemory, "a layer would have over 2^30 rows"));
}

// Adds an uninitialised list to one of the plan's arrays. Returns false if the plan has failed.
static bool add_list(nnet3_plan *p, speech_list *array, int64_t count, int64_t *offset) {
  *offset = array->count;
  check_rows(p, count);
  if (p->status == kCuOk && cmx_speech_extend(array, count, sizeof(int32_t)) == NULL)
    run_out_of_memory(p);
  return p->status == kCuOk;
}

static nnet3_run *run_of(const nnet3_plan *p, int64_t layer, int64_t group) {
  return &p->runs[group * p->net->layer_count + layer];
}

static nnet3_job *first_job_of(const nnet3_plan *p, int64_t group) {
  return &p->jobs[p->groups[group].first];
}

// ---- The rows that each layer computes ----

static void find_runs(nnet3_plan *p, int64_t g, nnet3_span *spans) {
  const nnet3_network *net = p->net;
  const nnet3_job *job = first_job_of(p, g);
  const nnet3_utterance *u = &job->utterance;
  cmx_nnet3_find_spans(net, u, spans);
  *run_of(p, 0, g) = (nnet3_run){spans[0], u->frames + u->context_after - job->input_rows,
                                 .count = job->input_rows};
  for (int64_t i = 1; i < net->layer_count; i++) {
    const int64_t step = net->layers[i].step;
    nnet3_run run = {spans[i], .start = spans[i].first};
    if (job->computed != NULL) run.start = job->computed[i] + step;
    run.span.last = speech_max(run.span.last, run.start - step);
    run.count = nnet3_divide(run.span.last - run.start + step, step);
    run.earlier = nnet3_divide(run.start - run.span.first, step);
    *run_of(p, i, g) = run;
  }
}

// An utterance has warmed up once every node has more rows than its history. After that the plan
// no longer depends on where the utterance began.
static int64_t count_frames_after_warm_up(const nnet3_plan *p, int64_t g) {
  const nnet3_network *net = p->net;
  int64_t frames = INT64_MAX;
  for (const nnet3_node *node = net->nodes; node < net->nodes + net->node_count; node++) {
    const nnet3_run *run = run_of(p, node->layer, g);
    const int64_t rows = node->layer == 0 ? run->start : run->earlier;
    frames = speech_min(frames, (rows - node->history - 1) * net->layers[node->layer].step);
  }
  return frames;
}

static bool keeps_pace(const nnet3_plan *p, int64_t g, const nnet3_job *job) {
  const nnet3_job *first = first_job_of(p, g);
  const nnet3_utterance *a = &first->utterance, *b = &job->utterance;
  const int64_t shift = b->frames - a->frames;
  if (job->piece != job[-1].piece + 1 || job->input_rows != first->input_rows ||
      (job->computed == NULL) != (first->computed == NULL) ||
      a->context_before != b->context_before || a->context_after != b->context_after ||
      a->has_ended != b->has_ended || a->is_xvector != b->is_xvector)
    return false;
  return shift == 0 || (shift % p->net->period == 0 &&
                        p->groups[g].frames_after_warm_up >= speech_max(0, -shift));
}

static void find_groups(nnet3_plan *p, nnet3_span *spans) {
  for (int64_t j = 0, g = -1; j < p->job_count; j++) {
    if (g < 0 || !keeps_pace(p, g, &p->jobs[j])) {
      p->groups[g = p->group_count++].first = j;
      find_runs(p, g, spans);
      p->groups[g].frames_after_warm_up = count_frames_after_warm_up(p, g);
    }
    p->groups[g].job_count++;
    p->jobs[j].output_rows = run_of(p, p->net->layer_count - 1, g)->count;
  }
}

void cmx_nnet3_get_last_times(const nnet3_plan *p, int64_t group, const nnet3_job *job,
                              int64_t *computed) {
  const int64_t shift = job->utterance.frames - first_job_of(p, group)->utterance.frames;
  for (int64_t i = 0; i < p->net->layer_count; i++)
    computed[i] = run_of(p, i, group)->span.last + shift;
}

static int compare_pieces(const void *first, const void *second) {
  const nnet3_job *const *a = first, *const *b = second;
  return ((*a)->piece > (*b)->piece) - ((*a)->piece < (*b)->piece);
}

static void place_outputs(nnet3_plan *p) {
  nnet3_job **order = cmx_nnet3_plan_array(p, p->job_count, sizeof(nnet3_job *));
  if (order == NULL) return;
  for (int64_t j = 0; j < p->job_count; j++) order[j] = &p->jobs[j];
  qsort(order, (size_t)p->job_count, sizeof(nnet3_job *), compare_pieces);
  for (int64_t j = 0, row = 0; j < p->job_count; row += order[j++]->output_rows)
    order[j]->output_row = row;
  free(order);
}

// Decides where each job's new rows of layer i go. The input and the output are ordered by stream,
// as the caller has them.
static void lay_out(nnet3_plan *p, int64_t i) {
  nnet3_layer_plan *layer = &p->layers[i];
  for (int64_t g = 0; g < p->group_count; g++) {
    nnet3_run *run = run_of(p, i, g);
    if (!add_list(p, &p->layout, run->count, &run->rows)) return;
    layer->rows += run->count * p->groups[g].job_count;
    layer->times = speech_max(layer->times, run->count);
  }
  check_rows(p, layer->rows);
  if (!add_list(p, &p->layout, layer->times + 1, &layer->time_ends)) return;
  // This is a counting sort. Each entry starts as the first row of its time, and advances to the
  // end.
  int32_t *next = nnet3_list(&p->layout, layer->time_ends);
  memset(next, 0, (size_t)(layer->times + 1) * sizeof *next);
  for (int64_t g = 0; g < p->group_count; g++)
    next[run_of(p, i, g)->count] += (int32_t)p->groups[g].job_count;
  for (int64_t k = 0, row = 0, running = p->job_count; k < layer->times; k++, row += running)
    running -= next[k], next[k] = (int32_t)row;

  const bool is_by_stream = i == 0 || i == p->net->layer_count - 1;
  for (int64_t g = 0; g < p->group_count; g++) {
    nnet3_run *run = run_of(p, i, g);
    const int64_t first = i == 0 ? first_job_of(p, g)->input_row : first_job_of(p, g)->output_row;
    int32_t *rows = nnet3_list(&p->layout, run->rows);
    run->spacing = is_by_stream ? run->count : 1;
    for (int64_t k = 0; k < run->count; k++) {
      rows[k] = is_by_stream ? (int32_t)(first + k) : next[k];
      if (!is_by_stream) next[k] += (int32_t)p->groups[g].job_count;
    }
  }
}

// ---- The rows that each term reads ----

// The rows of a node for the first job of a group. A position counts them from the first new row,
// so that the history has negative positions.
typedef struct {
  int64_t start, step;
  nnet3_span defined, stored;  // positions; between the two, the input's edges are repeated
  const int32_t *new_rows;
  int64_t spacing, history_rows, job, job_count;
} source_rows;

// A row for each job of a group.
typedef struct {
  int64_t first, spacing;
} spaced_rows;

static void write_rows(int32_t *list, spaced_rows places, spaced_rows rows, int64_t jobs) {
  for (int64_t j = 0; j < jobs; j++)
    list[places.first + j * places.spacing] = (int32_t)(rows.first + j * rows.spacing);
}

static inline source_rows rows_of(const nnet3_plan *p, int64_t source, int64_t g) {
  const nnet3_node *node = &p->net->nodes[source];
  const nnet3_run *run = run_of(p, node->layer, g);
  const int64_t step = p->net->layers[node->layer].step;
  source_rows s = {run->start,
                   step,
                   .defined = {-run->earlier, run->count - 1},
                   .new_rows = nnet3_list(&p->layout, run->rows),
                   .spacing = run->spacing,
                   .history_rows = nnet3_history_rows(p, node),
                   .job = p->groups[g].first,
                   .job_count = p->job_count};
  s.stored = s.defined;
  if (source == kNnet3InputNode) {
    s.defined = (nnet3_span){run->span.first - run->start, run->span.last - run->start};
    s.stored.first = -first_job_of(p, g)->utterance.context_before - run->start;
  }
  return s;
}

static spaced_rows stored_rows(const source_rows *s, int64_t position) {
  if (position < 0) return (spaced_rows){s->history_rows + position * s->job_count + s->job, 1};
  return (spaced_rows){s->history_rows + s->new_rows[position], s->spacing};
}

static spaced_rows rows_at(const source_rows *s, int64_t position) {
  if (position < s->defined.first || position > s->defined.last) return (spaced_rows){-1, 0};
  return stored_rows(s, speech_max(speech_min(position, s->stored.last), s->stored.first));
}

static int64_t position_at(const source_rows *s, int64_t time) {
  return nnet3_divide(time - s->start, s->step);
}

static void plan_term(nnet3_plan *p, int64_t layer, const nnet3_term *t, nnet3_term_plan *plan) {
  const nnet3_network *net = p->net;
  const int64_t step = net->layers[layer].step,
                ratio = step / net->layers[net->nodes[t->source].layer].step;
  plan->count = p->layers[layer].rows;
  if (!add_list(p, &p->indexes, plan->count, &plan->list)) return;
  int32_t *list = nnet3_list(&p->indexes, plan->list);
  for (int64_t g = 0; g < p->group_count; g++) {
    const nnet3_run *run = run_of(p, layer, g);
    const int32_t *rows = nnet3_list(&p->layout, run->rows);
    source_rows s = rows_of(p, t->source, g);
    const int64_t first = position_at(&s, nnet3_source_time(t, run->start));
    // A GPU waits for this loop, so the usual case is kept short.
    const bool is_usual =
        t->round == 1 && first >= speech_max(s.stored.first, s.defined.first) &&
        first + (run->count - 1) * ratio <= speech_min(s.stored.last, s.defined.last);
    if (t->is_ivector) s.defined = (nnet3_span){INT64_MIN, INT64_MAX};
    for (int64_t k = 0; k < run->count; k++) {
      write_rows(list, (spaced_rows){rows[k], run->spacing},
                 is_usual
                     ? stored_rows(&s, first + k * ratio)
                     : rows_at(&s, position_at(&s, nnet3_source_time(t, run->start + k * step))),
                 p->groups[g].job_count);
    }
  }
}

// Returns the multiples of the term's period that its source has in the windows of these times.
static nnet3_span window_of(const nnet3_term *t, const nnet3_run *source, int64_t first,
                            int64_t last) {
  first = speech_max(nnet3_source_time(t, first) - t->left, source->span.first);
  last = speech_min(nnet3_source_time(t, last) + t->right, source->span.last);
  return (nnet3_span){nnet3_round_up(first, t->period), nnet3_round_down(last, t->period)};
}

// The rows of a window must be adjacent, so the list is ordered by stream.
static void plan_windows(nnet3_plan *p, int64_t layer, const nnet3_term *t, nnet3_term_plan *plan) {
  const int64_t step = p->net->layers[layer].step;
  if (!add_list(p, &p->indexes, 2 * p->layers[layer].rows, &plan->windows)) return;
  plan->list = p->indexes.count;
  for (int64_t g = 0; g < p->group_count; g++) {
    const nnet3_run *run = run_of(p, layer, g),
                    *source = run_of(p, p->net->nodes[t->source].layer, g);
    if (run->count == 0) continue;
    const nnet3_span all = window_of(t, source, run->start, run->span.last);
    const int64_t count = speech_max((all.last - all.first) / t->period + 1, 0),
                  jobs = p->groups[g].job_count;
    int64_t list;
    if (!add_list(p, &p->indexes, count * jobs, &list)) return;
    const source_rows s = rows_of(p, t->source, g);
    int32_t *indexes = nnet3_list(&p->indexes, 0);
    for (int64_t k = 0; k < count; k++)
      write_rows(indexes, (spaced_rows){list + k, count},
                 rows_at(&s, position_at(&s, all.first + k * t->period)), jobs);
    for (int64_t k = 0, time = run->start; k < run->count; k++, time += step) {
      const nnet3_span own = window_of(t, source, time, time);
      const int64_t range = plan->windows + 2 * (int64_t)*nnet3_list(&p->layout, run->rows + k),
                    first = plan->count + (own.first - all.first) / t->period,
                    end = speech_max(plan->count + (own.last - all.first) / t->period + 1, first);
      write_rows(indexes, (spaced_rows){range, 2 * run->spacing}, (spaced_rows){first, count},
                 jobs);
      write_rows(indexes, (spaced_rows){range + 1, 2 * run->spacing}, (spaced_rows){end, count},
                 jobs);
    }
    plan->count += count * jobs;
  }
}

// ---- The streams' states ----

static void plan_history(nnet3_plan *p, int64_t node) {
  const int64_t history = p->net->nodes[node].history;
  if (!add_list(p, &p->indexes, history * p->job_count, &p->saved_rows[node])) return;
  int32_t *list = nnet3_list(&p->indexes, p->saved_rows[node]);
  for (int64_t g = 0; g < p->group_count && history > 0; g++) {
    source_rows s = rows_of(p, node, g);
    s.defined = s.stored;
    for (int64_t k = 0; k < history; k++) {
      write_rows(list, (spaced_rows){k * p->job_count + s.job, 1},
                 rows_at(&s, s.stored.last + 1 - history + k), p->groups[g].job_count);
    }
  }
}

static void plan_slots(nnet3_plan *p) {
  add_list(p, &p->indexes, p->job_count, &p->loaded_slots);
  if (!add_list(p, &p->indexes, p->job_count, &p->saved_slots)) return;
  for (int64_t j = 0; j < p->job_count; j++) {
    const nnet3_job *job = &p->jobs[j];
    *nnet3_list(&p->indexes, p->loaded_slots + j) = job->computed != NULL ? job->slot.row : -1;
    *nnet3_list(&p->indexes, p->saved_slots + j) = job->utterance.has_ended ? -1 : job->slot.row;
    p->loads_state |= job->computed != NULL, p->saves_state |= !job->utterance.has_ended;
  }
}

void cmx_nnet3_plan(nnet3_plan *p) {
  const nnet3_network *net = p->net;
  p->groups = cmx_nnet3_plan_array(p, p->job_count, sizeof *p->groups);
  p->layers = cmx_nnet3_plan_array(p, net->layer_count, sizeof *p->layers);
  p->terms = cmx_nnet3_plan_array(p, net->term_count, sizeof *p->terms);
  p->saved_rows = cmx_nnet3_plan_array(p, net->node_count, sizeof *p->saved_rows);
  nnet3_span *spans = cmx_nnet3_plan_array(p, 2 * net->layer_count, sizeof *spans);
  if (spans == NULL) return;
  // Not cleared: there is room for a group for each job, but many jobs may share one.
  p->runs = cmx_speech_realloc(NULL, net->layer_count * p->job_count, sizeof *p->runs);
  p->runs != NULL ? find_groups(p, spans) : run_out_of_memory(p);
  free(spans);
  place_outputs(p);
  plan_slots(p);

  for (int64_t i = 0; i < net->layer_count && p->status == kCuOk; i++) {
    const nnet3_layer *layer = &net->layers[i];
    lay_out(p, i);
    for (int64_t t = layer->first_term; t < layer->end_term; t++) {
      if (net->terms[t].source == kNnet3Constant) continue;
      (net->terms[t].period > 0 ? plan_windows : plan_term)(p, i, &net->terms[t], &p->terms[t]);
    }
    for (int64_t node = layer->first_node; node < layer->end_node && p->saves_state; node++)
      plan_history(p, node);
  }
}

void cmx_nnet3_free_plan(nnet3_plan *p) {
  free(p->groups), free(p->runs), free(p->layers), free(p->terms), free(p->saved_rows);
  free(p->layout.items), free(p->indexes.items);
}
