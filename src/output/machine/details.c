#include "output/machine/details.h"

#include "base/text.h"
#include "topology/cpuset.h"

json_t *details_cpus(const CpuSet *set)
{
	g_autofree char *text = cpuset_text(set);
	return json_string(text);
}

const char *details_model(const struct machine *machine)
{
	if (!machine->hwloc)
		return NULL;
	hwloc_obj_t package = hwloc_get_obj_by_type(machine->hwloc, HWLOC_OBJ_PACKAGE, 0);
	return hwloc_obj_get_info_by_name(package ?: hwloc_get_root_obj(machine->hwloc),
	                                  "CPUModel");
}

static int compare_os_index(const void *left, const void *right)
{
	const struct hwloc_obj *const *a = left, *const *b = right;
	return ((*a)->os_index > (*b)->os_index) - ((*a)->os_index < (*b)->os_index);
}

static json_t *distances_from(struct hwloc_distances_s *matrix, hwloc_obj_t node, GPtrArray *nodes)
{
	json_t *row = json_array();

	for (guint i = 0; matrix && i < nodes->len; i++) {
		hwloc_uint64_t there, back;
		bool known = !hwloc_distances_obj_pair_values(matrix, node, nodes->pdata[i], &there,
		                                              &back);
		json_array_append_new(row, known ? json_integer(there) : json_null());
	}
	return row;
}

/* hwloc gives a node without CPUs those of its neighbours; the kernel and numactl give it none. */
static CpuSet *own_cpus(const struct machine *machine, hwloc_obj_t node)
{
	CpuSet *cpus = hwloc_bitmap_alloc();

	for (int i = 0; i < machine->topology->size; i++)
		if (cpu_node(&machine->topology->cpus[i]) == (int)node->os_index)
			hwloc_bitmap_set(cpus, machine->topology->cpus[i].logical);
	return cpus;
}

json_t *details_nodes(const struct machine *machine)
{
	json_t *list = json_array();
	if (!machine->hwloc)
		return list;

	g_autoptr(GPtrArray) nodes = g_ptr_array_new();
	for (hwloc_obj_t node = NULL;
	     (node = hwloc_get_next_obj_by_type(machine->hwloc, HWLOC_OBJ_NUMANODE, node));)
		g_ptr_array_add(nodes, node);
	g_ptr_array_sort(nodes, compare_os_index);

	struct hwloc_distances_s *matrix = NULL;
	hwloc_distances_get_by_type(machine->hwloc, HWLOC_OBJ_NUMANODE, &(unsigned){ 1 }, &matrix,
	                            HWLOC_DISTANCES_KIND_MEANS_LATENCY, 0);
	for (guint i = 0; i < nodes->len; i++) {
		hwloc_obj_t node = nodes->pdata[i];
		g_autoptr(CpuSet) cpus = own_cpus(machine, node);
		g_autofree char *type = node->subtype ? text_printable(node->subtype) : NULL;
		json_array_append_new(list, json_pack("{si so sI ss? so}", "node", node->os_index,
		                                      "cpus", details_cpus(cpus), "memory_bytes",
		                                      (json_int_t)node->attr->numanode.local_memory,
		                                      "type", type, "distances",
		                                      distances_from(matrix, node, nodes)));
	}
	if (matrix)
		hwloc_distances_release(machine->hwloc, matrix);
	return list;
}

static json_t *find_cache(json_t *list, const char *name, json_int_t bytes, bool shared)
{
	json_t *wanted = json_pack("{ss sI sb}", "name", name, "bytes", bytes, "shared", shared);
	json_t *cache;
	size_t i;

	json_array_foreach(list, i, cache)
	{
		json_object_set(wanted, "cpus", json_object_get(cache, "cpus"));
		if (json_equal(cache, wanted)) {
			json_decref(wanted);
			return cache;
		}
	}
	json_object_set_new(wanted, "cpus", json_array());
	json_array_append_new(list, wanted);
	return wanted;
}

json_t *details_caches(const struct machine *machine)
{
	static const struct {
		hwloc_obj_type_t type;
		const char *name;
	} levels[] = { { HWLOC_OBJ_L1CACHE, "L1d" }, { HWLOC_OBJ_L1ICACHE, "L1i" },
		       { HWLOC_OBJ_L2CACHE, "L2" },  { HWLOC_OBJ_L2ICACHE, "L2i" },
		       { HWLOC_OBJ_L3CACHE, "L3" },  { HWLOC_OBJ_L3ICACHE, "L3i" },
		       { HWLOC_OBJ_L4CACHE, "L4" },  { HWLOC_OBJ_L5CACHE, "L5" } };
	json_t *list = json_array();

	for (size_t i = 0; machine->hwloc && i < G_N_ELEMENTS(levels); i++) {
		for (hwloc_obj_t cache = NULL;
		     (cache = hwloc_get_next_obj_by_type(machine->hwloc, levels[i].type, cache));) {
			bool shared = hwloc_get_nbobjs_inside_cpuset_by_type(
					      machine->hwloc, cache->cpuset, HWLOC_OBJ_CORE) > 1;
			json_t *alike =
				find_cache(list, levels[i].name, cache->attr->cache.size, shared);
			json_array_append_new(json_object_get(alike, "cpus"),
			                      details_cpus(cache->cpuset));
		}
	}
	return list;
}

json_t *details_kinds(const struct machine *machine)
{
	const struct treadle_topology *topology = machine->topology;
	int count = treadle_core_kind_count(topology);
	json_t *list = json_array();
	struct core_kind kind;

	for (int rank = 0; count > 1 && topology_core_kind(topology, rank, &kind); rank++) {
		g_autoptr(CpuSet) cpus = hwloc_bitmap_alloc();
		for (int i = 0; i < topology->size; i++)
			if (treadle_core_kind(topology, topology->cpus[i].logical) == rank)
				hwloc_bitmap_set(cpus, topology->cpus[i].logical);

		const char *name = !kind.ranked        ? "unranked"
		                   : rank == 0         ? "fastest"
		                   : rank == count - 1 ? "slowest"
		                                       : "between";
		json_array_append_new(list,
		                      json_pack("{ss so so?}", "kind", name, "cpus",
		                                details_cpus(cpus), "max_mhz",
		                                kind.max_mhz ? json_integer(kind.max_mhz) : NULL));
	}
	return list;
}
