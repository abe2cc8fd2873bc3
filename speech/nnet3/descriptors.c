// Parses descriptors, such as Append(Offset(a, -1), Sum(a, Scale(0.5, b))), into lists of terms.
#include <stdlib.h>
#include <string.h>

#include "speech/nnet3/graph.h"

enum { kMaxDepth = 100 };

typedef struct {
  nnet3_graph *graph;
  int64_t reader;
  const char *text, *at;
  nnet3_finder find;
  void *context;
} parser;

// Runs over the terms that have been added since the term `first`.
#define FOR_EACH_TERM(t, p, first)                                           \
  for (nnet3_term *t = is_good(p) ? nnet3_term_at((p)->graph, first) : NULL; \
       t != NULL && t < nnet3_term_at((p)->graph, (p)->graph->terms.count); t++)

static bool is_good(const parser *p) { return p->graph->loader->status == kCuOk; }

static void fail(parser *p, CuStatus status, const char *problem) {
  cmx_speech_load_fail(p->graph->loader, status, "%s in the descriptor %s", problem, p->text);
}

static bool accept(parser *p, char c) {
  p->at += strspn(p->at, " ");
  return is_good(p) && *p->at == c && p->at++;
}

static void expect(parser *p, char c) {
  if (accept(p, c)) return;
  cmx_speech_load_fail(p->graph->loader, kCuErrorFormat, "'%c' is missing in the descriptor %s", c,
                       p->text);
}

// Unlike strtod, the core's reader does not depend on the host program's locale.
static double real(parser *p) {
  speech_loader *l = p->graph->loader;
  p->at += strspn(p->at, " ");
  const size_t length = strspn(p->at, "+-.0123456789eE");
  if (length == 0) fail(p, kCuErrorFormat, "a number is missing");
  CuTokenReader *in = NULL;
  double x = 0;
  SPEECH_RUN(l, CuTokenReader_Open(&in, CuFile_Memory(p->at, length), 0));
  SPEECH_RUN(l, CuTokenReader_ReadDouble(in, &x));
  CuTokenReader_Close(in);
  p->at += length;
  return x;
}

// Parses a comma followed by an integer. Returns `min` on failure.
static int64_t integer(parser *p, int min, int max) {
  expect(p, ',');
  char *end;
  const long long n = strtoll(p->at, &end, 10);
  if (end == p->at) fail(p, kCuErrorFormat, "a number is missing");
  p->at = end;
  if (n >= min && n <= max) return n;
  cmx_speech_load_fail(p->graph->loader, kCuErrorUnsupported,
                       "%lld is not from %d to %d in the descriptor %s", n, min, max, p->text);
  return min;
}

// ---- Each of these parses a function's arguments, and returns the result's width ----

// NOLINTBEGIN(misc-no-recursion): to a depth of kMaxDepth
static int64_t parse(parser *p, int depth);

static int64_t parse_append(parser *p, int depth) {
  int64_t dim = parse(p, depth);
  while (accept(p, ',')) {
    const int64_t first = p->graph->terms.count, cols = parse(p, depth);
    FOR_EACH_TERM(t, p, first) t->to_col += dim;
    dim += cols;
    if (dim > kNnet3MaxDim) fail(p, kCuErrorUnsupported, "there are over 2^20 columns");
  }
  return dim;
}

static int64_t parse_sum(parser *p, int depth) {
  const int64_t dim = parse(p, depth), first = p->graph->terms.count;
  while (accept(p, ',')) {
    if (parse(p, depth) != dim) fail(p, kCuErrorFormat, "the sizes in a Sum differ");
  }
  FOR_EACH_TERM(t, p, first) t->accumulates = true;
  return dim;
}

static int64_t parse_const(parser *p, int depth) {
  (void)depth;
  const double value = real(p);
  nnet3_term term = nnet3_whole(kNnet3Constant, integer(p, 1, kNnet3MaxDim));
  term.scale = value;
  nnet3_add_term(p->graph, term);
  return term.cols;
}

