// The CPU quota that Linux's cgroups impose on a process, such as a container's CPU limit.
#pragma once

#include "base/common.h"

enum { kCmxNoQuota = INT32_MAX };

// Returns the smallest quota of the process's cgroup and its ancestors, in CPUs, rounded up. It
// supports cgroup v1 and v2. `process` is a folder such as /proc/self.
int32_t cmx_read_cpu_quota(const char *process);

// Returns this process's quota. A quota can change, so the result is cached for only a second.
int32_t cmx_cpu_quota(void);
