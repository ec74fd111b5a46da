#include "topology/parts.h"

#include "base/error.h"

enum {
	SPLIT_CPUS_MAX = 8192
};

GPtrArray *cpuset_array_new(void)
{
	return g_ptr_array_new_with_free_func((GDestroyNotify)hwloc_bitmap_free);
}

bool part_type_parse(const char *name, hwloc_obj_type_t *type)
{
	const char *spelling = g_ascii_strcasecmp(name, "processor") ? name : "package";

	return !hwloc_type_sscanf(spelling, type, NULL, 0) &&
	       (hwloc_obj_type_is_normal(*type) || *type == HWLOC_OBJ_NUMANODE);
}

/* A +sct string has erl's levels and nothing else. */
static void add_levels(GPtrArray *parts, const struct treadle_topology *topology,
                       hwloc_obj_type_t type)
{
	const struct treadle_cpu *cpu = topology->cpus, *end = cpu + topology->size;
	g_autoptr(GHashTable) outside_nodes = g_hash_table_new(NULL, NULL);

	if (type == HWLOC_OBJ_NUMANODE
	            ? cpu_node(cpu) < 0
	            : type != HWLOC_OBJ_PACKAGE && type != HWLOC_OBJ_CORE && type != HWLOC_OBJ_PU)
		return;
	enum level level = type == HWLOC_OBJ_PACKAGE    ? LEVEL_PROCESSOR
	                   : type == HWLOC_OBJ_NUMANODE ? LEVEL_INSIDE_NODE
	                   : type == HWLOC_OBJ_CORE     ? LEVEL_CORE
	                                                : LEVEL_THREAD;
	while (cpu < end) {
		/* The processors of one outside node need not be neighbours. */
		bool outside = type == HWLOC_OBJ_NUMANODE && cpu->outside_node >= 0;
		void *node = GINT_TO_POINTER(cpu->outside_node);
		CpuSet *part = outside ? g_hash_table_lookup(outside_nodes, node) : NULL;
		if (!part)
			g_ptr_array_add(parts, part = hwloc_bitmap_alloc());
		if (outside)
			g_hash_table_insert(outside_nodes, node, part);
		for (const struct treadle_cpu *next = cpu_run_end(cpu, end, level); cpu < next;
		     cpu++)
			hwloc_bitmap_set(part, cpu->logical);
	}
}

static bool has_allowed_memory(hwloc_topology_t hwloc, hwloc_obj_t part)
{
	hwloc_const_nodeset_t allowed = hwloc_topology_get_allowed_nodeset(hwloc);

	for (hwloc_obj_t node = NULL;
	     (node = hwloc_get_next_obj_by_type(hwloc, HWLOC_OBJ_NUMANODE, node));)
		for (hwloc_obj_t above = node; above; above = above->parent)
			if (above == part && hwloc_bitmap_isset(allowed, node->os_index))
				return true;
	return false;
}

GPtrArray *machine_parts(const struct machine *machine, hwloc_obj_type_t type)
{
	GPtrArray *parts = cpuset_array_new();
	hwloc_topology_t hwloc = machine->hwloc;

	if (!hwloc)
		add_levels(parts, machine->topology, type);
	for (hwloc_obj_t part = NULL;
	     hwloc && (part = hwloc_get_next_obj_by_type(hwloc, type, part));) {
		g_autoptr(CpuSet) cpus = hwloc_bitmap_alloc();
		hwloc_bitmap_and(cpus, part->cpuset, hwloc_topology_get_allowed_cpuset(hwloc));
		/* As hwloc's tools, count a node for its memory, and another part for either. */
		if ((type != HWLOC_OBJ_NUMANODE && !hwloc_bitmap_iszero(cpus)) ||
		    has_allowed_memory(hwloc, part))
			g_ptr_array_add(parts, g_steal_pointer(&cpus));
	}
	return parts;
}

char *part_name(hwloc_obj_type_t type, int index)
{
	g_autofree char *word = g_ascii_strdown(hwloc_obj_type_string(type), -1);

	if (hwloc_obj_type_is_cache(type))
		word[strlen("l3")] = '\0';
	return g_strdup_printf("%s:%d", type == HWLOC_OBJ_NUMANODE ? "node" : word, index);
}

