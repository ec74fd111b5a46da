/* cpu-overlap: busy threads are confined to the same CPUs while the program leaves others free. */
#include "analysis/rules/cpu_groups.h"

#define OVERLAP (100 * NS_PER_MS)

/* What narrowed a crowd's mask, and what widens it again. */
struct narrowing {
	char *by;
	const char *advice;
};

/* Whether some other thread of its process was allowed other CPUs. */
static bool masks_differ(struct analysis *analysis, uint32_t thread)
{
	for (uint32_t id = 1; id < analysis->threads->len; id++) {
		uint32_t affinity = THREAD_FIGURES(id)->affinity;

		if (affinity && affinity != THREAD_FIGURES(thread)->affinity &&
		    process_of(analysis, id) == process_of(analysis, thread))
			return true;
	}
	return false;
}

static struct narrowing narrowed_by_openmp(struct analysis *analysis, uint32_t thread)
{
	static const char *const variables[] = { "OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY",
		                                 "KMP_AFFINITY" };

	for (size_t i = 0;
	     i < G_N_ELEMENTS(variables) && process_has_setting(analysis, thread, "OpenMP"); i++) {
		g_autofree char *value = process_setting(analysis, thread, variables[i]);

		if (value && !g_ascii_strcasecmp(value, "false"))
			break;
		if (value)
			return (struct narrowing){
				g_strdup_printf("%s=%s made OpenMP bind them.", variables[i],
				                value),
				"Set OMP_PROC_BIND=false and unset the other variables that place "
				"OpenMP's threads. Each process counts its places from the first "
				"CPU, and what its first thread starts inherits that one."
			};
	}
	return (struct narrowing){ 0 };
}

static struct narrowing narrowed_by_launcher(struct analysis *analysis, uint32_t thread)
{
	const char *command =
		json_string_value(json_object_get(catalog_facts(analysis->catalog), "command"));
	g_autofree char *launcher = process_setting(analysis, thread, "launcher");
	g_autofree char *slurm = process_setting(analysis, thread, "SLURM_CPU_BIND_TYPE");

	/* A launcher is gone within a millisecond, so without switch records only the command shows
	 * it. */
	if (!launcher && command && g_str_has_prefix(command, "taskset"))
		launcher = g_strdup("taskset");
	if (launcher)
		return (struct narrowing){
			g_strdup_printf("%s set that mask.", launcher),
			"Remove it from the command, or give it a CPU for each busy thread, and "
			"different ones for each copy of the program."
		};
	if (process_has_setting(analysis, thread, "OMPI_COMM_WORLD_RANK"))
		return (struct narrowing){
			g_strdup("Open MPI's launcher bound this rank."),
			"Start it with 'mpirun --bind-to none', or give each rank a CPU for each "
			"of its threads with '--map-by slot:PE=N'."
		};
	if (slurm && *slurm && !g_str_equal(slurm, "none"))
		return (struct narrowing){ g_strdup("Slurm bound this task."),
			                   "Give each task a CPU for each of its threads with "
			                   "'srun --cpus-per-task N', or use '--cpu-bind=none'." };
	if (process_has_setting(analysis, thread, "PMI_RANK"))
		return (struct narrowing){
			g_strdup("An MPI launcher started this rank, and most likely bound it."),
			"Start it with 'mpiexec -bind-to none', or give each rank a CPU for each "
			"of its threads."
		};
	return (struct narrowing){ 0 };
}

static struct narrowing find_narrowing(struct analysis *analysis, uint32_t thread)
{
	bool inside = masks_differ(analysis, thread);
	struct narrowing found =
		inside ? (struct narrowing){ 0 } : narrowed_by_launcher(analysis, thread);

	found = found.by ? found : narrowed_by_openmp(analysis, thread);
	if (found.by)
		return found;

