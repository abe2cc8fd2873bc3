// Tests Whisper's tokenizer on a small vocabulary, in both of the layouts that transformers saves.
#include "speech/whisper/tokenizer.h"

#include <stdlib.h>

#include "tests/files/support.h"

// The bytes are: "a", " b", E5, 9C BA, a line feed, 00, C2 AD, ED A0 80 (a surrogate), C0 and 7F.
static const char kText[] =
    "{\"a\": 0, \"Ġb\": 1, \"å\": 2, \"ľº\": 3, \"Ċ\": 4, \"Ā\": 5, \"ÂŃ\": 6, \"íłĢ\": 7, \"À\": "
    "8, \"ġ\": 9}";
static const char *const kSpecial[] = {"endoftext",   "startoftranscript", "en",
                                       "haw",         "translate",         "transcribe",
                                       "startofprev", "nocaptions",        "notimestamps"};
enum { kTextTokens = 10, kVocabSize = 30 };

static void save_text(const char *path, const char *text) { save(path, text, strlen(text)); }

static void save_vocabulary(const char *text, bool in_one_file) {
  const char *added = "";
  for (int i = 0; i < COUNT(kSpecial); i++) {
    added = format(in_one_file ? "%s,{\"content\": \"<|%s|>\", \"id\": %d}" : "%s,\"<|%s|>\": %d",
                   added, kSpecial[i], kTextTokens + i);
  }
  enter_scratch();
  if (in_one_file) {
    save_text("tokenizer.json",
              format("{\"model\": {\"vocab\": %s}, \"added_tokens\": [%s]}", text, added + 1));
  } else {
    save_text("vocab.json", text);
    save_text("added_tokens.json", format("{%s}", added + 1));
  }
}

static const char *decoded(const whisper_tokenizer *t, const char *digits) {
  int32_t tokens[16], count = 0;
  for (; digits[count] != '\0'; count++)
    tokens[count] = (int32_t)strtol((char[]){digits[count], '\0'}, NULL, kVocabSize);
  char *text = cmx_whisper_decode_tokens(t, tokens, count);
  CHECK(text != NULL);
  const char *kept = format("%s", text);
  free(text);
  return kept;
}

TEST(tokens_decode_to_valid_utf8, kOnHost) {
  for (int in_one_file = 0; in_one_file < 2; in_one_file++) {
    save_vocabulary(kText, in_one_file);
    speech_loader l = {.folder = "."};
    const whisper_tokenizer t = cmx_whisper_load_tokenizer(&l, kVocabSize);
    speech_resource *resources = cmx_speech_loader_end(&l);
    CHECK_OK(l.status);
    CHECK(t.end_of_text == 10 && t.translate == 14 && t.no_speech == 17 && t.first_timestamp == 19);
    CHECK(cmx_whisper_language_token(&t, "haw") == 13 &&
          cmx_whisper_language_token(&t, "ha") == -1);
    CHECK_TEXT(decoded(&t, ""), "");
    CHECK_TEXT(decoded(&t, "bc01ta"), "a b");
    CHECK_TEXT(decoded(&t, "45690"),
               "\n\xC2\xAD\x7F"
               "a");
    CHECK_TEXT(decoded(&t, "2t3"), "场");
    CHECK_TEXT(decoded(&t, "3022"), "��a��");
    CHECK_TEXT(decoded(&t, "708"), "���a�");
    cmx_speech_free_resources(resources);
  }
}

static CuStatus load_vocabulary(const char *text, int64_t vocab_size) {
  save_vocabulary(text, false);
  speech_loader l = {.folder = "."};
  cmx_whisper_load_tokenizer(&l, vocab_size);
  cmx_speech_free_resources(cmx_speech_loader_end(&l));
  return l.status;
}

TEST(a_damaged_vocabulary_is_refused, kOnHost) {
  CHECK_ERROR(load_vocabulary("{\"a\": 0}", kVocabSize), kCuErrorFormat, "token 1 is missing");
  CHECK_ERROR(load_vocabulary("{\"▁a\": 0}", kVocabSize), kCuErrorFormat,
              "token 0 is missing, or is not byte-level");
  CHECK_ERROR(load_vocabulary("{\"a\": \"0\"}", kVocabSize), kCuErrorFormat, "valid id");
  CHECK_ERROR(load_vocabulary(kText, 18), kCuErrorFormat, "<|notimestamps|> is missing");
}
