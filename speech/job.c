// Passes a job's results and progress to the caller's callbacks.
#include <string.h>

#include "speech/model.h"

static bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

void cmx_speech_deliver(const speech_job *job, int64_t clip, double start, double end, char *text,
                        const char *language) {
  while (is_space(*text)) text++;
  size_t length = strlen(text);
  while (length > 0 && is_space(text[length - 1])) text[--length] = '\0';
  if (length == 0 || job->options.on_segment == NULL) return;
  const CuSpeechSegment segment = {
      .clip = clip, .start = start, .end = end, .text = text, .language = language};
  job->options.on_segment(job->options.context, &segment);
}

CuStatus cmx_speech_poll(const speech_job *job) {
  if (job->options.on_progress == NULL) return kCuOk;
  const double fraction = job->clips_done / (double)job->count;
  const bool is_finished = fraction > 1 - 1e-12;  // the sum of the clips' fractions is rounded
  return job->options.on_progress(job->options.context, is_finished ? 1 : fraction)
             ? kCuOk
             : kSpeechCancelled;
}
