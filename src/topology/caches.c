/* Which CPUs share a cache. */
#include <errno.h>

#include "topology/topology.h"

hwloc_obj_t topology_cache(const struct treadle_topology *topology, int cpu, int level)
{
	hwloc_obj_t part =
		topology->hwloc ? hwloc_get_pu_obj_by_os_index(topology->hwloc, cpu) : NULL;

	while (part &&
	       !(hwloc_obj_type_is_dcache(part->type) && (int)part->attr->cache.depth == level))
		part = part->parent;
	return part;
}

int treadle_cache_cpus(const struct treadle_topology *topology, int cpu, int level, int *cpus)
{
	hwloc_obj_t cache = topology_cache(topology, cpu, level);
	int count = 0;

	for (int each = -1; cache && (each = hwloc_bitmap_next(cache->cpuset, each)) >= 0 &&
	                    count < topology->size;)
		cpus[count++] = each;
	return cache ? count : -ENOENT;
}

size_t treadle_cache_size(const struct treadle_topology *topology, int cpu, int level)
{
	hwloc_obj_t cache = topology_cache(topology, cpu, level);
	return cache ? cache->attr->cache.size : 0;
}
