#include "analysis/cpu/crowds.h"

/* A trace with no readings of the machine's load is cut into periods of this length. */
#define PLAIN_PERIOD (500 * NS_PER_MS)
/* Only a damaged trace has a longer one, which would overflow when multiplied by the CPUs. */
#define PERIOD_MAX (86400 * NS_PER_S)

struct open_crowd {
	struct crowd crowd;
	/* In the open period. */
	struct reading gained;
	uint64_t placed_ns; /* the part of its CPU time that is also in a cpu_use */
	uint64_t most_wanted_ns, most_queued_ns; /* by one thread */
	unsigned queuers;
	double surplus_ns; /* own CPU time, read late, beyond what the CPUs were busy for */
};

struct cpu_use {
	uint64_t own_ns; /* in the open period */
	double busy;     /* likewise */
	double busy_sum; /* over all periods */
	uint64_t loads;
};

struct crowds {
	GHashTable *by_affinity; /* of open_crowd */
	GPtrArray *active;       /* those with a reading in the open period */
	GArray *cpus;            /* of cpu_use */
	uint64_t period, since;
	uint64_t loaded_at; /* of the load that ends the open period, once it has come */
	bool has_loads;
};

#define CPU_USE(cpu) id_array_at(crowds->cpus, struct cpu_use, cpu)

static void free_crowd(void *data)
{
	struct open_crowd *open = data;

	hwloc_bitmap_free(open->crowd.cpus);
	g_free(open);
}

struct crowds *crowds_create(void)
{
	struct crowds *crowds = g_new0(struct crowds, 1);

	crowds->by_affinity = g_hash_table_new_full(NULL, NULL, NULL, free_crowd);
	crowds->active = g_ptr_array_new();
	crowds->cpus = id_array_new(struct cpu_use);
	crowds->period = 1;
	return crowds;
}

void crowds_destroy(struct crowds *crowds)
{
	g_hash_table_unref(crowds->by_affinity);
	g_ptr_array_unref(crowds->active);
	g_array_unref(crowds->cpus);
	g_free(crowds);
}

static void add_queueing(struct queueing *sum, const struct queueing *more)
{
	sum->length += more->length;
	sum->cpu_ns += more->cpu_ns;
	sum->queued_ns += more->queued_ns;
	sum->own_ns += more->own_ns;
	sum->neighbour_ns += more->neighbour_ns;
	sum->neighbour_cpu_ns += more->neighbour_cpu_ns;
}

static struct queueing share_queueing(struct crowds *crowds, struct open_crowd *open,
                                      uint64_t length)
{
	struct queueing period = { length, open->gained.cpu_ns,
		                   .queued_ns = open->gained.runqueue_ns };
	double busy_ns = 0, other_crowds_ns = -(double)open->placed_ns;

	for (int cpu = -1; (cpu = hwloc_bitmap_next(open->crowd.cpus, cpu)) >= 0;) {
		busy_ns += length * (crowds->loaded_at ? CPU_USE(cpu)->busy : 1);
		other_crowds_ns += CPU_USE(cpu)->own_ns;
	}
	other_crowds_ns = MAX(other_crowds_ns, 0);

	double neighbour_ns = busy_ns - period.cpu_ns - other_crowds_ns - open->surplus_ns;
	open->surplus_ns = CLAMP(-neighbour_ns, 0, busy_ns);
	neighbour_ns = MAX(neighbour_ns, 0);

	/* Only the threads beyond one for each CPU are in the way of the crowd's others. */
	double threads = (double)(period.cpu_ns + period.queued_ns) / MAX(open->most_wanted_ns, 1);
	double own_ns = other_crowds_ns +
	                period.cpu_ns * (1 - open->crowd.width / MAX(threads, open->crowd.width));

	/* A rival's time delays each thread once at most. Beyond that, as under a quota, CPUs were
	 * idle. */
	double delay = MIN(period.queued_ns / MAX(own_ns + neighbour_ns, 1), open->queuers);
	period.own_ns = own_ns * delay;
	/* With no load, the CPUs were taken to be full, which is no proof of a neighbour. */
	period.neighbour_ns = crowds->loaded_at ? neighbour_ns * delay : 0;
	period.neighbour_cpu_ns = crowds->loaded_at ? neighbour_ns : 0;
	return period;
}

