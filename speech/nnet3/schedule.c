// Puts a graph's nodes in the order in which they are computed, and groups them into layers.
#include <stdlib.h>
#include <string.h>

#include "speech/nnet3/graph.h"

// What is known about a vertex's place in the order.
typedef struct {
  int64_t vertex;
  int64_t group;  // its strongly connected component, counted from the input
  int64_t rank;   // its place among the vertices that it reads without a delay
  bool is_recurrent;
  int64_t readers, next;            // `next` is the vertex that works in place on its output, or 0
  int64_t chain_group, chain_rank;  // those of the last vertex of its chain
} place;

#define FOR_EACH_TERM(t, g, vertex)                                                   \
  for (nnet3_term *t = nnet3_term_at(g, nnet3_vertex_at(g, vertex)->node.first_term); \
       t < nnet3_term_at(g, nnet3_vertex_at(g, vertex)->node.end_term); t++)

static void refuse(nnet3_graph *g, int64_t vertex, const char *format) {
  const char *name = nnet3_vertex_at(g, vertex)->name;
  cmx_speech_load_fail(g->loader, kCuErrorUnsupported, "the node %.*s %s", (int)strcspn(name, " "),
                       name, format);
}

static bool is_delayed(const nnet3_term *t) { return t->is_optional && t->before != 0; }

// ---- Strongly connected components ----

typedef struct {
  int64_t index, low, component;     // as in Tarjan's algorithm; all count from 1
  int64_t parent, next_term, below;  // the path back to the root, and the stack
} search_node;

// Numbers the components so that sources come before their readers. This is Tarjan's algorithm,
// without recursion. Returns a temporary resource, or NULL if the loader has failed.
static search_node *find_components(nnet3_graph *g, bool follows_delays) {
  const int64_t count = g->vertices.count;
  search_node *nodes = cmx_speech_load_temporary(g->loader, (size_t)count * sizeof *nodes, NULL);
  int64_t visited = 0, components = 0, top = -1;
  for (int64_t root = 0; root < count && nodes != NULL; root++) {
    if (nodes[root].index > 0) continue;
    nodes[root].parent = -1;
    for (int64_t v = root; v >= 0;) {
      search_node *n = &nodes[v];
      const nnet3_node *node = &nnet3_vertex_at(g, v)->node;
      if (n->index == 0)
        n->index = n->low = ++visited, n->next_term = node->first_term, n->below = top, top = v;
      if (n->next_term < node->end_term) {
        const nnet3_term *t = nnet3_term_at(g, n->next_term++);
        if (t->source == kNnet3Constant || (is_delayed(t) && !follows_delays)) continue;
        search_node *source = &nodes[t->source];
        if (source->index == 0)
          source->parent = v, v = t->source;
        else if (source->component == 0)
          n->low = speech_min(n->low, source->index);
        continue;
      }
      components += n->low == n->index;
      for (; n->low == n->index && n->component == 0; top = nodes[top].below)
        nodes[top].component = components;
      v = n->parent;
      if (v >= 0) nodes[v].low = speech_min(nodes[v].low, n->low);
    }
  }
  return nodes;
}

// Returns each vertex's place, as a temporary resource, or NULL if the loader has failed.
static place *find_places(nnet3_graph *g) {
  const search_node *groups = find_components(g, true), *ranks = find_components(g, false);
  place *places =
      cmx_speech_load_temporary(g->loader, (size_t)g->vertices.count * sizeof *places, NULL);
  if (groups == NULL || ranks == NULL || places == NULL) return NULL;
  for (int64_t v = 0; v < g->vertices.count; v++) {
    place *p = &places[v];
    p->vertex = v, p->group = groups[v].component, p->rank = ranks[v].component;
    bool sums_outside = false;
    FOR_EACH_TERM(t, g, v) {
      if (t->source != kNnet3Constant) places[t->source].readers++;
      if (t->source == kNnet3Constant || groups[t->source].component != p->group) {
        sums_outside |= t->is_optional;
        continue;
      }
      p->is_recurrent = true;
      if (t->round > 1 || t->period > 0 || (!is_delayed(t) && t->before != 0) ||
          (!is_delayed(t) && ranks[t->source].component == p->rank))
        refuse(g, v,
               "is recurrent, but not through IfDefined(Offset(...)), which is not supported");
    }
    // Each term of the Sum is defined by itself, which is right only if they exist together.
    if (sums_outside && nnet3_vertex_at(g, v)->has_optional_sum)
      refuse(g, v, "has a Sum within an IfDefined, which is supported only in a recurrence");
  }
  return g->loader->status == kCuOk ? places : NULL;
}

