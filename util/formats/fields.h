// One line of a file of columns: its fields, and what they look like.
#pragma once

#include "util/formats/words.h"

// A delimiter of ' ' stands for any run of spaces and tabs.
typedef struct {
  const char *rest;  // NULL after the last field
  char delimiter;
  char text[kCmxLongestWord + 2];  // without quotes or outer blanks; one too long if it was cut
} cmx_fields;

static inline void cmx_fields_start(cmx_fields *f, const char *line, char delimiter) {
  f->rest = line;
  f->delimiter = delimiter;
}

bool cmx_next_field(cmx_fields *f);

// Whether the field is a number once its comma is a full stop, which it then is.
bool cmx_take_decimal_comma(char *field);

// Whether a number's one mark could as well be grouping thousands, as in 1,024.
bool cmx_could_be_grouped(const char *field);

// The delimiter with which the line is a row of numbers, or 0.
char cmx_find_delimiter(const char *line);

// A line that is not a row of numbers.
typedef struct {
  int64_t line, fields, values;  // values: the fields that look meant as numbers
  bool starts_with_value, first_is_empty;
  char first_word[64];  // the first field that is not a number
} cmx_heading;

cmx_heading cmx_describe_heading(const char *line);

// Cuts off a comment, and returns it or NULL.
const char *cmx_cut_comment(char *line);
