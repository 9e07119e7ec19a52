/* How many CPUs this process can really use. */
#pragma once

/* The smaller of the affinity mask and the cgroup's quota, rounded up; at least 1. */
unsigned cpus_available(void);

/* The tightest CPU quota on this process's cgroup (v1 or v2) and its ancestors, rounded up, or 0 if
 * there is none. `root` goes before /proc and /sys, and is "" outside tests. */
unsigned cpus_quota(const char *root);
