// Follows symbolic links, and tells whether two paths name the same file.
#include "util/path.h"

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include "base/allocate.h"

enum { kMaxLinks = 40 };  // as in Linux

int cmx_folder_length(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash != NULL ? (int)(slash + 1 - path) : 0;
}

char *cmx_follow_links(const char *path) {
  char *end = cmx_strdup(path), link[PATH_MAX];
  for (int i = 0; i < kMaxLinks && end != NULL; i++) {
    const int length = (int)readlink(end, link, sizeof link);
    if (length <= 0) break;
    const int folder = link[0] == '/' ? 0 : cmx_folder_length(end);
    char *next = cmx_asprintf("%.*s%.*s", folder, end, length, link);
    free(end);
    end = next;
  }
  return end;
}

bool cmx_names_descriptor(const char *path) {
  return !strncmp(path, "/dev/std", 8) || !strncmp(path, "/dev/fd/", 8) ||
         !strncmp(path, "/proc/", 6);
}

bool cmx_identify_file(const char *path, char identity[kCmxIdentitySize]) {
  struct stat info;
  if (stat(path, &info) == 0 ? !S_ISREG(info.st_mode) : errno != ENOENT) return false;
  char *end = cmx_follow_links(path), folder[PATH_MAX];
  if (end == NULL) return false;
  const int length = cmx_folder_length(end);
  snprintf(folder, sizeof folder, "%.*s.", length, end);
  const bool found = stat(folder, &info) == 0;
  if (found) {
    snprintf(identity, kCmxIdentitySize, "%ju:%ju/%s", (uintmax_t)info.st_dev,
             (uintmax_t)info.st_ino, end + length);
  }
  free(end);
  return found;
}
