// Greedy CTC decoding, which drops repeats and blanks from the best symbol of each frame.
#include "speech/wav2vec2/ctc.h"

#include <string.h>

// A segment ends with the first word that a pause follows, or that makes it long enough for a
// subtitle. Only the last limit can split a word, and it is for scripts that have no spaces.
static const double kPauseSeconds = 0.5, kLongSeconds = 7, kMaxSeconds = 30;

// Obeys clean_up_tokenization_spaces, which removes the spaces from each of these.
static void clean_up_spaces(char *text) {
  static const char *const kPatterns[] = {" .",   " ?",  " !",  " ,",   " ' ",
                                          " n't", " 'm", " 's", " 've", " 're"};
  for (int i = 0; i < SPEECH_COUNT(kPatterns); i++) {
    const size_t length = strlen(kPatterns[i]);
    const char *match_end = text;
    char *to = text;
    for (const char *from = text; *from != '\0'; from++) {
      if (from >= match_end && strncmp(from, kPatterns[i], length) == 0) match_end = from + length;
      if (from >= match_end || *from != ' ') *to++ = *from;
    }
    *to = '\0';
  }
}

void cmx_ctc_flush(ctc_decoder *d) {
  if (d->length == 0) return;
  if (d->vocabulary->cleans_up_spaces) clean_up_spaces(d->text);
  cmx_speech_deliver(d->job, d->clip, (double)d->start * d->frame_seconds,
                     (double)d->end * d->frame_seconds, d->text, "");
  d->length = 0;
}

static bool segment_is_complete(const ctc_decoder *d) {
  const double pause = (double)(d->frames - d->end) * d->frame_seconds;
  const double duration = (double)(d->frames - d->start) * d->frame_seconds;
  return d->word_has_ended ? pause >= kPauseSeconds || duration >= kLongSeconds
                           : duration >= kMaxSeconds;
}

static void append(ctc_decoder *d, const char *symbol) {
  const size_t length = strlen(symbol);
  if (d->length + 1 + length > kCtcMaxSegmentBytes) cmx_ctc_flush(d);
  if (d->length == 0)
    d->start = d->frames;
  else if (d->word_has_ended)
    d->text[d->length++] = ' ';
  memcpy(d->text + d->length, symbol, length + 1);
  d->length += length;
  d->word_has_ended = false;
}

void cmx_ctc_accept(ctc_decoder *d, const int32_t *ids, int64_t count) {
  for (int64_t t = 0; t < count; t++, d->frames++) {
    const char *symbol = d->vocabulary->symbols[ids[t]];
    const bool is_repeat = d->previous != NULL && strcmp(symbol, d->previous) == 0;
    d->previous = symbol;
    if (segment_is_complete(d)) cmx_ctc_flush(d);
    if (strcmp(symbol, " ") == 0) {
      d->word_has_ended = true;
    } else if (symbol[0] != '\0') {
      if (!is_repeat) append(d, symbol);
      d->end = d->frames + 1;
    }
  }
}
