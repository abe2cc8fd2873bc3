// Splits a line of delimited text into fields, and tells numbers from headings, comments and
// damaged values.
#include "util/formats/fields.h"

#include <strings.h>

#include "util/text.h"

static const char kDigits[] = "0123456789", kGaps[] = " \t,;\"";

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
  f->quoted = closing == end - 1;
  if (f->quoted) {
    for (start++, end--; start < end && *start == ' ';) start++;
    while (end > start && end[-1] == ' ') end--;
  }
  const size_t length = (size_t)cmx_min(end - start, kCmxMaxWordLength + 1);
  memcpy(f->text, start, length);
  f->text[length] = '\0';
  // So that it cannot parse as a number.
  if (length > kCmxMaxWordLength) f->text[kCmxMaxWordLength] = '~';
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

static bool is_numeric(char *field) { return is_number(field) || cmx_take_decimal_comma(field); }

bool cmx_could_be_grouped(const char *field) {
  field += field[0] == '-' || field[0] == '+';
  const size_t leading = strspn(field, kDigits);
  return leading >= 1 && leading <= 3 && field[0] != '0' && field[leading] != '\0' &&
         strspn(field + leading + 1, kDigits) == 3 && field[leading + 4] == '\0';
}

int64_t cmx_count_joined(const char *line) {
  for (int64_t count = 1;; count++, line++) {
    line += strspn(line, " +-");
    line += strspn(line, kDigits);
    while (*line == ',' && strspn(line + 1, kDigits) == 3) line += 4;
    line += *line == ',' && cmx_is_digit(line[1]) && line[1 + strspn(line + 1, kDigits)] != '.';
    line += strcspn(line, ",");
    if (line[strspn(line, ", ")] == '\0') return count;
  }
}

// The count of numbers on the line, or -1 if it has anything else.
static int64_t count_numbers(const char *line, char delimiter) {
  cmx_fields f;
  int64_t count = 0;
  for (cmx_fields_start(&f, line, delimiter); cmx_next_field(&f); count += f.text[0] != '\0')
    if (f.text[0] != '\0' && !is_numeric(f.text)) return -1;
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

// In UTF-8, dashes and the signs of mathematics start with E2, and full-width digits with EF BC.
static bool is_letter(const char *p) {
  if (p[0] == '\xEF' && p[1] == '\xBC') return (unsigned char)p[2] > 0xA0;
  return ((*p | 0x20) >= 'a' && (*p | 0x20) <= 'z') || ((unsigned char)*p > 0xC2 && *p != '\xE2');
}

// Recognises a spreadsheet's "not available" error by name. The general rule below would take it
// for a comment, because the German #NV has no punctuation and words may follow it.
static bool is_not_available(const char *text) {
  return strncmp(text, "#N/A", 4) == 0 || (strncmp(text, "#NV", 3) == 0 && !is_letter(text + 3));
}

// A spreadsheet's error value, in any language, has at least two of three signs: it is in capitals,
// it contains one of "!?/", and other cells are next to it. No words follow it.
cmx_line_kind cmx_classify_comment(const char *line, const char *comment) {
  if (comment == NULL || *comment != '#') return kCmxWords;
  const char *before = comment, *word = comment + strspn(comment, "#");
  while (before > line && before[-1] == ' ') before--;
  const size_t length = strcspn(word, kGaps);
  if (before > line && !strchr(kGaps, before[-1]) && strpbrk(line, ",;\t")) return kCmxWords;
  if (length > 0 ? !is_letter(word) && *word != '\xC2' : word - comment < 3) return kCmxWords;
  bool has_neighbour = before > line && strchr(",;", before[-1]) != NULL;
  for (const char *p = word + length; *(p += strspn(p, kGaps)) != '\0'; p += strcspn(p, kGaps)) {
    if (is_letter(p) && strncasecmp(p, "nan", 3) != 0 && strncasecmp(p, "inf", 3) != 0)
      return kCmxWords;
    has_neighbour |= word[length] != ' ';
  }
  const bool capitals = strcspn(word, "abcdefghijklmnopqrstuvwxyz") >= length;
  if (capitals + (strcspn(word, "!?/") < length) + has_neighbour >= 2) return kCmxDamagedRow;
  return capitals ? kCmxOddWords : kCmxWords;
}

// A damaged or missing value, such as <NA> or -nan(ind), must not be mistaken for a column's name.
static bool looks_like_value(const char *field) {
  static const char *const kValues[] = {"NA", "N/A", "nan", "inf", "null", "None", "true", "false"};
  const char *word = field;
  while (*word != '\0' && !cmx_is_digit(*word) && !is_letter(word)) word++;
  for (int i = 0; i < CMX_COUNT(kValues); i++) {
    const size_t length = strlen(kValues[i]);
    if (!strncasecmp(word, kValues[i], length) && strchr("(>)]%", word[length])) return true;
  }
  return cmx_is_digit(*word) || is_number(field) || (strchr("?-", *field) && field[1] == '\0') ||
         is_not_available(field) || cmx_classify_comment(field, field) == kCmxDamagedRow;
}

cmx_line_kind cmx_describe_line(const char *line, int64_t number, cmx_text_line *text) {
  const char *delimiter = ";\t, ";
  while (*delimiter != ' ' && strchr(line, *delimiter) == NULL) delimiter++;
  *text = (cmx_text_line){number, .kind = text->kind, *delimiter, .problem = "a value is missing"};
  text->is_prose = strstr(line, ", ") != NULL;
  char word[64] = "";
  bool has_value = false, has_letter = false, all_alike = true;
  cmx_fields f;
  for (cmx_fields_start(&f, line, *delimiter); cmx_next_field(&f); text->cells++) {
    text->first_is_empty |= text->cells == 0 && f.text[0] == '\0';
    if (f.text[0] == '\0') continue;
    has_value |= looks_like_value(f.text);
    if (text->fields++ == 0) text->starts_with_value = has_value;
    for (const char *p = f.text; *p != '\0'; p++) has_letter |= is_letter(p);
    if (word[0] == '\0' && !is_numeric(f.text)) snprintf(word, sizeof word, "%.60s", f.text);
    all_alike &= strcmp(word, f.text) == 0;
  }
  if (word[0] != '\0')
    snprintf(text->problem, sizeof text->problem, "'%s' is not a number; start notes with '# '",
             word);
  if (has_value) return kCmxDamagedRow;
  return !has_letter || (all_alike && text->fields > 1) ? kCmxOddWords : kCmxWords;
}

char *cmx_find_comment(char *line) {
  char *start = line + strspn(line, " \t");
  if (start[0] == '%' || !strncmp(start, "//", 2) || !strncmp(start, "sep=", 4)) return start;
  // Elsewhere a '%' is a percentage, and a '#' that touches a number is part of it.
  start = strchr(start, '#');
  while (start != NULL && ((start > line && !cmx_is_space(start[-1])) || is_not_available(start)))
    start = strchr(start + 1, '#');
  return start;
}
