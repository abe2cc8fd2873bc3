// Transcribes recordings in batches, and writes each transcript to standard output or to a file.
#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/program-files.h"
#include "tools/recordings.h"
#include "tools/transcript.h"

static const char kUsage[] =
    "Transcribes speech with a Whisper, wav2vec2 or HuBERT model, from its folder as Hugging Face\n"
    "distributes it. Each <audio> is a file, '-' for standard input, a command followed by '|', or "
    "a\n"
    "table such as wav.scp or scp:list. The audio may have any sample rate and number of "
    "channels.\n"
    "It reads " AUDIO_FORMATS
    ".\n"
    "A recording that fails is reported and skipped, and the exit status is then 1.\n\n"
    "Usage: cu-transcribe [options] <model-folder> <audio>...\n"
    " e.g.: cu-transcribe --output-format=srt whisper-base talk.mp3 >talk.srt\n"
    " e.g.: cu-transcribe --language=de whisper-base wav.scp >text";

// A batch ends at the limit for its device, or when its encoded audio reaches kMaxBatchBytes.
enum { kMaxBatchOnCpu = 16, kMaxBatch = 64, kMaxBatchBytes = 32 << 20 };

static CuTranscribeOptions settings = {.language = ""};
static const char *output_format = "txt", *output_dir = "";

typedef struct {
  CuSpeechModel *model;
  transcript_format format;
  bool has_many, has_failed, shows_progress;
  void *paths;  // a search tree of the files that this run has written

  // The batch, and the part of it that is being transcribed.
  recording recordings[kMaxBatch];
  transcript transcripts[kMaxBatch];
  int64_t count, bytes, first, active;
  int64_t done;  // the number of recordings in earlier batches
} job;

// ---- Progress ----

static int progress_width;

static void clear_progress(void) {
  if (progress_width > 0) fprintf(stderr, "\r%*s\r", progress_width, "");
  progress_width = 0;
}

static bool show_progress(void *context, double fraction) {
  const job *j = context;
  const int percent = (int)(100 * fraction);
  const int64_t first = j->done + j->first + 1;
  clear_progress();
  progress_width = !j->has_many ? fprintf(stderr, "Transcribing: %d%%", percent)
                   : j->active == 1
                       ? fprintf(stderr, "Transcribing recording %" PRId64 ": %d%%", first, percent)
                       : fprintf(stderr, "Transcribing recordings %" PRId64 " to %" PRId64 ": %d%%",
                                 first, first + j->active - 1, percent);
  return true;
}

// ---- Output ----

static void print(transcript *t, bool is_complete) {
  clear_progress();
  transcript_write(t, stdout, is_complete);
  if (fflush(stdout) != 0 || ferror(stdout))
    program_fail("cannot write to standard output: %s", strerror(errno));
}

// A file's transcript is named after it, without its folder and extension. A key is used whole.
static char *new_output_path(const recording *r) {
  const char *slash = strrchr(r->name, '/'), *base = slash != NULL ? slash + 1 : r->name,
             *dot = strrchr(base, '.');
  if (strcmp(r->name, "-") == 0) base = "stdin";
  const size_t length =
      r->is_in_table || dot == NULL || dot == base ? strlen(base) : (size_t)(dot - base);
  return program_format("%s/%.*s.%s", output_dir, (int)length, base, output_format);
}

// A failure leaves an existing file as it was. Returns 0, or the errno of the failure.
static int write_file(transcript *t, const char *path) {
  char *partial = program_format("%s/.cu-transcribe-%d.part", output_dir, (int)getpid());
  FILE *out = fopen(partial, "we");
  bool is_written = out != NULL;
  if (out != NULL) {
    transcript_write(t, out, true);
    is_written = !ferror(out);
    is_written = fclose(out) == 0 && is_written && rename(partial, path) == 0;
  }
  const int error = is_written ? 0 : errno;
  if (!is_written) unlink(partial);
  free(partial);
  return error;
}

static int compare_paths(const void *a, const void *b) { return strcmp(a, b); }

static bool save(job *j, const recording *r, transcript *t) {
  char *path = new_output_path(r);
  if (*(char **)program_allocated(tsearch(path, &j->paths, compare_paths)) != path) {
    CuLog_Write(kCuLogError,
                "%s: %s is already the transcript of another recording; list them in a wav.scp, "
                "with different keys",
                r->name, path);
    free(path);
    return false;
  }
  const int error = write_file(t, path);
  if (error != 0) CuLog_Write(kCuLogError, "cannot write %s: %s", path, strerror(error));
  return error == 0;
}

static void prepare_output(const job *j) {
  if (output_dir[0] != '\0') {
    char *inside = program_format("%s/.", output_dir);
    if ((mkdir(output_dir, 0777) != 0 && errno != EEXIST) || access(inside, W_OK) != 0)
      program_fail("cannot write to the folder %s: %s", output_dir, strerror(errno));
    free(inside);
  } else if (j->has_many && (j->format == kTranscriptSrt || j->format == kTranscriptVtt)) {
    program_fail("subtitles for several recordings need a file each: add --output-dir");
  }
}

