/* How each CPU spends its time, from /proc/stat, counted as mpstat counts it. */
#pragma once

#include <stdbool.h>

/* Shares from 0 to 1. Time stolen by a hypervisor and idle time that awaits I/O are not busy. */
struct cpu_load {
	double user, system, interrupts, iowait, steal, idle;
	double busy; /* user, system and interrupts */
};

struct load_meter;

/* Takes the first reading. */
struct load_meter *load_meter_create(void);
void load_meter_destroy(struct load_meter *meter);

/* Takes another. The kernel counts in ticks of 10 ms, so leave 200 ms or more between two. */
void load_meter_read(struct load_meter *meter);
/* The load between the last two readings; false when the kernel counted no time for that CPU. */
bool load_meter_get(const struct load_meter *meter, int cpu, struct cpu_load *load);
