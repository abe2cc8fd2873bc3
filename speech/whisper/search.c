#include "speech/whisper/search.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "speech/model.h"

CuStatus cmx_whisper_search_init(whisper_search *s, const whisper_generation *g, int width) {
  *s = (whisper_search){.generation = g, .width = width};
  // The beams alternate between two sets of sequences, and `best` has one more.
  s->storage = cmx_speech_realloc(NULL, (2 * (int64_t)width + 1) * g->context, sizeof *s->storage);
  s->text_positions = cmx_speech_realloc(NULL, g->context, sizeof *s->text_positions);
  return s->storage && s->text_positions ? kCuOk : speech_no_memory();
}

void cmx_whisper_search_free(whisper_search *s) {
  free(s->storage);
  free(s->text_positions);
  *s = (whisper_search){0};
}

int cmx_whisper_search_text_count(const whisper_generation *g, int width) {
  return (int)speech_min(width + g->suppressed_at_start, g->tokens.end_of_text);
}

static whisper_entry *sequence(const whisper_search *s, int index) {
  return s->storage + (int64_t)index * s->generation->context;
}

static double special_logit(const whisper_generation *g, const whisper_scores *scores,
                            int32_t token) {
  return scores->special[token - g->tokens.end_of_text];
}

// ---- The prompt ----

enum { kLanguagePosition = 1 };

void cmx_whisper_search_start(whisper_search *s, whisper_prompt prompt) {
  const whisper_generation *g = s->generation;
  int32_t tokens[4] = {g->tokens.start_of_transcript};
  int length = 1;
  if (g->is_multilingual) {
    tokens[length++] = prompt.language;
    tokens[length++] = prompt.translates ? g->tokens.translate : g->tokens.transcribe;
  }
  if (!prompt.has_timestamps) tokens[length++] = g->tokens.no_timestamps;

  s->prompt = prompt;
  s->prompt_length = length;
  s->beams[0] = (whisper_hypothesis){.entries = sequence(s, length % 2 * s->width), .length = 1};
  for (int i = 0; i < length; i++) {
    s->beams[0].entries[i] = (whisper_entry){tokens[i], kWhisperNoToken, 0};
  }
  s->beam_count = 1;
  s->finished_count = 0;
}

// What follows the start token is either a language or the no-speech token.
static void read_first_prediction(whisper_search *s, const whisper_scores *scores) {
  const whisper_generation *g = s->generation;
  s->no_speech_prob = exp(special_logit(g, scores, g->tokens.no_speech) - scores->log_sum);
  if (!g->is_multilingual || s->prompt.language != kWhisperNoToken) return;
  int32_t best = g->tokens.first_language;
  for (int i = 1; i < g->tokens.language_count; i++) {
    const int32_t token = g->tokens.first_language + i;
    if (special_logit(g, scores, token) > special_logit(g, scores, best)) best = token;
  }
  s->prompt.language = s->beams[0].entries[kLanguagePosition].token = best;
}

// ---- The tokens that may come next ----

// The allowed tokens are those from `first` up to first_timestamp, and a range of timestamps.
typedef struct {
  int32_t first;
  int32_t timestamps_begin, timestamps_end;
} token_ranges;

// Timestamps come in pairs around each segment's text, and never go back in time.
static token_ranges timestamp_rules(const whisper_search *s, const whisper_hypothesis *h) {
  const whisper_generation *g = s->generation;
  const int32_t zero = g->tokens.first_timestamp;
  if (h->length == s->prompt_length) {
    return (token_ranges){zero, zero,
                          (int32_t)speech_min(zero + g->max_initial_timestamp + 1, g->vocabulary)};
  }
  int last = h->length - 1;
  while (h->entries[last].token < zero) last--;
  const int32_t time = h->entries[last].token;
  if (last < h->length - 1) return (token_ranges){0, time + 1, g->vocabulary};  // within the text
  const bool opens_segment = last == s->prompt_length || h->entries[last - 1].token >= zero;
  return opens_segment ? (token_ranges){0, zero, zero}
                       : (token_ranges){g->tokens.end_of_text, time, g->vocabulary};
}

