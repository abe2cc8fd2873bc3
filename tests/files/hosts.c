// Reading and writing files in a host program that receives signals, or has threads with small
// stacks.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/files/support.h"

static void ignore_signal(int number) { (void)number; }

// There is no SA_RESTART, so each signal interrupts a blocking call. An interval of 0 stops the
// signals.
static void signal_every(int microseconds) {
  CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore_signal}, NULL) == 0);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

// Saves, as "m", a matrix that is larger than a pipe's buffer.
static CuMatrix saved_matrix(void) {
  enter_scratch();
  const CuMatrix m = new_matrix(300, 300, kCuFloat);
  CHECK_OK(CuMatrix_SetRandn(m) | CuMatrix_Write(m, CuFile_Path("m"), 0));
  return m;
}

TEST(signals_do_not_cut_a_pipe_short, kOnHost) {
  saved_matrix();
  signal_every(2000);
  const CuStatus status = copy_file("sleep 0.03; head -c 99 m; sleep 0.03; tail -c +100 m |",
                                    "| sleep 0.03; cat >copy; sleep 0.03", kAsMatrix, 0);
  signal_every(0);
  CHECK_OK(status);
  check_same_bytes("copy", "m");
}

TEST(signals_do_not_stop_a_fifo_from_opening, kOnHost) {
  saved_matrix();
  CHECK(mkfifo("fifo", 0600) == 0);
  CuOptions *options = NULL;
  int64_t count = 0;
  CHECK_OK(CuOptions_Create(&options, "") | CuOptions_RegisterInt(options, "count", &count, ""));
  FILE *other_end = popen(
      "timeout 20 sh -c 'sleep 0.05; cat m >fifo; sleep 0.05; cat fifo >copy; "
      "sleep 0.05; { printf %s --count=; sleep 0.05; echo 7; } >fifo'",
      "r");
  signal_every(2000);
  CuStatus status = copy_file("fifo", "fifo", kAsMatrix, 0);
  status |= CuOptions_Parse(options, 2, (char *[]){"program", "--config=fifo"});
  signal_every(0);
  CuOptions_Free(options);
  CHECK(pclose(other_end) == 0 && status == kCuOk && count == 7);
  check_same_bytes("copy", "m");
}

static CuStatus write_among_text(CuMatrix m, FILE *stream) {
  fputs("before", stream);
  CuStatus status = CuMatrix_Write(m, CuFile_Stream(stream), 0);
  fputs("between", stream);
  status |= CuMatrix_Print(m, stream);
  return status;
}

TEST(signals_lose_nothing_of_a_callers_stream, kOnHost) {
  const CuMatrix m = saved_matrix();
  FILE *file = fopen("wanted", "w"),
       *slow = popen("{ sleep 0.05; head -c 300000; sleep 0.05; cat; } >copy", "w");
  signal_every(2000);
  const CuStatus status = write_among_text(m, slow);
  signal_every(0);
  CHECK_OK(status | write_among_text(m, file));
  CHECK(pclose(slow) == 0 && fclose(file) == 0);
  check_same_bytes("copy", "wanted");
}

static void reap_children(int number) {
  (void)number;
  while (waitpid(-1, NULL, WNOHANG) > 0) continue;
}

TEST(a_failed_command_is_an_error_whatever_is_done_with_sigchld, kOnHost) {
  void (*const handlers[])(int) = {SIG_IGN, reap_children};
  saved_matrix();
  for (int i = 0; i < COUNT(handlers); i++) {
    signal(SIGCHLD, handlers[i]);
    const CuStatus succeeded = copy_file("exec cat m # a comment |", "| cat >copy", kAsMatrix, 0),
                   written = copy_file("m", "| cat >/dev/null; exit 4", kAsMatrix, 0),
                   killed = copy_file("ark:kill -9 $$ |", "ark:/dev/null", kAsMatrix, 0),
                   read = copy_file("ark:exit 3 |", "ark:/dev/null", kAsMatrix, 0);
    signal(SIGCHLD, SIG_DFL);
    CHECK(succeeded == kCuOk && written == kCuErrorIo && killed == kCuErrorIo &&
          read == kCuErrorIo);
    CHECK(strstr(copy_error(), "failed with status 3") != NULL);
    check_same_bytes("copy", "m");
  }
}

