/* The bind types. Each is a stable sort of the base order by some of a CPU's ranks. */
#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "topology/topology.h"

/* Positions from 0 in base order, so that gaps in ids do not matter. */
enum rank {
	NONE,
	THREAD,    /* in its core */
	CORE,      /* in its inside node, or else its processor */
	INSIDE,    /* the inside node's, in its processor */
	PROCESSOR, /* in its run of processors with one outside node */
	GROUP,     /* counts the nodes of either kind as they are met */
	RANK_COUNT,
};

enum {
	KEYS_MAX = 4
};

static const struct {
	const char *name, *long_name;
	enum rank keys[KEYS_MAX]; /* most significant first */
} types[BIND_TYPE_COUNT] = {
	{ "u", "unbound", { NONE } },
	{ "ns", "no_spread", { NONE } },
	{ "ts", "thread_spread", { THREAD } },
	{ "ps", "processor_spread", { THREAD, INSIDE, CORE } },
	{ "s", "spread", { THREAD, CORE, INSIDE, PROCESSOR } },
	{ "nnts", "no_node_thread_spread", { GROUP, THREAD } },
	{ "nnps", "no_node_processor_spread", { GROUP, THREAD, CORE } },
	{ "tnnps", "thread_no_node_processor_spread", { THREAD, GROUP, CORE } },
	{ "db", "default_bind", { THREAD, GROUP, CORE } },
};

static bool is_type(enum treadle_bind_type type)
{
	return (unsigned)type < BIND_TYPE_COUNT;
}

int treadle_bind_type_parse(const char *name)
{
	for (int type = 0; type < BIND_TYPE_COUNT; type++)
		if (!strcasecmp(name, types[type].name) || !strcasecmp(name, types[type].long_name))
			return type;
	return -1;
}

const char *treadle_bind_type_name(enum treadle_bind_type type)
{
	return is_type(type) ? types[type].name : NULL;
}

const char *treadle_bind_type_long_name(enum treadle_bind_type type)
{
	return is_type(type) ? types[type].long_name : NULL;
}

struct ranked {
	int keys[KEYS_MAX];
	int position;
};

static int compare_ranked(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;

	for (int i = 0; i < KEYS_MAX; i++)
		if (a->keys[i] != b->keys[i])
			return a->keys[i] - b->keys[i];
	return a->position - b->position;
}

/* Turns the ranks of the CPU before `cpu` into its own. */
static void advance(int ranks[RANK_COUNT], const struct treadle_cpu *cpu, int *last_outside)
{
	static const enum rank rank_of[] = { NONE, PROCESSOR, INSIDE, CORE, THREAD };
	enum level parting = cpu_parting(cpu - 1, cpu);

	if (parting != LEVEL_OUTSIDE_NODE)
		ranks[rank_of[parting]]++;
	for (enum level level = parting + 1; level < LEVEL_COUNT; level++)
		ranks[rank_of[level]] = 0;

	if (cpu->outside_node >= 0 && cpu->outside_node != *last_outside) {
		*last_outside = cpu->outside_node;
		ranks[GROUP]++;
	}
	if (cpu->inside_node >= 0 && cpu->inside_node != cpu[-1].inside_node)
		ranks[GROUP]++;
}

int treadle_order(const struct treadle_topology *topology, enum treadle_bind_type type, int *cpus)
{
	if (!is_type(type))
		return -EINVAL;
	if (type == TREADLE_UNBOUND)
		return 0;
	struct ranked *ranked = malloc(topology->size * sizeof(*ranked));
	if (!ranked)
		return -ENOMEM;

	int ranks[RANK_COUNT] = { 0 }, last_outside = topology->cpus[0].outside_node;
	for (int i = 0; i < topology->size; i++) {
		if (i)
			advance(ranks, &topology->cpus[i], &last_outside);
		for (int key = 0; key < KEYS_MAX; key++)
			ranked[i].keys[key] = ranks[types[type].keys[key]];
		ranked[i].position = i;
	}
	qsort(ranked, topology->size, sizeof(*ranked), compare_ranked);
	for (int i = 0; i < topology->size; i++)
		cpus[i] = topology->cpus[ranked[i].position].logical;
	free(ranked);
	return topology->size;
}

/* Wide enough for any id, which a cpu_set_t is not. */
typedef cpu_set_t wide_set[TOPOLOGY_CPUS_MAX / CPU_SETSIZE];

int treadle_order_allowed(const struct treadle_topology *topology, enum treadle_bind_type type,
                          int *cpus)
{
	wide_set allowed;

	if (sched_getaffinity(0, sizeof(allowed), allowed))
		return -errno;
	int count = treadle_order(topology, type, cpus), kept = 0;
	for (int i = 0; i < count; i++)
		if (CPU_ISSET_S(cpus[i], sizeof(allowed), allowed))
			cpus[kept++] = cpus[i];
	return count < 0 ? count : kept;
}

int treadle_bind_thread(pid_t tid, int cpu)
{
	if (cpu < 0 || cpu > TREADLE_ID_MAX)
		return -EINVAL;

	wide_set set;
	size_t size = CPU_ALLOC_SIZE(cpu + 1);
	CPU_ZERO_S(size, set);
	CPU_SET_S(cpu, size, set);
	return sched_setaffinity(tid, size, set) ? -errno : 0;
}