typedef struct {
  double log_prob;  // of the whole hypothesis
  whisper_entry entry;
} candidate;

// The best continuations of all the beams, in descending order.
typedef struct {
  candidate items[2 * kWhisperMaxBeams];
  int count, capacity;
} candidate_list;

static void offer(candidate_list *list, candidate c) {
  const bool is_full = list->count == list->capacity;
  if (!(c.log_prob > (is_full ? list->items[list->count - 1].log_prob : -INFINITY))) return;
  int i = is_full ? list->count - 1 : list->count++;
  for (; i > 0 && list->items[i - 1].log_prob < c.log_prob; i--)
    list->items[i] = list->items[i - 1];
  list->items[i] = c;
}

// Finds the likeliest of the allowed timestamps, and the log of the sum of their exponentials.
static CuStatus weigh_timestamps(const whisper_generation *g, const whisper_scores *scores,
                                 token_ranges allowed, int32_t *likeliest, double *log_sum) {
  const int32_t begin = allowed.timestamps_begin, count = allowed.timestamps_end - begin;
  if (count <= 0) return kCuOk;
  const CuVector logits = CuVector_WrapConst(scores->special + (begin - g->tokens.end_of_text),
                                             count, 1, kCuFloat, kCuHost);
  double largest;
  int64_t index;
  SPEECH_TRY(CuVector_MaxWithIndex(logits, &largest, &index));
  *likeliest = begin + (int32_t)index;
  return CuVector_LogSumExp(logits, log_sum);
}

// Offers the continuations of one beam.
static CuStatus expand(const whisper_search *s, int beam, const whisper_scores *scores,
                       candidate_list *list) {
  const whisper_generation *g = s->generation;
  const whisper_hypothesis *h = &s->beams[beam];
  const int suppressed =
      kWhisperSuppressAlways | (h->length == s->prompt_length ? kWhisperSuppressAtStart : 0);
  token_ranges allowed = {0, g->tokens.first_timestamp, g->vocabulary};
  int32_t likeliest = kWhisperNoToken;
  double any_timestamp = -INFINITY;
  if (s->prompt.has_timestamps) {
    allowed = timestamp_rules(s, h);
    SPEECH_TRY(weigh_timestamps(g, scores, allowed, &likeliest, &any_timestamp));
  }

  // The other tokens compete only if one of them is as likely as all the timestamps together.
  candidate_list others = {.capacity = list->capacity};
  const double base = h->log_prob - scores->log_sum;
  for (int i = 0; i < scores->text_count + g->tokens.first_timestamp - g->tokens.end_of_text; i++) {
    const bool is_text = i < scores->text_count;
    const int32_t token =
        is_text ? (int32_t)scores->text_tokens[i] : g->tokens.end_of_text + i - scores->text_count;
    if (token < allowed.first || g->suppression[token] & suppressed) continue;
    if (token == g->tokens.no_timestamps && s->prompt.has_timestamps) continue;
    const double logit = is_text ? scores->text_logits[i] : special_logit(g, scores, token);
    offer(&others, (candidate){base + logit, {token, likeliest, beam}});
  }
  if (others.count > 0 && others.items[0].log_prob >= base + any_timestamp) {
    for (int i = 0; i < others.count; i++) offer(list, others.items[i]);
  }
  for (int32_t token = allowed.timestamps_begin; token < allowed.timestamps_end; token++) {
    if (g->suppression[token] & suppressed) continue;
    offer(list, (candidate){base + special_logit(g, scores, token), {token, likeliest, beam}});
  }
  return kCuOk;
}

// ---- Repetition loops ----

// Text is a loop once it has repeated both this often and for this long.
enum { kLoopRepeats = 4, kLoopTokens = 32 };

