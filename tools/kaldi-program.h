// Kaldi's conventions, for the programs that stand in for its own. Errors end with status 255, and
// wrong usage or an empty table with 1. Help and the log go to stderr.
#pragma once

#include "tools/program.h"

// program_start, with the options --print-args, --allow-commands and --use-gpu.
CuOptions *kaldi_start(const char *name, const char *usage);

// Parses the options, which `arguments` others must follow, and selects the device.
void kaldi_parse(CuOptions *options, int argc, char **argv, int arguments);

CuFileFlags kaldi_read_flags(void);

// Adds --double, which decides the type.
void kaldi_register_double(CuOptions *options);
CuDtype kaldi_type(void);

// Adds --binary and --exact.
void kaldi_register_output(CuOptions *options);

// The flags for a specifier, or for one object, whose name may end in .npy or .csv.
CuFileFlags kaldi_write_flags(const char *output);

// Whether a specifier has an option, such as "ark" or "p", that no later one, such as "np", undoes.
bool kaldi_has_option(const char *specifier, const char *option);

// Whether the arguments are both tables. One alone is an error.
bool kaldi_copies_tables(const char *input, const char *output);

// A writer that is abandoned if the program ends before kaldi_close_writers.
CuTableWriter *kaldi_open_writer(const char *specifier, CuFileFlags flags);
void kaldi_close_writers(void);
