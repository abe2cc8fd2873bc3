// Parses descriptors, such as Append(Offset(a, -1), Sum(a, Scale(0.5, b))), into lists of terms.
#include <math.h>

#include "examples/nnet3/nnet3.h"

enum { kMaxDepth = 100 };

typedef struct {
  const char *text, *at;
  nnet3_finder find;
  void *context;
} parser;

static bool accept(parser *p, char c) {
  p->at += strspn(p->at, " ");
  return *p->at == c && p->at++;
}

static void expect(parser *p, char c) {
  if (!accept(p, c)) program_fail("'%c' is missing in the descriptor %s", c, p->text);
}

static double number(parser *p) {
  char *end;
  const double x = strtod(p->at, &end);
  if (end == p->at) program_fail("a number is missing in the descriptor %s", p->text);
  p->at = end;
  return x;
}

// Parses a comma followed by a number of frames.
static int64_t frames(parser *p, int min) {
  expect(p, ',');
  const double x = number(p);
  if (x >= min && x <= kMaxTimeOffset && x == trunc(x)) return (int64_t)x;
  program_fail("%g is not from %d to %d in the descriptor %s", x, min, kMaxTimeOffset, p->text);
}

void nnet3_add_terms(nnet3_descriptor *d, const nnet3_descriptor *other, int64_t col,
                     int64_t offset) {
  for (int i = 0; i < other->count; i++) {
    nnet3_term term = other->terms[i];
    term.to_col += col, term.before += offset;
    PROGRAM_APPEND(d->terms, d->count, term);
  }
  d->dim = col + other->dim;
}

// NOLINTBEGIN(misc-no-recursion): to a depth of kMaxDepth
static nnet3_descriptor parse(parser *p, int depth, bool must_be_constant);

// Append puts its arguments in successive columns, and Sum adds them into the same columns.
static nnet3_descriptor parse_list(parser *p, int depth, bool must_be_constant, bool is_sum) {
  nnet3_descriptor d = parse(p, depth, must_be_constant);
  while (accept(p, ',')) {
    const nnet3_descriptor next = parse(p, depth, must_be_constant);
    if (is_sum && next.dim != d.dim) program_fail("the sizes in a Sum differ in %s", p->text);
    nnet3_add_terms(&d, &next, is_sum ? 0 : d.dim, 0);
    free(next.terms);
  }
  return d;
}

static nnet3_descriptor parse_arguments(parser *p, const char *name, int depth,
                                        bool must_be_constant) {
  nnet3_descriptor d;
  if (strcmp(name, "Append") == 0 || strcmp(name, "Sum") == 0) {
    d = parse_list(p, depth, must_be_constant, strcmp(name, "Sum") == 0);
  } else if (strcmp(name, "Scale") == 0) {
    const double scale = number(p);
    expect(p, ',');
    d = parse(p, depth, must_be_constant);
    for (int i = 0; i < d.count; i++) d.terms[i].scale *= scale;
  } else if (strcmp(name, "Offset") == 0) {
    d = parse(p, depth, must_be_constant);
    const int64_t offset = frames(p, -kMaxTimeOffset);
    for (int i = 0; i < d.count; i++) d.terms[i].before += offset;
  } else if (strcmp(name, "Round") == 0) {
    d = parse(p, depth, must_be_constant);
    const int64_t round = frames(p, 1);
    for (nnet3_term *t = d.terms; t < d.terms + d.count; t++) {
      if (t->round != 1) program_fail("a Round within a Round is not supported: %s", p->text);
      t->after += t->before, t->before = 0, t->round = round;
    }
  } else if (strcmp(name, "ReplaceIndex") == 0) {
    // An utterance has one i-vector, so its time does not matter.
    d = parse(p, depth, true);
    expect(p, ','), expect(p, 't');
    frames(p, -kMaxTimeOffset);
  } else {
    program_fail("the descriptor %s is not supported: %s", name, p->text);
  }
  return d;
}

static nnet3_descriptor parse(parser *p, int depth, bool must_be_constant) {
  if (depth > kMaxDepth) program_fail("a descriptor is nested more than %d deep", kMaxDepth);
  p->at += strspn(p->at, " ");
  char *name = program_format("%.*s", (int)strcspn(p->at, " (),"), p->at);
  p->at += strlen(name);
  nnet3_descriptor d = {0};
  if (accept(p, '(')) {
    d = parse_arguments(p, name, depth + 1, must_be_constant);
    expect(p, ')');
  } else {
    PROGRAM_APPEND(d.terms, d.count, p->find(p->context, name, must_be_constant));
    d.dim = d.terms->cols;
  }
  free(name);
  return d;
}
// NOLINTEND(misc-no-recursion)

nnet3_descriptor nnet3_parse(const char *text, nnet3_finder find, void *context) {
  return parse(&(parser){text, text, find, context}, 0, false);
}
