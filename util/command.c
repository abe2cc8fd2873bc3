// Starts shell commands with popen, and finds their exit status whatever the host program does with
// SIGCHLD.
#include "util/command.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/allocate.h"

// If the host program ignores SIGCHLD, or reaps children in a handler, pclose cannot get the exit
// status.
static bool may_lose_status(void) {
  struct sigaction action;
  sigaction(SIGCHLD, NULL, &action);
  return action.sa_handler != SIG_DFL || (action.sa_flags & SA_NOCLDWAIT);
}

// Wraps the command so that the shell writes its exit status to the descriptor `report`.
static FILE *start_reporting(const char *text, const char *mode, int report) {
  const int inherited = fcntl(report, F_DUPFD, 10);  // commands may redirect descriptors 0 to 9
  if (inherited < 0) return NULL;
  char *script = cmx_asprintf("(:;%s\n)\necho $? >/dev/fd/%d", text, inherited);
  FILE *stream = script != NULL ? cmx_popen(script, mode) : NULL;
  free(script);
  close(inherited);
  return stream;
}

FILE *cmx_start_command(cmx_command *command, const char *text, const char *mode) {
  *command = (cmx_command){0};
  if (!may_lose_status()) return cmx_popen(text, mode);
  int ends[2];
  if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0) return NULL;
  FILE *stream = start_reporting(text, mode, ends[1]);
  close(ends[1]);
  if (stream == NULL) close(ends[0]);
  if (stream != NULL) *command = (cmx_command){true, ends[0]};
  return stream;
}

// Returns a status in waitpid's form, or -1 if there is none.
static int wait_for(cmx_command *command, FILE *stream) {
  int status = pclose(stream);
  if (!command->reports) return status;
  char code[8] = "";
  if (read(command->report, code, sizeof code - 1) > 0) status = (int)strtol(code, NULL, 10) << 8;
  close(command->report);
  *command = (cmx_command){0};
  return status;
}

CuStatus cmx_finish_command(cmx_command *command, FILE *stream, const char *text) {
  const int status = wait_for(command, stream);
  if (status == 0) return kCuOk;
  if (status == -1) return cmx_fail(kCuErrorIo, "the command '%.300s' left no exit status", text);
  return cmx_fail(kCuErrorIo, "the command '%.300s' %s %d", text,
                  WIFSIGNALED(status) ? "was ended by signal" : "failed with status",
                  WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
}

void cmx_abandon_command(cmx_command *command, FILE *stream) { wait_for(command, stream); }
