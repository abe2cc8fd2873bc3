// Shell commands whose output is read, or whose input is written, through a pipe.
#pragma once

#include <stdio.h>

#include "base/error.h"

typedef struct {
  bool reports;  // whether the shell writes the exit status to a pipe
  int report;    // the read end of that pipe
} cmx_command;

// Like popen, it returns NULL and sets errno on failure.
FILE *cmx_start_command(cmx_command *command, const char *text, const char *mode);

// Both close the stream and wait for the command. Only the first reports a failed command as an
// error.
CuStatus cmx_finish_command(cmx_command *command, FILE *stream, const char *text);
void cmx_abandon_command(cmx_command *command, FILE *stream);