char *machine_name_of(const struct machine *machine, const CpuSet *cpus)
{
	static const hwloc_obj_type_t types[] = { HWLOC_OBJ_CORE, HWLOC_OBJ_NUMANODE,
		                                  HWLOC_OBJ_PACKAGE, HWLOC_OBJ_L3CACHE,
		                                  HWLOC_OBJ_L2CACHE };

	for (size_t type = 0; type < G_N_ELEMENTS(types); type++) {
		g_autoptr(GPtrArray) parts = machine_parts(machine, types[type]);
		for (guint i = 0; parts->len > 1 && i < parts->len; i++)
			if (hwloc_bitmap_isequal(parts->pdata[i], cpus))
				return part_name(types[type], i);
	}
	return NULL;
}

GPtrArray *machine_parts_in_order(const struct machine *machine, hwloc_obj_type_t type,
                                  const GArray *order)
{
	g_autoptr(GPtrArray) parts = machine_parts(machine, type);
	g_autoptr(CpuSet) left = cpuset_of_order(order);
	GPtrArray *reached = cpuset_array_new();

	for (guint i = 0; i < order->len; i++) {
		int cpu = g_array_index(order, int, i);
		for (guint part = 0; part < parts->len && hwloc_bitmap_isset(left, cpu); part++) {
			if (!hwloc_bitmap_isset(parts->pdata[part], cpu))
				continue;
			CpuSet *cpus = hwloc_bitmap_alloc();
			hwloc_bitmap_and(cpus, parts->pdata[part], left);
			hwloc_bitmap_andnot(left, left, cpus);
			g_ptr_array_add(reached, cpus);
		}
	}
	return reached;
}

/* hwloc divides only its own topologies, so a +sct string's parts are put into a flat one. */
static hwloc_topology_t hwloc_of_levels(const struct machine *machine, const CpuSet *cpus)
{
	static const hwloc_obj_type_t types[] = { HWLOC_OBJ_CORE, HWLOC_OBJ_NUMANODE,
		                                  HWLOC_OBJ_PACKAGE };
	g_autofree char *flat = g_strdup_printf("pu:%d", hwloc_bitmap_last(cpus) + 1);
	hwloc_topology_t hwloc;

	if (hwloc_topology_init(&hwloc) || hwloc_topology_set_synthetic(hwloc, flat) ||
	    hwloc_topology_load(hwloc) || hwloc_topology_restrict(hwloc, cpus, 0))
		g_error("hwloc cannot make a topology: %s", g_strerror(errno));
	for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
		g_autoptr(GPtrArray) parts = machine_parts(machine, types[i]);
		for (guint part = 0; part < parts->len; part++) {
			hwloc_bitmap_and(parts->pdata[part], parts->pdata[part], cpus);
			if (hwloc_bitmap_weight(parts->pdata[part]) < 2)
				continue;
			hwloc_obj_t group = hwloc_topology_alloc_group_object(hwloc);
			group->cpuset = hwloc_bitmap_dup(parts->pdata[part]);
			hwloc_topology_insert_group_object(hwloc, group);
		}
	}
	return hwloc;
}

GPtrArray *machine_split(const struct machine *machine, const CpuSet *cpus, int count,
                         GError **error)
{
	hwloc_topology_t hwloc;

	if (hwloc_bitmap_last(cpus) >= SPLIT_CPUS_MAX) {
		g_set_error(error, TREADLE_ERROR, ERROR_FAILED,
		            "cannot split CPUs numbered %d or more, which Linux never has\nLeave "
		            "them out with --cpus.",
		            SPLIT_CPUS_MAX);
		return NULL;
	}
	if (count > hwloc_bitmap_weight(cpus)) {
		g_set_error(error, TREADLE_ERROR, ERROR_FAILED,
		            "cannot make %d disjoint sets of %d CPUs\nAsk for fewer sets.", count,
		            hwloc_bitmap_weight(cpus));
		return NULL;
	}
	if (!machine->hwloc)
		hwloc = hwloc_of_levels(machine, cpus);
	else if (hwloc_topology_dup(&hwloc, machine->hwloc) ||
	         hwloc_topology_restrict(hwloc, cpus, 0))
		g_error("hwloc cannot restrict a topology: %s", g_strerror(errno));

	GPtrArray *sets = cpuset_array_new();
	g_ptr_array_set_size(sets, count);
	hwloc_obj_t root = hwloc_get_root_obj(hwloc);
	hwloc_distrib(hwloc, &root, 1, (hwloc_cpuset_t *)sets->pdata, count, INT_MAX, 0);
	hwloc_topology_destroy(hwloc);
	return sets;
}
