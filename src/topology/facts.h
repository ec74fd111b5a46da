/* A machine's CPUs as JSON. */
#pragma once

#include <jansson.h>

struct machine;

/*
 * {"cpus": [{"cpu", "thread", "core", "package", "node", "allowed"}...], "sct": "..."}, with the
 * CPUs in topology order. Core ids may repeat between packages and nodes; "node" may be null.
 */
json_t *machine_facts(const struct machine *machine);

/* The same for this machine, or NULL when it cannot be detected. */
json_t *topology_facts(void);
