// Reads the vocabulary of a CTC model from the tokenizer's files.
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <wctype.h>

#include "speech/wav2vec2/ctc.h"

typedef struct {
  speech_config settings, vocabulary;
  // Files from older versions of transformers. They are ignored if `added_by_id` is present.
  speech_config special_tokens, added_tokens;
  speech_config added_by_id;
} tokenizer_files;

static tokenizer_files read_files(speech_loader *l) {
  tokenizer_files f = {.vocabulary = cmx_speech_read_config(l, "vocab.json")};
  f.settings = cmx_speech_read_optional_config(l, "tokenizer_config.json");
  f.added_by_id = cmx_speech_config_object(l, f.settings, "added_tokens_decoder");
  if (f.added_by_id.json == NULL) {
    f.special_tokens = cmx_speech_read_optional_config(l, "special_tokens_map.json");
    f.added_tokens = cmx_speech_read_optional_config(l, "added_tokens.json");
  }
  cmx_speech_config_choice(l, f.settings, "tokenizer_class",
                           (const char *[]){"Wav2Vec2CTCTokenizer", "Wav2Vec2Tokenizer", NULL});
  cmx_speech_config_expect(l, f.settings, "target_lang", "null");
  cmx_speech_config_expect(l, f.settings, "replace_word_delimiter_char", "\" \"");
  return f;
}

// A token is stored either as a string, or as an object whose "content" is that string.
static const char *token(speech_loader *l, speech_config c, const char *key, const char *fallback) {
  if (!json_is_object(cmx_speech_config_get(c, key)))
    return cmx_speech_config_string(l, c, key, fallback);
  return cmx_speech_config_string(l, cmx_speech_config_object(l, c, key), "content", fallback);
}

static const char *special_token(speech_loader *l, const tokenizer_files *f, const char *key,
                                 const char *fallback) {
  return token(l, f->special_tokens, key, token(l, f->settings, key, fallback));
}

// Enters the symbols of an object that maps them to ids. The model has no use for larger ids.
static void enter_symbols(speech_loader *l, const char **symbols, int64_t count, speech_config c) {
  const char *symbol;
  const json_t *unused;
  json_object_foreach(c.json, symbol, unused) {
    const int64_t id = cmx_speech_config_int(l, c, symbol, 0, INT32_MAX, kSpeechRequired);
    if (id < count) symbols[id] = symbol;
  }
}

static void free_locale(void *locale) {
  if (*(locale_t *)locale != (locale_t)0) freelocale(*(locale_t *)locale);
}

// Returns a locale that can change the case of UTF-8, or 0 if the symbols keep their case.
static locale_t lower_case_locale(speech_loader *l, speech_config settings) {
  if (!cmx_speech_config_bool(l, settings, "do_lower_case", false)) return (locale_t)0;
  locale_t *locale = cmx_speech_load_temporary(l, sizeof(locale_t), free_locale);
  if (locale == NULL) return (locale_t)0;
  *locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
  if (*locale == (locale_t)0)
    cmx_speech_config_fail(l, kCuErrorUnsupported, settings, "do_lower_case",
                           "needs the C.UTF-8 locale, which could not be loaded");
  return *locale;
}

// Returns a copy for the model to keep, which is in lower case unless `locale` is 0.
static const char *keep_symbol(speech_loader *l, const char *symbol, locale_t locale) {
  char lower[2 * kCtcMaxSymbolBytes + 1];  // a lower-case letter may have a longer encoding
  if (locale != (locale_t)0 && strlen(symbol) <= kCtcMaxSymbolBytes) {
    const locale_t before = uselocale(locale);
    wchar_t wide[kCtcMaxSymbolBytes + 1];
    if (mbstowcs(wide, symbol, SPEECH_COUNT(wide)) != (size_t)-1) {
      for (wchar_t *c = wide; *c != 0; c++) *c = (wchar_t)towlower((wint_t)*c);
      if (wcstombs(lower, wide, sizeof lower) != (size_t)-1) symbol = lower;
    }
    uselocale(before);
  }
  const size_t length = strlen(symbol);
  if (length > kCtcMaxSymbolBytes)
    cmx_speech_load_fail(l, kCuErrorFormat, "the vocabulary in %s has a symbol of over %d bytes",
                         l->folder, kCtcMaxSymbolBytes);
  char *copy = cmx_speech_load_array(l, (int64_t)length + 1, 1);
  return copy != NULL ? memcpy(copy, symbol, length + 1) : NULL;
}

// As in transformers, the blank is the tokenizer's pad_token, whatever pad_token_id says.
ctc_vocabulary cmx_ctc_load_vocabulary(speech_loader *l, int64_t count) {
  const tokenizer_files f = read_files(l);
  const char *blank = special_token(l, &f, "pad_token", "<pad>");
  const char *delimiter = special_token(l, &f, "word_delimiter_token", "|");
  const char *unknown = special_token(l, &f, "unk_token", "<unk>");
  const locale_t locale = lower_case_locale(l, f.settings);
  ctc_vocabulary v = {.cleans_up_spaces = cmx_speech_config_bool(
                          l, f.settings, "clean_up_tokenization_spaces", false)};
  v.symbols = cmx_speech_load_array(l, count, sizeof *v.symbols);
  if (v.symbols == NULL) return v;

  enter_symbols(l, v.symbols, count, f.added_tokens);
  enter_symbols(l, v.symbols, count, f.vocabulary);
  bool has_blank = false;
  for (int64_t id = 0; id < count; id++) {
    char key[24];
    snprintf(key, sizeof key, "%lld", (long long)id);
    const char *symbol =
        v.symbols[id] != NULL ? v.symbols[id] : token(l, f.added_by_id, key, unknown);
    if (strcmp(symbol, blank) == 0)
      v.symbols[id] = "", has_blank = true;
    else
      v.symbols[id] = strcmp(symbol, delimiter) == 0 ? " " : keep_symbol(l, symbol, locale);
  }
  if (!has_blank)
    cmx_speech_load_fail(l, kCuErrorFormat,
                         "%s/vocab.json lacks the pad_token '%.100s', the CTC blank", l->folder,
                         blank);
  return v;
}
