/*
 * A machine's parts as sets of CPUs: cores, caches, nodes and packages. They are numbered as
 * hwloc's tools number them, from 0 along the topology and without what the cpuset forbids.
 * A machine has caches only if it was made with DETAIL_CACHES or more.
 */
#pragma once

#include "topology/cpuset.h"
#include "topology/machine.h"

/* An empty array that owns the CpuSets put in it. */
GPtrArray *cpuset_array_new(void);

/* Reads "core", "l3", "node" and hwloc's other names for a type, and erl's "processor". */
bool part_type_parse(const char *name, hwloc_obj_type_t *type);
/* The parts of a type in order; empty when the machine has none. */
GPtrArray *machine_parts(const struct machine *machine, hwloc_obj_type_t type);
/* Such as "core:3". */
char *part_name(hwloc_obj_type_t type, int index);
/* That name for the part which has just these CPUs; NULL for none, or the whole machine. */
char *machine_name_of(const struct machine *machine, const CpuSet *cpus);

/* For each part that the order reaches, in that order, those of its CPUs that the order has. */
GPtrArray *machine_parts_in_order(const struct machine *machine, hwloc_obj_type_t type,
                                  const GArray *order);

/* `count` disjoint sets that cover `cpus`, as hwloc-distrib makes them. */
GPtrArray *machine_split(const struct machine *machine, const CpuSet *cpus, int count,
                         GError **error);
