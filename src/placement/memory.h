/* On which NUMA nodes a program's memory is, and is to be. */
#pragma once

#include <stdint.h>

#include "topology/cpuset.h"

struct memory_policy {
	int mode; /* MPOL_DEFAULT, which is 0, leaves the inherited policy alone */
	unsigned long nodes[1024 / (8 * sizeof(long))];
};

/*
 * Reads the kernel's node numbers as numactl does ("0-1", "all"), or "near:CPUS" for the nodes of
 * some CPUs, and checks that the kernel takes the policy.
 */
bool memory_policy_parse(const char *nodes, bool interleave, struct memory_policy *policy,
                         GError **error);
/* For the calling thread and whatever it starts. */
bool memory_policy_apply(const struct memory_policy *policy);
/* Whether the kernel lets a program that is started from here set a policy. Sets errno. */
bool memory_policy_is_permitted(void);

struct memory_use {
	GArray *bytes;       /* uint64_t of resident memory, by node */
	GPtrArray *policies; /* the distinct ones of its mappings, as in "interleave:0-1" */
};

/* Both arrays are empty when the process may not be read, or the kernel knows no nodes. */
void memory_use_read(int pid, struct memory_use *use);
void memory_use_deinit(struct memory_use *use);
