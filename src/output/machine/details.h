/* What hwloc knows about a machine beyond erl's topology. Every list is empty for a +sct string. */
#pragma once

#include <jansson.h>

#include "topology/machine.h"

/* A string such as "0-3,8". */
json_t *details_cpus(const CpuSet *set);
/* The processor's name, or NULL. */
const char *details_model(const struct machine *machine);
/* [{"node", "cpus", "memory_bytes", "type", "distances"}...]; distances go in the list's order. */
json_t *details_nodes(const struct machine *machine);
/* [{"name", "bytes", "shared", "cpus": ["0-3", "4-7"]}...], one for each level and size. */
json_t *details_caches(const struct machine *machine);
/* [{"kind", "cpus", "max_mhz"}...], fastest first; empty when all cores are alike. */
json_t *details_kinds(const struct machine *machine);
