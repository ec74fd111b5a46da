#include "topology/load.h"

#include <glib.h>
#include <string.h>

#include <treadle/treadle.h>

/* The columns of a "cpuN" line. A guest's time is part of USER and NICE already. */
enum column {
	USER,
	NICE,
	SYSTEM,
	IDLE,
	IOWAIT,
	IRQ,
	SOFTIRQ,
	STEAL,
	COLUMN_COUNT,
};

struct ticks {
	bool known;
	gint64 of[COLUMN_COUNT];
};

struct load_meter {
	GArray *before, *after; /* struct ticks, by CPU */
};

static GArray *read_ticks(void)
{
	GArray *all = g_array_new(FALSE, TRUE, sizeof(struct ticks));
	g_autofree char *text = NULL;

	g_file_get_contents("/proc/stat", &text, NULL, NULL);
	for (char *at = text; at && (at = strstr(at, "\ncpu"));) {
		guint64 cpu = g_ascii_strtoull(at + strlen("\ncpu"), &at, 10);
		if (cpu > TREADLE_ID_MAX)
			break;
		g_array_set_size(all, MAX(all->len, cpu + 1));
		struct ticks *ticks = &g_array_index(all, struct ticks, cpu);
		ticks->known = true;
		for (int column = 0; column < COLUMN_COUNT; column++)
			ticks->of[column] = g_ascii_strtoll(at, &at, 10);
	}
	return all;
}

struct load_meter *load_meter_create(void)
{
	struct load_meter *meter = g_new(struct load_meter, 1);
	meter->after = read_ticks();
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
	meter->after = read_ticks();
}

bool load_meter_get(const struct load_meter *meter, int cpu, struct cpu_load *load)
{
	if ((guint)cpu >= MIN(meter->before->len, meter->after->len))
		return false;
	const struct ticks *before = &g_array_index(meter->before, struct ticks, cpu);
	const struct ticks *after = &g_array_index(meter->after, struct ticks, cpu);

	double spent[COLUMN_COUNT], total = 0;
	for (int column = 0; column < COLUMN_COUNT; column++) {
		/* The kernel's count of iowait can go backwards. */
		spent[column] = MAX(after->of[column] - before->of[column], 0);
		total += spent[column];
	}
	if (!before->known || !after->known || !total)
		return false;

	*load = (struct cpu_load){
		.user = (spent[USER] + spent[NICE]) / total,
		.system = spent[SYSTEM] / total,
		.interrupts = (spent[IRQ] + spent[SOFTIRQ]) / total,
		.iowait = spent[IOWAIT] / total,
		.steal = spent[STEAL] / total,
		.idle = spent[IDLE] / total,
		.busy = (total - spent[IDLE] - spent[IOWAIT] - spent[STEAL]) / total,
	};
	return true;
}
