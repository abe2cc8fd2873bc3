// Transcribes clips of any length, one window at a time. As in section 4.5 of the paper, a window
// starts where the last complete segment of the one before it ended.
//
// Several clips are decoded at once, each in a slot of the decoder. A slot moves on to its next
// window, or to the next clip, without waiting for the others.
#include <stdlib.h>
#include <string.h>

#include "speech/whisper/decoder.h"

// A clip that is being transcribed. Times count samples.
typedef struct {
  speech_audio *audio;  // NULL if the slot is empty
  int64_t index;
  int64_t start, length;  // of the window
  whisper_prompt prompt;
} open_clip;

typedef struct {
  const whisper_model *model;
  speech_job *job;
  whisper_prompt prompt;  // what the options ask for
  int64_t next_clip;
  whisper_decoder decoder;
  open_clip *clips;  // one for each slot, like `searches`
  whisper_search *searches;
  int slots;
  int32_t *tokens;  // scratch memory for a segment
} transcription;

// ---- From tokens to segments ----

static int64_t time_of(const transcription *t, const open_clip *c, int32_t timestamp) {
  const int64_t frame = timestamp - t->model->generation.tokens.first_timestamp;
  return speech_min(frame * kWhisperSamplesPerFrame, c->length);
}

// Some models transcribe noise as a lone full stop.
static bool has_words(const char *text) { return text[strspn(text, " .,!?-")] != '\0'; }

// Delivers the first `count` of t->tokens. The times count from the start of the window.
static CuStatus deliver(const transcription *t, const open_clip *c, int64_t from, int64_t to,
                        int count) {
  const whisper_generation *g = &t->model->generation;
  const char *language =
      g->is_multilingual ? g->tokens.languages[c->prompt.language - g->tokens.first_language].code
                         : "en";
  char *text = cmx_whisper_decode_tokens(&g->tokens, t->tokens, count);
  if (!text) return speech_no_memory();
  if (has_words(text))
    cmx_speech_deliver(t->job, c->index, (double)(c->start + from) / kWhisperRate,
                       (double)(c->start + to) / kWhisperRate, text, language);
  free(text);
  return kCuOk;
}

// Delivers a window's segments, and sets *covered to the length of audio that they account for.
static CuStatus deliver_segments(const transcription *t, const open_clip *c,
                                 const whisper_search *s, int64_t *covered) {
  const int32_t first_timestamp = t->model->generation.tokens.first_timestamp;
  int64_t opened = 0, closed = 0;
  bool is_open = !s->prompt.has_timestamps;
  int count = 0;
  for (int i = s->prompt_length; i < s->best.length; i++) {
    const int32_t token = s->best.entries[i].token;
    if (token < first_timestamp || !s->prompt.has_timestamps) {
      t->tokens[count++] = token;
    } else if (is_open) {
      closed = time_of(t, c, token);
      SPEECH_TRY(deliver(t, c, opened, closed, count));
      is_open = false, count = 0;
    } else {
      opened = time_of(t, c, token);
      is_open = true;
    }
  }
  // The next window starts with whatever follows the last complete segment. Ending on a complete
  // segment claims that no speech follows, but Whisper sometimes stops at a mere pause. So unlike
  // transformers, we believe it only if little of the window is left.
  const int64_t window = whisper_window_samples(t->model);
  if (closed > 0 && (is_open || s->ending != kWhisperEnded || c->length - closed > window / 6)) {
    *covered = closed;
    return kCuOk;
  }
  *covered = c->length;
  // A first segment that was cut off ends where the model would have been likeliest to end it. The
  // least advance bounds the work on audio that makes the model loop again and again.
  const int32_t cut = s->best.entries[s->best.length].likeliest_timestamp;
  if (s->ending != kWhisperEnded && cut != kWhisperNoToken) {
    const int64_t least_advance = window / 30;
    *covered = speech_min(speech_max(time_of(t, c, cut), opened + least_advance), c->length);
  }
  return deliver(t, c, opened, *covered, count);
}

// ---- Windows ----

// Whisper invents words for near silence, and is too sure of them for has_speech to notice.
static CuStatus check_silence(CuVector samples, bool *is_silent) {
  return CuVector_IsZero(samples, 0.0005, is_silent);  // 66 dB below full scale
}

// A likely transcript overrules the no-speech token, unless it is a loop, which is always likely.
static bool has_speech(const whisper_search *s) {
  return s->no_speech_prob <= s->generation->no_speech_threshold ||
         (s->mean_log_prob >= s->generation->log_prob_threshold && s->ending != kWhisperLooped);
}

// Starts the search on a clip's next window that is not silent, or else closes the clip.
static CuStatus start_window(transcription *t, int slot) {
  open_clip *c = &t->clips[slot];
  const int64_t window = whisper_window_samples(t->model);
  for (;; c->start += c->length) {
    CuVector samples;
    SPEECH_TRY(cmx_speech_audio_window(c->audio, c->start, window + 1, &samples));
    if (samples.dim == 0) break;
    // Only timestamps can tell where the next window should start.
    c->prompt.has_timestamps |= samples.dim > window;
    c->length = speech_min(samples.dim, window);
    samples = CuVector_Range(samples, 0, c->length);
    bool is_silent;
    SPEECH_TRY(check_silence(samples, &is_silent));
    SPEECH_TRY(cmx_speech_audio_progress(c->audio, c->start));
    if (is_silent) continue;
    cmx_whisper_search_start(&t->searches[slot], c->prompt);
    return cmx_whisper_decoder_listen(&t->decoder, slot, samples);
  }
  const CuStatus status = cmx_speech_audio_progress(c->audio, INT64_MAX);
  cmx_speech_audio_close(c->audio);
  c->audio = NULL;
  return status;
}

