/* From hwloc's picture of a machine to erl's, with the ids that erl would read from sysfs. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "topology/topology.h"

/* hwloc's own parser takes no carriage returns, which XML says are line feeds. */
static void unify_line_ends(char *text)
{
	char *to = text;

	for (const char *from = text; *from; from++)
		if (*from != '\r' || from[1] != '\n')
			*to++ = *from == '\r' ? '\n' : *from;
	*to = '\0';
}

char *topology_read_xml(const char *path, struct treadle_error *error)
{
	FILE *file = fopen(path, "re");
	char *text = NULL;
	size_t size = 0;

	if (file && getdelim(&text, &size, '\0', file) >= 0) {
		unify_line_ends(text);
	} else {
		bool empty = file && feof(file);
		topology_fail(error, empty ? EINVAL : errno, 0, "%s",
		              empty ? "it is empty" : strerror(errno));
		free(text);
		text = NULL;
	}
	if (file)
		fclose(file);
	return text;
}

static bool load(hwloc_topology_t machine, const char *xml, enum detail detail)
{
	/* The x86 back end learns nothing that Linux did not say, and moves the caller about. */
	hwloc_topology_set_components(machine, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
	hwloc_topology_set_flags(machine, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
	if (detail >= DETAIL_DEVICES)
		hwloc_topology_set_io_types_filter(machine, HWLOC_TYPE_FILTER_KEEP_ALL);
	if (detail >= DETAIL_CACHES)
		hwloc_topology_set_icache_types_filter(machine, HWLOC_TYPE_FILTER_KEEP_ALL);
	else
		hwloc_topology_set_cache_types_filter(machine, HWLOC_TYPE_FILTER_KEEP_NONE);
	if (xml &&
	    (strlen(xml) >= INT_MAX || hwloc_topology_set_xmlbuffer(machine, xml, strlen(xml) + 1)))
		return false;
	return !hwloc_topology_load(machine);
}

hwloc_topology_t topology_open_hwloc(const char *xml, enum detail detail,
                                     struct treadle_error *error)
{
	hwloc_topology_t machine;

	if (hwloc_topology_init(&machine)) {
		topology_fail(error, ENOMEM, 0, "out of memory");
		return NULL;
	}
	if (load(machine, xml, detail))
		return machine;

	if (xml)
		topology_fail(error, EINVAL, 0,
		              "it is not XML that this version of hwloc can read");
	else
		topology_fail(error, errno, 0, "hwloc could not read it: %s", strerror(errno));
	hwloc_topology_destroy(machine);
	return NULL;
}

/* A CPU's own memory comes first; a GPU's or a CXL device's may be attached beside it. */
static int node_of(hwloc_obj_t object)
{
	while (object && !object->memory_arity)
		object = object->parent;
	while (object && object->type != HWLOC_OBJ_NUMANODE)
		object = object->memory_first_child;
	return object && object->os_index <= TREADLE_ID_MAX ? (int)object->os_index : -1;
}

/*
 * The kernel's ids are used when they tell all the packages apart, and all the cores of each
 * package and node. Where they are missing or repeat (POWER, s390), hwloc's numbering is.
 */
static bool has_usable_ids(hwloc_topology_t machine, hwloc_obj_type_t type)
{
	for (hwloc_obj_t a = NULL; (a = hwloc_get_next_obj_by_type(machine, type, a));) {
		hwloc_obj_t package = hwloc_get_ancestor_obj_by_type(machine, HWLOC_OBJ_PACKAGE, a);
		if (a->os_index > TREADLE_ID_MAX)
			return false;
		for (hwloc_obj_t b = a->next_cousin; b; b = b->next_cousin) {
			if (package && !hwloc_obj_is_in_subtree(machine, b, package))
				break;
			if (b->os_index == a->os_index &&
			    (type == HWLOC_OBJ_PACKAGE || node_of(a) == node_of(b)))
				return false;
		}
	}
	return true;
}

static int ancestor_id(hwloc_topology_t machine, hwloc_obj_t unit, hwloc_obj_type_t type,
                       bool kernel_ids)
{
	hwloc_obj_t object = hwloc_get_ancestor_obj_by_type(machine, type, unit);
	return !object ? -1 : (int)(kernel_ids ? object->os_index : object->logical_index);
}

/* erl's model has no room for a CPU outside every node: those share a node of their own. */
static int spare_node(hwloc_topology_t machine)
{
	hwloc_const_nodeset_t nodes = hwloc_topology_get_topology_nodeset(machine);
	return hwloc_bitmap_first_unset(nodes);
}

/* Until now every node is an inside one. It moves outside when it holds a whole processor. */
static void finish(struct treadle_topology *topology)
{
	struct treadle_cpu *end = topology->cpus + topology->size;

	topology_sort(topology);
	for (struct treadle_cpu *cpu = topology->cpus + 1; cpu < end; cpu++)
		cpu->thread = cpu_parting(cpu - 1, cpu) >= LEVEL_THREAD ? cpu[-1].thread + 1 : 0;

	for (struct treadle_cpu *cpu = topology->cpus; cpu < end;) {
		const struct treadle_cpu *next = cpu_run_end(cpu, end, LEVEL_PROCESSOR);
		bool one_node = cpu->inside_node == next[-1].inside_node;
		for (; cpu < next; cpu++) {
			if (one_node) {
				cpu->outside_node = cpu->inside_node;
				cpu->inside_node = -1;
			}
		}
	}
}

struct treadle_topology *topology_from_hwloc(hwloc_topology_t machine, struct treadle_error *error)
{
	if (!machine)
		return NULL;

	int count = hwloc_get_nbobjs_by_type(machine, HWLOC_OBJ_PU);
	bool package_ids = has_usable_ids(machine, HWLOC_OBJ_PACKAGE);
	bool core_ids = has_usable_ids(machine, HWLOC_OBJ_CORE);
	struct treadle_topology *topology = topology_create(count, error);

	if (!topology) {
		hwloc_topology_destroy(machine);
		return NULL;
	}
	topology->hwloc = machine;
	for (int i = 0; i < count; i++) {
		hwloc_obj_t unit = hwloc_get_obj_by_type(machine, HWLOC_OBJ_PU, i);
		int package = ancestor_id(machine, unit, HWLOC_OBJ_PACKAGE, package_ids);
		int core = ancestor_id(machine, unit, HWLOC_OBJ_CORE, core_ids);
		int node = node_of(unit);
		if (unit->os_index > TREADLE_ID_MAX)
			break;
		topology->cpus[topology->size++] = (struct treadle_cpu){
			.logical = unit->os_index,
			.core = core < 0 ? i : core,
			.inside_node = node < 0 ? spare_node(machine) : node,
			.processor = package < 0 ? 0 : package,
			.outside_node = -1,
		};
	}
	if (count < 1 || topology->size < count) {
		topology_fail(error, EINVAL, 0, "it needs CPUs that are numbered from 0 to %d",
		              TREADLE_ID_MAX);
		treadle_topology_destroy(topology);
		return NULL;
	}
	finish(topology);
	return topology;
}

static struct treadle_topology *from_xml_or_machine(const char *xml, struct treadle_error *error)
{
	return topology_from_hwloc(topology_open_hwloc(xml, DETAIL_CACHES, error), error);
}

struct treadle_topology *treadle_topology_load(const char *path, struct treadle_error *error)
{
	char *xml = topology_read_xml(path, error);
	struct treadle_topology *topology = xml ? from_xml_or_machine(xml, error) : NULL;

	free(xml);
	return topology;
}

struct treadle_topology *treadle_topology_detect(struct treadle_error *error)
{
	return from_xml_or_machine(NULL, error);
}
