// Transcribes an audio file with the speech library.
#include <cumatrix/speech.h>

#include "tools/audio.h"
#include "tools/program.h"

static const char kUsage[] =
    "Transcribes an audio file of any length and sample rate. The folder holds a wav2vec2 or\n"
    "HuBERT model in Hugging Face's format, such as facebook/wav2vec2-base-960h.\n"
    "It reads " AUDIO_FORMATS
    ".\n\n"
    "Usage: wav2vec2 [options] <model-folder> <audio-file>";

typedef struct {
  int64_t segments;
  CuMatrix logits;
} results;

static void print_segment(void *context, const CuSpeechSegment *segment) {
  results *r = context;
  printf("%s%s", r->segments++ > 0 ? " " : "", segment->text);
}

static void append_logits(void *context, int64_t clip, CuMatrix logits) {
  (void)clip;
  CuMatrix *all = &((results *)context)->logits;
  const int64_t rows = all->rows;
  CuMatrix_Resize(all, rows + logits.rows, logits.cols, kCuCopyData);
  CuMatrix_CopyFromMat(CuMatrix_RowRange(*all, rows, logits.rows), logits, kCuNoTrans);
}

static void read_recording(audio *recording, const char *path) {
  CuTokenReader *in;
  CuTokenReader_Open(&in, CuFile_Path(path), 0);
  audio_read(in, recording);
  CuTokenReader_Close(in);
  if (recording->warning != NULL) CuLog_Write(kCuLogWarning, "%s: %s.", path, recording->warning);
}

int main(int argc, char **argv) {
  const char *logits_file = "";
  CuOptions *options =
      program_start((program_info){"wav2vec2", kUsage, .use_gpu = "optional", .arguments = 2});
  program_register_weights();
  CuOptions_RegisterString(options, "logits", &logits_file,
                           "A file to write the logits to, as text");
  program_parse(argc, argv);

  audio recording = {.is_streamed = true};
  read_recording(&recording, CuOptions_GetArg(options, 2));
  const CuAudioClip clip = audio_clip(&recording);
  const CuWeightFormat format = program_weight_format();
  CuSpeechModel *model;
  CuSpeechModel_Open(
      &model, CuOptions_GetArg(options, 1),
      &(CuSpeechModelOptions){.device = CuDevice_Selected(), .weight_format = &format});

  results r = {0};
  const bool wants_logits = logits_file[0] != '\0';
  const CuTimer timer = CuTimer_Start();
  CuSpeechModel_Transcribe(model, &clip, 1,
                           &(CuTranscribeOptions){.on_segment = print_segment,
                                                  .on_logits = wants_logits ? append_logits : NULL,
                                                  .context = &r});
  printf("\n");
  CuLog_Write(1, "The network took %.3f s.", CuTimer_Elapsed(timer));
  if (wants_logits) CuMatrix_Write(r.logits, CuFile_Path(logits_file), kCuFileText);

  CuMatrix_Free(&r.logits);
  CuSpeechModel_Close(model);
  audio_free(&recording);
  return program_finish(true);
}
