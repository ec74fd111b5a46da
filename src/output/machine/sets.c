#include "output/machine/sets.h"

#include <stdlib.h>

/* OpenMP writes a run of CPUs as its first and its length. */
static void print_place(FILE *out, const CpuSet *set)
{
	const char *separator = "{";

	for (int first = hwloc_bitmap_first(set), end; first >= 0;
	     first = hwloc_bitmap_next(set, end)) {
		end = hwloc_bitmap_next_unset(set, first);
		fprintf(out, end - first > 1 ? "%s%d:%d" : "%s%d", separator, first, end - first);
		separator = ",";
	}
	fputc('}', out);
}

/* erl binds its schedulers only to CPUs that its topology has. */
static void print_erl_flags(FILE *out, const struct machine *machine, const CpuSet *set)
{
	struct treadle_topology *subset = machine_subset(machine, set);
	g_autofree char *sct = treadle_topology_sct(subset);

	fprintf(out, "+S %d:%d +sct %s +sbt db\n", subset->size, subset->size, sct);
	treadle_topology_destroy(subset);
}

void sets_print(FILE *out, const struct machine *machine, const GPtrArray *sets,
                enum set_syntax syntax)
{
	static const char *const prefixes[] = { "", "taskset -c ", "CPUAffinity=" };

	for (guint i = 0; i < sets->len; i++) {
		if (syntax == SETS_AS_OMP) {
			fputs(i ? "," : "OMP_PLACES=", out);
			print_place(out, sets->pdata[i]);
			fputs(i + 1 == sets->len ? "\n" : "", out);
		} else if (syntax == SETS_AS_ERL) {
			print_erl_flags(out, machine, sets->pdata[i]);
		} else {
			g_autofree char *list = cpuset_text(sets->pdata[i]);
			fprintf(out, "%s%s\n", prefixes[syntax], list);
		}
	}
}
