// Reads a row's form, which cells.h describes.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "tests/cases/cells.h"

static const char *const kContents[] = {[kReal] = "real",         [kPositive] = "positive",
                                        [kTies] = "ties",         [kOtherPrecision] = "other",
                                        [kDoubles] = "double",    [kIntegers] = "int",
                                        [kRowIndex] = "row",      [kRowOrNone] = "row-",
                                        [kColumnIndex] = "col",   [kColumnOrNone] = "col-",
                                        [kCellPairs] = "cell",    [kRowRanges] = "rows",
                                        [kColumnRanges] = "cols", [kShifts] = "shift",
                                        [kSymmetric] = "sym",     [kLower] = "lower",
                                        [kPosDef] = "posdef",     [kRegular] = "regular",
                                        [kFactor] = "factor",     [kSparse] = "sparse",
                                        [kWeights] = "weights"};

static int64_t min_of(int64_t a, int64_t b) { return a < b ? a : b; }

static int64_t size_for_letter(char letter, const problem *p) {
  const int64_t r = p->sizes[0], c = p->sizes[1], g = problem_group(p);
  switch (letter) {
    case 'R':
    case 'Q':
    case 'P': return r;
    case 'C':
    case 'D': return c;
    case 'N': return r * c;
    case 'S': return min_of(r, c);
    case 'T': return min_of(r, c) * (min_of(r, c) + 1) / 2;
    case 'B': return min_of(r + c, 128);
    case 'H': return c / 5;
    case 'K': return min_of(c, g);
    case 'J': return c / g;
    case 'W': return c / g * g;
    case 'I': return (r + g - 1) / g;
    case 'L': return (c + g - 1) / g;
    case 'E': return c / 2 + 1;
    case 'U': return r / 2;
    default: return c / 2;
  }
}

static int64_t read_size(const char **at, const problem *p, char *letter) {
  int64_t size = isdigit(**at) ? strtoll(*at, (char **)at, 10) : 1;
  *letter = (char)(isupper(**at) ? *(*at)++ : '\0');
  if (*letter != '\0') size *= size_for_letter(*letter, p);
  if (**at == '+') size += strtoll(*at + 1, (char **)at, 10) * p->variant;
  return size;
}

static content read_content(const char **at) {
  const size_t length = strcspn(++*at, "* ");
  content found = kReal;
  while (strlen(kContents[found]) != length || strncmp(kContents[found], *at, length) != 0) found++;
  *at += length;
  return found;
}

static operand_form read_operand(const char *at, const problem *p) {
  operand_form f = {
      .role = (char)(strchr(">+~&=", *at) != NULL ? *at++ : ' '), .rows = 1, .cols = 1, .share = 1};
  f.dtype = p->type->in;
  if (f.role == '~') f.role = p->beta != 0 ? '+' : '>';
  if (f.role == '=') {
    f.letters[0] = *at;
    if (at[1] == ':') f.dtype = kCuInt32;
    return f;
  }
  f.rows = read_size(&at, p, &f.letters[0]);
  f.vector = *at != 'x';
  if (!f.vector) at++, f.cols = read_size(&at, p, &f.letters[1]);
  if (*at == '\'' && at++ && p->variant != 0) {
    f = (operand_form){f.role,           f.cols,    f.rows, {f.letters[1], f.letters[0]},
                       .dtype = f.dtype, .share = 1};
  }
  if (*at == ':') f.holds = read_content(&at);
  if (*at == '*') f.share = strtod(at + 1, NULL);
  if (f.holds == kOtherPrecision && p->variant != 0)
    f.dtype = f.dtype == kCuFloat ? kCuDouble : kCuFloat;
  if (f.holds == kDoubles) f.dtype = kCuDouble;
  if (f.holds >= kIntegers) f.dtype = kCuInt32;
  return f;
}

void call_read_form(call *c) {
  c->count = 0;
  for (const char *at = c->p.op->form; *at != '\0' && *at != '#'; at += strspn(at, " ")) {
    c->operands[c->count++].form = read_operand(at, &c->p);
    at += strcspn(at, " ");
  }
}

bool operation_has_trait(const operation *op, const char *trait) {
  return op->form != NULL && strstr(op->form, trait) != NULL;
}

double form_bytes(const problem *p) {
  call c = {.p = *p};
  call_read_form(&c);
  double bytes = 0;
  for (int k = 0; k < c.count; k++) {
    const operand_form *f = &c.operands[k].form;
    bytes +=
        (double)(f->rows * f->cols * CuDtype_Size(f->dtype)) * f->share * (f->role == '+' ? 2 : 1);
  }
  return bytes;
}