static int64_t parse_scale(parser *p, int depth) {
  const double scale = real(p);
  expect(p, ',');
  const int64_t first = p->graph->terms.count, dim = parse(p, depth);
  FOR_EACH_TERM(t, p, first) t->scale *= scale;
  return dim;
}

static int64_t parse_offset(parser *p, int depth) {
  const int64_t first = p->graph->terms.count, dim = parse(p, depth),
                offset = integer(p, -kNnet3MaxOffset, kNnet3MaxOffset);
  if (accept(p, ',')) fail(p, kCuErrorUnsupported, "an Offset in x is not supported");
  FOR_EACH_TERM(t, p, first) t->before += offset;
  return dim;
}

static int64_t parse_round(parser *p, int depth) {
  const int64_t first = p->graph->terms.count, dim = parse(p, depth),
                round = integer(p, 1, kNnet3MaxOffset);
  FOR_EACH_TERM(t, p, first) {
    if (t->round != 1) fail(p, kCuErrorUnsupported, "a Round within a Round is not supported");
    if (round > 1) t->after = t->before, t->before = 0, t->round = round;
  }
  return dim;
}

static int64_t parse_if_defined(parser *p, int depth) {
  const int64_t first = p->graph->terms.count, dim = parse(p, depth);
  FOR_EACH_TERM(t, p, first) {
    t->is_optional = true;
    nnet3_vertex_at(p->graph, p->reader)->has_optional_sum |= t->accumulates;
  }
  return dim;
}

// Kaldi has one i-vector for each chunk, at time 0. Here every frame has its own.
static int64_t parse_replace_index(parser *p, int depth) {
  const int64_t first = p->graph->terms.count, dim = parse(p, depth);
  expect(p, ',');
  if (!accept(p, 't')) fail(p, kCuErrorUnsupported, "ReplaceIndex is supported only for t");
  integer(p, -kNnet3MaxOffset, kNnet3MaxOffset);
  FOR_EACH_TERM(t, p, first) {
    if (t->source != kNnet3Constant && !t->is_ivector)
      nnet3_vertex_at(p->graph, t->source)->must_be_constant = true;
  }
  return dim;
}

static const struct {
  const char *name;
  int64_t (*parse_arguments)(parser *p, int depth);
} kFunctions[] = {
    {"Append", parse_append},        {"Sum", parse_sum},
    {"Const", parse_const},          {"Scale", parse_scale},
    {"Offset", parse_offset},        {"Round", parse_round},
    {"IfDefined", parse_if_defined}, {"ReplaceIndex", parse_replace_index},
};

static int64_t parse(parser *p, int depth) {
  if (depth > kMaxDepth) fail(p, kCuErrorUnsupported, "functions are nested over 100 deep");
  if (!is_good(p)) return 0;
  const char *name = p->at + strspn(p->at, " ");
  const size_t length = strcspn(name, " (),");
  p->at = name + length;
  if (!accept(p, '(')) {
    const nnet3_term term = p->find(p->context, name, length);
    nnet3_add_term(p->graph, term);
    return term.cols;
  }
  for (int i = 0; i < SPEECH_COUNT(kFunctions); i++) {
    if (strlen(kFunctions[i].name) != length || memcmp(kFunctions[i].name, name, length) != 0)
      continue;
    const int64_t dim = kFunctions[i].parse_arguments(p, depth + 1);
    expect(p, ')');
    return dim;
  }
  cmx_speech_load_fail(p->graph->loader, kCuErrorUnsupported,
                       "the descriptor %.*s is not supported: %s", (int)length, name, p->text);
  return 0;
}
// NOLINTEND(misc-no-recursion)

int64_t cmx_nnet3_parse(nnet3_graph *g, int64_t reader, const char *text, nnet3_finder find,
                        void *context) {
  return parse(&(parser){g, reader, text, text, find, context}, 0);
}
