// Reads the CPU quota of a process from Linux's cgroup files.
#include "base/cpu-quota.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/allocate.h"
#include "cumatrix/timer.h"

// This goes on the heap, because its buffers are too large for a small stack.
typedef struct {
  int version;            // of the hierarchy that has the CPU controller; 0 if there is none
  char cgroup[PATH_MAX];  // the process's path in that hierarchy
  char line[2 * PATH_MAX], folder[2 * PATH_MAX];
} quota_search;

static FILE *open_in(const char *folder, const char *name) {
  char *path = cmx_asprintf("%s/%s", folder, name);
  FILE *file = path != NULL ? cmx_fopen(path, "re") : NULL;
  free(path);
  return file;
}

// Returns NULL at the end of the file.
static char *next_line(quota_search *s, FILE *file) {
  if (fgets(s->line, sizeof s->line, file) == NULL) return NULL;
  s->line[strcspn(s->line, "\n")] = '\0';
  return s->line;
}

static bool lists_cpu(char *names) {
  while (names != NULL) {
    if (strcmp(strsep(&names, ","), "cpu") == 0) return true;
  }
  return false;
}

// A line is "ID:CONTROLLERS:PATH". The cgroup v2 line lists no controllers, and owns every
// controller that no v1 hierarchy has taken.
static void find_cgroup(quota_search *s, FILE *cgroups) {
  for (char *rest; s->version != 1 && (rest = next_line(s, cgroups)) != NULL;) {
    strsep(&rest, ":");
    char *controllers = strsep(&rest, ":");
    if (rest == NULL) continue;
    const int version = controllers[0] == '\0' ? 2 : lists_cpu(controllers) ? 1 : 0;
    if (version == 0) continue;
    s->version = version;
    snprintf(s->cgroup, sizeof s->cgroup, "%s", rest);
  }
}

// Returns 0 for a missing file, and for the value "max".
static int64_t read_number(const char *folder, const char *name, int field) {
  char text[64] = "", *number = text;
  FILE *file = open_in(folder, name);
  if (file == NULL) return 0;
  if (fgets(text, sizeof text, file) == NULL) text[0] = '\0';
  fclose(file);
  for (int i = 0; i < field; i++) strsep(&number, " ");
  return number != NULL ? strtoll(number, NULL, 10) : 0;
}

static int64_t quota_of(const char *folder, int version) {
  const int64_t allowed = read_number(folder, version == 1 ? "cpu.cfs_quota_us" : "cpu.max", 0);
  if (allowed <= 0) return kCmxNoQuota;
  const int64_t period = version == 1 ? read_number(folder, "cpu.cfs_period_us", 0)
                                      : read_number(folder, "cpu.max", 1);
  return period > 0 ? (allowed - 1) / period + 1 : kCmxNoQuota;
}

// The kernel writes a space or a backslash in a mount's path as a backslash and three octal digits.
static char *unescape(char *path) {
  char *to = path;
  for (const char *from = path; *from != '\0'; from++) {
    const bool escaped = from[0] == '\\' && strspn(from + 1, "01234567") >= 3;
    *to++ = (char)(escaped ? (from[1] - '0') * 64 + (from[2] - '0') * 8 + (from[3] - '0') : *from);
    if (escaped) from += 3;
  }
  *to = '\0';
  return path;
}

// A mount shows the hierarchy from `root` down, which in a container is often only its own cgroup.
static int64_t quota_under(quota_search *s, const char *root, const char *mount_point) {
  const size_t hidden = strcmp(root, "/") == 0 ? 0 : strlen(root);
  if (strncmp(s->cgroup, root, hidden) != 0 || strcspn(s->cgroup + hidden, "/") != 0)
    return kCmxNoQuota;
  snprintf(s->folder, sizeof s->folder, "%s%s", mount_point, s->cgroup + hidden);
  char *below_mount = s->folder + strlen(mount_point);
  int64_t quota = quota_of(s->folder, s->version);
  for (char *slash; (slash = strrchr(below_mount, '/')) != NULL;) {
    *slash = '\0';
    quota = cmx_min(quota, quota_of(s->folder, s->version));
  }
  return quota;
}

// A line is "ID PARENT DEVICE ROOT MOUNT-POINT ... - TYPE SOURCE OPTIONS".
static int64_t quota_in_mounts(quota_search *s, FILE *mounts) {
  const char *wanted = s->version == 1 ? " - cgroup " : " - cgroup2 ";
  int64_t quota = kCmxNoQuota;
  for (char *rest; (rest = next_line(s, mounts)) != NULL;) {
    if (strstr(rest, wanted) == NULL) continue;
    if (s->version == 1 && !lists_cpu(strrchr(rest, ' ') + 1)) continue;
    for (int i = 0; i < 3; i++) strsep(&rest, " ");
    char *root = strsep(&rest, " "), *mount_point = strsep(&rest, " ");
    if (rest != NULL) quota = cmx_min(quota, quota_under(s, unescape(root), unescape(mount_point)));
  }
  return quota;
}

int32_t cmx_read_cpu_quota(const char *process) {
  quota_search *s = cmx_calloc(1, sizeof *s);
  FILE *cgroups = open_in(process, "cgroup"), *mounts = open_in(process, "mountinfo");
  int64_t quota = kCmxNoQuota;
  if (s != NULL && cgroups != NULL && mounts != NULL) {
    find_cgroup(s, cgroups);
    if (s->version != 0) quota = quota_in_mounts(s, mounts);
  }
  if (cgroups != NULL) fclose(cgroups);
  if (mounts != NULL) fclose(mounts);
  free(s);
  return (int32_t)quota;
}

int32_t cmx_cpu_quota(void) {
  static _Atomic int32_t quota;  // 0 until it is first read
  static _Atomic CuTimer read_at;
  if (quota == 0 || CuTimer_Elapsed(read_at) > 1) {
    int cancel_state;  // reading a file is a cancellation point, and operations must have none
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    read_at = CuTimer_Start();
    quota = cmx_read_cpu_quota("/proc/self");
    pthread_setcancelstate(cancel_state, NULL);
  }
  return quota;
}
