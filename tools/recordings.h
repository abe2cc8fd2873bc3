// The recordings that a program's arguments name: files, pipes and Kaldi's tables.
// The caller must have removed the error handler that ends the program.
#pragma once

#include "tools/audio.h"

typedef struct {
  char *name;  // the argument, or the key in a table
  bool is_in_table;
  audio audio;  // streamed
} recording;

// Takes ownership of the recording's name and audio.
typedef void (*recording_consumer)(recording r, void *context);

// Whether an argument is a table specifier, or the name of a file that ends in .scp.
bool recordings_are_in_table(const char *argument);

// Passes each of an argument's recordings to `consume`. A recording that cannot be read is logged
// as an error and skipped. Returns whether there was no error.
bool recordings_read(const char *argument, recording_consumer consume, void *context);
