/* What the files of libtreadle share, and what the commands use beyond its public header. */
#pragma once

#include <hwloc.h>
#include <sched.h>
#include <stdbool.h>

#include <treadle/treadle.h>

enum {
	TOPOLOGY_CPUS_MAX = TREADLE_ID_MAX + 1,
	BIND_TYPE_COUNT = TREADLE_CACHE_SPREAD + 1,
};

/* Wide enough for any id, which a cpu_set_t is not. */
typedef cpu_set_t wide_set[TOPOLOGY_CPUS_MAX / CPU_SETSIZE];

struct treadle_topology {
	hwloc_topology_t hwloc; /* owned; NULL for a +sct string */
	wide_set original_mask; /* of the thread that made this */
	int size;
	struct treadle_cpu cpus[]; /* in base order */
};

/* Room for `capacity` CPUs, with a size of 0. */
struct treadle_topology *topology_create(int capacity, struct treadle_error *error);
/* Puts the CPUs in base order. */
void topology_sort(struct treadle_topology *topology);

/* The levels of a machine, from the top. */
enum level {
	LEVEL_OUTSIDE_NODE,
	LEVEL_PROCESSOR,
	LEVEL_INSIDE_NODE,
	LEVEL_CORE,
	LEVEL_THREAD,
	LEVEL_COUNT,
};

/* "node", "processor", "core" or "thread". */
const char *level_name(enum level level);
int cpu_id(const struct treadle_cpu *cpu, enum level level);
/* Whichever kind of node it has, or -1. */
int cpu_node(const struct treadle_cpu *cpu);
/* The first level at which two CPUs part, or LEVEL_COUNT. */
enum level cpu_parting(const struct treadle_cpu *a, const struct treadle_cpu *b);
/* One past the run of CPUs that share this level, and all above it, with `first`. */
const struct treadle_cpu *cpu_run_end(const struct treadle_cpu *first,
                                      const struct treadle_cpu *end, enum level level);

/* A file's text, to free(). */
char *topology_read_xml(const char *path, struct treadle_error *error);

/* How much to read of a machine. Each step includes the last, and takes longer. */
enum detail {
	DETAIL_CORES,
	DETAIL_CACHES,
	DETAIL_DEVICES,
};

/* Loads that text, or for NULL this machine. */
hwloc_topology_t topology_open_hwloc(const char *xml, enum detail detail,
                                     struct treadle_error *error);
/* Takes over `machine`, even when it fails. Takes NULL. */
struct treadle_topology *topology_from_hwloc(hwloc_topology_t machine, struct treadle_error *error);

/* A CPU's data cache of that level, or NULL. */
hwloc_obj_t topology_cache(const struct treadle_topology *topology, int cpu, int level);

struct core_kind {
	int first, last; /* the kinds of hwloc's that were merged into it */
	bool ranked;     /* hwloc knows which kinds are faster */
	long max_mhz;    /* 0 when not known */
};

/* The kind of that rank, from 0 for the fastest; false past the last. */
bool topology_core_kind(const struct treadle_topology *topology, int rank, struct core_kind *kind);

/* Fills in `error`, if given. Returns false. */
__attribute__((format(printf, 4, 5))) bool topology_fail(struct treadle_error *error, int code,
                                                         size_t offset, const char *format, ...);
