#include "capture/kernel/machine_load.h"

#include <unistd.h>

#include "base/array.h"
#include "base/units.h"

/* The kernel counts in ticks of 10 ms, so a much shorter stretch says nothing. */
#define PERIOD (250 * NS_PER_MS)
#define SHORTEST (40 * NS_PER_MS)

void machine_load_set_pace(struct machine_load *load, uint64_t sample_period)
{
	/* The threads' counters, which these are compared with, must be read several times in one.
	 */
	load->period = MAX(PERIOD, 4 * sample_period);
}

void machine_load_deinit(struct machine_load *load)
{
	g_clear_pointer(&load->unused, g_array_unref);
}

void machine_load_poll(struct machine_load *load, struct tasks *tasks, uint64_t now, bool last)
{
	if (load->unused && now < load->read_at + (last ? SHORTEST : load->period))
		return;

	g_autoptr(GArray) cpus = procfs_cpu_ticks();
	double ticks = (double)(now - load->read_at) * sysconf(_SC_CLK_TCK) / NS_PER_S;

	load->unused = load->unused ?: id_array_new(uint64_t);
	load->read_at = now;
	for (guint cpu = 0; cpu < cpus->len; cpu++) {
		const struct cpu_ticks *counts = &g_array_index(cpus, struct cpu_ticks, cpu);
		uint64_t *before = id_array_at(load->unused, uint64_t, cpu);
		uint64_t unused =
			counts->of[CPU_IDLE] + counts->of[CPU_IOWAIT] + counts->of[CPU_STEAL];

		/* A sandbox may show nothing but zeros. */
		if (*before && counts->known)
			tasks_emit(tasks, EVENT_CPU_LOAD, 0, now,
			           load_value(cpu,
			                      1 - MIN((unused - MIN(unused, *before)) / ticks, 1)));
		*before = unused;
	}
}