	json_t *binding = json_object_get(catalog_facts(analysis->catalog), "binding");
	if (!g_strcmp0(json_string_value(json_object_get(binding, "per")), "process"))
		return (struct narrowing){
			g_strdup("treadle's own binding gave the whole process that mask."),
			"Leave out '--per process', which suits only threads that take turns at "
			"one GIL."
		};
	if (binding)
		return (struct narrowing){
			g_strdup("The program ran under treadle's own binding."),
			"Idle threads take up places in the order too. Bind only the busy ones "
			"with --threads, or leave the program unbound."
		};
	if (inside)
		return (struct narrowing){
			g_strdup("Other threads of the process have other CPUs, so the program set "
			         "that mask itself; a thread inherits it from a pinned thread that "
			         "starts it."),
			"Pin a thread only after it has started the others, or let each of those "
			"widen its own mask (sched_setaffinity)."
		};
	return (struct narrowing){
		g_strdup("The whole process has that mask, from the process that started it or "
		         "from a call early on."),
		"Look for taskset, numactl or sched_setaffinity in the program and in what starts "
		"it, and remove it or give each copy different CPUs."
	};
}

static void report_overlap(struct analysis *analysis, const struct group *threads,
                           const CpuSet *spare)
{
	const struct crowd *crowd = crowd_of(analysis, threads->chief);
	g_autofree char *own = describe_cpus(crowd->cpus);
	g_autofree char *others = describe_cpus(spare);
	struct narrowing narrowing = find_narrowing(analysis, threads->chief);
	unsigned busy = 0;

	for (uint32_t id = 1; id < analysis->threads->len; id++)
		busy += THREAD_FIGURES(id)->affinity == crowd->affinity &&
		        THREAD_FIGURES(id)->cpu_ns >= threads->chief_ns / 50;
	report_finding(
		analysis,
		(struct finding){
			.kind = "cpu-overlap",
			.text = g_strdup_printf(
				"%u busy threads, such as %s, are confined to %s and spent %s "
				"waiting for their turn there, while the program left room on %s. "
				"%s",
				busy, catalog_thread_name(analysis->catalog, threads->chief), own,
				format_duration(threads->runqueue_ns).text, others, narrowing.by),
			.advice = g_strconcat(narrowing.advice,
	                                      crowds_busy_share(cpu_crowds(analysis), spare) > 0.75
	                                              ? " Other programs kept the spare CPUs busy, "
	                                                "so they must make room too."
	                                              : "",
	                                      NULL),
			.cost_ns = threads->cost_ns,
			.thread = threads->chief,
			.start = crowd->worst.from,
			.end = crowd->worst.to,
			.cause = "program",
		});
	g_free(narrowing.by);
}

/* The allowed CPUs outside a crowd's own, if the rest of the program leaves half of one free. */
static CpuSet *spare_cpus(struct analysis *analysis, const struct group *threads,
                          uint64_t demand_ns)
{
	g_autoptr(CpuSet) spare = allowed_cpus(analysis);
	uint64_t elsewhere = demand_ns - threads->cpu_ns - threads->runqueue_ns;

	hwloc_bitmap_andnot(spare, spare, crowd_of(analysis, threads->chief)->cpus);
	double room = (hwloc_bitmap_weight(spare) - 0.5) * (double)(threads->end - threads->start);
	return room > (double)elsewhere ? g_steal_pointer(&spare) : NULL;
}

static void find_overlap(struct analysis *analysis, void *state)
{
	g_autoptr(GArray) crowds = group_by_crowd(analysis);
	g_autoptr(CpuSet) spare = NULL;
	const struct group *worst = NULL;
	uint64_t demand_ns = 0;

	for (uint32_t id = 1; id < crowds->len; id++)
		demand_ns += GROUP(crowds, id)->cpu_ns + GROUP(crowds, id)->runqueue_ns;
	for (uint32_t id = 1; id < crowds->len; id++) {
		struct group *threads = GROUP(crowds, id);
		uint64_t own_ns =
			threads->threads ? crowd_of(analysis, threads->chief)->all.own_ns : 0;

		/* Under a quota that it is using up, more CPUs would not help. */
		if (own_ns < OVERLAP ||
		    cpu_throttled_ns(analysis, threads->chief) >= threads->cpu_ns / 10)
			continue;
		threads->cost_ns = MIN(own_ns, movable_ns(analysis, threads));
		if (threads->cost_ns < MAX(OVERLAP, threads->cpu_ns / 10) ||
		    (worst && threads->cost_ns <= worst->cost_ns))
			continue;

		CpuSet *room = spare_cpus(analysis, threads, demand_ns);
		if (room) {
			hwloc_bitmap_free(spare);
			spare = room;
			worst = threads;
		}
	}
	if (worst)
		report_overlap(analysis, worst, spare);
}

const struct rule_family overlap_rules = { .finish = find_overlap };
