// Shell commands that are read from or written to.
#pragma once

#include <stdio.h>

#include "base/error.h"

typedef struct {
  bool reports;  // whether the shell writes the exit status to a pipe
  int report;    // the end of that pipe to read
} cmx_command;

// As popen: NULL sets errno.
FILE *cmx_start_command(cmx_command *command, const char *text, const char *mode);

// Both close the stream and wait. The first judges how the command ended.
CuStatus cmx_finish_command(cmx_command *command, FILE *stream, const char *text);
void cmx_abandon_command(cmx_command *command, FILE *stream);
