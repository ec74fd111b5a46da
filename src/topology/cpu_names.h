/*
 * CPUs as users name them: numbers ("0-3,8"), hwloc's locations ("node:1", "l3:0.core:2",
 * "os=eth0") and words ("fast"). Terms add up from left to right; one that starts with '~' is
 * taken away, 'x' intersects and '^' toggles. docs/cpu-sets.md is the reference.
 */
#pragma once

#include "topology/cpuset.h"
#include "topology/machine.h"

/* How much must be known of a machine to read the text, which may be NULL. */
enum detail cpu_names_detail(const char *text);

/* `all` is what "all" stands for, and what a text that starts by taking away starts from. */
CpuSet *cpu_names_parse(const char *text, const struct machine *machine, const CpuSet *all,
                        GError **error);

/* Whether the text spells an order out, as "3,1,0" and "l3:1 l3:0" do, and names no bind type. */
bool cpu_names_is_order(const char *text);
/* The same CPUs as an array of int, in the order in which the text first names them. */
GArray *cpu_names_parse_order(const char *text, const struct machine *machine, const CpuSet *all,
                              GError **error);