// If the text of h ends in a loop, returns the position of the first repeated token. Otherwise
// returns 0. Timestamps are ignored, because they go on rising during a loop.
static int find_loop(const whisper_search *s, const whisper_hypothesis *h) {
  const whisper_entry *entries = h->entries;
  int32_t *positions = s->text_positions;
  int count = 0;
  for (int i = s->prompt_length; i < h->length; i++) {
    if (entries[i].token < s->generation->tokens.end_of_text) positions[count++] = i;
  }
  for (int period = 1; period * kLoopRepeats <= count; period++) {
    int first = count;
    while (first > period &&
           entries[positions[first - 1]].token == entries[positions[first - 1 - period]].token) {
      first--;
    }
    const int tokens = count - first + period;
    if (tokens >= kLoopTokens && tokens >= kLoopRepeats * period) return positions[first];
  }
  return 0;
}

// ---- One step ----

static double score_of(const whisper_search *s, const whisper_hypothesis *h) {
  return h->log_prob / pow(h->length - s->prompt_length, s->generation->length_penalty);
}

// Records a finished hypothesis, of which the first `kept` entries are the result.
static void finish(whisper_search *s, const whisper_hypothesis *h, int kept,
                   whisper_ending ending) {
  const double score = score_of(s, h);
  if (s->finished_count == s->width && score <= s->finished_scores[s->width - 1]) return;
  int i = s->finished_count < s->width ? s->finished_count++ : s->width - 1;
  for (; i > 0 && s->finished_scores[i - 1] < score; i--) {
    s->finished_scores[i] = s->finished_scores[i - 1];
  }
  s->finished_scores[i] = score;
  if (i > 0) return;
  s->best = (whisper_hypothesis){sequence(s, 2 * s->width), kept, h->log_prob};
  memcpy(s->best.entries, h->entries, (size_t)h->length * sizeof *h->entries);
  s->ending = ending;
  s->mean_log_prob = h->log_prob / (h->length - s->prompt_length);
}

// The best candidates that do not finish become the next beams. A candidate that finishes counts
// only if it is among the best `width`.
static void select_beams(whisper_search *s, const candidate_list *list) {
  const whisper_generation *g = s->generation;
  const int length = s->beams[0].length + 1;
  const bool is_last = length == g->context || length - s->prompt_length == g->max_new_tokens;
  whisper_hypothesis next[kWhisperMaxBeams];
  int count = 0;
  for (int rank = 0; rank < list->count && count < s->width; rank++) {
    const candidate *c = &list->items[rank];
    const whisper_hypothesis h = {sequence(s, length % 2 * s->width + count), length, c->log_prob};
    memcpy(h.entries, s->beams[c->entry.beam].entries, (size_t)(length - 1) * sizeof *h.entries);
    h.entries[length - 1] = c->entry;
    h.entries[length - 1].beam = count;

    const int loop = find_loop(s, &h);
    if (!loop && !is_last && c->entry.token != g->tokens.end_of_text) {
      next[count++] = h;
    } else if (rank < s->width) {
      const whisper_ending ending = loop                                      ? kWhisperLooped
                                    : c->entry.token == g->tokens.end_of_text ? kWhisperEnded
                                                                              : kWhisperTooLong;
      finish(s, &h, loop ? loop : length - 1, ending);
    }
  }
  const bool can_improve =
      count > 0 && (s->finished_count < s->width ||
                    score_of(s, &next[0]) > s->finished_scores[s->finished_count - 1]);
  s->beam_count = can_improve ? count : 0;
  memcpy(s->beams, next, (size_t)s->beam_count * sizeof *next);
}

CuStatus cmx_whisper_search_advance(whisper_search *s, const whisper_scores *scores) {
  if (!isfinite(scores->log_sum)) {
    return speech_fail(kCuErrorNotFinite, "Whisper's logits are not finite");
  }
  if (s->beams[0].length == 1) read_first_prediction(s, scores);
  if (s->beams[0].length < s->prompt_length) {
    s->beams[0].length++;
    return kCuOk;
  }
  candidate_list list = {.capacity = 2 * s->width};  // at most half of them are the end of text
  for (int beam = 0; beam < s->beam_count; beam++)
    SPEECH_TRY(expand(s, beam, &scores[beam], &list));
  select_beams(s, &list);
  if (s->beam_count == 0 && s->finished_count == 0) {
    return speech_fail(kCuErrorUnsupported, "suppress_tokens leaves no token to choose");
  }
  return kCuOk;
}