// ---- Optimisations ----

// A recurrence runs a few frames at a time. This moves the products that do not depend on it into a
// node before it, which runs all the frames at once.
static void hoist_products(nnet3_graph *g, const place *places, int64_t v) {
  const nnet3_node node = nnet3_vertex_at(g, v)->node;
  if (!places[v].is_recurrent || nnet3_term_at(g, node.first_term)->weights.rows == 0) return;
  int64_t first_term = 0;
  for (int is_inside = 0; is_inside <= 1; is_inside++) {
    first_term = g->terms.count;
    if (is_inside) nnet3_add_term(g, nnet3_whole(g->vertices.count - 1, node.sum_dim));
    for (int64_t i = node.first_term; i < node.end_term; i++) {
      nnet3_term t = *nnet3_term_at(g, i);
      t.accumulates = g->terms.count > first_term;
      if ((places[t.source].group == places[v].group) == is_inside) nnet3_add_term(g, t);
    }
    if (g->terms.count == first_term) return;
    if (!is_inside) cmx_nnet3_add_sum(g, nnet3_vertex_at(g, v)->name, first_term, node.sum_dim);
  }
  nnet3_vertex_at(g, v)->node.first_term = first_term;
  nnet3_vertex_at(g, v)->node.end_term = g->terms.count;
}

// Lets a vertex work in place on a source that nothing else reads. Deferred calls then fuse a
// product with the ReLU, batch norm and bypass after it.
static void find_chain(nnet3_graph *g, place *places, int64_t v) {
  const nnet3_node *node = &nnet3_vertex_at(g, v)->node;
  if (!nnet3_works_in_place(node)) return;
  FOR_EACH_TERM(t, g, v) {
    if (t->source <= kNnet3InputNode || t->weights.rows > 0 || t->is_optional || t->before != 0 ||
        t->round != 1 || t->scale != 1 || t->cols != node->dim)
      continue;
    place *source = &places[t->source];
    if (source->readers > 1 || nnet3_vertex_at(g, t->source)->node.dim != node->dim) continue;
    if (source->group != places[v].group && (source->is_recurrent || places[v].is_recurrent))
      continue;
    source->next = v;
    return;
  }
}

// ---- The order ----

static int compare_places(const void *first, const void *second) {
  const place *a = first, *b = second;
  const int64_t differences[] = {a->chain_group - b->chain_group, a->chain_rank - b->chain_rank,
                                 a->rank - b->rank};
  for (int i = 0; i < SPEECH_COUNT(differences); i++) {
    if (differences[i] != 0) return differences[i] < 0 ? -1 : 1;
  }
  return 0;
}

// Returns a sorted copy of the places, in which each chain stands where its last vertex must.
static place *sort_places(nnet3_graph *g, place *places) {
  const size_t count = (size_t)g->vertices.count;
  place *order = cmx_speech_load_temporary(g->loader, count * sizeof *order, NULL);
  if (order == NULL) return NULL;
  qsort(memcpy(order, places, count * sizeof *order), count, sizeof *order, compare_places);
  for (place *p = order + count; p-- > order;) {  // by rank, so `next` is done first
    p->chain_group = p->next > 0 ? places[p->next].chain_group : p->group;
    p->chain_rank = p->next > 0 ? places[p->next].chain_rank : p->rank;
    places[p->vertex] = *p;
  }
  qsort(order, count, sizeof *order, compare_places);
  return order;
}

