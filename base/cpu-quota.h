// The CPU time that Linux's cgroups allow a process, as a container's limit does.
#pragma once

#include "base/common.h"

enum { kCmxNoQuota = INT32_MAX };

// The tightest quota of the process's cgroup and of its ancestors, in CPUs, rounded up. It takes
// versions 1 and 2. `process` is a folder such as /proc/self.
int32_t cmx_read_cpu_quota(const char *process);

// The same for this process. A quota can change, so the answer is kept for only a second.
int32_t cmx_cpu_quota(void);
