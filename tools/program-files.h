// The file options that programs share, and output tables that survive a failed run.
#pragma once

#include "tools/program.h"

// Adds --allow-commands. Without that option, commands are allowed.
void program_register_input(CuOptions *options);
CuFileFlags program_read_flags(void);

// Adds --double, which sets the element type.
void program_register_double(CuOptions *options);
CuDtype program_dtype(void);

// Adds --binary and --exact.
void program_register_output(CuOptions *options);

// The flags for writing to a wspecifier, or to a single file, whose name may end in .npy or .csv.
CuFileFlags program_write_flags(const char *output);

// Whether a specifier has an option, such as "ark" or "p". A later negation, such as "np", cancels
// the option.
bool specifier_has_option(const char *specifier, const char *option);

// Whether both arguments are table specifiers. It is an error if only one is.
bool program_copies_tables(const char *input, const char *output);

// Opens one of up to two output tables. If the program exits before program_close_writers, an
// existing file of that name is left as it was.
CuTableWriter *program_open_writer(const char *specifier, CuFileFlags flags);
void program_close_writers(void);
