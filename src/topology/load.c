#include "topology/load.h"

#include "linux/procfs.h"

struct load_meter {
	GArray *before, *after; /* struct cpu_ticks, by CPU */
};

struct load_meter *load_meter_create(void)
{
	struct load_meter *meter = g_new(struct load_meter, 1);
	meter->after = procfs_cpu_ticks();
	meter->before = g_array_ref(meter->after);
	return meter;
}

void load_meter_destroy(struct load_meter *meter)
{
	g_array_unref(meter->before);
	g_array_unref(meter->after);
	g_free(meter);
}

void load_meter_read(struct load_meter *meter)
{
	g_array_unref(meter->before);
	meter->before = meter->after;
	meter->after = procfs_cpu_ticks();
}

bool load_meter_get(const struct load_meter *meter, int cpu, struct cpu_load *load)
{
	if ((guint)cpu >= MIN(meter->before->len, meter->after->len))
		return false;
	const struct cpu_ticks *before = &g_array_index(meter->before, struct cpu_ticks, cpu);
	const struct cpu_ticks *after = &g_array_index(meter->after, struct cpu_ticks, cpu);

	double spent[CPU_COLUMNS], total = 0;
	for (int column = 0; column < CPU_COLUMNS; column++) {
		/* The kernel's count of iowait can go backwards. */
		spent[column] = MAX(after->of[column] - before->of[column], 0);
		total += spent[column];
	}
	if (!before->known || !after->known || !total)
		return false;

	*load = (struct cpu_load){
		.user = (spent[CPU_USER] + spent[CPU_NICE]) / total,
		.system = spent[CPU_SYSTEM] / total,
		.interrupts = (spent[CPU_IRQ] + spent[CPU_SOFTIRQ]) / total,
		.iowait = spent[CPU_IOWAIT] / total,
		.steal = spent[CPU_STEAL] / total,
		.idle = spent[CPU_IDLE] / total,
		.busy = (total - spent[CPU_IDLE] - spent[CPU_IOWAIT] - spent[CPU_STEAL]) / total,
	};
	return true;
}
