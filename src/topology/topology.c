#include "topology/topology.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

bool topology_fail(struct treadle_error *error, int code, size_t offset, const char *format, ...)
{
	if (!error)
		return false;
	error->code = code;
	error->offset = offset;

	va_list arguments;
	va_start(arguments, format);
	vsnprintf(error->message, sizeof(error->message), format, arguments);
	va_end(arguments);
	return false;
}

struct treadle_topology *topology_create(int capacity, struct treadle_error *error)
{
	struct treadle_topology *topology =
		calloc(1, sizeof(*topology) + capacity * sizeof(topology->cpus[0]));

	/* If this is refused the mask stays empty, and unbinding fails in its turn. */
	if (topology)
		sched_getaffinity(0, sizeof(wide_set), topology->original_mask);
	else
		topology_fail(error, ENOMEM, 0, "out of memory");
	return topology;
}

void treadle_topology_destroy(struct treadle_topology *topology)
{
	if (topology && topology->hwloc)
		hwloc_topology_destroy(topology->hwloc);
	free(topology);
}

int treadle_topology_size(const struct treadle_topology *topology)
{
	return topology->size;
}

const struct treadle_cpu *treadle_topology_cpus(const struct treadle_topology *topology)
{
	return topology->cpus;
}

/* The processor counts before the node that holds it, as in erl. */
static int compare_base(const void *left, const void *right)
{
	const struct treadle_cpu *a = left, *b = right;

	if (a->processor != b->processor)
		return a->processor - b->processor;
	enum level level = cpu_parting(a, b);
	return level < LEVEL_COUNT ? cpu_id(a, level) - cpu_id(b, level) : a->logical - b->logical;
}

void topology_sort(struct treadle_topology *topology)
{
	qsort(topology->cpus, topology->size, sizeof(topology->cpus[0]), compare_base);
}

const char *level_name(enum level level)
{
	static const char *const names[] = { "node", "processor", "node", "core", "thread" };
	return names[level];
}

int cpu_id(const struct treadle_cpu *cpu, enum level level)
{
	switch (level) {
	case LEVEL_OUTSIDE_NODE:
		return cpu->outside_node;
	case LEVEL_PROCESSOR:
		return cpu->processor;
	case LEVEL_INSIDE_NODE:
		return cpu->inside_node;
	case LEVEL_CORE:
		return cpu->core;
	default:
		return cpu->thread;
	}
}

int cpu_node(const struct treadle_cpu *cpu)
{
	return cpu->inside_node >= 0 ? cpu->inside_node : cpu->outside_node;
}

enum level cpu_parting(const struct treadle_cpu *a, const struct treadle_cpu *b)
{
	enum level level = 0;
	while (level < LEVEL_COUNT && cpu_id(a, level) == cpu_id(b, level))
		level++;
	return level;
}

const struct treadle_cpu *cpu_run_end(const struct treadle_cpu *first,
                                      const struct treadle_cpu *end, enum level level)
{
	const struct treadle_cpu *cpu = first + 1;
	while (cpu < end && cpu_parting(first, cpu) > level)
		cpu++;
	return cpu;
}
