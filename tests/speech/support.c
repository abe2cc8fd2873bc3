// Copies and edits the tiny models, and collects what they transcribe.
#include "tests/speech/support.h"

#include <dirent.h>
#include <jansson.h>

void copy_model(const char *folder) {
  enter_scratch();
  DIR *listing = opendir(folder);
  CHECK(listing != NULL);
  for (const struct dirent *entry; (entry = readdir(listing)) != NULL;) {
    if (entry->d_name[0] == '.' || strchr(entry->d_name, '.') == NULL) continue;
    const blob file = load(format("%s/%s", folder, entry->d_name));
    save(entry->d_name, file.data, file.size);
  }
  closedir(listing);
}

void set_json(const char *file, const char *key, const char *value) {
  json_t *json = json_load_file(file, JSON_DECODE_INT_AS_REAL, NULL);
  if (json == NULL) json = json_object();
  CHECK(json_object_set_new(json, key, json_loads(value, JSON_DECODE_ANY, NULL)) == 0);
  CHECK(json_dump_file(json, file, 0) == 0);
  json_decref(json);
}

CuStatus open_here(CuSpeechModel **model, CuWeightFormat format) {
  const CuSpeechModelOptions options = {.device = CuDevice_Selected(), .weight_format = &format};
  return CuSpeechModel_Open(model, ".", &options);
}

CuAudioClip chirp(int64_t count, int64_t rate) {
  float *samples = new_memory((size_t)(count + 1) * sizeof *samples);
  for (int64_t i = 0; i < count; i++) {
    samples[i] = i < kChirpSamples ? (float)(0.1 + 0.3 * sin(1e-4 * (double)(i * i)))
                                   : samples[i - kChirpSamples];
  }
  return (CuAudioClip){.samples = samples, .count = count, .rate = rate};
}

// ---- Transcripts ----

transcript *new_transcript(void) { return new_memory(sizeof(transcript)); }

static bool accepts(transcript *t, bool is_right) {
  t->is_broken |= !is_right || (t->cancel_at > 0 && t->progress_calls >= t->cancel_at);
  return !t->is_broken;
}

static void on_segment(void *context, const CuSpeechSegment *segment) {
  transcript *t = context;
  const size_t used = strlen(t->text);
  if (!accepts(t, t->segment_count < kMaxSegments)) return;
  snprintf(t->text + used, sizeof t->text - used, "%s%s", used > 0 ? " " : "", segment->text);
  t->segments[t->segment_count++] =
      (CuSpeechSegment){.clip = segment->clip, .start = segment->start, .end = segment->end};
}

static bool on_progress(void *context, double fraction) {
  transcript *t = context;
  accepts(t, fraction >= t->progress && fraction <= 1);
  t->progress = fraction;
  return ++t->progress_calls != t->cancel_at;
}

static void on_logits(void *context, int64_t clip, CuMatrix logits) {
  (void)clip;
  transcript *t = context;
  if (!accepts(t, t->frames + logits.rows <= kMaxFrames)) return;
  const CuMatrix next =
      CuMatrix_Wrap(t->logits[t->frames], logits.rows, kSymbols, kSymbols, kCuFloat, kCuHost);
  accepts(t, CuMatrix_CopyFromMat(next, logits, kCuNoTrans) == kCuOk);
  t->frames += logits.rows;
}

CuTranscribeOptions collect_into(transcript *t) {
  return (CuTranscribeOptions){
      .on_segment = on_segment, .on_progress = on_progress, .on_logits = on_logits, .context = t};
}

transcript *transcribe(const CuSpeechModel *model, CuAudioClip clip) {
  transcript *t = new_transcript();
  const CuTranscribeOptions options = collect_into(t);
  CHECK_OK(CuSpeechModel_Transcribe(model, &clip, 1, &options));
  CHECK(!t->is_broken && t->progress == 1);
  return t;
}

CuMatrix logits_of(const transcript *t) {
  return CuMatrix_WrapConst(t->logits, t->frames, kSymbols, kSymbols, kCuFloat, kCuHost);
}

double logit_error(const transcript *t, CuMatrix wanted) {
  CHECK(t->frames == wanted.rows && wanted.cols == kSymbols);
  const double *values = matrix_values(wanted);
  double distance = 0, size = 0;
  for (int64_t i = 0; i < t->frames * kSymbols; i++) {
    const double difference = t->logits[i / kSymbols][i % kSymbols] - values[i];
    distance += difference * difference, size += values[i] * values[i];
  }
  return sqrt(distance / size);
}
