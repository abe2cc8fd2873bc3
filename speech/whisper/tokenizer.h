// Whisper's byte-level BPE vocabulary, for turning tokens into text. The ids are in this order:
// text, end of text, start of transcript, languages, the other special tokens, and timestamps.
#pragma once

#include "speech/loader.h"

typedef struct {
  char code[16];  // such as "en"
} whisper_language;

typedef struct {
  int32_t end_of_text, start_of_transcript, translate, transcribe, start_of_previous, no_speech,
      no_timestamps;
  int32_t first_timestamp;  // for 0 s; each later token adds 0.02 s
  int32_t first_language, language_count;
  const whisper_language *languages;  // indexed by token - first_language
  const char *const *pieces;          // each text token's bytes, which may be part of a character
} whisper_tokenizer;

// Reads vocab.json and added_tokens.json, or else tokenizer.json. Every special token is checked to
// be below `vocab_size`. The model owns the result.
whisper_tokenizer cmx_whisper_load_tokenizer(speech_loader *l, int64_t vocab_size);

// Returns the token of a language code, or -1 if the vocabulary has none.
int32_t cmx_whisper_language_token(const whisper_tokenizer *t, const char *code);

// Returns the text of the tokens, leaving out special tokens and timestamps. Bytes that do not form
// UTF-8 become U+FFFD. The caller frees the text. Returns NULL, and reports nothing, if memory is
// short.
char *cmx_whisper_decode_tokens(const whisper_tokenizer *t, const int32_t *tokens, int64_t count);
