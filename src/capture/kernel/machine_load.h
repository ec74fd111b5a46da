/* How busy each CPU of the machine is, which tells a neighbour's work from the program's own. */
#pragma once

#include "capture/kernel/tasks.h"

struct machine_load {
	uint64_t period, read_at;
	GArray *unused; /* by CPU: clock ticks in which it ran nothing, as of the last reading */
};

/* It is zeroed at first. */
void machine_load_set_pace(struct machine_load *load, uint64_t sample_period);
void machine_load_deinit(struct machine_load *load);
/* Emits an EVENT_CPU_LOAD for each CPU, if they are due. */
void machine_load_poll(struct machine_load *load, struct tasks *tasks, uint64_t now, bool last);
