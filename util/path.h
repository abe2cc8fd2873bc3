// Helpers for paths in the file system.
#pragma once

#include <limits.h>
#include <stdbool.h>

// Follows the symbolic links at `path`, even if the last one dangles. The caller frees the result.
// On failure it returns NULL and sets errno.
char *cmx_follow_links(const char *path);

// The length of the part that names the folder, with its last slash.
int cmx_folder_length(const char *path);

// Whether the path is one such as /dev/stdout. It may resolve to a regular file, but it means the
// open descriptor.
bool cmx_names_descriptor(const char *path);

// Makes a string that is the same for every path to one regular file, whether or not the file
// exists yet. Hard links get different strings, because replacing one leaves the other. It returns
// false for anything but a regular file.
enum { kCmxIdentitySize = NAME_MAX + 48 };
bool cmx_identify_file(const char *path, char identity[kCmxIdentitySize]);
