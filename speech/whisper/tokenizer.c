// Reads Whisper's vocabulary, and turns tokens into text.
#include "speech/whisper/tokenizer.h"

#include <stdio.h>
#include <stdlib.h>

#include "speech/config.h"
#include "speech/utf8.h"

// ---- The files ----

typedef struct {
  const char *files;       // for messages
  const char **spellings;  // indexed by id, with NULL in the gaps; they last until loading ends
  int32_t size;
} vocabulary;

// A tokenizer may have more tokens than its model can give.
static void add_token(speech_loader *l, vocabulary *v, const char *spelling, const json_t *id) {
  const json_int_t index = json_is_integer(id) ? json_integer_value(id) : -1;
  if (spelling == NULL || index < 0)
    cmx_speech_load_fail(l, kCuErrorFormat, "in %s, a token lacks its text or a valid id",
                         v->files);
  else if (index < v->size)
    v->spellings[index] = spelling;
}

static void add_tokens(speech_loader *l, vocabulary *v, speech_config ids) {
  const char *spelling;
  json_t *id;
  json_object_foreach(ids.json, spelling, id) add_token(l, v, spelling, id);
}

// tokenizer.json takes longer to parse, but it is all that transformers 5 saves.
static void read_vocabulary(speech_loader *l, vocabulary *v) {
  const speech_config added = cmx_speech_read_optional_config(l, "added_tokens.json"),
                      text = added.json != NULL ? cmx_speech_read_optional_config(l, "vocab.json")
                                                : added;
  if (text.json != NULL) {
    v->files = "vocab.json and added_tokens.json";
    add_tokens(l, v, text);
    add_tokens(l, v, added);
    return;
  }
  v->files = "tokenizer.json";
  const speech_config all = cmx_speech_read_config(l, v->files);
  add_tokens(l, v, cmx_speech_config_object(l, cmx_speech_config_object(l, all, "model"), "vocab"));
  const json_t *list = cmx_speech_config_get(all, "added_tokens");
  for (size_t i = 0; i < json_array_size(list); i++) {
    const json_t *token = json_array_get(list, i);
    add_token(l, v, json_string_value(json_object_get(token, "content")),
              json_object_get(token, "id"));
  }
}

// ---- Special tokens ----

static int32_t find(const vocabulary *v, const char *spelling) {
  int32_t id = v->size - 1;
  while (id >= 0 && (v->spellings[id] == NULL || strcmp(v->spellings[id], spelling) != 0)) id--;
  return id;
}

// Decoding relies on the order of the special tokens, so each must follow `previous`.
static int32_t special(speech_loader *l, const vocabulary *v, const char *spelling,
                       int32_t previous) {
  const int32_t id = find(v, spelling);
  if (id <= previous) {
    cmx_speech_load_fail(
        l, kCuErrorFormat, "in %s, %s is %s", v->files, spelling,
        id < 0 ? "missing, or beyond the model's vocab_size" : "out of Whisper's order");
  }
  return id;
}

static void find_special_tokens(speech_loader *l, const vocabulary *v, whisper_tokenizer *t) {
  t->end_of_text = special(l, v, "<|endoftext|>", 0);
  t->start_of_transcript = special(l, v, "<|startoftranscript|>", t->end_of_text);
  t->translate = special(l, v, "<|translate|>", t->start_of_transcript);
  t->transcribe = special(l, v, "<|transcribe|>", t->translate);
  t->start_of_previous = special(l, v, "<|startofprev|>", t->transcribe);
  const char *no_speech = find(v, "<|nocaptions|>") >= 0 ? "<|nocaptions|>" : "<|nospeech|>";
  t->no_speech = special(l, v, no_speech, t->start_of_previous);
  t->no_timestamps = special(l, v, "<|notimestamps|>", t->no_speech);
  t->first_timestamp = t->no_timestamps + 1;  // older folders do not list the timestamps
  t->first_language = t->start_of_transcript + 1;
  t->language_count = t->translate - t->first_language;
}

static const whisper_language *load_languages(speech_loader *l, const vocabulary *v,
                                              const whisper_tokenizer *t) {
  whisper_language *languages = cmx_speech_load_array(l, t->language_count, sizeof *languages);
  for (int32_t i = 0; i < t->language_count && l->status == kCuOk; i++) {
    const char *spelling = v->spellings[t->first_language + i];
    int length = 0;
    if (spelling == NULL ||
        sscanf(spelling, "<|%15[-_0-9A-Za-z]|>%n", languages[i].code, &length) != 1 ||
        spelling[length] != '\0')
      cmx_speech_load_fail(l, kCuErrorFormat, "in %s, token %d is not a language", v->files,
                           t->first_language + i);
  }
  return languages;
}