static void end_period(struct crowds *crowds, const struct analysis *analysis, uint64_t end)
{
	struct window when = { MIN(MAX(crowds->since, analysis->start), end), end };
	uint64_t length = MIN(when.to - when.from, PERIOD_MAX);

	for (guint i = 0; i < crowds->active->len; i++) {
		struct open_crowd *open = crowds->active->pdata[i];
		struct crowd *crowd = &open->crowd;
		struct queueing period = share_queueing(crowds, open, length);

		add_queueing(&crowd->all, &period);
		crowd->is_crowded = period.queued_ns >= period.cpu_ns / 2 &&
		                    (open->most_queued_ns >= length / 3 ||
		                     period.queued_ns >= length * crowd->width);
		if (crowd->is_crowded)
			add_queueing(&crowd->crowded, &period);
		if (period.queued_ns > crowd->worst_ns) {
			crowd->worst_ns = period.queued_ns;
			crowd->worst = when;
		}
		*open = (struct open_crowd){ *crowd, .surplus_ns = open->surplus_ns };
	}
	for (guint cpu = 0; cpu < crowds->cpus->len; cpu++)
		CPU_USE(cpu)->own_ns = 0;
	g_ptr_array_set_size(crowds->active, 0);
	crowds->period++;
	crowds->since = end;
	crowds->loaded_at = 0;
}

static struct open_crowd *get_crowd(struct crowds *crowds, const struct catalog *catalog,
                                    uint32_t affinity)
{
	struct open_crowd *open =
		g_hash_table_lookup(crowds->by_affinity, GUINT_TO_POINTER(affinity));
	CpuSet *cpus = open ? NULL : cpuset_parse(catalog_text(catalog, affinity)->text, NULL);

	if (cpus) {
		open = g_new0(struct open_crowd, 1);
		open->crowd = (struct crowd){ affinity, cpus,
			                      .width = MAX(hwloc_bitmap_weight(cpus), 1) };
		g_hash_table_insert(crowds->by_affinity, GUINT_TO_POINTER(affinity), open);
	}
	return open;
}

void crowds_read(struct crowds *crowds, const struct analysis *analysis, uint32_t affinity,
                 struct crowd_member *member, struct reading reading, uint64_t now)
{
	if (crowds->loaded_at)
		end_period(crowds, analysis, crowds->loaded_at);
	else if (!crowds->has_loads && now > MAX(crowds->since, analysis->start) + PLAIN_PERIOD)
		end_period(crowds, analysis, now);

	struct open_crowd *open = get_crowd(crowds, analysis->catalog, affinity);
	if (!open || (!reading.cpu_ns && !reading.runqueue_ns))
		return;
	if (!open->gained.cpu_ns && !open->gained.runqueue_ns)
		g_ptr_array_add(crowds->active, open);
	if (member->period != crowds->period)
		*member = (struct crowd_member){ crowds->period, .cpu = member->cpu };
	open->queuers += reading.runqueue_ns && !member->gained.runqueue_ns;
	reading_add(&member->gained, reading);
	reading_add(&open->gained, reading);
	open->most_wanted_ns =
		MAX(open->most_wanted_ns, member->gained.cpu_ns + member->gained.runqueue_ns);
	open->most_queued_ns = MAX(open->most_queued_ns, member->gained.runqueue_ns);

	int cpu = open->crowd.width == 1 ? hwloc_bitmap_first(open->crowd.cpus)
	                                 : (int)member->cpu - 1;
	if (cpu >= 0 && hwloc_bitmap_isset(open->crowd.cpus, cpu)) {
		CPU_USE(cpu)->own_ns += reading.cpu_ns;
		open->placed_ns += reading.cpu_ns;
	}
}

void crowds_load(struct crowds *crowds, const struct analysis *analysis, const struct event *event)
{
	if (crowds->loaded_at && event->time > crowds->loaded_at + NS_PER_MS)
		end_period(crowds, analysis, crowds->loaded_at);

	struct cpu_use *use = CPU_USE(load_cpu(event->value));
	use->busy = MIN(load_busy(event->value), 1);
	use->busy_sum += use->busy;
	use->loads++;
	crowds->loaded_at = event->time;
	crowds->has_loads = true;
}

void crowds_finish(struct crowds *crowds, const struct analysis *analysis)
{
	end_period(crowds, analysis, crowds->loaded_at ?: analysis->end);
}

const struct crowd *crowds_find(const struct crowds *crowds, uint32_t affinity)
{
	return g_hash_table_lookup(crowds->by_affinity, GUINT_TO_POINTER(affinity));
}

double crowds_busy_share(const struct crowds *crowds, const CpuSet *cpus)
{
	double sum = 0, loads = 0;

	for (int cpu = -1; (cpu = hwloc_bitmap_next(cpus, cpu)) >= 0;) {
		sum += CPU_USE(cpu)->busy_sum;
		loads += CPU_USE(cpu)->loads;
	}
	return loads > 0 ? sum / loads : -1;
}
