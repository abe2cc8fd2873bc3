#include "util/formats/fields.h"

#include <strings.h>

#include "util/text.h"

static const char kDigits[] = "0123456789";

static bool is_blank(char c, char delimiter) {
  return c == ' ' || (c == '\t' && delimiter != '\t');
}

bool cmx_next_field(cmx_fields *f) {
  const char *start = f->rest;
  if (start == NULL) return false;
  while (is_blank(*start, f->delimiter)) start++;
  if (*start == '\0' && f->delimiter == ' ') return false;
  const char *closing = *start == '"' ? strchr(start + 1, '"') : NULL;
  const char *end = closing != NULL ? closing : start;
  while (*end != '\0' && *end != f->delimiter && !(*end == '\t' && f->delimiter == ' ')) end++;
  f->rest = *end != '\0' ? end + 1 : NULL;

  while (end > start && is_blank(end[-1], f->delimiter)) end--;
  if (closing == end - 1) {
    for (start++, end--; start < end && *start == ' ';) start++;
    while (end > start && end[-1] == ' ') end--;
  }
  const size_t length = (size_t)cmx_min(end - start, kCmxLongestWord + 1);
  memcpy(f->text, start, length);
  f->text[length] = '\0';
  if (length > kCmxLongestWord) f->text[kCmxLongestWord] = '~';  // so that it is no number
  return true;
}

static bool is_number(const char *field) {
  double x = 0;
  return cmx_parse_decimal(field, kCuDouble, &x) != kCmxNotNumber;
}

bool cmx_take_decimal_comma(char *field) {
  char *comma = strchr(field, ',');
  if (comma == NULL || comma == field || !cmx_is_digit(comma[1])) return false;
  *comma = '.';
  if (is_number(field)) return true;
  *comma = ',';
  return false;
}

bool cmx_could_be_grouped(const char *field) {
  field += field[0] == '-' || field[0] == '+';
  const size_t leading = strspn(field, kDigits);
  return leading >= 1 && leading <= 3 && field[0] != '0' && field[leading] != '\0' &&
         strspn(field + leading + 1, kDigits) == 3 && field[leading + 4] == '\0';
}

// The count of numbers on the line, or -1 if it has anything else.
static int64_t count_numbers(const char *line, char delimiter) {
  cmx_fields f;
  int64_t count = 0;
  for (cmx_fields_start(&f, line, delimiter); cmx_next_field(&f); count += f.text[0] != '\0') {
    if (f.text[0] != '\0' && !is_number(f.text) && !cmx_take_decimal_comma(f.text)) return -1;
  }
  return count;
}

char cmx_find_delimiter(const char *line) {
  for (int64_t least = 2; least >= 1; least--) {
    for (const char *d = ";\t, "; *d != '\0'; d++) {
      if ((*d == ' ' || strchr(line, *d) != NULL) && count_numbers(line, *d) >= least) return *d;
    }
  }
  return 0;
}

// What spreadsheets put in a cell that has no value.
static bool starts_with_cell_error(const char *text) {
  static const char *const kErrors[] = {"#N/A",   "#DIV/0", "#VALUE!", "#REF!", "#NUM!",
                                        "#NAME?", "#NULL!", "#NV",     "#WERT!"};
  for (int i = 0; i < CMX_COUNT(kErrors); i++) {
    if (strncmp(text, kErrors[i], strlen(kErrors[i])) == 0) return true;
  }
  return false;
}

// A damaged or missing value must not pass for a column's name, or its row would vanish.
static bool looks_like_value(const char *field) {
  static const char *const kMissing[] = {"NA", "N/A", "null", "None", "?", "-", "true", "false"};
  for (int i = 0; i < CMX_COUNT(kMissing); i++) {
    if (strcasecmp(field, kMissing[i]) == 0) return true;
  }
  const char *p = field;
  while (*p != '\0' && !cmx_is_digit(*p) && ((*p | 0x20) < 'a' || (*p | 0x20) > 'z')) p++;
  return cmx_is_digit(*p) || is_number(field) || starts_with_cell_error(field);
}

cmx_heading cmx_describe_heading(const char *line) {
  const char *delimiter = ";\t, ";
  while (*delimiter != ' ' && strchr(line, *delimiter) == NULL) delimiter++;
  cmx_heading heading = {0};
  cmx_fields f;
  cmx_fields_start(&f, line, *delimiter);
  for (bool first = true; cmx_next_field(&f); first = false) {
    if (f.text[0] == '\0') {
      heading.first_is_empty |= first;
      continue;
    }
    const bool is_value = looks_like_value(f.text);
    if (heading.fields++ == 0) heading.starts_with_value = is_value;
    heading.values += is_value;
    if (heading.first_word[0] == '\0' && !is_number(f.text) && !cmx_take_decimal_comma(f.text)) {
      snprintf(heading.first_word, sizeof heading.first_word, "%.60s", f.text);
    }
  }
  return heading;
}

const char *cmx_cut_comment(char *line) {
  char *start = line + strspn(line, " \t");
  if (start[0] != '%' && strncmp(start, "//", 2) != 0) {
    // Elsewhere a '%' is a percentage, and a '#' that touches a number is part of it.
    start = strchr(start, '#');
    while (start != NULL &&
           ((start > line && !cmx_is_space(start[-1])) || starts_with_cell_error(start))) {
      start = strchr(start + 1, '#');
    }
  }
  if (start == NULL) return NULL;
  *start = '\0';
  return start + 1;
}
