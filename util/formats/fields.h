// One line of a file of columns: its fields, and what they look like.
#pragma once

#include "util/formats/words.h"

// A delimiter of ' ' stands for any run of spaces and tabs.
typedef struct {
  const char *rest;  // NULL after the last field
  char delimiter;
  bool quoted;
  char text[kCmxMaxWordLength + 2];  // without quotes or outer blanks; one too long if it was cut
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

// The count of numbers on a line if every comma that can be is inside one, as in 1,5 or 1,024.5.
int64_t cmx_count_joined(const char *line);

// The delimiter with which the line is a row of numbers, or 0.
char cmx_find_delimiter(const char *line);

// Odd words have no letters or are all the same, as marks for a missing value would be.
typedef enum { kCmxWords, kCmxOddWords, kCmxDamagedRow } cmx_look;

// A line that is not a row of numbers.
typedef struct {
  int64_t line, cells, fields;  // fields: the cells that are not empty
  cmx_look look;
  char delimiter;
  bool starts_with_value, first_is_empty, is_prose;
  char fault[132];  // what is wrong with it as a row
} cmx_text_line;

// Fills in all but the look, and returns the one that the line has as a heading.
cmx_look cmx_describe_line(const char *line, int64_t number, cmx_text_line *text);

// Where a comment starts, or NULL.
char *cmx_find_comment(char *line);

// Whether the comment, if there is one, could be a cell such as #DIV/0! instead.
cmx_look cmx_look_of_comment(const char *line, const char *comment);
