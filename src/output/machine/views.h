/* Showing a machine, its bind orders and where a process's threads run on it. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "placement/binding_status.h"
#include "topology/cpuset.h"
#include "topology/machine.h"

/* "2 processors, 2 nodes, 8 cores, 16 CPUs" */
char *machine_summary(const struct machine *machine);
/* The tree of parts, then nodes, caches and kinds of core. */
void machine_print(FILE *out, const struct machine *machine);

/* In these, CPUs outside `within` (NULL for none such) are struck out of the orders. */
void machine_print_orders(FILE *out, const struct machine *machine, const CpuSet *within,
                          int columns);
/* `sets`, an array of CpuSet, may be NULL. */
json_t *machine_json(const struct machine *machine, const CpuSet *within, const GPtrArray *sets);
/* Marks the CPUs of each set with its number. */
void machine_draw(FILE *out, const struct machine *machine, const char *title,
                  const GPtrArray *sets, const CpuSet *within);

void binding_status_print(FILE *out, const struct binding_status *status,
                          const struct machine *machine);
json_t *binding_status_json(const struct binding_status *status, const struct machine *machine);
/* As erlang:system_info(scheduler_bindings). */
void binding_status_print_erlang(FILE *out, const struct binding_status *status);
