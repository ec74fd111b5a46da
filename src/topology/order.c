/* The bind types. Each is a stable sort of the base order by some of a CPU's ranks. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "topology/topology.h"

/* Positions from 0 in base order, so that gaps in ids do not matter. */
enum rank {
	NONE,
	THREAD,     /* in its core */
	CORE,       /* in its inside node, or else its processor */
	INSIDE,     /* the inside node's, in its processor */
	PROCESSOR,  /* in its run of processors with one outside node */
	GROUP,      /* counts the nodes of either kind as they are met */
	CACHE,      /* its L3 cache's, in its inside node or else its processor */
	CACHE_CORE, /* the core's, among those of that node or processor with that cache */
	RANK_COUNT,
};

enum {
	KEYS_MAX = 5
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
	{ "cs", "cache_spread", { THREAD, CACHE_CORE, CACHE, INSIDE, PROCESSOR } },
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

/* An L3 cache of the present node or processor, and how many of its cores have been met. */
struct cache_tally {
	hwloc_obj_t cache;
	int cores;
};

/* Cores that share a cache need not have neighbouring ids. Returns the new length of `met`. */
static int rank_by_cache(int ranks[RANK_COUNT], hwloc_obj_t cache, struct cache_tally *met,
                         int count)
{
	int at = 0;

	if (!ranks[CORE])
		count = 0;
	while (at < count && met[at].cache != cache)
		at++;
	if (at == count)
		met[count++] = (struct cache_tally){ cache, 0 };
	ranks[CACHE] = at;
	ranks[CACHE_CORE] = met[at].cores++;
	return count;
}

int treadle_order(const struct treadle_topology *topology, enum treadle_bind_type type, int *cpus)
{
	if (!is_type(type))
		return -EINVAL;
	if (type == TREADLE_UNBOUND)
		return 0;
	struct ranked *ranked = malloc(topology->size * sizeof(*ranked));
	struct cache_tally *met = malloc(topology->size * sizeof(*met));
	if (!ranked || !met) {
		free(ranked);
		free(met);
		return -ENOMEM;
	}

	int ranks[RANK_COUNT] = { 0 }, last_outside = topology->cpus[0].outside_node;
	int caches = 0;
	for (int i = 0; i < topology->size; i++) {
		if (i)
			advance(ranks, &topology->cpus[i], &last_outside);
		if (type == TREADLE_CACHE_SPREAD && !ranks[THREAD])
			caches = rank_by_cache(
				ranks, topology_cache(topology, topology->cpus[i].logical, 3), met,
				caches);
		for (int key = 0; key < KEYS_MAX; key++)
			ranked[i].keys[key] = ranks[types[type].keys[key]];
		ranked[i].position = i;
	}
	qsort(ranked, topology->size, sizeof(*ranked), compare_ranked);
	for (int i = 0; i < topology->size; i++)
		cpus[i] = topology->cpus[ranked[i].position].logical;
	free(ranked);
	free(met);
	return topology->size;
}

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
