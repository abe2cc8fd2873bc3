// Times a minimal program that uses the library, from its start to its exit.
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "speed-tests/driver/timing.h"
#include "tools/program.h"

static const char kUsage[] =
    "Times a program that starts, creates a vector of one element and exits.\n"
    "Usage: cu-start-speed-test [options]";

static const char kChild[] = "--as-child";

static int run_as_child(const char *use_gpu) {
  CuVector v;
  if (CuDevice_SelectGpuId(use_gpu) != kCuOk || CuVector_Init(&v, 1, kCuFloat) != kCuOk)
    program_fail("%s", CuError_Message());
  return CuVector_Free(&v) != kCuOk;
}

static void start_and_wait(void *arguments, int64_t index) {
  (void)index;
  pid_t child;
  int status = 0;
  const int error = posix_spawn(&child, "/proc/self/exe", NULL, NULL, arguments, environ);
  if (error != 0) program_fail("cannot start the child process: %s", strerror(error));
  if (waitpid(child, &status, 0) != child || status != 0) program_fail("the child process failed");
}

int main(int argc, char **argv) {
  if (argc == 3 && strcmp(argv[1], kChild) == 0) return run_as_child(argv[2]);

  const char *use_gpu = "no";
  double seconds = 1;
  CuOptions *options =
      program_start((program_info){.name = "cu-start-speed-test", .usage = kUsage});
  // Only the child selects a device, so this is not the scaffold's --use-gpu.
  CuOptions_RegisterString(options, "use-gpu", &use_gpu,
                           "yes, no, optional, wait or a GPU's index");
  CuOptions_RegisterDouble(options, "seconds", &seconds, "About how long to measure");
  program_parse(argc, argv);
  if (!(seconds > 0 && seconds <= 3600)) program_fail("--seconds must be over 0 and at most 3600");

  const char *arguments[] = {argv[0], kChild, use_gpu, NULL};
  const timing t = time_work(&(timed_work){.call = start_and_wait, .context = arguments}, seconds);
  printf("Start to exit with --use-gpu=%s: %.2f ms (median of %d samples; deviation %.2f ms)\n",
         use_gpu, 1e3 * t.median, t.samples, 1e3 * t.deviation);
  return program_finish(true);
}
