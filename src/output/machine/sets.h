/* Sets of CPUs, written for the tools that take them. */
#pragma once

#include <stdio.h>

#include "topology/machine.h"

enum set_syntax {
	SETS_AS_LISTS,   /* 0-5,48-53 */
	SETS_AS_TASKSET, /* taskset -c 0-5,48-53 */
	SETS_AS_SYSTEMD, /* CPUAffinity=0-5,48-53 */
	SETS_AS_OMP,     /* OMP_PLACES={0:6,48:6},{6:6,54:6} */
	SETS_AS_ERL,     /* +S 12:12 +sct L0-5t0c0-5p0:L48-53t1c0-5p0 +sbt db */
};

/* A line for each CpuSet, but one line in all for OpenMP, where each is a place. */
void sets_print(FILE *out, const struct machine *machine, const GPtrArray *sets,
                enum set_syntax syntax);