static CuStatus finish_window(transcription *t, int slot) {
  open_clip *c = &t->clips[slot];
  whisper_search *s = &t->searches[slot];
  if (s->ending != kWhisperEnded && !c->prompt.has_timestamps) {
    // Try again with timestamps, which often avoid a loop, and which let us resume after one.
    c->prompt.has_timestamps = true;
    cmx_whisper_search_start(s, c->prompt);
    return kCuOk;
  }
  int64_t covered = c->length;
  if (has_speech(s)) {
    c->prompt.language = s->prompt.language;
    SPEECH_TRY(deliver_segments(t, c, s, &covered));
  }
  c->start += covered;
  return start_window(t, slot);
}

// Gives a slot whose search has ended its next work, if there is any.
static CuStatus refill(transcription *t, int slot) {
  open_clip *c = &t->clips[slot];
  if (c->audio) SPEECH_TRY(finish_window(t, slot));
  while (!c->audio && t->next_clip < t->job->count) {
    *c = (open_clip){.index = t->next_clip++, .prompt = t->prompt};
    SPEECH_TRY(cmx_speech_audio_open(&c->audio, t->job, c->index, kWhisperRate));
    SPEECH_TRY(start_window(t, slot));
  }
  return kCuOk;
}

static CuStatus run(transcription *t) {
  for (;;) {
    bool is_busy = false;
    for (int slot = 0; slot < t->slots; slot++) {
      if (t->searches[slot].beam_count == 0) SPEECH_TRY(refill(t, slot));
      is_busy |= t->clips[slot].audio != NULL;
    }
    if (!is_busy) return kCuOk;
    SPEECH_TRY(cmx_speech_poll(t->job));
    SPEECH_TRY(cmx_whisper_decoder_step(&t->decoder, t->searches));
  }
}

// ---- The job ----

static CuStatus choose_prompt(const whisper_generation *g, const CuTranscribeOptions *options,
                              whisper_prompt *prompt) {
  *prompt = (whisper_prompt){.language = kWhisperNoToken,
                             .translates = options->translate || g->translates,
                             .has_timestamps = options->timestamps || g->has_timestamps};
  const char *code = options->language ? options->language : g->language;
  if (!g->is_multilingual) {
    return options->translate || (options->language && strcmp(code, "en") != 0)
               ? speech_fail(
                     kCuErrorUnsupported,
                     "the model is English-only, so it cannot translate or take another language")
               : kCuOk;
  }
  if (*code == '\0') return kCuOk;
  prompt->language = cmx_whisper_language_token(&g->tokens, code);
  if (prompt->language != kWhisperNoToken) return kCuOk;
  return speech_fail(kCuErrorUnsupported,
                     "the model has no language \"%s\"%s; give a code such as \"en\"", code,
                     options->language ? "" : ", which generation_config.json names");
}

// A step costs little more for many rows than for one, since it mostly reads the weights. The
// caches may take a quarter of the device's free memory.
static CuStatus choose_slots(const whisper_model *m, int64_t clips, int beams, int *slots) {
  enum { kMaxRowsOnCpu = 8, kMaxRowsOnGpu = 64 };
  const int64_t wanted =
      speech_min(clips, (m->device == kCuHost ? kMaxRowsOnCpu : kMaxRowsOnGpu) / beams);
  *slots = 1;
  if (wanted <= 1) return kCuOk;
  CuMemoryUsage usage;
  SPEECH_TRY(CuDevice_GetMemoryUsage(m->device, &usage));
  *slots = (int)speech_max(
      1, speech_min(wanted, usage.free_bytes / 4 / cmx_whisper_slot_bytes(m, beams)));
  return kCuOk;
}

static CuStatus prepare(transcription *t) {
  const whisper_generation *g = &t->model->generation;
  const CuTranscribeOptions *options = &t->job->options;
  SPEECH_TRY(choose_prompt(g, options, &t->prompt));
  if (options->beams > kWhisperMaxBeams) {
    return speech_fail(kCuErrorUnsupported, "Whisper allows at most %d beams", kWhisperMaxBeams);
  }
  const int beams = options->beams > 0 ? (int)options->beams : g->beams;
  int slots;
  SPEECH_TRY(choose_slots(t->model, t->job->count, beams, &slots));

  t->clips = cmx_speech_realloc(NULL, slots, sizeof *t->clips);
  t->searches = cmx_speech_realloc(NULL, slots, sizeof *t->searches);
  t->tokens = cmx_speech_realloc(NULL, g->context, sizeof *t->tokens);
  if (!t->clips || !t->searches || !t->tokens) return speech_no_memory();
  while (t->slots < slots) {
    t->clips[t->slots] = (open_clip){0};
    SPEECH_TRY(cmx_whisper_search_init(&t->searches[t->slots++], g, beams));
  }
  return cmx_whisper_decoder_init(&t->decoder, t->model, slots, beams);
}

CuStatus cmx_whisper_transcribe(const void *model, speech_job *job) {
  transcription t = {.model = model, .job = job};
  CuStatus status = prepare(&t);
  if (status == kCuOk) status = run(&t);
  cmx_whisper_decoder_free(&t.decoder);
  for (int slot = 0; slot < t.slots; slot++) {
    cmx_speech_audio_close(t.clips[slot].audio);
    cmx_whisper_search_free(&t.searches[slot]);
  }
  free(t.clips);
  free(t.searches);
  free(t.tokens);
  return status;
}