typedef struct {
  CuStatus status;
  uintptr_t top;
} thread_result;

// This uses no CHECK, because it does not run on the test's thread.
static void *use_every_format(void *argument) {
  static const char *const kFiles[] = {"typed/comma-header.csv", "typed/python-list.txt",
                                       "npy/f4.npy", "tables/feats-cm.ark:5[0:3]"};
  static const CuFileFlags kFlags[] = {kCuFileText, kCuFileCsv, kCuFileNpy, kCuCompressSpeech};
  thread_result *e = argument;
  e->top = (uintptr_t)__builtin_frame_address(0);
  CuMatrix m = {0};
  for (int i = 0; i < COUNT(kFiles); i++) {
    e->status |= CuMatrix_Read(&m, CuFile_Path(kFiles[i]), 0);
    e->status |= CuMatrix_Write(m, CuFile_Path("out"), kFlags[i]);
  }
  CuTableWriter *writer = NULL;
  CuTableLookup *lookup = NULL;
  e->status |= CuTableWriter_Open(&writer, "ark,scp:a,s", kCuFileNpy);
  e->status |= CuTableWriter_WriteMatrix(writer, "k", m);
  e->status |= CuTableWriter_Close(writer);
  e->status |= CuTableLookup_Open(&lookup, "ark:cat a |", kCuFileAllowCommands);
  e->status |= CuTableLookup_FindMatrix(lookup, "k", &m, NULL);
  e->status |= CuTableLookup_Close(lookup);
  CuTokenReader *tokens = NULL;
  e->status |= CuTokenReader_Open(&tokens, MEMORY("<M> [ 1 2 ]"), 0);
  e->status |= CuTokenReader_ExpectToken(tokens, "<M>");
  e->status |= CuTokenReader_ReadMatrix(tokens, &m);
  e->status |= CuTokenReader_Close(tokens);
  e->status |= CuMatrix_WriteHtk(m, CuFile_Path("out"), 100000, 9, 0);
  e->status |= CuMatrix_Read(&m, CuFile_Path("out"), kCuFileHtk);
  if (CuBuild_HasSafetensors()) {
    CuSafetensors *tensors = NULL;
    e->status |= CuSafetensors_Write(&(CuNamedTensor){"m", .matrix = m}, 1, CuFile_Path("out"));
    e->status |= CuSafetensors_Open(&tensors, CuFile_Path("out"));
    e->status |= CuSafetensors_ReadMatrix(tensors, "m", &m);
    e->status |= CuSafetensors_Close(tensors);
  }
  e->status |= CuMatrix_Read(&m, MEMORY("x,y\n#REF!,1e-300\n1,2"), 0) != kCuErrorFormat;
  e->status |= CuMatrix_Free(&m);
  return NULL;
}

// A thread with a 128 KB stack has little more than this left after the thread-local storage of the
// BLAS and CUDA.
TEST(files_need_less_than_24_kb_of_stack, kOnHost) {
  if (dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace")) test_skip("a sanitizer adds to frames");
  enum { kSize = 4 << 20, kCanary = 0x5A };
  enter_scratch();
  char *stack = memset(new_memory(kSize), kCanary, kSize);
  thread_result e = {0};
  pthread_attr_t attributes;
  pthread_t thread;
  CHECK(pthread_attr_init(&attributes) == 0 &&
        pthread_attr_setstack(&attributes, stack, kSize) == 0);
  CHECK(pthread_create(&thread, &attributes, use_every_format, &e) == 0);
  CHECK(pthread_join(thread, NULL) == 0 && pthread_attr_destroy(&attributes) == 0);
  CHECK_OK(e.status);
  while (*stack == kCanary) stack++;
  const int64_t used = (int64_t)(e.top - (uintptr_t)stack);
  if (used >= 24 << 10) FAIL("%lld bytes were used", (long long)used);
}
