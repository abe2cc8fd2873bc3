// Splits and classifies one line of delimited text.
#pragma once

#include "util/formats/words.h"

// A delimiter of ' ' stands for any run of spaces and tabs.
typedef struct {
  const char *rest;  // NULL after the last field
  char delimiter;
  bool quoted;
  char text[kCmxMaxWordLength + 2];  // without quotes or outer blanks; over the limit if truncated
} cmx_fields;

static inline void cmx_fields_start(cmx_fields *f, const char *line, char delimiter) {
  f->rest = line;
  f->delimiter = delimiter;
}

bool cmx_next_field(cmx_fields *f);

// If the field is a number with a decimal comma, replaces the comma by a full stop and returns
// true.
bool cmx_take_decimal_comma(char *field);

// Whether a number's only separator could be a thousands separator, as in 1,024.
bool cmx_could_be_grouped(const char *field);

// Counts the numbers on a line, taking every comma that could be part of a number as such, as in
// 1,5 or 1,024.5.
int64_t cmx_count_joined(const char *line);

// The delimiter with which the line is a row of numbers, or 0.
char cmx_find_delimiter(const char *line);

// What a line that is not a row of numbers looks like. kCmxOddWords means that its words have no
// letters or are all the same, like placeholders for missing values.
typedef enum { kCmxWords, kCmxOddWords, kCmxDamagedRow } cmx_line_kind;

// A line that is not a row of numbers.
typedef struct {
  int64_t line, cells, fields;  // `fields` counts the cells that are not empty
  cmx_line_kind kind;
  char delimiter;
  bool starts_with_value, first_is_empty, is_prose;
  char problem[132];  // why the line is not a valid row
} cmx_text_line;

// Fills in every member of `text` except `kind`. It returns the kind that the line has when read as
// a heading.
cmx_line_kind cmx_describe_line(const char *line, int64_t number, cmx_text_line *text);

// Where a comment starts, or NULL.
char *cmx_find_comment(char *line);

// Says whether the comment, if there is one, could instead be a spreadsheet's error value such as
// #DIV/0!.
cmx_line_kind cmx_classify_comment(const char *line, const char *comment);
