/* What this process may use of the machine. */
#ifndef CLAES_LIMITS_H
#define CLAES_LIMITS_H

#include <stdint.h>

/* By its affinity and its cgroups' quota. */
unsigned claes_usable_cpus(void);

/* By the machine's memory and its cgroups' limit. */
uint64_t claes_usable_memory(void);

enum claes_resource { CLAES_CPUS, CLAES_MEMORY };

/* The tightest limit of the cgroups that `membership` lists and those above them, in CPUs or bytes,
 * or UINT64_MAX. `root` is where their hierarchies are mounted. */
uint64_t claes_cgroup_limit(enum claes_resource resource, const char *membership, const char *root);

#endif