// ---- Batches ----

// A recording that is transcribed alone is printed as its segments arrive.
static void take_segment(void *context, const CuSpeechSegment *segment) {
  job *j = context;
  transcript *t = &j->transcripts[j->first + segment->clip];
  transcript_add(t, segment);
  if (j->active == 1 && output_dir[0] == '\0') print(t, false);
}

// Transcribes a part of the batch. If that succeeds, it writes the transcripts.
static bool transcribe(job *j, int64_t first, int64_t count) {
  CuAudioClip clips[kMaxBatch];
  for (int64_t i = 0; i < count; i++) {
    recording *r = &j->recordings[first + i];
    const char *label = !j->has_many || output_dir[0] != '\0' ? NULL : r->is_in_table ? " " : ": ";
    clips[i] = audio_clip(&r->audio);
    j->transcripts[first + i] = (transcript){j->format, r->name, label,
                                             .duration = (double)r->audio.frames / r->audio.rate};
  }
  j->first = first, j->active = count;
  if (j->shows_progress) show_progress(j, 0);
  const CuStatus status = CuSpeechModel_Transcribe(j->model, clips, count, &settings);
  const bool succeeded = status == kCuOk;
  clear_progress();
  // An option that the model cannot obey would fail for every recording.
  if (status == kCuErrorUnsupported) program_fail("%s", CuError_Message());
  for (int64_t i = first; i < first + count; i++) {
    if (succeeded && output_dir[0] == '\0') print(&j->transcripts[i], true);
    if (succeeded && output_dir[0] != '\0')
      j->has_failed |= !save(j, &j->recordings[i], &j->transcripts[i]);
    transcript_clear(&j->transcripts[i]);
  }
  return succeeded;
}

// If the batch fails, its recordings are tried one by one, so that only the bad ones are lost.
static void finish_batch(job *j) {
  const bool is_done = j->count > 1 && transcribe(j, 0, j->count);
  for (int64_t i = 0; i < j->count; i++) {
    if (!is_done && !transcribe(j, i, 1)) {
      CuLog_Write(kCuLogError, "%s: %s", j->recordings[i].name, CuError_Message());
      j->has_failed = true;
    }
    free(j->recordings[i].name);
    audio_free(&j->recordings[i].audio);
  }
  j->done += j->count, j->count = j->bytes = 0;
}

static void take_recording(recording r, void *context) {
  job *j = context;
  j->recordings[j->count++] = r, j->bytes += (int64_t)r.audio.encoded.size;
  if (j->count == (CuDevice_Enabled() ? kMaxBatch : kMaxBatchOnCpu) || j->bytes >= kMaxBatchBytes)
    finish_batch(j);
}

// ---- The command line ----

static void register_options(CuOptions *options) {
  program_register_model_weights();
  CuOptions_RegisterString(
      options, "language", &settings.language,
      "The spoken language, as a code such as en; by default Whisper detects it");
  CuOptions_RegisterBool(options, "translate", &settings.translate,
                         "Translate the speech to English, with Whisper");
  CuOptions_RegisterInt(
      options, "beam", &settings.beams,
      "The width of Whisper's beam search; 1 is greedy, and 0 is the model's default");
  CuOptions_RegisterString(options, "output-format", &output_format, "txt, srt, vtt or json");
  CuOptions_RegisterString(
      options, "output-dir", &output_dir,
      "A folder to write a file for each recording to, instead of standard output");
  program_register_input(options);
}

int main(int argc, char **argv) {
  CuOptions *options = program_start((program_info){"cu-transcribe", kUsage, .use_gpu = "optional",
                                                    .arguments = 2, .last_repeats = true});
  register_options(options);
  program_parse(argc, argv);
  const int last = CuOptions_NumArgs(options);
  job j = {.has_many = last > 2 || recordings_are_in_table(CuOptions_GetArg(options, 2)),
           .shows_progress = isatty(STDERR_FILENO)};
  if (!transcript_find_format(output_format, &j.format))
    program_fail("--output-format must be txt, srt, vtt or json, not '%s'", output_format);
  if (settings.beams < 0) program_fail("--beam must not be negative");
  prepare_output(&j);
  settings.timestamps = j.format != kTranscriptText;

  CuSpeechModel_Open(&j.model, CuOptions_GetArg(options, 1),
                     &(CuSpeechModelOptions){.device = CuDevice_Selected(),
                                             .weight_format = program_model_weights()});

  CuError_SetHandler(NULL, NULL);
  settings.on_segment = take_segment, settings.context = &j;
  if (j.shows_progress) settings.on_progress = show_progress;
  for (int i = 2; i <= last; i++) {
    if (!recordings_read(CuOptions_GetArg(options, i), take_recording, &j)) j.has_failed = true;
  }
  finish_batch(&j);
  tdestroy(j.paths, free);
  CuSpeechModel_Close(j.model);
  return program_finish(!j.has_failed);
}
