// The options of the speed tests' driver.
#pragma once

#include "speed-tests/driver/suite.h"

typedef struct {
  const char *name;
  layout where;
} named_layout;

extern const named_layout kLayouts[3];

typedef struct {
  const char *operations, *types, *modes, *transpositions, *formats, *sizes, *peers, *layout_name;
  int64_t m, n, k;
  double seconds;
  bool cold, resume, sweep;
  layout where;
} suite_settings;

extern suite_settings settings;

// Fills in `settings` from the command line, or ends the program.
void settings_parse(CuOptions *options, const suite *s, int argc, char **argv);

// The problems that the settings ask for, which the caller frees. There is at least one.
problem *settings_problems(const suite *s, int *count);

bool settings_want_peer(const peer *who);
