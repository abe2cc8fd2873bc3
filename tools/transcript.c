// Writes transcripts, so that no text can be taken for the format's own syntax.
#include "tools/transcript.h"

#include <ctype.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>

#include "speech/utf8.h"
#include "tools/program.h"

bool transcript_find_format(const char *name, transcript_format *format) {
  static const char *const kNames[] = {[kTranscriptText] = "txt",
                                       [kTranscriptSrt] = "srt",
                                       [kTranscriptVtt] = "vtt",
                                       [kTranscriptJson] = "json"};
  for (int i = 0; i < PROGRAM_COUNT(kNames); i++) {
    if (strcmp(name, kNames[i]) != 0) continue;
    *format = (transcript_format)i;
    return true;
  }
  return false;
}

// ---- Strings ----

static char *new_utf8(const char *bytes) {
  char *text = program_calloc(strlen(bytes) + 1, kUtf8MaxGrowth);
  utf8_repair(text, bytes);
  return text;
}

// Returns the length of the control character or line separator that starts UTF-8 text, or 0.
static int control_length(const char *text) {
  const uint8_t *c = (const uint8_t *)text;
  if (c[0] < ' ' || c[0] == 0x7F) return 1;
  if (c[0] == 0xC2 && c[1] < 0xA0) return 2;
  return c[0] == 0xE2 && c[1] == 0x80 && (c[2] == 0xA8 || c[2] == 0xA9) ? 3 : 0;
}

// Returns UTF-8 with one space for each run of those characters, and none for a run at either end.
static char *new_line_of(const char *bytes) {
  char *line = new_utf8(bytes), *to = line;
  bool needs_space = false;
  for (const char *from = line; *from != '\0';) {
    const int skipped = needs_space && *from == ' ' ? 1 : control_length(from);
    if (skipped > 0) {
      from += skipped, needs_space = true;
      continue;
    }
    if (needs_space && to > line && to[-1] != ' ') *to++ = ' ';
    *to++ = *from++, needs_space = false;
  }
  *to = '\0';
  return line;
}

void transcript_add(transcript *t, const CuSpeechSegment *segment) {
  char *line = new_line_of(segment->text);
  if (line[0] == '\0') {
    free(line);
    return;
  }
  if (t->language == NULL && segment->language[0] != '\0')
    t->language = new_utf8(segment->language);
  PROGRAM_APPEND(t->segments, t->count, ((transcript_segment){segment->start, segment->end, line}));
}

void transcript_clear(transcript *t) {
  for (int64_t i = 0; i < t->count; i++) free(t->segments[i].text);
  free(t->segments), free(t->language);
  *t = (transcript){t->format, t->name, t->label, .duration = t->duration};
}

// ---- Subtitles ----

static int64_t milliseconds(double seconds) { return llround(1000 * seconds); }

static void write_time(FILE *out, int64_t ms, char point) {
  fprintf(out, "%02" PRId64 ":%02d:%02d%c%03d", ms / 3600000, (int)(ms / 60000 % 60),
          (int)(ms / 1000 % 60), point, (int)(ms % 1000));
}

// A cue must end after it starts.
static void write_times(FILE *out, const transcript_segment *s, char point) {
  const int64_t start = milliseconds(s->start), end = milliseconds(s->end);
  write_time(out, start, point);
  fputs(" --> ", out);
  write_time(out, end > start ? end : start + 1, point);
  fputc('\n', out);
}

// Whether a player could read a tag, a style code, an entity or a cue's arrow from here on.
static bool starts_srt_markup(const char *text) {
  if (*text != '&') return strchr("<{\\", *text) != NULL || strncmp(text, "-->", 3) == 0;
  const char *end = text + 1;
  while (*end == '#' || isalnum((unsigned char)*end)) end++;
  return *end == ';';
}

// SubRip has no escapes, so an invisible word joiner (U+2060) breaks up anything like markup.
static void write_srt_cue(FILE *out, const transcript_segment *s, int64_t number) {
  fprintf(out, "%" PRId64 "\n", number);
  write_times(out, s, ',');
  for (const char *c = s->text; *c != '\0'; c++) {
    fputc(*c, out);
    if (starts_srt_markup(c)) fputs("\xE2\x81\xA0", out);
  }
  fputs("\n\n", out);
}

static void write_vtt_cue(FILE *out, const transcript_segment *s) {
  write_times(out, s, '.');
  for (const char *c = s->text; *c != '\0'; c++) {
    fputs(*c == '&' ? "&amp;" : *c == '<' ? "&lt;" : *c == '>' ? "&gt;" : (char[]){*c, '\0'}, out);
  }
  fputs("\n\n", out);
}

// ---- Whole transcripts ----

static char *new_joined_text(const transcript *t) {
  size_t size = 1;
  for (int64_t i = 0; i < t->count; i++) size += strlen(t->segments[i].text) + 1;
  char *text = program_calloc(size, 1), *end = text;
  for (int64_t i = 0; i < t->count; i++)
    end = stpcpy(stpcpy(end, i > 0 ? " " : ""), t->segments[i].text);
  return text;
}

static void write_labelled_line(FILE *out, const transcript *t) {
  char *name = new_line_of(t->name), *text = new_joined_text(t);
  fprintf(out, "%s%s%s\n", name, t->label, text);
  free(name), free(text);
}

static double rounded(double seconds) { return (double)milliseconds(seconds) / 1000; }

static void write_json(FILE *out, const transcript *t) {
  json_t *segments = program_allocated(json_array());
  for (int64_t i = 0; i < t->count; i++) {
    const transcript_segment *s = &t->segments[i];
    if (json_array_append_new(segments, json_pack("{sf sf ss}", "start", rounded(s->start), "end",
                                                  rounded(s->end), "text", s->text)) != 0)
      program_fail("out of memory");
  }
  char *name = new_utf8(t->name), *text = new_joined_text(t);
  json_t *object = program_allocated(json_pack("{ss sf ss? ss so}", "name", name, "duration",
                                               rounded(t->duration), "language", t->language,
                                               "text", text, "segments", segments));
  char *line = program_allocated(json_dumps(object, JSON_REAL_PRECISION(15)));
  fprintf(out, "%s\n", line);
  json_decref(object);
  free(line), free(name), free(text);
}

void transcript_write(transcript *t, FILE *out, bool is_complete) {
  if (t->format == kTranscriptJson || (t->format == kTranscriptText && t->label != NULL)) {
    if (is_complete) (t->format == kTranscriptJson ? write_json : write_labelled_line)(out, t);
    return;
  }
  if (t->format == kTranscriptVtt && t->written == 0 && (t->count > 0 || is_complete))
    fputs("WEBVTT\n\n", out);
  for (; t->written < t->count; t->written++) {
    const transcript_segment *s = &t->segments[t->written];
    if (t->format == kTranscriptText) fprintf(out, "%s\n", s->text);
    if (t->format == kTranscriptSrt) write_srt_cue(out, s, t->written + 1);
    if (t->format == kTranscriptVtt) write_vtt_cue(out, s);
  }
}