static void check_constant(nnet3_graph *g, const place *p) {
  nnet3_vertex *v = nnet3_vertex_at(g, p->vertex);
  v->is_constant = p->vertex != kNnet3InputNode && !p->is_recurrent;
  FOR_EACH_TERM(t, g, p->vertex) {
    if (t->source != kNnet3Constant && !t->is_ivector)
      v->is_constant &= nnet3_vertex_at(g, t->source)->is_constant;
  }
  if (v->must_be_constant && !v->is_constant)
    refuse(g, p->vertex, "changes with time, but ReplaceIndex is supported only for the i-vector");
}

static void add_node(nnet3_graph *g, nnet3_network *net, const place *p, bool continues_chain) {
  nnet3_node node = nnet3_vertex_at(g, p->vertex)->node;
  node.first_term = net->term_count, node.layer = net->layer_count - 1;
  FOR_EACH_TERM(t, g, p->vertex) {
    if (continues_chain && t->source == p[-1].vertex) continue;
    net->terms[net->term_count] = *t;
    net->terms[net->term_count++].accumulates |= continues_chain;
  }
  node.end_term = net->term_count;
  net->nodes[net->node_count++] = node;
  net->layers[node.layer].end_node = net->node_count;
  net->layers[node.layer].end_term = net->term_count;
}

// Gives the terms their sources' new numbers, and finds each recurrence's direction and delay.
static void link_node(nnet3_graph *g, nnet3_network *net, const place *order, int64_t index,
                      const int64_t *numbers) {
  nnet3_node *node = &net->nodes[index];
  nnet3_layer *layer = &net->layers[node->layer];
  node->owner = order[index].next > 0 ? node[1].owner : index;
  node->last_reader = speech_max(node->last_reader, node->layer);
  for (nnet3_term *t = net->terms + node->first_term; t < net->terms + node->end_term; t++) {
    if (t->source == kNnet3Constant) continue;
    t->source = numbers[t->source];
    nnet3_node *source = &net->nodes[t->source];
    source->last_reader = speech_max(source->last_reader, node->layer);
    if (source->layer != node->layer || t->before == 0) continue;
    const int direction = t->before < 0 ? 1 : -1;
    if (layer->direction == -direction)
      refuse(g, order[index].vertex, "is recurrent in both directions, which is not supported");
    layer->delay = speech_min(layer->direction ? layer->delay : INT64_MAX, llabs(t->before));
    layer->direction = direction;
    net->info.is_recurrent = true, net->info.is_bidirectional |= direction < 0;
  }
}

void cmx_nnet3_schedule(nnet3_graph *g, nnet3_network *net) {
  speech_loader *l = g->loader;
  place *places = find_places(g);
  for (int64_t v = 0, count = g->vertices.count; v < count && places != NULL; v++)
    hoist_products(g, places, v);
  if ((places = find_places(g)) == NULL) return;
  const int64_t count = g->vertices.count;
  for (int64_t v = 0; v < count; v++) find_chain(g, places, v);

  const place *order = sort_places(g, places);
  int64_t *numbers = cmx_speech_load_temporary(l, (size_t)count * sizeof *numbers, NULL);
  net->nodes = cmx_speech_load_array(l, count, sizeof *net->nodes);
  net->layers = cmx_speech_load_array(l, count, sizeof *net->layers);
  net->terms = cmx_speech_load_array(l, g->terms.count, sizeof *net->terms);
  if (order == NULL || numbers == NULL || !net->nodes || !net->layers || !net->terms) return;
  for (int64_t i = 0; i < count; i++) {
    if (i == 0 || order[i].chain_group != order[i - 1].chain_group)
      net->layers[net->layer_count++] = (nnet3_layer){i, .first_term = net->term_count};
    check_constant(g, &order[i]);
    add_node(g, net, &order[i], i > 0 && order[i - 1].next > 0);
    numbers[order[i].vertex] = i;
  }
  for (int64_t i = count - 1; i >= 0; i--) link_node(g, net, order, i, numbers);
  net->info.feature_dim = g->feature_dim, net->info.ivector_dim = g->ivector_dim;
  net->info.output_dim = net->nodes[count - 1].dim;
}
