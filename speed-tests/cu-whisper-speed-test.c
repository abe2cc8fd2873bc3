// Times the phases of a transcription by a real Whisper model, through the speech library's API.
#include <math.h>
#include <stdio.h>

#include "cumatrix/speech.h"
#include "tools/audio.h"
#include "tools/program.h"

static const char kUsage[] =
    "Times Whisper on a recording of up to 30 s. The encoder's time includes the features, and a\n"
    "token's includes the search. Each is the least of the runs.\n\n"
    "Usage: cu-whisper-speed-test [options] <model-folder> <audio>";

// The library reports progress before the encoder, before each step, and at the end.
typedef struct {
  CuTimer timer;
  double *seconds;
  int count;
} reports;

static bool note_time(void *context, double fraction) {
  (void)fraction;
  reports *r = context;
  PROGRAM_APPEND(r->seconds, r->count, CuTimer_Elapsed(r->timer));
  return true;
}

int main(int argc, char **argv) {
  CuOptions *options = program_start(
      (program_info){"cu-whisper-speed-test", kUsage, .use_gpu = "optional", .arguments = 2});
  int64_t runs = 5, beams = 1;
  program_register_model_weights();
  CuOptions_RegisterInt(options, "runs", &runs, "How many times to transcribe the recording");
  CuOptions_RegisterInt(options, "beam", &beams, "The width of the beam search");
  program_parse(argc, argv);
  if (runs < 1) program_fail("--runs must be 1 or more");
  audio recording = {.is_streamed = true};
  CuTokenReader *in;
  CuTokenReader_Open(&in, CuFile_Path(CuOptions_GetArg(options, 2)), 0);
  audio_read(in, &recording);
  CuTokenReader_Close(in);

  const CuTimer loading = CuTimer_Start();
  CuSpeechModel *model;
  CuSpeechModel_Open(&model, CuOptions_GetArg(options, 1),
                     &(CuSpeechModelOptions){.device = CuDevice_Selected(),
                                             .weight_format = program_model_weights()});
  const double load = CuTimer_Elapsed(loading);

  double encoder = INFINITY, token = INFINITY, transcription = INFINITY;
  int steps = 0;
  for (int64_t run = 0; run < runs; run++) {
    const CuAudioClip clip = audio_clip(&recording);
    reports r = {.timer = CuTimer_Start()};
    CuSpeechModel_Transcribe(
        model, &clip, 1,
        &(CuTranscribeOptions){.beams = beams, .on_progress = note_time, .context = &r});
    transcription = fmin(transcription, CuTimer_Elapsed(r.timer));
    steps = r.count - 2;
    if (steps < 2) program_fail("the recording is silent");
    // A GPU may still be encoding when the first step starts.
    const double step = (r.seconds[r.count - 1] - r.seconds[2]) / (steps - 1);
    token = fmin(token, step);
    encoder = fmin(encoder, r.seconds[2] - r.seconds[0] - step);
    free(r.seconds);
  }
  printf("Load: %.1f ms\n", 1e3 * load);
  printf("Encoder: %.3f ms\n", 1e3 * encoder);
  printf("Token: %.3f ms, for each of %d\n", 1e3 * token, steps);
  printf("Transcription: %.1f ms\n", 1e3 * transcription);
  CuSpeechModel_Close(model);
  audio_free(&recording);
  return program_finish(true);
}
