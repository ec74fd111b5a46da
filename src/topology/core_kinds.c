/*
 * Fast and slow cores. hwloc starts a new kind at the smallest difference, such as one favoured
 * core that may boost 3% higher. Kinds that are alike are merged here.
 */
#include <stdlib.h>
#include <string.h>

#include "topology/topology.h"

/* Cores of one design differ by a few percent, and different designs by 20 or more. */
static const double ALIKE_SHARE = 0.9;

static const char *info_of(hwloc_topology_t hwloc, int kind, const char *name)
{
	struct hwloc_info_s *infos = NULL;
	unsigned count = 0;

	hwloc_cpukinds_get_info(hwloc, kind, NULL, NULL, &count, &infos, 0);
	for (unsigned i = 0; i < count; i++)
		if (!strcmp(infos[i].name, name))
			return infos[i].value;
	return "";
}

static long figure_of(hwloc_topology_t hwloc, int kind, const char *name)
{
	return strtol(info_of(hwloc, kind, name), NULL, 10);
}

static bool are_alike(hwloc_topology_t hwloc, int one, int other)
{
	static const char *const figures[] = { "LinuxCapacity", "FrequencyMaxMHz" };
	bool compared = false;

	if (strcmp(info_of(hwloc, one, "CoreType"), info_of(hwloc, other, "CoreType")) != 0)
		return false;
	for (size_t i = 0; i < sizeof(figures) / sizeof(*figures); i++) {
		double a = figure_of(hwloc, one, figures[i]),
		       b = figure_of(hwloc, other, figures[i]);
		if (a < b * ALIKE_SHARE || b < a * ALIKE_SHARE)
			return false;
		compared |= a > 0;
	}
	return compared;
}

bool topology_core_kind(const struct treadle_topology *topology, int rank, struct core_kind *kind)
{
	hwloc_topology_t hwloc = topology->hwloc;

	/* hwloc lists them slowest first, when it can rank them at all. */
	int fastest = hwloc ? hwloc_cpukinds_get_nr(hwloc, 0) - 1 : -1;
	for (int next; fastest >= 0; fastest = next, rank--) {
		for (next = fastest - 1; next >= 0 && are_alike(hwloc, fastest, next);)
			next--;
		if (rank)
			continue;

		int efficiency = -1;
		hwloc_cpukinds_get_info(hwloc, fastest, NULL, &efficiency, NULL, NULL, 0);
		*kind = (struct core_kind){
			.first = next + 1,
			.last = fastest,
			.ranked = efficiency >= 0,
			.max_mhz = figure_of(hwloc, fastest, "FrequencyMaxMHz"),
		};
		return true;
	}
	return false;
}

int treadle_core_kind_count(const struct treadle_topology *topology)
{
	struct core_kind kind;
	int count = 1;

	while (topology_core_kind(topology, count, &kind))
		count++;
	return count;
}

int treadle_core_kind(const struct treadle_topology *topology, int cpu)
{
	hwloc_obj_t unit =
		topology->hwloc ? hwloc_get_pu_obj_by_os_index(topology->hwloc, cpu) : NULL;
	int index = unit ? hwloc_cpukinds_get_by_cpuset(topology->hwloc, unit->cpuset, 0) : -1;
	struct core_kind kind;

	for (int rank = 0; topology_core_kind(topology, rank, &kind); rank++)
		if (index >= kind.first && index <= kind.last)
			return rank;
	return 0;
}