// ---- Text tokens ----

// Byte-level BPE spells each printable Latin-1 byte as itself, and the other 68 bytes, in order, as
// the characters from U+0100 on. Returns -1 for any other character.
static int byte_spelled_by(int character) {
  enum { kFirstStandIn = 0x100, kDelete = 0x7F, kNoBreakSpace = 0xA0, kSoftHyphen = 0xAD };
  if (character < kFirstStandIn) return character;
  const int low = character - kFirstStandIn, high = low - (' ' + 1) + kDelete;
  return low <= ' '                  ? low
         : high <= kNoBreakSpace     ? high
         : high == kNoBreakSpace + 1 ? kSoftHyphen
                                     : -1;
}

// Writes a spelling's bytes, except zeros, and returns their end, or NULL if it is not byte-level.
// Jansson has checked that it is UTF-8.
static char *write_piece(char *to, const char *spelling) {
  for (const uint8_t *s = (const uint8_t *)spelling; *s != '\0'; s += *s < 0x80 ? 1 : 2) {
    const int byte = *s < 0x80   ? *s
                     : *s < 0xE0 ? byte_spelled_by((s[0] & 0x1F) << 6 | (s[1] & 0x3F))
                                 : -1;
    if (byte < 0) return NULL;
    if (byte > 0) *to++ = (char)byte;
  }
  return to;
}

static const char *const *load_pieces(speech_loader *l, const vocabulary *v, int32_t count) {
  int64_t size = 0;
  for (int32_t id = 0; id < count; id++)
    size += v->spellings[id] == NULL ? 0 : (int64_t)strlen(v->spellings[id]) + 1;
  const char **pieces = cmx_speech_load_array(l, count, sizeof *pieces);
  char *next = cmx_speech_load_array(l, size, 1);
  for (int32_t id = 0; id < count && l->status == kCuOk; id++) {
    char *end = v->spellings[id] == NULL ? NULL : write_piece(next, v->spellings[id]);
    if (end == NULL) {
      cmx_speech_load_fail(l, kCuErrorFormat,
                           "in %s, token %d is missing, or is not byte-level BPE", v->files, id);
      break;
    }
    pieces[id] = next, next = end + 1;
  }
  return pieces;
}

whisper_tokenizer cmx_whisper_load_tokenizer(speech_loader *l, int64_t vocab_size) {
  whisper_tokenizer t = {0};
  vocabulary v = {.spellings = cmx_speech_realloc(NULL, vocab_size, sizeof *v.spellings),
                  .size = (int32_t)vocab_size};
  if (v.spellings == NULL) {
    cmx_speech_load_no_memory(l);
    return t;
  }
  for (int32_t id = 0; id < v.size; id++) v.spellings[id] = NULL;
  read_vocabulary(l, &v);
  find_special_tokens(l, &v, &t);
  t.languages = load_languages(l, &v, &t);
  t.pieces = load_pieces(l, &v, t.end_of_text);
  free(v.spellings);
  return l->status == kCuOk ? t : (whisper_tokenizer){0};
}

int32_t cmx_whisper_language_token(const whisper_tokenizer *t, const char *code) {
  for (int32_t i = 0; i < t->language_count; i++) {
    if (strcmp(t->languages[i].code, code) == 0) return t->first_language + i;
  }
  return -1;
}

// ---- Decoding ----

static const char *piece_of(const whisper_tokenizer *t, int32_t token) {
  return token >= 0 && token < t->end_of_text ? t->pieces[token] : "";
}

// A character may be split among tokens, so they are joined first, after the room for the text.
char *cmx_whisper_decode_tokens(const whisper_tokenizer *t, const int32_t *tokens, int64_t count) {
  int64_t size = 1;
  for (int64_t i = 0; i < count; i++) size += (int64_t)strlen(piece_of(t, tokens[i]));
  char *text = cmx_speech_realloc(NULL, size, kUtf8MaxGrowth + 1);
  if (text == NULL) return NULL;
  char *joined = text + kUtf8MaxGrowth * size, *end = joined;
  *end = '\0';
  for (int64_t i = 0; i < count; i++) end = stpcpy(end, piece_of(t, tokens[i]));
  utf8_repair(text, joined);
  return text;
}
