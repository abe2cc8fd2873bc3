// Files by their names in the file system.
#pragma once

#include <limits.h>
#include <stdbool.h>

// Where the links at `path` lead, even if nothing is there. The caller frees it; NULL sets errno.
char *cmx_follow_links(const char *path);

// The length of the part that names the folder, with its last slash.
int cmx_folder_length(const char *path);

// Such a name may lead to an ordinary file, but it is the open descriptor that is meant.
bool cmx_names_descriptor(const char *path);

// A text that is the same for every path to one ordinary file, whether or not that exists yet. Hard
// links differ, since replacing one leaves the other. It is false for anything else.
enum { kCmxIdentitySize = NAME_MAX + 48 };
bool cmx_identify_file(const char *path, char identity[kCmxIdentitySize]);
